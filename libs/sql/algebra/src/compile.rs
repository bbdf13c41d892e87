//! Turns expressions into those that DataFusion runs.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{internal_datafusion_err, internal_err, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{Operator, ScalarUDF, Volatility};
use datafusion::physical_expr::expressions::{
    self as physical, BinaryExpr, CaseExpr, CastExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NegativeExpr,
    NotExpr, TryCastExpr,
};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use crate::subroutine::{Runs, Subroutine};
use crate::{Column, ColumnSet, Environment, Expr, Op};

/// DataFusion's time for an expression grows with the cube of its depth, so what lies deeper becomes a subroutine.
const MAX_DEPTH: usize = 24;
/// A plan that is sent to other replicas cannot have subroutines, so its expressions have these limits instead.
const MAX_SENT_DEPTH: usize = 40;
const MAX_SENT_CASES: usize = 6;
const MAX_SENT_REPEATS: usize = 2000;
/// An `IN` list of up to this many items may become comparisons, which take less time than a lookup in a set.
const SHORT_LIST: usize = 3;

type Compiled = Arc<dyn PhysicalExpr>;

/// Where a plan will run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecutionScope {
    /// The plan's operators may share memory.
    OneProcess,
    /// The plan's operators may be sent to other replicas.
    Replicas,
}

/// The columns of a batch, in their order.
#[derive(Clone)]
pub struct Layout {
    schema: SchemaRef,
    positions: HashMap<Column, usize>,
}

impl Layout {
    /// `schema` has a field for each column.
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a Column>, schema: SchemaRef) -> Self {
        Self { schema, positions: columns.into_iter().cloned().zip(0..).collect() }
    }

    /// The schema of the batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The position of a column.
    pub fn position(&self, column: &Column) -> Result<usize> {
        let missing = || internal_datafusion_err!("the plan has lost the column {}", column.name());
        self.positions.get(column).copied().ok_or_else(missing)
    }

    /// An expression that reads a column.
    pub fn read(&self, column: &Column) -> Result<Compiled> {
        let position = self.position(column)?;
        Ok(Arc::new(physical::Column::new(self.schema.field(position).name(), position)))
    }
}

/// The schema of batches that have these columns.
pub fn schema_of<'a>(columns: impl IntoIterator<Item = &'a Column>) -> SchemaRef {
    let fields = columns.into_iter().map(|column| Field::new(column.name(), column.data_type().clone(), true));
    Arc::new(Schema::new(Vec::from_iter(fields)))
}

/// Compiles the expressions of one statement.
#[derive(Clone, Copy)]
pub struct Compiler<'a> {
    /// The statement's clock and settings.
    pub environment: &'a Environment,
    /// Where the expressions will run.
    pub execution_scope: ExecutionScope,
}

/// What lies above an expression, up to the nearest subroutine.
#[derive(Clone, Copy, Default)]
struct Enclosing {
    operators: usize,
    cases: usize,
}

/// Computes an expression that has no columns or subqueries, as an array of one value.
pub fn evaluate(expr: &Expr, environment: &Environment) -> Result<ArrayRef> {
    static NO_COLUMNS: LazyLock<Layout> = LazyLock::new(|| Layout::new([], Arc::new(Schema::empty())));
    if let Some(value) = expr.as_literal() {
        return value.to_array();
    }
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(NO_COLUMNS.schema.clone(), Vec::new(), &one_row)?;
    Compiler { environment, execution_scope: ExecutionScope::OneProcess }
        .compile(expr, &NO_COLUMNS)?
        .evaluate(&row)?
        .into_array(1)
}

impl Compiler<'_> {
    /// Compiles an expression for batches that have `layout`.
    pub fn compile(&self, expr: &Expr, layout: &Layout) -> Result<Compiled> {
        match self.execution_scope {
            ExecutionScope::OneProcess => self.node(expr, layout, Enclosing::default()),
            ExecutionScope::Replicas => self.node(&without_variables(expr)?, layout, Enclosing::default()),
        }
    }

    /// Compiles the conditions of a filter or a join into one. The conditions that may fail are computed one after
    /// another, each only for the rows that are left.
    pub fn compile_conditions(&self, conditions: &[Expr], layout: &Layout) -> Result<Compiled> {
        let (mut steps, safe): (Vec<_>, Vec<_>) = conditions.iter().cloned().partition(Expr::may_fail);
        if !safe.is_empty() {
            steps.insert(0, Expr::all(safe));
        }
        let last = steps.pop().unwrap_or_else(|| Expr::literal(true));
        let drop_failing =
            |step: Expr| (step.compare(Operator::IsDistinctFrom, Expr::literal(true)), Expr::literal(false));
        self.compile(&Expr::case(steps.into_iter().map(drop_failing), last), layout)
    }

    #[recursive::recursive]
    fn node(&self, expr: &Expr, layout: &Layout, above: Enclosing) -> Result<Compiled> {
        self.environment.check()?;
        let is_case = matches!(expr.op(), Op::Case);
        if self.execution_scope == ExecutionScope::Replicas {
            if above.operators > MAX_SENT_DEPTH || above.cases > MAX_SENT_CASES {
                return not_impl_err!("an expression is too deep to be sent to other replicas");
            }
        } else if (is_case && above.cases > 0) || (above.operators >= MAX_DEPTH && !expr.is_trivial()) {
            return self.subroutine(Vec::new(), expr, expr, layout);
        }
        let below = Enclosing { operators: above.operators + 1, cases: above.cases + usize::from(is_case) };
        let compile = |operand| self.node(operand, layout, below);
        let compile_all = |operands: &[Expr]| -> Result<Vec<_>> {
            operands.iter().map(|operand| self.node(operand, layout, below)).collect()
        };
        let data_type = expr.data_type();
        Ok(match expr.parts() {
            (Op::Column(column) | Op::Variable(column), []) => layout.read(column)?,
            (Op::Literal(value), []) => Arc::new(Literal::new(value.clone())),
            (Op::Parameter(_), []) => Arc::new(Literal::new(data_type.try_into()?)),
            (Op::Cast, [value]) => Arc::new(CastExpr::new(compile(value)?, data_type.clone(), None)),
            (Op::TryCast, [value]) => Arc::new(TryCastExpr::new(compile(value)?, data_type.clone())),
            (Op::Binary(operator), [left, right])
                if left.data_type().is_nested() && *data_type == DataType::Boolean =>
            {
                let [left, right] =
                    [left, right].map(|side| self.node(&side.clone().with_one_zero_inside(), layout, below));
                Arc::new(BinaryExpr::new(left?, *operator, right?))
            }
            (Op::Binary(operator), [left, right]) => {
                Arc::new(BinaryExpr::new(compile(left)?, *operator, compile(right)?))
            }
            (Op::Negative, [value]) => Arc::new(NegativeExpr::new(compile(value)?)),
            (Op::And, conditions) => balanced(&compile_all(conditions)?, Operator::And),
            (Op::Or, conditions) => balanced(&compile_all(conditions)?, Operator::Or),
            (Op::Not, [value]) => match value.parts() {
                (Op::IsNull, [tested]) => Arc::new(IsNotNullExpr::new(compile(tested)?)),
                _ => Arc::new(NotExpr::new(compile(value)?)),
            },
            (Op::IsNull, [value]) => Arc::new(IsNullExpr::new(compile(value)?)),
            (Op::InList, [value, items @ ..]) if value.is_trivial() && items.len() <= SHORT_LIST => {
                let tests = items.iter().map(|item| value.clone().compare(Operator::Eq, item.clone()));
                self.node(&Expr::any(tests), layout, above)?
            }
            (Op::InList, [value, items @ ..]) => {
                // The set compares the bits of floats.
                let items = Vec::from_iter(items.iter().cloned().map(Expr::with_one_zero));
                let value = self.node(&value.clone().with_one_zero(), layout, below)?;
                physical::in_list(value, compile_all(&items)?, &false, &layout.schema)?
            }
            (Op::Like { ignores_case }, [value, pattern]) => {
                Arc::new(LikeExpr::new(false, *ignores_case, compile(value)?, compile(pattern)?))
            }
            (Op::Case, [branches @ .., otherwise]) => {
                let branches = branches.as_chunks().0.iter().map(|[when, then]| Ok((compile(when)?, compile(then)?)));
                let otherwise = (!otherwise.is_null_literal()).then(|| compile(otherwise)).transpose()?;
                Arc::new(CaseExpr::try_new(None, branches.collect::<Result<_>>()?, otherwise)?)
            }
            (Op::Coalesce, values) => self.node(&first_not_null(values), layout, above)?,
            (Op::Call(function), []) if function.signature().volatility == Volatility::Stable => {
                self.clock(function)?
            }
            (Op::Call(function), arguments) => self.call(function.clone(), compile_all(arguments)?, data_type),
            (Op::Kernel(kernel), arguments) => self.call(kernel.function().into(), compile_all(arguments)?, data_type),
            (Op::Let(variable), [value, body]) => {
                self.subroutine(vec![(variable, compile(value)?)], body, expr, layout)?
            }
            (Op::Each(_) | Op::Fold { .. }, _) if self.execution_scope == ExecutionScope::Replicas => {
                return not_impl_err!("a lambda cannot be sent to other replicas");
            }
            (Op::Each(item), [list, body]) => self.subroutine(vec![(item, compile(list)?)], body, expr, layout)?,
            (Op::Fold { item, so_far }, [list, start, body]) => {
                self.subroutine(vec![(item, compile(list)?), (so_far, compile(start)?)], body, expr, layout)?
            }
            _ => return internal_err!("the expression {expr} cannot be compiled"),
        })
    }

    fn call(&self, function: Arc<ScalarUDF>, arguments: Vec<Compiled>, data_type: &DataType) -> Compiled {
        let name = function.name().to_owned();
        let result = Arc::new(Field::new(&name, data_type.clone(), true));
        Arc::new(ScalarFunctionExpr::new(&name, function, arguments, result, self.environment.config.clone()))
    }

    /// `now()` and similar functions cannot be executed. DataFusion has each one simplify itself to a literal.
    fn clock(&self, function: &ScalarUDF) -> Result<Compiled> {
        let context = SimplifyContext::builder()
            .with_config_options(self.environment.config.clone())
            .with_query_execution_start_time(Some(self.environment.now));
        match function.simplify(Vec::new(), &context.build())? {
            ExprSimplifyResult::Simplified(datafusion::logical_expr::Expr::Literal(time, _)) => {
                Ok(Arc::new(Literal::new(time)))
            }
            _ => not_impl_err!("the function {} is not supported", function.name()),
        }
    }

    /// Compiles `body` as a subroutine, whose inputs are the columns that `body` uses, and then the values for the
    /// variables of `whole`.
    fn subroutine(
        &self,
        variables: Vec<(&Column, Compiled)>,
        body: &Expr,
        whole: &Expr,
        layout: &Layout,
    ) -> Result<Compiled> {
        let runs = match whole.op() {
            Op::Each(_) if !variables.is_empty() => Runs::ForEachItem,
            Op::Fold { .. } if !variables.is_empty() => Runs::ItemAfterItem,
            _ => Runs::Once,
        };
        let used = body.nodes().filter_map(|part| match part.op() {
            Op::Column(column) | Op::Variable(column) => Some(column.clone()),
            _ => None,
        });
        let is_from_outside =
            |column: &Column| layout.positions.contains_key(column) && variables.iter().all(|(own, _)| *own != column);
        let mut columns = Vec::from_iter(ColumnSet::from_iter(used.filter(is_from_outside)));
        let mut inputs = columns.iter().map(|column| layout.read(column)).collect::<Result<Vec<_>>>()?;
        for (variable, value) in variables {
            columns.push(variable.clone());
            inputs.push(value);
        }
        let schema = schema_of(&columns);
        Ok(Arc::new(Subroutine {
            inputs,
            body: self.node(body, &Layout::new(&columns, schema.clone()), Enclosing::default())?,
            schema,
            result: Arc::new(Field::new("subroutine", whole.data_type().clone(), true)),
            runs,
            is_volatile: body.is_volatile(),
        }))
    }
}

/// A tree of `AND` or `OR` that is as shallow as can be, and keeps the conditions in their order.
fn balanced(conditions: &[Compiled], operator: Operator) -> Compiled {
    match conditions {
        [] => physical::lit(operator == Operator::And),
        [only] => only.clone(),
        _ => {
            let (left, right) = conditions.split_at(conditions.len().div_ceil(2));
            Arc::new(BinaryExpr::new(balanced(left, operator), operator, balanced(right, operator)))
        }
    }
}

/// `coalesce` as a `CASE`, in which no value is computed twice.
fn first_not_null(values: &[Expr]) -> Expr {
    let present = |value: &Expr| (value.clone().is_not_null(), value.clone());
    let coalesce = |values: &[Expr]| Expr::new(Op::Coalesce, values.to_vec(), values[0].data_type().clone());
    match values {
        [] => Expr::unknown(),
        [first @ .., last] if first.iter().all(Expr::is_trivial) => Expr::case(first.iter().map(present), last.clone()),
        // Halving keeps a long list from becoming a deep expression.
        _ => {
            let (first, rest) = values.split_at(values.len() / 2);
            let variable = Column::new("value", values[0].data_type().clone());
            let body = Expr::case([present(&Expr::variable(&variable))], coalesce(rest));
            Expr::let_in(variable, coalesce(first), body)
        }
    }
}

/// The expression with each variable's value written out. DataFusion's encoding of plans has nothing like `let`.
fn without_variables(expr: &Expr) -> Result<Expr> {
    if let (Op::Coalesce, values) = expr.parts() {
        return without_variables(&first_not_null(values));
    }
    let expr = expr.try_map_operands(&mut without_variables)?;
    let (Op::Let(variable), [value, body]) = expr.parts() else { return Ok(expr) };
    let written_out = body.with_variable(variable, value);
    if value.is_volatile() || written_out.size() > expr.size() + MAX_SENT_REPEATS {
        return not_impl_err!("an expression uses one value several times, and cannot be sent to other replicas");
    }
    Ok(written_out)
}

impl Expr {
    /// The expression with `value` in the place of a variable.
    #[must_use]
    pub fn with_variable(&self, variable: &Column, value: &Self) -> Self {
        self.replace(&mut |part| matches!(part.op(), Op::Variable(own) if own == variable).then(|| value.clone()))
    }
}
