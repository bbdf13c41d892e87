//! Presents the other query replicas to datafusion-distributed as its workers.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest, GetWorkerInfoResponse,
    SetPlanRequest, WorkerChannel, WorkerResolver, WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::HeaderMap;
use tarn_rpc::Replicas;
use tarn_transport::{CallHeaders, Credential};
use tonic::body::Body;
use tower::ServiceExt;
use url::Url;

use crate::errors::{from_worker, lost};
use crate::keep_alive::KeepAlive;

/// Two versions may plan, hash or encode differently, so they never share a plan.
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// The query replicas, including this one.
#[derive(Clone)]
pub struct Peers {
    /// This replica's address, as it is listed.
    pub address: String,
    /// All listed replicas.
    pub replicas: Replicas,
    /// A plan is spread if the files that it scans have more bytes than this.
    pub distribute_above: u64,
}

/// Connects to the replicas, and authenticates as one of them.
#[derive(Clone)]
pub(crate) struct Links {
    pub(crate) peers: Peers,
    pub(crate) password: Credential,
}

/// The replicas that one run of a plan may use.
pub(crate) struct LiveWorkers(pub(crate) Vec<Url>);

/// Names the replica in the errors that come of losing it.
struct Link {
    address: String,
    channel: BoxCloneSyncChannel,
    client: Box<dyn WorkerChannel>,
}

pub(crate) fn url(address: &str) -> Option<Url> {
    format!("http://{address}").parse().ok()
}

impl Links {
    /// This replica, and those of its version that answer. A dead one stays listed until its lease runs out.
    pub(crate) async fn workers(&self) -> LiveWorkers {
        let probe = async |address: String| {
            let url = url(&address)?;
            if address == self.peers.address {
                return Some(url);
            }
            let mut link = self.get_worker_client_for_url(&url).await.ok()?;
            let info = tokio::time::timeout(PROBE_TIMEOUT, link.get_worker_info(GetWorkerInfoRequest {})).await;
            (info.ok()?.ok()?.version == VERSION).then_some(url)
        };
        let probes = Vec::from_iter(self.peers.replicas.members().into_keys().map(probe));
        LiveWorkers(futures::future::join_all(probes).await.into_iter().flatten().collect())
    }
}

impl WorkerResolver for LiveWorkers {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.clone())
    }
}

#[async_trait]
impl ChannelResolver for Links {
    async fn get_worker_client_for_url(&self, wanted: &Url) -> Result<Box<dyn WorkerChannel>> {
        let found =
            self.peers.replicas.members().into_iter().find(|(address, _)| url(address).as_ref() == Some(wanted));
        let (address, channel) = found.ok_or_else(|| lost(wanted.authority(), "it is no longer listed"))?;
        let channel = CallHeaders(Some(self.password.clone())).on(channel);
        let channel = ServiceExt::<http::Request<Body>>::map_response(channel, |response| response.map(Body::new));
        let channel = BoxCloneSyncChannel::new(channel);
        Ok(Box::new(Link { address, client: create_worker_client(channel.clone()), channel }))
    }
}

impl Link {
    fn named<T: 'static>(&self, stream: BoxStream<'static, Result<T>>) -> BoxStream<'static, Result<T>> {
        let address = self.address.clone();
        stream.map_err(move |error| from_worker(&address, error)).boxed()
    }
}

#[async_trait]
impl WorkerChannel for Link {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        plan: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        let keep_alive = KeepAlive::new(self.channel.clone(), &plan, context.clone());
        let answers =
            self.client.coordinator_channel(headers, plan, keep_alive.during(messages), metrics, context).await;
        Ok(self.named(answers.map_err(|error| from_worker(&self.address, error))?))
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let partitions = self.client.execute_task(headers, request, metrics, context).await?;
        Ok(partitions.into_iter().map(|batches| self.named(batches)).collect())
    }

    async fn get_worker_info(&mut self, request: GetWorkerInfoRequest) -> Result<GetWorkerInfoResponse> {
        self.client.get_worker_info(request).await
    }
}
