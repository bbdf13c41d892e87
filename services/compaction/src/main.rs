//! The compaction service as a process of its own.

use std::net::SocketAddr;
use std::process::ExitCode;

use clap::Parser;
use tarn_compaction::{Compaction, JobArgs, ScheduleArgs};
use tarn_history::History;
use tarn_rpc::LakeClient;
use tarn_service::{ClusterArgs, LogArgs, Server, connect, discover};
use tarn_table::TableIo;
use tonic::service::Routes;

/// Tarn's compaction service: compacts tables, expires snapshots and collects garbage
#[derive(Parser)]
#[command(version)]
struct Args {
    /// Where to listen for gRPC
    #[arg(long, env = "TARN_GRPC_ADDR", value_name = "ADDRESS", default_value = "127.0.0.1:32013")]
    grpc_addr: SocketAddr,
    /// Where the other services reach this one, as host:port [default: the gRPC address]
    #[arg(long, env = "TARN_ADVERTISE_ADDR", value_name = "ADDRESS")]
    advertise_addr: Option<String>,
    /// Where to listen for HTTP
    #[arg(long, env = "TARN_HTTP_ADDR", value_name = "ADDRESS", default_value = "127.0.0.1:19123")]
    http_addr: SocketAddr,
    /// Where the catalog service is
    #[arg(long, env = "TARN_CATALOG_URI", value_name = "URI", default_value = "grpc://127.0.0.1:32011")]
    catalog_uri: String,
    #[command(flatten)]
    log: LogArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    jobs: JobArgs,
    #[command(flatten)]
    schedule: ScheduleArgs,
}

fn main() -> ExitCode {
    let Args { grpc_addr, advertise_addr, http_addr, catalog_uri, log, cluster, jobs, schedule } = Args::parse();
    tarn_service::run(&log, "info", async {
        let address = tarn_service::advertised(grpc_addr, advertise_addr)?;
        let (catalog, lake) = (connect(&catalog_uri)?, cluster.open().await?);
        let client = LakeClient::new(catalog, discover(cluster.coordinators().await?).await?);
        let compaction =
            Compaction::new(&jobs, &address, History::new(lake.clone()), client, TableIo::new(lake.storage().clone()))?;
        compaction.keep_watch(schedule);
        let (routes, services) = (Routes::new(compaction.server()), vec![tarn_compaction::SERVICE_NAME]);
        let server = Server { lake, routes, services, grpc_addr, http_addr };
        tarn_service::announced(cluster.compactors().await?, &address, server.run()).await
    })
}
