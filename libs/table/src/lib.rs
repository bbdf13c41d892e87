//! Iceberg tables: defining them, planning scans, and making new versions.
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
mod register;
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
pub use register::check_allowed;
pub use scan::{ScanPlan, Specs};
pub use schema::new_schema;
pub use table::{AsOf, Table, TableVersion};
