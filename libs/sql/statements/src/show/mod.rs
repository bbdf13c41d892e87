//! Statements and driver calls that list or describe what the lake holds.

pub(crate) mod describe;
pub(crate) mod listing;
pub(crate) mod objects;
pub(crate) mod show_create;
