//! The dynamic overwrite, whose new rows replace the partitions that they fall in.

use std::collections::HashSet;

use tarn_error::{Error, Result};
use tarn_format::{DataFile, FileTask, Filter};
use tarn_table::{Intent, RowChange, Table};

/// The files in the partitions that `added` has rows in. An unpartitioned table is one partition.
///
/// A table that has files from an earlier partitioning is refused, and `remedy` says what to do in the caller's terms.
pub async fn replaced_files(table: &Table, added: &[DataFile], remedy: &str) -> Result<Vec<FileTask>> {
    if added.is_empty() {
        return Ok(Vec::new());
    }
    let (mut files, spec) =
        (table.current().plan_scan(&Filter::ALL).await?.files, table.metadata().default_partition_spec());
    if !spec.is_unpartitioned() {
        if files.iter().any(|task| task.file.spec_id != spec.spec_id()) {
            let problem = "it has files from an earlier partitioning, whose rows would stay beside the new ones";
            return Err(Error::refused(format!("{problem}; {remedy}")));
        }
        let written: HashSet<_> = added.iter().map(|file| &file.partition).collect();
        files.retain(|task| written.contains(&task.file.partition));
    }
    Ok(files)
}

/// The change that removes the [`replaced_files`]. The caller adds its data files to the change.
pub fn overwrite_of(replaced: &[FileTask]) -> RowChange {
    let removed = replaced.iter().map(|task| task.file.id()).collect();
    RowChange { intent: Intent::Overwrite, removed, read: Some(Filter::ALL), ..RowChange::default() }
}
