//! The client of the compaction service. A job may run for hours, so calls have no time limit.

use backon::Retryable;
use futures::FutureExt;
use tarn_error::{ErrorKind, Result};
use tarn_proto::compaction::v1::compaction_service_client::CompactionServiceClient;
use tarn_proto::compaction::v1::task::Procedure;
use tarn_proto::compaction::v1::{
    CancelJobRequest, CheckLakeRequest, CheckLakeResponse, Job, ListJobsRequest, ResumeGcRequest, RunJobRequest,
    RunJobResponse, Task,
};
use tarn_transport::{CallHeaders, Credential, MAX_MESSAGE_BYTES, Stamped};
use tonic::{Response, Status};

use crate::{Replicas, retry};

const SERVICE: &str = "compaction service";
/// Together these retries outlast the lease of a replica that has died.
const RETRIES: usize = 10;

/// Calls any replica, and another if that one stops.
#[derive(Clone)]
pub struct CompactionClient {
    replicas: Replicas,
    headers: CallHeaders,
}

impl CompactionClient {
    /// Makes a client of these replicas.
    pub fn new(replicas: impl Into<Replicas>) -> Self {
        Self { replicas: replicas.into(), headers: CallHeaders::default() }
    }

    /// A copy of the client that sends `credential` with each call.
    #[must_use]
    pub fn showing(&self, credential: Option<Credential>) -> Self {
        Self { replicas: self.replicas.clone(), headers: CallHeaders(credential) }
    }

    /// Runs a job to its end.
    pub async fn run(&self, task: Task) -> Result<RunJobResponse> {
        let request = &RunJobRequest { job_id: uuid::Uuid::now_v7().to_string(), task: Some(task) };
        self.call(&request.job_id, |mut client| async move { client.run_job(request.clone()).await }).await
    }

    /// Lists running and recent jobs, oldest first.
    pub async fn jobs(&self) -> Result<Vec<Job>> {
        Ok(self.call("", |mut client| async move { client.list_jobs(ListJobsRequest {}).await }).await?.jobs)
    }

    /// Asks a job to stop.
    pub async fn cancel(&self, id: &str) -> Result<()> {
        self.call(id, |mut client| async move { client.cancel_job(CancelJobRequest { job_id: id.to_owned() }).await })
            .await
            .map(drop)
    }

    /// Ends the pause of garbage collection that a restore leaves.
    pub async fn resume_gc(&self) -> Result<()> {
        self.call("", |mut client| async move { client.resume_gc(ResumeGcRequest {}).await }).await.map(drop)
    }

    /// Checks the whole lake.
    pub async fn check(&self, read_data: bool) -> Result<CheckLakeResponse> {
        self.call("", |mut client| async move { client.check_lake(CheckLakeRequest { read_data }).await }).await
    }

    async fn call<T, F>(&self, name: &str, call: impl Fn(CompactionServiceClient<Stamped>) -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let send = |channel| {
            let answer = call(
                CompactionServiceClient::new(self.headers.on(channel)).max_decoding_message_size(MAX_MESSAGE_BYTES),
            );
            answer.map(|answer| retry::answered(SERVICE, answer))
        };
        let (mut tries, none) = (0.., || Err(retry::not_running(SERVICE)));
        let attempt = || {
            self.replicas
                .call(SERVICE, name, tries.next().unwrap_or_default(), send)
                .map(|sent| sent.unwrap_or_else(none))
        };
        attempt
            .retry(retry::delays().with_max_times(RETRIES))
            .when(|error| error.kind() == ErrorKind::Unavailable)
            .await
    }
}

/// The name of a procedure in SQL.
pub fn procedure_name(procedure: &Procedure) -> &'static str {
    match procedure {
        Procedure::RewriteDataFiles(_) => "rewrite_data_files",
        Procedure::RewritePositionDeleteFiles(_) => "rewrite_position_delete_files",
        Procedure::RewriteManifests(_) => "rewrite_manifests",
        Procedure::ExpireSnapshots(_) => "expire_snapshots",
        Procedure::RemoveOrphanFiles(_) => "remove_orphan_files",
        Procedure::Gc(_) => "gc",
    }
}
