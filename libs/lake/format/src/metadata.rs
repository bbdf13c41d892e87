//! A table's `metadata.json`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;

use iceberg::spec::{MetadataLog, SnapshotLog};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};
use tarn_error::{Error, Result};

use crate::error::{from_codec, from_iceberg};
use crate::{
    FormatVersion, MAIN_BRANCH, NameMapping, SnapshotReference, SnapshotRetention, TableMetadata, TableUpdate,
};

/// The table property that holds a name mapping.
pub const NAME_MAPPING: &str = "schema.name-mapping.default";

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// For a metadata file, a manifest or a manifest list, once it is unpacked.
pub(crate) const MAX_FILE_BYTES: usize = 256 << 20;

/// Reads table metadata, plain or gzipped.
pub fn decode_metadata(bytes: &[u8]) -> Result<TableMetadata> {
    parse(&unzip(bytes)?)
}

pub(crate) fn unzip(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    let mut content = Cow::from(bytes);
    if bytes.starts_with(&GZIP_MAGIC) {
        let (mut unzipped, mut plain) =
            (flate2::read::GzDecoder::new(bytes).take(MAX_FILE_BYTES as u64 + 1), Vec::new());
        unzipped.read_to_end(&mut plain).map_err(|error| Error::invalid(error.to_string()))?;
        content = plain.into();
    }
    if content.len() > MAX_FILE_BYTES { Err(too_large()) } else { Ok(content) }
}

pub(crate) fn too_large() -> Error {
    Error::unsupported(format!("unpacked, it has more than {} MiB", MAX_FILE_BYTES >> 20))
}

fn parse(bytes: &[u8]) -> Result<TableMetadata> {
    let json = || serde_json::from_slice::<Json>(bytes).unwrap_or_default();
    // The model's own message does not say what it lacks.
    let explain =
        |error: serde_json::Error| unknown_type(&json()["schemas"], "").map_or(from_codec(error), Error::unsupported);
    let metadata: TableMetadata = serde_json::from_slice(bytes).map_err(explain)?;
    if metadata.format_version() == FormatVersion::V1
        && let Some(refs) = json()["refs"].as_object()
    {
        refs.keys().try_for_each(|name| check_format_1_ref(name))?;
    }
    Ok(metadata)
}

/// The model would lose it.
fn check_format_1_ref(name: &str) -> Result<()> {
    if name == MAIN_BRANCH {
        return Ok(());
    }
    Err(Error::unsupported(format!(
        "Tarn keeps the Iceberg branch or tag {name} only from format 2 on; upgrade the table first"
    )))
}

fn unknown_type(json: &Json, column: &str) -> Option<String> {
    match json {
        Json::Array(items) => items.iter().find_map(|item| unknown_type(item, column)),
        Json::Object(object) => {
            let column = object.get("name").and_then(Json::as_str).unwrap_or(column);
            ["fields", "type", "element", "key", "value"]
                .into_iter()
                .find_map(|key| unknown_type(object.get(key)?, column))
        }
        Json::String(kind) if ["geometry", "geography", "unknown"].iter().any(|word| kind.starts_with(word)) => {
            Some(format!("the column {column} has the type {kind}, which Tarn cannot read"))
        }
        _ => None,
    }
}

/// The model keeps these lists in hash maps, and other engines show them in the file's order.
const SORTED_LISTS: [&str; 4] = ["snapshots", "schemas", "partition-specs", "sort-orders"];

/// The place of an item in one of those lists.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "kebab-case")]
struct Rank {
    timestamp_ms: Option<i64>,
    #[serde(alias = "spec-id", alias = "order-id")]
    schema_id: Option<i64>,
}

/// Writes table metadata. Every commit does, so the lists are sorted as text, without a tree of values.
pub fn encode_metadata(metadata: &TableMetadata) -> Result<Vec<u8>> {
    let unsorted = serde_json::to_string(metadata).map_err(from_codec)?;
    let (mut rest, mut fields) = (unsorted.as_str(), Vec::new());
    while rest != "}" {
        let (key, quoted) = take_value::<String>(&mut rest)?;
        if !(SORTED_LISTS.contains(&key.as_str()) && rest.starts_with(":[{")) {
            fields.push(format!("{quoted}:{}", take_value::<IgnoredAny>(&mut rest)?.1));
            continue;
        }
        let mut items = Vec::new();
        rest = &rest[1..];
        while !rest.starts_with(']') {
            items.push(take_value::<Rank>(&mut rest)?);
        }
        rest = &rest[1..];
        items.sort_unstable();
        fields.push(format!("{quoted}:[{}]", Vec::from_iter(items.into_iter().map(|(_, text)| text)).join(",")));
    }
    Ok(format!("{{{}}}", fields.join(",")).into_bytes())
}

/// Takes one mark of punctuation and the value after it from compact JSON. Returns the value with its text.
fn take_value<'a, T: Deserialize<'a>>(json: &mut &'a str) -> Result<(T, &'a str)> {
    let rest = json.get(1..).unwrap_or_default();
    let mut values = serde_json::Deserializer::from_str(rest).into_iter();
    let value = values.next().ok_or_else(|| Error::invalid("the metadata's JSON ends early"))?.map_err(from_codec)?;
    let text;
    (text, *json) = rest.split_at(values.byte_offset());
    Ok((value, text))
}

/// Applies updates as of `time_ms`. `previous_file` joins the metadata log.
///
/// The model's builder reads the system's clock, and fails if that is behind the table's logs. So it is
/// given none, and they are continued here.
pub fn update_metadata(
    metadata: &TableMetadata,
    updates: Vec<TableUpdate>,
    previous_file: Option<String>,
    time_ms: i64,
) -> Result<TableMetadata> {
    let named = Vec::from_iter(updates.iter().filter_map(|update| match update {
        TableUpdate::SetSnapshotRef { ref_name, .. } => Some(ref_name.clone()),
        _ => None,
    }));
    let bare = edit_json(metadata, |json| (json["snapshot-log"], json["metadata-log"]) = (json!([]), json!([])))?;
    let updated = updates
        .into_iter()
        .try_fold(bare.into_builder(None), |builder, update| update.apply(builder))
        .map_err(from_iceberg)?
        .build()
        .map_err(from_iceberg)?
        .metadata;

    if updated.format_version() == FormatVersion::V1 {
        named.iter().try_for_each(|name| check_format_1_ref(name))?;
    }
    let (mut snapshots, mut files) = (metadata.history().to_vec(), metadata.metadata_log().to_vec());
    let current = updated.current_snapshot_id().filter(|id| Some(*id) != metadata.current_snapshot_id());
    snapshots.extend(current.map(|snapshot_id| SnapshotLog { snapshot_id, timestamp_ms: time_ms }));
    files.extend(
        previous_file.map(|metadata_file| MetadataLog { metadata_file, timestamp_ms: metadata.last_updated_ms() }),
    );
    let kept =
        crate::properties::parse(updated.properties(), "write.metadata.previous-versions-max", "a whole number")?;
    files.drain(..files.len().saturating_sub(kept.unwrap_or(100usize).max(1)));
    edit_json(&updated, |json| {
        (json["snapshot-log"], json["metadata-log"], json["last-updated-ms"]) =
            (json!(snapshots), json!(files), time_ms.into())
    })
}

/// Raises `next-row-id`.
pub fn skip_row_ids(metadata: TableMetadata, next: u64) -> Result<TableMetadata> {
    if next <= metadata.next_row_id() {
        return Ok(metadata);
    }
    edit_json(&metadata, |json| json["next-row-id"] = next.into())
}

/// Makes a change that the model's builder does not offer.
pub(crate) fn edit_json(metadata: &TableMetadata, edit: impl FnOnce(&mut Json)) -> Result<TableMetadata> {
    let mut json = serde_json::to_value(metadata).map_err(from_codec)?;
    edit(&mut json);
    serde_json::from_value(json).map_err(from_codec)
}

/// The table's own Iceberg branches and tags, which the model does not list.
pub fn snapshot_refs(metadata: &TableMetadata) -> Result<BTreeMap<String, SnapshotReference>> {
    let refs: Option<_> = serde_json::from_value(serde_json::to_value(metadata).map_err(from_codec)?["refs"].take())
        .map_err(from_codec)?;
    let mut refs: BTreeMap<_, _> = refs.unwrap_or_default();
    // In format 1 the model writes none.
    if let Some(id) = metadata.current_snapshot_id() {
        let main = || SnapshotReference::new(id, SnapshotRetention::branch(None, None, None));
        refs.entry(MAIN_BRANCH.to_owned()).or_insert_with(main);
    }
    Ok(refs)
}

/// The mapping from names to field ids for data files that have none.
pub fn name_mapping(metadata: &TableMetadata) -> Result<Option<NameMapping>> {
    metadata.properties().get(NAME_MAPPING).map(|json| serde_json::from_str(json)).transpose().map_err(from_codec)
}

/// The current schema if it has a field, and otherwise the last one that had it.
pub fn newest_schema_with(metadata: &TableMetadata, field_id: i32) -> Option<&crate::SchemaRef> {
    let holders = metadata.schemas_iter().filter(|schema| schema.field_by_id(field_id).is_some());
    holders.max_by_key(|schema| (schema.schema_id() == metadata.current_schema_id(), schema.schema_id()))
}
