//! Three-way merge of one table: load what differs, decide, write.
//!
//! For base B, source S and target T the result has the rows `(B ∩ S ∩ T) ∪ (S − B) ∪ (T − B)`, as
//! a new snapshot on T. No data file is rewritten. Files alone do not tell an update from a delete,
//! so the caller, who has the history, must clear [`TableMerge::removed_by_both`] first.
//!
//! Every refusal is an error of the kind `Conflict`, which says what the two sides did.

mod definition;
mod fields;
mod keys;
mod place;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use tarn_error::{Error, ErrorKind, Result};
use tarn_format::{DataFile, Positions};

use tarn_table::{Held, Overwritten, RowDelta, RowSet, Table, differing_files, live_rows};

pub(crate) use write::Merged;

/// One of the two versions that are merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    /// Where the changes come from.
    Source,
    /// Where they go.
    Target,
}

impl Side {
    /// Both.
    pub(crate) const BOTH: [Self; 2] = [Self::Source, Self::Target];

    /// The other one.
    #[must_use]
    pub(crate) fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

impl std::fmt::Display for Side {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["the source", "the target"][*self as usize])
    }
}

/// The value of the side that changed it. `None` if both did, in different ways.
pub(crate) fn three_way<T: PartialEq>(base: Option<T>, source: T, target: T) -> Option<T> {
    match base {
        _ if source == target => Some(target),
        Some(base) if base == source => Some(target),
        Some(base) if base == target => Some(source),
        _ => None,
    }
}

/// Merges properties key by key.
pub(crate) fn merge_properties(
    [base, source, target]: [&BTreeMap<String, String>; 3],
) -> Result<BTreeMap<String, String>> {
    let mut merged = BTreeMap::new();
    for key in source.keys().chain(target.keys()).collect::<BTreeSet<_>>() {
        let value = three_way(Some(base.get(key)), source.get(key), target.get(key));
        let value = value.ok_or_else(|| Error::conflict(format!("both sides changed the property {key}")))?;
        merged.extend(value.map(|value| (key.clone(), value.clone())));
    }
    Ok(merged)
}

/// Merges the rows of three versions.
pub fn merge_rows(base: &RowSet, source: &RowSet, target: &RowSet) -> RowSet {
    let mut rows = source.and(target);
    [source, target].iter().for_each(|side| rows.extend(&side.without(base)));
    rows
}

/// Three versions of a table, with all in which their rows differ.
pub(crate) struct TableMerge {
    base: Option<Table>,
    sides: [Table; 2],
    /// The data files that are not the same in all three: as the source, the target and the base have them.
    files: Vec<[Option<Held>; 3]>,
    /// The rows that the two sides have in those.
    rows: [RowSet; 2],
    base_rows: RowSet,
    is_repeat: bool,
}

impl TableMerge {
    /// Without a base, all that a side has counts as new.
    pub(crate) async fn load(base: Option<Table>, source: Table, target: Table) -> Result<Self> {
        let versions = [Some(&source), Some(&target), base.as_ref()].map(|table| table.map(Table::current));
        let files = Vec::from_iter(differing_files(versions.each_ref().map(Option::as_ref)).await?.into_values());
        let [theirs, ours, base_rows] = [0, 1, 2].map(|version| live_rows(files.iter().map(|held| &held[version])));
        Ok(Self { files, rows: [theirs, ours], base_rows, base, sides: [source, target], is_repeat: false })
    }

    /// Makes the source's new columns count even if the target has had them and dropped them, as a cherry-pick asks.
    pub(crate) fn repeat_on_request(&mut self) {
        self.is_repeat = true;
    }

    /// Whether the merged table has the target's definition.
    pub(crate) fn keeps_definition(&self) -> bool {
        self.definition().is_ok_and(|updates| updates.is_empty())
    }

    /// Counts a change that both sides have had as part of the base.
    pub(crate) fn count_as_base(&mut self, delta: &RowDelta) {
        self.base_rows = self.base_rows.without(&delta.lost);
        // Of a file that is the same in all versions, nothing is known.
        for held in
            self.files.iter().filter_map(|held| held.iter().flatten().next()).filter(|_| !delta.gained.is_empty())
        {
            self.base_rows.extend(&held.origins.rows().and(&delta.gained));
        }
    }

    /// The rows that one side has, and neither the base nor the other side.
    pub(crate) fn only_in(&self, side: Side) -> RowSet {
        self.rows[side as usize].without(&self.base_rows).without(&self.rows[side.other() as usize])
    }

    /// The rows of the base that neither side has.
    pub(crate) fn removed_by_both(&self) -> RowSet {
        self.without_live(&self.base_rows)
    }

    /// `rows` without those that a side is known to have. Of a file that is the same in all versions, nothing is known.
    pub(crate) fn without_live(&self, rows: &RowSet) -> RowSet {
        rows.without(&self.rows[0]).without(&self.rows[1])
    }

    /// Says how many rows these are, and where.
    pub(crate) fn describe(&self, rows: &RowSet) -> String {
        let holders = self
            .files
            .iter()
            .filter_map(|held| held.iter().flatten().next().filter(|held| held.origins.rows().meets(rows)));
        let mut paths = holders.filter_map(|held| held.task.file.path.rsplit('/').next());
        let place = match (paths.next(), paths.count()) {
            (None, _) => String::new(),
            (Some(first), 0) => format!(" of the file {first}"),
            (Some(first), others) => format!(" of the file {first} and {others} more"),
        };
        format!("{} row{}{place}", rows.len(), if rows.len() == 1 { "" } else { "s" })
    }

    /// Refuses an overwrite by one side where the other has new rows.
    pub(crate) fn check_overwrite(&self, side: Side, part: &Overwritten) -> Result<()> {
        let other = side.other();
        match part.may_cover(&self.sides[other as usize], self.new_files(other)) {
            true => Err(Error::conflict(format!(
                "{side} overwrote or truncated a part of it in which {other} has new rows"
            ))),
            false => Ok(()),
        }
    }

    /// The files of [`Self::only_in`], with those rows.
    fn new_rows(&self, side: Side) -> impl Iterator<Item = (&Held, Positions)> {
        let new = self.only_in(side);
        let files = self.held(side).map(move |held| (held, held.positions_of(&new)));
        files.filter(|(_, positions)| !positions.is_empty())
    }

    fn held(&self, side: Side) -> impl Iterator<Item = &Held> {
        self.files.iter().filter_map(move |held| held[side as usize].as_ref())
    }

    fn new_files(&self, side: Side) -> impl Iterator<Item = &DataFile> {
        self.new_rows(side).map(|(held, _)| &held.task.file)
    }
}

/// Each side is valid, so what is not valid afterwards comes from combining them.
fn as_conflict(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Invalid => error.with_kind(ErrorKind::Conflict),
        _ => error,
    }
}
