//! Three-way merge of whole commits. One mechanism serves four purposes, which differ in their base:
//!
//! | Purpose | Base | Source |
//! |---|---|---|
//! | merging a branch | the best common ancestors, merged into one | the branch's head |
//! | landing a transaction | where it began | its hidden branch |
//! | cherry-pick | the commit's first parent | the commit |
//! | revert | the commit | its first parent |
//!
//! New files go to the storage that the caller gives, and no ref moves here.
#![warn(clippy::unwrap_used)]

mod base;
mod names;
pub mod notes;
mod restore;
mod retention;
mod row_checks;
mod table;
mod tables;
mod trace;
mod views;

use std::sync::Arc;

use futures::future::BoxFuture;
use tarn_error::{Error, Result};
use tarn_history::{Behaviors, Commit, Cutoff, Draft, History, MergeStep};
use tarn_store::Storage;
use tarn_table::{RowIds, TableIo};

use crate::names::{Purpose, ThreeWay};
pub use crate::table::merge_rows;

/// Access to a lake, for making commits on one branch.
#[derive(Clone)]
pub struct Workspace {
    /// The commits.
    pub history: History,
    /// The tables.
    pub io: TableIo,
    /// The branch's row ids.
    pub row_ids: RowIds,
    /// The cutoff of garbage collection that the ref will be moved under.
    pub cutoff: Arc<Cutoff>,
}

/// A commit that is ready to be made.
pub struct Ready {
    /// Its content.
    pub draft: Draft,
    /// Its message.
    pub message: String,
}

/// A merge commit's content, and what it does to each name.
type DraftWithSteps = (Draft, Vec<MergeStep>);

impl Workspace {
    /// The object store.
    pub fn storage(&self) -> &Storage {
        self.io.storage()
    }

    /// A workspace whose new files stay in memory until its storage is flushed.
    #[must_use]
    pub fn staged(&self) -> Self {
        let storage = self.storage().staged();
        Self { history: self.history.with_storage(storage.clone()), io: self.io.with_storage(storage), ..self.clone() }
    }

    /// A workspace for results that are thrown away.
    #[must_use]
    pub fn scratch(&self) -> Self {
        Self { row_ids: RowIds::default(), ..self.staged() }
    }

    /// A value for a content version or a replay mark.
    pub fn new_mark(&self) -> String {
        self.storage().world().new_id().simple().to_string()
    }

    /// Merges `source` into `target`. `None` if that holds it already.
    pub async fn merge(
        &self,
        source: &Arc<Commit>,
        target: &Arc<Commit>,
        behaviors: &Behaviors,
    ) -> Result<Option<Draft>> {
        Ok(self.merge_counting(source, target, behaviors, false).await?.map(|(draft, _)| draft))
    }

    /// Says what [`Self::merge`] would do, and stores nothing.
    pub async fn preview(
        &self,
        source: &Arc<Commit>,
        target: &Arc<Commit>,
        behaviors: &Behaviors,
    ) -> Result<Vec<MergeStep>> {
        Ok(self
            .scratch()
            .merge_counting(source, target, behaviors, true)
            .await?
            .map(|(_, steps)| steps)
            .unwrap_or_default())
    }

    fn merge_counting<'a>(
        &'a self,
        source: &'a Arc<Commit>,
        target: &'a Arc<Commit>,
        behaviors: &'a Behaviors,
        counts_rows: bool,
    ) -> BoxFuture<'a, Result<Option<DraftWithSteps>>> {
        Box::pin(async move {
            let bases = self.history.merge_bases(std::slice::from_ref(source), std::slice::from_ref(target)).await?;
            if bases.iter().any(|base| base.hash == source.hash) {
                return Ok(None);
            }
            let past = Self { cutoff: Arc::default(), ..self.scratch() };
            let base = past.combine(bases).await?;
            let mut draft = self.history.merge_draft(target.clone(), source.clone());
            let mut merge = ThreeWay::new(self, &past, Purpose::Branch, [&base, source, target]);
            merge.counts_rows = counts_rows;
            let steps = merge.apply(behaviors, &mut draft).await?.or_refuse(
            "the merge has conflicts, and nothing was merged",
            "Undo one side's change, or add BEHAVIORS <table> = FORCE to take the source's version of a table, or BEHAVIORS <table> = DROP to keep the target's",
        )?;
            Ok(Some((draft, steps)))
        })
    }

    /// Repeats or undoes on `target` what `commit` did. `None` if that changes nothing.
    pub fn replay<'a>(
        &'a self,
        commit: &'a Arc<Commit>,
        undo: bool,
        target: &'a Arc<Commit>,
    ) -> BoxFuture<'a, Result<Option<Ready>>> {
        Box::pin(async move {
            let (verb, hash) = (if undo { "Revert" } else { "Cherry-pick" }, commit.hash);
            let parent = commit
                .parents
                .first()
                .ok_or_else(|| Error::invalid("the lake's first commit cannot be picked or reverted"))?;
            let parent = &self.history.commit(*parent).await?;
            let (base, source) = if undo { (commit, parent) } else { (parent, commit) };
            let mut draft = self.history.draft(target.clone());
            let merge =
                ThreeWay::new(self, self, Purpose::Replay { commit: commit.clone(), undo }, [base, source, target]);
            merge.apply(&Behaviors::default(), &mut draft).await?.or_refuse(
            &format!("the {} has conflicts, and nothing was changed", verb.to_lowercase()),
            "The source is the commit and the target is the branch. First pick what the commit builds on or revert what came after it, or use RESTORE TABLE",
        )?;
            let message = format!("{verb} {}: {}", &hash.to_string()[..8], commit.message);
            Ok((!draft.is_empty()).then_some(Ready { draft, message }))
        })
    }

    /// Lands all commits from `base` to `head` on `target`, as one. `None` if that changes nothing.
    pub fn squash<'a>(
        &'a self,
        base: &'a Arc<Commit>,
        head: &'a Arc<Commit>,
        target: &'a Arc<Commit>,
    ) -> BoxFuture<'a, Result<Option<Ready>>> {
        Box::pin(async move {
            const LISTED: usize = 10;
            let mut draft = self.history.draft(target.clone());
            ThreeWay::new(self, self, Purpose::Transaction, [base, head, target])
                .apply(&Behaviors::default(), &mut draft)
                .await?
                .or_refuse(
                    "the transaction conflicts with what was committed since it began, and nothing was committed",
                    "The source is the transaction. ROLLBACK, and run it again",
                )?;
            let commits = self.history.since(std::slice::from_ref(base), head).await?;
            commits.iter().flat_map(|commit| &commit.changes).for_each(|change| draft.note(change.clone()));
            let mut messages: Vec<_> = commits.iter().take(LISTED).map(|commit| commit.message.clone()).collect();
            messages.extend((commits.len() > LISTED).then(|| format!("and {} more", commits.len() - LISTED)));
            Ok((!draft.is_empty()).then(|| Ready { draft, message: messages.join("; ") }))
        })
    }
}
