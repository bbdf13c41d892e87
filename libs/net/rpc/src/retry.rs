//! When and how a failed call is retried.
//!
//! A read is simply repeated. A write whose outcome is unknown is repeated under the same request id until the
//! coordinator says whether it was applied or rejected, so it never lands twice.

use std::sync::atomic::Ordering;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use futures::FutureExt;
use tarn_error::{Detail, Error, ErrorKind, Outcome, Result};
use tarn_proto::catalog::v1::catalog_service_client::CatalogServiceClient;
use tarn_proto::coordinator::v1::Attempt;
use tarn_proto::coordinator::v1::coordinator_service_client::CoordinatorServiceClient;
use tarn_transport::{MAX_MESSAGE_BYTES, Stamped, from_status};
use tokio::time::Instant;

use tonic::{Response, Status};

use crate::LakeClient;

const CALL_TIMEOUT: Duration = Duration::from_secs(120);
/// A merge may have to read and write much of a table. If its coordinator dies, keepalive pings notice that sooner.
pub(crate) const MERGE_TIMEOUT: Duration = Duration::from_secs(3600);
/// Together these retries outlast an election in etcd.
const READ_RETRIES: usize = 6;
/// How long a write is retried after the first attempt that was neither applied nor rejected.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(30);

type Client = CoordinatorServiceClient<Stamped>;

pub(crate) fn delays() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(1))
        .with_jitter()
}

/// Makes one attempt of a call, with a time limit. `service` names the callee in errors.
pub(crate) async fn once<T>(
    service: &str,
    timeout: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T> {
    let late = |_| Error::new(ErrorKind::TimedOut, format!("cannot reach the {service}: no answer in {timeout:?}"));
    answered(service, tokio::time::timeout(timeout, call).await.map_err(late)?)
}

/// Converts a service's answer. If the connection has failed, the error names the service.
pub(crate) fn answered<T>(service: &str, answer: Result<Response<T>, Status>) -> Result<T> {
    answer.map(Response::into_inner).map_err(|status| match from_status(status) {
        error if error.has(Detail::Unreachable) => error.context(format_args!("cannot reach the {service}")),
        error => error,
    })
}

impl LakeClient {
    /// Makes a call to the catalog. Calls go to its replicas in turn, so a retry goes to another replica.
    pub(crate) async fn read<T, F>(&self, call: impl Fn(CatalogServiceClient<Stamped>) -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let call = |channel| {
            once(
                "catalog",
                CALL_TIMEOUT,
                call(CatalogServiceClient::new(self.headers.on(channel)).max_decoding_message_size(MAX_MESSAGE_BYTES)),
            )
        };
        let mut turns = self.catalog_turn.fetch_add(1, Ordering::Relaxed)..;
        let attempt = || {
            self.catalogs
                .call("catalog", "", turns.next().unwrap_or_default(), call)
                .map(|sent| sent.unwrap_or_else(|| Err(not_running("catalog"))))
        };
        attempt.retry(delays().with_max_times(READ_RETRIES)).when(|error| error.kind() == ErrorKind::Unavailable).await
    }

    /// Makes a call to a coordinator that is harmless to repeat. A retry goes to another coordinator.
    pub(crate) async fn ask<T, F>(&self, name: &str, call: impl Fn(Client) -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut tries = 0..;
        let attempt = || {
            self.send(name, tries.next().unwrap_or_default(), CALL_TIMEOUT, &call)
                .map(|sent| sent.unwrap_or_else(|| Err(not_running("coordinator"))))
        };
        attempt
            .retry(delays().with_jitter_seed(self.world.new_id().as_u64_pair().1).with_max_times(READ_RETRIES))
            .when(|error| error.kind() == ErrorKind::Unavailable)
            .await
    }

    /// Makes one attempt of a call to a coordinator. Returns `None` if no coordinator is running.
    async fn send<T, F>(
        &self,
        name: &str,
        failures: usize,
        timeout: Duration,
        call: impl FnOnce(Client) -> F,
    ) -> Option<Result<T>>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let call = |channel| {
            once(
                "coordinator",
                timeout,
                call(Client::new(self.headers.on(channel)).max_decoding_message_size(MAX_MESSAGE_BYTES)),
            )
        };
        self.coordinators.call("coordinator", name, failures, call).await
    }

    /// Makes a request about the ref `name` take effect at most once, and learns whether it did.
    pub(crate) async fn write<T, F>(&self, name: &str, call: impl Fn(Client, Option<Attempt>) -> F) -> Outcome<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        self.write_within(CALL_TIMEOUT, name, call).await
    }

    /// Like [`Self::write`], where one attempt may take as long as `timeout`.
    pub(crate) async fn write_within<T, F>(
        &self,
        timeout: Duration,
        name: &str,
        call: impl Fn(Client, Option<Attempt>) -> F,
    ) -> Outcome<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let id = self.world.new_id();
        let mut delays = delays().with_jitter_seed(id.as_u64_pair().1).without_max_times().build();
        let (mut deadline, mut unknowns) = (None, 0);
        loop {
            let attempt =
                Attempt { request_id: id.to_string(), repeated: unknowns > 0, author: self.author.to_string() };
            let sent = self.send(name, unknowns, timeout, |client| call(client, Some(attempt))).await;
            let error = match sent.map(Outcome::from_answer) {
                None => not_running("coordinator"),
                // The server has refused this attempt unread, and would refuse the next.
                Some(Outcome::Unknown(error))
                    if unknowns == 0 && matches!(error.kind(), ErrorKind::Unauthenticated | ErrorKind::TooLarge) =>
                {
                    return Outcome::Rejected(error);
                }
                // This attempt has changed nothing, and no other can until an operator makes room.
                Some(Outcome::Unknown(error)) if unknowns == 0 && error.has(Detail::RefStoreFull) => {
                    return Outcome::Rejected(error);
                }
                // Another writer holds the table. The coordinator ends every hold in time, so the wait has no deadline.
                Some(Outcome::Unknown(error)) if error.has(Detail::AppendsHeld) => {
                    deadline = None;
                    error
                }
                Some(Outcome::Unknown(error)) => {
                    // A full queue has not taken the attempt.
                    unknowns += usize::from(error.kind() != ErrorKind::Exhausted);
                    error
                }
                Some(settled) => return settled,
            };
            if Instant::now() >= *deadline.get_or_insert_with(|| Instant::now() + SETTLE_TIMEOUT) {
                return if unknowns > 0 { Outcome::Unknown(error) } else { Outcome::Rejected(error) };
            }
            tracing::debug!(request_id = %id, %error, "the request is not settled; asking again");
            tokio::time::sleep(delays.next().unwrap_or_default()).await;
        }
    }
}

pub(crate) fn not_running(service: &str) -> Error {
    Error::new(ErrorKind::Unavailable, format!("no {service} is running"))
}
