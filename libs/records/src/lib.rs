//! The protobuf messages that a lake stores, generated from `proto/tarn/storage` and `proto/tarn/lake`.
//!
//! The services' calls are in `tarn-proto`, so that code which only reads a lake needs no gRPC.

#[expect(unreachable_pub, reason = "only the packages inside `tarn` are exported")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/packages.rs"));
}

pub use generated::tarn::*;
