//! Writes a stream of rows as data files.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use tarn_data::TableWriter;
use tarn_format::DataFile;
use tarn_table::Table;

use crate::external;

/// Writes `rows` to new files of `table`, which still have to be committed.
///
/// `sources` has, for each column of the table, the position in `rows` that fills it, or none for NULL.
pub async fn write_rows(
    table: &Table,
    sources: &[Option<usize>],
    mut rows: SendableRecordBatchStream,
) -> Result<Vec<DataFile>> {
    let mut writer = TableWriter::new(table.storage().clone(), table.metadata()).map_err(external)?;
    // An empty batch goes first, so that types that do not fit are refused even if no row comes.
    let mut next = Some(RecordBatch::new_empty(rows.schema()));
    while let Some(batch) = next {
        let nulls: ArrayRef = Arc::new(NullArray::new(batch.num_rows()));
        let columns: Vec<_> =
            sources.iter().map(|source| source.map_or(&nulls, |at| batch.column(at)).clone()).collect();
        writer.write(&columns).await.map_err(external)?;
        next = rows.try_next().await?;
    }
    writer.finish().await.map_err(external)
}
