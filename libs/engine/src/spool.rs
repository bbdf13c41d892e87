//! Keeps a query's rows, so that several others see the same ones.

use std::sync::Arc;

use datafusion::catalog::{MemTable, TableProvider};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::spill::SpillManager;
use futures::{StreamExt, TryStreamExt, stream};

use crate::streamed;

/// A table of all the batches. It is in memory while it takes a small share of the limit, and else on disk.
pub async fn spool(
    mut batches: SendableRecordBatchStream,
    context: Arc<TaskContext>,
) -> Result<Arc<dyn TableProvider>> {
    let room =
        if let MemoryLimit::Finite(limit) = context.memory_pool().memory_limit() { limit / 16 } else { usize::MAX };
    let (schema, mut held, mut bytes) = (batches.schema(), Vec::new(), 0);
    while bytes <= room {
        let Some(batch) = batches.try_next().await? else {
            return Ok(Arc::new(MemTable::try_new(schema, vec![held])?));
        };
        bytes += batch.get_array_memory_size();
        held.push(batch);
    }
    let spills =
        SpillManager::new(context.runtime_env(), SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0), schema.clone());
    let (mut file, mut all) = (spills.create_in_progress_file("spool")?, stream::iter(held).map(Ok).chain(batches));
    while let Some(batch) = all.try_next().await? {
        file.append_batch(&batch)?;
    }
    let file = file.finish()?;
    streamed(schema, move |_| {
        stream::iter(file.clone().map(|file| spills.read_spill_as_stream(file, None))).try_flatten().boxed()
    })
}
