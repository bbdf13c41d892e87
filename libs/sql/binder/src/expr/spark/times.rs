//! Spark's arithmetic on dates, timestamps and intervals.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use tarn_algebra::Expr;
use tarn_parquet::has_nanoseconds;
use tarn_spark::OnFailure;
use tarn_spark::types::{self, CALENDAR, DAYS, MONTHS, SPAN, is_interval};

use super::Arithmetic::{self, Add, Divide, Multiply, Quotient, Subtract};
use super::as_calendar_interval;
use crate::Binder;
use crate::error::Result;

const SECONDS_PER_DAY: i64 = 24 * 60 * 60;

/// The types that the operands must get, and that of the result.
struct OperationTypes {
    left: DataType,
    right: DataType,
    result: DataType,
}

impl Binder<'_> {
    pub(super) fn time_arithmetic(
        &mut self,
        left: Expr,
        operator: Arithmetic,
        right: Expr,
        on_failure: OnFailure,
    ) -> Result<Expr> {
        let [first, second] = [&left, &right].map(|operand| types::usual(operand.data_type()));
        // Spark has neither times of day nor nanoseconds.
        if [&first, &second].into_iter().any(|kind| matches!(kind, DataType::Time64(_)) || has_nanoseconds(kind)) {
            return self.arithmetic(as_calendar_interval(left), operator.operator(), as_calendar_interval(right));
        }
        let comes_first = |kind: &DataType| match operator {
            Add => u8::from(!is_interval(kind)) + u8::from(matches!(kind, DataType::Date32 | DataType::Timestamp(..))),
            Multiply => is_interval(kind).into(),
            _ => 0,
        };
        if comes_first(&second) > comes_first(&first) {
            return self.time_arithmetic(right, operator, left, on_failure);
        }
        let typing = self.typing(&first, operator, &second, right.as_literal());
        let OperationTypes { left: left_type, right: right_type, result } =
            typing.ok_or_else(|| operator.mismatch(&left, &right))?;
        let (left, right) = (self.convert(left, &left_type)?, self.convert(right, &right_type)?);
        let days = match right.as_literal() {
            Some(ScalarValue::DurationSecond(Some(seconds))) => Some(Expr::literal((seconds / SECONDS_PER_DAY) as i32)),
            _ => right_type.is_integer().then(|| right.clone()),
        };
        let value = match days {
            Some(days) if result == DataType::Date32 && on_failure == OnFailure::Error => {
                self.arithmetic(left, operator.operator(), days)?
            }
            _ => operator.by_row([left, right], result, on_failure),
        };
        // Text that is moved by an interval stays text.
        if first.is_string() && is_interval(&second) { self.convert(value, &DataType::Utf8) } else { Ok(value) }
    }

    /// A time comes before what is added to it, and an interval before its factor.
    fn typing(
        &self,
        left: &DataType,
        operator: Arithmetic,
        right: &DataType,
        literal: Option<&ScalarValue>,
    ) -> Option<OperationTypes> {
        use DataType::{Date32, Duration, Float64, Int32, Int64, Null, Timestamp, Utf8};
        let typing = |left: &DataType, right: &DataType, result: &DataType| {
            Some(OperationTypes { left: left.clone(), right: right.clone(), result: result.clone() })
        };
        let instant = &self.instant_type();
        let has_hours = matches!(literal, Some(ScalarValue::IntervalMonthDayNano(Some(span))) if span.nanoseconds != 0);
        let common = types::common(left, right);
        match (operator, left, right) {
            (Add | Subtract, Date32, _) if [DAYS, MONTHS, CALENDAR].contains(right) && !has_hours => {
                typing(left, right, left)
            }
            (Add | Subtract, Date32 | Utf8, _) if is_interval(right) => typing(instant, right, instant),
            (Add | Subtract, Timestamp(..), _) if is_interval(right) => typing(left, right, left),
            (Add | Subtract, Date32, _) if right.is_integer() => typing(left, &Int32, left),
            (Add, Date32, Utf8 | Null) => typing(left, &Int32, left),
            (Add, Timestamp(..), Null) => typing(left, &SPAN, left),
            (Subtract, ..) if common == Some(Date32) => typing(&Date32, &Date32, &DAYS),
            (Subtract, ..) if let Some(time @ Timestamp(..)) = &common => typing(time, time, &SPAN),
            (Add | Subtract, ..) if let Some(interval) = common.as_ref().filter(|own| is_interval(own)) => {
                typing(interval, interval, interval)
            }
            (Divide | Quotient, ..) if is_interval(left) && is_interval(right) && *left != CALENDAR => {
                let interval = common?;
                typing(&interval, &interval, &if operator == Divide { Float64 } else { Int64 })
            }
            (Multiply | Divide, ..) if is_interval(left) && (right.is_numeric() || matches!(right, Utf8 | Null)) => {
                let result = if let Duration(_) = left { &Duration(TimeUnit::Microsecond) } else { left };
                typing(left, if right.is_numeric() { right } else { &Float64 }, result)
            }
            _ => None,
        }
    }
}
