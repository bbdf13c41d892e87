//! The SQL names of Arrow types.

use arrow::datatypes::{DataType, Field, TimeUnit};

pub(crate) const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub(crate) const WALL_CLOCK: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub(crate) fn instant() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
}

/// The type that a name such as `DECIMAL(10, 2)` stands for. Nested types have none.
pub fn parse_type(name: &str) -> Option<DataType> {
    Some(match name.to_lowercase().replace(' ', "").as_str() {
        "string" | "text" | "varchar" => DataType::Utf8,
        "boolean" => DataType::Boolean,
        "int" | "integer" => DataType::Int32,
        "bigint" | "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "date" => DataType::Date32,
        "time" => TIME,
        "timestamp" => instant(),
        "timestamp_ntz" => WALL_CLOCK,
        other => {
            let (precision, scale) = other.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale) = (precision.parse::<u8>().ok()?, scale.parse::<u8>().ok()?);
            let is_valid = (1..=38).contains(&precision) && scale <= precision;
            is_valid.then(|| DataType::Decimal128(precision, scale.cast_signed()))?
        }
    })
}

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid")
}

/// The type of the column that holds this field's values.
pub fn type_name(field: &Field) -> String {
    if is_uuid(field) { "UUID".to_owned() } else { name_of(field.data_type()) }
}

pub(crate) fn name_of(data_type: &DataType) -> String {
    use DataType::*;
    match data_type {
        Boolean => "BOOLEAN".into(),
        Int8 | Int16 | Int32 | UInt8 | UInt16 => "INT".into(),
        Int64 | UInt32 => "BIGINT".into(),
        UInt64 => "DECIMAL(20, 0)".into(),
        Float16 | Float32 => "FLOAT".into(),
        Float64 => "DOUBLE".into(),
        Decimal32(precision, scale) | Decimal64(precision, scale) | Decimal128(precision, scale) => {
            format!("DECIMAL({precision}, {scale})")
        }
        Date32 | Date64 => "DATE".into(),
        Time32(_) | Time64(_) => "TIME".into(),
        Timestamp(_, Some(_)) => "TIMESTAMP".into(),
        Timestamp(_, None) => "TIMESTAMP_NTZ".into(),
        Utf8 | LargeUtf8 | Utf8View => "STRING".into(),
        Binary | LargeBinary | BinaryView => "BINARY".into(),
        FixedSizeBinary(width) => format!("FIXED({width})"),
        Dictionary(_, values) => name_of(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) => format!("ARRAY<{}>", type_name(item)),
        Struct(fields) => {
            let fields: Vec<_> = fields.iter().map(|field| format!("{}: {}", field.name(), type_name(field))).collect();
            format!("STRUCT<{}>", fields.join(", "))
        }
        Map(entries, _) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => format!("MAP<{}, {}>", type_name(&pair[0]), type_name(&pair[1])),
            other => other.to_string(),
        },
        other => other.to_string(),
    }
}
