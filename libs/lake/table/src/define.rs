//! The first metadata of a new table.

use std::collections::HashMap;

use tarn_error::{Error, Result};
use tarn_format::{
    CommitSettings, FormatVersion, NestedFieldRef, RowOperation, Schema, SortOrder, TableMetadata,
    TableMetadataBuilder, Term, Transform, UnboundPartitionField, UnboundPartitionSpec, WriteSettings, from_iceberg,
};
use tarn_store::Location;
use uuid::Uuid;

use crate::new_folder;
use crate::properties::{check_properties, complete_properties, own_keys, refuse_reserved, take_format_version};
use crate::schema::{check_fields, find_path, new_schema};

/// Iceberg reserves the field ids above this.
pub const MAX_FIELD_ID: i32 = i32::MAX - 200;
/// A table's counter of field ids is ignored beyond this, so that no writer on one branch can use up those of the others.
/// Branches may then give out the same id, which a merge finds.
pub const MAX_COUNTED_FIELD_ID: i64 = 1 << 30;

/// What `CREATE TABLE` says.
#[derive(Clone, Debug, Default)]
pub struct TableDefinition {
    /// The columns. Their field ids are replaced.
    pub columns: Vec<NestedFieldRef>,
    /// The partitioning.
    pub partitioning: Vec<Term>,
    /// The table properties, and `format-version`.
    pub properties: HashMap<String, String>,
}

impl TableDefinition {
    /// Makes the metadata of a table called `name`, in a new folder of `warehouse`.
    pub fn build(self, warehouse: &Location, name: &[String], uuid: Uuid) -> Result<TableMetadata> {
        let mut properties = own_keys(self.properties);
        let version = take_format_version(&mut properties)?.unwrap_or(FormatVersion::V2);
        let schema = new_schema(&self.columns)?;
        let fields = self.partitioning.iter().map(|term| partition_field(&schema, term)).collect::<Result<Vec<_>>>()?;
        let spec = UnboundPartitionSpec::builder().add_partition_fields(fields).map_err(from_iceberg)?.build();
        new_table(
            (uuid, new_folder(warehouse, name, uuid)?),
            (schema, spec, SortOrder::unsorted_order()),
            version,
            properties,
        )
    }
}

/// The metadata of a table with no rows. Its fields get fresh ids.
pub fn new_table(
    (uuid, location): (Uuid, String),
    (schema, spec, order): (Schema, UnboundPartitionSpec, SortOrder),
    version: FormatVersion,
    mut properties: HashMap<String, String>,
) -> Result<TableMetadata> {
    refuse_reserved(properties.keys())?;
    complete_properties(&mut properties, version);
    let builder = TableMetadataBuilder::new(schema, spec, order, location, version, properties);
    let metadata = builder.and_then(|builder| builder.assign_uuid(uuid).build()).map_err(from_iceberg)?.metadata;
    check_writable(&metadata)?;
    Ok(metadata)
}

/// Refuses metadata that Tarn could not write rows to.
pub(crate) fn check_writable(metadata: &TableMetadata) -> Result<()> {
    check_properties(metadata.properties())?;
    let schema = metadata.current_schema();
    check_fields(schema.as_struct().fields())?;
    schema.check_format_compatibility(metadata.format_version()).map_err(from_iceberg)?;
    if let Some(field) = schema.field_id_to_fields().values().find(|field| !(0..=MAX_FIELD_ID).contains(&field.id)) {
        return Err(Error::invalid(format!(
            "the column {} has the field id {}, which is out of range",
            field.name, field.id
        )));
    }
    let partitions = metadata.default_partition_spec().fields().iter().map(|field| field.transform);
    let order = metadata.default_sort_order().fields.iter().map(|field| field.transform);
    if let Some(transform) = partitions.chain(order).find(|transform| !has_valid_size(*transform)) {
        return Err(Error::invalid(format!("the size of {transform} must be a positive int")));
    }
    let mapping = tarn_format::name_mapping(metadata);
    mapping.map_err(|error| Error::invalid(format!("{} is not valid: {error}", tarn_format::NAME_MAPPING)))?;
    WriteSettings::new(metadata.properties(), schema)?;
    CommitSettings::new(metadata.properties())?;
    tarn_format::MaintenanceSettings::new(metadata.properties())?;
    tarn_format::snapshot_window(metadata)?;
    for operation in RowOperation::ALL {
        operation.copies_on_write(metadata.properties())?;
        operation.is_serializable(metadata.properties())?;
    }
    Ok(())
}

fn has_valid_size(transform: Transform) -> bool {
    let (Transform::Bucket(size) | Transform::Truncate(size)) = transform else { return true };
    (1..=i32::MAX.cast_unsigned()).contains(&size)
}

pub(crate) fn partition_field(schema: &Schema, Term { column, transform }: &Term) -> Result<UnboundPartitionField> {
    let refuse =
        |reason: Error| Error::invalid(format!("cannot partition by {transform} of {}: {reason}", column.join(".")));
    let path = find_path(schema.as_struct().fields(), column).map_err(refuse)?;
    let source = path.last().ok_or_else(|| Error::invalid("a partition field needs a column"))?;
    transform.result_type(&source.field_type).map_err(|error| refuse(from_iceberg(error)))?;
    let suffix = match transform {
        _ if !has_valid_size(*transform) => {
            return Err(refuse(Error::invalid("its size must be a positive int")));
        }
        Transform::Identity => String::new(),
        Transform::Bucket(_) => "_bucket".to_owned(),
        Transform::Truncate(_) => "_trunc".to_owned(),
        other => format!("_{other}"),
    };
    let name = path.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(".") + &suffix;
    Ok(UnboundPartitionField { source_id: source.id, field_id: None, name, transform: *transform })
}
