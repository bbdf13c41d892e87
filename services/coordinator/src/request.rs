//! What a caller asks for, and the state that the ref must be in for it.

use std::collections::BTreeMap;

use tarn_auth::Caller;
use tarn_error::{Error, ErrorKind, Result};
use tarn_format::TableUpdate;
use tarn_history::{Behaviors, Cutoff, Hash, Key, MAIN, Provenance, Ref, RefKind};
use tarn_rpc::Source;
use tarn_store::{Storage, World};
use tarn_table::{Intent, RowChange};
use tarn_writer::{Action, Change};
use tokio::sync::OnceCell;

use crate::files;
use crate::permission::Permit;

/// One attempt of a request.
pub(crate) struct Request {
    pub(crate) id: String,
    /// Whether an earlier attempt had an unknown outcome.
    pub(crate) repeated: bool,
    pub(crate) author: String,
    /// The caller's idempotency key.
    pub(crate) key: Option<String>,
    pub(crate) operation: Operation,
    pub(crate) permit: Permit,
    /// When the oldest of its new files was written, once a cutoff has made that matter.
    pub(crate) oldest_file: OnceCell<i64>,
}

/// A [`Ref`] in here is the ref as the sender saw it.
pub(crate) enum Operation {
    /// Adds a commit to a branch.
    Advance(Ref, Work),
    /// Begins a new epoch.
    Set(RefChange),
}

pub(crate) enum Work {
    Commit { message: String, properties: BTreeMap<String, String>, changes: Vec<Change> },
    Merge { message: String, source: Hash, behaviors: Behaviors },
    Apply(Source),
}

pub(crate) enum RefChange {
    Create { name: String, kind: RefKind, hash: Hash },
    Assign { read: Ref, hash: Hash, only_if_unmoved: bool },
    Drop { read: Ref, only_if_unmoved: bool },
}

/// Where an applied request left the ref. A dropped ref has the hash that it last held.
#[derive(Clone, Copy)]
pub(crate) struct Applied {
    pub(crate) hash: Hash,
    pub(crate) epoch: u64,
    /// Whether the commit is an earlier one with the same idempotency key.
    pub(crate) replayed: bool,
}

impl Applied {
    pub(crate) fn new(hash: Hash, epoch: u64) -> Self {
        Self { hash, epoch, replayed: false }
    }
}

impl Work {
    /// Whether it may have much to read.
    pub(crate) fn is_heavy(&self) -> bool {
        let is_heavy = |Change { action, .. }: &Change| match action {
            Action::WriteRows(change) => change.intent == Intent::Compaction,
            Action::UpdateTable(_, updates) | Action::ReviseTable(updates) => updates
                .iter()
                .any(|update| matches!(update, TableUpdate::RemoveSnapshots { .. } | TableUpdate::AddSnapshot { .. })),
            Action::CreateTable(metadata) => metadata.snapshots().len() > 0,
            _ => false,
        };
        !matches!(self, Self::Commit { changes, .. } if !changes.iter().any(is_heavy))
    }
}

impl Request {
    pub(crate) fn read(&self) -> Option<&Ref> {
        match &self.operation {
            Operation::Advance(read, _)
            | Operation::Set(RefChange::Assign { read, .. } | RefChange::Drop { read, .. }) => Some(read),
            Operation::Set(RefChange::Create { .. }) => None,
        }
    }

    /// The ref that it is about.
    pub(crate) fn name(&self) -> &str {
        match &self.operation {
            Operation::Set(RefChange::Create { name, .. }) => name,
            _ => self.read().map_or("", |read| &read.name),
        }
    }

    /// What the audit log says of it, if it throws history away or changes a protected ref.
    pub(crate) fn admin_action(&self, caller: &Caller) -> Option<String> {
        let (name, is_protected) = (self.name(), caller.is_protected(self.name()));
        match &self.operation {
            Operation::Set(RefChange::Create { hash, .. }) if is_protected => Some(format!("create {name} at {hash}")),
            Operation::Set(RefChange::Assign { hash, .. }) => Some(format!("assign {name} to {hash}")),
            Operation::Set(RefChange::Drop { read, .. }) => Some(format!("drop {name} at {}", read.hash)),
            Operation::Advance(_, Work::Merge { source, .. }) if is_protected => {
                Some(format!("merge {source} into {name}"))
            }
            _ => None,
        }
    }

    /// Its time is never before the cutoff, so that a running collection finds what the ref held until now.
    pub(crate) fn provenance(&self, world: &dyn World, cutoff: &Cutoff) -> Provenance {
        Provenance {
            request_id: self.id.clone(),
            author: self.author.clone(),
            time_micros: world.now_micros().max(cutoff.latest()),
        }
    }

    /// Before the first collection no file is too old, and none is looked up.
    pub(crate) async fn oldest_file(&self, storage: &Storage, cutoff: &Cutoff) -> Result<i64> {
        match &self.operation {
            Operation::Advance(_, Work::Commit { changes, .. }) if cutoff.latest() > i64::MIN => {
                self.oldest_file.get_or_try_init(|| files::oldest(storage, changes)).await.copied()
            }
            _ => Ok(i64::MAX),
        }
    }

    /// The table and its new files, if the request only appends and depends on no row.
    pub(crate) fn plain_append(&self) -> Option<(&Key, &RowChange)> {
        let Operation::Advance(_, Work::Commit { changes, properties, .. }) = &self.operation else { return None };
        let [Change { key, action: Action::WriteRows(change) }] = &changes[..] else { return None };
        (change.intent == Intent::Append && change.read.is_none() && !change.imported && properties.is_empty())
            .then_some((key, change))
    }

    /// Whether one swap can settle both. Neither sees that the other has used up a request id, a key or a transaction.
    pub(crate) fn shares_a_swap_with(&self, other: &Self) -> bool {
        use {Operation::Advance, Source::Transaction, Work::Apply};
        match (&self.operation, &other.operation) {
            _ if self.id == other.id || (self.key.is_some() && self.key == other.key) => false,
            (Advance(_, Apply(Transaction(own))), Advance(_, Apply(Transaction(other)))) => own != other,
            (own, other) => matches!((own, other), (Advance(..), Advance(..))),
        }
    }
}

impl RefChange {
    /// What the ref is to be, and its commit; none if it is dropped.
    pub(crate) fn decide(&self, current: Option<&Ref>) -> Result<(RefKind, Option<Hash>)> {
        match self {
            Self::Create { name, kind, hash } => match current {
                Some(taken) => {
                    Err(Error::new(ErrorKind::AlreadyExists, format!("the {} {name} already exists", taken.kind)))
                }
                None => Ok((*kind, Some(*hash))),
            },
            Self::Assign { read, hash, only_if_unmoved } => {
                Ok((as_read(read, current, *only_if_unmoved)?.kind, Some(*hash)))
            }
            Self::Drop { read, .. } if read.name == MAIN => {
                Err(Error::refused(format!("the branch {MAIN} cannot be dropped")))
            }
            Self::Drop { read, only_if_unmoved } => Ok((as_read(read, current, *only_if_unmoved)?.kind, None)),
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
    Err(Error::stale(format!("the {} {} {change} since it was read; try again", current.kind, current.name)))
}

pub(crate) fn writable<'a>(read: &Ref, current: Option<&'a Ref>) -> Result<&'a Ref> {
    let current = as_read(read, current, false)?;
    current.check_writable().map_err(Error::refused)?;
    Ok(current)
}
