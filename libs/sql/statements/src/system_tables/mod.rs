//! The tables in `system` and `information_schema`, which are computed when they are read.

pub(crate) mod commits;
pub(crate) mod health;
pub(crate) mod information_schema;
