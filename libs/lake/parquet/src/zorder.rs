//! The Z-order curve: a key whose bits come from several columns in turn.
//!
//! Each column is first stretched over the range that its files' bounds give. Otherwise the one with the
//! largest values would decide the order alone.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder};
use tarn_format::{DataFile, PrimitiveType, Value};

use crate::value_at;

/// A curve over some columns.
#[derive(Debug)]
pub struct ZOrder(Vec<Axis>);

#[derive(Debug)]
struct Axis {
    field_id: i32,
    /// How many bytes all text starts with.
    prefix: usize,
    range: Option<(f64, f64)>,
}

impl ZOrder {
    /// The curve for the rows of `files`, over these fields.
    pub fn new(fields: &[(i32, PrimitiveType)], files: &[&DataFile]) -> Self {
        Self(fields.iter().map(|(id, kind)| Axis::new(*id, kind, files)).collect())
    }

    pub(crate) fn field_ids(&self) -> impl Iterator<Item = i32> {
        self.0.iter().map(|axis| axis.field_id)
    }

    /// `columns` has an array for each field.
    pub(crate) fn keys(&self, columns: &[&ArrayRef]) -> ArrayRef {
        let (mut keys, mut key) = (BinaryBuilder::new(), vec![0u8; 8 * columns.len()]);
        for row in 0..columns.first().map_or(0, |column| column.len()) {
            key.fill(0);
            for (turn, (axis, column)) in self.0.iter().zip(columns).enumerate() {
                let place = value_at(column, row).map_or(0, |value| axis.place(&value));
                for bit in 0..64 {
                    let at = bit * columns.len() + turn;
                    key[at / 8] |= ((place >> (63 - bit)) as u8 & 1) << (7 - at % 8);
                }
            }
            keys.append_value(&key);
        }
        Arc::new(keys.finish())
    }
}

impl Axis {
    fn new(field_id: i32, kind: &PrimitiveType, files: &[&DataFile]) -> Self {
        let metrics = files.iter().filter_map(|file| file.columns.get(&field_id));
        let bounds = metrics.flat_map(|metrics| [&metrics.lower_bound, &metrics.upper_bound]).flatten();
        let bounds: Vec<_> = bounds.filter_map(|bound| Value::from_bytes(kind, bound)).collect();
        let shared = |[a, b]: &[Value; 2]| bytes(a).iter().zip(bytes(b)).take_while(|(a, b)| a == b).count();
        let prefix = bounds.array_windows().map(shared).min().unwrap_or(0);
        let numbers = || bounds.iter().map(|bound| number(bound, prefix)).filter(|number| number.is_finite());
        let range = numbers().reduce(f64::min).zip(numbers().reduce(f64::max));
        Self { field_id, prefix, range: range.filter(|(least, greatest)| least < greatest) }
    }

    /// Rises with the value.
    fn place(&self, value: &Value) -> u64 {
        let number = number(value, self.prefix);
        match self.range {
            // The cast saturates.
            Some((least, greatest)) => ((number - least) / (greatest - least) * u64::MAX as f64) as u64,
            None if number.is_sign_negative() => !number.to_bits(),
            None => number.to_bits() | 1 << 63,
        }
    }
}

fn bytes(value: &Value) -> &[u8] {
    match value {
        Value::String(text) => text.as_bytes(),
        Value::Bytes(bytes) => bytes,
        _ => &[],
    }
}

fn number(value: &Value, prefix: usize) -> f64 {
    match value {
        Value::Boolean(value) => u8::from(*value).into(),
        Value::Int(value) => (*value).into(),
        Value::Long(value) => *value as f64,
        Value::Float(value) => (*value).into(),
        Value::Double(value) => *value,
        Value::Decimal(value) => *value as f64,
        Value::String(_) | Value::Bytes(_) => (prefix..prefix + 8)
            .fold(0.0, |sum, at| sum * 256.0 + f64::from(bytes(value).get(at).copied().unwrap_or(0))),
    }
}
