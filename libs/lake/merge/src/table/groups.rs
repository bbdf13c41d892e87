//! Gathers the rows that must be decided together.
//!
//! Without a key, a *group* is one row in its three versions. With a key, it is also every other changed row that has one
//! of that row's keys in some version. Say the source deletes the row with the key 1 and inserts another with that key,
//! while the target updates the first. Deciding the first row alone could leave the key twice, so both form one group.

use std::collections::{BTreeMap, HashMap, HashSet};

use tarn_error::Result;
use tarn_format::NestedFieldRef;
use tarn_table::{Origin, RowSet};

use super::files::MergeFiles;
use crate::conflict::conflict;
use crate::sides::{Input, ThreeVersions};
use crate::values::{HashedRow, MAX_ROWS_IN_MEMORY, RowHasher};

/// How many contested rows are grouped at once.
const SLICE_ROWS: usize = 1 << 19;
/// Keys can form a chain, as after `SET id = id + 1`. A chain that is longer than this is not followed link by link.
const MAX_LINKS: usize = 3;

/// Rows that are decided together, as each version has them.
pub(super) type LinkedRows = ThreeVersions<Vec<HashedRow>>;

/// Gives the groups a slice at a time, so that memory does not grow with their number.
pub(super) struct Grouper<'a> {
    files: &'a MergeFiles,
    /// The identities of the contested rows that are in no group yet.
    waiting: RowSet,
    /// The identities of the rows that a key can draw into a group, and that are in none yet.
    keyed: RowSet,
    keys: RowHasher,
    keys_and_values: RowHasher,
}

impl<'a> Grouper<'a> {
    /// Each group will have one of the `contested` rows. `keyed` are those that `key` ties together.
    pub(super) fn new(
        files: &'a MergeFiles,
        contested: RowSet,
        key: Vec<NestedFieldRef>,
        keyed: RowSet,
        columns: Vec<NestedFieldRef>,
    ) -> Self {
        let (keys, keys_and_values) = (RowHasher::new(key.clone(), Vec::new()), RowHasher::new(key, columns));
        Self { files, waiting: contested, keyed, keys, keys_and_values }
    }

    /// The next groups, in the order of their identities.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<LinkedRows>>> {
        let slice = RowSet::from_iter(self.waiting.rows().take(SLICE_ROWS));
        if slice.is_empty() {
            return Ok(None);
        }
        let mut rows = LinkedRows::default();
        let keep = |input: Input, row| rows.at_mut(input).push(row);
        self.each_row(&self.keys_and_values, &self.with_rows_sharing_keys(&slice).await?, keep).await?;
        let mut groups = self.connected(rows);
        groups.retain(|group| identities(group).any(|row| self.waiting.contains(row)));
        let done = RowSet::from_iter(groups.iter().flat_map(identities)).or(&slice);
        (self.waiting, self.keyed) = (self.waiting.without(&done), self.keyed.without(&done));
        Ok(Some(groups))
    }

    /// `rows`, and at least all others that a chain of equal keys leads to.
    async fn with_rows_sharing_keys(&self, rows: &RowSet) -> Result<RowSet> {
        let (mut reached, mut newest) = (rows.clone(), rows.and(&self.keyed));
        for _ in 0..MAX_LINKS {
            let others = self.keyed.without(&reached);
            if newest.is_empty() || others.is_empty() {
                return Ok(reached);
            }
            let (mut keys, mut found) = (HashSet::new(), RowSet::default());
            self.each_row(&self.keys, &newest, |_, row| keys.extend([row.key])).await?;
            let find = |_, row: HashedRow| {
                if keys.contains(&row.key) {
                    found.insert(row.identity);
                }
            };
            self.each_row(&self.keys, &others, find).await?;
            reached.extend(&found);
            newest = found;
        }
        match self.keyed.len() {
            _ if newest.is_empty() => Ok(reached),
            ..=MAX_ROWS_IN_MEMORY => Ok(reached.or(&self.keyed)),
            _ => conflict("both sides changed some rows, and one has moved the keys of too many rows to match those"),
        }
    }

    async fn each_row(&self, hasher: &RowHasher, rows: &RowSet, mut take: impl FnMut(Input, HashedRow)) -> Result<()> {
        let selections = self.files.select_rows(rows);
        for input in Input::ALL {
            for selection in selections.at(input) {
                hasher.each_row(selection, |row| take(input, row)).await?;
            }
        }
        Ok(())
    }

    /// Sorts rows into groups by their identities and keys.
    fn connected(&self, rows: LinkedRows) -> Vec<LinkedRows> {
        let (mut sets, mut by_key) = (DisjointSets::default(), HashMap::new());
        for row in rows.as_ref().into_array().into_iter().flatten().filter(|row| self.keyed.contains(row.identity)) {
            sets.union(*by_key.entry(row.key).or_insert(row.identity), row.identity);
        }
        let mut groups = BTreeMap::<_, LinkedRows>::new();
        for (input, rows) in Input::ALL.into_iter().zip(rows.into_array()) {
            rows.into_iter().for_each(|row| groups.entry(sets.find(row.identity)).or_default().at_mut(input).push(row));
        }
        groups.into_values().collect()
    }
}

/// The identities of a group's rows. An identity may come several times.
pub(super) fn identities(group: &LinkedRows) -> impl Iterator<Item = Origin> {
    group.as_ref().into_array().into_iter().flatten().map(|row| row.identity)
}

/// Disjoint sets of identities, each of which is known by its least member. An identity without a parent leads its own
/// set.
#[derive(Default)]
struct DisjointSets {
    parents: HashMap<Origin, Origin>,
}

impl DisjointSets {
    fn find(&mut self, mut row: Origin) -> Origin {
        while let Some(&next) = self.parents.get(&row) {
            // Each walk halves the path, which keeps later ones short.
            let after_next = self.parents.get(&next).copied().unwrap_or(next);
            self.parents.insert(row, after_next);
            row = after_next;
        }
        row
    }

    fn union(&mut self, first: Origin, second: Origin) {
        let (first, second) = (self.find(first), self.find(second));
        if first != second {
            self.parents.insert(first.max(second), first.min(second));
        }
    }
}
