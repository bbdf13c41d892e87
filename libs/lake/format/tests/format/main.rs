//! The format against the spec's vectors, the `iceberg` crate and naive models.

mod manifests;
mod predicates;
mod pruning;
mod refusals;
mod transforms;

use proptest::prelude::*;
use tarn_format::*;

/// Metadata of a table with one column, `1 v`, partitioned by a transform of it.
fn table(kind: &PrimitiveType, transform: Transform) -> TableMetadata {
    let column = NestedField::optional(1, "1 v", Type::Primitive(kind.clone()));
    let schema = Schema::builder().with_fields([column.into()]).build().unwrap();
    let spec = UnboundPartitionSpec::builder().add_partition_field(1, "1 v.part", transform).unwrap().build();
    let (order, location) = (SortOrder::unsorted_order(), "/t".to_owned());
    let builder = TableMetadataBuilder::new(schema, spec, order, location, FormatVersion::V2, Default::default());
    builder.unwrap().build().unwrap().metadata
}

/// A type, a transform that applies to it, and some of its values. Values lie close together or at
/// an edge, so that filters often touch bounds.
fn column(count: usize) -> impl Strategy<Value = (PrimitiveType, Transform, Vec<Value>)> {
    use {PrimitiveType as P, Transform::*};
    let ints = || prop_oneof![-40..40, i32::MIN..i32::MIN + 12, i32::MAX - 12..=i32::MAX];
    let longs = prop_oneof![ints().prop_map(i64::from), i64::MIN..i64::MIN + 12].prop_map(Value::Long);
    let micros = (-50..50i64, -1..=1i64).prop_map(|(hours, off)| Value::Long(hours * 3_600_000_000 + off));
    let doubles = prop::sample::select(vec![f64::NAN, -f64::NAN, 0.0, -0.0, 1.5, -2.0, f64::INFINITY]);
    let bytes = prop::collection::vec(prop::sample::select(vec![0u8, 1, 255]), 0..5);
    let kinds: [(_, &[_], _); 8] = [
        (P::Int, &[Bucket(3), Truncate(10)], ints().prop_map(Value::Int).boxed()),
        (P::Long, &[Bucket(3), Truncate(7)], longs.boxed()),
        (P::Date, &[Year, Month, Day, Bucket(2)], (-400..400).prop_map(Value::Int).boxed()),
        (P::Timestamptz, &[Year, Month, Day, Hour], micros.boxed()),
        (
            P::Decimal { precision: 9, scale: 2 },
            &[Bucket(3), Truncate(50)],
            (-300..300i128).prop_map(Value::Decimal).boxed(),
        ),
        (P::Double, &[], doubles.prop_map(Value::Double).boxed()),
        (P::String, &[Bucket(3), Truncate(2)], "[ab\u{d7ff}\u{10ffff}]{0,4}".prop_map(Value::String).boxed()),
        (P::Binary, &[Bucket(3), Truncate(1)], bytes.prop_map(Value::Bytes).boxed()),
    ];
    prop::strategy::Union::new(kinds.map(|(kind, transforms, values)| {
        (
            Just(kind),
            prop::sample::select([transforms, &[Identity, Void]].concat()),
            prop::collection::vec(values, count),
        )
    }))
}

fn added(file: DataFile) -> ManifestEntry {
    ManifestEntry {
        status: EntryStatus::Added,
        snapshot_id: 7,
        sequence_number: 3,
        file_sequence_number: Some(3),
        file,
    }
}
