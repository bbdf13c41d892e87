//! Writes and reads the rows of `default.t`.

use std::sync::Arc;

use arrow::array::{AsArray, Int32Array, RecordBatch};
use arrow::datatypes::Int32Type;
use futures::TryStreamExt;
use tarn_error::Result;
use tarn_format::{DataFile, FileContent, Filter};
use tarn_history::{Hash, Ref};
use tarn_parquet::{FileRead, TableWriter};
use tarn_table::{Intent, RowChange};
use tarn_writer::Action;

use crate::{Fixture, change};

impl Fixture {
    /// Stores a file of rows or of equality deletes, and returns the change that adds it.
    pub(crate) async fn stage(&self, branch: &str, content: FileContent, ids: &[i32]) -> RowChange {
        let table = self.load(branch).await;
        let columns = table.metadata().current_schema().as_struct().fields().to_vec();
        let mut writer = TableWriter::new(table.storage().clone(), table.metadata(), columns, usize::MAX).unwrap();
        let batch = RecordBatch::try_new(writer.schema().clone(), vec![Arc::new(Int32Array::from(ids.to_vec()))]);
        writer.write(&batch.unwrap()).await.unwrap();
        let (intent, equality_ids) =
            if content == FileContent::Data { (Intent::Append, Vec::new()) } else { (Intent::Delete, vec![1]) };
        let added = vec![DataFile { content, equality_ids, ..writer.finish().await.unwrap().remove(0) }];
        RowChange { intent, added, ..RowChange::default() }
    }

    pub(crate) async fn send(&self, read: &Ref, rows: RowChange) -> Result<Hash> {
        self.client(0)
            .commit(read, String::new(), vec![change("default.t", Action::WriteRows(rows))])
            .await
            .into_result()
    }

    pub(crate) async fn write(&self, branch: &str, content: FileContent, ids: &[i32]) {
        self.send(&self.history.refs().get(branch).await.unwrap(), self.stage(branch, content, ids).await)
            .await
            .unwrap();
    }

    pub(crate) async fn ids(&self, branch: &str) -> Vec<i32> {
        let (table, mut ids) = (self.load(branch).await, Vec::new());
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
        ids
    }
}
