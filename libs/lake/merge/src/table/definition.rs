//! Merges all that is not rows: the schema, partitioning, sort order, properties, format and the table's Iceberg refs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tarn_error::{Error, Result};
use tarn_format::{
    FormatVersion, MAIN_BRANCH, NAME_MAPPING, NameMapping, Schema, SchemaRef, SnapshotReference, SortField,
    TableMetadata, WINDOW_PROPERTIES,
};
use tarn_records::storage::v1 as stored;
use tarn_table::{PRIMARY_KEY, PartitionTerm, check_fields, is_enforced, terms};

use super::fields::{FieldMerger, SideWrites};
use crate::sides::{Sides, ThreeVersions, merge_maps};

/// A table's definition, without the ids that each branch counts for itself.
#[derive(Clone)]
pub(super) struct BranchDefinition {
    pub(super) schema: SchemaRef,
    pub(super) partitioning: Vec<PartitionTerm>,
    pub(super) order: Vec<SortField>,
    /// All properties but the name mapping, and those that Tarn keeps for itself.
    pub(super) properties: BTreeMap<String, String>,
    /// The JSON of the names by which columns are found in files without field ids.
    pub(super) name_mapping: Option<String>,
    pub(super) format: FormatVersion,
    pub(super) location: String,
    /// The table's own Iceberg branches and tags.
    pub(super) refs: BTreeMap<String, SnapshotReference>,
}

fn both_changed(what: &str) -> Error {
    Error::conflict(format!("both sides changed {what}"))
}

impl BranchDefinition {
    pub(super) fn from_metadata(metadata: &TableMetadata) -> Self {
        let mut properties = BTreeMap::from_iter(metadata.properties().clone());
        properties.retain(|key, _| !WINDOW_PROPERTIES.contains(&key.as_str()));
        let mut refs = metadata.refs().clone();
        refs.remove(MAIN_BRANCH);
        Self {
            schema: metadata.current_schema().clone(),
            partitioning: terms(metadata.default_partition_spec()),
            order: metadata.default_sort_order().fields.clone(),
            name_mapping: properties.remove(NAME_MAPPING),
            properties,
            format: metadata.format_version(),
            location: metadata.location().to_owned(),
            refs,
        }
    }

    /// A definition of the same table in which nothing is defined.
    pub(super) fn empty(&self) -> Self {
        Self {
            schema: Arc::default(),
            partitioning: Vec::new(),
            order: Vec::new(),
            properties: BTreeMap::new(),
            refs: BTreeMap::new(),
            ..self.clone()
        }
    }

    /// The ids of the fields of its primary key, if it has one.
    pub(super) fn primary_key(&self) -> Vec<i32> {
        identifiers(&self.schema).into_iter().filter(|_| is_enforced(self.properties.get(PRIMARY_KEY))).collect()
    }

    pub(super) fn has_schema_of(&self, other: &Self) -> bool {
        self.schema.has_columns_of(&other.schema)
    }

    /// Whether the two agree in all that a cherry-pick's notes can record.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.has_schema_of(other)
            && (&self.partitioning, &self.order, &self.properties)
                == (&other.partitioning, &other.order, &other.properties)
    }

    /// The base's definition as it would be after a change that both sides have had.
    pub(super) fn after_shared(base: Option<Self>, change: &stored::Replay) -> Result<Option<Self>> {
        let decode = |json: &[u8]| {
            (!json.is_empty())
                .then(|| tarn_format::decode_metadata(json).map(|table| Self::from_metadata(&table)))
                .transpose()
        };
        Ok(match (base, decode(&change.definition_before)?, decode(&change.definition_after)?) {
            (base, _, None) => base,
            (Some(base), Some(before), Some(after)) => {
                Some(Self::merge(ThreeVersions { base: &before, source: &after, target: &base }, None).unwrap_or(base))
            }
            (_, _, created) => created,
        })
    }

    /// Merges three definitions. `written` has the new rows of each side, which decide between two columns that both
    /// have added.
    pub(super) fn merge(all: ThreeVersions<&Self>, written: Option<&Sides<SideWrites<'_>>>) -> Result<Self> {
        let columns = FieldMerger { written }.merge(all.map(|own| own.schema.as_struct().fields()), "")?;
        check_fields(&columns)?;
        let identifiers = all.map(|own| identifiers(&own.schema)).merged();
        let identifiers = identifiers.ok_or_else(|| both_changed("its identifier fields"))?;
        let schema = Arc::new(Schema::new(columns)?.with_identifiers(identifiers)?);

        let column_name = |id| {
            [all.target, all.source].into_iter().find_map(|own| own.schema.name_by_field_id(id)).unwrap_or_default()
        };
        let partitioning = merge_partitioning(all.map(|own| &own.partitioning[..]))
            .map_err(|id| both_changed(&format!("how it is partitioned by {}", column_name(id))))?;
        let order = all.map(|own| &own.order).merged().ok_or_else(|| both_changed("its sort order"))?.clone();
        let mut sources =
            partitioning.iter().map(|term| term.source_id).chain(order.iter().map(|field| field.source_id));
        if let Some(id) = sources.find(|id| schema.field_by_id(*id).is_none()) {
            let name = column_name(id);
            return Err(Error::conflict(format!(
                "the column {name} is dropped, and the table is partitioned or ordered by it"
            )));
        }
        Ok(Self {
            name_mapping: merge_name_mappings(all.source, all.target, &schema)?,
            schema,
            partitioning,
            order,
            properties: merge_maps(all.map(|own| &own.properties), "property")?,
            format: all.source.format.max(all.target.format),
            location: all.map(|own| &own.location).merged().ok_or_else(|| both_changed("its location"))?.clone(),
            refs: merge_maps(all.map(|own| &own.refs), "table's own Iceberg branch or tag")?,
        })
    }
}

fn identifiers(schema: &Schema) -> BTreeSet<i32> {
    schema.identifier_field_ids().collect()
}

/// The target's fields that the source has not dropped, and then those that it has added. The error is a column that
/// both have begun to partition by, in different ways.
fn merge_partitioning(all: ThreeVersions<&[PartitionTerm]>) -> Result<Vec<PartitionTerm>, i32> {
    if let Some(one_sided) = all.merged() {
        return Ok(one_sided.to_vec());
    }
    let ThreeVersions { base, source, target } = all;
    let only_in = |own: &[PartitionTerm], other: &[PartitionTerm]| {
        Vec::from_iter(own.iter().copied().filter(|term| !base.contains(term) && !other.contains(term)))
    };
    let added = only_in(source, target);
    match only_in(target, source).into_iter().find(|own| added.iter().any(|other| other.source_id == own.source_id)) {
        Some(term) => Err(term.source_id),
        None => Ok(target
            .iter()
            .copied()
            .filter(|term| source.contains(term) || !base.contains(term))
            .chain(added)
            .collect()),
    }
}

/// Unites the name mappings of both sides. Files of either side may depend on its mapping, so no name is ever taken
/// out. Only a mapping of columns that have all been replaced goes.
fn merge_name_mappings(
    source: &BranchDefinition,
    target: &BranchDefinition,
    schema: &Schema,
) -> Result<Option<String>> {
    let in_use = |definition: &BranchDefinition| -> Result<Option<NameMapping>> {
        let mapping = definition.name_mapping.as_deref().map(serde_json::from_str::<NameMapping>).transpose();
        Ok(mapping.map_err(|error| Error::invalid(error.to_string()))?.filter(|mapping| {
            mapping.fields.iter().any(|field| field.field_id.is_some_and(|id| schema.field_by_id(id).is_some()))
        }))
    };
    let (theirs, ours) = (in_use(source)?, in_use(target)?);
    let clash =
        |name| Error::conflict(format!("in the two sides' added files, the name {name} stands for different columns"));
    let united = match (&ours, theirs) {
        (Some(ours), Some(theirs)) => Some(tarn_format::unite_mappings(ours, &theirs).map_err(clash)?),
        (_, theirs) => theirs.or(ours.clone()),
    };
    match united {
        Some(_) if united == ours => Ok(target.name_mapping.clone()),
        united => united.map(|united| serde_json::to_string(&united).map_err(Error::bug)).transpose(),
    }
}
