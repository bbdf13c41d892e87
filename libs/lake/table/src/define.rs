//! Makes the first metadata of a new table, and checks that Tarn can write to a table with some metadata.

use std::collections::{BTreeSet, HashMap};

use tarn_error::{Error, Result};
use tarn_format::{
    CommitSettings, FormatVersion, NestedFieldRef, NewTable, Path, RowOperation, Schema, SortField, SortOrder,
    SortTerm, TableMetadata, Term, Transform, UnboundPartitionField, UnboundPartitionSpec, WriteSettings,
};
use tarn_store::{Location, RealWorld, World};
use uuid::Uuid;

use crate::alter::{sort_field, source_id};
use crate::properties::{check_properties, complete_properties, own_keys, refuse_reserved, take_format_version};
use crate::schema::{check_fields, find_path, new_schema};
use crate::{PRIMARY_KEY, columns, is_enforced, new_folder};

/// Iceberg reserves the field ids above this.
pub const MAX_FIELD_ID: i32 = i32::MAX - 200;
/// A table's counter of field ids is ignored beyond this, so that no writer on one branch can use up those of the others.
/// Branches may then give out the same id, which a merge finds.
pub const MAX_COUNTED_FIELD_ID: i64 = 1 << 30;

/// What `CREATE TABLE` says.
#[derive(Clone, Debug, Default)]
pub struct TableDefinition {
    /// The columns. Any field ids that they have are replaced.
    pub columns: Vec<NestedFieldRef>,
    /// The partitioning.
    pub partitioning: Vec<Term>,
    /// The keys by which rows are sorted when they are written.
    pub order: Vec<SortTerm>,
    /// The identifier fields.
    pub identifiers: Vec<Path>,
    /// The table properties, and `format-version`.
    pub properties: HashMap<String, String>,
}

impl TableDefinition {
    /// The definition of an existing table, without its properties.
    pub fn from_metadata(metadata: &TableMetadata) -> Self {
        let (schema, columns) = (metadata.current_schema(), metadata.current_schema().as_struct().fields());
        let term = |id, transform| Some(Term { column: path_to(columns, id)?, transform });
        let partitioning =
            metadata.default_partition_spec().fields().iter().filter(|field| field.transform != Transform::Void);
        let order = metadata.default_sort_order().fields.iter();
        Self {
            columns: columns.to_vec(),
            partitioning: partitioning.filter_map(|field| term(field.source_id, field.transform)).collect(),
            order: order
                .filter_map(|key| {
                    let term = term(key.source_id, key.transform)?;
                    Some(SortTerm { term, direction: key.direction, null_order: key.null_order })
                })
                .collect(),
            identifiers: schema.identifier_field_ids().filter_map(|id| path_to(columns, id)).collect(),
            properties: HashMap::new(),
        }
    }

    /// Gives the table a primary key of these columns.
    pub fn set_primary_key(&mut self, columns: Vec<Path>) {
        self.identifiers = columns;
        self.properties.insert(PRIMARY_KEY.to_owned(), "true".to_owned());
    }

    /// The schema with the identifier fields, and the keys of the order.
    pub(crate) fn keyed(&self, schema: Schema) -> Result<(Schema, Vec<SortField>)> {
        let order = self.order.iter().map(|key| Ok(sort_field(&schema, key)?.0)).collect::<Result<_>>()?;
        let identifiers =
            self.identifiers.iter().map(|path| source_id(&schema, path)).collect::<Result<BTreeSet<_>>>()?;
        let schema = match is_enforced(self.properties.get(PRIMARY_KEY)) {
            true => Schema::new(columns::required(schema.as_struct().fields(), &identifiers))?,
            false => schema,
        };
        Ok((schema.with_identifiers(identifiers)?, order))
    }

    /// Makes the metadata of a table called `name`, in a new folder of `warehouse`.
    pub fn build(self, warehouse: &Location, name: &[String], uuid: Uuid) -> Result<TableMetadata> {
        let (schema, order) = self.keyed(new_schema(&self.columns)?)?;
        let mut properties = own_keys(self.properties);
        let format_version = take_format_version(&mut properties)?.unwrap_or(FormatVersion::V2);
        let fields = self.partitioning.iter().map(|term| partition_field(&schema, term)).collect::<Result<Vec<_>>>()?;
        new_table(NewTable {
            uuid,
            location: new_folder(warehouse, name, uuid)?,
            format_version,
            schema,
            spec: UnboundPartitionSpec::new(fields),
            order: SortOrder::new(order),
            properties,
            created_ms: RealWorld.now_micros().div_euclid(1000),
        })
    }
}

/// The names that lead to the column or field with this id.
pub fn path_to(fields: &[NestedFieldRef], id: i32) -> Option<Path> {
    fields.iter().find_map(|field| match field.field_type.as_ref() {
        _ if field.id == id => Some(vec![field.name.clone()]),
        tarn_format::Type::Struct(inner) => Some([vec![field.name.clone()], path_to(inner.fields(), id)?].concat()),
        _ => None,
    })
}

/// The metadata of a table with no rows. The columns and partition fields get fresh ids.
pub fn new_table(mut table: NewTable) -> Result<TableMetadata> {
    refuse_reserved(table.properties.keys())?;
    complete_properties(&mut table.properties, table.format_version);
    let (old, schema) = (&table.schema, new_schema(table.schema.as_struct().fields())?);
    let renumbered = |id: i32| {
        let field = old.name_by_field_id(id).and_then(|name| schema.field_by_name(name));
        field.map(|field| field.id).ok_or_else(|| Error::invalid(format!("the schema has no field with the id {id}")))
    };
    let mut fields = table.spec.fields;
    for field in &mut fields {
        (field.source_id, field.field_id) = (renumbered(field.source_id)?, None);
    }
    let mut keys = table.order.fields;
    for key in &mut keys {
        key.source_id = renumbered(key.source_id)?;
    }
    let identifiers = old.identifier_field_ids().map(renumbered).collect::<Result<Vec<_>>>()?;
    let metadata = TableMetadata::new(NewTable {
        schema: schema.with_identifiers(identifiers)?,
        spec: UnboundPartitionSpec::new(fields),
        order: SortOrder::new(keys),
        ..table
    })?;
    check_writable(&metadata).map(|()| metadata)
}

/// Refuses metadata that Tarn could not write rows to.
pub(crate) fn check_writable(metadata: &TableMetadata) -> Result<()> {
    check_properties(metadata.properties())?;
    let schema = metadata.current_schema();
    check_fields(schema.as_struct().fields())?;
    schema.check_fits_format(metadata.format_version())?;
    if let Some(field) = schema.all_fields().find(|field| !(0..=MAX_FIELD_ID).contains(&field.id)) {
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
    let no_value = || Error::invalid(format!("it is a {}", source.field_type));
    source
        .field_type
        .as_primitive_type()
        .ok_or_else(no_value)
        .and_then(|kind| transform.result_type(kind))
        .map_err(refuse)?;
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
    Ok(UnboundPartitionField::new(source.id, name, *transform))
}
