//! Takes connections on the two ports, with or without TLS.

use std::io;
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use futures::{FutureExt, Stream, StreamExt, stream};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;

use crate::http::converse;
use crate::tls::handshake;

/// A client that vanishes without closing its socket is noticed by pings.
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// How long those who connected just before the port closed get to begin a call.
pub(crate) const LAST_CALL: Duration = Duration::from_millis(250);
/// What a client may send on one call before the server has read it. That is a few batches of a bulk load.
const CALL_WINDOW_BYTES: u32 = 4 << 20;
/// With HTTP/2's 16 KiB, a bulk load spends much of its time handing frames from thread to thread.
const FRAME_BYTES: u32 = 1 << 20;
const MAX_HANDSHAKES: usize = 1024;
/// Accepting fails when the process has run out of files.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) fn grpc_server() -> tonic::transport::Server {
    tonic::transport::Server::builder()
        .max_frame_size(FRAME_BYTES)
        .initial_stream_window_size(CALL_WINDOW_BYTES)
        .initial_connection_window_size(4 * CALL_WINDOW_BYTES)
}

/// Ends when the calls that were running at `stop` have.
pub(crate) async fn serve_grpc(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    routes: Routes,
    stop: CancellationToken,
) -> Result<(), tonic::transport::Error> {
    let server = grpc_server().http2_keepalive_interval(Some(PING_INTERVAL)).add_routes(routes);
    let sockets = until(listener, stop);
    let Some(tls) = tls else {
        return server.serve_with_incoming_shutdown(linger(sockets), std::future::pending()).await;
    };
    let handshakes = sockets.map(move |socket| {
        let tls = tls.clone();
        async move {
            match socket {
                Ok(socket) => handshake(tls, socket).await.map(Ok),
                Err(error) => Some(Err(error)),
            }
        }
    });
    let secured = handshakes.buffer_unordered(MAX_HANDSHAKES).filter_map(std::future::ready);
    server.serve_with_incoming_shutdown(linger(secured), std::future::pending()).await
}

/// It closes the port as it ends.
fn until(listener: TcpListener, stop: CancellationToken) -> impl Stream<Item = io::Result<TcpStream>> {
    let mut incoming = Some(TcpIncoming::from(listener).with_nodelay(Some(true)));
    let mut stopped = Box::pin(stop.cancelled_owned().fuse());
    stream::poll_fn(move |context| {
        match incoming.as_mut().map_or(Poll::Ready(None), |port| port.poll_next_unpin(context)) {
            Poll::Pending if stopped.poll_unpin(context).is_ready() => {
                incoming = None;
                Poll::Ready(None)
            }
            polled => polled,
        }
    })
}

/// When its stream ends, the server closes the connections that have not begun a call. A proxy can try elsewhere if it
/// is refused, and cannot once it has sent its call.
fn linger<T>(sockets: impl Stream<Item = T>) -> impl Stream<Item = T> {
    sockets.chain(stream::once(async { tokio::time::sleep(LAST_CALL).await }).filter_map(async |()| None))
}

/// Never ends. Each request has its client's address among its extensions.
pub(crate) async fn serve_http(listener: TcpListener, tls: Option<TlsAcceptor>, pages: Router) {
    loop {
        let Ok((socket, peer)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (tls, pages, _) = (tls.clone(), pages.clone(), socket.set_nodelay(true));
        tokio::spawn(async move {
            match tls {
                None => converse(socket, pages, peer).await,
                Some(tls) => converse(handshake(tls, socket).await?, pages, peer).await,
            }
        });
    }
}
