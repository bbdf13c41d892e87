//! What a caller asks for, and the state that the ref must be in for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tarn_auth::Caller;
use tarn_error::{Error, ErrorKind, Result};
use tarn_format::TableUpdate;
use tarn_history::{
    Behaviors, Cutoff, Hash, History, Key, MAIN, NewState, Observed, Provenance, Ref, RefKind, Resolutions,
    TransactionName,
};
use tarn_merge::{MergeJob, Order, Task};
use tarn_rpc::Source;
use tarn_store::{Storage, World};
use tarn_table::{Intent, PRIMARY_KEY, RowChange, Table};
use tarn_writer::{Action, Change, count_rows};
use tokio::sync::{Mutex, OnceCell};

use crate::checks::Verdict;
use crate::files;
use crate::permission::Permit;

/// Testing the primary keys of more rows than this would hold up a branch.
const MANY_ROWS: i64 = 100_000;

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
    /// What has been worked out for a [`Work::Merge`].
    pub(crate) job: Arc<MergeJob>,
    /// The results of a merge's checks.
    pub(crate) verdict: Mutex<Verdict>,
    /// The versions of tables whose primary keys were tested before the request queued.
    pub(crate) tested: OnceLock<Vec<Table>>,
    /// When the oldest of the request's new files was written. Looked up only once garbage collection has a cutoff.
    pub(crate) oldest_file: OnceCell<i64>,
}

/// What a request does to its ref. Each [`Ref`] in an operation is the ref as the sender read it.
pub(crate) enum Operation {
    /// Adds a commit to a branch.
    Advance(Ref, Work),
    /// Creates, assigns or drops a ref, which begins a new epoch of its name.
    Set(RefChange),
}

/// Where the content of a new commit comes from.
pub(crate) enum Work {
    /// Changes that the writer has made itself.
    Commit { message: String, properties: BTreeMap<String, String>, changes: Vec<Change> },
    /// Changes that were committed elsewhere, and that `tarn-merge` combines with the branch's.
    Merge(MergeKind, MergeOptions),
}

/// How a merge settles conflicts, and what its commit says.
pub(crate) struct MergeOptions {
    pub(crate) on_conflict: Resolutions,
    /// The commit's message. If this is empty, the merge job writes one.
    pub(crate) message: String,
    pub(crate) properties: BTreeMap<String, String>,
}

/// What is merged into the branch.
pub(crate) enum MergeKind {
    /// A commit of another ref, with all its history.
    Branch { source: Hash, source_name: String, behaviors: Behaviors, skipped_checks: Vec<Key> },
    /// A cherry-pick, a revert, a restore or a transaction.
    Apply(Source),
}

/// New files for one table.
pub(crate) struct Append<'a> {
    /// The commit that its writer read.
    pub(crate) read: Hash,
    pub(crate) key: &'a Key,
    pub(crate) change: &'a RowChange,
}

pub(crate) enum RefChange {
    Create { name: String, kind: RefKind, hash: Hash, lifetime: Option<Duration> },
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

impl MergeKind {
    /// The order for `tarn-merge`, and the hidden branch that ends when it lands. `read` is the branch as the sender
    /// read it.
    pub(crate) async fn order(
        &self,
        options: &MergeOptions,
        history: &History,
        read: &Ref,
    ) -> Result<(Order, Option<Observed>)> {
        let (mut ended, mut source_name) = (None, String::new());
        let task = match self {
            Self::Branch { source, source_name: name, behaviors, .. } => {
                source_name.clone_from(name);
                Task::Merge { source: *source, behaviors: behaviors.clone() }
            }
            Self::Apply(Source::CherryPick(hash)) => Task::CherryPick(*hash),
            Self::Apply(Source::Revert(hash)) => Task::Revert(*hash),
            Self::Apply(Source::Restore(hash, key)) => Task::Restore(*hash, key.clone()),
            Self::Apply(source @ (Source::Transaction(name) | Source::Batch { name, .. })) => {
                let (hidden, head) = history.refs().observe_transaction(name).await?;
                ended = Some(hidden);
                let only_if_unchanged = matches!(source, Source::Batch { only_if_unchanged: true, .. });
                Task::Transaction { base: read.hash, head, only_if_unchanged }
            }
        };
        let (on_conflict, message) = (options.on_conflict.clone(), options.message.clone());
        let target_name = TransactionName::branch_of(&read.name).to_owned();
        Ok((Order { task, on_conflict, message, source_name, target_name }, ended))
    }
}

/// The names for which a merge takes the source's version, in words. `None` if there are none.
fn forced_names(behaviors: &Behaviors) -> Option<String> {
    let others = behaviors.forces_others().then(|| "every name with no behavior of its own".to_owned());
    let names = Vec::from_iter(behaviors.forced().map(Key::to_string).chain(others));
    (!names.is_empty()).then(|| names.join(", "))
}

/// Whether an action only adds rows, and depends on no existing row.
fn is_plain_append(action: &Action) -> bool {
    matches!(action, Action::WriteRows(change) if change.intent == Intent::Append && change.read.is_none())
}

impl Work {
    /// The properties that the sender gives the commit.
    pub(crate) fn properties(&self) -> &BTreeMap<String, String> {
        let (Self::Commit { properties, .. } | Self::Merge(_, MergeOptions { properties, .. })) = self;
        properties
    }

    /// Whether the work may have much to read, and so should be prepared before it queues.
    pub(crate) fn is_heavy(&self) -> bool {
        let is_heavy = |Change { action, .. }: &Change| match action {
            Action::WriteRows(change) => change.intent == Intent::Compaction || count_rows(&change.added) > MANY_ROWS,
            Action::UpdateTable(_, updates) | Action::ReviseTable(updates) => {
                updates.iter().any(|update| match update {
                    TableUpdate::RemoveSnapshots { .. } | TableUpdate::AddSnapshot { .. } => true,
                    TableUpdate::SetProperties { updates } => updates.contains_key(PRIMARY_KEY),
                    _ => false,
                })
            }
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

    /// The name of the ref that the request changes.
    pub(crate) fn name(&self) -> &str {
        match &self.operation {
            Operation::Set(RefChange::Create { name, .. }) => name,
            _ => self.read().map_or("", |read| &read.name),
        }
    }

    /// The audit log's text for a request that throws history away, skips a check or changes a protected ref.
    pub(crate) async fn admin_action(&self, caller: &Caller) -> Option<String> {
        let (name, is_protected) = (self.name(), caller.is_protected(self.name()));
        match &self.operation {
            Operation::Set(RefChange::Create { hash, .. }) if is_protected => Some(format!("create {name} at {hash}")),
            Operation::Set(RefChange::Assign { hash, .. }) => Some(format!("assign {name} to {hash}")),
            Operation::Set(RefChange::Drop { read, .. }) => Some(format!("drop {name} at {}", read.hash)),
            Operation::Advance(_, Work::Merge(MergeKind::Branch { source, behaviors, .. }, _)) => {
                let forced = forced_names(behaviors).map(|names| format!(", with FORCE for {names}"));
                let skipped = self.verdict.lock().await.skipped().map(|names| format!(", with SKIP CHECK {names}"));
                let clauses = String::from_iter(forced.into_iter().chain(skipped));
                (is_protected || !clauses.is_empty()).then(|| format!("merge {source} into {name}{clauses}"))
            }
            _ => None,
        }
    }

    /// The request's id, author and time. The time is never before the cutoff, so that a running garbage collection
    /// finds what the ref held until now.
    pub(crate) fn provenance(&self, world: &dyn World, cutoff: &Cutoff) -> Provenance {
        Provenance {
            request_id: self.id.clone(),
            author: self.author.clone(),
            time_micros: world.now_micros().max(cutoff.latest()),
        }
    }

    /// When the oldest of the request's new files was written. Before the first garbage collection no file is too old,
    /// and none is looked up.
    pub(crate) async fn oldest_file(&self, storage: &Storage, cutoff: &Cutoff) -> Result<i64> {
        match &self.operation {
            Operation::Advance(_, Work::Commit { changes, .. }) if cutoff.latest() > i64::MIN => {
                self.oldest_file.get_or_try_init(|| files::oldest(storage, changes)).await.copied()
            }
            _ => Ok(i64::MAX),
        }
    }

    /// The request's only change, if that just appends new files and depends on no row.
    pub(crate) fn as_append(&self) -> Option<Append<'_>> {
        let Operation::Advance(read, Work::Commit { changes, .. }) = &self.operation else { return None };
        let [Change { key, action: action @ Action::WriteRows(change) }] = &changes[..] else { return None };
        (is_plain_append(action) && !change.imported).then_some(Append { read: read.hash, key, change })
    }

    /// The tables for whose holds the request must wait. A statement that may itself be the holder waits for none.
    pub(crate) async fn held_tables(&self) -> BTreeSet<Key> {
        let adds_rows = |Change { action, .. }: &Change| match action {
            Action::UpdateTable(_, updates) => {
                updates.iter().any(|update| matches!(update, TableUpdate::AddSnapshot { .. }))
            }
            action => is_plain_append(action),
        };
        match &self.operation {
            Operation::Advance(_, Work::Commit { changes, .. }) if changes.iter().all(adds_rows) => {
                changes.iter().map(|change| change.key.clone()).collect()
            }
            Operation::Advance(_, Work::Commit { .. } | Work::Merge(MergeKind::Apply(Source::Batch { .. }), _))
            | Operation::Set(_) => BTreeSet::new(),
            Operation::Advance(_, Work::Merge(..)) => self.changed_names().await,
        }
    }

    /// The names that the request changes, as far as they are known before its turn.
    pub(crate) async fn changed_names(&self) -> BTreeSet<Key> {
        match &self.operation {
            Operation::Advance(_, Work::Commit { changes, .. }) => {
                changes.iter().map(|change| change.key.clone()).collect()
            }
            Operation::Advance(_, Work::Merge(..)) => self.job.steps().await.into_iter().map(|step| step.key).collect(),
            Operation::Set(_) => BTreeSet::new(),
        }
    }

    fn ended_branch(&self) -> Option<&str> {
        let Operation::Advance(_, Work::Merge(MergeKind::Apply(source), _)) = &self.operation else { return None };
        source.hidden_branch()
    }

    /// Whether two requests can be in one batch. Within a batch, neither would see that the other has used up a request
    /// id, an idempotency key or a transaction.
    pub(crate) fn shares_a_swap_with(&self, other: &Self) -> bool {
        let clash = |own: Option<&str>, other: Option<&str>| own.is_some() && own == other;
        matches!((&self.operation, &other.operation), (Operation::Advance(..), Operation::Advance(..)))
            && self.id != other.id
            && !clash(self.key.as_deref(), other.key.as_deref())
            && !clash(self.ended_branch(), other.ended_branch())
    }
}

impl RefChange {
    /// The ref's new state, or the reason why `current` does not allow the change.
    pub(crate) fn decide(&self, current: Option<&Ref>) -> Result<NewState> {
        match self {
            Self::Create { name, kind, hash, lifetime } => match current {
                Some(taken) => {
                    Err(Error::new(ErrorKind::AlreadyExists, format!("the {} {name} already exists", taken.kind)))
                }
                None => Ok(NewState { kind: *kind, hash: Some(*hash), lifetime: *lifetime }),
            },
            Self::Assign { read, hash, only_if_unmoved } => {
                Ok(NewState::new(as_read(read, current, *only_if_unmoved)?.kind, Some(*hash)))
            }
            Self::Drop { read, .. } if read.name == MAIN => {
                Err(Error::refused(format!("the branch {MAIN} cannot be dropped")))
            }
            Self::Drop { read, only_if_unmoved } => {
                Ok(NewState::new(as_read(read, current, *only_if_unmoved)?.kind, None))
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
    Err(Error::stale(format!("the {} {} {change} since it was read; try again", current.kind, current.name)))
}

/// The branch, if it takes commits and has not been assigned or recreated since it was read.
pub(crate) fn writable<'a>(read: &Ref, current: Option<&'a Ref>) -> Result<&'a Ref> {
    let current = as_read(read, current, false)?;
    current.check_writable().map_err(Error::refused)?;
    Ok(current)
}
