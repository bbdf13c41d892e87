//! The commands that Git has too: `status`, `branch`, `tag`, `log`, `show`, `diff`, `merge`, `revert` and `blame`.

pub(crate) mod blame;
mod commits;
mod conflicts;
pub(crate) mod diff;
mod graph;
pub(crate) mod log;
pub(crate) mod merge;
pub(crate) mod refs;
pub(crate) mod revert;
pub(crate) mod show;
pub(crate) mod status;

use anyhow::{Context, bail};
use tarn_error::ErrorKind;
use tarn_history::{At, Hash, Key, MAIN};
use tarn_rpc::LakeClient;

use self::commits::Commits;
use crate::client::{Client, has_kind, literal};
use crate::connect::ConnectArgs;

/// A lake that exists, and the ref that the command works on.
struct Lake {
    sql: Client,
    catalog: LakeClient,
    commits: Commits,
    current: String,
}

/// A commit, with what the user called it.
#[derive(Clone)]
struct Point {
    label: String,
    hash: Hash,
}

/// What a server may say when a hash is tried as the name of a ref.
const NO_SUCH_REF: [ErrorKind; 3] = [ErrorKind::NotFound, ErrorKind::Invalid, ErrorKind::Denied];

impl Lake {
    async fn open(args: &ConnectArgs) -> anyhow::Result<Self> {
        let sql = args.open_existing().await?;
        let catalog = sql.link.lake();
        let current = args.reference.clone().unwrap_or_else(|| MAIN.to_owned());
        Ok(Self { sql, commits: Commits::new(catalog.clone()), catalog, current })
    }

    /// Reads `ref`, `ref#hash`, `ref#time` or a hash. `~2` after a ref or a hash goes two commits back.
    async fn point(&mut self, text: &str) -> anyhow::Result<Point> {
        let start = text.split('~').next().unwrap_or_default();
        let could_be_hash = start.len() >= 4 && start.chars().all(|c| c.is_ascii_hexdigit());
        let hash = match self.sql.texts(&format!("SHOW LOG ON {} LIMIT 1", revision(text))).await {
            Ok(rows) => rows.first().and_then(|row| row.get(2)).context("the log is empty")?.parse()?,
            Err(error) if could_be_hash && NO_SUCH_REF.iter().any(|kind| has_kind(&error, *kind)) => {
                self.catalog.find_commit(text).await?
            }
            Err(error) => return Err(error),
        };
        Ok(Point { label: text.to_owned(), hash })
    }

    /// SQL names a commit by way of a ref that holds it, or once did.
    async fn holder(&self, point: &Point) -> anyhow::Result<String> {
        let named = point.label.split(['#', '~']).next().unwrap_or_default().to_owned();
        let all = self.catalog.list_refs().await?.into_iter().map(|found| found.name);
        for name in [named, self.current.clone()].into_iter().chain(all) {
            match self.catalog.get_ref(&name, Some(At::Hash(point.hash.to_string()))).await {
                Ok(_) => return Ok(name),
                Err(error) if NO_SUCH_REF.contains(&error.kind()) => {}
                Err(error) => return Err(error.into()),
            }
        }
        bail!("no branch or tag holds {0}; make one with: tarn branch NAME {0}", point.label)
    }
}

/// `ref` or `ref#point`, as a statement writes it.
fn revision(text: &str) -> String {
    match text.split_once('#') {
        Some((name, point)) => format!("{} AT {}", literal(name), literal(point)),
        None => literal(text),
    }
}

/// A table's name as a user types it. A bare one lies in `default`.
fn table_key(name: &str) -> anyhow::Result<Key> {
    Ok(match &tarn_parser::parse_name(name.trim())?[..] {
        [bare] => Key::new(["default", bare.as_str()])?,
        parts => Key::new(parts)?,
    })
}

/// Reads the value of a flag that is given as `[TABLE=]HOW`.
fn parse_per_table<Behavior: clap::ValueEnum>(text: &str) -> anyhow::Result<(Option<Key>, Behavior)> {
    let (table, how) = text.rsplit_once('=').map_or((None, text), |(table, how)| (Some(table), how));
    let Ok(how) = Behavior::from_str(how.trim(), true) else {
        let known = Behavior::value_variants().iter().filter_map(Behavior::to_possible_value);
        let mut known = Vec::from_iter(known.map(|value| value.get_name().to_owned()));
        let last = known.pop().unwrap_or_default();
        bail!("give {} or {last}", known.join(", "))
    };
    Ok((table.map(|name| anyhow::Ok(Key::new(tarn_parser::parse_name(name.trim())?)?)).transpose()?, how))
}
