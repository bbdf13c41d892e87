//! The physical operators that Tarn adds to DataFusion's, chiefly the scans and writes of Iceberg tables, and the
//! [`Engine`] that holds their memory pool.
//!
//! This crate runs operators. `tarn-optimizer` decides where a plan uses them.

#![warn(clippy::unwrap_used)]

mod changes;
mod engine;
mod filters;
mod group_top;
mod key_set;
pub mod memory;
mod metadata_tables;
mod narrowed;
mod predicates;
mod profile;
mod provider;
mod recursion;
mod relay;
mod reset_properties;
mod running;
mod scan;
mod sort;
mod split_reader;
mod splits;
mod spool;
mod streamed;
mod text_groups;
mod top_bound;
mod used_fields;
mod write;

pub use changes::table_changes;
pub use engine::Engine;
pub use group_top::GroupTop;
pub use key_set::{KeyFilter, KeySet, KeySlot};
pub use metadata_tables::{MetadataTable, text_maps};
pub use narrowed::PushdownTable;
pub use profile::{ColumnProfile, Profile, magnitude};
pub use provider::{Observed, PlannedScan, TableScan};
pub use recursion::{RecursionExec, WorkTable};
pub use relay::{Relay, Step};
pub use reset_properties::ForgetExec;
pub use running::{RunningCall, RunningFunction, RunningWindow};
pub use scan::{Replica, ScanExec, ScanSource};
pub use sort::sort;
pub use splits::{Split, divide, total_cost};
pub use spool::{Spool, spool};
pub use streamed::streamed;
pub use text_groups::{GroupCall, TextGroups};
pub use top_bound::{TopBound, WatchTop};
pub use used_fields::UsedFields;
pub use write::{StoreRules, write_rows};
