//! What every Tarn process shares: flags, logs, health checks, listening and stopping.

#![warn(clippy::unwrap_used)]

mod args;
mod channel;
#[cfg(feature = "etcd")]
mod discovery;
mod process;
mod server;

#[cfg(feature = "etcd")]
pub use args::ClusterArgs;
pub use args::{LogArgs, S3Args, parse_location, parse_size};
pub use channel::{InMemoryServer, connect};
#[cfg(feature = "etcd")]
pub use discovery::{advertised, announced, discover};
pub use process::run;
pub use server::Server;
