//! The lake as one HTTP caller may use it, and the steps that both APIs take to bring another engine's table or view
//! into the lake.

use std::collections::{BTreeMap, HashMap};

use tarn_auth::{Access, Caller, Holders, Signer};
use tarn_error::{Error, Result};
use tarn_format::{TableMetadata, TableUpdate, ViewMetadata};
use tarn_history::{Commit, Content, Entry, History, Key};
use tarn_rpc::LakeClient;
use tarn_store::{Location, S3Config, S3Signer, Vendor};
use tarn_table::{AllowedLocations, Folder, Table, TableIo, new_folder};
use tarn_writer::{Action, LakeApi};
use uuid::Uuid;

/// The property of a namespace that says where its new tables go.
pub(crate) const LOCATION: &str = "location";

/// The services and settings that an HTTP call uses, and the caller that it is made for.
#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) history: History,
    /// Where files may lie.
    pub(crate) places: AllowedLocations,
    /// How the engine reaches S3.
    pub(crate) s3: S3Config,
    /// Commits in the caller's name.
    pub(crate) client: LakeClient,
    pub(crate) io: TableIo,
    pub(crate) access: Access,
    pub(crate) caller: Caller,
    pub(crate) holders: Holders,
    /// Signs the scopes of remote signing, for this caller alone.
    pub(crate) signer: Signer,
    /// Signs engines' requests to S3.
    pub(crate) s3_signer: S3Signer,
    /// Present if the server vends credentials.
    pub(crate) vendor: Option<Vendor>,
}

/// The UUID and the folder of a new table or view.
pub(crate) struct Identity {
    pub(crate) uuid: Uuid,
    pub(crate) location: String,
}

impl Context {
    /// The context for one call, from the server's own, whose caller may do nothing.
    pub(crate) fn for_caller(self, caller: Caller) -> Self {
        Self {
            client: self.client.showing(caller.forwarded()),
            signer: self.signer.for_caller(&caller),
            caller,
            ..self
        }
    }

    /// Parses a location that a client names for `key` on a branch, and checks that the caller may use it.
    pub(crate) fn named_location(&self, path: &str, branch: &str, key: &Key) -> Result<Location> {
        let file = self.places.check_readable(path)?;
        if !file.is_within(&self.places.warehouse) {
            self.caller.require_outside_files(branch, key)?;
        }
        Ok(file)
    }

    pub(crate) fn now_ms(&self) -> i64 {
        self.io.storage().world().now_micros().div_euclid(1000)
    }

    /// Checks the UUID and the location that a client has chosen for a new table or view, and chooses what is missing.
    ///
    /// A folder that ends in a UUID gives the table that UUID, so that its garbage is collected.
    pub(crate) async fn new_identity(
        &self,
        head: &Commit,
        key: &Key,
        claimed: Option<Uuid>,
        location: Option<&str>,
    ) -> Result<Identity> {
        let location = location.map(|location| location.trim_end_matches('/'));
        let folder = location.map(|location| self.places.check_readable(location)).transpose()?;
        let folder = folder.and_then(|folder| Folder::at(&self.places.warehouse, folder));
        if let Some(Folder { location, record, .. }) = folder.as_ref().filter(|_| claimed.is_none())
            && self.io.storage().find(record).await?.is_some()
        {
            return Err(Error::invalid(format!("{location} is the folder of another table")));
        }
        let chosen = claimed.or(folder.map(|folder| folder.uuid));
        if let Some(uuid) = chosen {
            self.history.check_uuid_is_free(head, key, uuid).await?;
        }
        let uuid = chosen.unwrap_or_else(|| self.io.storage().world().new_id());
        let location = match location {
            Some(location) => location.to_owned(),
            None => self.default_folder(head, key, uuid).await?,
        };
        self.places.check(&location, uuid)?;
        Ok(Identity { uuid, location })
    }

    /// Refuses a namespace whose `location` property names a place where no table may lie.
    pub(crate) fn check_namespace(&self, properties: &BTreeMap<String, String>) -> Result<()> {
        properties
            .get(LOCATION)
            .map(|location| self.places.check_readable(location.trim_end_matches('/')))
            .transpose()?;
        Ok(())
    }

    async fn default_folder(&self, head: &Commit, key: &Key, uuid: Uuid) -> Result<String> {
        if let Some(parent) = key.parent()
            && let Some(Entry { content: Content::Namespace(properties), .. }) = self.history.get(head, &parent).await?
            && let Some(location) = properties.get(LOCATION)
        {
            return new_folder(&location.trim_end_matches('/').parse()?, &[key.name().to_owned()], uuid);
        }
        new_folder(&self.places.warehouse, key.parts(), uuid)
    }

    /// The actions that make a table from the updates that describe it, with any rows that were written for it.
    pub(crate) async fn create_table_actions(
        &self,
        head: &Commit,
        key: &Key,
        updates: Vec<TableUpdate>,
    ) -> Result<Vec<Action>> {
        let claimed = updates.iter().find_map(|update| match update {
            TableUpdate::AssignUuid { uuid } => Some(*uuid),
            _ => None,
        });
        let location = updates.iter().find_map(|update| match update {
            TableUpdate::SetLocation { location } => Some(location.as_str()),
            _ => None,
        });
        let Identity { uuid, location } = self.new_identity(head, key, claimed, location).await?;
        let first = tarn_format::first_metadata((uuid, &location), &updates, self.now_ms())?;
        let mut defaults = HashMap::new();
        tarn_table::complete_properties(&mut defaults, first.format_version());
        let updates = [vec![TableUpdate::SetProperties { updates: defaults }], updates].concat();
        Ok(vec![Action::CreateTable(first.into()), Action::UpdateTable(Vec::new(), updates)])
    }

    /// Reads a metadata file that a client names.
    pub(crate) async fn read_table(&self, file: &Location) -> Result<Table> {
        // The client may overwrite its own file, so the file must not be cached.
        let io = TableIo::uncached(self.io.storage().clone());
        io.load(file).await.map_err(tarn_error::Error::in_named_files)
    }

    pub(crate) async fn read_view(&self, file: &Location) -> Result<ViewMetadata> {
        let view = self.io.load_view(file).await;
        Ok(view.map_err(tarn_error::Error::in_named_files)?.as_ref().clone())
    }

    /// The action that registers a table whose files lie outside the warehouse, under a new UUID.
    pub(crate) fn adopt_table_action(&self, table: &Table, key: &Key) -> Result<Action> {
        let uuid = self.io.storage().world().new_id();
        Ok(Action::CreateTable(table.adopt(&self.places.warehouse, key.parts(), uuid)?.into()))
    }

    /// The highest field id that any branch of a table has given out.
    pub(crate) async fn last_field_id(&self, table: &TableMetadata) -> Result<i32> {
        let next = self.history.lake().next_id(&tarn_table::field_counter(table.uuid())).await?;
        let next = next.filter(|next| *next <= tarn_table::MAX_COUNTED_FIELD_ID);
        Ok(next.and_then(|next| i32::try_from(next - 1).ok()).unwrap_or_default().max(table.last_column_id()))
    }

    /// Keeps other branches from giving out the field ids of columns that a client has just added.
    ///
    /// A failure is only logged. If another branch then gives out the same id, the merge of the two detects that.
    pub(crate) async fn reserve_new_field_ids(&self, table: Uuid, action: &Action) {
        let (Action::UpdateTable(_, updates) | Action::ReviseTable(updates)) = action else { return };
        if let Some(highest) = field_ids(updates).max()
            && let Err(error) = self.client.reserve_field_ids(table, highest, 0).await
        {
            tracing::warn!(%table, %error, "cannot note the table's new field ids");
        }
    }
}

/// The field ids of the schemas that updates add.
pub(crate) fn field_ids(updates: &[TableUpdate]) -> impl Iterator<Item = i32> {
    let schemas = updates.iter().filter_map(|update| match update {
        TableUpdate::AddSchema { schema } => Some(schema),
        _ => None,
    });
    schemas.flat_map(|schema| schema.all_fields().map(|field| field.id))
}
