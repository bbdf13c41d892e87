//! Listens on a gRPC and an HTTP address until the process is told to stop.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use futures::TryFutureExt;
use tarn_store::Lake;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

/// How long running calls get to finish after SIGTERM.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
/// How often gRPC health looks at the ref store.
const HEALTH_INTERVAL: Duration = Duration::from_secs(2);
/// A client that vanishes without closing its socket is noticed by pings.
const PING_INTERVAL: Duration = Duration::from_secs(60);

/// Services that are ready, and where to offer them.
pub struct Server {
    /// The lake. The services are ready while its ref store answers.
    pub lake: Lake,
    /// The gRPC services.
    pub routes: Routes,
    /// Their full names, for health and reflection.
    pub services: Vec<&'static str>,
    /// Where to listen for gRPC.
    pub grpc_addr: SocketAddr,
    /// Where to listen for HTTP.
    pub http_addr: SocketAddr,
}

impl Server {
    /// Serves until SIGTERM or SIGINT, and then lets running calls finish.
    pub async fn run(self) -> anyhow::Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let (reporter, health) = tonic_health::server::health_reporter();
        report(&reporter, &self.services, ServingStatus::Serving).await;
        let routes = add_reflection(self.routes.add_service(health), &self.services)?;
        let (grpc, http) = (bind(self.grpc_addr).await?, bind(self.http_addr).await?);
        tracing::info!(grpc = %grpc.local_addr()?, http = %http.local_addr()?, warehouse = %self.lake.warehouse(), "ready");

        let stop = CancellationToken::new();
        let grpc = tonic::transport::Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .add_routes(routes)
            .serve_with_incoming_shutdown(TcpIncoming::from(grpc).with_nodelay(Some(true)), stop.cancelled());
        let pages = axum::Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready));
        let http = axum::serve(http, pages.with_state(self.lake.clone()))
            .with_graceful_shutdown(stop.clone().cancelled_owned());
        let serving = futures::future::try_join(grpc.err_into::<anyhow::Error>(), http.into_future().err_into());
        let stopping = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                () = watch_health(&self.lake, &reporter, &self.services) => {}
            }
            tracing::info!("stopping");
            report(&reporter, &self.services, ServingStatus::NotServing).await;
            stop.cancel();
            let _ = tokio::time::timeout(DRAIN_TIMEOUT, interrupt.recv()).await;
        };
        tokio::select! {
            served = serving => served.map(drop)?,
            () = stopping => tracing::warn!("some calls were still running, and are cut off"),
        }
        Ok(())
    }
}

async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

async fn ready(State(lake): State<Lake>) -> (StatusCode, String) {
    match lake.check().await {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
    }
}

async fn watch_health(lake: &Lake, reporter: &HealthReporter, services: &[&str]) {
    let mut was_ready = true;
    loop {
        tokio::time::sleep(HEALTH_INTERVAL).await;
        let checked = lake.check().await;
        if checked.is_ok() != was_ready {
            was_ready = checked.is_ok();
            match checked {
                Ok(()) => tracing::info!("ready again"),
                Err(error) => tracing::warn!(%error, "not ready"),
            }
            report(reporter, services, if was_ready { ServingStatus::Serving } else { ServingStatus::NotServing })
                .await;
        }
    }
}

/// The empty name stands for the whole server.
async fn report(reporter: &HealthReporter, services: &[&str], status: ServingStatus) {
    for service in services.iter().chain(&[""]) {
        reporter.set_service_status(service, status).await;
    }
}

/// Clients are split between the two versions of the protocol.
fn add_reflection(routes: Routes, services: &[&str]) -> anyhow::Result<Routes> {
    let builder = || {
        let described = services.iter().chain(&["grpc.health.v1.Health"]);
        described
            .fold(tonic_reflection::server::Builder::configure(), |builder, name| builder.with_service_name(*name))
            .register_encoded_file_descriptor_set(tarn_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(routes.add_service(builder().build_v1()?).add_service(builder().build_v1alpha()?))
}
