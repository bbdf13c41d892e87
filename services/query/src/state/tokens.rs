//! Carries a connection's state in the headers of its calls.
//!
//! ADBC keeps no cookies, and returns the last `authorization` header that it got. JDBC keeps cookies. So the signed
//! state goes out as both. The state is sent only when it is new, or a slow call's reply would undo a later `USE`. The
//! header takes the place of the client's own credentials, so it holds a login too.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError};

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use futures::FutureExt;
use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use tarn_auth::{Access, Caller, LOGIN_SEPARATOR, STATE_PREFIX, Signer};
use tarn_proto::query::v1::ConnectionState;
use tarn_statements::Connection;
use tonic::Status;

use crate::bindings::new_id;
use crate::headers::HeaderChoices;

pub(super) const PURPOSE: &str = "connection";
const COOKIE_NAME: &str = "tarn_connection=";
const HANDSHAKE: &str = "/arrow.flight.protocol.FlightService/Handshake";

/// What a call's headers say, and what those of its reply will.
pub(crate) struct Call {
    pub(crate) is_jdbc: bool,
    /// The newest state that the call carries, or else that of a new connection.
    pub(super) presented: ConnectionState,
    pub(super) chosen: HeaderChoices,
    reply: Mutex<Option<ConnectionState>>,
}

impl Call {
    pub(crate) fn from_request<T>(request: &tonic::Request<T>) -> Result<Arc<Self>, Status> {
        request.extensions().get().cloned().ok_or_else(|| Status::internal("the call has no connection state"))
    }

    fn from_headers(signer: &Signer, headers: &HeaderMap) -> Result<Self, Status> {
        let (mut presented, mut reply) = (newest_state(signer, headers)?, None);
        if presented.id.is_empty() {
            presented.id = new_id();
            reply = Some(ConnectionState { sequence: presented.sequence + 1, ..presented.clone() });
        }
        Ok(Self {
            is_jdbc: crate::jdbc::is_caller(headers),
            presented,
            chosen: HeaderChoices::from_headers(headers)?,
            reply: reply.into(),
        })
    }

    /// Whether the client has shown that it hands back what it is given. Many keep the token of a handshake for good,
    /// so that one shows nothing.
    pub(crate) fn is_followed(&self) -> bool {
        self.presented.sequence > 0
    }

    pub(super) fn reply_with(&self, state: ConnectionState) {
        *self.reply.lock().unwrap_or_else(PoisonError::into_inner) = Some(state);
    }
}

pub(crate) async fn carry(
    State((signer, access)): State<(Signer, Access)>,
    mut request: Request,
    next: Next,
) -> Response {
    let (signer, caller) = match Caller::from_extensions(request.extensions()) {
        Ok(caller) => (signer.for_caller(&caller), caller),
        Err(error) => return tarn_transport::to_status(error).into_http(),
    };
    let call = match Call::from_headers(&signer, request.headers()) {
        Ok(call) => Arc::new(call),
        Err(status) => return status.into_http(),
    };
    let is_handshake = request.uri().path() == HANDSHAKE;
    request.extensions_mut().insert(call.clone());
    let answered = AssertUnwindSafe(next.run(request)).catch_unwind().await;
    let mut response = answered.unwrap_or_else(|_| crate::batches::panicked().into_http());
    let reply = match is_handshake {
        true => Some(call.presented.clone()),
        false => call.reply.lock().unwrap_or_else(PoisonError::into_inner).take(),
    };
    if let Some(state) = reply {
        let token = signer.seal_text(PURPOSE, &state);
        let login = access.token(&caller).map(|login| format!("{LOGIN_SEPARATOR}{login}")).unwrap_or_default();
        let bearer = format!("Bearer {STATE_PREFIX}{token}{login}");
        for (name, text) in [(AUTHORIZATION, bearer), (SET_COOKIE, format!("{COOKIE_NAME}{token}"))] {
            response.headers_mut().extend(HeaderValue::try_from(text).map(|mut value| {
                value.set_sensitive(true);
                (name, value)
            }));
        }
    }
    response
}

/// The newest of the states that a call carries. One that is not valid fails the call.
fn newest_state(signer: &Signer, headers: &HeaderMap) -> Result<ConnectionState, Status> {
    let bearer = format!("Bearer {STATE_PREFIX}");
    let tokens = [(AUTHORIZATION, bearer.as_str()), (COOKIE, COOKIE_NAME)].into_iter().flat_map(|(name, prefix)| {
        let items =
            headers.get_all(name).into_iter().flat_map(|value| value.as_bytes().split(|byte| b",;".contains(byte)));
        items.filter_map(move |item| item.trim_ascii().strip_prefix(prefix.as_bytes()))
    });
    let mut newest =
        ConnectionState { connection: Some(super::encode(&Connection::default())), ..ConnectionState::default() };
    for token in tokens {
        let sealed = token.split(|byte| char::from(*byte) == LOGIN_SEPARATOR).next().unwrap_or_default();
        let Some(state @ ConnectionState { connection: Some(_), .. }) = signer.open_text(PURPOSE, sealed) else {
            return Err(Status::unauthenticated(
                "the connection's state is damaged or from another lake or user; connect again",
            ));
        };
        if state.sequence > newest.sequence {
            newest = state;
        }
    }
    Ok(newest)
}
