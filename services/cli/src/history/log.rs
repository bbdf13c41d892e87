//! `tarn log`, which shows the commits as a graph.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};

use reedline::Color;
use tarn_history::RefKind;
use unicode_width::UnicodeWidthStr;

use super::Lake;
use super::commits::Walk;
use super::graph::{Graph, GraphLines};
use crate::connect::ConnectArgs;
use crate::terminal::{self, fit, paint, short};

/// How many commits a terminal shows, unless it is told otherwise.
const USUAL_COMMITS: usize = 30;
/// A message keeps this much even if its line then wraps.
const NARROWEST_SUBJECT: usize = 30;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to start: a branch, a tag, a hash, REF~N or REF#TIME [default: --ref]
    #[arg(value_name = "FROM")]
    starts: Vec<String>,

    /// Start from all branches and tags
    #[arg(short, long)]
    all: bool,

    /// How many commits to show [default: 30 on a terminal, and else all]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,

    /// Git's flag for what is always so.
    #[arg(long, hide = true)]
    graph: bool,
    /// Likewise.
    #[arg(long, hide = true)]
    oneline: bool,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub(crate) async fn run(Args { mut starts, all, limit, connect, .. }: Args) -> anyhow::Result<()> {
    let (mut lake, mut walk, mut labels) = (Lake::open(&connect).await?, Walk::default(), HashMap::<_, Vec<_>>::new());
    for found in lake.catalog.list_refs().await? {
        if all {
            lake.commits.add(&mut walk, found.hash, 0).await?;
        }
        let label = if found.kind == RefKind::Tag { format!("tag: {}", found.name) } else { found.name };
        labels.entry(found.hash).or_default().push(label);
    }
    if starts.is_empty() {
        starts.push(lake.current.clone());
    }
    for start in &starts {
        let hash = lake.point(start).await?.hash;
        lake.commits.add(&mut walk, hash, 0).await?;
    }
    let (mut out, mut graph) = (io::stdout(), Graph::default());
    let (width, usual) =
        if out.is_terminal() { (terminal::columns(), USUAL_COMMITS) } else { (usize::MAX, usize::MAX) };
    for _ in 0..limit.unwrap_or(usual) {
        let Some((commit, _)) = lake.commits.next(&mut walk).await? else { return Ok(()) };
        let GraphLines { above, own, below } = graph.add(commit.hash, &commit.parents);
        let (hash, time, subject) = (short(commit.hash), commit.time(), commit.subject());
        let refs = labels.get(&commit.hash).map(|names| format!("({}) ", names.join(", "))).unwrap_or_default();
        let room = width.saturating_sub(format!("{own} {hash} {time} {refs}").width()).max(NARROWEST_SUBJECT);
        let (hash, time, refs) = (paint(Color::Yellow, hash), paint(Color::DarkGray, time), paint(Color::Cyan, refs));
        let line = format!("{own} {hash} {time} {refs}{}", fit(&subject, room));
        [above, Some(line), below].into_iter().flatten().try_for_each(|row| writeln!(out, "{row}"))?;
    }
    if limit.is_none() && lake.commits.next(&mut walk).await?.is_some() {
        writeln!(out, "{}", paint(Color::DarkGray, "There are older commits. -n shows more, and a pipe gets all."))?;
    }
    Ok(())
}
