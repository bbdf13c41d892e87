//! One plan to run, and what is to become of its rows.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::analyze::AnalyzeExec;
use tarn_algebra::{Environment, ExecutionScope, Explain, Relation};
use tarn_optimizer::Optimized;
use tarn_optimizer::physical::{self, OperatorChoice, SharedRows, Target};

use crate::Destination;

type Node = Arc<dyn ExecutionPlan>;

#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub(crate) rows: &'a Arc<Relation>,
    pub(crate) environment: &'a Environment,
    pub(crate) shared: &'a SharedRows,
    pub(crate) purpose: Purpose<'a>,
    pub(crate) operator_choice: OperatorChoice,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Read,
    Write(&'a Destination),
    /// The rows are dropped, and the plan is shown with what each operator did.
    Analyze(Explain),
}

impl<'a> Job<'a> {
    /// The last part of a query, after its steps have given `shared`.
    pub(crate) fn new(query: &'a Optimized, shared: &'a SharedRows, purpose: Purpose<'a>) -> Self {
        Self {
            rows: &query.rows,
            environment: &query.environment,
            shared,
            purpose,
            operator_choice: OperatorChoice::Fast,
        }
    }

    /// The operators that give the rows.
    pub(crate) async fn plan(
        &self,
        session: &SessionState,
        execution_scope: ExecutionScope,
        adjust_scan: &(dyn Fn(Node) -> Node + Sync),
    ) -> Result<Node> {
        let Self { environment, shared, operator_choice, .. } = *self;
        let target = Target { session, environment, execution_scope, operator_choice, shared, adjust_scan };
        physical::plan(self.rows, &target).await
    }

    /// Adds the operators that write the rows, if they are to be written.
    pub(crate) fn written(&self, rows: Node, execution_scope: ExecutionScope) -> Result<Node> {
        match self.purpose {
            Purpose::Write(destination) => {
                destination.over(rows, &self.environment.zone, execution_scope == ExecutionScope::Replicas)
            }
            Purpose::Read | Purpose::Analyze(_) => Ok(rows),
        }
    }

    /// Adds the operator of `EXPLAIN ANALYZE`, if that was asked for.
    pub(crate) fn measured(&self, rows: Node) -> Node {
        match self.purpose {
            Purpose::Analyze(explain) => {
                Arc::new(AnalyzeExec::builder(explain.verbose, false, rows, LogicalPlan::explain_schema()).build())
            }
            Purpose::Read | Purpose::Write(_) => rows,
        }
    }
}
