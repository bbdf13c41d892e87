//! Typed expressions and relational plans: what the binder makes of a statement, and what the optimizer rewrites.
//!
//! Two rules hold throughout, and `docs/design/sql-compiler.md` shows them at work:
//!
//! 1. A [`Column`] is known by its id, and one place in a plan defines it. Names are only for people to read.
//! 2. Each [`Expr`] has its final type, and its operands have just the types that it needs. All casts are written out.

#![warn(clippy::unwrap_used)]

mod build;
mod column;
mod compile;
mod display;
mod environment;
mod error;
mod expr;
mod library_text;
mod loops;
mod plan;
mod result;
mod subroutine;
mod types;
mod walk;

pub use column::{Column, ColumnSet, Names};
pub use compile::{Compiler, ExecutionScope, Layout, evaluate, schema_of};
pub use environment::{Environment, SessionNames};
pub use error::{from_datafusion, passed_through, to_datafusion};
pub use expr::{Expr, Op, Subquery, SubqueryKind};
pub use plan::{
    AggregateCall, Computed, GroupingSets, Join, JoinKind, Operation, Plan, Relation, Scan, Shared, SideRows, SortKey,
    Source, Unnested, WindowCall, WorkTableId,
};
pub use result::{Explain, Query, plain_type};
pub use tarn_parquet::sql_type_name;
pub use types::is_lossless_cast;
