//! Parses Tarn's SQL into a [`Statement`].
//!
//! Statements follow Spark with Iceberg's and Nessie's extensions, and are parsed here. Queries are
//! parsed by sqlparser. Whatever parses is represented in the result, for the binder to honour or refuse.
//!
//! To add a statement, give it a variant in `statement.rs` (or in `refs.rs`, if it is about branches and tags). Its
//! grammar goes in the `statement` function of the file in `parse/` for its family, such as `parse/tables.rs`. A new
//! family gets a file of its own, and an entry in `any_statement` in `parse/mod.rs`. The crate `tarn-statements` then
//! runs the statement, starting from its `dispatch.rs`.
//!
//! New syntax inside a query goes in `grammar.rs`, or in `spark/` if only Spark SQL has it.

#![warn(clippy::unwrap_used)]

mod dialect;
mod error;
mod grammar;
mod limits;
mod mentions;
mod names;
mod null_treatment;
mod outline;
mod parameters;
mod parse;
mod query;
mod refs;
mod rows;
mod script;
mod spark;
mod statement;
mod subqueries;
mod time_travel;
mod types;
mod walk;

pub use dialect::{Dialect, Quoting};
pub use mentions::{AsOf, FileCall, FileFunction, HistoryFunction, TableMention, Text, name_parts};
pub use names::{Role, edit_distance, locate, nearest};
pub use parameters::{Template, as_parameter, parameter_index};
pub use parse::{parse, parse_expression, parse_name, parse_ordering, parse_type};
pub use query::Query;
pub use refs::*;
pub use rows::{Assignments, Clause, Match, MergeSource, RowStatement};
pub use script::{Piece, pieces, split};
pub use spark::with_portable_quotes;
pub use sqlparser::ast;
pub use statement::*;
pub use types::column_type;
pub use walk::has_query;
use walk::{Tree, rewrite_expressions, walk};
