//! A table whose rows are produced only when a query runs.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::stream::BoxStream;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A table with the batches that `start` gives each time that it is scanned.
pub fn streamed(
    schema: SchemaRef,
    start: impl Fn(Arc<TaskContext>) -> Batches + Send + Sync + 'static,
) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(StreamingTable::try_new(schema.clone(), vec![Arc::new(Streamed(schema, start))])?))
}

pub(crate) struct Streamed<F>(pub(crate) SchemaRef, pub(crate) F);

impl<F> fmt::Debug for Streamed<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Streamed")
    }
}

impl<F: Fn(Arc<TaskContext>) -> Batches + Send + Sync> PartitionStream for Streamed<F> {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), self.1(context)))
    }
}
