//! However a file's bytes are shared out, each row is read once, from the file or from the cache.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use tarn_format::{FileTask, Filter, NestedField, Positions, PrimitiveType, Type, reserved};
use tarn_parquet::{Conversion, FileRead, Part, ReadCache, ScanPushdown, TableWriter};
use tarn_store::Storage;

const ROWS: i64 = 150_001;

fn word<'a>(id: i64) -> Option<&'a str> {
    [Some("ant"), Some("bee"), None][(id % 3) as usize]
}

/// One row group, in which each row's id is its position.
async fn write(folder: &std::path::Path) -> (FileRead, FileTask) {
    let column = |id, name, kind| Arc::new(NestedField::optional(id, name, Type::Primitive(kind)));
    let mut columns = vec![column(1, "id", PrimitiveType::Long), column(2, "word", PrimitiveType::String)];
    let metadata = Arc::new(crate::table_in(folder, columns.clone(), "full"));
    let mut writer = TableWriter::new(Storage::default(), &metadata, columns.clone(), usize::MAX).unwrap();
    let arrays: [ArrayRef; 2] =
        [Arc::new(Int64Array::from_iter_values(0..ROWS)), Arc::new(StringArray::from_iter((0..ROWS).map(word)))];
    writer.write(&writer.converter(Conversion::default())(&arrays).unwrap()).await.unwrap();
    let [file] = writer.finish().await.unwrap().try_into().unwrap();
    assert_eq!(file.split_offsets.len(), 1);
    columns.push(column(reserved::POSITION, "position", PrimitiveType::Long));
    let schema = metadata.current_schema().clone();
    let read = FileRead::new(Storage::default(), metadata, schema, columns, Filter::ALL).unwrap();
    (read, FileTask { file, sequence_number: 1, deletes: Vec::new() })
}

async fn ids(read: &FileRead, task: &FileTask, part: Part, cache: Option<Arc<ReadCache>>) -> Vec<i64> {
    let file = read.open_for(task, part, ScanPushdown { cache, ..ScanPushdown::default() }).await.unwrap();
    let mut all = Vec::new();
    for batch in file.batches.try_collect::<Vec<_>>().await.unwrap() {
        let ids = batch.column(0).as_primitive::<Int64Type>().values();
        assert_eq!(batch.column(0), batch.column(2));
        assert!(batch.column(1).as_string::<i32>().iter().eq(ids.iter().copied().map(word)));
        all.extend(ids);
    }
    all
}

#[test]
fn ranges_that_cover_a_file_give_each_live_row_once() {
    let (runtime, folder) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let (read, task) = runtime.block_on(write(folder.path()));
    let cuts = prop::collection::btree_set(0..task.file.size_bytes, 0..5);
    let batch_rows = prop::sample::select(vec![ReadCache::BATCH_ROWS, ReadCache::BATCH_ROWS, 5_000]);
    // The second read finds what the first has cached, though it is cut elsewhere.
    let reads = prop::collection::vec((cuts, batch_rows, 0..ROWS, prop::sample::select(vec![1, 60_000])), 2);
    let check = TestRunner::new(ProptestConfig::with_cases(16)).run(&reads, |reads| {
        let cache = Arc::new(ReadCache::new(64 << 20));
        for (cuts, batch_rows, first_deleted, count) in reads {
            let deleted = first_deleted..first_deleted + count;
            let skipped = Positions::from_iter(deleted.clone().map(i64::cast_unsigned));
            let edges = Vec::from_iter([i64::MIN].into_iter().chain(cuts).chain([i64::MAX]));
            let part = |ends: &[i64]| Part { bytes: ends[0]..ends[1], skipped: skipped.clone(), batch_rows };
            let found =
                edges.windows(2).flat_map(|ends| runtime.block_on(ids(&read, &task, part(ends), Some(cache.clone()))));
            prop_assert!(found.eq((0..ROWS).filter(|id| !deleted.contains(id))));
        }
        Ok(())
    });
    check.unwrap();

    let half = Part { bytes: 0..task.file.size_bytes / 2, skipped: Positions::new(), batch_rows: 5_000 };
    assert_eq!(runtime.block_on(ids(&read, &task, half, None)).len(), 81_920);
}

#[test]
fn a_read_of_a_few_rows_gives_just_those() {
    let (runtime, folder) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let (read, task) = runtime.block_on(write(folder.path()));
    let row = prop_oneof![0..ROWS, 0..70i64, 19_990..20_010i64, ROWS - 70..ROWS];
    let cases =
        (prop::collection::btree_set(row, 0..40), 0..task.file.size_bytes, prop::sample::select(vec![1, 5_000]));
    let check = TestRunner::new(ProptestConfig::with_cases(16)).run(&cases, |(wanted, cut, batch_rows)| {
        let skipped = Positions::from_iter((0..ROWS).filter(|id| !wanted.contains(id)).map(i64::cast_unsigned));
        let part = |bytes| Part { bytes, skipped: skipped.clone(), batch_rows };
        let found = [i64::MIN..cut, cut..i64::MAX].map(|bytes| runtime.block_on(ids(&read, &task, part(bytes), None)));
        prop_assert_eq!(found.concat(), Vec::from_iter(wanted));
        Ok(())
    });
    check.unwrap();
}
