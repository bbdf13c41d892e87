//! Hands the keys that a hash join has read to the scans of its other side, which then skip files, row groups and rows.
//!
//! A scan never waits for keys. Instead the other side starts only when the join asks for its first row.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tarn_algebra::Environment;
use tarn_operators::{ForgetExec, KeyFilter, KeySet, KeySlot, RecursionExec, Relay, ScanExec, Step};

use super::Node;
use super::repeats::Repeat;

/// A join with more keys than this hands none to its scans.
const MAX_KEYS: usize = 1 << 23;

type Batches = BoxStream<'static, Result<RecordBatch>>;
type Key = Arc<dyn PhysicalExpr>;

pub(crate) fn add(plan: Node, environment: &Environment) -> Result<Node> {
    // Part of such a plan runs again and again, each time with other keys.
    if plan.exists(|node| Ok(node.is::<RecursionExec>()))? {
        return Ok(plan);
    }
    let added = plan.transform_up(|node| {
        environment.check()?;
        let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| needs_match(join)[1]) else {
            return Ok(Transformed::no(node));
        };
        let (mut left, mut right) = (join.left().clone(), join.right().clone());
        for (key, other) in join.on() {
            let (kind, slot) = (key.data_type(&left.schema())?, KeySlot::default());
            // The key is computed once more here, so it must give the same again.
            if let Some(column) = position(other).filter(|_| KeySet::takes(&kind) && !is_volatile(key))
                && let Some(filtered) = push(&right, KeyFilter { column, slot: slot.clone(), is_optional: true })?
            {
                (left, right) = (collecting(left, (key.clone(), kind), slot)?, filtered);
            }
        }
        if Arc::ptr_eq(&right, join.right()) {
            return Ok(Transformed::no(node));
        }
        replace_children_if_necessary(node, vec![left, Relay::over(right, LazyStart)]).map(Transformed::yes)
    });
    Ok(added?.data)
}

/// Collects below an exchange, since there all keys have passed by the time that any thread of the join has its own.
fn collecting(input: Node, (key, kind): (Key, DataType), slot: KeySlot) -> Result<Node> {
    if let Some(exchange) = input.downcast_ref::<RepartitionExec>() {
        let below = collecting(exchange.input().clone(), (key, kind), slot)?;
        return replace_children_if_necessary(input, vec![below]);
    }
    let partitions = input.output_partitioning().partition_count();
    let state = Arc::new(Mutex::new(Collected { keys: Some(Vec::new()), partitions, memory: None }));
    Ok(Relay::over(input, Collect { key, kind, slot, state }))
}

/// For each side, whether its rows can be dropped unless the other has their key.
fn needs_match(join: &HashJoinExec) -> [bool; 2] {
    match join.join_type {
        _ if join.null_aware || join.null_equality == NullEquality::NullEqualsNull => [false, false],
        JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi => [true, true],
        JoinType::Left | JoinType::LeftAnti | JoinType::LeftMark => [false, true],
        JoinType::Right | JoinType::RightAnti | JoinType::RightMark => [true, false],
        JoinType::Full => [false, false],
    }
}

pub(super) fn position(expr: &Key) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// A plan that may lack the rows in which `column` has none of the keys, and has all others. `None` if no scan can
/// help.
#[recursive::recursive]
fn push(node: &Node, mut keys: KeyFilter) -> Result<Option<Node>> {
    if let Some(scan) = node.downcast_ref::<ScanExec>() {
        return Ok(Some(Arc::new(scan.with_keys(keys))));
    }
    if let Some(Relay { step, input, .. }) = node.downcast_ref::<Relay<Repeat>>() {
        // Another copy may give its rows in this one's place, unless the keys have to be applied.
        let cut = keys.is_optional.then(|| step.cut());
        return Ok(push(input, keys)?.map(|input| cut.into_iter().fold(input, Relay::over)));
    }
    // A group must have all its rows or none. The join would drop it anyway, but a wrong sum could be divided by first.
    keys.is_optional &= !node.is::<AggregateExec>();
    let (mut children, mut is_pushed) = (Vec::from_iter(node.children().into_iter().cloned()), false);
    for (child, column) in sources(node, keys.column) {
        match push(&children[child], KeyFilter { column, ..keys.clone() })? {
            Some(filtered) => (children[child], is_pushed) = (filtered, true),
            None if node.is::<UnionExec>() && !keys.is_optional => return Ok(None),
            None => {}
        }
    }
    is_pushed.then(|| replace_children_if_necessary(node.clone(), children)).transpose()
}

/// The children, each with a column of its own, whose rows bear only on those rows of `node` that have the same value.
pub(super) fn sources(node: &Node, column: usize) -> Vec<(usize, usize)> {
    // Under a limit, one row less lets another in.
    if node.fetch().is_some() {
        return Vec::new();
    }
    let only = if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        return join_sources(join, column);
    } else if node.is::<UnionExec>() {
        return (0..node.children().len()).map(|child| (child, column)).collect();
    } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        position(&projection.expr()[column].expr)
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        Some(filter.projection().as_ref().map_or(column, |picked| picked[column]))
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let is_plain = !aggregate.group_expr().has_grouping_set() && aggregate.limit_options().is_none();
        aggregate.group_expr().expr().get(column).filter(|_| is_plain).and_then(|(key, _)| position(key))
    } else {
        // Fewer keys in a `Collect` only let its scans leave out rows that would have met the missing ones.
        let hands_on = node.is::<RepartitionExec>()
            || node.is::<CoalescePartitionsExec>()
            || node.is::<ForgetExec>()
            || node.is::<Relay<Collect>>()
            || node.is::<Relay<LazyStart>>();
        hands_on.then_some(column)
    };
    Vec::from_iter(only.map(|column| (0, column)))
}

fn join_sources(join: &HashJoinExec, column: usize) -> Vec<(usize, usize)> {
    let column = join.projection.as_ref().map_or(column, |picked| picked[column]);
    let left_width = join.left().schema().fields().len();
    // A side that is padded with NULLs is left alone, and so is the column that marks a match.
    let (side, column) = match join.join_type {
        _ if join.null_aware => return Vec::new(),
        JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark
            if column < left_width =>
        {
            (0, column)
        }
        JoinType::Inner | JoinType::Right if column >= left_width => (1, column - left_width),
        JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark
            if column < join.right().schema().fields().len() =>
        {
            (1, column)
        }
        _ => return Vec::new(),
    };
    // If the column is a key, its partners have the same value. The right side has the left's keys already.
    let partner = join
        .on()
        .iter()
        .find(|(_, right)| side == 1 && needs_match(join) == [true, true] && position(right) == Some(column));
    [(side, column)].into_iter().chain(partner.and_then(|(left, _)| Some((0, position(left)?)))).collect()
}

/// Starts its input when the first batch is asked for.
#[derive(Clone)]
struct LazyStart;

impl fmt::Display for LazyStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}

impl Step for LazyStart {
    const NAME: &'static str = "AfterJoinKeysExec";

    fn run(&self, input: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let input = input.clone();
        Ok(stream::once(async move { input.execute(partition, context) }).try_flatten().boxed())
    }
}

/// Fills a slot with the keys of all rows that pass, once every partition has ended.
#[derive(Clone)]
struct Collect {
    key: Key,
    kind: DataType,
    slot: KeySlot,
    state: Arc<Mutex<Collected>>,
}

struct Collected {
    /// The keys so far, or `None` once there are too many.
    keys: Option<Vec<i64>>,
    /// How many partitions have not ended.
    partitions: usize,
    memory: Option<MemoryReservation>,
}

impl Collect {
    /// `None` is the end of a partition.
    fn take(&self, batch: Option<&RecordBatch>, context: &TaskContext) -> Result<()> {
        let array = batch.map(|batch| self.key.evaluate(batch)?.into_array(batch.num_rows())).transpose()?;
        let state = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(mut keys) = state.keys.take() else { return Ok(()) };
        let memory =
            state.memory.take().unwrap_or_else(|| MemoryConsumer::new(Self::NAME).register(context.memory_pool()));
        match array {
            Some(array) => KeySet::gather(&mut keys, &array),
            None => state.partitions -= 1,
        }
        if state.partitions == 0 {
            if let Some(set) = KeySet::new(self.kind.clone(), keys, |bytes| memory.try_resize(bytes).is_ok()) {
                self.slot.get_or_init(|| Some(Arc::new(set)));
                state.memory = Some(memory);
            }
        } else if keys.len() <= MAX_KEYS && memory.try_resize(keys.capacity() * size_of::<i64>()).is_ok() {
            (state.keys, state.memory) = (Some(keys), Some(memory));
        }
        Ok(())
    }
}

impl fmt::Display for Collect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", Self::NAME, self.key)
    }
}

impl Step for Collect {
    const NAME: &'static str = "JoinKeysExec";

    fn run(&self, input: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let start = (input.execute(partition, context.clone())?, self.clone(), context);
        // After an error there is no end, so the keys of some rows are never taken for all.
        let batches = stream::try_unfold(start, async |(mut input, collect, context)| {
            let batch = input.try_next().await?;
            collect.take(batch.as_ref(), &context)?;
            Ok(batch.map(|batch| (batch, (input, collect, context))))
        });
        Ok(batches.boxed())
    }
}
