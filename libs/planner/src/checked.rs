//! Makes integer overflow an error. DataFusion lets `+`, `-`, `*` and `sum` wrap around.
//!
//! This rule runs after type coercion, when both operands have the result's type.

use std::sync::Arc;

use arrow::array::{ArrayRef, Datum};
use arrow::compute::kernels::numeric;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, cast, lit,
};
use datafusion::optimizer::AnalyzerRule;

use crate::rewrite;

/// Holds any long. Its sum has ten more digits.
const WIDE: DataType = DataType::Decimal128(28, 0);

#[derive(Debug)]
pub(crate) struct Checked;

impl AnalyzerRule for Checked {
    fn name(&self) -> &str {
        "checked_arithmetic"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan
            .transform_up_with_subqueries(|plan| rewrite::expressions(plan, check)?.transform_data(check_sums))?
            .data)
    }
}

pub(crate) fn check(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let integer = |expr: &Expr| expr.get_type(schema).ok().filter(DataType::is_integer);
    let call = |op, operands| {
        let signature = Signature::any(2, Volatility::Immutable);
        Transformed::yes(ScalarUDF::new_from_impl(Arithmetic { op, signature }).call(operands))
    };
    Ok(match expr {
        Expr::BinaryExpr(binary)
            if matches!(binary.op, Operator::Plus | Operator::Minus | Operator::Multiply)
                && integer(&binary.left).is_some_and(|left| integer(&binary.right) == Some(left)) =>
        {
            call(binary.op, vec![*binary.left, *binary.right])
        }
        Expr::Negative(operand) => match integer(&operand) {
            Some(kind) => call(Operator::Minus, vec![lit(ScalarValue::new_zero(&kind)?), *operand]),
            None => Transformed::no(Expr::Negative(operand)),
        },
        other => Transformed::no(other),
    })
}

/// Sums longs as decimals, and casts the result back, which fails if it does not fit.
fn check_sums(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return Ok(Transformed::no(plan));
    }
    let before = plan.schema().clone();
    rewrite::expressions(plan, widen_sum)?.transform_data(|plan| {
        let after = plan.schema().clone();
        let widened = |position| before.field(position).data_type() != after.field(position).data_type();
        if !(0..before.fields().len()).any(widened) {
            return Ok(Transformed::no(plan));
        }
        let narrow = |position, column| if widened(position) { cast(column, DataType::Int64) } else { column };
        rewrite::convert_columns(plan, narrow).map(Transformed::yes)
    })
}

fn widen_sum(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let arguments = match &mut expr {
        Expr::AggregateFunction(call) if call.func.name() == "sum" => call.params.args.as_mut_slice(),
        Expr::WindowFunction(call) if matches!(&call.fun, WindowFunctionDefinition::AggregateUDF(f) if f.name() == "sum") => {
            call.params.args.as_mut_slice()
        }
        _ => &mut [],
    };
    let [argument] = arguments else { return Ok(Transformed::no(expr)) };
    // It would take billions of ints to overflow a long.
    let source = if let Expr::Cast(widening) = &*argument { &widening.expr } else { &*argument };
    let is_small = matches!(source.get_type(schema)?, DataType::Int8 | DataType::Int16 | DataType::Int32);
    if is_small || argument.get_type(schema)? != DataType::Int64 {
        return Ok(Transformed::no(expr));
    }
    *argument = cast(std::mem::take(argument), WIDE);
    Ok(Transformed::yes(expr))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Arithmetic {
    op: Operator,
    signature: Signature,
}

type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

impl Arithmetic {
    fn name_and_kernel(&self) -> (&'static str, Kernel) {
        match self.op {
            Operator::Plus => ("checked_add", numeric::add),
            Operator::Minus => ("checked_subtract", numeric::sub),
            _ => ("checked_multiply", numeric::mul),
        }
    }
}

impl ScalarUDFImpl for Arithmetic {
    fn name(&self) -> &str {
        self.name_and_kernel().0
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        Ok(operands[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let datum = |operand: &ColumnarValue| -> Result<Arc<dyn Datum>> {
            Ok(match operand {
                ColumnarValue::Array(array) => Arc::new(array.clone()),
                ColumnarValue::Scalar(scalar) => Arc::new(scalar.to_scalar()?),
            })
        };
        let (left, right) = (datum(&call.args[0])?, datum(&call.args[1])?);
        let result = self.name_and_kernel().1(left.as_ref(), right.as_ref())?;
        let is_scalar = left.get().1 && right.get().1;
        Ok(if is_scalar {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)
        } else {
            ColumnarValue::Array(result)
        })
    }
}
