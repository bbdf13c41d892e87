//! The terms in which a merge is asked for and answered.

use std::collections::BTreeMap;

use crate::Key;

/// What a merge does with something that the source changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Behavior {
    /// Combines it with the target's changes, unless they conflict.
    #[default]
    Normal,
    /// Conflicts if the target changed it too.
    Strict,
    /// Takes the source's version.
    Force,
    /// Keeps the target's version.
    Drop,
}

/// The behavior for each name.
#[derive(Clone, Debug, Default)]
pub struct Behaviors {
    /// For names that are not listed.
    pub default: Behavior,
    /// For single names.
    pub by_name: BTreeMap<Key, Behavior>,
}

/// A reason why a merge cannot land.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// The namespace, table or view.
    pub key: Key,
    /// What the two sides did to it.
    pub cause: String,
}

/// What happens to something that the source of a merge changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeAction {
    /// The target gets it.
    Create,
    /// The target loses it.
    Drop,
    /// The target takes the source's version.
    Take,
    /// The changes of both sides are combined.
    Combine,
    /// The target keeps its version, as a behavior asks.
    Skip,
    /// A newer coordinator has answered with an action that this version does not know.
    Unspecified,
}

/// What a merge does with one namespace, table or view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MergeStep {
    /// Its name afterwards, or the one that it had.
    pub key: Key,
    /// What happens to it.
    pub action: MergeAction,
    /// How many rows the target gains, and how many it loses.
    pub rows: (u64, u64),
}
