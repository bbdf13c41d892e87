//! The data files in which the three versions of a table differ, and the rows in them.

use tarn_error::Result;
use tarn_history::Commit;
use tarn_table::{HeldFile, RowSet, Selection, Table, differing_files, file_key, live_versions};

use crate::purpose::MergePurpose;
use crate::sides::{Side, Sides, ThreeVersions};

/// The files that a table's merge looks at. A row that is in none of these files is the same in all three versions, and
/// a merge never looks at it.
pub(super) struct MergeFiles {
    pub(super) base: Option<Table>,
    pub(super) tables: Sides<Table>,
    /// Each file as each version has it.
    pub(super) all: Vec<ThreeVersions<Option<HeldFile>>>,
    /// The versions of the rows that are live in those files.
    pub(super) versions: ThreeVersions<RowSet>,
    /// The identities of the rows whose base state is not the base's, but one after a change that both sides have had.
    pub(super) rebased: RowSet,
    /// The tables that have some of those states.
    pub(super) later_bases: Vec<LaterBase>,
}

impl MergeFiles {
    pub(super) async fn load(base: Option<Table>, tables: Sides<Table>, purpose: &MergePurpose) -> Result<Self> {
        let current =
            [base.as_ref(), Some(&tables.source), Some(&tables.target)].map(|table| table.map(Table::current));
        let found = differing_files(current.each_ref().map(Option::as_ref)).await?.into_values();
        let mut all = Vec::from_iter(found.map(|[base, source, target]| ThreeVersions { base, source, target }));
        if let MergePurpose::Replay { commit, .. } = purpose
            && commit.group_parent.is_some()
        {
            leave_out_other_appends(commit, &mut all);
        }
        let versions = ThreeVersions {
            base: live_versions(all.iter().flat_map(|file| &file.base)),
            source: live_versions(all.iter().flat_map(|file| &file.source)),
            target: live_versions(all.iter().flat_map(|file| &file.target)),
        };
        Ok(Self { base, tables, all, versions, rebased: RowSet::default(), later_bases: Vec::new() })
    }

    /// The files that a side has.
    pub(super) fn on_side(&self, side: Side) -> impl Iterator<Item = &HeldFile> {
        self.all.iter().filter_map(move |file| file[side].as_ref())
    }

    pub(super) fn of_base(&self) -> impl Iterator<Item = &HeldFile> {
        self.all.iter().filter_map(|file| file.base.as_ref())
    }

    /// The files in which a side has some of `versions`.
    pub(super) fn holding<'a>(&'a self, side: Side, versions: &RowSet) -> impl Iterator<Item = &'a HeldFile> + use<'a> {
        Vec::from_iter(self.on_side(side).filter(|held| held.versions.meets(versions))).into_iter()
    }

    /// Selects, for reading, the rows among `versions` that a side has.
    pub(super) fn select(&self, side: Side, versions: &RowSet) -> Selection {
        Selection::new(&self.tables[side], self.on_side(side), versions)
    }

    /// Selects, for reading, the rows among `versions` that the base has.
    pub(super) fn select_in_base(&self, versions: &RowSet) -> Selection {
        Selection::new(self.base.as_ref().unwrap_or(&self.tables.target), self.of_base(), versions)
    }

    /// Selects some rows for reading, in their base states and as each side has them.
    pub(super) fn select_rows(&self, identities: &RowSet) -> ThreeVersions<Vec<Selection>> {
        let (of, in_base) =
            (|side| vec![self.select(side, &self.versions_of(side, identities))], identities.without(&self.rebased));
        let mut base = vec![self.select_in_base(&self.of_base().map(|held| held.versions_of(&in_base)).collect())];
        base.extend(self.later_bases.iter().map(|later| later.select(identities)));
        ThreeVersions { base, source: of(Side::Source), target: of(Side::Target) }
    }

    /// The bases and the two sides.
    pub(super) fn each_table(&self) -> impl Iterator<Item = &Table> {
        self.base
            .iter()
            .chain(self.later_bases.iter().map(|later| &later.table))
            .chain([&self.tables.source, &self.tables.target])
    }

    /// The identities of the rows that a side has in one of `versions`.
    pub(super) fn identities(&self, side: Side, versions: &RowSet) -> RowSet {
        self.on_side(side).map(|held| held.identities_of(versions)).collect()
    }

    /// The versions in which a side has these rows.
    pub(super) fn versions_of(&self, side: Side, identities: &RowSet) -> RowSet {
        self.on_side(side).map(|held| held.versions_of(identities)).collect()
    }

    /// The versions that a side has and the other does not.
    pub(super) fn only_in(&self, side: Side) -> RowSet {
        self.versions[side].without(&self.versions[side.other()])
    }
}

/// A table as a shared change has left it, for the rows whose base state that is.
pub(super) struct LaterBase {
    pub(super) table: Table,
    pub(super) files: Vec<HeldFile>,
    pub(super) identities: RowSet,
}

impl LaterBase {
    /// Selects, for reading, each row among `identities` whose base state is in this table.
    pub(super) fn select(&self, identities: &RowSet) -> Selection {
        let own = identities.and(&self.identities);
        self.select_versions(&self.files.iter().map(|held| held.versions_of(&own)).collect())
    }

    pub(super) fn select_versions(&self, versions: &RowSet) -> Selection {
        Selection::new(&self.table, self.files.iter(), versions)
    }

    /// The versions that are base states.
    pub(super) fn versions(&self) -> RowSet {
        self.files.iter().map(|held| held.versions_of(&self.identities)).collect()
    }
}

/// An append that shares its snapshot with others is picked or reverted alone. So their files count as being in both the
/// base and the source.
fn leave_out_other_appends(commit: &Commit, all: &mut [ThreeVersions<Option<HeldFile>>]) {
    let is_own = |held: &HeldFile| {
        let key = file_key(&held.task.file.path);
        commit.changes.iter().flat_map(|change| &change.rows).any(|notes| notes.new_files.contains(&key))
    };
    for ThreeVersions { base, source, .. } in all {
        if let (Some(held), lacking @ None) | (lacking @ None, Some(held)) = (base, source)
            && !is_own(held)
        {
            *lacking = Some(held.clone());
        }
    }
}
