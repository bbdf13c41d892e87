//! `IN` and `EXISTS`, which DataFusion turns into joins.
//!
//! Those joins know only true and false, so `IN` is spelled out with `EXISTS` wherever its NULL matters.
//! They work only in a filter, so elsewhere `EXISTS` becomes a count. And they cannot stand for a
//! correlated subquery that cuts, numbers, pads or aggregates all its rows, which is refused.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, Filter, JoinType, LogicalPlan, LogicalPlanBuilder, SkipType, Subquery, exists, lit,
    scalar_subquery, when,
};

use super::rewrite;

pub(super) fn repair(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (mut has_test, mut has_comparison) = (false, false);
    plan.apply_expressions(|expr| {
        expr.apply(|expr| {
            has_test |= matches!(expr, Expr::Exists(_) | Expr::InSubquery(_));
            has_comparison |= matches!(expr, Expr::SetComparison(_));
            check_correlation(expr).map(|()| TreeNodeRecursion::Continue)
        })
    })?;
    match plan {
        plan if !has_test && !has_comparison => Ok(Transformed::no(plan)),
        LogicalPlan::Filter(Filter { predicate, input, .. }) => filter(input, predicate).map(Transformed::yes),
        LogicalPlan::Join(mut join) if join.join_type == JoinType::Inner => {
            let conditions = join.filter.take().map(split_conjunction_owned).unwrap_or_default();
            let (later, own): (Vec<_>, Vec<_>) = conditions.into_iter().partition(has_subquery);
            join.filter = conjunction(own);
            filter(Arc::new(LogicalPlan::Join(join)), conjunction(later).unwrap_or(lit(true))).map(Transformed::yes)
        }
        plan @ LogicalPlan::Projection(_) if !has_comparison => rewrite::expressions(plan, |expr, schema| match expr {
            Expr::InSubquery(_) => {
                spell_out_in(expr, schema, true)?.transform_data(|expr| expr.transform_up(count_instead))
            }
            expr => count_instead(expr),
        }),
        _ => not_impl_err!(
            "IN, EXISTS, ANY and ALL take a subquery only in WHERE, HAVING and an inner join's ON, and the first two also in a select list"
        ),
    }
}

fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(subquery_of(expr).is_some())).unwrap_or(true)
}

fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::SetComparison(comparison) => Some(&comparison.subquery),
        _ => None,
    }
}

fn filter(input: Arc<LogicalPlan>, predicate: Expr) -> Result<LogicalPlan> {
    // As a whole condition, `IN` becomes a join that is right. So does `NOT IN`, if it has one column for a key.
    let is_plain = |test: &InSubquery| {
        !test.negated || (matches!(*test.expr, Expr::Column(_)) && test.subquery.outer_ref_columns.is_empty())
    };
    let repair = |condition: Expr| match &condition {
        Expr::InSubquery(test) if is_plain(test) => Ok(condition),
        _ => Ok(condition.transform_up(|expr| spell_out_in(expr, input.schema(), false))?.data),
    };
    let conditions = split_conjunction_owned(predicate).into_iter().map(repair).collect::<Result<Vec<_>>>()?;
    Filter::try_new(conjunction(conditions).unwrap_or(lit(true)), input).map(LogicalPlan::Filter)
}

/// DataFusion lifts a reference to the outer query past every node of the subquery, which changes what these do.
fn check_correlation(expr: &Expr) -> Result<()> {
    let Some(subquery) = subquery_of(expr) else { return Ok(()) };
    let is_correlated = |plan: &LogicalPlan| plan.exists(|node| Ok(node.contains_outer_reference()));
    subquery.subquery.apply(|node| {
        let feature = match node {
            LogicalPlan::Limit(limit) if !matches!(limit.get_skip_type()?, SkipType::Literal(0)) => "OFFSET",
            LogicalPlan::Limit(_) if !matches!(expr, Expr::Exists(_)) => "LIMIT",
            LogicalPlan::Window(_) => "a window function, EXCEPT ALL or INTERSECT ALL",
            LogicalPlan::Distinct(Distinct::On(_)) => "DISTINCT ON",
            LogicalPlan::Aggregate(aggregate)
                if aggregate.group_expr.is_empty() && !matches!(expr, Expr::ScalarSubquery(_)) =>
            {
                "an aggregate and no GROUP BY, under IN or EXISTS (compare it with = instead),"
            }
            // Only the preserved side of a left join keeps its meaning.
            LogicalPlan::Join(join)
                if join.join_type != JoinType::Inner
                    && (join.join_type != JoinType::Left
                        || node.contains_outer_reference()
                        || is_correlated(&join.right)?) =>
            {
                "an outer join, EXCEPT or INTERSECT"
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
