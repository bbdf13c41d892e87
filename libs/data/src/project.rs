//! Turns the columns of a file into the columns that the table has now, by field id.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use tarn_format::{NestedField, NestedFieldRef, PrimitiveType, Type};

use crate::leaves::fields_of;
use crate::types::{Form, entries_field};
use crate::{Error, Result};

pub(crate) fn field_id(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

/// The arrays of `wanted`, out of those that the file has for `stored`.
pub(crate) fn project(
    wanted: &[NestedFieldRef],
    stored: &Fields,
    arrays: &[ArrayRef],
    rows: usize,
) -> Result<Vec<ArrayRef>> {
    if let Some(field) = stored.iter().find(|field| field_id(field).is_none()) {
        return Err(without_id(field));
    }
    let columns =
        wanted.iter().map(|column| match stored.iter().position(|field| field_id(field) == Some(column.id)) {
            Some(position) => convert(&arrays[position], column),
            None if column.initial_default.is_some() => {
                Err(Error::Unsupported(format!("the column {} has a default, which Tarn cannot apply", column.name)))
            }
            None => Ok(new_null_array(&Form::Query.data_type(&column.field_type)?, rows)),
        });
    columns.collect()
}

pub(crate) fn without_id(field: &Field) -> Error {
    Error::Unsupported(format!("its column {} has no Iceberg field id", field.name()))
}

fn convert(array: &ArrayRef, column: &NestedField) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match (column.field_type.as_ref(), array.data_type()) {
        (Type::Struct(kind), DataType::Struct(stored)) => {
            let children = project(kind.fields(), stored, &fields_of(array.as_struct())?, array.len())?;
            Arc::new(StructArray::try_new(Form::Query.fields(kind.fields())?, children, nulls)?)
        }
        (Type::List(kind), DataType::List(_)) => {
            let list = array.as_list::<i32>();
            let items = convert(list.values(), &kind.element_field)?;
            Arc::new(ListArray::try_new(Form::Query.element(kind)?, list.offsets().clone(), items, nulls)?)
        }
        (Type::Map(kind), DataType::Map(..)) => {
            let (map, pair) = (array.as_map(), Form::Query.pair(kind)?);
            let children = vec![convert(map.keys(), &kind.key_field)?, convert(map.values(), &kind.value_field)?];
            let entries = StructArray::try_new(pair.clone(), children, None)?;
            Arc::new(MapArray::try_new(entries_field(pair), map.offsets().clone(), entries, nulls, false)?)
        }
        (Type::Primitive(PrimitiveType::Uuid), DataType::FixedSizeBinary(16)) => {
            let uuids = array.as_fixed_size_binary().iter().map(|bytes| uuid::Uuid::from_slice(bytes?).ok());
            Arc::new(uuids.map(|uuid| Some(uuid?.to_string())).collect::<StringArray>())
        }
        (kind @ Type::Primitive(_), stored) if !stored.is_nested() => {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            cast_with_options(array, &Form::Query.data_type(kind)?, &strict)?
        }
        (kind, stored) => {
            return Err(Error::Invalid(format!("its column {} is a {stored}, and should be a {kind}", column.name)));
        }
    })
}
