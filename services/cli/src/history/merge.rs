//! `tarn merge`, which merges a branch into another, or previews that merge.

use std::io::{self, Write};

use anyhow::{bail, ensure};
use clap::ValueEnum;
use reedline::Color;
use tarn_history::Key;
use unicode_width::UnicodeWidthStr;

use super::conflicts::{Attempt, Terms};
use super::{Lake, parse_per_table, revision};
use crate::client::literal;
use crate::connect::ConnectArgs;
use crate::terminal::{escape, paint, short};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to merge: a branch, a tag, a hash, REF~N or REF#TIME
    source: String,

    /// The branch that takes it [default: --ref]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,

    /// Look for conflicts, run the checks and say what would change, but change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,

    #[command(flatten)]
    terms: Terms,

    /// Merge without running this check, which the commit records. Repeat it for several
    #[arg(long, value_name = "NAME", value_parser = parse_check)]
    skip_check: Vec<Key>,

    /// For tables that the source changed: normal, strict (no table may have changed on both sides), force (take
    /// the source's) or drop (keep the target's). Repeat it for several tables
    #[arg(long, value_name = "[TABLE=]HOW", value_parser = parse_per_table::<Behavior>)]
    behavior: Vec<(Option<Key>, Behavior)>,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Behavior {
    Normal,
    Strict,
    Force,
    Drop,
}

fn parse_check(name: &str) -> anyhow::Result<Key> {
    Ok(Key::new(tarn_parser::parse_name(name)?)?)
}

fn behavior_clauses(behaviors: &[(Option<Key>, Behavior)]) -> anyhow::Result<String> {
    let general = Vec::from_iter(behaviors.iter().filter(|(table, _)| table.is_none()));
    let single =
        Vec::from_iter(behaviors.iter().filter_map(|(table, how)| Some(format!("{} = {how:?}", table.as_ref()?))));
    let general = match general[..] {
        [] => String::new(),
        [(_, how)] => format!("BEHAVIOR {how:?}"),
        _ => bail!("only one --behavior can be for all tables"),
    };
    Ok(if single.is_empty() { general } else { format!("{general} BEHAVIORS {}", single.join(" AND ")) })
}

pub(crate) async fn run(
    Args { source, into, dry_run, terms, skip_check, behavior, connect }: Args,
) -> anyhow::Result<()> {
    let (mut lake, mut out) = (Lake::open(&connect).await?, io::stdout());
    let (target, point) = (into.unwrap_or_else(|| lake.current.clone()), lake.point(&source).await?);
    ensure!(source != target, "{source} cannot be merged into itself; name another branch with --into");
    let from = match lake.holder(&point).await? {
        holder if source.split('#').next() == Some(&holder) => revision(&source),
        holder => revision(&format!("{holder}#{}", point.hash)),
    };
    let skipped = String::from_iter(skip_check.iter().map(|check| format!(" SKIP CHECK {check}")));
    let clauses = format!(
        "BRANCH {from} INTO {} {} {}{skipped}",
        literal(&target),
        behavior_clauses(&behavior)?,
        terms.clauses()
    );
    let attempt = Attempt {
        heading: format!("{source} conflicts with {target}, so nothing was merged"),
        sides: format!("{}, {}", literal(&point.hash.to_string()), literal(&target)),
        source: source.clone(),
        target: target.clone(),
        terms,
    };
    let steps = lake.merge(&format!("MERGE DRY {clauses}"), &attempt).await?;
    let before = steps.first().map(|step| step[1].clone());
    let mut warnings = Vec::from_iter(steps.iter().filter_map(|step| step.get(6).cloned()));
    let outcome = if dry_run {
        match steps.iter().all(|step| step[2].is_empty() || is_check(step)) {
            true => format!("Merging {source} would change nothing in {target}"),
            false => format!("{source} can be merged into {target}. This was a dry run, and changed nothing"),
        }
    } else {
        let merged = lake.merge(&format!("MERGE {clauses}"), &attempt).await?.concat();
        warnings = merged.iter().skip(2).flat_map(|all| all.lines()).map(str::to_owned).collect();
        match merged.get(1) {
            Some(hash) if Some(hash) != before.as_ref() => format!("Merged {source} into {target} as {}", short(hash)),
            _ => format!("Nothing to merge: {target} already has all of {source}"),
        }
    };
    let longest = steps.iter().map(|step| escape(&step[2]).width()).max().unwrap_or(0);
    for step in &steps {
        let [_, _, object, action, added, deleted, ..] = &step[..] else {
            bail!("the server's preview has other columns")
        };
        if object.is_empty() {
            continue;
        }
        let rows = match (added.as_str(), deleted.as_str()) {
            _ if is_check(step) => "(check)".to_owned(),
            ("0", "0") => String::new(),
            _ => format!(
                "{} {} rows",
                paint(Color::Green, format!("+{added}")),
                paint(Color::Red, format!("-{deleted}"))
            ),
        };
        let (object, padding) = (escape(object), " ".repeat(longest - escape(object).width()));
        writeln!(out, "{}", format!("  {action:<8}{object}{padding}  {rows}").trim_end())?;
    }
    for warning in warnings.iter().filter(|warning| !warning.is_empty()) {
        writeln!(out, "{} {}", paint(Color::Yellow, "Warning:"), escape(warning))?;
    }
    Ok(writeln!(out, "{}", escape(&outcome))?)
}

/// Whether a line of `MERGE DRY` is about a check.
fn is_check(step: &[String]) -> bool {
    matches!(step[3].as_str(), "passed" | "skipped")
}

impl Lake {
    async fn merge(&mut self, statement: &str, attempt: &Attempt) -> anyhow::Result<Vec<Vec<String>>> {
        let Attempt { source, target, .. } = attempt;
        let choose_a_side = |table: &str| {
            format!(
                "To see what each side did: tarn diff {target}...{source}, and tarn diff {source}...{target}\n\
                 Undo one side's change, or choose a side for the whole table:\n  \
                 --behavior {table}=force  takes it from {source}, and discards all that {target} did to it\n  \
                 --behavior {table}=drop   keeps it as on {target}, and discards all that {source} did to it"
            )
        };
        match self.sql.texts(statement).await {
            Ok(rows) => Ok(rows),
            Err(error) => Err(self.refusal(error, attempt, choose_a_side).await),
        }
    }
}
