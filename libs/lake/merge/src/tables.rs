//! Merges one table, with what history says about its rows.

use tarn_error::{ErrorKind, Result};
use tarn_history::{ChangeKind, Content, MergeAction, Object};
use tarn_table::{RowDelta, Table};
use uuid::Uuid;

use crate::Workspace;
use crate::names::{Purpose, Resolved, ThreeWay, conflict};
use crate::notes::{self, Origin};
use crate::retention::Need;
use crate::table::{Merged, Side, TableMerge, three_way};
use crate::trace::{Event, Trace};

impl Workspace {
    async fn table(&self, object: Option<&Object>) -> Result<Option<Table>> {
        match object {
            Some(object) => Ok(Some(self.io.load(&object.metadata_location).await?)),
            None => Ok(None),
        }
    }

    pub(crate) async fn delta(&self, from: Option<&Object>, to: Option<&Object>) -> Result<RowDelta> {
        let [from, to] =
            [self.table(from).await?, self.table(to).await?].map(|table| table.as_ref().map(Table::current));
        RowDelta::between(from.as_ref(), to.as_ref()).await
    }

    /// A version may be replaced because it is damaged, and then all rows count as new.
    pub(crate) async fn delta_of_replacing(&self, from: Option<&Object>, to: &Object) -> Result<RowDelta> {
        match self.delta(from, Some(to)).await {
            Err(error) if error.kind() == ErrorKind::Damaged => self.delta(None, Some(to)).await,
            delta => delta,
        }
    }
}

fn kind_of(delta: &RowDelta) -> ChangeKind {
    match (delta.gained.is_empty(), delta.lost.is_empty()) {
        (true, true) => ChangeKind::Metadata,
        (true, false) => ChangeKind::Delete,
        (false, true) => ChangeKind::Append,
        (false, false) => ChangeKind::Update,
    }
}

impl ThreeWay<'_> {
    /// Takes the source's version as it is. `forced` says that the target's changes are discarded.
    pub(crate) async fn take(
        &self,
        source: Option<Content>,
        target: Option<Content>,
        forced: bool,
    ) -> Result<Resolved> {
        let action = match (&source, &target) {
            (None, _) => MergeAction::Drop,
            (_, None) => MergeAction::Create,
            _ => MergeAction::Take,
        };
        if let Some(object) = source.as_ref().and_then(Content::object) {
            self.check_source(object, Need::Version).await?;
        }
        let (old, new) = (target.as_ref().and_then(Content::table), source.as_ref().and_then(Content::table));
        match new {
            Some(new) if forced || matches!(self.purpose, Purpose::Replay { .. }) => {
                let delta = self.workspace.delta_of_replacing(old, new).await?;
                self.replayed(new.clone(), &delta, action)
            }
            _ if self.counts_rows => {
                let delta = self.workspace.delta(old, new).await?;
                Ok(Resolved { rows: (delta.gained.len(), delta.lost.len()), ..Resolved::plain(source, action) })
            }
            _ => Ok(Resolved::plain(source, action)),
        }
    }

    /// Refuses files of the source that garbage collection may take.
    async fn check_source(&self, object: &Object, need: Need) -> Result<()> {
        let (Workspace { history, cutoff, .. }, source) = (self.workspace, self.sides[0]);
        let mut known = self.source_until.lock().await;
        let until = match *known {
            Some(until) => until,
            None => *known.insert(history.held_until(source, cutoff).await?),
        };
        self.workspace.check_object((source, until), object, need).await
    }

    async fn write(&self, merge: &TableMerge, source: &Object) -> Result<Option<Merged>> {
        let merged = Box::pin(merge.write(&self.workspace.row_ids)).await?;
        if merged.as_ref().is_some_and(|merged| merged.borrows) {
            self.check_source(source, Need::Rows).await?;
        }
        Ok(merged)
    }

    /// The source's rows in the files of a target that only maintenance has changed. `None` if the source has changed
    /// more than rows, or they cannot be combined.
    pub(crate) async fn merge_past_maintenance(
        &self,
        base: &Object,
        [source, target]: [&Object; 2],
    ) -> Result<Option<Resolved>> {
        let merged = async {
            let io = &self.workspace.io;
            let (theirs, ours) =
                futures::try_join!(io.load(&source.metadata_location), io.load(&target.metadata_location))?;
            let merge = TableMerge::load(self.past.table(Some(base)).await?, theirs, ours).await?;
            if merge.keeps_definition() { self.write(&merge, source).await.map(Some) } else { Ok(None) }
        };
        let cannot_combine =
            |kind: ErrorKind| kind.is_any_conflict() || matches!(kind, ErrorKind::Damaged | ErrorKind::Unsupported);
        let merged = match merged.await {
            Ok(Some(merged)) => merged,
            Err(error) if !cannot_combine(error.kind()) => return Err(error),
            Ok(None) | Err(_) => return Ok(None),
        };
        let rows = merged.as_ref().map_or((0, 0), |Merged { delta, .. }| (delta.gained.len(), delta.lost.len()));
        let location = merged.as_ref().and_then(|merged| merged.table.metadata_location());
        let table =
            Object { metadata_location: location.unwrap_or(&target.metadata_location).clone(), ..source.clone() };
        Ok(Some(Resolved { rows, ..Resolved::plain(Some(Content::Table(table)), MergeAction::Take) }))
    }

    /// A version whose rows do not follow from the commit's parents, so that the commit must list them.
    fn replayed(&self, table: Object, delta: &RowDelta, action: MergeAction) -> Result<Resolved> {
        let mut notes = notes::of_replay(table.uuid, delta, self.origin(table.uuid)?);
        notes.overwrite =
            self.picked(table.uuid)?.and_then(|event| event.notes.into_iter().find_map(|notes| notes.overwrite));
        let content = Some(Content::Table(Object { replay_mark: self.workspace.new_mark(), ..table }));
        Ok(Resolved {
            content,
            action,
            kind: kind_of(delta),
            notes: Some(notes),
            rows: (delta.gained.len(), delta.lost.len()),
        })
    }

    fn origin(&self, table: Uuid) -> Result<Option<Origin>> {
        let Purpose::Replay { commit, undo } = &self.purpose else { return Ok(None) };
        let (hash, undoes) = Event::of(commit, table)?.map_or((commit.hash, false), |event| event.origin);
        Ok(Some((hash, undoes != *undo)))
    }

    pub(crate) fn picked(&self, table: Uuid) -> Result<Option<Event>> {
        match &self.purpose {
            Purpose::Replay { commit, undo: false } => Event::of(commit, table),
            _ => Ok(None),
        }
    }

    async fn traces(&self, table: Uuid) -> Result<[Trace; 2]> {
        let mut known = self.commits.lock().await;
        let since = |side: usize| self.past.history.since(std::slice::from_ref(self.base), self.sides[side]);
        let [source, target] = match &*known {
            Some(commits) => commits,
            None => known.insert(futures::try_join!(since(0), since(1))?.into()),
        };
        Ok([Trace::of(source, table)?, Trace::of(target, table)?])
    }

    pub(crate) async fn merge_table(
        &self,
        base: Option<&Object>,
        [source, target]: [&Object; 2],
    ) -> Result<Option<Resolved>> {
        let io = &self.workspace.io;
        let (theirs, ours) =
            futures::try_join!(io.load(&source.metadata_location), io.load(&target.metadata_location))?;
        let mut merge = TableMerge::load(self.past.table(base).await?, theirs, ours).await?;
        let origin = self.origin(target.uuid)?;
        if let Some(origin) = origin {
            if base.is_none() {
                return conflict("the target has it already");
            }
            merge.repeat_on_request();
            let [_, mut trace] = self.traces(target.uuid).await?;
            self.check_replay(&merge, &mut trace, origin, target.uuid).await?;
        } else {
            let is_plain =
                [source, target].iter().all(|side| base.is_some_and(|base| base.replay_mark == side.replay_mark));
            if !is_plain || !merge.removed_by_both().is_empty() {
                let traces = self.traces(target.uuid).await?;
                let is_replay = |trace: &Trace| {
                    trace.events().iter().flat_map(|event| &event.notes).any(|notes| notes.replay.is_some())
                };
                if base.is_none() && !traces.iter().any(is_replay) {
                    return conflict("the two sides have no version of it in common");
                }
                self.check_histories(&mut merge, traces).await?;
            }
            merge.check_equality_deletes(Side::Target).await?;
        }
        merge.check_equality_deletes(Side::Source).await?;
        if matches!(self.purpose, Purpose::Branch) {
            merge.check_identifiers().await?;
        }

        let Some(Merged { table, delta, .. }) = self.write(&merge, source).await? else { return Ok(None) };
        let mark = three_way(base.map(|base| &base.replay_mark), &source.replay_mark, &target.replay_mark);
        let merged = Object {
            uuid: target.uuid,
            metadata_location: table.metadata_location().unwrap_or(&target.metadata_location).clone(),
            content_version: self.workspace.new_mark(),
            replay_mark: mark.cloned().unwrap_or_else(|| self.workspace.new_mark()),
        };
        Ok(Some(match origin {
            Some(_) => self.replayed(merged, &delta, MergeAction::Combine)?,
            None => Resolved {
                rows: (delta.gained.len(), delta.lost.len()),
                ..Resolved::plain(Some(Content::Table(merged)), MergeAction::Combine)
            },
        }))
    }
}
