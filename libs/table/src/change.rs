//! A change of rows, and whether it still holds after what was committed since its writer read.
//!
//! The check compares the files of the two table versions, not the snapshots between them, so a
//! rollback or a merge in between counts like any other change.

use std::collections::HashSet;

use tarn_format::{DataFile, FileContent, FileId, Filter, ManifestEntry, ManifestFile};

use crate::deletes::canonical;
use crate::scan::{is_live, may_matter};
use crate::{Error, Result, Table};

/// What a change means for the rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Intent {
    /// It adds rows and removes none.
    #[default]
    Append,
    /// It removes rows and adds none.
    Delete,
    /// It replaces rows with new versions of them, and may add and remove others.
    Update,
    /// It replaces all rows of the table or of some partitions.
    Overwrite,
}

/// A change of rows, which becomes one snapshot.
#[derive(Clone, Debug, Default)]
pub struct RowChange {
    /// What it means.
    pub intent: Intent,
    /// New data and delete files.
    pub added: Vec<DataFile>,
    /// The data and delete files that leave the table.
    pub removed: Vec<FileId>,
    /// The rows that the change depends on. It conflicts with any concurrent change to them.
    pub read: Option<Filter>,
    /// Whether the new files were there before, outside the warehouse.
    pub imported: bool,
}

impl RowChange {
    /// A change that only adds data files.
    pub fn append(added: Vec<DataFile>) -> Self {
        Self { added, ..Self::default() }
    }

    /// Whether it would leave the table as it is.
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    /// Checks that a change made against `read` may be applied to `head`.
    pub async fn check(&self, read: &Table, head: &Table) -> Result<()> {
        let conflict = |cause: &str| Err(Error::Conflict(format!("{cause} since it was read")));
        let (before, now) = (read.metadata(), head.metadata());
        let columns = now.current_schema().as_struct().fields();
        if !columns.iter().any(|column| before.current_schema().field_by_id(column.id).is_some()) {
            return conflict("it was replaced");
        }
        if self.intent == Intent::Append && self.read.is_none() {
            return Ok(());
        }
        if before.format_version() != now.format_version() {
            return conflict("its format was upgraded");
        }
        let removed = self.removed.iter().map(|(path, _)| path.as_str());
        let touched: HashSet<_> =
            removed.chain(self.added.iter().filter_map(DataFile::deletes_from)).map(canonical).collect();
        let specs = head.specs();
        let pruners = self.read.as_ref().map(|filter| specs.pruners(filter, now.current_schema()));
        for file in changed_files(read, head).await? {
            let hits_touched = match file.content {
                FileContent::Data => touched.contains(&canonical(&file.path)),
                _ => file.deletes_from().map_or(!touched.is_empty(), |path| touched.contains(&canonical(path))),
            };
            if hits_touched || pruners.as_ref().is_some_and(|pruners| may_matter(pruners, &file)) {
                return conflict("rows that the statement depends on have changed");
            }
        }
        Ok(())
    }
}

/// The files that are live in one of two versions and not in the other.
async fn changed_files(before: &Table, now: &Table) -> Result<Vec<DataFile>> {
    let list = async |table: &Table| table.manifests(table.metadata().current_snapshot().map(AsRef::as_ref)).await;
    let (old, new) = (list(before).await?, list(now).await?);
    let mut sides = Vec::new();
    for (own, other) in [(&old, &new), (&new, &old)] {
        let shared: HashSet<_> = other.iter().map(|manifest| &manifest.path).collect();
        let own: Vec<&ManifestFile> = own.iter().filter(|manifest| !shared.contains(&manifest.path)).collect();
        sides.push(now.entries(own, is_live).await?);
    }
    let ids: Vec<HashSet<_>> = sides.iter().map(|side| side.iter().map(|entry| entry.file.id()).collect()).collect();
    let is_changed = |entry: &ManifestEntry| !ids.iter().all(|side| side.contains(&entry.file.id()));
    Ok(sides.into_iter().flatten().filter(is_changed).map(|entry| entry.file).collect())
}
