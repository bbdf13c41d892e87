//! Iceberg tables in DataFusion: scans, metadata tables and writes.
//!
//! Errors of the crates below travel as `DataFusionError::External`, and keep their types.

#![warn(clippy::unwrap_used)]

mod changes;
mod filters;
mod key_set;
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
pub use key_set::{KeyFilter, KeySet, KeySlot};
pub use metadata_tables::{MetadataTable, text_maps};
pub use profile::{ColumnProfile, Profile, magnitude};
pub use provider::{Observed, TableScan};
pub use relay::{Relay, Step};
pub use scan::{Replica, ScanExec, ScanSource};
pub use splits::{Split, divide, total_cost};
pub use spool::{Spool, spool};
pub use streamed::streamed;
pub use write::{sort, write_rows};

fn external(error: impl std::error::Error + Send + Sync + 'static) -> datafusion::error::DataFusionError {
    datafusion::error::DataFusionError::External(Box::new(error))
}
