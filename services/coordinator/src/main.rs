//! The coordinator as a process of its own.

use std::net::SocketAddr;
use std::process::ExitCode;

use clap::Parser;
use tarn_history::History;
use tarn_service::{ClusterArgs, LogArgs, Server};
use tarn_table::TableIo;
use tonic::service::Routes;

/// Tarn's coordinator: commits, merges and moves refs
#[derive(Parser)]
#[command(version)]
struct Args {
    /// Where to listen for gRPC
    #[arg(long, env = "TARN_GRPC_ADDR", value_name = "ADDRESS", default_value = "127.0.0.1:32012")]
    grpc_addr: SocketAddr,

    /// Where the other services reach this one, as host:port [default: the gRPC address]
    #[arg(long, env = "TARN_ADVERTISE_ADDR", value_name = "ADDRESS")]
    advertise_addr: Option<String>,
    /// Where to listen for HTTP
    #[arg(long, env = "TARN_HTTP_ADDR", value_name = "ADDRESS", default_value = "127.0.0.1:19122")]
    http_addr: SocketAddr,

    #[command(flatten)]
    log: LogArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

fn main() -> ExitCode {
    let Args { grpc_addr, advertise_addr, http_addr, log, cluster } = Args::parse();
    tarn_service::run(&log, "info", async {
        let address = tarn_service::advertised(grpc_addr, advertise_addr)?;
        let lake = cluster.open().await?;
        let io = TableIo::new(lake.storage().clone());
        let routes = Routes::new(tarn_coordinator::server(History::new(lake.clone()), io).await?);
        let server = Server { lake, routes, services: vec![tarn_coordinator::SERVICE_NAME], grpc_addr, http_addr };
        tarn_service::announced(cluster.coordinators().await?, &address, server.run()).await
    })
}
