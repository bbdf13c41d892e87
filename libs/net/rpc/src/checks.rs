//! The client by which the coordinator has checks run, and the protobuf form of their results.

use std::time::Duration;

use backon::Retryable;
use futures::FutureExt;
use tarn_error::{ErrorKind, Result};
use tarn_format::{decode_enum, encode_enum};
use tarn_history::{CheckResult, CheckStatus};
use tarn_proto::coordinator::v1 as proto;
use tarn_proto::query::v1::check_service_client::CheckServiceClient;
use tarn_proto::query::v1::{RunCheckRequest, RunCheckResponse};
use tarn_transport::{CallHeaders, Credential};

use crate::{Replicas, retry};

const SERVICE: &str = "query service";
/// Together these retries outlast the lease of a replica that has died.
const RETRIES: usize = 10;
/// How long after a check's time limit its replica may take to report the timeout.
const ANSWER_TIME: Duration = Duration::from_secs(10);

const STATUSES: [(CheckStatus, proto::CheckStatus); 4] = [
    (CheckStatus::Passed, proto::CheckStatus::Passed),
    (CheckStatus::Failed, proto::CheckStatus::Failed),
    (CheckStatus::Broken, proto::CheckStatus::Broken),
    (CheckStatus::Skipped, proto::CheckStatus::Skipped),
];

/// Calls a replica of the query service, and another if that one stops.
#[derive(Clone)]
pub struct CheckClient {
    replicas: Replicas,
    headers: CallHeaders,
}

impl CheckClient {
    /// Makes a client of these replicas, whose calls show `credential`.
    pub fn new(replicas: impl Into<Replicas>, credential: Option<Credential>) -> Self {
        Self { replicas: replicas.into(), headers: CallHeaders(credential) }
    }

    /// Runs one check. The same check goes to the same replica each time, which may have its tables cached.
    pub async fn run(&self, request: &RunCheckRequest) -> Result<RunCheckResponse> {
        let timeout = Duration::from_millis(request.timeout_millis).saturating_add(ANSWER_TIME);
        let send = |channel| {
            let mut client = CheckServiceClient::new(self.headers.on(channel));
            retry::once(SERVICE, timeout, async move { client.run_check(request.clone()).await })
        };
        let mut tries = 0..;
        let attempt = || {
            let sent = self.replicas.call(SERVICE, &request.check, tries.next().unwrap_or_default(), send);
            sent.map(|sent| sent.unwrap_or_else(|| Err(retry::not_running(SERVICE))))
        };
        attempt
            .retry(retry::delays().with_max_times(RETRIES))
            .when(|error| error.kind() == ErrorKind::Unavailable)
            .await
    }
}

/// A result's protobuf form.
pub fn encode_check(CheckResult { key, status, detail }: CheckResult) -> proto::CheckResult {
    proto::CheckResult { name: Some((&key).into()), status: encode_enum(&STATUSES, status), detail }
}

pub(crate) fn decode_check(proto::CheckResult { name, status, detail }: proto::CheckResult) -> Result<CheckResult> {
    Ok(CheckResult { key: name.try_into()?, status: decode_enum(&STATUSES, status, "status of a check")?, detail })
}
