//! Keeps an operator from acting on what DataFusion has concluded about its input.
//!
//! Each of DataFusion's operators says how its rows are ordered and which columns are constant. A sort above it then
//! skips keys, and an aggregate ends its groups early. Some of those claims are false: a running `max` is said to have
//! its NULLs last, though they come first (since apache/datafusion#14813). So a sort or an aggregate whose input claims
//! anything gets this node in between.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};

type Node = Arc<dyn ExecutionPlan>;

/// Gives the rows of its input, and claims nothing about them but how they are partitioned.
#[derive(Debug)]
pub struct ForgetExec {
    input: Node,
    properties: Arc<PlanProperties>,
}

impl ForgetExec {
    /// Puts the node above `input`.
    pub fn over(input: Node) -> Node {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            input.output_partitioning().clone(),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Arc::new(Self { input, properties: Arc::new(properties) })
    }

    /// Puts the node above `input` if that makes any claim.
    pub fn if_needed(input: Node) -> Node {
        let claims = input.equivalence_properties();
        let is_silent =
            claims.oeq_class().is_empty() && claims.eq_group().is_empty() && claims.constraints().is_empty();
        if is_silent { input } else { Self::over(input) }
    }
}

impl DisplayAs for ForgetExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for ForgetExec {
    fn name(&self) -> &str {
        "ForgetOrderExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Node> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Node>) -> Result<Node> {
        Ok(Self::over(children.pop().unwrap_or_else(|| self.input.clone())))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
