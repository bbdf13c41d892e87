//! Brings one table to the target: gathers what its merge needs, remembers the plan, and says what the commit records.

use std::sync::Arc;

use tarn_error::{Detail, Error, ErrorKind, Result};
use tarn_history::{
    Behavior, Behaviors, ChangeKind, Content, Definition, Entry, Key, MergeAction, Object, RowNotes, Tracing,
};
use tarn_table::RowDelta;
use uuid::Uuid;

use crate::conflict::conflict;
use crate::plan_cache::{PlanInputs, Strategy};
use crate::purpose::{MergePurpose, Stage};
use crate::retention::{Need, expired};
use crate::sides::{Side, Sides, ThreeVersions};
use crate::table::{ConflictListing, DefinitionChange, TableMerge, TablePlan};
use crate::three_way::{MergeSubject, ResolvedEntry, ThreeWay};
use crate::{Workspace, notes};

impl ThreeWay<'_> {
    /// Drops one of the target's names.
    pub(crate) async fn remove(&self, entry: &Entry) -> Result<ResolvedEntry> {
        let mut resolved = ResolvedEntry::new(&entry.key, None, MergeAction::Drop);
        if self.stage == Stage::Preview {
            resolved.step.rows_deleted = match self.workspace.delta(Some(entry), None).await {
                // The damage may be the very reason why the table is dropped.
                Err(error) if error.kind() == ErrorKind::Damaged => 0,
                delta => delta?.lost.len(),
            };
        }
        Ok(resolved)
    }

    /// Gives the target the source's rows and definition, on top of its own snapshots.
    pub(crate) async fn take_table(
        &self,
        subject: &MergeSubject<'_>,
        key: &Key,
        source: &Object,
    ) -> Result<Option<ResolvedEntry>> {
        let (heads, history) = (self.past.heads(), &self.workspace.history);
        if subject.entries.target.is_none()
            && history.at_depth(heads.target.clone(), heads.source.depth).await?.hash == heads.source.hash
        {
            // The branch has dropped the table, and gets its own snapshots back.
            return self.take_whole(subject, key, source, None).await.map(Some);
        }
        let may_repair = subject.behavior == Behavior::Force && subject.entries.target.is_some();
        let planned = async {
            let plan = self.plan(subject, source, Strategy::Take).await?;
            if may_repair {
                plan.check_kept_files().await?;
            }
            if may_repair && self.stage != Stage::Preview {
                plan.write_files(self.workspace, &self.plans.copies).await?;
            }
            Ok::<_, Error>(plan)
        };
        match planned.await {
            Ok(plan) => self.planned(subject, key, source, plan, Strategy::Take).await,
            Err(error)
                if may_repair
                    && matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Unsupported | ErrorKind::Conflict) =>
            {
                let warning = format!(
                    "{key} was taken whole, with the source's snapshots in place of the target's, because {}",
                    error.cause()
                );
                self.take_whole(subject, key, source, Some(warning)).await.map(Some)
            }
            Err(error) => Err(error),
        }
    }

    /// Takes the source's very metadata file, with its snapshots.
    async fn take_whole(
        &self,
        subject: &MergeSubject<'_>,
        key: &Key,
        source: &Object,
        warning: Option<String>,
    ) -> Result<ResolvedEntry> {
        self.check_source(source, Need::Version).await?;
        let (wanted, current) = (subject.entries.source.as_ref(), subject.entries.target.as_ref());
        let delta = match self.workspace.delta(current, wanted).await {
            Err(_) if current.is_some() => self.workspace.delta(None, wanted).await,
            delta => delta,
        }?;
        let table = self.workspace.io.load(&source.metadata_location).await?;
        let definition = tarn_format::encode_definition(table.metadata())?;
        let action = if current.is_some() { MergeAction::Take } else { MergeAction::Create };
        let mut resolved = ResolvedEntry::new(key, Some(Content::Table(source.clone())), action);
        (resolved.step.rows_added, resolved.step.rows_deleted) = (delta.gained.len(), delta.lost.len());
        (resolved.step.warning, resolved.step.definition) = (warning, Some(Definition::Table(definition.clone())));
        self.note_replay(subject, &mut resolved, &delta, DefinitionChange { before: Vec::new(), after: definition })
            .await?;
        Ok(resolved)
    }

    /// Merges the changes that both sides have made to a table.
    pub(crate) async fn combine_tables(
        &self,
        subject: &MergeSubject<'_>,
        key: &Key,
        source: &Object,
    ) -> Result<Option<ResolvedEntry>> {
        if subject.stored_base.is_none() && subject.entries.base.is_none() {
            return conflict(match self.purpose {
                MergePurpose::Replay { .. } => "the target has it already",
                _ => "the two sides have no version of it in common",
            });
        }
        let plan = self.plan(subject, source, Strategy::Combine).await?;
        self.planned(subject, key, source, plan, Strategy::Combine).await
    }

    /// The table's plan from an earlier run, or else a new one.
    async fn plan(&self, subject: &MergeSubject<'_>, source: &Object, strategy: Strategy) -> Result<Arc<TablePlan>> {
        let events =
            [self.past.events(Side::Target, &subject.identity), self.past.lacked(Side::Target, &subject.identity)];
        let events = events.into_iter().flatten().chain(subject.shared.iter().map(|change| change.event));
        let inputs = PlanInputs {
            events: events.map(|event| event.commit.hash).collect(),
            bases: self.base.commits.iter().map(|base| base.hash).filter(|_| strategy == Strategy::Combine).collect(),
            source: self.past.heads().source.hash,
            target: subject.entries.target.as_ref().and_then(|entry| entry.content.table()).cloned(),
            strategy,
            resolution: subject.resolution,
            cutoff_micros: self.workspace.cutoff.of(source.uuid),
        };
        if let Some(known) = self.plans.get(source.uuid, &inputs) {
            return known;
        }
        tarn_telemetry::metrics::TABLE_MERGES.of([]).inc();
        let plan = match Box::pin(self.new_plan(subject, source, strategy)).await {
            Err(error) if error.has(Detail::MissingFile) => Err(self.expiry_of(source.uuid).await?.unwrap_or(error)),
            plan => plan.map(Arc::new),
        };
        if plan.as_ref().err().is_none_or(|error| error.kind().is_verdict()) {
            self.plans.remember(source.uuid, inputs, plan.clone());
        }
        plan
    }

    /// The refusal of a pick or a revert whose files garbage collection may have taken. A missing file is then no sign
    /// of damage.
    async fn expiry_of(&self, table: Uuid) -> Result<Option<Error>> {
        let (MergePurpose::Replay { commit, .. }, Workspace { history, cutoff, .. }) = (&self.purpose, self.workspace)
        else {
            return Ok(None);
        };
        for version in [&self.base.merged, &self.past.heads().source] {
            if history.held_until(version, cutoff).await? < cutoff.of(table) {
                return Ok(Some(expired(commit, None)));
            }
        }
        Ok(None)
    }

    async fn new_plan(&self, subject: &MergeSubject<'_>, source: &Object, strategy: Strategy) -> Result<TablePlan> {
        let plan = self.table_merge(subject, source, strategy).await?.make_plan().await?;
        if let Some(need) = plan.needs_of_source() {
            self.check_source(source, need).await?;
        }
        Ok(plan)
    }

    /// Prepares to list the conflicting rows of the table that has this name on either side, and returns its names on
    /// both. `None` unless both sides have changed it.
    pub(crate) async fn listing(&self, key: &Key) -> Result<Option<(ConflictListing, Sides<Key>)>> {
        for subject in self.subjects(&Behaviors::default()).await? {
            let ThreeVersions { base, source: Some(source), target: Some(target) } = &subject.entries else { continue };
            let is_unchanged =
                |side: &Entry| base.as_ref().is_some_and(|base| base.content.is_equivalent(&side.content));
            if let Some(table) = source.content.table().filter(|_| [source, target].iter().any(|side| side.key == *key))
                && !is_unchanged(source)
                && !is_unchanged(target)
            {
                let listing = self.table_merge(&subject, table, Strategy::Combine).await?.listing().await?;
                return Ok(Some((listing, Sides { source: source.key.clone(), target: target.key.clone() })));
            }
        }
        Ok(None)
    }

    async fn table_merge<'q>(
        &'q self,
        subject: &'q MergeSubject<'_>,
        source: &Object,
        strategy: Strategy,
    ) -> Result<TableMerge<'q>> {
        let io = &self.workspace.io;
        let (theirs, ours, base) = futures::try_join!(
            io.load(&source.metadata_location),
            self.workspace.table(subject.entries.target.as_ref()),
            self.base.workspace.table(subject.stored_base.as_ref().filter(|_| strategy == Strategy::Combine)),
        )?;
        // A table that is new to the target arrives without the snapshots that it had on its own branch.
        let ours = ours.unwrap_or_else(|| io.unsaved(tarn_format::without_history(theirs.metadata())));
        Ok(TableMerge {
            base: if strategy == Strategy::Take { Some(ours.clone()) } else { base },
            tables: Sides { source: theirs, target: ours },
            shared: if strategy == Strategy::Take { &[] } else { &subject.shared },
            disputed: self.base.disputed_rows.get(&source.uuid).filter(|_| strategy == Strategy::Combine),
            has_own_changes: strategy == Strategy::Combine,
            purpose: &self.purpose,
            identity: &subject.identity,
            past: self.past,
            workspace: self.workspace,
            resolution: subject.resolution,
        })
    }

    /// What the target gets from a plan. `None` if it stays as it is.
    async fn planned(
        &self,
        subject: &MergeSubject<'_>,
        key: &Key,
        source: &Object,
        plan: Arc<TablePlan>,
        strategy: Strategy,
    ) -> Result<Option<ResolvedEntry>> {
        let target = subject.entries.target.as_ref().and_then(|entry| entry.content.table());
        // A table that equals the source's says so, which lets later merges and diffs pass over it.
        let equals_source = strategy == Strategy::Take && plan.has_format_of_source();
        let is_news = equals_source && !matches!(self.purpose, MergePurpose::Replay { .. });
        if plan.is_empty() && target.is_some_and(|target| !is_news || target.content_version == source.content_version)
        {
            return Ok(None);
        }
        let content_version = if equals_source { source.content_version.clone() } else { self.workspace.new_mark() };
        let action = match strategy {
            Strategy::Take if target.is_none() => MergeAction::Create,
            Strategy::Take => MergeAction::Take,
            Strategy::Combine => MergeAction::Combine,
        };
        let table = Object { content_version, ..target.unwrap_or(source).clone() };
        let mut resolved = ResolvedEntry::new(key, Some(Content::Table(table)), action);
        (resolved.step.rows_added, resolved.step.rows_deleted) = (plan.rows_added(), plan.rows_deleted());
        resolved.step.definition = plan.new_definition()?.map(Definition::Table);
        resolved.step.warning = match plan.settled() {
            0 => None,
            1 => Some(format!("1 conflict in {key} is settled by {}", subject.resolution)),
            count => Some(format!("{count} conflicts in {key} are settled by {}", subject.resolution)),
        };
        if let Some(renewed) = plan.renewed_rows() {
            (resolved.kind, resolved.notes) = (ChangeKind::Update, Some(notes::of_delta(source.uuid, renewed)));
        }
        if self.is_replay(subject) {
            self.note_replay(subject, &mut resolved, &plan.change_of_source(), plan.definitions_of_source()?).await?;
        }
        Ok(Some(ResolvedEntry { plan: Some(plan), ..resolved }))
    }

    /// Whether the table's new version does not follow from the commit's parents, so that the commit must describe it.
    fn is_replay(&self, subject: &MergeSubject<'_>) -> bool {
        matches!(self.purpose, MergePurpose::Replay { .. }) || subject.behavior == Behavior::Force
    }

    /// Records in the commit's notes a change that the source has too.
    async fn note_replay(
        &self,
        subject: &MergeSubject<'_>,
        resolved: &mut ResolvedEntry,
        delta: &RowDelta,
        definitions: DefinitionChange,
    ) -> Result<()> {
        let (identity, is_restore) = (&subject.identity, subject.behavior == Behavior::Force);
        let Some(Content::Table(table)) = &resolved.content else { return Ok(()) };
        let own = self.past.events(Side::Source, identity).iter().chain(self.past.lacked(Side::Source, identity));
        let discarded = self.past.events(Side::Target, identity).iter().filter(|_| is_restore);
        let is_traced = resolved.notes.is_none() && !own.chain(discarded).any(|event| event.is_untraced());
        let overwrites = if is_restore { Vec::new() } else { self.past.overwrites(Side::Source, identity).await? };
        let taken_from = if is_restore { self.past.heads().source.hash.to_vec() } else { Vec::new() };
        let replay = tarn_records::storage::v1::Replay {
            taken_from,
            definition_before: definitions.before,
            definition_after: definitions.after,
            ..notes::encode_delta(delta)
        };
        resolved.notes = Some(RowNotes {
            table: table.uuid.to_string(),
            overwrite: overwrites.first().and_then(|event| event.notes.overwrite.clone()),
            replay: Some(replay),
            tracing: if is_traced { Tracing::Traced } else { Tracing::Unspecified }.into(),
            ..RowNotes::default()
        });
        resolved.kind = match (delta.gained.is_empty(), delta.lost.is_empty()) {
            _ if is_restore => ChangeKind::Overwrite,
            (true, true) => ChangeKind::Metadata,
            (true, false) => ChangeKind::Delete,
            (false, true) => ChangeKind::Append,
            (false, false) => ChangeKind::Update,
        };
        Ok(())
    }
}
