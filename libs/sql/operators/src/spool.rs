//! Materializes a query's rows, in memory or on disk, so that several readers see the same rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::spill::SpillManager;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use crate::streamed;

/// Rows that can be read many times.
pub struct Spool(SpoolStorage);

enum SpoolStorage {
    Memory(Vec<RecordBatch>),
    Disk(SpillManager, Option<Arc<dyn SpillFile>>),
}

impl Spool {
    /// Takes all the batches. The batches stay in memory if `shares` such spools together would take a small part of
    /// the limit.
    pub async fn fill(mut batches: SendableRecordBatchStream, context: &TaskContext, shares: usize) -> Result<Self> {
        let room = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => limit / 16 / shares,
            _ => usize::MAX,
        };
        let (mut held, mut bytes) = (Vec::new(), 0);
        while bytes <= room {
            let Some(batch) = batches.try_next().await? else { return Ok(Self(SpoolStorage::Memory(held))) };
            bytes += batch.get_array_memory_size();
            held.push(batch);
        }
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let spills = SpillManager::new(context.runtime_env(), metrics, batches.schema());
        let (mut file, mut all) = (spills.create_in_progress_file("spool")?, stream::iter(held).map(Ok).chain(batches));
        while let Some(batch) = all.try_next().await? {
            file.append_batch(&batch)?;
        }
        Ok(Self(SpoolStorage::Disk(spills, file.finish()?)))
    }

    /// The batches, in their order.
    pub fn read(&self) -> BoxStream<'static, Result<RecordBatch>> {
        match &self.0 {
            SpoolStorage::Memory(batches) => stream::iter(batches.clone()).map(Ok).boxed(),
            SpoolStorage::Disk(spills, file) => {
                stream::iter(file.clone().map(|file| spills.read_spill_as_stream(file, None))).try_flatten().boxed()
            }
        }
    }
}

/// A table of all the batches.
pub async fn spool(batches: SendableRecordBatchStream, context: Arc<TaskContext>) -> Result<Arc<dyn TableProvider>> {
    let schema = batches.schema();
    match Spool::fill(batches, &context, 1).await? {
        // Such a table tells a join how many rows it has.
        Spool(SpoolStorage::Memory(batches)) => Ok(Arc::new(MemTable::try_new(schema, vec![batches])?)),
        on_disk => streamed(schema, move |_| on_disk.read()),
    }
}
