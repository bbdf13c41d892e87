//! Reads a data file, or part of one.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::file::metadata::ParquetMetaData;
use tarn_format::{DataFile, Filter, NestedFieldRef, PrimitiveType, SchemaRef};
use tarn_store::Storage;

use crate::file_writer::row_group_start;
use crate::footer::FileBytes;
use crate::project::{field_id, project, without_id};
use crate::statistics::{leaf_positions, span};
use crate::{Error, Result, arrow_schema};

/// What a scan wants from each of its files.
pub struct FileRead {
    storage: Storage,
    schema: SchemaRef,
    columns: Vec<NestedFieldRef>,
    filter: Filter,
    output: arrow::datatypes::SchemaRef,
}

/// A file whose footer has been read.
pub struct OpenFile {
    /// The row groups that will be read.
    pub row_groups_read: usize,
    /// The row groups that the filter ruled out.
    pub row_groups_skipped: usize,
    /// The rows. Some may not match the filter.
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

impl FileRead {
    /// Prepares to read `columns` of a table with `schema`, where rows may match `filter`.
    pub fn new(storage: Storage, schema: SchemaRef, columns: Vec<NestedFieldRef>, filter: Filter) -> Result<Self> {
        Ok(Self { output: Arc::new(arrow_schema(&columns)?), storage, schema, columns, filter })
    }

    /// The schema of the batches.
    pub fn output(&self) -> &arrow::datatypes::SchemaRef {
        &self.output
    }

    /// Opens the row groups of `file` that start within `bytes`.
    pub async fn open(self: Arc<Self>, file: &DataFile, bytes: Range<i64>, batch_rows: usize) -> Result<OpenFile> {
        let path = file.path.clone();
        let name_file = move |error| match error {
            Error::Invalid(cause) => tarn_store::Error::damaged(&path, cause).into(),
            Error::Unsupported(cause) => Error::Unsupported(format!("cannot read {path}: {cause}")),
            store => store,
        };
        let open = self.open_unnamed(file, bytes, batch_rows).await.map_err(&name_file)?;
        Ok(OpenFile { batches: open.batches.map_err(name_file).boxed(), ..open })
    }

    async fn open_unnamed(self: Arc<Self>, file: &DataFile, bytes: Range<i64>, batch_rows: usize) -> Result<OpenFile> {
        let source = FileBytes::open(self.storage.clone(), file.path.parse()?).await?;
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder = ParquetRecordBatchStreamBuilder::new_with_options(source, options).await?;
        let footer = builder.metadata().clone();
        let rows = footer.file_metadata().num_rows();
        if rows != file.record_count {
            return Err(Error::Invalid(format!("it has {rows} rows, and its manifest says {}", file.record_count)));
        }
        let mut roots = Vec::new();
        for (position, field) in builder.schema().fields().iter().enumerate() {
            let id = field_id(field).ok_or_else(|| without_id(field))?;
            roots.extend(self.columns.iter().any(|column| column.id == id).then_some(position));
        }
        let mask = ProjectionMask::roots(builder.parquet_schema(), roots);
        let (read, skipped) = self.choose_row_groups(file, &footer, &bytes);
        let (row_groups_read, row_groups_skipped) = (read.len(), skipped.len());
        let stored = builder.with_projection(mask).with_row_groups(read).with_batch_size(batch_rows).build()?;
        let batches = stored.map(move |batch| {
            let batch = batch?;
            let columns = project(&self.columns, batch.schema_ref().fields(), batch.columns(), batch.num_rows())?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(self.output.clone(), columns, &options)?)
        });
        Ok(OpenFile { row_groups_read, row_groups_skipped, batches: batches.boxed() })
    }

    /// Splits the row groups that start within `bytes` into those that may match and the rest.
    fn choose_row_groups(
        &self,
        file: &DataFile,
        footer: &ParquetMetaData,
        bytes: &Range<i64>,
    ) -> (Vec<usize>, Vec<usize>) {
        let positions = leaf_positions(footer.file_metadata().schema_descr());
        let own =
            (0..footer.num_row_groups()).filter(|&group| bytes.contains(&row_group_start(footer.row_group(group))));
        own.partition(|&group| {
            self.filter.may_match(&|id| {
                let kind = self.schema.field_by_id(id)?.field_type.as_primitive_type()?;
                let nans = file.columns.get(&id).and_then(|metrics| metrics.nan_count);
                let nan = matches!(kind, PrimitiveType::Float | PrimitiveType::Double) && nans != Some(0);
                Some(span(footer.row_group(group).columns().get(*positions.get(&id)?)?, kind, nan))
            })
        })
    }
}
