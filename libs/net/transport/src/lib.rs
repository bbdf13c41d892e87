//! What both ends of a gRPC call share: channels, credentials, limits, and how an error becomes a status and back.
//!
//! This crate knows nothing of tables, so `tarn-auth` and `tarn-server` can use it and stay independent of them.

#![warn(clippy::unwrap_used)]

mod channel;
mod details;
mod route;
mod status;

pub use channel::{CONNECTION_WINDOW_BYTES, CallHeaders, Credential, Stamped, Trust, connect};
pub use route::Route;
pub use status::{code_of, from_status, kind_of, to_status};

/// The largest gRPC message that a service sends or takes. A commit describes each of its files.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;
