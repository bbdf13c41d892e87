//! Asks the other query replicas about their statements, and answers them.

use std::time::Duration;

use tarn_distributed::Peers;
use tarn_error::ErrorKind;
use tarn_proto::query::v1::replica_service_client::ReplicaServiceClient;
use tarn_proto::query::v1::replica_service_server::ReplicaService;
use tarn_proto::query::v1::{CancelQueryRequest, CancelQueryResponse, ListQueriesRequest, ListQueriesResponse};
use tarn_transport::{CallHeaders, Credential, MAX_MESSAGE_BYTES, Stamped};
use tonic::{Request, Response, Status};

use super::Registry;
use crate::{Error, Result};

/// A replica that has died stays listed until its lease runs out.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// The answer of each other replica.
pub(super) async fn ask<M: Clone, T, F>(
    peers: Option<&(Peers, Credential)>,
    message: M,
    call: impl Fn(ReplicaServiceClient<Stamped>, M) -> F,
) -> Vec<Result<T>>
where
    F: Future<Output = Result<Response<T>, Status>>,
{
    let Some((peers, password)) = peers else { return Vec::new() };
    let mut calls = Vec::new();
    for (address, channel) in peers.replicas.members() {
        if address == peers.address {
            continue;
        }
        let client = ReplicaServiceClient::new(CallHeaders(Some(password.clone())).on(channel));
        let answer = call(client.max_decoding_message_size(MAX_MESSAGE_BYTES), message.clone());
        calls.push(async move {
            let cause = match tokio::time::timeout(ANSWER_TIMEOUT, answer).await {
                Ok(Ok(answer)) => return Ok(answer.into_inner()),
                Ok(Err(status)) => tarn_transport::from_status(status).to_string(),
                Err(_) => format!("no answer in {ANSWER_TIMEOUT:?}"),
            };
            Err(Error::new(ErrorKind::Unavailable, format!("cannot reach the query replica at {address}: {cause}")))
        });
    }
    futures::future::join_all(calls).await
}

#[tonic::async_trait]
impl ReplicaService for Registry {
    async fn list_queries(&self, _: Request<ListQueriesRequest>) -> Result<Response<ListQueriesResponse>, Status> {
        Ok(Response::new(self.list()))
    }

    async fn cancel_query(
        &self,
        request: Request<CancelQueryRequest>,
    ) -> Result<Response<CancelQueryResponse>, Status> {
        Ok(Response::new(self.cancel(request.get_ref())))
    }
}
