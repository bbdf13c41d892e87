//! Outer joins with `USING` or `NATURAL`.
//!
//! DataFusion keeps both sides' keys, and takes either for the bare name or for `*`, so the key of
//! a row without a partner can come out NULL. Here the join gets a single key column, as in the standard.

use datafusion::common::{Column, JoinConstraint, not_impl_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder};
use tarn_parser::ast::{self, JoinOperator, SelectItem, TableFactor, TableWithJoins};

use crate::aliases::table_alias;

const MARK: &str = "$using";

/// Wraps each such join of a `SELECT` for [`OuterUsing`] to find.
pub(crate) fn mark_outer_using(select: &mut ast::Select) -> Result<()> {
    let has_star = select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
    let mut marked = false;
    select.from.iter_mut().for_each(|from| marked |= mark(from, has_star));
    if marked && select.projection.iter().any(|item| matches!(item, SelectItem::QualifiedWildcard(..))) {
        return not_impl_err!("table.* is not supported over an outer join with USING or NATURAL; join with ON");
    }
    Ok(())
}

/// The key columns that a join names; none at all for `NATURAL`, and `None` for `ON`.
fn keys(join: &ast::Join) -> Option<&[ast::ObjectName]> {
    use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    match &join.join_operator {
        Join(how) | Inner(how) | Left(how) | LeftOuter(how) | Right(how) | RightOuter(how) | FullOuter(how) => {
            match how {
                ast::JoinConstraint::Using(keys) => Some(keys),
                ast::JoinConstraint::Natural => Some(&[]),
                _ => None,
            }
        }
        _ => None,
    }
}

/// A left or inner join's bare key is the left one already. It needs marking only for `*`, or for a later join on that key.
fn mark(from: &mut TableWithJoins, has_star: bool) -> bool {
    use JoinOperator::{FullOuter, Left, LeftOuter, Right, RightOuter};
    let mut marked = false;
    for factor in from.joins.iter_mut().map(|join| &mut join.relation).chain([&mut from.relation]) {
        if let TableFactor::NestedJoin { table_with_joins, alias } = factor {
            marked |= mark(table_with_joins, has_star || alias.is_some());
        }
    }
    let mut joins = std::mem::take(&mut from.joins).into_iter();
    while let Some(join) = joins.next() {
        let is_wanted = keys(&join).is_some_and(|own| {
            let mut later = joins.as_slice().iter().filter_map(keys);
            matches!(join.join_operator, Right(_) | RightOuter(_) | FullOuter(_))
                || (has_star && matches!(join.join_operator, Left(_) | LeftOuter(_)))
                || later.any(|other| own.is_empty() || other.is_empty() || own.iter().any(|key| other.contains(key)))
        });
        from.joins.push(join);
        if is_wanted {
            let alias = table_alias(MARK);
            let relation = TableFactor::NestedJoin { table_with_joins: Box::new(from.clone()), alias: Some(alias) };
            *from = TableWithJoins { relation, joins: Vec::new() };
            marked = true;
        }
    }
    marked
}

#[derive(Debug)]
pub(crate) struct OuterUsing;

impl RelationPlanner for OuterUsing {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let plan = match relation {
            TableFactor::NestedJoin { table_with_joins, alias: Some(alias) } if alias.name.value == MARK => {
                context.plan(TableFactor::NestedJoin { table_with_joins, alias: None })?
            }
            other => return Ok(RelationPlanning::Original(Box::new(other))),
        };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(with_one_key(plan)?, None))))
    }
}

fn with_one_key(plan: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Join(mut join) = plan else { return Ok(plan) };
    join.join_constraint = JoinConstraint::On;
    let pairs: Vec<(&Column, &Column)> =
        join.on.iter().filter_map(|(left, right)| left.try_as_col().zip(right.try_as_col())).collect();
    let keys = pairs.iter().map(|&(left, right)| match join.join_type {
        JoinType::Inner | JoinType::Left => left.clone().into(),
        JoinType::Right => right.clone().into(),
        _ => coalesce(vec![left.clone().into(), right.clone().into()]).alias_qualified(Some(MARK), &left.name),
    });
    let others = join
        .schema
        .columns()
        .into_iter()
        .filter(|column| !pairs.iter().any(|&(left, right)| column == left || column == right));
    let columns: Vec<Expr> = keys.chain(others.map(Expr::from)).collect();
    LogicalPlanBuilder::from(LogicalPlan::Join(join)).project(columns)?.build()
}
