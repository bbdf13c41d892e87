//! Fetches a Parquet file's footer and byte ranges.
//!
//! The size in the manifest is not trusted, since some writers get it wrong: the first request asks
//! for the file's tail. For a small file that is the only request.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use tarn_store::{Location, Storage};

const TAIL_BYTES: u64 = 256 << 10;

pub(crate) struct FileBytes {
    storage: Storage,
    location: Location,
    tail: Bytes,
    pub(crate) size: u64,
}

impl FileBytes {
    pub(crate) async fn open(storage: Storage, location: Location) -> tarn_store::Result<Self> {
        let (tail, size) = storage.get_tail(&location, TAIL_BYTES).await?;
        Ok(Self { storage, location, tail, size })
    }

    fn in_tail(&self, range: &Range<u64>) -> Option<Bytes> {
        let start = self.size.checked_sub(self.tail.len() as u64)?;
        Some(self.tail.slice(range.start.checked_sub(start)? as usize..(range.end - start) as usize))
    }
}

impl AsyncFileReader for FileBytes {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        self.get_byte_ranges(vec![range]).map(|parts| Ok(parts?.pop().unwrap_or_default())).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        async move {
            if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
                return Err(ParquetError::EOF("the footer points beyond the end of the file".to_owned()));
            }
            if let Some(parts) = ranges.iter().map(|range| self.in_tail(range)).collect() {
                return Ok(parts);
            }
            self.storage.get_ranges(&self.location, &ranges).await.map_err(|error| ParquetError::External(error.into()))
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        let size = self.size;
        ParquetMetaDataReader::new().load_and_finish(self, size).map(|footer| footer.map(Arc::new)).boxed()
    }
}
