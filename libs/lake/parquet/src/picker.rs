//! Takes some rows of a batch from each of its columns.

use std::sync::OnceLock;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, FilterPredicate};
use tarn_error::Result;

use crate::error::from_arrow;

/// The rows to take. Decoded columns and those that are still in their pages need them in different forms, and each form
/// is made when it is first needed.
pub(crate) struct RowPicker {
    mask: BooleanBuffer,
    count: usize,
    /// How many columns the rows will be taken from.
    columns: usize,
    predicate: OnceLock<FilterPredicate>,
    rows: OnceLock<Vec<u32>>,
}

impl RowPicker {
    /// `count` bits of the mask must be set.
    pub(crate) fn new(mask: BooleanBuffer, count: usize, columns: usize) -> Self {
        Self { mask, count, columns, predicate: OnceLock::new(), rows: OnceLock::new() }
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// The rows in ascending order.
    pub(crate) fn rows(&self) -> &[u32] {
        self.rows.get_or_init(|| {
            let mut rows = Vec::with_capacity(self.count);
            rows.extend(self.mask.set_indices_u32());
            rows
        })
    }

    pub(crate) fn filter(&self, array: &dyn Array) -> Result<ArrayRef> {
        let predicate = self.predicate.get_or_init(|| {
            let builder = FilterBuilder::new(&BooleanArray::new(self.mask.clone(), None));
            if self.columns > 1 { builder.optimize() } else { builder }.build()
        });
        predicate.filter(array).map_err(from_arrow)
    }
}
