//! A change of rows, and whether it still holds after what was committed since its writer read.
//!
//! The check compares the files of the two table versions, not the snapshots between them, so a
//! rollback or a merge in between counts like any other change.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use tarn_error::{Error, Result};
use tarn_format::{DataFile, FileContent, FileId, Filter, ManifestEntry, ManifestFile, TableMetadata};
use tarn_parquet::canonical;

use crate::scan::may_matter;
use crate::schema::unreadable;
use crate::{Table, TableVersion};

/// What a change means for the rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Intent {
    /// The change adds rows and removes none.
    #[default]
    Append,
    /// The change removes rows and adds none.
    Delete,
    /// The change replaces rows with new versions of them, and may add and remove others.
    Update,
    /// The change replaces all rows of the table or of some partitions.
    Overwrite,
    /// The change moves rows or deletes to other files, and changes no answer.
    Compaction,
}

/// A change of rows, which becomes one snapshot.
#[derive(Clone, Debug, Default)]
pub struct RowChange {
    /// What the change means for the rows.
    pub intent: Intent,
    /// New data and delete files.
    pub added: Vec<DataFile>,
    /// The data and delete files that leave the table.
    pub removed: Vec<FileId>,
    /// The rows that the change depends on. Any concurrent change to those rows is a conflict.
    pub read: Option<Filter>,
    /// Whether the new files were there before, outside the warehouse.
    pub imported: bool,
    /// For an overwrite, the rows that it replaces; none if it replaces the partitions of its new files.
    pub overwritten: Option<Filter>,
    /// Whether each row that the change writes again has its origins in the new file. Otherwise any new row may replace
    /// any that it removes.
    pub keeps_identities: bool,
}

impl RowChange {
    /// A change that only adds data files.
    pub fn append(added: Vec<DataFile>) -> Self {
        Self { added, ..Self::default() }
    }

    /// What another engine did to get from one version to the next, as far as their files tell. Rows that were
    /// rewritten count as updated, since nothing says where they came from.
    pub async fn between(before: &Table, after: &Table) -> Result<Self> {
        let ChangedEntries { gone, came } = entries_between(&before.current(), &after.current()).await?;
        let added = Vec::from_iter(came.into_iter().map(|entry| entry.file));
        let data = added.iter().filter(|file| file.content == FileContent::Data).count();
        let summary = after.metadata().current_snapshot().map(|snapshot| &snapshot.summary.additional_properties);
        let replaces_partitions =
            summary.and_then(|summary| summary.get("replace-partitions")).is_some_and(|is| is == "true");
        let intent = match data {
            0 => Intent::Delete,
            _ if replaces_partitions => Intent::Overwrite,
            _ if gone.is_empty() && data == added.len() => Intent::Append,
            _ => Intent::Update,
        };
        Ok(Self { intent, added, removed: gone.iter().map(|entry| entry.file.id()).collect(), ..Self::default() })
    }

    /// Whether the change would leave the table as it is.
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    /// Restates for `head` a change that was made against `read`, or fails if the two conflict. Restating may write new
    /// delete files.
    pub async fn rebase(&self, read: &Table, head: &Table) -> Result<Cow<'_, Self>> {
        let is_misnamed = |file: &&DataFile| {
            file.content == FileContent::Data
                && match self.intent {
                    Intent::Compaction => !head.has_origins(&file.path),
                    _ => head.has_origins(&file.path) && crate::sidecar(&file.path).is_some(),
                }
        };
        if let Some(DataFile { path, .. }) = self.added.iter().find(is_misnamed) {
            return Err(Error::invalid(format!(
                "the new file {path} is misnamed: a compaction's must record the origins of its rows, and no other may have a sidecar"
            )));
        }
        let conflict = |cause: &str| Err(Error::stale(format!("{cause} since it was read")));
        let (before, now) = (read.metadata(), head.metadata());
        let columns = now.current_schema().as_struct().fields();
        if !columns.iter().any(|column| before.current_schema().field_by_id(column.id).is_some()) {
            return conflict("it was replaced");
        }
        if !Arc::ptr_eq(before, now) && !self.fits(before, now) {
            return conflict("its columns or partitioning changed");
        }
        let (old, new) = (before.current_schema(), now.current_schema());
        let writes_rows_again =
            self.intent != Intent::Append && self.added.iter().any(|file| file.content == FileContent::Data);
        // The column may be one that was dropped, and whose values the new files lack.
        if writes_rows_again && new.all_fields().any(|field| old.field_by_id(field.id).is_none()) {
            return conflict("it got a column");
        }
        if self.intent == Intent::Append && self.read.is_none() {
            return Ok(Cow::Borrowed(self));
        }
        if before.format_version() != now.format_version() {
            return conflict("its format was upgraded");
        }
        if self.intent == Intent::Compaction {
            return Box::pin(self.follow_deletes(read, head)).await.map(Cow::Owned);
        }
        let removed = self.removed.iter().map(|file| file.path.as_str());
        let touched: HashSet<_> =
            removed.chain(self.added.iter().filter_map(DataFile::deletes_from)).map(canonical).collect();
        let specs = head.specs();
        let pruners = self.read.as_ref().map(|filter| specs.pruners(filter, now.current_schema()));
        // Position deletes for several files do not say which.
        let is_vague =
            self.added.iter().any(|file| file.content == FileContent::PositionDeletes && file.deletes_from().is_none());
        let is_in_the_way = |file: &DataFile| {
            let hits_touched = match file.content {
                FileContent::Data => is_vague || touched.contains(&canonical(&file.path)),
                _ => file.deletes_from().map_or(!touched.is_empty(), |path| touched.contains(&canonical(path))),
            };
            hits_touched
                || pruners
                    .as_ref()
                    .is_some_and(|pruners| !same_spec(before, now, file.spec_id) || may_matter(pruners, file))
        };
        let changed = changed_files(read, head).await?;
        if !changed.iter().any(is_in_the_way) {
            return Ok(Cow::Borrowed(self));
        }
        if !is_vague
            && changed.iter().any(|file| head.has_origins(&file.path))
            && let Some(change) = Box::pin(self.follow_rows(read, head)).await?
        {
            return Ok(Cow::Owned(change));
        }
        conflict("rows that the statement depends on have changed")
    }

    /// Whether files written for one definition mean the same under another. `ALTER TABLE` keeps that
    /// so, and a merge or a restore may not.
    fn fits(&self, before: &TableMetadata, now: &TableMetadata) -> bool {
        let (old, new) = (before.current_schema(), now.current_schema());
        let is_replaced = |id: i32| {
            new.field_by_id(id).is_none()
                && old.name_by_field_id(id).is_some_and(|name| new.field_by_name_case_insensitive(name).is_some())
        };
        self.added.iter().all(|file| same_spec(before, now, file.spec_id))
            && (old == new
                || (unreadable(old, new, &[]).is_none() && !old.all_fields().map(|field| field.id).any(is_replaced)))
    }
}

fn same_spec(a: &TableMetadata, b: &TableMetadata, id: i32) -> bool {
    let terms = |metadata: &TableMetadata| metadata.partition_spec_by_id(id).map(|spec| crate::partitions::terms(spec));
    terms(a) == terms(b)
}

/// The live entries in which two versions of a table differ.
pub(crate) struct ChangedEntries {
    /// The entries that only the first version has.
    pub(crate) gone: Vec<ManifestEntry>,
    /// The entries that only the second version has.
    pub(crate) came: Vec<ManifestEntry>,
}

/// Compares two versions of a table. The manifests that both have are not read.
pub(crate) async fn entries_between(from: &TableVersion, to: &TableVersion) -> Result<ChangedEntries> {
    let (old, new) = (from.manifests().await?, to.manifests().await?);
    let mut gone = from.table.entries(manifests_not_in(&old, &new), ManifestEntry::is_live).await?;
    let mut came = to.table.entries(manifests_not_in(&new, &old), ManifestEntry::is_live).await?;
    // A file that left and came back is hit by other deletes than before.
    let id = |entry: &ManifestEntry| (entry.file.id(), entry.sequence_number);
    let [old_ids, new_ids] = [&gone, &came].map(|entries| HashSet::<_>::from_iter(entries.iter().map(id)));
    gone.retain(|entry| !new_ids.contains(&id(entry)));
    came.retain(|entry| !old_ids.contains(&id(entry)));
    Ok(ChangedEntries { gone, came })
}

fn manifests_not_in<'a>(own: &'a [ManifestFile], other: &[ManifestFile]) -> Vec<&'a ManifestFile> {
    let shared: HashSet<_> = other.iter().map(|manifest| &manifest.path).collect();
    own.iter().filter(|manifest| !shared.contains(&manifest.path)).collect()
}

/// The files that are live in one of two versions and not in the other.
async fn changed_files(before: &Table, now: &Table) -> Result<Vec<DataFile>> {
    let ChangedEntries { gone, came } = entries_between(&before.current(), &now.current()).await?;
    Ok(gone.into_iter().chain(came).map(|entry| entry.file).collect())
}
