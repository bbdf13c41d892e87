//! The second pass: rows become Arrow batches.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, FieldRef, Fields, SchemaRef};
use arrow::error::ArrowError;

use crate::delimited::block::{Block, Field, Heading};
use crate::error::quote;
use crate::json::value::Json;
use crate::names::{Keys, find_column};
use crate::sink::Sink;
use crate::text::trimmed;
use crate::values::convert::{Spelling, Values};
use crate::{DecimalMark, Error, FilePosition, Options, Result, json, type_name};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;
/// The most bytes that a value takes in a batch, besides its text.
const VALUE_BYTES: usize = 16;

/// Where a value is, and how large its batch has grown.
struct ValuePosition<'a> {
    file: &'a FilePosition,
    line: u64,
    column: &'a str,
    options: &'a Options,
    bytes: &'a mut usize,
}

impl ValuePosition<'_> {
    fn invalid(&self, problem: String) -> Error {
        self.file.line(self.line).column(self.column).invalid(problem)
    }
}

/// Collects the values of a column, a list's items or a struct's field.
#[derive(Clone)]
pub(crate) struct Column {
    pub(crate) field: FieldRef,
    is_valid: Vec<bool>,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Scalar(Spelling, Values),
    /// Each list's length, and all items. A map is a list of entries.
    List(Vec<usize>, Box<Column>),
    Group(Group),
}

impl Column {
    pub(crate) fn scalar(field: FieldRef, spelling: Spelling) -> Self {
        Self { content: Content::Scalar(spelling, Values::new(&field)), field, is_valid: Vec::new() }
    }

    pub(crate) fn list(field: FieldRef, item: Self) -> Self {
        Self { field, is_valid: Vec::new(), content: Content::List(Vec::new(), item.into()) }
    }

    pub(crate) fn group(field: FieldRef, group: Group) -> Self {
        Self { field, is_valid: Vec::new(), content: Content::Group(group) }
    }

    fn is_text(&self) -> bool {
        matches!(&self.content, Content::Scalar(_, values) if values.is_text())
    }

    fn push(&mut self, value: &Json, at: &mut ValuePosition<'_>) -> Result<()> {
        match value {
            Json::Null => self.push_null(at),
            Json::Array(_) | Json::Object(_) if self.is_text() => self.push_text(&value.to_string(), None, at),
            Json::Array(_) | Json::Object(_) => self.push_nested(value, at),
            Json::Literal(text) => self.push_text(text, Some(DecimalMark::Point), at),
            Json::String(text) => self.push_text(text, None, at),
        }
    }

    /// In a delimited file, nothing tells a number from text, or empty text from NULL.
    fn push_fields<'a>(&mut self, fields: impl Iterator<Item = Field<'a>>, at: &mut ValuePosition<'_>) -> Result<()> {
        for Field { line, text } in fields {
            at.line = line;
            if text.is_empty() { self.push_null(at) } else { self.push_text(text, None, at) }?;
        }
        Ok(())
    }

    /// `mark` is the text's own decimal mark, if that is not the column's.
    #[inline]
    fn push_text(&mut self, text: &str, mark: Option<DecimalMark>, at: &mut ValuePosition<'_>) -> Result<()> {
        let is_text = self.is_text();
        let text = if is_text { text } else { trimmed(text) };
        let is_null = if is_text { at.options.is_null(text) } else { at.options.is_missing(text) };
        if is_null {
            return self.push_null(at);
        }
        let Content::Scalar(mut spelling, ref mut values) = self.content else {
            return match json::reader::parse_field(at.file, at.line, text) {
                Some(nested) => self.push_nested(&nested, at),
                None => Err(self.misfit(text, "is not JSON", at)),
            };
        };
        spelling.mark = mark.unwrap_or(spelling.mark);
        values.push(text, spelling).map_err(|why| self.misfit(text, why, at))?;
        self.is_valid.push(true);
        *at.bytes += VALUE_BYTES + text.len();
        Ok(())
    }

    fn push_nested(&mut self, value: &Json, at: &mut ValuePosition<'_>) -> Result<()> {
        match (&mut self.content, value, self.field.data_type()) {
            (Content::List(lengths, item), Json::Array(items), DataType::List(_)) => {
                items.iter().try_for_each(|value| item.push(value, at))?;
                lengths.push(items.len());
            }
            (Content::List(lengths, entry), Json::Object(members), DataType::Map(..)) => {
                members.iter().try_for_each(|member| entry.push_entry(&member.key, &member.value, at))?;
                lengths.push(members.len());
            }
            (Content::Group(group), Json::Object(members), _) => {
                for member in members {
                    at.line = member.line;
                    group.push(&member.key, &member.value, at)?;
                }
                group.end(1, |column| column.push_null(at))?;
            }
            _ => return Err(self.misfit(&value.to_string(), "has another shape", at)),
        }
        self.is_valid.push(true);
        Ok(())
    }

    fn push_entry(&mut self, key: &str, value: &Json, at: &mut ValuePosition<'_>) -> Result<()> {
        if let Content::Group(group) = &mut self.content {
            for (column, value) in group.columns.iter_mut().zip([&Json::String(key.to_owned()), value]) {
                column.push(value, at)?;
            }
            group.rows += 1;
        }
        self.is_valid.push(true);
        Ok(())
    }

    fn push_null(&mut self, at: &mut ValuePosition<'_>) -> Result<()> {
        if !self.field.is_nullable() {
            return Err(at.invalid(format!("there is no value, and {} is NOT NULL", self.field.name())));
        }
        self.pad(at.bytes);
        Ok(())
    }

    /// Even a required field has a slot below a struct that is NULL.
    fn pad(&mut self, bytes: &mut usize) {
        self.is_valid.push(false);
        *bytes += VALUE_BYTES;
        match &mut self.content {
            Content::Scalar(_, values) => values.push_null(),
            Content::List(lengths, _) => lengths.push(0),
            Content::Group(group) => {
                group.columns.iter_mut().for_each(|column| column.pad(bytes));
                group.rows += 1;
            }
        }
    }

    fn misfit(&self, text: &str, why: &str, at: &ValuePosition<'_>) -> Error {
        let (quoted, kind) = (quote(text), type_name(&self.field));
        let is_word = !text.contains(char::is_numeric) && text.len() < 20;
        let remedy = if is_word { format!(". If it stands for NULL, use --null {quoted}") } else { String::new() };
        at.invalid(format!("{quoted} does not fit {kind}: it {why}{remedy}"))
    }

    fn finish(&mut self) -> Result<ArrayRef, ArrowError> {
        let nulls = Some(NullBuffer::from(std::mem::take(&mut self.is_valid))).filter(|nulls| nulls.null_count() > 0);
        Ok(match &mut self.content {
            Content::Scalar(_, values) => values.finish(nulls)?,
            Content::List(lengths, item) => {
                let (offsets, items) = (OffsetBuffer::from_lengths(std::mem::take(lengths)), item.finish()?);
                match (self.field.data_type(), items.as_struct_opt()) {
                    (DataType::Map(_, sorted), Some(entries)) => {
                        Arc::new(MapArray::try_new(item.field.clone(), offsets, entries.clone(), nulls, *sorted)?)
                    }
                    _ => Arc::new(ListArray::try_new(item.field.clone(), offsets, items, nulls)?),
                }
            }
            Content::Group(group) => Arc::new(StructArray::try_new(group.fields(), group.finish()?, nulls)?),
        })
    }
}

/// Collects rows, or the values of a struct.
#[derive(Clone)]
pub(crate) struct Group {
    keys: Keys,
    /// For each key, the column that it fills, if it is not excluded.
    targets: Vec<Option<usize>>,
    columns: Vec<Column>,
    rows: usize,
}

impl Group {
    pub(crate) fn new(keys: Keys, targets: Vec<Option<usize>>, columns: Vec<Column>) -> Self {
        Self { keys, targets, columns, rows: 0 }
    }

    pub(crate) fn fields(&self) -> Fields {
        self.columns.iter().map(|column| column.field.clone()).collect()
    }

    fn push(&mut self, key: &str, value: &Json, at: &mut ValuePosition<'_>) -> Result<()> {
        self.column_for(key, at)?.map_or(Ok(()), |column| column.push(value, at))
    }

    /// The column that a key of the open row fills, unless that is excluded.
    fn column_for(&mut self, key: &str, at: &ValuePosition<'_>) -> Result<Option<&mut Column>> {
        let target = match self.keys.find(key) {
            Some(slot) => self.targets[slot],
            None => {
                let found = find_column(key, self.columns.iter().map(|column| column.field.name().as_str()));
                self.targets.push(Some(found.ok_or_else(|| at.invalid(format!("its type has no field {key}")))?));
                self.keys.add(key);
                found
            }
        };
        let Some(column) = target.map(|target| &mut self.columns[target]) else { return Ok(None) };
        if column.is_valid.len() > self.rows {
            return Err(at.invalid(format!("the object has the key {key} twice, if case and spacing are ignored")));
        }
        Ok(Some(column))
    }

    /// Ends `rows` rows. `absent` is called for each column that those rows lack.
    fn end(&mut self, rows: usize, absent: impl FnMut(&mut Column) -> Result<()>) -> Result<()> {
        self.columns.iter_mut().filter(|column| column.is_valid.len() == self.rows).try_for_each(absent)?;
        self.rows += rows;
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<ArrayRef>, ArrowError> {
        self.rows = 0;
        self.columns.iter_mut().map(Column::finish).collect()
    }
}

/// Builds batches, and passes each one on when it is full.
pub(crate) struct Batcher<'a> {
    pub(crate) group: Group,
    pub(crate) schema: SchemaRef,
    pub(crate) options: &'a Options,
    pub(crate) receiver: &'a mut dyn FnMut(RecordBatch) -> Result<()>,
    pub(crate) bytes: usize,
}

impl Batcher<'_> {
    /// Ends the rows that start on these lines.
    fn end_rows(&mut self, file: &FilePosition, lines: &[u64]) -> Result<()> {
        self.group.end(lines.len(), |column| {
            let (field, options) = (column.field.clone(), self.options);
            lines.iter().try_for_each(|&line| {
                column.push_null(&mut ValuePosition {
                    file,
                    line,
                    column: field.name(),
                    options,
                    bytes: &mut self.bytes,
                })
            })
        })?;
        if self.group.rows >= BATCH_ROWS || self.bytes >= BATCH_BYTES { self.flush(file) } else { Ok(()) }
    }

    fn flush(&mut self, file: &FilePosition) -> Result<()> {
        if self.group.rows == 0 {
            return Ok(());
        }
        self.bytes = 0;
        let batch = self.group.finish().and_then(|arrays| RecordBatch::try_new(self.schema.clone(), arrays));
        (self.receiver)(batch.map_err(|error| file.invalid(error))?)
    }
}

impl Sink for Batcher<'_> {
    fn cell(&mut self, file: &FilePosition, line: u64, key: &str, value: &Json) -> Result<()> {
        self.group.push(
            key,
            value,
            &mut ValuePosition { file, line, column: key, options: self.options, bytes: &mut self.bytes },
        )
    }

    fn end_row(&mut self, file: &FilePosition, line: u64) -> Result<()> {
        self.end_rows(file, &[line])
    }

    /// Of several values that do not fit, the one on the earliest line is reported.
    fn block(&mut self, file: &FilePosition, headings: &[Heading], block: &Block) -> Result<()> {
        let Some(&line) = block.lines().first() else { return Ok(()) };
        let mut misfits = BTreeMap::new();
        for (position, Heading { key, .. }) in headings.iter().enumerate() {
            let at = &mut ValuePosition { file, line, column: key, options: self.options, bytes: &mut self.bytes };
            if let Some(column) = self.group.column_for(key, at)?
                && let Err(error) = column.push_fields(block.column(position), at)
            {
                misfits.entry(at.line).or_insert(error);
            }
        }
        misfits.into_values().next().map_or_else(|| self.end_rows(file, block.lines()), Err)
    }

    fn end_file(&mut self, file: &FilePosition) -> Result<()> {
        self.flush(file)
    }
}
