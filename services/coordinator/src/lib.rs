//! The coordinator: the only writer of refs.
//!
//! Safety comes from the ref store's compare-and-swap alone. Requests for one ref take turns here
//! only to save work, so two coordinators on one branch are slow, never wrong.

#![warn(clippy::unwrap_used)]

mod changes;
mod grpc;
mod operation;
mod settle;

use tarn_history::{History, Provenance};
pub use tarn_proto::coordinator::v1::coordinator_service_server::SERVICE_NAME;
use tarn_proto::coordinator::v1::coordinator_service_server::{CoordinatorService, CoordinatorServiceServer};
use tarn_table::TableIo;

struct Coordinator {
    history: History,
    io: TableIo,
    turns: tarn_rpc::Turns,
}

/// The coordinator of `history`, as a gRPC service. A new lake gets its branch `main` first.
pub async fn server(
    history: History,
    io: TableIo,
) -> tarn_rpc::Result<CoordinatorServiceServer<impl CoordinatorService>> {
    let request_id = uuid::Uuid::new_v4().to_string();
    history.initialize(&Provenance { request_id, author: "tarn".to_owned(), time_micros: now_micros() }).await?;
    let server = CoordinatorServiceServer::new(Coordinator { history, io, turns: tarn_rpc::Turns::default() });
    Ok(server.max_decoding_message_size(tarn_rpc::MAX_MESSAGE_BYTES))
}

fn now_micros() -> i64 {
    chrono::Utc::now().timestamp_micros()
}
