//! Merges with deletes by value, which other engines write and Tarn's SQL does not.

use std::sync::Arc;

use arrow::array::{AsArray, Int32Array, RecordBatch};
use arrow::datatypes::Int32Type;
use futures::TryStreamExt;
use tarn_data::{FileRead, TableWriter};
use tarn_format::{DataFile, FileContent, Filter};
use tarn_history::{Behaviors, MAIN, RefKind};
use tarn_rpc::{Action, MergeRequest};
use tarn_table::{Intent, RowChange};

use crate::{Fixture, change};

impl Fixture {
    async fn write(&self, branch: &str, content: FileContent, ids: &[i32]) {
        let table = self.load(branch).await;
        let columns = table.metadata().current_schema().as_struct().fields().to_vec();
        let mut writer = TableWriter::new(table.storage().clone(), table.metadata(), columns, usize::MAX).unwrap();
        writer
            .write(
                &RecordBatch::try_new(writer.schema().clone(), vec![Arc::new(Int32Array::from(ids.to_vec()))]).unwrap(),
            )
            .await
            .unwrap();
        let (intent, equality_ids) =
            if content == FileContent::Data { (Intent::Append, Vec::new()) } else { (Intent::Delete, vec![1]) };
        let added = vec![DataFile { content, equality_ids, ..writer.finish().await.unwrap().remove(0) }];
        let change = change("default.t", Action::WriteRows(RowChange { intent, added, ..RowChange::default() }));
        self.client(0)
            .commit(&self.history.refs().get(branch).await.unwrap(), String::new(), vec![change])
            .await
            .unwrap();
    }

    /// The ids that the target has afterwards.
    async fn merge(&self, source: &str, target: &str) -> Result<Vec<i32>, String> {
        let refs = self.history.refs();
        let (source, read) = (refs.get(source).await.unwrap().hash, refs.get(target).await.unwrap());
        let merge = MergeRequest {
            source,
            target: read,
            message: String::new(),
            behaviors: Behaviors::default(),
            dry_run: false,
        };
        self.client(0).merge(merge).await.map_err(|error| error.to_string())?;

        let (table, mut ids) = (self.load(target).await, Vec::new());
        let columns = table.metadata().current_schema().as_struct().fields().to_vec();
        let read = FileRead::of_columns(table.storage(), table.metadata(), columns).unwrap();
        for task in table.current().plan_scan(&Filter::ALL).await.unwrap().files {
            let mut batches =
                read.clone().rows_at(&task, &tarn_table::all_positions(task.file.record_count)).await.unwrap();
            while let Some(batch) = batches.try_next().await.unwrap() {
                ids.extend(batch.column(0).as_primitive::<Int32Type>().values());
            }
        }
        ids.sort_unstable();
        Ok(ids)
    }
}

#[tokio::test]
async fn equality_deletes_merge_unless_they_match_new_rows_of_the_other_side() {
    let lake = Fixture::new().await;
    lake.commit(vec![lake.table().0]).await.unwrap();
    lake.write(MAIN, FileContent::Data, &[1, 2, 3]).await;
    for name in ["deletes", "apart", "matching"] {
        lake.client(0).create_ref(name, RefKind::Branch, lake.main().await.hash).await.unwrap();
    }
    // The second 2 is newer than the delete, and must survive it on both branches.
    lake.write("deletes", FileContent::EqualityDeletes, &[2, 7]).await;
    lake.write("deletes", FileContent::Data, &[2]).await;
    lake.write(MAIN, FileContent::Data, &[4]).await;
    lake.write("apart", FileContent::Data, &[5]).await;
    lake.write("matching", FileContent::Data, &[7]).await;

    assert!(lake.merge("deletes", "matching").await.unwrap_err().contains("equality deletes of the source"));
    assert!(lake.merge("matching", "deletes").await.unwrap_err().contains("equality deletes of the target"));
    assert_eq!(lake.merge("deletes", MAIN).await, Ok(vec![1, 2, 3, 4]));
    assert_eq!(lake.merge("apart", "deletes").await, Ok(vec![1, 2, 3, 5]));
}
