//! Reads Parquet files, which keep their names and types.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use tarn_parquet::OutsideFile;

use crate::error::quote;
use crate::names::Keys;
use crate::plan::{ColumnUse, column_uses};
use crate::types::name_of;
use crate::values::convert::{Spelling, Values};
use crate::{DateOrder, DecimalMark, FilePosition, Input, Options, Progress, Result, parse_type, type_name};

/// Maps the columns of the Parquet files to those of the schema.
pub(crate) struct Columnar {
    keys: Keys,
    /// For each field of the schema, its key.
    slots: Vec<usize>,
    pub(crate) fields: Vec<FieldRef>,
    pub(crate) rows: u64,
    pub(crate) notes: Vec<String>,
}

impl Columnar {
    pub(crate) fn plan(inputs: &[Input], table: Option<&Schema>, options: &Options) -> Result<Self> {
        let (mut keys, mut origins, mut own, mut rows) = (Keys::default(), Vec::new(), Vec::<FieldRef>::new(), 0);
        let (mut mismatches, mut with_nanoseconds) = (HashMap::new(), HashSet::new());
        for input in inputs {
            let reader = open(input)?;
            rows += reader.rows();
            let mut taken = Vec::new();
            for field in reader.schema().fields() {
                let place = input.place.column(field.name());
                let slot = keys.find(field.name()).unwrap_or_else(|| {
                    origins.push(place.clone());
                    own.push(field.clone());
                    keys.add(field.name())
                });
                let (first, here) = (type_name(&own[slot]), type_name(field));
                if taken.contains(&slot) {
                    return Err(place.invalid("another column has this name, if case and spacing are ignored"));
                } else if own[slot].data_type().is_null() {
                    own[slot] = field.clone();
                } else if first != here && !field.data_type().is_null() {
                    let remedy = if table.is_some() { "import the files one by one" } else { "choose with --type" };
                    let problem = format!("it is {here}, and {first} in {}; {remedy}", origins[slot]);
                    mismatches.entry(slot).or_insert_with(|| place.ambiguous(problem));
                } else if first == here && own[slot].data_type() != field.data_type() {
                    own[slot] = with_leaves(&own[slot], as_stored);
                }
                if matches!(field.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _)) {
                    with_nanoseconds.insert(slot);
                }
                taken.push(slot);
            }
        }
        let (mut slots, mut fields, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for (slot, column_use) in column_uses(&keys, &origins, &[], table, options)?.into_iter().enumerate() {
            let field = match column_use {
                ColumnUse::Excluded => continue,
                // The server matches the fields of structs by name, which a cast does not.
                ColumnUse::Given(field) if !is_left_to_server(own[slot].data_type(), field.data_type()) => field,
                _ if let Some(mismatch) = mismatches.remove(&slot) => return Err(mismatch),
                ColumnUse::Given(field) => {
                    own[slot].as_ref().clone().with_name(field.name()).with_nullable(true).into()
                }
                ColumnUse::Inferred(_) => {
                    with_leaves(&own[slot], null_as_text).as_ref().clone().with_nullable(true).into()
                }
            };
            if with_nanoseconds.contains(&slot) {
                notes.push(format!("{}: nanoseconds are cut to microseconds", field.name()));
            }
            slots.push(slot);
            fields.push(field);
        }
        Ok(Self { keys, slots, fields, rows, notes })
    }

    pub(crate) fn read(
        &self,
        input: &Input,
        schema: &SchemaRef,
        progress: &Progress,
        receiver: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let (reader, mut keys) = (open(input)?, self.keys.clone());
        let total = reader.rows().max(1);
        let slots: Vec<_> = reader.schema().fields().iter().map(|field| keys.find(field.name())).collect();
        let mut before = 0;
        let mut take = |batch: RecordBatch| {
            let column = |(slot, field): (&usize, &FieldRef)| {
                let array = match slots.iter().position(|own| *own == Some(*slot)) {
                    Some(index) => batch.column(index).clone(),
                    None => new_null_array(field.data_type(), batch.num_rows()),
                };
                convert(array, field, &input.place.column(field.name()), before)
            };
            let arrays = self.slots.iter().zip(&self.fields).map(column).collect::<Result<_>>()?;
            receiver(RecordBatch::try_new(schema.clone(), arrays).map_err(|error| input.place.invalid(error))?)?;
            before += batch.num_rows();
            progress.add((u128::from(input.size()) * batch.num_rows() as u128 / u128::from(total)) as u64);
            Ok(())
        };
        let mut taken = Ok(());
        let read = reader.read(|batch| {
            taken = take(batch);
            taken.is_ok()
        });
        read.map_err(|error| unreadable(input, error)).and(taken)
    }
}

fn is_left_to_server(from: &DataType, to: &DataType) -> bool {
    from.is_nested() || to.is_nested() || matches!(from, DataType::FixedSizeBinary(_))
}

fn open(input: &Input) -> Result<OutsideFile> {
    OutsideFile::open(input.file()?).map_err(|error| unreadable(input, error))
}

fn unreadable(input: &Input, cause: impl std::fmt::Display) -> crate::Error {
    input.place.invalid(format!("cannot read it as Parquet: {cause}"))
}

/// A column or an item that never has a value has no type in the file, and a table needs one.
fn null_as_text(kind: &DataType) -> DataType {
    if kind.is_null() { DataType::Utf8 } else { kind.clone() }
}

/// The type that holds the values of all types which make the same column.
fn as_stored(kind: &DataType) -> DataType {
    parse_type(&name_of(kind)).unwrap_or_else(|| kind.clone())
}

fn with_leaves(field: &FieldRef, leaf: fn(&DataType) -> DataType) -> FieldRef {
    let inner = |field| with_leaves(field, leaf);
    let kind = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::List(item) => DataType::List(inner(item)),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        other => leaf(other),
    };
    field.as_ref().clone().with_data_type(kind).into()
}

/// A cast that loses a value is an error. `before` counts the rows of earlier batches.
fn convert(array: ArrayRef, field: &Field, place: &FilePosition, before: usize) -> Result<ArrayRef> {
    let (to, kind) = (field.data_type(), type_name(field));
    let failed = |error| place.invalid(format!("cannot convert it to {kind}: {error}"));
    let from = array.data_type();
    let converted = match () {
        _ if from == to => Arc::clone(&array),
        _ if from.is_string() && to.is_primitive() => {
            cast(&array, &DataType::Utf8).and_then(|texts| parse(&texts, field)).map_err(failed)?
        }
        _ => cast(&array, to).map_err(failed)?,
    };
    let is_lossy = match (from, to) {
        (DataType::Timestamp(..), DataType::Timestamp(..)) | (DataType::Time64(_), DataType::Time64(_)) => false,
        _ => from != to && from.is_primitive() && !to.is_floating() && *to != DataType::Utf8,
    };
    let misfit = if is_lossy {
        let differs = cast(&converted, from).and_then(|back| distinct(&array, &back)).map_err(failed)?;
        differs.values().set_indices().next()
    } else if converted.logical_null_count() > array.logical_null_count() {
        let nulls = array.logical_nulls();
        (0..array.len()).find(|row| converted.is_null(*row) && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)))
    } else {
        None
    };
    if let Some(row) = misfit {
        let value = quote(&array_value_to_string(&array, row).map_err(failed)?);
        return Err(place.invalid(format!("{value} in row {} does not fit {kind}", before + row + 1)));
    }
    match (0..converted.len()).take_while(|_| !field.is_nullable()).find(|row| converted.is_null(*row)) {
        Some(row) => Err(place.invalid(format!("row {} has no value, and the column is NOT NULL", before + row + 1))),
        None => Ok(converted),
    }
}

/// Unlike a cast, this rounds nothing. What does not fit becomes NULL.
fn parse(texts: &ArrayRef, field: &Field) -> Result<ArrayRef, ArrowError> {
    let (mut values, spelling) = (Values::new(field), Spelling { mark: DecimalMark::Point, order: DateOrder::Ymd });
    let fits = |text: Option<&str>| {
        let fits = text.is_some_and(|text| values.push(text.trim(), spelling).is_ok());
        if !fits {
            values.push_null();
        }
        fits
    };
    let nulls = texts.as_string::<i32>().iter().map(fits).collect();
    values.finish(Some(nulls))
}
