//! Three-way merge of one table: load what differs, decide, write.
//!
//! For base B, source S and target T the result has the rows `(B ∩ S ∩ T) ∪ (S − B) ∪ (T − B)`, as
//! a new snapshot on T. No data file is rewritten. Files alone do not tell an update from a delete,
//! so the caller, who has the history, must clear [`TableMerge::removed_by_both`] first.
//!
//! Every refusal is an [`Error::Conflict`] that says what the two sides did.

mod definition;
mod fields;
mod keys;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use tarn_format::{DataFile, Positions};

use crate::rows::{differing_files, live};
use crate::{Error, FileKey, Held, Overwritten, Result, RowDelta, RowSet, Table};

/// One of the two versions that are merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Where the changes come from.
    Source,
    /// Where they go.
    Target,
}

impl Side {
    /// Both.
    pub const BOTH: [Self; 2] = [Self::Source, Self::Target];

    /// The other one.
    #[must_use]
    pub fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

impl std::fmt::Display for Side {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["the source", "the target"][*self as usize])
    }
}

/// The value of the side that changed it. `None` if both did, in different ways.
pub fn three_way<T: PartialEq>(base: Option<T>, source: T, target: T) -> Option<T> {
    match base {
        _ if source == target => Some(target),
        Some(base) if base == source => Some(target),
        Some(base) if base == target => Some(source),
        _ => None,
    }
}

/// Merges properties key by key.
pub fn merge_properties([base, source, target]: [&BTreeMap<String, String>; 3]) -> Result<BTreeMap<String, String>> {
    let mut merged = BTreeMap::new();
    for key in source.keys().chain(target.keys()).collect::<BTreeSet<_>>() {
        let value = three_way(Some(base.get(key)), source.get(key), target.get(key));
        let value = value.ok_or_else(|| Error::Conflict(format!("both sides changed the property {key}")))?;
        merged.extend(value.map(|value| (key.clone(), value.clone())));
    }
    Ok(merged)
}

/// Merges the live positions of one file.
pub fn merge_positions(base: &Positions, source: &Positions, target: &Positions) -> Positions {
    (source & target) | (source - base) | (target - base)
}

/// A data file that is not the same in all three versions.
struct File {
    path: String,
    base: Positions,
    sides: [Option<Held>; 2],
}

impl File {
    fn only_in(&self, side: Side) -> Positions {
        live(&self.sides[side as usize]) - &self.base - live(&self.sides[side.other() as usize])
    }
}

/// Three versions of a table, with all in which their rows differ.
pub struct TableMerge {
    base: Option<Table>,
    sides: [Table; 2],
    files: BTreeMap<FileKey, File>,
    is_repeat: bool,
}

impl TableMerge {
    /// Without a base, all that a side has counts as new.
    pub async fn load(base: Option<Table>, source: Table, target: Table) -> Result<Self> {
        let versions = [base.as_ref(), Some(&source), Some(&target)].map(|table| table.map(Table::current));
        let files = differing_files(versions.each_ref().map(Option::as_ref)).await?.into_iter().map(|(key, held)| {
            let path = held.iter().flatten().next().map(|held| held.task.file.path.clone()).unwrap_or_default();
            let [base, source, target] = held;
            (key, File { path, base: live(&base), sides: [source, target] })
        });
        Ok(Self { files: files.collect(), base, sides: [source, target], is_repeat: false })
    }

    /// Makes the source's new columns count even if the target has had them and dropped them, as a cherry-pick asks.
    pub fn repeat_on_request(&mut self) {
        self.is_repeat = true;
    }

    /// Counts a change that both sides have had as part of the base.
    pub fn count_as_base(&mut self, delta: &RowDelta) {
        for (key, file) in &mut self.files {
            file.base = (std::mem::take(&mut file.base) - delta.lost.in_file(*key)) | delta.gained.in_file(*key);
        }
    }

    /// The rows that one side has, and neither the base nor the other side.
    pub fn only_in(&self, side: Side) -> RowSet {
        self.files.iter().map(|(key, file)| (*key, file.only_in(side))).collect()
    }

    /// The rows of the base that neither side has.
    pub fn removed_by_both(&self) -> RowSet {
        self.files
            .iter()
            .map(|(key, File { base, sides, .. })| (*key, base - live(&sides[0]) - live(&sides[1])))
            .collect()
    }

    /// `rows` without those that a side is known to have. Of a file that is the same in all versions, nothing is known.
    pub fn without_live(&self, rows: &RowSet) -> RowSet {
        let held =
            |key| self.files.get(&key).map(|File { sides, .. }| live(&sides[0]) | live(&sides[1])).unwrap_or_default();
        rows.iter().map(|(key, positions)| (key, positions - held(key))).collect()
    }

    /// Says how many rows these are, and where.
    pub fn describe(&self, rows: &RowSet) -> String {
        let mut paths = rows.iter().filter_map(|(key, _)| self.files.get(&key)?.path.rsplit('/').next());
        let place = match (paths.next(), paths.count()) {
            (None, _) => String::new(),
            (Some(first), 0) => format!(" of the file {first}"),
            (Some(first), others) => format!(" of the file {first} and {others} more"),
        };
        format!("{} row{}{place}", rows.len(), if rows.len() == 1 { "" } else { "s" })
    }

    /// Refuses an overwrite by one side where the other has new rows.
    pub fn check_overwrite(&self, side: Side, part: &Overwritten) -> Result<()> {
        let other = side.other();
        match part.may_cover(&self.sides[other as usize], self.new_files(other)) {
            true => Err(Error::Conflict(format!(
                "{side} overwrote or truncated a part of it in which {other} has new rows"
            ))),
            false => Ok(()),
        }
    }

    /// The files of [`Self::only_in`], with those rows.
    fn new_rows(&self, side: Side) -> impl Iterator<Item = (&Held, Positions)> {
        let files =
            self.files.values().filter_map(move |file| Some((file.sides[side as usize].as_ref()?, file.only_in(side))));
        files.filter(|(_, positions)| !positions.is_empty())
    }

    fn new_files(&self, side: Side) -> impl Iterator<Item = &DataFile> {
        self.new_rows(side).map(|(held, _)| &held.task.file)
    }
}

/// Each side is valid, so what is not valid afterwards comes from combining them.
fn as_conflict(error: Error) -> Error {
    match error {
        Error::Invalid(cause) => Error::Conflict(cause),
        other => other,
    }
}
