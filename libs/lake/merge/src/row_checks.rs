//! Refuses what would leave two versions of a row. Files alone cannot tell, so these checks read history.

use tarn_error::Result;
use tarn_table::{RowDelta, RowSet};
use uuid::Uuid;

use crate::names::{Purpose, ThreeWay, conflict};
use crate::notes::Origin;
use crate::table::{Side, TableMerge};
use crate::trace::Trace;

impl ThreeWay<'_> {
    /// Moves the base past what both sides have had, and refuses what would leave two versions of a row.
    pub(crate) async fn check_histories(
        &self,
        merge: &mut TableMerge,
        [mut source, mut target]: [Trace; 2],
    ) -> Result<()> {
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
            let Some(gained) = trace.removed(&had, self.past).await? else {
                return conflict(format!(
                    "the files that would tell whether {side} deleted these rows have expired: {}",
                    merge.describe(&had)
                ));
            };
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

    pub(crate) async fn check_replay(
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
        overwrites.iter().flatten().try_for_each(|part| merge.check_overwrite(Side::Source, part))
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
