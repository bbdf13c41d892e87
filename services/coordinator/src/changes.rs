//! Checks a request's changes against a branch's head, and builds the commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use tarn_format::TableUpdate;
use tarn_history::{ChangeKind, Commit, Content, Draft, Entry, Hash, Key, Object, Provenance};
use tarn_rpc::{Action, Change, Error, Result};
use tarn_store::Location;
use tarn_table::{Intent, TableEdit};
use tonic::Code;
use uuid::Uuid;

use crate::Coordinator;

pub(crate) struct Changes<'a> {
    coordinator: &'a Coordinator,
    provenance: &'a Provenance,
    /// The commit that the writer read.
    read: Arc<Commit>,
    draft: Draft,
    /// New table versions. They are stored only once every change has passed.
    edits: BTreeMap<Key, TableEdit>,
}

impl<'a> Changes<'a> {
    pub(crate) fn new(
        coordinator: &'a Coordinator,
        read: Arc<Commit>,
        head: Arc<Commit>,
        provenance: &'a Provenance,
    ) -> Self {
        Self { coordinator, provenance, read, draft: coordinator.history.draft(head), edits: BTreeMap::new() }
    }

    pub(crate) async fn apply(&mut self, Change { key, action }: &Change) -> Result<()> {
        let in_table = |error: tarn_table::Error| Error::from(error).context(format_args!("cannot change {key}"));
        match action {
            Action::CreateNamespace(properties) => {
                let key = self.vacant(key).await?;
                self.draft.set(key, Some(Content::Namespace(properties.clone())), ChangeKind::Create);
            }
            Action::UpdateNamespace(edits) => {
                let (key, mut properties) = self.namespace(key).await?;
                properties.retain(|name, _| !edits.contains_key(name));
                properties.extend(edits.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))));
                self.draft.set(key, Some(Content::Namespace(properties)), ChangeKind::Metadata);
            }
            Action::DropNamespace => {
                let key = self.empty_namespace(key).await?;
                self.draft.set(key, None, ChangeKind::Drop);
            }
            Action::CreateTable(metadata) => {
                let key = self.vacant(key).await?;
                self.check_place(&key, metadata.location())?;
                let edit =
                    self.coordinator.io.unsaved(metadata.as_ref().clone()).edit(self.now_ms()).map_err(in_table)?;
                self.stage(key, metadata.uuid(), edit, ChangeKind::Create);
            }
            Action::Rename(to) => self.rename(key, to).await?,
            Action::CreateView(metadata) => {
                let key = self.vacant(key).await?;
                self.check_place(&key, metadata.location())?;
                let view = new_version(metadata.uuid(), self.coordinator.io.save_view(metadata).await?);
                self.draft.set(key, Some(Content::View(view)), ChangeKind::Create);
            }
            Action::DropView => match self.draft.get(key).await? {
                Some(Entry { key, content: Content::View(_) }) => self.draft.set(key, None, ChangeKind::Drop),
                _ => return Err(Error::new(Code::NotFound, format!("there is no view {key}"))),
            },
            Action::DropTable => {
                let (key, _) = self.table(key).await?;
                self.edits.remove(&key);
                self.draft.set(key, None, ChangeKind::Drop);
            }
            Action::UpdateTable(requirements, updates) => {
                let (key, uuid, edit) = self.edit(key).await?;
                let moves = |update| {
                    matches!(update, &TableUpdate::SetSnapshotRef { .. } | &TableUpdate::RemoveSnapshotRef { .. })
                };
                let kind = if updates.iter().any(moves) { ChangeKind::Overwrite } else { ChangeKind::Metadata };
                self.stage(key, uuid, edit.update(requirements, updates.clone()).map_err(in_table)?, kind);
            }
            Action::WriteRows(change) => {
                let is_redefined = self.edits.contains_key(key) && change.intent == Intent::Append;
                let (key, uuid, edit) = self.edit(key).await?;
                // The first rows of a table that this request created or replaced depend on nothing.

                if let Some(Entry { content: Content::Table(read), .. }) =
                    self.coordinator.history.get(&self.read, &key).await?
                    && !is_redefined
                {
                    let read = self.coordinator.io.load(&read.metadata_location).await?;
                    change.check(&read, &edit.table()).await.map_err(in_table)?;
                }
                let kind = match change.intent {
                    Intent::Append => ChangeKind::Append,
                    Intent::Delete => ChangeKind::Delete,
                    Intent::Update => ChangeKind::Update,
                    Intent::Overwrite => ChangeKind::Overwrite,
                };
                self.stage(key, uuid, edit.write(change.clone()).await.map_err(in_table)?, kind);
            }
        }
        Ok(())
    }

    /// Stores the tables' new files and the commit, all at once. Nothing names them until the ref moves.
    pub(crate) async fn commit(self, message: &str) -> Result<Hash> {
        let tables = futures::future::try_join_all(self.edits.into_values().map(TableEdit::save));
        let (tables, commit) = futures::join!(tables, self.draft.commit(message, self.provenance));
        tables?;
        Ok(commit?.hash)
    }

    fn now_ms(&self) -> i64 {
        self.provenance.time_micros.div_euclid(1000)
    }

    fn stage(&mut self, key: Key, uuid: Uuid, edit: TableEdit, kind: ChangeKind) {
        let table = new_version(uuid, edit.metadata_location().clone());
        self.draft.set(key.clone(), Some(Content::Table(table)), kind);
        self.edits.insert(key, edit);
    }

    async fn edit(&mut self, key: &Key) -> Result<(Key, Uuid, TableEdit)> {
        let (key, table) = self.table(key).await?;
        let edit = match self.edits.remove(&key) {
            Some(edit) => edit,
            None => self.coordinator.io.load(&table.metadata_location).await?.edit(self.now_ms())?,
        };
        Ok((key, table.uuid, edit))
    }

    /// The table with its stored name, if it is still the one that the writer meant.
    async fn table(&self, key: &Key) -> Result<(Key, Object)> {
        let table = |entry: Option<Entry>| match entry? {
            Entry { key, content: Content::Table(table) } => Some((key, table)),
            _ => None,
        };
        let was = table(self.coordinator.history.get(&self.read, key).await?).map(|(_, table)| table.uuid);
        match table(self.draft.get(key).await?) {
            Some(found) if was == Some(found.1.uuid) || self.edits.contains_key(key) => Ok(found),
            None if was.is_none() => Err(Error::new(Code::NotFound, format!("there is no table {key}"))),
            _ => Err(Error::new(Code::Aborted, format!("the table {key} was dropped or replaced since it was read"))),
        }
    }

    /// The key for a new name, with its namespaces spelled as they are stored.
    async fn vacant(&self, key: &Key) -> Result<Key> {
        key.check_new()?;
        if let Some(taken) = self.draft.get(key).await? {
            return Err(Error::new(
                Code::AlreadyExists,
                format!("the {} {} already exists", taken.content.noun(), taken.key),
            ));
        }
        match key.parent() {
            Some(parent) => Ok(self.namespace(&parent).await?.0.child(key.name())?),
            None => Ok(key.clone()),
        }
    }

    async fn namespace(&self, key: &Key) -> Result<(Key, BTreeMap<String, String>)> {
        match self.draft.get(key).await? {
            Some(Entry { key, content: Content::Namespace(properties) }) => Ok((key, properties)),
            _ => Err(Error::new(Code::NotFound, format!("there is no namespace {key}"))),
        }
    }

    async fn empty_namespace(&self, key: &Key) -> Result<Key> {
        let (key, _) = self.namespace(key).await?;
        let Some(child) = self.draft.any_child(&key).await? else { return Ok(key) };
        let message = format!("the namespace {key} is not empty: it holds the {} {}", child.content.noun(), child.key);
        Err(Error::new(Code::FailedPrecondition, message))
    }

    fn check_place(&self, key: &Key, folder: &str) -> Result<()> {
        let problem = if key.parent().is_none() {
            "must lie in a namespace"
        } else if !self.coordinator.history.lake().may_hold_table(&folder.parse::<Location>()?) {
            "must have a folder inside the warehouse"
        } else {
            return Ok(());
        };
        Err(Error::new(Code::InvalidArgument, format!("{key} {problem}")))
    }

    async fn rename(&mut self, from: &Key, to: &Key) -> Result<()> {
        let entry = self.draft.get(from).await?.filter(|entry| !matches!(entry.content, Content::Namespace(_)));
        let Entry { key, content } =
            entry.ok_or_else(|| Error::new(Code::NotFound, format!("there is no table or view {from}")))?;
        // The old name goes first, so that a rename may change only the letter case.
        self.draft.set(key, None, ChangeKind::Drop);
        let to = self.vacant(to).await?;
        if to.parent().is_none() {
            return Err(Error::new(Code::InvalidArgument, format!("{to} must lie in a namespace")));
        }
        if let Some(edit) = self.edits.remove(from) {
            self.edits.insert(to.clone(), edit);
        }
        self.draft.set(to, Some(content), ChangeKind::Create);
        Ok(())
    }
}

fn new_version(uuid: Uuid, metadata_location: Location) -> Object {
    Object { uuid, metadata_location, content_version: Uuid::new_v4().simple().to_string() }
}
