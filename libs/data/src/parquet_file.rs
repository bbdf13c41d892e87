//! Reads columns of one Parquet file by field id. Data files and delete files both come through here.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::basic::Type as Physical;
use parquet::file::metadata::ParquetMetaData;
use tarn_format::{DataFile, NameMapping, NestedFieldRef};
use tarn_store::Storage;

use crate::footer::FileBytes;
use crate::project::{Constants, StoredField, project};
use crate::{Error, Result};

/// The arrays of the wanted columns, and how many rows they have.
pub(crate) type Columns = (Vec<ArrayRef>, usize);

pub(crate) struct ParquetFile {
    path: String,
    source: FileBytes,
    metadata: ArrowReaderMetadata,
    pub(crate) fields: Vec<StoredField>,
}

/// Says which file an error is about.
pub(crate) fn in_file(path: &str, error: Error) -> Error {
    match error {
        Error::Invalid(cause) => tarn_store::Error::damaged(path, cause).into(),
        Error::Unsupported(cause) => Error::Unsupported(format!("cannot read {path}: {cause}")),
        store => store,
    }
}

impl ParquetFile {
    pub(crate) async fn open(storage: &Storage, file: &DataFile, mapping: Option<&NameMapping>) -> Result<Self> {
        let parquet =
            Self::open_path(storage, &file.path, mapping).await.map_err(|error| in_file(&file.path, error))?;
        let (rows, listed) = (parquet.footer().file_metadata().num_rows(), file.record_count);
        if rows != listed {
            return Err(in_file(
                &file.path,
                Error::Invalid(format!("it has {rows} rows, and its manifest says {listed}")),
            ));
        }
        Ok(parquet)
    }

    pub(crate) async fn open_path(storage: &Storage, path: &str, mapping: Option<&NameMapping>) -> Result<Self> {
        let mut source = FileBytes::open(storage.clone(), path.parse()?).await?;
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut metadata = ArrowReaderMetadata::load_async(&mut source, options.clone()).await?;

        let mapped: Vec<_> = mapping.iter().flat_map(|mapping| mapping.fields()).collect();
        let fields = metadata.schema().fields().iter().map(|field| StoredField::new(field, field.name(), &mapped));
        let fields: Vec<_> = fields.collect();
        if fields.iter().all(|field| field.id.is_none()) {
            return Err(Error::Unsupported(
                "it has no field ids, and no name mapping of the table has one of its columns in the same letter case"
                    .to_owned(),
            ));
        }
        let leaves = metadata.parquet_schema().columns();
        if leaves.iter().any(|leaf| leaf.physical_type() == Physical::INT96) {
            let mut is_int96 = leaves.iter().map(|leaf| leaf.physical_type() == Physical::INT96);
            let fields: Vec<_> =
                metadata.schema().fields().iter().map(|field| int96_as_micros(field, &mut is_int96)).collect();
            metadata = ArrowReaderMetadata::try_new(
                metadata.metadata().clone(),
                options.with_schema(Arc::new(Schema::new(fields))),
            )?;
        }
        Ok(Self { path: path.to_owned(), source, metadata, fields })
    }

    pub(crate) fn footer(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }

    pub(crate) fn schema(&self) -> &Schema {
        self.metadata.schema()
    }

    pub(crate) fn size(&self) -> u64 {
        self.source.size
    }

    pub(crate) fn read(
        self,
        wanted: Vec<NestedFieldRef>,
        constants: Constants,
        (row_groups, batch_rows): (Vec<usize>, usize),
    ) -> Result<BoxStream<'static, Result<Columns>>> {
        let is_wanted = |(_, field): &(usize, StoredField)| wanted.iter().any(|column| Some(column.id) == field.id);
        let (roots, stored): (Vec<_>, Vec<_>) = self.fields.into_iter().enumerate().filter(is_wanted).unzip();
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), roots);
        let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(self.source, self.metadata);
        let batches = builder.with_projection(mask).with_row_groups(row_groups).with_batch_size(batch_rows).build();
        let columns = batches.map_err(|error| in_file(&self.path, error.into()))?.map(move |batch| {
            let batch = batch?;
            Ok((project(&wanted, (&stored, batch.columns()), &constants, batch.num_rows())?, batch.num_rows()))
        });
        Ok(columns.map_err(move |error| in_file(&self.path, error)).boxed())
    }
}

/// Read as nanoseconds, which is the default, an INT96 outside the years 1677 to 2262 wraps around.
fn int96_as_micros(field: &FieldRef, is_int96: &mut impl Iterator<Item = bool>) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| int96_as_micros(field, is_int96)).collect())
        }
        DataType::List(item) => DataType::List(int96_as_micros(item, is_int96)),
        DataType::Map(entries, sorted) => DataType::Map(int96_as_micros(entries, is_int96), *sorted),
        _ if is_int96.next() == Some(true) => DataType::Timestamp(TimeUnit::Microsecond, None),
        other => other.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(kind))
}
