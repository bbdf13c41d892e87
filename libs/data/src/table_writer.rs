//! Spreads rows over partitions and files.
//!
//! An open Parquet writer is costly, so a partition's rows wait in memory until there are enough of
//! them or the input ends. Rows in any order then still give one file for each small partition.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use futures::{StreamExt, TryStreamExt};
use tarn_format::{DataFile, Partition, TableMetadata, apply_transform};
use tarn_store::Storage;

use crate::file_writer::{FileWriter, Layout};
use crate::leaves::leaves;
use crate::{Result, assign, value_at};

/// A partition with this much waiting gets a file.
const WAITING_BYTES: usize = 8 << 20;
/// Above this, in waiting rows and open row groups, the largest partition is written out.
const MAX_MEMORY_BYTES: usize = 512 << 20;
const MAX_OPEN_FILES: usize = 64;
const CONCURRENT_FINISHES: usize = 8;
/// How often a file's size is looked at.
const ROWS_PER_STEP: usize = 1024;

/// Writes rows as new data files of a table. No snapshot holds the files until they are committed.
pub struct TableWriter {
    layout: Arc<Layout>,
    partitions: Vec<PartitionWriter>,
    positions: HashMap<Partition, usize>,
}

struct PartitionWriter {
    layout: Arc<Layout>,
    partition: Partition,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    open: Option<Box<FileWriter>>,
    finished: Vec<DataFile>,
}

impl TableWriter {
    /// Prepares to write with the table's current schema, spec and properties.
    pub fn new(storage: Storage, metadata: &TableMetadata) -> Result<Self> {
        Ok(Self {
            layout: Arc::new(Layout::new(storage, metadata)?),
            partitions: Vec::new(),
            positions: HashMap::new(),
        })
    }

    /// Takes rows: one array for each column of the table, of any type that [`assign`] converts.
    pub async fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let fields = self.layout.schema.as_struct().fields();
        let columns = columns.iter().zip(fields).map(|(array, field)| assign(array, field));
        let batch = RecordBatch::try_new(self.layout.arrow_schema.clone(), columns.collect::<Result<_>>()?)?;
        for (position, rows) in self.route(&batch)? {
            // Taking copies the rows, so that what waits does not keep a larger batch alive.
            let rows = take_record_batch(&batch, &UInt32Array::from(rows))?;
            let partition = &mut self.partitions[position];
            partition.waiting_bytes += rows.get_array_memory_size();
            partition.waiting.push(rows);
            if partition.waiting_bytes >= WAITING_BYTES {
                partition.encode().await?;
                self.close_surplus(position).await?;
            }
        }
        self.limit_memory().await
    }

    /// Completes all files.
    pub async fn finish(self) -> Result<Vec<DataFile>> {
        let finishes = futures::stream::iter(self.partitions).map(|mut partition| async move {
            partition.encode().await?;
            partition.close().await?;
            Ok(partition.finished)
        });
        finishes.buffered(CONCURRENT_FINISHES).try_concat().await
    }

    /// The rows of each partition that the batch touches.
    fn route(&mut self, batch: &RecordBatch) -> Result<Vec<(usize, Vec<u32>)>> {
        let layout = self.layout.clone();
        let leaves = leaves(layout.schema.as_struct().fields(), batch.columns())?;
        let sources: Vec<_> =
            layout.partitioning.columns.iter().map(|column| (column, leaves.get(&column.source_id))).collect();
        let mut rows = std::collections::BTreeMap::<_, Vec<_>>::new();
        let mut partition = Partition::new();
        for (row, number) in (0..batch.num_rows()).zip(0u32..) {
            partition.clear();
            for (column, source) in &sources {
                let value = source.and_then(|source| value_at(source, row));
                let value = value.map(|value| apply_transform(column.transform, &column.source_type, &value));
                partition.push(value.transpose()?.flatten());
            }
            rows.entry(self.position(&partition)).or_default().push(number);
        }
        Ok(rows.into_iter().collect())
    }

    fn position(&mut self, partition: &Partition) -> usize {
        if let Some(position) = self.positions.get(partition) {
            return *position;
        }
        self.positions.insert(partition.clone(), self.partitions.len());
        self.partitions.push(PartitionWriter {
            layout: self.layout.clone(),
            partition: partition.clone(),
            waiting: Vec::new(),
            waiting_bytes: 0,
            open: None,
            finished: Vec::new(),
        });
        self.partitions.len() - 1
    }

    async fn limit_memory(&mut self) -> Result<()> {
        let mut total: usize = self.partitions.iter().map(PartitionWriter::memory).sum();
        while total > MAX_MEMORY_BYTES
            && let Some((position, largest)) = self.partitions.iter_mut().enumerate().max_by_key(|(_, p)| p.memory())
        {
            total = total.saturating_sub(largest.memory().max(1));
            largest.encode().await?;
            if let Some(file) = &mut largest.open {
                file.end_row_group().await?;
            }
            self.close_surplus(position).await?;
        }
        Ok(())
    }

    /// Keeps the number of open files down, at the cost of the oldest partition other than `busy`.
    async fn close_surplus(&mut self, busy: usize) -> Result<()> {
        let is_open =
            |(position, partition): &(usize, &mut PartitionWriter)| *position != busy && partition.open.is_some();
        let mut others: Vec<_> = self.partitions.iter_mut().enumerate().filter(is_open).collect();
        if others.len() >= MAX_OPEN_FILES {
            others[0].1.encode().await?;
            others[0].1.close().await?;
        }
        Ok(())
    }
}

impl PartitionWriter {
    fn memory(&self) -> usize {
        self.waiting_bytes + self.open.as_ref().map_or(0, |file| file.memory())
    }

    async fn encode(&mut self) -> Result<()> {
        self.waiting_bytes = 0;
        for batch in std::mem::take(&mut self.waiting) {
            for start in (0..batch.num_rows()).step_by(ROWS_PER_STEP) {
                let mut file = match self.open.take() {
                    Some(file) => file,
                    None => Box::new(FileWriter::create(self.layout.clone(), self.partition.clone()).await?),
                };
                file.write(&batch.slice(start, ROWS_PER_STEP.min(batch.num_rows() - start))).await?;
                if file.is_full() {
                    self.finished.push(file.finish().await?);
                } else {
                    self.open = Some(file);
                }
            }
        }
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        if let Some(file) = self.open.take() {
            self.finished.push(file.finish().await?);
        }
        Ok(())
    }
}
