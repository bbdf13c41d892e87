//! Tests rows while they are read, so that other columns are decoded and expanded only for those that pass.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, DictionaryArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int32Type;
use tarn_error::Result;

use crate::column_sources::StoredBatch;
use crate::error::from_arrow;
use crate::picker::RowPicker;

/// If fewer than one row in this many is left, a test gets only the rows that are left.
const ROWS_PER_TESTED: usize = 5;
/// An optional test that passes more of its rows than this costs more than it saves.
const MAX_PASSING: f64 = 0.6;
/// An optional test that has passed too many rows is left out for this many batches.
const PAUSE_BATCHES: u32 = 15;

/// A condition on rows. A test may be shown deleted rows, and values that no row has, so it must not fail for any.
pub trait RowTest: Send + Sync {
    /// The columns that the test needs, by their position in the read.
    fn columns(&self) -> &[usize];

    /// Which rows pass, given an array for each of those columns.
    fn test(&self, arrays: Vec<ArrayRef>) -> Result<BooleanBuffer>;

    /// Whether rows that fail would be dropped later anyway.
    fn is_optional(&self) -> bool;
}

/// Some of a batch's rows.
#[derive(Default)]
pub(crate) enum KeptRows {
    #[default]
    All,
    /// The rows whose bits are set in `mask`, of which there are `count`.
    Some { mask: BooleanBuffer, count: usize },
}

/// One test at work on one file.
pub(crate) struct RowFilter {
    test: Arc<dyn RowTest>,
    /// The last dictionary, and whether each of its values passes. NULL comes after them.
    verdicts: Option<(ArrayRef, Vec<bool>)>,
    paused_batches: u32,
}

impl KeptRows {
    pub(crate) fn from_mask(mask: BooleanBuffer) -> Self {
        let count = mask.count_set_bits();
        if count == mask.len() { Self::All } else { Self::Some { mask, count } }
    }

    pub(crate) fn and(self, mask: BooleanBuffer) -> Self {
        match self {
            Self::All => Self::from_mask(mask),
            Self::Some { mask: own, .. } => Self::from_mask(&own & &mask),
        }
    }

    pub(crate) fn count(&self, rows: usize) -> usize {
        if let Self::Some { count, .. } = self { *count } else { rows }
    }

    /// What picks these rows from so many columns.
    pub(crate) fn picker(&self, columns: usize) -> Option<RowPicker> {
        let Self::Some { mask, count } = self else { return None };
        Some(RowPicker::new(mask.clone(), *count, columns))
    }
}

impl RowFilter {
    pub(crate) fn new(test: Arc<dyn RowTest>) -> Self {
        Self { test, verdicts: None, paused_batches: 0 }
    }

    pub(crate) fn columns(&self) -> &[usize] {
        self.test.columns()
    }

    /// The rows among `kept` that pass.
    pub(crate) fn apply(&mut self, stored: &StoredBatch<'_>, kept: KeptRows) -> Result<KeptRows> {
        if self.paused_batches > 0 {
            self.paused_batches -= 1;
            return Ok(kept);
        }
        let (rows, before) = (stored.rows(), kept.count(stored.rows()));
        let passing = match kept.picker(self.columns().len()).filter(|_| before * ROWS_PER_TESTED < rows) {
            Some(picker) => {
                let mut spread = BooleanBufferBuilder::new(rows);
                spread.append_n(rows, false);
                let passing = self.test_rows(stored, Some(&picker))?;
                passing.set_indices().for_each(|at| spread.set_bit(picker.rows()[at] as usize, true));
                KeptRows::from_mask(spread.finish())
            }
            None => kept.and(self.test_rows(stored, None)?),
        };
        if self.test.is_optional() && passing.count(rows) as f64 > MAX_PASSING * before as f64 {
            self.paused_batches = PAUSE_BATCHES;
        }
        Ok(passing)
    }

    fn test_rows(&mut self, stored: &StoredBatch<'_>, picker: Option<&RowPicker>) -> Result<BooleanBuffer> {
        if let [column] = *self.columns()
            && let Some(dictionary) = stored.dictionary(column, picker)?
        {
            return self.by_keys(stored, &dictionary);
        }
        self.test.test(self.columns().iter().map(|&column| stored.column(column, picker)).collect::<Result<_>>()?)
    }

    /// Tests each value of the dictionary once, and looks the rows up.
    fn by_keys(&mut self, stored: &StoredBatch<'_>, dictionary: &DictionaryArray<Int32Type>) -> Result<BooleanBuffer> {
        let values = dictionary.values();
        let is_known = |(known, _): &(ArrayRef, _)| {
            let [known, new] = [known, values].map(|text| text.as_string::<i32>());
            known.offsets().ptr_eq(new.offsets()) && known.values().ptr_eq(new.values())
        };
        let verdicts = match self.verdicts.take().filter(is_known) {
            Some((_, verdicts)) => verdicts,
            None => {
                let all =
                    arrow::compute::concat(&[values, &new_null_array(values.data_type(), 1)]).map_err(from_arrow)?;
                self.test.test(vec![stored.convert(self.columns()[0], all)?])?.iter().collect()
            }
        };
        let keys = dictionary.keys().values();
        let passing = BooleanBuffer::collect_bool(keys.len(), |row| verdicts.get(keys[row] as usize) == Some(&true));
        let passing = match dictionary.nulls() {
            Some(nulls) if verdicts[values.len()] => &passing | &!nulls.inner(),
            Some(nulls) => &passing & nulls.inner(),
            None => passing,
        };
        self.verdicts = Some((values.clone(), verdicts));
        Ok(passing)
    }
}
