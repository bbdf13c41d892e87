//! Runs a merge's checks on its result, and lets the merge land only as it was checked.
//!
//! The merge is made once before it queues, as a candidate that no ref and no commit holds. A query replica runs each
//! check on the candidate, and says which names the check has read. In its turn the merge is made again, on the head of
//! that moment. The merge lands if those names would get the same content, and is checked again otherwise.

mod running;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use tarn_auth::{Caller, Level};
use tarn_error::{Error, Result};
use tarn_history::{CheckResult, Checks, Key, Ref};
use tarn_merge::{MergeJob, Order, PreparedCommit};

pub(crate) use self::running::Checker;
use self::running::State;
pub(crate) use self::verdict::Verdict;
use self::verdict::{CheckInputs, RequiredChecks};
use crate::Coordinator;

/// A merge whose checks are to be run.
pub(crate) struct Candidate<'a> {
    pub(crate) caller: &'a Caller,
    pub(crate) target: &'a Ref,
    pub(crate) order: &'a Order,
    pub(crate) job: &'a MergeJob,
    /// The checks to skip, as the caller names them.
    pub(crate) skipped: &'a [Key],
}

impl Coordinator {
    /// Runs the checks of a merge against its target as that is now.
    pub(crate) async fn run_merge_checks(&self, candidate: Candidate<'_>) -> Result<Verdict> {
        let Candidate { caller, target, order, job, skipped } = candidate;
        let (history, (head, workspace)) = (&self.workspace.history, self.current_state(target).await?);
        let tarn_merge::Task::Merge { source, .. } = &order.task else { return Ok(Verdict::default()) };
        let (before, of_source) =
            (history.checks(&head).await?, history.checks(&*history.named_commit(*source).await?).await?);
        let skipped = resolve_skipped(caller, &target.name, skipped, &before, &of_source)?;
        if before.0.is_empty() && of_source.0.is_empty() {
            return Ok(Verdict::default());
        }
        let scratch = workspace.scratch();
        let admitted = self.preparations.admit().await?;
        let Some(PreparedCommit { draft, .. }) = job.land(&scratch, order, &head).await? else {
            return Ok(Verdict::default());
        };
        let required = RequiredChecks { after: before.after(draft.edits())?, before };
        permit(caller, &target.name, skipped.iter().chain(required.before.differing(&required.after)))?;
        scratch.storage().flush().await?;
        drop(admitted);

        let state = State { requester: caller, reference: &target.name, commit: head.hash, edits: draft.edits() };
        let findings = self.checker.run_all(required.all(), &skipped, &state).await;
        let read = findings.iter().flat_map(|finding| &finding.read).cloned().collect();
        let inputs = CheckInputs::new(history, &head, job, read).await?;
        Ok(Verdict::new(required, inputs, &caller.on(&target.name), findings))
    }

    /// Runs the checks of a commit, leaving out any that the caller may not see.
    pub(crate) async fn run_checks_at(&self, caller: &Caller, at: &Ref) -> Result<Vec<CheckResult>> {
        let (history, rights) = (&self.workspace.history, caller.enter(Level::Read, &at.name)?);
        self.permit_holding(caller, &at.name, at.hash).await?;
        let mut checks = history.checks(&*history.named_commit(at.hash).await?).await?;
        checks.0.retain(|check, _| may_see(&rights, check));
        let reference = tarn_history::TransactionName::branch_of(&at.name);
        let state = State { requester: caller, reference, commit: at.hash, edits: &BTreeMap::new() };
        let findings = self.checker.run_all(checks.0.into_iter().collect(), &BTreeSet::new(), &state).await;
        Ok(findings.into_iter().map(|finding| finding.shown_to(&rights)).collect())
    }
}

/// Whether a check may be seen, which takes a read grant on its namespace.
fn may_see(rights: &tarn_auth::Rights, check: &Key) -> bool {
    check.parent().is_some_and(|namespace| rights.allows(Level::Read, &namespace))
}

/// The full names of the checks to skip. A mistyped name must not pass in silence.
fn resolve_skipped(
    caller: &Caller,
    branch: &str,
    names: &[Key],
    of_target: &Checks,
    of_source: &Checks,
) -> Result<BTreeSet<Key>> {
    let rights = caller.on(branch);
    let known = BTreeSet::from_iter(of_target.0.keys().chain(of_source.0.keys()).filter(|key| may_see(&rights, key)));
    let full_name = |name: &Key| {
        let is_meant = |check: &&&Key| **check == name || Key::new([check.name()]).is_ok_and(|bare| bare == *name);
        match Vec::from_iter(known.iter().filter(is_meant))[..] {
            [only] => Ok((*only).clone()),
            [] => Err(Error::not_found(format!("neither side has a check {name} to skip; SHOW CHECKS lists them"))),
            [first, ..] => {
                Err(Error::invalid(format!("several checks are called {name}; give the namespace too, as in {first}")))
            }
        }
    };
    names.iter().map(full_name).collect()
}

/// On a protected branch, only an admin may skip a check or merge a change to one.
fn permit<'a>(caller: &Caller, branch: &str, mut checks: impl Iterator<Item = &'a Key>) -> Result<()> {
    let rights = caller.on(branch);
    let is_admin = |check: &Key| check.parent().is_some_and(|namespace| rights.allows(Level::Admin, &namespace));
    let Some(check) = checks.find(|check| caller.is_protected(branch) && !is_admin(check)) else { return Ok(()) };
    let check = if may_see(&rights, check) { format!("the check {check}") } else { "a check".to_owned() };
    Err(caller.deny(format_args!(
        "may not skip, add, change or drop {check} on the protected branch {branch}: that takes an admin grant"
    )))
}
