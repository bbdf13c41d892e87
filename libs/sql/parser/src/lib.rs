//! Tarn's SQL dialect: text to statements.
//!
//! Statements follow Spark with Iceberg's and Nessie's extensions, and are parsed here. Queries are
//! parsed by sqlparser. Whatever parses is either represented in the result or refused.

#![warn(clippy::unwrap_used)]

mod dialect;
mod error;
mod limits;
mod names;
mod parameters;
mod parse;
mod query;
mod rows;
mod script;
mod statement;
mod tables;
mod time_travel;
mod types;
mod walk;

pub use names::{Role, locate, nearest, slips};
pub use parameters::{Template, Value, as_parameter, parameter_index};
pub use parse::{parse, parse_expression, parse_name, parse_ordering};
pub use query::Query;
pub use rows::{Assignments, Clause, Fragment, Match, MergeSource, RowStatement};
pub use script::{Piece, pieces, split};
pub use sqlparser::ast;
pub use statement::*;
pub use tables::{AsOf, TableMention, visit_tables};
pub use types::column_type;
pub use walk::{Tree, rewrite_expressions, walk, walk_expressions, walk_mut};
