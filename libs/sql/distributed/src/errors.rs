//! Errors on their way from a worker. datafusion-distributed keeps only the text of those that are not DataFusion's own,
//! so the gRPC code goes into that.

use datafusion::error::DataFusionError;
use tonic::{Code, Status};

const PACKED: &str = "\u{1}tarn:";
const LOST: &str = "a query replica was lost";
/// What a worker says if it has restarted, or the plan never reached it.
const NO_PLAN: &str = "timed-out while waiting for the plan";

fn packed(error: &tarn_rpc::Error) -> DataFusionError {
    DataFusionError::External(format!("{PACKED}{}:{error}", error.code() as i32).into())
}

pub(crate) fn pack_error(error: DataFusionError) -> DataFusionError {
    let DataFusionError::External(cause) = error.find_root() else { return error };
    cause.downcast_ref::<tarn_parquet::Error>().map(|cause| packed(&cause.clone().into())).unwrap_or(error)
}

/// The error that a worker has sent as this text, if it is one.
pub fn unpack_error(text: &str) -> Option<tarn_rpc::Error> {
    let (code, message) = text.strip_prefix(PACKED)?.split_once(':')?;
    Some(tarn_rpc::Error::new(Code::from_i32(code.parse().ok()?), message))
}

pub(crate) fn lost(address: &str, cause: impl std::fmt::Display) -> DataFusionError {
    packed(&tarn_rpc::Error::new(Code::Unavailable, format!("{LOST}, at {address}: {cause}. Run the statement again")))
}

/// Tells a failure to reach a worker from one that the worker reports.
pub(crate) fn from_worker(address: &str, error: DataFusionError) -> DataFusionError {
    match error.find_root() {
        DataFusionError::External(cause) => match cause.downcast_ref::<Status>() {
            Some(status) if status.code() == Code::Internal && status.message() == crate::tasks::PANICKED => {
                crate::tasks::panicked()
            }
            Some(status) => lost(address, tarn_rpc::Error::from(status.clone())),
            None => error,
        },
        DataFusionError::Execution(cause) if cause.contains(NO_PLAN) => {
            lost(address, "it does not have its part of the plan")
        }
        _ => error,
    }
}

/// Whether a statement failed only because a replica went away.
pub fn is_lost_replica(error: &tarn_rpc::Error) -> bool {
    error.code() == Code::Unavailable && error.cause().starts_with(LOST)
}

pub(crate) fn is_loss(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::External(cause) if unpack_error(&cause.to_string()).is_some_and(|e| is_lost_replica(&e)))
}

pub(crate) fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
