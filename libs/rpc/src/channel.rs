//! gRPC channels to Tarn's services.

use std::time::Duration;

use tonic::Code;
use tonic::transport::{Channel, Endpoint};

use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A peer that vanishes without closing its socket is noticed by pings.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// Each call has a small window of its own. Were the connection's small too, a few unread answers would stall the rest.
pub const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

/// A channel to `grpc://host:port`, `http://host:port` or `host:port`. It connects at its first use.
pub fn connect(uri: &str) -> Result<Channel> {
    let invalid = |message| Error::new(Code::InvalidArgument, message);
    let address = match uri.split_once("://") {
        None => uri,
        Some(("grpc" | "grpc+tcp" | "http", address)) => address,
        Some((scheme, _)) => {
            return Err(invalid(format!("cannot connect to {uri}: {scheme} is not supported; use grpc://host:port")));
        }
    };
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .map_err(|_| invalid(format!("{uri:?} is not an address")))?;
    let endpoint = endpoint.connect_timeout(CONNECT_TIMEOUT).initial_connection_window_size(CONNECTION_WINDOW_BYTES);
    Ok(endpoint.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_TIMEOUT).connect_lazy())
}
