//! The rows in which versions of a table differ.
//!
//! A row is known by the file and the position where it was first written, wherever compaction has moved
//! it since. A version has it live in at most one file. Manifests that all versions share are read only
//! if deletes differ, and data files only if they have equality deletes.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use tarn_error::{Error, Result};

use tarn_format::{DataFile, FileTask, ManifestContent, ManifestEntry, ManifestFile, Positions};
use tarn_parquet::FileRead;

use crate::origins::Origins;
use crate::{FileKey, RowSet, TableVersion, file_key};

const CONCURRENT_FILES: usize = 16;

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
        let files = differing_files([from, to]).await?;
        let [from, to] = [0, 1].map(|side| live_rows(files.values().map(|held| &held[side])));
        Ok(Self::of(&from, &to))
    }

    /// How one set of rows differs from another.
    pub fn of(from: &RowSet, to: &RowSet) -> Self {
        Self { gained: to.without(from), lost: from.without(to) }
    }
}

/// A data file as one version has it.
#[derive(Clone, Debug)]
pub struct Held {
    /// The file and its deletes.
    pub task: FileTask,
    /// The positions that those leave.
    pub live: Arc<Positions>,
    /// The rows at those positions.
    pub rows: RowSet,
    /// Where each of its rows was first written.
    pub origins: Arc<Origins>,
}

impl Held {
    /// The positions at which it has some of `rows` live.
    pub fn positions_of(&self, rows: &RowSet) -> Positions {
        self.origins.positions_of(rows) & self.live.as_ref()
    }
}

/// All rows of some files, which a version may lack.
pub fn live_rows<'a>(files: impl IntoIterator<Item = &'a Option<Held>>) -> RowSet {
    let mut rows = RowSet::default();
    files.into_iter().flatten().for_each(|held| rows.extend(&held.rows));
    rows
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
                return Err(Error::unsupported(format!(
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
                    Ok::<_, Error>((table, FileRead::of_positions(table.storage(), table.metadata())?))
                })
                .transpose()?,
        );
    }
    let readers = &readers;
    let loads = files.into_iter().map(|(key, tasks)| async move {
        let mut held = [const { None }; N];
        for ((slot, task), reader) in held.iter_mut().zip(tasks).zip(readers) {
            let (Some(task), Some((table, reader))) = (task, reader) else { continue };
            let load = async { reader.clone().live_positions(&task).await.map(Arc::new) };
            let key = (task.file.path.clone(), task.file.record_count, delete_ids(&task));
            let live = table.io.live.try_get_with(key, load).await;
            let (live, origins) = (live.map_err(Arc::unwrap_or_clone)?, table.origins(&task.file).await?);
            *slot = Some(Held { rows: origins.rows_at(&live), live, origins, task });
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
        indexes.push(version.index_deletes(version.table.entries(deletes, ManifestEntry::is_live).await?));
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
        let mut entries = table.entries(own, ManifestEntry::is_live).await?;
        if deletes_differ {
            entries.extend(table.entries(shared, |entry| entry.is_live() && is_hit_differently(entry)).await?);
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
