//! The first metadata of a new table.

use std::collections::HashMap;

use tarn_format::{
    CommitSettings, FormatVersion, NestedFieldRef, RowOperation, Schema, SortOrder, TableMetadata,
    TableMetadataBuilder, Term, Transform, UnboundPartitionField, UnboundPartitionSpec, WriteSettings,
};
use tarn_store::Location;
use uuid::Uuid;

use crate::error::model;
use crate::schema::{check_fields, find_path, new_schema};
use crate::{Error, Result, new_folder};

const DEFAULT_PROPERTIES: [(&str, &str); 4] = [
    ("write.parquet.compression-codec", "zstd"),
    ("write.delete.mode", "merge-on-read"),
    ("write.update.mode", "merge-on-read"),
    ("write.merge.mode", "merge-on-read"),
];

/// These would put files outside the table's folder, where clean-up could not account for them.
pub(crate) const PATH_PROPERTIES: [&str; 4] =
    ["write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"];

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
    pub fn build(mut self, warehouse: &Location, name: &[String], uuid: Uuid) -> Result<TableMetadata> {
        refuse_reserved(self.properties.keys())?;
        let version = take_format_version(&mut self.properties)?.unwrap_or(FormatVersion::V2);
        for (key, value) in DEFAULT_PROPERTIES {
            self.properties.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        }
        let schema = new_schema(&self.columns)?;
        let fields = self.partitioning.iter().map(|term| partition_field(&schema, term)).collect::<Result<Vec<_>>>()?;
        let spec = UnboundPartitionSpec::builder().add_partition_fields(fields).map_err(model)?.build();

        let location = new_folder(warehouse, name, uuid)?;
        let builder =
            TableMetadataBuilder::new(schema, spec, SortOrder::unsorted_order(), location, version, self.properties);
        let metadata = builder.and_then(|builder| builder.assign_uuid(uuid).build()).map_err(model)?.metadata;
        check_writable(&metadata)?;
        Ok(metadata)
    }
}

/// `format-version` is set like a property, and is not one.
pub(crate) fn take_format_version(properties: &mut HashMap<String, String>) -> Result<Option<FormatVersion>> {
    match properties.remove("format-version").as_deref() {
        None => Ok(None),
        Some("2") => Ok(Some(FormatVersion::V2)),
        Some("3") => Ok(Some(FormatVersion::V3)),
        Some(other) => Err(Error::Unsupported(format!("format-version is '{other}', and Tarn writes '2' and '3'"))),
    }
}

pub(crate) fn refuse_reserved<'a>(mut keys: impl Iterator<Item = &'a String>) -> Result<()> {
    match keys.find(|key| tarn_format::WINDOW_PROPERTIES.contains(&key.as_str())) {
        Some(key) => Err(Error::Invalid(format!("{key} is kept by Tarn, and cannot be changed"))),
        None => Ok(()),
    }
}

/// Refuses metadata that Tarn could not write rows to.
pub(crate) fn check_writable(metadata: &TableMetadata) -> Result<()> {
    if let Some(key) = PATH_PROPERTIES.iter().find(|key| metadata.properties().contains_key(**key)) {
        return Err(Error::Unsupported(format!("{key} cannot be set: a table's files stay in its own folder")));
    }
    let schema = metadata.current_schema();
    check_fields(schema.as_struct().fields())?;
    schema.check_format_compatibility(metadata.format_version()).map_err(model)?;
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

pub(crate) fn partition_field(schema: &Schema, Term { column, transform }: &Term) -> Result<UnboundPartitionField> {
    let refuse =
        |reason: Error| Error::Invalid(format!("cannot partition by {transform} of {}: {reason}", column.join(".")));
    let path = find_path(schema.as_struct().fields(), column).map_err(refuse)?;
    let source = path.last().ok_or_else(|| Error::Invalid("a partition field needs a column".to_owned()))?;
    transform.result_type(&source.field_type).map_err(|error| refuse(model(error)))?;
    let suffix = match transform {
        Transform::Bucket(size) | Transform::Truncate(size) if !(1..=i32::MAX.cast_unsigned()).contains(size) => {
            return Err(refuse(Error::Invalid("its size must be a positive int".to_owned())));
        }
        Transform::Identity => String::new(),
        Transform::Bucket(_) => "_bucket".to_owned(),
        Transform::Truncate(_) => "_trunc".to_owned(),
        other => format!("_{other}"),
    };
    let name = path.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(".") + &suffix;
    Ok(UnboundPartitionField { source_id: source.id, field_id: None, name, transform: *transform })
}
