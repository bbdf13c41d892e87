//! The `tarn` program: a whole lake in one process, and a client for one that runs elsewhere.

#![warn(clippy::unwrap_used)]

mod backup;
mod client;
mod connect;
mod data_dir;
mod demo;
mod embedded;
mod fsck;
mod health;
mod json;
mod migrate;
mod output;
mod serve;
mod sharing;
mod source;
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
    /// Register the tables of a Nessie or Iceberg REST catalog, without copying their data
    Migrate(migrate::Args),
    /// Check that all which the refs need is there and undamaged; it changes nothing
    Fsck(source::SourceArgs),
    /// Save the lake's refs and all else that is not in its warehouse to a file
    Backup(backup::SaveArgs),
    /// Load a backup into a new data directory; for a cluster, use tarn-coordinator restore
    Restore(backup::RestoreArgs),
    /// Ask a server whether it is ready, and exit with code 1 if not
    Health(health::Args),
    /// Play a short story of branches and time travel on a throwaway lake
    Demo,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Args { command, log } = Args::parse();
    let level = if matches!(command, Command::Serve(_)) { "info" } else { "error" };
    tarn_service::run("tarn", (&log, level), async {
        let outcome = match command {
            Command::Serve(args) => serve::run(args).await,
            Command::Sql(args) => sql::run(args).await,
            Command::Migrate(args) => migrate::run(args).await,
            Command::Fsck(args) => fsck::run(args).await,
            Command::Backup(args) => backup::save(args).await,
            Command::Restore(args) => backup::restore(args).await,
            Command::Health(args) => health::run(args).await,
            Command::Demo => demo::run().await,
        };
        sharing::see_guests_out().await;
        outcome
    })
}
