//! Manifests and manifest lists.

use std::sync::LazyLock;

use apache_avro::{Reader, Writer};
use tarn_error::Result;
use tarn_format::*;

/// The table that the files belong to.
struct Table {
    metadata: TableMetadata,
    partitioning: Partitioning,
    filter: Filter,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let metadata = crate::metadata::table();
    let tests = (1..).zip(values()).map(|(id, value)| Filter::Field(id, Test::In(vec![value])));
    Table { partitioning: Partitioning::new(&metadata, 0).unwrap(), metadata, filter: Filter::Or(tests.collect()) }
});

fn values() -> [Value; 4] {
    [Value::Int(3), Value::String("ab".to_owned()), Value::Decimal(-150), Value::Int(600)]
}

impl Table {
    fn pruner(&self) -> Pruner<'_> {
        Pruner::new(&self.filter, self.metadata.current_schema(), &self.partitioning)
    }

    fn describe(&self, entries: &[ManifestEntry]) -> ManifestFile {
        ManifestFile::describe(("s3://b/t/metadata/m.avro".to_owned(), 10), (7, 3), &self.partitioning, entries)
    }

    fn read(&self, bytes: &[u8]) -> Result<Vec<ManifestEntry>> {
        decode_manifest(bytes, &self.describe(&[]), &self.partitioning)
    }

    fn write(&self, entries: &[ManifestEntry]) -> Result<Vec<u8>> {
        encode_manifest(FormatVersion::V3, self.metadata.current_schema(), &self.partitioning, entries)
    }

    fn write_list(&self, manifests: &[ManifestFile]) -> Result<Vec<u8>> {
        encode_manifest_list(FormatVersion::V3, self.metadata.current_snapshot().unwrap(), manifests)
    }
}

/// Commits write entries that they have read, so no file may change on the way.
pub(crate) fn check_entries(bytes: &[u8]) -> bool {
    let Ok(entries) = TABLE.read(bytes) else { return false };
    for ManifestEntry { file, .. } in &entries {
        TABLE.pruner().may_match_file(file);
        TABLE.partitioning.folders(&file.partition);
    }
    TABLE.describe(&entries);
    if let Ok(written) = TABLE.write(&entries) {
        let files = |entries: Vec<ManifestEntry>| {
            Vec::from_iter(entries.into_iter().map(|ManifestEntry { mut file, .. }| {
                file.columns.retain(|_, metrics| *metrics != ColumnMetrics::default());
                file
            }))
        };
        assert_eq!(files(TABLE.read(&written).unwrap()), files(entries));
    }
    true
}

pub(crate) fn check_list(bytes: &[u8]) -> bool {
    let Ok(manifests) = decode_manifest_list(bytes) else { return false };
    for manifest in &manifests {
        TABLE.pruner().may_match_manifest(manifest);
    }
    if let Ok(written) = TABLE.write_list(&manifests) {
        assert_eq!(decode_manifest_list(&written).unwrap(), manifests);
    }
    true
}

fn entries() -> Vec<ManifestEntry> {
    let metrics = |value: Value| ColumnMetrics {
        size_bytes: Some(9),
        value_count: Some(5),
        null_count: Some(1),
        nan_count: Some(0),
        lower_bound: Some(value.to_bytes()),
        upper_bound: Some(value.to_bytes()),
    };
    let data = DataFile {
        path: "s3://b/t/data/a.parquet".to_owned(),
        partition: values().map(Some).into(),
        record_count: 5,
        size_bytes: 100,
        columns: (1..).zip(values().map(metrics)).collect(),
        split_offsets: vec![4, 60],
        first_row_id: Some(0),
        ..DataFile::default()
    };
    let (_, vectors) = encode_deletion_vectors("s3://b/t/data/a.puffin", &[(&data, Positions::from([1]))]).unwrap();
    let statuses = [EntryStatus::Added, EntryStatus::Existing, EntryStatus::Deleted];
    let files = [data.clone(), DataFile { partition: vec![None; 4], ..data }].into_iter().chain(vectors);
    let entry =
        |(status, file)| ManifestEntry { status, snapshot_id: 7, sequence_number: 3, file_sequence_number: None, file };
    statuses.into_iter().zip(files).map(entry).collect()
}

/// Few changes to compressed bytes get past the codec, so the file is also given without one.
fn both_ways(file: Vec<u8>) -> Vec<Vec<u8>> {
    let reader = Reader::new(&file[..]).unwrap();
    let schema = reader.writer_schema().clone();
    let mut writer = Writer::builder().schema(&schema).writer(Vec::new()).marker([7; 16]).build().unwrap();
    writer.extend(reader.map(Result::unwrap)).unwrap();
    vec![writer.into_inner().unwrap(), file]
}

pub(crate) fn entry_samples() -> Vec<Vec<u8>> {
    both_ways(TABLE.write(&entries()).unwrap())
}

pub(crate) fn list_samples() -> Vec<Vec<u8>> {
    let entries = entries();
    both_ways(TABLE.write_list(&[TABLE.describe(&entries[..2]), TABLE.describe(&entries[2..])]).unwrap())
}
