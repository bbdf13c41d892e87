//! `tarn branch` and `tarn tag`

use std::io::{self, IsTerminal, Write};

use anyhow::{bail, ensure};
use reedline::Color;
use tarn_error::ErrorKind;
use tarn_history::{MAIN, Ref, RefKind};

use super::Lake;
use crate::connect::ConnectArgs;
use crate::terminal::{self, count, fit, paint, short};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The one to create or delete; without it, all are listed
    name: Option<String>,

    /// Where it starts: a branch, a tag, a hash or REF#TIME [default: --ref]
    from: Option<String>,

    /// Delete it. A branch must have been merged into --ref
    #[arg(short, long, requires = "name", conflicts_with = "from")]
    delete: bool,

    /// Move it if it exists, or delete it though it is not merged
    #[arg(short, long, requires = "name")]
    force: bool,

    /// The same as --delete --force
    #[arg(short = 'D', requires = "name", conflicts_with = "from")]
    discard: bool,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub(crate) async fn run(kind: RefKind, args: Args) -> anyhow::Result<()> {
    let mut lake = Lake::open(&args.connect).await?;
    let Some(name) = &args.name else { return lake.list(kind).await };
    let news = match args.delete || args.discard {
        true => lake.delete(kind, name, args.force || args.discard).await?,
        false => lake.create(kind, name, args.from, args.force).await?,
    };
    Ok(writeln!(io::stdout(), "{news}")?)
}

impl Lake {
    async fn list(&mut self, kind: RefKind) -> anyhow::Result<()> {
        let mut refs = self.catalog.list_refs().await?;
        refs.retain(|found| found.kind == kind);
        let longest = refs.iter().map(|found| found.name.len()).max().unwrap_or(0);
        let mut out = io::stdout();
        for Ref { name, hash, .. } in refs {
            if !out.is_terminal() {
                writeln!(out, "{name}")?;
                continue;
            }
            let (subject, padded) = (self.commits.get(hash).await?.subject(), format!("{name:<longest$}"));
            let label =
                if name == self.current { format!("* {}", paint(Color::Green, padded)) } else { format!("  {padded}") };
            let subject = fit(&subject, terminal::columns().saturating_sub(longest + 14));
            writeln!(out, "{label}  {}  {subject}", paint(Color::Yellow, short(hash)))?;
        }
        Ok(())
    }

    async fn create(&mut self, kind: RefKind, name: &str, from: Option<String>, force: bool) -> anyhow::Result<String> {
        let hash = self.point(&from.unwrap_or_else(|| self.current.clone())).await?.hash;
        match self.catalog.create_ref(name, kind, hash).await.into_result() {
            Ok(_) => Ok(format!("Created {kind} {name} at {}", short(hash))),
            Err(error) if error.kind() == ErrorKind::AlreadyExists && force => {
                let old = self.existing(kind, name).await?;
                self.catalog.assign_ref(&old, hash).await.into_result()?;
                Ok(format!("Moved {kind} {name} to {} (was {})", short(hash), short(old.hash)))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn delete(&mut self, kind: RefKind, name: &str, force: bool) -> anyhow::Result<String> {
        let found = self.existing(kind, name).await?;
        let must_be_merged = kind == RefKind::Branch && !force && name != MAIN;
        if must_be_merged {
            let target = if name == self.current { MAIN.to_owned() } else { self.current.clone() };
            let head = self.point(&target).await?.hash;
            let ahead = self.commits.compare(found.hash, head).await?.ahead;
            ensure!(
                ahead == 0,
                "{name} has {} that {target} lacks; merge it, or delete it with -D",
                count(ahead, "commit")
            );
        }
        self.catalog.drop_ref_if(&found, must_be_merged).await.into_result()?;
        Ok(format!("Deleted {kind} {name} (was {})", short(found.hash)))
    }

    async fn existing(&mut self, kind: RefKind, name: &str) -> anyhow::Result<Ref> {
        match self.catalog.get_ref(name, None).await {
            Ok(found) if found.kind == kind => Ok(found),
            Ok(found) => bail!("{name} is a {}, not a {kind}", found.kind),
            // In SQL the error suggests another name.
            Err(error) => Err(self.point(name).await.err().unwrap_or(error.into())),
        }
    }
}
