//! How Tarn's services load and commit: the clients of the other services, the messages
//! that both ends convert, and the one mapping from errors to gRPC codes.

#![warn(clippy::unwrap_used)]

mod catalog;
mod change;
mod channel;
mod client;
mod compaction;
mod error;
mod file;
mod filter;
mod replicas;
mod rerun;
mod retry;

pub use catalog::LakeInfo;
pub use change::{Action, Change, Source, decode_behavior};
pub use channel::{CONNECTION_WINDOW_BYTES, Credential, Stamp, Stamped, Trust, connect};
pub use client::{Label, LakeClient, Landed, MergeRequest, Turn};
pub use compaction::{CompactionClient, procedure_name};
pub use error::{Error, Result, invalid};
pub use file::{decode_file, encode_file};
pub use filter::{decode_filter, encode_filter};
pub use replicas::{Members, Replicas};
pub use rerun::Reruns;

/// The largest gRPC message that a service sends or takes. A commit describes each of its files.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;
