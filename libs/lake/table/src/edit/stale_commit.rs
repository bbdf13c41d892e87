//! Lands another engine's commit although the table has moved on since the engine read it.
//!
//! Iceberg's protocol refuses such a commit, and leaves it to the engine to try again. Many engines do not. So if only maintenance
//! came between, or the commit only appends and the table allows it, Tarn makes the same change of files on top of the current
//! snapshot. The new snapshot has the id that the engine chose, since engines look for that afterwards.

use std::borrow::Cow;

use tarn_error::{Error, Result};
use tarn_format::{
    CommitSettings, FileContent, FormatVersion, MAIN_BRANCH, Operation, Snapshot, SnapshotReference, TableRequirement,
    TableUpdate,
};

use super::{ClientLimits, NextSnapshot, SnapshotRole, TableEdit};
use crate::summary::is_figure;
use crate::{Intent, RowChange, Table};

/// A commit that adds one line of snapshots to the table's own branch, and at most sets properties besides.
pub(super) struct StaleCommit<'a> {
    /// The snapshot that the engine read.
    base: Option<i64>,
    /// The commit's snapshots, each of which is the parent of the next.
    snapshots: Vec<&'a Snapshot>,
    last: &'a Snapshot,
    pub(super) properties: Vec<TableUpdate>,
}

impl<'a> StaleCommit<'a> {
    /// `None` unless the requirement that has `failed` is about the table's own branch, and the commit has that form.
    pub(super) fn new(failed: &TableRequirement, updates: &'a [TableUpdate]) -> Option<Self> {
        let base = failed.main_snapshot()?;
        let (mut snapshots, mut properties, mut current) = (Vec::<&Snapshot>::new(), Vec::new(), base);
        for update in updates {
            match update {
                TableUpdate::AddSnapshot { snapshot }
                    if snapshot.parent_snapshot_id == snapshots.last().map(|last| last.snapshot_id).or(base) =>
                {
                    snapshots.push(snapshot)
                }
                TableUpdate::SetSnapshotRef { ref_name, reference } if ref_name == MAIN_BRANCH => {
                    current = Some(reference.snapshot_id)
                }
                TableUpdate::SetProperties { .. } => properties.push(update.clone()),
                _ => return None,
            }
        }
        let last = *snapshots.last().filter(|last| Some(last.snapshot_id) == current)?;
        Some(Self { base, snapshots, last, properties })
    }

    fn has_only(&self, operation: &Operation) -> bool {
        self.snapshots.iter().all(|snapshot| snapshot.summary.operation == *operation)
    }
}

impl TableEdit {
    /// Makes the commit's change on top of the current snapshot. If that is not safe, it fails with `refusal`, which is stale.
    pub(super) async fn catch_up(
        self,
        commit: StaleCommit<'_>,
        limits: &ClientLimits<'_>,
        refusal: Error,
    ) -> Result<Self> {
        let head = self.table_that_lists(commit.base).await?;
        let follows_base = head.ancestors().position(|snapshot| snapshot.parent_snapshot_id == commit.base);
        let is_listed = |id| head.metadata().snapshot_by_id(id).is_some();
        let is_repeat = commit.snapshots.iter().any(|own| is_listed(own.snapshot_id));
        let Some(later) = follows_base.filter(|_| commit.base.is_none_or(is_listed) && !is_repeat) else {
            return Err(refusal);
        };
        let met_only_maintenance =
            head.ancestors().take(later + 1).all(|snapshot| snapshot.summary.operation == Operation::Replace);
        let may_pass_all = commit.has_only(&Operation::Append)
            && CommitSettings::new(self.metadata.properties())?.accepts_stale_appends;
        if self.metadata.format_version() == FormatVersion::V1 || !(met_only_maintenance || may_pass_all) {
            return Err(refusal);
        }

        let (read, mut change) = self.as_the_engine_saw_it(&head, &commit, limits).await?;
        let is_within_folder =
            |path: &str| path.parse::<tarn_store::Location>().is_ok_and(|file| file.is_within(&self.folder));
        if !(met_only_maintenance || change.intent == Intent::Append)
            || !change.added.iter().all(|file| is_within_folder(&file.path))
        {
            return Err(refusal);
        }
        // The ids that the engine gave its new rows have been taken since.
        change.added.iter_mut().for_each(|file| file.first_row_id = None);
        let named = name_deleted_files(&mut change, &read).await?;
        let mut change = match change.rebase(&read, &head).await? {
            // Two compactions of the same files really overlap.
            Cow::Owned(_) if commit.has_only(&Operation::Replace) => return Err(refusal),
            rebased => rebased.into_owned(),
        };
        // Other engines compare such a name letter by letter, and Tarn may spell it otherwise.
        for file in change.added.iter_mut().filter(|file| named.contains(&file.path)) {
            file.referenced_data_file = None;
        }
        let mut summary = commit.last.summary.clone();
        summary.additional_properties.retain(|key, _| !is_figure(key));
        if !commit.has_only(&summary.operation) {
            summary.operation = Operation::Overwrite;
        }
        let next = NextSnapshot {
            id: commit.last.snapshot_id,
            summary: Some(summary),
            ..self.next_snapshot(SnapshotRole::Current)?
        };
        let mut edit = self.write_as(next, change, limits.row_ids).await?;
        // The caller reads an engine's change from its manifests.
        edit.store_files().await.map(|()| edit)
    }

    /// The table as this edit has it, with the snapshots from before the window if that lacks this one.
    async fn table_that_lists(&self, snapshot: Option<i64>) -> Result<Table> {
        let table = self.table();
        match snapshot.and_then(|id| self.metadata.snapshot_by_id(id)) {
            Some(_) => Ok(table),
            None => table.with_history().await,
        }
    }

    /// The table that the engine read, and what its snapshots did to that. The snapshots' files are checked as in any
    /// commit.
    async fn as_the_engine_saw_it(
        &self,
        head: &Table,
        commit: &StaleCommit<'_>,
        limits: &ClientLimits<'_>,
    ) -> Result<(Table, RowChange)> {
        let ref_name = || MAIN_BRANCH.to_owned();
        let move_to =
            |id| TableUpdate::SetSnapshotRef { ref_name: ref_name(), reference: SnapshotReference::branch(id) };
        let schema = commit.last.schema_id.map(|schema_id| TableUpdate::SetCurrentSchema { schema_id });
        let back = commit.base.map_or_else(|| TableUpdate::RemoveSnapshotRef { ref_name: ref_name() }, move_to);
        let mut edit = head.edit(self.now_ms)?.update(schema.into_iter().chain([back]).collect())?;
        let read = edit.table();
        for snapshot in &commit.snapshots {
            limits.places.check(super::accept::list_of(snapshot)?, self.metadata.uuid())?;
            edit = edit.list_snapshot(&Snapshot::clone(snapshot).into());
            edit.check_snapshot(&read, snapshot, limits).await.map_err(Error::in_named_files)?;
        }
        let written = edit.update(vec![move_to(commit.last.snapshot_id)])?.table();
        let change = RowChange::between(&read, &written).await?;
        Ok((read, change))
    }
}

/// Fills in the data file of position deletes that hit only one, and returns the paths of those delete files. Deletes
/// can follow their rows only if they name their data file, and DuckDB's do not.
async fn name_deleted_files(change: &mut RowChange, table: &Table) -> Result<Vec<String>> {
    let mut named = Vec::new();
    for file in &mut change.added {
        if file.content == FileContent::PositionDeletes && file.deletes_from().is_none() {
            let listed = tarn_parquet::deleted_positions(table.storage(), table.metadata(), file).await?;
            if listed.len() == 1 {
                file.referenced_data_file = listed.into_keys().next();
                named.push(file.path.clone());
            }
        }
    }
    Ok(named)
}
