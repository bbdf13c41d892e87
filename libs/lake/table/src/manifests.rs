//! The manifests of a new snapshot: those of its parent, less what it removes, plus what it adds.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tarn_error::{Error, Result};
use tarn_format::{
    CommitSettings, DataFile, EntryStatus, FileContent, FileId, ManifestContent, ManifestEntry, ManifestFile,
};
use tarn_parquet::canonical;
use tarn_store::Location;

use crate::Table;
use crate::scan::CONCURRENT_MANIFESTS;

/// Keeps a manifest at a few megabytes, so that a scan can skip or read them side by side.
pub const FILES_PER_MANIFEST: usize = 8192;

pub(crate) struct NextManifests<'a> {
    table: &'a Table,
    snapshot_id: i64,
    sequence_number: i64,
    /// The parent's manifests that stay as they are.
    kept: Vec<ManifestFile>,
    /// The entries of new manifests, oldest first.
    entries: Vec<ManifestEntry>,
}

impl<'a> NextManifests<'a> {
    pub(crate) fn new(table: &'a Table, snapshot_id: i64, sequence_number: i64, parent: &[ManifestFile]) -> Self {
        let kept = parent.iter().filter(|manifest| manifest.live_files() != Some(0)).cloned().collect();
        Self { table, snapshot_id, sequence_number, kept, entries: Vec::new() }
    }

    /// Removes files, and with them the delete files that can no longer hit a row.
    pub(crate) async fn remove(&mut self, files: &[FileId]) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let ids: HashSet<_> = files.iter().collect();
        self.rewrite(ManifestContent::Data, |entry| ids.contains(&entry.file.id())).await?;
        let gone: HashSet<_> = self.removed().map(|file| canonical(&file.path)).collect();
        let kept = self.kept.iter().filter(|manifest| manifest.content == ManifestContent::Data);
        let rewritten = self.entries.iter().filter(|entry| entry.is_live()).map(|entry| entry.sequence_number);
        let oldest_data = kept.map(|manifest| manifest.min_sequence_number).chain(rewritten).min().unwrap_or(i64::MAX);
        let is_spent = |ManifestEntry { file, sequence_number, .. }: &ManifestEntry| {
            ids.contains(&file.id())
                || *sequence_number < oldest_data
                || file.deletes_from().is_some_and(|path| gone.contains(&canonical(path)))
        };
        self.rewrite(ManifestContent::Deletes, is_spent).await?;
        let found: HashSet<_> = self.removed().map(DataFile::id).collect();
        match files.iter().find(|id| !found.contains(*id)) {
            Some(FileId { path, .. }) => Err(Error::stale(format!("it no longer has the file {path}"))),
            None => Ok(()),
        }
    }

    /// Takes manifests that list the same live files as some of the parent's.
    pub(crate) fn replace(&mut self, removed: &[String], added: &[ManifestFile], folder: &Location) -> Result<()> {
        let paths = HashSet::<_>::from_iter(removed);
        let old: Vec<_> = self.kept.extract_if(.., |manifest| paths.contains(&manifest.path)).collect();
        if old.len() < paths.len() {
            return Err(Error::stale("its manifests changed while they were being rewritten"));
        }
        let files = |manifests: &[ManifestFile]| manifests.iter().map(ManifestFile::live_files).sum::<Option<i64>>();
        let is_own =
            |manifest: &ManifestFile| manifest.path.parse::<Location>().is_ok_and(|path| path.is_within(folder));
        if files(&old).is_some_and(|old| Some(old) != files(added)) || !added.iter().all(is_own) {
            return Err(Error::invalid("new manifests must lie in the table's folder, and list the same files"));
        }
        let (added_snapshot_id, sequence_number) = (self.snapshot_id, self.sequence_number);
        self.kept.extend(added.iter().map(|manifest| ManifestFile {
            added_snapshot_id,
            sequence_number,
            first_row_id: None,
            ..manifest.clone()
        }));
        Ok(())
    }

    pub(crate) fn removed(&self) -> impl Iterator<Item = &DataFile> {
        self.entries.iter().filter(|entry| !entry.is_live()).map(|entry| &entry.file)
    }

    /// Once enough small manifests of one kind have piled up, they are written again as few. So are
    /// those of format 1 that lack the counts which a manifest list now needs.
    pub(crate) async fn merge_small(&mut self, settings: &CommitSettings) -> Result<()> {
        let kind = |manifest: &ManifestFile| (manifest.content as u8, manifest.spec_id);
        let is_small = |manifest: &ManifestFile| {
            manifest.length < settings.manifest_bytes / 2 && manifest.live_files() < Some(FILES_PER_MANIFEST as i64 / 2)
        };
        let mut counts = BTreeMap::<_, usize>::new();
        self.kept
            .iter()
            .filter(|manifest| is_small(manifest))
            .for_each(|manifest| *counts.entry(kind(manifest)).or_default() += 1);
        let is_due =
            |manifest: &ManifestFile| settings.merge_count.is_some_and(|least| counts[&kind(manifest)] + 1 >= least);
        let is_merged =
            |manifest: &mut ManifestFile| manifest.deleted.is_none() || (is_small(manifest) && is_due(manifest));
        let merged: Vec<_> = self.kept.extract_if(.., is_merged).collect();
        let entries = self.table.entries(merged.iter().rev().collect(), ManifestEntry::is_live).await?;
        self.entries.extend(entries.into_iter().map(|entry| ManifestEntry { status: EntryStatus::Existing, ..entry }));
        Ok(())
    }

    pub(crate) fn add(&mut self, files: Vec<DataFile>) {
        let (snapshot_id, sequence_number) = (self.snapshot_id, self.sequence_number);
        self.entries.extend(files.into_iter().map(|file| ManifestEntry {
            status: EntryStatus::Added,
            snapshot_id,
            sequence_number,
            file_sequence_number: Some(sequence_number),
            file,
        }));
    }

    /// Encodes the new manifests into `files`, under names that start with `prefix`, and returns the whole list.
    pub(crate) fn finish(
        self,
        folder: &Location,
        prefix: &str,
        files: &mut Vec<(Location, Bytes)>,
    ) -> Result<Vec<ManifestFile>> {
        let (metadata, specs) = (self.table.metadata(), self.table.specs());
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for entry in self.entries {
            by_kind.entry((entry.file.content != FileContent::Data, entry.file.spec_id)).or_default().push(entry);
        }
        let mut list = Vec::new();
        for ((_, spec_id), entries) in by_kind {
            let partitioning = specs.get(spec_id)?;
            for entries in entries.chunks(FILES_PER_MANIFEST) {
                let location = folder.join(&format!("{prefix}-m{}.avro", list.len()))?;
                let bytes = tarn_format::encode_manifest(
                    metadata.format_version(),
                    metadata.current_schema(),
                    partitioning,
                    entries,
                )?;
                let (file, snapshot) = ((location.to_string(), bytes.len()), (self.snapshot_id, self.sequence_number));
                list.push(ManifestFile::describe(file, snapshot, partitioning, entries));
                files.push((location, bytes.into()));
            }
        }
        list.extend(self.kept);
        for manifest in &mut list {
            manifest.drop_uuid_ranges(specs.get(manifest.spec_id)?);
        }
        Ok(list)
    }

    /// Takes apart the manifests of one content that have an entry to remove.
    async fn rewrite(
        &mut self,
        content: ManifestContent,
        is_removed: impl Fn(&ManifestEntry) -> bool + Sync,
    ) -> Result<()> {
        let specs = self.table.specs();
        let (table, specs, mut kept) = (self.table, &specs, Vec::new());
        let reads = std::mem::take(&mut self.kept).into_iter().rev().map(|manifest| async move {
            let entries = match manifest.content == content {
                true => table.io.manifest(&manifest, specs.get(manifest.spec_id)?).await?,
                false => Default::default(),
            };
            Ok::<_, Error>((manifest, entries))
        });
        let mut reads = futures::stream::iter(Vec::from_iter(reads)).buffered(CONCURRENT_MANIFESTS);
        while let Some((manifest, entries)) = reads.try_next().await? {
            let live = || entries.iter().filter(|entry| entry.is_live());
            if !live().any(&is_removed) {
                kept.push(manifest);
                continue;
            }
            self.entries.extend(live().cloned().map(|entry| match is_removed(&entry) {
                true => ManifestEntry { status: EntryStatus::Deleted, snapshot_id: self.snapshot_id, ..entry },
                false => ManifestEntry { status: EntryStatus::Existing, ..entry },
            }));
        }
        self.kept = kept.into_iter().rev().collect();
        Ok(())
    }
}

impl Table {
    /// Stores manifests that list these live files, in this order. No snapshot has them yet.
    pub async fn write_manifests(&self, entries: Vec<ManifestEntry>) -> Result<Vec<ManifestFile>> {
        let entries =
            entries.into_iter().map(|entry| ManifestEntry { status: EntryStatus::Existing, ..entry }).collect();
        let manifests = NextManifests { entries, ..NextManifests::new(self, 0, 0, &[]) };
        let (prefix, mut files) = (format!("metadata/{}", self.storage().world().new_id()), Vec::new());
        let list = manifests.finish(&self.metadata().location().parse()?, &prefix, &mut files)?;
        for (location, bytes) in files {
            self.storage().put(&location, bytes).await?;
        }
        Ok(list)
    }
}
