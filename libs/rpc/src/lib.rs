//! How Tarn's services load and commit: the client of the catalog and the coordinator, the messages
//! that both ends convert, and the one mapping from errors to gRPC codes.

#![warn(clippy::unwrap_used)]

mod change;
mod client;
mod error;
mod file;
mod filter;
mod retry;
mod turns;

pub use change::{Action, Change, decode_behavior};
pub use client::{LakeClient, MergeRequest};
pub use error::{Error, Result};
pub use turns::Turns;

/// The largest gRPC message that a service sends or takes. A commit describes each of its files.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;
