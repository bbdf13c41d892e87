//! How a writer takes rows out of a table: by whole files, by delete files, or by writing a file's other rows again.

use std::collections::HashSet;
use std::sync::Arc;

use tarn_format::{DataFile, FileId, FileTask, Filter, NestedFieldRef, Positions, RowOperation};
use tarn_parquet::{FileRead, OpenFile, Part};

use crate::{Result, RowChange, Table};

const BATCH_ROWS: usize = 8192;

/// The rows that one change removes, file by file.
pub struct Removal<'a> {
    table: &'a Table,
    read: Arc<FileRead>,
    copies: bool,
    removed: Vec<FileId>,
    deletes: Vec<(&'a DataFile, Positions)>,
}

impl<'a> Removal<'a> {
    /// Follows the table's `write.*.mode` for `operation`. Rows that are written again are read with `columns`.
    pub fn new(table: &'a Table, operation: RowOperation, columns: Vec<NestedFieldRef>) -> Result<Self> {
        let copies = operation.copies_on_write(table.metadata().properties())?;
        let read = FileRead::of_columns(table.storage(), table.metadata(), columns)?;
        Ok(Self { table, read, copies, removed: Vec::new(), deletes: Vec::new() })
    }

    /// Removes all rows of a file.
    pub fn remove_file(&mut self, file: &DataFile) {
        self.removed.push(file.id());
    }

    /// Removes the rows at `positions`. Returns the file's other rows if the caller must write them again.
    pub async fn remove_rows(&mut self, task: &'a FileTask, positions: Positions) -> Result<Option<OpenFile>> {
        let positions = positions | self.read.deleted_positions(task).await?;
        if positions.len().cast_signed() == task.file.record_count {
            self.remove_file(&task.file);
        } else if self.copies {
            self.remove_file(&task.file);
            let part = Part { bytes: i64::MIN..i64::MAX, skipped: positions, batch_rows: BATCH_ROWS };
            return Ok(Some(self.read.clone().open(task, part).await?));
        } else {
            // The new deletes hold the old ones, so a file never has more than one of its own.
            self.removed.extend(task.deletes.iter().filter(|old| old.deletes_from().is_some()).map(|old| old.id()));
            self.deletes.push((&task.file, positions));
        }
        Ok(None)
    }

    /// Writes the delete files. The change has only its files filled in.
    pub async fn finish(self) -> Result<RowChange> {
        let added = tarn_parquet::write_deletes(self.table.storage(), self.table.metadata(), &self.deletes).await?;
        Ok(RowChange { added, removed: self.removed, ..RowChange::default() })
    }
}

impl Table {
    /// The files in the partitions that `added` has rows in. `None` if files of an earlier partitioning may have
    /// rows of those partitions too.
    pub async fn replaced_by(&self, added: &[DataFile]) -> Result<Option<Vec<FileTask>>> {
        if added.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let (mut files, spec) =
            (self.current().plan_scan(&Filter::ALL).await?.files, self.metadata().default_partition_spec());
        if !spec.is_unpartitioned() {
            if files.iter().any(|task| task.file.spec_id != spec.spec_id()) {
                return Ok(None);
            }
            let written: HashSet<_> = added.iter().map(|file| &file.partition).collect();
            files.retain(|task| written.contains(&task.file.partition));
        }
        Ok(Some(files))
    }
}
