//! Walks of the commit graph.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringBitmap;
use tarn_error::Result;

use crate::{Commit, Hash, History};

const LEFT: u8 = 1;
const RIGHT: u8 = 2;
/// An ancestor of a common ancestor, which cannot be a best one.
const STALE: u8 = 4;

/// Commits that wait to be visited, with the sides that reach them. The last has the highest
/// generation, so a commit is visited after all its descendants and its marks are final.
type Frontier = BTreeMap<(u64, Hash), (Arc<Commit>, u8)>;

fn mark(frontier: &mut Frontier, commit: Arc<Commit>, marks: u8) {
    frontier.entry((commit.generation, commit.hash)).or_insert((commit, 0)).1 |= marks;
}

impl Commit {
    /// The commits to visit next. None that waits can reach what lies above its own generation, `floor`, so a stretch
    /// without merges up there is passed in one step.
    fn steps_down_to(&self, floor: u64) -> Vec<Hash> {
        let skip = self.skip.filter(|skip| !skip.passes_merge && skip.generation >= floor);
        skip.map_or(self.parents.clone(), |skip| vec![skip.hash])
    }
}

impl History {
    /// Lists `head` and its first parents, newest first, up to `limit` commits.
    pub async fn log(&self, head: Arc<Commit>, limit: usize) -> Result<Vec<Arc<Commit>>> {
        let mut log = vec![head];
        while log.len() < limit
            && let Some(parent) = log.last().and_then(|commit| commit.parents.first().copied())
        {
            log.push(self.commit(parent).await?);
        }
        Ok(log)
    }

    /// Finds the commit that applied a request, among the first parents of `head` that are newer than `since`.
    pub async fn find_request(&self, head: Hash, since: &Commit, request_id: &str) -> Result<Option<Hash>> {
        let mut commit = self.commit(head).await?;
        while commit.depth > since.depth
            && let Some(&parent) = commit.parents.first()
        {
            if commit.request_ids.iter().any(|id| id == request_id) {
                return Ok(Some(commit.hash));
            }
            commit = self.commit(parent).await?;
        }
        Ok(None)
    }

    /// The newest of `commit` and its first parents that was made by `time_micros`.
    pub async fn newest_by(&self, mut commit: Arc<Commit>, time_micros: i64) -> Result<Option<Arc<Commit>>> {
        while commit.time_micros > time_micros {
            let skip = commit.skip.filter(|skip| skip.time_micros > time_micros);
            let Some(next) = skip.map(|skip| skip.hash).or(commit.parents.first().copied()) else {
                return Ok(None);
            };
            commit = self.commit(next).await?;
        }
        Ok(Some(commit))
    }

    /// The first parent of `commit` at a depth. That of depth 0 is the lake's first commit.
    pub async fn at_depth(&self, mut commit: Arc<Commit>, depth: u64) -> Result<Arc<Commit>> {
        while commit.depth > depth {
            let skip = commit.skip.filter(|skip| skip.depth >= depth).map(|skip| skip.hash);
            let Some(next) = skip.or(commit.parents.first().copied()) else { break };
            commit = self.commit(next).await?;
        }
        Ok(commit)
    }

    /// The best common ancestors of two sets of commits: those that are no ancestor of another.
    pub async fn merge_bases(&self, left: &[Arc<Commit>], right: &[Arc<Commit>]) -> Result<Vec<Arc<Commit>>> {
        let mut frontier = Frontier::new();
        for (commits, side) in [(left, LEFT), (right, RIGHT)] {
            commits.iter().for_each(|commit| mark(&mut frontier, commit.clone(), side));
        }
        let mut bases = Vec::new();
        let is_open = |frontier: &Frontier, side| frontier.values().any(|(_, marks)| marks & (side | STALE) == side);
        while is_open(&frontier, LEFT)
            && is_open(&frontier, RIGHT)
            && let Some((_, (commit, mut marks))) = frontier.pop_last()
        {
            if marks == LEFT | RIGHT {
                bases.push(commit.clone());
                marks |= STALE;
            }
            let floor = frontier.last_key_value().map_or(0, |((generation, _), _)| *generation);
            for next in commit.steps_down_to(floor) {
                mark(&mut frontier, self.commit(next).await?, marks);
            }
        }
        Ok(bases)
    }

    /// All commits that may be a best common ancestor of two of `heads`, or of two such ancestors. Each comes with
    /// the positions of the heads that reach it.
    pub async fn forks(&self, heads: &[Arc<Commit>]) -> Result<Vec<(Arc<Commit>, RoaringBitmap)>> {
        // With each commit: who reaches it, and the most that reach one of its children.
        let mut frontier = BTreeMap::<_, (Arc<Commit>, RoaringBitmap, u64)>::new();
        let mut next_mark = 0;
        for head in heads {
            let entry = frontier.entry((head.generation, head.hash)).or_insert((head.clone(), RoaringBitmap::new(), 0));
            entry.1.insert(next_mark);
            next_mark += 1;
        }
        let (all_heads, mut forks) = (RoaringBitmap::from_iter(0..next_mark), Vec::new());
        while let Some((_, (commit, mut marks, widest_child))) = frontier.pop_last() {
            if widest_child > 0 && marks.len() > widest_child {
                forks.push((commit.clone(), &marks & &all_heads));
                marks.insert(next_mark);
                next_mark += 1;
            }
            let Some(((floor, _), _)) = frontier.last_key_value() else { break };
            for next in commit.steps_down_to(*floor) {
                let next = self.commit(next).await?;
                let entry = frontier.entry((next.generation, next.hash)).or_insert((next, RoaringBitmap::new(), 0));
                entry.1 |= &marks;
                entry.2 = entry.2.max(marks.len());
            }
        }
        Ok(forks)
    }

    /// The commits that `head` holds and `base` does not, parents before their children.
    pub async fn since(&self, base: &[Arc<Commit>], head: &Arc<Commit>) -> Result<Vec<Arc<Commit>>> {
        let (mut frontier, mut found) = (Frontier::new(), Vec::new());
        mark(&mut frontier, head.clone(), LEFT);
        base.iter().for_each(|commit| mark(&mut frontier, commit.clone(), STALE));
        while frontier.values().any(|(_, marks)| marks & STALE == 0)
            && let Some((_, (commit, marks))) = frontier.pop_last()
        {
            for parent in &commit.parents {
                mark(&mut frontier, self.commit(*parent).await?, marks);
            }
            found.extend((marks & STALE == 0).then_some(commit));
        }
        found.reverse();
        Ok(found)
    }

    /// Whether `ancestor` is one of `heads` or comes before one.
    pub async fn reaches(&self, heads: &[Arc<Commit>], ancestor: &Arc<Commit>) -> Result<bool> {
        let bases = self.merge_bases(heads, std::slice::from_ref(ancestor)).await?;
        Ok(bases.iter().any(|base| base.hash == ancestor.hash))
    }
}
