//! The state of one three-way merge, and the values that its steps hand to one another.
//!
//! [`crate::subjects`] finds each [`MergeSubject`]. [`crate::names`], [`crate::bring_table`] and [`crate::views`] turn each
//! into a [`ResolvedEntry`].

use std::sync::Arc;

use tarn_error::Result;
use tarn_history::{
    Behavior, ChangeKind, Content, Entry, Identity, Key, MergeAction, MergeStep, Object, Resolution, Resolutions,
    RowNotes,
};
use tokio::sync::OnceCell;

use crate::Workspace;
use crate::base::Base;
use crate::past::{HistorySinceBase, SharedChange};
use crate::plan_cache::PlanCache;
use crate::purpose::{MergePurpose, Stage};
use crate::retention::Need;
use crate::sides::ThreeVersions;
use crate::table::TablePlan;

/// One merge of a source into a target.
pub(crate) struct ThreeWay<'a> {
    pub(crate) workspace: &'a Workspace,
    pub(crate) purpose: MergePurpose,
    pub(crate) base: &'a Base,
    pub(crate) past: &'a HistorySinceBase,
    pub(crate) plans: &'a PlanCache,
    pub(crate) stage: Stage,
    pub(crate) on_conflict: Resolutions,
    /// What follows the table's name in a call of `merge_conflicts` for this merge, if that can list its conflicts.
    pub(crate) listing_arguments: Option<String>,
    /// Until when a ref held the source, once a table has needed that.
    pub(crate) source_until: OnceCell<i64>,
}

/// One namespace, table or view that the source has changed.
pub(crate) struct MergeSubject<'a> {
    pub(crate) identity: Identity,
    /// The three entries. The base's entry is as it would be after the changes in `shared`.
    pub(crate) entries: ThreeVersions<Option<Entry>>,
    /// The entry that the base really has.
    pub(crate) stored_base: Option<Entry>,
    /// The changes that both sides have had since the base, as by a cherry-pick.
    pub(crate) shared: Vec<SharedChange<'a>>,
    pub(crate) behavior: Behavior,
    pub(crate) resolution: Resolution,
}

/// What the target is to have for one namespace, table or view.
pub(crate) struct ResolvedEntry {
    pub(crate) step: MergeStep,
    /// The new content, or `None` if the name is dropped. If there is a plan, the table's metadata file is still to be
    /// made.
    pub(crate) content: Option<Content>,
    pub(crate) plan: Option<Arc<TablePlan>>,
    pub(crate) kind: ChangeKind,
    pub(crate) notes: Option<RowNotes>,
}

impl ResolvedEntry {
    pub(crate) fn new(key: &Key, content: Option<Content>, action: MergeAction) -> Self {
        Self { step: MergeStep::new(key.clone(), action), content, plan: None, kind: ChangeKind::Merge, notes: None }
    }
}

impl MergeSubject<'_> {
    /// The entry whose name the user knows: the target's, or else the source's.
    pub(crate) fn entry(&self) -> Option<&Entry> {
        self.entries.target.as_ref().or(self.entries.source.as_ref())
    }
}

impl<'a> ThreeWay<'a> {
    pub(crate) fn new(
        workspace: &'a Workspace,
        purpose: MergePurpose,
        base: &'a Base,
        past: &'a HistorySinceBase,
        plans: &'a PlanCache,
    ) -> Self {
        // The swap that lands a transaction requires that its hidden branch is still there.
        let source_until = OnceCell::new_with(matches!(purpose, MergePurpose::Transaction).then_some(i64::MAX));
        Self {
            workspace,
            purpose,
            base,
            past,
            plans,
            stage: Stage::Land,
            on_conflict: Resolutions::default(),
            listing_arguments: None,
            source_until,
        }
    }

    /// Refuses files of the source that garbage collection may take.
    pub(crate) async fn check_source(&self, object: &Object, need: Need) -> Result<()> {
        let (Workspace { history, cutoff, .. }, source) = (self.workspace, &self.past.heads().source);
        let until = self.source_until.get_or_try_init(|| history.held_until(source, cutoff)).await?;
        self.workspace.check_object(source, *until, object, need).await
    }
}
