//! Turns `ALTER TABLE` and `CREATE OR REPLACE`, which name columns, into Iceberg's updates, which use field ids.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tarn_error::{Error, Result};
use tarn_format::{
    Alteration, ColumnChange, LAST_ADDED, MAIN_BRANCH, NAME_MAPPING, NestedFieldRef, Path, PrimitiveType, Schema,
    SortField, SortOrder, SortTerm, StructType, TableMetadata, TableRequirement, TableUpdate, Term, Transform, Type,
    UnboundPartitionField, UnboundPartitionSpec, children,
};

use crate::define::partition_field;
use crate::properties::{own_key, own_keys, take_format_version};
use crate::schema::{check_fields, count_fields, find_path, renumber};
use crate::{PRIMARY_KEY, TableDefinition, columns, primary_key};

const COLUMN_PROPERTIES: [&str; 2] = ["write.metadata.metrics.column.", "write.parquet.bloom-filter-enabled.column."];

/// What must still hold when updates that were worked out from `metadata` are committed.
pub fn definition_unchanged(metadata: &TableMetadata) -> Vec<TableRequirement> {
    vec![
        TableRequirement::CurrentSchemaIdMatch { current_schema_id: metadata.current_schema_id() },
        TableRequirement::DefaultSpecIdMatch { default_spec_id: metadata.default_partition_spec_id() },
        TableRequirement::LastAssignedPartitionIdMatch { last_assigned_partition_id: metadata.last_partition_id() },
        TableRequirement::DefaultSortOrderIdMatch { default_sort_order_id: metadata.default_sort_order_id() },
    ]
}

/// The name of the lake's counter from which all branches of a table take their field ids.
pub fn field_counter(table: uuid::Uuid) -> String {
    format!("field-ids/{table}")
}

/// How many new field ids alterations take.
pub fn ids_needed(alterations: &[Alteration]) -> u32 {
    alterations
        .iter()
        .map(|change| if let Alteration::AddColumn(_, field, _) = change { count_fields(field) } else { 0 })
        .sum()
}

/// The updates for `alterations`. New fields get ids from `next_id` on.
pub fn alter(metadata: &TableMetadata, alterations: &[Alteration], mut next_id: i32) -> Result<Vec<TableUpdate>> {
    let old = metadata.current_schema();
    let (mut root, mut updates) = (Type::Struct(old.as_struct().clone()), Vec::new());
    let mut identifiers: BTreeSet<_> = old.identifier_field_ids().collect();
    let ids = |paths: &[Path]| paths.iter().map(|path| source_id(old, path)).collect::<Result<BTreeSet<_>>>();
    for alteration in alterations {
        match alteration {
            Alteration::AddColumn(parent, field, position) => {
                let field = renumber(&[Arc::new(field.clone())], &mut next_id).remove(0);
                root = columns::add(&root, parent, field, position)?;
            }
            Alteration::Column(path, change) => {
                root = columns::change(&root, path, change)?;
                updates.extend(follow_column(metadata, path, change));
            }
            Alteration::SetIdentifiers(paths) => identifiers = ids(paths)?,
            Alteration::DropIdentifiers(paths) if ids(paths)?.is_subset(&identifiers) => {
                identifiers = &identifiers - &ids(paths)?
            }
            Alteration::DropIdentifiers(_) => {
                return Err(Error::invalid("not all of those are identifier fields"));
            }
            Alteration::AddPrimaryKey(_) if !primary_key(metadata).is_empty() => {
                return Err(Error::invalid("it has a primary key already; DROP PRIMARY KEY first"));
            }
            Alteration::AddPrimaryKey(paths) => {
                identifiers = ids(paths)?;
                root = Type::Struct(StructType::new(columns::required(&children(&root), &identifiers)));
                updates
                    .push(TableUpdate::SetProperties { updates: [(PRIMARY_KEY.to_owned(), "true".to_owned())].into() });
            }
            Alteration::DropPrimaryKey if primary_key(metadata).is_empty() => {
                return Err(Error::invalid("it has no primary key"));
            }
            Alteration::DropPrimaryKey => identifiers.clear(),
            Alteration::Partitioning { drop, add } => {
                updates.extend(repartition(metadata, drop.as_ref(), add.as_ref())?)
            }
            Alteration::Order(keys) => {
                updates
                    .extend(order_updates(keys.iter().map(|key| Ok(sort_field(old, key)?.0)).collect::<Result<_>>()?));
            }
            Alteration::SetProperties(properties) => updates.extend(property_updates(metadata, properties.clone())?),
            Alteration::UnsetProperties(keys) => {
                updates.push(TableUpdate::RemoveProperties { removals: keys.iter().map(|key| own_key(key)).collect() })
            }
        }
    }
    if identifiers.is_empty() && metadata.properties().contains_key(PRIMARY_KEY) {
        updates.push(TableUpdate::RemoveProperties { removals: vec![PRIMARY_KEY.to_owned()] });
    }
    if root != Type::Struct(old.as_struct().clone()) || identifiers != old.identifier_field_ids().collect() {
        updates.extend(schema_updates(checked_schema(metadata, children(&root), identifiers)?));
    }
    Ok(updates)
}

impl TableDefinition {
    /// How many field ids its columns take.
    pub fn ids_needed(&self) -> u32 {
        self.columns.iter().map(|column| count_fields(column)).sum()
    }

    /// The updates that make an existing table this one, with no rows. The table's earlier snapshots stay readable.
    pub fn replace(self, metadata: &TableMetadata, mut next_id: i32) -> Result<Vec<TableUpdate>> {
        check_fields(&self.columns)?;
        let (schema, order) = self.keyed(Schema::new(renumber(&self.columns, &mut next_id))?)?;
        let fields = self.partitioning.iter().map(|term| partition_field(&schema, term)).collect::<Result<_>>()?;
        let mut updates = vec![TableUpdate::RemoveProperties { removals: vec![PRIMARY_KEY.to_owned()] }];
        updates.extend(property_updates(metadata, self.properties)?);
        updates.push(TableUpdate::RemoveSnapshotRef { ref_name: MAIN_BRANCH.to_owned() });
        updates.push(TableUpdate::RemoveProperties { removals: vec![NAME_MAPPING.to_owned()] });
        updates.extend([schema_updates(schema), spec_updates(fields), order_updates(order)].concat());
        Ok(updates)
    }
}

/// Resolves one key of a sort order. Also returns the type of its column.
pub fn sort_field(
    schema: &Schema,
    SortTerm { term, direction, null_order }: &SortTerm,
) -> Result<(SortField, PrimitiveType)> {
    let source_id = source_id(schema, &term.column)?;
    let kind = schema.field_by_id(source_id).and_then(|field| field.field_type.as_primitive_type());
    let kind = kind.ok_or_else(|| {
        Error::invalid(format!("{} is a list, map or struct, which has no order", term.column.join(".")))
    })?;
    term.transform.result_type(kind)?;
    if matches!(term.transform, Transform::Bucket(0) | Transform::Truncate(0)) {
        return Err(Error::invalid(format!("the size in {} must be a positive int", term.transform)));
    }
    Ok((SortField::new(source_id, term.transform, *direction, *null_order), kind.clone()))
}

pub(crate) fn source_id(schema: &Schema, path: &[String]) -> Result<i32> {
    Ok(find_path(schema.as_struct().fields(), path)?.last().map_or(0, |field| field.id))
}

fn checked_schema(metadata: &TableMetadata, fields: Vec<NestedFieldRef>, identifiers: BTreeSet<i32>) -> Result<Schema> {
    check_fields(&fields)?;
    let schema = Schema::new(fields)?;
    let partitioned =
        metadata.default_partition_spec().fields().iter().map(|field| (field.source_id, "is partitioned by"));
    let sorted = metadata.default_sort_order().fields.iter().map(|field| (field.source_id, "is ordered by"));
    let mut uses = partitioned.chain(sorted).chain(identifiers.iter().map(|id| (*id, "identifies its rows by")));
    if let Some((id, how)) = uses.find(|(id, _)| schema.field_by_id(*id).is_none()) {
        let name = metadata.current_schema().name_by_field_id(id).unwrap_or_default();
        return Err(Error::invalid(format!("cannot drop {name}: the table {how} it")));
    }
    schema.with_identifiers(identifiers)
}

/// The updates that rename or remove the properties which name a column, when the column is renamed or dropped.
fn follow_column(metadata: &TableMetadata, path: &[String], change: &ColumnChange) -> Vec<TableUpdate> {
    let renamed = match change {
        ColumnChange::Rename(name) => Some([&path[..path.len() - 1], std::slice::from_ref(name)].concat().join(".")),
        ColumnChange::Drop => None,
        _ => return Vec::new(),
    };
    let (mut removals, mut updates) = (Vec::new(), HashMap::new());
    for prefix in COLUMN_PROPERTIES {
        let old = format!("{prefix}{}", path.join("."));
        for (key, value) in metadata.properties().iter().filter(|(key, _)| key.eq_ignore_ascii_case(&old)) {
            removals.push(key.clone());
            updates.extend(renamed.as_ref().map(|name| (format!("{prefix}{name}"), value.clone())));
        }
    }
    vec![TableUpdate::RemoveProperties { removals }, TableUpdate::SetProperties { updates }]
}

fn repartition(
    metadata: &TableMetadata,
    drop: Option<&Term>,
    add: Option<&(Term, Option<String>)>,
) -> Result<Vec<TableUpdate>> {
    let schema = metadata.current_schema();
    let mut fields = metadata.default_partition_spec().to_unbound().fields;
    if let Some(Term { column, transform }) = drop {
        let is_named = |field: &UnboundPartitionField| {
            *transform == Transform::Identity && field.name.eq_ignore_ascii_case(&column.join("."))
        };
        let source = source_id(schema, column).ok();
        let found = fields
            .iter()
            .position(|field| (Some(field.source_id), field.transform) == (source, *transform) || is_named(field));
        fields.remove(
            found.ok_or_else(|| {
                Error::invalid(format!("it has no partition field {transform} of {}", column.join(".")))
            })?,
        );
    }
    if let Some((term, name)) = add {
        let mut field = partition_field(schema, term)?;
        // All specs together form one struct, so two fields may not share a name.
        let mut earlier = metadata.partition_specs_iter().flat_map(|spec| spec.fields());
        field.name = match (name, term.transform) {
            (Some(name), _) => name.clone(),
            (None, Transform::Bucket(size) | Transform::Truncate(size)) => format!("{}_{size}", field.name),
            (None, _) => field.name,
        };
        if earlier.any(|other| {
            other.name == field.name
                && (other.source_id, other.transform) != (field.source_id, field.transform)
                && schema.field_by_id(other.source_id).is_some()
        }) {
            return Err(Error::invalid(format!(
                "another partition field has had the name {}; choose one with AS",
                field.name
            )));
        }
        fields.push(field);
    }
    Ok(spec_updates(fields))
}

/// The updates that add a schema and make it the current one.
pub fn schema_updates(schema: Schema) -> Vec<TableUpdate> {
    vec![TableUpdate::AddSchema { schema }, TableUpdate::SetCurrentSchema { schema_id: LAST_ADDED }]
}

/// The updates that add a partition spec and make it the default.
pub fn spec_updates(fields: Vec<UnboundPartitionField>) -> Vec<TableUpdate> {
    let spec = UnboundPartitionSpec::new(fields);
    vec![TableUpdate::AddSpec { spec }, TableUpdate::SetDefaultSpec { spec_id: LAST_ADDED }]
}

/// The updates that add a sort order and make it the default.
pub fn order_updates(fields: Vec<SortField>) -> Vec<TableUpdate> {
    let sort_order = SortOrder::new(fields);
    vec![
        TableUpdate::AddSortOrder { sort_order },
        TableUpdate::SetDefaultSortOrder { sort_order_id: LAST_ADDED.into() },
    ]
}

fn property_updates(metadata: &TableMetadata, mut updates: HashMap<String, String>) -> Result<Vec<TableUpdate>> {
    let version = take_format_version(&mut updates)?.filter(|version| *version != metadata.format_version());
    let upgrade = version.map(|format_version| TableUpdate::UpgradeFormatVersion { format_version });
    Ok(upgrade.into_iter().chain([TableUpdate::SetProperties { updates: own_keys(updates) }]).collect())
}
