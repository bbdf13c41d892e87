//! The rows in which versions of a table differ.
//!
//! A row is known by the file and the position where it was written. Manifests that all versions
//! share are read only if deletes differ, and data files only if they have equality deletes.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use sha2::{Digest, Sha256};
use tarn_data::FileRead;
use tarn_format::{DataFile, FileTask, ManifestContent, ManifestEntry, ManifestFile, Positions};

use crate::deletes::canonical;
use crate::scan::is_live;
use crate::{Error, Result, TableVersion};

const CONCURRENT_FILES: usize = 16;

/// Stands for a file's location, in few enough bytes to be kept with every commit.
pub type FileKey = u64;

/// The key of the file at `path`.
pub fn file_key(path: &str) -> FileKey {
    key_of(canonical(path).as_bytes())
}

pub(crate) fn key_of(bytes: &[u8]) -> u64 {
    Sha256::digest(bytes).iter().take(8).fold(0, |key, byte| key << 8 | u64::from(*byte))
}

/// Some rows: positions by file. No file has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowSet(BTreeMap<FileKey, Positions>);

impl RowSet {
    /// Adds rows of one file.
    pub fn add(&mut self, file: FileKey, positions: Positions) {
        if !positions.is_empty() {
            *self.0.entry(file).or_default() |= positions;
        }
    }

    /// Adds the rows of another set.
    pub fn extend(&mut self, other: &Self) {
        other.iter().for_each(|(file, positions)| self.add(file, positions.clone()));
    }

    /// The rows in one file.
    pub fn in_file(&self, file: FileKey) -> Positions {
        self.0.get(&file).cloned().unwrap_or_default()
    }

    /// Each file with its rows.
    pub fn iter(&self) -> impl Iterator<Item = (FileKey, &Positions)> {
        self.0.iter().map(|(file, positions)| (*file, positions))
    }

    /// The rows that `other` has too.
    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        self.iter().filter_map(|(file, positions)| Some((file, positions & other.0.get(&file)?))).collect()
    }

    /// How many rows there are.
    pub fn len(&self) -> u64 {
        self.0.values().map(Positions::len).sum()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<(FileKey, Positions)> for RowSet {
    fn from_iter<I: IntoIterator<Item = (FileKey, Positions)>>(files: I) -> Self {
        let mut rows = Self::default();
        files.into_iter().for_each(|(file, positions)| rows.add(file, positions));
        rows
    }
}

/// The way from one version's rows to another's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowDelta {
    /// The rows that come.
    pub gained: RowSet,
    /// The rows that go.
    pub lost: RowSet,
}

impl RowDelta {
    /// Compares two versions of a table. One that is absent has no rows.
    pub async fn between(from: Option<&TableVersion>, to: Option<&TableVersion>) -> Result<Self> {
        let mut delta = Self::default();
        for (file, [from, to]) in differing_files([from, to]).await? {
            let (from, to) = (live(&from), live(&to));
            delta.gained.add(file, &to - &from);
            delta.lost.add(file, from - to);
        }
        Ok(delta)
    }
}

/// A data file as one version has it.
#[derive(Clone, Debug)]
pub struct Held {
    /// The file and its deletes.
    pub task: FileTask,
    /// The positions that those leave.
    pub live: Arc<Positions>,
}

/// The live positions of a file that a version may lack.
pub fn live(held: &Option<Held>) -> Positions {
    held.as_ref().map(|held| held.live.as_ref().clone()).unwrap_or_default()
}

/// The data files that some of the versions lack, or that have other deletes in some, as each version has them.
pub async fn differing_files<const N: usize>(
    versions: [Option<&TableVersion>; N],
) -> Result<BTreeMap<FileKey, [Option<Held>; N]>> {
    let mut files = BTreeMap::<FileKey, [Option<FileTask>; N]>::new();
    for (side, tasks) in candidates(versions).await?.into_iter().enumerate() {
        for task in tasks {
            let slots = files.entry(file_key(&task.file.path)).or_insert_with(|| [const { None }; N]);
            if let Some(twin) = slots[side].replace(task) {
                return Err(Error::Unsupported(format!(
                    "the table lists {} twice, so its rows cannot be told apart",
                    twin.file.path
                )));
            }
        }
    }
    files.retain(|_, tasks| {
        !tasks.iter().all(|task| task.as_ref().map(delete_ids) == tasks[0].as_ref().map(delete_ids))
    });

    let mut readers = Vec::new();
    for version in versions {
        readers.push(
            version
                .map(|TableVersion { table, .. }| {
                    Ok::<_, Error>((&table.io, FileRead::of_positions(table.storage(), table.metadata())?))
                })
                .transpose()?,
        );
    }
    let readers = &readers;
    let loads = files.into_iter().map(|(key, tasks)| async move {
        let mut held = [const { None }; N];
        for ((slot, task), reader) in held.iter_mut().zip(tasks).zip(readers) {
            let (Some(task), Some((io, reader))) = (task, reader) else { continue };
            let load = async { reader.clone().live_positions(&task).await.map(Arc::new) };
            let live = io.live.try_get_with((task.file.path.clone(), delete_ids(&task)), load).await;
            *slot = Some(Held { live: live.map_err(Arc::unwrap_or_clone)?, task });
        }
        Ok((key, held))
    });
    futures::stream::iter(Vec::from_iter(loads)).buffered(CONCURRENT_FILES).try_collect().await
}

fn delete_ids(task: &FileTask) -> Vec<tarn_format::FileId> {
    let mut ids: Vec<_> = task.deletes.iter().map(|file| file.id()).collect();
    ids.sort_unstable();
    ids
}

/// For each version, the data files that may differ in another.
async fn candidates<const N: usize>(versions: [Option<&TableVersion>; N]) -> Result<Vec<Vec<FileTask>>> {
    let mut lists = Vec::new();
    for version in versions {
        lists.push(match version {
            Some(version) => version.manifests().await?,
            None => Arc::default(),
        });
    }
    let paths: Vec<HashSet<_>> =
        lists.iter().map(|list| list.iter().map(|manifest| &manifest.path).collect()).collect();
    let is_shared = |manifest: &ManifestFile| paths.iter().all(|paths| paths.contains(&manifest.path));
    let deletes_differ = lists
        .iter()
        .flat_map(|list| list.iter())
        .any(|manifest| manifest.content == ManifestContent::Deletes && !is_shared(manifest));

    let mut indexes = Vec::new();
    for (version, list) in versions.iter().zip(&lists) {
        let Some(version) = version else { continue };
        let deletes = list.iter().filter(|manifest| manifest.content == ManifestContent::Deletes).collect();
        indexes.push(version.index_deletes(version.table.entries(deletes, is_live).await?));
    }
    let is_hit_differently = |entry: &ManifestEntry| {
        let hits = |index: &crate::deletes::DeleteIndex| {
            HashSet::<_>::from_iter(index.applying_to(entry).iter().map(|file| DataFile::id(file)))
        };
        indexes.windows(2).any(|pair| hits(&pair[0]) != hits(&pair[1]))
    };
    let (mut all, mut own_index) = (Vec::new(), indexes.iter());
    for (version, list) in versions.iter().zip(&lists) {
        let Some((TableVersion { table, .. }, index)) = version.and_then(|version| Some((version, own_index.next()?)))
        else {
            all.push(Vec::new());
            continue;
        };
        let (shared, own) = list
            .iter()
            .filter(|manifest| manifest.content == ManifestContent::Data)
            .partition(|manifest| is_shared(manifest));
        let mut entries = table.entries(own, is_live).await?;
        if deletes_differ {
            entries.extend(table.entries(shared, |entry| is_live(entry) && is_hit_differently(entry)).await?);
        }
        let task = |entry: ManifestEntry| FileTask {
            deletes: index.applying_to(&entry),
            sequence_number: entry.sequence_number,
            file: entry.file,
        };
        all.push(entries.into_iter().map(task).collect());
    }
    Ok(all)
}
