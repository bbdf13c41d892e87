//! Carries the likely size of each side of a join to where DataFusion chooses which to hash, and no further.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::DFSchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::StatisticsArgs;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::statistics::StatisticsContext;
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use tarn_engine::{Relay, Step};

use crate::Node;
use crate::estimate::Sized;

/// No guess is larger, so that DataFusion can multiply two.
const MAX_ROWS: f64 = 1e15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Rows(usize);

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Side(LogicalPlan, Rows);

/// The plan as a side of a join.
pub(crate) fn joined(side: Sized) -> LogicalPlan {
    let rows = Rows(side.estimate.rows.min(MAX_ROWS) as usize);
    LogicalPlan::Extension(Extension { node: Arc::new(Side(side.plan, rows)) })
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

impl UserDefinedLogicalNodeCore for Side {
    fn name(&self) -> &str {
        Rows::NAME
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.0]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.1, f)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self(inputs.pop().unwrap_or_else(|| self.0.clone()), self.1))
    }

    fn necessary_children_exprs(&self, output: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output.to_vec()])
    }
}

pub(crate) struct SidePlanner;

#[async_trait]
impl ExtensionPlanner for SidePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Node],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Node>> {
        let side = node.as_any().downcast_ref::<Side>().zip(inputs.first());
        Ok(side.map(|(Side(_, rows), input)| Relay::over(input.clone(), *rows)))
    }
}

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

pub(crate) fn drop_estimates(plan: Node, _: &ConfigOptions) -> Result<Node> {
    let drop = |node: Node| match node.downcast_ref::<Relay<Rows>>() {
        Some(estimate) => Ok(Transformed::yes(estimate.input.clone())),
        None => Ok(Transformed::no(node)),
    };
    Ok(plan.transform_up(drop)?.data)
}
