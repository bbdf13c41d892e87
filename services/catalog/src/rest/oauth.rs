//! OAuth 2's token endpoint, as Iceberg's clients use it. A client's id is a user, and its secret is their password
//! or one of their API tokens.

use std::collections::HashMap;
use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tarn_error::ErrorKind;

use super::error::Result;
use crate::front::Front;
use crate::web::{Call, refusal, reply};

const LIFETIME: Duration = Duration::from_hours(1);
/// Java's client renews a token this way.
const EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";

pub(super) async fn tokens(Front { access, .. }: &Front, call: &Call) -> Result<Response> {
    let form =
        HashMap::<_, _>::from_iter(url::form_urlencoded::parse(&call.body).filter(|(_, value)| !value.is_empty()));
    let field = |name: &str| form.get(name).map(AsRef::as_ref);
    let is_basic = call.header("authorization").is_some_and(|value| value.to_ascii_lowercase().starts_with("basic "));
    let caller = match (field("grant_type"), field("client_secret"), field("subject_token")) {
        (Some("client_credentials" | EXCHANGE), Some(secret), _) => {
            access.log_in(field("client_id"), secret, call.peer).await
        }
        (Some(EXCHANGE), None, Some(token)) if !is_basic => access.log_in(None, token, call.peer).await,
        (Some("client_credentials" | EXCHANGE), ..) => access.identify(&call.headers, call.peer).await,
        _ => {
            return Ok(refuse(
                StatusCode::BAD_REQUEST,
                "unsupported_grant_type",
                "use the grant type client_credentials",
            ));
        }
    };
    let (token, seconds) = match caller.map(|caller| access.token_for(&caller, LIFETIME)) {
        Ok(Some(issued)) => issued,
        Ok(None) => return Ok(refuse(StatusCode::BAD_REQUEST, "unauthorized_client", "only users get tokens")),
        Err(error) if error.kind() == ErrorKind::Unauthenticated => {
            return Ok(refuse(StatusCode::UNAUTHORIZED, "invalid_client", &error.to_string()));
        }
        Err(error) => return Err(error.into()),
    };
    let body = json!({ "access_token": token, "token_type": "bearer", "expires_in": seconds, "issued_token_type": ACCESS_TOKEN });
    Ok(([(header::CACHE_CONTROL, "no-store")], reply(&body)).into_response())
}

fn refuse(status: StatusCode, code: &str, message: &str) -> Response {
    refusal(status, message, &json!({ "error": code, "error_description": message }))
}
