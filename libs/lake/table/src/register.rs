//! Takes in a table that another engine wrote, without copying its files.

use std::collections::HashSet;

use tarn_error::{Error, Result};
use tarn_format::{ICEBERG_GC, TableMetadata, TableUpdate, WINDOW_PROPERTIES};
use tarn_store::Location;
use uuid::Uuid;

use crate::properties::{DELETES_METADATA, NESSIE_PREFIX, PATH_PROPERTIES, is_for_connecting};
use crate::scan::check_readable;
use crate::{Places, Table, new_folder};

impl Table {
    /// Checks that all files of all snapshots lie outside the warehouse, are allowed and can be read. No other is opened.
    pub async fn check_outside_files(&self, places: &Places) -> Result<()> {
        if self.metadata().encryption_keys_iter().len() > 0 {
            return Err(Error::unsupported("the table is encrypted"));
        }
        let mut seen = HashSet::new();
        for snapshot in self.metadata().snapshots() {
            places.check_outside(snapshot.manifest_list())?;
            let list = self.manifests(Some(snapshot)).await?;
            let new: Vec<_> = list.iter().filter(|manifest| seen.insert(manifest.path.clone())).collect();
            new.iter().try_for_each(|manifest| places.check_outside(&manifest.path).map(drop))?;
            for entry in self.entries(new, tarn_format::ManifestEntry::is_live).await? {
                places.check_outside(&entry.file.path)?;
                check_readable(&entry.file)?;
            }
        }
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
        tarn_format::update_metadata(self.metadata(), updates, None, now_ms.max(self.metadata().last_updated_ms()))
    }
}
