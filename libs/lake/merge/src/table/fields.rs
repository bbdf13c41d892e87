//! Merges columns, by field id and attribute by attribute.

use std::sync::Arc;

use tarn_error::{Error, Result};
use tarn_format::{DataFile, MetricsMode, NestedField, NestedFieldRef, TableMetadata, Type, WriteSettings, children};
use tarn_table::{renumber, widen, with_children};

use crate::sides::{Side, Sides, ThreeVersions, three_way};

/// The files with the rows that only one side has.
pub(super) struct SideWrites<'a> {
    pub(super) metadata: &'a TableMetadata,
    pub(super) files: Vec<&'a DataFile>,
    /// The fields that stay with this side's values although the other has dropped them, as `ON CONFLICT` asks.
    pub(super) kept: &'a [i32],
}

/// What the merge of columns needs to know besides the columns.
pub(super) struct FieldMerger<'a> {
    /// What each side has written, or `None` if only definitions are merged.
    pub(super) written: Option<&'a Sides<SideWrites<'a>>>,
}

fn by_id(fields: &[NestedFieldRef], id: i32) -> Option<&NestedFieldRef> {
    fields.iter().find(|field| field.id == id)
}

/// All of a field but its ids.
fn shape(field: &NestedFieldRef) -> Vec<NestedFieldRef> {
    renumber(std::slice::from_ref(field), &mut 0)
}

fn same_name(a: &NestedField, b: &NestedField) -> bool {
    a.name.to_lowercase() == b.name.to_lowercase()
}

impl FieldMerger<'_> {
    /// Merges the fields of one struct, list or map. `outer` is the path to it, with its dot.
    pub(super) fn merge(&self, all: ThreeVersions<&[NestedFieldRef]>, outer: &str) -> Result<Vec<NestedFieldRef>> {
        let all = self.with_stand_ins(all);
        let (all, mut merged, mut dropped) = (all.as_ref().map(Vec::as_slice), Vec::new(), Vec::new());
        for id in order(all).ok_or_else(|| Error::conflict("both sides reordered its columns"))? {
            let ThreeVersions { base, source, target } = all.map(|fields| by_id(fields, id));
            let (side, field) = match (source, target) {
                (Some(source), Some(target)) => {
                    merged.push(self.merge_field(base, Sides { source, target }, outer)?);
                    continue;
                }
                (Some(field), None) => (Side::Source, field),
                (None, Some(field)) => (Side::Target, field),
                (None, None) => continue,
            };
            match base {
                None => merged.push(field.clone()),
                Some(_) if self.written.is_some_and(|written| written[side].kept.contains(&id)) => {
                    merged.push(field.clone())
                }
                Some(old) if old == field => dropped.push((side, field)),
                Some(_) => {
                    return Err(Error::conflict(format!(
                        "{side} changed the column {outer}{}, which {} no longer has",
                        field.name,
                        side.other()
                    )));
                }
            }
        }
        // An earlier merge chose between two columns that both sides had added, and then the other one got values.
        for (side, field) in dropped.into_iter().filter(|(side, field)| self.has_written(*side, field)) {
            let other = self.written.map(|written| written[side.other()].metadata);
            let is_empty_twin = |twin: &&mut NestedFieldRef| {
                by_id(all.base, twin.id).is_none()
                    && shape(twin) == shape(field)
                    && !self.has_written(side.other(), twin)
            };
            if other.is_some_and(|other| tarn_format::newest_schema_with(other, field.id).is_none())
                && let Some(twin) = merged.iter_mut().find(is_empty_twin)
            {
                *twin = field.clone();
            }
        }
        self.settle_names(merged, all, outer)
    }

    /// Gives one id to two columns that an earlier merge has found to be the same.
    ///
    /// Say that both sides added `c`, and the target kept its own. The base of the next merge has the source's `c`, which
    /// the target never had. The target's then stands in for it, so that a later rename or drop reaches it.
    fn with_stand_ins(&self, all: ThreeVersions<&[NestedFieldRef]>) -> ThreeVersions<Vec<NestedFieldRef>> {
        let mut result = all.map(<[_]>::to_vec);
        for (position, old) in all.base.iter().enumerate() {
            for side in Side::BOTH {
                let Some(metadata) = self.written.map(|written| written[side].metadata) else { continue };
                if tarn_format::newest_schema_with(metadata, old.id).is_some() || self.has_written(side.other(), old) {
                    continue;
                }
                let own = all[side]
                    .iter()
                    .filter(|own| by_id(all.base, own.id).is_none() && by_id(all[side.other()], own.id).is_none());
                let mut forms =
                    own.flat_map(|own| metadata.schemas_iter().filter_map(|schema| schema.field_by_id(own.id)));
                let Some(stand_in) = forms.find(|form| shape(form) == shape(old)) else { continue };
                match result[side.other()].iter_mut().find(|theirs| theirs.id == old.id) {
                    None => {}
                    Some(theirs) if theirs == old => *theirs = stand_in.clone(),
                    Some(theirs) if old.field_type.is_primitive() => Arc::make_mut(theirs).id = stand_in.id,
                    Some(_) => continue,
                }
                result.base[position] = stand_in.clone();
            }
        }
        result
    }

    fn merge_field(
        &self,
        base: Option<&NestedFieldRef>,
        Sides { source, target }: Sides<&NestedFieldRef>,
        outer: &str,
    ) -> Result<NestedFieldRef> {
        let path = format!("{outer}{}", target.name);
        let clash = |what: &str| Error::conflict(format!("both sides changed {what} of the column {path}"));
        let is_same_nesting =
            std::mem::discriminant(&*source.field_type) == std::mem::discriminant(&*target.field_type);
        let kind = if is_same_nesting && !target.field_type.is_primitive() {
            let inner = ThreeVersions { base, source: Some(source), target: Some(target) }
                .map(|field| field.map_or(Vec::new(), |field| children(&field.field_type)));
            with_children(&target.field_type, self.merge(inner.as_ref().map(Vec::as_slice), &format!("{path}."))?)
        } else {
            Type::clone(
                three_way(base.map(|base| &base.field_type), &source.field_type, &target.field_type)
                    .ok_or_else(|| clash("the type"))?,
            )
        };
        // Defaults are compared as values of the merged type.
        let widened = |field: &NestedFieldRef| match kind.is_primitive() {
            true => widen(NestedField::clone(field), &kind),
            false => Ok(NestedField::clone(field)),
        };
        let widened = |field: &NestedFieldRef| widened(field).unwrap_or_else(|_| NestedField::clone(field));
        let (base, source, target) = (base.map(widened), widened(source), widened(target));
        macro_rules! merged {
            ($attribute:ident, $what:literal) => {
                three_way(base.as_ref().map(|base| &base.$attribute), &source.$attribute, &target.$attribute)
                    .ok_or_else(|| clash($what))?
                    .clone()
            };
        }
        Ok(Arc::new(NestedField {
            id: target.id,
            name: merged!(name, "the name"),
            required: merged!(required, "the NOT NULL"),
            doc: merged!(doc, "the comment"),
            initial_default: merged!(initial_default, "the default"),
            write_default: merged!(write_default, "the default"),
            other: merged!(other, "the metadata"),
            field_type: Box::new(kind),
        }))
    }

    /// Where both sides added one column, the result keeps the field that has values.
    fn settle_names(
        &self,
        merged: Vec<NestedFieldRef>,
        all: ThreeVersions<&[NestedFieldRef]>,
        outer: &str,
    ) -> Result<Vec<NestedFieldRef>> {
        let mut result = Vec::<NestedFieldRef>::new();
        for field in merged {
            let Some(twin) = result.iter_mut().find(|other| same_name(other, &field)) else {
                result.push(field);
                continue;
            };
            let added_by = |side: Side| {
                [&*twin, &field]
                    .into_iter()
                    .find(|field| by_id(all.base, field.id).is_none() && by_id(all[side.other()], field.id).is_none())
            };

            let problem = match Side::BOTH.map(added_by) {
                [Some(source), Some(target)] if shape(source) != shape(target) => {
                    "both sides added it, with different definitions"
                }
                [Some(source), Some(target)] => {
                    match (self.has_written(Side::Source, source), self.has_written(Side::Target, target)) {
                        (true, true) => "both sides added it and wrote to it",
                        (keeps_source, _) => {
                            *twin = if keeps_source { source.clone() } else { target.clone() };
                            continue;
                        }
                    }
                }
                _ => "each side gave that name to a different column",
            };
            return Err(Error::conflict(format!("the column {outer}{} would be there twice: {problem}", field.name)));
        }
        Ok(result)
    }

    /// Whether one of a side's new rows may have a value of its own for a field.
    fn has_written(&self, side: Side, field: &NestedField) -> bool {
        let Some(SideWrites { metadata, files, .. }) = self.written.map(|written| &written[side]) else { return false };
        let settings = WriteSettings::new(metadata.properties(), metadata.current_schema());
        let is_counted = field.field_type.is_primitive()
            && settings.is_ok_and(|settings| settings.metrics(field.id) != MetricsMode::None);
        files.iter().any(|file| match file.columns.get(&field.id) {
            Some(metrics) => {
                field.initial_default.is_some()
                    || metrics.value_count.is_none()
                    || metrics.value_count != metrics.null_count
            }
            None => !is_counted || file.columns.is_empty(),
        })
    }
}

/// All ids of both sides, in the order of the side that changed it. `None` if both did.
fn order(all: ThreeVersions<&[NestedFieldRef]>) -> Option<Vec<i32>> {
    let ids = all.map(|fields| Vec::from_iter(fields.iter().map(|field| field.id)));
    let in_all = |id: &i32| ids.base.contains(id) && ids.source.contains(id) && ids.target.contains(id);
    let common = ids.as_ref().map(|own| Vec::from_iter(own.iter().copied().filter(in_all)));
    let leader = if *common.as_ref().merged()? == common.target { Side::Target } else { Side::Source };
    let (mut order, others) = (ids[leader].clone(), &ids[leader.other()]);
    for (position, id) in others.iter().enumerate() {
        if !order.contains(id) {
            let next = others[position..].iter().find_map(|later| order.iter().position(|id| id == later));
            order.insert(next.unwrap_or(order.len()), *id);
        }
    }
    Some(order)
}
