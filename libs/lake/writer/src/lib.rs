//! What every writer does between its rows and its commit, whether it is a SQL statement, a Rust program or maintenance.

#![warn(clippy::unwrap_used)]

mod api;
mod change;
mod definitions;
mod overwrite;
mod removal;
mod reruns;

pub use api::{LakeApi, Turn, first_existing};
pub use change::{Action, Change, Label, Landed, commit_message, count_rows};
pub use definitions::{alter_table, replace_table, updated};
pub use overwrite::{overwrite_of, replaced_files};
pub use removal::{Removal, RowSink, columns_with_lineage};
pub use reruns::Reruns;
