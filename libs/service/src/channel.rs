//! gRPC channels to other services, over TCP or inside the process.

use std::io;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::StreamExt;
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use tonic::transport::{Channel, Endpoint};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A peer that vanishes without closing its socket is noticed by pings.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// Each call has a small window of its own. Were the connection's small too, a few unread answers would stall the rest.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;
const PIPE_BYTES: usize = 1 << 20;

/// A channel to `grpc://host:port`, `http://host:port` or `host:port`. It connects at its first use.
pub fn connect(uri: &str) -> anyhow::Result<Channel> {
    let address = match uri.split_once("://") {
        None => uri,
        Some(("grpc" | "grpc+tcp" | "http", address)) => address,
        Some((scheme, _)) => bail!("cannot connect to {uri}: {scheme} is not supported; use grpc://host:port"),
    };
    let endpoint =
        Endpoint::from_shared(format!("http://{address}")).with_context(|| format!("{uri:?} is not an address"))?;
    let endpoint = endpoint.connect_timeout(CONNECT_TIMEOUT).initial_connection_window_size(CONNECTION_WINDOW_BYTES);
    Ok(endpoint.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_TIMEOUT).connect_lazy())
}

/// Serves gRPC over pipes in memory, so that one process runs the same code as a cluster. Dropping it stops it.
pub struct InMemoryServer {
    channel: Channel,
    _task: AbortOnDropHandle<()>,
}

impl InMemoryServer {
    /// Starts serving `routes`.
    pub fn start(routes: Routes) -> Self {
        let (connections, incoming) = mpsc::channel(1);
        let task = tokio::spawn(async move {
            let incoming = ReceiverStream::new(incoming).map(Ok::<_, io::Error>);
            if let Err(error) = tonic::transport::Server::builder()
                .add_routes(crate::calls::observed(routes))
                .serve_with_incoming(incoming)
                .await
            {
                tracing::error!(%error, "the in-process server stopped");
            }
        });
        let connector = tower::service_fn(move |_| {
            let connections = connections.clone();
            async move {
                let (client, server) = tokio::io::duplex(PIPE_BYTES);
                connections.send(server).await.map_err(|_| io::Error::other("the in-process server has stopped"))?;
                Ok::<_, io::Error>(TokioIo::new(client))
            }
        });
        let channel = Endpoint::from_static("http://in-memory")
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .connect_with_connector_lazy(connector);
        Self { channel, _task: AbortOnDropHandle::new(task) }
    }

    /// A channel to it.
    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }
}
