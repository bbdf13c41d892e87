//! Iceberg data files: Parquet on disk, Arrow in memory.
//!
//! Columns are matched by field id when read, and by position when written. Arrow schemas carry no
//! ids, so a query engine sees plain types.
//!
//! | Subject | Modules |
//! |---|---|
//! | opening a file | `source`, `footer`, `parquet_file`, `checksums`, `cache` |
//! | reading a file's live rows | `reader`, `rows`, `row_groups`, `row_filter`, `deletes`, `live` |
//! | decoding columns | `chunks`, `stripes`, `batch_size`, `fetched`, `decoder`, `pages`, `picker`, `compact` |
//! | from a file's columns to the table's | `column_sources`, `project`, `struct_fields` |
//! | writing files | `table_writer`, `pack_writer`, `delete_writer`, `file_writer`, `encoder`, `statistics` |
//! | the order of written rows | `sort_keys`, `zorder` |
//! | the identity and version of each row | `origins` |
//! | files that are in no table yet, and checking a file | `import`, `whole_file` |
//! | types and values | `types`, `type_name`, `parquet_schema`, `assign`, `values`, `leaves`, `size`, `zone` |
//!
//! As in the Parquet library, a *root* is a top-level column of a file, and a *leaf* is a primitive column at any
//! depth.

#![warn(clippy::unwrap_used)]

mod assign;
mod batch_size;
mod cache;
mod checksums;
mod chunks;
mod column_sources;
mod compact;
mod decoder;
mod delete_writer;
mod deletes;
mod encoder;
mod error;
mod fetched;
mod file_writer;
mod footer;
mod import;
mod leaves;
mod live;
mod origins;
mod pack_writer;
mod pages;
mod parquet_file;
mod parquet_schema;
mod picker;
mod project;
mod reader;
mod row_filter;
mod row_groups;
mod rows;
mod size;
mod sort_keys;
mod source;
mod statistics;
mod stripes;
mod struct_fields;
mod table_writer;
mod type_name;
mod types;
mod values;
mod whole_file;
mod zone;
mod zorder;

pub use assign::{Conversion, DialectCast, FieldMatch, assign, assign_field};
pub use batch_size::BATCH_BYTES;
pub use cache::ReadCache;
pub use delete_writer::write_deletes;
pub use deletes::{column_leading_to, deleted_positions};
pub use error::{arrow_kind, from_arrow};
pub use import::describe_file;
pub use leaves::value_at;
pub use live::{Fingerprints, all_positions};
pub use origins::{
    FileKey, MAX_SHUFFLED_ROWS, Origin, Origins, RowSet, canonical, file_key, has_origins, origin_columns, short_hash,
    sidecar,
};
pub use pack_writer::{PackTarget, PackWriter};
pub use reader::{FileRead, OpenFile, Part, ScanPushdown, shown_schema};
pub use row_filter::RowTest;
pub use size::{batch_bytes, may_be_large, row_bytes};
pub use sort_keys::{RowOrder, SortKeys};
pub use stripes::MIN_STRIPE_ROWS;
pub use table_writer::TableWriter;
pub use type_name::sql_type_name;
pub use types::{UTC, arrow_schema, arrow_type, has_nanoseconds, iceberg_field, iceberg_field_in, lineage_columns};
pub use values::{DefaultFor, array_of, default_array};
pub use whole_file::{OutsideFile, check_content, check_footer};
pub use zone::{Zone, instant_in, with_known_rules};
pub use zorder::ZOrder;
