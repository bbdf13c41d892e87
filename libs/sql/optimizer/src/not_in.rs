//! Makes `NOT IN` a plain anti join where the manifests prove that neither side has a NULL.
//!
//! A join that has to look out for NULLs cannot be moved, and always hashes its left side, however large that is.

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, Join, JoinType, LogicalPlan, TableScan};

use crate::is_same_scan;

/// A scan, and the position of one of the columns that it gives.
type Origin<'a> = (&'a TableScan, usize);

pub(crate) async fn simplify(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut keys = Vec::new();
    plan.apply_with_subqueries(|node| {
        keys.extend(key_origins(node).into_iter().flatten().map(|(scan, column)| (scan.clone(), column)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut proven = Vec::new();
    for (scan, column) in keys {
        if has_no_null((&scan, column)).await? {
            proven.push((scan, column));
        }
    }
    if proven.is_empty() {
        return Ok(plan);
    }
    let is_proven =
        |(scan, column): Origin| proven.iter().any(|known| known.1 == column && is_same_scan(&known.0, scan));
    let simplified = plan.transform_up_with_subqueries(|node| {
        let is_plain = key_origins(&node).is_some_and(|keys| keys.into_iter().all(is_proven));
        Ok(match node {
            LogicalPlan::Join(join) if is_plain => {
                Transformed::yes(LogicalPlan::Join(Join { null_aware: false, ..join }))
            }
            other => Transformed::no(other),
        })
    });
    Ok(simplified?.data)
}

async fn has_no_null((scan, column): Origin<'_>) -> Result<bool> {
    let Ok(provider) = source_as_provider(&scan.source) else { return Ok(false) };
    let Some(table) = provider.downcast_ref::<tarn_operators::TableScan>() else { return Ok(false) };
    let is_null = Expr::Column(scan.projected_schema.qualified_field(column).into()).is_null();
    table.rules_out(&[scan.filters.as_slice(), &[is_null]].concat()).await
}

/// Where the two keys of a `NOT IN` come from.
fn key_origins(plan: &LogicalPlan) -> Option<[Origin<'_>; 2]> {
    let LogicalPlan::Join(Join { left, right, on, null_aware: true, join_type: JoinType::LeftAnti, .. }) = plan else {
        return None;
    };
    let [(left_key, right_key)] = on.as_slice() else { return None };
    Some([origin(left_key, left)?, origin(right_key, right)?])
}

/// The scanned column that `value` is taken from, if nothing on the way can add a NULL. It is computed on rows of `plan`.
#[recursive::recursive]
fn origin<'a>(value: &Expr, plan: &'a LogicalPlan) -> Option<Origin<'a>> {
    let is_integer = |value: &Expr| value.get_type(plan.schema()).is_ok_and(|kind| kind.is_integer());
    match value {
        Expr::Column(column) => column_origin(plan, plan.schema().maybe_index_of_column(column)?),
        Expr::Alias(alias) => origin(&alias.expr, plan),
        Expr::Cast(cast) if is_integer(value) && is_integer(&cast.expr) => origin(&cast.expr, plan),
        _ => None,
    }
}

#[recursive::recursive]
fn column_origin(plan: &LogicalPlan, position: usize) -> Option<Origin<'_>> {
    use JoinType::{Inner, Left, LeftAnti, LeftSemi};
    match plan {
        LogicalPlan::TableScan(scan) => Some((scan, position)),
        LogicalPlan::Projection(projection) => origin(&projection.expr[position], &projection.input),
        // With grouping sets, the one expression here is no column.
        LogicalPlan::Aggregate(aggregate) => origin(aggregate.group_expr.get(position)?, &aggregate.input),
        LogicalPlan::Filter(filter) => column_origin(&filter.input, position),
        LogicalPlan::SubqueryAlias(alias) => column_origin(&alias.input, position),
        LogicalPlan::Join(join) => match (join.join_type, position.checked_sub(join.left.schema().fields().len())) {
            (Inner | Left | LeftSemi | LeftAnti, None) => column_origin(&join.left, position),
            (Inner, Some(position)) => column_origin(&join.right, position),
            _ => None,
        },
        _ => None,
    }
}
