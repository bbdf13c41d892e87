//! Makes overflow an error. DataFusion lets integer `+`, `-` and `*`, and sums, wrap around.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Datum};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Int64Type, i256};
use arrow::error::ArrowError;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, cast, lit};

use super::function::Kernel;
use super::rewrite;

/// A sum of values with this many digits has room for ten billion of them.
const SAFE_DIGITS: u8 = 28;

pub(super) const ADD: Kernel = Kernel::new("checked_add", |arrays| in_turn(arrays, numeric::add));
pub(super) const SUBTRACT: Kernel = Kernel::new("checked_subtract", |arrays| in_turn(arrays, numeric::sub));
pub(super) const MULTIPLY: Kernel = Kernel::new("checked_multiply", |arrays| in_turn(arrays, numeric::mul));

/// Arrow's cast takes many times as long, since it scales and checks each value.
pub(super) const WIDEN: Kernel = Kernel::new("widen", widen).returning(wide_type);

fn in_turn(arrays: &[ArrayRef], step: fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>) -> Result<ArrayRef> {
    Ok(arrays[1..].iter().try_fold(arrays[0].clone(), |so_far, next| step(&so_far, next))?)
}

fn wide_type(kind: &DataType) -> DataType {
    match kind {
        DataType::Decimal128(_, scale) => DataType::Decimal256(2 * SAFE_DIGITS, *scale),
        _ => DataType::Decimal128(SAFE_DIGITS, 0),
    }
}

fn widen(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let (narrow, wide) = (&arrays[0], wide_type(arrays[0].data_type()));
    Ok(match narrow.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) => Arc::new(decimals.unary::<_, Decimal256Type>(i256::from_i128).with_data_type(wide)),
        None => {
            Arc::new(narrow.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from).with_data_type(wide))
        }
    })
}

fn checked(op: Operator) -> Option<Kernel> {
    Some(match op {
        Operator::Plus => ADD,
        Operator::Minus => SUBTRACT,
        Operator::Multiply => MULTIPLY,
        _ => return None,
    })
}

pub(super) fn check(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let integer = |expr: &Expr| expr.get_type(schema).ok().filter(DataType::is_integer);
    let operation = match &expr {
        Expr::BinaryExpr(binary) => checked(binary.op)
            .filter(|_| integer(&binary.right).is_some_and(|right| integer(&binary.left) == Some(right)))
            .map(|function| (function, vec![*binary.left.clone(), *binary.right.clone()])),
        Expr::Negative(operand) => {
            let zero = integer(operand).map(|kind| ScalarValue::new_zero(&kind)).transpose()?;
            checked(Operator::Minus).zip(zero.map(|zero| vec![lit(zero), *operand.clone()]))
        }
        _ => None,
    };
    Ok(operation.map_or(Transformed::no(expr), |(kernel, operands)| Transformed::yes(kernel.chain(operands))))
}

/// Sums in a wider type, and casts the result back, which fails if it does not fit.
pub(super) fn check_sums(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return Ok(Transformed::no(plan));
    }
    let before = plan.schema().clone();
    rewrite::expressions(plan, widen_sum)?.transform_data(|plan| {
        let after = plan.schema().clone();
        let narrow_type = |position| {
            Some(before.field(position).data_type()).filter(|kind| *kind != after.field(position).data_type())
        };
        if (0..before.fields().len()).all(|position| narrow_type(position).is_none()) {
            return Ok(Transformed::no(plan));
        }
        let narrow = |position, column| {
            narrow_type(position).into_iter().fold(column, |column, kind| cast(column, kind.clone()))
        };
        rewrite::convert_columns(plan, narrow).map(Transformed::yes)
    })
}

fn widen_sum(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Some((function, [argument])) = rewrite::aggregate_call(&mut expr) else { return Ok(Transformed::no(expr)) };
    // It would take billions of ints to overflow a long.
    let source = if let Expr::Cast(widening) = &*argument { &widening.expr } else { &*argument };
    let is_small = matches!(source.get_type(schema)?, DataType::Int8 | DataType::Int16 | DataType::Int32);
    match (function.name(), argument.get_type(schema)?) {
        ("sum", DataType::Int64) if !is_small => {}
        ("sum" | "avg", DataType::Decimal128(digits, _)) if digits > SAFE_DIGITS => {}
        _ => return Ok(Transformed::no(expr)),
    }
    *argument = WIDEN.call(vec![std::mem::take(argument)]);
    Ok(Transformed::yes(expr))
}
