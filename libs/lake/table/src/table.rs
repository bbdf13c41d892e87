//! A table as one `metadata.json` describes it, and the snapshots that a query may choose from.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use tarn_error::{Error, ErrorKind, Result};
use tarn_format::{EarlierSnapshots, Listed, MAIN_BRANCH, SchemaRef, SnapshotRef, TableMetadata};
use tarn_store::{Location, Storage};

use crate::TableIo;

/// A table as one metadata file describes it.
#[derive(Clone)]
pub struct Table {
    pub(crate) io: TableIo,
    metadata: Arc<TableMetadata>,
    metadata_location: Option<Location>,
}

/// Chooses one of a table's snapshots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AsOf {
    /// The snapshot with this id.
    Snapshot(i64),
    /// The snapshot that one of the table's own Iceberg refs names.
    Ref(String),
    /// The snapshot that was current at this time, in milliseconds since 1970.
    Time(i64),
}

/// The rows and columns that a query sees.
#[derive(Clone)]
pub struct TableVersion {
    /// The table.
    pub table: Table,
    /// The snapshot; none if nothing has been written.
    pub snapshot: Option<SnapshotRef>,
    /// The columns.
    pub schema: SchemaRef,
}

impl Table {
    /// The columns of the current schema.
    pub fn columns(&self) -> &[tarn_format::NestedFieldRef] {
        self.metadata().current_schema().as_struct().fields()
    }

    pub(crate) fn new(io: TableIo, metadata: Arc<TableMetadata>, metadata_location: Option<Location>) -> Self {
        Self { io, metadata, metadata_location }
    }

    /// Returns this table, with its files reached through `io`.
    #[must_use]
    pub fn with_io(&self, io: TableIo) -> Self {
        Self { io, ..self.clone() }
    }

    /// The metadata.
    pub fn metadata(&self) -> &Arc<TableMetadata> {
        &self.metadata
    }

    /// Where the metadata is, once it is stored.
    pub fn metadata_location(&self) -> Option<&Location> {
        self.metadata_location.as_ref()
    }

    /// The object store that holds the table's files.
    pub fn storage(&self) -> &Storage {
        self.io.storage()
    }

    /// The current snapshot with the current schema.
    pub fn current(&self) -> TableVersion {
        TableVersion {
            table: self.clone(),
            snapshot: self.metadata.current_snapshot().cloned(),
            schema: self.metadata.current_schema().clone(),
        }
    }

    /// The metadata files that hold snapshots from before the window, newest first, and what they list.
    pub async fn earlier_versions(&self) -> Result<(Vec<Location>, Listed)> {
        let (mut files, mut listed, mut seen) = (Vec::new(), Listed::default(), HashSet::new());
        let mut next = EarlierSnapshots::from_metadata(&self.metadata)?;
        let from_ms = next.as_ref().map_or(i64::MAX, |earlier| earlier.from_ms);
        while let Some(earlier) =
            next.filter(|earlier| earlier.until_ms >= from_ms && seen.insert(earlier.file.clone()))
        {
            let file = earlier.file.parse()?;
            let version = self.io.load(&file).await?.metadata;
            next = EarlierSnapshots::from_metadata(&version)?;
            files.push(file);
            listed.add(&version);
        }
        Ok((files, listed))
    }

    /// All its snapshots, not only those in the window, by id.
    pub async fn snapshots(&self) -> Result<BTreeMap<i64, SnapshotRef>> {
        let (_, earlier) = self.earlier_versions().await?;
        tarn_format::all_snapshots(&self.metadata, &earlier)
    }

    /// The table with all its snapshots and their log. The result is only for reading.
    pub async fn with_history(&self) -> Result<Self> {
        let (files, earlier) = self.earlier_versions().await?;
        if files.is_empty() {
            return Ok(self.clone());
        }
        Ok(Self { metadata: Arc::new(tarn_format::widen_window(&self.metadata, &earlier)?), ..self.clone() })
    }

    /// The current snapshot and its ancestors, newest first.
    pub fn ancestors(&self) -> impl Iterator<Item = &SnapshotRef> {
        let parent = |snapshot: &&SnapshotRef| self.metadata.snapshot_by_id(snapshot.parent_snapshot_id?);
        std::iter::successors(self.metadata.current_snapshot(), parent).take(self.metadata.snapshots().len())
    }

    /// The snapshot that was current at a time, in milliseconds since 1970.
    pub fn snapshot_at(&self, time_ms: i64) -> Option<&SnapshotRef> {
        let entry = self.metadata.history().iter().rfind(|entry| entry.timestamp_ms <= time_ms)?;
        self.metadata.snapshot_by_id(entry.snapshot_id)
    }

    /// An earlier snapshot, with the schema that it was written with.
    pub async fn as_of(&self, as_of: &AsOf) -> Result<TableVersion> {
        match self.in_window(as_of) {
            Err(error) if error.kind() == ErrorKind::NotFound => self.with_history().await?.in_window(as_of),
            found => found,
        }
    }

    fn in_window(&self, as_of: &AsOf) -> Result<TableVersion> {
        let metadata = &self.metadata;
        let (snapshot, wanted) = match as_of {
            AsOf::Ref(name) if name == MAIN_BRANCH => return Ok(self.current()),
            AsOf::Ref(name) => (metadata.snapshot_for_ref(name), format!("no Iceberg branch or tag {name}")),
            AsOf::Snapshot(id) => (metadata.snapshot_by_id(*id), format!("no snapshot {id}")),
            AsOf::Time(time_ms) => (self.snapshot_at(*time_ms), "no snapshot that old".to_owned()),
        };
        let snapshot =
            snapshot.ok_or_else(|| Error::not_found(format!("the table has {wanted}, or that has expired")))?;
        let schema = metadata.schema_of(snapshot)?.clone();
        Ok(TableVersion { table: self.clone(), snapshot: Some(snapshot.clone()), schema })
    }
}
