//! What a writer asks the coordinator to do, and its protobuf form.

use std::collections::BTreeMap;
use std::sync::Arc;

use tarn_format::{DataFile, TableMetadata, TableRequirement, TableUpdate};
use tarn_history::{Behavior, Key};
use tarn_proto::coordinator::v1 as proto;
use tarn_proto::coordinator::v1::change::Action as ProtoAction;
use tonic::Code;

use crate::file::{self, decode_enum, encode_enum};
use crate::{Error, Result};

const BEHAVIORS: [(Behavior, proto::MergeBehavior); 5] = [
    (Behavior::Normal, proto::MergeBehavior::Normal),
    (Behavior::Normal, proto::MergeBehavior::Unspecified),
    (Behavior::Strict, proto::MergeBehavior::Strict),
    (Behavior::Force, proto::MergeBehavior::Force),
    (Behavior::Drop, proto::MergeBehavior::Drop),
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
    /// Removes an empty namespace.
    DropNamespace,
    /// Makes a table that has no snapshots.
    CreateTable(Arc<TableMetadata>),
    /// Removes a table from the branch.
    DropTable,
    /// Edits a table's metadata, if the requirements hold.
    UpdateTable(Vec<TableRequirement>, Vec<TableUpdate>),
    /// Adds data files to a table, as one snapshot.
    Append(Vec<DataFile>),
}

impl TryFrom<Change> for proto::Change {
    type Error = Error;

    fn try_from(Change { key, action }: Change) -> Result<Self> {
        let action = match action {
            Action::CreateNamespace(properties) => ProtoAction::CreateNamespace(proto::CreateNamespace { properties }),
            Action::DropNamespace => ProtoAction::DropNamespace(proto::DropNamespace {}),
            Action::CreateTable(metadata) => {
                ProtoAction::CreateTable(proto::CreateTable { metadata_json: tarn_format::encode_metadata(&metadata)? })
            }
            Action::DropTable => ProtoAction::DropTable(proto::DropTable {}),
            Action::UpdateTable(requirements, updates) => ProtoAction::UpdateTable(proto::UpdateTable {
                requirements_json: serde_json::to_vec(&requirements).map_err(malformed)?,
                updates_json: serde_json::to_vec(&updates).map_err(malformed)?,
            }),
            Action::Append(files) => {
                ProtoAction::WriteRows(proto::WriteRows { added: files.into_iter().map(file::encode).collect() })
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
            Some(ProtoAction::DropNamespace(_)) => Action::DropNamespace,
            Some(ProtoAction::CreateTable(create)) => {
                Action::CreateTable(Arc::new(tarn_format::decode_metadata(&create.metadata_json).map_err(malformed)?))
            }
            Some(ProtoAction::DropTable(_)) => Action::DropTable,
            Some(ProtoAction::UpdateTable(update)) => Action::UpdateTable(
                serde_json::from_slice(&update.requirements_json).map_err(malformed)?,
                serde_json::from_slice(&update.updates_json).map_err(malformed)?,
            ),
            Some(ProtoAction::WriteRows(write)) => {
                Action::Append(write.added.into_iter().map(file::decode).collect::<Result<_>>()?)
            }
            None => return Err(Error::new(Code::InvalidArgument, format!("the change to {key} has no known action"))),
        };
        Ok(Self { key, action })
    }
}

fn malformed(error: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidArgument, format!("the table's JSON is not valid: {error}"))
}

pub(crate) fn encode_behavior(behavior: Behavior) -> i32 {
    encode_enum(&BEHAVIORS, behavior)
}

/// Reads a `MergeBehavior`.
pub fn decode_behavior(number: i32) -> Result<Behavior> {
    decode_enum(&BEHAVIORS, number, "merge behavior")
}
