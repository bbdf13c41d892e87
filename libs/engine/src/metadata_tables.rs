//! Tables that describe a table, such as `t.snapshots`. Their columns are Spark's.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int32Array, Int64Array, MapBuilder, MapFieldNames, RecordBatch, StringArray, StringBuilder,
    TimestampMicrosecondArray,
};
use arrow::error::ArrowError;
use tarn_table::Table;

/// A kind of metadata table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetadataTable {
    /// The table's snapshots.
    Snapshots,
    /// Its recent metadata files, the current one last.
    MetadataLogEntries,
}

impl MetadataTable {
    /// The kind that has this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "snapshots" => Some(Self::Snapshots),
            "metadata_log_entries" => Some(Self::MetadataLogEntries),
            _ => None,
        }
    }

    /// Its rows for `table`.
    pub fn rows(self, table: &Table) -> Result<RecordBatch, ArrowError> {
        let columns = match self {
            Self::Snapshots => snapshots(table)?,
            Self::MetadataLogEntries => metadata_log_entries(table),
        };
        RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true)))
    }
}

type Columns = Vec<(&'static str, ArrayRef)>;

fn snapshots(table: &Table) -> Result<Columns, ArrowError> {
    let mut snapshots: Vec<_> = table.metadata().snapshots().collect();
    snapshots.sort_by_key(|snapshot| (snapshot.timestamp_ms(), snapshot.sequence_number()));
    let all = || snapshots.iter();
    Ok(vec![
        ("committed_at", instants(all().map(|snapshot| snapshot.timestamp_ms()))),
        ("snapshot_id", Arc::new(Int64Array::from_iter_values(all().map(|snapshot| snapshot.snapshot_id())))),
        ("parent_id", Arc::new(Int64Array::from_iter(all().map(|snapshot| snapshot.parent_snapshot_id())))),
        (
            "operation",
            Arc::new(StringArray::from_iter_values(all().map(|snapshot| snapshot.summary().operation.as_str()))),
        ),
        ("manifest_list", Arc::new(StringArray::from_iter_values(all().map(|snapshot| snapshot.manifest_list())))),
        ("summary", text_maps(all().map(|snapshot| BTreeMap::from_iter(&snapshot.summary().additional_properties)))?),
    ])
}

fn metadata_log_entries(table: &Table) -> Columns {
    let metadata = table.metadata();
    let earlier = metadata.metadata_log().iter().map(|entry| (entry.timestamp_ms, entry.metadata_file.clone()));
    let current = table.metadata_location().map(|file| (metadata.last_updated_ms(), file.to_string()));
    let (times, files): (Vec<_>, Vec<_>) = earlier.chain(current).unzip();
    let latest = || times.iter().map(|time| table.snapshot_at(*time));
    vec![
        ("timestamp", instants(times.iter().copied())),
        ("file", Arc::new(StringArray::from(files))),
        ("latest_snapshot_id", Arc::new(Int64Array::from_iter(latest().map(|snapshot| Some(snapshot?.snapshot_id()))))),
        ("latest_schema_id", Arc::new(Int32Array::from_iter(latest().map(|snapshot| snapshot?.schema_id())))),
        (
            "latest_sequence_number",
            Arc::new(Int64Array::from_iter(latest().map(|snapshot| Some(snapshot?.sequence_number())))),
        ),
    ]
}

fn instants(millis: impl Iterator<Item = i64>) -> ArrayRef {
    let micros = millis.map(|millis| millis.saturating_mul(1000));
    Arc::new(TimestampMicrosecondArray::from_iter_values(micros).with_timezone(tarn_data::UTC))
}

/// A column of `MAP<STRING, STRING>`.
pub fn text_maps<'a>(
    maps: impl Iterator<Item = impl IntoIterator<Item = (&'a String, &'a String)>>,
) -> Result<ArrayRef, ArrowError> {
    let names = MapFieldNames { entry: "entries".to_owned(), key: "key".to_owned(), value: "value".to_owned() };
    let mut builder = MapBuilder::new(Some(names), StringBuilder::new(), StringBuilder::new());
    for map in maps {
        for (key, value) in map {
            builder.keys().append_value(key);
            builder.values().append_value(value);
        }
        builder.append(true)?;
    }
    Ok(Arc::new(builder.finish()))
}
