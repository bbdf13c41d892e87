//! Writes the rows of a compaction, one file after another, and keeps track of which row goes where.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use tarn_error::Result;
use tarn_format::{DataFile, Partition, Positions, TableMetadata};
use tarn_store::Storage;

use crate::error::from_arrow;
use crate::file_writer::{FileWriter, Layout};
use crate::leaves::leaves;
use crate::{RowOrder, SortKeys, Zone, lineage_columns};

/// How much waits to be encoded at once.
const STEP_BYTES: usize = 16 << 20;

/// How the rows of a compacted file lie, which the end of its name tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// Those of each original file in their old order.
    Packed,
    /// In any order.
    Sorted,
}

impl Packing {
    /// The origins of a sorted file take four bytes of memory for each row, so it ends at this many.
    pub const MAX_SORTED_ROWS: u64 = 1 << 24;

    /// `None` for a file whose name is not that of a compacted one.
    pub fn of(path: &str) -> Option<Self> {
        let stem = path.strip_suffix(".parquet")?;
        [Self::Packed, Self::Sorted].into_iter().find(|packing| stem.ends_with(packing.suffix()))
    }

    fn suffix(self) -> &'static str {
        match self {
            Self::Packed => "-packed",
            Self::Sorted => "-sorted",
        }
    }
}

/// The numbers of a file's rows, by position.
#[derive(Debug)]
pub enum RowNumbers {
    /// They rise.
    Rising(Positions),
    /// They do not.
    Mixed(Vec<u64>),
}

impl RowNumbers {
    fn extend(&mut self, more: &[u64]) {
        match self {
            Self::Mixed(numbers) => numbers.extend(more),
            Self::Rising(numbers) if numbers.max().iter().chain(more).is_sorted_by(|a, b| a < b) => {
                // One by one, each would have the bitmap look for its greatest.
                for run in more.chunk_by(|a, b| a + 1 == *b) {
                    numbers.insert_range(run[0]..=run[run.len() - 1]);
                }
            }
            Self::Rising(numbers) => *self = Self::Mixed(numbers.iter().chain(more.iter().copied()).collect()),
        }
    }
}

/// The files that a compaction is to write.
pub struct PackTarget {
    /// Their partition spec.
    pub spec_id: i32,
    /// The partition of all rows, if that is known.
    pub partition: Option<Partition>,
    /// The size of each.
    pub file_bytes: usize,
    /// The order of the rows in a partition.
    pub order: RowOrder,
    /// [`Packing::Sorted`] if they are sorted now, or were before.
    pub packing: Packing,
}

/// Takes rows in the order of [`Self::sort_keys`], each with a number.
pub struct PackWriter {
    layout: Arc<Layout>,
    target: PackTarget,
    /// The end of each file's name.
    suffix: String,
    schema: SchemaRef,
    open: Option<Open>,
    finished: Vec<(DataFile, RowNumbers)>,
}

struct Open {
    file: FileWriter,
    numbers: RowNumbers,
    rows: u64,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
}

impl PackWriter {
    /// Prepares to write the table's columns and their lineage.
    pub fn new(storage: Storage, metadata: &TableMetadata, target: PackTarget) -> Result<Self> {
        let columns = [metadata.current_schema().as_struct().fields(), &lineage_columns(metadata)].concat();
        let mut layout = Layout::new(storage, metadata, columns, target.spec_id)?;
        layout.settings.target_file_bytes = target.file_bytes;
        let number = Arc::new(Field::new("$number", DataType::UInt64, false));
        let schema =
            Arc::new(Schema::new(Vec::from_iter(layout.arrow_schema.fields().iter().cloned().chain([number]))));
        let suffix = format!("-{}{}", metadata.uuid().simple(), target.packing.suffix());
        Ok(Self { layout: Arc::new(layout), target, suffix, schema, open: None, finished: Vec::new() })
    }

    /// The columns that it writes.
    pub fn columns(&self) -> &[tarn_format::NestedFieldRef] {
        self.layout.schema.as_struct().fields()
    }

    /// The schema of the batches that [`Self::write`] takes.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Makes such a batch from an array for each column, and the rows' numbers.
    pub fn converter(&self) -> impl Fn(&[ArrayRef], UInt64Array) -> Result<RecordBatch> + use<> {
        let (layout, schema) = (self.layout.clone(), self.schema.clone());
        move |arrays, numbers| {
            let stored = layout.convert(arrays, &Zone::default())?;
            RecordBatch::try_new(schema.clone(), [stored.columns(), &[Arc::new(numbers)]].concat()).map_err(from_arrow)
        }
    }

    /// What rows must be sorted by.
    pub fn sort_keys(&self) -> SortKeys {
        SortKeys::new(&self.layout, self.target.partition.is_none(), self.target.order.clone())
    }

    /// Takes rows, and returns the files that are complete.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<Vec<(DataFile, RowNumbers)>> {
        let row_bytes = crate::batch_bytes(batch).div_ceil(batch.num_rows().max(1));
        let step_bytes = STEP_BYTES.min(self.target.file_bytes / 8).min(self.layout.settings.row_group_bytes);
        let step_rows = (step_bytes / row_bytes.max(1)).max(1);
        for (partition, rows) in self.stretches(batch)? {
            if self.open.as_ref().is_some_and(|open| open.file.partition != partition) {
                self.close().await?;
            }
            for start in (0..rows.num_rows()).step_by(step_rows) {
                let mut open = match self.open.take() {
                    Some(open) => open,
                    None => Open::new(FileWriter::create(self.layout.clone(), partition.clone(), &self.suffix).await?),
                };
                open.push(rows.slice(start, step_rows.min(rows.num_rows() - start)), row_bytes);
                if open.waiting_bytes + row_bytes > step_bytes {
                    open.encode().await?;
                }
                let is_full = open.file.is_full()
                    || (self.target.packing == Packing::Sorted && open.rows >= Packing::MAX_SORTED_ROWS);
                self.open = Some(open);
                if is_full {
                    self.close().await?;
                }
            }
        }
        Ok(std::mem::take(&mut self.finished))
    }

    /// Completes the last file, if there is one.
    pub async fn finish(mut self) -> Result<Vec<(DataFile, RowNumbers)>> {
        self.close().await.map(|()| self.finished)
    }

    /// Cuts a batch wherever the partition changes.
    fn stretches(&self, batch: &RecordBatch) -> Result<Vec<(Partition, RecordBatch)>> {
        if let Some(partition) = &self.target.partition {
            return Ok(vec![(partition.clone(), batch.clone())]);
        }
        let leaves = leaves(self.columns(), batch.columns())?;
        let (mut stretches, mut partition) = (Vec::<(Partition, usize, usize)>::new(), Partition::new());
        for row in 0..batch.num_rows() {
            self.layout.partition_of(&leaves, row, &mut partition)?;
            match stretches.last_mut() {
                Some((last, _, length)) if *last == partition => *length += 1,
                _ => stretches.push((partition.clone(), row, 1)),
            }
        }
        Ok(stretches.into_iter().map(|(partition, start, length)| (partition, batch.slice(start, length))).collect())
    }

    async fn close(&mut self) -> Result<()> {
        if let Some(mut open) = self.open.take() {
            open.encode().await?;
            self.finished.push((open.file.finish().await?, open.numbers));
        }
        Ok(())
    }
}

impl Open {
    fn new(file: FileWriter) -> Self {
        Self { file, numbers: RowNumbers::Rising(Positions::new()), rows: 0, waiting: Vec::new(), waiting_bytes: 0 }
    }

    fn push(&mut self, mut rows: RecordBatch, row_bytes: usize) {
        let numbers = rows.remove_column(rows.num_columns() - 1);
        self.numbers.extend(numbers.as_primitive::<UInt64Type>().values());
        self.rows += rows.num_rows() as u64;
        self.waiting_bytes += rows.num_rows() * row_bytes;
        self.waiting.push(rows);
    }

    async fn encode(&mut self) -> Result<()> {
        self.waiting_bytes = 0;
        self.file.write(std::mem::take(&mut self.waiting)).await
    }
}
