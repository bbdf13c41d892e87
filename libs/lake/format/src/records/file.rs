//! Data files as protobuf.

use tarn_error::{Error, Result};
use tarn_records::lake::v1 as proto;
use tarn_records::lake::v1::value::Value as ProtoValue;

use super::{decode_enum, encode_enum};
use crate::{ColumnMetrics, DataFile, FileContent, FileFormat, Value};

const CONTENTS: [(FileContent, proto::FileContent); 3] = [
    (FileContent::Data, proto::FileContent::Data),
    (FileContent::PositionDeletes, proto::FileContent::PositionDeletes),
    (FileContent::EqualityDeletes, proto::FileContent::EqualityDeletes),
];

const FORMATS: [(FileFormat, proto::FileFormat); 4] = [
    (FileFormat::Parquet, proto::FileFormat::Parquet),
    (FileFormat::Avro, proto::FileFormat::Avro),
    (FileFormat::Orc, proto::FileFormat::Orc),
    (FileFormat::Puffin, proto::FileFormat::Puffin),
];

/// Moves the fields that are the same on both sides, and fails to compile if one is forgotten.
macro_rules! convert {
    ($from:ident => $($type:ident)::+ { $($same:ident),+ ; $($field:ident: $value:expr),* }) => {
        $($type)::+ { $($same: $from.$same,)+ $($field: $value,)* }
    };
}

/// A file's protobuf form.
pub fn encode_file(file: DataFile) -> proto::DataFile {
    let metrics = |column: ColumnMetrics| convert!(column => proto::ColumnMetrics { size_bytes, value_count, null_count, nan_count, lower_bound, upper_bound; });
    convert!(file => proto::DataFile {
        path, spec_id, record_count, size_bytes, split_offsets, equality_ids, sort_order_id, key_metadata,
        first_row_id, referenced_data_file, content_offset, content_size_bytes;
        content: encode_enum(&CONTENTS, file.content),
        format: encode_enum(&FORMATS, file.format),
        partition: file.partition.into_iter().map(|value| proto::Value { value: value.map(encode_value) }).collect(),
        columns: file.columns.into_iter().map(|(id, column)| (id, metrics(column))).collect()
    })
}

/// Reads the description of a file.
pub fn decode_file(file: proto::DataFile) -> Result<DataFile> {
    let metrics = |column: proto::ColumnMetrics| convert!(column => ColumnMetrics { size_bytes, value_count, null_count, nan_count, lower_bound, upper_bound; });
    Ok(convert!(file => DataFile {
        path, spec_id, record_count, size_bytes, split_offsets, equality_ids, sort_order_id, key_metadata,
        first_row_id, referenced_data_file, content_offset, content_size_bytes;
        content: decode_enum(&CONTENTS, file.content, "file content")?,
        format: decode_enum(&FORMATS, file.format, "file format")?,
        partition: file.partition.into_iter().map(|v| v.value.map(decode_value).transpose()).collect::<Result<_>>()?,
        columns: file.columns.into_iter().map(|(id, column)| (id, metrics(column))).collect()
    }))
}

pub(crate) fn encode_value(value: Value) -> ProtoValue {
    match value {
        Value::Boolean(value) => ProtoValue::Boolean(value),
        Value::Int(value) => ProtoValue::Int(value),
        Value::Long(value) => ProtoValue::Long(value),
        Value::Float(value) => ProtoValue::Float(value),
        Value::Double(value) => ProtoValue::Double(value),
        Value::Decimal(value) => ProtoValue::Decimal(value.to_be_bytes().to_vec()),
        Value::String(value) => ProtoValue::String(value),
        Value::Bytes(value) => ProtoValue::Binary(value),
    }
}

pub(crate) fn decode_value(value: ProtoValue) -> Result<Value> {
    Ok(match value {
        ProtoValue::Boolean(value) => Value::Boolean(value),
        ProtoValue::Int(value) => Value::Int(value),
        ProtoValue::Long(value) => Value::Long(value),
        ProtoValue::Float(value) => Value::Float(value),
        ProtoValue::Double(value) => Value::Double(value),
        ProtoValue::Decimal(bytes) => {
            let short = |_| Error::invalid("a decimal must have 16 bytes");
            Value::Decimal(i128::from_be_bytes(bytes.try_into().map_err(short)?))
        }
        ProtoValue::String(value) => Value::String(value),
        ProtoValue::Binary(value) => Value::Bytes(value),
    })
}
