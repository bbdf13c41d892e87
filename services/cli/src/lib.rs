//! The `tarn` program: a whole lake in one process, and a client for one that runs elsewhere.

#![warn(clippy::unwrap_used)]

mod client;
mod demo;
mod embedded;
mod fsck;
mod json;
mod output;
mod serve;
mod sql;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
pub use client::{Answer, Client};
pub use embedded::Embedded;
use tarn_service::LogArgs;

/// An Apache Iceberg lakehouse with Git-like branches
#[derive(Parser)]
#[command(name = "tarn", version)]
struct Args {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    log: LogArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a lake over Arrow Flight SQL
    Serve(serve::Args),
    /// Run SQL, on a server or straight on a data directory
    Sql(sql::Args),
    /// Check that all which the refs need is there and undamaged; it changes nothing
    Fsck(fsck::Args),
    /// Play a short story of branches and time travel on a throwaway lake
    Demo,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Args { command, log } = Args::parse();
    match command {
        Command::Serve(args) => tarn_service::run(&log, "info", serve::run(args)),
        Command::Sql(args) => tarn_service::run(&log, "error", sql::run(args)),
        Command::Fsck(args) => tarn_service::run(&log, "error", fsck::run(args)),
        Command::Demo => tarn_service::run(&log, "error", demo::run()),
    }
}
