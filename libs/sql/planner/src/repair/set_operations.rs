//! `EXCEPT ALL` and `INTERSECT ALL`. DataFusion plans them as joins that ignore how often a row
//! occurs. Numbering the copies of each row on both sides, and joining on that too, makes it count.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, NullEquality};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, Join, JoinType, LogicalPlan, LogicalPlanBuilder};

pub(super) fn repair(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    // Before optimization, only a set operation has a join in which NULL equals NULL.
    let mut join = match plan {
        LogicalPlan::Join(join @ Join { join_type: JoinType::LeftSemi | JoinType::LeftAnti, .. })
            if join.null_equality == NullEquality::NullEqualsNull
                && !matches!(*join.left, LogicalPlan::Distinct(_)) =>
        {
            join
        }
        other => return Ok(Transformed::no(other)),
    };
    let columns = columns_of(&join.left);
    let (left, right) = (Column::from_name("$left copy"), Column::from_name("$right copy"));
    join.left = number_copies(&join.left, &left)?;
    join.right = number_copies(&join.right, &right)?;
    join.on.push((left.into(), right.into()));
    LogicalPlanBuilder::from(LogicalPlan::Join(join).recompute_schema()?)
        .project(columns)?
        .build()
        .map(Transformed::yes)
}

fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

fn number_copies(plan: &Arc<LogicalPlan>, name: &Column) -> Result<Arc<LogicalPlan>> {
    let number = row_number().partition_by(columns_of(plan)).build()?.alias(&name.name);
    LogicalPlanBuilder::from(plan.clone()).window([number])?.build().map(Arc::new)
}
