//! Ties a top-N sort, or a `min` or `max`, to the scans that its key comes from. See [`TopBound`].

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use tarn_algebra::{AggregateCall, ExecutionScope, SortKey};
use tarn_operators::{Relay, ScanExec, TopBound, WatchTop};

use super::Node;
use super::key_filters::sources;
use super::lower::Lowering;
use super::rows::Rows;

impl Lowering<'_> {
    /// Rows that include the first `count` in the order of each of `keys`, with all that tie with the last of those.
    pub(super) fn at_least_first(&self, rows: Rows, keys: &[SortKey], count: usize) -> Result<Rows> {
        let bound = |key: &SortKey| {
            let column = rows.columns.iter().position(|column| *column == key.column)?;
            TopBound::new(column, key.column.data_type(), key.options, count)
        };
        let bounds = keys.iter().map(bound).collect::<Option<Vec<_>>>();
        // The step of a recursion runs again and again, each time with other rows.
        let runs_once_here = self.compiler.execution_scope == ExecutionScope::OneProcess && self.work_tables.is_empty();
        let Some(bounds) = bounds.filter(|bounds| !bounds.is_empty() && runs_once_here) else { return Ok(rows) };
        Ok(match push(&rows.node, &bounds)? {
            Some(node) => Rows { node: Relay::over(node, WatchTop(bounds)), ..rows },
            None => rows,
        })
    }
}

/// The order in which the first row has a call's result, if the call is a plain `min` or `max`.
pub(super) fn extreme(call: &AggregateCall) -> Option<SortKey> {
    let descending = match call.function.name() {
        "min" => false,
        "max" => true,
        _ => return None,
    };
    let ([argument], None) = (&call.arguments[..], &call.filter) else { return None };
    Some(SortKey { column: argument.as_column()?.clone(), options: SortOptions { descending, nulls_first: false } })
}

/// A plan that may lack the rows beyond all cutoffs. `None` if no scan gives the keys of all bounds.
#[recursive::recursive]
fn push(node: &Node, bounds: &[TopBound]) -> Result<Option<Node>> {
    if let Some(scan) = node.downcast_ref::<ScanExec>() {
        return Ok(Some(Arc::new(scan.with_top(bounds.to_vec()))));
    }
    // A group must have all its rows, and none is complete before the scan has ended.
    if node.is::<AggregateExec>() {
        return Ok(None);
    }
    let mut by_child = BTreeMap::<usize, Vec<TopBound>>::new();
    for bound in bounds {
        sources(node, bound.column)
            .into_iter()
            .for_each(|(child, column)| by_child.entry(child).or_default().push(bound.at(column)));
    }
    let (mut children, mut is_pushed) = (Vec::from_iter(node.children().into_iter().cloned()), false);
    for (child, own) in by_child.into_iter().filter(|(_, own)| own.len() == bounds.len()) {
        if let Some(bounded) = push(&children[child], &own)? {
            (children[child], is_pushed) = (bounded, true);
        }
    }
    is_pushed.then(|| replace_children_if_necessary(node.clone(), children)).transpose()
}
