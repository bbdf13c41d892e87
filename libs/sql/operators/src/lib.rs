//! Iceberg tables in DataFusion: scans, metadata tables and writes.
//!
//! Tarn's own errors travel through DataFusion whole: see [`to_datafusion`] and [`from_datafusion`].

#![warn(clippy::unwrap_used)]

mod changes;
mod error;
mod filters;
mod key_set;
mod library_text;
mod metadata_tables;
mod predicates;
mod profile;
mod provider;
mod relay;
mod scan;
mod share;
mod splits;
mod spool;
mod streamed;
mod write;

pub use changes::table_changes;
pub use error::{from_datafusion, passed_through, to_datafusion};
pub use key_set::{KeyFilter, KeySet, KeySlot};
pub use library_text::has_outgrown_hash_join;
pub use metadata_tables::{MetadataTable, text_maps};
pub use profile::{ColumnProfile, Profile, magnitude};
pub use provider::{Observed, TableScan};
pub use relay::{Relay, Step};
pub use scan::{Replica, ScanExec, ScanSource};
pub use splits::{Split, divide, total_cost};
pub use spool::{Spool, spool};
pub use streamed::streamed;
pub use write::{sort, write_rows};
