//! Notices rows that are too large for the batches of a plan.
//!
//! A sort, a join or an exchange fills each of its batches with as many rows as the plan's batch size says. With rows
//! of 300 kB that is 2.4 GB. The rows are measured on their way in, and the plan is stopped in time to run again with
//! smaller batches.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{AsArray, RecordBatch};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::unnest::UnnestExec;
use futures::StreamExt;
use futures::stream::BoxStream;
use tarn_algebra::to_datafusion;
use tarn_error::{Detail, Error, ErrorKind};
use tarn_parquet::{BATCH_BYTES, batch_bytes, may_be_large, row_bytes};

use super::{Node, windows};
use crate::{GroupTop, RecursionExec, Relay, Step};

/// A batch should take no more than the memory limit divided by this number, since a merge of spills holds many
/// batches.
const BATCHES_PER_LIMIT: usize = 32;
const MIN_BATCH_BYTES: usize = 4 << 20;
/// An operator that repeats a row may fill a batch with it. Such a batch is rare, so it may exceed the budget by this
/// factor.
const REPEAT_TOLERANCE: usize = 8;
/// A plan that cannot run again goes on until a batch would have this much.
const MAX_GATHERED_BYTES: usize = 12 * BATCH_BYTES;

/// Whether a plan has handed on its first rows, after which it cannot run again. Clones share the flag.
#[derive(Clone, Default)]
pub struct FirstRows(Arc<AtomicBool>);

impl FirstRows {
    /// Records that the plan has handed on its first rows.
    pub fn have_left(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Counts the rows that have more than their share of a batch.
pub(crate) struct WideRows {
    batch_rows: usize,
    /// What a batch should hold.
    budget: usize,
    count: usize,
    bytes: usize,
    widest: usize,
}

impl WideRows {
    pub(crate) fn new(context: &TaskContext, batch_rows: usize) -> Self {
        let budget = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => (limit / BATCHES_PER_LIMIT).clamp(MIN_BATCH_BYTES, BATCH_BYTES),
            _ => BATCH_BYTES,
        };
        Self { batch_rows, budget, count: 0, bytes: 0, widest: 0 }
    }

    pub(crate) fn add(&mut self, batch: &RecordBatch) {
        for bytes in row_bytes(batch.columns()).into_iter().filter(|bytes| *bytes > self.budget / self.batch_rows) {
            (self.count, self.bytes, self.widest) = (self.count + 1, self.bytes + bytes, self.widest.max(bytes));
        }
    }

    /// Whether a batch would be too large if the wide rows came together in it.
    pub(crate) fn would_overflow(&self) -> bool {
        self.batch_rows > 1 && self.bytes / self.count.max(1) * self.count.min(self.batch_rows) > 2 * self.budget
    }

    fn would_overflow_if_repeated(&self) -> bool {
        self.batch_rows > 1 && self.widest * self.batch_rows > REPEAT_TOLERANCE * self.budget
    }
}

fn too_large() -> DataFusionError {
    let message = "the statement met rows that are too large for its batches after it had begun to answer; select the large \
        values in a statement of their own";
    to_datafusion(Error::new(ErrorKind::Exhausted, message).with_detail(Detail::BatchTooLarge))
}

/// A plan on a worker may not gain nodes, so there each scan checks its own batches.
pub(crate) fn check_for_worker(batch: RecordBatch, batch_rows: usize) -> Result<RecordBatch> {
    let is_too_large = batch_bytes(&batch) > BATCH_BYTES / 4
        && batch_rows > 1
        && row_bytes(batch.columns()).iter().sum::<usize>() / batch.num_rows().max(1) * batch_rows > 4 * BATCH_BYTES;
    if is_too_large { Err(too_large()) } else { Ok(batch) }
}

/// `unnest` gives all items of one list in one batch, each beside a copy of the row's first `columns`. The others are
/// lists.
fn check_unnested(batch: &RecordBatch, columns: usize) -> Result<()> {
    let (repeated, lists) = batch.columns().split_at(columns);
    for list in lists.iter().filter_map(|list| list.as_list_opt::<i32>()) {
        let mut rows = list.offsets().lengths().zip(row_bytes(repeated));
        if rows.any(|(items, bytes)| items.saturating_mul(bytes) > MAX_GATHERED_BYTES) {
            let message = format!(
                "unnest would repeat the values of one row to more than {} MiB; join the large values on afterwards",
                MAX_GATHERED_BYTES >> 20
            );
            return Err(to_datafusion(Error::new(ErrorKind::Exhausted, message)));
        }
    }
    Ok(())
}

/// Measures the inputs of `node`, if it gathers rows and they may be large.
pub(super) fn guard_inputs(node: Node, first_rows: &FirstRows) -> Result<Node> {
    let is_join = node.children().len() == 2 && !node.is::<UnionExec>() && !node.is::<RecursionExec>();
    let groups = node.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
        node.schema().fields().iter().any(|field| may_be_large(field.data_type())) && !aggregate.group_expr().is_empty()
    });
    let repeats_rows = is_join || node.is::<UnnestExec>() || windows::gives_large_values(&node);
    if !(repeats_rows
        || groups
        || node.is::<SortExec>()
        || node.is::<RepartitionExec>()
        || node.is::<Relay<GroupTop>>())
    {
        return Ok(node);
    }
    // The list that is taken apart is not repeated.
    let skipped = node.downcast_ref::<UnnestExec>().map_or(0, |unnest| unnest.list_column_indices().len());
    let measured = |input: &Node| {
        let columns = input.schema().fields().len() - skipped;
        match input.schema().fields()[..columns].iter().any(|field| may_be_large(field.data_type())) {
            true => Relay::over(input.clone(), Measure { columns, repeats_rows, first_rows: first_rows.clone() }),
            false => input.clone(),
        }
    };
    let inputs = node.children().into_iter().map(measured).collect();
    replace_children_if_necessary(node, inputs)
}

#[derive(Clone)]
struct Measure {
    /// How many of the first columns count.
    columns: usize,
    repeats_rows: bool,
    first_rows: FirstRows,
}

/// The bytes of the latest rows, as many as fill a batch.
#[derive(Default)]
struct RecentRowSizes {
    /// The rows and bytes of each batch that they came in.
    batches: VecDeque<(usize, usize)>,
    rows: usize,
    bytes: usize,
}

impl RecentRowSizes {
    fn add(&mut self, rows: usize, bytes: usize, batch_rows: usize) {
        while self.rows + rows > batch_rows
            && let Some((old_rows, old_bytes)) = self.batches.pop_front()
        {
            (self.rows, self.bytes) = (self.rows - old_rows, self.bytes - old_bytes);
        }
        self.batches.push_back((rows, bytes));
        (self.rows, self.bytes) = (self.rows + rows, self.bytes + bytes);
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}

impl Step for Measure {
    const NAME: &'static str = "MeasureRowsExec";

    fn run(
        &self,
        input: &Node,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (Self { columns, repeats_rows, first_rows }, batch_rows) =
            (self.clone(), context.session_config().batch_size());
        let (mut wide, mut latest, measured) =
            (WideRows::new(&context, batch_rows), RecentRowSizes::default(), Vec::from_iter(0..columns));
        let check = move |batch: Result<RecordBatch>| {
            let (batch, wide_bytes_before) = (batch?, wide.bytes);
            check_unnested(&batch, columns)?;
            wide.add(&batch.project(&measured)?);
            latest.add(batch.num_rows(), wide.bytes - wide_bytes_before, batch_rows);
            let is_too_large = match first_rows.0.load(Ordering::Relaxed) {
                false => wide.would_overflow() || (repeats_rows && wide.would_overflow_if_repeated()),
                true => latest.batches.len() > 1 && latest.bytes > MAX_GATHERED_BYTES,
            };
            if is_too_large { Err(too_large()) } else { Ok(batch) }
        };
        Ok(input.execute(partition, context)?.map(check).boxed())
    }
}
