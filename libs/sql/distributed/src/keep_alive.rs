//! Keeps a worker from forgetting a part of a plan whose turn has not come.
//!
//! datafusion-distributed drops a part that nobody has asked about for ten minutes, and has no setting for that. The
//! probe side of a join is not asked for until the build side is done. So the part's key is named again and again, in
//! an offer of an empty plan. The worker looks the key up, which counts as a use, and refuses the offer because it has
//! a plan already.

use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{CoordinatorToWorkerMsg, MaybeEncoded, SetPlanRequest, TaskKey};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use http::HeaderMap;
use url::Url;

const INTERVAL: Duration = Duration::from_secs(60);

type Messages = BoxStream<'static, CoordinatorToWorkerMsg>;

pub(crate) struct KeepAlive {
    channel: BoxCloneSyncChannel,
    task_key: TaskKey,
    worker: Url,
    context: Arc<TaskContext>,
}

impl KeepAlive {
    pub(crate) fn new(channel: BoxCloneSyncChannel, plan: &SetPlanRequest, context: Arc<TaskContext>) -> Self {
        Self { channel, task_key: plan.task_key, worker: plan.target_worker_url.clone(), context }
    }

    /// Passes on the messages to the worker, which end with the statement, and keeps reminding the worker until then.
    pub(crate) fn during(self, messages: Messages) -> Messages {
        messages.take_until(self.repeat()).boxed()
    }

    async fn repeat(self) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let offer = SetPlanRequest {
                task_key: self.task_key,
                task_count: 1,
                plan: MaybeEncoded::Encoded(Default::default()),
                work_unit_feed_declarations: Vec::new(),
                target_worker_url: self.worker.clone(),
                query_start_time_ns: 0,
            };
            let (mut client, metrics) = (create_worker_client(self.channel.clone()), ExecutionPlanMetricsSet::new());
            let refusal =
                client.coordinator_channel(HeaderMap::new(), offer, stream::empty().boxed(), metrics, &self.context);
            drop(tokio::time::timeout(INTERVAL, refusal).await);
        }
    }
}
