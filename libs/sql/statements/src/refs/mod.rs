//! Statements about branches, tags, merges and transactions.

pub(crate) mod broken_views;
pub(crate) mod graph;
pub(crate) mod manage;
pub(crate) mod merges;
pub(crate) mod proposed_merge;
pub(crate) mod transactions;
