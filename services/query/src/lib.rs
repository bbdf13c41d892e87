//! The query service: Arrow Flight SQL.
//!
//! It keeps nothing between calls. A connection's state, tickets and prepared statements all travel
//! with the client, so any replica can answer any call.

#![warn(clippy::unwrap_used)]

mod batches;
mod flight;
mod ingest;
mod server_info;
mod signer;
mod state;
mod ticket;

use arrow_flight::flight_service_server::FlightServiceServer;
use clap::builder::NonEmptyStringValueParser;
use tarn_rpc::LakeClient;
use tarn_session::Runner;
use tarn_store::Lake;
use tarn_table::TableIo;
use tonic::service::Routes;

use crate::signer::Signer;

/// The gRPC service's full name.
pub const SERVICE_NAME: &str = <FlightServiceServer<()> as tonic::server::NamedService>::NAME;

/// The catalog's name unless `--catalog` gives another.
pub const DEFAULT_CATALOG: &str = "tarn";

/// The flags of the query service.
#[derive(clap::Args, Clone, Debug)]
pub struct QueryArgs {
    /// The catalog's name in SQL
    #[arg(long, env = "TARN_CATALOG", value_name = "NAME", default_value = DEFAULT_CATALOG, value_parser = NonEmptyStringValueParser::new())]
    pub catalog: String,
}

/// The Flight SQL service of `lake`, which reads and commits through `client`.
pub fn routes(args: &QueryArgs, lake: &Lake, client: LakeClient, io: TableIo) -> Routes {
    let signer = Signer::new(lake.signing_key());
    let runner = Runner::new(args.catalog.clone(), lake.warehouse().clone(), client, io);
    let server = FlightServiceServer::new(flight::FlightSql { runner, signer: signer.clone() })
        .max_decoding_message_size(tarn_rpc::MAX_MESSAGE_BYTES);
    let carry_state = axum::middleware::from_fn_with_state(signer, state::carry);
    Routes::new(server).into_axum_router().route_layer(carry_state).into()
}
