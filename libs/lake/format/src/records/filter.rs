//! Filters as protobuf.

use tarn_error::{Error, Result};
use tarn_records::lake::v1 as proto;
use tarn_records::lake::v1::FilterKind as Kind;

use super::file::{decode_value, encode_value};

use super::{decode_enum, encode_enum};
use crate::{Comparison, Filter, Test, Value};

/// Protobuf decoders limit nesting. What lies deeper counts as matching every row, which is safe.
const MAX_DEPTH: usize = 40;

const COMPARISONS: [(Comparison, Kind); 4] = [
    (Comparison::Less, Kind::Less),
    (Comparison::LessOrEqual, Kind::LessOrEqual),
    (Comparison::Greater, Kind::Greater),
    (Comparison::GreaterOrEqual, Kind::GreaterOrEqual),
];

/// A filter's protobuf form.
pub fn encode_filter(filter: Filter) -> proto::Filter {
    encode(filter, 0)
}

fn encode(filter: Filter, depth: usize) -> proto::Filter {
    let group = |kind: Kind, operands: Vec<Filter>| {
        let operands = operands.into_iter().map(|operand| encode(operand, depth + 1)).collect();
        proto::Filter { kind: kind.into(), operands, ..proto::Filter::default() }
    };
    let (field_id, test) = match filter {
        _ if depth > MAX_DEPTH => return group(Kind::And, Vec::new()),
        Filter::And(operands) => return group(Kind::And, operands),
        Filter::Or(operands) => return group(Kind::Or, operands),
        Filter::Field(id, test) => (id, test),
    };
    let (kind, values) = match test {
        Test::IsNull => (Kind::IsNull.into(), Vec::new()),
        Test::NotNull => (Kind::NotNull.into(), Vec::new()),
        Test::IsNan => (Kind::IsNan.into(), Vec::new()),
        Test::Compare(comparison, value) => (encode_enum(&COMPARISONS, comparison), vec![value]),
        Test::In(values) => (Kind::In.into(), values),
        Test::NotIn(values) => (Kind::NotIn.into(), values),
        Test::StartsWith(prefix) => (Kind::StartsWith.into(), vec![Value::String(prefix)]),
    };
    let values = values.into_iter().map(|value| proto::Value { value: Some(encode_value(value)) }).collect();
    proto::Filter { kind, operands: Vec::new(), field_id, values }
}

/// Reads a filter.
pub fn decode_filter(filter: proto::Filter) -> Result<Filter> {
    let malformed = || Error::invalid("a filter's values do not fit its kind");
    let kind = filter.kind();
    let values = filter.values.into_iter().map(|value| decode_value(value.value.ok_or_else(malformed)?));
    let values = values.collect::<Result<Vec<_>>>()?;
    let operands = filter.operands.into_iter().map(decode_filter);
    let test = match (kind, values.as_slice()) {
        (Kind::And, []) => return operands.collect::<Result<_>>().map(Filter::And),
        (Kind::Or, []) => return operands.collect::<Result<_>>().map(Filter::Or),
        (Kind::IsNull, []) => Test::IsNull,
        (Kind::NotNull, []) => Test::NotNull,
        (Kind::IsNan, []) => Test::IsNan,
        (Kind::In, _) => Test::In(values),
        (Kind::NotIn, _) => Test::NotIn(values),
        (Kind::StartsWith, [Value::String(prefix)]) => Test::StartsWith(prefix.clone()),
        (_, [value]) => Test::Compare(decode_enum(&COMPARISONS, filter.kind, "comparison")?, value.clone()),
        _ => return Err(malformed()),
    };
    Ok(Filter::Field(filter.field_id, test))
}
