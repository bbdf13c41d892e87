//! Where each column of a read comes from in one file: what is stored, a constant, or the row's place.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, DictionaryArray, Int64Array};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use tarn_error::Result;
use tarn_format::{NestedFieldRef, reserved};

use crate::compact::expand;
use crate::decoder::BatchColumn;
use crate::error::from_arrow;
use crate::origins::{Origins, origin_column};
use crate::parquet_file::ParquetFile;
use crate::picker::RowPicker;
use crate::project::{Constants, project_column};

pub(crate) struct ColumnSources {
    pub(crate) file: Arc<ParquetFile>,
    columns: Vec<ColumnSource>,
    constants: Constants,
    lineage: Option<FileLineage>,
    /// The origins of the file's rows, if one of the columns asks for them.
    pub(crate) origins: Option<Arc<Origins>>,
}

/// A column that is read, and where the file has it.
struct ColumnSource {
    field: NestedFieldRef,
    /// The column's position among the file's top-level columns, if the file has it.
    root: Option<usize>,
}

/// The row lineage of format 3 that rows inherit from their file.
#[derive(Clone, Copy)]
pub(crate) struct FileLineage {
    pub(crate) first_row_id: i64,
    pub(crate) sequence_number: i64,
}

/// One batch as the file has it.
pub(crate) struct StoredBatch<'a> {
    sources: &'a ColumnSources,
    positions: Range<i64>,
    /// The columns that have been asked for, by their position in the file.
    columns: Vec<Option<BatchColumn>>,
    origin_columns: OnceLock<Vec<ArrayRef>>,
}

impl ColumnSources {
    pub(crate) fn new(
        file: Arc<ParquetFile>,
        columns: impl Iterator<Item = NestedFieldRef>,
        constants: Constants,
        lineage: Option<FileLineage>,
    ) -> Self {
        let columns = columns.map(|field| ColumnSource { root: file.root_of(field.id), field }).collect();
        Self { file, columns, constants, lineage, origins: None }
    }

    /// The positions in the file of these columns, ascending. Columns that the file lacks are left out.
    pub(crate) fn roots(&self, columns: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut roots = Vec::from_iter(columns.into_iter().filter_map(|column| self.columns[column].root));
        roots.sort_unstable();
        roots.dedup();
        roots
    }

    pub(crate) fn has_column(&self, id: i32) -> bool {
        self.columns.iter().any(|column| column.field.id == id)
    }

    pub(crate) fn batch(&self, positions: Range<i64>) -> StoredBatch<'_> {
        let columns = self.file.fields.iter().map(|_| None).collect();
        StoredBatch { sources: self, positions, columns, origin_columns: OnceLock::new() }
    }
}

impl StoredBatch<'_> {
    pub(crate) fn add(&mut self, roots: &[usize], columns: Vec<BatchColumn>) {
        roots.iter().zip(columns).for_each(|(root, column)| self.columns[*root] = Some(column));
    }

    pub(crate) fn rows(&self) -> usize {
        (self.positions.end - self.positions.start) as usize
    }

    /// The column as keys, if that is how the file has it: all rows, or those that `picker` takes.
    pub(crate) fn dictionary(
        &self,
        column: usize,
        picker: Option<&RowPicker>,
    ) -> Result<Option<DictionaryArray<Int32Type>>> {
        let ColumnSource { field, root } = &self.sources.columns[column];
        let is_text = field.field_type.as_primitive_type() == Some(&tarn_format::PrimitiveType::String);
        let stored = root.and_then(|root| self.columns[root].as_ref()).filter(|stored| {
            is_text
                && matches!(stored.data_type(), DataType::Dictionary(..))
                && !self.sources.constants.contains_key(&field.id)
        });
        let Some(stored) = stored else { return Ok(None) };
        Ok(Some(stored.rows(picker)?.as_dictionary::<Int32Type>().clone()).filter(|keys| !keys.values().is_empty()))
    }

    /// Stored values of a column, as the table has them.
    pub(crate) fn convert(&self, column: usize, values: ArrayRef) -> Result<ArrayRef> {
        let ColumnSource { field, root } = &self.sources.columns[column];
        let stored = root.map(|root| (&self.sources.file.fields[root], &values));
        project_column(field, stored, &self.sources.constants, values.len())
    }

    /// A text column as a dictionary array, which uses the file's own dictionary if it has one.
    pub(crate) fn column_as_dictionary(&self, column: usize, picker: Option<&RowPicker>) -> Result<ArrayRef> {
        if let Some(stored) = self.dictionary(column, picker)? {
            return Ok(Arc::new(stored));
        }
        let (field, rows) = (&self.sources.columns[column].field, picker.map_or(self.rows(), RowPicker::count));
        let (keys, values) = match self.sources.constants.contains_key(&field.id) {
            true => (vec![0; rows], project_column(field, None, &self.sources.constants, 1)?),
            false => (Vec::from_iter(0..rows as i32), self.column(column, picker)?),
        };
        Ok(Arc::new(DictionaryArray::<Int32Type>::try_new(keys.into(), values).map_err(from_arrow)?))
    }

    /// A column as the table has it, of all rows or of those that `picker` takes.
    pub(crate) fn column(&self, column: usize, picker: Option<&RowPicker>) -> Result<ArrayRef> {
        let ColumnSource { field, root } = &self.sources.columns[column];
        let pick = |array: ArrayRef| picker.map_or(Ok(array.clone()), |picker| picker.filter(&array));
        let positions = || pick(Arc::new(Int64Array::from_iter_values(self.positions.clone())));
        if field.id == reserved::POSITION {
            return positions();
        }
        if let Some((index, origins)) = origin_column(field.id).zip(self.sources.origins.as_ref()) {
            let range = self.positions.start.cast_unsigned()..self.positions.end.cast_unsigned();
            return pick(self.origin_columns.get_or_init(|| origins.columns(range))[index].clone());
        }
        let array = match root.and_then(|root| self.columns[root].as_ref()) {
            Some(stored) => self.convert(column, expand(stored.rows(picker)?)?)?,
            None => {
                let rows = picker.map_or(self.rows(), RowPicker::count);
                project_column(field, None, &self.sources.constants, rows)?
            }
        };
        let (Some(FileLineage { first_row_id, sequence_number }), reserved::ROW_ID | reserved::LAST_UPDATED) =
            (self.sources.lineage, field.id)
        else {
            return Ok(array);
        };
        // A row has its lineage from its file, unless it was moved there and brought its own.
        let inherited = |position| match field.id {
            reserved::ROW_ID => first_row_id.checked_add(position),
            _ => Some(sequence_number),
        };
        let positions = positions()?;
        let own = array.as_primitive::<Int64Type>().iter().zip(positions.as_primitive::<Int64Type>().values());
        Ok(Arc::new(Int64Array::from_iter(own.map(|(own, position)| own.or_else(|| inherited(*position))))))
    }
}
