//! Merges one table, with what history says about its rows.

use tarn_history::{ChangeKind, Content, MergeAction, Object};
use tarn_rpc::Result;
use tarn_table::{RowDelta, RowSet, Side, Table, TableMerge, three_way};
use tonic::Code;
use uuid::Uuid;

use crate::Workspace;
use crate::names::{Purpose, Resolved, ThreeWay, conflict};
use crate::notes::{self, Origin};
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
        Ok(RowDelta::between(from.as_ref(), to.as_ref()).await?)
    }

    /// A version may be replaced because it is damaged, and then all rows count as new.
    pub(crate) async fn delta_of_replacing(&self, from: Option<&Object>, to: &Object) -> Result<RowDelta> {
        match self.delta(from, Some(to)).await {
            Err(error) if error.code() == Code::DataLoss => self.delta(None, Some(to)).await,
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

    fn picked(&self, table: Uuid) -> Result<Option<Event>> {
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

        let Some((table, delta)) = merge.write(&self.workspace.row_ids).await? else { return Ok(None) };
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

    /// Moves the base past what both sides have had, and refuses what would leave two versions of a row.
    async fn check_histories(&self, merge: &mut TableMerge, [mut source, mut target]: [Trace; 2]) -> Result<()> {
        let new = Side::BOTH.map(|side| merge.only_in(side));
        let had = [source.once_had(&new[1])?, target.once_had(&new[0])?];
        let passing = merge.without_live(&Trace::had_by_both([&source, &target])?);
        target.take_common(&mut source).iter().for_each(|delta| merge.count_as_base(delta));
        let traces = [source, target];
        for ((side, trace), had) in Side::BOTH.into_iter().zip(&traces).zip(had) {
            let cause = format!("{side} replaced rows that {} has from elsewhere", side.other());
            // A side may update rows that came to both with one change, since those count as part of the base.
            self.refuse_replaced(merge, trace, &trace.once_had(&had)?, cause).await?;
            let (own, other) = (side as usize, side.other() as usize);
            if !traces[other].revived(&new[other], true)?.is_empty() {
                refuse_restored(merge, trace, &new[own], side)?;
            }
            // A new row of the other side goes only if this side deleted it. A delete that both have had does not
            // count, since the other side has brought the row back after that.
            let gained = trace.removed(&had, self.past).await?;
            merge.count_as_base(&RowDelta { gained, lost: new[other].clone() });
        }
        let mut twice = merge.removed_by_both();
        if matches!(self.purpose, Purpose::Transaction) && !twice.is_empty() {
            return conflict(format!("both sides updated or deleted {}", merge.describe(&twice)));
        }
        // Rows that came to both sides and left both again are in none of the three versions.
        twice.extend(&passing);
        for (side, trace) in Side::BOTH.into_iter().zip(&traces) {
            self.refuse_replaced(
                merge,
                trace,
                &twice,
                format!("{side} updated or rewrote rows that {} updated or deleted", side.other()),
            )
            .await?;
            for event in trace.events() {
                event.overwrites()?.iter().try_for_each(|part| merge.check_overwrite(side, part))?;
            }
        }
        Ok(())
    }

    async fn check_replay(
        &self,
        merge: &TableMerge,
        target: &mut Trace,
        (origin, undoes): Origin,
        table: Uuid,
    ) -> Result<()> {
        let (coming, twice) = (merge.only_in(Side::Source), merge.removed_by_both());
        if !coming.is_empty() && !twice.is_empty() {
            return conflict(format!(
                "it would replace rows that the target does not have: {}",
                merge.describe(&twice)
            ));
        }
        target.forget(origin);
        for rows in [&twice, &coming] {
            self.refuse_replaced(merge, target, rows, "the target has updated or rewritten its rows since").await?;
        }
        if undoes && !coming.is_empty() {
            refuse_restored(merge, target, &merge.only_in(Side::Target), Side::Target)?;
        }
        self.check_picked_merge(merge, target, table).await?;
        if !(coming.is_empty() && twice.is_empty()) {
            let mut lacked =
                Trace::of(&self.past.history.since(std::slice::from_ref(self.sides[1]), self.base).await?, table)?;
            lacked.take_common(target);
            for rows in [&twice, &coming] {
                let rows = lacked.substitutes(rows)?;
                if !rows.is_empty() {
                    return conflict(format!(
                        "it depends on an earlier update, rewrite or restore that the target lacks: {}",
                        merge.describe(&rows)
                    ));
                }
            }
        }
        let overwrites = self.picked(table)?.map(|event| event.overwrites()).transpose()?;
        Ok(overwrites.iter().flatten().try_for_each(|part| merge.check_overwrite(Side::Source, part))?)
    }

    /// A merge commit shows only the last version of a row that its source added and then updated.
    async fn check_picked_merge(&self, merge: &TableMerge, target: &Trace, table: Uuid) -> Result<()> {
        if !matches!(&self.purpose, Purpose::Replay { commit, undo: false } if commit.parents.len() > 1) {
            return Ok(());
        }
        let brought = self.past.history.since(&[self.base.clone(), self.sides[1].clone()], self.sides[0]).await?;
        let Some(replaced) = Trace::of(&brought, table)?.all_replaced(self.past).await? else {
            return conflict("the files that would tell which rows it updated are gone");
        };
        let earlier = replaced.and(&merge.only_in(Side::Target));
        if !earlier.is_empty() {
            return conflict(format!(
                "it brings later versions of rows that the target has; merge its branch instead: {}",
                merge.describe(&earlier)
            ));
        }
        self.refuse_replaced(merge, target, &replaced, "the target has updated or rewritten its rows since").await
    }

    async fn refuse_replaced(
        &self,
        merge: &TableMerge,
        trace: &Trace,
        rows: &RowSet,
        cause: impl std::fmt::Display,
    ) -> Result<()> {
        let replaced = trace.replaced(rows, self.past).await?;
        if replaced.is_empty() { Ok(()) } else { conflict(format!("{cause}: {}", merge.describe(&replaced))) }
    }
}

/// When the other side brings rows back too, nothing shows that they are not other versions of these.
fn refuse_restored(merge: &TableMerge, trace: &Trace, own_rows: &RowSet, side: Side) -> Result<()> {
    let restored = trace.revived(own_rows, false)?;
    if restored.is_empty() {
        return Ok(());
    }
    conflict(format!(
        "{} brings back rows that may be other versions of those which {side} restored: {}",
        side.other(),
        merge.describe(&restored)
    ))
}
