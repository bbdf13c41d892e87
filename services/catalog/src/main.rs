//! The catalog service as a process of its own.

use std::net::SocketAddr;
use std::process::ExitCode;

use clap::Parser;
use tarn_history::History;
use tarn_service::{ClusterArgs, LogArgs, Role};
use tonic::service::Routes;

/// Tarn's catalog: reads refs, history and tables
#[derive(Parser)]
#[command(version)]
struct Args {
    /// Where to listen for gRPC
    #[arg(long, env = "TARN_GRPC_ADDR", value_name = "ADDRESS", default_value = "127.0.0.1:32011")]
    grpc_addr: SocketAddr,

    /// Where to listen for HTTP
    #[arg(long, env = "TARN_HTTP_ADDR", value_name = "ADDRESS", default_value = "127.0.0.1:19120")]
    http_addr: SocketAddr,

    #[command(flatten)]
    log: LogArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

fn main() -> ExitCode {
    let Args { grpc_addr, http_addr, log, cluster } = Args::parse();
    tarn_service::run("tarn-catalog", (&log, "info"), async {
        let node = cluster.open(grpc_addr).await?;
        let routes = Routes::new(tarn_catalog::server(History::new(node.lake.clone())));
        node.serve(Role::Catalog, (tarn_catalog::SERVICE_NAME, routes), http_addr).await
    })
}
