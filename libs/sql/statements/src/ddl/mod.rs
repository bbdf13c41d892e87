//! Statements that define namespaces, tables and views.

pub(crate) mod alter;
pub(crate) mod tables;
pub(crate) mod temporary_views;
pub(crate) mod views;
