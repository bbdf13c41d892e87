//! Type coercion: chooses the common type of values that are compared or combined.
//!
//! The `spark` dialect follows Spark's rules. The `datafusion` dialect follows DataFusion's, with two exceptions.
//! DataFusion would take a decimal over a float, which fails on NaN and on large values. And it would take nanoseconds
//! for a timestamp against a date or text, which fails after 2262.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::binary::{comparison_coercion, type_union_coercion, type_union_resolution};
use tarn_algebra::{Expr, sql_type_name};

use crate::Binder;
use crate::error::{Result, invalid};

/// Why values need a common type. The reason decides whether text and a number become text or a number.
#[derive(Clone, Copy)]
pub(crate) enum CoercionReason {
    /// The values are compared, so text is read as a number.
    Compared,
    /// One of the values is the result, as in `CASE` and `UNION`, so a number becomes text.
    Chosen,
    /// The values stand side by side, as in `VALUES` and `coalesce`, so text is read as a number.
    Listed,
}

impl Binder<'_> {
    /// Converts all values to one type. `what` names them in the error if there is none.
    pub(crate) fn unify(&mut self, values: Vec<Expr>, reason: CoercionReason, what: &str) -> Result<Vec<Expr>> {
        let is_spark = self.context.dialect.is_spark();
        let values = if is_spark { values } else { self.apply_exceptions(values)? };
        let mut types = Vec::<DataType>::new();
        for value in &values {
            types.extend((!types.contains(value.data_type())).then(|| value.data_type().clone()));
        }
        let fold = |meet: fn(&DataType, &DataType) -> Option<DataType>| {
            types.iter().try_fold(DataType::Null, |so_far, next| match (&so_far, next) {
                (DataType::Null, other) | (other, DataType::Null) => Some(other.clone()),
                _ => meet(&so_far, next),
            })
        };
        let common = match (reason, types.as_slice()) {
            (_, [_] | []) => return Ok(values),
            _ if is_spark => Self::spark_common_type(&values),
            (CoercionReason::Compared, _) => fold(comparison_coercion),
            (CoercionReason::Chosen, _) => fold(type_union_coercion),
            (CoercionReason::Listed, _) => type_union_resolution(&types).or_else(|| fold(type_union_coercion)),
        };
        let Some(common) = common else {
            let types =
                Vec::from_iter(types.iter().filter(|data_type| !data_type.is_null()).map(sql_type_name)).join(" and ");
            return Err(
                invalid(format!("{what} have no common type: they are {types}")).advise("cast one of them".to_owned())
            );
        };
        values.into_iter().map(|value| self.convert(value, &common)).collect()
    }

    pub(crate) fn unify_pair(&mut self, values: [Expr; 2], reason: CoercionReason, what: &str) -> Result<[Expr; 2]> {
        let unified = self.unify(values.into(), reason, what)?;
        unified.try_into().map_err(|_| tarn_error::Error::internal("two values have become another number").into())
    }

    /// Converts the values for which DataFusion would choose a type that loses some.
    pub(super) fn apply_exceptions(&mut self, values: Vec<Expr>) -> Result<Vec<Expr>> {
        let has = |test: fn(&DataType) -> bool| values.iter().any(|value| test(value.data_type()));
        let zones = values.iter().filter_map(|value| match value.data_type() {
            DataType::Timestamp(_, zone) => Some(zone.clone()),
            _ => None,
        });
        // Nanoseconds in a column must not be truncated. The nanoseconds of a constant such as `now()` may be.
        let keeps_nanoseconds = values.iter().any(|value| has_nanoseconds(value.data_type()) && !value.is_constant());
        let (common, is_converted): (_, fn(&DataType) -> bool) = match zones.max() {
            Some(zone) if !keeps_nanoseconds => {
                (DataType::Timestamp(TimeUnit::Microsecond, zone), |own| reads_as_time(own) || has_nanoseconds(own))
            }
            None if has(DataType::is_floating) => (DataType::Float64, DataType::is_decimal),
            _ => return Ok(values),
        };
        values
            .into_iter()
            .map(|value| if is_converted(value.data_type()) { self.convert(value, &common) } else { Ok(value) })
            .collect()
    }
}

fn has_nanoseconds(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(TimeUnit::Nanosecond, _))
}

fn reads_as_time(data_type: &DataType) -> bool {
    data_type.is_string() || matches!(data_type, DataType::Date32 | DataType::Date64)
}
