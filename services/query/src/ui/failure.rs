//! An error as the browser gets it.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::json;
use tonic::{Code, Status};

pub(super) type Result<T, E = Failure> = std::result::Result<T, E>;

pub(super) struct Failure(Status);

impl Failure {
    pub(super) fn malformed(cause: impl std::fmt::Display) -> Self {
        Self(Status::invalid_argument(format!("the request is malformed: {cause}; reload the page")))
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl From<tarn_statements::Error> for Failure {
    fn from(error: tarn_statements::Error) -> Self {
        Self(error.into())
    }
}

impl From<tarn_rpc::Error> for Failure {
    fn from(error: tarn_rpc::Error) -> Self {
        Self(error.into())
    }
}

impl From<arrow::error::ArrowError> for Failure {
    fn from(error: arrow::error::ArrowError) -> Self {
        tarn_statements::Error::from(error).into()
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let error = tarn_rpc::Error::from(self.0);
        let status = match error.code() {
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Aborted | Code::AlreadyExists => StatusCode::CONFLICT,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::Internal | Code::Unknown | Code::DataLoss => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        let conflicts =
            error.conflicts().into_iter().map(|(object, cause)| json!({ "object": object, "cause": cause }));
        let body = json!({ "message": error.to_string(), "conflicts": Vec::from_iter(conflicts) });
        (status, [(CONTENT_TYPE, "application/json")], body.to_string()).into_response()
    }
}
