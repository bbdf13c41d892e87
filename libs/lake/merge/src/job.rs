//! One request to merge, pick, revert, restore or land a transaction.
//!
//! A job is prepared before it waits for its branch: it reads, decides and writes its data files then. In its turn it
//! goes over the names again, and reuses the result of each table that has not moved. Only the new snapshots are made
//! at that point, so that they carry the time at which they land.

use std::slice::from_ref;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use tarn_error::{Error, Result};
use tarn_history::{
    Behavior, Behaviors, Change, ChangeKind, Commit, Draft, Hash, Key, MergeAction, MergeStep, Resolutions,
    STATEMENT_PROPERTY,
};
use tokio::sync::Mutex;

use crate::base::Base;
use crate::names::{CONCURRENT_TABLES, CatalogOutcome};
use crate::past::HistorySinceBase;
use crate::plan_cache::PlanCache;
use crate::purpose::{MergePurpose, Stage};
use crate::sides::Sides;
use crate::table::ConflictListing;
use crate::three_way::ThreeWay;
use crate::{Workspace, notes};

/// How many names or messages a commit's message lists.
const MAX_LISTED: usize = 10;

/// What is to be brought to the target.
#[derive(Clone, Debug)]
pub enum Task {
    /// All that a commit holds and the target does not.
    Merge {
        /// The commit.
        source: Hash,
        /// What to do with each name.
        behaviors: Behaviors,
    },
    /// What a commit did to its first parent.
    CherryPick(Hash),
    /// The opposite of what a commit did to its first parent.
    Revert(Hash),
    /// One table as a commit has it. The key is its name in the target, or else in that commit.
    Restore(Hash, Key),
    /// All commits of a transaction, as one.
    Transaction {
        /// The commit at which the transaction began.
        base: Hash,
        /// The head of the transaction's hidden branch.
        head: Hash,
        /// Whether any change that the target has made to the same tables is a conflict.
        only_if_unchanged: bool,
    },
}

/// A task, and how it is to be done.
#[derive(Clone, Debug)]
pub struct Order {
    /// What is to be brought to the target.
    pub task: Task,
    /// How conflicting rows are settled. The conflicts of a transaction are never settled.
    pub on_conflict: Resolutions,
    /// The commit's message. If it is empty, the job writes one.
    pub message: String,
    /// What the user calls the source of a merge, for messages. If it is empty, they show its hash.
    pub source_name: String,
    /// The branch that takes the changes.
    pub target_name: String,
}

/// A commit that is ready to be made.
pub struct PreparedCommit {
    /// The commit's content.
    pub draft: Draft,
    /// The commit's message.
    pub message: String,
}

/// What has been worked out for a task so far. A job may be run against several heads of its branch.
#[derive(Default)]
pub struct MergeJob {
    ancestry: Mutex<Option<Ancestry>>,
    plans: PlanCache,
    steps: Mutex<Vec<MergeStep>>,
}

/// The base of a merge, and what each side has done since.
#[derive(Clone)]
struct Ancestry {
    base: Arc<Base>,
    past: Arc<HistorySinceBase>,
}

impl MergeJob {
    /// Says what the task would do, or fails with its conflicts.
    pub async fn preview(&self, workspace: &Workspace, order: &Order, target: &Arc<Commit>) -> Result<Vec<MergeStep>> {
        Box::pin(self.run(&workspace.scratch(), order, target, Stage::Preview)).await?;
        Ok(self.steps().await)
    }

    /// Does all of the work that [`Self::land`] can reuse.
    pub async fn prepare(&self, workspace: &Workspace, order: &Order, target: &Arc<Commit>) -> Result<()> {
        Box::pin(self.run(&workspace.scratch(), order, target, Stage::Prepare)).await.map(drop)
    }

    /// The commit on top of `target`. `None` if there is nothing to change.
    pub async fn land(
        &self,
        workspace: &Workspace,
        order: &Order,
        target: &Arc<Commit>,
    ) -> Result<Option<PreparedCommit>> {
        Box::pin(self.run(workspace, order, target, Stage::Land)).await
    }

    /// Prepares to list the conflicting rows of one table. `None` unless both sides have changed it.
    pub(crate) async fn listing(
        &self,
        workspace: &Workspace,
        task: &Task,
        target: &Arc<Commit>,
        key: &Key,
    ) -> Result<Option<(ConflictListing, Sides<Key>)>> {
        let Some(MergeInputs { purpose, bases, source }) = task.inputs(workspace, target).await? else {
            return Ok(None);
        };
        let Ancestry { base, past } = self.ancestry(workspace, bases, Sides { source, target: target.clone() }).await?;
        ThreeWay::new(workspace, purpose, &base, &past, &self.plans).listing(key).await
    }

    /// The commits from which the last run took both sides to have started.
    pub async fn bases(&self) -> Vec<Hash> {
        self.ancestry.lock().await.iter().flat_map(|known| &known.base.commits).map(|commit| commit.hash).collect()
    }

    /// What the last run did with each name.
    pub async fn steps(&self) -> Vec<MergeStep> {
        self.steps.lock().await.clone()
    }

    async fn run(
        &self,
        workspace: &Workspace,
        order: &Order,
        target: &Arc<Commit>,
        stage: Stage,
    ) -> Result<Option<PreparedCommit>> {
        let task = &order.task;
        self.steps.lock().await.clear();
        let Some(MergeInputs { purpose, bases, source }) = task.inputs(workspace, target).await? else {
            return Ok(None);
        };
        let Ancestry { base, past } =
            self.ancestry(workspace, bases, Sides { source: source.clone(), target: target.clone() }).await?;
        let verb = purpose.verb();
        let on_conflict =
            if matches!(task, Task::Transaction { .. }) { Resolutions::default() } else { order.on_conflict.clone() };
        let merge = ThreeWay {
            stage,
            on_conflict,
            listing_arguments: order.listing_arguments(),
            ..ThreeWay::new(workspace, purpose, &base, &past, &self.plans)
        };
        let mut draft = match task {
            Task::Merge { .. } => workspace.history.merge_draft(target.clone(), source.clone()),
            _ => workspace.history.draft(target.clone()),
        };
        let outcome = match task {
            Task::Merge { behaviors, .. } => merge.apply(behaviors, &mut draft).await?,
            Task::Restore(_, key) => merge.restore(key, &mut draft).await?,
            Task::Transaction { only_if_unchanged: true, .. } => {
                merge.apply(&Behaviors { default: Behavior::Strict, ..Behaviors::default() }, &mut draft).await?
            }
            _ => merge.apply(&Behaviors::default(), &mut draft).await?,
        };
        let (problem, remedy) = task.refusal(outcome.has_conflicting_rows);
        let CatalogOutcome { steps, mut tables, .. } = outcome.or_refuse(problem, remedy)?;
        tables.retain(|(_, plan)| stage != Stage::Preview || plan.has_new_key());
        let versions = tables.into_iter().map(async |(entry, plan)| {
            let version = async {
                let new_files = plan.write_files(workspace, &self.plans.copies).await?.combined.clone();
                let content = if stage == Stage::Land {
                    plan.store(workspace, &self.plans.copies, &entry).await?
                } else {
                    entry.content.clone()
                };
                Ok::<_, Error>((content, notes::for_combined_rows(plan.uuid(), new_files)))
            };
            let (content, combined) =
                version.await.map_err(|error| error.context(format_args!("cannot {verb} {}", entry.key)))?;
            Ok::<_, Error>((entry.key, content, combined))
        });
        let versions: Vec<_> =
            futures::stream::iter(Vec::from_iter(versions)).buffered(CONCURRENT_TABLES).try_collect().await?;
        for (key, content, combined) in versions {
            draft.put(key.clone(), Some(content));
            if combined.is_some() {
                draft.note(Change { key, kind: ChangeKind::Update, rows: combined });
            }
        }

        let message = order.describe(workspace, &base, &source, &steps, &mut draft).await?;
        *self.steps.lock().await = steps;
        Ok((matches!(task, Task::Merge { .. }) || !draft.is_empty()).then_some(PreparedCommit { draft, message }))
    }

    /// The base and the two sides' commits since, as far as possible from an earlier run.
    async fn ancestry(
        &self,
        workspace: &Workspace,
        bases: Vec<Arc<Commit>>,
        heads: Sides<Arc<Commit>>,
    ) -> Result<Ancestry> {
        let (history, mut known) = (&workspace.history, self.ancestry.lock().await);
        let hashes = |commits: &[Arc<Commit>]| Vec::from_iter(commits.iter().map(|commit| commit.hash));
        let fits = |Ancestry { base, past }: &Ancestry| {
            hashes(&base.commits) == hashes(&bases) && past.heads().source.hash == heads.source.hash
        };
        let (base, earlier) = match known.clone().filter(fits) {
            Some(Ancestry { base, past }) => (base, Some(past)),
            None => (Arc::new(Base::new(workspace, bases.clone()).await?), None),
        };
        let past = match earlier {
            Some(past) if past.heads().target.hash == heads.target.hash => past,
            // After a lost swap, the earlier target may be a commit that never landed.
            Some(past) if history.reaches(from_ref(&heads.target), &past.heads().target).await.unwrap_or(false) => {
                Arc::new(past.advanced_to(history, &heads.target).await?)
            }
            _ => Arc::new(HistorySinceBase::load(history, bases, heads).await?),
        };
        Ok(known.insert(Ancestry { base, past }).clone())
    }
}

/// A task as a three-way merge.
struct MergeInputs {
    purpose: MergePurpose,
    bases: Vec<Arc<Commit>>,
    source: Arc<Commit>,
}

impl Task {
    /// Finds the bases and the source of the task. Returns `None` if the target holds the source already.
    async fn inputs(&self, workspace: &Workspace, target: &Arc<Commit>) -> Result<Option<MergeInputs>> {
        let history = &workspace.history;
        let (purpose, bases, source) = match *self {
            Self::Merge { source, .. } => {
                let source = history.named_commit(source).await?;
                let bases = history.merge_bases(from_ref(&source), from_ref(target)).await?;
                if bases.iter().any(|base| base.hash == source.hash) {
                    return Ok(None);
                }
                (MergePurpose::Branch, bases, source)
            }
            Self::CherryPick(hash) | Self::Revert(hash) => {
                let (commit, undoes) = (history.named_commit(hash).await?, matches!(self, Self::Revert(_)));
                if undoes && commit.request_ids.len() > 1 {
                    return Err(shared_by_appends(&commit));
                }
                let no_parent = || Error::invalid("the lake's first commit cannot be picked or reverted");
                let parent = history.commit(commit.predecessor().ok_or_else(no_parent)?).await?;
                let (base, source) = if undoes { (commit.clone(), parent) } else { (parent, commit.clone()) };
                (MergePurpose::Replay { commit, undoes }, vec![base], source)
            }
            Self::Restore(hash, _) => (MergePurpose::Restore, vec![target.clone()], history.named_commit(hash).await?),
            Self::Transaction { base, head, .. } => {
                (MergePurpose::Transaction, vec![history.named_commit(base).await?], history.named_commit(head).await?)
            }
        };
        Ok(Some(MergeInputs { purpose, bases, source }))
    }

    /// What to say before a list of conflicts, and after it.
    fn refusal(&self, has_conflicting_rows: bool) -> (&'static str, &'static str) {
        let problem = match self {
            Self::Merge { .. } | Self::Restore(..) => "the merge has conflicts, and nothing was merged",
            Self::CherryPick(_) => "the cherry-pick has conflicts, and nothing was changed",
            Self::Revert(_) => "the revert has conflicts, and nothing was changed",
            Self::Transaction { .. } => {
                "the transaction conflicts with what was committed since it began, and nothing was committed"
            }
        };
        let remedy = match self {
            Self::Transaction { .. } => "The source is the transaction. ROLLBACK, and run it again",
            Self::Merge { .. } if has_conflicting_rows => {
                "To settle rows, use ON CONFLICT TAKE SOURCE or TAKE TARGET. COMBINE [ELSE TAKE SOURCE | TARGET] settles those \
                 whose columns it can tell apart"
            }
            Self::Merge { .. } | Self::Restore(..) => {
                "Undo one side's change, or add BEHAVIORS <table> = FORCE to take the source's version of a table, or \
                 BEHAVIORS <table> = DROP to keep the target's"
            }
            Self::CherryPick(_) | Self::Revert(_) if has_conflicting_rows => {
                "The source is the commit and the target is the branch. To settle rows, use ON CONFLICT TAKE SOURCE or \
                 TAKE TARGET. COMBINE [ELSE TAKE SOURCE | TARGET] settles those whose columns it can tell apart"
            }
            Self::CherryPick(_) | Self::Revert(_) => {
                "The source is the commit and the target is the branch. First pick what the commit builds on or revert \
                 what came after it, or use RESTORE TABLE"
            }
        };
        (problem, remedy)
    }
}

impl Order {
    /// What follows a table's name in a call of `merge_conflicts` that lists this order's conflicts.
    fn listing_arguments(&self) -> Option<String> {
        let (source, kind) = match &self.task {
            Task::Merge { source, .. } => (self.name_of(source), ""),
            Task::CherryPick(hash) => (short(hash), ", 'pick'"),
            Task::Revert(hash) => (short(hash), ", 'revert'"),
            Task::Restore(..) | Task::Transaction { .. } => return None,
        };
        Some(format!("'{source}', '{}'{kind}", self.target_name))
    }

    fn name_of(&self, source: &Hash) -> String {
        if self.source_name.is_empty() { short(source) } else { self.source_name.clone() }
    }

    /// Returns the commit's message. A transaction's commit also gets the notes of its statements.
    async fn describe(
        &self,
        workspace: &Workspace,
        base: &Base,
        source: &Arc<Commit>,
        steps: &[MergeStep],
        draft: &mut Draft,
    ) -> Result<String> {
        let or = |usual: String| if self.message.is_empty() { usual } else { self.message.clone() };
        let message = match &self.task {
            Task::Merge { source, behaviors } => {
                let names = |wanted: &dyn Fn(&MergeStep) -> bool| {
                    listing(steps.iter().filter(|step| wanted(step)).map(|step| step.key.to_string()), ", ")
                };
                let forced =
                    names(&|step| behaviors.for_names(step.previous_key.iter().chain([&step.key])) == Behavior::Force);
                let lists = [("FORCE", forced), ("DROP", names(&|step| step.action == MergeAction::Skip))];
                let lists = lists.iter().filter(|(_, names)| !names.is_empty());
                let message = or(format!("Merge {} into {}", self.name_of(source), self.target_name));
                lists.fold(message, |message, (how, names)| format!("{message}, with {how} for {names}"))
            }
            Task::CherryPick(hash) => or(format!("Cherry-pick {}: {}", short(hash), source.message)),
            Task::Revert(hash) => or(format!("Revert {}: {}", short(hash), base.merged.message)),
            Task::Restore(hash, key) => {
                or(format!("Restore {} to {}", steps.last().map_or(key, |step| &step.key), short(hash)))
            }
            Task::Transaction { .. } => {
                let commits = workspace.history.since(&base.commits, source).await?;
                commits.iter().flat_map(|commit| &commit.changes).for_each(|change| draft.note(change.clone()));
                let mut statements = Vec::from_iter(
                    commits.iter().filter_map(|commit| commit.properties.get(STATEMENT_PROPERTY).cloned()),
                );
                statements.dedup();
                if !statements.is_empty() {
                    draft.describe([(STATEMENT_PROPERTY.to_owned(), listing(statements.into_iter(), ";\n"))].into());
                }
                or(listing(commits.iter().map(|commit| commit.message.clone()), "; "))
            }
        };
        Ok(steps
            .iter()
            .filter_map(|step| step.warning.as_ref())
            .take(MAX_LISTED)
            .fold(message, |message, warning| format!("{message}. {warning}")))
    }
}

/// Format 1 stored appends that came at once as one commit, with nothing to tell whose rows are whose.
fn shared_by_appends(commit: &Commit) -> Error {
    Error::refused(format!(
        "the commit holds {} separate inserts, which Tarn 0.1.0 stored as one, and a revert would remove the rows of all. \
         DELETE the rows that should go, or use RESTORE TABLE",
        commit.request_ids.len()
    ))
}

/// The digits of a hash that a message shows.
fn short(hash: &Hash) -> String {
    hash.to_string()[..8].to_owned()
}

fn listing(mut items: impl Iterator<Item = String>, separator: &str) -> String {
    let mut listed = Vec::from_iter(items.by_ref().take(MAX_LISTED));
    listed.extend(Some(items.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    listed.join(separator)
}
