//! Finds the files that a query must read.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt};
use tarn_format::{DataFile, EntryStatus, FileFormat, Filter, ManifestContent, ManifestFile, Partitioning, Pruner};

use crate::{Error, Result, TableVersion};

const CONCURRENT_MANIFESTS: usize = 16;

/// The files that may hold matching rows, and how many there were to choose from.
#[derive(Debug, Default)]
pub struct ScanPlan {
    /// The files, oldest first.
    pub files: Vec<DataFile>,
    /// The snapshot's data files.
    pub total_files: i64,
    /// The manifests that were read.
    pub manifests_read: usize,
    /// The snapshot's manifests.
    pub total_manifests: usize,
}

impl TableVersion {
    /// Lists the data files that may hold a row that matches `filter`.
    pub async fn plan_scan(&self, filter: &Filter) -> Result<ScanPlan> {
        let Some(snapshot) = &self.snapshot else { return Ok(ScanPlan::default()) };
        let list = self.table.io.manifest_list(snapshot).await?;
        let mut partitionings = HashMap::new();
        for manifest in list.iter() {
            if let std::collections::hash_map::Entry::Vacant(slot) = partitionings.entry(manifest.spec_id) {
                slot.insert(Partitioning::new(self.table.metadata(), manifest.spec_id)?);
            }
        }
        let pruners: HashMap<_, _> =
            partitionings.iter().map(|(id, spec)| (*id, (spec, Pruner::new(filter, &self.schema, spec)))).collect();

        let mut reads = Vec::new();
        for manifest in list.iter().rev().filter(|manifest| manifest.live_files() != Some(0)) {
            if manifest.content == ManifestContent::Deletes {
                return Err(Error::Unsupported("the table has delete files, which Tarn cannot apply".to_owned()));
            }
            let (partitioning, pruner) = &pruners[&manifest.spec_id];
            if pruner.may_match_manifest(manifest) {
                reads.push(self.matching_files(manifest, partitioning, pruner));
            }
        }
        Ok(ScanPlan {
            manifests_read: reads.len(),
            total_manifests: list.len(),
            total_files: list.iter().filter_map(ManifestFile::live_files).sum(),
            files: futures::stream::iter(reads).buffered(CONCURRENT_MANIFESTS).try_concat().await?,
        })
    }

    async fn matching_files(
        &self,
        manifest: &ManifestFile,
        partitioning: &Partitioning,
        pruner: &Pruner<'_>,
    ) -> Result<Vec<DataFile>> {
        let entries = self.table.io.manifest(manifest, partitioning).await?;
        let live = entries.iter().filter(|entry| entry.status != EntryStatus::Deleted).map(|entry| &entry.file);
        live.filter(|file| pruner.may_match_file(file))
            .map(|file| check_readable(file).map(|()| file.clone()))
            .collect()
    }
}

pub(crate) fn check_readable(file: &DataFile) -> Result<()> {
    let problem = match file.format {
        _ if file.key_metadata.is_some() => "is encrypted".to_owned(),
        FileFormat::Parquet => return Ok(()),
        format => format!("is {}", format.name()),
    };
    Err(Error::Unsupported(format!("the data file {} {problem}, and Tarn reads only plain Parquet", file.path)))
}
