//! Takes a conflicting group of several rows apart, so that each row is decided by itself.
//!
//! After `SET id = id + 1`, each row has a key that another has had, and all form one [group](super::groups). If the other
//! side updates one of them, only that row conflicts. The rows' outcomes must then be looked at together once more, since two
//! of them could have one key.

use std::collections::{BTreeMap, HashMap};

use super::combine::Choice;
use super::groups::LinkedRows;
use crate::sides::{Input, Side};

/// A group, or a part of one, and how it ends.
pub(super) struct GroupPart {
    pub(super) rows: LinkedRows,
    /// Whether `rows.base` shows the base state.
    pub(super) has_base: bool,
    /// `None` for a conflict.
    pub(super) choice: Option<Choice>,
    /// The side whose key the resulting row has.
    pub(super) key_side: Side,
    pub(super) reason: Reason,
}

/// Why a part ends as it does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    /// Only one side has changed the rows.
    OneChange,
    /// Both sides have changed the rows in the same way.
    Agreement,
    /// `COMBINE` has kept the changes of both.
    Combined,
    /// One side's change is discarded.
    Taken,
}

impl GroupPart {
    pub(super) fn give_to(&mut self, side: Side, reason: Reason) {
        (self.choice, self.key_side, self.reason) = (Some(Choice::Whole(side)), side, reason);
    }

    /// The key that the part's one row ends with, unless it conflicts or goes.
    fn key(&self) -> Option<u128> {
        self.choice.as_ref().and(self.rows[self.key_side].first()).map(|row| row.key)
    }
}

/// Whether each version has at most one row.
pub(super) fn is_single(group: &LinkedRows) -> bool {
    group.as_ref().into_array().iter().all(|rows| rows.len() <= 1)
}

/// The positions of the parts whose rows have one key.
#[derive(Default)]
struct PartsWithKey {
    /// The parts that only one side has.
    new: Vec<usize>,
    /// The parts that the same side lacks.
    old: Vec<usize>,
}

/// The group's rows, each in its three versions. A row that a side has inserted with the key of one that it has deleted
/// counts as that row, and two that the sides have inserted with one key count as one.
pub(super) fn split(group: LinkedRows) -> Vec<LinkedRows> {
    let mut by_identity = BTreeMap::<_, LinkedRows>::new();
    for (input, rows) in Input::ALL.into_iter().zip(group.into_array()) {
        rows.into_iter().for_each(|row| by_identity.entry(row.identity).or_default().at_mut(input).push(row));
    }
    let mut parts = Vec::from_iter(by_identity.into_values());
    for (side, anchor) in [(Side::Source, Input::Base), (Side::Target, Input::Base), (Side::Source, Input::TARGET)] {
        let mut by_key = HashMap::<_, PartsWithKey>::new();
        for (at, part) in parts.iter().enumerate() {
            match (&part[side][..], &part.at(anchor)[..]) {
                ([new], _) if part.base.is_empty() && part[side.other()].is_empty() => {
                    by_key.entry(new.key).or_default().new.push(at)
                }
                ([], [old]) if anchor == Input::Base || part.base.is_empty() => {
                    by_key.entry(old.key).or_default().old.push(at)
                }
                _ => {}
            }
        }
        for PartsWithKey { new, old } in by_key.into_values() {
            if let ([new], [old]) = (&new[..], &old[..]) {
                parts[*old][side] = std::mem::take(&mut parts[*new][side]);
            }
        }
    }
    parts.retain(|part| part.as_ref().into_array().iter().any(|rows| !rows.is_empty()));
    parts
}

/// Mends the outcomes of single rows that would share a key, although neither side has them so. If `taken` names a
/// side, that side gets all such rows, which may move further rows out of the way. Otherwise the rows become one
/// conflict.
pub(super) fn keep_keys_apart(parts: &mut Vec<GroupPart>, taken: Option<Side>) {
    let mut holders = BTreeMap::<_, Vec<_>>::new();
    parts
        .iter()
        .enumerate()
        .for_each(|(at, part)| part.key().into_iter().for_each(|key| holders.entry(key).or_default().push(at)));
    let mut waiting = Vec::from_iter(holders.keys().copied());
    while let Some(key) = waiting.pop() {
        let mut rivals = holders.remove(&key).unwrap_or_default();
        rivals.retain(|at| parts[*at].key() == Some(key));
        let has_all = |side: Side| rivals.iter().all(|at| parts[*at].rows[side].iter().any(|row| row.key == key));
        match taken {
            _ if Side::BOTH.into_iter().any(has_all) => {}
            Some(side) => {
                for &at in &rivals {
                    if parts[at].key_side != side {
                        parts[at].give_to(side, Reason::Taken);
                        if let Some(new) = parts[at].key().filter(|new| *new != key) {
                            holders.entry(new).or_default().push(at);
                            waiting.push(new);
                        }
                    }
                }
            }
            None => {
                let mut joined = LinkedRows::default();
                for &at in &rivals {
                    Input::ALL.into_iter().for_each(|input| joined.at_mut(input).append(parts[at].rows.at_mut(input)));
                }
                (parts[rivals[0]].rows, parts[rivals[0]].choice) = (joined, None);
            }
        }
        holders.insert(key, rivals);
    }
    parts.retain(|part| part.rows.as_ref().into_array().iter().any(|rows| !rows.is_empty()));
}
