//! Computes aggregates that all have `DISTINCT` on the same values in two steps, of which each can spill to disk.
//!
//! ```text
//! Aggregate: by [k] n := count(DISTINCT v)        Aggregate: by [k] n := count(v)
//!                                                   Aggregate: by [k, v]
//! ```

use arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use tarn_algebra::{AggregateCall, Column, Computed, Expr, GroupingSets, Operation, Plan};
use tarn_functions::FunctionTable;
use tarn_functions::aggregates::without_collecting;

use crate::physical::OperatorChoice;

/// The keys of an aggregate with grouping sets are told apart by the bits of one number.
const MAX_KEYS: usize = 62;

#[recursive::recursive]
pub(crate) fn group_twice(mut plan: Plan) -> Plan {
    plan.inputs = plan.inputs.into_iter().map(group_twice).collect();
    if let Operation::Aggregate { keys, sets: None, calls } = &mut plan.operation
        && let Some(arguments) = calls.first().map(|first| first.arguments.clone())
        && arguments.iter().any(|argument| argument.as_column().is_some())
        && calls.iter().all(|call| {
            call.is_distinct && call.arguments == arguments && call.filter.is_none() && call.order.is_empty()
        })
    {
        let all_keys = keys.iter().chain(arguments.iter().filter_map(Expr::as_column)).cloned().collect();
        plan.inputs[0] = plan.inputs[0].take().aggregate(all_keys, Vec::new());
        for call in calls {
            (call.is_distinct, call.function) = (false, without_collecting(&call.function));
        }
    }
    plan
}

/// Rewrites the remaining aggregates with `DISTINCT` into two steps, by way of grouping sets. Without keys, two steps
/// are slower than keeping the values in memory, so the rewrite applies only if memory is short. With keys it always
/// applies, since a set of values for each of many groups takes far longer.
///
/// ```text
/// Aggregate: by [k] a := count(DISTINCT v),       Aggregate: by [k] a := count(v) where the set is [k, v],
///                   b := count(DISTINCT w),                         b := count(w) where the set is [k, w],
///                   c := sum(x)                                     c := first_value(s) where the set is [k]
///                                                   Aggregate: by the sets [k, v], [k, w] and [k], s := sum(x)
/// ```
#[recursive::recursive]
pub(crate) fn group_by_each(mut plan: Plan, operator_choice: OperatorChoice) -> Plan {
    plan.inputs = plan.inputs.into_iter().map(|input| group_by_each(input, operator_choice)).collect();
    let Operation::Aggregate { keys, sets: None, calls } = &mut plan.operation else { return plan };
    if keys.is_empty() && operator_choice != OperatorChoice::Spillable {
        return plan;
    }
    let own_keys = |call: &AggregateCall| {
        let is_plain = call.is_distinct && call.filter.is_none() && call.order.is_empty();
        Vec::from_iter(call.arguments.iter().filter_map(Expr::as_column).filter(|_| is_plain).cloned())
    };
    let mut all_keys = keys.clone();
    for column in calls.iter().flat_map(own_keys) {
        if !all_keys.contains(&column) {
            all_keys.push(column);
        }
    }
    let first_value = FunctionTable::datafusion().aggregate("first_value");
    let Some(first_value) = first_value.filter(|_| (keys.len() + 1..=MAX_KEYS).contains(&all_keys.len())) else {
        return plan;
    };

    let absent_keys = Column::new("absent_keys", DataType::Int64);
    let (mut sets, mut first_calls, mut tests) = (Vec::new(), Vec::new(), Vec::new());
    for call in calls {
        let own = own_keys(call);
        let set = Vec::from_iter(all_keys.iter().map(|key| keys.contains(key) || own.contains(key)));
        let bits = GroupingSets::absent_bits(&set);
        let is_in_set =
            Computed::add(&mut tests, "is_in_set", Expr::from(&absent_keys).compare(Operator::Eq, Expr::literal(bits)));
        if own.is_empty() {
            let result = call.column.twin();
            let pick = AggregateCall::new(first_value.clone(), vec![Expr::from(&result)], result.data_type().clone());
            let pick = AggregateCall { column: call.column.clone(), ..pick };
            first_calls.push(AggregateCall { column: result, ..std::mem::replace(call, pick) });
        } else {
            (call.is_distinct, call.function) = (false, without_collecting(&call.function));
        }
        call.filter = Some(Expr::from(&is_in_set));
        if !sets.contains(&set) {
            sets.push(set);
        }
    }
    let first =
        Operation::Aggregate { keys: all_keys, sets: Some(GroupingSets { sets, absent_keys }), calls: first_calls };
    plan.inputs[0] = plan.inputs[0].take().then(first).compute(tests);
    plan
}
