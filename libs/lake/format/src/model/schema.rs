//! The columns of a table or view, with an index of all fields at any depth.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use tarn_error::{Error, Result};

use super::json::or_default;
use super::{FormatVersion, NestedFieldRef, OtherFields, PrimitiveType, StructType, Type, children};

/// One version of the columns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "SchemaJson")]
pub struct Schema {
    schema_id: i32,
    columns: StructType,
    identifiers: BTreeSet<i32>,
    other: OtherFields,
    index: BTreeMap<i32, IndexedField>,
}

/// A schema that versions of a table share.
pub type SchemaRef = Arc<Schema>;

#[derive(Clone, Debug, PartialEq, Eq)]
struct IndexedField {
    field: NestedFieldRef,
    /// The field's name after those of the fields around it, as in `points.element.x`.
    full_name: String,
    place: Nesting,
}

/// What a field is nested in. If several variants apply, the later one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Nesting {
    RequiredStructs,
    OptionalStruct,
    ListOrMap,
}

impl Schema {
    /// A schema with the id 0 and no identifier fields. Fails if two fields have the same id or full name, or if JSON
    /// cannot hold a default.
    pub fn new(columns: Vec<NestedFieldRef>) -> Result<Self> {
        let mut schema = Self::default();
        schema.add_to_index(&columns, "", Nesting::RequiredStructs)?;
        let mut names = HashSet::new();
        if let Some(IndexedField { full_name, .. }) = schema.index.values().find(|own| !names.insert(&own.full_name)) {
            return Err(Error::invalid(format!("there is more than one column {full_name}")));
        }
        Ok(Self { columns: StructType::new(columns), ..schema })
    }

    fn add_to_index(&mut self, fields: &[NestedFieldRef], prefix: &str, place: Nesting) -> Result<()> {
        for field in fields {
            let full_name = format!("{prefix}{}", field.name);
            let mut defaults = field.initial_default.iter().chain(&field.write_default);
            if defaults.any(|default| default.to_json(&field.field_type).is_none()) {
                return Err(Error::invalid(format!(
                    "Iceberg cannot store the default of {full_name}: a number must be finite, and a date in range"
                )));
            }
            let inside = match *field.field_type {
                Type::Struct(_) if field.required => Nesting::RequiredStructs,
                Type::Struct(_) => Nesting::OptionalStruct,
                _ => Nesting::ListOrMap,
            };
            self.add_to_index(&children(&field.field_type), &format!("{full_name}."), place.max(inside))?;
            if let Some(other) = self.index.insert(field.id, IndexedField { field: field.clone(), full_name, place }) {
                let (id, first, second) = (field.id, other.full_name, &field.name);
                return Err(Error::invalid(format!("{first} and {prefix}{second} both have the field id {id}")));
            }
        }
        Ok(())
    }

    /// Returns the schema with exactly these identifier fields.
    pub fn with_identifiers(self, ids: impl IntoIterator<Item = i32>) -> Result<Self> {
        let identifiers = BTreeSet::from_iter(ids);
        for id in &identifiers {
            let Some(IndexedField { field, full_name, place }) = self.index.get(id) else {
                return Err(Error::invalid(format!("the identifier field {id} is not in the schema")));
            };
            let problem = match (field.field_type.as_primitive_type(), place) {
                (None, _) => format!("it is a {}", field.field_type),
                (Some(kind @ (PrimitiveType::Float | PrimitiveType::Double)), _) => format!("it is a {kind}"),
                (_, Nesting::ListOrMap) => "it lies in a list or map".to_owned(),
                (_, Nesting::OptionalStruct) => "it lies in a struct that may be NULL".to_owned(),
                _ if !field.required => "it may be NULL".to_owned(),
                _ => continue,
            };
            return Err(Error::invalid(format!("{full_name} cannot be an identifier field: {problem}")));
        }
        Ok(Self { identifiers, ..self })
    }

    #[must_use]
    pub(super) fn with_id(self, schema_id: i32) -> Self {
        Self { schema_id, ..self }
    }

    /// The schema's id among the schemas of its table or view.
    pub fn schema_id(&self) -> i32 {
        self.schema_id
    }

    /// The top-level columns.
    pub fn as_struct(&self) -> &StructType {
        &self.columns
    }

    /// The ids of the fields that identify a row, ascending.
    pub fn identifier_field_ids(&self) -> impl ExactSizeIterator<Item = i32> + '_ {
        self.identifiers.iter().copied()
    }

    /// Whether the two have the same columns and identifier fields, whatever their ids.
    pub fn has_columns_of(&self, other: &Self) -> bool {
        self.columns == other.columns && self.identifiers == other.identifiers
    }

    /// All fields at any depth, in the order of their ids.
    pub fn all_fields(&self) -> impl ExactSizeIterator<Item = &NestedFieldRef> {
        self.index.values().map(|own| &own.field)
    }

    /// The highest field id, or 0 if there are no columns.
    pub fn highest_field_id(&self) -> i32 {
        self.index.last_key_value().map_or(0, |(id, _)| *id)
    }

    /// A field at any depth.
    pub fn field_by_id(&self, id: i32) -> Option<&NestedFieldRef> {
        self.index.get(&id).map(|own| &own.field)
    }

    /// A field's full name, such as `address.city`.
    pub fn name_by_field_id(&self, id: i32) -> Option<&str> {
        self.index.get(&id).map(|own| own.full_name.as_str())
    }

    /// The field with this full name.
    pub fn field_by_name(&self, name: &str) -> Option<&NestedFieldRef> {
        self.index.values().find(|own| own.full_name == name).map(|own| &own.field)
    }

    /// The field with this full name, in any letter case.
    pub fn field_by_name_case_insensitive(&self, name: &str) -> Option<&NestedFieldRef> {
        let name = name.to_lowercase();
        self.index.values().find(|own| own.full_name.to_lowercase() == name).map(|own| &own.field)
    }

    /// The type of a field that rows are to be partitioned or ordered by.
    pub(super) fn source_type(&self, id: i32) -> Result<&PrimitiveType> {
        let IndexedField { field, full_name, place } = self
            .index
            .get(&id)
            .ok_or_else(|| Error::invalid(format!("the table has no column with the field id {id}")))?;
        match field.field_type.as_primitive_type() {
            _ if *place == Nesting::ListOrMap => Err(Error::invalid(format!("{full_name} lies in a list or map"))),
            Some(kind) => Ok(kind),
            None => Err(Error::invalid(format!("{full_name} is a {}", field.field_type))),
        }
    }

    /// Refuses the types and defaults that a table of this format cannot hold.
    pub fn check_fits_format(&self, version: FormatVersion) -> Result<()> {
        use PrimitiveType::{TimestampNs, TimestamptzNs};
        for IndexedField { field, full_name, .. } in self.index.values() {
            let feature = match *field.field_type {
                _ if version >= FormatVersion::V3 => continue,
                Type::Primitive(TimestampNs | TimestamptzNs) | Type::Unsupported(_) => {
                    format!("is a {}", field.field_type)
                }
                _ if field.initial_default.is_some() => "has a default for existing rows".to_owned(),
                _ => continue,
            };
            return Err(Error::invalid(format!(
                "the column {full_name} {feature}, which needs 'format-version' = '3', and the table has format {version}"
            )));
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct SchemaJson {
    #[serde(rename = "type", default)]
    kind: StructTag,
    #[serde(default, deserialize_with = "or_default")]
    schema_id: i32,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "BTreeSet::is_empty")]
    identifier_field_ids: BTreeSet<i32>,
    fields: Vec<NestedFieldRef>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum StructTag {
    #[default]
    Struct,
}

impl TryFrom<SchemaJson> for Schema {
    type Error = Error;

    fn try_from(SchemaJson { schema_id, identifier_field_ids, fields, other, .. }: SchemaJson) -> Result<Self> {
        Ok(Self { schema_id, other, ..Self::new(fields)?.with_identifiers(identifier_field_ids)? })
    }
}

impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let own = SchemaJson {
            kind: StructTag::Struct,
            schema_id: self.schema_id,
            identifier_field_ids: self.identifiers.clone(),
            fields: self.columns.fields().to_vec(),
            other: self.other.clone(),
        };
        own.serialize(json)
    }
}
