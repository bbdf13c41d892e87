//! What each kind of request does to a ref, given the state that the ref is in.

use tarn_history::{Behaviors, Hash, MAIN, Merge, Provenance, Ref, RefKind};
use tarn_rpc::{Change, Error, Result};
use tonic::Code;

use crate::Coordinator;
use crate::changes::Changes;

/// A request. `read` is the ref as its sender saw it.
pub(crate) enum Operation {
    Commit { read: Ref, message: String, changes: Vec<Change> },
    Merge { read: Ref, source: Hash, message: String, behaviors: Behaviors, dry_run: bool },
    Create { name: String, kind: RefKind, hash: Hash },
    Assign { read: Ref, hash: Hash, only_if_unmoved: bool },
    Drop { read: Ref, only_if_unmoved: bool },
}

/// The write that a request needs. All files that it names have been stored.
pub(crate) enum Decision {
    /// None; the ref holds this commit.
    Keep(Hash),
    Advance(Hash),
    Set(RefKind, Hash),
    Drop(RefKind),
}

impl Operation {
    pub(crate) fn read(&self) -> Option<&Ref> {
        match self {
            Self::Commit { read, .. }
            | Self::Merge { read, .. }
            | Self::Assign { read, .. }
            | Self::Drop { read, .. } => Some(read),
            Self::Create { .. } => None,
        }
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Create { name, .. } => name,
            other => other.read().map_or("", |read| &read.name),
        }
    }
}

impl Coordinator {
    pub(crate) async fn decide(
        &self,
        operation: &Operation,
        current: Option<&Ref>,
        provenance: &Provenance,
    ) -> Result<Decision> {
        let history = &self.history;
        match operation {
            Operation::Commit { read, message, changes } => {
                let head = history.commit(writable(read, current)?.hash).await?;
                let mut pending = Changes::new(self, history.named_commit(read.hash).await?, head, provenance);
                for change in changes {
                    pending.apply(change).await?;
                }
                Ok(Decision::Advance(pending.commit(message).await?))
            }
            Operation::Merge { read, source, message, behaviors, dry_run } => {
                let head = writable(read, current)?.hash;
                match history
                    .merge(history.named_commit(*source).await?, history.commit(head).await?, behaviors)
                    .await?
                {
                    Merge::Conflicts(conflicts) => Err(Error::merge_conflicts(&conflicts)),
                    Merge::Ready(draft) if !dry_run => {
                        Ok(Decision::Advance(draft.commit(message, provenance).await?.hash))
                    }
                    Merge::Ready(_) | Merge::UpToDate => Ok(Decision::Keep(head)),
                }
            }
            Operation::Create { name, kind, hash } => match current {
                Some(taken) => {
                    Err(Error::new(Code::AlreadyExists, format!("the {} {name} already exists", taken.kind)))
                }
                None => Ok(Decision::Set(*kind, history.named_commit(*hash).await?.hash)),
            },
            Operation::Assign { read, hash, only_if_unmoved } => Ok(Decision::Set(
                as_read(read, current, *only_if_unmoved)?.kind,
                history.named_commit(*hash).await?.hash,
            )),
            Operation::Drop { read, .. } if read.name == MAIN => {
                Err(Error::new(Code::FailedPrecondition, format!("the branch {MAIN} cannot be dropped")))
            }
            Operation::Drop { read, only_if_unmoved } => {
                Ok(Decision::Drop(as_read(read, current, *only_if_unmoved)?.kind))
            }
        }
    }
}

/// The ref, if nothing but commits has happened to it since it was read.
fn as_read<'a>(read: &Ref, current: Option<&'a Ref>, only_if_unmoved: bool) -> Result<&'a Ref> {
    let current = current.ok_or_else(|| Ref::not_found(&read.name))?;
    let change = match () {
        _ if current.epoch != read.epoch => "was assigned or recreated",
        _ if only_if_unmoved && current.hash != read.hash => "has moved",
        _ => return Ok(current),
    };
    Err(Error::new(
        Code::Aborted,
        format!("the {} {} {change} since it was read; try again", current.kind, current.name),
    ))
}

fn writable<'a>(read: &Ref, current: Option<&'a Ref>) -> Result<&'a Ref> {
    let current = as_read(read, current, false)?;
    current.check_writable().map_err(|message| Error::new(Code::FailedPrecondition, message))?;
    Ok(current)
}
