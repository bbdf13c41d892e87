//! Computes an aggregate once if a query has it several times, as one that names a subquery twice does.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::future::{BoxFuture, Shared};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt};
use tarn_operators::{Relay, Spool, Step};

use crate::marks::Mark;
use crate::{Node, is_same_scan};

/// One of several plans that give the same rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct Repeat {
    id: usize,
    is_whole: bool,
}

impl Repeat {
    /// For a copy that a join has handed its keys to. It may lack the rows that the join has no use for.
    pub(crate) fn cut(self) -> Self {
        Self { is_whole: false, ..self }
    }
}

impl fmt::Display for Repeat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: id={}", Self::NAME, self.id)
    }
}

impl Step for Repeat {
    const NAME: &'static str = "Repeat";
}

impl Mark for Repeat {}

/// An aggregate that gives the same rows each time it runs.
struct Candidate {
    plan: LogicalPlan,
    scans: Vec<TableScan>,
}

impl Candidate {
    fn new(plan: &LogicalPlan) -> Result<Option<Self>> {
        if !matches!(plan, LogicalPlan::Aggregate(_)) {
            return Ok(None);
        }
        let may_vary = |expr: &Expr| {
            Ok(expr.is_volatile_node() || matches!(expr, Expr::ScalarSubquery(_) | Expr::OuterReferenceColumn(..)))
        };
        let mut scans = Vec::new();
        let walked = plan.apply(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                scans.push(scan.clone());
            }
            node.apply_expressions(|expr| {
                Ok(if expr.exists(may_vary)? { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
            })
        })?;
        Ok((walked != TreeNodeRecursion::Stop).then(|| Self { plan: plan.clone(), scans }))
    }

    fn is_same(&self, other: &Self) -> bool {
        self.scans.iter().zip(&other.scans).all(|(a, b)| is_same_scan(a, b)) && self.plan == other.plan
    }
}

/// Marks the outermost aggregates that a plan has more than once.
pub(crate) fn mark(plan: LogicalPlan) -> Result<LogicalPlan> {
    let (mut candidates, mut is_recursive) = (Vec::new(), false);
    plan.apply_with_subqueries(|node| {
        is_recursive |= matches!(node, LogicalPlan::RecursiveQuery(_));
        candidates.extend(Candidate::new(node)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    // Part of a recursive query runs again and again, each time on other rows.
    if is_recursive || candidates.len() < 2 {
        return Ok(plan);
    }
    let marked = plan.transform_down_with_subqueries(|node| {
        let Some(own) = Candidate::new(&node)? else { return Ok(Transformed::no(node)) };
        let mut copies = candidates.iter().enumerate().filter(|(_, other)| own.is_same(other));
        Ok(match copies.next().zip(copies.next()) {
            Some(((id, _), _)) => {
                Transformed::new(Repeat { id, is_whole: true }.over(node), true, TreeNodeRecursion::Jump)
            }
            None => Transformed::no(node),
        })
    });
    Ok(marked?.data)
}

/// Lets all copies read the rows of one that is whole. If none is, each has little to do, and does it alone.
pub(crate) fn share(plan: Node, _: &ConfigOptions) -> Result<Node> {
    let mut copies = Vec::new();
    plan.apply(|node| {
        copies.extend(node.downcast_ref::<Relay<Repeat>>().map(|copy| (copy.step, copy.input.clone())));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut shared = Vec::<(Node, Reuse)>::new();
    for (Repeat { id, .. }, whole) in copies.iter().filter(|(repeat, _)| repeat.is_whole) {
        let alike = copies.iter().filter(|(other, copy)| other.id == *id && can_stand_for(whole, copy));
        if alike.count() > 1 && shared.iter().all(|(_, reuse)| reuse.id != *id) {
            shared.push((whole.clone(), Reuse { id: *id, partitions: Arc::default() }));
        }
    }
    let replaced = plan.transform_up(|node| {
        let Some(copy) = node.downcast_ref::<Relay<Repeat>>() else { return Ok(Transformed::no(node)) };
        let found = shared.iter().find(|(whole, reuse)| reuse.id == copy.step.id && can_stand_for(whole, &copy.input));
        Ok(Transformed::yes(match found {
            Some((whole, reuse)) => Relay::over(whole.clone(), reuse.clone()),
            None => copy.input.clone(),
        }))
    });
    Ok(replaced?.data)
}

/// The nodes above a copy count on how its rows are shared out and ordered.
fn can_stand_for(whole: &Node, copy: &Node) -> bool {
    let (ours, theirs) = (whole.output_partitioning(), copy.output_partitioning());
    let is_shared_alike = ours == theirs || (ours.partition_count(), theirs.partition_count()) == (1, 1);
    is_shared_alike && whole.output_ordering() == copy.output_ordering()
}

/// Whichever reader asks first computes the rows, and any other carries on if that one loses interest.
type Filling = Shared<BoxFuture<'static, Result<Arc<Spool>, Arc<DataFusionError>>>>;

/// Gives rows that other nodes with the same id give too. Only the input of the first to start runs.
#[derive(Clone)]
struct Reuse {
    id: usize,
    partitions: Arc<OnceLock<Vec<Filling>>>,
}

impl fmt::Display for Reuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: id={}", Self::NAME, self.id)
    }
}

impl Step for Reuse {
    const NAME: &'static str = "ComputeOnceExec";

    fn run(
        &self,
        input: &Node,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let count = input.output_partitioning().partition_count();
        let filling = |partition| {
            let (input, context) = (input.clone(), context.clone());
            let filled = async move { Spool::fill(input.execute(partition, context.clone())?, &context, count).await };
            filled.map_ok(Arc::new).map_err(Arc::new).boxed().shared()
        };
        let filled = self.partitions.get_or_init(|| (0..count).map(filling).collect())[partition].clone();
        Ok(filled.map_ok(|spool| spool.read()).map_err(DataFusionError::Shared).try_flatten_stream().boxed())
    }
}
