//! The query service as a process of its own.

use std::net::SocketAddr;
use std::process::ExitCode;

use clap::Parser;
use tarn_query::QueryArgs;
use tarn_rpc::{CompactionClient, LakeClient};
use tarn_service::{ClusterArgs, LogArgs, Server, connect, discover};
use tarn_table::TableIo;

/// Tarn's query service: Arrow Flight SQL
#[derive(Parser)]
#[command(version)]
struct Args {
    /// Where to listen for Flight SQL
    #[arg(long, env = "TARN_FLIGHT_ADDR", value_name = "ADDRESS", default_value = "127.0.0.1:32010")]
    flight_addr: SocketAddr,

    /// Where to listen for HTTP
    #[arg(long, env = "TARN_HTTP_ADDR", value_name = "ADDRESS", default_value = "127.0.0.1:19121")]
    http_addr: SocketAddr,

    /// Where the catalog service is
    #[arg(long, env = "TARN_CATALOG_URI", value_name = "URI", default_value = "grpc://127.0.0.1:32011")]
    catalog_uri: String,

    #[command(flatten)]
    query: QueryArgs,

    #[command(flatten)]
    log: LogArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

fn main() -> ExitCode {
    let args = Args::parse();
    tarn_service::run(&args.log, "info", async {
        let (catalog, lake) = (connect(&args.catalog_uri)?, args.cluster.open().await?);
        let client = LakeClient::new(catalog, discover(args.cluster.coordinators().await?).await?);
        let compaction = CompactionClient::new(discover(args.cluster.compactors().await?).await?);
        let routes =
            tarn_query::routes(&args.query, &lake, (client, compaction), TableIo::new(lake.storage().clone()))?;
        let services = vec![tarn_query::SERVICE_NAME];
        Server { lake, routes, services, grpc_addr: args.flight_addr, http_addr: args.http_addr }.run().await
    })
}
