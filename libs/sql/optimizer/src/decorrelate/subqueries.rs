//! Takes the subqueries out of expressions, and joins them to the rows that those expressions are computed for.
//!
//! | Expression | Join |
//! |---|---|
//! | `[NOT] EXISTS` or `[NOT] IN`, as a whole condition | semi or anti |
//! | `EXISTS` elsewhere | mark |
//! | `IN` elsewhere | mark, and a count of the subquery's NULLs |
//! | `> ANY` and the like | the subquery's least and greatest value |
//! | a value | the subquery's value and its number of rows, which `only_row` checks where the value is used |

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::{AggregateUDF, Operator};
use tarn_algebra::{
    AggregateCall, Column, Computed, Environment, Expr, JoinKind, Op, Operation, Plan, Relation, Scan, Source,
    Subquery, SubqueryKind,
};
use tarn_functions::aggregates::without_shortcuts;
use tarn_functions::subqueries::ONLY_ROW;

use super::{attach, has_one_row, twice};

/// The largest expression that the last steps of a subquery are written out as.
const MAX_INLINED_NODES: usize = 1000;

/// The rows that expressions are computed for, with the subqueries that have been joined to them.
pub(super) struct Host<'a> {
    plan: Plan,
    environment: &'a Environment,
    /// What a row must have passed to reach the expression at hand, the outermost first.
    path: Vec<Step>,
    /// The values of the subqueries that all rows reach.
    known: HashMap<Expr, Expr>,
}

enum Step {
    Passed(Expr),
    Failed(Expr),
    Let(Column, Expr),
}

/// What is asked of a value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ValueUse {
    Value,
    /// Only whether the value is true.
    Truth,
}

impl<'a> Host<'a> {
    pub(super) fn new(plan: Plan, environment: &'a Environment) -> Self {
        Self { plan, environment, path: Vec::new(), known: HashMap::new() }
    }

    pub(super) fn compute(mut self, mut items: Vec<Computed>) -> Result<Plan> {
        for item in &mut items {
            item.value = self.extract(&item.value, ValueUse::Value)?;
        }
        Ok(self.plan.compute(items))
    }

    /// The rows with what the condition needs, and the condition on those.
    pub(super) fn condition(mut self, condition: &Expr) -> Result<(Plan, Expr)> {
        let condition = self.extract(condition, ValueUse::Truth)?;
        Ok((self.plan, condition))
    }

    /// The conditions without subqueries go first, so that the subqueries run for fewer rows. One that may fail keeps
    /// its place.
    pub(super) fn filter(mut self, conditions: Vec<Expr>) -> Result<Plan> {
        let first_subquery = conditions.iter().position(Expr::has_subquery).unwrap_or(0);
        let is_early = |(position, condition): &(usize, Expr)| {
            *position < first_subquery || !(condition.has_subquery() || condition.may_fail())
        };
        let (early, late): (Vec<_>, Vec<_>) = conditions.into_iter().enumerate().partition(is_early);
        self.plan = self.plan.take().filter(early.into_iter().map(|(_, condition)| condition).collect());
        for (_, condition) in late {
            let (kind, test) = match condition.parts() {
                (Op::Not, [test]) => (JoinKind::Anti, test),
                _ => (JoinKind::Semi, &condition),
            };
            match test.parts() {
                (
                    Op::Subquery(Subquery { kind: SubqueryKind::Exists | SubqueryKind::Any(Operator::Eq), rows }),
                    values,
                ) => {
                    let (values, rows) = (self.operands(values, ValueUse::Truth)?, rows.copy());
                    let mut matching = Vec::from_iter(comparisons(&values, Operator::Eq, &rows));
                    if kind == JoinKind::Anti {
                        // `NOT IN` fails on a comparison that is NULL too.
                        matching = matching
                            .into_iter()
                            .map(|equal| equal.compare(Operator::IsDistinctFrom, Expr::literal(false)))
                            .collect();
                    }
                    self.attach(kind, rows.plan.filter(matching))?;
                }
                _ => {
                    let condition = self.extract(&condition, ValueUse::Truth)?;
                    self.plan = self.plan.take().filter(crate::simplify_condition(&condition, self.environment)?);
                }
            }
        }
        Ok(self.plan)
    }

    /// Joins the subqueries of `expr` to the rows, and returns an equivalent expression without subqueries.
    #[recursive::recursive]
    fn extract(&mut self, expr: &Expr, asked: ValueUse) -> Result<Expr> {
        if !expr.has_subquery() {
            return Ok(expr.clone());
        }
        let (depth, mut position) = (self.path.len(), 0);
        let mut previous: Option<Expr> = None;
        let count = expr.operands().len();
        let extracted = match expr.op() {
            Op::Subquery(subquery) => return self.subquery(expr, subquery, asked),
            Op::And | Op::Or => expr.try_map_operands(&mut |operand| self.extract(operand, asked)),
            Op::Case | Op::Coalesce | Op::Let(_) => expr.try_map_operands(&mut |operand| {
                let is_condition = *expr.op() == Op::Case && position % 2 == 0 && position + 1 < count;
                match (expr.op(), previous.take()) {
                    (Op::Case, Some(when)) if position % 2 == 1 => self.path.push(Step::Passed(when)),
                    (Op::Case, Some(_)) if let Some(Step::Passed(when)) = self.path.pop() => {
                        self.path.push(Step::Failed(when))
                    }
                    (Op::Coalesce, Some(value)) => self.path.push(Step::Passed(value.is_null())),
                    (Op::Let(variable), Some(value)) => self.path.push(Step::Let(variable.clone(), value)),
                    _ => {}
                }
                position += 1;
                let extracted = self.extract(operand, if is_condition { ValueUse::Truth } else { ValueUse::Value })?;
                previous = Some(extracted.clone());
                Ok(extracted)
            }),
            _ => expr.try_map_operands(&mut |operand| self.extract(operand, ValueUse::Value)),
        };
        self.path.truncate(depth);
        extracted
    }

    /// `value` for the rows that reach the expression at hand, and NULL for the others. `None` if all do, or if it
    /// cannot be told.
    fn where_reached(&self, value: Expr) -> Result<Option<Expr>> {
        if self.path.iter().all(|step| matches!(step, Step::Let(..))) {
            return Ok(None);
        }
        let null = Expr::null(value.data_type())?;
        let guarded = self.path.iter().rfold(value.clone(), |inner, step| match step {
            Step::Passed(condition) => Expr::case([(condition.clone(), inner)], null.clone()),
            Step::Failed(condition) => Expr::case([(condition.clone(), null.clone())], inner),
            Step::Let(variable, value) => Expr::let_in(variable.clone(), value.clone(), inner),
        });
        self.environment.count_copies(guarded.size())?;
        Ok(Some(guarded)
            .filter(|guarded| guarded.is_volatile() == value.is_volatile() && guarded.uses_only(&self.plan.columns())))
    }

    /// Joins a subquery. One that may fail for the values of some rows runs only for the rows that reach it.
    fn attach(&mut self, kind: JoinKind, right: Plan) -> Result<()> {
        let guard =
            if !self.path.is_empty() && may_fail(&right) { self.where_reached(Expr::literal(true))? } else { None };
        self.plan = attach(self.plan.take(), kind, right, guard.as_ref(), self.environment)?;
        Ok(())
    }

    /// The values that `ANY` compares. One that must not be computed twice, or for all rows, becomes a column.
    fn operands(&mut self, values: &[Expr], asked: ValueUse) -> Result<Vec<Expr>> {
        let (mut operands, mut items) = (Vec::new(), Vec::new());
        for value in values {
            let mut value = self.extract(value, ValueUse::Value)?;
            let guarded = if value.may_fail() { self.where_reached(value.clone())? } else { None };
            if !value.is_trivial() && (guarded.is_some() || value.is_volatile() || asked == ValueUse::Value) {
                value = (&Computed::add(&mut items, "operand", guarded.unwrap_or(value))).into();
            }
            operands.push(value);
        }
        self.plan = self.plan.take().compute(items);
        Ok(operands)
    }

    fn subquery(&mut self, expr: &Expr, Subquery { kind, rows }: &Subquery, asked: ValueUse) -> Result<Expr> {
        if let Some(known) = self.known.get(expr) {
            return Ok(known.clone());
        }
        // One subquery can stand in several places, as when `HAVING` names an item that has it.
        let rows = rows.copy();
        let value = match *kind {
            SubqueryKind::Scalar => self.scalar(rows)?,
            SubqueryKind::Exists => self.exists(rows.plan)?,
            SubqueryKind::Any(operator) => self.any(expr.operands(), operator, rows, asked)?,
        };
        if self.path.is_empty() && asked == ValueUse::Value && !expr.is_volatile() {
            self.known.insert(expr.clone(), value.clone());
        }
        Ok(value)
    }

    fn exists(&mut self, rows: Plan) -> Result<Expr> {
        let mark = Column::new("exists", DataType::Boolean);
        self.attach(JoinKind::Mark(mark.clone()), rows)?;
        Ok((&mark).into())
    }

    /// Joins the one row that these aggregates of `rows` make.
    fn totals<const N: usize>(&mut self, rows: Plan, calls: [AggregateCall; N]) -> Result<[Expr; N]> {
        let results = calls.each_ref().map(|call| Expr::from(&call.column));
        self.attach(JoinKind::Inner, rows.aggregate(Vec::new(), calls.into()))?;
        Ok(results)
    }

    fn scalar(&mut self, rows: Relation) -> Result<Expr> {
        let value = Expr::from(&rows.columns[0]);
        let is_plain = self.path.is_empty() && has_one_row(&rows.plan) && rows.plan.outer_columns().is_empty();
        if !is_plain && let Some((base, value)) = over_one_row(&rows.plan, value.clone())? {
            self.attach(JoinKind::Inner, base.clone())?;
            return self.extract(&crate::simplify::simplify(&value, self.environment)?, ValueUse::Value);
        }
        if is_plain || matches!(rows.plan.operation, Operation::Limit { skip: _, fetch: Some(0 | 1) }) {
            return self.attach(JoinKind::Left, rows.plan).map(|()| value);
        }
        // Of one row, `max` is the value, and DataFusion computes it faster than `first_value`.
        let data_type = value.data_type().clone();
        let any_value =
            if has_extremes(&data_type) && !data_type.is_floating() { max_udaf() } else { first_value_udaf() };
        let calls = [AggregateCall::new(any_value, vec![value], data_type.clone()), AggregateCall::count_rows()];
        Ok(Expr::kernel(ONLY_ROW, self.totals(rows.plan, calls)?.into(), data_type))
    }

    /// `values operator ANY (rows)` is true if a comparison is, and else NULL if a comparison is NULL.
    fn any(&mut self, values: &[Expr], operator: Operator, rows: Relation, asked: ValueUse) -> Result<Expr> {
        let by_extremes = operator != Operator::Eq && has_extremes(values[0].data_type());
        let values = self.operands(values, if by_extremes { ValueUse::Value } else { asked })?;
        let matching = |rows: Relation| {
            let conditions = comparisons(&values, operator, &rows).collect();
            rows.plan.filter(conditions)
        };
        let counts = |column: &Column| [AggregateCall::count_rows(), AggregateCall::count(column.into())];
        let meets_null = |[all, present]: [Expr; 2]| {
            let has_row = all.clone().compare(Operator::Gt, Expr::literal(0i64));
            Expr::any([all.compare(Operator::Gt, present), Expr::all([has_row, values[0].clone().is_null()])])
        };
        let (passes, is_unknown) = if by_extremes {
            let column = &rows.columns[0];
            let [all, present] = counts(column);
            let [least, greatest, all, present] =
                self.totals(rows.plan, [extreme(min_udaf(), column), extreme(max_udaf(), column), all, present])?;
            (values[0].clone().passes_some(operator, least, greatest), meets_null([all, present]))
        } else if asked == ValueUse::Truth {
            return self.exists(matching(rows));
        } else {
            let [rows, again] = twice(rows, self.environment)?;
            let passes = self.exists(matching(rows))?;
            match again.columns.as_slice() {
                [column] => (passes, meets_null(self.totals(again.plan, counts(column))?)),
                _ => {
                    let is_null = Expr::all(comparisons(&values, operator, &again)).is_null();
                    (passes, self.exists(again.plan.filter(vec![is_null]))?)
                }
            }
        };
        Ok(match asked {
            ValueUse::Truth => passes,
            ValueUse::Value => {
                Expr::case([(passes, Expr::literal(true)), (is_unknown, Expr::unknown())], Expr::literal(false))
            }
        })
    }
}

/// Whether an expression may fail in the plan, or in a shared query that it reads.
fn may_fail(plan: &Plan) -> bool {
    let (mut pending, mut seen) = (vec![plan], HashSet::new());
    while let Some(plan) = pending.pop() {
        for operation in plan.operations() {
            if operation.exprs().into_iter().flat_map(Expr::nodes).any(|part| part.may_fail() && !part.has_subquery()) {
                return true;
            }
            if let Operation::Scan(Scan { source: Source::Shared(shared), .. }) = operation
                && seen.insert(shared.id)
            {
                pending.push(&shared.rows.plan);
            }
        }
    }
    false
}

fn comparisons(values: &[Expr], operator: Operator, rows: &Relation) -> impl Iterator<Item = Expr> {
    values.iter().zip(&rows.columns).map(move |(value, column)| value.clone().compare(operator, column.into()))
}

fn has_extremes(data_type: &DataType) -> bool {
    data_type.is_numeric() || data_type.is_string() || matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

fn extreme(function: Arc<AggregateUDF>, column: &Column) -> AggregateCall {
    let function = if column.data_type().is_floating() { without_shortcuts(function) } else { function };
    AggregateCall::new(function, vec![column.into()], column.data_type().clone())
}

/// If a subquery only computes and filters on top of a plan that has exactly one row: that plan, and `value` as an
/// expression on it. `(SELECT count(*) + 1 FROM t HAVING count(*) > 5)` is `CASE WHEN n > 5 THEN n + 1 END` on the
/// count `n`.
fn over_one_row(mut plan: &Plan, mut value: Expr) -> Result<Option<(&Plan, Expr)>> {
    while value.size() <= MAX_INLINED_NODES && !value.is_volatile() {
        match &plan.operation {
            Operation::Compute(items) => {
                value = value.substitute(&items.iter().map(|item| (item.column.clone(), item.value.clone())).collect())
            }
            Operation::Filter(conditions) => {
                value = conditions.iter().try_rfold(value, |value, condition| value.only_if(condition.clone()))?
            }
            Operation::Sort(_) | Operation::Limit { skip: 0, fetch: None | Some(1..) } => {}
            _ => return Ok(has_one_row(plan).then_some((plan, value))),
        }
        plan = &plan.inputs[0];
    }
    Ok(None)
}
