//! The rules that refuse a table's merge although no row conflicts, such as an overwrite on one side of a partition
//! to which the other has added rows. A new rule of this kind is called from [`TableMerge::check`].

use tarn_error::Result;
use tarn_table::RowSet;

use super::contest::favoured;
use super::definition::BranchDefinition;
use super::files::MergeFiles;
use super::merge::TableMerge;
use super::rows::{ChangedRows, Winners};
use super::{columns, keys};
use crate::conflict::conflict;
use crate::notes::decode_overwrite;
use crate::purpose::MergePurpose;
use crate::sides::Side;

impl TableMerge<'_> {
    /// Refuses what is wrong although no row was changed twice.
    pub(super) async fn check(
        &self,
        files: &MergeFiles,
        changes: &ChangedRows,
        winners: &Winners,
        definition: &BranchDefinition,
    ) -> Result<()> {
        if !self.has_own_changes {
            return Ok(());
        }
        let own = winners.own_versions(files, changes);
        // What the target has overwritten or deleted by value does not bind a change that is picked on purpose.
        let sides: &[_] =
            if matches!(self.purpose, MergePurpose::Replay { .. }) { &[Side::Source] } else { &Side::BOTH };
        for &side in sides {
            let rivals = own[side.other()].without(&winners.prevailing[side.other()]);
            self.check_overwrites(side, files, &rivals).await?;
            keys::check_equality_deletes(files, side, &rivals).await?;
        }
        for side in Side::BOTH {
            columns::check_readable(files, side, &own[side].or(&winners.combined_versions(side)), definition)?;
            if favoured(self.resolution) != Some(side.other()) {
                let written = own[side].or(&winners.absorbed[side]);
                Box::pin(columns::check_dropped(self, files, side, &written, &definition.schema)).await?;
            }
            Box::pin(columns::check_returning(self, files, side, changes, winners, &definition.schema)).await?;
        }
        // A primary key is tested on the written result, which can name the value.
        if definition.primary_key().is_empty() {
            keys::check_identifiers(files, &own, &definition.schema).await?;
        }
        keys::check_row_ids(files, &own)
    }

    /// Refuses an overwrite by one side where the other has new rows.
    async fn check_overwrites(&self, side: Side, files: &MergeFiles, new_rows: &RowSet) -> Result<()> {
        let other = side.other();
        for overwrite in
            self.past.overwrites(side, self.identity).await?.iter().filter_map(|event| event.notes.overwrite.as_ref())
        {
            let mut rivals = new_rows.clone();
            if overwrite.is_presumed {
                // The presumed overwrite may as well have been an upsert that matched no row, so only another overwrite
                // is in its way.
                let theirs = self.past.overwrites(other, self.identity).await?;
                rivals = theirs.iter().map(|event| new_rows.in_files(&event.notes.new_files)).collect();
            }
            let holders = files.holding(other, &rivals).map(|held| &held.task.file);
            if decode_overwrite(overwrite)?.may_cover(&self.tables[side], &self.tables[other], holders) {
                return conflict(format!("{side} overwrote or truncated a part of it in which {other} has new rows"));
            }
        }
        Ok(())
    }
}
