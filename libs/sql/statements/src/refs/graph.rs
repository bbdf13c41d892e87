//! The commit graph. Unlike a log, it follows all parents, and has a commit once however many refs reach it.

use std::collections::{BTreeSet, BinaryHeap, HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use tarn_history::Hash;
pub use tarn_records::lake::v1::Commit;
use tarn_rpc::LakeClient;

use crate::{Error, Result, Runner};

const LOADS_AT_ONCE: usize = 16;
/// How many first parents are loaded along with a commit.
const READ_AHEAD: usize = 50;

/// The newest part of a history.
pub struct Graph {
    /// The commits, newest first.
    pub commits: Vec<Commit>,
    /// The heads of the rest.
    pub rest: Vec<String>,
}

impl Runner {
    /// The newest `limit` commits that these hashes reach.
    pub async fn graph(&self, heads: &[String], limit: usize) -> Result<Graph> {
        let (mut walk, mut commits) = (Walk::start(&self.lake, heads).await?, Vec::new());
        while commits.len() < limit
            && let Some(commit) = walk.step().await?
        {
            commits.push(commit);
        }
        Ok(Graph { commits, rest: walk.waiting.into_iter().map(|(_, hash)| hash).collect() })
    }

    /// The hash of the newest commit that both of these reach.
    pub async fn fork_point(&self, heads: &[String; 2]) -> Result<String> {
        let mut reached = heads.clone().map(|head| HashSet::from([head]));
        let mut walk = Walk::start(&self.lake, heads).await?;
        while let Some(Commit { hash, parents, .. }) = walk.step().await? {
            if reached.iter().all(|side| side.contains(&hash)) {
                return Ok(hash);
            }
            for side in &mut reached {
                if side.remove(&hash) {
                    side.extend(parents.iter().cloned());
                }
            }
        }
        Err(Error::not_found(format!("{} and {} have no commit in common", heads[0], heads[1])))
    }
}

/// Goes from new to old. A commit is later than its parents, so it comes after all its children.
struct Walk<'a> {
    lake: &'a LakeClient,
    loaded: HashMap<String, Commit>,
    seen: BTreeSet<String>,
    /// The time and hash of each commit that has been seen and not yet given.
    waiting: BinaryHeap<(i64, String)>,
}

impl<'a> Walk<'a> {
    async fn start(lake: &'a LakeClient, heads: &[String]) -> Result<Self> {
        let seen = BTreeSet::from_iter(heads.iter().cloned());
        let loads = Vec::from_iter(seen.iter().map(|head| first_parents(lake, head, 1)));
        let loaded = stream::iter(loads).buffered(LOADS_AT_ONCE).try_concat().await?;
        let waiting = loaded.values().map(|head| (head.time_micros, head.hash.clone())).collect();
        Ok(Self { lake, loaded, seen, waiting })
    }

    async fn step(&mut self) -> Result<Option<Commit>> {
        let Some(commit) = self.waiting.pop().and_then(|(_, hash)| self.loaded.remove(&hash)) else { return Ok(None) };
        for parent in &commit.parents {
            if !self.seen.insert(parent.clone()) {
                continue;
            }
            if !self.loaded.contains_key(parent) {
                self.loaded.extend(first_parents(self.lake, parent, READ_AHEAD).await?);
            }
            let found = self.loaded.get(parent).ok_or_else(|| Error::not_found(format!("there is no commit {parent}")));
            self.waiting.push((found?.time_micros, parent.clone()));
        }
        Ok(Some(commit))
    }
}

async fn first_parents(lake: &LakeClient, head: &str, limit: usize) -> Result<HashMap<String, Commit>> {
    let log = lake.log(head.parse::<Hash>()?, limit).await?;
    Ok(log.into_iter().map(|commit| (commit.hash.clone(), commit)).collect())
}
