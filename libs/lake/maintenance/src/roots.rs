//! The versions of tables and views that some commits hold.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use tarn_error::Result;
use tarn_history::{ChangeKind, Commit, Cutoff, Entry, EntryChange, Hash, Head, History, MAIN};
use tarn_store::Location;
use tarn_table::{FileKey, file_key};
use uuid::Uuid;

const MAX_NAMED_REFS: usize = 10;

/// One metadata file, and who needs it.
pub(crate) struct Version {
    pub(crate) entry: Entry,
    pub(crate) uuid: Uuid,
    pub(crate) location: Location,
    /// Whether only a merge needs it, and so only its current snapshot.
    pub(crate) is_base: bool,
    /// The visits that found this version, as positions in [`Roots::holders`].
    visits: Vec<Range<usize>>,
}

/// Versions in the order that they were found. Each commit is compared with the one before, so that what they share
/// is not read again.
#[derive(Default)]
pub(crate) struct Roots {
    pub(crate) versions: Vec<Version>,
    /// Metadata files that lead to nothing beyond what `versions` do.
    pub(crate) others: HashSet<FileKey>,
    /// For each visited commit, the ref or merge base that holds it, as a report names that.
    holders: Vec<Arc<str>>,
    positions: HashMap<Location, usize>,
    last: Option<Arc<Commit>>,
}

/// A commit whose tables and views are yet to be added.
struct Visit {
    /// Until when the holder had the commit.
    until_micros: i64,
    commit: Hash,
    holder: Arc<str>,
}

impl Roots {
    /// Finds the versions that must stay under `cutoff`, of one table or of the lake. The current ones of `main` come first.
    pub(crate) async fn find(history: &History, cutoff: &Cutoff, table: Option<Uuid>) -> Result<Self> {
        let since = table.map_or(cutoff.earliest(), |table| cutoff.of(table));
        let spares = |until: i64| move |uuid| table.is_none_or(|table| table == uuid) && until >= cutoff.of(uuid);
        let mut heads = history.refs().heads_since(since).await?;
        if !heads.iter().any(|head| head.found.name == MAIN) {
            return Err(tarn_history::Ref::not_found(MAIN));
        }
        heads.sort_by_key(|head| (std::cmp::Reverse(head.until_micros), head.found.name != MAIN));

        let (mut roots, mut commits, mut visits, mut walked) =
            (Self::default(), Vec::new(), Vec::new(), HashSet::new());
        for head in &heads {
            let mut commit = history.commit(head.found.hash).await?;
            let (name, past): (_, Arc<str>) =
                (describe(head), format!("{} within the grace period", label(head)).into());
            visits.push(Visit { until_micros: head.until_micros, commit: commit.hash, holder: name.into() });
            commits.push(commit.clone());
            while let Some(&parent) =
                commit.parents.first().filter(|_| commit.time_micros >= since && walked.insert(commit.hash))
            {
                let (parent, until) = (history.commit(parent).await?, head.until_micros.min(commit.time_micros));
                if keeps_snapshots(&commit) {
                    let replaced =
                        history.diff(&parent, &commit).await?.into_iter().filter_map(|difference| difference.from);
                    let objects = replaced
                        .filter_map(|entry| entry.content.object().cloned())
                        .filter(|object| spares(until)(object.uuid));
                    roots.others.extend(objects.map(|object| file_key(&object.metadata_location.to_string())));
                } else {
                    visits.push(Visit { until_micros: until, commit: parent.hash, holder: past.clone() });
                }
                commit = parent;
            }
        }
        // Latest first, so that a version which is left out at one visit is not needed by the next.
        visits.sort_by_key(|visit| std::cmp::Reverse(visit.until_micros));
        for Visit { until_micros, commit, holder } in visits {
            roots.visit(history, history.commit(commit).await?, holder, false, spares(until_micros)).await?;
        }
        roots.restart();
        for (fork, reaching) in history.forks(&commits).await? {
            let holder = describe_merge_base(reaching.iter().map(|position| &heads[position as usize])).into();
            roots.visit(history, fork, holder, true, spares(i64::MAX)).await?;
        }
        roots.restart();
        Ok(roots)
    }

    /// Adds the tables and views of a commit that are `wanted`.
    pub(crate) async fn visit(
        &mut self,
        history: &History,
        commit: Arc<Commit>,
        holder: Arc<str>,
        is_base: bool,
        wanted: impl Fn(Uuid) -> bool,
    ) -> Result<()> {
        let pairs: Vec<_> = match &self.last {
            Some(last) => history.compare(last, &commit).await?.into_values().collect(),
            None => history
                .entries(&commit)
                .await?
                .into_iter()
                .map(|entry| EntryChange { from: None, to: Some(entry) })
                .collect(),
        };
        let visit = self.holders.len();
        for EntryChange { from: before, to: now } in pairs {
            let position =
                before.and_then(|entry| self.positions.get(&entry.content.object()?.metadata_location).copied());
            if let Some(open) = position.and_then(|position| self.versions[position].visits.last_mut()) {
                open.end = open.end.min(visit);
            }
            let Some((object, entry)) = now.and_then(|entry| Some((entry.content.object()?.clone(), entry))) else {
                continue;
            };
            if wanted(object.uuid) {
                let position = *self.positions.entry(object.metadata_location.clone()).or_insert(self.versions.len());
                if position == self.versions.len() {
                    self.versions.push(Version {
                        entry,
                        uuid: object.uuid,
                        location: object.metadata_location,
                        is_base,
                        visits: Vec::new(),
                    });
                }
                self.versions[position].visits.push(visit..usize::MAX);
            }
        }
        self.holders.push(holder);
        self.last = Some(commit);
        Ok(())
    }

    /// Makes the next visit look at all of its commit.
    pub(crate) fn restart(&mut self) {
        self.last = None;
        let open = self.versions.iter_mut().filter_map(|version| version.visits.last_mut());
        open.for_each(|open| open.end = open.end.min(self.holders.len()));
    }

    /// The names of the refs and merge bases that need a version.
    pub(crate) fn holders(&self, version: &Version) -> impl Iterator<Item = &Arc<str>> {
        version.visits.iter().flat_map(|visits| &self.holders[visits.start..visits.end.min(self.holders.len())])
    }

    /// Each table's and view's versions.
    pub(crate) fn by_object(&self) -> BTreeMap<Uuid, Vec<&Version>> {
        let mut objects = BTreeMap::<_, Vec<_>>::new();
        self.versions.iter().for_each(|version| objects.entry(version.uuid).or_default().push(version));
        objects
    }
}

/// Whether each table still has all snapshots that it had before the commit. If so, the parent need not be visited, which
/// saves reading every metadata file of the grace period.
fn keeps_snapshots(commit: &Commit) -> bool {
    use ChangeKind::{Append, Compaction, Delete, Overwrite, Update};
    commit.parents.len() == 1
        && commit.changes.iter().all(|change| {
            matches!(change.kind, Append | Delete | Update | Overwrite | Compaction)
                && change.rows.as_ref().is_none_or(|rows| rows.replay.is_none())
        })
}

fn label(head: &Head) -> String {
    if head.found.is_transaction() { "a transaction".to_owned() } else { head.found.name.clone() }
}

fn describe(head: &Head) -> String {
    match head.until_micros {
        i64::MAX => label(head),
        _ => format!("{} before it was dropped or assigned", label(head)),
    }
}

/// Several heads can have one name, since a branch's past heads count during the grace period.
fn describe_merge_base<'a>(heads: impl Iterator<Item = &'a Head>) -> String {
    let mut seen = HashSet::new();
    let mut names = heads.map(label).filter(|name| seen.insert(name.clone()));
    let mut named = Vec::from_iter(names.by_ref().take(MAX_NAMED_REFS));
    let last = match names.count() {
        0 => named.pop().unwrap_or_default(),
        others => format!("{others} more"),
    };
    match named.is_empty() {
        true => format!("a merge base of {last}"),
        false => format!("the merge base of {} and {last}", named.join(", ")),
    }
}
