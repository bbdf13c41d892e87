//! `table_blame`: the commit that last changed each row.
//!
//! A row's version names the file in which its values were first written, and a commit's notes name the files that it
//! wrote. Both outlive compaction, expiry and garbage collection, so no old file is read.

use std::collections::{BTreeMap, HashSet};
use std::slice::from_ref;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array};
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryFutureExt};
use tarn_error::{Error, Result};
use tarn_format::Filter;
use tarn_history::{ChangeKind, Commit, Hash, Key, RowNotes, Tracing};
use tarn_parquet::from_arrow;
use tarn_table::{FileKey, Origin, RowSet, Selection, Table, all_positions};

use super::output::{Batches, CommitRedactor, commit_arrays, commit_fields, schema_of};
use super::steps::TableInCommit;
use crate::Workspace;
use crate::notes::decode_delta;

/// The current rows of one table, and the history that explains them.
pub struct Blame {
    workspace: Workspace,
    head: TableInCommit,
    table: Table,
    shown: CommitRedactor,
    schema: SchemaRef,
}

/// Which commit wrote each version of a table's rows. A commit is known by its position in [`Self::commits`].
#[derive(Default)]
struct Writers {
    /// The arrays of [`commit_fields`].
    commits: Vec<ArrayRef>,
    /// The commit that wrote each file.
    files: BTreeMap<FileKey, u64>,
    /// The versions that a revert, a pick, a restore or an import has brought since. No version is listed twice, and
    /// this list counts before `files`.
    brought: Vec<(RowSet, u64)>,
}

impl Writers {
    fn commit_of(&self, version: Origin) -> Option<u64> {
        let brought = self.brought.iter().find(|(versions, _)| versions.contains(version));
        brought.map(|(_, commit)| *commit).or_else(|| self.files.get(&version.file).copied())
    }
}

impl Blame {
    /// Prepares to explain the table `key` of `head`.
    pub async fn new(workspace: &Workspace, head: Arc<Commit>, key: &Key, shown: CommitRedactor) -> Result<Self> {
        let head = TableInCommit::new(&workspace.history, head, key).await?;
        let table = workspace.table(Some(&head.entry)).await?;
        let table = table.ok_or_else(|| Error::not_found(format!("there is no table {key}")))?;
        Ok(Self {
            workspace: workspace.clone(),
            schema: schema_of(commit_fields(), table.columns())?,
            head,
            table,
            shown,
        })
    }

    /// `_commit`, `_author`, `_committed_at`, `_message`, and the table's columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The table.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Reads the notes of all commits that have had the table, on any branch that was merged.
    async fn writers(&self) -> Result<Writers> {
        let (history, mut steps) = (&self.workspace.history, Vec::new());
        let (mut waiting, mut seen) = (vec![self.head.clone()], HashSet::new());
        while let Some(step) = waiting.pop() {
            if !seen.insert(step.commit.hash) {
                continue;
            }
            if let Some(source) = step.commit.parents.get(1) {
                waiting.extend(step.in_commit(history, history.commit(*source).await?).await?);
            }
            waiting.extend(step.before(history).await?);
            steps.extend(step.notes().next().is_some().then_some(step.clone()));
        }
        steps.sort_by_key(|step| std::cmp::Reverse((step.commit.time_micros, step.commit.hash)));
        let (mut writers, mut explained) = (Writers::default(), RowSet::default());
        for (step, number) in steps.iter().zip(0..) {
            for (kind, notes) in step.notes() {
                if wrote_all_rows(kind, notes) {
                    writers.files.extend(notes.new_files.iter().map(|file| (*file, number)));
                }
                if let Some(replay) = &notes.replay
                    && (replay.undoes || !self.holds(&replay.origin).await?)
                {
                    let versions = decode_delta(replay)?.gained.without(&explained);
                    explained.extend(&versions);
                    writers.brought.extend((!versions.is_empty()).then_some((versions, number)));
                }
            }
        }
        let commits = Vec::from_iter(steps.into_iter().map(|step| (self.shown)(step.commit)));
        Ok(Writers { commits: commit_arrays(commits.iter()), ..writers })
    }

    /// Whether the head has the commit that a cherry-pick repeats. If so, the repeated commit counts as the row's
    /// writer.
    async fn holds(&self, origin: &[u8]) -> Result<bool> {
        let history = &self.workspace.history;
        match Hash::from_bytes(origin) {
            Ok(hash) => history.reaches(from_ref(&self.head.commit), &history.commit(hash).await?).await,
            Err(_) => Ok(false),
        }
    }

    /// The columns at these positions of the schema, for the rows of all files that may match `filter`.
    pub fn batches(self: Arc<Self>, columns: Vec<usize>, filter: Filter) -> Batches {
        let all = async move {
            let (writers, plan) = (self.writers().await?, self.table.current().plan_scan(&filter).await?);
            let whole = |task: tarn_format::FileTask| (task.clone(), all_positions(task.file.record_count));
            let rows = Selection { table: self.table.clone(), files: plan.files.into_iter().map(whole).collect() };
            let own = columns.iter().filter_map(|at| self.table.columns().get(at.checked_sub(writers.commits.len())?));
            let batches = rows.batches_near(own.cloned().chain(tarn_parquet::origin_columns()).collect(), filter)?;
            let schema = Arc::new(self.schema.project(&columns).map_err(from_arrow)?);
            Ok(batches.map(move |rows| {
                let rows = rows?;
                let numbers =
                    UInt64Array::from_iter(Selection::origins_in(&rows).map(|row| writers.commit_of(row.version)));
                let mut own = rows.columns().iter().cloned();
                let array = |at: &usize| match writers.commits.get(*at) {
                    Some(commits) => arrow::compute::take(commits, &numbers, None).map_err(from_arrow),
                    None => own.next().ok_or_else(|| Error::internal("a column of the blame was not read")),
                };
                let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
                let arrays = columns.iter().map(array).collect::<Result<_>>()?;
                RecordBatch::try_new_with_options(schema.clone(), arrays, &options).map_err(from_arrow)
            }))
        };
        all.try_flatten_stream().boxed()
    }
}

/// Whether a change gave its values to every row whose version lies in one of its files. Another engine that rewrites a
/// file makes the rows that it only copies look new too.
fn wrote_all_rows(kind: ChangeKind, notes: &RowNotes) -> bool {
    notes.tracing() == Tracing::Traced
        || notes.copies_no_rows
        || matches!(kind, ChangeKind::Append | ChangeKind::Overwrite)
}
