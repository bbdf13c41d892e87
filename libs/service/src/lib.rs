//! What every Tarn process shares: flags, runtimes, logs, traces, health checks, discovery, listening and stopping.

#![warn(clippy::unwrap_used)]

mod allocator;
mod args;
mod calls;
mod channel;
#[cfg(feature = "etcd")]
mod cluster;
mod cpu;
mod logs;
mod process;
mod server;
mod traces;

pub use args::{AllowArgs, S3Args, parse_bytes, parse_cache_size, parse_location, parse_size, read_backup};
pub use channel::InMemoryServer;
#[cfg(feature = "etcd")]
pub use cluster::{ClusterArgs, Node, Role};
pub use cpu::{cpu, on_cpu};
pub use logs::LogArgs;
pub use process::{report_restored, run};
pub use server::{DrainArgs, Server};
