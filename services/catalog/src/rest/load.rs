//! The endpoint that loads a table. The endpoints that create or change a table answer in the same form.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tarn_error::{Detail, Error};
use tarn_format::TableMetadata;
use tarn_history::Key;
use tarn_store::Location;

use super::checkout::{Checkout, ObjectKind};
use super::delegation::{Delegation, delegation};
use super::error::Result;
use super::extract::ObjectPath;
use crate::web::reply;

const METADATA_SUFFIX: &str = ".metadata.json";
/// In the file name of a [served copy](served_copy), this text follows the name of the stored version.
const COPY_MARK: &str = "-served-";

/// Which of a table's snapshots an answer lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Snapshots {
    /// All snapshots that have not expired. Only this choice costs more as a table gets older.
    All,
    /// The snapshots in the stored metadata file.
    Recent,
    /// The snapshots that the table's Iceberg branches and tags name.
    Named,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct LoadedTable {
    metadata_location: String,
    metadata: TableMetadata,
    #[serde(flatten)]
    delegation: Delegation,
}

pub(super) async fn table(ObjectPath { checkout, key, .. }: ObjectPath) -> Result<Response> {
    let snapshots = match checkout.call.param("snapshots") {
        None | Some("all") => Snapshots::All,
        Some("refs") => Snapshots::Named,
        Some(other) => {
            return Err(Error::invalid(format!("snapshots is {other:?}, and must be all or refs")).into());
        }
    };
    serve_table(&checkout, &key, snapshots, checkout.call.header("if-none-match")).await
}

/// Answers with a table, or with 304 if the answer's ETag is among `known`, the value of `If-None-Match`.
///
/// The answer's last column id is the highest of all branches, so that the client's new columns get ids of their own.
pub(super) async fn serve_table(
    checkout: &Checkout,
    key: &Key,
    snapshots: Snapshots,
    known: Option<&str>,
) -> Result<Response> {
    let stored = checkout.object(key, ObjectKind::Table).await?.metadata_location;
    let mut table = checkout.context.io.load(&stored).await?;
    // Only the answer to a commit lists the recent snapshots. That answer needs no credentials, and must not fail for
    // lack of them.
    let delegation = match snapshots {
        Snapshots::Recent => Delegation::none(),
        _ => delegation(checkout, key, table.metadata()).await?,
    };
    let last_id = checkout.context.last_field_id(table.metadata()).await?;
    let is_whole =
        snapshots == Snapshots::Recent && tarn_format::EarlierSnapshots::from_metadata(table.metadata())?.is_none();
    let snapshots = if is_whole { Snapshots::All } else { snapshots };
    let location = match snapshots == Snapshots::Recent || last_id > table.metadata().last_column_id() {
        true => served_copy(checkout, &stored, table.metadata(), last_id, snapshots).await?,
        false => stored,
    };
    let name = location.file_name().trim_end_matches(METADATA_SUFFIX);
    let etag = format!("\"{name}-{}-{}\"", snapshots as u8, delegation.version);
    let is_known = |tag: &str| [etag.as_str(), "*"].contains(&tag.trim().trim_start_matches("W/"));
    if known.is_some_and(|known| known.split(',').any(is_known)) {
        return Ok((StatusCode::NOT_MODIFIED, [(header::ETAG, etag)]).into_response());
    }
    if snapshots == Snapshots::All {
        table = table.with_history().await?;
    }
    let mut metadata = tarn_format::without_window(table.metadata(), snapshots == Snapshots::Named);
    metadata.skip_column_ids(last_id);
    let body = LoadedTable { metadata_location: location.to_string(), metadata, delegation };
    Ok(([(header::ETAG, etag)], reply(&body)).into_response())
}

/// Stores a copy of a table's version for an answer that differs from the usual one, and returns where.
///
/// The Java client keeps the metadata that it has as long as the location is the same. Without a copy it would never
/// learn of a higher last column id, nor of the older snapshots after a commit. No commit names the copy, so garbage
/// collection deletes it in time, and it is made again when it is needed.
async fn served_copy(
    checkout: &Checkout,
    stored: &Location,
    metadata: &TableMetadata,
    last_id: i32,
    snapshots: Snapshots,
) -> Result<Location> {
    let (name, part) = (stored.to_string(), if snapshots == Snapshots::Recent { "-recent" } else { "" });
    let copy =
        format!("{}{COPY_MARK}{last_id}{part}{METADATA_SUFFIX}", name.trim_end_matches(METADATA_SUFFIX)).parse()?;
    let storage = checkout.context.io.storage();
    match storage.stat(&copy).await {
        Err(error) if error.has(Detail::MissingFile) => {
            let mut metadata = metadata.clone();
            metadata.skip_column_ids(last_id);
            storage.put(&copy, tarn_format::encode_metadata(&metadata)?.into()).await?;
        }
        found => drop(found?),
    }
    Ok(copy)
}

/// The stored version that a served location stands for.
pub(super) fn stored_version(served: &Location) -> Result<Location> {
    match served.to_string().rsplit_once(COPY_MARK).filter(|(_, rest)| !rest.contains('/')) {
        Some((start, _)) => Ok(format!("{start}{METADATA_SUFFIX}").parse()?),
        None => Ok(served.clone()),
    }
}
