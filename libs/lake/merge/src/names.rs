//! Merges the catalog: what exists, and under which name.
//!
//! A table or view is followed by its UUID, so that a rename and an edit both land.

use std::sync::Arc;

use futures::lock::Mutex;
use tarn_error::{Detail, Error, MergeConflict, MergeConflicts, Result};
use tarn_history::{
    Behavior, Behaviors, Change, ChangeKind, Commit, Conflict, Content, Draft, Entry, Key, MergeAction, MergeStep,
    RowNotes,
};

use crate::Workspace;
use crate::base::is_disputed;
use crate::table::{merge_properties, three_way};

pub(crate) enum Purpose {
    Branch,
    Transaction,
    Replay { commit: Arc<Commit>, undo: bool },
}

/// One merge of a source into a target.
pub(crate) struct ThreeWay<'a> {
    pub(crate) workspace: &'a Workspace,
    /// Where the base can be read.
    pub(crate) past: &'a Workspace,
    pub(crate) purpose: Purpose,
    pub(crate) base: &'a Arc<Commit>,
    pub(crate) sides: [&'a Arc<Commit>; 2],
    /// Each side's commits since the base, once a table has needed them.
    pub(crate) commits: Mutex<Option<[Vec<Arc<Commit>>; 2]>>,
    /// Until when a ref held the source, once a table has needed that.
    pub(crate) source_until: Mutex<Option<i64>>,
    /// Whether to count the rows of tables that are taken as they are.
    pub(crate) counts_rows: bool,
}

/// What the target is to have for one namespace, table or view.
pub(crate) struct Resolved {
    pub(crate) content: Option<Content>,
    pub(crate) action: MergeAction,
    pub(crate) kind: ChangeKind,
    pub(crate) notes: Option<RowNotes>,
    pub(crate) rows: (u64, u64),
}

#[derive(Default)]
pub(crate) struct Outcome {
    steps: Vec<MergeStep>,
    conflicts: Vec<Conflict>,
    /// One side's entry for each thing whose two versions conflict.
    pub(crate) disputed: Vec<Entry>,
}

impl Resolved {
    pub(crate) fn plain(content: Option<Content>, action: MergeAction) -> Self {
        Self { content, action, kind: ChangeKind::Merge, notes: None, rows: (0, 0) }
    }
}

impl Outcome {
    pub(crate) fn or_refuse(mut self, problem: &str, remedy: &str) -> Result<Vec<MergeStep>> {
        self.steps.sort_by(|a, b| a.key.cmp(&b.key));
        self.conflicts.sort_by(|a, b| a.key.cmp(&b.key));
        self.conflicts.dedup_by(|a, b| a.key == b.key);
        if self.conflicts.is_empty() { Ok(self.steps) } else { Err(refusal(problem, &self.conflicts, remedy)) }
    }
}

/// The error of a merge that has conflicts. Its message and its detail both list the first ones.
fn refusal(problem: &str, conflicts: &[Conflict], remedy: &str) -> Error {
    const MAX_LISTED: usize = 10;
    let listed = conflicts.iter().take(MAX_LISTED);
    let listed =
        Vec::from_iter(listed.map(|each| MergeConflict { name: each.key.to_string(), cause: each.cause.clone() }));
    let omitted = conflicts.len() - listed.len();
    let mut causes = Vec::from_iter(listed.iter().map(|MergeConflict { name, cause }| format!("{name}: {cause}")));
    causes.extend((omitted > 0).then(|| format!("and {omitted} more")));
    Error::conflict(format!("{problem}. {}. {remedy}", causes.join("; ")))
        .with_detail(Detail::MergeConflicts(MergeConflicts { listed, omitted }))
}

pub(crate) fn conflict<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::conflict(cause))
}

impl<'a> ThreeWay<'a> {
    pub(crate) fn new(
        workspace: &'a Workspace,
        past: &'a Workspace,
        purpose: Purpose,
        [base, source, target]: [&'a Arc<Commit>; 3],
    ) -> Self {
        // The swap that lands a transaction requires that its hidden branch is still there.
        let source_until = Mutex::new(matches!(purpose, Purpose::Transaction).then_some(i64::MAX));
        Self {
            workspace,
            past,
            purpose,
            base,
            sides: [source, target],
            commits: Mutex::default(),
            source_until,
            counts_rows: false,
        }
    }

    /// Puts all that does not conflict into `draft`, which starts as the target.
    pub(crate) async fn apply(&self, behaviors: &Behaviors, draft: &mut Draft) -> Result<Outcome> {
        let history = &self.past.history;
        let (theirs, ours) =
            futures::try_join!(history.compare(self.base, self.sides[0]), history.compare(self.base, self.sides[1]))?;
        let (mut outcome, mut arrivals, mut touched) = (Outcome::default(), Vec::new(), Vec::new());
        for (identity, [base, source]) in &theirs {
            let target = ours.get(identity).map_or(base, |[_, target]| target);
            let entries = [base.as_ref(), source.as_ref(), target.as_ref()];
            let Some(known) = entries.into_iter().rev().flatten().next() else { continue };
            let has_returned =
                matches!(entries, [Some(base), Some(source), Some(_)] if has_returned(&base.content, &source.content));
            if (Entry::same(entries[0], entries[1]) && !has_returned) || Entry::same(entries[1], entries[2]) {
                continue;
            }
            let named = entries.into_iter().rev().flatten().find_map(|entry| behaviors.by_name.get(&entry.key));
            let behavior = named.copied().unwrap_or(behaviors.default);
            if behavior == Behavior::Drop {
                outcome.steps.push(MergeStep { key: known.key.clone(), action: MergeAction::Skip, rows: (0, 0) });
                continue;
            }
            match Box::pin(self.resolve(entries, behavior)).await {
                Ok(None) => {}
                Ok(Some((key, resolved))) => {
                    // All leave their old names before any takes a new one, since two may swap.
                    if let Some(Entry { key, .. }) = target {
                        draft.put(key.clone(), None);
                        touched.push(key.clone());
                    }
                    arrivals.push((key, resolved));
                }
                Err(error) if error.kind().is_any_conflict() => {
                    outcome.conflicts.push(Conflict { key: known.key.clone(), cause: error.to_string() });
                    outcome.disputed.push(known.clone());
                }
                Err(error) => return Err(error.context(format_args!("cannot merge {}", known.key))),
            }
        }
        for (key, Resolved { content, action, kind, notes, rows }) in arrivals {
            if content.is_some() {
                if let Some(there) = draft.get(&key).await? {
                    if behaviors.by_name.get(&key).copied().unwrap_or(behaviors.default) != Behavior::Force {
                        let cause = format!("the target has another {} of this name", there.content.noun());
                        outcome.conflicts.push(Conflict { key, cause });
                        continue;
                    }
                    let Resolved { action, kind, rows, .. } = self.take(None, Some(there.content), true).await?;
                    draft.note(Change { key: there.key.clone(), kind, rows: None });
                    outcome.steps.push(MergeStep { key: there.key, action, rows });
                }
                draft.put(key.clone(), content);
                touched.push(key.clone());
            }
            draft.note(Change { key: key.clone(), kind, rows: notes });
            outcome.steps.push(MergeStep { key, action, rows });
        }
        for key in touched {
            outcome.conflicts.extend(orphaned(draft, &key).await?.map(|cause| Conflict { key, cause }));
        }
        Ok(outcome)
    }

    /// The name and content of something that the source changed. `None` if the target stays as it is.
    async fn resolve(
        &self,
        [base, source, target]: [Option<&Entry>; 3],
        behavior: Behavior,
    ) -> Result<Option<(Key, Resolved)>> {
        let is_one_sided = Entry::same(base, target);
        let content = |entry: Option<&Entry>| entry.map(|entry| entry.content.clone());
        let (source, target) = match (source, target) {
            _ if behavior == Behavior::Strict && !is_one_sided => {
                return conflict("both sides changed it, which STRICT does not allow");
            }
            (Some(source), Some(target)) if is_one_sided || behavior != Behavior::Force => (source, target),
            (Some(Entry { key, .. }), _) | (None, Some(Entry { key, .. }))
                if is_one_sided || behavior == Behavior::Force =>
            {
                return Ok(Some((key.clone(), self.take(content(source), content(target), !is_one_sided).await?)));
            }
            (None, _) => return conflict("the source dropped it and the target changed it"),
            (Some(_), _) => return conflict("the source changed it and the target dropped it, or never had it"),
        };
        let spelled = |entry: &Entry| (entry.key.clone(), entry.key.name().to_owned());
        let key = match three_way(base.map(spelled), spelled(source), spelled(target)) {
            Some((key, _)) => key,
            None if source.key == target.key => target.key.clone(),
            None => return conflict(format!("both sides renamed it, the source to {}", source.key)),
        };
        let resolved = self.merge_content(base.map(|base| &base.content), [&source.content, &target.content]).await?;
        let is_renamed = key.parts() != target.key.parts();
        Ok(resolved
            .or_else(|| is_renamed.then(|| Resolved::plain(content(Some(target)), MergeAction::Combine)))
            .map(|resolved| (key, resolved)))
    }

    async fn merge_content(&self, base: Option<&Content>, [source, target]: [&Content; 2]) -> Result<Option<Resolved>> {
        let is_base =
            |content: &Content| base.is_some_and(|base| base.is_equivalent(content) && !has_returned(base, content));
        if is_base(source) || source.is_equivalent(target) {
            return Ok(None);
        }
        if base.is_some_and(is_disputed) {
            return conflict("the branches' common ancestors disagree about it, and so do the branches");
        }
        // Undoing or repeating a change adds a snapshot, so that the table keeps its own past.
        let is_replay = matches!(self.purpose, Purpose::Replay { .. }) && target.table().is_some();
        let take = async || self.take(Some(source.clone()), Some(target.clone()), false).await.map(Some);
        if is_base(target) && !is_replay {
            // Taking the source's version would undo the target's maintenance, on a busy branch every time.
            if let [Some(base), Some(source), Some(target)] =
                [base, Some(source), Some(target)].map(|content| content?.table())
                && base.metadata_location != target.metadata_location
                && let Some(resolved) = Box::pin(self.merge_past_maintenance(base, [source, target])).await?
            {
                return Ok(Some(resolved));
            }
            return take().await;
        }
        let combined = match (source, target) {
            (Content::Table(source), Content::Table(target)) => {
                Box::pin(self.merge_table(base.and_then(Content::table), [source, target])).await
            }
            (Content::Namespace(source), Content::Namespace(target)) => {
                let base = if let Some(Content::Namespace(base)) = base { base } else { &Default::default() };
                let merged = merge_properties([base, source, target])?;
                Ok((merged != *target).then(|| Resolved::plain(Some(Content::Namespace(merged)), MergeAction::Combine)))
            }
            (Content::View(source), Content::View(target)) => self.merge_view(base, [source, target]).await,
            _ => conflict("it is a table on one side and a view on the other"),
        };
        match combined {
            // With nothing on top of it, even a change that has no inverse can be undone.
            Err(error) if error.kind().is_any_conflict() && is_base(target) => take().await,
            combined => combined,
        }
    }
}

/// Says why `key` would leave a name outside any namespace, if it would.
async fn orphaned(draft: &Draft, key: &Key) -> Result<Option<String>> {
    let is_namespace = |entry: &Option<Entry>| matches!(entry, Some(Entry { content: Content::Namespace(_), .. }));
    let entry = draft.get(key).await?;
    if let Some(parent) = key.parent().filter(|_| entry.is_some())
        && !is_namespace(&draft.get(&parent).await?)
    {
        return Ok(Some(format!("the target has no namespace {parent} to hold it, so create that first")));
    }
    if !is_namespace(&entry)
        && let Some(child) = draft.any_child(key).await?
    {
        return Ok(Some(format!(
            "the source dropped this namespace and the target has {} in it, so drop that first",
            child.key
        )));
    }
    Ok(None)
}

/// Whether a table that looks unchanged was restored. It may have had rows since that the other side has picked.
fn has_returned(base: &Content, side: &Content) -> bool {
    base.table().zip(side.table()).is_some_and(|(base, side)| base.replay_mark != side.replay_mark)
}
