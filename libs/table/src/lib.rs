//! Iceberg tables: defining them, planning scans, making new versions, and merging them.
//!
//! Nothing here moves a ref. A new version is a set of files that a commit may then point at.

#![warn(clippy::unwrap_used)]

mod alter;
mod change;
mod columns;
mod define;
mod deletes;
mod edit;
mod error;
mod io;
mod manifests;
mod merge;
mod partitions;
mod register;
mod row_ids;
mod rows;
mod scan;
mod schema;
mod summary;
mod table;

pub use alter::{alter, definition_unchanged, ids_needed};
pub use change::{Intent, RowChange};
pub use define::{TableDefinition, new_folder};
pub use edit::TableEdit;
pub use error::{Error, Result};
pub use io::TableIo;
pub use merge::{Side, TableMerge, merge_positions, merge_properties, three_way};
pub use partitions::Overwritten;
pub use register::check_allowed;
pub use row_ids::RowIds;
pub use rows::{FileKey, Held, RowDelta, RowSet, differing_files, file_key, live};
pub use scan::{ScanPlan, Specs};
pub use schema::{common_columns, new_schema};
pub use table::{AsOf, Table, TableVersion};
pub use tarn_data::all_positions;
