//! The grants that hold in a commit which is named by its hash: those of every ref that holds it or has held it.
//!
//! A ref never stops having held a commit, so what is found once is cached for good.

use std::sync::Arc;

use moka::sync::Cache;
use tarn_error::Result;
use tarn_history::{Commit, Hash, History, Key, Ref};

use crate::pattern::Pattern;
use crate::{Caller, Level, Rights};

const MAX_KNOWN: u64 = 100_000;

/// Finds the refs that hold a commit. Clones share what they know.
#[derive(Clone)]
pub struct Holders {
    history: History,
    /// The patterns that are known to match a holder of a commit.
    known: Cache<(String, Hash), ()>,
}

impl Holders {
    /// For the refs of `history`.
    pub fn new(history: History) -> Self {
        Self { history, known: Cache::new(MAX_KNOWN) }
    }

    /// Saves the search for a commit that the caller has just found on a ref.
    pub fn note(&self, caller: &Caller, found: &Ref) {
        for (pattern, _) in caller.0.grants.iter().filter(|(pattern, _)| !pattern.is_all()) {
            if matches(caller, pattern, found) {
                self.known.insert((pattern.text.clone(), found.hash), ());
            }
        }
    }

    /// The caller's rights in a commit. It is a denial if they have none.
    pub async fn enter(&self, caller: &Caller, commit: Hash) -> Result<Rights> {
        let rights = self.rights(caller, commit, None).await?;
        match rights.allows_some(Level::Read) {
            true => Ok(rights),
            false => Err(caller.deny(format_args!("has no read grant on a ref that holds the commit {commit}"))),
        }
    }

    /// The same as far as one name goes, which is quicker.
    pub async fn enter_for(&self, caller: &Caller, commit: Hash, key: &Key) -> Result<Rights> {
        let rights = self.rights(caller, commit, Some(key)).await?;
        if rights.shows(key) {
            Ok(rights)
        } else {
            Err(caller.lacks(Level::Read, key, format_args!("the commit {commit}")))
        }
    }

    /// A grant that does not hold is the slow one to settle, so none is looked into that could add nothing.
    async fn rights(&self, caller: &Caller, commit: Hash, only: Option<&Key>) -> Result<Rights> {
        let is_known =
            |pattern: &Pattern| pattern.is_all() || self.known.get(&(pattern.text.clone(), commit)).is_some();
        let grants = caller.0.grants.iter().filter(|(_, rights)| only.is_none_or(|key| rights.shows(key)));
        let (known, mut open): (Vec<_>, Vec<_>) = grants.partition(|(pattern, _)| is_known(pattern));
        let mut rights = Rights(known.into_iter().flat_map(|(_, rights)| rights.0.iter().cloned()).collect());
        for source in [Heads::Live, Heads::Hidden, Heads::Former] {
            open.retain(|(_, more)| !rights.covers(more));
            if open.is_empty() || only.is_some_and(|key| rights.allows(Level::Read, key)) {
                break;
            }
            let (refs, wanted) = (self.heads(source).await?, self.history.named_commit(commit).await?);
            for (pattern, more) in &open {
                let heads =
                    Vec::from_iter(refs.iter().filter(|head| matches(caller, pattern, head)).map(|head| head.hash));
                if !rights.covers(more) && self.any_reaches(&heads, &wanted).await? {
                    self.known.insert((pattern.text.clone(), commit), ());
                    rights.0.extend(more.0.iter().cloned());
                }
            }
        }
        Ok(rights)
    }

    async fn heads(&self, source: Heads) -> Result<Vec<Ref>> {
        let refs = self.history.refs();
        Ok(match source {
            Heads::Live => refs.all().await?,
            Heads::Hidden => refs.transactions().await?,
            Heads::Former => refs.all_former().await?.into_iter().map(|head| head.found).collect(),
        })
    }

    async fn any_reaches(&self, hashes: &[Hash], wanted: &Arc<Commit>) -> Result<bool> {
        if hashes.contains(&wanted.hash) {
            return Ok(true);
        }
        let mut heads = Vec::new();
        for hash in hashes {
            heads.push(self.history.commit(*hash).await?);
        }
        self.history.reaches(&heads, wanted).await
    }
}

#[derive(Clone, Copy)]
enum Heads {
    Live,
    Hidden,
    Former,
}

fn matches(caller: &Caller, pattern: &Pattern, found: &Ref) -> bool {
    caller.subject(&found.name).is_some_and(|name| pattern.matches(name))
}
