//! Partition transforms, and what a test of a column implies about its transformed values.

use chrono::{Datelike, NaiveDate};
use tarn_error::{Error, Result};

use crate::{Comparison, PrimitiveType, Test, Transform, Value};

const HOURS_PER_DAY: i64 = 24;
const MICROS_PER_HOUR: i64 = 3_600_000_000;
/// Days from the first day of year 1 to 1970-01-01.
const EPOCH_DAY: i64 = 719_163;

/// Transforms a value of type `source`. Only `void` gives NULL.
pub fn apply_transform(transform: Transform, source: &PrimitiveType, value: &Value) -> Result<Option<Value>> {
    let result = match transform {
        Transform::Void => return Ok(None),
        Transform::Identity => Some(value.clone()),
        Transform::Bucket(count) => bucket(value, source, count),
        Transform::Truncate(width) => truncate(value, width),
        Transform::Year | Transform::Month | Transform::Day | Transform::Hour => {
            time_unit(transform, source, value).and_then(|count| count.try_into().ok()).map(Value::Int)
        }
        Transform::Unknown => return Err(Error::unsupported("the table has an unknown partition transform")),
    };
    let out_of_range = || Error::invalid(format!("a {source} value is out of range for the transform {transform}"));
    result.map(Some).ok_or_else(out_of_range)
}

/// The spec's Appendix B.
fn bucket(value: &Value, source: &PrimitiveType, count: u32) -> Option<Value> {
    let bytes = match (value, source) {
        (Value::Long(nanos), PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs) => {
            nanos.div_euclid(1000).to_le_bytes().to_vec()
        }
        (Value::Int(value), _) => i64::from(*value).to_le_bytes().to_vec(),
        _ => value.to_bytes(),
    };
    let hash = murmur3::murmur3_32(&mut bytes.as_slice(), 0).ok()?;
    Some(Value::Int((hash & 0x7fff_ffff).checked_rem(count)?.cast_signed()))
}

/// Near the lowest int or long the result wraps around, as it does in the reference implementation.
fn truncate(value: &Value, width: u32) -> Option<Value> {
    Some(match value {
        Value::Int(value) => Value::Int(value.wrapping_sub(value.checked_rem_euclid(width.try_into().ok()?)?)),
        Value::Long(value) => Value::Long(value.wrapping_sub(value.checked_rem_euclid(width.into())?)),
        Value::Decimal(value) => Value::Decimal(value.checked_sub(value.checked_rem_euclid(width.into())?)?),
        Value::String(text) => Value::String(text.chars().take(width as usize).collect()),
        Value::Bytes(bytes) => Value::Bytes(bytes.iter().take(width as usize).copied().collect()),
        _ => return None,
    })
}

/// Whole years, months, days or hours since 1970, rounded down.
fn time_unit(transform: Transform, source: &PrimitiveType, value: &Value) -> Option<i64> {
    let hours = match source {
        PrimitiveType::Date => value.as_long()?.checked_mul(HOURS_PER_DAY)?,
        PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs => {
            value.as_long()?.div_euclid(MICROS_PER_HOUR * 1000)
        }
        _ => value.as_long()?.div_euclid(MICROS_PER_HOUR),
    };
    let days = hours.div_euclid(HOURS_PER_DAY);
    let months = || date(days).map(|date| i64::from(date.year() - 1970) * 12 + i64::from(date.month0()));
    match transform {
        Transform::Hour => Some(hours),
        Transform::Day => Some(days),
        Transform::Month => months(),
        _ => Some(months()?.div_euclid(12)),
    }
}

pub(crate) fn date(days_since_1970: i64) -> Option<NaiveDate> {
    NaiveDate::from_num_days_from_ce_opt(days_since_1970.checked_add(EPOCH_DAY)?.try_into().ok()?)
}

/// Tests of the partition value, at least one of which holds for each row that passes `test`.
/// `None` if nothing follows.
pub(crate) fn project(transform: Transform, source: &PrimitiveType, test: &Test) -> Option<Vec<Test>> {
    let apply = |value: &Value| apply_transform(transform, source, value).ok().flatten();
    let is_time = matches!(transform, Transform::Year | Transform::Month | Transform::Day | Transform::Hour);
    // Some writers have rounded times before 1970 up, by one unit.
    let rounded_up = |value: &Value| match value {
        Value::Int(unit) if is_time && *unit < 0 => Value::Int(unit + 1),
        _ => value.clone(),
    };
    let projected = match (transform, test) {
        (Transform::Void | Transform::Unknown, _) => return None,
        (Transform::Identity, _) | (_, Test::IsNull | Test::NotNull) => test.clone(),
        (_, Test::In(values)) => {
            let values = values.iter().map(apply).collect::<Option<Vec<_>>>()?;
            Test::In(values.iter().map(rounded_up).chain(values.iter().cloned()).collect())
        }
        (Transform::Bucket(_), _) => return None,
        (Transform::Truncate(width), Test::StartsWith(prefix)) => {
            Test::StartsWith(prefix.chars().take(width as usize).collect())
        }
        (_, Test::Compare(comparison, value)) => {
            let edge = inclusive_edge(*comparison, value);
            let limit = apply(&edge).filter(|limit| is_time || !wrapped(&edge, limit))?;
            if matches!(comparison, Comparison::Greater | Comparison::GreaterOrEqual) {
                Test::Compare(Comparison::GreaterOrEqual, limit)
            } else {
                let below = Test::Compare(Comparison::LessOrEqual, rounded_up(&limit));
                let lowest = match value {
                    Value::Int(_) if !is_time => vec![Value::Int(i32::MIN)],
                    // The column may have been an int when the file was written.
                    Value::Long(_) if !is_time => vec![Value::Long(i64::MIN), Value::Int(i32::MIN)],
                    _ => Vec::new(),
                };
                let wrapped = lowest.iter().filter_map(|low| apply(low).filter(|result| wrapped(low, result)));
                return Some(vec![below, Test::In(wrapped.collect())]);
            }
        }
        _ => return None,
    };
    Some(vec![projected])
}

fn wrapped(value: &Value, truncated: &Value) -> bool {
    truncated.compare(value).is_some_and(std::cmp::Ordering::is_gt)
}

/// For whole numbers `x < 10` is `x <= 9`, which may lie in an earlier partition.
fn inclusive_edge(comparison: Comparison, value: &Value) -> Value {
    let step: i8 = match comparison {
        Comparison::Less => -1,
        Comparison::Greater => 1,
        Comparison::LessOrEqual | Comparison::GreaterOrEqual => 0,
    };
    match value {
        Value::Int(value) => Value::Int(value.saturating_add(step.into())),
        Value::Long(value) => Value::Long(value.saturating_add(step.into())),
        Value::Decimal(value) => Value::Decimal(value.saturating_add(step.into())),
        _ => value.clone(),
    }
}
