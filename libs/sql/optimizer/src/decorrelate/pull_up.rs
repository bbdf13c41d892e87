//! Lifts the conditions that use outer columns out of a subquery, so that they become the conditions of its join.
//!
//! ```text
//! SELECT * FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.k = a.k GROUP BY b.g HAVING count(*) > 1)
//!
//! Semi Lateral Join                       Semi Join: b.k = a.k
//!   a                                       a
//!   Filter: n > 1                           Filter: n > 1
//!     Aggregate: by [g] n := count            Aggregate: by [g, b.k] n := count
//!       Filter: b.k = a.k                       b
//!         b
//! ```
//!
//! Any condition can pass an operation that works row by row. To pass one that works on many rows, such as an
//! aggregate, it must equate a value of the subquery with one from outside. That value then becomes a key of the
//! operation.

use datafusion::logical_expr::Operator;
use tarn_algebra::{Column, ColumnSet, Computed, Expr, JoinKind, Op, Operation, Plan};

use super::groups::{limit_each_group, order_of};

/// A plan that uses no outer column. The plan's rows that pass `conditions` are those of the subquery for one outer
/// row.
pub(super) struct UncorrelatedPlan {
    pub(super) plan: Plan,
    pub(super) conditions: Vec<Expr>,
}

/// `None` if some use of the `outer` columns cannot be lifted.
#[recursive::recursive]
pub(super) fn pull_up(plan: Plan, outer: &ColumnSet) -> Option<UncorrelatedPlan> {
    if plan.outer_columns().is_disjoint(outer) {
        return Some(UncorrelatedPlan { plan, conditions: Vec::new() });
    }
    let order = order_of(&plan);
    let Plan { mut operation, inputs } = plan;
    let own = take_correlated(&mut operation, outer)?;
    let mut inputs = inputs.into_iter().map(|input| pull_up(input, outer)).collect::<Option<Vec<_>>>()?;
    let mut pulled = inputs.pop()?;
    let mut pulled = match operation {
        Operation::Filter(conditions) => UncorrelatedPlan { plan: pulled.plan.filter(conditions), ..pulled },
        Operation::Sort(_) => pulled,
        // The conditions may be what keeps away the rows for which a computed value fails.
        Operation::Compute(items) if items.iter().any(|item| item.value.may_fail()) => return None,
        Operation::Compute(_) | Operation::Unnest { .. } => {
            UncorrelatedPlan { plan: pulled.plan.then(operation), ..pulled }
        }
        Operation::Join(ref join) => {
            let left = inputs.pop()?;
            let is_lost = match join.kind {
                JoinKind::Inner => join.is_dependent && !pulled.conditions.is_empty(),
                JoinKind::Full => true,
                _ => !pulled.conditions.is_empty(),
            };
            let plan = Plan { operation, inputs: vec![left.plan, pulled.plan] };
            (!is_lost).then(|| UncorrelatedPlan { plan, conditions: [left.conditions, pulled.conditions].concat() })?
        }
        Operation::Aggregate { keys, sets: None, calls } if !keys.is_empty() => {
            let more = pulled.make_keys(outer)?;
            UncorrelatedPlan { plan: pulled.plan.aggregate([keys, more].concat(), calls), ..pulled }
        }
        Operation::Window { mut partition, order, calls } => {
            partition
                .extend(Vec::from_iter(pulled.make_keys(outer)?.into_iter().filter(|key| !partition.contains(key))));
            UncorrelatedPlan { plan: pulled.plan.then(Operation::Window { partition, order, calls }), ..pulled }
        }
        Operation::Limit { skip, fetch } => {
            let keys = pulled.make_keys(outer)?;
            UncorrelatedPlan { plan: limit_each_group(pulled.plan, keys, order, skip, fetch), ..pulled }
        }
        _ => return None,
    };
    pulled.conditions.extend(own);
    Some(pulled)
}

/// Takes the conditions that use outer columns out of a filter or an inner join. `None` if any other use is left.
fn take_correlated(operation: &mut Operation, outer: &ColumnSet) -> Option<Vec<Expr>> {
    let can_move =
        |condition: &mut Expr| condition.uses_any(outer) && !condition.has_subquery() && !condition.is_volatile();
    let taken = match operation {
        Operation::Filter(conditions) => conditions.extract_if(.., can_move).collect(),
        Operation::Join(join) if join.kind == JoinKind::Inner => join.conditions.extract_if(.., can_move).collect(),
        _ => Vec::new(),
    };
    (!operation.exprs().into_iter().any(|expr| expr.uses_any(outer))).then_some(taken)
}

impl UncorrelatedPlan {
    /// Makes a column of each value that a condition equates with the outer row. Then the rows for one outer row are
    /// those that agree in these columns. `None` if a condition is of another kind.
    pub(super) fn make_keys(&mut self, outer: &ColumnSet) -> Option<Vec<Column>> {
        let (mut keys, mut items) = (Vec::new(), Vec::new());
        for condition in self.conditions.iter_mut().filter(|condition| !condition.uses_only(outer)) {
            let (Op::Binary(operator @ (Operator::Eq | Operator::IsNotDistinctFrom)), [left, right]) =
                condition.parts()
            else {
                return None;
            };
            let (inner, from_outside) = if right.uses_only(outer) { (left, right) } else { (right, left) };
            if inner.uses_any(outer) || !from_outside.uses_only(outer) {
                return None;
            }
            let inner = inner.clone().with_one_zero();
            let key = inner.as_column().cloned().unwrap_or_else(|| Computed::add(&mut items, "key", inner));
            *condition = Expr::from(&key).compare(*operator, from_outside.clone());
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        self.plan = self.plan.take().compute(items);
        Some(keys)
    }
}
