//! What one side's commits did to one table. That tells what its files cannot: whether a missing row
//! was deleted or replaced, and whether a change has reached both sides already.

use std::sync::Arc;

use tarn_error::{ErrorKind, Result};
use tarn_history::{ChangeKind, Commit, Content, Entry, Hash, Identity, RowNotes};
use tarn_table::{Overwritten, RowDelta, RowSet};
use uuid::Uuid;

use crate::Workspace;
use crate::notes::{Origin, decode_delta, decode_overwrite};

/// One commit's change to the table.
pub(crate) struct Event {
    commit: Arc<Commit>,
    table: Uuid,
    pub(crate) origin: Origin,
    pub(crate) notes: Vec<RowNotes>,
    /// All that it did to the rows, if it recorded that.
    delta: Option<RowDelta>,
    /// Whether it both removed and added rows, so that a removed one may live on as a new one.
    replaces: bool,
    /// Whether it put the table back to an earlier state.
    restores: bool,
}

/// Events, oldest first.
#[derive(Default)]
pub(crate) struct Trace(Vec<Event>);

impl Event {
    pub(crate) fn of(commit: &Arc<Commit>, table: Uuid) -> Result<Option<Self>> {
        let name = table.to_string();
        let changes = commit.changes.iter().filter_map(|change| Some((change.kind, change.rows.as_ref()?)));
        let (kinds, notes): (Vec<_>, Vec<_>) =
            changes.filter(|(_, notes)| notes.table == name).map(|(kind, notes)| (kind, notes.clone())).unzip();
        let replay = if let [only] = &notes[..] { only.replay.as_ref() } else { None };
        let origin = match replay.filter(|replay| !replay.origin.is_empty()) {
            Some(replay) => (Hash::from_bytes(&replay.origin)?, replay.undoes),
            None => (commit.hash, false),
        };
        let adds = |notes: &RowNotes| {
            !notes.new_files.is_empty() || notes.replay.as_ref().is_some_and(|replay| !replay.gained.is_empty())
        };
        let removes =
            |kind: &ChangeKind| matches!(kind, ChangeKind::Delete | ChangeKind::Update | ChangeKind::Overwrite);
        let (delta, replaces) =
            (replay.map(decode_delta).transpose()?, notes.iter().any(adds) && kinds.iter().any(removes));
        let restores =
            kinds.iter().zip(&notes).any(|(kind, notes)| *kind == ChangeKind::Overwrite && notes.replay.is_some());
        Ok((!notes.is_empty()).then(|| Self {
            commit: commit.clone(),
            table,
            origin,
            notes,
            delta,
            replaces,
            restores,
        }))
    }

    pub(crate) fn overwrites(&self) -> Result<Vec<Overwritten>> {
        self.notes.iter().filter_map(|notes| notes.overwrite.clone()).map(decode_overwrite).collect()
    }

    /// Those of `rows` that it removed. `None` if the files that would tell have been cleaned up.
    async fn lost_among(&self, rows: &RowSet, workspace: &Workspace) -> Result<Option<RowSet>> {
        let hits = |notes: &RowNotes, file| notes.shrunk.as_ref().is_none_or(|shrunk| shrunk.keys.contains(&file));
        if !rows.iter().any(|(file, _)| self.notes.iter().any(|notes| hits(notes, file))) {
            return Ok(Some(RowSet::default()));
        }
        Ok(self.lost(workspace).await?.map(|lost| lost.and(rows)))
    }

    /// `None` if the files that would tell have been cleaned up.
    async fn lost(&self, workspace: &Workspace) -> Result<Option<RowSet>> {
        if let Some(delta) = &self.delta {
            return Ok(Some(delta.lost.clone()));
        }
        let parent = workspace.history.commit(self.commit.parents[0]).await?;
        let entries = workspace.history.compare(&parent, &self.commit).await?.remove(&Identity::Object(self.table));
        let [before, after] = entries.unwrap_or_default().map(|entry| entry.map(|Entry { content, .. }| content));
        match workspace.delta(before.as_ref().and_then(Content::table), after.as_ref().and_then(Content::table)).await {
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(None),
            delta => Ok(Some(delta?.lost)),
        }
    }
}

impl Trace {
    pub(crate) fn of(commits: &[Arc<Commit>], table: Uuid) -> Result<Self> {
        commits.iter().filter_map(|commit| Event::of(commit, table).transpose()).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn events(&self) -> &[Event] {
        &self.0
    }

    /// Leaves out a change, its copies and their opposites.
    pub(crate) fn forget(&mut self, origin: Hash) {
        self.0.retain(|event| event.origin.0 != origin);
    }

    /// Takes out the changes that both have, one as the original or each as a copy, and returns what they did to both.
    pub(crate) fn take_common(&mut self, other: &mut Self) -> Vec<RowDelta> {
        let mut common = Vec::new();
        self.0.retain_mut(|own| {
            let Some(position) = other.0.iter().position(|twin| twin.origin == own.origin) else { return true };
            common.extend(match (own.delta.take(), other.0.remove(position).delta) {
                (Some(a), Some(b)) => Some(RowDelta { gained: a.gained.and(&b.gained), lost: a.lost.and(&b.lost) }),
                (a, b) => a.or(b),
            });
            false
        });
        common
    }

    /// Those of `rows` that this side gained at some time.
    pub(crate) fn once_had(&self, rows: &RowSet) -> Result<RowSet> {
        gained_among(self.0.iter().flat_map(|event| &event.notes), rows)
    }

    /// The rows that both sides gained. They were written once, so at least one has them from elsewhere.
    pub(crate) fn had_by_both([first, second]: [&Self; 2]) -> Result<RowSet> {
        let mut both = RowSet::default();
        for (own, other) in [(first, second), (second, first)] {
            for replay in own.0.iter().flat_map(|event| &event.notes).filter_map(|notes| notes.replay.as_ref()) {
                both.extend(&other.once_had(&decode_delta(replay)?.gained)?);
            }
        }
        Ok(both)
    }

    /// Those of `rows` that this side gained in place of others, or by going back to an earlier state. A side that
    /// did not may have another version of them.
    pub(crate) fn substitutes(&self, rows: &RowSet) -> Result<RowSet> {
        let goes_back = |notes: &RowNotes| notes.replay.as_ref().is_some_and(|replay| replay.origin.is_empty());
        gained_among(
            self.0.iter().flat_map(|event| event.notes.iter().filter(move |notes| event.replaces || goes_back(notes))),
            rows,
        )
    }

    /// Those of `rows` that a restore brought back, or with `by_any_undo`, a revert too. The row may have had a
    /// later version, which was deleted before.
    pub(crate) fn revived(&self, rows: &RowSet, by_any_undo: bool) -> Result<RowSet> {
        let events = self.0.iter().filter(|event| event.restores || (by_any_undo && event.origin.1));
        gained_among(events.flat_map(|event| &event.notes), rows)
    }

    /// Those of `rows` that this side may have removed in favour of new ones.
    pub(crate) async fn replaced(&self, rows: &RowSet, workspace: &Workspace) -> Result<RowSet> {
        let mut replaced = RowSet::default();
        for event in self.0.iter().filter(|event| event.replaces) {
            replaced.extend(event.lost_among(rows, workspace).await?.as_ref().unwrap_or(rows));
        }
        Ok(replaced)
    }

    /// Those of `rows` that this side removed, and did not bring back afterwards. `None` if that cannot be told.
    pub(crate) async fn removed(&self, rows: &RowSet, workspace: &Workspace) -> Result<Option<RowSet>> {
        let mut removed = RowSet::default();
        for event in &self.0 {
            removed = removed.without(&gained_among(event.notes.iter(), &removed)?);
            let Some(lost) = event.lost_among(rows, workspace).await? else { return Ok(None) };
            removed.extend(&lost);
        }
        Ok(Some(removed))
    }

    /// All rows that this side removed in favour of new ones. `None` if the files that would tell are gone.
    pub(crate) async fn all_replaced(&self, workspace: &Workspace) -> Result<Option<RowSet>> {
        let mut replaced = RowSet::default();
        for event in self.0.iter().filter(|event| event.replaces) {
            let Some(lost) = event.lost(workspace).await? else { return Ok(None) };
            replaced.extend(&lost);
        }
        Ok(Some(replaced))
    }
}

fn gained_among<'a>(changes: impl Iterator<Item = &'a RowNotes>, rows: &RowSet) -> Result<RowSet> {
    let mut gained = RowSet::default();
    for notes in changes {
        notes.new_files.iter().for_each(|file| gained.add(*file, rows.in_file(*file)));
        if let Some(replay) = &notes.replay {
            gained.extend(&decode_delta(replay)?.gained.and(rows));
        }
    }
    Ok(gained)
}
