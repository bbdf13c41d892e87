//! What the repairs share.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan, LogicalPlanBuilder};

/// Applies `rewrite` to each expression of one node, from the leaves up, and keeps the node's column names.
pub(super) fn expressions(
    plan: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let schema = merge_schema(&plan.inputs());
    let rewritten = tarn_optimizer::map_keeping_names(plan, |expr| expr.transform_up(|expr| rewrite(expr, &schema)))?;
    // The types of the inputs may have changed, even where this node has not.
    rewritten.map_data(LogicalPlan::recompute_schema)
}

/// Passes each column of `plan` through `convert`, which gets its position, and keeps the names.
pub(super) fn convert_columns(plan: LogicalPlan, convert: impl Fn(usize, Expr) -> Expr) -> Result<LogicalPlan> {
    let columns =
        plan.schema().columns().into_iter().enumerate().map(|(position, column): (_, Column)| {
            match convert(position, Expr::Column(column.clone())) {
                same @ Expr::Column(_) => same,
                converted => converted.alias_qualified(column.relation, column.name),
            }
        });
    let columns: Vec<_> = columns.collect();
    LogicalPlanBuilder::from(plan).project(columns)?.build()
}

/// The function and arguments of an aggregate, over groups or over a window.
pub(super) fn aggregate_call(expr: &mut Expr) -> Option<(&mut Arc<AggregateUDF>, &mut [Expr])> {
    match expr {
        Expr::AggregateFunction(call) => Some((&mut call.func, &mut call.params.args)),
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => Some((function, &mut call.params.args)),
            WindowFunctionDefinition::WindowUDF(_) => None,
        },
        _ => None,
    }
}
