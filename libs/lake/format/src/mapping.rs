//! Name mappings, which give field ids to the columns of files that have none.

use crate::{MappedField, NameMapping, NestedFieldRef, Schema, Type};

/// Adds the names of a schema's fields. A name that is mapped keeps its field, since old files depend on that.
pub fn extend_mapping(mapping: Option<&NameMapping>, schema: &Schema) -> NameMapping {
    NameMapping::new(extend(
        mapping.map_or(Vec::new(), |mapping| mapping.fields().to_vec()),
        schema.as_struct().fields(),
    ))
}

fn extend(mut mapped: Vec<MappedField>, fields: &[NestedFieldRef]) -> Vec<MappedField> {
    for field in fields {
        let is_free = mapped.iter().all(|other| !other.names().contains(&field.name));
        let old = mapped.iter().position(|other| other.field_id() == Some(field.id)).map(|at| mapped.remove(at));
        let names = old.iter().flat_map(MappedField::names).chain(is_free.then_some(&field.name)).cloned().collect();
        let inner = old.iter().flat_map(MappedField::fields).map(|inner| inner.as_ref().clone()).collect();
        mapped.push(MappedField::new(Some(field.id), names, extend(inner, &children(&field.field_type))));
    }
    mapped
}

/// All names of both mappings. Fails with a name that they give to different fields.
pub fn unite_mappings(first: &NameMapping, second: &NameMapping) -> Result<NameMapping, String> {
    unite(first.fields().to_vec(), second.fields().to_vec()).map(NameMapping::new)
}

fn unite(mut united: Vec<MappedField>, more: Vec<MappedField>) -> Result<Vec<MappedField>, String> {
    let inner = |field: &MappedField| Vec::from_iter(field.fields().iter().map(|inner| inner.as_ref().clone()));
    for field in more {
        let others = united.iter().filter(|other| other.field_id() != field.field_id());
        if let Some(name) = others.flat_map(MappedField::names).find(|name| field.names().contains(name)) {
            return Err(name.clone());
        }
        match united.iter_mut().find(|known| known.field_id() == field.field_id()) {
            Some(known) => {
                let names =
                    known.names().iter().chain(field.names().iter().filter(|name| !known.names().contains(name)));
                *known =
                    MappedField::new(field.field_id(), names.cloned().collect(), unite(inner(known), inner(&field))?);
            }
            None => united.push(field),
        }
    }
    Ok(united)
}

/// The fields directly inside a type.
pub fn children(kind: &Type) -> Vec<NestedFieldRef> {
    match kind {
        Type::Struct(inner) => inner.fields().to_vec(),
        Type::List(list) => vec![list.element_field.clone()],
        Type::Map(map) => vec![map.key_field.clone(), map.value_field.clone()],
        Type::Primitive(_) | Type::Variant(_) => Vec::new(),
    }
}
