//! Makes the next version of a table.
//!
//! Changes build up in memory, and [`TableEdit::save`] writes all new files at once, under fresh
//! names. So an edit that is rejected writes nothing, and one that loses its commit leaves only orphans.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tarn_format::{
    DataFile, EntryStatus, FileContent, MAIN_BRANCH, ManifestEntry, ManifestFile, Partitioning, Snapshot,
    TableMetadata, TableMetadataBuilder, TableRequirement, TableUpdate,
};
use tarn_store::Location;
use uuid::Uuid;

use crate::define::check_writable;
use crate::error::model;
use crate::scan::check_readable;
use crate::{Error, Result, Table, summary};

/// Keeps a manifest at a few megabytes, so that a scan can skip or read them side by side.
const FILES_PER_MANIFEST: usize = 8192;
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
    files: Vec<(Location, Bytes)>,
    /// The manifest list of the newest snapshot that this edit made.
    list: Option<(String, Arc<Vec<ManifestFile>>)>,
}

impl Table {
    /// Starts a new version. `now_ms` is the caller's clock.
    pub fn edit(&self, now_ms: i64) -> Result<TableEdit> {
        check_writable(self.metadata())?;
        let folder: Location = self.metadata().location().parse()?;
        let previous =
            self.metadata_location().and_then(|file| file.file_name().split_once('-')?.0.parse::<u32>().ok());
        let number = previous.map_or(0, |number| number.saturating_add(1));
        Ok(TableEdit {
            base: self.clone(),
            metadata: self.metadata().as_ref().clone(),
            unlogged: self.metadata_location().map(ToString::to_string),
            metadata_location: folder.join(&format!("metadata/{number:05}-{}.metadata.json", Uuid::new_v4()))?,
            folder,
            now_ms,
            files: Vec::new(),
            list: None,
        })
    }
}

impl TableEdit {
    /// Changes the table's definition, if the requirements hold.
    pub fn update(mut self, requirements: &[TableRequirement], updates: Vec<TableUpdate>) -> Result<Self> {
        for requirement in requirements {
            requirement.check(Some(&self.metadata)).map_err(|error| Error::Conflict(model(error).to_string()))?;
        }
        let time_ms = self.next_time_ms();
        let mut builder = self.metadata.into_builder(self.unlogged.take());
        for update in updates {
            builder = apply(update, builder)?;
        }
        self.metadata = tarn_format::not_before(builder.build().map_err(model)?.metadata, time_ms)?;
        check_writable(&self.metadata)?;
        Ok(self)
    }

    /// Adds data files, as one snapshot.
    pub async fn append(mut self, files: Vec<DataFile>) -> Result<Self> {
        self.check_new_files(&files)?;
        let parent = self.metadata.current_snapshot().cloned();
        let inherited = match (&self.list, &parent) {
            (Some((_, list)), _) => list.clone(),
            (None, Some(parent)) => self.base.io.manifest_list(parent).await?,
            (None, None) => Arc::default(),
        };
        let name = Uuid::new_v4();
        let (high, low) = name.as_u64_pair();
        let id = ((high ^ low) >> 1).cast_signed();
        let list_location = self.folder.join(&format!("metadata/snap-{id}-{name}.avro"))?;
        let snapshot = Snapshot::builder()
            .with_snapshot_id(id)
            .with_parent_snapshot_id(parent.as_ref().map(|parent| parent.snapshot_id()))
            .with_sequence_number(self.metadata.next_sequence_number())
            .with_timestamp_ms(self.next_time_ms())
            .with_manifest_list(list_location.to_string())
            .with_summary(summary::of_append(parent.as_deref(), &files))
            .with_schema_id(self.metadata.current_schema_id())
            .build();

        let mut list = self.stage_manifests(&snapshot, name, files)?;
        list.extend(inherited.iter().cloned());
        self.files.push((list_location, tarn_format::encode_manifest_list(&snapshot, &list)?.into()));
        self.list = Some((snapshot.manifest_list().to_owned(), Arc::new(list)));
        let builder = self.metadata.into_builder(self.unlogged.take()).set_branch_snapshot(snapshot, MAIN_BRANCH);
        self.metadata = builder.and_then(TableMetadataBuilder::build).map_err(model)?.metadata;
        Ok(self)
    }

    /// Where the new version's metadata file will be.
    pub fn metadata_location(&self) -> &Location {
        &self.metadata_location
    }

    /// Stores the new version.
    pub async fn save(mut self) -> Result<()> {
        let location = self.metadata_location;
        self.files.push((location.clone(), tarn_format::encode_metadata(&self.metadata)?.into()));
        let storage = self.base.storage();
        let writes: Vec<_> = self.files.iter().map(|(location, bytes)| storage.put(location, bytes.clone())).collect();
        futures::stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).try_collect::<()>().await?;
        self.base.io.remember((location, Arc::new(self.metadata)), self.list).await;
        Ok(())
    }

    /// Times strictly increase, whatever the clock does, so that each snapshot can be named by its time.
    fn next_time_ms(&self) -> i64 {
        self.now_ms.max(self.metadata.last_updated_ms().saturating_add(1))
    }

    fn check_new_files(&self, files: &[DataFile]) -> Result<()> {
        let mut seen = HashSet::new();
        for file in files {
            check_readable(file)?;
            let location: Location = file.path.parse()?;
            let problem = if file.content != FileContent::Data {
                "is not a data file"
            } else if !location.is_within(&self.folder) {
                "lies outside the table's folder"
            } else if file.record_count < 0 || file.size_bytes <= 0 {
                "has no valid size or row count"
            } else if !seen.insert(location) {
                "is named twice"
            } else {
                continue;
            };
            return Err(Error::Invalid(format!("the new file {} {problem}", file.path)));
        }
        Ok(())
    }

    fn stage_manifests(&mut self, snapshot: &Snapshot, name: Uuid, files: Vec<DataFile>) -> Result<Vec<ManifestFile>> {
        let (snapshot_id, sequence_number) = (snapshot.snapshot_id(), snapshot.sequence_number());
        let mut by_spec = BTreeMap::<_, Vec<_>>::new();
        for file in files {
            let (status, file_sequence_number) = (EntryStatus::Added, Some(sequence_number));
            let entry = ManifestEntry { status, snapshot_id, sequence_number, file_sequence_number, file };
            by_spec.entry(entry.file.spec_id).or_default().push(entry);
        }
        let mut manifests = Vec::new();
        for (spec_id, entries) in by_spec {
            let partitioning = Partitioning::new(&self.metadata, spec_id)?;
            if let Some(entry) = entries.iter().find(|entry| !partitioning.accepts(&entry.file.partition)) {
                let path = &entry.file.path;
                return Err(Error::Invalid(format!("the partition of {path} does not fit partition spec {spec_id}")));
            }
            for entries in entries.chunks(FILES_PER_MANIFEST) {
                let location = self.folder.join(&format!("metadata/{name}-m{}.avro", manifests.len()))?;
                let bytes = tarn_format::encode_manifest(self.metadata.current_schema(), &partitioning, entries)?;
                let file = (location.to_string(), bytes.len());
                manifests.push(ManifestFile::describe(file, (snapshot_id, sequence_number), &partitioning, entries));
                self.files.push((location, bytes.into()));
            }
        }
        Ok(manifests)
    }
}

/// Only updates that leave the rows, the folder and the identity alone are taken.
fn apply(update: TableUpdate, builder: TableMetadataBuilder) -> Result<TableMetadataBuilder> {
    match update {
        TableUpdate::AddSchema { .. }
        | TableUpdate::SetCurrentSchema { .. }
        | TableUpdate::SetProperties { .. }
        | TableUpdate::RemoveProperties { .. } => update.apply(builder).map_err(model),
        _ => Err(Error::Unsupported("a table update may change only the schema and the properties".to_owned())),
    }
}
