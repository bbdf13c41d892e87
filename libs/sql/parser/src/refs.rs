//! The syntax tree of statements about branches and tags.

use std::time::Duration;

use crate::Name;

/// A statement about branches and tags. A ref that is left out is the connection's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RefStatement {
    /// `CREATE BRANCH|TAG`
    Create { kind: RefKind, name: String, if_not_exists: bool, from: Revision, lifetime: Option<Duration> },
    /// `DROP BRANCH|TAG`
    Drop { kind: RefKind, name: String, if_exists: bool },
    /// `USE BRANCH|TAG|REFERENCE`
    Use { kind: Option<RefKind>, target: Revision },
    /// `LIST REFERENCES`
    List,
    /// `SHOW REFERENCE`
    Show { name: Option<String> },
    /// `SHOW LOG`
    Log { of: Revision, table: Option<Name>, limit: Option<usize> },
    /// `SHOW CHECKS`
    ShowChecks { of: Revision },
    /// `RUN CHECKS`
    RunChecks { of: Revision },
    /// `ASSIGN BRANCH|TAG`
    Assign { kind: RefKind, name: Option<String>, to: Revision },
    /// `MERGE BRANCH`
    Merge(Merge),
    /// `SHOW DIFF`
    Diff { from: Revision, to: Revision },
    /// `REVERT COMMIT`, or `CHERRY PICK COMMIT`
    Replay { commit: String, undo: bool, terms: MergeClauses },
    /// `RESTORE TABLE`
    Restore { table: Name, to: Revision },
}

/// `MERGE BRANCH`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Merge {
    /// Whether to check only.
    pub dry_run: bool,
    /// What is merged.
    pub source: Revision,
    /// The branch that is merged into. `None` stands for `main`.
    pub target: Option<String>,
    /// The behavior for the names that `behaviors` does not list.
    pub behavior: MergeBehavior,
    /// The behaviors for single tables.
    pub behaviors: Vec<(Name, MergeBehavior)>,
    /// The clauses that end the statement.
    pub terms: MergeClauses,
}

/// The clauses that may end a merge, a cherry-pick or a revert.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MergeClauses {
    /// Each `ON CONFLICT`.
    pub on_conflict: Vec<OnConflict>,
    /// The names after `SKIP CHECK`. Only a merge has any.
    pub skipped_checks: Vec<Name>,
    /// The text after `MESSAGE`.
    pub message: Option<String>,
}

/// `ON CONFLICT [IN table, ...] how`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OnConflict {
    /// The tables that the clause is for. An empty list stands for all tables that no other clause names.
    pub tables: Vec<Name>,
    /// What becomes of their conflicting rows.
    pub resolution: Resolution,
}

/// What becomes of a row that the two sides have changed in different ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    /// `TAKE SOURCE`
    TakeSource,
    /// `TAKE TARGET`
    TakeTarget,
    /// `COMBINE`
    Combine,
    /// `COMBINE ELSE TAKE SOURCE`
    CombineElseTakeSource,
    /// `COMBINE ELSE TAKE TARGET`
    CombineElseTakeTarget,
}

/// What a merge does with a table that the source changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeBehavior {
    /// `NORMAL`
    Normal,
    /// `STRICT`
    Strict,
    /// `FORCE`
    Force,
    /// `DROP`
    Drop,
}

/// `BRANCH` or `TAG`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefKind {
    /// `BRANCH`
    Branch,
    /// `TAG`
    Tag,
}

/// A ref, now or at some point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Revision {
    /// The ref's name. `None` stands for the connection's ref.
    pub name: Option<String>,
    /// The point in the ref's history. `None` stands for its head.
    pub at: Option<At>,
}

/// A point in a ref's history, as text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum At {
    /// A commit's hash, or its first digits. `~2` after it goes two first parents back, and `~2` alone starts from the
    /// head.
    Commit(String),
    /// A time.
    Timestamp(String),
}

impl At {
    /// Tells a hash from a time, which always has a character that is no hexadecimal digit.
    pub fn infer(text: String) -> Self {
        let hash = text.split('~').next().unwrap_or_default();
        if hash.chars().all(|c| c.is_ascii_hexdigit()) { Self::Commit(text) } else { Self::Timestamp(text) }
    }
}

impl Revision {
    /// A ref at a point. Without one, the name may end in steps back from the head, as `main~2` does.
    pub fn new(name: Option<String>, at: Option<At>) -> Self {
        match name.as_ref().and_then(|name| name.split_once('~')).filter(|_| at.is_none()) {
            Some((name, steps)) => {
                Self { name: (!name.is_empty()).then(|| name.to_owned()), at: Some(At::Commit(format!("~{steps}"))) }
            }
            None => Self { name, at },
        }
    }

    /// Splits `name`, `name@ref`, `name#point` or `name@ref#point`.
    pub fn split_from(text: &str) -> (&str, Self) {
        let (rest, at) = text.split_once('#').map_or((text, None), |(rest, at)| (rest, Some(At::infer(at.to_owned()))));
        let (name, reference) = rest.split_once('@').map_or((rest, None), |(name, r)| (name, Some(r.to_owned())));
        (name, Self::new(reference, at))
    }
}
