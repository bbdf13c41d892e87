//! Bounds the memory that DataFusion's operators take without asking the pool.
//!
//! DataFusion's operators gather rows into batches by count, however large the rows are, and its windows hold rows
//! without reserving anything. [`guard`] puts nodes around them that watch the rows go by.

mod collecting;
mod pool;
mod turns;
mod wide_rows;
mod windows;

use std::sync::Arc;

pub use collecting::COLLECTING;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
pub(crate) use pool::Pool;
pub use turns::{MemoryQueue, Run};
pub use wide_rows::FirstRows;
pub(crate) use wide_rows::{WideRows, check_for_worker};

type Node = Arc<dyn ExecutionPlan>;

/// Adds the nodes to a plan that runs in this process. `first_rows` tells them whether it could still run again.
pub fn guard(plan: Node, first_rows: &FirstRows) -> Result<Node> {
    let guard = |node: Node| {
        let guarded = collecting::guard(windows::guard(wide_rows::guard_inputs(node.clone(), first_rows)?)?)?;
        Ok(if Arc::ptr_eq(&guarded, &node) { Transformed::no(node) } else { Transformed::yes(guarded) })
    };
    Ok(plan.transform_up(guard)?.data)
}
