//! Runs a write once for each row of parameters, as one commit.
//!
//! `INSERT ... VALUES` writes all of its rows at once. Any other statement runs row by row on a hidden branch, so that
//! each sees what those before it did, and the branch then lands as a transaction does.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field};
use futures::StreamExt;
use tarn_error::ErrorKind;
use tarn_format::NestedFieldRef;
use tarn_parser::{Insert, Statement, Template, Write, ast};
use tarn_rpc::{LakeClient, Source};

use crate::query::parameters::{bind_row, is_uuid};
use crate::scope::Scope;
use crate::{Connection, Error, Parameters, Result, Rows, Transaction};

/// How many rows of values are computed before other work gets a turn.
const CHUNK_ROWS: usize = 256;

/// A write with its parameters still in it, and their rows.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub(crate) template: &'a Template,
    pub(crate) parameters: &'a Parameters,
}

/// A hidden branch, which is removed unless it has landed. If that fails too, it expires.
struct Hidden(LakeClient, Option<String>);

impl Drop for Hidden {
    fn drop(&mut self) {
        if let (Some(name), Ok(runtime)) = (self.1.take(), tokio::runtime::Handle::try_current()) {
            let lake = self.0.clone();
            runtime.spawn(async move { lake.abandon(&name).await });
        }
    }
}

impl Scope<'_> {
    /// Runs the batch once, and returns how many rows it affected.
    pub(crate) async fn write_batch(&mut self, write: &Write, batch: Batch<'_>) -> Result<i64> {
        let (key, revision) = self.written_name(write)?;
        let target = self.target(key, revision).await?;
        if let Write::Insert(insert @ Insert { overwrite: false, partition, source, .. }) = write
            && partition.is_empty()
            && source.values().is_some()
        {
            return self.insert(&target, insert, Some(batch)).await;
        }
        if matches!(write, Write::Insert(Insert { overwrite: true, .. })) {
            return Err(Error::invalid(
                "INSERT OVERWRITE takes one row of parameters, since each would overwrite those before it",
            ));
        }
        // In a transaction, `branch` is its hidden one.
        let branch = &target.branch;
        let name = self.lake().begin(branch, self.runner.settings.transaction_timeout).await?.name;
        let mut hidden = Hidden(self.lake().clone(), Some(name.clone()));
        let transaction = Transaction {
            name: name.clone(),
            branch: self.label(&target.revision),
            base: branch.hash.to_string(),
            epoch: branch.epoch,
        };
        let connection = Connection { transaction: Some(transaction), ..self.connection.clone() };
        let (mut rows, mut number) = (0, 0);
        for values in &batch.parameters.batches {
            for row in 0..values.num_rows() {
                number += 1;
                let mut scope = Scope::new(self.runner, &connection, self.started);
                let written = match bind_row(batch.template, values, row, &connection.zone()) {
                    Ok(Statement::Write(write)) => Box::pin(scope.write(&write)).await,
                    other => other.and_then(|_| Err(changed_kind())),
                };
                self.commit_settings = scope.commit_settings;
                rows += written.map_err(|error| in_row(error, number))?;
            }
        }
        self.gate.pass()?;
        // Unlike a user's transaction, the batch can run again from the branch's new head.
        self.lake().apply(branch, &Source::Transaction(name)).await.into_result().map_err(|error| {
            match error.kind() {
                ErrorKind::Conflict => error.with_kind(ErrorKind::Stale),
                _ => error,
            }
        })?;
        hidden.1 = None;
        Ok(rows)
    }

    /// What the `VALUES` of an `INSERT` come to for all rows of parameters.
    pub(crate) async fn batch_rows(
        &self,
        batch: Batch<'_>,
        unbound: &[&[ast::Expr]],
        columns: &[NestedFieldRef],
    ) -> Result<Rows> {
        let (planner, zone) = (self.planner(), self.connection.zone());
        let (mut all, mut number) = (Vec::new(), 0);
        for values in &batch.parameters.batches {
            if let Some(arrays) = as_they_are(unbound, values) {
                let assigned = columns
                    .iter()
                    .zip(arrays)
                    .map(|(column, array)| Ok((&column.name, tarn_parquet::assign(array, column, &zone)?, true)));
                all.push(RecordBatch::try_from_iter_with_nullable(assigned.collect::<Result<Vec<_>>>()?)?);
                continue;
            }
            for start in (0..values.num_rows()).step_by(CHUNK_ROWS) {
                let mut chunk = Vec::new();
                for row in start..values.num_rows().min(start + CHUNK_ROWS) {
                    number += 1;
                    let evaluated = bind_row(batch.template, values, row, &zone).and_then(|statement| {
                        let Statement::Write(Write::Insert(insert)) = statement else { return Err(changed_kind()) };
                        self.evaluate_rows(&planner, &insert.source.values().ok_or_else(changed_kind)?, columns)
                    });
                    chunk.push(evaluated.map_err(|error| in_row(error, number))?);
                }
                all.push(concat_batches(chunk[0].schema_ref(), &chunk)?);
                tokio::task::yield_now().await;
            }
        }
        let schema = match all.first() {
            Some(first) => first.schema(),
            None => tarn_parquet::arrow_schema(columns)?.into(),
        };
        Ok(Rows { schema, batches: futures::stream::iter(all).map(Ok).boxed() })
    }
}

/// The column of parameters for each cell, if `VALUES` has one row of nothing but parameters.
fn as_they_are<'a>(unbound: &[&[ast::Expr]], values: &'a RecordBatch) -> Option<Vec<&'a ArrayRef>> {
    let [cells] = unbound else { return None };
    let is_plain = |field: &Field| !matches!(field.data_type(), DataType::Union(..)) && !is_uuid(field);
    let position =
        |cell| tarn_parser::as_parameter(cell).filter(|position| is_plain(values.schema_ref().field(*position)));
    cells.iter().map(|cell| Some(values.column(position(cell)?))).collect()
}

fn in_row(error: Error, number: usize) -> Error {
    error.context(format_args!("in row {number} of the batch"))
}

fn changed_kind() -> Error {
    Error::new(ErrorKind::Internal, "binding its parameters made another kind of statement")
}
