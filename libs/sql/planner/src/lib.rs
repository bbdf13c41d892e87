//! Plans Tarn's queries on DataFusion.
//!
//! DataFusion's planner is case-sensitive, has other type names than Spark, and gives wrong answers
//! to some queries. This crate closes those gaps. It knows
//! nothing of refs or catalogs: the caller resolves every table first.

#![warn(clippy::unwrap_used)]

mod aliases;
mod context;
mod fields;
mod order_by_all;
mod output;
mod parameters;
mod planner;
mod qualifiers;
mod repair;
mod spelling;
mod syntax;

pub use parameters::ParameterTypes;
pub use planner::{Plan, Planner, Relation};
