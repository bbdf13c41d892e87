use iceberg::spec::{Manifest, ManifestList};
use proptest::prelude::*;
use tarn_format::*;

use crate::{added, column, table};

fn file(partition: Option<Value>, bound: &Value) -> DataFile {
    let (lower_bound, upper_bound) = (Some(bound.to_bytes()), Some(bound.to_bytes()));
    let metrics = ColumnMetrics {
        size_bytes: Some(9),
        value_count: Some(5),
        null_count: Some(1),
        nan_count: None,
        lower_bound,
        upper_bound,
    };
    DataFile {
        path: "s3://b/t/data/a%20b.parquet".to_owned(),
        partition: vec![partition],
        record_count: 5,
        size_bytes: 100,
        columns: [(1, metrics)].into(),
        split_offsets: vec![4, 60],
        sort_order_id: Some(0),
        ..DataFile::default()
    }
}

fn snapshot() -> Snapshot {
    let summary = Summary { operation: Operation::Append, additional_properties: Default::default() };
    let builder = Snapshot::builder().with_snapshot_id(7).with_sequence_number(3).with_timestamp_ms(0);
    builder.with_manifest_list("").with_summary(summary).build()
}

proptest! {
    #[test]
    fn manifests_read_back_the_same_here_and_in_the_iceberg_crate((kind, transform, values) in column(3)) {
        let metadata = table(&kind, transform);
        let (schema, mut partitioning) = (metadata.current_schema(), Partitioning::new(&metadata, 0).unwrap());
        let files = values.iter().map(|value| file(apply_transform(transform, &kind, value).unwrap(), value));
        let entries: Vec<_> = files.chain([file(None, &values[0])]).map(added).collect();
        let listed = ManifestFile::describe(("s3://b/m.avro".to_owned(), 10), (7, 3), &partitioning, &entries);
        let bytes = encode_manifest(FormatVersion::V2, schema, &partitioning, &entries).unwrap();
        prop_assert_eq!(&decode_manifest(&bytes, &listed, &partitioning).unwrap(), &entries);

        // The crate cannot read a partition field whose name needs escapes.
        partitioning.columns[0].name = "part".to_owned();
        let theirs = Manifest::parse_avro(&encode_manifest(FormatVersion::V2, schema, &partitioning, &entries).unwrap()).unwrap();
        prop_assert_eq!(theirs.entries().len(), entries.len());
        for (theirs, ours) in theirs.entries().iter().zip(&entries) {
            let file = theirs.data_file();
            prop_assert_eq!(&Vec::from_iter(file.partition().iter().map(|value| Value::from_literal(value?))), &ours.file.partition);
            prop_assert_eq!(Some(file.lower_bounds()[&1].to_bytes().unwrap().to_vec()), ours.file.columns[&1].lower_bound.clone());
            prop_assert_eq!((theirs.sequence_number(), file.record_count(), file.null_value_counts()[&1]), (Some(3), 5, 1));
        }

        let bytes = encode_manifest_list(FormatVersion::V2, &snapshot(), std::slice::from_ref(&listed)).unwrap();
        let theirs = ManifestList::parse_with_version(&bytes, FormatVersion::V2).unwrap();
        let [theirs] = theirs.entries() else { panic!("one manifest was listed") };
        prop_assert_eq!((theirs.added_rows_count, theirs.min_sequence_number), (Some(20), 3));
        prop_assert!(theirs.partitions.as_ref().unwrap()[0].contains_null);
        prop_assert_eq!(decode_manifest_list(&bytes).unwrap(), [listed]);
    }
}

#[test]
fn a_manifest_that_is_cut_anywhere_is_an_error() {
    let metadata = table(&PrimitiveType::Int, Transform::Identity);
    let partitioning = Partitioning::new(&metadata, 0).unwrap();
    let entries = [added(file(Some(Value::Int(1)), &Value::Int(1)))];
    let listed = ManifestFile::describe((String::new(), 0), (7, 3), &partitioning, &entries);
    let bytes = encode_manifest(FormatVersion::V2, metadata.current_schema(), &partitioning, &entries).unwrap();
    for length in 0..bytes.len() {
        assert!(decode_manifest(&bytes[..length], &listed, &partitioning).is_err(), "cut at {length}");
    }
}

#[test]
fn a_manifest_list_may_have_256_mib_once_it_is_unpacked() {
    let partitioning = Partitioning::new(&table(&PrimitiveType::Int, Transform::Identity), 0).unwrap();
    let decode = |count, path_bytes| {
        let listed = ManifestFile::describe(("m".repeat(path_bytes), 10), (7, 3), &partitioning, &[]);
        let bytes = encode_manifest_list(FormatVersion::V2, &snapshot(), &vec![listed; count]).unwrap();
        decode_manifest_list(&bytes).map(|list| list.len()).map_err(|error| error.to_string())
    };
    assert_eq!(decode(16, (16 << 20) - 100), Ok(16));
    assert!(decode(17, (256 << 20) / 17).unwrap_err().contains("more than 256 MiB"));
    assert!(decode(1, 16 << 20).unwrap_err().contains("a record has more than 16 MiB"));
}
