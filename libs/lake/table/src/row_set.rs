//! Sets of rows, each known by the file and the position where it was first written.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use tarn_format::Positions;

use crate::deletes::canonical;

/// Stands for a file's location, in few enough bytes to be kept with every commit.
pub type FileKey = u64;

/// The key of the file at `path`.
pub fn file_key(path: &str) -> FileKey {
    key_of(canonical(path).as_bytes())
}

pub(crate) fn key_of(bytes: &[u8]) -> u64 {
    Sha256::digest(bytes).iter().take(8).fold(0, |key, byte| key << 8 | u64::from(*byte))
}

/// Some rows: positions by file. No file has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowSet(BTreeMap<FileKey, Positions>);

impl RowSet {
    /// Adds rows of one file.
    pub fn add(&mut self, file: FileKey, positions: Positions) {
        if !positions.is_empty() {
            *self.0.entry(file).or_default() |= positions;
        }
    }

    /// Adds the rows of another set.
    pub fn extend(&mut self, other: &Self) {
        other.iter().for_each(|(file, positions)| self.add(file, positions.clone()));
    }

    /// The rows in one file.
    pub fn in_file(&self, file: FileKey) -> Positions {
        self.0.get(&file).cloned().unwrap_or_default()
    }

    /// Each file with its rows.
    pub fn iter(&self) -> impl Iterator<Item = (FileKey, &Positions)> {
        self.0.iter().map(|(file, positions)| (*file, positions))
    }

    /// The rows that `other` has too.
    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        self.iter().filter_map(|(file, positions)| Some((file, positions & other.0.get(&file)?))).collect()
    }

    /// The rows that `other` lacks.
    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        self.iter()
            .map(|(file, own)| (file, other.0.get(&file).map_or_else(|| own.clone(), |theirs| own - theirs)))
            .collect()
    }

    /// Whether `other` has one of them.
    pub fn meets(&self, other: &Self) -> bool {
        self.iter().any(|(file, own)| other.0.get(&file).is_some_and(|theirs| !own.is_disjoint(theirs)))
    }

    /// Whether `other` has all of them.
    pub fn is_within(&self, other: &Self) -> bool {
        self.iter().all(|(file, own)| other.0.get(&file).is_some_and(|theirs| own.is_subset(theirs)))
    }

    pub(crate) fn get(&self, file: FileKey) -> Option<&Positions> {
        self.0.get(&file)
    }

    /// How many rows there are.
    pub fn len(&self) -> u64 {
        self.0.values().map(Positions::len).sum()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<(FileKey, Positions)> for RowSet {
    fn from_iter<I: IntoIterator<Item = (FileKey, Positions)>>(files: I) -> Self {
        let mut rows = Self::default();
        files.into_iter().for_each(|(file, positions)| rows.add(file, positions));
        rows
    }
}

/// The stored form of positions.
pub fn encode_positions(positions: &Positions) -> Vec<u8> {
    let (mut positions, mut bytes) = (positions.clone(), Vec::new());
    positions.optimize();
    positions.serialize_into(&mut bytes).expect("writing to a vector cannot fail");
    bytes
}
