//! The snapshot window. A metadata file lists only recent snapshots, and names an earlier metadata file that lists the
//! older ones. The earlier file cannot change, so the later file also says which of its snapshots have expired.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::num::NonZeroUsize;

use serde_json::Value as Json;
use tarn_error::Result;

use crate::error::from_codec;
use crate::properties::parse;
use crate::{Snapshot, SnapshotLog, SnapshotRef, TableMetadata};

const EARLIER_FILE: &str = "tarn.earlier-metadata";
const EARLIER_FROM: &str = "tarn.earlier-from-ms";
const EARLIER_UNTIL: &str = "tarn.earlier-until-ms";
const EARLIER_EXPIRED: &str = "tarn.earlier-expired";
/// The table properties that hold an [`EarlierSnapshots`]. Only Tarn sets them.
pub const WINDOW_PROPERTIES: [&str; 4] = [EARLIER_FILE, EARLIER_FROM, EARLIER_UNTIL, EARLIER_EXPIRED];
const WINDOW: &str = "tarn.snapshot-window";
const DEFAULT_WINDOW: usize = 100;

/// The snapshots from before the window.
#[derive(Clone, Debug)]
pub struct EarlierSnapshots {
    /// The metadata file that lists the latest of these snapshots. That file may name an earlier one in turn.
    pub file: String,
    /// The time of the oldest snapshot that is kept. Any older snapshot in the earlier files has expired.
    pub from_ms: i64,
    /// No snapshot from before the window is later than this time.
    pub until_ms: i64,
    /// The ids of the snapshots from `from_ms` on that have expired.
    expired: BTreeSet<i64>,
}

impl EarlierSnapshots {
    /// `None` if the window has all snapshots.
    pub fn from_metadata(metadata: &TableMetadata) -> Result<Option<Self>> {
        let properties = metadata.properties();
        let Some(file) = properties.get(EARLIER_FILE).cloned() else { return Ok(None) };
        let time = |key| parse(properties, key, "a whole number");
        Ok(Some(Self {
            file,
            from_ms: time(EARLIER_FROM)?.unwrap_or(i64::MIN),
            until_ms: time(EARLIER_UNTIL)?.unwrap_or(i64::MAX),
            expired: properties
                .get(EARLIER_EXPIRED)
                .map(|ids| serde_json::from_str(ids))
                .transpose()
                .map_err(from_codec)?
                .unwrap_or_default(),
        }))
    }

    /// Whether the table still has a snapshot that one of the earlier files lists.
    pub fn keeps(&self, snapshot: &Snapshot) -> bool {
        snapshot.timestamp_ms >= self.from_ms && !self.expired.contains(&snapshot.snapshot_id)
    }

    /// Makes the properties of `metadata` say `earlier`.
    fn write(earlier: Option<Self>, metadata: &mut TableMetadata) {
        metadata.properties.retain(|key, _| !WINDOW_PROPERTIES.contains(&key.as_str()));
        let Some(Self { file, from_ms, until_ms, expired }) = earlier else { return };
        let values = [file, from_ms.to_string(), until_ms.to_string(), Json::from_iter(expired).to_string()];
        metadata.properties.extend(WINDOW_PROPERTIES.map(str::to_owned).into_iter().zip(values));
    }
}

/// The snapshots that the files before the window list, expired or not. The files overlap, and each snapshot is held
/// here once.
#[derive(Default)]
pub struct Listed {
    snapshots: BTreeMap<i64, SnapshotRef>,
    /// The snapshot log of each file, newest file first.
    logs: Vec<Vec<SnapshotLog>>,
}

impl Listed {
    /// Adds the next older version.
    pub fn add(&mut self, version: &TableMetadata) {
        self.snapshots.extend(version.snapshots().map(|snapshot| (snapshot.snapshot_id, snapshot.clone())));
        self.logs.push(version.history().to_vec());
    }
}

/// How many snapshots the metadata lists at least.
pub fn snapshot_window(metadata: &TableMetadata) -> Result<usize> {
    Ok(parse::<NonZeroUsize>(metadata.properties(), WINDOW, "a positive number")?.map_or(DEFAULT_WINDOW, usize::from))
}

/// Once the number of snapshots has passed the window by 50%, leaves out the oldest snapshots that no Iceberg ref
/// names. `previous` is the version before this one, stored at `previous_file`.
pub fn slide_window(
    mut metadata: TableMetadata,
    previous: &TableMetadata,
    previous_file: &str,
) -> Result<TableMetadata> {
    let window = snapshot_window(&metadata)?;
    if metadata.snapshots().len() <= window.saturating_add(window / 2) {
        return Ok(metadata);
    }
    let mut ids: Vec<_> = metadata.snapshots().map(|snapshot| (snapshot.timestamp_ms, snapshot.snapshot_id)).collect();
    ids.sort_unstable();
    ids.truncate(ids.len() - window);
    let known = EarlierSnapshots::from_metadata(&metadata)?;
    let would_stay =
        |id: &i64| previous.snapshot_by_id(*id).is_some_and(|old| known.as_ref().is_none_or(|known| known.keeps(old)));
    let mut old: BTreeMap<_, _> =
        ids.into_iter().filter(|(_, id)| would_stay(id)).map(|(time_ms, id)| (id, time_ms)).collect();
    for named in metadata.refs.values() {
        old.remove(&named.snapshot_id);
    }
    if old.len() <= window / 2 {
        return Ok(metadata);
    }
    let from_ms = old.values().copied().fold(i64::MAX, i64::min);
    let mut earlier =
        known.unwrap_or(EarlierSnapshots { file: String::new(), from_ms, until_ms: from_ms, expired: BTreeSet::new() });
    (earlier.file, earlier.until_ms) =
        (previous_file.to_owned(), old.values().copied().fold(earlier.until_ms, i64::max));
    metadata.leave_out(|id| old.contains_key(&id));
    EarlierSnapshots::write(Some(earlier), &mut metadata);
    Ok(metadata)
}

/// Removes snapshots for good, in the window and before it, except those that Iceberg refs name.
pub fn expire_snapshots(metadata: &TableMetadata, earlier: &Listed, ids: &[i64]) -> Result<TableMetadata> {
    let named: HashSet<_> = metadata.refs.values().map(|named| named.snapshot_id).collect();
    let ids: HashSet<_> = ids.iter().copied().filter(|id| !named.contains(id)).collect();
    let rest = EarlierSnapshots::from_metadata(metadata)?.and_then(|known| {
        let listed = earlier.snapshots.values().filter(|snapshot| known.keeps(snapshot));
        let (gone, kept): (Vec<_>, Vec<_>) = listed.partition(|snapshot| ids.contains(&snapshot.snapshot_id));
        let outside = kept.iter().filter(|snapshot| metadata.snapshot_by_id(snapshot.snapshot_id).is_none());
        let from_ms = outside.map(|snapshot| snapshot.timestamp_ms).min()?;
        let listed = earlier.snapshots.values();
        let expired = listed.filter(|snapshot| !known.keeps(snapshot)).chain(gone);
        let expired = expired.filter(|snapshot| snapshot.timestamp_ms >= from_ms).map(|snapshot| snapshot.snapshot_id);
        Some(EarlierSnapshots { from_ms, expired: expired.collect(), ..known.clone() })
    });
    let mut metadata = metadata.clone();
    metadata.remove_snapshots(|id| ids.contains(&id));
    EarlierSnapshots::write(rest, &mut metadata);
    Ok(metadata)
}

/// The snapshots in the window and those before it that have not expired, by id.
pub fn all_snapshots(metadata: &TableMetadata, earlier: &Listed) -> Result<BTreeMap<i64, SnapshotRef>> {
    let known = EarlierSnapshots::from_metadata(metadata)?;
    let listed = earlier.snapshots.values();
    let kept = listed.filter(|snapshot| known.as_ref().is_some_and(|known| known.keeps(snapshot)));
    Ok(kept.chain(metadata.snapshots()).map(|snapshot| (snapshot.snapshot_id, snapshot.clone())).collect())
}

/// The metadata with the snapshots and the log of earlier versions too.
pub fn widen_window(metadata: &TableMetadata, earlier: &Listed) -> Result<TableMetadata> {
    let (snapshots, mut log) = (all_snapshots(metadata, earlier)?, Vec::new());
    for entries in earlier.logs.iter().rev().map(Vec::as_slice).chain([metadata.history()]) {
        let known = log.last().map_or(i64::MIN, |entry: &&SnapshotLog| entry.timestamp_ms);
        log.extend(entries.iter().filter(|entry| entry.timestamp_ms > known));
    }
    let snapshot_log = log.into_iter().cloned().collect();
    let mut wide = TableMetadata { snapshots: snapshots.clone(), snapshot_log, ..metadata.clone() };
    wide.leave_out(|id| !snapshots.contains_key(&id));
    Ok(wide)
}

/// The metadata as other engines get it: without the properties that lead to earlier versions. With `only_named`, it
/// also lists only the snapshots that its refs name.
pub fn without_window(metadata: &TableMetadata, only_named: bool) -> TableMetadata {
    let mut plain = metadata.clone();
    EarlierSnapshots::write(None, &mut plain);
    plain.snapshots.retain(|id, _| !only_named || metadata.refs.values().any(|named| named.snapshot_id == *id));
    plain
}

/// The table with no snapshots, Iceberg refs or earlier versions, as if it had just been created.
pub fn without_history(metadata: &TableMetadata) -> TableMetadata {
    let mut bare = without_window(metadata, false);
    bare.remove_snapshots(|_| true);
    bare.metadata_log.clear();
    bare
}

/// The JSON of the table's current definition alone. [`crate::decode_metadata`] reads it.
pub fn encode_definition(metadata: &TableMetadata) -> Result<Vec<u8>> {
    let mut bare = without_history(metadata);
    bare.schemas.retain(|id, _| *id == metadata.current_schema_id);
    bare.specs.retain(|id, _| *id == metadata.default_spec_id);
    bare.sort_orders.retain(|id, _| *id == metadata.default_sort_order_id);
    serde_json::to_vec(&bare).map_err(from_codec)
}
