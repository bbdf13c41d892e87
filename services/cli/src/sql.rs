//! `tarn sql`

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, bail};
use tarn_sql::{Statement, TransactionStep};

use crate::connect::ConnectArgs;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The statements to run, separated by semicolons [default: read them from stdin]
    #[arg(short, long, value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    execute: Option<String>,

    /// A file of statements to run
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,

    /// How to print results
    #[arg(long, env = "TARN_FORMAT", default_value = "table")]
    format: Format,

    #[command(flatten)]
    connect: ConnectArgs,
}

/// Stops at the first statement that fails. Those before it stay committed.
pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let script = match (args.execute, &args.file) {
        (Some(script), _) => script,
        (None, Some(file)) => {
            std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?
        }
        (None, None) if std::io::stdin().is_terminal() => bail!("give the SQL with -e, with -f or on stdin"),
        (None, None) => std::io::read_to_string(std::io::stdin()).context("cannot read stdin")?,
    };
    let mut client = args.connect.open().await?;
    let statements = tarn_sql::split(script.trim_start_matches('\u{feff}'));
    for (number, sql) in (1..).zip(&statements) {
        let done = async { output::print(client.run(sql).await?, args.format).await }.await;
        match done {
            Err(error) if output::is_closed_pipe(&error) && number == statements.len() => {}
            Err(error) if statements.len() > 1 => {
                return Err(error.context(format!("statement {number} of {}", statements.len())));
            }
            done => done?,
        }
    }
    if leaves_a_transaction_open(&statements) {
        drop(client.run("ROLLBACK").await?);
        bail!("the last BEGIN has no COMMIT, so its changes were rolled back");
    }
    Ok(())
}

fn leaves_a_transaction_open(statements: &[&str]) -> bool {
    let step = |sql: &&str| if let Ok(Statement::Transaction(step)) = tarn_sql::parse(sql) { Some(step) } else { None };
    statements.iter().rev().find_map(step) == Some(TransactionStep::Begin)
}
