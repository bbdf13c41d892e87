//! Iceberg's updates, as other engines make them or imply them.

use std::collections::BTreeMap;

use serde_json::json;
use tarn_error::{Error, Result};
use uuid::Uuid;

use crate::error::{from_codec, from_iceberg};
use crate::{
    FormatVersion, MAIN_BRANCH, PartitionSpec, Snapshot, SortOrder, TableMetadata, TableUpdate, snapshot_refs,
    update_metadata,
};

const FIRST_PARTITION_FIELD: i32 = 1000;

/// The empty table that the updates of a staged creation build on. It has their first schema, spec and order under
/// the ids that they have there, since files have been written with those.
pub fn first_metadata((uuid, location): (Uuid, &str), updates: &[TableUpdate], now_ms: i64) -> Result<TableMetadata> {
    let (mut version, mut schema, mut spec, mut order) = (None, None, None, None);
    for update in updates {
        match update {
            TableUpdate::UpgradeFormatVersion { format_version } => version = version.or(Some(*format_version)),
            TableUpdate::AddSchema { schema: own } => schema = schema.or(Some(own)),
            TableUpdate::AddSpec { spec: own } => spec = spec.or(Some(own)),
            TableUpdate::AddSortOrder { sort_order } => order = order.or(Some(sort_order)),
            _ => {}
        }
    }
    let schema = schema.ok_or_else(|| Error::invalid("the updates that create a table must add a schema"))?;
    let spec = spec
        .map_or(Ok(PartitionSpec::unpartition_spec()), |spec| spec.clone().bind(schema.clone()))
        .map_err(from_iceberg)?;
    let order = order.cloned().unwrap_or_else(SortOrder::unsorted_order);
    serde_json::from_value(json!({
        "format-version": version.unwrap_or(FormatVersion::V2),
        "table-uuid": uuid,
        "location": location,
        "last-sequence-number": 0,
        "next-row-id": 0,
        "last-updated-ms": now_ms,
        "last-column-id": schema.highest_field_id(),
        "current-schema-id": schema.schema_id(),
        "schemas": [schema],
        "last-partition-id": spec.highest_field_id().unwrap_or(FIRST_PARTITION_FIELD - 1),
        "default-spec-id": spec.spec_id(),
        "partition-specs": [spec],
        "default-sort-order-id": order.order_id,
        "sort-orders": [order],
    }))
    .map_err(from_codec)
}

/// The updates that lead from one version of a table to a later one, or that create it. They leave its UUID alone.
pub fn updates_between(old: Option<&TableMetadata>, new: &TableMetadata) -> Result<Vec<TableUpdate>> {
    let mut updates = Vec::new();
    if old.is_none_or(|old| old.format_version() != new.format_version()) {
        updates.push(TableUpdate::UpgradeFormatVersion { format_version: new.format_version() });
    }
    if old.is_none_or(|old| old.location() != new.location()) {
        updates.push(TableUpdate::SetLocation { location: new.location().to_owned() });
    }
    let definition = definition_between(old, new);
    if let Some(old) = old {
        check_ids(old, &definition, new)?;
    }
    updates.extend(definition);

    let mut set = new.properties().clone();
    set.retain(|key, value| old.and_then(|old| old.properties().get(key)) != Some(value));
    let keys = old.iter().flat_map(|old| old.properties().keys());
    let removals = Vec::from_iter(keys.filter(|key| !new.properties().contains_key(*key)).cloned());
    updates.extend((!set.is_empty()).then_some(TableUpdate::SetProperties { updates: set }));
    updates.extend((!removals.is_empty()).then_some(TableUpdate::RemoveProperties { removals }));

    updates.extend(snapshots_between(old, new)?);
    updates.extend(statistics_between(old, new));
    updates.extend(old.into_iter().flat_map(|old| removals_between(old, new)));
    updates.extend(new.encryption_keys_iter().map(|key| TableUpdate::AddEncryptionKey { encryption_key: key.clone() }));
    Ok(updates)
}

fn definition_between(old: Option<&TableMetadata>, new: &TableMetadata) -> Vec<TableUpdate> {
    let mut updates = Vec::new();
    let mut schemas = BTreeMap::from_iter(new.schemas_iter().map(|schema| (schema.schema_id(), schema)));
    schemas.retain(|id, _| old.is_none_or(|old| old.schema_by_id(*id).is_none()));
    updates.extend(schemas.into_values().map(|schema| TableUpdate::AddSchema { schema: schema.as_ref().clone() }));
    if old.is_none_or(|old| old.current_schema_id() != new.current_schema_id()) {
        updates.push(TableUpdate::SetCurrentSchema { schema_id: new.current_schema_id() });
    }

    let mut specs = BTreeMap::from_iter(new.partition_specs_iter().map(|spec| (spec.spec_id(), spec)));
    specs.retain(|id, _| old.is_none_or(|old| old.partition_spec_by_id(*id).is_none()));
    updates.extend(specs.into_values().map(|spec| TableUpdate::AddSpec { spec: spec.as_ref().clone().into_unbound() }));
    if old.is_none_or(|old| old.default_partition_spec_id() != new.default_partition_spec_id()) {
        updates.push(TableUpdate::SetDefaultSpec { spec_id: new.default_partition_spec_id() });
    }

    let mut orders = BTreeMap::from_iter(new.sort_orders_iter().map(|order| (order.order_id, order)));
    orders.retain(|id, _| old.is_none_or(|old| old.sort_order_by_id(*id).is_none()));
    updates.extend(orders.into_values().map(|order| TableUpdate::AddSortOrder { sort_order: order.as_ref().clone() }));
    if old.is_none_or(|old| old.default_sort_order_id() != new.default_sort_order_id()) {
        updates.push(TableUpdate::SetDefaultSortOrder { sort_order_id: new.default_sort_order_id() });
    }
    updates
}

/// An update cannot choose the id of a schema or a spec, and snapshots and manifests name those by id.
fn check_ids(old: &TableMetadata, definition: &[TableUpdate], new: &TableMetadata) -> Result<()> {
    let result = update_metadata(old, definition.to_vec(), None, old.last_updated_ms())?;
    let has_schemas = new.schemas_iter().all(|own| result.schema_by_id(own.schema_id()) == Some(own));
    let has_specs = new.partition_specs_iter().all(|own| result.partition_spec_by_id(own.spec_id()) == Some(own));
    if has_schemas && has_specs {
        return Ok(());
    }
    Err(Error::invalid("the new metadata's schemas or partition specs do not continue the table's"))
}

fn snapshots_between(old: Option<&TableMetadata>, new: &TableMetadata) -> Result<Vec<TableUpdate>> {
    let is_new = |id: i64| old.is_none_or(|old| old.snapshot_by_id(id).is_none());
    let (mut before, after) = (old.map(snapshot_refs).transpose()?.unwrap_or_default(), snapshot_refs(new)?);
    // A table that is replaced starts a new line of snapshots.
    let first = new.current_snapshot().filter(|snapshot| is_new(snapshot.snapshot_id()));
    let starts_over = first.is_some_and(|snapshot| snapshot.parent_snapshot_id().is_none());
    let gone = before.extract_if(.., |name, _| !after.contains_key(name) || (starts_over && name == MAIN_BRANCH));
    let mut updates = Vec::from_iter(gone.map(|(ref_name, _)| TableUpdate::RemoveSnapshotRef { ref_name }));

    let mut added = Vec::from_iter(new.snapshots().filter(|snapshot| is_new(snapshot.snapshot_id())));
    added.sort_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms()));
    updates.extend(added.into_iter().map(|snapshot| TableUpdate::AddSnapshot { snapshot: snapshot.as_ref().clone() }));
    let moved = after.into_iter().filter(|(name, reference)| before.get(name) != Some(reference));
    updates.extend(moved.map(|(ref_name, reference)| TableUpdate::SetSnapshotRef { ref_name, reference }));
    Ok(updates)
}

fn statistics_between(old: Option<&TableMetadata>, new: &TableMetadata) -> Vec<TableUpdate> {
    let mut updates = Vec::new();
    for file in new.statistics_iter() {
        if old.and_then(|old| old.statistics_for_snapshot(file.snapshot_id)) != Some(file) {
            updates.push(TableUpdate::SetStatistics { statistics: file.clone() });
        }
    }
    for file in new.partition_statistics_iter() {
        if old.and_then(|old| old.partition_statistics_for_snapshot(file.snapshot_id)) != Some(file) {
            updates.push(TableUpdate::SetPartitionStatistics { partition_statistics: file.clone() });
        }
    }
    updates
}

fn removals_between(old: &TableMetadata, new: &TableMetadata) -> Vec<TableUpdate> {
    let snapshots = old.snapshots().map(|snapshot| snapshot.snapshot_id());
    let snapshot_ids = Vec::from_iter(snapshots.filter(|id| new.snapshot_by_id(*id).is_none()));
    let schemas = old.schemas_iter().map(|schema| schema.schema_id());
    let schema_ids = Vec::from_iter(schemas.filter(|id| new.schema_by_id(*id).is_none()));
    let specs = old.partition_specs_iter().map(|spec| spec.spec_id());
    let spec_ids = Vec::from_iter(specs.filter(|id| new.partition_spec_by_id(*id).is_none()));

    let mut updates = Vec::new();
    for snapshot_id in old.snapshots().map(|snapshot| snapshot.snapshot_id()) {
        if old.statistics_for_snapshot(snapshot_id).is_some() && new.statistics_for_snapshot(snapshot_id).is_none() {
            updates.push(TableUpdate::RemoveStatistics { snapshot_id });
        }
        let [had, has] = [old, new].map(|table| table.partition_statistics_for_snapshot(snapshot_id).is_some());
        updates.extend((had && !has).then_some(TableUpdate::RemovePartitionStatistics { snapshot_id }));
    }
    updates.extend((!snapshot_ids.is_empty()).then_some(TableUpdate::RemoveSnapshots { snapshot_ids }));
    updates.extend((!schema_ids.is_empty()).then_some(TableUpdate::RemoveSchemas { schema_ids }));
    updates.extend((!spec_ids.is_empty()).then_some(TableUpdate::RemovePartitionSpecs { spec_ids }));
    updates
}

/// A snapshot with another time, and if given, with another manifest list and first row id.
pub fn amend_snapshot(snapshot: &Snapshot, time_ms: i64, rows: Option<(String, u64)>) -> Result<Snapshot> {
    let mut update =
        serde_json::to_value(TableUpdate::AddSnapshot { snapshot: snapshot.clone() }).map_err(from_codec)?;
    update["snapshot"]["timestamp-ms"] = time_ms.into();
    if let Some((list, first_row_id)) = rows {
        update["snapshot"]["manifest-list"] = list.into();
        update["snapshot"]["first-row-id"] = first_row_id.into();
    }
    match serde_json::from_value(update).map_err(from_codec)? {
        TableUpdate::AddSnapshot { snapshot } => Ok(snapshot),
        _ => unreachable!("its action has not been touched"),
    }
}
