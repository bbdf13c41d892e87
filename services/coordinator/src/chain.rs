//! The commits of one batch, each on top of the one before.
//!
//! Their files stay in memory until all are made, and are then written side by side. So a batch
//! waits for the object store once, and a request that is refused leaves nothing behind.

use std::sync::Arc;

use tarn_error::{Error, Result};
use tarn_history::{Commit, Hash, Landing, Observed, Ref, TransactionName};
use tarn_merge::{Ready, Workspace};
use tarn_rpc::Source;
use tarn_table::Places;

use crate::changes::Changes;
use crate::request::{Applied, Operation, Request, Work, writable};

pub(crate) struct Chain<'a> {
    workspace: Workspace,
    places: &'a Places,
    current: Option<&'a Ref>,
    landing: Landing<'a>,
}

impl<'a> Chain<'a> {
    pub(crate) fn new((workspace, places): (&Workspace, &'a Places), name: &str, current: Option<&'a Ref>) -> Self {
        Self {
            // A range for each transaction would be a write to both stores.
            workspace: Workspace {
                row_ids: workspace.row_ids.on(TransactionName::branch_of(name)),
                ..workspace.staged()
            },
            places,
            current,
            landing: Landing::default(),
        }
    }

    /// Returns the outcome of each request, which holds once the chain has landed.
    pub(crate) async fn add_all(&mut self, requests: &[&'a Request]) -> Vec<Result<Applied>> {
        // Side by side. A lookup that fails is made again in its request's turn.
        let Workspace { cutoff, io, .. } = &self.workspace;
        futures::future::join_all(Vec::from_iter(
            requests.iter().map(|request| request.oldest_file(io.storage(), cutoff)),
        ))
        .await;
        let mut outcomes = vec![None; requests.len()];
        let mut rest: Vec<_> = requests.iter().copied().enumerate().collect();
        while let Some(&(start, first)) = rest.first() {
            // All of them are waiting at once, so any order is one in which they could have come.
            let joins =
                |(position, other): &mut (usize, &Request)| *position == start || share_a_snapshot(first, other);
            let (positions, group): (Vec<_>, Vec<_>) = rest.extract_if(.., joins).unzip();
            let together = if group.len() > 1 { self.add(&group).await.ok() } else { None };
            for (position, request) in positions.into_iter().zip(group) {
                // A group that fails is taken apart, so that a bad request fails alone.
                outcomes[position] = Some(match together {
                    Some(applied) => Ok(applied),
                    None => self.add(&[request]).await,
                });
            }
        }
        outcomes.into_iter().flatten().collect()
    }

    /// Writes the files, and returns the swap that makes them count.
    pub(crate) async fn store(self) -> Result<Landing<'a>> {
        self.workspace.storage().flush().await?;
        Ok(self.landing)
    }

    /// Adds the one commit for a request, or for several appends.
    async fn add(&mut self, group: &[&'a Request]) -> Result<Applied> {
        let (workspace, first) = (self.workspace.staged(), group[0]);
        let Operation::Advance(read, work) = &first.operation else {
            return Err(Error::internal("a request that makes no commit was put in a batch"));
        };
        let current = writable(read, self.current)?;
        workspace.history.refs().check_unexpired(&current.name)?;
        let head = workspace.history.commit(self.landing.head.unwrap_or(current.hash)).await?;
        let mut oldest_file = i64::MAX;
        for request in group {
            oldest_file = oldest_file.min(request.oldest_file(workspace.storage(), &workspace.cutoff).await?);
        }
        let (ready, ended) = match work {
            Work::Commit { message, .. } if group.len() > 1 => (
                Some(
                    append_all(Changes::new((&workspace, self.places), head.clone(), oldest_file), group, message)
                        .await?,
                ),
                None,
            ),
            _ => {
                let prepared =
                    prepare((&workspace, first.permit.places(self.places)), (read.hash, oldest_file), work, &head);
                Box::pin(prepared).await.map_err(|error| first.permit.explain(error))?
            }
        };
        if let Some(Ready { draft, .. }) = &ready {
            first.permit.check(&current.name, work, draft)?;
        }
        // Changing nothing uses up a key too, or a repeat could change what has come since.
        let ready = ready.or_else(|| {
            let message = "Record an idempotency key".to_owned();
            first.key.is_some().then(|| Ready { draft: workspace.history.draft(head.clone()), message })
        });
        if let Some(Ready { draft, message }) = ready {
            let commit = draft
                .commit(&message, &first.provenance(workspace.storage().world().as_ref(), &workspace.cutoff))
                .await?;
            workspace.storage().flush().await?;
            self.landing.head = Some(commit.hash);
            self.landing.applied.extend(group.iter().map(|request| request.id.as_str()));
            self.landing.keys.extend(group.iter().filter_map(|request| Some((request.key.as_deref()?, commit.hash))));
        }
        self.landing.ended.extend(ended);
        Ok(Applied::new(self.landing.head.unwrap_or(head.hash), current.epoch))
    }
}

fn share_a_snapshot(a: &Request, b: &Request) -> bool {
    let epoch = |request: &Request| request.read().map(|read| read.epoch);
    let is_same_table = a.plain_append().zip(b.plain_append()).is_some_and(|((own, _), (other, _))| own == other);
    is_same_table && a.author == b.author && epoch(a) == epoch(b)
}

/// The commit for `work` on top of `head`, unless it changes nothing, and the transaction that it ends.
pub(crate) async fn prepare(
    (workspace, places): (&Workspace, &Places),
    (read, oldest_file): (Hash, i64),
    work: &Work,
    head: &Arc<Commit>,
) -> Result<(Option<Ready>, Option<Observed>)> {
    let commit = |hash: &Hash| workspace.history.named_commit(*hash);
    let ready = match work {
        Work::Commit { message, properties, changes } => {
            let (read, mut pending) =
                (commit(&read).await?, Changes::new((workspace, places), head.clone(), oldest_file));
            for change in changes {
                pending.apply(&read, change).await?;
            }
            let mut draft = pending.finish().await?;
            draft.describe(properties.clone());
            Some(Ready { draft, message: message.clone() })
        }
        Work::Merge { message, source, behaviors } => {
            let draft = workspace.merge(&commit(source).await?, head, behaviors).await?;
            draft.map(|draft| Ready { draft, message: message.clone() })
        }
        Work::Apply(Source::CherryPick(hash)) => workspace.replay(&commit(hash).await?, false, head).await?,
        Work::Apply(Source::Revert(hash)) => workspace.replay(&commit(hash).await?, true, head).await?,
        Work::Apply(Source::Restore(hash, key)) => workspace.restore(key, &commit(hash).await?, head).await?,
        Work::Apply(Source::Transaction(name)) => {
            let (hidden, last) = workspace.history.refs().observe_transaction(name).await?;
            return Ok((workspace.squash(&commit(&read).await?, &commit(&last).await?, head).await?, Some(hidden)));
        }
    };
    Ok((ready, None))
}

async fn append_all(mut pending: Changes<'_>, group: &[&Request], first_message: &str) -> Result<Ready> {
    let mut appends = Vec::new();
    for request in group {
        if let Some((read, (key, change))) = request.read().zip(request.plain_append()) {
            appends.push((read.hash, key, change));
        }
    }
    pending.append_all(&appends).await?;
    let mut draft = pending.finish().await?;
    group[1..].iter().for_each(|request| draft.also_applies(&request.id));
    Ok(Ready { draft, message: format!("{first_message}, the first of {} appends that came at once", group.len()) })
}
