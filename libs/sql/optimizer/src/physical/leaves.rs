//! The operators that have no input: scans and constants.

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::concat;
use datafusion::common::internal_datafusion_err;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use futures::future::try_join_all;
use tarn_algebra::{Column, Compiler, Environment, Expr, Operation, Relation, Scan, Source, evaluate, schema_of};
use tarn_operators::{PlannedScan, UsedFields};

use super::Target;
use super::rows::Rows;
use crate::filters::{lake_table, narrowed_table};

/// Plans each scan but those of work tables, in the order of [`tarn_algebra::Plan::nodes`]. Only this step reads
/// anything.
pub(super) async fn plan_scans(rows: &Relation, target: &Target<'_>) -> Result<Vec<PlannedScan>> {
    let (used, mut scans) = (UsedFields::in_plan(rows), Vec::new());
    for plan in rows.plan.nodes() {
        if let Operation::Scan(scan) = &plan.operation
            && !matches!(scan.source, Source::WorkTable(_))
        {
            scans.push(plan_scan(scan, &used, target));
        }
    }
    try_join_all(scans).await
}

async fn plan_scan(scan: &Scan, used: &UsedFields, target: &Target<'_>) -> Result<PlannedScan> {
    if let Some(table) = lake_table(scan) {
        let compiler = Compiler { environment: target.environment, execution_scope: target.execution_scope };
        let planned = table.plan(scan, used, compiler, target.session.config().target_partitions()).await?;
        return Ok(PlannedScan { node: (target.adjust_scan)(planned.node), ..planned });
    }
    let table = match &scan.source {
        Source::Table(table) => Some(table),
        Source::Shared(shared) => target.shared.get(&shared.id),
        Source::WorkTable(_) => None,
    };
    let table = table.ok_or_else(|| internal_datafusion_err!("the rows of {} have not been computed", scan.name))?;
    let node = match narrowed_table(scan) {
        Some(narrowed) => narrowed.plan(scan, target.session).await?,
        None => table.scan(target.session, Some(&scan.outputs), &[], None).await?,
    };
    Ok(PlannedScan { node, columns: scan.output_columns().cloned().collect(), unapplied: Vec::new() })
}

pub(super) fn values(columns: &[Column], rows: &[Vec<Expr>], environment: &Environment) -> Result<Rows> {
    let schema = schema_of(columns);
    match (columns, rows) {
        (_, []) => return Ok(Rows::new(EmptyExec::new(schema), columns.to_vec())),
        ([], [_]) => return Ok(Rows::new(PlaceholderRowExec::new(schema), Vec::new())),
        _ => {}
    }
    let column = |position: usize| -> Result<ArrayRef> {
        let cells = rows.iter().map(|row| evaluate(&row[position], environment)).collect::<Result<Vec<_>>>()?;
        environment.check()?;
        Ok(concat(&Vec::from_iter(cells.iter().map(AsRef::as_ref)))?)
    };
    let arrays = (0..columns.len()).map(column).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    let batch = RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?;
    Ok(Rows { node: MemorySourceConfig::try_new_exec(&[vec![batch]], schema, None)?, columns: columns.to_vec() })
}
