//! Chooses where a plan runs, and runs it again if that can help.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion_distributed::DistributedExec;
use futures::future::OptionFuture;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tarn_algebra::{ExecutionScope, Query, schema_of, to_datafusion};
use tarn_format::DataFile;
use tarn_operators::memory::{self, FirstRows};
use tarn_operators::{Engine, spool};
use tarn_optimizer::Optimized;
use tarn_optimizer::physical::SharedRows;
use tarn_table::TableIo;
use tarn_telemetry::metrics::PLANS;
use tarn_transport::Credential;
use tonic::service::Routes;

use crate::codec::Codec;
use crate::errors::unpack_error;
use crate::job::{Job, Purpose};
use crate::library_text::reason_not_to_spread;
use crate::peers::Links;
use crate::reruns::Attempt;
use crate::spread::DistributedPlanner;
use crate::write::written_files;
use crate::{Destination, PanicWatch, Peers, tasks};

type Node = Arc<dyn ExecutionPlan>;
type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Runs plans.
pub struct Executor {
    pub(crate) engine: Engine,
    planner: Option<DistributedPlanner>,
}

/// Where one run of a plan takes place.
pub(crate) enum Placement {
    Here,
    /// The plan is large enough to spread, but stays on this replica for the given reason.
    Kept(String),
    Spread(Node, Box<SessionState>),
}

impl Executor {
    /// Creates an executor that shares large plans with `peers`, and authenticates to them with the credential given.
    pub fn new(engine: &Engine, io: &TableIo, peers: Option<(Peers, Credential)>) -> Self {
        tasks::install();
        let links = peers.map(|(peers, password)| Links { peers, password });
        Self {
            engine: engine.clone(),
            planner: links.map(|links| DistributedPlanner::new(links, engine.clone(), Codec(io.clone()))),
        }
    }

    /// The service by which other replicas give this one work. The service reads any file that a plan names.
    pub fn worker(&self) -> Option<Routes> {
        Some(Routes::new(self.planner.as_ref()?.worker.clone().into_worker_server()))
    }

    /// Starts a query. Dropping the stream stops it.
    pub async fn rows(&self, query: &Optimized) -> Result<SendableRecordBatchStream> {
        let batches = match query.explain {
            Some(explain) if !explain.analyze => stream::iter([Ok(self.explain(query, explain).await?)]).boxed(),
            explain => {
                let purpose = explain.map_or(Purpose::Read, Purpose::Analyze);
                self.run(&Job::new(query, &self.run_steps(query).await?, purpose)).await?
            }
        };
        Ok(conformed(batches, query.schema.clone()))
    }

    /// Writes a query's rows to new files, which still have to be committed.
    pub async fn write(&self, query: &Optimized, destination: &Destination) -> Result<Vec<DataFile>> {
        let shared = self.run_steps(query).await?;
        let batches = self.run(&Job::new(query, &shared, Purpose::Write(destination))).await?;
        batches.map(|batch| written_files(&batch?)).try_concat().await
    }

    /// Computes the rows that several scans of a query read.
    async fn run_steps(&self, query: &Optimized) -> Result<SharedRows> {
        let mut shared = SharedRows::new();
        for step in &query.steps {
            let batches = self.run(&Job { rows: &step.rows, ..Job::new(query, &shared, Purpose::Read) }).await?;
            let batches = conformed(batches, schema_of(&step.rows.columns));
            shared.insert(step.id, spool(batches, self.engine.task_context()).await?);
        }
        Ok(shared)
    }

    async fn run(&self, job: &Job<'_>) -> Result<Batches> {
        let (mut attempt, turns) = (Attempt::first(self.engine.state(), job.rows), self.engine.turns());
        loop {
            let turn = OptionFuture::from(attempt.waits_for_turn().then(|| turns.wait())).await;
            let (job, run, first_rows) =
                (Job { operator_choice: attempt.operator_choice, ..*job }, turns.start(), FirstRows::default());
            let started = async {
                let batches = self.start(&job, &attempt, &first_rows).await.map_err(unpack_error)?;
                let mut batches = batches.map_err(unpack_error).fuse();
                // The plan can run again until it has returned a batch. A write returns few rows, one for each file, so
                // all are collected first.
                let count = if matches!(job.purpose, Purpose::Write(_)) { usize::MAX } else { 1 };
                let held = batches.by_ref().take(count).try_collect::<Vec<_>>().await?;
                Ok(stream::iter(held).map(Ok).chain(batches))
            };
            let error = match started.await {
                Ok(batches) => {
                    first_rows.have_left();
                    // The run counts as long as its rows are read.
                    return Ok(batches.inspect(move |_| _ = &run).boxed());
                }
                Err(error) => error,
            };
            let was_alone = run.was_alone();
            drop(run);
            if !attempt.try_again(&error, was_alone, turns).await {
                return Err(error);
            }
            drop(turn);
        }
    }

    async fn start(&self, job: &Job<'_>, attempt: &Attempt<'_>, first_rows: &FirstRows) -> Result<Batches> {
        let state = attempt.state.as_ref();
        let local = job.plan(state, ExecutionScope::OneProcess, &std::convert::identity).await?;
        local.apply(|node| {
            node.downcast_ref().into_iter().for_each(tarn_operators::ScanExec::count_pruning);
            Ok(TreeNodeRecursion::Continue)
        })?;
        let place = if attempt.may_spread() { self.place(job, state, &local).await } else { Placement::Here };
        if let Placement::Spread(plan, state) = place {
            PLANS.of(["distributed"]).inc();
            let watch = PanicWatch::default();
            let batches = watch.over(async { execute_stream(plan, state.task_ctx()) }).await?;
            let end = stream::once(async move { watch.failure().map(|panic| Err(to_datafusion(panic))) });
            return Ok(batches.chain(end.filter_map(std::future::ready)).boxed());
        }
        if let Placement::Kept(reason) = place {
            tracing::info!(reason, "a large statement runs on one replica");
        }
        PLANS.of(["local"]).inc();
        let local = job.measured(
            job.written(memory::guard(crate::pace::pace_joins(local)?, first_rows)?, ExecutionScope::OneProcess)?,
        );
        Ok(execute_stream(local, state.task_ctx())?.boxed())
    }

    /// `local` is the plan for this replica alone.
    pub(crate) async fn place(&self, job: &Job<'_>, state: &SessionState, local: &Node) -> Placement {
        let Some(planner) = self.planner.as_ref().filter(|planner| planner.is_worth_it(local)) else {
            return Placement::Here;
        };
        let workers = planner.links.workers().await;
        if workers.0.len() < 2 {
            return Placement::Here;
        }
        let spread = async {
            let (plan, state) = planner.plan(job, state, workers).await?;
            let is_spread = plan.exists(|node| Ok(node.is::<DistributedExec>()))?;
            Ok(if is_spread { Placement::Spread(plan, Box::new(state)) } else { Placement::Here })
        };
        Box::pin(spread).await.unwrap_or_else(|error| Placement::Kept(reason_not_to_spread(&error)))
    }
}

/// The batches of a running plan, each with exactly this schema.
fn conformed(batches: Batches, schema: SchemaRef) -> SendableRecordBatchStream {
    let announced = schema.clone();
    Box::pin(RecordBatchStreamAdapter::new(announced, batches.map(move |batch| Query::conform(&batch?, &schema))))
}
