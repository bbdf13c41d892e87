//! Looks up refs, tables and views for one statement. A statement reads each ref once, and so sees one commit of that
//! ref throughout.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use chrono::{DateTime, SubsecRound, Utc};
use tarn_auth::Level;
use tarn_error::ErrorKind;
use tarn_format::{SchemaRef, ViewMetadata, ViewQuery};
use tarn_history::{Content, Entry, Hash, Key, Object, Ref, RefKind};
use tarn_parser::{At, Revision};
use tarn_rpc::LakeClient;
use tarn_table::Table;

use crate::checks::CheckScope;
use crate::error::unknown;
use crate::names::Names;
use crate::{Connection, Error, Result, Runner, Transaction};

/// Finds refs, namespaces, tables and views for one statement, with the grants of its caller.
pub(crate) struct Lookup<'a> {
    pub(crate) runner: &'a Runner,
    /// The connection as the statement has left it so far.
    pub(crate) connection: Connection,
    /// The value of `now()`.
    pub(crate) started: DateTime<Utc>,
    /// The commit of each revision that the statement reads, by the revision's label.
    pub(crate) commits: BTreeMap<String, Hash>,
    refs: BTreeMap<String, Ref>,
    /// While a view is bound, this is what the engine that stored the view called this catalog.
    pub(crate) view_catalog: Option<String>,
}

impl<'a> Lookup<'a> {
    pub(crate) fn new(runner: &'a Runner, connection: &Connection, started: DateTime<Utc>) -> Self {
        let (commits, refs) = Default::default();
        Self { runner, connection: connection.clone(), started, commits, refs, view_catalog: None }
    }

    /// Creates the lookup of a statement that starts now.
    pub(crate) fn now(runner: &'a Runner, connection: &Connection) -> Self {
        Self::new(runner, connection, Utc::now().trunc_subsecs(6))
    }

    /// Makes `revision` stand for `commit`, wherever its ref is now.
    pub(crate) fn pinned(mut self, revision: &Revision, commit: Hash) -> Self {
        self.commits.insert(self.label(revision), commit);
        self
    }

    /// From now on, the branch of `revision` is read and written through this hidden branch.
    pub(crate) fn enter_transaction(&mut self, revision: &Revision, transaction: Transaction, hidden: Ref) {
        self.connection.transaction = Some(transaction);
        self.refs.insert(self.label(revision), hidden);
    }

    pub(crate) fn names(&self) -> Names<'_> {
        let catalog = &self.runner.settings.catalog;
        Names { connection: &self.connection, catalog, view_catalog: self.view_catalog.as_deref() }
    }

    pub(crate) fn lake(&self) -> &'a LakeClient {
        &self.runner.lake
    }

    /// The ref's name and the point, with the connection's filled in.
    fn complete(&self, revision: &Revision) -> (String, Option<At>) {
        let at = match (&revision.at, &self.connection.commit) {
            _ if let Some(name) = &revision.name => return (name.clone(), revision.at.clone()),
            (None, Some(commit)) => Some(At::Commit(commit.clone())),
            (Some(At::Commit(steps)), Some(commit)) if steps.starts_with('~') => {
                Some(At::Commit(format!("{commit}{steps}")))
            }
            (at, _) => at.clone(),
        };
        (self.connection.reference.clone(), at)
    }

    /// `ref`, `ref~steps` or `ref#point`.
    pub(crate) fn label(&self, revision: &Revision) -> String {
        match self.complete(revision) {
            (name, Some(At::Commit(steps))) if steps.starts_with('~') => format!("{name}{steps}"),
            (name, Some(At::Commit(point) | At::Timestamp(point))) => format!("{name}#{point}"),
            (name, None) => name,
        }
    }

    /// The ref's own name with the commit that the statement reads, for a call that only reads.
    pub(crate) async fn fixed_ref(&mut self, revision: &Revision) -> Result<Ref> {
        let (name, hash) = (self.complete(revision).0, self.commit(revision).await?);
        Ok(Ref { name, kind: RefKind::Branch, hash, epoch: 0 })
    }

    /// The ref, with the hash of the revision. In a transaction, its hidden branch stands for the branch.
    pub(crate) async fn reference(&mut self, revision: &Revision) -> Result<Ref> {
        let label = self.label(revision);
        if let Some(found) = self.refs.get(&label) {
            return Ok(found.clone());
        }
        let (name, at) = self.complete(revision);
        let at = match at {
            None => None,
            Some(At::Commit(prefix)) => Some(tarn_history::At::Hash(prefix)),
            Some(At::Timestamp(text)) => {
                Some(tarn_history::At::Time(instant(&crate::results::texts([text]), &self.connection.zone())?))
            }
        };
        let open = self.connection.transaction.as_ref().filter(|open| open.branch == name && at.is_none());
        let found = self.lake().get_ref(open.map_or(&name, |open| &open.name), at).await;
        let found = found.map_err(|error| unknown::reference(error, &name))?;
        self.commits.insert(label.clone(), found.hash);
        self.refs.insert(label, found.clone());
        Ok(found)
    }

    pub(crate) async fn commit(&mut self, revision: &Revision) -> Result<Hash> {
        match self.commits.get(&self.label(revision)) {
            Some(hash) => Ok(*hash),
            None => Ok(self.reference(revision).await?.hash),
        }
    }

    /// The branch that a write goes to.
    pub(crate) async fn writable(&mut self, revision: &Revision) -> Result<Ref> {
        let found = self.reference(revision).await?;
        let read_only = |message| Error::new(ErrorKind::Refused, message);
        found.check_writable().map_err(read_only)?;
        if self.complete(revision).1.is_some() {
            let (label, name) = (self.label(revision), &found.name);
            return Err(read_only(format!(
                "{label} is a fixed commit, which is read-only; write to the branch {name} itself"
            )));
        }
        if self.connection.transaction.as_ref().is_some_and(|open| open.name != found.name) {
            self.refuse_in_transaction(&format!("write to {}", found.name))?;
        }
        Ok(found)
    }

    pub(crate) async fn entry(&mut self, key: &Key, revision: &Revision) -> Result<Option<Entry>> {
        if let Some(check_scope) = &self.runner.check_scope {
            check_scope.note(key, revision)?;
        }
        let (commit, name) = (self.commit(revision).await?, self.complete(revision).0);
        // The catalog would also go by the grants of another ref that holds the same commit.
        if !self.shows(key, revision) {
            return Err(self.runner.caller.lacks(Level::Read, key, name).into());
        }
        let entry = match self.runner.proposed_merge.as_ref().and_then(|merged| merged.entry(&name, commit, key)) {
            Some(entry) => entry,
            None => self.lake().get_entry(commit, key).await?,
        };
        // For a check, the catalog is asked with the grants of the services.
        Ok(entry.and_then(|entry| self.runner.caller.on(&name).shown(entry)))
    }

    /// Looks up a name that may also mean something else. If the caller may not read it, that is `None` and no denial.
    pub(crate) async fn probe(&mut self, key: &Key, revision: &Revision) -> Result<Option<Entry>> {
        if self.shows(key, revision) { self.entry(key, revision).await } else { Ok(None) }
    }

    pub(crate) fn shows(&self, key: &Key, revision: &Revision) -> bool {
        self.runner.caller.on(&self.complete(revision).0).shows(key)
    }

    /// The table with its name as it is stored, if there is one.
    pub(crate) async fn find_table(&mut self, key: &Key, revision: &Revision) -> Result<Option<(Key, Table)>> {
        let Some(Entry { key, content: Content::Table(table) }) = self.entry(key, revision).await? else {
            return Ok(None);
        };
        Ok(Some((key, self.runner.io.load(&table.metadata_location).await?)))
    }

    pub(crate) async fn table(&mut self, key: &Key, revision: &Revision) -> Result<(Key, Table)> {
        match self.find_table(key, revision).await? {
            Some(found) => Ok(found),
            None if matches!(self.entry(key, revision).await?, Some(Entry { content: Content::View(_), .. })) => {
                Err(Error::invalid(format!("{key} is a view, not a table")))
            }
            None => Err(self.missing("table", key, revision)),
        }
    }

    /// The namespace's name as it is stored.
    pub(crate) async fn namespace(&mut self, key: &Key, revision: &Revision) -> Result<Key> {
        if key.is_system() && key.parent().is_none() {
            return self.commit(revision).await.map(|_| key.clone());
        }
        match self.entry(key, revision).await? {
            Some(Entry { key, content: Content::Namespace(_) }) => Ok(key),
            _ => Err(self.missing("namespace", key, revision)),
        }
    }

    pub(crate) fn missing(&self, noun: &str, key: &Key, revision: &Revision) -> Error {
        let label = self.label(revision);
        if self.runner.check_scope.is_some()
            && self.runner.proposed_merge.as_ref().is_some_and(|merge| !merge.entries.is_empty())
        {
            return unknown::object(noun, key, &format!("{label} after the merge"), None);
        }
        unknown::object(noun, key, &label, self.commits.get(&label).copied())
    }

    pub(crate) async fn view(&mut self, key: &Key, revision: &Revision) -> Result<Arc<ViewMetadata>> {
        match self.entry(key, revision).await?.map(|entry| entry.content) {
            Some(Content::View(view)) => Ok(self.runner.io.load_view(&view.metadata_location).await?),
            Some(other) => Err(Error::invalid(format!("{key} is a {}, not a view", other.noun()))),
            None => Err(self.missing("view", key, revision)),
        }
    }

    pub(crate) async fn view_query(&self, key: &Key, view: &Object) -> Result<ViewQuery> {
        let metadata = self.runner.io.load_view(&view.metadata_location).await?;
        ViewQuery::from_metadata(&metadata)
            .map_err(|error| Error::from(error).context(format_args!("cannot read the view {key}")))
    }

    pub(crate) async fn schema_of(&self, entry: &Entry) -> Result<SchemaRef> {
        let io = &self.runner.io;
        match &entry.content {
            Content::Table(table) => Ok(io.load(&table.metadata_location).await?.metadata().current_schema().clone()),
            Content::View(view) => Ok(io.load_view(&view.metadata_location).await?.current_schema().clone()),
            Content::Namespace(_) => Err(Error::invalid(format!("{} is a namespace, not a table", entry.key))),
        }
    }

    /// All that lies in a namespace, or in the lake, at any depth. A namespace comes before what it holds.
    pub(crate) async fn descendants(&self, commit: Hash, root: Option<&Key>) -> Result<Vec<Entry>> {
        let mut found = self.lake().list_entries(commit, root).await?;
        let mut next = 0;
        while let Some(entry) = found.get(next) {
            if matches!(entry.content, Content::Namespace(_)) {
                found.extend(self.lake().list_entries(commit, Some(&entry.key)).await?);
            }
            next += 1;
        }
        Ok(found)
    }

    /// Refuses what `ROLLBACK` could not undo.
    pub(crate) fn refuse_in_transaction(&self, action: &str) -> Result<()> {
        let Some(Transaction { branch, .. }) = &self.connection.transaction else { return Ok(()) };
        Err(Error::new(
            ErrorKind::Refused,
            format!("cannot {action} in a transaction on {branch}; COMMIT or ROLLBACK first"),
        ))
    }

    pub(crate) fn refuse_in_check(&self, what: impl std::fmt::Display) -> Result<()> {
        if self.runner.check_scope.is_some() { Err(CheckScope::refusal(what)) } else { Ok(()) }
    }
}

/// Reads one text, date or timestamp as microseconds since 1970.
pub(crate) fn instant(value: &arrow::array::ArrayRef, zone: &tarn_parquet::Zone) -> Result<i64> {
    let kind = value.data_type();
    if !(kind.is_string() || matches!(kind, DataType::Date32 | DataType::Timestamp(..)))
        || value.logical_null_count() > 0
    {
        return Err(Error::invalid(
            "a point in time must be a timestamp, a date or text such as '2026-03-01 12:00:00'",
        ));
    }
    let target = DataType::Timestamp(TimeUnit::Microsecond, Some(tarn_parquet::UTC.into()));
    let instants = zone.cast(value, &target)?;
    Ok(instants.as_primitive::<TimestampMicrosecondType>().value(0))
}
