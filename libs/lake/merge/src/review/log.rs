//! `table_log`: what each commit did to a table's rows. Only the files in which it differs from its parent are read.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Field, SchemaRef};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use tarn_error::{Detail, Error, Result};
use tarn_format::{NestedFieldRef, Schema};
use tarn_history::{Commit, Key};
use tarn_table::{
    ChangedFiles, HeldFile, RowSet, Selection, Table, columns_as_in, common_columns, live_versions, replaced_column,
};

use super::output::{Batches, CommitRedactor, batch, commit_arrays, commit_fields, schema_of};
use super::steps::{TableInCommit, changes};
use crate::Workspace;
use crate::values::{PairedRows, equal_rows, identifier_columns};

/// The changes to one table. The changes are looked for only when the batches are read.
pub struct Log {
    workspace: Workspace,
    head: TableInCommit,
    since: Option<Arc<Commit>>,
    shown: CommitRedactor,
    columns: Vec<NestedFieldRef>,
    schema: SchemaRef,
}

/// The table before or after a commit, as far as the two differ.
struct ChangedSide {
    table: Table,
    files: Vec<HeldFile>,
    /// The versions of the rows that only this side has, and that have not been explained yet.
    own: RowSet,
}

impl ChangedSide {
    fn select(&self, versions: &RowSet) -> Selection {
        Selection::new(&self.table, self.files.iter(), versions)
    }

    fn identities(&self) -> RowSet {
        self.files.iter().map(|held| held.identities_of(&self.own)).collect()
    }

    /// Takes this side's versions of these rows out of `own`, and returns them.
    fn take(&mut self, identities: &RowSet) -> RowSet {
        let taken = RowSet::from_iter(self.files.iter().map(|held| held.versions_of(identities))).and(&self.own);
        self.own = self.own.without(&taken);
        taken
    }
}

impl Log {
    /// Prepares to list the changes to the table `key` of `head`, in those of its first parents that `since` lacks.
    pub async fn new(
        workspace: &Workspace,
        since: Option<Arc<Commit>>,
        head: Arc<Commit>,
        key: &Key,
        shown: CommitRedactor,
    ) -> Result<Self> {
        let head = TableInCommit::new(&workspace.history, head, key).await?;
        if let Some(since) = &since
            && let Some(earlier) = workspace.history.get(since, key).await?
            && earlier.identity() != head.entry.identity()
        {
            return Err(Error::invalid(format!(
                "{key} was another {} at the start of the log, so the log would not show what became of its rows",
                earlier.content.noun()
            )));
        }
        let table = workspace.table(Some(&head.entry)).await?;
        // Earlier rows may have had NULL in any column.
        let columns = table.map_or(Vec::new(), |table| common_columns(table.columns(), &Schema::default()));
        let leading = [commit_fields(), vec![Field::new("_change_type", DataType::Utf8, false)]].concat();
        Ok(Self { workspace: workspace.clone(), head, since, shown, schema: schema_of(leading, &columns)?, columns })
    }

    /// `_commit`, `_author`, `_committed_at`, `_message`, `_change_type`, and the table's latest columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The changed rows, oldest commit first.
    pub fn batches(self: Arc<Self>) -> Batches {
        let all = async move {
            let steps = changes(&self.workspace.history, self.head.clone(), self.since.as_ref(), usize::MAX).await?;
            Ok(stream::iter(steps.into_iter().rev()).flat_map(move |step| {
                let (log, commit) = (self.clone(), step.commit.clone());
                log.of_commit(step).try_flatten_stream().map_err(move |error| explain(error, &commit))
            }))
        };
        all.try_flatten_stream().boxed()
    }

    async fn of_commit(self: Arc<Self>, step: TableInCommit) -> Result<Batches> {
        let (commit, mut parts) = ((self.shown)(step.commit.clone()), Vec::new());
        for (change, rows) in Box::pin(self.changed_rows(&step)).await? {
            let (commit, schema) = (commit.clone(), self.schema.clone());
            let earlier = rows.table.metadata().current_schema();
            // After `CREATE OR REPLACE` no column has its old id. Otherwise a column is NULL in the rows from before it.
            if rows.count() > 0
                && self.columns.iter().all(|column| earlier.field_by_id(column.id).is_none())
                && let Some(column) = replaced_column(&self.columns, earlier)
            {
                return Err(Error::refused(format!(
                    "the table was replaced, and its column {column} was another one in the rows that the commit {} \
                     changed; give that commit or a later one as the start of the log",
                    &step.commit.hash.to_string()[..8]
                )));
            }
            let batches = rows.batches(columns_as_in(&self.columns, earlier))?;
            parts.push(batches.map(move |rows| {
                let rows = rows?;
                let changes: ArrayRef = Arc::new(StringArray::from(vec![change; rows.num_rows()]));
                let commits = commit_arrays(std::iter::repeat_n(&commit, rows.num_rows()));
                batch(&schema, [&commits[..], &[changes], rows.columns()].concat())
            }));
        }
        Ok(stream::iter(parts).flatten().boxed())
    }

    /// The rows of each kind of change.
    async fn changed_rows(&self, step: &TableInCommit) -> Result<Vec<(&'static str, Selection)>> {
        let Some(ChangedSides { mut old, mut new }) = self.versions(step).await? else { return Ok(Vec::new()) };
        let (before, after) =
            (old.table.metadata().current_schema().clone(), new.table.metadata().current_schema().clone());
        let columns = common_columns(after.as_struct().fields(), &before);
        let pairs = async |columns: Vec<NestedFieldRef>, rows: [Selection; 2]| match rows {
            [old, new] if old.count() > 0 && new.count() > 0 && !columns.is_empty() => {
                equal_rows(columns, old, new).await
            }
            _ => Ok(Default::default()),
        };
        // A row that has kept its identity was updated, unless its values are as they were.
        let kept = old.identities().and(&new.identities());
        let (was, is) = (old.take(&kept), new.take(&kept));
        let with_identity = [&columns[..], &tarn_parquet::origin_columns()[..2]].concat();
        let PairedRows { first: same_before, second: same_after } =
            pairs(with_identity, [old.select(&was), new.select(&is)]).await?;
        let (mut was, mut is) = (was.without(&same_before), is.without(&same_after));
        // Of the others, one that came with the values of one that went is a copy, and one with its key an update.
        for (columns, is_update) in [(columns, false), (identifier_columns(&after), true)] {
            let PairedRows { first: went, second: came } =
                pairs(columns, [old.select(&old.own), new.select(&new.own)]).await?;
            (old.own, new.own) = (old.own.without(&went), new.own.without(&came));
            if is_update {
                (was, is) = (was.or(&went), is.or(&came));
            }
        }
        Ok(vec![
            ("delete", old.select(&old.own)),
            ("update_before", old.select(&was)),
            ("update_after", new.select(&is)),
            ("insert", new.select(&new.own)),
        ])
    }

    /// The table before and after a commit.
    async fn versions(&self, step: &TableInCommit) -> Result<Option<ChangedSides>> {
        let (Workspace { history, .. }, commit) = (&self.workspace, &step.commit);
        let before = match commit.predecessor() {
            Some(hash) => step.in_commit(history, history.commit(hash).await?).await?,
            None => None,
        };
        let before = self.workspace.table(before.as_ref().map(|before| &before.entry)).await?;
        let Some(after) = self.workspace.table(Some(&step.entry)).await? else { return Ok(None) };
        let ChangedFiles { before: old, after: new } =
            ChangedFiles::between(before.as_ref().map(Table::current).as_ref(), Some(&after.current())).await?;
        let (was, is) = (live_versions(&old), live_versions(&new));
        let mut gained = is.without(&was);
        if commit.group_parent.is_some() {
            gained = step.notes().map(|(_, notes)| gained.in_files(&notes.new_files)).collect();
        }
        let old = ChangedSide { table: before.unwrap_or_else(|| after.clone()), files: old, own: was.without(&is) };
        Ok(Some(ChangedSides { old, new: ChangedSide { table: after, files: new, own: gained } }))
    }
}

/// A table before and after one commit.
struct ChangedSides {
    old: ChangedSide,
    new: ChangedSide,
}

/// Rewords the error for a missing file. The files of old versions are deleted in time, so their absence is no damage.
fn explain(error: Error, commit: &Commit) -> Error {
    if !error.has(Detail::MissingFile) {
        return error;
    }
    Error::not_found(format!(
        "the files that the commit {} changed are gone, most likely by garbage collection; give that commit or a later one as the start of the log",
        &commit.hash.to_string()[..8]
    ))
    .with_source(error)
}
