//! Takes in a table that another engine wrote, without copying its files.

use std::collections::HashSet;

use tarn_format::TableMetadata;
use tarn_store::Location;
use uuid::Uuid;

use crate::define::PATH_PROPERTIES;
use crate::error::model;
use crate::scan::check_readable;
use crate::{Error, Result, Table, new_folder};

impl Table {
    /// Checks that all files of all snapshots lie in `allowed` and can be read. No other is opened.
    pub async fn check_files_within(&self, allowed: &Outside<'_>) -> Result<()> {
        if self.metadata().encryption_keys_iter().len() > 0 {
            return Err(Error::Unsupported("the table is encrypted".to_owned()));
        }
        let mut seen = HashSet::new();
        for snapshot in self.metadata().snapshots() {
            allowed.check(snapshot.manifest_list())?;
            let list = self.manifests(Some(snapshot)).await?;
            let new: Vec<_> = list.iter().filter(|manifest| seen.insert(manifest.path.clone())).collect();
            new.iter().try_for_each(|manifest| allowed.check(&manifest.path).map(drop))?;
            for entry in self.entries(new, crate::scan::is_live).await? {
                allowed.check(&entry.file.path)?;
                check_readable(&entry.file)?;
            }
        }
        Ok(())
    }

    /// The metadata with an identity and a folder of its own, so that new files never go among the other engine's.
    pub fn adopt(&self, warehouse: &Location, name: &[String]) -> Result<TableMetadata> {
        let uuid = Uuid::new_v4();
        let builder = TableMetadata::clone(self.metadata()).into_builder(None).assign_uuid(uuid);
        let builder = builder.set_location(new_folder(warehouse, name, uuid)?).remove_properties(&Vec::from_iter(
            PATH_PROPERTIES.into_iter().chain(tarn_format::WINDOW_PROPERTIES).map(str::to_owned),
        ));
        Ok(builder.and_then(|builder| builder.build()).map_err(model)?.metadata)
    }
}

/// Where files from outside may lie.
pub struct Outside<'a> {
    /// Under one of these.
    pub allowed: &'a [Location],
    /// And not here, where garbage collection would not know that they are in use.
    pub warehouse: &'a Location,
}

impl Outside<'_> {
    /// Parses the location of such a file.
    pub fn check(&self, path: &str) -> Result<Location> {
        let location: Location = path.parse()?;
        // A symbolic link must not lead out.
        let real = location.local_path().map_or(Ok(location.clone()), |path| Location::from_path(&path))?;
        if !self.allowed.iter().any(|prefix| real.is_within(prefix)) {
            let message = format!("{path} is not under any --allow-location");
            return Err(tarn_store::Error::new(tarn_store::ErrorKind::Denied, message).into());
        }
        if real.is_within(self.warehouse) || location.is_within(self.warehouse) {
            return Err(Error::Invalid(format!("{path} lies in the warehouse, so it is Tarn's own; use INSERT")));
        }
        Ok(location)
    }
}
