//! Finds a caller's rights in a commit that is named by its hash. The caller has the rights of every ref that holds the
//! commit, or has ever held it.
//!
//! Once a ref has held a commit, that stays true. So the cache of what was found is never invalidated.

use std::sync::Arc;

use tarn_error::Result;
use tarn_history::{Commit, Hash, History, Key, Ref};
use tarn_store::{Cache, CacheShare};

use crate::pattern::Pattern;
use crate::rights::RefGrant;
use crate::{Caller, Level, Rights};

/// Finds the refs that hold a commit. Clones share one cache.
#[derive(Clone)]
pub struct Holders {
    history: History,
    /// Each key is a pattern and a commit, and says that some ref which matches the pattern has held the commit.
    known: Cache<(String, Hash), ()>,
}

impl Holders {
    /// Makes a search over the refs of `history`.
    pub fn new(history: History) -> Self {
        Self { history, known: Cache::new(CacheShare::READABLE_COMMITS, |()| 0) }
    }

    /// Caches that a ref holds its commit, which the caller has just read there. A later call by hash then needs no
    /// search.
    pub fn note(&self, caller: &Caller, found: &Ref) {
        for pattern in caller.0.grants.iter().map(|grant| &grant.refs).filter(|pattern| !pattern.is_all()) {
            if matches(caller, pattern, found) {
                self.known.insert((pattern.text.clone(), found.hash), ());
            }
        }
    }

    /// The caller's rights in a commit, or a denial if there are none.
    pub async fn enter(&self, caller: &Caller, commit: Hash) -> Result<Rights> {
        let rights = self.rights(caller, commit, None).await?;
        match rights.allows_some(Level::Read) {
            true => Ok(rights),
            false => Err(caller.deny(format_args!("has no read grant on a ref that holds the commit {commit}"))),
        }
    }

    /// Like [`Self::enter`], but quicker, since it looks only at the grants that bear on `key`.
    pub async fn enter_for(&self, caller: &Caller, commit: Hash, key: &Key) -> Result<Rights> {
        let rights = self.rights(caller, commit, Some(key)).await?;
        if rights.shows(key) {
            Ok(rights)
        } else {
            Err(caller.lacks(Level::Read, key, format_args!("the commit {commit}")))
        }
    }

    /// Proving that a grant does not apply means searching the history of all its refs. So a grant that could add
    /// nothing to the rights found so far is skipped.
    async fn rights(&self, caller: &Caller, commit: Hash, only: Option<&Key>) -> Result<Rights> {
        let is_known =
            |pattern: &Pattern| pattern.is_all() || self.known.get(&(pattern.text.clone(), commit)).is_some();
        let grants = caller.0.grants.iter().filter(|grant| only.is_none_or(|key| grant.rights.shows(key)));
        let (known, mut undecided): (Vec<_>, Vec<_>) = grants.partition(|grant| is_known(&grant.refs));
        let mut rights = Rights::from_grants(known);
        for source in [Heads::Live, Heads::Transactions, Heads::Former] {
            undecided.retain(|grant| !rights.covers(&grant.rights));
            if undecided.is_empty() || only.is_some_and(|key| rights.allows(Level::Read, key)) {
                break;
            }
            let (refs, wanted) = (self.heads(source).await?, self.history.named_commit(commit).await?);
            for RefGrant { refs: pattern, rights: more } in &undecided {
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
            Heads::Transactions => refs.transactions().await?,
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

/// The refs that are searched, in this order.
#[derive(Clone, Copy)]
enum Heads {
    Live,
    Transactions,
    /// The refs that were dropped or assigned, as they were last.
    Former,
}

fn matches(caller: &Caller, pattern: &Pattern, found: &Ref) -> bool {
    caller.governing_ref(&found.name).is_some_and(|name| pattern.matches(name))
}
