//! Runs `DELETE`, `UPDATE` and `MERGE INTO`.
//!
//! The statement's query gives the positions to delete and the rows to add. Only the last step differs by mode: a
//! touched file gets a delete file, or its other rows are written again.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::cmp;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt, TryStreamExt};
use tarn_binder::{Assignment, Binder, ClauseOutput, RowChanges, TableRows, Target};
use tarn_error::ErrorKind;
use tarn_format::{Filter, NestedFieldRef, Positions, RowOperation, Type, reserved};
use tarn_history::Key;
use tarn_operators::{Observed, TableScan};
use tarn_optimizer::optimize;
use tarn_parser::{Match, RowStatement};
use tarn_table::{Intent, RowChange, Table};
use tarn_writer::{Removal, RowSink, columns_with_lineage};

use crate::dml::files::write_arrays;
use crate::lookup::Lookup;
use crate::query::compiler::Compiler;
use crate::query::relations::resolve_tables;
use crate::{Error, Result, Rows};

/// What a statement does to the rows, as far as it has run.
struct Effects {
    clauses: Vec<ClauseOutput>,
    /// The columns that are written: the table's and its lineage.
    columns: Vec<NestedFieldRef>,
    new_rows: mpsc::Sender<Result<Vec<ArrayRef>>>,
    /// The positions to delete, by file.
    gone: HashMap<String, Positions>,
    /// The positions that have had a source row, where a second one is an error.
    matched: Option<HashMap<String, Positions>>,
    deleted: i64,
    updated: i64,
    inserted: i64,
}

/// Writes the files of a change, and returns it with the number of rows that it affects.
pub(crate) async fn change_rows(
    compiler: &mut Compiler<'_>,
    key: &Key,
    table: &Table,
    statement: &RowStatement,
) -> Result<(RowChange, i64)> {
    let (scan, target) = change_target(&compiler.lookup, key, table)?;
    let target = Arc::new(target);
    let changes = loop {
        let (tables, own, target) =
            (resolve_tables(compiler, &statement.tables).await?, statement.clone(), target.clone());
        let changes = compiler.with_binder(tables, move |binder| Ok(binder.bind_row_change(&own, &target)?)).await?;
        let stored_as = assigned_types(&compiler.lookup, table, &changes)?;
        if !compiler.reconsider_files(&changes.query.rows, &stored_as).await? {
            break changes;
        }
    };
    let (change, rows) = apply_changes(compiler, table, &scan, changes, statement.operation).await?;
    Ok((if statement.overwrites { RowChange { intent: Intent::Overwrite, ..change } } else { change }, rows))
}

/// The type that each new value is stored in, by the position of the query's column that has the value.
fn assigned_types(lookup: &Lookup<'_>, table: &Table, changes: &RowChanges) -> Result<HashMap<usize, DataType>> {
    let mut types = HashMap::new();
    for Assignment { path, source } in changes.clauses.iter().flat_map(|clause| &clause.assignments).flatten() {
        if let Some(source) = source {
            types.insert(*source, stored_type(lookup, &tarn_binder::field_at(table.columns(), path).field_type)?);
        }
    }
    Ok(types)
}

/// The type in which a query sees the values of a table's column or field.
pub(crate) fn stored_type(lookup: &Lookup<'_>, kind: &Type) -> Result<DataType> {
    Ok(lookup.connection.zone().label(&tarn_parquet::arrow_type(kind)?))
}

/// The removal of the rows in which the column at each of these positions has its value.
pub(crate) async fn clear_rows(
    compiler: &Compiler<'_>,
    key: &Key,
    table: &Table,
    values: Vec<(usize, ScalarValue)>,
) -> Result<RowChange> {
    let (scan, target) = change_target(&compiler.lookup, key, table)?;
    Ok(apply_changes(compiler, table, &scan, Binder::bind_clearing(&target, values), RowOperation::Delete).await?.0)
}

/// The table as the binder takes it, and its scan, which notes what it reads.
pub(crate) fn change_target(lookup: &Lookup<'_>, key: &Key, table: &Table) -> Result<(Arc<TableScan>, Target)> {
    let scan = Arc::new(TableScan::new(key.to_string(), table.current(), lookup.connection.zone())?.for_change()?);
    let rows = tarn_binder::Table {
        full_name: lookup.names().with_catalog(key.parts()),
        rows: TableRows::Stored(scan.clone()),
    };
    Ok((scan, Target { table: rows, columns: table.columns().to_vec() }))
}

async fn apply_changes(
    compiler: &Compiler<'_>,
    table: &Table,
    scan: &TableScan,
    changes: RowChanges,
    operation: RowOperation,
) -> Result<(RowChange, i64)> {
    let RowChanges { query, clauses, needs_single_match } = changes;
    let plan = optimize(query.into(), &compiler.environment).await?;
    if operation == RowOperation::Delete && plan.is_filtered_scan() {
        scan.leave_out_whole_files();
    }
    let (columns, (new_rows, receiver)) = (columns_with_lineage(table), mpsc::channel(1));
    let matched = needs_single_match.then(HashMap::new);
    let mut effects = Effects {
        clauses,
        columns: columns.clone(),
        new_rows,
        gone: HashMap::new(),
        matched,
        deleted: 0,
        updated: 0,
        inserted: 0,
    };
    let produce = async move {
        effects.run(compiler.lookup.runner.rows(&plan).await?).await?;
        effects.finish(table, operation, scan.take_observed()).await
    };
    let ((mut change, rows), written) = futures::try_join!(
        produce,
        write_arrays(&compiler.lookup, table, columns, receiver.boxed(), compiler.lookup.connection.store_rules())
    )?;
    change.added.extend(written);
    if change.read.is_some() && compiler.tables_read.contains(&table.metadata().uuid()) {
        // A subquery or the source reads the table too, with filters of its own.
        change.read = Some(Filter::ALL);
    }
    Ok((change, rows))
}

impl Effects {
    async fn run(&mut self, Rows { schema, mut batches }: Rows) -> Result<()> {
        // An empty batch goes first, so that types that do not fit are refused even if no row comes.
        let mut next = Some(RecordBatch::new_empty(schema));
        while let Some(batch) = next {
            for arrays in self.take(&batch)? {
                self.write(&arrays).await?;
            }
            next = batches.try_next().await?;
        }
        Ok(())
    }

    /// Records the rows to delete, and returns the rows that each clause writes.
    fn take(&mut self, batch: &RecordBatch) -> Result<Vec<Vec<ArrayRef>>> {
        if self.matched.as_mut().is_some_and(|matched| note_positions(matched, batch).repeated > 0) {
            return Err(Error::invalid(
                "MERGE INTO found several source rows for one row of the table, so its result would be ambiguous",
            ));
        }
        let mut written = Vec::new();
        for (number, ClauseOutput { rows: kind, assignments }) in (0..).zip(&self.clauses) {
            let rows = filter_record_batch(
                batch,
                &cmp::eq(batch.column(RowChanges::CLAUSE), &Int64Array::new_scalar(number))?,
            )?;
            let noted = note_positions(&mut self.gone, &rows);
            match (kind, assignments) {
                (Match::SourceOnly, _) => self.inserted += rows.num_rows() as i64,
                (_, None) => self.deleted += noted.new,
                (_, Some(_)) => self.updated += noted.new,
            }
            if let Some(assignments) = assignments {
                written.push(new_rows(&self.columns, &rows, *kind, assignments)?);
            }
        }
        Ok(written)
    }

    async fn finish(mut self, table: &Table, operation: RowOperation, observed: Observed) -> Result<(RowChange, i64)> {
        let mut removal = Removal::new(table, operation)?;
        for task in observed.whole.values() {
            removal.remove_file(&task.file);
            self.deleted += task.file.record_count;
        }
        let with_task = |(path, positions)| match observed.scanned.get(&path) {
            Some(task) => Ok((task, positions)),
            None => Err(Error::new(ErrorKind::Internal, format!("{path} was not scanned"))),
        };
        let gone = std::mem::take(&mut self.gone).into_iter().map(with_task).collect::<Result<_>>()?;
        removal.remove_rows(gone, &mut self).await?;
        let intent = match (self.deleted, self.updated, self.inserted) {
            (0, 0, _) => Intent::Append,
            (_, 0, 0) => Intent::Delete,
            _ => Intent::Update,
        };
        Ok((removal.finish(intent, Filter::Or(observed.filters)).await?, self.deleted + self.updated + self.inserted))
    }
}

impl RowSink for Effects {
    async fn write(&mut self, arrays: &[ArrayRef]) -> tarn_error::Result<()> {
        self.new_rows.send(Ok(arrays.to_vec())).await.map_err(|_| tarn_error::Error::internal("the writer has stopped"))
    }
}

/// The values of `columns` for those of the query's rows to which one clause applies.
fn new_rows(
    columns: &[NestedFieldRef],
    rows: &RecordBatch,
    kind: Match,
    assignments: &[Assignment],
) -> Result<Vec<ArrayRef>> {
    let default = |column: &NestedFieldRef| {
        tarn_parquet::default_array(column, tarn_parquet::DefaultFor::NewRows, rows.num_rows())
    };
    let mut arrays = Vec::new();
    for (position, column) in columns.iter().enumerate() {
        let mut array = match kind {
            Match::SourceOnly => default(column)?,
            // An updated row keeps its identity. The row's version and sequence number are those of its new file.
            _ if matches!(column.id, reserved::LAST_UPDATED | reserved::VERSION_FILE | reserved::VERSION_POSITION) => {
                new_null_array(&DataType::Int64, rows.num_rows())
            }
            _ => rows.column(RowChanges::OLD_VALUES + position).clone(),
        };
        for Assignment { path, source } in assignments.iter().filter(|assignment| assignment.path[0] == position) {
            let values = source.map_or_else(|| default(column), |source| Ok(rows.column(source).clone()))?;
            array = tarn_parquet::assign_field(&array, &path[1..], values)?;
        }
        arrays.push(array);
    }
    Ok(arrays)
}

/// How many rows of the table came for the first time, and how many again.
#[derive(Default)]
struct PositionCounts {
    new: i64,
    repeated: i64,
}

/// Adds the positions of those rows that are the table's.
fn note_positions(by_file: &mut HashMap<String, Positions>, rows: &RecordBatch) -> PositionCounts {
    let files = rows.column(RowChanges::FILE).as_string::<i32>();
    let positions = rows.column(RowChanges::POSITION).as_primitive::<Int64Type>();
    let mut noted = PositionCounts::default();
    for (file, position) in files.iter().zip(positions).filter_map(|(file, position)| file.zip(position)) {
        if !by_file.contains_key(file) {
            by_file.insert(file.to_owned(), Positions::new());
        }
        match by_file.get_mut(file).is_some_and(|known| known.insert(position.cast_unsigned())) {
            true => noted.new += 1,
            false => noted.repeated += 1,
        }
    }
    noted
}
