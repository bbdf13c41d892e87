//! The arguments that are SQL: `sort_order` and `where`.

use std::collections::HashMap;
use std::sync::Arc;

use tarn_binder::{Binder, Context, Parameters, TableRows};
use tarn_error::{Error, Result};
use tarn_format::{Filter, NullOrder, SortDirection, SortTerm, Term, Transform};
use tarn_maintenance::Strategy;
use tarn_operators::{Engine, TableScan};
use tarn_optimizer::simplify_condition;
use tarn_parquet::Zone;
use tarn_parser::{Dialect, Ordering};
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
            let key = |column| SortTerm {
                term: Term { column, transform: Transform::Identity },
                direction: SortDirection::Ascending,
                null_order: NullOrder::First,
            };
            let fields = columns.into_iter().map(|column| {
                tarn_table::sort_field(schema, &key(column)).map(|(field, kind)| (field.source_id, kind))
            });
            Strategy::ZOrder(fields.collect::<Result<_, _>>()?)
        }
    })
}

/// The filter that a query with this condition would skip files by.
pub(crate) fn filter(engine: &Engine, table: &Table, condition: Option<Condition>) -> Result<Filter> {
    let Some(Condition { sql, time_zone }) = condition else { return Ok(Filter::ALL) };
    let translate = || {
        let zone = if time_zone.is_empty() { Zone::default() } else { time_zone.parse()? };
        let condition = tarn_parser::parse_expression(&sql)?;
        if tarn_parser::has_query(&condition) {
            return Err(Error::invalid("it cannot read other tables"));
        }
        let environment = &engine.environment(&zone, chrono::Utc::now());
        let scan = Arc::new(TableScan::new(String::new(), table.current(), zone)?);
        let rows = tarn_binder::Table { full_name: Vec::new(), rows: TableRows::Stored(scan.clone()) };
        let (tables, parameters) = (&HashMap::new(), Parameters::Values(&[]));
        let context = Context { dialect: Dialect::default(), environment, session: engine.state(), tables, parameters };
        let (columns, condition) = Binder::new(context).bind_condition(&condition, &rows)?;
        let conditions = simplify_condition(&condition, environment).map_err(from_engine)?;
        let is_never_true = conditions.iter().any(|condition| condition.is_boolean(false));
        Ok(if is_never_true { Filter::NONE } else { scan.filter(&columns, &conditions) })
    };
    translate().map_err(|error| error.context("the where condition is not valid"))
}
