//! Iceberg tables: defining them, planning scans, and making new versions.
//!
//! Nothing here moves a ref. A new version is a set of files that a commit may then point at.

#![warn(clippy::unwrap_used)]

mod change;
mod define;
mod deletes;
mod edit;
mod error;
mod io;
mod manifests;
mod scan;
mod schema;
mod summary;
mod table;

pub use change::{Intent, RowChange};
pub use define::{PartitionTerm, TableDefinition};
pub use edit::TableEdit;
pub use error::{Error, Result};
pub use io::TableIo;
pub use scan::{ScanPlan, Specs};
pub use schema::{NewColumn, Position, add_columns, count_fields};
pub use table::{AsOf, Table, TableVersion};
