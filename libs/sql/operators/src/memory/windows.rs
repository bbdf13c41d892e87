//! Makes DataFusion's windows reserve the memory that they hold.
//!
//! One kind of operator takes in all its rows before it gives any, although it needs only one partition of the window
//! at a time. That operator gets its rows in chunks of whole partitions instead. The other kind streams, and holds the
//! rows that frames still need.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat_batches, partition};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{ColumnarValue, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, SlidingAggregateWindowExpr, WindowExpr};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tarn_parquet::{may_be_large, row_bytes};

use super::Node;
use super::collecting::is_collecting;
use crate::{Relay, Step};

/// A chunk ends with the first partition that takes it beyond this.
const CHUNK_BYTES: usize = 2 << 20;
/// The rows are held as they came, and once more in one piece.
const COPIES: usize = 2;
/// Each result is first a value of its own, in a list that grows by doubling.
const BYTES_PER_RESULT: usize = 2 * size_of::<ScalarValue>();

type Batches = BoxStream<'static, Result<RecordBatch>>;
type Calls = Vec<Arc<dyn WindowExpr>>;

pub(super) fn guard(node: Node) -> Result<Node> {
    if let Some(window) = node.downcast_ref::<WindowAggExec>() {
        return Ok(Relay::over(node.clone(), InChunks(window.window_expr().to_vec())));
    }
    let Some(window) = node.downcast_ref::<BoundedWindowAggExec>() else { return Ok(node) };
    if window.window_expr().iter().any(|call| values_per_result(call.as_ref(), usize::MAX) > 1) {
        return Ok(Relay::over(node.clone(), InChunks(window.window_expr().to_vec())));
    }
    let preceding =
        window.window_expr().iter().map(|call| rows_within(call.as_ref(), &call.get_window_frame().start_bound));
    let held = (0..node.output_partitioning().partition_count()).map(|_| Mutex::default()).collect();
    let entering = Count { held, preceding: preceding.flatten().max().unwrap_or(0), is_leaving: false };
    let input = Relay::over(window.input().clone(), entering.clone());
    Ok(Relay::over(replace_children_if_necessary(node, vec![input])?, Count { is_leaving: true, ..entering }))
}

/// Whether the node is a streaming window with a result that may be large, such as one row's text beside each other
/// row.
pub(super) fn gives_large_values(node: &Node) -> bool {
    let calls = node.downcast_ref().map_or(&[][..], BoundedWindowAggExec::window_expr);
    calls.iter().any(|call| has_large_result(call.as_ref()))
}

fn has_large_result(call: &dyn WindowExpr) -> bool {
    call.field().is_ok_and(|field| may_be_large(field.data_type()))
}

/// How many rows lie between the current one and a bound of the call's frame, if the frame says.
fn rows_within(call: &dyn WindowExpr, bound: &WindowFrameBound) -> Option<usize> {
    match bound {
        _ if call.get_window_frame().units != WindowFrameUnits::Rows => None,
        WindowFrameBound::CurrentRow => Some(0),
        WindowFrameBound::Preceding(rows) | WindowFrameBound::Following(rows) => match rows {
            ScalarValue::UInt64(rows) => rows.and_then(|rows| rows.try_into().ok()),
            _ => None,
        },
    }
}

/// How many values one result of a call may hold, in a partition of `rows` rows.
fn values_per_result(call: &dyn WindowExpr, rows: usize) -> usize {
    let plain = call.as_any().downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    let aggregate = plain.or(call.as_any().downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr));
    let frame = call.get_window_frame();
    match rows_within(call, &frame.start_bound).zip(rows_within(call, &frame.end_bound)) {
        _ if aggregate.is_none_or(|aggregate| !is_collecting(aggregate.fun().name())) => 0,
        Some((before, after)) => before.saturating_add(after).saturating_add(1).min(rows),
        None => rows,
    }
}

fn reservation(partition: usize, context: &TaskContext) -> MemoryReservation {
    MemoryConsumer::new(format!("Window[{partition}]")).register(context.memory_pool())
}

fn bytes_of(arrays: &[ArrayRef]) -> usize {
    row_bytes(arrays).iter().sum()
}

/// Runs the window below it once for each chunk of that window's input.
#[derive(Clone)]
struct InChunks(Calls);

struct Chunker {
    calls: Calls,
    input: stream::Fuse<SendableRecordBatchStream>,
    /// The start of the next chunk.
    rest: Option<RecordBatch>,
    reservation: MemoryReservation,
}

impl Chunker {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (mut chunk, mut bytes) = (Vec::<RecordBatch>::new(), 0);
        self.reservation.free();
        while let Some(mut batch) = self.next_batch().await? {
            let last = chunk.last().filter(|_| bytes > CHUNK_BYTES).map(|last| last.slice(last.num_rows() - 1, 1));
            let end =
                last.map(|last| self.partitions(&concat_batches(&batch.schema(), [&last, &batch])?)).transpose()?;
            // The first partition has the chunk's last row.
            if let Some(rows) = end.map(|partitions| partitions[0].len() - 1).filter(|rows| *rows < batch.num_rows()) {
                self.rest = Some(batch.slice(rows, batch.num_rows() - rows));
                batch = batch.slice(0, rows);
            }
            let own_bytes = bytes_of(batch.columns());
            self.reservation.try_grow(COPIES * own_bytes + BYTES_PER_RESULT * batch.num_rows())?;
            bytes += own_bytes;
            chunk.extend((batch.num_rows() > 0).then_some(batch));
            if self.rest.is_some() {
                break;
            }
        }
        let Some(first) = chunk.first() else { return Ok(None) };
        let chunk = concat_batches(&first.schema(), &chunk)?;
        self.reservation.try_grow(self.result_bytes(&chunk)?.saturating_mul(COPIES).min(isize::MAX as usize / 2))?;
        Ok(Some(chunk))
    }

    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if self.rest.is_some() { Ok(self.rest.take()) } else { self.input.try_next().await }
    }

    /// The rows of each of the window's partitions.
    fn partitions(&self, batch: &RecordBatch) -> Result<Vec<std::ops::Range<usize>>> {
        let keys = self.calls[0].partition_by().iter().map(|key| key.evaluate(batch)?.into_array(batch.num_rows()));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        Ok(if keys.is_empty() { std::iter::once(0..batch.num_rows()).collect() } else { partition(&keys)?.ranges() })
    }

    /// What the large results may take: those that collect values, and those that repeat one.
    fn result_bytes(&self, chunk: &RecordBatch) -> Result<usize> {
        let mut bytes = 0usize;
        for call in self.calls.iter().filter(|call| has_large_result(call.as_ref())) {
            // A separator counts once for each row, like the value beside it.
            let arguments = call.expressions().into_iter().map(|own| own.evaluate(chunk));
            let (mut values, mut constant) = (vec![0; chunk.num_rows()], 0);
            for argument in arguments {
                match argument? {
                    ColumnarValue::Scalar(value) => constant += bytes_of(&[value.to_array()?]),
                    ColumnarValue::Array(array) => {
                        values.iter_mut().zip(row_bytes(&[array])).for_each(|(sum, own)| *sum += own)
                    }
                }
            }
            values.iter_mut().for_each(|sum| *sum += constant);
            for rows in self.partitions(chunk)? {
                let own = match values_per_result(call.as_ref(), rows.len()) {
                    0 => values.get(rows.clone()).into_iter().flatten().max().map_or(0, |widest| widest * rows.len()),
                    copies => values[rows].iter().sum::<usize>().saturating_mul(copies),
                };
                bytes = bytes.saturating_add(own);
            }
        }
        Ok(bytes)
    }
}

impl fmt::Display for InChunks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}

impl Step for InChunks {
    const NAME: &'static str = "WindowChunksExec";

    fn run(&self, window: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let input = window.children()[0].execute(partition, context.clone())?.fuse();
        let chunker =
            Chunker { calls: self.0.clone(), input, rest: None, reservation: reservation(partition, &context) };
        let chunks =
            stream::try_unfold(chunker, async |mut chunker| Ok(chunker.next().await?.map(|chunk| (chunk, chunker))));
        let window = window.clone();
        let compute = move |chunk: Result<RecordBatch>| {
            let input = Relay::over(window.children()[0].clone(), Chunk(chunk?));
            replace_children_if_necessary(window.clone(), vec![input])?.execute(partition, context.clone())
        };
        Ok(chunks.map(compute).try_flatten().boxed())
    }
}

/// Gives one chunk in the place of a window's input, and claims the same order.
#[derive(Clone)]
struct Chunk(RecordBatch);

impl fmt::Display for Chunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}

impl Step for Chunk {
    const NAME: &'static str = "ChunkExec";

    fn run(&self, _: &Node, _: usize, _: Arc<TaskContext>) -> Result<Batches> {
        Ok(stream::iter([Ok(self.0.clone())]).boxed())
    }
}

/// Counts the rows that enter a streaming window, or those that leave it.
#[derive(Clone)]
struct Count {
    /// The rows that are held for each of the plan's partitions, while that partition runs.
    held: Arc<[Mutex<Option<BufferedRows>>]>,
    /// How many preceding rows the window may still hold after it has given them.
    preceding: usize,
    is_leaving: bool,
}

struct BufferedRows {
    entered: usize,
    left: usize,
    entered_bytes: usize,
    reservation: MemoryReservation,
}

impl Count {
    fn note(&self, partition: usize, batch: &RecordBatch) -> Result<()> {
        let mut held = self.held[partition].lock().unwrap_or_else(PoisonError::into_inner);
        let Some(held) = held.as_mut() else { return Ok(()) };
        match self.is_leaving {
            true => held.left += batch.num_rows(),
            false => {
                (held.entered, held.entered_bytes) =
                    (held.entered + batch.num_rows(), held.entered_bytes + bytes_of(batch.columns()))
            }
        }
        let rows = held.entered.saturating_sub(held.left.saturating_sub(self.preceding));
        held.reservation.try_resize(COPIES * rows * held.entered_bytes.div_ceil(held.entered.max(1)))
    }

    fn set(&self, partition: usize, held: Option<BufferedRows>) {
        *self.held[partition].lock().unwrap_or_else(PoisonError::into_inner) = held;
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}

impl Step for Count {
    const NAME: &'static str = "WindowMemoryExec";

    fn run(&self, input: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        if self.is_leaving {
            self.set(
                partition,
                Some(BufferedRows {
                    entered: 0,
                    left: 0,
                    entered_bytes: 0,
                    reservation: reservation(partition, &context),
                }),
            );
        }
        let count = self.clone();
        let noted =
            move |batch: Result<RecordBatch>| batch.and_then(|batch| count.note(partition, &batch).map(|()| batch));
        Ok(input.execute(partition, context)?.map(noted).boxed())
    }
}
