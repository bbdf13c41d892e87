//! Iceberg tables: defining them, planning scans, and making new versions.
//!
//! Nothing here moves a ref. A new version is a set of files that a commit may then point at.
//!
//! | Subject | Modules |
//! |---|---|
//! | loading a table, and choosing a snapshot | `io`, `table` |
//! | finding the files that a query must read | `scan`, `deletes` |
//! | creating, altering and registering a table | `define`, `alter`, `columns`, `schema`, `properties`, `register` |
//! | making the next version | `edit`, `manifests`, `summary`, `row_ids`, `primary_key` |
//! | a change of rows that meets a concurrent one | `change`, `follow`, `restate`, `partitions` |
//! | comparing and reading the rows of versions | `rows`, `selection` |
//! | where a table's files may lie | `folders`, `places` |

#![warn(clippy::unwrap_used)]

mod allowed_locations;
mod alter;
mod change;
mod columns;
mod define;
mod deletes;
mod edit;
mod folders;
mod follow;
mod io;
mod manifests;
mod partitions;
mod primary_key;
mod properties;
mod register;
mod restate;
mod row_ids;
mod rows;
mod scan;
mod schema;
mod selection;
mod summary;
mod table;

pub use allowed_locations::AllowedLocations;
pub use alter::{
    alter, definition_unchanged, field_counter, ids_needed, order_updates, schema_updates, sort_field, spec_updates,
};
pub use change::{Intent, RowChange};
pub use columns::widen;
pub use define::{MAX_COUNTED_FIELD_ID, MAX_FIELD_ID, TableDefinition, new_table, path_to};
pub use edit::{ClientLimits, TableEdit, check_takes_snapshots};
pub use folders::{Folder, namespace_folder, new_folder};
pub use io::TableIo;
pub use manifests::FILES_PER_MANIFEST;
pub use partitions::{Overwritten, PartitionTerm, terms};
pub use primary_key::{PRIMARY_KEY, check_primary_key, is_enforced, primary_key};
pub use properties::{NESSIE_PREFIX, check_not_for_connecting, complete_properties, is_for_connecting};
pub use restate::Restated;
pub use row_ids::RowIds;
pub use rows::{ChangedFiles, HeldFile, RowDelta, differing_files, live_versions};
pub use scan::{ScanPlan, Specs, check_readable};
pub use schema::{
    check_fields, columns_as_in, common_columns, new_schema, renumber, replaced_column, unreadable, with_children,
};
pub use selection::{RowOrigins, Selection};
pub use table::{AsOf, Table, TableVersion};
pub use tarn_parquet::{FileKey, Origin, Origins, RowSet, all_positions, file_key, sidecar};
