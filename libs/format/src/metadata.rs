//! A table's `metadata.json`.

use std::io::Read;

use serde_json::Value as Json;

use crate::{Error, Result, TableMetadata};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const MAX_UNZIPPED_BYTES: u64 = 1 << 30;

/// Reads table metadata, plain or gzipped.
pub fn decode_metadata(bytes: &[u8]) -> Result<TableMetadata> {
    if !bytes.starts_with(&GZIP_MAGIC) {
        return Ok(serde_json::from_slice(bytes)?);
    }
    let mut plain = Vec::new();
    let unzipped = flate2::read::GzDecoder::new(bytes).take(MAX_UNZIPPED_BYTES).read_to_end(&mut plain);
    unzipped.map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(serde_json::from_slice(&plain)?)
}

/// Writes table metadata.
pub fn encode_metadata(metadata: &TableMetadata) -> Result<Vec<u8>> {
    // The model keeps these lists in hash maps, and other engines show them in the file's order.
    let mut json = serde_json::to_value(metadata)?;
    for (list, key) in [
        ("snapshots", "timestamp-ms"),
        ("schemas", "schema-id"),
        ("partition-specs", "spec-id"),
        ("sort-orders", "order-id"),
    ] {
        if let Some(Json::Array(items)) = json.get_mut(list) {
            items.sort_by_cached_key(|item| item.get(key).and_then(Json::as_i64));
        }
    }
    Ok(serde_json::to_vec(&json)?)
}

/// Raises `last-updated-ms` to `time_ms`. The model's builder takes it from a clock, which may lag.
pub fn not_before(metadata: TableMetadata, time_ms: i64) -> Result<TableMetadata> {
    if metadata.last_updated_ms() >= time_ms {
        return Ok(metadata);
    }
    let mut json = serde_json::to_value(metadata)?;
    json["last-updated-ms"] = time_ms.into();
    Ok(serde_json::from_value(json)?)
}
