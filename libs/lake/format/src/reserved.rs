//! The field ids that the spec reserves for columns that are not the table's own.

/// `_file`: the data file that a row is in.
pub const FILE: i32 = i32::MAX - 1;
/// `_pos`: the row's position in it.
pub const POSITION: i32 = i32::MAX - 2;
/// `file_path` in a position delete file.
pub const DELETED_FILE: i32 = i32::MAX - 101;
/// `pos` in a position delete file.
pub const DELETED_POSITION: i32 = i32::MAX - 102;
/// `_row_id`, in format 3.
pub const ROW_ID: i32 = i32::MAX - 107;
/// `_last_updated_sequence_number`, in format 3.
pub const LAST_UPDATED: i32 = i32::MAX - 108;
