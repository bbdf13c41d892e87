//! What a manifest says about one data or delete file.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::{Partition, Value};

/// What a file holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileContent {
    /// Rows.
    #[default]
    Data = 0,
    /// Deleted positions, or a deletion vector.
    PositionDeletes = 1,
    /// Column values whose rows are deleted.
    EqualityDeletes = 2,
}

/// How a file is encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileFormat {
    /// Apache Parquet.
    #[default]
    Parquet,
    /// Apache Avro.
    Avro,
    /// Apache ORC.
    Orc,
    /// Iceberg's Puffin.
    Puffin,
}

impl FileFormat {
    pub(crate) const ALL: [Self; 4] = [Self::Parquet, Self::Avro, Self::Orc, Self::Puffin];

    /// The name in manifests.
    pub fn name(self) -> &'static str {
        match self {
            Self::Parquet => "PARQUET",
            Self::Avro => "AVRO",
            Self::Orc => "ORC",
            Self::Puffin => "PUFFIN",
        }
    }
}

/// The spec's `data_file` struct.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DataFile {
    /// Rows or deletes.
    pub content: FileContent,
    /// The full location, as its writer spelled it.
    pub path: String,
    /// The encoding.
    pub format: FileFormat,
    /// The partition spec that the file was written with.
    pub spec_id: i32,
    /// One value for each field of that spec.
    pub partition: Partition,
    /// How many rows or deletes the file holds.
    pub record_count: i64,
    /// The file's length.
    pub size_bytes: i64,
    /// Metrics by field id.
    pub columns: BTreeMap<i32, ColumnMetrics>,
    /// Where the file's row groups start, ascending.
    pub split_offsets: Vec<i64>,
    /// The fields that an equality delete compares.
    pub equality_ids: Vec<i32>,
    /// The sort order that the file's rows follow.
    pub sort_order_id: Option<i32>,
    /// Present if the file is encrypted.
    pub key_metadata: Option<Vec<u8>>,
    /// The row id of the file's first row, in format 3.
    pub first_row_id: Option<i64>,
    /// The one data file that all deletes in this file refer to.
    pub referenced_data_file: Option<String>,
    /// Where a deletion vector starts in its Puffin file.
    pub content_offset: Option<i64>,
    /// The deletion vector's length.
    pub content_size_bytes: Option<i64>,
}

/// Identifies a file within a table. Deletion vectors share a path, and differ in their offset.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId {
    /// Where the file is.
    pub path: String,
    /// Where a deletion vector starts in its file.
    pub content_offset: Option<i64>,
}

impl DataFile {
    /// The id that tells this file from the table's other files.
    pub fn id(&self) -> FileId {
        FileId { path: self.path.clone(), content_offset: self.content_offset }
    }

    /// The one data file that these position deletes refer to, if there is only one.
    pub fn deletes_from(&self) -> Option<&str> {
        let by_bounds = || {
            let paths = self.columns.get(&crate::reserved::DELETED_FILE)?;
            str::from_utf8(paths.lower_bound.as_ref().filter(|_| paths.lower_bound == paths.upper_bound)?).ok()
        };
        self.referenced_data_file.as_deref().or_else(by_bounds).filter(|_| self.content == FileContent::PositionDeletes)
    }
}

/// A data file with all that is needed to read its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileTask {
    /// The file.
    pub file: DataFile,
    /// The file's data sequence number.
    pub sequence_number: i64,
    /// The delete files that apply to this data file.
    pub deletes: Vec<std::sync::Arc<DataFile>>,
}

/// What is known about one column of one file. Bounds stay bytes until a filter needs them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ColumnMetrics {
    /// Bytes on disk.
    pub size_bytes: Option<i64>,
    /// Values, with NULLs and NaNs.
    pub value_count: Option<i64>,
    /// NULL values.
    pub null_count: Option<i64>,
    /// NaN values.
    pub nan_count: Option<i64>,
    /// A lower bound of the values other than NaN.
    pub lower_bound: Option<Vec<u8>>,
    /// An upper bound of the values other than NaN.
    pub upper_bound: Option<Vec<u8>>,
}

/// How much a manifest keeps about a column: the values of `write.metadata.metrics.*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricsMode {
    /// Only the column's size.
    None,
    /// The column's size and counts.
    Counts,
    /// The column's size, counts and bounds, with strings and binaries truncated to this length.
    Truncate(usize),
}

impl MetricsMode {
    /// Bounds that are not cut.
    pub const FULL: Self = Self::Truncate(usize::MAX);

    /// The lower bound to keep for a column whose least value is `least`.
    pub fn lower_bound(self, least: &Value) -> Option<Vec<u8>> {
        let Self::Truncate(length) = self else { return None };
        Some(match least {
            Value::String(text) => text.chars().take(length).collect::<String>().into_bytes(),
            Value::Bytes(bytes) => bytes[..bytes.len().min(length)].to_vec(),
            _ => least.to_bytes(),
        })
    }

    /// The upper bound to keep. One that is cut is rounded up, which is not always possible.
    pub fn upper_bound(self, greatest: &Value) -> Option<Vec<u8>> {
        let Self::Truncate(length) = self else { return None };
        match greatest {
            Value::String(text) if text.chars().nth(length).is_some() => {
                let next = |c: char| (c..=char::MAX).nth(1);
                Some(round_up(text.chars().take(length).collect(), next)?.into_iter().collect::<String>().into_bytes())
            }
            Value::Bytes(bytes) if bytes.len() > length => round_up(bytes[..length].to_vec(), |b| b.checked_add(1)),
            _ => Some(greatest.to_bytes()),
        }
    }
}

fn round_up<T>(mut prefix: Vec<T>, next: impl Fn(T) -> Option<T>) -> Option<Vec<T>> {
    loop {
        if let Some(greater) = next(prefix.pop()?) {
            prefix.push(greater);
            return Some(prefix);
        }
    }
}

impl FromStr for MetricsMode {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text.to_ascii_lowercase().as_str() {
            "none" => Ok(Self::None),
            "counts" => Ok(Self::Counts),
            "full" => Ok(Self::FULL),
            other => {
                let length = other.strip_prefix("truncate(").and_then(|rest| rest.strip_suffix(')'));
                length.and_then(|length| length.parse().ok()).filter(|length| *length > 0).map(Self::Truncate).ok_or(())
            }
        }
    }
}
