//! The values that a client binds, and the SQL that stands for each exactly.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Int64Type, IntervalMonthDayNanoType, IntervalUnit, Schema, TimeUnit};
use arrow::util::display::array_value_to_string;
use tarn_error::ErrorKind;
use tarn_parquet::Zone;
use tarn_parser::{Fragment, Statement, Template, Value};

use crate::{Error, Result};

/// Rows of values for a statement's parameters. Columns are matched by position.
#[derive(Clone, Debug)]
pub struct Parameters {
    /// `None` suits any statement.
    width: Option<usize>,
    pub(crate) batches: Vec<RecordBatch>,
}

impl Default for Parameters {
    fn default() -> Self {
        Self::new(&Schema::empty(), Vec::new())
    }
}

impl Parameters {
    /// Takes batches that have this schema. With no columns, nothing is bound.
    pub fn new(schema: &Schema, batches: Vec<RecordBatch>) -> Self {
        Self { width: Some(schema.fields().len()), batches }
    }

    /// An empty batch. A statement that has no parameters still runs once.
    pub fn no_rows() -> Self {
        Self { width: None, batches: Vec::new() }
    }

    /// Whether the statement is to run any number of times but once.
    pub(crate) fn is_batch_for(&self, template: &Template) -> Result<bool> {
        template.check_width(self.width.unwrap_or(template.parameters()))?;
        Ok(template.parameters() > 0 && self.batches.iter().map(RecordBatch::num_rows).sum::<usize>() != 1)
    }

    /// The statement with the only row of values.
    pub(crate) fn bind_once(&self, template: &Template, zone: &Zone) -> Result<Statement> {
        if self.is_batch_for(template)? {
            return Err(Error::invalid(
                "this statement takes exactly one row of parameters; only a change to a table takes a batch",
            ));
        }
        match self.batches.iter().find(|batch| batch.num_rows() > 0) {
            Some(batch) => bind_row(template, batch, 0, zone),
            None => Ok(template.bind(&[])?),
        }
    }
}

pub(crate) fn bind_row(template: &Template, batch: &RecordBatch, row: usize, zone: &Zone) -> Result<Statement> {
    let values = batch.schema_ref().fields().iter().enumerate().map(|(position, field)| {
        value_at(field, batch.column(position), row, zone)
            .map_err(|error| error.context(format_args!("parameter {}", position + 1)))
    });
    Ok(template.bind(&values.collect::<Result<Vec<_>>>()?)?)
}

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid") && *field.data_type() == DataType::FixedSizeBinary(16)
}

/// Queries see a UUID as text, which its bytes would never equal.
fn value_at(field: &Field, column: &ArrayRef, row: usize, zone: &Zone) -> Result<Value> {
    let Some(uuids) = column.as_fixed_size_binary_opt().filter(|_| is_uuid(field)) else {
        return value(&column.slice(row, 1), zone);
    };
    let uuid = uuid::Uuid::from_slice(uuids.value(row)).ok().filter(|_| uuids.is_valid(row));
    value(&(Arc::new(StringArray::from(vec![uuid.map(|uuid| uuid.to_string())])) as ArrayRef), zone)
}

/// `cell` has one row.
pub(crate) fn value(cell: &ArrayRef, zone: &Zone) -> Result<Value> {
    use DataType as D;
    let convert = |target: DataType| value(&cast(cell, &target)?, zone);
    let kind = &zone.label(cell.data_type());
    match kind {
        D::Union(..) => return value(&cell.as_union().value(0), zone),
        D::Dictionary(_, values) => return convert(values.as_ref().clone()),
        D::RunEndEncoded(_, values) => return convert(values.data_type().clone()),
        D::LargeUtf8 | D::Utf8View => return convert(D::Utf8),
        D::LargeBinary | D::BinaryView | D::FixedSizeBinary(_) => return convert(D::Binary),
        D::Float16 => return convert(D::Float32),
        D::Date64 => return convert(D::Date32),
        D::Time32(_) => return convert(D::Time64(TimeUnit::Microsecond)),
        D::Timestamp(TimeUnit::Second | TimeUnit::Millisecond, label) => {
            return convert(D::Timestamp(TimeUnit::Microsecond, label.clone()));
        }
        D::Interval(IntervalUnit::YearMonth | IntervalUnit::DayTime) => {
            return convert(D::Interval(IntervalUnit::MonthDayNano));
        }
        _ => {}
    }
    let sql = Fragment::default;
    if cell.logical_null_count() > 0 {
        let is_untyped = kind.is_null() || kind.is_nested();
        let expression = if is_untyped { sql().sql("NULL") } else { typed(sql().sql("NULL"), kind) };
        return Ok(Value { expression, text: None });
    }
    let text = array_value_to_string(cell, 0)?;
    let expression = match kind {
        D::Boolean => sql().sql(if cell.as_boolean().value(0) { "true" } else { "false" }),
        D::Utf8 => sql().string(&text),
        D::Binary => sql().hex(&text),
        kind if kind.is_integer() || (kind.is_decimal() && text.contains('.')) => sql().numeral(&text),
        D::Float32 => sql().sql("CAST(").string(&text).sql("AS FLOAT)"),
        D::Float64 => sql().sql("CAST(").string(&text).sql("AS DOUBLE)"),
        kind if kind.is_decimal() => sql().sql("CAST(").string(&text).sql("AS DECIMAL(38, 0))"),
        D::Date32 | D::Time64(_) | D::Timestamp(..) | D::Duration(_) => {
            let ticks = cast(cell, &D::Int64)?.as_primitive::<Int64Type>().value(0);
            typed(sql().numeral(&ticks.to_string()), kind)
        }
        D::Interval(_) => {
            let span = cell.as_primitive::<IntervalMonthDayNanoType>().value(0);
            let text = format!("{} months {} days {} nanoseconds", span.months, span.days, span.nanoseconds);
            sql().sql("(INTERVAL").string(&text).sql(")")
        }
        _ => nested(cell, zone)?,
    };
    Ok(Value { expression, text: Some(text) })
}

fn nested(cell: &ArrayRef, zone: &Zone) -> Result<Fragment> {
    use DataType as D;
    let item = |field: &Field, items: &ArrayRef, row| Ok::<_, Error>(value_at(field, items, row, zone)?.expression);
    let mut arguments = Vec::new();
    let function = match cell.data_type() {
        D::List(field)
        | D::LargeList(field)
        | D::ListView(field)
        | D::LargeListView(field)
        | D::FixedSizeList(field, _) => {
            let items = cast(cell, &D::List(field.clone()))?.as_list::<i32>().value(0);
            for row in 0..items.len() {
                arguments.push(item(field, &items, row)?);
            }
            "array("
        }
        D::Struct(fields) => {
            for (field, column) in fields.iter().zip(cell.as_struct().columns()) {
                arguments.extend([Fragment::default().string(field.name()), item(field, column, 0)?]);
            }
            "named_struct("
        }
        D::Map(..) => {
            let entries = cell.as_map().value(0);
            for row in 0..entries.len() {
                for (field, column) in entries.fields().iter().zip(entries.columns()) {
                    arguments.push(item(field, column, row)?);
                }
            }
            "map("
        }
        other => return Err(Error::new(ErrorKind::Unsupported, format!("a value of type {other} cannot be bound"))),
    };
    let call = arguments.iter().enumerate().fold(Fragment::default().sql(function), |call, (position, argument)| {
        call.sql(if position == 0 { "" } else { "," }).then(argument)
    });
    Ok(call.sql(")"))
}

/// Unlike `CAST`, this takes a number for a count of the type's own unit, whatever the time zone.
fn typed(value: Fragment, kind: &DataType) -> Fragment {
    Fragment::default().sql("arrow_cast(").then(&value).sql(",").string(&kind.to_string()).sql(")")
}

fn cast(cell: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(cell, target, &CastOptions { safe: false, ..CastOptions::default() })?)
}
