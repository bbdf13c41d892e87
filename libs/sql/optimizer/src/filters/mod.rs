//! Predicate pushdown: moves each condition as far down as it can go, into the scan if the scan accepts it.
//!
//! ```text
//! Filter: a.k = b.k AND a.k = 7 AND b.v > 0       Inner Join: a.k = b.k
//!   Left Join                                       TableScan: a WHERE k = 7
//!     TableScan: a                                  TableScan: b WHERE v > 0 AND k = 7
//!     TableScan: b
//! ```
//!
//! Conditions keep their order, the innermost first, since one may guard the next. A volatile one does not move.

mod implied;
mod readers;

use std::collections::{HashMap, HashSet};

use datafusion::error::Result;
use tarn_algebra::{ColumnSet, Computed, Environment, Expr, Join, JoinKind, Operation, Plan, Scan, Source};

pub(crate) use self::readers::Readers;
use crate::decorrelate::sides;
use crate::nulls::rejects_nulls;
use crate::simplify_condition;

/// A condition goes below a computed column only if it grows by no more nodes than this.
const MAX_GROWTH: usize = 64;
/// A condition also may not grow beyond this many nodes in all, over several such steps.
const MAX_GROWN_NODES: usize = 256;

pub(crate) fn push_down(plan: Plan, environment: &Environment) -> Result<Plan> {
    push(plan, Vec::new(), environment)
}

/// The table of a scan, if that is one of the lake's.
pub(crate) fn lake_table(scan: &Scan) -> Option<&tarn_operators::TableScan> {
    if let Source::Table(provider) = &scan.source { provider.downcast_ref() } else { None }
}

fn no_rows(plan: &Plan) -> Plan {
    Plan::values(plan.columns().into_iter().collect(), Vec::new())
}

/// The rows of `plan` that pass `conditions`, none of which is volatile.
#[recursive::recursive]
fn push(mut plan: Plan, mut conditions: Vec<Expr>, environment: &Environment) -> Result<Plan> {
    environment.check()?;
    if conditions.iter().any(|condition| condition.is_boolean(false))
        || matches!(plan.operation, Operation::Limit { fetch: Some(0), .. })
    {
        return Ok(no_rows(&plan));
    }
    let mut take =
        |passes: &dyn Fn(&Expr) -> bool| Vec::from_iter(conditions.extract_if(.., |condition| passes(condition)));
    let below = match &mut plan.operation {
        Operation::Filter(own) => {
            let (volatile, mut own): (Vec<_>, Vec<_>) = std::mem::take(own).into_iter().partition(Expr::is_volatile);
            own.extend(conditions);
            return Ok(push(plan.inputs[0].take(), without_repeats(own), environment)?.filter(volatile));
        }
        Operation::Join(join) => return push_into_join(join.clone(), sides(&mut plan.inputs), conditions, environment),
        Operation::Union { .. } => return push_into_union(plan, &conditions, environment),
        Operation::Scan(scan) if lake_table(scan).is_some() => {
            scan.conditions.extend(conditions);
            return Ok(plan);
        }
        Operation::Scan(scan) if narrowed_table(scan).is_some() => {
            scan.conditions.clone_from(&conditions);
            Vec::new()
        }
        Operation::Compute(items) => below_compute(items, &mut conditions, environment)?,
        Operation::Sort(_) | Operation::Pick(_) => take(&|_| true),
        Operation::Aggregate { keys, sets, calls: _ } => {
            let is_in_all_sets = |position: &usize| sets.iter().flat_map(|sets| &sets.sets).all(|set| set[*position]);
            let keys =
                ColumnSet::from_iter((0..keys.len()).filter(is_in_all_sets).map(|position| keys[position].clone()));
            // An aggregate without keys gives its row even if no row is left below it.
            take(&|condition| !keys.is_empty() && condition.uses_only(&keys))
        }
        Operation::Window { partition, .. } => {
            take(&|condition| condition.uses_only(&partition.iter().cloned().collect()))
        }
        Operation::Unnest { lists, keeps_empty: _ } => {
            take(&|condition| !condition.uses_any(&lists.iter().map(|list| list.item.clone()).collect()))
        }
        Operation::Scan(_)
        | Operation::Values { .. }
        | Operation::Limit { .. }
        | Operation::Recursion { .. }
        | Operation::Repeat(_) => Vec::new(),
    };
    for input in &mut plan.inputs {
        *input = push(input.take(), below.clone(), environment)?;
    }
    let has_total =
        matches!(&plan.operation, Operation::Aggregate { keys, sets, .. } if keys.is_empty() || sets.is_some());
    Ok(if plan.inputs.first().is_some_and(Plan::is_empty) && !has_total {
        no_rows(&plan)
    } else {
        plan.filter(conditions)
    })
}

fn without_repeats(mut conditions: Vec<Expr>) -> Vec<Expr> {
    let mut seen = HashSet::new();
    conditions.retain(|condition| condition.is_volatile() || seen.insert(condition.clone()));
    conditions
}

/// Takes the conditions that can be written in terms of the input.
fn below_compute(items: &[Computed], conditions: &mut Vec<Expr>, environment: &Environment) -> Result<Vec<Expr>> {
    if conditions.is_empty() {
        return Ok(Vec::new());
    }
    let values = HashMap::from_iter(items.iter().map(|item| (item.column.clone(), item.value.clone())));
    let (mut below, mut kept) = (Vec::new(), Vec::new());
    for condition in conditions.drain(..) {
        let written_out = condition.substitute(&values);
        let is_small = written_out.size() <= (condition.size() + MAX_GROWTH).min(MAX_GROWN_NODES).max(condition.size());
        if written_out.is_volatile() || !is_small || (condition.may_fail() && !kept.is_empty()) {
            kept.push(condition);
        } else if written_out == condition {
            below.push(condition);
        } else {
            below.extend(simplify_condition(&written_out, environment)?);
        }
    }
    *conditions = kept;
    Ok(below)
}

fn push_into_union(mut plan: Plan, conditions: &[Expr], environment: &Environment) -> Result<Plan> {
    let empty = no_rows(&plan);
    if let Operation::Union { columns, sources } = &mut plan.operation {
        for (input, source) in std::mem::take(&mut plan.inputs).into_iter().zip(std::mem::take(sources)) {
            let values = HashMap::from_iter(columns.iter().cloned().zip(source.iter().map(Expr::from)));
            environment.count_copies(conditions.iter().map(Expr::size).sum())?;
            let input =
                push(input, conditions.iter().map(|condition| condition.substitute(&values)).collect(), environment)?;
            if !input.is_empty() {
                plan.inputs.push(input);
                sources.push(source);
            }
        }
    }
    Ok(if plan.inputs.is_empty() { empty } else { plan })
}

fn push_into_join(
    mut join: Join,
    [mut left, mut right]: [Plan; 2],
    mut above: Vec<Expr>,
    environment: &Environment,
) -> Result<Plan> {
    let (mut left_columns, mut right_columns) = (left.columns(), right.columns());
    let rejects = |columns: &ColumnSet| above.iter().any(|condition| rejects_nulls(condition, columns));
    match join.kind {
        JoinKind::Left | JoinKind::Full
            if rejects(&right_columns) && (join.kind == JoinKind::Left || rejects(&left_columns)) =>
        {
            join.kind = JoinKind::Inner;
        }
        JoinKind::Full if rejects(&left_columns) => join.kind = JoinKind::Left,
        JoinKind::Full if rejects(&right_columns) => {
            join.kind = JoinKind::Left;
            (left, right, left_columns, right_columns) = (right, left, right_columns, left_columns);
        }
        _ => {}
    }
    let (mut to_left, mut to_right) = (Vec::new(), Vec::new());
    if join.kind != JoinKind::Full {
        // What is known of the left rows may also cut down the right ones.
        if let Operation::Filter(own) = &mut left.operation
            && !own.iter().any(Expr::is_volatile)
        {
            to_left = std::mem::take(own);
            left = left.inputs[0].take();
        }
        let keeps_all_left = !matches!(join.kind, JoinKind::Inner | JoinKind::Semi);
        if join.kind == JoinKind::Inner {
            join.conditions.append(&mut above);
        }
        let is_for = |side: &ColumnSet, condition: &Expr| !condition.is_volatile() && condition.uses_only(side);
        to_left.extend(join.conditions.extract_if(.., |condition| !keeps_all_left && is_for(&left_columns, condition)));
        to_left.extend(above.extract_if(.., |condition| is_for(&left_columns, condition)));
        to_right.extend(join.conditions.extract_if(.., |condition| is_for(&right_columns, condition)));

        let for_pairs = [to_left.as_slice(), &to_right, &join.conditions].concat();
        to_right.extend(implied::conditions_on(&right_columns, &for_pairs, environment)?);
        to_left.extend(implied::conditions_on(
            &left_columns,
            if keeps_all_left { &above } else { &for_pairs },
            environment,
        )?);
    }
    let (left, right) =
        (push(left, without_repeats(to_left), environment)?, push(right, without_repeats(to_right), environment)?);
    let is_empty = match join.kind {
        JoinKind::Inner | JoinKind::Semi => left.is_empty() || right.is_empty(),
        JoinKind::Left | JoinKind::Anti | JoinKind::Mark(_) => left.is_empty(),
        JoinKind::Full => false,
    };
    join.conditions = without_repeats(join.conditions);
    let plan = Plan { operation: Operation::Join(join), inputs: vec![left, right] };
    Ok(if is_empty { no_rows(&plan) } else { plan.filter(above) })
}

/// The table of a scan, if it takes conditions only as hints.
pub(crate) fn narrowed_table(scan: &Scan) -> Option<&tarn_operators::PushdownTable> {
    let Source::Table(table) = &scan.source else { return None };
    table.downcast_ref()
}
