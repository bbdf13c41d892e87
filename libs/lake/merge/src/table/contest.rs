//! Decides the rows that both sides have changed, by their values.
//!
//! The rule is that of [`super::rows`], with values in place of versions, for each [group](super::groups) as a whole:
//!
//! | Base | Source | Target | Result |
//! |---|---|---|---|
//! | 10 | 11 | 11 | 11: they agree |
//! | 10 | 11, and then 10 again | 12 | 12: the source has changed nothing |
//! | 10 | 11 | 12, or deleted | a conflict, which `ON CONFLICT` may settle |
//!
//! A transaction gets none of this leniency. Two that each take 30 from one balance agree, and one debit would vanish.

use tarn_error::Result;
use tarn_format::{NestedFieldRef, SchemaRef};
use tarn_history::Resolution;
use tarn_table::RowSet;

use super::columns::returning_fields;
use super::combine::{Choice, Combiner};
use super::conflicts::RowConflicts;
use super::files::MergeFiles;
use super::groups::{Grouper, LinkedRows, identities};
use super::parts::{GroupPart, Reason, is_single, keep_keys_apart, split};
use super::rows::{ChangedRows, CombinedRow, Winners};
use super::untraced::{MatchKey, comparable_columns, unmatched};
use crate::sides::{Side, Sides};
use crate::values::equal_rows;

/// The side that gets its way where a resolution finds nothing better.
pub(super) fn favoured(resolution: Resolution) -> Option<Side> {
    match resolution {
        Resolution::TakeSource | Resolution::CombineElseTakeSource => Some(Side::Source),
        Resolution::TakeTarget | Resolution::CombineElseTakeTarget => Some(Side::Target),
        Resolution::Fail | Resolution::Combine => None,
    }
}

/// All that decides the rows of one table.
pub(super) struct Contest<'a> {
    pub(super) files: &'a MergeFiles,
    pub(super) changes: &'a ChangedRows,
    /// The rows whose identity is in doubt. See [`super::untraced`].
    pub(super) doubtful: &'a RowSet,
    /// The merged columns.
    pub(super) schema: &'a SchemaRef,
    pub(super) resolution: Resolution,
    /// Whether a transaction is landing. A row that both sides have written is then always a conflict.
    pub(super) is_strict: bool,
}

/// What has been decided so far.
struct Decisions {
    winners: Winners,
    /// For each side, which of the merged columns it has dropped and is to get back with the other's values.
    restored: Sides<Vec<bool>>,
}

impl Contest<'_> {
    /// The outcome for every row. Rows that conflict stay as the target has them, and are added to `conflicts`.
    pub(super) async fn decide(&self, conflicts: &mut RowConflicts) -> Result<Winners> {
        let Self { files, changes, doubtful, schema, .. } = *self;
        let key = MatchKey::choose(files, schema);
        let mut decisions =
            Decisions { winners: Winners::default(), restored: Sides::from_fn(|side| self.restored(side)) };
        let is_restored = |at: usize| Side::BOTH.into_iter().any(|side| decisions.restored[side][at]);
        let columns = comparable_columns(files, schema).into_iter().enumerate().filter(|(at, _)| !is_restored(*at));
        let columns = columns.map(|(_, column)| column).collect();
        let mut contested =
            changes.contested(self.is_strict).or(doubtful).or(&self.rows_to_complete(&decisions.restored));
        let keyed = match &key {
            Some(MatchKey { is_row_id: false, columns })
                if !changes.by.source.is_empty() && !changes.by.target.is_empty() =>
            {
                // Both may have deleted a row, and one may have inserted its key again.
                contested.extend(&changes.contested(true).or(&self.clashing_keys(columns).await?));
                changes.by.source.or(&changes.by.target).or(doubtful)
            }
            _ => doubtful.clone(),
        };
        let (mut decided, mut lost_row_ids) = (contested.clone(), LostRowIds::default());
        let by_row_id = key.as_ref().is_some_and(|key| key.is_row_id);
        let mut slices = Grouper::new(files, contested, key.map_or(Vec::new(), |key| key.columns), keyed, columns);
        while let Some(groups) = slices.next().await? {
            groups.iter().flat_map(identities).for_each(|row| decided.insert(row));
            groups
                .iter()
                .filter(|group| by_row_id && self.is_doubtful(group))
                .for_each(|group| lost_row_ids.add(group));
            self.decide_groups(groups, &mut decisions, conflicts).await?;
        }
        if lost_row_ids.are_likely() {
            return unmatched();
        }
        let mut winners = decisions.winners;
        let on_both = winners.incoming.and(&winners.outgoing);
        (winners.incoming, winners.outgoing) = (winners.incoming.without(&on_both), winners.outgoing.without(&on_both));
        changes.decide_others(files, &decided, &mut winners);
        Ok(winners)
    }

    /// Some of the rows that a side has written with the key of one that the other has written.
    async fn clashing_keys(&self, key: &[NestedFieldRef]) -> Result<RowSet> {
        let new = Sides::from_fn(|side| self.changes.new_versions(self.files, side));
        let smaller = if new.source.len() <= new.target.len() { Side::Source } else { Side::Target };
        let [first, second] = [smaller.other(), smaller].map(|side| self.files.select(side, &new[side]));
        let clashes = equal_rows(key.to_vec(), first, second).await?.second;
        Ok(self.files.identities(smaller, &clashes))
    }

    /// For each merged column, whether `side` has dropped it and is to get it back with the other side's values.
    /// Without `ON CONFLICT` no column is, and a row that has lost its value is a conflict.
    fn restored(&self, side: Side) -> Vec<bool> {
        let returning = returning_fields(self.files, side, self.schema);
        let is_restored = |column: &NestedFieldRef| returning.iter().any(|field| field.id == column.id);
        self.schema
            .as_struct()
            .fields()
            .iter()
            .map(|column| self.resolution != Resolution::Fail && is_restored(column))
            .collect()
    }

    /// The rows that a side has written without a column that it is to get back.
    fn rows_to_complete(&self, restored: &Sides<Vec<bool>>) -> RowSet {
        let sides = Side::BOTH.into_iter().filter(|side| restored[*side].contains(&true));
        let in_other = |side: Side| self.files.identities(side.other(), &self.files.only_in(side.other()));
        sides.map(|side| self.changes.by[side].and(&in_other(side))).collect()
    }

    fn is_doubtful(&self, group: &LinkedRows) -> bool {
        identities(group).any(|row| self.doubtful.contains(row))
    }

    async fn decide_groups(
        &self,
        groups: Vec<LinkedRows>,
        decisions: &mut Decisions,
        conflicts: &mut RowConflicts,
    ) -> Result<()> {
        let (mut whole, mut pieces) = (Vec::new(), Vec::new());
        for group in groups {
            let part = self.by_rule(group, decisions);
            // Only identities that can be trusted tell which row is which.
            let can_split = part.has_base && !self.is_strict && !self.is_doubtful(&part.rows);
            match part.choice {
                None if can_split && !is_single(&part.rows) => {
                    pieces.extend(split(part.rows).into_iter().map(|rows| self.by_rule(rows, decisions)))
                }
                _ => whole.push(part),
            }
        }
        self.settle(whole.iter_mut().chain(&mut pieces).filter(|part| part.choice.is_none()).collect()).await?;
        keep_keys_apart(&mut pieces, self.taken());
        for GroupPart { rows, choice, reason, .. } in whole.into_iter().chain(pieces) {
            let Some(choice) = choice else {
                conflicts.add(&rows)?;
                continue;
            };
            match (reason, &choice) {
                (Reason::OneChange | Reason::Agreement, Choice::Whole(winner)) => {
                    decisions.absorb(&rows, winner.other(), self.files)
                }
                (Reason::Taken, _) => {}
                _ => Side::BOTH.into_iter().for_each(|side| decisions.absorb(&rows, side, self.files)),
            }
            match choice {
                Choice::Whole(winner) => self.award(&rows, winner, reason != Reason::OneChange, decisions),
                Choice::Columns(from_source) => decisions.combine(&rows, from_source),
            }
            decisions.winners.settled += u64::from(matches!(reason, Reason::Combined | Reason::Taken));
        }
        Ok(())
    }

    /// How the rows end without `ON CONFLICT`.
    fn by_rule(&self, mut rows: LinkedRows, decisions: &Decisions) -> GroupPart {
        let has_base = identities(&rows).all(|row| !self.changes.base_unknown.contains(row));
        if !has_base {
            rows.base.clear();
        }
        let values = rows.as_ref().map(|rows| {
            let mut values = Vec::from_iter(rows.iter().map(|row| row.values));
            values.sort_unstable();
            values
        });
        // The values leave out a column that one side gets back. A write to that still stands in the way of a delete.
        let may_have_written = |side: Side| {
            decisions.restored[side.other()].contains(&true)
                && rows[side.other()].is_empty()
                && rows[side].iter().any(|row| rows.base.iter().all(|old| old.version != row.version))
        };
        let is_changed = Sides::from_fn(|side| !has_base || values[side] != values.base || may_have_written(side));
        let by_both = is_changed.source && is_changed.target;
        let winner = match () {
            _ if self.is_strict && (by_both || !self.is_doubtful(&rows)) => None,
            _ if values.source == values.target || !is_changed.source => Some(Side::Target),
            _ => (!is_changed.target).then_some(Side::Source),
        };
        let reason = if by_both { Reason::Agreement } else { Reason::OneChange };
        GroupPart {
            rows,
            has_base,
            choice: winner.map(Choice::Whole),
            key_side: winner.unwrap_or(Side::Target),
            reason,
        }
    }

    /// The side that gets each conflicting row whole, if one does.
    fn taken(&self) -> Option<Side> {
        favoured(self.resolution).filter(|_| matches!(self.resolution, Resolution::TakeSource | Resolution::TakeTarget))
    }

    /// Applies `ON CONFLICT` to parts that conflict.
    async fn settle(&self, mut parts: Vec<&mut GroupPart>) -> Result<()> {
        let favoured = favoured(self.resolution);
        for part in &mut parts {
            let is_deleted = is_single(&part.rows) && (part.rows.source.is_empty() || part.rows.target.is_empty());
            if let Some(side) = self.taken().or(favoured.filter(|_| is_deleted)) {
                part.give_to(side, Reason::Taken);
            }
        }
        // Without the base's values nothing tells which side has changed a column, and a guess could discard a change.
        parts.retain(|part| part.choice.is_none() && part.has_base && self.resolution != Resolution::Fail);
        let combiner = Combiner::new(self.files, self.schema, favoured);
        let choices = combiner.choose(&Vec::from_iter(parts.iter().map(|part| &part.rows))).await?;
        for (part, choice) in parts.into_iter().zip(choices) {
            part.key_side = match &choice {
                Some(Choice::Whole(side)) => *side,
                Some(Choice::Columns(from_source)) => combiner.side_of_key(from_source),
                None => continue,
            };
            (part.choice, part.reason) = (choice, Reason::Combined);
        }
        Ok(())
    }

    /// Lets the group end as one side has it. `is_over_change` says that the other has changed it too.
    fn award(&self, group: &LinkedRows, winner: Side, is_over_change: bool, decisions: &mut Decisions) {
        let is_pair = group.source.len() == 1 && group.target.len() == 1;
        if is_pair && decisions.restored[winner].contains(&true) && group.source[0].version != group.target[0].version {
            let from_source =
                decisions.restored[winner].iter().map(|is_restored| *is_restored != (winner == Side::Source)).collect();
            decisions.absorb(group, winner, self.files);
            return decisions.combine(group, from_source);
        }
        let (winners, is_doubtful) = (&mut decisions.winners, self.is_doubtful(group));
        let add = |set: &mut RowSet, side: Side| group[side].iter().for_each(|row| set.insert(row.version));
        if winner == Side::Source {
            add(&mut winners.incoming, Side::Source);
            add(&mut winners.outgoing, Side::Target);
            if is_pair && !is_doubtful && group.source[0].identity != group.target[0].identity {
                Side::BOTH.into_iter().for_each(|side| add(&mut winners.paired[side], side));
            }
        }
        if is_over_change {
            add(&mut winners.prevailing[winner], winner);
        }
        if is_doubtful {
            let renewed = winners.renewed.get_or_insert_default();
            group[winner].iter().for_each(|row| renewed.added.insert(row.identity));
            group[winner.other()].iter().for_each(|row| renewed.deleted.insert(row.identity));
        }
    }
}

impl Decisions {
    /// Notes that a side's new versions of the group may be left out, although their writer has lost no dispute.
    fn absorb(&mut self, group: &LinkedRows, side: Side, files: &MergeFiles) {
        let new = group[side].iter().filter(|row| !files.versions.base.contains(row.version));
        new.for_each(|row| self.winners.absorbed[side].insert(row.version));
    }

    /// Gives a group that has one row on each side some columns from each.
    fn combine(&mut self, group: &LinkedRows, from_source: std::sync::Arc<[bool]>) {
        let versions = Sides::from_fn(|side| group[side][0].version);
        self.winners.outgoing.insert(versions.target);
        self.winners.paired.target.insert(versions.target);
        self.winners.combined.push(CombinedRow { versions, from_source });
    }
}

/// An engine that does not carry row ids over makes each copy look like a delete and an insert.
#[derive(Default)]
struct LostRowIds {
    has_new_ids: bool,
    has_ids_gone_from_both: bool,
}

impl LostRowIds {
    fn add(&mut self, group: &LinkedRows) {
        self.has_new_ids |= group.base.is_empty();
        self.has_ids_gone_from_both |= group.source.is_empty() && group.target.is_empty();
    }

    fn are_likely(&self) -> bool {
        self.has_new_ids && self.has_ids_gone_from_both
    }
}
