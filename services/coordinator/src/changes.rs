//! Checks a request's changes against a branch's head, and drafts the commit.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tarn_error::{Error, ErrorKind, Result};
use tarn_format::{TableRequirement, TableUpdate};
use tarn_history::{
    ChangeKind, Check, CheckQuery, Checks, Commit, Content, Draft, Entry, Hash, Key, Object, RowNotes, Tracing,
    check_property, is_check_property,
};
use tarn_merge::{Workspace, notes};
use tarn_store::Location;
use tarn_table::{
    AllowedLocations, ClientLimits, Folder, Intent, RowChange, Table, TableEdit, check_not_for_connecting,
    check_primary_key, primary_key,
};
use tarn_writer::{Action, Change};
use uuid::Uuid;

use crate::request::{Append, Request};
use crate::updates::{classify, expires, kind_of};

/// A draft commit on top of a branch's head, to which a writer's changes are applied one by one.
pub(crate) struct Changes<'a> {
    workspace: &'a Workspace,
    places: &'a AllowedLocations,
    /// The request, or the first of several appends by one author.
    request: &'a Request,
    draft: Draft,
    /// The new table versions, which are stored only once every change has passed.
    edits: BTreeMap<Key, TableEdit>,
    /// The tables as they were before the request, by UUID. A primary key is known to hold in these versions.
    before: BTreeMap<Uuid, Table>,
    /// The UUIDs of the tables that were changed by anything but maintenance.
    changed: BTreeSet<Uuid>,
    /// The tables whose rows an update of their metadata has removed.
    emptied: BTreeSet<Key>,
    /// When the oldest of the writer's new files was written.
    oldest_file: i64,
}

/// A table that is being changed, with its name as it is stored.
struct OpenTable {
    key: Key,
    object: Object,
    edit: TableEdit,
}

fn in_table(key: &Key) -> impl Fn(Error) -> Error {
    move |error| error.context(format_args!("cannot change {key}"))
}

/// Refuses the namespace properties that hold checks. A check reads with its author's grants, so nobody may set one
/// directly.
fn refuse_check_properties<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    match names.find(|name| is_check_property(name)) {
        Some(name) => Err(Error::invalid(format!("the property {name} is reserved; use CREATE CHECK or DROP CHECK"))),
        None => Ok(()),
    }
}

impl<'a> Changes<'a> {
    pub(crate) fn new(
        workspace: &'a Workspace,
        places: &'a AllowedLocations,
        request: &'a Request,
        head: Arc<Commit>,
        oldest_file: i64,
    ) -> Self {
        Self {
            workspace,
            places: request.permit.places(places),
            request,
            before: BTreeMap::new(),
            changed: BTreeSet::new(),
            draft: workspace.history.draft(head),
            edits: BTreeMap::new(),
            emptied: BTreeSet::new(),
            oldest_file,
        }
    }

    /// Checks and drafts changes. `read` is the commit that their writer read.
    pub(crate) async fn with(mut self, read: Hash, changes: &[Change]) -> Result<Self> {
        let read = self.workspace.history.named_commit(read).await?;
        for change in changes {
            self.apply(&read, change).await?;
        }
        Ok(self)
    }

    async fn apply(&mut self, read: &Commit, Change { key, action }: &Change) -> Result<()> {
        match action {
            Action::CreateNamespace(properties) => {
                check_not_for_connecting(properties.keys())?;
                refuse_check_properties(properties.keys())?;
                let key = self.unused_key(key).await?;
                self.draft.set(key, Some(Content::Namespace(properties.clone())), ChangeKind::Create);
            }
            Action::CreateCheck { query, or_replace } => self.create_check(key, query, *or_replace).await?,
            Action::DropCheck => {
                let (namespace, mut properties) = self.namespace_of_check(key).await?;
                properties
                    .remove(&check_property(key))
                    .ok_or_else(|| Error::not_found(format!("there is no check {key}")))?;
                self.draft.set(namespace, Some(Content::Namespace(properties)), ChangeKind::Metadata);
            }
            Action::UpdateNamespace(edits) => {
                refuse_check_properties(edits.keys())?;
                let (key, mut properties) = self.namespace(key).await?;
                properties.retain(|name, _| !edits.contains_key(name));
                properties.extend(edits.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))));
                check_not_for_connecting(properties.keys())?;
                self.draft.set(key, Some(Content::Namespace(properties)), ChangeKind::Metadata);
            }
            Action::DropNamespace => {
                let key = self.empty_namespace(key).await?;
                self.draft.set(key, None, ChangeKind::Drop);
            }

            Action::CreateTable(metadata) => {
                let key = self.unused_key(key).await?;
                self.record_folder(&key, metadata.location(), metadata.uuid()).await?;
                let table = self.workspace.io.unsaved(metadata.as_ref().clone());
                let table = table.with_checked_outside_files(self.places).await.map_err(Error::in_named_files)?;
                let edit = table.edit(self.workspace.now_ms()).map_err(in_table(&key))?;
                let object = self.new_object(metadata.uuid(), edit.metadata_location().clone());
                self.stage(OpenTable { key, object, edit }, ChangeKind::Create, None);
            }
            Action::Rename(to) => self.rename(key, to).await?,
            Action::CreateView(metadata) => {
                check_not_for_connecting(metadata.properties().keys())?;
                let key = self.unused_key(key).await?;
                self.record_folder(&key, metadata.location(), metadata.uuid()).await?;
                let view = self.new_object(metadata.uuid(), self.workspace.io.save_view(metadata).await?);
                self.draft.set(key, Some(Content::View(view)), ChangeKind::Create);
            }
            Action::DropView => match self.draft.get(key).await? {
                Some(view @ Entry { content: Content::View(_), .. }) => {
                    if !Entry::same(Some(&view), self.workspace.history.get(read, key).await?.as_ref()) {
                        return Err(Error::stale(format!("the view {key} has changed since it was read")));
                    }
                    self.draft.set(view.key, None, ChangeKind::Drop);
                }
                _ => return Err(Error::not_found(format!("there is no view {key}"))),
            },
            Action::DropTable => {
                let (key, _) = self.table(read, key).await?;
                self.edits.remove(&key);
                self.draft.set(key, None, ChangeKind::Drop);
            }
            Action::UpdateTable(requirements, updates) => {
                let table = self.open(read, key).await?;
                self.update(table, requirements, updates).await.map_err(in_table(key))?;
            }
            Action::ReviseTable(updates) => {
                let ((_, table), was) = (self.table(read, key).await?, self.workspace.history.get(read, key).await?);
                if was.as_ref().and_then(|was| was.content.table()) != Some(&table) {
                    return Err(Error::stale(format!("the table {key} has changed since it was read")));
                }
                if !updates.is_empty() {
                    let table = self.open(read, key).await?;
                    self.update(table, &[], updates).await.map_err(in_table(key))?;
                }
            }
            Action::WriteRows(change) => {
                // The first rows of a table that this request created or replaced depend on nothing.
                let is_redefined = self.edits.contains_key(key) && change.intent == Intent::Append;
                let table = self.open(read, key).await?;
                let change = match is_redefined {
                    true => change.clone(),
                    false => self.rebase(read, key, change, &table.edit.table()).await?.into_owned(),
                };
                for file in change.added.iter().filter(|_| change.imported) {
                    self.places.check_outside(&file.path)?;
                }
                self.write(table, change).await.map_err(in_table(key))?;
            }
            Action::ReplaceManifests { removed, added_avro } => {
                let (mut table, added) = (self.open(read, key).await?, tarn_format::decode_manifest_list(added_avro)?);
                self.check_age(&table).map_err(in_table(key))?;
                table.edit = table
                    .edit
                    .replace_manifests(removed, &added, &self.workspace.row_ids)
                    .await
                    .map_err(in_table(key))?;
                self.stage(table, ChangeKind::Compaction, None);
            }
        }
        Ok(())
    }

    /// Makes one snapshot of appends to one table, each of which comes with the commit that its writer read.
    ///
    /// Returns the change note of each append, which belongs in that append's own commit and so is not added to the
    /// draft.
    pub(crate) async fn append_all(&mut self, appends: &[Append<'_>]) -> Result<Vec<tarn_history::Change>> {
        let Some(first) = appends.first() else { return Ok(Vec::new()) };
        let (history, row_ids) = (&self.workspace.history, &self.workspace.row_ids);
        let mut table = self.open(history.named_commit(first.read).await?.as_ref(), first.key).await?;
        let (head, mut all_notes) = (table.edit.table(), Vec::new());
        for Append { read, key, change } in appends {
            let read = history.named_commit(*read).await?;
            self.table(&read, key).await?;
            self.rebase(&read, key, change, &head).await?;
            self.check_files(&table, &head, change)?;
            let rows = Some(notes::of_change(&head, change));
            all_notes.push(tarn_history::Change { key: table.key.clone(), kind: ChangeKind::Append, rows });
        }
        let files = appends.iter().flat_map(|append| append.change.added.iter().cloned()).collect();
        table.edit = table.edit.write(RowChange::append(files), row_ids).await?;
        self.put(table, ChangeKind::Append);
        Ok(all_notes)
    }

    /// Stores the tables' new files, and refuses a version that breaks its primary key.
    pub(crate) async fn finish(mut self) -> Result<Draft> {
        self.save().await.map(|_| self.draft)
    }

    /// Like [`Self::finish`], but only for the tables that have a primary key. Returns their new versions.
    pub(crate) async fn test_keys(mut self) -> Result<Vec<Table>> {
        self.edits.retain(|_, edit| !primary_key(edit.table().metadata()).is_empty());
        self.save().await
    }

    async fn save(&mut self) -> Result<Vec<Table>> {
        let (edits, this) = (std::mem::take(&mut self.edits), &*self);
        let saved = edits.into_iter().map(async |(key, edit)| {
            let table = edit.save().await?;
            let uuid = table.metadata().uuid();
            if this.changed.contains(&uuid) {
                // A version that was tested beforehand has the request's rows, so only what has landed since is read.
                let tested = this.request.tested.get().into_iter().flatten().find(|own| own.metadata().uuid() == uuid);
                Box::pin(check_primary_key(tested.or(this.before.get(&uuid)), &table)).await.map_err(in_table(&key))?;
            }
            Ok(table)
        });
        futures::future::try_join_all(Vec::from_iter(saved)).await
    }

    async fn create_check(&mut self, key: &Key, query: &CheckQuery, or_replace: bool) -> Result<()> {
        key.check_new()?;
        let (namespace, mut properties) = self.namespace_of_check(key).await?;
        let (author, login) = (self.request.author.clone(), self.request.permit.caller().delegation());
        let hash = self.workspace.history.put_check(&Check { query: Some(query.clone()), author, login }).await?;
        if properties.insert(check_property(key), hash.to_string()).is_some() && !or_replace {
            return Err(Error::new(ErrorKind::AlreadyExists, format!("the check {key} already exists")));
        }
        self.draft.set(namespace, Some(Content::Namespace(properties)), ChangeKind::Metadata);
        Ok(())
    }

    async fn namespace_of_check(&self, key: &Key) -> Result<(Key, BTreeMap<String, String>)> {
        match key.parent().filter(|namespace| namespace.parent().is_none()) {
            Some(namespace) => self.namespace(&namespace).await,
            None => Err(Error::invalid(format!("the check {key} must lie in a top-level namespace"))),
        }
    }

    async fn update(
        &mut self,
        mut table: OpenTable,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
    ) -> Result<()> {
        let (before, Workspace { row_ids, cutoff, .. }) = (table.edit.table(), self.workspace);
        let limits = ClientLimits { places: self.places, row_ids, cutoff_micros: cutoff.of(table.object.uuid) };
        table.edit = table.edit.accept(requirements, updates, &limits).await?;
        let (kind, rows) = Box::pin(classify(&before, &table.edit.table(), updates)).await?;
        self.emptied.extend((kind == ChangeKind::Overwrite).then(|| table.key.clone()));
        if kind != ChangeKind::Expiry && updates.iter().any(expires) {
            self.draft.note(tarn_history::Change { key: table.key.clone(), kind: ChangeKind::Expiry, rows: None });
        }
        self.stage(table, kind, rows);
        Ok(())
    }

    /// Adapts a change of rows to all that has been committed to its table since `read`, or fails with a conflict.
    async fn rebase<'c>(
        &self,
        read: &Commit,
        key: &Key,
        change: &'c RowChange,
        head: &Table,
    ) -> Result<Cow<'c, RowChange>> {
        let history = &self.workspace.history;
        let Some(Entry { content: Content::Table(version), .. }) = history.get(read, key).await? else {
            return Ok(Cow::Borrowed(change));
        };
        let rebased = async { change.rebase(&self.workspace.io.load(&version.metadata_location).await?, head).await };
        match rebased.await.map_err(in_table(key)) {
            Err(error)
                if error.kind() == ErrorKind::Damaged
                    && history.held_until(read, &self.workspace.cutoff).await?
                        < self.workspace.cutoff.of(version.uuid) =>
            {
                Err(Error::stale(format!("the version of {key} that was read has expired")))
            }
            rebased => rebased,
        }
    }

    /// Refuses new files that garbage collection may have deleted already.
    fn check_age(&self, table: &OpenTable) -> Result<()> {
        if self.oldest_file >= self.workspace.cutoff.of(table.object.uuid) {
            return Ok(());
        }
        let cause = "one of its new files is missing, or older than the grace period of garbage collection";
        Err(Error::stale(cause.to_owned()))
    }

    fn check_files(&self, table: &OpenTable, before: &Table, change: &RowChange) -> Result<()> {
        self.check_age(table)?;
        tarn_table::check_takes_snapshots(before.metadata())?;
        for file in &change.added {
            tarn_table::check_readable(file)?;
            self.places.check_owner(&file.path.parse()?, table.object.uuid)?;
        }
        Ok(())
    }

    async fn write(&mut self, mut table: OpenTable, change: RowChange) -> Result<()> {
        let before = table.edit.table();
        self.check_files(&table, &before, &change)?;
        let (mut kind, is_replaced) = (kind_of(change.intent), self.emptied.contains(&table.key));
        let mut rows = (kind != ChangeKind::Compaction).then(|| notes::of_change(&before, &change));
        if let Some(rows) = rows.as_mut().filter(|_| is_replaced) {
            // As in an overwrite, the rows of `CREATE OR REPLACE` are often the old ones, computed again.
            (kind, rows.tracing) = (ChangeKind::Update, Tracing::Unspecified.into());
            rows.copies_no_rows = true;
        }
        table.edit = table.edit.write(change, &self.workspace.row_ids).await?;
        self.stage(table, kind, rows);
        Ok(())
    }

    fn new_object(&self, uuid: Uuid, metadata_location: Location) -> Object {
        Object { uuid, metadata_location, content_version: self.workspace.new_mark() }
    }

    fn stage(&mut self, table: OpenTable, kind: ChangeKind, rows: Option<RowNotes>) {
        self.draft.note(tarn_history::Change { key: table.key.clone(), kind, rows });
        self.put(table, kind);
    }

    fn put(&mut self, OpenTable { key, object, edit }: OpenTable, kind: ChangeKind) {
        let mut table = Object { metadata_location: edit.metadata_location().clone(), ..object };
        if !matches!(kind, ChangeKind::Compaction | ChangeKind::Expiry) {
            table.content_version = self.workspace.new_mark();
            self.changed.insert(table.uuid);
        }
        self.draft.put(key.clone(), Some(Content::Table(table)));
        self.edits.insert(key, edit);
    }

    async fn open(&mut self, read: &Commit, key: &Key) -> Result<OpenTable> {
        let (key, object) = self.table(read, key).await?;
        let edit = match self.edits.remove(&key) {
            Some(edit) => edit,
            None => {
                let table = self.workspace.io.load(&object.metadata_location).await?;
                self.before.insert(object.uuid, table.clone());
                table.edit(self.workspace.now_ms())?
            }
        };
        Ok(OpenTable { key, object, edit })
    }

    /// The table with its stored name, if it is still the one that the writer meant.
    async fn table(&self, read: &Commit, key: &Key) -> Result<(Key, Object)> {
        let table = |entry: Option<Entry>| match entry? {
            Entry { key, content: Content::Table(table) } => Some((key, table)),
            _ => None,
        };
        let was = table(self.workspace.history.get(read, key).await?).map(|(_, table)| table.uuid);
        match table(self.draft.get(key).await?) {
            Some(found) if was == Some(found.1.uuid) || self.edits.contains_key(key) => Ok(found),
            None if was.is_none() => Err(Error::not_found(format!("there is no table {key}"))),
            _ => Err(Error::stale(format!("the table {key} was dropped or replaced since it was read"))),
        }
    }

    /// Checks that nothing has the name `key`. Returns the key with its namespaces spelled as they are stored.
    async fn unused_key(&self, key: &Key) -> Result<Key> {
        key.check_new()?;
        if let Some(taken) = self.draft.get(key).await? {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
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
            _ => Err(Error::not_found(format!("there is no namespace {key}"))),
        }
    }

    async fn empty_namespace(&self, key: &Key) -> Result<Key> {
        let (key, properties) = self.namespace(key).await?;
        let checks = Checks::among([&Entry { key: key.clone(), content: Content::Namespace(properties) }])?;
        let held = match (self.draft.any_child(&key).await?, checks.0.keys().next()) {
            (Some(child), _) => format!("{} {}", child.content.noun(), child.key),
            (None, Some(check)) => format!("check {check}"),
            (None, None) => return Ok(key),
        };
        Err(Error::refused(format!("the namespace {key} is not empty: it holds the {held}")))
    }

    async fn record_folder(&self, key: &Key, location: &str, uuid: Uuid) -> Result<()> {
        if key.parent().is_none() {
            return Err(Error::invalid(format!("{key} must lie in a namespace")));
        }
        match Folder::at(&self.places.warehouse, self.places.check(location, uuid)?) {
            Some(folder) => Ok(folder.record(self.workspace.storage()).await?),
            None => Ok(()),
        }
    }

    async fn rename(&mut self, from: &Key, to: &Key) -> Result<()> {
        let entry = self.draft.get(from).await?.filter(|entry| !matches!(entry.content, Content::Namespace(_)));
        let Entry { key, content } =
            entry.ok_or_else(|| Error::not_found(format!("there is no table or view {from}")))?;
        // The old name goes first, so that a rename may change only the letter case.
        self.draft.set(key, None, ChangeKind::Drop);
        let to = self.unused_key(to).await?;
        if to.parent().is_none() {
            return Err(Error::invalid(format!("{to} must lie in a namespace")));
        }
        if let Some(edit) = self.edits.remove(from) {
            self.edits.insert(to.clone(), edit);
        }
        self.draft.set(to, Some(content), ChangeKind::Create);
        Ok(())
    }
}
