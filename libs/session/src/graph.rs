//! The commit graph. Unlike a log, it follows all parents, and has a commit once however many refs reach it.

use std::collections::{BTreeSet, BinaryHeap, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use tarn_history::Hash;
pub use tarn_proto::lake::v1::Commit;

use crate::{Error, Result, Runner};

const LOADS_AT_ONCE: usize = 16;

/// The newest part of a history.
pub struct Graph {
    /// The commits, newest first. A commit is later than its parents, so it comes before them.
    pub commits: Vec<Commit>,
    /// The heads of the rest.
    pub rest: Vec<String>,
}

impl Runner {
    /// The newest `limit` commits that these hashes reach.
    pub async fn graph(&self, heads: &[String], limit: usize) -> Result<Graph> {
        let mut seen = BTreeSet::from_iter(heads.iter().cloned());
        let loads = Vec::from_iter(seen.iter().map(|head| self.first_parents(head, 1)));
        let mut loaded = stream::iter(loads).buffered(LOADS_AT_ONCE).try_concat().await?;
        let mut waiting = BinaryHeap::from_iter(loaded.values().map(|head| (head.time_micros, head.hash.clone())));
        let mut commits = Vec::new();
        while commits.len() < limit
            && let Some(commit) = waiting.pop().and_then(|(_, hash)| loaded.remove(&hash))
        {
            for parent in commit.parents.iter().filter(|parent| seen.insert(String::clone(parent))) {
                if !loaded.contains_key(parent) {
                    loaded.extend(self.first_parents(parent, limit - commits.len()).await?);
                }
                let found = loaded.get(parent).ok_or_else(|| Error::not_found(format!("there is no commit {parent}")));
                waiting.push((found?.time_micros, parent.clone()));
            }
            commits.push(commit);
        }
        Ok(Graph { commits, rest: waiting.into_iter().map(|(_, hash)| hash).collect() })
    }

    async fn first_parents(&self, head: &str, limit: usize) -> Result<HashMap<String, Commit>> {
        let log = self.lake.log(head.parse::<Hash>()?, limit).await?;
        Ok(log.into_iter().map(|commit| (commit.hash.clone(), commit)).collect())
    }
}
