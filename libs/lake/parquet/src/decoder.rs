//! Decodes some columns of a row group, batch by batch, from their stored bytes.
//!
//! Common columns stay in their [pages](crate::pages) until their rows are asked for. The Parquet library decodes the others.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection};
use tarn_error::Result;

use crate::chunks::Batching;
use crate::error::{from_arrow, from_parquet, too_few_rows, unless_panic};
use crate::fetched::Fetched;
use crate::pages::{PagedBatch, PagedColumn};
use crate::parquet_file::ParquetFile;
use crate::picker::RowPicker;
use crate::stripes::Stripes;

/// If the library starts anew further on, it reads the dictionaries again. Starting anew costs about as much as
/// decoding this many batches.
const MAX_GAP: usize = 4;

/// One column of a batch.
pub(crate) enum BatchColumn {
    Decoded(ArrayRef),
    Paged(PagedBatch),
}

impl BatchColumn {
    pub(crate) fn data_type(&self) -> &DataType {
        match self {
            Self::Decoded(array) => array.data_type(),
            Self::Paged(pages) => pages.data_type(),
        }
    }

    /// All rows, or those that `picker` takes.
    pub(crate) fn rows(&self, picker: Option<&RowPicker>) -> Result<ArrayRef> {
        match (self, picker) {
            (Self::Decoded(array), None) => Ok(array.clone()),
            (Self::Decoded(array), Some(picker)) => picker.filter(array),
            (Self::Paged(pages), None) => pages.whole(),
            (Self::Paged(pages), Some(picker)) => pages.pick(picker),
        }
    }
}

pub(crate) struct Decoder {
    /// One for each column. The library decodes those that have `None`.
    paged: Vec<Option<PagedColumn>>,
    library: LibraryDecoder,
}

struct LibraryDecoder {
    /// The positions of its columns in the file.
    roots: Vec<usize>,
    bytes: Fetched,
    reader: Option<ParquetRecordBatchReader>,
    /// The batch that the reader gives next.
    next: usize,
}

impl Decoder {
    /// Fetches the columns at these positions of the file, which must ascend.
    pub(crate) async fn fetch(file: &ParquetFile, group: usize, roots: &[usize]) -> Result<Self> {
        let bytes = Fetched::new(file, group, roots).await?;
        let (group, schema) = (file.metadata().row_group(group), file.metadata().file_metadata().schema_descr());
        let mut paged = Vec::from_iter(roots.iter().map(|_| None));
        for leaf in file.leaves_of(roots) {
            let root = schema.get_column_root_idx(leaf);
            let kind = file.footer.reader.schema().field(root).data_type();
            let open = || PagedColumn::new(&bytes, group.column(leaf), kind, group.num_rows() as usize);
            paged[roots.partition_point(|other| *other < root)] = unless_panic(open)?;
        }
        let roots = roots.iter().zip(&paged).filter(|(_, paged)| paged.is_none()).map(|(root, _)| *root).collect();
        Ok(Self { paged, library: LibraryDecoder { roots, bytes, reader: None, next: 0 } })
    }

    /// Each call must ask for a later batch than the one before.
    pub(crate) fn batch(&mut self, file: &ParquetFile, batching: &Batching, batch: usize) -> Result<Vec<BatchColumn>> {
        unless_panic(|| {
            let mut decoded = self.library.batch(file, batching, batch)?.into_iter();
            let column = |paged: &mut Option<PagedColumn>| match paged {
                Some(paged) => paged.batch(batching.rows(batch)).map(BatchColumn::Paged),
                None => decoded.next().map(BatchColumn::Decoded).ok_or_else(too_few_rows),
            };
            self.paged.iter_mut().map(column).collect()
        })
    }
}

impl LibraryDecoder {
    fn batch(&mut self, file: &ParquetFile, batching: &Batching, batch: usize) -> Result<Vec<ArrayRef>> {
        if self.roots.is_empty() {
            return Ok(Vec::new());
        }
        if batch - self.next > MAX_GAP {
            (self.reader, self.next) = (None, batch);
        }
        while self.next < batch {
            self.decode(file, batching)?;
        }
        self.decode(file, batching)
    }

    fn decode(&mut self, file: &ParquetFile, batching: &Batching) -> Result<Vec<ArrayRef>> {
        let rows = batching.rows(self.next);
        let mut reader = self.reader.take().map_or_else(|| self.reader_from(file, batching, rows.start), Ok)?;
        let batch = reader.next().transpose().map_err(from_arrow)?.filter(|batch| batch.num_rows() == rows.len());
        let (_, arrays, _) = batch.ok_or_else(too_few_rows)?.into_parts();
        (self.reader, self.next) = (Some(reader), self.next + 1);
        Ok(arrays)
    }

    fn reader_from(&self, file: &ParquetFile, batching: &Batching, row: usize) -> Result<ParquetRecordBatchReader> {
        let metadata = file.footer.reader.clone();
        let columns = ProjectionMask::leaves(metadata.parquet_schema(), file.leaves_of(&self.roots));
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), metadata)
            .with_projection(columns)
            .with_row_groups(vec![batching.stripes.group])
            .with_batch_size(batching.batch_rows);
        let Stripes { group, rows, .. } = &batching.stripes;
        if batching.chosen.is_some() {
            let ranges = (self.next..batching.batches()).map(|batch| batching.rows(batch));
            return builder
                .with_row_selection(RowSelection::from_consecutive_ranges(ranges, rows.end))
                .build()
                .map_err(from_parquet);
        }
        let is_whole = row == 0 && rows.end as i64 == file.metadata().row_group(*group).num_rows();
        if is_whole { builder } else { builder.with_offset(row).with_limit(rows.end - row) }
            .build()
            .map_err(from_parquet)
    }
}
