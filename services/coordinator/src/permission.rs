//! What each request asks of its caller's grants.
//!
//! Grants are checked before a request queues, so that no conflict or other error reveals what the caller may not read.
//! The names that a commit turns out to change are checked again, since the branch may have renamed them.

use std::sync::Arc;

use tarn_auth::{Caller, Level, Rights};
use tarn_error::{Detail, Error, Result};
use tarn_history::{Behaviors, Commit, Draft, Entry, EntryChange, Hash, Key, Ref, TransactionName};
use tarn_rpc::Source;
use tarn_store::Location;
use tarn_table::AllowedLocations;
use tarn_writer::{Action, Change};
use uuid::Uuid;

use crate::Coordinator;
use crate::request::{MergeKind, Operation, RefChange, Work};

/// What a request may do when its turn comes.
pub(crate) struct Permit {
    caller: Caller,
    /// Where the request's files may lie, if the caller may not use every location that the lake allows.
    places: Option<AllowedLocations>,
    /// Whether the request may change names for which the caller has no write grant.
    changes_any: bool,
}

impl Permit {
    pub(crate) fn caller(&self) -> &Caller {
        &self.caller
    }

    pub(crate) fn places<'a>(&'a self, all: &'a AllowedLocations) -> &'a AllowedLocations {
        self.places.as_ref().unwrap_or(all)
    }

    /// Rewords the refusal of a location as a denial, if the caller's locations are restricted.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match self.places.is_some() && error.has(Detail::LocationNotAllowed) {
            true => self.caller.deny("may not use files outside the warehouse: that takes admin on the table"),
            false => error,
        }
    }

    /// Checks the names that a drafted commit changes against the caller's grants.
    pub(crate) fn check(&self, name: &str, work: &Work, draft: &Draft) -> Result<()> {
        let rights = self.caller.on(name);
        if !self.changes_any && !draft.edits().keys().all(|key| rights.allows(Level::Write, key)) {
            return Err(beyond_grants(&self.caller, name));
        }
        if matches!(work, Work::Merge(MergeKind::Branch { .. }, _)) {
            Ok(())
        } else {
            self.caller.require_unprotected(name)
        }
    }
}

/// The denial of a change beyond the caller's grants. The message names no table, since the caller may not know the
/// names.
fn beyond_grants(caller: &Caller, name: &str) -> Error {
    let name = TransactionName::branch_of(name);
    caller.deny(format_args!(
        "may not do that to {name}: it would change a namespace that they may not write, and perhaps not see. Ask one \
         who may, or work on a new branch"
    ))
}

/// `FORCE` discards what others have merged, which on a protected branch only an admin may do.
fn permit_force(caller: &Caller, name: &str, behaviors: &Behaviors) -> Result<()> {
    let rights = caller.on(name);
    let lacking = match behaviors.forced().find(|key| !rights.allows(Level::Admin, key)) {
        Some(key) => Some(key.to_string()),
        None => (behaviors.forces_others() && !rights.allows_all(Level::Admin)).then(|| "all of it".to_owned()),
    };
    match lacking.filter(|_| caller.is_protected(name)) {
        Some(what) => Err(caller.deny(format_args!(
            "may not merge into the protected branch {name} with FORCE: that takes an admin grant for {what}"
        ))),
        None => Ok(()),
    }
}

impl Coordinator {
    /// Checks an operation against the caller's grants. `is_keyed` says that the request has an idempotency key, which
    /// makes a commit even if nothing else changes.
    pub(crate) async fn permit(&self, caller: Caller, operation: &Operation, is_keyed: bool) -> Result<Permit> {
        let mut permit = Permit { caller: caller.clone(), places: None, changes_any: false };
        match operation {
            Operation::Set(change) => self.permit_ref_change(&caller, change).await?,
            Operation::Advance(read, Work::Commit { changes, .. }) => {
                for Change { key, action } in changes {
                    caller.require_commit(&read.name, key)?;
                    match action {
                        Action::Rename(to) => caller.require_commit(&read.name, to)?,
                        Action::CreateCheck { .. } | Action::DropCheck => {
                            key.parent().map(|namespace| caller.require_commit(&read.name, &namespace)).transpose()?;
                        }
                        // The entries of the new manifests are not checked, so they could name any table's files.
                        Action::ReplaceManifests { .. } => caller.require_admin("replace manifests")?,
                        Action::CreateTable(table) => self.permit_uuid(&caller, read, key, table.uuid()).await?,
                        Action::CreateView(view) => self.permit_uuid(&caller, read, key, view.uuid()).await?,
                        _ => {}
                    }
                }
                permit.places = self.allowed_places(&caller, read, changes).await?;
            }
            Operation::Advance(read, Work::Merge(MergeKind::Branch { source, behaviors, .. }, _)) => {
                permit.changes_any = self.permit_merge(&caller, read, *source, behaviors).await?;
            }
            Operation::Advance(read, Work::Merge(MergeKind::Apply(source), _)) => {
                // A reader may end a transaction that has changed nothing.
                if is_keyed || source.hidden_branch().is_none() {
                    caller.enter(Level::Write, &read.name)?;
                    caller.require_unprotected(&read.name)?;
                }
                self.permit_source(&caller, read, source).await?;
            }
        }
        Ok(permit)
    }

    /// Refuses a new table or view that claims the UUID of another. A UUID gives access to its table's folder, and a
    /// merge matches tables by UUID. A caller who may write everything gains nothing that way, so the search is
    /// skipped.
    async fn permit_uuid(&self, caller: &Caller, read: &Ref, key: &Key, uuid: Uuid) -> Result<()> {
        if caller.on(&read.name).allows_all(Level::Write) {
            return Ok(());
        }
        self.workspace.history.check_uuid_is_free(self.head(read).await?.as_ref(), key, uuid).await
    }

    async fn permit_ref_change(&self, caller: &Caller, change: &RefChange) -> Result<()> {
        match change {
            RefChange::Create { name, hash, .. } => {
                caller.require_naming(name)?;
                self.permit_holding(caller, name, *hash).await
            }
            RefChange::Assign { read, hash, .. } => {
                caller.enter(Level::Write, &read.name)?;
                caller.require_unprotected(&read.name)?;
                self.permit_discarding(caller, read).await?;
                self.permit_holding(caller, &read.name, *hash).await
            }
            RefChange::Drop { read, .. } => {
                caller.require_naming(&read.name)?;
                self.permit_discarding(caller, read).await
            }
        }
    }

    async fn permit_discarding(&self, caller: &Caller, read: &Ref) -> Result<()> {
        if caller.on(&read.name).allows_all(Level::Write) {
            return Ok(());
        }
        caller.require_discarding(read, &self.workspace.history.refs().creator(read).await?)
    }

    /// Checks that the caller may make a commit part of a ref's history.
    pub(crate) async fn permit_holding(&self, caller: &Caller, name: &str, hash: Hash) -> Result<()> {
        caller.require_no_gain(name, &self.holders.enter(caller, hash).await?)
    }

    /// Checks that the caller may merge `source` into `target`, and returns whether the caller made the target.
    ///
    /// Into a branch of their own, callers may merge changes that they may not write, since they could have created the
    /// branch at the source.
    pub(crate) async fn permit_merge(
        &self,
        caller: &Caller,
        target: &Ref,
        source: Hash,
        behaviors: &Behaviors,
    ) -> Result<bool> {
        let (history, rights) = (&self.workspace.history, caller.enter(Level::Write, &target.name)?);
        permit_force(caller, &target.name, behaviors)?;
        let at = self.holders.enter(caller, source).await?;
        if caller.gains(&target.name, &at) && self.would_reveal(target, source, &at, &rights).await? {
            caller.require_no_gain(&target.name, &at)?;
        }
        if rights.allows_all(Level::Write) {
            return Ok(false);
        }
        let is_own = !caller.is_protected(&target.name) && history.refs().creator(target).await? == caller.name();
        let (source, head) = (history.named_commit(source).await?, self.head(target).await?);
        for base in history.merge_bases(std::slice::from_ref(&source), std::slice::from_ref(&head)).await? {
            let (brought, own) = futures::try_join!(history.compare(&base, &source), history.compare(&base, &head))?;
            for (identity, pair) in brought.iter().filter(|(_, pair)| pair.is_more_than_maintenance()) {
                let own = own.get(identity).filter(|pair| pair.is_more_than_maintenance());
                let is_writable = pair
                    .keys()
                    .chain(own.into_iter().flat_map(EntryChange::keys))
                    .all(|key| rights.allows(Level::Write, key));
                if !is_writable && (!is_own || own.is_some()) {
                    return Err(beyond_grants(caller, &target.name));
                }
            }
        }
        Ok(is_own)
    }

    /// Whether the merge would show the caller something new: a commit that only the source holds, and that changes a
    /// name which the caller may read on the target and not in the source.
    async fn would_reveal(&self, target: &Ref, source: Hash, in_source: &Rights, on_target: &Rights) -> Result<bool> {
        let history = &self.workspace.history;
        let is_gained = |key: &&Key| on_target.allows(Level::Read, key) && !in_source.allows(Level::Read, key);
        for commit in history.since(&[self.head(target).await?], &history.named_commit(source).await?).await? {
            for key in commit.changes.iter().map(|change| &change.key).filter(is_gained) {
                let (entry, mut earlier) = (history.get(&commit, key).await?, Vec::new());
                for parent in &commit.parents {
                    earlier.push(history.get(history.commit(*parent).await?.as_ref(), key).await?);
                }
                if !earlier.iter().any(|earlier| Entry::same(earlier.as_ref(), entry.as_ref())) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    async fn permit_source(&self, caller: &Caller, target: &Ref, source: &Source) -> Result<()> {
        let (history, rights) = (&self.workspace.history, caller.on(&target.name));
        let (hash, only) = match source {
            Source::Transaction(name) | Source::Batch { name, .. } => {
                caller.enter(Level::Read, name)?;
                let branch = TransactionName::branch_of(&target.name);
                if TransactionName::parse(name).is_some_and(|hidden| hidden.branch != branch) {
                    return Err(Error::invalid("the transaction was begun on another branch"));
                }
                // The target's hash is the base of the merge, and the caller has chosen it.
                return self.permit_holding(caller, &target.name, target.hash).await;
            }
            Source::CherryPick(hash) | Source::Revert(hash) => (*hash, None),
            Source::Restore(hash, key) => (*hash, Some(key)),
        };
        only.map(|key| caller.require(Level::Write, &target.name, key)).transpose()?;
        let readable = self.holders.enter(caller, hash).await?;
        if readable.allows_all(Level::Read) && rights.allows_all(Level::Write) {
            return Ok(());
        }
        let commit = history.named_commit(hash).await?;
        let other: Arc<Commit> = match (only, commit.predecessor()) {
            (None, Some(parent)) => history.commit(parent).await?,
            _ => self.head(target).await?,
        };
        let pairs = history.compare(&commit, &other).await?;
        let touched = pairs.values().filter(|pair| only.is_none_or(|only| pair.keys().any(|key| key == only)));
        match touched
            .flat_map(EntryChange::keys)
            .all(|key| readable.allows(Level::Read, key) && rights.allows(Level::Write, key))
        {
            true => Ok(()),
            false => Err(beyond_grants(caller, &target.name)),
        }
    }

    /// Where the request's files may lie, or `None` for every location that the lake allows.
    ///
    /// Only a table's admins may name files outside the warehouse, except for files in the table's own folder.
    async fn allowed_places(
        &self,
        caller: &Caller,
        read: &Ref,
        changes: &[Change],
    ) -> Result<Option<AllowedLocations>> {
        let (history, rights) = (&self.workspace.history, caller.on(&read.name));
        if self.places.allowed.is_empty() || changes.iter().all(|change| rights.allows(Level::Admin, &change.key)) {
            return Ok(None);
        }
        let mut allowed = Vec::new();
        for Change { key, action } in changes {
            if matches!(action, Action::UpdateTable(..) | Action::ReviseTable(_))
                && let Some(entry) = history.get(self.head(read).await?.as_ref(), key).await?
                && let Some(table) = entry.content.table()
            {
                let folder: Location =
                    self.workspace.io.load(&table.metadata_location).await?.metadata().location().parse()?;
                allowed.extend(self.places.allowed.iter().any(|prefix| folder.is_within(prefix)).then_some(folder));
            }
        }
        Ok(Some(AllowedLocations { warehouse: self.places.warehouse.clone(), allowed }))
    }
}
