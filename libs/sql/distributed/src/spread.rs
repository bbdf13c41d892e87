//! Makes the plan that several replicas share, and the worker that runs a part of it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse as TaskCount, DistributedExt, DistributedLeafExec,
    ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse, SessionStateBuilderExt, Worker, WorkerQueryContext,
};
use http::{HeaderMap, HeaderName, HeaderValue};
use tarn_algebra::{ExecutionScope, to_datafusion};
use tarn_operators::{Engine, Replica, ScanExec, divide, total_cost};
use tarn_parquet::Zone;

use crate::codec::Codec;
use crate::errors::{bug, pack_error};
use crate::function_errors::packing_errors;
use crate::job::Job;
use crate::peers::{Links, LiveWorkers, VERSION};
use crate::portable::check_portable;

const ZONE_HEADER: HeaderName = HeaderName::from_static("tarn-time-zone");
/// A scan of just the size at which a plan is spread is worth this many replicas.
const TASKS_AT_THRESHOLD: u64 = 4;

type Node = Arc<dyn ExecutionPlan>;

/// Spreads plans from this replica over all replicas.
pub(crate) struct DistributedPlanner {
    pub(crate) links: Links,
    pub(crate) worker: Worker,
    engine: Engine,
    codec: Codec,
}

impl DistributedPlanner {
    pub(crate) fn new(links: Links, engine: Engine, codec: Codec) -> Self {
        let parts = (links.clone(), engine.clone(), codec.clone());
        let start_task = move |WorkerQueryContext { mut builder, headers }| {
            let (links, engine, codec) = parts.clone();
            let replica = Replica { address: links.peers.address.clone(), pack_error };
            builder.config().get_or_insert_default().set_extension(Arc::new(replica));
            let builder = builder.with_distributed_user_codec(codec).with_distributed_channel_resolver(links);
            let zone = headers.get(ZONE_HEADER).and_then(|zone| zone.to_str().ok()).unwrap_or_default().parse::<Zone>();
            std::future::ready(
                zone.map_err(to_datafusion).and_then(|zone| packing_errors(engine.worker_state(builder, &zone)?)),
            )
        };
        Self { worker: Worker::from_session_builder(start_task).with_version(VERSION), links, engine, codec }
    }

    /// Whether a plan that was made for one replica is worth several.
    pub(crate) fn is_worth_it(&self, plan: &Node) -> bool {
        let mut bytes = 0u64;
        let _ = plan.apply(|node| {
            bytes = bytes.saturating_add(node.downcast_ref().map_or(0, scanned_bytes));
            Ok(TreeNodeRecursion::Continue)
        });
        bytes > self.links.peers.distribute_above
    }

    /// The plan for `workers`, and the state that it runs in. Fails for a plan that workers would not run as this replica
    /// does.
    pub(crate) async fn plan(
        &self,
        job: &Job<'_>,
        local: &SessionState,
        workers: LiveWorkers,
    ) -> Result<(Node, SessionState)> {
        let zone = &job.environment.zone;
        let task_bytes = (self.links.peers.distribute_above / TASKS_AT_THRESHOLD).max(1);
        let partitions = local.config().target_partitions().max(2);
        let mut session = local.clone();
        session.config_mut().options_mut().execution.target_partitions = partitions;
        let plan = job.plan(&session, ExecutionScope::Replicas, &|scan| widen(scan, task_bytes, partitions)).await?;
        let plan = job.written(plan, ExecutionScope::Replicas)?;
        let arrival = self.engine.worker_state(SessionStateBuilder::new().with_default_features(), zone)?;
        let (sent, codec) = (plan.clone(), self.codec.clone());
        job.environment.run_blocking(move |_| check_portable(&sent, &codec, &arrival)).await?;

        let headers = HeaderMap::from_iter([(ZONE_HEADER, HeaderValue::from_str(zone.name()).map_err(bug)?)]);
        let builder = SessionStateBuilder::new_from_existing(session)
            .with_query_planner(Arc::new(FixedPlanner(job.measured(plan))))
            .with_distributed_planner()
            .with_distributed_worker_resolver(workers)
            .with_distributed_channel_resolver(self.links.clone())
            .with_distributed_user_codec(self.codec.clone())
            .with_distributed_desired_task_count_handler(move |event: DesiredTaskCountEvent<'_>| {
                Some(Ok(task_count(event.plan.downcast_ref()?, task_bytes)))
            })
            .with_distributed_scale_up_leaf_node_handler(share_scan)
            .with_distributed_shuffle_batch_size(local.config().batch_size())?
            .with_distributed_passthrough_headers(headers)?;
        // This replica gets its own parts over its link too. The library's shortcut would bypass `KeepAlive`.
        let state = builder.build();
        let stages = state.query_planner().create_physical_plan(&LogicalPlan::default(), &state).await?;
        Ok((stages, state))
    }
}

fn scanned_bytes(scan: &ScanExec) -> u64 {
    total_cost(scan.parts().1.iter().flatten()).unsigned_abs()
}

/// The plan has no exchange above a scan with one partition, so that must stay whole.
fn task_count(scan: &ScanExec, task_bytes: u64) -> TaskCount {
    match scan.parts().1.len() {
        1 => TaskCount::maximum(1),
        _ => TaskCount::desired(scanned_bytes(scan).div_ceil(task_bytes).max(1) as usize),
    }
}

fn share_scan(event: ScaleUpLeafNodeEvent<'_>) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let (source, shares) = event.plan.downcast_ref::<ScanExec>().filter(|_| event.task_count > 1)?.parts();
    let tasks = divide(&shares.concat(), event.task_count).into_iter();
    let tasks = tasks.map(|splits| Arc::new(ScanExec::new(source.clone(), divide(&splits, shares.len()))) as Node);
    Some(
        DistributedLeafExec::try_new(event.plan.clone(), tasks)
            .map(|leaf| ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))),
    )
}

/// Gives a scan that is worth several replicas all partitions, so that the plan above it gets its exchanges.
fn widen(node: Node, task_bytes: u64, partitions: usize) -> Node {
    let large = node.downcast_ref::<ScanExec>().filter(|scan| scanned_bytes(scan) > task_bytes);
    match large.map(ScanExec::parts) {
        Some((source, shares)) => Arc::new(ScanExec::new(source.clone(), divide(&shares.concat(), partitions))),
        None => node,
    }
}

/// datafusion-distributed cuts a plan into stages only when a planner below it has just made that plan.
#[derive(Debug)]
struct FixedPlanner(Node);

#[async_trait]
impl QueryPlanner for FixedPlanner {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<Node> {
        Ok(self.0.clone())
    }
}
