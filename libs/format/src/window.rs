//! The snapshot window. A metadata file lists only recent snapshots, and names an earlier metadata
//! file that has those before.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroUsize;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::metadata::edit_json;
use crate::properties::parse;
use crate::{Result, TableMetadata};

/// The table property that names the earlier metadata file. Only Tarn sets it.
pub const EARLIER_METADATA: &str = "tarn.earlier-metadata";
const WINDOW: &str = "tarn.snapshot-window";
const DEFAULT_WINDOW: usize = 250;

/// How many snapshots the metadata lists at least.
pub fn snapshot_window(metadata: &TableMetadata) -> Result<usize> {
    Ok(parse::<NonZeroUsize>(metadata.properties(), WINDOW, "a positive number")?.map_or(DEFAULT_WINDOW, usize::from))
}

/// Once the window is over by a quarter, leaves out the oldest snapshots that no Iceberg ref names.
/// `previous` is the version before this one, stored at `previous_file`.
pub fn slide_window(metadata: TableMetadata, previous: &TableMetadata, previous_file: &str) -> Result<TableMetadata> {
    let window = snapshot_window(&metadata)?;
    if metadata.snapshots().len() <= window.saturating_add(window / 4) {
        return Ok(metadata);
    }
    let mut ids: Vec<_> =
        metadata.snapshots().map(|snapshot| (snapshot.timestamp_ms(), snapshot.snapshot_id())).collect();
    ids.sort_unstable();
    ids.truncate(ids.len() - window);
    let mut old: HashSet<_> =
        ids.into_iter().map(|(_, id)| id).filter(|id| previous.snapshot_by_id(*id).is_some()).collect();
    for named in crate::snapshot_refs(&metadata)?.values() {
        old.remove(&named.snapshot_id);
    }
    if old.len() <= window / 4 {
        return Ok(metadata);
    }
    let is_old = |item: &Json| item["snapshot-id"].as_i64().is_some_and(|id| old.contains(&id));
    edit_json(&metadata, |json| {
        list(json, "snapshots").retain(|snapshot| !is_old(snapshot));
        // The spec allows no gap in the log.
        let log = list(json, "snapshot-log");
        log.drain(..log.iter().rposition(is_old).map_or(0, |last| last + 1));
        json["properties"][EARLIER_METADATA] = previous_file.into();
    })
}

/// The metadata with the snapshots and the log of earlier versions too.
pub fn widen_window(metadata: &TableMetadata, earlier: &[Arc<TableMetadata>]) -> Result<TableMetadata> {
    let (mut snapshots, mut log) = (BTreeMap::new(), Vec::new());
    for version in earlier.iter().rev().map(AsRef::as_ref).chain([metadata]) {
        snapshots.extend(version.snapshots().map(|snapshot| (snapshot.snapshot_id(), snapshot)));
        let known = log.last().map_or(i64::MIN, |(time_ms, _)| *time_ms);
        log.extend(
            version
                .history()
                .iter()
                .filter(|entry| entry.timestamp_ms > known)
                .map(|entry| (entry.timestamp_ms, entry)),
        );
    }
    let (snapshots, log) = (
        snapshots.values().map(|snapshot| snapshot_json(snapshot)).collect(),
        serde_json::to_value(Vec::from_iter(log.iter().map(|(_, entry)| entry)))?,
    );
    edit_json(metadata, |json| (json["snapshots"], json["snapshot-log"]) = (snapshots, log))
}

/// The metadata with a snapshot from before the window in it again.
pub fn recall_snapshot(metadata: &TableMetadata, snapshot: &crate::Snapshot) -> Result<TableMetadata> {
    edit_json(metadata, |json| list(json, "snapshots").push(snapshot_json(snapshot)))
}

fn snapshot_json(snapshot: &crate::Snapshot) -> Json {
    serde_json::json!({
        "snapshot-id": snapshot.snapshot_id(),
        "parent-snapshot-id": snapshot.parent_snapshot_id(),
        "sequence-number": snapshot.sequence_number(),
        "timestamp-ms": snapshot.timestamp_ms(),
        "manifest-list": snapshot.manifest_list(),
        "summary": snapshot.summary(),
        "schema-id": snapshot.schema_id(),
        "first-row-id": snapshot.first_row_id(),
        "added-rows": snapshot.added_rows_count(),
    })
}

fn list<'a>(json: &'a mut Json, key: &str) -> &'a mut Vec<Json> {
    if !json[key].is_array() {
        json[key] = Json::Array(Vec::new());
    }
    match &mut json[key] {
        Json::Array(items) => items,
        _ => unreachable!("it was just made a list"),
    }
}
