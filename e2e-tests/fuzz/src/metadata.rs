//! The metadata files of tables and views.

use std::collections::BTreeMap;

use serde_json::json;
use tarn_format::*;

const UUID: &str = "0198c5a4-7d1e-7000-8000-000000000001";

pub(crate) fn check(bytes: &[u8]) -> bool {
    if let Ok(view) = decode_view(bytes) {
        let _ = ViewQuery::from_metadata(&view);
        return true;
    }
    let Ok(table) = decode_metadata(bytes) else { return false };
    let properties = table.properties();
    let _ = (WriteSettings::new(properties, table.current_schema()), CommitSettings::new(properties));
    let _ = (MaintenanceSettings::new(properties), name_mapping(&table), EarlierSnapshots::from_metadata(&table));
    for spec in table.partition_specs_iter() {
        let Ok(partitioning) = Partitioning::new(&table, spec.spec_id()) else { continue };
        let partition = partitioning.columns.iter().map(|column| {
            let value = Value::from_bytes(&column.source_type, &[0x80; 4])?;
            apply_transform(column.transform, &column.source_type, &value).ok()?
        });
        partitioning.folders(&partition.collect());
    }
    if let Ok(written) = encode_metadata(&table) {
        assert_eq!(decode_metadata(&written).unwrap().current_snapshot(), table.current_snapshot());
    }
    true
}

/// A table of format 3 with one snapshot. Its columns 1 to 4 are the sources of its partition fields.
pub(crate) fn table() -> TableMetadata {
    decode_metadata(&table_json(3)).unwrap()
}

pub(crate) fn table_json(version: u8) -> Vec<u8> {
    let column = |id: i32, kind| json!({ "id": id, "name": format!("c{id}"), "required": false, "type": kind });
    let part =
        |id: i32, how| json!({ "source-id": id, "field-id": 999 + id, "name": format!("p{id}"), "transform": how });
    let list = json!({ "type": "list", "element-id": 6, "element": "fixed[2]", "element-required": true });
    let kinds = [json!("int"), json!("string"), json!("decimal(9, 2)"), json!("date"), list];
    let parts = ["bucket[4]", "truncate[2]", "truncate[50]", "month"];
    let order = json!({ "source-id": 1, "transform": "identity", "direction": "asc", "null-order": "nulls-last" });
    let metadata = json!({
        "format-version": version,
        "table-uuid": UUID,
        "location": "s3://b/t",
        "last-sequence-number": 3,
        "last-updated-ms": 2000,
        "last-column-id": 6,
        "next-row-id": 5,
        "current-schema-id": 0,
        "schemas": [{ "type": "struct", "schema-id": 0, "fields": Vec::from_iter((1..).zip(kinds).map(|(id, kind)| column(id, kind))) }],
        "default-spec-id": 0,
        "last-partition-id": 1003,
        "partition-specs": [{ "spec-id": 0, "fields": Vec::from_iter((1..).zip(parts).map(|(id, how)| part(id, how))) }],
        "default-sort-order-id": 1,
        "sort-orders": [{ "order-id": 1, "fields": [order] }],
        "properties": {
            "write.metadata.metrics.default": "truncate(16)",
            "write.target-file-size-bytes": "1000",
            "commit.retry.total-timeout-ms": "1000",
            "history.expire.max-snapshot-age-ms": "1000",
            NAME_MAPPING: json!([{ "field-id": 1, "names": ["c1"] }]).to_string(),
        },
        "current-snapshot-id": 7,
        "refs": { "main": { "snapshot-id": 7, "type": "branch" } },
        "snapshots": [{
            "snapshot-id": 7,
            "sequence-number": if version == 1 { 0 } else { 3 },
            "timestamp-ms": 2000,
            "manifest-list": "s3://b/t/metadata/list.avro",
            "summary": { "operation": "append" },
            "schema-id": 0,
            "first-row-id": 0,
            "added-rows": 5,
        }],
        "snapshot-log": [{ "snapshot-id": 7, "timestamp-ms": 2000 }],
        "metadata-log": [{ "metadata-file": "s3://b/t/metadata/0.metadata.json", "timestamp-ms": 1000 }],
    });
    metadata.to_string().into_bytes()
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let schema = table().current_schema().as_ref().clone();
    let query = ViewQuery {
        sql: "SELECT 1".to_owned(),
        namespace: vec!["a".to_owned()],
        columns: Vec::new(),
        schema,
        origin: tarn_format::ViewOrigin::SparkDialect,
        catalog: None,
    };
    let view = query.into_metadata((UUID.parse().unwrap(), "s3://b/v".to_owned()), &BTreeMap::new(), 1000).unwrap();
    (1..=3).map(table_json).chain([serde_json::to_vec(&view).unwrap()]).collect()
}
