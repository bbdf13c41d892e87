//! The first steps of a table's merge: finds from the manifests which rows each side has changed, and merges the
//! definitions.

use tarn_error::Result;
use tarn_format::SchemaRef;
use tarn_table::RowSet;

use super::definition::BranchDefinition;
use super::files::MergeFiles;
use super::merge::TableMerge;
use super::rows::{ChangedRows, SharedRows};
use super::{fields, untraced};
use crate::conflict::{as_conflict, conflict};
use crate::notes::decode_delta;
use crate::past::SharedChange;
use crate::purpose::MergePurpose;
use crate::sides::{Side, Sides, ThreeVersions};

/// Fields of one side that stay although the other side has dropped them, as `ON CONFLICT` asks.
#[derive(Clone, Copy)]
pub(super) struct KeptFields<'a> {
    pub(super) side: Side,
    pub(super) ids: &'a [i32],
}

impl TableMerge<'_> {
    /// Finds the files that differ, and the rows that each side has changed.
    pub(super) async fn load_changes(&self) -> Result<(MergeFiles, ChangedRows)> {
        let (mut files, shared) =
            (MergeFiles::load(self.base.clone(), self.tables.clone(), self.purpose).await?, self.shared_rows()?);
        let mut changes = ChangedRows::new(&files, &shared, self.disputed);
        files.rebased = changes.rebased.clone();
        self.load_later_bases(&shared, &mut files, &mut changes).await?;
        Ok((files, changes))
    }

    /// What the changes that both sides have had did to the rows.
    fn shared_rows(&self) -> Result<Vec<SharedRows<'_>>> {
        let mut all = Vec::new();
        if self.has_own_changes && matches!(self.purpose, MergePurpose::Branch | MergePurpose::CommonBase) {
            all.push(self.rows_that_both_imported()?);
        }
        for SharedChange { event, twin, .. } in self.shared {
            let [own, twin] = [Some(event), twin.as_ref()].map(|event| event?.replay().map(decode_delta));
            let after = |delta| SharedRows::after(event, delta);
            let Some(own) = own.transpose()?.map(after) else { continue };
            all.push(twin.transpose()?.map(after).into_iter().fold(own, SharedRows::common));
        }
        Ok(all)
    }

    /// The rows that one side took in with no word of where from, as `add_files` does, and that the other has had too.
    fn rows_that_both_imported(&self) -> Result<SharedRows<'_>> {
        let mut imported = Sides::<RowSet>::default();
        for side in Side::BOTH {
            let unexplained = self
                .past
                .events(side, self.identity)
                .iter()
                .filter(|event| !event.is_copy() && event.taken_from.is_none());
            for replay in unexplained.filter_map(|event| event.replay()) {
                let delta = decode_delta(replay)?;
                imported[side].extend(&delta.added.and(&delta.gained));
            }
        }
        let mut both = imported.source.and(&imported.target);
        for side in Side::BOTH {
            let written = self.past.events(side.other(), self.identity).iter();
            written.for_each(|event| both.extend(&imported[side].in_files(&event.notes.new_files)));
        }
        Ok(SharedRows { event: None, versions: both.clone(), present: both, absent: RowSet::default() })
    }

    /// Merges the definitions of the base and the two sides.
    pub(super) fn definition(
        &self,
        files: &MergeFiles,
        changes: &ChangedRows,
        kept: Option<KeptFields<'_>>,
    ) -> Result<BranchDefinition> {
        let sides = Sides {
            source: BranchDefinition::from_metadata(self.tables.source.metadata()),
            target: BranchDefinition::from_metadata(self.tables.target.metadata()),
        };
        let mut base = self.base.as_ref().map(|base| BranchDefinition::from_metadata(base.metadata()));
        for replay in self.shared.iter().filter_map(|change| change.event.replay()) {
            base = BranchDefinition::after_shared(base, replay)?;
        }
        if matches!(self.purpose, MergePurpose::Replay { .. })
            && base.as_ref().is_some_and(|base| sides.source.format < base.format)
        {
            return conflict("an upgrade of its format cannot be undone");
        }
        let base = base.unwrap_or_else(|| sides.target.empty());
        let written = Sides::from_fn(|side| fields::SideWrites {
            metadata: self.tables[side].metadata(),
            files: files.holding(side, &changes.new_versions(files, side)).map(|held| &held.task.file).collect(),
            kept: kept.filter(|kept| kept.side == side).map_or(&[], |kept| kept.ids),
        });
        BranchDefinition::merge(
            ThreeVersions { base: &base, source: &sides.source, target: &sides.target },
            Some(&written),
        )
        .map_err(as_conflict)
    }

    /// The rows whose identity is in doubt. The merge conflicts if no key can match them.
    pub(super) async fn matchable_rows(
        &self,
        files: &MergeFiles,
        changes: &ChangedRows,
        schema: &SchemaRef,
    ) -> Result<RowSet> {
        let doubtful = Box::pin(untraced::doubtful_rows(self, files, changes)).await?;
        let has_key = untraced::MatchKey::choose(files, schema).is_some() && !changes.is_base_in_doubt(&doubtful);
        if has_key || doubtful.is_empty() { Ok(doubtful) } else { untraced::unmatched() }
    }
}
