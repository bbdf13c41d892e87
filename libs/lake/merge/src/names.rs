//! The rules for the catalog: whether each namespace, table and view exists after the merge, and under which name. The
//! content of tables is left to [`crate::bring_table`], and that of views to [`crate::views`].
//!
//! A table or view is followed by its UUID, so that a rename and an edit both land.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use tarn_error::{Detail, Error, MergeConflict, MergeConflicts, Result};
use tarn_history::{
    Behavior, Behaviors, Change, Commit, Content, Definition, Draft, Entry, Identity, Key, MergeAction, MergeStep,
    RowNotes, Tracing, check_of_property,
};

use crate::base::is_disputed;
use crate::conflict::conflict;
use crate::event::{ChangeId, Event};
use crate::notes::are_for_combined_rows;
use crate::purpose::MergePurpose;
use crate::sides::{ThreeVersions, merge_maps, three_way};
use crate::table::TablePlan;
use crate::three_way::{MergeSubject, ResolvedEntry, ThreeWay};

/// How many tables of one merge are worked on at once.
pub(crate) const CONCURRENT_TABLES: usize = 8;

/// What a merge has decided for all names.
#[derive(Default)]
pub(crate) struct CatalogOutcome {
    pub(crate) steps: Vec<MergeStep>,
    /// The tables whose new versions are still to be stored.
    pub(crate) tables: Vec<(Entry, Arc<TablePlan>)>,
    conflicts: BTreeMap<Key, String>,
    /// Whether some conflicts are over rows, which `ON CONFLICT` can settle.
    pub(crate) has_conflicting_rows: bool,
    /// One side's entry for each thing whose two versions conflict.
    pub(crate) disputed: Vec<Entry>,
}

impl CatalogOutcome {
    pub(crate) fn or_refuse(mut self, problem: &str, remedy: &str) -> Result<Self> {
        self.steps.sort_by(|a, b| a.key.cmp(&b.key));
        if self.conflicts.is_empty() {
            return Ok(self);
        }
        let conflicts = self.conflicts.into_iter().map(|(key, cause)| MergeConflict {
            name: key.to_string(),
            cause,
            is_check: false,
        });
        Err(MergeConflicts::refusal(problem, conflicts.collect(), remedy))
    }

    /// Notes why a name cannot be merged, unless it has a cause already.
    fn refuse(&mut self, key: Key, cause: String) {
        self.conflicts.entry(key).or_insert(cause);
    }

    /// Puts what has been resolved into the draft, whose name for it must be free.
    pub(crate) fn accept(
        &mut self,
        ResolvedEntry { step, content, plan, kind, notes }: ResolvedEntry,
        draft: &mut Draft,
    ) {
        if let Some(content) = content {
            draft.put(step.key.clone(), Some(content.clone()));
            self.tables.extend(plan.map(|plan| (Entry { key: step.key.clone(), content }, plan)));
        }
        draft.note(Change { key: step.key.clone(), kind, rows: notes });
        self.steps.push(step);
    }
}

impl ThreeWay<'_> {
    /// Puts all that does not conflict into `draft`, which starts as the target.
    pub(crate) async fn apply(&self, behaviors: &Behaviors, draft: &mut Draft) -> Result<CatalogOutcome> {
        let subjects = self.subjects(behaviors).await?;
        let results = Vec::from_iter(subjects.iter().map(|subject| Box::pin(self.resolve(subject))));
        let results: Vec<_> = futures::stream::iter(results).buffered(CONCURRENT_TABLES).collect().await;
        let (mut outcome, mut arrivals, mut touched) = (CatalogOutcome::default(), Vec::new(), Vec::new());
        for (subject, result) in subjects.iter().zip(results) {
            let Some(known) = subject.entry() else { continue };
            match result {
                Ok(None) => {}
                Ok(Some(ResolvedEntry { step: step @ MergeStep { action: MergeAction::Skip, .. }, .. })) => {
                    draft.skip(known.clone());
                    outcome.steps.push(step);
                }
                Ok(Some(resolved)) => {
                    // All entries leave their old names before any takes a new one, since two may swap.
                    if let Some(Entry { key, .. }) = &subject.entries.target {
                        draft.put(key.clone(), None);
                        touched.push(key.clone());
                    }
                    arrivals.push(resolved);
                }
                Err(error) if error.kind().is_any_conflict() => {
                    outcome.has_conflicting_rows |= error.has(Detail::ConflictingRows);
                    outcome.refuse(known.key.clone(), self.cause_of(&known.key, &error));
                    outcome.disputed.push(known.clone());
                }
                Err(error) => return Err(error.context(format_args!("cannot {} {}", self.purpose.verb(), known.key))),
            }
        }
        for resolved in arrivals {
            let key = resolved.step.key.clone();
            if let Some(there) = draft.get(&key).await?.filter(|_| resolved.content.is_some()) {
                if behaviors.for_names([&key]) != Behavior::Force {
                    let cause = format!("the target has another {} of this name", there.content.noun());
                    outcome.refuse(key, cause);
                    continue;
                }
                outcome.accept(self.displace(&there).await?, draft);
            }
            outcome.accept(resolved, draft);
            touched.push(key);
        }
        for key in touched {
            if let Some(cause) = orphaned(draft, &key).await? {
                outcome.refuse(key, cause);
            }
        }
        Ok(outcome)
    }

    /// A conflict's message. The message of a conflict over rows ends with the statement that lists them.
    fn cause_of(&self, key: &Key, error: &Error) -> String {
        match self.listing_arguments.as_ref().filter(|_| error.has(Detail::ConflictingRows)) {
            Some(rest) => format!(
                "{error}. To see all: SELECT * FROM merge_conflicts('{}', {rest})",
                key.to_string().replace('\\', "\\\\").replace('\'', "''")
            ),
            None => error.to_string(),
        }
    }

    /// Decides one namespace, table or view: its content, and then its name. Returns `None` if the target stays as it
    /// is.
    async fn resolve(&self, subject: &MergeSubject<'_>) -> Result<Option<ResolvedEntry>> {
        let ThreeVersions { base, source, target } = subject.entries.as_ref().map(Option::as_ref);
        let is_one_sided = Entry::same(base, target);
        match subject.behavior {
            Behavior::Drop => {
                return Ok(subject.entry().map(|entry| ResolvedEntry::new(&entry.key, None, MergeAction::Skip)));
            }
            Behavior::Strict if !is_one_sided => return conflict("both sides changed it, which STRICT does not allow"),
            Behavior::Force => {}
            _ if matches!(self.purpose, MergePurpose::Branch)
                && self.past.source_has_skipped(&subject.identity).await? =>
            {
                return conflict(
                    "the source has left out some of the target's changes to it, by a merge with DROP, so this merge could undo them. Cherry-pick the source's commits instead",
                );
            }
            Behavior::Strict | Behavior::Normal => {}
        }
        let takes_source = is_one_sided || subject.behavior == Behavior::Force;
        let mut resolved = match (source, target) {
            (Some(source), Some(target)) if !takes_source => self.combine(subject, source, target).await?,
            (Some(source), _) if takes_source => self.take_source(subject, source).await?,
            (None, Some(target)) if takes_source => Some(self.remove(target).await?),
            (None, _) if matches!(self.purpose, MergePurpose::Replay { undoes: true, .. }) => {
                return conflict("the commit created it, and the target has changed it since");
            }
            (None, _) => return conflict("the source dropped it and the target changed it"),
            (Some(_), _) => return conflict("the source changed it and the target dropped it, or never had it"),
        };
        if let (Some(source), Some(target)) = (source, target) {
            let spelled = |entry: &'_ Entry| entry.key.parts().to_vec();
            let key = match three_way(base.map(spelled), spelled(source), spelled(target)) {
                _ if takes_source => &source.key,
                Some(parts) if parts == spelled(source) => &source.key,
                None if source.key != target.key => {
                    return conflict(format!("both sides renamed it, the source to {}", source.key));
                }
                _ => &target.key,
            };
            if key.parts() != target.key.parts() {
                let renamed = resolved
                    .get_or_insert_with(|| ResolvedEntry::new(key, Some(target.content.clone()), MergeAction::Combine));
                (renamed.step.key, renamed.step.previous_key) = (key.clone(), Some(target.key.clone()));
            }
        }
        match resolved {
            Some(resolved) => self.completed(subject, resolved).await.map(Some),
            None => Ok(None),
        }
    }

    /// Puts the source's content in place of the target's, if the target has any.
    pub(crate) async fn take_source(
        &self,
        subject: &MergeSubject<'_>,
        source: &Entry,
    ) -> Result<Option<ResolvedEntry>> {
        let target = subject.entries.target.as_ref();
        let key = &target.unwrap_or(source).key;
        let action = if target.is_some() { MergeAction::Take } else { MergeAction::Create };
        match &source.content {
            content
                if target.is_some_and(|target| target.content.is_equivalent(content))
                    && !matches!(self.purpose, MergePurpose::Restore) =>
            {
                Ok(None)
            }
            Content::Table(table) if !matches!(self.purpose, MergePurpose::CommonBase) => {
                self.take_table(subject, key, table).await
            }
            content => {
                if let Content::View(view) = content {
                    self.check_source(view, crate::retention::Need::Version).await?;
                }
                Ok(Some(ResolvedEntry::new(key, Some(content.clone()), action)))
            }
        }
    }

    /// Merges the content of something that both sides have, and that at least one of them has changed or renamed.
    async fn combine(
        &self,
        subject: &MergeSubject<'_>,
        source: &Entry,
        target: &Entry,
    ) -> Result<Option<ResolvedEntry>> {
        let base = subject.entries.base.as_ref().map(|base| &base.content);
        let is_base = |entry: &Entry| base.is_some_and(|base| base.is_equivalent(&entry.content));
        match (&source.content, &target.content) {
            _ if is_base(source) || source.content.is_equivalent(&target.content) => Ok(None),
            _ if base.is_some_and(is_disputed) => {
                conflict("the branches' common ancestors disagree about it, and so do the branches")
            }
            _ if is_base(target) => self.take_source(subject, source).await,
            (Content::Table(theirs), Content::Table(_)) => self.combine_tables(subject, &target.key, theirs).await,
            (Content::View(theirs), Content::View(ours)) => self.combine_views(&target.key, base, theirs, ours).await,
            (Content::Namespace(theirs), Content::Namespace(ours)) => {
                let base = if let Some(Content::Namespace(base)) = base { base } else { &Default::default() };
                let properties = ThreeVersions { base, source: theirs, target: ours };
                let is_contested = |name: &&String| properties.map(|all| all.get(*name)).merged().is_none();
                if let Some(check) =
                    theirs.keys().chain(ours.keys()).filter(is_contested).find_map(|name| check_of_property(name))
                {
                    return conflict(format!(
                        "both sides changed the check {} (a behavior for its namespace, {}, chooses a side)",
                        target.key.child(check)?,
                        target.key
                    ));
                }
                let merged = merge_maps(properties, "property")?;
                Ok((merged != *ours)
                    .then(|| ResolvedEntry::new(&target.key, Some(Content::Namespace(merged)), MergeAction::Combine)))
            }
            _ => conflict("it is a table on one side and a view on the other"),
        }
    }

    /// Drops something of the target's whose name is needed for something else.
    pub(crate) async fn displace(&self, entry: &Entry) -> Result<ResolvedEntry> {
        let mut resolved = self.remove(entry).await?;
        let (key, noun) = (&entry.key, entry.content.noun());
        resolved.step.warning = Some(format!("The target's {key} was another {noun}, and is dropped with its history"));
        Ok(resolved)
    }

    /// Adds what the caller and later merges need to know.
    pub(crate) async fn completed(
        &self,
        subject: &MergeSubject<'_>,
        mut resolved: ResolvedEntry,
    ) -> Result<ResolvedEntry> {
        let step = &mut resolved.step;
        match &resolved.content {
            _ if step.definition.is_some() => {}
            Some(Content::View(view)) => step.definition = Some(Definition::View(view.metadata_location.clone())),
            Some(Content::Table(table)) if step.previous_key.is_some() => {
                let table = self.workspace.io.load(&table.metadata_location).await?;
                step.definition = Some(Definition::Table(tarn_format::encode_definition(table.metadata())?));
            }
            _ => {}
        }
        if let MergePurpose::Replay { commit, undoes } = &self.purpose {
            let id = change_id(commit, subject)?;
            let id = if *undoes { id.opposite() } else { id };
            let table = if let Identity::Object(uuid) = subject.identity { uuid.to_string() } else { String::new() };
            let notes = resolved.notes.get_or_insert(RowNotes {
                table,
                tracing: Tracing::Traced.into(),
                ..RowNotes::default()
            });
            let replay = notes.replay.get_or_insert_default();
            (replay.origin, replay.undoes) = (id.commit.to_vec(), id.undoes);
            // The rows that a merge brought are as its source had them.
            replay.taken_from =
                commit.parents.get(1).filter(|_| !undoes).map(|source| source.to_vec()).unwrap_or_default();
        }
        Ok(resolved)
    }
}

/// Names the change that a commit made to a name. If the commit only repeated or undid another commit, the id names
/// that other commit.
fn change_id(commit: &Arc<Commit>, subject: &MergeSubject<'_>) -> Result<ChangeId> {
    let mut events = Event::all_in(commit).collect::<Result<Vec<_>>>()?;
    events.retain(|event| event.identity == subject.identity && !are_for_combined_rows(&event.notes));
    let ThreeVersions { base, source, .. } = &subject.entries;
    let is_its = |change: &&Change| {
        base.iter().chain(source).any(|entry| entry.key == change.key)
            && !change.rows.as_ref().is_some_and(are_for_combined_rows)
    };
    match &events[..] {
        [only] if commit.changes.iter().filter(is_its).count() == 1 => Ok(only.id),
        _ => Ok(ChangeId { commit: commit.hash, undoes: false }),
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
