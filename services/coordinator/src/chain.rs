//! The commits of one batch, each on top of the one before.
//!
//! The commits' files stay in memory until all are made, and are then written concurrently. So a batch waits for the
//! object store once, and a request that is refused leaves nothing behind.

use std::sync::Arc;

use tarn_error::{Error, Result};
use tarn_history::{Change, Commit, Draft, Hash, Landing, Ref, TransactionName};
use tarn_merge::{PreparedCommit, Workspace};
use tarn_table::AllowedLocations;

use crate::changes::Changes;
use crate::request::{Applied, MergeKind, Operation, Request, Work, writable};

pub(crate) struct Chain<'a> {
    workspace: Workspace,
    places: &'a AllowedLocations,
    current: Option<&'a Ref>,
    landing: Landing<'a>,
}

impl<'a> Chain<'a> {
    pub(crate) fn new(
        workspace: &Workspace,
        places: &'a AllowedLocations,
        name: &str,
        current: Option<&'a Ref>,
    ) -> Self {
        let mut workspace = workspace.staged();
        // A transaction takes row ids from its branch's range. A range of its own would cost a write to both stores.
        workspace.row_ids = workspace.row_ids.on(TransactionName::branch_of(name));
        Self { workspace, places, current, landing: Landing::default() }
    }

    /// Returns the outcome of each request, which holds once the chain has landed.
    pub(crate) async fn add_all(&mut self, requests: &[&'a Request]) -> Vec<Result<Applied>> {
        // Looks up the ages of all requests' files concurrently. A lookup that fails is made again in its request's
        // turn.
        let Workspace { cutoff, io, .. } = &self.workspace;
        futures::future::join_all(Vec::from_iter(
            requests.iter().map(|request| request.oldest_file(io.storage(), cutoff)),
        ))
        .await;
        let mut outcomes = vec![None; requests.len()];
        let mut rest: Vec<_> = requests.iter().copied().enumerate().collect();
        while let Some(&(start, first)) = rest.first() {
            // Requests may be reordered into groups: all are waiting at once, so they could have come in any order.
            let joins =
                |(position, other): &mut (usize, &Request)| *position == start || share_a_snapshot(first, other);
            let (positions, group): (Vec<_>, Vec<_>) = rest.extract_if(.., joins).unzip();
            let together = if group.len() > 1 { self.add(&group).await.ok() } else { None };
            for (index, (position, request)) in positions.into_iter().zip(group).enumerate() {
                // A group that fails is taken apart, so that a bad request fails alone.
                outcomes[position] = Some(match &together {
                    Some(applied) => Ok(applied[index]),
                    None => self.add(&[request]).await.map(|applied| applied[0]),
                });
            }
        }
        outcomes.into_iter().flatten().collect()
    }

    /// Writes the files, and returns the swap of the ref that makes the commits visible.
    pub(crate) async fn store(self) -> Result<Landing<'a>> {
        self.workspace.storage().flush().await?;
        Ok(self.landing)
    }

    /// Adds the commit of one request, or the commits of several appends to one table. Either all are added or none.
    ///
    /// The appends share one snapshot, so that each costs only the small file of its commit.
    async fn add(&mut self, group: &[&'a Request]) -> Result<Vec<Applied>> {
        let (workspace, mut landing, mut applied) = (self.workspace.staged(), Landing::default(), Vec::new());
        let current = writable(read_and_work(group[0])?.0, self.current)?;
        workspace.history.refs().check_unexpired(&current.name)?;
        let before = workspace.history.commit(self.landing.head.unwrap_or(current.hash)).await?;
        let (mut head, mut shared) = (before.clone(), None);
        if group.len() > 1 {
            shared = Some(self.append_all(&workspace, group, &before).await?);
        }
        for (index, request) in group.iter().enumerate() {
            let (read, work) = read_and_work(request)?;
            let ready = match work {
                Work::Commit { message, changes, .. } => {
                    let ready = match &mut shared {
                        Some(shared) => shared.commit_for(index, message, workspace.history.draft(head.clone())),
                        None => {
                            let pending =
                                Box::pin(self.changes(&workspace, group, &head).await?.with(read.hash, changes)).await;
                            let draft = pending.map_err(|error| request.permit.explain(error))?.finish().await?;
                            PreparedCommit { draft, message: message.clone() }
                        }
                    };
                    Some(ready)
                }
                Work::Merge(kind, options) => {
                    let (order, ended) = kind.order(options, &workspace.history, read).await?;
                    landing.ended.extend(ended);
                    let mut ready = request.job.land(&workspace, &order, &head).await?;
                    if let Some(ready) = ready.as_mut().filter(|_| matches!(kind, MergeKind::Branch { .. })) {
                        request.verdict.lock().await.admit(&workspace.history, &head, &request.job, ready).await?;
                    }
                    ready
                }
            };
            if let Some(PreparedCommit { draft, .. }) = &ready {
                request.permit.check(&current.name, work, draft)?;
            }
            // A request that changes nothing still records its idempotency key. Otherwise a repeat could change what
            // has been committed since.
            let ready = ready.or_else(|| {
                let message = "Record an idempotency key".to_owned();
                request.key.is_some().then(|| PreparedCommit { draft: workspace.history.draft(head.clone()), message })
            });
            if let Some(PreparedCommit { mut draft, message }) = ready {
                draft.describe(work.properties().clone());
                let provenance = request.provenance(workspace.storage().world().as_ref(), &workspace.cutoff);
                head = draft.commit(&message, &provenance).await?;
                landing.applied.push(&request.id);
                if let Some(key) = &request.key {
                    workspace.history.record_key(key, head.hash).await?;
                }
            }
            applied.push(Applied::new(head.hash, current.epoch));
        }
        if head.hash != before.hash {
            workspace.storage().flush().await?;
            self.landing.head = Some(head.hash);
        }
        self.landing.applied.extend(landing.applied);
        self.landing.ended.extend(landing.ended);
        Ok(applied)
    }

    /// An empty set of changes on top of `head`, for requests of one author.
    async fn changes<'w>(
        &'w self,
        workspace: &'w Workspace,
        group: &[&'w Request],
        head: &Arc<Commit>,
    ) -> Result<Changes<'w>> {
        let mut oldest_file = i64::MAX;
        for request in group {
            oldest_file = oldest_file.min(request.oldest_file(workspace.storage(), &workspace.cutoff).await?);
        }
        Ok(Changes::new(workspace, self.places, group[0], head.clone(), oldest_file))
    }

    async fn append_all(
        &self,
        workspace: &Workspace,
        group: &[&Request],
        head: &Arc<Commit>,
    ) -> Result<SharedSnapshot> {
        let mut pending = self.changes(workspace, group, head).await?;
        let notes = pending.append_all(&Vec::from_iter(group.iter().filter_map(|request| request.as_append()))).await?;
        Ok(SharedSnapshot { parent: head.hash, draft: Some(pending.finish().await?), notes })
    }
}

/// The snapshot of several appends, while their commits are made.
struct SharedSnapshot {
    parent: Hash,
    /// The table's new version, until the first commit has taken it.
    draft: Option<Draft>,
    /// What each append has added.
    notes: Vec<Change>,
}

impl SharedSnapshot {
    /// The commit of one append. The first commit takes the table's new version. Each later one changes no entry, and
    /// starts from the draft `empty`.
    fn commit_for(&mut self, index: usize, message: &str, empty: Draft) -> PreparedCommit {
        let mut draft = self.draft.take().unwrap_or(empty);
        draft.note(self.notes[index].clone());
        draft.join_group(self.parent);
        PreparedCommit {
            draft,
            message: format!("{message} ({} of {} that landed at once)", index + 1, self.notes.len()),
        }
    }
}

fn read_and_work(request: &Request) -> Result<(&Ref, &Work)> {
    match &request.operation {
        Operation::Advance(read, work) => Ok((read, work)),
        Operation::Set(_) => Err(Error::internal("a request that makes no commit was put in a batch")),
    }
}

/// Whether two requests are appends that may share a snapshot. The first commit of a group shows the rows of all, so
/// both must have the same author.
fn share_a_snapshot(a: &Request, b: &Request) -> bool {
    let epoch = |request: &Request| request.read().map(|read| read.epoch);
    let is_same_table = a.as_append().zip(b.as_append()).is_some_and(|(own, other)| own.key == other.key);
    is_same_table && a.author == b.author && epoch(a) == epoch(b)
}
