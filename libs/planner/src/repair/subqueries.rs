//! `IN` and `EXISTS`, which DataFusion turns into joins.
//!
//! Those joins know only true and false, so `IN` is spelled out with `EXISTS` wherever its NULL matters.
//! They work only in a filter, so elsewhere `EXISTS` becomes a count. And they cannot stand for a
//! correlated subquery that cuts, numbers or aggregates all its rows, which is refused.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, Filter, LogicalPlan, LogicalPlanBuilder, SkipType, Subquery, exists, lit,
    scalar_subquery, when,
};

use super::rewrite;

pub(super) fn repair(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut has_subquery = false;
    plan.apply_expressions(|expr| {
        expr.apply(|expr| {
            if let Expr::Exists(Exists { subquery, .. })
            | Expr::InSubquery(InSubquery { subquery, .. })
            | Expr::ScalarSubquery(subquery) = expr
            {
                has_subquery = true;
                check_correlation(subquery, matches!(expr, Expr::ScalarSubquery(_)))?;
            }
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    match plan {
        plan if !has_subquery => Ok(Transformed::no(plan)),
        LogicalPlan::Filter(Filter { predicate, input, .. }) => {
            let repair = |condition: Expr| match &condition {
                // As a whole condition, these two become joins that are right.
                Expr::InSubquery(test) if !test.negated || test.subquery.outer_ref_columns.is_empty() => Ok(condition),
                _ => Ok(condition.transform_up(|expr| spell_out_in(expr, input.schema(), false))?.data),
            };
            let conditions = split_conjunction_owned(predicate).into_iter().map(repair).collect::<Result<Vec<_>>>()?;
            let predicate = conditions.into_iter().reduce(Expr::and).unwrap_or(lit(true));
            Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(predicate, input)?)))
        }
        plan => rewrite::expressions(plan, |expr, schema| match expr {
            Expr::InSubquery(_) => {
                spell_out_in(expr, schema, true)?.transform_data(|expr| expr.transform_up(count_instead))
            }
            expr => count_instead(expr),
        }),
    }
}

fn check_correlation(subquery: &Subquery, is_scalar: bool) -> Result<()> {
    let is_correlated = |plan: &LogicalPlan| plan.exists(|node| Ok(node.contains_outer_reference()));
    subquery.subquery.apply(|node| {
        let feature = match node {
            LogicalPlan::Limit(limit) if !matches!(limit.get_skip_type()?, SkipType::Literal(0)) => "OFFSET",
            LogicalPlan::Window(_) => "a window function",
            LogicalPlan::Distinct(Distinct::On(_)) => "DISTINCT ON",
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() && !is_scalar => {
                "an aggregate and no GROUP BY, under IN or EXISTS (compare it with = instead),"
            }
            _ => return Ok(TreeNodeRecursion::Continue),
        };
        if is_correlated(node)? {
            return not_impl_err!("a subquery with {feature} that refers to the outer query is not supported");
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}

/// `x IN (q)` is true if a row equals `x`, else NULL if a comparison is NULL, and else false.
fn spell_out_in(expr: Expr, schema: &DFSchema, always: bool) -> Result<Transformed<Expr>> {
    let Expr::InSubquery(InSubquery { expr: operand, subquery, negated }) = &expr else {
        return Ok(Transformed::no(expr));
    };
    let [column] = &subquery.subquery.schema().columns()[..] else { return Ok(Transformed::no(expr)) };
    if !always && !operand.nullable(schema)? && !subquery.subquery.schema().field(0).is_nullable() {
        return Ok(Transformed::no(expr));
    }
    let values =
        LogicalPlanBuilder::from(subquery.subquery.clone()).project([Expr::from(column.clone()).alias("$value")])?;
    let value = || Expr::from(Column::from_name("$value"));
    let any = |condition: Expr| {
        Ok::<_, datafusion::error::DataFusionError>(exists(Arc::new(values.clone().filter(condition)?.build()?)))
    };
    let outer = operand.as_ref().clone().transform_up(|expr| match expr {
        Expr::Column(column) => {
            Ok(Transformed::yes(Expr::OuterReferenceColumn(schema.field_from_column(&column)?.clone(), column)))
        }
        other => Ok(Transformed::no(other)),
    });
    let unknown = any(value().is_null())?.or(operand.clone().is_null().and(any(lit(true))?));
    let mut found = when(any(value().eq(outer?.data))?, lit(!negated));
    found.when(unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(*negated)).map(Transformed::yes)
}

fn count_instead(expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::Exists(Exists { subquery, negated }) = expr else { return Ok(Transformed::no(expr)) };
    let rows = LogicalPlanBuilder::from(subquery.subquery).aggregate([] as [Expr; 0], [count(lit(1))])?.build()?;
    let rows = scalar_subquery(Arc::new(rows));
    Ok(Transformed::yes(if negated { rows.eq(lit(0i64)) } else { rows.gt(lit(0i64)) }))
}
