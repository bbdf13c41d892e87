//! gRPC channels to Tarn's services, and what each call says about its caller.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tarn_error::{Error, Result};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};

use crate::Route;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A peer that vanishes without closing its socket is noticed by pings.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// HTTP/2's flow-control window for a whole connection. Each call has a small window of its own. If the connection's
/// window were small too, a few unread answers would stall all other calls.
pub const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

/// How a server's certificate is checked.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// The certificate authorities, in PEM. Without any, the system's are trusted.
    pub authorities: Option<Vec<u8>>,
    /// The name that the certificate must have, if that is not the host in the address.
    pub name: Option<String>,
}

/// A channel to `grpc://host:port`, `grpc+tls://host:port` or `host:port`. The channel connects at its first use.
pub fn connect(uri: &str, trust: &Trust) -> Result<Channel> {
    let invalid = |message| Error::invalid(message);
    if uri.contains('@') {
        return Err(invalid("a server's address takes no user or password".to_owned()));
    }
    let (scheme, address) = match uri.split_once("://") {
        None => ("http", uri),
        Some(("grpc" | "grpc+tcp" | "http", address)) => ("http", address),
        Some(("grpc+tls" | "https", address)) => ("https", address),
        Some((scheme, _)) => {
            let remedy = "use grpc://host:port or grpc+tls://host:port";
            return Err(invalid(format!("cannot connect to {uri}: {scheme} is not supported; {remedy}")));
        }
    };
    let mut endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))
        .map_err(|_| invalid(format!("{uri:?} is not an address")))?;
    if scheme == "https" {
        let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        let tls = ClientTlsConfig::new().domain_name(trust.name.as_deref().unwrap_or(host)).timeout(CONNECT_TIMEOUT);
        let tls = match &trust.authorities {
            Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
            None => tls.with_native_roots(),
        };
        endpoint = endpoint.tls_config(tls).map_err(|error| {
            let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            invalid(format!("cannot use TLS towards {uri}: {cause}"))
        })?;
    }
    let endpoint = endpoint.connect_timeout(CONNECT_TIMEOUT).initial_connection_window_size(CONNECTION_WINDOW_BYTES);
    Ok(endpoint.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_TIMEOUT).connect_lazy())
}

/// The value of an `authorization` header.
#[derive(Clone)]
pub struct Credential(AsciiMetadataValue);

impl Credential {
    /// An API token, an OIDC token, or one that a server has given.
    pub fn bearer(token: &str) -> Result<Self> {
        Self::new(format!("Bearer {token}"))
    }

    /// A user and their password.
    pub fn basic(user: &str, password: &str) -> Result<Self> {
        Self::new(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
    }

    fn new(header: String) -> Result<Self> {
        let mut value = AsciiMetadataValue::try_from(header)
            .map_err(|_| Error::invalid("the token has a character that no token has"))?;
        value.set_sensitive(true);
        Ok(Self(value))
    }
}

impl std::fmt::Debug for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Credential")
    }
}

/// A gRPC interceptor that adds two headers to each call: the current trace, and the credential if there is one.
#[derive(Clone, Default)]
pub struct CallHeaders(pub Option<Credential>);

/// A channel whose calls get the headers of a [`CallHeaders`].
pub type Stamped = InterceptedService<Route, CallHeaders>;

impl CallHeaders {
    /// Adds the headers to each call of `channel`.
    pub fn on(&self, channel: impl Into<Route>) -> Stamped {
        InterceptedService::new(channel.into(), self.clone())
    }
}

impl Interceptor for CallHeaders {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(parent) = tarn_telemetry::trace_parent().and_then(|parent| parent.parse().ok()) {
            request.metadata_mut().insert(tarn_telemetry::TRACE_HEADER, parent);
        }
        if let Some(Credential(value)) = &self.0 {
            // A Flight call carries its connection's state in this header too, and nginx refuses a header that comes twice.
            let values =
                [value].into_iter().chain(request.metadata().get("authorization")).map(|value| value.as_bytes());
            let mut joined = AsciiMetadataValue::try_from(Vec::from_iter(values).join(b", ".as_slice()))
                .map_err(|_| Status::internal("the credential cannot be sent in a header"))?;
            joined.set_sensitive(true);
            request.metadata_mut().insert("authorization", joined);
        }
        Ok(request)
    }
}
