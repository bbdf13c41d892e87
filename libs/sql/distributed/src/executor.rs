//! Chooses where a plan runs, and runs it again if that can help.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion_distributed::{DistributedExec, display_plan_ascii};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tarn_format::DataFile;
use tarn_operators::has_outgrown_hash_join;
use tarn_planner::{Plan, Planner};
use tarn_table::TableIo;
use tarn_telemetry::metrics::{PLANS, RERUNS};
use tarn_transport::Credential;
use tonic::service::Routes;

use crate::codec::Codec;
use crate::errors::{is_loss, unpack_error};
use crate::library_text::reason_not_to_spread;
use crate::peers::Links;
use crate::portable::check_subqueries;
use crate::spread::{Spreader, zone_of};
use crate::write::written_files;
use crate::{Destination, PanicWatch, Peers, tasks};

/// A merge holds a batch of each spill, so a query that is short of memory uses small ones.
const LEAN_BATCH_ROWS: usize = 1024;
/// After losing so many workers, a plan runs here alone.
const MAX_LOSSES: usize = 2;

type Node = Arc<dyn ExecutionPlan>;
type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Runs plans.
pub struct Executor {
    spreader: Option<Spreader>,
}

/// Where one run of a plan takes place.
enum Place {
    Here,
    /// It is large, and stays here for this reason.
    Kept(String),
    Spread(Node, Box<SessionState>),
}

impl Executor {
    /// Makes one that shares large plans with `peers`, to whom it shows the password that comes with them.
    pub fn new(planner: &Planner, io: &TableIo, peers: Option<(Peers, Credential)>) -> Self {
        tasks::install();
        let links = peers.map(|(peers, password)| Links { peers, password });
        Self { spreader: links.map(|links| Spreader::new(links, planner.clone(), Codec(io.clone()))) }
    }

    /// The service by which other replicas give this one work. It reads any file that a plan names.
    pub fn worker(&self) -> Option<Routes> {
        Some(Routes::new(self.spreader.as_ref()?.worker.clone().into_worker_server()))
    }

    /// Starts a query. Dropping the stream stops it.
    pub async fn rows(&self, plan: &Plan) -> Result<SendableRecordBatchStream> {
        let batches = self.run(plan, None).await?;
        Ok(plan.conform(batches.chain(stream::iter(self.explain_spreading(plan).await?.map(Ok)))))
    }

    /// Writes a query's rows to new files, which still have to be committed.
    pub async fn write(&self, plan: &Plan, destination: &Destination) -> Result<Vec<DataFile>> {
        self.run(plan, Some(destination)).await?.map(|batch| written_files(&batch?)).try_concat().await
    }

    async fn run(&self, plan: &Plan, destination: Option<&Destination>) -> Result<Batches> {
        let (logical, state) = plan.parts();
        let (mut state, mut losses) = (Cow::Borrowed(state), 0);
        loop {
            let started = self.start(logical, &state, destination, losses < MAX_LOSSES).await;
            let mut batches = started.map_err(unpack_error)?.map_err(unpack_error).fuse();
            // Until something has been handed on, the plan can run again. The files of a write are few.
            let held =
                batches.by_ref().take(if destination.is_some() { usize::MAX } else { 1 }).try_collect::<Vec<_>>().await;
            let error = match held {
                Ok(held) => return Ok(stream::iter(held).map(Ok).chain(batches).boxed()),
                Err(error) => error,
            };
            // A hash join cannot spill. It takes its memory before it yields a row, so another join can still be tried.
            if has_outgrown_hash_join(&error) && state.config_options().optimizer.prefer_hash_join {
                RERUNS.of(["memory"]).inc();
                let config = state.to_mut().config_mut();
                *config = config.clone().with_batch_size(LEAN_BATCH_ROWS);
                config.options_mut().optimizer.prefer_hash_join = false;
            } else if is_loss(&error) && losses < MAX_LOSSES {
                RERUNS.of(["lost_replica"]).inc();
                losses += 1;
            } else {
                return Err(error);
            }
        }
    }

    async fn start(
        &self,
        logical: &LogicalPlan,
        state: &SessionState,
        destination: Option<&Destination>,
        may_spread: bool,
    ) -> Result<Batches> {
        let mut local = state.create_physical_plan(logical).await?;
        local.apply(|node| {
            node.downcast_ref().into_iter().for_each(tarn_operators::ScanExec::count_pruning);
            Ok(TreeNodeRecursion::Continue)
        })?;
        let place = if may_spread { self.place(logical, state, &local, destination).await } else { Place::Here };
        if let Place::Spread(plan, state) = place {
            PLANS.of(["distributed"]).inc();
            let watch = PanicWatch::default();
            let batches = watch.over(async { execute_stream(plan, state.task_ctx()) }).await?;
            let end =
                stream::once(async move { watch.failure().map(|panic| Err(tarn_operators::to_datafusion(panic))) });
            return Ok(batches.chain(end.filter_map(std::future::ready)).boxed());
        }
        if let Place::Kept(reason) = place {
            tracing::info!(reason, "a large statement runs on one replica");
        }
        PLANS.of(["local"]).inc();
        local = crate::pace::pace_joins(local)?;
        if let Some(destination) = destination {
            local = destination.over(local, &zone_of(state)?, false)?;
        }
        Ok(execute_stream(local, state.task_ctx())?.boxed())
    }

    /// `local` is the plan for this replica alone.
    async fn place(
        &self,
        logical: &LogicalPlan,
        state: &SessionState,
        local: &Node,
        destination: Option<&Destination>,
    ) -> Place {
        let Some(spreader) = self.spreader.as_ref().filter(|spreader| spreader.is_worth_it(local)) else {
            return Place::Here;
        };
        let crew = spreader.links.crew().await;
        if crew.0.len() < 2 {
            return Place::Here;
        }
        let spread = async {
            check_subqueries(logical)?;
            let state = spreader.state(state, crew, destination)?;
            let plan = state.create_physical_plan(logical).await?;
            let is_spread = plan.exists(|node| Ok(node.is::<DistributedExec>()))?;
            Ok(if is_spread { Place::Spread(plan, Box::new(state)) } else { Place::Here })
        };
        Box::pin(spread).await.unwrap_or_else(|error| Place::Kept(reason_not_to_spread(&error)))
    }

    /// For `EXPLAIN` of a large query, one more row: its stages, or why it has none.
    async fn explain_spreading(&self, plan: &Plan) -> Result<Option<RecordBatch>> {
        let ((LogicalPlan::Explain(explain), state), Some(_)) = (plan.parts(), &self.spreader) else { return Ok(None) };
        let Ok(local) = state.create_physical_plan(&explain.plan).await else { return Ok(None) };
        let text = match self.place(&explain.plan, state, &local, None).await {
            Place::Here => return Ok(None),
            Place::Kept(reason) => format!("It runs on one replica: {reason}"),
            Place::Spread(plan, _) => display_plan_ascii(plan.as_ref(), false),
        };
        let columns = ["distributed_plan", &text].map(|value| Arc::new(StringArray::from(vec![value])) as _);
        Ok(Some(RecordBatch::try_new(plan.schema().clone(), columns.to_vec())?))
    }
}
