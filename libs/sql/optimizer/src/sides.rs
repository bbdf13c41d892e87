//! Carries the likely size of each side of a join to where DataFusion chooses which to hash, and no further.

use std::fmt;

use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::StatisticsArgs;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::statistics::StatisticsContext;
use tarn_operators::Step;

use crate::Node;
use crate::estimate::Sized;
use crate::marks::Mark;

/// No guess is larger, so that DataFusion can multiply two.
const MAX_ROWS: f64 = 1e15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct Rows(usize);

/// The plan as a side of a join.
pub(crate) fn joined(side: Sized) -> LogicalPlan {
    Rows(side.estimate.rows.min(MAX_ROWS) as usize).over(side.plan)
}

impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: rows={}", Self::NAME, self.0)
    }
}

impl Step for Rows {
    const NAME: &'static str = "Estimate";

    fn rows(&self) -> Precision<usize> {
        Precision::Inexact(self.0)
    }
}

impl Mark for Rows {}

/// Lets all threads use one hash table where that takes less time than sorting both sides' rows into one for each.
pub(crate) fn share_hash_tables(plan: Node, config: &ConfigOptions) -> Result<Node> {
    let rows = |side: &Node| -> Result<_> {
        Ok(StatisticsContext::new().compute(side.as_ref(), &StatisticsArgs::new())?.num_rows.get_value().copied())
    };
    let share = |node: Node| {
        let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| join.mode == PartitionMode::Auto) else {
            return Ok(Transformed::no(node));
        };
        let Some((left, right)) = rows(join.left())?.zip(rows(join.right())?) else { return Ok(Transformed::no(node)) };
        // Hashing a row and sending it to another thread take about as long. One thread fills a shared table.
        if left.min(right).saturating_mul(config.execution.target_partitions.saturating_sub(2)) > left.max(right) {
            return Ok(Transformed::no(node));
        }
        join.builder().with_partition_mode(PartitionMode::CollectLeft).build_exec().map(Transformed::yes)
    };
    Ok(plan.transform_up(share)?.data)
}
