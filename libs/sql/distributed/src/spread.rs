//! Makes the plan that several replicas share, and the worker that runs a part of it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse as TaskCount, DistributedExt, DistributedLeafExec,
    ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse, SessionStateBuilderExt, Worker, WorkerQueryContext,
};
use http::{HeaderMap, HeaderName, HeaderValue};
use tarn_operators::{Replica, ScanExec, divide, to_datafusion, total_cost};
use tarn_optimizer::{CostPlanner, Reach};
use tarn_parquet::Zone;
use tarn_planner::Planner;

use crate::Destination;
use crate::codec::Codec;
use crate::errors::{bug, pack_error};
use crate::peers::{Crew, Links, VERSION, url};
use crate::portable::check_portable;

const ZONE_HEADER: HeaderName = HeaderName::from_static("tarn-time-zone");
/// A scan of just the size at which a plan is spread is worth this many replicas.
const TASKS_AT_THRESHOLD: u64 = 4;

type Node = Arc<dyn ExecutionPlan>;

/// This replica as one of several.
pub(crate) struct Spreader {
    pub(crate) links: Links,
    pub(crate) worker: Worker,
    planner: Planner,
    codec: Codec,
}

impl Spreader {
    pub(crate) fn new(links: Links, planner: Planner, codec: Codec) -> Self {
        let parts = (links.clone(), planner.clone(), codec.clone());
        let start_task = move |WorkerQueryContext { mut builder, headers }| {
            let (links, planner, codec) = parts.clone();
            let replica = Replica { address: links.peers.address.clone(), pack_error };
            builder.config().get_or_insert_default().set_extension(Arc::new(replica));
            let builder = builder.with_distributed_user_codec(codec).with_distributed_channel_resolver(links);
            let zone = headers.get(ZONE_HEADER).and_then(|zone| zone.to_str().ok()).unwrap_or_default().parse::<Zone>();
            std::future::ready(zone.map_err(to_datafusion).and_then(|zone| planner.worker_state(builder, &zone)))
        };
        Self { worker: Worker::from_session_builder(start_task).with_version(VERSION), links, planner, codec }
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

    /// The state that plans for `crew`. Planning in it fails for what workers would not run as this replica does.
    pub(crate) fn state(
        &self,
        local: &SessionState,
        crew: Crew,
        destination: Option<&Destination>,
    ) -> Result<SessionState> {
        let zone = zone_of(local)?;
        let task_bytes = (self.links.peers.distribute_above / TASKS_AT_THRESHOLD).max(1);
        let mut config = local.config().clone().with_target_partitions(local.config().target_partitions().max(2));
        // These filters share memory with the node that fills them.
        config.options_mut().set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false")?;
        let widen: Arc<dyn PhysicalOptimizerRule + Send + Sync> = Arc::new(Widen { task_bytes });
        let arrival = self.planner.worker_state(SessionStateBuilder::new().with_default_features(), &zone)?;
        let headers = HeaderMap::from_iter([(ZONE_HEADER, HeaderValue::from_str(zone.name()).map_err(bug)?)]);
        let mut builder = SessionStateBuilder::new_from_existing(local.clone())
            .with_config(config)
            .with_physical_optimizer_rules([widen].into_iter().chain(tarn_optimizer::rules(Reach::Replicas)).collect())
            .with_query_planner(Arc::new(Portable {
                destination: destination.cloned(),
                zone,
                codec: self.codec.clone(),
                arrival,
            }))
            .with_distributed_planner()
            .with_distributed_worker_resolver(crew)
            .with_distributed_channel_resolver(self.links.clone())
            .with_distributed_user_codec(self.codec.clone())
            .with_distributed_desired_task_count_handler(move |event: DesiredTaskCountEvent<'_>| {
                Some(Ok(task_count(event.plan.downcast_ref()?, task_bytes)))
            })
            .with_distributed_scale_up_leaf_node_handler(share_scan)
            .with_distributed_shuffle_batch_size(local.config().batch_size())?
            .with_distributed_passthrough_headers(headers)?;
        if let Some(own) = url(&self.links.peers.address) {
            builder = builder.with_distributed_local_worker_context(self.worker.to_local_worker_context(own));
        }
        Ok(builder.build())
    }
}

pub(crate) fn zone_of(state: &SessionState) -> Result<Zone> {
    state.config_options().execution.time_zone.as_deref().unwrap_or_default().parse().map_err(to_datafusion)
}

fn scanned_bytes(scan: &ScanExec) -> u64 {
    total_cost(scan.parts().1.iter().flatten()).unsigned_abs()
}

/// DataFusion has planned no exchange above a scan with one partition, so that must stay whole.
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

/// Gives each scan that is worth several replicas all partitions, before DataFusion plans the exchanges.
#[derive(Debug)]
struct Widen {
    task_bytes: u64,
}

impl PhysicalOptimizerRule for Widen {
    fn optimize(&self, plan: Node, config: &ConfigOptions) -> Result<Node> {
        let widen = |node: Node| {
            let large = node.downcast_ref::<ScanExec>().filter(|scan| scanned_bytes(scan) > self.task_bytes);
            let Some((source, shares)) = large.map(ScanExec::parts) else { return Ok(Transformed::no(node)) };
            let shares = divide(&shares.concat(), config.execution.target_partitions);
            Ok(Transformed::yes(Arc::new(ScanExec::new(source.clone(), shares)) as Node))
        };
        Ok(plan.transform_up(widen)?.data)
    }

    fn name(&self) -> &str {
        "widen_scans"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Plans as usual, and then checks that a worker would decode the same plan.
struct Portable {
    destination: Option<Destination>,
    zone: Zone,
    codec: Codec,
    /// What a worker decodes in.
    arrival: SessionState,
}

impl std::fmt::Debug for Portable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Portable")
    }
}

#[async_trait]
impl QueryPlanner for Portable {
    async fn create_physical_plan(&self, logical: &LogicalPlan, session: &dyn Session) -> Result<Node> {
        let mut plan = CostPlanner.create_physical_plan(logical, session).await?;
        if let Some(destination) = &self.destination {
            plan = destination.over(plan, &self.zone, true)?;
        }
        check_portable(plan.downcast_ref::<AnalyzeExec>().map_or(&plan, AnalyzeExec::input), &self.codec, &self.arrival)
            .map(|()| plan)
    }
}
