//! Carries a connection's ref and namespace from call to call, in the client's headers.
//!
//! ADBC keeps no cookies, and returns the last `authorization` header that it got. JDBC keeps
//! cookies. So the signed state goes out as both. It is sent only when it is new, or a slow call's
//! reply would undo a later `USE`. A client that would forget a `USE`, and write to the wrong
//! branch, is refused it. The header takes the place of the client's own credentials, so it holds a login too.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use futures::FutureExt;
use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use tarn_auth::{Access, Caller, LOGIN_SEPARATOR, STATE_PREFIX, Signer};
use tarn_proto::query::v1 as proto;
use tarn_statements::{Connection, Transaction};
use tonic::Status;

use crate::headers::Chosen;

/// Clients limit a call's headers to 8 KiB, and the state is in them twice, in base64.
const MAX_STATE_BYTES: usize = 2500;
const PURPOSE: &str = "connection";
const COOKIE_NAME: &str = "tarn_connection=";
const HANDSHAKE: &str = "/arrow.flight.protocol.FlightService/Handshake";

/// The connection as one call sees it.
pub(crate) struct CallState {
    /// With what the call's headers choose.
    pub(crate) connection: Connection,
    pub(crate) is_jdbc: bool,
    /// Without that.
    carried: Connection,
    chosen: Chosen,
    /// Zero unless the client has shown that it follows the state. Many keep the token of a
    /// handshake for good, so that one shows nothing.
    sequence: u64,
    changed: OnceLock<Connection>,
}

impl CallState {
    pub(crate) fn of<T>(request: &tonic::Request<T>) -> Result<Arc<Self>, Status> {
        request.extensions().get().cloned().ok_or_else(|| Status::internal("the call has no connection state"))
    }

    fn from_headers(signer: &Signer, headers: &HeaderMap) -> Result<Self, Status> {
        let ((carried, sequence), chosen) = (presented(signer, headers)?, Chosen::from_headers(headers)?);
        let is_jdbc = crate::jdbc::is_caller(headers);
        Ok(Self {
            connection: chosen.over(carried.clone()),
            is_jdbc,
            carried,
            chosen,
            sequence,
            changed: OnceLock::new(),
        })
    }

    /// Whether the client has shown that it hands back what it is given.
    pub(crate) fn is_followed(&self) -> bool {
        self.sequence > 0
    }

    pub(crate) fn change_to(&self, connection: Connection) -> Result<(), Status> {
        self.carry_on_with(self.chosen.lifted(connection, &self.carried)?)
    }

    pub(crate) fn reset(&self) -> Result<(), Status> {
        self.carry_on_with(Connection::default())
    }

    fn carry_on_with(&self, connection: Connection) -> Result<(), Status> {
        if connection == self.carried {
            return Ok(());
        }
        if !self.is_followed() {
            return Err(Status::failed_precondition(
                "this statement needs a client that returns the server's cookie or authorization header, and this one \
                 has not. Turn on its cookie support, send the headers tarn-ref and tarn-namespace, or name tables in \
                 full, as in shop.`sales@dev`",
            ));
        }
        if prost::Message::encoded_len(&encode(&connection)) > MAX_STATE_BYTES {
            return Err(Status::resource_exhausted("the connection has too many temporary views; drop some"));
        }
        self.changed.set(connection).map_err(|_| Status::internal("one call changed its connection twice"))
    }
}

pub(crate) async fn carry(
    State((signer, access)): State<(Signer, Access)>,
    mut request: Request,
    next: Next,
) -> Response {
    let (signer, caller) = match Caller::of(request.extensions()) {
        Ok(caller) => (signer.of(&caller), caller),
        Err(error) => return tarn_transport::to_status(error).into_http(),
    };
    let state = match CallState::from_headers(&signer, request.headers()) {
        Ok(state) => Arc::new(state),
        Err(status) => return status.into_http(),
    };
    let is_handshake = request.uri().path() == HANDSHAKE;
    request.extensions_mut().insert(state.clone());
    let answered = AssertUnwindSafe(next.run(request)).catch_unwind().await;
    let mut response = answered.unwrap_or_else(|_| crate::batches::panicked().into_http());
    if is_handshake || !state.is_followed() || state.changed.get().is_some() {
        let message = proto::ConnectionState {
            sequence: state.sequence + u64::from(!is_handshake),
            connection: Some(encode(state.changed.get().unwrap_or(&state.carried))),
        };
        let token = signer.seal_text(PURPOSE, &message);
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

/// The newest of the states that a call carries, and its sequence number. One that is not valid fails the call.
fn presented(signer: &Signer, headers: &HeaderMap) -> Result<(Connection, u64), Status> {
    let bearer = format!("Bearer {STATE_PREFIX}");
    let tokens = [(AUTHORIZATION, bearer.as_str()), (COOKIE, COOKIE_NAME)].into_iter().flat_map(|(name, prefix)| {
        let items =
            headers.get_all(name).into_iter().flat_map(|value| value.as_bytes().split(|byte| b",;".contains(byte)));
        items.filter_map(move |item| item.trim_ascii().strip_prefix(prefix.as_bytes()))
    });
    let mut newest = (Connection::default(), 0);
    for token in tokens {
        let sealed = token.split(|byte| char::from(*byte) == LOGIN_SEPARATOR).next().unwrap_or_default();
        let state = signer.open_text(PURPOSE, sealed);
        let Some(proto::ConnectionState { sequence, connection: Some(connection) }) = state else {
            return Err(Status::unauthenticated(
                "the connection's state is damaged or from another lake or user; connect again",
            ));
        };
        if sequence > newest.1 {
            newest = (decode(connection), sequence);
        }
    }
    Ok(newest)
}

pub(crate) fn encode(connection: &Connection) -> proto::Connection {
    let Connection { reference, commit, namespace, settings, temporary_views, transaction } = connection.clone();
    let transaction =
        transaction.map(|Transaction { name, branch, base, epoch }| proto::Transaction { name, branch, base, epoch });
    proto::Connection { reference, commit, namespace, settings, temporary_views, transaction }
}

pub(crate) fn decode(connection: proto::Connection) -> Connection {
    let proto::Connection { reference, commit, namespace, settings, temporary_views, transaction } = connection;
    let transaction =
        transaction.map(|proto::Transaction { name, branch, base, epoch }| Transaction { name, branch, base, epoch });
    Connection { reference, commit, namespace, settings, temporary_views, transaction }
}
