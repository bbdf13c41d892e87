//! When a call is made again.
//!
//! A read is simply repeated. A write whose outcome is unknown is repeated under the same request
//! id until the coordinator says which it was, so it never lands twice.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use tarn_proto::coordinator::v1::Attempt;
use tokio::time::Instant;
use tonic::{Code, Response, Status};

use crate::{Error, Result};

const CALL_TIMEOUT: Duration = Duration::from_secs(120);
const READ_RETRIES: usize = 3;
/// How long after its first unknown outcome a write keeps asking.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(30);

fn delays() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(1))
        .with_jitter()
}

async fn once<T>(service: &str, call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T> {
    let unreachable = |error: Error| error.context(format_args!("cannot reach the {service}"));
    match tokio::time::timeout(CALL_TIMEOUT, call).await {
        Ok(Ok(response)) => Ok(response.into_inner()),
        Ok(Err(status)) if std::error::Error::source(&status).is_some() => Err(unreachable(status.into())),
        Ok(Err(status)) => Err(status.into()),
        Err(_) => Err(unreachable(Error::new(Code::DeadlineExceeded, format!("no answer in {CALL_TIMEOUT:?}")))),
    }
}

/// Makes a call that is harmless to repeat.
pub(crate) async fn read<T, F>(service: &str, call: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<Response<T>, Status>>,
{
    let attempt = || once(service, call());
    attempt.retry(delays().with_max_times(READ_RETRIES)).when(|error| error.code() == Code::Unavailable).await
}

/// Makes a request to the coordinator take effect at most once, and learns whether it did.
pub(crate) async fn write<T, F>(author: &str, call: impl Fn(Option<Attempt>) -> F) -> Result<T>
where
    F: Future<Output = Result<Response<T>, Status>>,
{
    let request_id = uuid::Uuid::new_v4().to_string();
    let mut delays = delays().without_max_times().build();
    let mut deadline = None;
    loop {
        let attempt =
            Attempt { request_id: request_id.clone(), repeated: deadline.is_some(), author: author.to_owned() };
        let error = match once("coordinator", call(Some(attempt))).await {
            Err(error) if !error.is_rejection() => error,
            settled => return settled,
        };
        if Instant::now() >= *deadline.get_or_insert_with(|| Instant::now() + SETTLE_TIMEOUT) {
            let message =
                format!("the change may or may not have been committed; look before you repeat it. Cause: {error}");
            return Err(Error::new(Code::Unknown, message));
        }
        tracing::debug!(request_id, %error, "the outcome is unknown; asking again");
        tokio::time::sleep(delays.next().unwrap_or_default()).await;
    }
}
