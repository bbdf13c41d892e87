//! Makes a branch hold what another catalog has.
//!
//! Each version that is registered becomes a table with a UUID of its own. Tarn does not know how two versions came
//! from one another, so it must never merge them by rows.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use tarn_format::TableUpdate;
use tarn_history::{Content, Entry, Hash, Key, Ref};
use tarn_rpc::LakeClient;
use tarn_table::{AllowedLocations, TableIo};
use tarn_writer::{Action, Change, Label, LakeApi};
use uuid::Uuid;

use super::remote::Item;

/// The property of a table or view, and of its commit, that names the metadata file which it was registered from.
const MIGRATED_FROM: &str = "tarn.migrated-from";
/// The property of such a commit that has the name, as a JSON list.
const MIGRATED_NAME: &str = "tarn.migrated-name";
const MAINTENANCE: &str = "tarn.maintenance.enabled";

pub(super) struct Target {
    pub(super) client: LakeClient,
    pub(super) io: TableIo,
    pub(super) places: AllowedLocations,
    pub(super) dry_run: bool,
}

/// A branch, and for each name the last commit by which a migration has changed it.
#[derive(Clone)]
pub(super) struct Branch {
    pub(super) read: Ref,
    /// For each name, the commit, and the file that the commit registered unless it was a drop.
    migrated: BTreeMap<Key, (Hash, Option<String>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Registered,
    Updated,
    Unchanged,
    /// The object was changed in Tarn, and the source still has the version that was registered.
    Kept,
}

/// Where a name goes. Nessie has tables outside any namespace.
pub(super) fn key_of(parts: &[String], item: &Item) -> anyhow::Result<Key> {
    let outer = (parts.len() == 1 && !matches!(item, Item::Namespace(_))).then_some("default");
    Ok(Key::new(outer.into_iter().chain(parts.iter().map(String::as_str)))?)
}

impl Target {
    pub(super) async fn open(&self, read: Ref) -> anyhow::Result<Branch> {
        let mut migrated = BTreeMap::new();
        for mut commit in self.client.log(read.hash, usize::MAX).await?.into_iter().rev() {
            if let Some(name) = commit.properties.get(MIGRATED_NAME) {
                let key = Key::new(serde_json::from_str::<Vec<String>>(name)?)?;
                migrated.insert(key, (commit.hash.parse()?, commit.properties.remove(MIGRATED_FROM)));
            }
        }
        Ok(Branch { read, migrated })
    }

    /// Brings one name up to date, unless that would undo what was done in Tarn.
    pub(super) async fn update(&self, branch: &mut Branch, key: &Key, item: &Item) -> anyhow::Result<Outcome> {
        let (entry, file) = (self.client.get_entry(branch.read.hash, key).await?, file_of(item));
        let was_registered =
            file.is_some() && branch.migrated.get(key).is_some_and(|(_, from)| from.as_deref() == file);
        let (outcome, first) = match (&entry, item) {
            (_, Item::Unusable(reason)) => bail!("{reason}"),
            (None, _) if was_registered => return Ok(Outcome::Kept),
            (None, _) => (Outcome::Registered, None),
            (Some(Entry { content: Content::Namespace(_), .. }), Item::Namespace(_)) => return Ok(Outcome::Unchanged),
            (Some(entry), Item::Namespace(_)) => bail!("Tarn has a {} of that name", entry.content.noun()),
            (Some(entry), _) => match (self.is_untouched(branch, entry).await?, self.origin(entry).await?) {
                (true, _) if was_registered => return Ok(Outcome::Unchanged),
                (true, _) => (Outcome::Updated, removal(entry)),
                (false, origin) if was_registered || origin.as_deref() == file => return Ok(Outcome::Kept),
                (false, Some(_)) => bail!(
                    "it has changed both in the source and in Tarn; drop or rename it in Tarn to take the source's"
                ),
                (false, None) => bail!("Tarn has another {} of that name", entry.content.noun()),
            },
        };
        self.put(branch, key, item, first).await.map(|()| outcome)
    }

    /// Makes a name on a new branch stand for exactly this, or for nothing. After a failure it stands for nothing.
    pub(super) async fn force(&self, branch: &mut Branch, key: &Key, item: Option<&Item>) -> anyhow::Result<()> {
        if let Some(entry) = self.client.get_entry(branch.read.hash, key).await? {
            let has_file = branch.migrated.get(key).is_some_and(|(_, from)| from.as_deref() == item.and_then(file_of));
            match (item, removal(&entry)) {
                (Some(Item::Namespace(_)) | None, None) => return Ok(()),
                (_, None) => bail!("Tarn has a namespace of that name"),
                _ if has_file && self.is_untouched(branch, &entry).await? => return Ok(()),
                (_, Some(action)) => {
                    self.commit(branch, (key, None), vec![Change { key: key.clone(), action }]).await?
                }
            }
        }
        match item {
            Some(item) => self.put(branch, key, item, None).await,
            None => Ok(()),
        }
    }

    /// Whether an entry is as a migration has left it.
    async fn is_untouched(&self, branch: &Branch, entry: &Entry) -> anyhow::Result<bool> {
        let Some((commit, Some(_))) = branch.migrated.get(&entry.key) else { return Ok(false) };
        Ok(Entry::same(self.client.get_entry(*commit, &entry.key).await?.as_ref(), Some(entry)))
    }

    /// The file that an entry was registered from, on whichever branch.
    async fn origin(&self, entry: &Entry) -> anyhow::Result<Option<String>> {
        Ok(match &entry.content {
            Content::Namespace(_) => None,
            Content::Table(table) => {
                self.io.load(&table.metadata_location).await?.metadata().properties().get(MIGRATED_FROM).cloned()
            }
            Content::View(view) => {
                self.io.load_view(&view.metadata_location).await?.properties().get(MIGRATED_FROM).cloned()
            }
        })
    }

    async fn put(&self, branch: &mut Branch, key: &Key, item: &Item, first: Option<Action>) -> anyhow::Result<()> {
        key.check_new()?;
        let mut changes = Vec::new();
        // Older versions of Nessie have no entries for namespaces.
        for parent in std::iter::successors(key.parent(), Key::parent) {
            if self.client.get_entry(branch.read.hash, &parent).await?.is_none() {
                changes.insert(0, Change { key: parent, action: Action::CreateNamespace(BTreeMap::new()) });
            }
        }
        let actions = first.into_iter().chain([self.creation(key, item).await?]);
        changes.extend(actions.map(|action| Change { key: key.clone(), action }));
        self.commit(branch, (key, file_of(item)), changes).await
    }

    async fn creation(&self, key: &Key, item: &Item) -> anyhow::Result<Action> {
        let (warehouse, uuid) = (&self.places.warehouse, Uuid::new_v4());
        Ok(match item {
            Item::Namespace(properties) => {
                // New tables belong in Tarn's warehouse.
                Action::CreateNamespace(properties.clone().into_iter().filter(|(name, _)| name != "location").collect())
            }
            Item::Table(file) => {
                let table =
                    self.io.load(&self.places.check_outside(file)?).await.map_err(tarn_error::Error::in_named_files)?;
                let (adopted, marks) = (
                    table.adopt(warehouse, key.parts(), uuid)?,
                    [(MIGRATED_FROM, file.as_str()), (MAINTENANCE, "false")],
                );
                let marks = TableUpdate::SetProperties {
                    updates: marks.map(|(name, value)| (name.into(), value.into())).into(),
                };
                let metadata = adopted.clone().updated(vec![marks], None, adopted.last_updated_ms())?;
                if self.dry_run {
                    // Otherwise the coordinator does this.
                    table.with_checked_outside_files(&self.places).await.map_err(tarn_error::Error::in_named_files)?;
                    self.io.unsaved(metadata.clone()).edit(0)?;
                }
                Action::CreateTable(metadata.into())
            }
            Item::View(file) => {
                let view = self
                    .io
                    .load_view(&self.places.check_outside(file)?)
                    .await
                    .map_err(tarn_error::Error::in_named_files)?;
                let properties =
                    view.properties().clone().into_iter().chain([(MIGRATED_FROM.to_owned(), file.clone())]);
                let view = tarn_format::view_with_properties(&view, properties.collect())?;
                let identity = (uuid, tarn_table::new_folder(warehouse, key.parts(), uuid)?);
                Action::CreateView(tarn_format::adopt_view(view, identity)?.into())
            }
            Item::Unusable(reason) => bail!("{reason}"),
        })
    }

    async fn commit(
        &self,
        branch: &mut Branch,
        (key, file): (&Key, Option<&str>),
        changes: Vec<Change>,
    ) -> anyhow::Result<()> {
        if self.dry_run {
            return Ok(());
        }
        let mut properties = BTreeMap::from([(MIGRATED_NAME.to_owned(), serde_json::to_string(key.parts())?)]);
        properties.extend(file.map(|file| (MIGRATED_FROM.to_owned(), file.to_owned())));
        let label = Label { message: format!("Migrate {key}"), properties, idempotency_key: None };
        branch.read.hash =
            self.client.commit_with(&branch.read, label, changes).await.into_result().context("cannot commit it")?.hash;
        branch.migrated.insert(key.clone(), (branch.read.hash, file.map(str::to_owned)));
        Ok(())
    }
}

fn file_of(item: &Item) -> Option<&str> {
    if let Item::Table(file) | Item::View(file) = item { Some(file) } else { None }
}

fn removal(entry: &Entry) -> Option<Action> {
    match entry.content {
        Content::Namespace(_) => None,
        Content::Table(_) => Some(Action::DropTable),
        Content::View(_) => Some(Action::DropView),
    }
}
