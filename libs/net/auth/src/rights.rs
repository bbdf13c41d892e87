//! What one caller may do with the names of one ref or commit.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use tarn_history::{Commit, Content, Entry, Key};

const HIDDEN_MESSAGE: &str = "(hidden, since it changes what you may not read)";

/// What a grant allows. Each includes those before it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// To read rows, definitions and history.
    Read,
    /// To commit and merge, and to make refs.
    Write,
    /// To use outside files, and to look after protected refs.
    Admin,
}

/// Some namespaces, each with a level. `None` stands for all of them.
#[derive(Clone, Debug, Default)]
pub struct Rights(pub(crate) Vec<(Level, Option<Key>)>);

impl Rights {
    /// Whether a name may be used at this level.
    pub fn allows(&self, level: Level, key: &Key) -> bool {
        self.at(level).any(|namespace| namespace.is_none_or(|namespace| key.is_within(namespace)))
    }

    /// Whether every name may.
    pub fn allows_all(&self, level: Level) -> bool {
        self.at(level).any(|namespace| namespace.is_none())
    }

    /// Whether any name may.
    pub fn allows_some(&self, level: Level) -> bool {
        self.at(level).next().is_some()
    }

    /// Whether a name may be read, or lies on the way to one that may.
    pub fn shows(&self, key: &Key) -> bool {
        self.allows(Level::Read, key) || self.at(Level::Read).flatten().any(|namespace| namespace.is_within(key))
    }

    /// As much of an entry as may be read. Of a namespace on the way to another, that is its name.
    pub fn shown(&self, entry: Entry) -> Option<Entry> {
        match entry.content {
            _ if self.allows(Level::Read, &entry.key) => Some(entry),
            Content::Namespace(_) if self.shows(&entry.key) => {
                Some(Entry { content: Content::Namespace(Default::default()), ..entry })
            }
            _ => None,
        }
    }

    /// A commit as a log may show it. Its message and properties may name what it changed.
    pub fn shown_commit(&self, commit: Arc<Commit>) -> Arc<Commit> {
        match commit.changes.iter().all(|change| self.allows(Level::Read, &change.key)) {
            true => commit,
            false => Arc::new(commit.reworded(HIDDEN_MESSAGE)),
        }
    }

    /// Whether these let all be read that `other` does.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.first_uncovered(other).is_none()
    }

    /// The first namespace that `other` lets be read and these do not, as a grant spells it.
    pub(crate) fn first_uncovered(&self, other: &Self) -> Option<String> {
        let is_covered = |namespace: &Option<&Key>| match namespace {
            Some(key) => self.allows(Level::Read, key),
            None => self.allows_all(Level::Read),
        };
        other
            .at(Level::Read)
            .find(|namespace| !is_covered(namespace))
            .map(|namespace| namespace.map_or("*".to_owned(), Key::to_string))
    }

    fn at(&self, level: Level) -> impl Iterator<Item = Option<&Key>> {
        self.0.iter().filter(move |(own, _)| *own >= level).map(|(_, namespace)| namespace.as_ref())
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        })
    }
}
