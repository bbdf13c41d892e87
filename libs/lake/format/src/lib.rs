//! The Iceberg table format, with no I/O: metadata, manifests, transforms and pruning.
//!
//! `model` has the metadata of tables and views as the spec defines it, and `manifest` reads and writes manifests.
//! `filter`, `predicate` and `prune` decide which files a scan can skip. `checksum` and `window` are Tarn's own
//! additions to the format.

#![warn(clippy::unwrap_used)]

mod alteration;
mod checksum;
mod error;
mod file;
mod filter;
mod manifest;
mod mapping;
mod metadata;
mod model;
mod partition;
mod predicate;
mod properties;
mod prune;
mod puffin;
mod records;
pub mod reserved;
mod transform;
mod updates;
mod value;
mod view;
mod window;

pub use alteration::{Alteration, ColumnChange, Path, Position, SortTerm, Term};
pub use file::{ColumnMetrics, DataFile, FileContent, FileFormat, FileId, FileTask, MetricsMode};
pub use filter::{Comparison, Filter, Span, Test};
pub use manifest::{
    EntryStatus, FieldSummary, ManifestContent, ManifestEntry, ManifestFile, Tally, decode_manifest,
    decode_manifest_list, encode_manifest, encode_manifest_list, is_written_for,
};
pub use mapping::{MappedField, NAME_MAPPING, NameMapping, extend_mapping, name_mapping, unite_mappings};
pub use metadata::{
    decode_metadata, decode_view, encode_metadata, encode_metadata_file, encode_view, newest_schema_with,
    next_metadata_suffix,
};
pub use model::*;
pub use partition::{Partition, PartitionColumn, Partitioning};
pub use predicate::Predicate;
pub use properties::{
    CommitSettings, Compression, ICEBERG_GC, MaintenanceSettings, OWN_GC, RowOperation, WriteSettings,
};
pub use prune::Pruner;
pub use puffin::{Positions, check_puffin, decode_deletion_vector, encode_deletion_vectors};
pub use records::{decode_enum, decode_file, decode_filter, encode_enum, encode_file, encode_filter};
pub use transform::apply_transform;
pub use updates::{first_metadata, updates_between};
pub use value::Value;
pub use view::{
    ViewOrigin, ViewQuery, adopt_view, guarded_against_spark, same_query, update_view, view_with_properties,
};
pub use window::{
    EarlierSnapshots, Listed, WINDOW_PROPERTIES, all_snapshots, encode_definition, expire_snapshots, slide_window,
    snapshot_window, widen_window, without_history, without_window,
};
