//! The arguments that are SQL: `sort_order` and `where`.

use std::sync::Arc;

use tarn_error::{Error, Result};
use tarn_format::{Filter, NullOrder, SortDirection, Term, Transform};
use tarn_maintenance::Strategy;
use tarn_operators::TableScan;
use tarn_parquet::Zone;
use tarn_parser::{Fragment, Ordering};
use tarn_planner::{Planner, Relation};
use tarn_proto::compaction::v1::{Condition, RewriteDataFiles};
use tarn_table::Table;

use crate::procedures::from_engine;

pub(crate) fn strategy(
    table: &Table,
    RewriteDataFiles { strategy, sort_order, .. }: &RewriteDataFiles,
) -> Result<Strategy> {
    let own = &table.metadata().default_sort_order().fields;
    match (strategy.to_lowercase().as_str(), sort_order.as_str()) {
        ("" | "binpack", "") => Ok(Strategy::Binpack),
        ("binpack", _) => Err(Error::invalid("binpack takes no sort_order; use strategy => 'sort'")),
        ("sort", "") if own.is_empty() => Err(Error::invalid("the table has no sort order, so give a sort_order")),
        ("sort", "") => Ok(Strategy::Sort(own.clone())),
        ("" | "sort", text) => order(table, text).map_err(|error| error.context("cannot sort by the sort_order")),
        (other, _) => Err(Error::invalid(format!("there is no strategy {other}; there are binpack and sort"))),
    }
}

fn order(table: &Table, text: &str) -> Result<Strategy> {
    let schema = table.metadata().current_schema();
    Ok(match tarn_parser::parse_ordering(text)? {
        Ordering::Keys(keys) => {
            Strategy::Sort(keys.iter().map(|key| Ok(tarn_table::sort_field(schema, key)?.0)).collect::<Result<_>>()?)
        }
        Ordering::Z(columns) => {
            let key =
                |column| (Term { column, transform: Transform::Identity }, SortDirection::Ascending, NullOrder::First);
            let fields = columns.into_iter().map(|column| {
                tarn_table::sort_field(schema, &key(column)).map(|(field, kind)| (field.source_id, kind))
            });
            Strategy::ZOrder(fields.collect::<Result<_, _>>()?)
        }
    })
}

/// The filter that a query with this condition would skip files by.
pub(crate) async fn filter(planner: &Planner, table: &Table, condition: Option<Condition>) -> Result<Filter> {
    let Some(Condition { sql, time_zone }) = condition else { return Ok(Filter::ALL) };
    let planned = async {
        let zone = if time_zone.is_empty() { Zone::default() } else { time_zone.parse()? };
        let condition = tarn_parser::parse_expression(&sql)?;
        let query = Fragment::default().sql("SELECT 1 FROM t WHERE").expr(&condition).to_query()?;
        if query.tables().len() > 1 {
            return Err(Error::invalid("it cannot read other tables"));
        }
        // Without a snapshot there is nothing to read, and the scan is still given its filter.
        let version = tarn_table::TableVersion { snapshot: None, ..table.current() };
        let scan = Arc::new(TableScan::new(String::new(), version, zone.clone())?.observing());
        let relation = Relation { catalog: String::new(), namespace: String::new(), provider: scan.clone() };
        let plan = planner.at(chrono::Utc::now(), &zone).plan(&query, &[relation]).map_err(from_engine)?;
        let (plan, state) = plan.parts();
        state.create_physical_plan(plan).await.map_err(from_engine)?;
        Ok(Filter::Or(scan.take_observed().filters))
    };
    planned.await.map_err(|error| error.context("the where condition is not valid"))
}
