//! The coordinator: the only writer of refs.
//!
//! Safety comes from the ref store's compare-and-swap alone. Requests for one ref queue here only to share the work, so
//! two coordinators on one branch are slow, never wrong.
//!
//! A request passes through the modules in this order:
//!
//! 1. `grpc` decodes it into the types of `request`.
//! 2. `intake` validates it, and has `permission` check the caller's grants.
//! 3. `preparation` does slow work ahead of time, and `checks` runs the checks of a merge.
//! 4. `queues` puts it in a batch with the other requests for its ref.
//! 5. `chain` makes the batch's commits, with `changes` for a writer's changes and `tarn-merge` for merges.
//! 6. `settle` swaps the ref, and answers each request.
//!
//! `turns`, `holds` and `gates` are locks that keep slow writers from starving. No commit's safety depends on them.

#![warn(clippy::unwrap_used)]

mod chain;
mod changes;
mod checks;
mod files;
mod gates;
mod grpc;
mod holds;
mod intake;
mod permission;
mod preparation;
mod queues;
mod request;
mod settle;
mod turns;
mod updates;

use std::sync::Arc;
use std::time::Duration;

use tarn_auth::Holders;
use tarn_history::{Cutoff, History, Provenance};
use tarn_merge::Workspace;
pub use tarn_proto::coordinator::v1::coordinator_service_server::SERVICE_NAME;
use tarn_proto::coordinator::v1::coordinator_service_server::{CoordinatorService, CoordinatorServiceServer};
use tarn_rpc::CheckClient;
use tarn_store::Location;
use tarn_table::{AllowedLocations, TableIo};

/// The flags of the coordinator.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Limits")]
pub struct CoordinatorArgs {
    /// How many transactions one user may have open
    #[arg(long, env = "TARN_MAX_TRANSACTIONS", value_name = "COUNT", default_value_t = 1000)]
    max_transactions: usize,

    /// How long one check may run before it fails its merge
    #[arg(long, env = "TARN_CHECK_TIMEOUT", value_name = "TIME", default_value = "60s", value_parser = time_limit)]
    check_timeout: Duration,
}

fn time_limit(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .ok()
        .filter(|time| time.as_millis() > 0)
        .ok_or("give a time above zero, such as 90s or 5m")
}

impl Default for CoordinatorArgs {
    fn default() -> Self {
        tarn_server::defaults()
    }
}

#[derive(Clone)]
struct Coordinator {
    holders: Holders,
    max_transactions: usize,
    workspace: Workspace,
    places: Arc<AllowedLocations>,
    queues: Arc<queues::Queues>,
    preparations: Arc<preparation::Preparations>,
    turns: Arc<turns::TableQueues>,
    holds: Arc<holds::TableLocks>,
    gates: Arc<gates::Gates>,
    checker: checks::Checker,
    _stamp_pruner: Arc<tarn_store::StampPruner>,
}

impl Coordinator {
    /// The workspace for a ref write that lands only if garbage collection's cutoff is still `cutoff`.
    fn workspace_under(&self, cutoff: Cutoff) -> Workspace {
        let mut workspace = self.workspace.clone();
        workspace.cutoff = Arc::new(cutoff);
        workspace
    }
}

/// Makes the coordinator of `history`, as a gRPC service. The checks of merges are run through `queries`.
///
/// A new lake gets its branch `main` first.
pub async fn server(
    history: History,
    io: TableIo,
    args: &CoordinatorArgs,
    allowed: &[Location],
    queries: CheckClient,
) -> tarn_error::Result<CoordinatorServiceServer<impl CoordinatorService + use<>>> {
    let world = io.storage().world();
    let (request_id, time_micros) = (world.new_id().to_string(), world.now_micros());
    history.initialize(&Provenance { request_id, author: "tarn".to_owned(), time_micros }).await?;
    let places =
        Arc::new(AllowedLocations { warehouse: history.lake().warehouse().clone(), allowed: allowed.to_vec() });
    let (holders, max_transactions) = (Holders::new(history.clone()), args.max_transactions);
    let stamp_pruner = Arc::new(history.lake().start_pruning_stamps());
    let workspace = Workspace::new(history, io);
    let server = CoordinatorServiceServer::new(Coordinator {
        holders,
        max_transactions,
        workspace,
        places,
        queues: Arc::default(),
        preparations: Arc::default(),
        turns: Arc::default(),
        holds: Arc::default(),
        gates: Arc::default(),
        checker: checks::Checker { client: queries, timeout: args.check_timeout },
        _stamp_pruner: stamp_pruner,
    });
    Ok(server.max_decoding_message_size(tarn_transport::MAX_MESSAGE_BYTES))
}
