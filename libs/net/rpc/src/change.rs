//! The protobuf form of what a writer asks the coordinator to do.

use std::sync::Arc;

use tarn_error::{Error, Result};
use tarn_format::{
    FileId, TableRequirement, TableUpdate, decode_enum, decode_file, decode_filter, encode_enum, encode_file,
    encode_filter,
};
use tarn_history::Key;
use tarn_proto::coordinator::v1 as proto;
use tarn_proto::coordinator::v1::change::Action as ProtoAction;
use tarn_table::{Intent, RowChange};
use tarn_writer::{Action, Change};

const INTENTS: [(Intent, proto::Intent); 5] = [
    (Intent::Compaction, proto::Intent::Compaction),
    (Intent::Append, proto::Intent::Append),
    (Intent::Delete, proto::Intent::Delete),
    (Intent::Update, proto::Intent::Update),
    (Intent::Overwrite, proto::Intent::Overwrite),
];

/// A change's protobuf form.
pub fn encode_change(Change { key, action }: Change) -> Result<proto::Change> {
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
        Action::CreateCheck { query, or_replace } => {
            ProtoAction::CreateCheck(proto::CreateCheck { query: Some(query), or_replace })
        }
        Action::DropCheck => ProtoAction::DropCheck(proto::DropCheck {}),
        Action::DropView => ProtoAction::DropView(proto::DropView {}),
        Action::ReplaceManifests { removed, added_avro } => {
            ProtoAction::ReplaceManifests(proto::ReplaceManifests { removed, added_avro })
        }
        Action::DropTable => ProtoAction::DropTable(proto::DropTable {}),
        Action::UpdateTable(requirements, updates) => encode_update(&requirements, &updates, false)?,
        Action::ReviseTable(updates) => encode_update(&[], &updates, true)?,
        Action::WriteRows(RowChange { intent, added, removed, read, imported, overwritten, keeps_identities }) => {
            ProtoAction::WriteRows(proto::WriteRows {
                imported,
                keeps_identities,
                intent: encode_enum(&INTENTS, intent),
                added: added.into_iter().map(encode_file).collect(),
                removed: removed
                    .into_iter()
                    .map(|FileId { path, content_offset }| proto::FileId { path, content_offset })
                    .collect(),
                read: read.map(encode_filter),
                overwritten: overwritten.map(encode_filter),
            })
        }
    };
    Ok(proto::Change { name: Some((&key).into()), action: Some(action) })
}

/// Reads a change.
pub fn decode_change(change: proto::Change) -> Result<Change> {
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
        Some(ProtoAction::CreateCheck(proto::CreateCheck { query, or_replace })) => {
            let query = query.ok_or_else(|| Error::invalid(format!("the check {key} has no query")))?;
            Action::CreateCheck { query, or_replace }
        }
        Some(ProtoAction::DropCheck(_)) => Action::DropCheck,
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
                    return Err(Error::invalid("only_if_unchanged goes with no requirements"));
                }
            }
        }
        Some(ProtoAction::WriteRows(write)) => Action::WriteRows(RowChange {
            intent: decode_enum(&INTENTS, write.intent, "valid intent")?,
            added: write.added.into_iter().map(decode_file).collect::<Result<_>>()?,
            removed: write
                .removed
                .into_iter()
                .map(|proto::FileId { path, content_offset }| FileId { path, content_offset })
                .collect(),
            read: write.read.map(decode_filter).transpose()?,
            overwritten: write.overwritten.map(decode_filter).transpose()?,
            imported: write.imported,
            keeps_identities: write.keeps_identities,
        }),
        None => return Err(Error::invalid(format!("the change to {key} has no known action"))),
    };
    Ok(Change { key, action })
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
    Error::invalid(format!("the metadata's JSON is not valid: {error}"))
}
