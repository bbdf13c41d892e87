//! Plans Tarn's queries on DataFusion.
//!
//! DataFusion's planner is case-sensitive, has other type names than Spark, prefers nanoseconds and
//! decimals where they overflow, and lets integers wrap. This crate closes those gaps. It knows
//! nothing of refs or catalogs: the caller resolves every table first.

#![warn(clippy::unwrap_used)]

mod checked;
mod context;
mod fields;
mod output;
mod planner;
mod rewrite;
mod spelling;
mod syntax;
mod widen;

pub use planner::{Plan, Planner, Relation};
