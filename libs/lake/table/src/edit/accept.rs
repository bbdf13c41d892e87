//! Takes a client's updates, in the terms of Iceberg's REST protocol, and trusts none of them.
//!
//! A snapshot from another engine is kept with its files and its id. Only its time and its row ids may be moved, so
//! that times rise and no two branches give out the same id.

use std::collections::HashSet;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use tarn_error::{Error, Result};
use tarn_format::{
    FormatVersion, ICEBERG_GC, MAIN_BRANCH, ManifestContent, ManifestFile, Operation, Snapshot, TableMetadata,
    TableRequirement, TableUpdate, Type,
};
use tarn_store::Location;

use super::TableEdit;
use super::stale_commit::StaleCommit;
use crate::change::{ChangedEntries, entries_between};
use crate::properties::{NESSIE_PREFIX, refuse_reserved};
use crate::scan::check_readable;
use crate::schema::unreadable;
use crate::{AllowedLocations, Folder, RowIds, Table, TableVersion};

const CONCURRENT_LOOKUPS: usize = 32;

/// The limits that a client's updates are checked against.
pub struct ClientLimits<'a> {
    /// Where the client's files may lie.
    pub places: &'a AllowedLocations,
    /// The branch's row ids.
    pub row_ids: &'a RowIds,
    /// Garbage collection may be deleting the table's unused files that are older than this.
    pub cutoff_micros: i64,
}

/// Moves the row ids that a client's snapshots give out into the branch's own range.
#[derive(Clone, Copy)]
struct RowIdShift {
    /// The first id that the snapshots give out. Lower ids stay as they are.
    from: u64,
    by: u64,
}

impl TableEdit {
    /// Makes a client's updates, if the requirements hold or [need not](super::stale_commit).
    pub fn accept<'a>(
        self,
        requirements: &'a [TableRequirement],
        updates: &'a [TableUpdate],
        limits: &'a ClientLimits<'a>,
    ) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let mut failures = requirements.iter().filter_map(|own| Some((own, own.check(&self.metadata).err()?)));
            if let Some((failed, refusal)) = failures.next() {
                let Some(commit) = StaleCommit::new(failed, updates).filter(|_| failures.next().is_none()) else {
                    return Err(refusal);
                };
                let properties =
                    commit.properties.iter().map(|update| check_update(update.clone(), &self.metadata, limits.places));
                let properties = properties.collect::<Result<Vec<_>>>()?;
                let edit = Box::pin(self.catch_up(commit, limits, refusal)).await?;
                return if properties.is_empty() { Ok(edit) } else { edit.update(properties) };
            }
            let before = self.table();
            let (mut first, mut expired, mut last, mut snapshots) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            for update in updates {
                match update {
                    TableUpdate::RemoveSnapshots { snapshot_ids } => expired.extend(snapshot_ids),
                    TableUpdate::RemoveSchemas { .. } | TableUpdate::RemovePartitionSpecs { .. } => {
                        last.push(update.clone())
                    }
                    TableUpdate::AddSnapshot { snapshot } => {
                        check_order(&self.metadata, snapshots.last().copied(), snapshot)?;
                        snapshots.push(snapshot);
                        first.push(update.clone());
                    }
                    other => first.push(check_update(other.clone(), &self.metadata, limits.places)?),
                }
            }
            let mut edit = self.list_named_snapshots(updates).await?;
            let time_ms =
                edit.settle_times_and_row_ids(&mut first, &snapshots, limits).await.map_err(Error::in_named_files)?;
            edit = edit.update_at(first, time_ms)?.follow_location()?;
            if !updates.iter().any(removes_main) {
                check_evolution(before.metadata(), &edit.metadata)?;
            }
            for snapshot in snapshots {
                let check = edit.check_snapshot(&before, snapshot, limits).await;
                check.map_err(Error::in_named_files)?;
            }
            if !expired.is_empty() {
                edit = edit.expire(&expired).await?;
            }
            if last.is_empty() {
                return Ok(edit);
            }
            check_unused(&edit.table(), &last).await?;
            edit.update(last)
        })
    }

    /// Whether updates leave none of the table's rows, as `CREATE OR REPLACE` does.
    pub fn replaces(updates: &[TableUpdate]) -> bool {
        updates.iter().any(removes_main)
    }

    /// Settles the times and row ids of new snapshots. Returns the time of the new version.
    async fn settle_times_and_row_ids(
        &self,
        updates: &mut [TableUpdate],
        snapshots: &[&Snapshot],
        limits: &ClientLimits<'_>,
    ) -> Result<i64> {
        for snapshot in snapshots {
            limits.places.check(list_of(snapshot)?, self.metadata.uuid())?;
        }
        let (shift, mut latest_ms) =
            (self.row_id_shift(snapshots, limits.row_ids).await?, self.metadata.last_updated_ms());
        let added = updates.iter_mut().filter(|update| matches!(update, TableUpdate::AddSnapshot { .. }));
        for (update, snapshot) in added.zip(snapshots) {
            latest_ms = snapshot.timestamp_ms.min(self.now_ms).max(latest_ms.saturating_add(1));
            let snapshot = match shift.filter(|_| snapshot.first_row_id.is_some()) {
                Some(shift) => self.shift_row_ids(snapshot, shift).await?,
                None => Snapshot::clone(snapshot),
            };
            *update = TableUpdate::AddSnapshot { snapshot: Snapshot { timestamp_ms: latest_ms, ..snapshot } };
        }
        Ok(if snapshots.is_empty() { self.next_time_ms() } else { latest_ms })
    }

    /// The first row id that the snapshots give out, and how far it is from the branch's own range.
    async fn row_id_shift(&self, snapshots: &[&Snapshot], row_ids: &RowIds) -> Result<Option<RowIdShift>> {
        let ranges =
            Vec::from_iter(snapshots.iter().filter_map(|snapshot| snapshot.first_row_id.zip(snapshot.row_ids_end())));
        let first = ranges.iter().map(|(first, _)| *first).min().unwrap_or(0);
        let end = ranges.iter().map(|(_, end)| *end).max().unwrap_or(0);
        if end > i64::MAX.cast_unsigned() / 2 {
            return Err(Error::invalid(format!("the snapshot's row ids, up to {end}, are out of range")));
        }
        if first == end || self.metadata.format_version() != FormatVersion::V3 {
            return Ok(None);
        }
        // Ids that a later snapshot has copied into its own manifests or files cannot be moved.
        for snapshot in snapshots.iter().skip_while(|snapshot| snapshot.added_rows == Some(0)).skip(1) {
            let list = self.base.manifests(Some(snapshot)).await?;
            let mut own = list
                .iter()
                .filter(|own| own.added_snapshot_id == snapshot.snapshot_id && own.content == ManifestContent::Data);
            let is_append = snapshot.summary.operation == Operation::Append;
            if own.any(|manifest| !is_append || manifest.existing.is_none_or(|tally| tally.rows > 0)) {
                return Ok(None);
            }
        }
        let taken = row_ids.take(self.metadata.uuid(), first, end - first).await?;
        Ok((taken > first).then_some(RowIdShift { from: first, by: taken - first }))
    }

    /// New rows inherit their ids from the manifest list, so a copy of that moves them. Returns the snapshot with it.
    async fn shift_row_ids(&self, snapshot: &Snapshot, RowIdShift { from, by }: RowIdShift) -> Result<Snapshot> {
        let mut list = self.base.manifests(Some(snapshot)).await?.to_vec();
        for id in list.iter_mut().filter_map(|manifest| manifest.first_row_id.as_mut()) {
            if *id >= from.cast_signed() {
                *id = id.saturating_add_unsigned(by);
            }
        }
        let name = format!("metadata/snap-{}-{}.avro", snapshot.snapshot_id, self.base.storage().world().new_id());
        let location = self.folder.join(&name)?;
        let first_row_id = snapshot.first_row_id.map(|first| first.saturating_add(by));
        let shifted = Snapshot { manifest_list: Some(location.to_string()), first_row_id, ..snapshot.clone() };
        // What a commit did is read from it before the new version is saved.
        self.base
            .storage()
            .put(&location, tarn_format::encode_manifest_list(FormatVersion::V3, &shifted, &list)?.into())
            .await?;
        Ok(shifted)
    }

    /// New files go where the table is now.
    fn follow_location(mut self) -> Result<Self> {
        self.folder = self.metadata.location().parse()?;
        self.metadata_location = self.folder.join(&format!("metadata/{}", self.metadata_location.file_name()))?;
        Ok(self)
    }

    /// Each file that a snapshot brings must be allowed, readable, and safe from garbage collection.
    pub(super) async fn check_snapshot(
        &self,
        before: &Table,
        snapshot: &Snapshot,
        limits: &ClientLimits<'_>,
    ) -> Result<()> {
        let (table, uuid) = (self.table(), self.metadata.uuid());
        if let Some(id) = snapshot.schema_id.filter(|id| self.metadata.schema_by_id(*id).is_none()) {
            return Err(Error::invalid(format!("the snapshot names the schema {id}, which the table does not have")));
        }
        let parent = snapshot.parent_snapshot_id.and_then(|id| self.metadata.snapshot_by_id(id));
        let old = TableVersion { snapshot: parent.cloned(), ..table.current() };
        let new = TableVersion { snapshot: Some(snapshot.clone().into()), ..table.current() };
        let (old_list, new_list) = futures::try_join!(old.manifests(), new.manifests())?;
        let known = HashSet::<_>::from_iter(old_list.iter().map(|manifest| manifest.path.as_str()));
        let manifests = new_list.iter().map(|manifest| manifest.path.as_str()).filter(|path| !known.contains(path));
        let check = |path: &str| limits.places.check(path, uuid);
        let mut files = manifests.chain([list_of(snapshot)?]).map(check).collect::<Result<HashSet<_>>>()?;

        let added = new_list.iter().filter(|manifest| !known.contains(manifest.path.as_str()));
        let checks = Vec::from_iter(added.map(|manifest| check_spec(&table, manifest)));
        futures::stream::iter(checks).buffer_unordered(CONCURRENT_LOOKUPS).try_collect::<()>().await?;

        let ChangedEntries { gone, came } = entries_between(&old, &new).await?;
        let (stayed, mut unproven) =
            (HashSet::<_>::from_iter(gone.iter().map(|entry| &entry.file.path)), HashSet::new());
        for file in came.iter().map(|entry| &entry.file).filter(|file| !stayed.contains(&file.path)) {
            check_readable(file)?;
            let location = check(&file.path)?;
            if file.record_count < 0 || file.size_bytes <= 0 {
                return Err(Error::invalid(format!("the new file {} has no valid size or row count", file.path)));
            }
            unproven.extend(table.has_origins(&file.path).then(|| location.clone()));
            files.insert(location);
        }
        unproven.extend(too_old(&table, files, limits).await?);
        check_held(before, unproven).await
    }
}

/// Refuses a manifest that was written for another spec. A writer names a spec by its id, which may stand for another
/// one if the branch was assigned while it wrote.
async fn check_spec(table: &Table, manifest: &ManifestFile) -> Result<()> {
    let fits = match table.metadata().partition_spec_by_id(manifest.spec_id) {
        None => false,
        // All branches share the spec that the table was created with.
        Some(_) if table.metadata().partition_specs_iter().len() == 1 => true,
        Some(_) => {
            let bytes = table.storage().get(&manifest.path.parse()?).await?;
            let fits = tarn_format::is_written_for(&bytes, table.specs().get(manifest.spec_id)?);
            fits.map_err(|error| Error::damaged(&manifest.path, error))?
        }
    };
    match fits {
        true => Ok(()),
        false => Err(Error::stale(format!(
            "the manifest {} was written for a partition spec {} that the table does not have",
            manifest.path, manifest.spec_id
        ))),
    }
}

pub(super) fn list_of(snapshot: &Snapshot) -> Result<&str> {
    snapshot.manifest_list.as_deref().ok_or_else(|| Error::invalid("a new snapshot needs a manifest-list"))
}

fn removes_main(update: &TableUpdate) -> bool {
    matches!(update, TableUpdate::RemoveSnapshotRef { ref_name } if ref_name == MAIN_BRANCH)
}

/// Refuses what no client may do, and leaves out the properties that are not the table's.
fn check_update(mut update: TableUpdate, metadata: &TableMetadata, places: &AllowedLocations) -> Result<TableUpdate> {
    let check = |path: &str| places.check(path, metadata.uuid()).map(drop);
    match &mut update {
        TableUpdate::AssignUuid { uuid } if *uuid != metadata.uuid() => {
            return Err(Error::invalid("a table's UUID cannot change"));
        }
        TableUpdate::AddEncryptionKey { .. } => {
            return Err(Error::unsupported("Tarn cannot read encrypted tables"));
        }
        TableUpdate::SetLocation { location } => check(location)?,
        TableUpdate::SetStatistics { statistics } => check(&statistics.statistics_path)?,
        TableUpdate::SetPartitionStatistics { partition_statistics } => check(&partition_statistics.statistics_path)?,
        TableUpdate::SetProperties { updates } => {
            refuse_reserved(updates.keys())?;
            updates.retain(|key, _| !key.starts_with(NESSIE_PREFIX));
        }
        TableUpdate::RemoveProperties { removals } => {
            refuse_reserved(removals.iter())?;
            removals.retain(|key| key != ICEBERG_GC);
        }
        _ => {}
    }
    Ok(update)
}

/// Refuses a snapshot whose sequence number or row ids the table has passed. Such a snapshot was made for an earlier
/// version, and its writer can make it again.
fn check_order(metadata: &TableMetadata, previous: Option<&Snapshot>, snapshot: &Snapshot) -> Result<()> {
    let (number, last) = (
        snapshot.sequence_number,
        previous.map_or(metadata.last_sequence_number(), |previous| previous.sequence_number),
    );
    if number > i64::MAX / 2 {
        return Err(Error::invalid(format!("the sequence number {number} is out of range")));
    }
    let problem = match snapshot.first_row_id {
        _ if metadata.format_version() != FormatVersion::V1 && number <= last => {
            format!("its sequence number is {number}, and the table has reached {last}")
        }
        Some(first) if first < metadata.next_row_id() => {
            format!("its first row id is {first}, and the table has reached {}", metadata.next_row_id())
        }
        _ => return Ok(()),
    };
    Err(Error::stale(format!("the snapshot is stale: {problem}")))
}

/// Refuses a new schema under which the rows that stay could not be read.
fn check_evolution(table: &TableMetadata, next: &TableMetadata) -> Result<()> {
    let (old, new, key) = (table.current_schema(), next.current_schema(), crate::primary_key(next));
    for field in new.all_fields() {
        let Some(was) = old.field_by_id(field.id) else { continue };
        let is_readable = match (was.field_type.as_ref(), field.field_type.as_ref()) {
            (Type::Primitive(from), Type::Primitive(to)) => from.widens_to(to),
            (from, to) => std::mem::discriminant(from) == std::mem::discriminant(to),
        };
        if !is_readable {
            let (name, from, to) = (&field.name, &was.field_type, &field.field_type);
            return Err(Error::invalid(format!("the column {name} cannot change from {from} to {to}")));
        }
    }
    table.current_snapshot().and_then(|_| unreadable(old, new, &key)).map_or(Ok(()), |cause| Err(Error::invalid(cause)))
}

/// The files among `files` that garbage collection may take for garbage. A file that is missing is an error.
async fn too_old(table: &Table, files: HashSet<Location>, limits: &ClientLimits<'_>) -> Result<Vec<Location>> {
    let lookups = files.into_iter().map(|file| async move {
        let is_old = table.storage().stat(&file).await?.written_micros < limits.cutoff_micros;
        Ok((is_old && Folder::around(&limits.places.warehouse, &file).is_some()).then_some(file))
    });
    let found = futures::stream::iter(Vec::from_iter(lookups)).buffer_unordered(CONCURRENT_LOOKUPS);
    found.try_filter_map(|file| std::future::ready(Ok(file))).try_collect().await
}

/// Refuses files that could not be new, unless one of the table's snapshots has them, as in a cherry-pick.
async fn check_held(table: &Table, mut files: HashSet<Location>) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let mut seen = HashSet::new();
    for snapshot in table.snapshots().await?.values() {
        let list = table.manifests(Some(snapshot)).await?;
        let manifests = Vec::from_iter(list.iter().filter(|manifest| seen.insert(manifest.path.clone())));
        let entries = table.entries(manifests.clone(), tarn_format::ManifestEntry::is_live).await?;
        let paths = manifests.iter().map(|manifest| &manifest.path).chain(entries.iter().map(|entry| &entry.file.path));
        for location in paths.filter_map(|path| path.parse::<Location>().ok()) {
            files.remove(&location);
        }
    }
    match files.iter().next() {
        Some(file) => Err(Error::invalid(format!(
            "the new file {file} is older than the grace period of garbage collection, or named like one that records origins"
        ))),
        None => Ok(()),
    }
}

/// Refuses to remove a schema or a spec that a snapshot needs. The client may not know of all snapshots.
async fn check_unused(table: &Table, removals: &[TableUpdate]) -> Result<()> {
    for snapshot in table.snapshots().await?.values() {
        let list = table.manifests(Some(snapshot)).await?;
        let is_needed = |update: &TableUpdate| match update {
            TableUpdate::RemoveSchemas { schema_ids } => snapshot.schema_id.is_some_and(|id| schema_ids.contains(&id)),
            TableUpdate::RemovePartitionSpecs { spec_ids } => list.iter().any(|own| spec_ids.contains(&own.spec_id)),
            _ => false,
        };
        if removals.iter().any(is_needed) {
            let id = snapshot.snapshot_id;
            return Err(Error::invalid(format!(
                "the snapshot {id} needs a schema or partition spec that would be removed"
            )));
        }
    }
    Ok(())
}
