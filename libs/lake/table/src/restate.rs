//! Given the positions that are to be live in some data files, works out the change and writes its delete files.

use tarn_error::Result;
use tarn_format::{DataFile, Positions};
use tarn_parquet::all_positions;

use crate::{HeldFile, RowChange, Table};

/// A data file, and the positions of its rows that must stay undeleted.
pub struct Restated<'a> {
    /// The file.
    pub file: DataFile,
    /// The positions of the rows that the table is to have.
    pub live: Positions,
    /// The file as the table has it, unless it is new there.
    pub held: Option<&'a HeldFile>,
}

impl RowChange {
    /// Adds what it takes for each file of `table` to have exactly its live positions.
    pub async fn restate(&mut self, table: &Table, files: Vec<Restated<'_>>) -> Result<()> {
        let mut deletes = Vec::new();
        for Restated { file, live, held } in files {
            match held {
                _ if live.is_empty() => {
                    self.removed.extend(held.map(|_| file.id()));
                    continue;
                }
                Some(held) => {
                    let (own, shared): (Vec<_>, Vec<_>) =
                        held.task.deletes.iter().partition(|file| file.deletes_from().is_some());
                    self.removed.extend(own.iter().map(|file| file.id()));
                    // Deletes that other files share must stay. With a new sequence number the file is out of their reach.
                    if !shared.is_empty() && !live.is_subset(&held.live) {
                        self.removed.push(file.id());
                        self.added.push(file.clone());
                    }
                }
                None => self.added.push(file.clone()),
            }
            let dead = all_positions(file.record_count) - &live;
            deletes.extend((!dead.is_empty()).then_some((file, dead)));
        }
        let (files, positions): (Vec<_>, Vec<_>) = deletes.into_iter().unzip();
        let deletes = Vec::from_iter(files.iter().zip(positions));
        self.added.extend(tarn_parquet::write_deletes(table.storage(), table.metadata(), &deletes).await?);
        Ok(())
    }
}
