//! Merges columns, by field id and attribute by attribute.

use std::sync::Arc;

use tarn_error::{Error, Result};
use tarn_format::{DataFile, MetricsMode, NestedField, NestedFieldRef, TableMetadata, Type, WriteSettings, children};
use tarn_table::{renumber, widen, with_children};

use super::{Side, three_way};

/// What the merge of columns needs to know besides the columns.
pub(super) struct Fields<'a> {
    pub(super) base: Option<&'a TableMetadata>,
    pub(super) sides: [&'a TableMetadata; 2],
    pub(super) is_repeat: bool,
    /// The files with rows that only this side has.
    pub(super) new_files: [Vec<&'a DataFile>; 2],
}

fn by_id(fields: &[NestedFieldRef], id: i32) -> Option<&NestedFieldRef> {
    fields.iter().find(|field| field.id == id)
}

fn last_known(metadata: &TableMetadata, id: i32) -> Option<&NestedFieldRef> {
    tarn_format::newest_schema_with(metadata, id)?.field_by_id(id)
}

/// All of a field but its ids.
fn shape(field: &NestedFieldRef) -> Vec<NestedFieldRef> {
    renumber(std::slice::from_ref(field), &mut 0)
}

fn same_name(a: &NestedField, b: &NestedField) -> bool {
    a.name.to_lowercase() == b.name.to_lowercase()
}

impl Fields<'_> {
    /// Merges the fields of one struct, list or map. `outer` is the path to it, with its dot.
    pub(super) fn merge(
        &self,
        base: &[NestedFieldRef],
        sides: [&[NestedFieldRef]; 2],
        outer: &str,
    ) -> Result<Vec<NestedFieldRef>> {
        let (mut merged, mut dropped) = (Vec::new(), Vec::new());
        for id in order(base, sides).ok_or_else(|| Error::conflict("both sides reordered its columns"))? {
            let (side, field) = match sides.map(|fields| by_id(fields, id)) {
                [Some(source), Some(target)] => {
                    merged.push(self.merge_field(by_id(base, id), [source, target], outer)?);
                    continue;
                }
                [Some(field), None] => (Side::Source, field),
                [None, Some(field)] => (Side::Target, field),
                [None, None] => continue,
            };
            // A column that is new, and that the other side once had too, came to it by a cherry-pick.
            let known_there = last_known(self.sides[side.other() as usize], id);
            let is_new = !self.is_repeat && self.base.is_none_or(|base| last_known(base, id).is_none());
            match by_id(base, id).or(known_there.filter(|_| is_new)) {
                None => merged.push(field.clone()),
                Some(old) if old == field => dropped.push((side, field, known_there.is_none())),
                Some(_) => {
                    return Err(Error::conflict(format!(
                        "{side} changed the column {outer}{}, which {} no longer has",
                        field.name,
                        side.other()
                    )));
                }
            }
        }
        for (side, field, never_had) in dropped {
            // An earlier merge chose between two columns that both sides had added, and then the other one got values.
            let is_empty_twin = |twin: &&mut NestedFieldRef| {
                by_id(base, twin.id).is_none() && shape(twin) == shape(field) && !self.has_written(side.other(), twin)
            };
            if never_had
                && self.has_written(side, field)
                && let Some(twin) = merged.iter_mut().find(is_empty_twin)
            {
                *twin = field.clone();
            } else if (never_had || merged.iter().any(|other| same_name(other, field))) && self.has_written(side, field)
            {
                let (name, other) = (&field.name, side.other());
                let what = if never_had { "never had" } else { "replaced with another of that name" };
                return Err(Error::conflict(format!("{side} wrote to the column {outer}{name}, which {other} {what}")));
            }
        }
        self.settle_names(merged, base, sides, outer)
    }

    fn merge_field(
        &self,
        base: Option<&NestedFieldRef>,
        sides: [&NestedFieldRef; 2],
        outer: &str,
    ) -> Result<NestedFieldRef> {
        let [source, target] = sides;
        let path = format!("{outer}{}", target.name);
        let clash = |what: &str| Error::conflict(format!("both sides changed {what} of the column {path}"));
        let is_same_nesting =
            std::mem::discriminant(&*source.field_type) == std::mem::discriminant(&*target.field_type);
        let kind = if is_same_nesting && !target.field_type.is_primitive() {
            let (base, sides) = (
                base.map_or(Vec::new(), |base| children(&base.field_type)),
                sides.map(|field| children(&field.field_type)),
            );
            with_children(
                &target.field_type,
                self.merge(&base, sides.each_ref().map(Vec::as_slice), &format!("{path}."))?,
            )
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
        let target = widened(target)?;
        let widened = |field: &NestedFieldRef| widened(field).unwrap_or_else(|_| NestedField::clone(field));
        let (base, source) = (base.map(widened), widened(source));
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
            field_type: Box::new(kind),
        }))
    }

    /// Where both sides added one column, the result keeps the field that has values.
    fn settle_names(
        &self,
        merged: Vec<NestedFieldRef>,
        base: &[NestedFieldRef],
        sides: [&[NestedFieldRef]; 2],
        outer: &str,
    ) -> Result<Vec<NestedFieldRef>> {
        let mut result = Vec::<NestedFieldRef>::new();
        for field in merged {
            let Some(twin) = result.iter_mut().find(|other| same_name(other, &field)) else {
                result.push(field);
                continue;
            };
            let added_by = |side: Side| {
                [&*twin, &field].into_iter().find(|field| {
                    by_id(base, field.id).is_none() && by_id(sides[side.other() as usize], field.id).is_none()
                })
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
        let metadata = self.sides[side as usize];
        let settings = WriteSettings::new(metadata.properties(), metadata.current_schema());
        let is_counted = field.field_type.is_primitive()
            && settings.is_ok_and(|settings| settings.metrics(field.id) != MetricsMode::None);
        self.new_files[side as usize].iter().any(|file| match file.columns.get(&field.id) {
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
fn order(base: &[NestedFieldRef], sides: [&[NestedFieldRef]; 2]) -> Option<Vec<i32>> {
    let ids = |fields: &[NestedFieldRef]| Vec::from_iter(fields.iter().map(|field| field.id));
    let in_all = |id: &i32| [base, sides[0], sides[1]].iter().all(|fields| by_id(fields, *id).is_some());
    let [old, source, target] =
        [base, sides[0], sides[1]].map(|fields| Vec::from_iter(ids(fields).into_iter().filter(in_all)));
    let leader = if *three_way(Some(&old), &source, &target)? == target { Side::Target } else { Side::Source };
    let (mut order, others) = (ids(sides[leader as usize]), ids(sides[leader.other() as usize]));
    for (position, id) in others.iter().enumerate() {
        if !order.contains(id) {
            let next = others[position..].iter().find_map(|later| order.iter().position(|id| id == later));
            order.insert(next.unwrap_or(order.len()), *id);
        }
    }
    Some(order)
}
