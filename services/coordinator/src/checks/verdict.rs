//! The results of a merge's checks, and whether they still hold when the merge's turn comes.

use std::collections::{BTreeMap, BTreeSet};

use tarn_auth::Rights;
use tarn_error::{Detail, Error, ErrorKind, MergeConflict, MergeConflicts, Result};
use tarn_history::{CheckResult, CheckStatus, Checks, Commit, Entry, Hash, History, Key, MergeAction};
use tarn_merge::{MergeJob, PreparedCommit};

use super::may_see;
use super::running::Finding;

/// Whether a merge may land, and what that depends on. The default is for a merge that has no checks.
#[derive(Default)]
pub(crate) struct Verdict {
    required: RequiredChecks,
    inputs: CheckInputs,
    /// The results that the caller may see.
    results: Vec<CheckResult>,
    /// Why the merge must not land.
    refusal: Option<Error>,
}

/// The target's checks before the merge and after it. The result must pass both, so a source cannot drop a check that
/// stands in its way.
#[derive(Default, PartialEq)]
pub(super) struct RequiredChecks {
    pub(super) before: Checks,
    pub(super) after: Checks,
}

impl RequiredChecks {
    pub(super) fn all(&self) -> BTreeSet<(Key, Hash)> {
        self.before.0.iter().chain(&self.after.0).map(|(key, hash)| (key.clone(), *hash)).collect()
    }
}

/// Everything that decides what the checks will read in the merged result. While these inputs stay the same, the
/// verdict holds.
#[derive(Default)]
pub(super) struct CheckInputs {
    read: BTreeSet<Key>,
    bases: Vec<Hash>,
    /// What the target has under those names, and under the names that the merge changes to them.
    entries: BTreeMap<Key, Option<Entry>>,
    steps: Vec<Step>,
}

/// What a merge does to a name.
#[derive(PartialEq)]
struct Step {
    key: Key,
    action: MergeAction,
    rows_added: u64,
    rows_deleted: u64,
}

impl CheckInputs {
    /// The inputs of checks that have read the names `read`. `job` must just have been run against `head`.
    pub(super) async fn new(history: &History, head: &Commit, job: &MergeJob, read: BTreeSet<Key>) -> Result<Self> {
        let (mut names, mut steps) = (read.clone(), Vec::new());
        for step in job.steps().await {
            if step.previous_key.iter().chain([&step.key]).any(|key| read.contains(key)) {
                names.extend(step.previous_key);
                let tarn_history::MergeStep { key, action, rows_added, rows_deleted, .. } = step;
                steps.push(Step { key, action, rows_added, rows_deleted });
            }
        }
        let mut entries = BTreeMap::new();
        for key in names {
            entries.insert(key.clone(), history.get(head, &key).await?);
        }
        Ok(Self { read, bases: job.bases().await, entries, steps })
    }

    /// Whether the checks would read the same rows under both. Maintenance makes no difference.
    fn is_like(&self, other: &Self) -> bool {
        let mut entries = self.entries.values().zip(other.entries.values());
        self.bases == other.bases
            && self.steps == other.steps
            && self.entries.keys().eq(other.entries.keys())
            && entries.all(|(own, other)| Entry::same(own.as_ref(), other.as_ref()))
    }
}

impl Verdict {
    pub(super) fn new(required: RequiredChecks, inputs: CheckInputs, rights: &Rights, findings: Vec<Finding>) -> Self {
        let mut results = Vec::from_iter(findings.into_iter().map(|finding| finding.shown_to(rights)));
        // If the merge changes a check, both versions have run.
        results.dedup();
        let failures = Vec::from_iter(results.iter().filter_map(|result| failure(result, rights)));
        let refusal = (!failures.is_empty()).then(|| {
            let remedy =
                "Mend the source or the check, and merge again. To pass over a check, add SKIP CHECK and its name";
            MergeConflicts::refusal(
                "the merged result does not pass its checks, and nothing was merged",
                failures,
                remedy,
            )
        });
        results.retain(|result| may_see(rights, &result.key));
        Self { required, inputs, results, refusal }
    }

    /// The verdict on a merge that failed before its checks could run.
    pub(crate) fn refusing(error: Error) -> Self {
        Self { refusal: Some(error), ..Self::default() }
    }

    /// The checks that were passed or skipped, or the refusal if any check has failed.
    pub(crate) fn results(&self) -> Result<Vec<CheckResult>> {
        self.refusal.clone().map_or_else(|| Ok(self.results.clone()), Err)
    }

    /// The names of the checks that were skipped, in words.
    pub(crate) fn skipped(&self) -> Option<String> {
        let skipped = self.results.iter().filter(|result| result.status == CheckStatus::Skipped);
        Some(Vec::from_iter(skipped.map(|result| result.key.to_string())).join(", ")).filter(|names| !names.is_empty())
    }

    /// The names of the target on which the verdict depends.
    pub(crate) fn watched(&self) -> impl Iterator<Item = &Key> {
        self.inputs.entries.keys()
    }

    /// Lets the merge that `job` has just made on `head` land, if it is the one that passed.
    pub(crate) async fn admit(
        &self,
        history: &History,
        head: &Commit,
        job: &MergeJob,
        merge: &mut PreparedCommit,
    ) -> Result<()> {
        self.results()?;
        let before = history.checks(head).await?;
        let required = RequiredChecks { after: before.after(merge.draft.edits())?, before };
        let read = &self.inputs.read;
        if required != self.required
            || !(read.is_empty() || self.inputs.is_like(&CheckInputs::new(history, head, job, read.clone()).await?))
        {
            let message = "what the checks have read keeps changing, and nothing was merged; try again";
            return Err(Error::new(ErrorKind::Unavailable, message).with_detail(Detail::ChecksOutdated));
        }
        merge.message.extend(self.skipped().map(|names| format!(". Merged with SKIP CHECK {names}")));
        Ok(())
    }
}

/// Why a result keeps the merge from landing, if it does.
fn failure(CheckResult { key, status, detail }: &CheckResult, rights: &Rights) -> Option<MergeConflict> {
    let cause = match status {
        CheckStatus::Passed | CheckStatus::Skipped => return None,
        CheckStatus::Failed => format!("the check has found rows: {detail}"),
        CheckStatus::Broken => format!("the check cannot run: {detail}"),
    };
    Some(match may_see(rights, key) {
        true => MergeConflict { name: key.to_string(), cause, is_check: true },
        false => MergeConflict {
            name: "(hidden)".to_owned(),
            cause: "a check that you may not see has failed".to_owned(),
            is_check: true,
        },
    })
}
