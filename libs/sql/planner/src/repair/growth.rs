//! Bounds how much an expression grows while it is planned.
//!
//! Rewrites repeat operands: `coalesce(a, b)` becomes `CASE WHEN a IS NOT NULL THEN a ELSE b END`. So thirty of these
//! inside one another would take all the memory there is, and planning cannot be stopped.

use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, LogicalPlan};

use super::shield::{GUARDED_FUNCTIONS, is_bitwise, is_regex};

/// Each part of an expression may come to this many times its nodes, and to `SPARE_NODES` more.
const MAX_GROWTH: usize = 32;
const SPARE_NODES: usize = 2000;

pub(super) fn repair(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    tarn_optimizer::map_keeping_names(plan, bound)
}

/// Flattens what can be, and refuses what is still too much. Types must have been coerced.
pub(super) fn bound(expr: Expr) -> Result<Transformed<Expr>> {
    let flat = expr.transform_up(|expr| Ok(flatten(expr)))?;
    sizes(&flat.data).map(|_| flat)
}

fn is_coalesce(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == "coalesce")
}

fn flatten(expr: Expr) -> Transformed<Expr> {
    let is_outer = is_coalesce(&expr);
    match expr {
        Expr::ScalarFunction(call) if is_outer && call.args.iter().any(is_coalesce) => {
            let spread = |argument: Expr| match (is_coalesce(&argument), argument) {
                (true, Expr::ScalarFunction(inner)) => inner.args,
                (_, other) => vec![other],
            };
            Transformed::yes(coalesce(call.args.into_iter().flat_map(spread).collect()))
        }
        other => Transformed::no(other),
    }
}

/// How many nodes it has, and about how many it may come to.
#[recursive::recursive]
fn sizes(expr: &Expr) -> Result<(usize, usize)> {
    let (mut written, mut grown, mut position) = (1, 1, 0);
    expr.apply_children(|operand| {
        let (own, own_grown) = sizes(operand)?;
        written += own;
        grown += own_grown * if repeats(expr, position, operand) { 2 } else { 1 };
        position += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    if grown > MAX_GROWTH * written + SPARE_NODES {
        return plan_err!(
            "an expression is too large to plan: it has too many of coalesce, power, comparisons, CASE conditions \
             and the like inside one another; compute the inner ones in a subquery"
        );
    }
    Ok((written, grown))
}

/// Whether a rewrite of `expr` may copy one of its operands.
fn repeats(expr: &Expr, position: usize, operand: &Expr) -> bool {
    match expr {
        Expr::ScalarFunction(call) if is_coalesce(expr) => position + 1 < call.args.len(),
        Expr::ScalarFunction(call) => call.name() == "nvl2" || GUARDED_FUNCTIONS.contains(&call.name()),
        Expr::BinaryExpr(BinaryExpr { op, .. }) if is_bitwise(*op) => {
            !matches!(operand, Expr::BinaryExpr(link) if is_bitwise(link.op))
        }
        Expr::BinaryExpr(BinaryExpr { op, .. }) => op.negate().is_some() || is_regex(*op),
        Expr::Between(_) | Expr::InList(_) => position == 0,
        Expr::Case(Case { expr: None, when_then_expr, .. }) => {
            position.is_multiple_of(2) && position < 2 * when_then_expr.len()
        }
        _ => false,
    }
}
