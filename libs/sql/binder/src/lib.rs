//! Resolves the names and types of a statement, and turns it into a plan.
//!
//! The binder knows nothing of refs or catalogs: its caller looks up each table first. The binder destructures each
//! node of the syntax tree completely, so that a clause is either honoured or refused. Subqueries stay in their
//! expressions, for the optimizer to turn into joins.
//!
//! `query` binds the clauses of a query, `from` its tables, and `expr` its expressions. `row_change` binds `DELETE`,
//! `UPDATE` and `MERGE INTO`.

#![warn(clippy::unwrap_used)]

mod binder;
mod block;
mod error;
mod expr;
mod from;
mod names;
mod old_views;
mod query;
mod row_change;
mod scope;
mod view;

pub use binder::{Binder, Context, ParameterTypes, Parameters, Table, TableRows};
pub use names::column_advice;
pub use row_change::{Assignment, ClauseOutput, RowChanges, Target, field_at};
pub use view::View;
