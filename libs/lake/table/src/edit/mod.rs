//! Makes the next version of a table.
//!
//! Changes build up in memory, and [`TableEdit::save`] writes all new files at once, under fresh
//! names. So an edit that is rejected writes nothing, and one that loses its commit leaves only orphans.

mod accept;
mod stale_commit;

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use tarn_error::{Error, Result};
use tarn_format::{
    CommitSettings, FileContent, FileFormat, FormatVersion, MAIN_BRANCH, ManifestContent, ManifestFile, Snapshot,
    SnapshotRef, SnapshotReference, Summary, TableMetadata, TableUpdate,
};
use tarn_store::Location;

pub use self::accept::ClientLimits;
use crate::define::check_writable;
use crate::manifests::NextManifests;
use crate::scan::check_readable;
use crate::summary::summarize;
use crate::{Intent, RowChange, RowIds, Table};

const CONCURRENT_WRITES: usize = 16;

/// Changes to a table that are not stored yet.
pub struct TableEdit {
    base: Table,
    metadata: TableMetadata,
    /// The base's metadata file, until it has been added to the metadata log.
    unlogged: Option<String>,
    folder: Location,
    metadata_location: Location,
    now_ms: i64,
    /// The lowest sequence number that a new snapshot may have.
    min_sequence_number: i64,
    /// The lowest row id that a new snapshot may give out.
    min_row_id: u64,
    files: Vec<(Location, Bytes)>,
    /// Whether snapshots have expired. The base still lists them, so the window must not lead to it.
    has_expired: bool,
    /// The last snapshot that [`TableEdit::write_step`] has added, which the next one builds on.
    step: Option<SnapshotRef>,
    /// Whether this edit has made a snapshot the current one.
    has_written: bool,
}

/// Whether a new snapshot becomes the table's current one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SnapshotRole {
    Current,
    /// Another snapshot follows in the same commit. So the table never has this one's rows, and its log leaves it out.
    Step,
}

/// The identity of a new snapshot, and the name of its files.
struct NextSnapshot {
    name: uuid::Uuid,
    id: i64,
    sequence_number: i64,
    role: SnapshotRole,
    /// What another engine has said of the change. Tarn adds the figures.
    summary: Option<Summary>,
}

/// Refuses a table whose rows no statement can change. Only a merge adds snapshots to such a table.
pub fn check_takes_snapshots(metadata: &TableMetadata) -> Result<()> {
    if metadata.format_version() == FormatVersion::V1 {
        return Err(Error::unsupported("Tarn only reads format 1; first SET TBLPROPERTIES ('format-version' = '2')"));
    }
    Ok(())
}

impl Table {
    /// Starts a new version. `now_ms` is the caller's clock.
    pub fn edit(&self, now_ms: i64) -> Result<TableEdit> {
        check_writable(self.metadata())?;
        let folder: Location = self.metadata().location().parse()?;
        Ok(TableEdit {
            base: self.clone(),
            metadata: self.metadata().as_ref().clone(),
            unlogged: self.metadata_location().map(ToString::to_string),
            metadata_location: self.next_metadata_location(&folder)?,
            folder,
            now_ms,
            min_sequence_number: 0,
            min_row_id: 0,
            files: Vec::new(),
            has_expired: false,
            step: None,
            has_written: false,
        })
    }

    /// A fresh name for the metadata file of the next version.
    fn next_metadata_location(&self, folder: &Location) -> Result<Location> {
        let previous =
            self.metadata_location().and_then(|file| file.file_name().split_once('-')?.0.parse::<u32>().ok());
        let number = previous.map_or(0, |number| number.saturating_add(1));
        let suffix = tarn_format::next_metadata_suffix(self.metadata());
        folder.join(&format!("metadata/{number:05}-{}{suffix}", self.storage().world().new_id()))
    }
}

impl TableEdit {
    /// Makes updates that Tarn has worked out itself. A client's updates go to [`Self::accept`].
    pub fn update(self, updates: Vec<TableUpdate>) -> Result<Self> {
        let time_ms = self.next_time_ms();
        self.update_at(updates, time_ms)
    }

    fn update_at(mut self, updates: Vec<TableUpdate>, time_ms: i64) -> Result<Self> {
        self.metadata = self.metadata.updated(updates, self.unlogged.take(), time_ms)?;
        check_writable(&self.metadata)?;
        Ok(self)
    }

    /// Brings back the snapshots from before the window that `updates` name.
    async fn list_named_snapshots(mut self, updates: &[TableUpdate]) -> Result<Self> {
        for update in updates {
            if let TableUpdate::SetSnapshotRef { reference, .. } = update
                && self.metadata.snapshot_by_id(reference.snapshot_id).is_none()
                && let Some(snapshot) = self.base.with_history().await?.metadata().snapshot_by_id(reference.snapshot_id)
            {
                self = self.list_snapshot(snapshot);
            }
        }
        Ok(self)
    }

    /// Lists a snapshot that was made before, so that an Iceberg ref can name it.
    #[must_use]
    pub fn list_snapshot(mut self, snapshot: &SnapshotRef) -> Self {
        if self.metadata.snapshot_by_id(snapshot.snapshot_id).is_none() {
            self.metadata.list_snapshot(snapshot.clone());
        }
        self
    }

    /// Removes snapshots, except those that Iceberg refs name. The files of the removed snapshots stay.
    pub async fn expire(mut self, ids: &[i64]) -> Result<Self> {
        let (_, earlier) = self.table().earlier_versions().await?;
        self.metadata = tarn_format::expire_snapshots(&self.metadata, &earlier, ids)?;
        Ok(Self { has_expired: true, ..self })
    }

    /// Makes new snapshots come after the sequence numbers and row ids of `other`, since rows from another branch bring
    /// those.
    pub fn after(self, other: &TableMetadata) -> Self {
        Self { min_sequence_number: other.next_sequence_number(), min_row_id: other.next_row_id(), ..self }
    }

    /// The table as this edit has it so far.
    pub fn table(&self) -> Table {
        self.base.io.unsaved(self.metadata.clone())
    }

    /// Changes rows, as a snapshot that becomes the current one. An edit has at most one such.
    pub fn write(self, change: RowChange, row_ids: &RowIds) -> BoxFuture<'_, Result<Self>> {
        Box::pin(async move {
            let next = self.next_snapshot(SnapshotRole::Current)?;
            self.write_as(next, change, row_ids).await
        })
    }

    /// Changes rows on the way to [`Self::write`], as a snapshot that is an ancestor of that one's and never current.
    pub fn write_step(self, change: RowChange, row_ids: &RowIds) -> BoxFuture<'_, Result<Self>> {
        Box::pin(async move {
            let next = self.next_snapshot(SnapshotRole::Step)?;
            let mut edit = self.write_as(next, change, row_ids).await?;
            edit.store_files().await.map(|()| edit)
        })
    }

    async fn write_as(mut self, next: NextSnapshot, change: RowChange, row_ids: &RowIds) -> Result<Self> {
        let table = self.table();
        self.check_change(&table, &change)?;
        let parent = self.parent().cloned();
        let parent = parent.as_deref();
        let mut manifests = NextManifests::new(&table, next.id, next.sequence_number, &table.manifests(parent).await?);
        manifests.remove(&change.removed).await?;
        let summary =
            summarize(parent, change.intent, &Vec::from_iter(&change.added), &Vec::from_iter(manifests.removed()));
        manifests.merge_small(&CommitSettings::new(self.metadata.properties())?).await?;
        manifests.add(change.added);
        let list = manifests.finish(&self.folder, &format!("metadata/{}", next.name), &mut self.files)?;
        self.add_snapshot(next, summary, list, row_ids).await
    }

    /// The snapshot that the next one builds on.
    fn parent(&self) -> Option<&SnapshotRef> {
        self.step.as_ref().or(self.metadata.current_snapshot())
    }

    /// Puts manifests from [`Table::write_manifests`] in the place of others, as one snapshot.
    pub async fn replace_manifests(
        mut self,
        removed: &[String],
        added: &[ManifestFile],
        row_ids: &RowIds,
    ) -> Result<Self> {
        check_takes_snapshots(&self.metadata)?;
        let table = self.table();
        let (next, parent) =
            (self.next_snapshot(SnapshotRole::Current)?, table.metadata().current_snapshot().map(AsRef::as_ref));
        let mut manifests = NextManifests::new(&table, next.id, next.sequence_number, &table.manifests(parent).await?);
        manifests.replace(removed, added, &self.folder)?;
        manifests.merge_small(&CommitSettings::default()).await?;
        let list = manifests.finish(&self.folder, &format!("metadata/{}", next.name), &mut self.files)?;
        let mut summary = summarize(parent, Intent::Compaction, &[], &[]);
        let counts = [("created", added.len()), ("replaced", removed.len()), ("kept", list.len() - added.len())];
        summary
            .additional_properties
            .extend(counts.map(|(what, count)| (format!("manifests-{what}"), count.to_string())));
        self.add_snapshot(next, summary, list, row_ids).await
    }

    fn next_snapshot(&self, role: SnapshotRole) -> Result<NextSnapshot> {
        if self.has_written {
            return Err(Error::invalid("a commit changes a table's rows at most once"));
        }
        let name = self.base.storage().world().new_id();
        let (high, low) = name.as_u64_pair();
        Ok(NextSnapshot {
            name,
            id: ((high ^ low) >> 1).cast_signed(),
            sequence_number: self.metadata.next_sequence_number().max(self.min_sequence_number),
            role,
            summary: None,
        })
    }

    async fn add_snapshot(
        mut self,
        NextSnapshot { name, id, sequence_number, role, summary: given }: NextSnapshot,
        mut summary: Summary,
        mut list: Vec<ManifestFile>,
        row_ids: &RowIds,
    ) -> Result<Self> {
        let (version, list_location) =
            (self.metadata.format_version(), self.folder.join(&format!("metadata/snap-{id}-{name}.avro"))?);
        let (first_row_id, added_rows) = match version {
            FormatVersion::V3 => Some(self.number_rows(&mut list, row_ids).await?),
            _ => None,
        }
        .unzip();
        if let Some(Summary { operation, additional_properties }) = given {
            summary.operation = operation;
            summary.additional_properties.extend(additional_properties);
        }
        let timestamp_ms = self.next_time_ms();
        let snapshot = Snapshot {
            snapshot_id: id,
            parent_snapshot_id: self.parent().map(|parent| parent.snapshot_id),
            sequence_number,
            timestamp_ms,
            manifest_list: Some(list_location.to_string()),
            summary,
            schema_id: Some(self.metadata.current_schema_id()),
            first_row_id,
            added_rows,
            ..Snapshot::default()
        };
        self.files.push((list_location, tarn_format::encode_manifest_list(version, &snapshot, &list)?.into()));
        self.base.io.remember_list(&snapshot, list);
        (self.step, self.has_written) =
            ((role == SnapshotRole::Step).then(|| snapshot.clone().into()), role == SnapshotRole::Current);
        let mut updates = vec![TableUpdate::AddSnapshot { snapshot }];
        if role == SnapshotRole::Current {
            let mut reference = self.metadata.refs().get(MAIN_BRANCH).cloned().unwrap_or(SnapshotReference::branch(id));
            reference.snapshot_id = id;
            updates.push(TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.to_owned(), reference });
        }
        self.metadata = self.metadata.updated(updates, self.unlogged.take(), timestamp_ms)?;
        Ok(self)
    }

    /// Where the new version's metadata file will be.
    pub fn metadata_location(&self) -> &Location {
        &self.metadata_location
    }

    /// Stores the new version.
    pub fn save(mut self) -> BoxFuture<'static, Result<Table>> {
        Box::pin(async move {
            if let Some(previous) = self.base.metadata_location().filter(|_| !self.has_expired) {
                self.metadata = tarn_format::slide_window(self.metadata, self.base.metadata(), &previous.to_string())?;
            }
            let bytes = tarn_format::encode_metadata_file(&self.metadata, self.metadata_location.file_name())?;
            self.files.push((self.metadata_location.clone(), bytes.into()));
            self.store_files().await?;
            let metadata = Arc::new(self.metadata);
            self.base.io.remember(self.metadata_location.clone(), metadata.clone());
            Ok(Table::new(self.base.io, metadata, Some(self.metadata_location)))
        })
    }

    async fn store_files(&mut self) -> Result<()> {
        let (storage, files) = (self.base.storage(), std::mem::take(&mut self.files));
        let writes = Vec::from_iter(files.iter().map(|(location, bytes)| storage.put(location, bytes.clone())));
        futures::stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).try_collect().await
    }

    /// Gives row ids to the data manifests that have none. Returns the first, and how many that took.
    async fn number_rows(&self, list: &mut [ManifestFile], row_ids: &RowIds) -> Result<(u64, u64)> {
        let rows = |manifest: &ManifestFile| -> u64 {
            [manifest.added, manifest.existing].iter().flatten().map(|tally| tally.rows.cast_unsigned()).sum()
        };
        let new: Vec<_> =
            list.iter_mut().filter(|m| m.content == ManifestContent::Data && m.first_row_id.is_none()).collect();
        let count = new.iter().map(|manifest| rows(manifest)).fold(0, u64::saturating_add);
        let first = row_ids.take(self.metadata.uuid(), self.metadata.next_row_id().max(self.min_row_id), count).await?;
        new.into_iter().fold(first, |next, manifest| {
            manifest.first_row_id = Some(next.cast_signed());
            next + rows(manifest)
        });
        Ok((first, count))
    }

    /// Times strictly increase, whatever the clock does, so that each snapshot can be named by its time.
    fn next_time_ms(&self) -> i64 {
        self.now_ms.max(self.metadata.last_updated_ms().saturating_add(1))
    }

    fn check_change(&self, table: &Table, change: &RowChange) -> Result<()> {
        let version = self.metadata.format_version();

        let only_adds = change.removed.is_empty() && change.added.iter().all(|file| file.content == FileContent::Data);
        if change.intent == Intent::Append && !only_adds {
            return Err(Error::invalid("an append only adds data files"));
        }
        let (specs, mut seen) = (table.specs(), HashSet::new());
        for file in &change.added {
            check_readable(file)?;
            let location: Location = file.path.parse()?;
            let is_vector = file.format == FileFormat::Puffin;
            let problem = if file.content == FileContent::PositionDeletes && is_vector != (version == FormatVersion::V3)
            {
                format!("is not how format {version} deletes positions")
            } else if !change.imported && !location.is_within(&self.folder) {
                "lies outside the table's folder".to_owned()
            } else if file.record_count < 0 || file.size_bytes <= 0 {
                "has no valid size or row count".to_owned()
            } else if !specs.get(file.spec_id)?.accepts(&file.partition) {
                format!("does not fit partition spec {}", file.spec_id)
            } else if !seen.insert((location, file.content_offset)) {
                "is named twice".to_owned()
            } else {
                continue;
            };
            return Err(Error::invalid(format!("the new file {} {problem}", file.path)));
        }
        Ok(())
    }
}
