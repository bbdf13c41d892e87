//! Turns subqueries and `LATERAL` into joins whose inputs do not depend on one another.
//!
//! Each subquery first becomes a *dependent join*, whose right input runs once for each row of the left (`subqueries`).
//! There are two ways to remove one:
//!
//! - `pull_up` lifts the conditions that use the left input's columns out of the right input, and into the join.
//!   Everyday subqueries end this way, as plain semi, anti and grouped joins.
//! - `domain` runs the right input for all values that it takes from the left at once. That always works.
//!
//! The method is that of Neumann and Kemper, "Unnesting Arbitrary Queries" (BTW 2015). The outermost dependent join
//! goes first, so a left input never uses a column from outside, and can be shared.

mod domain;
mod groups;
mod pull_up;
mod subqueries;

use std::collections::HashMap;

use datafusion::error::Result;
use tarn_algebra::{
    Column, ColumnSet, Computed, Environment, Expr, Join, JoinKind, Op, Operation, Plan, Relation, Shared, Source,
};

use self::domain::Domain;
use self::pull_up::{UncorrelatedPlan, pull_up};
use self::subqueries::Host;

/// What `EXPLAIN` calls the left input of a dependent join, where that is read twice.
const OUTER_ROWS: &str = "outer rows";

/// Rewrites a plan into an equivalent one that has no subquery and no dependent join. `plan` must use no column from
/// outside.
#[recursive::recursive]
pub(crate) fn decorrelate(Plan { operation, mut inputs }: Plan, environment: &Environment) -> Result<Plan> {
    environment.check()?;
    if let Operation::Join(Join { kind, conditions, is_dependent: true, side_rows: _ }) = operation {
        let [left, right] = sides(&mut inputs);
        return attach(decorrelate(left, environment)?, kind, right.filter(conditions), None, environment);
    }
    let inputs = inputs.into_iter().map(|input| decorrelate(input, environment)).collect::<Result<_>>()?;
    without_subqueries(Plan { operation, inputs }, environment)
}

/// Takes the two inputs of a join.
pub(crate) fn sides(inputs: &mut [Plan]) -> [Plan; 2] {
    [inputs[0].take(), inputs[1].take()]
}

/// Removes the subqueries of a plan's top operation. The plan's inputs must be decorrelated already.
fn without_subqueries(plan: Plan, environment: &Environment) -> Result<Plan> {
    if !plan.operation.exprs().into_iter().any(Expr::has_subquery) {
        return Ok(plan);
    }
    let Plan { operation, mut inputs } = plan;
    match operation {
        Operation::Filter(conditions) => Host::new(inputs[0].take(), environment).filter(conditions),
        Operation::Compute(items) => Host::new(inputs[0].take(), environment).compute(items),
        Operation::Join(Join { kind, conditions, .. }) => {
            join_on_subqueries(sides(&mut inputs), kind, conditions, environment)
        }
        _ => datafusion::common::internal_err!("only a filter, a join or a computed column can have a subquery"),
    }
}

fn join_on_subqueries(
    [mut left, mut right]: [Plan; 2],
    kind: JoinKind,
    conditions: Vec<Expr>,
    environment: &Environment,
) -> Result<Plan> {
    if kind == JoinKind::Inner {
        let (later, own) = conditions.into_iter().partition(Expr::has_subquery);
        return Host::new(left.join(kind, right, own), environment).filter(later);
    }
    // A subquery that uses only one side becomes a column of that side.
    let (left_columns, right_columns) = (left.columns(), right.columns());
    let mut rewritten = Vec::new();
    for condition in conditions {
        let subqueries = condition.nodes().filter(|part| matches!(part.op(), Op::Subquery(_)));
        let used = ColumnSet::from_iter(subqueries.flat_map(Expr::columns));
        let side = match () {
            _ if !condition.has_subquery() => None,
            _ if used.is_subset(&right_columns) => Some(&mut right),
            _ => used.is_subset(&left_columns).then_some(&mut left),
        };
        rewritten.push(match side {
            Some(side) => Host::new(side.take(), environment).condition(&condition).map(|(plan, condition)| {
                *side = plan;
                condition
            })?,
            None => condition,
        });
    }
    match kind {
        _ if !rewritten.iter().any(Expr::has_subquery) => Ok(left.join(kind, right, rewritten)),
        JoinKind::Full => full_join_as_union(left, right, &rewritten, environment),
        _ => attach(left, kind, right.filter(rewritten), None, environment),
    }
}

/// A full join is a left join, and the right rows that have no match.
fn full_join_as_union(left: Plan, right: Plan, conditions: &[Expr], environment: &Environment) -> Result<Plan> {
    let [left, right] = [left, right].map(|plan| Relation { columns: plan.columns().into_iter().collect(), plan });
    let columns = [left.columns.as_slice(), &right.columns].concat();
    let ([left, other_left], [right, other_right]) = (twice(left, environment)?, twice(right, environment)?);
    let conditions_on = |left: &Relation, right: &Relation| {
        let values =
            HashMap::from_iter(columns.iter().cloned().zip(left.columns.iter().chain(&right.columns).map(Expr::from)));
        Vec::from_iter(conditions.iter().map(|condition| condition.substitute(&values)))
    };
    let (matching, other_matching) = (conditions_on(&left, &right), conditions_on(&other_left, &other_right));
    let pairs = attach(left.plan, JoinKind::Left, right.plan.filter(matching), None, environment)?;
    let unmatched =
        attach(other_right.plan, JoinKind::Anti, other_left.plan.filter(other_matching), None, environment)?;
    let mut nulls = Vec::new();
    for column in &left.columns {
        nulls.push(Computed { column: column.twin(), value: Expr::null(column.data_type())? });
    }
    let padded = nulls.iter().map(|null| null.column.clone()).chain(other_right.columns).collect();
    let operation = Operation::Union { columns, sources: vec![[left.columns, right.columns].concat(), padded] };
    Ok(Plan { operation, inputs: vec![pairs, unmatched.compute(nulls)] })
}

/// Two plans for the same rows, each with new columns.
fn twice(rows: Relation, environment: &Environment) -> Result<[Relation; 2]> {
    if rows.plan.outer_columns().is_empty() && !rows.plan.reads_outer_work_table() {
        let shared = Shared::new(rows);
        return Ok([shared.scan("subquery"), shared.scan("subquery")]);
    }
    Ok([environment.copy(&rows)?, environment.copy(&rows)?])
}

/// The dependent join of `left`, which is decorrelated, and `right`, which is not yet.
///
/// If there is a `guard`, only the left rows for which that is true need the right answer.
#[recursive::recursive]
fn attach(
    left: Plan,
    kind: JoinKind,
    mut right: Plan,
    guard: Option<&Expr>,
    environment: &Environment,
) -> Result<Plan> {
    if !kind.gives_right() {
        right = only_for_existence(right);
    }
    let outer = right.outer_columns();
    let kind = if kind == JoinKind::Left && has_one_row(&right) { JoinKind::Inner } else { kind };
    match (&kind, &mut right.operation) {
        (JoinKind::Inner, Operation::Values { columns, rows }) if columns.is_empty() && rows.len() == 1 => {
            return Ok(left);
        }
        _ if outer.is_empty()
            && let Some(guard) = guard =>
        {
            return attach_if_reached(left, kind, right, guard, environment);
        }
        _ if outer.is_empty() => {}
        // An operation that works row by row can as well follow the join.
        (JoinKind::Inner, Operation::Compute(_) | Operation::Filter(_) | Operation::Unnest { .. })
            if guard.is_none() =>
        {
            let joined = attach(left, kind, right.inputs[0].take(), guard, environment)?;
            return without_subqueries(joined.then(right.operation), environment);
        }
        (JoinKind::Left, Operation::Unnest { lists: _, keeps_empty }) if has_one_row(&right.inputs[0]) => {
            *keeps_empty = true;
            return attach(left, JoinKind::Inner, right, guard, environment);
        }
        (JoinKind::Inner, Operation::Aggregate { keys, sets: None, calls }) if keys.is_empty() => {
            return groups::attach_total(left, std::mem::take(calls), right.inputs[0].take(), guard, environment);
        }
        _ => {}
    }
    let (left, UncorrelatedPlan { plan: right, conditions }) = independent(left, right, &outer, guard, environment)?;
    let mut right = decorrelate(right, environment)?;
    let right_columns = right.columns();
    if !kind.gives_right() && !conditions.iter().any(|condition| condition.uses_any(&right_columns)) {
        right = right.then(Operation::Limit { skip: 0, fetch: Some(1) });
    }
    Ok(left.join(kind, right, conditions))
}

/// Joins a subquery that uses no outer column. The subquery runs only if `guard` is true for some left row.
fn attach_if_reached(left: Plan, kind: JoinKind, right: Plan, guard: &Expr, environment: &Environment) -> Result<Plan> {
    let left = if left.reads_outer_work_table() { left } else { shared(left) };
    let reaching = Relation { plan: left.clone().filter(vec![guard.clone()]), columns: Vec::new() };
    let right = decorrelate(right, environment)?.join(JoinKind::Semi, environment.copy(&reaching)?.plan, Vec::new());
    // The one row of a total is now missing where nothing asks for it.
    Ok(left.join(if kind == JoinKind::Inner { JoinKind::Left } else { kind }, right, Vec::new()))
}

/// A scan that gives the rows and the columns of `plan`. All its copies see the same rows.
fn shared(plan: Plan) -> Plan {
    let columns = Vec::from_iter(plan.columns());
    let rows = Shared::new(Relation { plan, columns: columns.clone() }.copy());
    Plan::scan(OUTER_ROWS, Source::Shared(rows), columns)
}

/// The two inputs of an ordinary join that pairs the same rows as the dependent one, and that join's conditions.
fn independent(
    left: Plan,
    right: Plan,
    outer: &ColumnSet,
    guard: Option<&Expr>,
    environment: &Environment,
) -> Result<(Plan, UncorrelatedPlan)> {
    if outer.is_empty() {
        return Ok((left, UncorrelatedPlan { plan: right, conditions: Vec::new() }));
    }
    match try_pull_up(&right, outer, guard) {
        Some(pulled) => Ok((left, pulled)),
        None => Domain::join(left, right, guard, environment),
    }
}

/// After a pull-up the subquery runs once for all outer rows, so it must need neither a guard nor a volatile value for
/// each row.
fn try_pull_up(right: &Plan, outer: &ColumnSet, guard: Option<&Expr>) -> Option<UncorrelatedPlan> {
    let needs_draws = right.is_volatile() && !outer.is_empty();
    if guard.is_some() || needs_draws { None } else { pull_up(right.clone(), outer) }
}

/// Leaves out the last operations of a plan, as far as they have no bearing on whether it has a row.
fn only_for_existence(mut plan: Plan) -> Plan {
    loop {
        match &plan.operation {
            Operation::Compute(_)
            | Operation::Sort(_)
            | Operation::Window { .. }
            | Operation::Limit { skip: 0, fetch: None | Some(1..) } => {}
            Operation::Aggregate { keys, sets: None, calls: _ } if !keys.is_empty() => {}
            _ => return plan,
        }
        plan = plan.inputs[0].take();
    }
}

/// Whether a plan always has exactly one row.
fn has_one_row(mut plan: &Plan) -> bool {
    loop {
        match &plan.operation {
            Operation::Compute(_) | Operation::Sort(_) | Operation::Limit { skip: 0, fetch: None | Some(1..) } => {
                plan = &plan.inputs[0]
            }
            Operation::Aggregate { keys, sets: None, calls: _ } => return keys.is_empty(),
            Operation::Values { columns: _, rows } => return rows.len() == 1,
            _ => return false,
        }
    }
}

/// `a IS NOT DISTINCT FROM b`, for each pair.
fn same_values(left: &[Column], right: &[Column]) -> Vec<Expr> {
    left.iter().zip(right).map(|(left, right)| Expr::from(left).is_same_as(right.into())).collect()
}
