//! What a writer asks the coordinator to do, and its protobuf form.

use std::collections::BTreeMap;
use std::sync::Arc;

use tarn_format::{TableMetadata, TableRequirement, TableUpdate, ViewMetadata};
use tarn_history::{Behavior, Hash, Key};
use tarn_proto::coordinator::v1 as proto;
use tarn_proto::coordinator::v1::change::Action as ProtoAction;
use tarn_table::{Intent, RowChange};
use tonic::Code;

use crate::file::{self, decode_enum, encode_enum};
use crate::{Error, Result, decode_filter, encode_filter};

const BEHAVIORS: [(Behavior, proto::MergeBehavior); 5] = [
    (Behavior::Normal, proto::MergeBehavior::Normal),
    (Behavior::Normal, proto::MergeBehavior::Unspecified),
    (Behavior::Strict, proto::MergeBehavior::Strict),
    (Behavior::Force, proto::MergeBehavior::Force),
    (Behavior::Drop, proto::MergeBehavior::Drop),
];

const INTENTS: [(Intent, proto::Intent); 5] = [
    (Intent::Compaction, proto::Intent::Compaction),
    (Intent::Append, proto::Intent::Append),
    (Intent::Delete, proto::Intent::Delete),
    (Intent::Update, proto::Intent::Update),
    (Intent::Overwrite, proto::Intent::Overwrite),
];

/// One change to one name.
#[derive(Clone, Debug)]
pub struct Change {
    /// The namespace or table.
    pub key: Key,
    /// What happens to it.
    pub action: Action,
}

/// What happens to a name.
#[derive(Clone, Debug)]
pub enum Action {
    /// Makes a namespace with these properties.
    CreateNamespace(BTreeMap<String, String>),
    /// Sets a namespace's properties, and removes those that have no value.
    UpdateNamespace(BTreeMap<String, Option<String>>),
    /// Removes an empty namespace.
    DropNamespace,
    /// Makes a table.
    CreateTable(Arc<TableMetadata>),
    /// Removes a table from the branch.
    DropTable,
    /// Edits a table's metadata, if the requirements hold.
    UpdateTable(Vec<TableRequirement>, Vec<TableUpdate>),
    /// Edits a table's metadata, if that is still the very file that was read.
    ReviseTable(Vec<TableUpdate>),
    /// Changes a table's rows, as one snapshot.
    WriteRows(RowChange),
    /// Puts the same files of a table in other manifests, as one snapshot.
    ReplaceManifests {
        /// The locations of those that leave.
        removed: Vec<String>,
        /// A manifest list of those that come.
        added_avro: Vec<u8>,
    },
    /// Gives a table or view another name.
    Rename(Key),
    /// Makes a view.
    CreateView(Arc<ViewMetadata>),
    /// Removes a view.
    DropView,
}

/// Changes that were made elsewhere, and that a branch is to take.
#[derive(Clone, Debug)]
pub enum Source {
    /// What a commit did to its first parent.
    CherryPick(Hash),
    /// The opposite of that.
    Revert(Hash),
    /// One table as a commit has it.
    Restore(Hash, Key),
    /// All that was committed to the hidden branch of this name.
    Transaction(String),
}

impl From<&Source> for proto::apply_request::Source {
    fn from(source: &Source) -> Self {
        match source {
            Source::CherryPick(hash) => Self::CherryPick(hash.to_string()),
            Source::Revert(hash) => Self::Revert(hash.to_string()),
            Source::Restore(hash, key) => {
                Self::Restore(proto::Restore { commit: hash.to_string(), name: Some(key.into()) })
            }
            Source::Transaction(name) => Self::Transaction(name.clone()),
        }
    }
}

impl TryFrom<Option<proto::apply_request::Source>> for Source {
    type Error = Error;

    fn try_from(source: Option<proto::apply_request::Source>) -> Result<Self> {
        use proto::apply_request::Source as Proto;
        Ok(match source.ok_or_else(|| Error::new(Code::InvalidArgument, "the request has no known source"))? {
            Proto::CherryPick(hash) => Self::CherryPick(hash.parse()?),
            Proto::Revert(hash) => Self::Revert(hash.parse()?),
            Proto::Restore(proto::Restore { commit, name }) => Self::Restore(commit.parse()?, name.try_into()?),
            Proto::Transaction(name) => Self::Transaction(name),
        })
    }
}

impl TryFrom<Change> for proto::Change {
    type Error = Error;

    fn try_from(Change { key, action }: Change) -> Result<Self> {
        let action = match action {
            Action::CreateNamespace(properties) => ProtoAction::CreateNamespace(proto::CreateNamespace { properties }),
            Action::UpdateNamespace(properties) => ProtoAction::UpdateNamespace(proto::UpdateNamespace {
                removals: properties.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key.clone()).collect(),
                updates: properties.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
            }),
            Action::DropNamespace => ProtoAction::DropNamespace(proto::DropNamespace {}),
            Action::CreateTable(metadata) => {
                ProtoAction::CreateTable(proto::CreateTable { metadata_json: tarn_format::encode_metadata(&metadata)? })
            }
            Action::Rename(to) => ProtoAction::Rename(proto::Rename { to: Some((&to).into()) }),
            Action::CreateView(view) => ProtoAction::CreateView(proto::CreateView {
                metadata_json: serde_json::to_vec(view.as_ref()).map_err(malformed)?,
            }),
            Action::DropView => ProtoAction::DropView(proto::DropView {}),
            Action::ReplaceManifests { removed, added_avro } => {
                ProtoAction::ReplaceManifests(proto::ReplaceManifests { removed, added_avro })
            }
            Action::DropTable => ProtoAction::DropTable(proto::DropTable {}),
            Action::UpdateTable(requirements, updates) => encode_update(&requirements, &updates, false)?,
            Action::ReviseTable(updates) => encode_update(&[], &updates, true)?,
            Action::WriteRows(RowChange { intent, added, removed, read, imported, overwritten }) => {
                ProtoAction::WriteRows(proto::WriteRows {
                    imported,
                    intent: encode_enum(&INTENTS, intent),
                    added: added.into_iter().map(file::encode_file).collect(),
                    removed: removed
                        .into_iter()
                        .map(|(path, content_offset)| proto::FileId { path, content_offset })
                        .collect(),
                    read: read.map(encode_filter),
                    overwritten: overwritten.map(encode_filter),
                })
            }
        };
        Ok(Self { name: Some((&key).into()), action: Some(action) })
    }
}

impl TryFrom<proto::Change> for Change {
    type Error = Error;

    fn try_from(change: proto::Change) -> Result<Self> {
        let key = Key::try_from(change.name)?;
        let action = match change.action {
            Some(ProtoAction::CreateNamespace(create)) => Action::CreateNamespace(create.properties),
            Some(ProtoAction::UpdateNamespace(proto::UpdateNamespace { updates, removals })) => {
                let updates = updates.into_iter().map(|(key, value)| (key, Some(value)));
                Action::UpdateNamespace(removals.into_iter().map(|key| (key, None)).chain(updates).collect())
            }
            Some(ProtoAction::DropNamespace(_)) => Action::DropNamespace,
            Some(ProtoAction::CreateTable(create)) => {
                Action::CreateTable(Arc::new(tarn_format::decode_metadata(&create.metadata_json).map_err(malformed)?))
            }
            Some(ProtoAction::Rename(rename)) => Action::Rename(rename.to.try_into()?),
            Some(ProtoAction::CreateView(create)) => {
                Action::CreateView(Arc::new(serde_json::from_slice(&create.metadata_json).map_err(malformed)?))
            }
            Some(ProtoAction::DropView(_)) => Action::DropView,
            Some(ProtoAction::ReplaceManifests(proto::ReplaceManifests { removed, added_avro })) => {
                Action::ReplaceManifests { removed, added_avro }
            }
            Some(ProtoAction::DropTable(_)) => Action::DropTable,
            Some(ProtoAction::UpdateTable(update)) => {
                let requirements: Vec<_> = serde_json::from_slice(&update.requirements_json).map_err(malformed)?;
                let updates = serde_json::from_slice(&update.updates_json).map_err(malformed)?;
                match update.only_if_unchanged {
                    false => Action::UpdateTable(requirements, updates),
                    true if requirements.is_empty() => Action::ReviseTable(updates),
                    true => {
                        return Err(Error::new(Code::InvalidArgument, "only_if_unchanged goes with no requirements"));
                    }
                }
            }
            Some(ProtoAction::WriteRows(write)) => Action::WriteRows(RowChange {
                intent: decode_enum(&INTENTS, write.intent, "valid intent")?,
                added: write.added.into_iter().map(file::decode_file).collect::<Result<_>>()?,
                removed: write.removed.into_iter().map(|file| (file.path, file.content_offset)).collect(),
                read: write.read.map(decode_filter).transpose()?,
                overwritten: write.overwritten.map(decode_filter).transpose()?,
                imported: write.imported,
            }),
            None => return Err(Error::new(Code::InvalidArgument, format!("the change to {key} has no known action"))),
        };
        Ok(Self { key, action })
    }
}

fn encode_update(
    requirements: &[TableRequirement],
    updates: &[TableUpdate],
    only_if_unchanged: bool,
) -> Result<ProtoAction> {
    Ok(ProtoAction::UpdateTable(proto::UpdateTable {
        requirements_json: serde_json::to_vec(requirements).map_err(malformed)?,
        updates_json: serde_json::to_vec(updates).map_err(malformed)?,
        only_if_unchanged,
    }))
}

fn malformed(error: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidArgument, format!("the metadata's JSON is not valid: {error}"))
}

pub(crate) fn encode_behavior(behavior: Behavior) -> i32 {
    encode_enum(&BEHAVIORS, behavior)
}

/// Reads a `MergeBehavior`.
pub fn decode_behavior(number: i32) -> Result<Behavior> {
    decode_enum(&BEHAVIORS, number, "merge behavior")
}
