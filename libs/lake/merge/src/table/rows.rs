//! The rule by which rows merge.
//!
//! A row is known by its identity. A row's *state* in a table is the version that the table has, or that it has none. A
//! row's *base state* is the one in the base, or else after the last change to it that both sides have had.
//!
//! **Each row ends in the state of the side whose state differs from the base state. If both differ from it, and from
//! each other, the row is contested.** In a transaction it is contested even if they agree. [`super::contest`] then
//! compares the values of such rows, to see whether they really conflict.
//!
//! | Base | Source | Target | Result |
//! |---|---|---|---|
//! | absent | `v1` | absent | `v1`: inserted |
//! | `v1` | `v2` | `v1` | `v2`: updated |
//! | `v1` | absent | absent | absent: both deleted it |
//! | `v1` | `v2` | absent, or `v3` | contested |
//! | absent, and then `v1` by a pick | `v1` | absent | absent: it does not come twice |
//!
//! Which file a version lies in plays no part, so compaction and copy-on-write change nothing here.

use std::sync::Arc;

use tarn_table::{Origin, RowDelta, RowSet};

use super::files::MergeFiles;
use crate::event::Event;
use crate::sides::{Side, Sides};

/// The states in which a change that both sides have had left some rows.
pub(super) struct SharedRows<'a> {
    /// A change whose commit has those states, if one is known.
    pub(super) event: Option<&'a Event>,
    /// The identities of the rows that the change wrote.
    pub(super) present: RowSet,
    /// The versions of those rows.
    pub(super) versions: RowSet,
    /// The identities of the rows that the change removed.
    pub(super) absent: RowSet,
}

impl<'a> SharedRows<'a> {
    pub(super) fn after(event: &'a Event, delta: RowDelta) -> Self {
        Self {
            event: Some(event),
            present: delta.added.or(&delta.updated),
            versions: delta.gained,
            absent: delta.deleted,
        }
    }

    pub(super) fn common(self, other: Self) -> Self {
        Self {
            event: self.event,
            present: self.present.and(&other.present),
            versions: self.versions.and(&other.versions),
            absent: self.absent.and(&other.absent),
        }
    }
}

/// Which rows each side has changed. All sets hold identities.
pub(super) struct ChangedRows {
    /// The rows whose state on a side is not their base state.
    pub(super) by: Sides<RowSet>,
    /// The rows whose states on the two sides differ.
    differing: RowSet,
    /// The rows whose base state comes from a shared change.
    pub(super) rebased: RowSet,
    /// The rows whose base state is unknown, since several bases disagree.
    disputed: RowSet,
    /// The rows whose base values cannot be read: the disputed ones, and those for which no later base has been found.
    pub(super) base_unknown: RowSet,
}

/// What happens to the target's rows.
#[derive(Default)]
pub(super) struct Winners {
    /// The versions that come from the source.
    pub(super) incoming: RowSet,
    /// The target's versions that go.
    pub(super) outgoing: RowSet,
    /// In the merge of several bases, the identities of the rows that conflict. Such rows stay as the target has them.
    pub(super) disputed: RowSet,
    /// Present if rows were matched by key: the identities that are given up, and those that stand for them from now on.
    pub(super) renewed: Option<RowDelta>,
    /// The rows that get some columns from each side. The target's versions of them are among those that go.
    pub(super) combined: Vec<CombinedRow>,
    /// The versions that come and go as updates, although their identities do not show that.
    pub(super) paired: Sides<RowSet>,
    /// The new versions that are not in the result, and that nobody has asked to discard. The values that they have in
    /// the merged columns live on in another version.
    pub(super) absorbed: Sides<RowSet>,
    /// The versions that have won against a change by the other side.
    pub(super) prevailing: Sides<RowSet>,
    /// How many rows and dropped columns `ON CONFLICT` has settled.
    pub(super) settled: u64,
}

/// One row that gets some columns from each side.
pub(super) struct CombinedRow {
    pub(super) versions: Sides<Origin>,
    /// For each merged column, whether it comes from the source.
    pub(super) from_source: Arc<[bool]>,
}

impl ChangedRows {
    pub(super) fn new(files: &MergeFiles, shared: &[SharedRows<'_>], disputed: Option<&RowSet>) -> Self {
        let (versions, mut disputed) = (&files.versions, disputed.cloned().unwrap_or_default());
        let mut by = Sides::from_fn(|side| {
            let lost = versions.base.without(&versions[side]);
            let lost: RowSet = files.of_base().map(|held| held.identities_of(&lost)).collect();
            lost.or(&files.identities(side, &versions[side].without(&versions.base))).or(&disputed)
        });
        let mut rebased = RowSet::default();
        for SharedRows { present, versions, absent, .. } in shared {
            let touched = present.or(absent);
            for side in Side::BOTH {
                let other_version = present.without(&files.identities(side, versions));
                let back_again = files.identities(side, &files.versions_of(side, absent));
                by[side] = by[side].without(&touched).or(&other_version).or(&back_again);
            }
            disputed = disputed.without(&touched);
            rebased.extend(&touched);
        }
        let differing = Side::BOTH.iter().map(|side| files.identities(*side, &files.only_in(*side))).collect();
        Self { by, differing, base_unknown: rebased.or(&disputed), rebased, disputed }
    }

    /// The rows that both sides have changed, and unless `is_strict`, in different ways.
    pub(super) fn contested(&self, is_strict: bool) -> RowSet {
        let by_both = self.by.source.and(&self.by.target);
        if is_strict { by_both } else { by_both.and(&self.differing) }
    }

    /// Adds the outcome for all rows but the `decided` ones, which must include those that are contested.
    pub(super) fn decide_others(&self, files: &MergeFiles, decided: &RowSet, winners: &mut Winners) {
        let taken = self.differing.without(&self.by.target).without(decided);
        winners.incoming.extend(&files.versions_of(Side::Source, &taken));
        winners.outgoing.extend(&files.versions_of(Side::Target, &taken));
    }

    /// The versions that a side has written, and that the other lacks.
    pub(super) fn new_versions(&self, files: &MergeFiles, side: Side) -> RowSet {
        files.versions_of(side, &self.by[side].and(&self.differing))
    }

    /// Whether the base's files fail to show the base state of one of these rows.
    pub(super) fn is_base_in_doubt(&self, rows: &RowSet) -> bool {
        rows.meets(&self.rebased) || rows.meets(&self.disputed)
    }
}

impl Winners {
    /// A side's versions of the rows that get some columns from each side.
    pub(super) fn combined_versions(&self, side: Side) -> RowSet {
        self.combined.iter().map(|row| row.versions[side]).collect()
    }

    /// The versions in the result that each side has written, and that the other lacks.
    pub(super) fn own_versions(&self, files: &MergeFiles, changes: &ChangedRows) -> Sides<RowSet> {
        Sides {
            source: self.incoming.clone(),
            target: changes.new_versions(files, Side::Target).without(&self.outgoing),
        }
    }
}
