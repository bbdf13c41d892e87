//! `INSERT INTO`

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use tarn_format::NestedFieldRef;
use tarn_history::Key;
use tarn_rpc::Action;
use tarn_sql::{Query, ast};
use tarn_table::Table;

use crate::ddl::Target;
use crate::scope::Scope;
use crate::{Error, Result};

impl Scope<'_> {
    pub(crate) async fn insert(&mut self, target: &Target, names: Option<&[String]>, source: &Query) -> Result<i64> {
        let (key, table) = self.table(&target.key, &target.revision).await?;
        let all = table.metadata().current_schema().as_struct().fields();
        let columns = match names {
            Some(names) => find_columns(&key, &table, names)?,
            None => all.to_vec(),
        };
        let check_width = |found: usize| match columns.len() {
            width if width == found => Ok(()),
            width => Err(Error::invalid(format!(
                "the INSERT fills {width} of the columns of {key}, and a row has {found} values"
            ))),
        };
        let rows = match source.values() {
            Some(rows) => {
                rows.iter().try_for_each(|row| check_width(row.len()))?;
                self.evaluate_rows(&rows, &columns)?
            }
            None => {
                let plan = self.plan(source).await?;
                check_width(plan.schema().fields().len())?;
                plan.execute().await?
            }
        };
        let files = tarn_engine::write_rows(&table, &sources(&table, &columns), rows).await?;
        self.commit_to(target, "Insert into", vec![Action::Append(files)]).await
    }

    /// Each value goes straight to its column's type. As a query, `VALUES` would first bring the
    /// values of a column to one type among themselves, and could round them on the way.
    fn evaluate_rows(&self, rows: &[&[ast::Expr]], columns: &[NestedFieldRef]) -> Result<SendableRecordBatchStream> {
        let planner = self.planner();
        let arrays = columns.iter().enumerate().map(|(position, column)| {
            let cells = rows.iter().map(|row| Ok(tarn_data::assign(&planner.evaluate(&row[position])?, column)?));
            let cells = cells.collect::<Result<Vec<_>>>()?;
            let cells: Vec<&dyn Array> = cells.iter().map(Arc::as_ref).collect();
            Ok((&column.name, arrow::compute::concat(&cells)?))
        });
        let batch = RecordBatch::try_from_iter(arrays.collect::<Result<Vec<_>>>()?)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(batch.schema(), futures::stream::iter([Ok(batch)]))))
    }
}

/// The table's columns that have these names, in any letter case.
pub(crate) fn find_columns(key: &Key, table: &Table, names: &[String]) -> Result<Vec<NestedFieldRef>> {
    let all = table.metadata().current_schema().as_struct().fields();
    let mut found = Vec::<NestedFieldRef>::new();
    for name in names {
        match all.iter().find(|column| column.name.to_lowercase() == name.to_lowercase()) {
            None => return Err(Error::invalid(format!("the table {key} has no column {name}"))),
            Some(column) if found.contains(column) => {
                return Err(Error::invalid(format!("the column {name} is given twice")));
            }
            Some(column) => found.push(column.clone()),
        }
    }
    Ok(found)
}

/// For each of the table's columns, its position among those that are `given`.
pub(crate) fn sources(table: &Table, given: &[NestedFieldRef]) -> Vec<Option<usize>> {
    let all = table.metadata().current_schema().as_struct().fields();
    all.iter().map(|column| given.iter().position(|given| given.id == column.id)).collect()
}

pub(crate) fn count_rows(actions: &[Action]) -> i64 {
    let added = actions.iter().filter_map(|action| if let Action::Append(files) = action { Some(files) } else { None });
    added.flatten().map(|file| file.record_count).sum()
}
