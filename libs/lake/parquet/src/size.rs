//! How large rows are.

use arrow::array::{ArrayRef, RecordBatch};

/// The bytes of a batch's own rows, without the rest of the buffers that it may be a slice of. A list counts with all the
/// items that it was sliced from, and a view without the text that it points to.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    let bytes =
        |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size());
    batch.columns().iter().map(bytes).sum()
}
