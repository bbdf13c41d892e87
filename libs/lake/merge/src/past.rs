//! Reads from the commits since the base what the tables' files cannot tell a merge.
//!
//! Most commits add nothing to their files, and are never read. The others tell which changes have reached both sides
//! by a cherry-pick, which have been undone, what was overwritten or skipped, and which rows may have lost their
//! identity.

use std::collections::{BTreeMap, BTreeSet};
use std::slice::from_ref;
use std::sync::Arc;

use tarn_error::Result;
use tarn_history::{Commit, Hash, History, Identity};

use crate::event::{ChangeId, Event};
use crate::sides::{Side, Sides};

/// The events of some commits, oldest first for each name.
#[derive(Clone, Default)]
struct Events {
    by_name: BTreeMap<Identity, Vec<Event>>,
}

impl Events {
    fn extend(&mut self, commits: &[Arc<Commit>]) -> Result<()> {
        for commit in commits {
            for event in Event::all_in(commit) {
                let event = event?;
                self.by_name.entry(event.identity.clone()).or_default().push(event);
            }
        }
        Ok(())
    }

    fn about(&self, identity: &Identity) -> &[Event] {
        self.by_name.get(identity).map_or(&[], Vec::as_slice)
    }
}

/// The histories of a merge's two sides, as far as they differ from the base's.
#[derive(Clone)]
pub(crate) struct HistorySinceBase {
    history: History,
    bases: Vec<Arc<Commit>>,
    heads: Sides<Arc<Commit>>,
    /// What each side has and the base does not.
    since: Sides<Events>,
    /// What the base has and a side does not. A common ancestor has nothing of the kind, but the base of a pick may.
    lacked: Sides<Events>,
    /// For each name, the source's merges since the base that left it out.
    source_skips: BTreeMap<Identity, Vec<Arc<Commit>>>,
}

/// A change that both sides have had since the base.
pub(crate) struct SharedChange<'a> {
    /// The event that brought the change to the second side.
    pub(crate) event: &'a Event,
    /// The event on the other side, if that is a copy too. Either may have found part of its work done.
    pub(crate) twin: Option<&'a Event>,
    /// When the second side got the change.
    time_micros: i64,
}

/// A change's arrival on one side.
struct Arrival<'a> {
    time_micros: i64,
    side: Side,
    id: ChangeId,
    /// `None` for the commit that first made the change.
    copy: Option<&'a Event>,
}

impl HistorySinceBase {
    pub(crate) async fn load(history: &History, bases: Vec<Arc<Commit>>, heads: Sides<Arc<Commit>>) -> Result<Self> {
        let (since, lacked, source_skips) = Default::default();
        let mut past = Self { history: history.clone(), bases, heads, since, lacked, source_skips };
        let since = |side| history.notable_since(&past.bases, &past.heads[side]);
        let (source, target) = futures::try_join!(since(Side::Source), since(Side::Target))?;
        past.since.source.extend(&source)?;
        past.since.target.extend(&target)?;
        for commit in &source {
            for identity in history.skipped_by(commit).await? {
                past.source_skips.entry(identity).or_default().push(commit.clone());
            }
        }
        past.lacked =
            Sides { source: past.lacked_by(Side::Source).await?, target: past.lacked_by(Side::Target).await? };
        Ok(past)
    }

    /// Both sides' histories after the target has moved on to a descendant. Only its new commits are read.
    pub(crate) async fn advanced_to(&self, history: &History, target: &Arc<Commit>) -> Result<Self> {
        let mut past = Self { history: history.clone(), ..self.clone() };
        let known = [&self.bases[..], from_ref(&self.heads.target)].concat();
        past.heads.target = target.clone();
        past.since.target.extend(&history.notable_since(&known, target).await?)?;
        past.lacked.target = past.lacked_by(Side::Target).await?;
        Ok(past)
    }

    async fn lacked_by(&self, side: Side) -> Result<Events> {
        let mut events = Events::default();
        for base in &self.bases {
            events.extend(&self.history.notable_since(from_ref(&self.heads[side]), base).await?)?;
        }
        Ok(events)
    }

    pub(crate) fn heads(&self) -> &Sides<Arc<Commit>> {
        &self.heads
    }

    pub(crate) fn events(&self, side: Side, identity: &Identity) -> &[Event] {
        self.since[side].about(identity)
    }

    /// The events that the base has and `side` does not.
    pub(crate) fn lacked(&self, side: Side, identity: &Identity) -> &[Event] {
        self.lacked[side].about(identity)
    }

    /// Whether either side has picked, reverted or restored the name, or added files to it from outside.
    pub(crate) fn has_replays(&self, identity: &Identity) -> bool {
        Side::BOTH.iter().flat_map(|side| self.events(*side, identity)).any(|event| event.replay().is_some())
    }

    async fn is_ancestor(&self, ancestor: Hash, of: &[Arc<Commit>]) -> Result<bool> {
        self.history.reaches(of, &self.history.commit(ancestor).await?).await
    }

    /// The time of `commit`, if `side` has its change to the name and the base does not.
    async fn time_on(&self, side: Side, commit: Hash, identity: &Identity) -> Result<Option<i64>> {
        let is_new = self.is_ancestor(commit, from_ref(&self.heads[side])).await?
            && !self.is_ancestor(commit, &self.bases).await?
            && !self.was_skipped(side, commit, identity).await?;
        Ok(if is_new { Some(self.history.commit(commit).await?.time_micros) } else { None })
    }

    /// Whether the commit came to the source by a merge that left its change to the name out.
    async fn was_skipped(&self, side: Side, commit: Hash, identity: &Identity) -> Result<bool> {
        for merge in self.source_skips.get(identity).filter(|_| side == Side::Source).into_iter().flatten() {
            let kept = self.history.commit(merge.parents[0]).await?;
            if self.is_ancestor(commit, from_ref(merge)).await? && !self.is_ancestor(commit, &[kept]).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The picks, reverts and restores of `side`, oldest first, without those that it has taken back or skipped.
    ///
    /// A branch that tries another's change and then undoes its own copy has said nothing about the original.
    async fn standing_replays(&self, side: Side, identity: &Identity) -> Result<Vec<&Event>> {
        let mut replays = Vec::from_iter(self.events(side, identity).iter().filter(|event| event.replay().is_some()));
        replays.sort_by_key(|event| (event.commit.time_micros, event.commit.hash));
        let mut standing = Vec::<&Event>::new();
        'replays: for event in replays {
            if self.was_skipped(side, event.commit.hash, identity).await? {
                continue;
            }
            for position in (0..standing.len()).rev() {
                let earlier = standing[position];
                if event.id == earlier.id.opposite()
                    && self.is_ancestor(earlier.commit.hash, from_ref(&event.commit)).await?
                {
                    standing.remove(position);
                    continue 'replays;
                }
            }
            standing.push(event);
        }
        let mut kept = Vec::new();
        'standing: for (position, event) in standing.iter().enumerate() {
            for later in standing[position + 1..].iter().filter(|later| later.is_restore()) {
                if self.restores_without(later, event).await? {
                    continue 'standing;
                }
            }
            kept.push(*event);
        }
        Ok(kept)
    }

    /// Whether `restore` went to a commit that has neither `event` nor what that repeats.
    async fn restores_without(&self, restore: &Event, event: &Event) -> Result<bool> {
        let Some(to) = restore.taken_from.filter(|_| !event.id.undoes) else { return Ok(false) };
        let (to, original) = (self.history.commit(to).await?, event.taken_from.unwrap_or(event.id.commit));
        Ok(self.goes_back_past(restore, event).await? && !self.is_ancestor(original, &[to]).await?)
    }

    /// The changes to a name that both sides have had, in the order in which they came to the second side.
    ///
    /// A copy is shared with the commit that it repeats, or with another copy. Each arrival counts once, so a change
    /// that one side made, undid and made again is new the second time. A copy that its side has taken back never arrived.
    pub(crate) async fn shared(&self, identity: &Identity) -> Result<Vec<SharedChange<'_>>> {
        let (mut shared, mut arrivals, mut originals) = (Vec::new(), Vec::new(), BTreeSet::new());
        for side in Side::BOTH {
            for event in self.standing_replays(side, identity).await? {
                let time_micros = event.commit.time_micros;
                if let Some(from) = event.taken_from
                    && let Some(other_micros) = self.time_on(side.other(), from, identity).await?
                {
                    shared.push(SharedChange { event, twin: None, time_micros: time_micros.max(other_micros) });
                } else if event.is_copy() {
                    arrivals.push(Arrival { time_micros, side, id: event.id, copy: Some(event) });
                    originals.extend((!event.id.undoes).then_some((side.other(), event.id)));
                }
            }
        }
        for (side, id) in originals {
            let time = self.time_on(side, id.commit, identity).await?;
            arrivals.extend(time.map(|time_micros| Arrival { time_micros, side, id, copy: None }));
        }
        arrivals.sort_by_key(|arrival| (arrival.time_micros, arrival.copy.map(|event| event.commit.hash)));

        let mut unmatched = BTreeMap::new();
        for &Arrival { time_micros, side, id, copy } in &arrivals {
            let is_on_both = arrivals.iter().any(|other| other.id == id && other.side != side);
            if !is_on_both || self.is_settled(copy).await? {
                continue;
            }
            match unmatched.remove(&(side.other(), id)) {
                None => drop(unmatched.insert((side, id), copy)),
                Some(earlier) => {
                    let twin = copy.and(earlier);
                    shared.extend(copy.or(earlier).map(|event| SharedChange { event, twin, time_micros }));
                }
            }
        }
        shared.sort_by_key(|change| (change.time_micros, change.event.commit.hash));
        Ok(shared)
    }

    /// Whether the base has the same change from elsewhere. The merge that brought the two together has then counted it.
    async fn is_settled(&self, copy: Option<&Event>) -> Result<bool> {
        let Some(copy) = copy else { return Ok(false) };
        let (own, id) = (from_ref(&copy.commit), copy.id);
        if !id.undoes && self.is_ancestor(id.commit, &self.bases).await? && !self.is_ancestor(id.commit, own).await? {
            return Ok(true);
        }
        let mut elsewhere = Events::default();
        for base in &self.bases {
            elsewhere.extend(&self.history.notable_since(own, base).await?)?;
        }
        Ok(elsewhere.about(&copy.identity).iter().any(|other| other.id == id))
    }

    /// The overwrites that only `side` has, and that it has not undone.
    pub(crate) async fn overwrites(&self, side: Side, identity: &Identity) -> Result<Vec<&Event>> {
        let events = self.events(side, identity);
        let (mut undoers, mut overwrites) = (Vec::<&Event>::new(), Vec::new());
        if events.iter().all(|event| event.notes.overwrite.is_none()) {
            return Ok(overwrites);
        }
        'events: for event in
            events.iter().rev().filter(|event| event.notes.overwrite.is_some() || event.replay().is_some())
        {
            for (position, undoer) in undoers.iter().enumerate() {
                if undoer.id == event.id.opposite() {
                    undoers.remove(position);
                    continue 'events;
                }
                if self.goes_back_past(undoer, event).await? {
                    continue 'events;
                }
            }
            undoers.extend(event.replay().map(|_| event));
            let is_shared = self.events(side.other(), identity).iter().any(|other| other.id == event.id);
            overwrites.extend((event.notes.overwrite.is_some() && !is_shared).then_some(event));
        }
        Ok(overwrites)
    }

    /// Whether `undoer` is a restore to a commit before `event`, or the revert of a merge that brought it.
    async fn goes_back_past(&self, undoer: &Event, event: &Event) -> Result<bool> {
        let (from, to) = match undoer.taken_from {
            Some(to) if undoer.is_restore() => (undoer.commit.clone(), to),
            _ if undoer.id.undoes => {
                let undone = self.history.commit(undoer.id.commit).await?;
                let [before, _] = undone.parents[..] else { return Ok(false) };
                (undone, before)
            }
            _ => return Ok(false),
        };
        let (hash, to) = (event.commit.hash, self.history.commit(to).await?);
        Ok(self.is_ancestor(hash, &[from]).await? && !self.is_ancestor(hash, &[to]).await?)
    }

    /// The events that may have given rows a new identity, and that one of the three versions has and another lacks.
    pub(crate) fn untraced(&self, identity: &Identity) -> Vec<&Event> {
        fn list<'a>(events: &'a Events, identity: &Identity) -> Vec<&'a Event> {
            events.about(identity).iter().filter(|event| event.is_untraced()).collect()
        }
        let [mut source, mut target] = Side::BOTH.map(|side| list(&self.since[side], identity));
        let mut lacked_by_target = list(&self.lacked.target, identity);
        remove_common(&mut source, &mut target);
        remove_common(&mut lacked_by_target, &mut target);
        [without_undone(source), without_undone(target), list(&self.lacked.source, identity), lacked_by_target].concat()
    }

    /// Whether the source has left out changes that the base has, by a merge with the behavior `DROP`.
    ///
    /// The source then differs from the base as if it had undone those changes, which nobody has asked for.
    pub(crate) async fn source_has_skipped(&self, identity: &Identity) -> Result<bool> {
        'skips: for merge in self.source_skips.get(identity).into_iter().flatten() {
            let [kept, skipped] = merge.parents[..] else { continue };
            for restore in
                self.standing_replays(Side::Source, identity).await?.iter().filter(|event| event.is_restore())
            {
                if let Some(from) = restore.taken_from
                    && self.is_ancestor(merge.hash, from_ref(&restore.commit)).await?
                    && self.is_ancestor(skipped, &[self.history.commit(from).await?]).await?
                {
                    continue 'skips;
                }
            }
            let (kept, skipped) = futures::try_join!(self.history.commit(kept), self.history.commit(skipped))?;
            for common in self.history.merge_bases(&[skipped], &self.bases).await? {
                if !self.history.reaches(from_ref(&kept), &common).await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// Takes the changes that both lists have out of both.
fn remove_common(first: &mut Vec<&Event>, second: &mut Vec<&Event>) {
    first.retain(|own| second.iter().position(|other| other.id == own.id).map(|twin| second.remove(twin)).is_none());
}

/// Leaves out each change that was reverted, and its revert.
fn without_undone(events: Vec<&Event>) -> Vec<&Event> {
    let mut kept = Vec::<&Event>::new();
    for event in events {
        match kept.iter().rposition(|earlier| earlier.id == event.id.opposite()) {
            Some(undone) => drop(kept.remove(undone)),
            None => kept.push(event),
        }
    }
    kept
}
