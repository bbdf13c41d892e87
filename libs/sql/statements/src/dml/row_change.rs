//! Runs `DELETE`, `UPDATE` and `MERGE INTO`.
//!
//! The statement's queries give the positions that go and the rows that come. Only the last step
//! differs by mode: a touched file gets a delete file, or its other rows are written again.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::{filter_record_batch, kernels::cmp};
use arrow::datatypes::Int64Type;
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt, TryStreamExt};
use tarn_error::ErrorKind;
use tarn_format::{Filter, Positions, RowOperation};
use tarn_operators::{Observed, TableScan};
use tarn_parser::{Clause, Fragment, Match, RowStatement};
use tarn_table::{Intent, RowChange, Table};
use tarn_writer::{Removal, RowSink, columns_with_lineage};

use crate::dml::lowering::Lowered;
use crate::scope::Scope;
use crate::write::Target;
use crate::{Error, Result, Rows};

/// What a statement does to the rows, as far as it has run.
struct Effects {
    new_rows: mpsc::Sender<Result<Vec<ArrayRef>>>,
    /// The positions that go, by file.
    gone: HashMap<String, Positions>,
    /// The positions that have had a source row, where a second one is an error.
    matched: Option<HashMap<String, Positions>>,
    /// How many rows were deleted, updated and inserted.
    counts: [i64; 3],
}

impl Scope<'_> {
    /// Writes the files of a change, and returns it with the number of rows that it affects.
    pub(crate) async fn change_rows(
        &mut self,
        target: &Target,
        table: &Table,
        statement: &RowStatement,
    ) -> Result<(RowChange, i64)> {
        let columns = columns_with_lineage(table);
        let scan =
            Arc::new(TableScan::new(target.key.to_string(), table.current(), self.connection.zone())?.for_change()?);
        self.changing = Some(scan.clone());
        let statement = &self.with_fixed_source(statement).await?;
        let mut queries = Vec::new();
        for rows in [Match::Both, Match::TargetOnly, Match::SourceOnly] {
            if let Some(lowered) = Lowered::new(statement, rows, &columns)? {
                let plan = self.plan(&lowered.query).await?;
                // Each value asks again which clause applies.
                if lowered.writes.iter().any(Option::is_some) && plan.is_volatile(Lowered::CLAUSE)? {
                    return Err(Error::invalid("the condition of a WHEN must be repeatable; compute it in the source"));
                }
                queries.push((plan, lowered));
            }
        }
        if statement.operation == RowOperation::Delete && queries[0].0.is_filtered_scan()? {
            scan.leave_out_whole_files();
        }

        let (sender, receiver) = mpsc::channel(1);
        let produce = async {
            let mut effects = Effects { new_rows: sender, gone: HashMap::new(), matched: None, counts: [0; 3] };
            for (plan, lowered) in queries {
                effects.run(self.runner.rows(&plan).await?, &lowered, statement).await?;
            }
            effects.finish(table, statement, scan.take_observed()).await
        };
        let ((mut change, rows), written) =
            futures::try_join!(produce, self.write_arrays(table, columns.clone(), receiver.boxed()))?;
        change.added.extend(written);
        if change.read.is_some() && self.tables_read.contains(&table.metadata().uuid()) {
            // A subquery or the source reads the table too, with filters of its own.
            change.read = Some(Filter::ALL);
        }
        Ok((change, rows))
    }

    /// Each kind of clause has a query of its own, and all of them must see the same source rows.
    async fn with_fixed_source(&mut self, statement: &RowStatement) -> Result<RowStatement> {
        let mut statement = statement.clone();
        let has_several_kinds = statement.clauses.iter().any(|clause| clause.rows != statement.clauses[0].rows);
        if let Some(source) = statement.source.as_mut().filter(|_| has_several_kinds) {
            let plan =
                self.plan(&statement.with.clone().sql("SELECT * FROM").then(&source.relation).to_query()?).await?;
            if !plan.is_repeatable_scan()? {
                self.spooled = Some(
                    tarn_operators::spool(self.runner.executor.rows(&plan).await?, self.runner.planner.task_context())
                        .await?,
                );
                source.relation = Fragment::default().spooled(&source.name);
            }
        }
        Ok(statement)
    }
}

impl Effects {
    async fn run(&mut self, rows: Rows, lowered: &Lowered, statement: &RowStatement) -> Result<()> {
        // As in Spark, deleting a row whichever source row it has is not ambiguous.
        let is_ambiguous =
            |clause: &Clause| clause.rows == Match::Both && (clause.values.is_some() || clause.condition.is_some());
        let counts_matches =
            statement.source.is_some() && lowered.rows == Match::Both && statement.clauses.iter().any(is_ambiguous);
        self.matched = counts_matches.then(HashMap::new);
        let Rows { schema, mut batches } = rows;
        // An empty batch goes first, so that types that do not fit are refused even if no row comes.
        let mut next = Some(RecordBatch::new_empty(schema));
        while let Some(batch) = next {
            self.take(&batch, lowered).await?;
            next = batches.try_next().await?;
        }
        Ok(())
    }

    async fn take(&mut self, batch: &RecordBatch, lowered: &Lowered) -> Result<()> {
        if let Some(matched) = &mut self.matched
            && note_positions(matched, batch) < batch.num_rows() as i64
        {
            return Err(Error::invalid(
                "MERGE INTO found several source rows for one row of the table, so its result would be ambiguous",
            ));
        }
        for (number, assignments) in (0..).zip(&lowered.writes) {
            let rows =
                filter_record_batch(batch, &cmp::eq(batch.column(Lowered::CLAUSE), &Int64Array::new_scalar(number))?)?;
            match lowered.rows {
                Match::SourceOnly => self.counts[2] += rows.num_rows() as i64,
                kind => {
                    let count = note_positions(&mut self.gone, &rows);
                    if kind == Match::TargetOnly && count < rows.num_rows() as i64 {
                        return Err(Error::invalid(
                            "a row of the table both matched and did not; the ON condition must be repeatable",
                        ));
                    }
                    if assignments.is_some() && count < rows.num_rows() as i64 {
                        return Err(Error::invalid(
                            "SET gives several values for one row of the table, as unnest does",
                        ));
                    }
                    self.counts[usize::from(assignments.is_some())] += count;
                }
            }
            if let Some(assignments) = assignments {
                self.write(&lowered.new_rows(&rows, assignments)?).await?;
            }
        }
        Ok(())
    }

    async fn finish(mut self, table: &Table, statement: &RowStatement, observed: Observed) -> Result<(RowChange, i64)> {
        let mut removal = Removal::new(table, statement.operation)?;
        for task in observed.whole.values() {
            removal.remove_file(&task.file);
            self.counts[0] += task.file.record_count;
        }
        for (path, positions) in std::mem::take(&mut self.gone) {
            let task = observed
                .scanned
                .get(&path)
                .ok_or_else(|| Error::new(ErrorKind::Internal, format!("{path} was not scanned")))?;
            removal.remove_rows(task, positions, &mut self).await?;
        }
        let intent = match self.counts {
            _ if statement.overwrites => Intent::Overwrite,
            [0, 0, _] => Intent::Append,
            [_, 0, 0] => Intent::Delete,
            _ => Intent::Update,
        };
        Ok((removal.finish(intent, Filter::Or(observed.filters)).await?, self.counts.iter().sum()))
    }
}

impl RowSink for Effects {
    async fn write(&mut self, arrays: &[ArrayRef]) -> tarn_error::Result<()> {
        self.new_rows.send(Ok(arrays.to_vec())).await.map_err(|_| tarn_error::Error::internal("the writer has stopped"))
    }
}

/// Adds the rows' positions, and returns how many were new.
fn note_positions(by_file: &mut HashMap<String, Positions>, rows: &RecordBatch) -> i64 {
    let (files, positions) =
        (rows.column(Lowered::FILE).as_string::<i32>(), rows.column(Lowered::POSITION).as_primitive::<Int64Type>());
    let mut new = 0;
    for row in 0..files.len() {
        if !by_file.contains_key(files.value(row)) {
            by_file.insert(files.value(row).to_owned(), Positions::new());
        }
        new += i64::from(
            by_file.get_mut(files.value(row)).is_some_and(|known| known.insert(positions.value(row).cast_unsigned())),
        );
    }
    new
}
