//! Makes a branch hold what another catalog has.
//!
//! Each version that is registered becomes a table with a UUID of its own. Tarn does not know how two versions came
//! from one another, so it must never merge them by rows.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use tarn_format::TableUpdate;
use tarn_history::{Content, Entry, Key, Ref};
use tarn_rpc::{Action, Change, LakeClient};
use tarn_table::{Places, TableIo};
use uuid::Uuid;

use super::remote::Item;

/// The property that names the metadata file which a table or view was registered from.
const MIGRATED_FROM: &str = "tarn.migrated-from";
const MAINTENANCE: &str = "tarn.maintenance.enabled";

pub(super) struct Target {
    pub(super) client: LakeClient,
    pub(super) io: TableIo,
    pub(super) places: Places,
    pub(super) dry_run: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Registered,
    Updated,
    Unchanged,
    /// It was changed in Tarn, and the source still has the version that was registered.
    Kept,
}

/// Where a name goes. Nessie has tables outside any namespace.
pub(super) fn key_of(parts: &[String], item: &Item) -> anyhow::Result<Key> {
    let outer = (parts.len() == 1 && !matches!(item, Item::Namespace(_))).then_some("default");
    Ok(Key::new(outer.into_iter().chain(parts.iter().map(String::as_str)))?)
}

impl Target {
    /// Brings one name up to date, unless that would undo what was done in Tarn.
    pub(super) async fn update(&self, branch: &mut Ref, key: &Key, item: &Item) -> anyhow::Result<Outcome> {
        let (outcome, first) = match (self.client.get_entry(branch.hash, key).await?, item) {
            (None, _) => (Outcome::Registered, None),
            (Some(Entry { content: Content::Namespace(_), .. }), Item::Namespace(_)) => return Ok(Outcome::Unchanged),
            (Some(entry), Item::Table(file) | Item::View(file)) => match self.origin(&entry).await? {
                Some((origin, true)) if origin == *file => return Ok(Outcome::Unchanged),
                Some((origin, false)) if origin == *file => return Ok(Outcome::Kept),
                Some((_, true)) => (Outcome::Updated, removal(&entry)),
                Some(_) => bail!(
                    "it has changed both in the source and in Tarn; drop or rename it in Tarn to take the source's"
                ),
                None => bail!("Tarn has another {} of that name", entry.content.noun()),
            },
            (Some(entry), _) => bail!("Tarn has a {} of that name", entry.content.noun()),
        };
        self.put(branch, key, item, first).await.map(|()| outcome)
    }

    /// Makes a name on a new branch stand for exactly this, or for nothing. After a failure it stands for nothing.
    pub(super) async fn force(&self, branch: &mut Ref, key: &Key, item: Option<&Item>) -> anyhow::Result<Outcome> {
        if let Some(entry) = self.client.get_entry(branch.hash, key).await? {
            match (item, removal(&entry)) {
                (Some(Item::Namespace(_)) | None, None) => return Ok(Outcome::Unchanged),
                (Some(Item::Table(file) | Item::View(file)), _)
                    if self.origin(&entry).await? == Some((file.clone(), true)) =>
                {
                    return Ok(Outcome::Unchanged);
                }
                (_, Some(action)) => {
                    self.commit(branch, format!("Drop {key}"), vec![Change { key: key.clone(), action }]).await?
                }
                (_, None) => bail!("Tarn has a namespace of that name"),
            }
        }
        match item {
            Some(item) => self.put(branch, key, item, None).await.map(|()| Outcome::Registered),
            None => Ok(Outcome::Unchanged),
        }
    }

    /// The file that an entry was registered from, and whether it is still as it was then.
    async fn origin(&self, entry: &Entry) -> anyhow::Result<Option<(String, bool)>> {
        let (origin, is_untouched) = match &entry.content {
            Content::Namespace(_) => return Ok(None),
            Content::Table(table) => {
                let origin =
                    self.io.load(&table.metadata_location).await?.metadata().properties().get(MIGRATED_FROM).cloned();
                (origin, table.metadata_location.file_name().starts_with("00000-"))
            }
            Content::View(view) => {
                (self.io.load_view(&view.metadata_location).await?.properties().get(MIGRATED_FROM).cloned(), true)
            }
        };
        Ok(origin.map(|origin| (origin, is_untouched)))
    }

    async fn put(&self, branch: &mut Ref, key: &Key, item: &Item, first: Option<Action>) -> anyhow::Result<()> {
        key.check_new()?;
        let mut changes = Vec::new();
        // Older versions of Nessie have no entries for namespaces.
        for parent in std::iter::successors(key.parent(), Key::parent) {
            if self.client.get_entry(branch.hash, &parent).await?.is_none() {
                changes.insert(0, Change { key: parent, action: Action::CreateNamespace(BTreeMap::new()) });
            }
        }
        let actions = first.into_iter().chain([self.creation(key, item).await?]);
        changes.extend(actions.map(|action| Change { key: key.clone(), action }));
        self.commit(branch, format!("Migrate {key}"), changes).await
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
                    self.io.load(&self.places.check_outside(file)?).await.map_err(tarn_table::Error::of_input)?;
                let (adopted, marks) = (
                    table.adopt(warehouse, key.parts(), uuid)?,
                    [(MIGRATED_FROM, file.as_str()), (MAINTENANCE, "false")],
                );
                let marks = TableUpdate::SetProperties {
                    updates: marks.map(|(name, value)| (name.into(), value.into())).into(),
                };
                let metadata = tarn_format::update_metadata(&adopted, vec![marks], None, adopted.last_updated_ms())?;
                if self.dry_run {
                    // Otherwise the coordinator does this.
                    table.check_outside_files(&self.places).await.map_err(tarn_table::Error::of_input)?;
                    self.io.unsaved(metadata.clone()).edit(0)?;
                }
                Action::CreateTable(metadata.into())
            }
            Item::View(file) => {
                let view =
                    self.io.load_view(&self.places.check_outside(file)?).await.map_err(tarn_table::Error::of_input)?;
                let properties =
                    view.properties().clone().into_iter().chain([(MIGRATED_FROM.to_owned(), file.clone())]);
                let view = tarn_format::view_with_properties(&view, properties.collect())?;
                let identity = (uuid, tarn_table::new_folder(warehouse, key.parts(), uuid)?);
                Action::CreateView(tarn_format::adopt_view(view, identity)?.into())
            }
            Item::Other(kind) => bail!("it is a {kind}, and no Iceberg table or view"),
        })
    }

    async fn commit(&self, branch: &mut Ref, message: String, changes: Vec<Change>) -> anyhow::Result<()> {
        if !self.dry_run {
            branch.hash = self.client.commit(branch, message, changes).await.context("cannot commit it")?;
        }
        Ok(())
    }
}

fn removal(entry: &Entry) -> Option<Action> {
    match entry.content {
        Content::Namespace(_) => None,
        Content::Table(_) => Some(Action::DropTable),
        Content::View(_) => Some(Action::DropView),
    }
}
