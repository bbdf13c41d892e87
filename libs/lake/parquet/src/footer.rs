//! Fetches a Parquet file's footer.
//!
//! The size in the manifest is not trusted, since some writers get it wrong: the first request asks
//! for the file's tail. For a small file that is the only request.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use tarn_error::{Error, Result};
use tarn_store::{Location, Storage};

use crate::compact::{compact_schema, int96_as_micros};
use crate::error::from_parquet;

const TAIL_BYTES: u64 = 256 << 10;
/// About what the two schemas and the reader's own take for each column.
const SCHEMA_BYTES_PER_LEAF: usize = 1024;

/// What a file says of itself.
pub(crate) struct Footer {
    /// Its columns in their plain form.
    pub(crate) schema: Schema,
    /// For decoding them in their compact form.
    pub(crate) reader: ArrowReaderMetadata,
    pub(crate) size: u64,
}

impl Footer {
    /// Also gives the file's tail.
    pub(crate) async fn read(storage: &Storage, location: &Location) -> Result<(Self, Bytes)> {
        let (mut tail, size) = storage.get_tail(location, TAIL_BYTES).await?;
        let mut parser = ParquetMetaDataReader::new();
        match parser.try_parse_sized(&tail, size) {
            Err(ParquetError::NeedMoreData(length)) => {
                (tail, _) = storage.get_tail(location, length as u64).await?;
                parser.try_parse_sized(&tail, size).map_err(from_parquet)?;
            }
            parsed => parsed.map_err(from_parquet)?,
        }
        Ok((Self::new(Arc::new(parser.finish().map_err(from_parquet)?), size)?, tail))
    }

    fn new(metadata: Arc<ParquetMetaData>, size: u64) -> Result<Self> {
        let add = |sum: i64, rows: i64| sum.checked_add(rows).filter(|_| rows >= 0);
        let rows = metadata.row_groups().iter().map(|group| group.num_rows()).try_fold(0, add);
        if rows != Some(metadata.file_metadata().num_rows()) {
            return Err(Error::invalid("its row groups do not have the rows that its footer counts"));
        }
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let stored = ArrowReaderMetadata::try_new(metadata.clone(), options.clone()).map_err(from_parquet)?;
        let mut is_int96 = stored.parquet_schema().columns().iter().map(|leaf| leaf.physical_type() == Physical::INT96);
        let fields = stored.schema().fields().iter().map(|field| int96_as_micros(field, &mut is_int96));
        let schema = Schema::new(Vec::from_iter(fields));
        if schema.fields().len() != stored.parquet_schema().root_schema().get_fields().len() {
            return Err(Error::unsupported("it has a struct with no fields"));
        }
        let compact = compact_schema(&schema, &metadata);
        let reader = match compact.fields() == stored.schema().fields() {
            true => stored,
            false => {
                ArrowReaderMetadata::try_new(metadata, options.with_schema(Arc::new(compact))).map_err(from_parquet)?
            }
        };
        Ok(Self { schema, reader, size })
    }

    /// The range of so many bytes from an offset, which must lie in the file.
    pub(crate) fn range(&self, offset: i64, length: i64) -> Result<Range<u64>> {
        let range = u64::try_from(offset).ok().zip(u64::try_from(length).ok());
        let range = range.map(|(start, length)| start..start + length).filter(|range| range.end <= self.size);
        range.ok_or_else(|| Error::invalid("the footer points beyond the end of the file"))
    }

    pub(crate) fn memory(&self) -> usize {
        self.reader.metadata().memory_size() + SCHEMA_BYTES_PER_LEAF * self.reader.parquet_schema().num_columns()
    }
}
