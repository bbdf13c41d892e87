//! The input of one table's merge, which every step in this folder reads.

use tarn_history::{Identity, Resolution};
use tarn_table::{RowSet, Table};

use crate::Workspace;
use crate::past::{HistorySinceBase, SharedChange};
use crate::purpose::MergePurpose;
use crate::sides::Sides;

/// Three versions of a table, and what history knows of them.
pub(crate) struct TableMerge<'a> {
    /// Without a base, all that a side has counts as new.
    pub(crate) base: Option<Table>,
    pub(crate) tables: Sides<Table>,
    /// The changes that both sides have had since the base, oldest first.
    pub(crate) shared: &'a [SharedChange<'a>],
    /// The rows on which several bases disagree.
    pub(crate) disputed: Option<&'a RowSet>,
    /// Whether the target has changes to keep. Otherwise the target serves as the base.
    pub(crate) has_own_changes: bool,
    pub(crate) resolution: Resolution,
    pub(crate) purpose: &'a MergePurpose,
    pub(crate) identity: &'a Identity,
    pub(crate) past: &'a HistorySinceBase,
    pub(crate) workspace: &'a Workspace,
}
