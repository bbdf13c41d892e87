//! What each commit should hold, worked out from sets of values. It knows nothing of files.

use std::collections::{BTreeMap, BTreeSet};

use tarn_history::Hash;

/// An update keeps the key and takes a new version.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Row {
    pub(crate) key: i64,
    pub(crate) version: i64,
}

impl std::fmt::Debug for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}v{}", self.key, self.version)
    }
}

/// Something that the table with this number has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fact {
    Row(usize, Row),
    Column(usize, String),
}

pub(crate) type Facts = BTreeSet<Fact>;

/// What a request asked for.
#[derive(Clone, Debug)]
pub(crate) enum Effect {
    /// A statement or a transaction. All that it removes must still be there.
    Write {
        removed: Facts,
        added: Facts,
    },
    Merge(Hash),
    Replay {
        commit: Hash,
        undo: bool,
    },
    Restore {
        commit: Hash,
        table: usize,
    },
}

/// What must be there, and what may be there or not.
#[derive(Default)]
pub(crate) struct Expected {
    pub(crate) facts: Facts,
    pub(crate) open: Facts,
}

/// The parents and the content of each commit.
#[derive(Default)]
pub(crate) struct Model(pub(crate) BTreeMap<Hash, (Vec<Hash>, Facts)>);

impl Model {
    pub(crate) fn facts(&self, commit: Hash) -> &Facts {
        &self.0[&commit].1
    }

    /// The commits themselves are among them.
    pub(crate) fn ancestors(&self, commits: &[Hash]) -> BTreeSet<Hash> {
        let (mut found, mut waiting) = (BTreeSet::new(), commits.to_vec());
        while let Some(next) = waiting.pop() {
            if found.insert(next) {
                waiting.extend(&self.0[&next].0);
            }
        }
        found
    }

    /// The result of `effects` on top of `head`.
    pub(crate) fn after(&self, head: Hash, effects: &[&Effect]) -> Result<Expected, String> {
        let mut facts = self.facts(head).clone();
        for effect in effects {
            facts = match effect {
                Effect::Write { removed, .. } if !removed.is_subset(&facts) => {
                    return Err(format!("it replaced {:?}, which was gone", removed - &facts));
                }
                Effect::Write { removed, added } => &(&facts - removed) | added,
                Effect::Merge(source) => return Ok(self.merge(&[*source], &[head])),
                Effect::Replay { commit, undo } => {
                    let (before, after) = (self.facts(self.0[commit].0[0]), self.facts(*commit));
                    let (from, to) = if *undo { (after, before) } else { (before, after) };
                    &(&facts - &(from - to)) | &(to - from)
                }
                Effect::Restore { commit, table } => {
                    let is_its =
                        |fact: &&Fact| matches!(fact, Fact::Row(own, _) | Fact::Column(own, _) if own == table);
                    facts
                        .iter()
                        .filter(|fact| !is_its(fact))
                        .chain(self.facts(*commit).iter().filter(is_its))
                        .cloned()
                        .collect()
                }
            };
        }
        Ok(Expected { facts, open: Facts::new() })
    }

    /// Several commits stand for their merge.
    fn state(&self, commits: &[Hash]) -> Expected {
        match commits {
            [only] => Expected { facts: self.facts(*only).clone(), open: Facts::new() },
            _ => self.merge(&commits[..1], &commits[1..]),
        }
    }

    fn merge(&self, source: &[Hash], target: &[Hash]) -> Expected {
        let histories = [self.ancestors(source), self.ancestors(target)];
        let common = &histories[0] & &histories[1];
        let older: BTreeSet<_> = common.iter().flat_map(|commit| self.0[commit].0.clone()).collect();
        let (base, sides) = (self.state(&Vec::from_iter(&common - &older)), [self.state(source), self.state(target)]);
        let mut result = Expected { facts: &sides[0].facts & &sides[1].facts, open: &sides[0].open | &sides[1].open };
        for fact in &sides[0].facts ^ &sides[1].facts {
            let holder = usize::from(sides[1].facts.contains(&fact));
            let [(held_gains, held_losses), (gains, losses)] =
                [holder, 1 - holder].map(|side| self.moves(&fact, &(&histories[side] - &common)));
            // What both sides brought in counts as part of the base, if one of them then took it away for good.
            let is_final = |loss: &Hash| !self.ancestors(&gains).contains(loss);
            let is_deleted = base.facts.contains(&fact) || (!gains.is_empty() && losses.iter().any(is_final));
            // If it went on one side and came back on the other, no order of events is the true one.
            let came_back = !held_losses.is_empty() || (!held_gains.is_empty() && base.facts.contains(&fact));
            // For definitions a merge need only look at the outcome, so a column that was picked and undone may stay.
            let is_undone_pick = matches!(fact, Fact::Column(..)) && is_deleted && !base.facts.contains(&fact);
            if base.open.contains(&fact) || is_undone_pick || (is_deleted && came_back) {
                result.open.insert(fact);
            } else if !is_deleted {
                result.facts.insert(fact);
            }
        }
        result
    }

    /// The commits, merges aside, that brought a fact, and those that took it away.
    fn moves(&self, fact: &Fact, commits: &BTreeSet<Hash>) -> (Vec<Hash>, Vec<Hash>) {
        let has = |commit: Hash| self.facts(commit).contains(fact);
        let moves = |commit: &Hash| matches!(self.0[commit].0[..], [parent] if has(parent) != has(*commit));
        commits.iter().copied().filter(moves).partition(|commit| has(*commit))
    }
}
