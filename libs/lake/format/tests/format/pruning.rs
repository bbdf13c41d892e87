use std::cmp::Ordering;

use proptest::prelude::*;
use tarn_format::*;

use crate::{added, column, table};

/// How engines order values: floats by their total order, with the two zeros equal or not.
fn order(a: &Value, b: &Value, zeros_equal: bool) -> Ordering {
    match (a, b) {
        (Value::Double(a), Value::Double(b)) if zeros_equal && a == b => Ordering::Equal,
        (Value::Double(a), Value::Double(b)) => a.total_cmp(b),
        _ => a.compare(b).unwrap(),
    }
}

fn passes(row: Option<&Value>, test: &Test, zeros_equal: bool) -> bool {
    let Some(row) = row else { return *test == Test::IsNull };
    let to = |value| order(row, value, zeros_equal);
    match test {
        Test::IsNull => false,
        Test::NotNull => true,
        Test::IsNan => row.is_nan(),
        Test::Compare(Comparison::Less, value) => to(value).is_lt(),
        Test::Compare(Comparison::LessOrEqual, value) => to(value).is_le(),
        Test::Compare(Comparison::Greater, value) => to(value).is_gt(),
        Test::Compare(Comparison::GreaterOrEqual, value) => to(value).is_ge(),
        Test::In(values) => values.iter().any(|value| to(value).is_eq()),
        Test::NotIn(values) => values.iter().all(|value| to(value).is_ne()),
        Test::StartsWith(prefix) => matches!(row, Value::String(text) if text.starts_with(prefix)),
    }
}

fn tests_against(value: &Value) -> Vec<Test> {
    use Comparison::*;
    let mut tests =
        vec![Test::IsNull, Test::NotNull, Test::IsNan, Test::In(vec![value.clone()]), Test::NotIn(vec![value.clone()])];
    tests.extend(
        [Less, LessOrEqual, Greater, GreaterOrEqual].map(|comparison| Test::Compare(comparison, value.clone())),
    );
    if let Value::String(prefix) = value {
        tests.push(Test::StartsWith(prefix.clone()));
    }
    tests
}

fn file_of(rows: &[Option<&Value>], partition: Option<Value>) -> DataFile {
    let ordinary = || rows.iter().flatten().filter(|value| !value.is_nan());
    let (mode, by_order) = (MetricsMode::Truncate(2), |a: &&&Value, b: &&&Value| order(a, b, false));
    let metrics = ColumnMetrics {
        size_bytes: None,
        value_count: Some(rows.len() as i64),
        null_count: Some(rows.iter().filter(|row| row.is_none()).count() as i64),
        nan_count: Some(rows.iter().flatten().filter(|value| value.is_nan()).count() as i64),
        lower_bound: ordinary().min_by(by_order).and_then(|least| mode.lower_bound(least)),
        upper_bound: ordinary().max_by(by_order).and_then(|greatest| mode.upper_bound(greatest)),
    };
    DataFile {
        partition: vec![partition],
        record_count: rows.len() as i64,
        columns: [(1, metrics)].into(),
        ..DataFile::default()
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    #[test]
    fn no_manifest_or_file_with_a_matching_row_is_skipped((kind, transform, values) in column(5), has_null: bool) {
        let metadata = table(&kind, transform);
        let partitioning = Partitioning::new(&metadata, 0).unwrap();
        let rows: Vec<_> = values[1..].iter().map(Some).chain(has_null.then_some(None)).collect();
        let partition_of = |row: &Option<&Value>| row.and_then(|value| apply_transform(transform, &kind, value).unwrap());
        for test in values[..2].iter().flat_map(tests_against) {
            let filter = Filter::Field(1, test.clone());
            let pruner = Pruner::new(&filter, metadata.current_schema(), &partitioning);
            for row in rows.iter().filter(|row| passes(**row, &test, true) || passes(**row, &test, false)) {
                let together: Vec<_> = rows.iter().filter(|other| partition_of(other) == partition_of(row)).copied().collect();
                let entries = [added(file_of(&together, partition_of(row)))];
                prop_assert!(pruner.may_match_file(&entries[0].file), "{row:?} {test:?}");
                let manifest = ManifestFile::describe((String::new(), 1), (7, 3), &partitioning, &entries);
                prop_assert!(pruner.may_match_manifest(&manifest), "{row:?} {test:?}");
            }
        }
    }
}

#[test]
fn a_file_is_skipped_by_its_partition_alone_or_by_its_bounds_alone() {
    let metadata = table(&PrimitiveType::Long, Transform::Truncate(10));
    let partitioning = Partitioning::new(&metadata, 0).unwrap();
    let with_bounds = file_of(&[Some(&Value::Long(22)), Some(&Value::Long(25))], Some(Value::Long(20)));
    let without = DataFile { columns: Default::default(), ..with_bounds.clone() };
    // These bounds were written while the column was an int.
    let promoted = file_of(&[Some(&Value::Int(22)), Some(&Value::Int(25))], Some(Value::Long(20)));
    for (test, expected) in [
        (Test::Compare(Comparison::Less, Value::Long(20)), [false; 3]),
        (Test::Compare(Comparison::Greater, Value::Long(29)), [false; 3]),
        (Test::IsNull, [false; 3]),
        (Test::In(vec![Value::Long(21), Value::Long(26)]), [false, true, false]),
        (Test::In(vec![Value::Long(23)]), [true; 3]),
    ] {
        let filter = Filter::Field(1, test);
        let pruner = Pruner::new(&filter, metadata.current_schema(), &partitioning);
        assert_eq!([&with_bounds, &without, &promoted].map(|file| pruner.may_match_file(file)), expected, "{filter:?}");
    }
}
