//! The Iceberg table format, with no I/O: metadata, manifests, transforms and pruning.
//!
//! The metadata model is the `iceberg` crate's, and this is the only crate that names it.

#![warn(clippy::unwrap_used)]

mod error;
mod file;
mod filter;
mod manifest;
mod metadata;
mod partition;
mod properties;
mod prune;
mod transform;
mod value;

pub use error::{Error, Result};
pub use file::{ColumnMetrics, DataFile, FileContent, FileFormat, MetricsMode};
pub use filter::{Comparison, Filter, Span, Test};
pub use iceberg::spec::{
    FormatVersion, ListType, MAIN_BRANCH, MapType, NestedField, NestedFieldRef, Operation, PartitionSpec,
    PrimitiveType, Schema, SchemaRef, Snapshot, SnapshotRef, SortOrder, StructType, Summary, TableMetadata,
    TableMetadataBuilder, Transform, Type, UnboundPartitionField, UnboundPartitionSpec,
};
pub use iceberg::{TableRequirement, TableUpdate};
pub use manifest::{
    EntryStatus, FieldSummary, ManifestContent, ManifestEntry, ManifestFile, Tally, decode_manifest,
    decode_manifest_list, encode_manifest, encode_manifest_list,
};
pub use metadata::{decode_metadata, encode_metadata, not_before};
pub use partition::{Partition, PartitionColumn, Partitioning};
pub use properties::{Compression, WriteSettings};
pub use prune::Pruner;
pub use transform::apply_transform;
pub use value::Value;
