//! Tarn's gRPC APIs, generated from `proto/`. The messages that a lake stores are in `tarn-records`.

#[expect(unreachable_pub, reason = "only the packages inside `tarn` are exported")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/packages.rs"));
}

pub use generated::tarn::*;

/// The encoded `FileDescriptorSet` of every package, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
