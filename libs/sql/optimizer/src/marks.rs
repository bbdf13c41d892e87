//! A logical node that changes no row, and becomes a [`Relay`] for the physical rules to find.

use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::DFSchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use tarn_operators::{Relay, Step};

use crate::Node;

/// What a mark says of the plan below it.
pub(crate) trait Mark: Step + Copy + fmt::Debug + Eq + PartialOrd + Hash {
    fn over(self, plan: LogicalPlan) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Marked(plan, self)) })
    }

    fn planner() -> Arc<dyn ExtensionPlanner + Send + Sync> {
        Arc::new(MarkPlanner::<Self>(PhantomData))
    }

    /// Takes all marks of this kind out of a plan.
    fn remove(plan: Node, _: &ConfigOptions) -> Result<Node> {
        let remove = |node: Node| match node.downcast_ref::<Relay<Self>>() {
            Some(mark) => Ok(Transformed::yes(mark.input.clone())),
            None => Ok(Transformed::no(node)),
        };
        Ok(plan.transform_up(remove)?.data)
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Marked<M>(LogicalPlan, M);

impl<M: Mark> UserDefinedLogicalNodeCore for Marked<M> {
    fn name(&self) -> &str {
        M::NAME
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.0]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.1, f)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self(inputs.pop().unwrap_or_else(|| self.0.clone()), self.1))
    }

    fn necessary_children_exprs(&self, output: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output.to_vec()])
    }
}

struct MarkPlanner<M>(PhantomData<M>);

#[async_trait]
impl<M: Mark> ExtensionPlanner for MarkPlanner<M> {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Node],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Node>> {
        let marked = node.as_any().downcast_ref::<Marked<M>>().zip(inputs.first());
        Ok(marked.map(|(Marked(_, mark), input)| Relay::over(input.clone(), *mark)))
    }
}
