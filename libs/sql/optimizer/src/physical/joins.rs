//! Chooses the operators of joins.
//!
//! DataFusion's joins read all of their left input first and keep it in memory, so the smaller side goes there.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode, SortMergeJoinExec,
};
use datafusion::physical_plan::limit::GlobalLimitExec;
use tarn_algebra::{ColumnSet, ExecutionScope, Expr, Join, JoinKind, Layout, Op, SideRows};

use super::lower::{Demand, Lowering};
use super::rows::{Compiled, Rows};
use crate::join_order::equated;
use crate::not_in::unless_false;

/// A side with fewer rows than this is put into one hash table, which all partitions of the other side use.
const SMALL_SIDE: usize = 128 << 10;

/// How the rows of two sides are matched.
#[derive(Default)]
struct Matching {
    /// Values of the left and the right side that must be equal.
    keys: Vec<[Expr; 2]>,
    others: Vec<Expr>,
    /// Whether a NULL key matches a NULL.
    nulls_are_equal: bool,
    /// Whether a NULL key matches any row, as it does in `NOT IN`.
    is_null_aware: bool,
}

impl Matching {
    fn new(join: &Join, sides: &[Rows; 2]) -> Self {
        let [left, right] = sides.each_ref().map(|side| ColumnSet::from_iter(side.columns.iter().cloned()));
        let key = |condition: &Expr| {
            let [one, other] =
                equated(condition).filter(|values| values.iter().all(|value| !value.columns().is_empty()))?;
            let is_in_order = |[one, other]: &[&Expr; 2]| one.uses_only(&left) && other.uses_only(&right);
            let pair = [[one, other], [other, one]].into_iter().find(is_in_order)?;
            // A hash join compares the bits of floats.
            Some(pair.map(|value| value.clone().with_one_zero()))
        };
        if let (JoinKind::Anti, [only]) = (&join.kind, join.conditions.as_slice())
            && let Some(key) = unless_false(only).and_then(key)
        {
            return Self { keys: vec![key], is_null_aware: true, ..Self::default() };
        }
        let is_null_safe = |condition: &Expr| *condition.op() == Op::Binary(Operator::IsNotDistinctFrom);
        let nulls_are_equal =
            join.conditions.iter().any(|condition| is_null_safe(condition) && key(condition).is_some());
        let mut matching = Self { nulls_are_equal, ..Self::default() };
        for condition in &join.conditions {
            let Some(pair) = key(condition) else {
                matching.others.push(condition.clone());
                continue;
            };
            // One setting holds for all keys of a join.
            if nulls_are_equal && !is_null_safe(condition) {
                matching.others.push(pair[0].clone().is_not_null());
            }
            matching.keys.push(pair);
        }
        matching
    }
}

/// The rows, if `gate` has any. Otherwise they are not computed, and so cannot fail.
fn gated(rows: Rows, gate: Rows) -> Result<Rows> {
    let one_row = gate.pick(&[])?.gathered().under(|input| GlobalLimitExec::new(input, 0, Some(1)));
    Ok(rows.under(|input| CrossJoinExec::new(one_row.node, input)))
}

impl Lowering<'_> {
    pub(super) fn join(&self, join: &Join, mut sides: [Rows; 2], demand: Demand<'_>) -> Result<Rows> {
        let mut matching = Matching::new(join, &sides);
        let SideRows { left: left_rows, right: right_rows } = join.side_rows.unwrap_or(SideRows { left: 0, right: 0 });
        if join.kind == JoinKind::Semi && join.conditions.is_empty() {
            let [rows, gate] = sides;
            return gated(rows, gate);
        }
        let is_merged = self.operator_choice == super::OperatorChoice::Spillable
            && !matching.keys.is_empty()
            && !matching.is_null_aware;
        let is_swapped = right_rows < left_rows && !matching.is_null_aware && !is_merged;
        let mut columns = sides[0].columns.clone();
        let mut join_type = match &join.kind {
            JoinKind::Inner => JoinType::Inner,
            JoinKind::Left => JoinType::Left,
            JoinKind::Full => JoinType::Full,
            JoinKind::Semi => JoinType::LeftSemi,
            JoinKind::Anti => JoinType::LeftAnti,
            JoinKind::Mark(mark) => {
                columns.push(mark.clone());
                JoinType::LeftMark
            }
        };
        if is_swapped {
            sides.reverse();
            matching.keys.iter_mut().for_each(|pair| pair.reverse());
            join_type = join_type.swap();
        }
        if join.kind.gives_right() {
            columns = [sides[0].columns.as_slice(), &sides[1].columns].concat();
        }

        let layouts = sides.each_ref().map(Rows::layout);
        let filter = self.join_filter(&matching.others, &sides, &layouts)?;
        let [left, right] = sides;
        if matching.keys.is_empty() {
            let (left, right) = (left.gathered().node, right.node);
            if filter.is_none() && join_type == JoinType::Inner {
                return Ok(Rows::new(CrossJoinExec::new(left, right), columns));
            }
            let projection = demand.projection(&mut columns);
            return Ok(Rows::new(NestedLoopJoinExec::try_new(left, right, filter, &join_type, projection)?, columns));
        }

        let keys_of = |side: usize| -> Result<Vec<Compiled>> {
            matching.keys.iter().map(|pair| self.compiler.compile(&pair[side], &layouts[side])).collect()
        };
        let (left_keys, right_keys) = (keys_of(0)?, keys_of(1)?);
        let on = Vec::from_iter(left_keys.iter().cloned().zip(right_keys.iter().cloned()));
        let nulls =
            if matching.nulls_are_equal { NullEquality::NullEqualsNull } else { NullEquality::NullEqualsNothing };
        let partitions = self.config.execution.target_partitions;
        if is_merged {
            let sorted = |side: Rows, keys: Vec<Compiled>| -> Result<_> {
                let order = keys.iter().map(|key| PhysicalSortExpr::new(key.clone(), SortOptions::default())).collect();
                Ok(side.hashed(keys, partitions)?.sorted(order, None).node)
            };
            let (left, right, options) =
                (sorted(left, left_keys)?, sorted(right, right_keys)?, vec![SortOptions::default(); on.len()]);
            return Ok(Rows::new(
                SortMergeJoinExec::try_new(left, right, on, filter, join_type, options, nulls)?,
                columns,
            ));
        }
        let (mode, left, right) = match matching.is_null_aware
            || self.shares_hash_table(left_rows.min(right_rows), left_rows.max(right_rows))
        {
            true => (PartitionMode::CollectLeft, left.gathered(), right),
            false => {
                (PartitionMode::Partitioned, left.hashed(left_keys, partitions)?, right.hashed(right_keys, partitions)?)
            }
        };
        let projection = demand.projection(&mut columns);
        let node = HashJoinExec::try_new(
            left.node,
            right.node,
            on,
            filter,
            &join_type,
            projection,
            mode,
            nulls,
            matching.is_null_aware,
        )?;
        Ok(Rows::new(node, columns))
    }

    /// Whether one hash table for all threads takes less time than sorting both sides' rows into one for each.
    fn shares_hash_table(&self, small_rows: usize, large_rows: usize) -> bool {
        // Hashing a row and sending it to another thread take about as long. One thread fills a shared table.
        let is_quicker =
            small_rows.saturating_mul(self.config.execution.target_partitions.saturating_sub(2)) <= large_rows;
        small_rows < SMALL_SIDE || (self.compiler.execution_scope == ExecutionScope::OneProcess && is_quicker)
    }

    /// The conditions, compiled for batches that have just the columns that they use.
    fn join_filter(&self, conditions: &[Expr], sides: &[Rows; 2], layouts: &[Layout; 2]) -> Result<Option<JoinFilter>> {
        if conditions.is_empty() {
            return Ok(None);
        }
        let used = ColumnSet::from_iter(conditions.iter().flat_map(Expr::columns));
        let (mut columns, mut places, mut fields) = (Vec::new(), Vec::new(), Vec::new());
        for ((rows, layout), side) in sides.iter().zip(layouts).zip([JoinSide::Left, JoinSide::Right]) {
            for (index, column) in rows.columns.iter().enumerate().filter(|(_, column)| used.contains(column)) {
                columns.push(column);
                places.push(ColumnIndex { index, side });
                fields.push(layout.schema().field(index).clone().with_nullable(true));
            }
        }
        let schema = Arc::new(Schema::new(fields));
        let condition = self.compiler.compile_conditions(conditions, &Layout::new(columns, schema.clone()))?;
        Ok(Some(JoinFilter::new(condition, places, schema)))
    }
}
