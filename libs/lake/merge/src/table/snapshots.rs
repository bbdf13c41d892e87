//! Chooses the files for the rows that come and go, as up to three snapshots on top of the target's own:
//!
//! | Operation | Has |
//! |---|---|
//! | `delete` | the removal of the deleted rows |
//! | `overwrite` | the updated rows, in place of their old versions. It is a `replace` if rows have only moved. |
//! | `append` | the inserted rows, and no others |
//!
//! Incremental readers take each file of a snapshot whole, and ignore delete files. So a file comes from the source as it
//! is only if all its rows belong in that snapshot. Otherwise those that do are copied to a new one. The rows that the
//! target keeps stay where they are, unless the table takes no delete files.

use futures::future::try_join_all;
use tarn_error::{Error, Result};
use tarn_format::{DataFile, FormatVersion, Positions, RowOperation, Value, reserved};
use tarn_table::{HeldFile, Intent, Restated, RowChange, RowSet, Table, all_positions, terms};

use super::arrivals::Arrivals;
use super::copies::{Copies, CopyRequest, Lineage};
use super::files::MergeFiles;
use super::updates::find_spec;
use crate::Workspace;
use crate::sides::{Side, ThreeVersions};

/// Turns the rows that come and go into changes of files.
pub(super) struct SnapshotBuilder<'a> {
    pub(super) files: &'a MergeFiles,
    pub(super) arrivals: &'a Arrivals,
    /// The target with the merged definition.
    pub(super) merged: &'a Table,
    pub(super) workspace: &'a Workspace,
    pub(super) copies: &'a Copies,
}

/// How the target's files lose their rows.
#[derive(Default)]
struct Removals {
    /// The change that removes the deleted rows.
    delete: RowChange,
    /// The change that then removes the replaced ones.
    replace: RowChange,
    /// The versions that stay, and whose files `replace` removes all the same.
    displaced: RowSet,
}

/// A data file for which the `delete` snapshot gets a new delete file.
struct PartlyDeleted {
    file: DataFile,
    /// All positions that are deleted once that snapshot has landed.
    dead: Positions,
    /// Whether the next snapshot removes more of its rows, and the new delete file with them.
    is_superseded: bool,
}

impl SnapshotBuilder<'_> {
    /// The changes for the target's new snapshots, in order. `combined` are the files of the rows that have got some
    /// columns from each side.
    pub(super) async fn for_readers(&self, combined: Vec<DataFile>) -> Result<Vec<RowChange>> {
        let Arrivals { inserted, replaced, has_updates, .. } = self.arrivals;
        let Removals { delete, mut replace, displaced } = self.removals().await?;
        let lineage = if *has_updates { Lineage::Updated } else { Lineage::Kept };
        let (replacing, appended) = futures::try_join!(
            self.files_for(&replaced.source, &displaced, lineage),
            self.files_for(inserted, const { &RowSet::new() }, Lineage::Updated),
        )?;
        replace.added.extend(replacing.into_iter().chain(combined));
        let is_rewrite =
            self.files.holding(Side::Target, &self.arrivals.deleted).any(|held| held.versions.meets(&displaced));
        let intent = if *has_updates || is_rewrite { Intent::Update } else { Intent::Compaction };
        let changes = [
            RowChange { intent: Intent::Delete, ..delete },
            RowChange { intent, ..replace },
            RowChange::append(appended),
        ];
        // The source's files may lie outside the table's folder, where they were added from.
        Ok(changes
            .into_iter()
            .filter(|change| !change.is_empty())
            .map(|change| RowChange { imported: true, ..change })
            .collect())
    }

    /// One change that reads no data file: both sides' files as they are, with deletes for the rows that are not wanted.
    pub(super) async fn for_base(&self) -> Result<Vec<RowChange>> {
        let (rows, mut restated) = (&self.arrivals.replaced, Vec::new());
        for ThreeVersions { source, target, .. } in &self.files.all {
            let positions = |held: &Option<HeldFile>, versions| {
                held.as_ref().map(|held| held.positions_of(versions)).unwrap_or_default()
            };
            let (coming, going) = (positions(source, &rows.source), positions(target, &rows.target));
            let (file, live) = match (source, target) {
                _ if coming.is_empty() && going.is_empty() => continue,
                (_, Some(held)) => (self.refit(Side::Target, &held.task.file), (held.live.as_ref() - going) | coming),
                (Some(held), None) => (self.refit(Side::Source, &held.task.file), coming),
                (None, None) => continue,
            };
            let file = file.ok_or_else(|| Error::conflict("it has no partitioning that fits all files"))?;
            restated.push(Restated { file, live, held: target.as_ref() });
        }
        let mut change = RowChange { intent: Intent::Update, imported: true, ..RowChange::default() };
        change.restate(&self.merged.with_io(self.workspace.io.clone()), restated).await?;
        Ok(Vec::from_iter((!change.is_empty()).then_some(change)))
    }

    async fn removals(&self) -> Result<Removals> {
        let (mut removals, copies) = (Removals::default(), self.copies_on_write()?);
        let (mut after_delete, mut after_replace) = (Vec::new(), Vec::new());
        for held in self.files.on_side(Side::Target) {
            let (deleted, replaced) =
                (held.positions_of(&self.arrivals.deleted), held.positions_of(&self.arrivals.replaced.target));
            if deleted.is_empty() && replaced.is_empty() {
                continue;
            }
            let undeleted = held.live.as_ref() - &deleted;
            let kept = &undeleted - &replaced;
            let dead = |live: &Positions| all_positions(held.task.file.record_count) - live;
            let file = self.refit(Side::Target, &held.task.file).unwrap_or_else(|| held.task.file.clone());
            // A file never has more than one delete file of its own, so a new one takes the place of the old.
            let own_deletes = held.task.deletes.iter().filter(|old| old.deletes_from().is_some()).map(|old| old.id());
            if undeleted.is_empty() {
                removals.delete.removed.push(file.id());
            } else if copies {
                removals.replace.removed.push(file.id());
                removals.displaced.extend(&held.origins.versions_at(&kept));
            } else {
                if deleted.is_empty() {
                    removals.replace.removed.extend(own_deletes);
                } else {
                    removals.delete.removed.extend(own_deletes);
                    after_delete.push(PartlyDeleted {
                        file: file.clone(),
                        dead: dead(&undeleted),
                        is_superseded: !replaced.is_empty(),
                    });
                }
                match (replaced.is_empty(), kept.is_empty()) {
                    (true, _) => {}
                    (false, true) => removals.replace.removed.push(file.id()),
                    (false, false) => after_replace.push((file, dead(&kept))),
                }
            }
        }
        let (storage, metadata) = (&self.workspace.durable, self.merged.metadata());
        let first = Vec::from_iter(after_delete.iter().map(|partly| (&partly.file, partly.dead.clone())));
        let second = Vec::from_iter(after_replace.iter().map(|(file, dead)| (file, dead.clone())));
        (removals.delete.added, removals.replace.added) = futures::try_join!(
            tarn_parquet::write_deletes(storage, metadata, &first),
            tarn_parquet::write_deletes(storage, metadata, &second)
        )?;
        let superseded = removals.delete.added.iter().zip(&after_delete).filter(|(_, partly)| partly.is_superseded);
        removals.replace.removed.extend(superseded.map(|(deletes, _)| deletes.id()));
        Ok(removals)
    }

    /// Whether the table is to have no delete files.
    fn copies_on_write(&self) -> Result<bool> {
        let metadata = self.merged.metadata();
        let modes = RowOperation::ALL.map(|operation| operation.copies_on_write(metadata.properties()));
        Ok(metadata.format_version() == FormatVersion::V1
            || modes.into_iter().try_fold(true, |all, copies| copies.map(|copies| all && copies))?)
    }

    /// Files that hold exactly the source's `incoming` versions and the target's `displaced` ones.
    async fn files_for(&self, incoming: &RowSet, displaced: &RowSet, lineage: Lineage) -> Result<Vec<DataFile>> {
        let has_lineage = self.merged.metadata().format_version() >= FormatVersion::V3;
        // A copy-on-write statement of the source has often written just the file that is needed. In format 3 its rows
        // would bring the sequence numbers of the source.
        let wanted = if has_lineage { incoming.clone() } else { incoming.or(displaced) };
        let (mut taken, mut borrowed) = (Vec::new(), RowSet::default());
        for held in self.files.all.iter().filter(|file| file.target.is_none()).filter_map(|file| file.source.as_ref()) {
            let is_exact = held.live.len().cast_signed() == held.task.file.record_count
                && !held.versions.is_empty()
                && held.versions.is_within(&wanted);
            let is_dated = has_lineage && lineage == Lineage::Updated && has_sequence_numbers(&held.task.file);
            if is_exact
                && !is_dated
                && !self.lacks_values(held, displaced)
                && let Some(file) = self.refit(Side::Source, &held.task.file)
            {
                taken.push(file);
                borrowed.extend(&held.versions);
            }
        }
        let mut requests = Vec::new();
        for (side, versions, lineage) in [(Side::Source, incoming, lineage), (Side::Target, displaced, Lineage::Kept)] {
            let (versions, table) = (versions.without(&borrowed), &self.files.tables[side]);
            let holders = self.files.holding(side, &versions);
            requests.extend(holders.map(|held| CopyRequest {
                table,
                task: &held.task,
                positions: held.positions_of(&versions),
                lineage,
            }));
        }
        let copies =
            Vec::from_iter(requests.into_iter().map(|request| self.copies.copy(self.workspace, self.merged, request)));
        Ok([taken, try_join_all(copies).await?.concat()].concat())
    }

    /// Whether a file of the source has copies of `displaced` rows, and may have left out a column of theirs.
    fn lacks_values(&self, held: &HeldFile, displaced: &RowSet) -> bool {
        let mut fields = self.merged.metadata().current_schema().all_fields();
        held.versions.meets(displaced) && !fields.all(|field| crate::values::has_field(&held.task.file, field))
    }

    /// A side's file in the terms of the merged table: its ids for the spec and the sort order, and its types. `None` if
    /// that table has no such spec.
    fn refit(&self, side: Side, file: &DataFile) -> Option<DataFile> {
        let (own, merged) = (self.files.tables[side].metadata(), self.merged.metadata());
        let spec_id = match side {
            Side::Target => file.spec_id,
            Side::Source => find_spec(merged, &terms(own.partition_spec_by_id(file.spec_id)?))?,
        };
        let partitioning = tarn_format::Partitioning::new(merged, spec_id).ok()?;
        let values = partitioning.columns.iter().zip(&file.partition).map(|(column, value)| {
            let value = value.as_ref()?;
            Some(Value::from_bytes(&column.result_type, &value.to_bytes()).unwrap_or_else(|| value.clone()))
        });
        let order = file.sort_order_id.and_then(|id| own.sort_order_by_id(id.into()));
        let order = merged.sort_orders_iter().find(|known| order.is_some_and(|order| order.fields == known.fields));
        let sort_order_id = order.and_then(|order| order.order_id.try_into().ok());
        Some(DataFile { spec_id, partition: values.collect(), sort_order_id, ..file.clone() })
    }
}

/// Whether some rows of a file say when they were last updated. The others take that from the snapshot that adds the file.
fn has_sequence_numbers(file: &DataFile) -> bool {
    file.columns.get(&reserved::LAST_UPDATED).is_some_and(|numbers| numbers.null_count != Some(file.record_count))
}
