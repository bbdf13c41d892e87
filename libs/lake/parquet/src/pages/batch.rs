//! One column of a batch while it is still in its pages.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayData, ArrayRef, AsArray, DictionaryArray, NullBufferBuilder, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Int32Type};
use tarn_error::{Error, Result};

use super::ValueLayout;
use super::data_page::{DataPage, Dictionary, Output};
use crate::error::from_arrow;
use crate::picker::RowPicker;

/// If less than a quarter of the rows are wanted, finding each is quicker than decoding all.
const ROWS_PER_PICKED: usize = 4;

pub(crate) struct PagedBatch {
    kind: DataType,
    layout: ValueLayout,
    /// The pages that hold `rows`.
    pages: Vec<Arc<DataPage>>,
    /// Counted from the row group's first.
    rows: Range<usize>,
    whole: OnceLock<ArrayRef>,
}

impl PagedBatch {
    pub(super) fn new(kind: DataType, layout: ValueLayout, pages: Vec<Arc<DataPage>>, rows: Range<usize>) -> Self {
        Self { kind, layout, pages, rows, whole: OnceLock::new() }
    }

    pub(crate) fn data_type(&self) -> &DataType {
        &self.kind
    }

    /// Decodes all rows, once.
    pub(crate) fn whole(&self) -> Result<ArrayRef> {
        if let Some(whole) = self.whole.get() {
            return Ok(whole.clone());
        }
        let whole = self.decode(None)?;
        Ok(self.whole.get_or_init(|| whole).clone())
    }

    pub(crate) fn pick(&self, picker: &RowPicker) -> Result<ArrayRef> {
        match self.whole.get().is_none() && picker.count() * ROWS_PER_PICKED < self.rows.len() {
            true => self.decode(Some(picker.rows())),
            false => picker.filter(&self.whole()?),
        }
    }

    /// Decodes all rows, or the `picked` ones, which ascend and are counted from the batch's first.
    fn decode(&self, picked: Option<&[u32]>) -> Result<ArrayRef> {
        match &self.layout {
            ValueLayout::FourBytes(values) => self.array(&self.kind, picked, fixed_width::<4>(values)),
            ValueLayout::EightBytes(values) => self.array(&self.kind, picked, fixed_width::<8>(values)),
            ValueLayout::Text(_) if self.pages.iter().any(|page| page.has_plain_values()) => {
                Err(Error::invalid("a page has plain text, and the footer says that all have dictionary keys"))
            }
            ValueLayout::Text(texts) => {
                let keys =
                    self.array(&DataType::Int32, picked, Dictionary { len: texts.len(), value: u32::to_le_bytes })?;
                let keys = keys.as_primitive::<Int32Type>().clone();
                Ok(Arc::new(DictionaryArray::try_new(keys, texts.clone()).map_err(from_arrow)?))
            }
        }
    }

    fn array<const N: usize>(
        &self,
        kind: &DataType,
        picked: Option<&[u32]>,
        dictionary: Dictionary<impl Fn(u32) -> [u8; N]>,
    ) -> Result<ArrayRef> {
        let count = picked.map_or(self.rows.len(), <[u32]>::len);
        let mut out = Output { values: Vec::with_capacity(count), valid: NullBufferBuilder::new(count) };
        for page in &self.pages {
            let (start, end) = (page.rows.start.max(self.rows.start), page.rows.end.min(self.rows.end));
            let Some(picked) = picked else {
                page.decode(start - page.rows.start..end - page.rows.start, &dictionary, &mut out)?;
                continue;
            };
            let before = |limit: usize| picked.partition_point(|row| self.rows.start + (*row as usize) < limit);
            let in_page = |row: &u32| (self.rows.start + *row as usize - page.rows.start) as u32;
            page.pick(picked[before(start)..before(end)].iter().map(in_page).collect(), &dictionary, &mut out)?;
        }
        let data = ArrayData::builder(kind.clone())
            .len(count)
            .add_buffer(Buffer::from_vec(out.values.into_flattened()))
            .nulls(out.valid.finish())
            .align_buffers(true);
        Ok(make_array(data.build().map_err(from_arrow)?))
    }
}

fn fixed_width<const N: usize>(bytes: &[u8]) -> Dictionary<impl Fn(u32) -> [u8; N]> {
    let (values, _) = bytes.as_chunks();
    Dictionary { len: values.len(), value: |key| values[key as usize] }
}
