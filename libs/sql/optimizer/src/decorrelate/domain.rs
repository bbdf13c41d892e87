//! Runs a subquery for all outer rows at once.
//!
//! The *domain* is the set of values that the subquery takes from outside. The domain is joined to the subquery's
//! tables, and its columns stand for the outer ones from there on. Each operation that works on many rows gets them as
//! keys. So each row of the result says which outer values it is for, and an ordinary join on those brings it to its
//! outer rows.
//!
//! ```text
//! SELECT (SELECT count(*) FROM b WHERE b.v < a.v) FROM a
//!
//! Compute: n := coalesce(n, 0)
//!   Left Join: a.v IS NOT DISTINCT FROM d.v
//!     a
//!     Aggregate: by [d.v] n := count
//!       Filter: b.v < d.v
//!         Inner Join
//!           b
//!           Aggregate: by [v], as d
//!             a
//! ```

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use tarn_algebra::{
    AggregateCall, Column, ColumnSet, Computed, Environment, Expr, GroupingSets, Join, JoinKind, Op, Operation, Plan,
    Relation, Scan, Shared, Source, WorkTableId,
};
use tarn_functions::floats::BITS;

use super::groups::{join_totals, limit_each_group, order_of};
use super::pull_up::UncorrelatedPlan;
use super::{OUTER_ROWS, same_values, shared, sides};

/// The values that a subquery takes from outside.
pub(super) struct Domain<'a> {
    outer: &'a ColumnSet,
    /// A row for each set of values, with a column for each of `outer`.
    values: Values,
    /// The recursions around the plan at hand, whose rows now have the domain's columns too.
    work_tables: Vec<WorkTableId>,
    /// Whether the subquery must not run at all if there are no values.
    is_guarded: bool,
    environment: &'a Environment,
}

enum Values {
    Shared(Arc<Shared>),
    /// The values come from the rows of a recursion, which change while it runs, so each reader gets a copy.
    Copied(Relation),
}

/// Makes `right` take the bits of each float from `left`. The floats themselves would give `-0.0` the answer for `0.0`.
fn with_floats_as_bits(left: Plan, right: &mut Plan) -> Plan {
    let (mut items, mut floats) = (Vec::new(), HashMap::new());
    for column in right.outer_columns() {
        let integer = match column.data_type() {
            DataType::Float32 => DataType::Int32,
            DataType::Float64 => DataType::Int64,
            _ => continue,
        };
        let bits = Computed::add(&mut items, column.name(), Expr::kernel(BITS, vec![(&column).into()], integer));
        floats.insert(column.clone(), Expr::kernel(BITS, vec![(&bits).into()], column.data_type().clone()));
    }
    if !floats.is_empty() {
        right.replace_in_exprs(&mut |part| floats.get(part.as_column()?).cloned());
    }
    left.compute(items)
}

impl Domain<'_> {
    /// The two inputs of an ordinary join that pairs the same rows as the dependent one.
    pub(super) fn join(
        mut left: Plan,
        mut right: Plan,
        guard: Option<&Expr>,
        environment: &Environment,
    ) -> Result<(Plan, UncorrelatedPlan)> {
        left = with_floats_as_bits(left, &mut right);
        let mut outer = right.outer_columns();
        // Two rows with the same values must still each get their own result of a volatile function.
        if right.is_volatile() && !left.reads_outer_work_table() {
            let number;
            (left, number) = left.number_rows(Vec::new(), Vec::new());
            outer.extend(number.columns());
        }
        let (outer, outer_columns) = (&outer, Vec::from_iter(outer.iter().cloned()));
        let distinct = |plan: Plan| {
            let plan = plan.filter(guard.into_iter().cloned().collect()).aggregate(outer_columns.clone(), Vec::new());
            Relation { plan, columns: outer_columns.clone() }
        };
        let (left, values) = if left.reads_outer_work_table() {
            (left.clone(), Values::Copied(distinct(left)))
        } else {
            let scan = shared(left);
            (scan.clone(), Values::Shared(Shared::new(distinct(scan).copy())))
        };
        let Relation { plan, columns } =
            Domain { outer, values, work_tables: Vec::new(), is_guarded: guard.is_some(), environment }.push(right)?;
        Ok((left, UncorrelatedPlan { plan, conditions: same_values(&outer_columns, &columns) }))
    }

    /// Returns a new reader of the domain's values.
    fn read(&self) -> Result<Relation> {
        match &self.values {
            Values::Shared(shared) => Ok(shared.scan(OUTER_ROWS)),
            Values::Copied(rows) => self.environment.copy(rows),
        }
    }

    fn is_work_table(&self, operation: &Operation) -> bool {
        matches!(operation, Operation::Scan(Scan { source: Source::WorkTable(id), .. }) if self.work_tables.contains(id))
    }

    fn is_needed_in(&self, plan: &Plan) -> bool {
        !plan.outer_columns().is_disjoint(self.outer) || plan.nodes().any(|plan| self.is_work_table(&plan.operation))
    }

    fn stand_ins(&self, columns: &[Column]) -> HashMap<Column, Column> {
        self.outer.iter().cloned().zip(columns.iter().cloned()).collect()
    }

    /// The rows of `plan` for all values of the domain. The result's `columns` say which values a row is for.
    #[recursive::recursive]
    fn push(&mut self, mut plan: Plan) -> Result<Relation> {
        self.environment.check()?;
        if !self.is_needed_in(&plan) {
            if self.is_guarded {
                plan = plan.join(JoinKind::Semi, self.read()?.plan, Vec::new());
            }
            let values = self.read()?;
            return Ok(Relation { plan: plan.join(JoinKind::Inner, values.plan, Vec::new()), columns: values.columns });
        }
        let order = order_of(&plan);
        match &mut plan.operation {
            Operation::Join(join) => self.push_into_join(join.clone(), sides(&mut plan.inputs)),
            Operation::Union { .. } | Operation::Recursion { .. } => self.push_into_union(plan),
            Operation::Scan(scan) => {
                let columns = Vec::from_iter(self.outer.iter().map(Column::twin));
                scan.columns.extend(columns.iter().cloned());
                scan.outputs = Vec::from_iter(0..scan.columns.len());
                Ok(Relation { plan, columns })
            }
            _ => {
                let Relation { plan: input, columns } = self.push(plan.inputs[0].take())?;
                plan.operation.rename(&self.stand_ins(&columns));
                match plan.operation {
                    Operation::Aggregate { keys, sets, calls } => {
                        self.aggregate(Relation { plan: input, columns }, keys, sets, calls)
                    }
                    Operation::Window { partition, order, calls } => {
                        let (input, keys) = partition_keys(input, &columns);
                        Ok(Relation {
                            plan: input.then(Operation::Window { partition: [keys, partition].concat(), order, calls }),
                            columns,
                        })
                    }
                    Operation::Limit { skip, fetch } => {
                        let (input, keys) = partition_keys(input, &columns);
                        Ok(Relation { plan: limit_each_group(input, keys, order, skip, fetch), columns })
                    }
                    Operation::Sort(_) => Ok(Relation { plan: input, columns }),
                    row_by_row => Ok(Relation { plan: input.then(row_by_row), columns }),
                }
            }
        }
    }

    fn push_into_join(&mut self, mut join: Join, [mut left, mut right]: [Plan; 2]) -> Result<Relation> {
        let is_in_right = self.is_needed_in(&right) && !join.is_dependent;
        let is_only_in_right = is_in_right && join.kind == JoinKind::Inner && !self.is_needed_in(&left);
        let (mut left_values, mut right_values) = (None, None);
        if !is_only_in_right {
            let pushed = self.push(left)?;
            (left, left_values) = (pushed.plan, Some(pushed.columns));
        }
        if is_in_right || join.kind == JoinKind::Full {
            let pushed = self.push(right)?;
            (right, right_values) = (pushed.plan, Some(pushed.columns));
        }
        let mut columns = left_values.clone().or(right_values.clone()).unwrap_or_default();
        let (stand_ins, mut either) = (self.stand_ins(&columns), Vec::new());
        if join.is_dependent {
            right.rename(&stand_ins);
        }
        if let Some((left_values, right_values)) = left_values.zip(right_values) {
            join.conditions.splice(..0, same_values(&left_values, &right_values));
            if join.kind == JoinKind::Full {
                let present = |(left, right): (&Column, &Column)| {
                    Computed::add(&mut either, left.name(), Expr::from(left).or_else(right.into()))
                };
                columns = left_values.iter().zip(&right_values).map(present).collect();
            }
        }
        let mut operation = Operation::Join(join);
        operation.rename(&stand_ins);
        Ok(Relation { plan: Plan { operation, inputs: vec![left, right] }.compute(either), columns })
    }

    fn push_into_union(&mut self, mut plan: Plan) -> Result<Relation> {
        let own_work_table = if let Operation::Recursion { id, .. } = plan.operation { Some(id) } else { None };
        self.work_tables.extend(own_work_table);
        let added = Vec::from_iter(self.outer.iter().map(Column::twin));
        if let Operation::Union { columns, sources } | Operation::Recursion { columns, sources, .. } =
            &mut plan.operation
        {
            columns.extend(added.iter().cloned());
            for (input, source) in plan.inputs.iter_mut().zip(sources) {
                let pushed = self.push(input.take())?;
                *input = pushed.plan;
                source.extend(pushed.columns);
            }
        }
        if let Operation::Recursion { id, columns, .. } = &plan.operation {
            self.work_tables.pop();
            let is_missed = |operation: &&Operation| matches!(operation, Operation::Scan(scan) if scan.source == Source::WorkTable(*id) && scan.columns.len() != columns.len());
            if plan.operations().iter().any(is_missed) {
                return not_impl_err!("a correlated recursive query that reads itself in a subquery is not supported");
            }
        }
        Ok(Relation { plan, columns: added })
    }

    /// An aggregate without keys must give its row also for the values that have no input row.
    fn aggregate(
        &self,
        input: Relation,
        keys: Vec<Column>,
        sets: Option<GroupingSets>,
        mut calls: Vec<AggregateCall>,
    ) -> Result<Relation> {
        let Some(GroupingSets { sets, absent_keys }) = sets else {
            if !keys.is_empty() {
                return Ok(Relation {
                    plan: input.plan.aggregate([input.columns.clone(), keys].concat(), calls),
                    columns: input.columns,
                });
            }
            let values = self.read()?;
            let rows = UncorrelatedPlan { plan: input.plan, conditions: same_values(&values.columns, &input.columns) };
            return Ok(Relation {
                plan: join_totals(values.plan, rows, input.columns, calls, self.environment)?,
                columns: values.columns,
            });
        };
        let (mut input, mut is_real) = (input, Vec::new());
        if sets.iter().any(|set| !set.contains(&true)) {
            let count;
            (input, count) = self.padded(input, &mut calls)?;
            let all_bits = Expr::literal((1i64 << keys.len()) - 1);
            let own_bits = Expr::new(
                Op::Binary(Operator::BitwiseAnd),
                vec![(&absent_keys).into(), all_bits.clone()],
                DataType::Int64,
            );
            is_real.push(Expr::any([
                count.compare(Operator::Gt, Expr::literal(0i64)),
                own_bits.compare(Operator::Eq, all_bits),
            ]));
        }
        // The new keys come first, so that the others keep their bits.
        let sets = sets.into_iter().map(|set| [vec![true; input.columns.len()], set].concat()).collect();
        let operation = Operation::Aggregate {
            keys: [input.columns.clone(), keys].concat(),
            sets: Some(GroupingSets { sets, absent_keys }),
            calls,
        };
        Ok(Relation { plan: input.plan.then(operation).filter(is_real), columns: input.columns })
    }

    /// Adds a row of NULLs for each value that has no row, and makes `calls` pass over those. Also returns a count of
    /// real rows.
    fn padded(&self, input: Relation, calls: &mut Vec<AggregateCall>) -> Result<(Relation, Expr)> {
        let mut marks = Vec::new();
        let is_real = Expr::from(&Computed::add(&mut marks, "is_real", Expr::literal(true)));
        for call in calls.iter_mut().filter(|call| call.filter.is_none()) {
            call.filter = Some(is_real.clone());
        }
        let count = AggregateCall::count(is_real);
        let real_rows = Expr::from(&count.column);
        calls.push(count);
        let values = self.read()?;
        let plan =
            values.plan.join(JoinKind::Left, input.plan.compute(marks), same_values(&values.columns, &input.columns));
        Ok((Relation { plan, columns: values.columns }, real_rows))
    }
}

/// A window tells the two zeros of a float apart, and the domain may have either.
fn partition_keys(plan: Plan, columns: &[Column]) -> (Plan, Vec<Column>) {
    let Relation { plan, columns } =
        Relation::select(plan, columns.iter().map(|column| (column.name(), Expr::from(column).with_one_zero())));
    (plan, columns)
}
