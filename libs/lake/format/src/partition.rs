//! Partition specs with their types worked out, and the folders that partitions go in.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use tarn_error::{Error, Result};

use crate::transform::date;
use crate::value::decimal_text;
use crate::{PartitionField, PrimitiveType, Schema, TableMetadata, Transform, Value};

/// Everything but letters, digits and these is escaped in a folder's name.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// File systems allow 255 bytes in a name, and S3 1,024 in a key. Folder names carry no meaning.
const MAX_TEXT_BYTES: usize = 64;
const MAX_FOLDERS_BYTES: usize = 400;

/// One value for each field of a partition spec.
pub type Partition = Vec<Option<Value>>;

/// A partition spec with its types.
#[derive(Clone, Debug)]
pub struct Partitioning {
    /// The spec's id.
    pub spec_id: i32,
    /// The spec's fields.
    pub columns: Vec<PartitionColumn>,
}

/// A field of a partition spec.
#[derive(Clone, Debug)]
pub struct PartitionColumn {
    /// The partition field's own id.
    pub field_id: i32,
    /// The partition field's name.
    pub name: String,
    /// The column that the partition field is made from.
    pub source_id: i32,
    /// The source column's type.
    pub source_type: PrimitiveType,
    /// The transform that is applied to the source column.
    pub transform: Transform,
    /// The type of the result.
    pub result_type: PrimitiveType,
}

impl Partitioning {
    /// Resolves a spec for the table's current rows.
    pub fn new(metadata: &TableMetadata, spec_id: i32) -> Result<Self> {
        Self::for_schema(metadata, metadata.current_schema(), spec_id)
    }

    /// Resolves a spec for the rows of a snapshot that has `schema`.
    pub fn for_schema(metadata: &TableMetadata, schema: &Schema, spec_id: i32) -> Result<Self> {
        let spec = metadata.partition_spec_by_id(spec_id);
        let spec = spec.ok_or_else(|| Error::invalid(format!("the table has no partition spec {spec_id}")))?;
        Ok(Self {
            spec_id,
            columns: spec.fields().iter().map(|field| PartitionColumn::new(field, metadata, schema)).collect(),
        })
    }

    /// Whether `partition` has a value of the right type for each field.
    pub fn accepts(&self, partition: &Partition) -> bool {
        let fits = |(value, column): (&Option<Value>, &PartitionColumn)| {
            column.transform == Transform::Unknown || value.as_ref().is_none_or(|value| value.fits(&column.result_type))
        };
        partition.len() == self.columns.len() && partition.iter().zip(&self.columns).all(fits)
    }

    /// The folders of a partition, such as `ts_day=2026-01-01/`. Empty for an unpartitioned table.
    pub fn folders(&self, partition: &Partition) -> String {
        let mut folders = String::new();
        for (column, value) in self.columns.iter().zip(partition) {
            let text = value.as_ref().map_or("null".to_owned(), |value| column.show(value));
            let folder = format!("{}={}/", escape(&column.name), escape(&text));
            if folders.len() + folder.len() <= MAX_FOLDERS_BYTES {
                folders.push_str(&folder);
            }
        }
        folders
    }
}

impl PartitionColumn {
    /// The source has its newest type, so that values compare across a promotion, and a dropped one has its last.
    ///
    /// Spark's `CREATE OR REPLACE` may give a column any other type under the same id. Then the type in `schema`
    /// counts.
    fn new(field: &PartitionField, metadata: &TableMetadata, schema: &Schema) -> Self {
        struct Types {
            source_type: PrimitiveType,
            result_type: PrimitiveType,
        }
        let types_in = |schema: &Schema| {
            let source = schema.field_by_id(field.source_id)?.field_type.as_primitive_type()?;
            Some(Types { source_type: source.clone(), result_type: field.transform.result_type(source).ok()? })
        };
        let types = match (types_in(schema), metadata.schemas_newest_first().find_map(|schema| types_in(schema))) {
            (Some(own), Some(newest)) if !own.source_type.widens_to(&newest.source_type) => Some(own),
            (own, newest) => newest.or(own),
        };
        // With no schema left that has the source, the values can be compared with one another, and with nothing else.
        let transform =
            if types.is_some() || field.transform == Transform::Void { field.transform } else { Transform::Unknown };
        let Types { source_type, result_type } =
            types.unwrap_or(Types { source_type: PrimitiveType::String, result_type: PrimitiveType::String });
        Self {
            field_id: field.field_id,
            name: field.name.clone(),
            source_id: field.source_id,
            source_type,
            transform,
            result_type,
        }
    }

    /// A partition value as people read it.
    pub fn show(&self, value: &Value) -> String {
        use PrimitiveType as P;
        let readable = match (self.transform, &self.result_type, value) {
            (Transform::Year, _, Value::Int(years)) => Some(format!("{:04}", i64::from(*years) + 1970)),
            (Transform::Month, _, Value::Int(months)) => {
                Some(format!("{:04}-{:02}", months.div_euclid(12) + 1970, months.rem_euclid(12) + 1))
            }
            (Transform::Hour, _, Value::Int(hours)) => {
                date(hours.div_euclid(24).into()).map(|day| format!("{day}-{:02}", hours.rem_euclid(24)))
            }
            (_, P::Date, Value::Int(days)) => date((*days).into()).map(|day| day.to_string()),
            (_, P::Timestamp | P::Timestamptz, Value::Long(micros)) => {
                chrono::DateTime::from_timestamp_micros(*micros).map(|time| time.format("%FT%T%.f").to_string())
            }
            (_, P::Decimal { scale, .. }, Value::Decimal(unscaled)) => Some(decimal_text(*unscaled, *scale)),
            (_, P::Uuid, Value::Bytes(bytes)) => uuid::Uuid::from_slice(bytes).ok().map(|uuid| uuid.to_string()),
            _ => None,
        };
        readable.unwrap_or_else(|| match value {
            Value::Boolean(value) => value.to_string(),
            Value::Int(value) => value.to_string(),
            Value::Long(value) => value.to_string(),
            Value::Float(value) => format!("{value:?}"),
            Value::Double(value) => format!("{value:?}"),
            Value::Decimal(value) => value.to_string(),
            Value::String(value) => value.clone(),
            Value::Bytes(bytes) => bytes.iter().take(MAX_TEXT_BYTES).map(|byte| format!("{byte:02x}")).collect(),
        })
    }
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        let piece = percent_encode(character.encode_utf8(&mut [0; 4]).as_bytes(), ESCAPED).to_string();
        if escaped.len() + piece.len() > MAX_TEXT_BYTES {
            break;
        }
        escaped.push_str(&piece);
    }
    escaped
}
