//! `tarn migrate`, which brings in the tables of a Nessie or Iceberg REST catalog.

mod copy;
mod remote;

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use anyhow::{anyhow, bail};
use tarn_error::ErrorKind;
use tarn_history::{Behavior, Behaviors, Key, MAIN};
use tarn_rpc::MergeRequest;
use tarn_store::{S3Config, Storage};
use tarn_table::{AllowedLocations, TableIo};

use self::copy::{Branch, Outcome, Target, key_of};
use self::remote::{Item, Items, Reference, Remote};
use crate::connect::TargetArgs;

/// How long it may take to build one ref.
const BUILD_LIFETIME: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The other catalog: a Nessie address that ends in /api/v1 or /api/v2, or that of an Iceberg REST catalog
    #[arg(long, env = "TARN_FROM", value_name = "URI")]
    from: String,

    /// A bearer token for the other catalog
    #[arg(long, env = "TARN_FROM_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    from_token: Option<String>,

    /// The warehouse to ask a REST catalog for
    #[arg(long, env = "TARN_FROM_WAREHOUSE", value_name = "NAME")]
    from_warehouse: Option<String>,

    /// The branch that takes a REST catalog's tables, or those of Nessie's default branch
    #[arg(long = "ref", env = "TARN_REF", value_name = "BRANCH", default_value = MAIN)]
    branch: String,

    /// Check everything and say what would happen, but change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    target: TargetArgs,
}

struct Migration {
    remote: Remote,
    target: Target,
    counts: BTreeMap<Outcome, usize>,
    failures: usize,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let remote = Remote::new(&args.from, args.from_token)?;
    let (link, _folder) = args.target.link_for_writing(args.dry_run).await?;
    let client = link.lake();
    let (lake, own) = (client.lake_info().await?, args.target.lake.s3.storage().s3());
    let s3: S3Config = if own.endpoint.is_some() { own } else { S3Config { authorities: own.authorities, ..lake.s3 } };
    let places = AllowedLocations { warehouse: lake.warehouse, allowed: lake.allowed };
    let target = Target { client, io: TableIo::new(Storage::new(s3)), places, dry_run: args.dry_run };

    let main = target.client.get_ref(&args.branch, None).await?;
    main.check_writable().map_err(|message| anyhow!(message))?;
    let mut main = target.open(main).await?;
    let mut migration = Migration { remote, target, counts: BTreeMap::new(), failures: 0 };
    if migration.remote.is_nessie() {
        migration.copy_references(main).await?;
    } else {
        let items = migration.remote.rest_items(args.from_warehouse.as_deref()).await?;
        migration.update(&mut main, &items).await?;
    }
    migration.finish()
}

impl Migration {
    async fn copy_references(&mut self, mut main: Branch) -> anyhow::Result<()> {
        let (default, others) = self.remote.references().await?;
        let trunk = self.remote.nessie_items(&default.name, &default.hash).await?;
        self.update(&mut main, &trunk).await?;
        for reference in others {
            let items = self.remote.nessie_items(&reference.name, &reference.hash).await?;
            let copied = match self.target.client.get_ref(&reference.name, None).await {
                Ok(found) if found.name == main.read.name => Err(anyhow!("the source's default branch has gone there")),
                Ok(found) if found.kind != reference.kind => Err(anyhow!("in Tarn it is a {}", found.kind)),
                Ok(found) => self.update(&mut self.target.open(found).await?, &items).await,
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    self.fork((&mut main, &trunk), &reference, &items).await
                }
                Err(error) => Err(error.into()),
            };
            if let Err(error) = copied {
                self.report(&reference.name, &format!("the {}", reference.kind), Err(error))?;
            }
        }
        Ok(())
    }

    async fn update(&mut self, branch: &mut Branch, items: &Items) -> anyhow::Result<()> {
        for (key, item) in self.by_key(&branch.read.name, items)? {
            let outcome = self.target.update(branch, &key, item).await;
            self.report_item(&branch.read.name, (&key, item), outcome)?;
        }
        Ok(())
    }

    /// Makes a ref that shares with `main` what it shares in the source, so that it merges as it would have there: a
    /// table that one side has changed is taken, and one that both have changed is a conflict.
    async fn fork(
        &mut self,
        (main, trunk): (&mut Branch, &Items),
        reference: &Reference,
        items: &Items,
    ) -> anyhow::Result<()> {
        let Reference { name, kind, fork, .. } = reference;
        let mut base = match fork {
            Some(hash) => self.remote.nessie_items(name, hash).await?,
            None => trunk.clone().into_iter().filter(|(parts, item)| items.get(parts) == Some(item)).collect(),
        };
        base.retain(|parts, item| [trunk, items].iter().any(|side| side.get(parts) == Some(item)));
        let (client, is_real) = (self.target.client.clone(), !self.target.dry_run);
        let mut hidden = main.clone();
        if is_real {
            hidden.read = client.begin(&main.read, BUILD_LIFETIME).await?;
            // All that differs from `main` in the base is `main`'s doing, also what was done in Tarn. Were it done
            // later, it would count as the new ref's, and a merge would undo it on `main`.
            let named = trunk
                .iter()
                .chain(items)
                .filter_map(|(parts, item)| Some((key_of(parts, item).ok()?, base.get(parts))));
            for (key, item) in BTreeMap::from_iter(named) {
                if self.target.force(&mut hidden, &key, item).await.is_err() {
                    self.target.force(&mut hidden, &key, None).await?;
                }
            }
            let behaviors = Behaviors { default: Behavior::Drop, by_name: BTreeMap::new() };
            let (source, message) = (hidden.read.hash, format!("Note where {name} forked"));
            let merge = MergeRequest { message, behaviors, ..MergeRequest::new(source, main.read.clone()) };
            main.read.hash = client.merge(merge).await.into_result()?.hash;
        }
        let (wanted, shared) = (
            self.by_key(name, items)?,
            base.iter().filter_map(|(parts, item)| Some((key_of(parts, item).ok()?, item))),
        );
        let shared = BTreeMap::from_iter(shared);
        for key in shared.keys().filter(|key| !wanted.contains_key(key)) {
            self.target.force(&mut hidden, key, None).await?;
        }
        for (key, item) in wanted {
            let outcome = if shared.get(&key) == Some(&item) { Outcome::Unchanged } else { Outcome::Registered };
            let forced = self.target.force(&mut hidden, &key, Some(item)).await;
            self.report_item(name, (&key, item), forced.map(|()| outcome))?;
        }
        if is_real {
            client.create_ref(name, *kind, hidden.read.hash).await.into_result()?;
            client.abandon(&hidden.read.name).await?;
        }
        Ok(writeln!(std::io::stdout(), "{name}: the {kind}: created")?)
    }

    /// Tarn's names match in any letter case, so of two that differ only in that, the second is refused.
    fn by_key<'a>(&mut self, name: &str, items: &'a Items) -> anyhow::Result<BTreeMap<Key, &'a Item>> {
        let mut keys = BTreeMap::new();
        for (parts, item) in items {
            match key_of(parts, item) {
                Ok(key) if !keys.contains_key(&key) => drop(keys.insert(key, item)),
                Ok(key) => self.report(name, &key, Err(anyhow!("another name in the source is the same in Tarn")))?,
                Err(error) => self.report(name, &format!("{parts:?}"), Err(error))?,
            }
        }
        Ok(keys)
    }

    fn report_item(
        &mut self,
        name: &str,
        (key, item): (&Key, &Item),
        outcome: anyhow::Result<Outcome>,
    ) -> anyhow::Result<()> {
        if outcome.is_ok() && matches!(item, Item::Namespace(_)) { Ok(()) } else { self.report(name, key, outcome) }
    }

    fn report(
        &mut self,
        name: &str,
        subject: &dyn std::fmt::Display,
        outcome: anyhow::Result<Outcome>,
    ) -> anyhow::Result<()> {
        match &outcome {
            Ok(outcome) => *self.counts.entry(*outcome).or_default() += 1,
            Err(_) => self.failures += 1,
        }
        let words = match outcome {
            Ok(Outcome::Unchanged) => return Ok(()),
            Ok(Outcome::Registered) => "registered".to_owned(),
            Ok(Outcome::Updated) => "updated".to_owned(),
            Ok(Outcome::Kept) => "kept, as it has changed only in Tarn".to_owned(),
            Err(error) => format!("failed: {}", tarn_server::describe(&error)),
        };
        Ok(writeln!(std::io::stdout(), "{name}: {subject}: {words}")?)
    }

    fn finish(self) -> anyhow::Result<()> {
        let count = |outcome| self.counts.get(&outcome).copied().unwrap_or(0);
        let (registered, updated) = (count(Outcome::Registered), count(Outcome::Updated));
        let (others, failures) = (count(Outcome::Unchanged) + count(Outcome::Kept), self.failures);
        let note = if self.target.dry_run { ". This was a dry run, which has changed nothing" } else { "" };
        writeln!(
            std::io::stdout(),
            "Registered {registered}, updated {updated}, left {others} as they were, failed {failures}{note}"
        )?;
        if failures > 0 {
            bail!("not everything can be migrated; remove the causes, and run it again");
        }
        Ok(())
    }
}
