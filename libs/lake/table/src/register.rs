//! Takes in a table that another engine wrote, without copying its files.

use std::collections::HashSet;

use tarn_error::{Detail, Error, Result};
use tarn_format::{ICEBERG_GC, Snapshot, TableMetadata, TableUpdate, WINDOW_PROPERTIES};
use tarn_store::Location;
use uuid::Uuid;

use crate::properties::{DELETES_METADATA, NESSIE_PREFIX, PATH_PROPERTIES, is_for_connecting};
use crate::scan::check_readable;
use crate::{AllowedLocations, Table, new_folder};

impl Table {
    /// Checks that all files of all snapshots lie outside the warehouse, are allowed and can be read. No other is opened.
    ///
    /// Returns the table without the old snapshots that have lost their manifest list or a manifest, as happens when
    /// another engine's clean-up stops halfway. Nobody could read those.
    pub async fn with_checked_outside_files(&self, places: &AllowedLocations) -> Result<Self> {
        if self.metadata().is_encrypted() {
            return Err(Error::unsupported("the table is encrypted"));
        }
        let (mut checked, mut lost) = (HashSet::new(), HashSet::new());
        for snapshot in self.metadata().snapshots() {
            let is_named = self.metadata().refs().values().any(|named| named.snapshot_id == snapshot.snapshot_id);
            match self.check_snapshot(snapshot, places, &mut checked).await {
                Err(error) if error.has(Detail::MissingFile) && !is_named => drop(lost.insert(snapshot.snapshot_id)),
                result => result?,
            }
        }
        let mut metadata = self.metadata().as_ref().clone();
        metadata.remove_snapshots(|id| lost.contains(&id));
        Ok(self.io.unsaved(metadata))
    }

    /// `checked` has the manifests that have passed.
    async fn check_snapshot(
        &self,
        snapshot: &Snapshot,
        places: &AllowedLocations,
        checked: &mut HashSet<String>,
    ) -> Result<()> {
        for path in snapshot.manifest_list.iter().chain(snapshot.manifests.iter().flatten()) {
            places.check_outside(path)?;
        }
        let list = self.manifests(Some(snapshot)).await?;
        let new: Vec<_> = list.iter().filter(|manifest| !checked.contains(&manifest.path)).collect();
        new.iter().try_for_each(|manifest| places.check_outside(&manifest.path).map(drop))?;
        for entry in self.entries(new, tarn_format::ManifestEntry::is_live).await? {
            places.check_outside(&entry.file.path)?;
            check_readable(&entry.file)?;
        }
        checked.extend(list.iter().map(|manifest| manifest.path.clone()));
        Ok(())
    }

    /// The metadata with an identity and a folder of its own, so that new files never go among the other engine's.
    pub fn adopt(&self, warehouse: &Location, name: &[String], uuid: Uuid) -> Result<TableMetadata> {
        let removals =
            PATH_PROPERTIES.into_iter().chain(WINDOW_PROPERTIES).chain([DELETES_METADATA]).map(str::to_owned);
        let is_foreign = |key: &&String| key.starts_with(NESSIE_PREFIX) || is_for_connecting(key);
        let foreign = self.metadata().properties().keys().filter(is_foreign).cloned();
        let updates = vec![
            TableUpdate::AssignUuid { uuid },
            TableUpdate::SetLocation { location: new_folder(warehouse, name, uuid)? },
            TableUpdate::RemoveProperties { removals: removals.chain(foreign).collect() },
            TableUpdate::SetProperties { updates: [(ICEBERG_GC.to_owned(), "false".to_owned())].into() },
        ];
        let now_ms = self.storage().world().now_micros().div_euclid(1000);
        self.metadata().as_ref().clone().updated(updates, None, now_ms.max(self.metadata().last_updated_ms()))
    }
}
