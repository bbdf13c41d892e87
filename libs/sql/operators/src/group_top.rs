//! A top-N for each group: drops rows early, below a window of which only the first few rows of each partition are
//! wanted.
//!
//! ```text
//! SELECT * FROM events QUALIFY row_number() OVER (PARTITION BY user ORDER BY ts DESC) = 1
//! ```
//!
//! Each thread keeps the best rows of each user that it has seen, so the sort and the window get about as many rows as
//! there are users. The sort and the window still do all their work. So this node may hand on more rows than it must,
//! and does that when memory is short or when too few rows drop out. The node never spills.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{SortOptions, interleave_record_batch};
use arrow::row::{Row, RowConverter, Rows, SortField};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::Step;

/// The held batches are compacted once only one row in this many is still among the best.
const ROWS_PER_BEST: usize = 4;
/// Up to this many batches are held without compaction.
const MIN_BATCHES: usize = 16;
/// If more than three quarters of this many rows are among the best, the remaining rows pass unfiltered.
const TRIAL_ROWS: usize = 2 << 20;

/// Gives at least the first `rows` rows of each group, in no order.
#[derive(Clone)]
pub struct GroupTop {
    /// The positions of the columns that make a group.
    pub keys: Vec<usize>,
    /// The positions of the columns that order a group's rows.
    pub order: Vec<(usize, SortOptions)>,
    /// How many rows of each group are wanted.
    pub rows: usize,
}

impl GroupTop {
    /// The most rows that may be wanted of each group. Each group has room for all its rows from the start, so they
    /// must be few.
    pub const MAX_ROWS: usize = 32;
}

impl fmt::Display for GroupTop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: rows={}", Self::NAME, self.rows)
    }
}

impl Step for GroupTop {
    const NAME: &'static str = "GroupTopExec";

    fn run(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (schema, batch_rows) = (input.schema(), context.session_config().batch_size());
        let field =
            |(at, options): &(usize, _)| SortField::new_with_options(schema.field(*at).data_type().clone(), *options);
        let top_n = TopNFilter {
            step: self.clone(),
            groups: new_group_values(Arc::new(schema.project(&self.keys)?), &GroupOrdering::None)?,
            converter: RowConverter::new(self.order.iter().map(field).collect())?,
            memory: MemoryConsumer::new(Self::NAME).with_can_spill(true).register(context.memory_pool()),
            input: Some(input.execute(partition, context)?),
            held: CandidateBatches::default(),
            best: Vec::new(),
            leaving: Vec::new(),
            seen_rows: 0,
            best_rows: 0,
            batch_rows,
            has_given_up: false,
        };
        Ok(stream::try_unfold(top_n, async |mut top_n| Ok(top_n.next().await?.map(|batch| (batch, top_n)))).boxed())
    }
}

/// Where a row is among the held batches.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RowPosition {
    batch: u32,
    row: u32,
}

const VACANT: RowPosition = RowPosition { batch: u32::MAX, row: 0 };

/// The batches that may have one of the best rows.
#[derive(Default)]
struct CandidateBatches {
    batches: Vec<RecordBatch>,
    /// For each batch, its rows' sort keys as bytes that compare in the wanted order.
    orders: Vec<Rows>,
    rows: usize,
    bytes: usize,
}

impl CandidateBatches {
    fn order(&self, place: RowPosition) -> Row<'_> {
        self.orders[place.batch as usize].row(place.row as usize)
    }

    fn gather(&self, places: &[RowPosition]) -> Result<RecordBatch> {
        let indices = Vec::from_iter(places.iter().map(|place| (place.batch as usize, place.row as usize)));
        Ok(interleave_record_batch(&Vec::from_iter(&self.batches), &indices)?)
    }
}

/// The work of one thread.
struct TopNFilter {
    step: GroupTop,
    /// The input, or `None` once it has ended.
    input: Option<SendableRecordBatchStream>,
    groups: Box<dyn GroupValues>,
    converter: RowConverter,
    memory: MemoryReservation,
    held: CandidateBatches,
    /// For each group in turn, the places of its best rows from the first to the last, and then vacant ones.
    best: Vec<RowPosition>,
    /// The rows that are being handed on.
    leaving: Vec<RowPosition>,
    /// How many rows have come since rows last left, and how many of them are among the best.
    seen_rows: usize,
    best_rows: usize,
    batch_rows: usize,
    has_given_up: bool,
}

impl TopNFilter {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.leaving.is_empty() {
            let Some(input) = &mut self.input else { return Ok(None) };
            match input.try_next().await? {
                Some(batch) if self.has_given_up => return Ok(Some(batch)),
                Some(batch) => self.add(batch)?,
                None => {
                    self.input = None;
                    self.let_all_leave();
                }
            }
        }
        let places = self.leaving.split_off(self.leaving.len().saturating_sub(self.batch_rows));
        let batch = self.held.gather(&places)?;
        if self.leaving.is_empty() {
            self.held = CandidateBatches::default();
            self.memory.free();
        }
        Ok(Some(batch))
    }

    fn add(&mut self, batch: RecordBatch) -> Result<()> {
        let (wanted, number, mut groups) = (self.step.rows, self.held.batches.len() as u32, Vec::new());
        self.groups.intern(batch.project(&self.step.keys)?.columns(), &mut groups)?;
        self.best.resize(self.groups.len() * wanted, VACANT);
        self.seen_rows += batch.num_rows();
        self.hold(batch)?;
        for (group, row) in groups.into_iter().zip(0..) {
            let (best, place) = (&mut self.best[group * wanted..][..wanted], RowPosition { batch: number, row });
            let order = self.held.order(place);
            let stays_ahead = |other: &RowPosition| *other != VACANT && self.held.order(*other) <= order;
            if !stays_ahead(&best[wanted - 1]) {
                let at = best[..wanted - 1].partition_point(stays_ahead);
                self.best_rows += usize::from(best[wanted - 1] == VACANT);
                best.copy_within(at..wanted - 1, at + 1);
                best[at] = place;
            }
        }
        let is_sparse = self.held.rows > ROWS_PER_BEST * self.best_rows && self.held.batches.len() > MIN_BATCHES;
        if is_sparse && self.reserve(self.held.bytes / ROWS_PER_BEST) {
            self.compact()?;
        }
        let is_short = !self.reserve(0);
        self.has_given_up = (is_short || self.seen_rows >= TRIAL_ROWS) && self.best_rows > self.seen_rows / 4 * 3;
        if is_short || self.has_given_up {
            self.let_all_leave();
        }
        Ok(())
    }

    fn hold(&mut self, batch: RecordBatch) -> Result<()> {
        let order = self
            .converter
            .convert_columns(&Vec::from_iter(self.step.order.iter().map(|(at, _)| batch.column(*at).clone())))?;
        self.held.rows += batch.num_rows();
        self.held.bytes += tarn_parquet::batch_bytes(&batch) + order.size();
        self.held.batches.push(batch);
        self.held.orders.push(order);
        Ok(())
    }

    /// Whether the pool grants all that is held, and `more`.
    fn reserve(&self, more: usize) -> bool {
        self.memory
            .try_resize(self.held.bytes + self.groups.size() + self.best.capacity() * size_of::<RowPosition>() + more)
            .is_ok()
    }

    /// Copies the best rows to new batches, and lets the old ones go.
    fn compact(&mut self) -> Result<()> {
        let (old, places) = (
            std::mem::take(&mut self.held),
            Vec::from_iter(self.best.iter().copied().filter(|place| *place != VACANT)),
        );
        for chunk in places.chunks(self.batch_rows) {
            self.hold(old.gather(chunk)?)?;
        }
        for (count, place) in self.best.iter_mut().filter(|place| **place != VACANT).enumerate() {
            *place = RowPosition { batch: (count / self.batch_rows) as u32, row: (count % self.batch_rows) as u32 };
        }
        Ok(())
    }

    fn let_all_leave(&mut self) {
        self.leaving = std::mem::take(&mut self.best);
        self.leaving.retain(|place| *place != VACANT);
        self.groups.clear_shrink(0);
        (self.seen_rows, self.best_rows) = (0, 0);
    }
}
