//! Merges all that is not rows: the schema, partitioning, sort order, properties and format.

use std::collections::{BTreeMap, BTreeSet};

use tarn_error::{Error, Result};
use tarn_format::{
    MAIN_BRANCH, NAME_MAPPING, NameMapping, Schema, TableMetadata, TableUpdate, Transform, UnboundPartitionField,
    UnboundPartitionSpec, WINDOW_PROPERTIES, from_iceberg,
};
use tarn_table::{check_fields, order_updates, schema_updates, spec_updates, terms, unreadable};

use super::fields::Fields;
use super::{Side, TableMerge, merge_properties, three_way};

type Term = (i32, Transform);

fn both_changed(what: &str) -> Error {
    Error::conflict(format!("both sides changed {what}"))
}

impl TableMerge {
    fn metadata(&self) -> (Option<&TableMetadata>, [&TableMetadata; 2]) {
        (
            self.base.as_ref().map(|base| base.metadata().as_ref()),
            self.sides.each_ref().map(|side| side.metadata().as_ref()),
        )
    }

    fn attribute<T: PartialEq + Default>(&self, what: &str, of: impl Fn(&TableMetadata) -> T) -> Result<T> {
        let (base, [source, target]) = self.metadata();
        three_way(Some(base.map(&of).unwrap_or_default()), of(source), of(target)).ok_or_else(|| both_changed(what))
    }

    pub(super) fn schema(&self) -> Result<Schema> {
        self.checked_schema().map_err(super::as_conflict)
    }

    fn checked_schema(&self) -> Result<Schema> {
        let (base, sides) = self.metadata();
        let fields = Fields {
            base,
            sides,
            is_repeat: self.is_repeat,
            new_files: Side::BOTH.map(|side| self.new_files(side).collect()),
        };
        let old = base.map_or(&[][..], |base| base.current_schema().as_struct().fields());
        let columns = fields.merge(old, sides.map(|side| side.current_schema().as_struct().fields()), "")?;
        check_fields(&columns)?;
        let identifiers = self.attribute("its identifier fields", |side| {
            BTreeSet::from_iter(side.current_schema().identifier_field_ids())
        })?;
        let schema = Schema::builder()
            .with_fields(columns)
            .with_identifier_field_ids(identifiers)
            .build()
            .map_err(from_iceberg)?;
        let mut with_new_rows = Side::BOTH.into_iter().filter(|side| !fields.new_files[*side as usize].is_empty());
        match with_new_rows.find_map(|side| unreadable(sides[side as usize].current_schema(), &schema)) {
            Some(cause) => Err(Error::conflict(cause)),
            None => Ok(schema),
        }
    }

    /// What turns the target's definition into the merged one.
    pub(super) fn definition(&self) -> Result<Vec<TableUpdate>> {
        let (base, [source, target]) = self.metadata();
        let schema = self.schema()?;
        let mut updates = self.property_updates(&schema)?;
        if base.is_some_and(|base| source.format_version() < base.format_version()) {
            return Err(Error::conflict("an upgrade of its format cannot be undone"));
        }
        if source.format_version() > target.format_version() {
            updates.push(TableUpdate::UpgradeFormatVersion { format_version: source.format_version() });
        }
        let named = |side: &TableMetadata| {
            tarn_format::snapshot_refs(side)
                .map(|refs| Vec::from_iter(refs.into_iter().filter(|(name, _)| name != MAIN_BRANCH)))
                .unwrap_or_default()
        };
        if self.attribute("its own Iceberg branches and tags", named)? != named(target) {
            return Err(Error::conflict("the source changed the table's own Iceberg branches or tags"));
        }

        let order = self.attribute("its sort order", |side| side.default_sort_order().fields.clone())?;
        let (ours, partitioning) = (terms(target.default_partition_spec()), self.partitioning()?);
        let incoming = self.new_files(Side::Source).filter_map(|file| source.partition_spec_by_id(file.spec_id));
        let incoming: BTreeMap<_, _> = incoming.map(|spec| (spec.spec_id(), terms(spec))).collect();
        let unknown: Vec<_> = incoming.into_values().filter(|terms| find_spec(target, terms).is_none()).collect();
        let mut sources = unknown
            .iter()
            .flatten()
            .chain(&partitioning)
            .map(|(id, _)| *id)
            .chain(order.iter().map(|field| field.source_id));
        if let Some(id) = sources.find(|id| schema.field_by_id(*id).is_none()) {
            return Err(Error::conflict(format!(
                "the column {} is dropped, and the table or new files are partitioned or ordered by it",
                self.column_name(id)
            )));
        }
        let current = target.current_schema();
        if schema.as_struct() != current.as_struct()
            || BTreeSet::from_iter(schema.identifier_field_ids()) != current.identifier_field_ids().collect()
        {
            updates.extend(schema_updates(schema));
        }
        for terms in unknown {
            let spec =
                UnboundPartitionSpec::builder().add_partition_fields(self.named(&terms)?).map_err(from_iceberg)?;
            updates.push(TableUpdate::AddSpec { spec: spec.build() });
        }
        match find_spec(target, &partitioning) {
            _ if partitioning == ours => {}
            Some(spec_id) => updates.push(TableUpdate::SetDefaultSpec { spec_id }),
            None => updates.extend(spec_updates(self.named(&partitioning)?)?),
        }
        if order != target.default_sort_order().fields {
            updates.extend(order_updates(order));
        }
        Ok(updates)
    }

    /// The target's fields that the source has not dropped, and then those that it has added.
    fn partitioning(&self) -> Result<Vec<Term>> {
        let (base, [source, target]) = self.metadata();
        let [old, theirs, ours] = [base, Some(source), Some(target)]
            .map(|side| side.map_or(Vec::new(), |side| terms(side.default_partition_spec())));
        let only_in = |own: &[Term], other: &[Term]| {
            Vec::from_iter(own.iter().copied().filter(|term| !old.contains(term) && !other.contains(term)))
        };
        let added = only_in(&theirs, &ours);
        if let Some((id, _)) =
            only_in(&ours, &theirs).into_iter().find(|(id, _)| added.iter().any(|(other, _)| other == id))
        {
            return Err(both_changed(&format!("how it is partitioned by {}", self.column_name(id))));
        }
        Ok(ours.into_iter().filter(|term| theirs.contains(term) || !old.contains(term)).chain(added).collect())
    }

    fn column_name(&self, id: i32) -> &str {
        let mut schemas = self.metadata().1.into_iter().filter_map(|side| tarn_format::newest_schema_with(side, id));
        schemas.find_map(|schema| schema.name_by_field_id(id)).unwrap_or_default()
    }

    fn property_updates(&self, schema: &Schema) -> Result<Vec<TableUpdate>> {
        let (base, [source, target]) = self.metadata();
        let own = [base, Some(source), Some(target)].map(|side| {
            let all = side.into_iter().flat_map(|side| side.properties().clone());
            all.filter(|(key, _)| !WINDOW_PROPERTIES.contains(&key.as_str())).collect::<BTreeMap<_, _>>()
        });
        let mut mergeable = own.clone();
        mergeable.iter_mut().for_each(|properties| drop(properties.remove(NAME_MAPPING)));
        let mut merged = merge_properties(mergeable.each_ref())?;
        merged.extend(self.name_mapping(schema)?.map(|mapping| (NAME_MAPPING.to_owned(), mapping)));
        if merged == own[2] {
            return Ok(Vec::new());
        }
        let removals = own[2].keys().filter(|key| !merged.contains_key(*key)).cloned().collect();
        Ok(vec![
            TableUpdate::RemoveProperties { removals },
            TableUpdate::SetProperties { updates: merged.into_iter().collect() },
        ])
    }

    /// Files of either side may depend on its mapping, so no name is ever taken out. Only a mapping of columns
    /// that have all been replaced goes.
    fn name_mapping(&self, schema: &Schema) -> Result<Option<String>> {
        let [source, target] = self.metadata().1;
        let is_in_use = |mapping: &NameMapping| {
            mapping.fields().iter().any(|field| field.field_id().is_some_and(|id| schema.field_by_id(id).is_some()))
        };
        let [theirs, ours] = [tarn_format::name_mapping(source)?, tarn_format::name_mapping(target)?]
            .map(|mapping| mapping.filter(is_in_use));
        let clash = |name| {
            Error::conflict(format!("in the two sides' added files, the name {name} stands for different columns"))
        };
        let united = match (&ours, theirs) {
            (Some(ours), Some(theirs)) => Some(tarn_format::unite_mappings(ours, &theirs).map_err(clash)?),
            (_, theirs) => theirs.or(ours.clone()),
        };
        match united {
            Some(_) if united == ours => Ok(target.properties().get(NAME_MAPPING).cloned()),
            united => united.map(|united| serde_json::to_string(&united).map_err(Error::bug)).transpose(),
        }
    }

    /// Partition fields with the names that the target has for them, or else the source.
    fn named(&self, terms: &[Term]) -> Result<Vec<UnboundPartitionField>> {
        let [source, target] = self.metadata().1.map(|side| {
            let mut specs: Vec<_> = side.partition_specs_iter().collect();
            specs.sort_by_key(|spec| -spec.spec_id());
            Vec::from_iter(specs.into_iter().flat_map(|spec| spec.fields()))
        });
        let fields = terms.iter().map(|&(source_id, transform)| {
            let is_it =
                |field: &&&tarn_format::PartitionField| (field.source_id, field.transform) == (source_id, transform);
            let name = target.iter().chain(&source).find(is_it).map(|field| field.name.clone()).unwrap_or_default();
            if target.iter().all(|field| !is_it(&field)) && target.iter().any(|field| field.name == name) {
                return Err(Error::conflict(format!("each side gave the name {name} to a different partition field")));
            }
            Ok(UnboundPartitionField { source_id, field_id: None, name, transform })
        });
        fields.collect()
    }
}

/// The id of the oldest spec that has these fields.
pub(super) fn find_spec(metadata: &TableMetadata, wanted: &[Term]) -> Option<i32> {
    metadata.partition_specs_iter().filter(|spec| terms(spec) == wanted).map(|spec| spec.spec_id()).min()
}
