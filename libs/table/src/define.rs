//! The first metadata of a new table.

use std::collections::HashMap;

use tarn_format::{
    CommitSettings, FormatVersion, NestedFieldRef, PartitionSpec, RowOperation, Schema, SortOrder, TableMetadata,
    TableMetadataBuilder, Transform, WriteSettings,
};
use tarn_store::Location;
use uuid::Uuid;

use crate::error::model;
use crate::schema::{check_fields, find_path, renumber};
use crate::{Error, Result};

const DEFAULT_PROPERTIES: [(&str, &str); 4] = [
    ("write.parquet.compression-codec", "zstd"),
    ("write.delete.mode", "merge-on-read"),
    ("write.update.mode", "merge-on-read"),
    ("write.merge.mode", "merge-on-read"),
];

/// These would put files outside the table's folder, where clean-up could not account for them.
const PATH_PROPERTIES: [&str; 4] =
    ["write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"];

const MAX_FOLDER_BYTES: usize = 48;

/// One item of `PARTITIONED BY`.
#[derive(Clone, Debug)]
pub struct PartitionTerm {
    /// The path of the source column.
    pub column: Vec<String>,
    /// How the partition value is made from it.
    pub transform: Transform,
}

/// What `CREATE TABLE` says.
#[derive(Clone, Debug, Default)]
pub struct TableDefinition {
    /// The columns. Their field ids are replaced.
    pub columns: Vec<NestedFieldRef>,
    /// The partitioning.
    pub partitioning: Vec<PartitionTerm>,
    /// The table properties, and `format-version`.
    pub properties: HashMap<String, String>,
}

impl TableDefinition {
    /// Makes the metadata of a table called `name`, in a new folder of `warehouse`.
    pub fn build(mut self, warehouse: &Location, name: &[String]) -> Result<TableMetadata> {
        let version = take_format_version(&mut self.properties)?.unwrap_or(FormatVersion::V2);
        for (key, value) in DEFAULT_PROPERTIES {
            self.properties.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        }
        check_fields(&self.columns)?;
        let schema = Schema::builder().with_fields(renumber(&self.columns, &mut 1)).build().map_err(model)?;
        let spec = partition_spec(&schema, &self.partitioning)?;
        let uuid = Uuid::new_v4();
        let folders: Vec<_> = name.iter().map(|part| folder_name(part)).collect();
        let location = warehouse.join(&format!("{}-{}", folders.join("/"), uuid.simple()))?.to_string();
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
    for operation in RowOperation::ALL {
        operation.copies_on_write(metadata.properties())?;
        operation.is_serializable(metadata.properties())?;
    }
    Ok(())
}

fn partition_spec(schema: &Schema, terms: &[PartitionTerm]) -> Result<PartitionSpec> {
    let mut spec = PartitionSpec::builder(schema.clone());
    for PartitionTerm { column, transform } in terms {
        let refuse = |reason: &dyn std::fmt::Display| {
            Error::Invalid(format!("cannot partition by {transform} of {}: {reason}", column.join(".")))
        };
        let path = find_path(schema.as_struct().fields(), column).map_err(|error| refuse(&error))?;
        let source = path.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(".");
        let suffix = match transform {
            Transform::Bucket(size) | Transform::Truncate(size) if !(1..=i32::MAX.cast_unsigned()).contains(size) => {
                return Err(refuse(&"its size must be a positive int"));
            }
            Transform::Identity => String::new(),
            Transform::Bucket(_) => "_bucket".to_owned(),
            Transform::Truncate(_) => "_trunc".to_owned(),
            other => format!("_{other}"),
        };
        spec = spec
            .add_partition_field(&source, format!("{source}{suffix}"), *transform)
            .map_err(|e| refuse(&model(e)))?;
    }
    spec.build().map_err(model)
}

/// Folders are for people to find their way by, so a name is only kept as far as it is safe in any path.
/// A leading `_` is left to Tarn's own folder.
fn folder_name(name: &str) -> String {
    let safe = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    let folder: String = safe.skip_while(|c| !c.is_ascii_alphanumeric()).take(MAX_FOLDER_BYTES).collect();
    if folder.is_empty() { "x".to_owned() } else { folder }
}
