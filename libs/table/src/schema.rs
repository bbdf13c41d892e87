//! Checks and changes of a table's columns. Names match in any letter case.

use std::collections::HashSet;
use std::sync::Arc;

use tarn_format::{ListType, MapType, NestedField, NestedFieldRef, Schema, StructType, Type};

use crate::error::model;
use crate::{Error, Result};

/// A column to add.
#[derive(Clone, Debug)]
pub struct NewColumn {
    /// The struct that gets it; empty for the table itself.
    pub parent: Vec<String>,
    /// The column. Its field ids are replaced.
    pub field: NestedField,
    /// Where it goes among its siblings.
    pub position: Position,
}

/// A place among the fields of a struct.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    /// Before all others.
    First,
    /// Right after this one.
    After(String),
    /// After all others.
    Last,
}

/// How many field ids a field takes, with those nested in it.
pub fn count_fields(field: &NestedField) -> u32 {
    1 + children(&field.field_type).iter().map(|child| count_fields(child)).sum::<u32>()
}

/// Returns `schema` with new columns, whose field ids start at `next_id`.
pub fn add_columns(schema: &Schema, columns: &[NewColumn], mut next_id: i32) -> Result<Schema> {
    let mut root = Type::Struct(schema.as_struct().clone());
    for column in columns {
        if column.field.required {
            let name = &column.field.name;
            return Err(Error::Invalid(format!("cannot add {name} as NOT NULL: existing rows have no value for it")));
        }
        let field = renumber(&[Arc::new(column.field.clone())], &mut next_id);
        root = insert(&root, &column.parent, &field, &column.position)?;
    }
    let fields = children(&root);
    check_fields(&fields)?;
    Schema::builder()
        .with_fields(fields)
        .with_identifier_field_ids(schema.identifier_field_ids())
        .build()
        .map_err(model)
}

fn insert(into: &Type, parent: &[String], new: &[NestedFieldRef], position: &Position) -> Result<Type> {
    let mut fields = children(into);
    if let Some((name, rest)) = parent.split_first() {
        let index = find(&fields, name)?;
        if matches!(into, Type::Map(_)) && index == 0 {
            return Err(Error::Invalid("cannot add a column to the key of a map".to_owned()));
        }
        let changed = insert(&fields[index].field_type, rest, new, position)?;
        *Arc::make_mut(&mut fields[index]).field_type = changed;
    } else if into.is_struct() {
        let index = match position {
            Position::First => 0,
            Position::After(sibling) => find(&fields, sibling)? + 1,
            Position::Last => fields.len(),
        };
        fields.splice(index..index, new.iter().cloned());
    } else {
        return Err(Error::Invalid(format!("cannot add a column to a {into}; only a struct has columns")));
    }
    Ok(with_children(into, fields))
}

/// The field at a path of names, through structs only.
pub(crate) fn find_path<'a>(mut fields: &'a [NestedFieldRef], path: &[String]) -> Result<Vec<&'a NestedField>> {
    let mut found = Vec::new();
    for name in path {
        let field = fields[find(fields, name)?].as_ref();
        found.push(field);
        fields = match field.field_type.as_ref() {
            Type::Struct(inner) => inner.fields(),
            _ => &[],
        };
    }
    Ok(found)
}

fn find(fields: &[NestedFieldRef], name: &str) -> Result<usize> {
    let position = fields.iter().position(|field| field.name.to_lowercase() == name.to_lowercase());
    position.ok_or_else(|| Error::Invalid(format!("there is no column {name}")))
}

/// Gives fresh ids in Iceberg's order: a struct's own fields first, and then what is inside them.
pub(crate) fn renumber(fields: &[NestedFieldRef], next_id: &mut i32) -> Vec<NestedFieldRef> {
    let first = *next_id;
    *next_id += fields.len() as i32;
    let renumbered = fields.iter().zip(first..).map(|(field, id)| {
        let inner = renumber(&children(&field.field_type), next_id);
        Arc::new(NestedField { id, field_type: Box::new(with_children(&field.field_type, inner)), ..(**field).clone() })
    });
    renumbered.collect()
}

/// Refuses what Parquet cannot store or SQL could not name.
pub(crate) fn check_fields(fields: &[NestedFieldRef]) -> Result<()> {
    if fields.is_empty() {
        return Err(Error::Invalid("a table or struct needs at least one column".to_owned()));
    }
    let mut seen = HashSet::new();
    for field in fields {
        if field.name.is_empty() {
            return Err(Error::Invalid("a column's name cannot be empty".to_owned()));
        }
        if !seen.insert(field.name.to_lowercase()) {
            return Err(Error::Invalid(format!("there is more than one column {}", field.name)));
        }
        match field.field_type.as_ref() {
            Type::Primitive(_) => {}
            Type::Variant(_) => return Err(Error::Unsupported(format!("the column {} is a variant", field.name))),
            nested => check_fields(&children(nested))?,
        }
    }
    Ok(())
}

fn children(kind: &Type) -> Vec<NestedFieldRef> {
    match kind {
        Type::Struct(inner) => inner.fields().to_vec(),
        Type::List(list) => vec![list.element_field.clone()],
        Type::Map(map) => vec![map.key_field.clone(), map.value_field.clone()],
        Type::Primitive(_) | Type::Variant(_) => Vec::new(),
    }
}

fn with_children(kind: &Type, fields: Vec<NestedFieldRef>) -> Type {
    match (kind, fields.as_slice()) {
        (Type::Struct(_), _) => Type::Struct(StructType::new(fields)),
        (Type::List(_), [element]) => Type::List(ListType::new(element.clone())),
        (Type::Map(_), [key, value]) => Type::Map(MapType::new(key.clone(), value.clone())),
        _ => kind.clone(),
    }
}
