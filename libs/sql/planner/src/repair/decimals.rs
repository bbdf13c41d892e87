//! Rounds a quotient of decimals, which DataFusion would cut after four more places.
//!
//! Its type is Spark's, but for a limit on its places: DataFusion never gives up places in a sum or a comparison, so
//! those would overflow. For the same reason, a product with more places than that is rounded too.
//!
//! The operator becomes a function while SQL is planned, so that all that builds on it sees the right type. Only
//! coercion settles whether there is a decimal among its operands. If there is none, it becomes an operator again.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::compute::kernels::arity::try_binary;
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Field, FieldRef, i256};
use arrow::error::ArrowError;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, binary_expr,
};
use tarn_parser::ast::BinaryOperator;

use super::widen::widen;

const MAX_DIGITS: u8 = 38;
/// The places that a quotient keeps, however many digits it might need before the point.
const MIN_PLACES: u8 = 6;
/// So many places leave room for any `BIGINT` before the point.
const AMPLE_PLACES: u8 = 16;

/// The type of an exact number.
#[derive(Clone, Copy)]
struct Digits {
    whole: u8,
    places: u8,
}

impl Digits {
    /// A literal integer has only the digits that it is written with.
    fn of(kind: &DataType, literal: Option<&ScalarValue>) -> Option<Self> {
        let whole = |whole| Some(Self { whole, places: 0 });
        match (kind, literal) {
            (DataType::Decimal128(precision, scale), _) => {
                let places = u8::try_from(*scale).ok()?;
                Some(Self { whole: precision.checked_sub(places)?, places })
            }
            (_, Some(ScalarValue::Int64(Some(number)))) => whole(number.unsigned_abs().max(1).ilog10() as u8 + 1),
            (DataType::Int8 | DataType::UInt8, _) => whole(3),
            (DataType::Int16 | DataType::UInt16, _) => whole(5),
            (DataType::Int32 | DataType::UInt32, _) => whole(10),
            (DataType::Int64 | DataType::UInt64, _) => whole(20),
            _ => None,
        }
    }

    /// Gives up places to fit in a decimal, down to `min_places`, and then whole digits.
    fn fitted(self, min_places: u8) -> Self {
        let places = self.places.min(MAX_DIGITS.saturating_sub(self.whole).max(min_places));
        Self { whole: self.whole.min(MAX_DIGITS - places), places }
    }

    fn decimal(self) -> DataType {
        DataType::Decimal128(self.whole + self.places, self.places.cast_signed())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Rounded {
    /// Division or multiplication.
    op: Operator,
    signature: Signature,
}

impl Rounded {
    fn new(op: Operator) -> Self {
        Self { op, signature: Signature::any(2, Volatility::Immutable) }
    }

    /// The digits of both operands and of the result. `None` if the plain operator will do.
    fn digits(&self, kinds: [&DataType; 2], literals: [Option<&ScalarValue>; 2]) -> Option<[Digits; 3]> {
        let (a, b) = (Digits::of(kinds[0], literals[0])?, Digits::of(kinds[1], literals[1])?);
        if self.op == Operator::Divide {
            let places = (a.places + b.whole + b.places + 1).clamp(MIN_PLACES, AMPLE_PLACES.max(a.places));
            let quotient = Digits { whole: a.whole + b.places, places }.fitted(MIN_PLACES);
            return kinds.into_iter().any(DataType::is_decimal).then_some([a, b, quotient]);
        }
        let exact = Digits { whole: a.whole + b.whole + 1, places: a.places + b.places };
        let product = exact.fitted(AMPLE_PLACES.max(a.places).max(b.places));
        (product.places < exact.places).then_some([a, b, product])
    }
}

/// The functions, for a plan that comes from another replica.
pub(super) fn functions() -> [ScalarUDF; 2] {
    [Operator::Divide, Operator::Multiply].map(|op| Rounded::new(op).into())
}

/// Whether a call stands for `/` or `*`.
pub(super) fn is_operator(call: &ScalarFunction) -> bool {
    call.func.inner().is::<Rounded>()
}

/// Puts the functions in place of the operators.
#[derive(Debug)]
pub(crate) struct DecimalOperators;

impl ExprPlanner for DecimalOperators {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let function = match raw.op {
            BinaryOperator::Divide => Rounded::new(Operator::Divide),
            BinaryOperator::Multiply => Rounded::new(Operator::Multiply),
            _ => return Ok(PlannerResult::Original(raw)),
        };
        let (Ok(left), Ok(right)) = (raw.left.get_type(schema), raw.right.get_type(schema)) else {
            return Ok(PlannerResult::Original(raw));
        };
        // A column of a union, say, has the type of its first branch for now.
        let may_become_decimal = function.op == Operator::Divide
            && left.is_integer()
            && right.is_integer()
            && (raw.left.any_column_refs() || raw.right.any_column_refs());
        Ok(if may_become_decimal || function.digits([&left, &right], [None, None]).is_some() {
            PlannerResult::Planned(ScalarUDF::from(function).call(vec![raw.left, raw.right]))
        } else {
            PlannerResult::Original(raw)
        })
    }
}

/// After coercion: makes both operands decimals, so that folding constants cannot change the result's type, or else
/// brings the operator back.
pub(super) fn settle(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
    let (Some(function), [left, right]) = (call.func.inner().downcast_ref::<Rounded>(), call.args.as_mut_slice())
    else {
        return Ok(Transformed::no(expr));
    };
    let convert = |operand: &mut Expr, kind: &DataType| -> Result<()> {
        *operand = std::mem::take(operand).cast_to(kind, schema)?;
        Ok(())
    };
    let kinds = [&left.get_type(schema)?, &right.get_type(schema)?];
    if let Some([a, b, _]) = function.digits(kinds, [left.as_literal(), right.as_literal()]) {
        convert(left, &a.decimal())?;
        convert(right, &b.decimal())?;
        return Ok(Transformed::yes(expr));
    }
    let mut plain = widen(binary_expr(std::mem::take(left), function.op, std::mem::take(right)), schema)?.data;
    if let Expr::BinaryExpr(binary) = &mut plain {
        let (left, right) = (binary.left.get_type(schema)?, binary.right.get_type(schema)?);
        let (left, right) = BinaryTypeCoercer::new(&left, &binary.op, &right).get_input_types()?;
        convert(&mut binary.left, &left)?;
        convert(&mut binary.right, &right)?;
    }
    Ok(Transformed::yes(plain))
}

impl ScalarUDFImpl for Rounded {
    fn name(&self) -> &str {
        if self.op == Operator::Divide { tarn_optimizer::ROUNDED_DIVIDE } else { "rounded_multiply" }
    }

    fn schema_name(&self, operands: &[Expr]) -> Result<String> {
        // The parentheses keep the names of `sum((a + b) / 2)` and `sum(a + b / 2)` apart.
        let names = Vec::from_iter(operands.iter().map(|operand| operand.schema_name().to_string()));
        Ok(format!("({})", names.join(&format!(" {} ", self.op))))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {} depends on its literals", self.name())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let kinds @ [left, right] = [0, 1].map(|at| call.arg_fields[at].data_type());
        let kind = match self.digits(kinds, [0, 1].map(|at| call.scalar_arguments.get(at).copied().flatten())) {
            Some([.., result]) => result.decimal(),
            None if kinds.into_iter().any(DataType::is_floating) && kinds.into_iter().any(DataType::is_decimal) => {
                DataType::Float64
            }
            // Asked of the types before coercion, it may name another result than they come to give.
            None => {
                let (left, right) = BinaryTypeCoercer::new(left, &self.op, right).get_input_types()?;
                BinaryTypeCoercer::new(&left, &self.op, &right).get_result_type()?
            }
        };
        Ok(Arc::new(Field::new(self.name(), kind, call.arg_fields.iter().any(|field| field.is_nullable()))))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        super::function::on_arrays(&call.args, |arrays| {
            let DataType::Decimal128(precision, scale) = *call.return_type() else {
                return internal_err!("{} has no decimal operand", self.name());
            };
            let (left, right) = (decimals(&arrays[0])?, decimals(&arrays[1])?);
            let results = if self.op == Operator::Divide {
                let unit = power_of_ten(scale - left.scale() + right.scale());
                compute(&left, &right, precision, |a, b| [a, unit, b])?
            } else {
                let unit = power_of_ten(left.scale() + right.scale() - scale);
                compute(&left, &right, precision, |a, b| [a, b, unit])?
            };
            Ok(Arc::new(results.with_precision_and_scale(precision, scale)?))
        })
    }
}

/// The argument of a table function is computed without [`settle`], and so may still be an integer.
fn decimals(array: &ArrayRef) -> Result<Decimal128Array> {
    Ok(match array.as_primitive_opt() {
        Some(decimals) => decimals.clone(),
        None => arrow::compute::cast(array, &DataType::Decimal128(MAX_DIGITS, 0))?.as_primitive().clone(),
    })
}

fn power_of_ten(exponent: i8) -> i256 {
    i256::from(10).wrapping_pow(exponent.unsigned_abs().into())
}

/// For each row, the first two of its `terms` multiplied and then divided by the third.
fn compute(
    left: &Decimal128Array,
    right: &Decimal128Array,
    precision: u8,
    terms: impl Fn(i256, i256) -> [i256; 3],
) -> Result<Decimal128Array, ArrowError> {
    try_binary(left, right, |a, b| {
        let [first, second, divisor] = terms(i256::from_i128(a), i256::from_i128(b));
        if divisor == i256::ZERO {
            return Err(ArrowError::DivideByZero);
        }
        let result = first.checked_mul(second).and_then(|dividend| divide_rounding(dividend, divisor));
        result.filter(|result| Decimal128Type::is_valid_decimal_precision(*result, precision)).ok_or_else(|| {
            ArrowError::ArithmeticOverflow(format!("a result has more than the {precision} digits of its decimal type"))
        })
    })
}

/// A half goes away from zero.
fn divide_rounding(dividend: i256, divisor: i256) -> Option<i128> {
    let (size, step) = (dividend.checked_abs()?, divisor.checked_abs()?);
    let size = size.checked_add(step >> 1)?;
    let quotient = match size.to_i128().zip(step.to_i128()) {
        Some((size, step)) => size / step,
        None => (size / step).to_i128()?,
    };
    Some(if dividend.is_negative() == divisor.is_negative() { quotient } else { -quotient })
}
