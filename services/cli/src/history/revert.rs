//! `tarn revert`, which undoes a commit with a new one.

use std::io::{self, Write};

use anyhow::Context;
use reedline::Color;

use super::Lake;
use super::conflicts::{Attempt, Terms};
use crate::client::literal;
use crate::connect::ConnectArgs;
use crate::terminal::{escape, paint, short};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The commit to undo on --ref: a hash, or such as main or main~2
    commit: String,

    #[command(flatten)]
    terms: Terms,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub(crate) async fn run(Args { commit, terms, connect }: Args) -> anyhow::Result<()> {
    let (mut lake, mut out) = (Lake::open(&connect).await?, io::stdout());
    let (hash, branch) = (lake.point(&commit).await?.hash, lake.current.clone());
    let (before, undone) = (lake.point(&branch).await?.hash, literal(&hash.to_string()));
    let reverted = match lake.sql.texts(&format!("REVERT COMMIT {undone} {}", terms.clauses())).await {
        Ok(rows) => rows.concat(),
        Err(error) => {
            let attempt = Attempt {
                heading: format!("{branch} has since changed what {} did, so nothing was reverted", short(hash)),
                sides: format!("{undone}, {}, 'revert'", literal(&branch)),
                source: format!("before {}", short(hash)),
                target: branch,
                terms,
            };
            let revert_later =
                |table: &str| format!("First revert the later commits. SHOW LOG FOR TABLE {table} lists them");
            return Err(lake.refusal(error, &attempt, revert_later).await);
        }
    };
    for warning in reverted.iter().skip(2).flat_map(|all| all.lines()) {
        writeln!(out, "{} {}", paint(Color::Yellow, "Warning:"), escape(warning))?;
    }
    let head = reverted.get(1).context("the server sent no hash")?;
    if *head == before.to_string() {
        return Ok(writeln!(out, "Nothing to revert: {branch} has none of the changes of {}", short(hash))?);
    }
    Ok(writeln!(out, "Reverted {} on {branch} as {}", short(hash), short(head))?)
}
