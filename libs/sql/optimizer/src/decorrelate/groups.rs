//! Rewrites an aggregate without keys (a *total*) and a limit in a correlated subquery, so that each holds for every
//! outer row separately.

use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use tarn_algebra::{
    AggregateCall, Column, ColumnSet, Compiler, Computed, Environment, ExecutionScope, Expr, JoinKind, Layout,
    Operation, Plan, SortKey, schema_of,
};

use super::decorrelate;
use super::domain::Domain;
use super::pull_up::UncorrelatedPlan;
use super::try_pull_up;
use crate::physical::compile_aggregate;

/// The dependent join of `left` with the aggregates of all rows of `input`.
pub(super) fn attach_total(
    left: Plan,
    calls: Vec<AggregateCall>,
    input: Plan,
    guard: Option<&Expr>,
    environment: &Environment,
) -> Result<Plan> {
    let outer = input.outer_columns();
    let pulled = try_pull_up(&input, &outer, guard);
    let (left, UncorrelatedPlan { plan, conditions }, keys) =
        match pulled.and_then(|mut pulled| Some((pulled.make_keys(&outer)?, pulled))) {
            Some((keys, pulled)) => (left, pulled, keys),
            None => {
                let (left, pulled) = Domain::join(left, input, guard, environment)?;
                let compared = ColumnSet::from_iter(pulled.conditions.iter().flat_map(Expr::columns));
                let keys = pulled.plan.columns().intersection(&compared).cloned().collect();
                (left, pulled, keys)
            }
        };
    join_totals(left, UncorrelatedPlan { plan: decorrelate(plan, environment)?, conditions }, keys, calls, environment)
}

/// Gives each row of `left` the aggregates of its group of `rows`.
///
/// A row that has no group gets what each aggregate gives for no rows. The value is 0 for `count`, where the join alone
/// would give NULL.
pub(super) fn join_totals(
    left: Plan,
    rows: UncorrelatedPlan,
    keys: Vec<Column>,
    mut calls: Vec<AggregateCall>,
    environment: &Environment,
) -> Result<Plan> {
    let mut defaults = Vec::new();
    for call in &mut calls {
        let default = value_of_no_rows(call, environment)?;
        if !default.is_null_literal() {
            let raw = call.column.twin();
            defaults.push(Computed {
                value: Expr::from(&raw).or_else(default),
                column: std::mem::replace(&mut call.column, raw),
            });
        }
    }
    Ok(left.join(JoinKind::Left, rows.plan.aggregate(keys, calls), rows.conditions).compute(defaults))
}

fn value_of_no_rows(call: &AggregateCall, environment: &Environment) -> Result<Expr> {
    let ordered_by = call.order.iter().map(|key| key.column.clone());
    let columns = ColumnSet::from_iter(call.arguments.iter().flat_map(Expr::columns).chain(ordered_by));
    let schema = schema_of(&columns);
    let compiler = Compiler { environment, execution_scope: ExecutionScope::OneProcess };
    let compiled = compile_aggregate(call, call.column.name(), &Layout::new(&columns, schema), compiler)?;
    Ok(Expr::literal(compiled.create_accumulator()?.evaluate()?))
}

/// The order in which a limit on top of this plan takes its rows.
pub(super) fn order_of(mut plan: &Plan) -> Vec<SortKey> {
    loop {
        match &plan.operation {
            Operation::Sort(keys) => return keys.clone(),
            Operation::Compute(_) | Operation::Filter(_) | Operation::Limit { .. } => plan = &plan.inputs[0],
            _ => return Vec::new(),
        }
    }
}

/// Applies a limit to each group of rows that agree in `keys`.
pub(super) fn limit_each_group(
    plan: Plan,
    keys: Vec<Column>,
    mut order: Vec<SortKey>,
    skip: usize,
    fetch: Option<usize>,
) -> Plan {
    order.retain(|key| !keys.contains(&key.column));
    let (plan, number) = plan.number_rows(keys, order);
    let compare = |operator, rows: usize| number.clone().compare(operator, Expr::literal(rows as u64));
    let bounds = [
        (skip > 0).then(|| compare(Operator::Gt, skip)),
        fetch.map(|fetch| compare(Operator::LtEq, skip.saturating_add(fetch))),
    ];
    plan.filter(bounds.into_iter().flatten().collect())
}
