//! Makes plans faster, and leaves their answers as they are.
//!
//! DataFusion joins tables in the order in which they are written. This crate orders them by their likely sizes, and
//! lets the keys on one side of a join cut down the scans on the other. It computes a repeated aggregate once.

#![warn(clippy::unwrap_used)]

mod decimals;
mod estimate;
mod join_graph;
mod key_filters;
mod marks;
mod names;
mod not_in;
mod order;
mod reorder;
mod repeats;
mod selectivity;
mod sides;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{Analyze, Explain, LogicalPlan, TableScan};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

pub use crate::decimals::AlignScales;
use crate::marks::Mark;
pub use crate::names::map_keeping_names;
use crate::repeats::Repeat;
use crate::sides::Rows;

/// The name of the function that the planner divides decimals with. Like the operator, it fails on a zero.
pub const ROUNDED_DIVIDE: &str = "rounded_divide";

type Node = Arc<dyn ExecutionPlan>;
type Rules = Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>;

/// Orders joins, and then plans as DataFusion does. It needs [`rules`].
#[derive(Debug)]
pub struct CostPlanner;

#[async_trait]
impl QueryPlanner for CostPlanner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Node> {
        let mut plan = plan.clone();
        match &mut plan {
            LogicalPlan::Explain(explain) if !explain.logical_optimization_succeeded => {}
            LogicalPlan::Explain(Explain { plan: query, .. }) | LogicalPlan::Analyze(Analyze { input: query, .. }) => {
                *query = Arc::new(improve(query.as_ref().clone()).await?);
            }
            query => *query = improve(std::mem::take(query)).await?,
        }
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Rows::planner(), Repeat::planner()]);
        planner.create_physical_plan(&plan, session).await
    }
}

/// `query` must have been optimized.
async fn improve(query: LogicalPlan) -> Result<LogicalPlan> {
    repeats::mark(reorder::reorder(not_in::simplify(query).await?).await?)
}

/// Scans compare their tables by name, and two views may mean different versions by one.
fn is_same_scan(a: &TableScan, b: &TableScan) -> bool {
    Arc::ptr_eq(&a.source, &b.source) && a == b
}

/// Where a plan will run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Its nodes may share memory.
    OneProcess,
    /// They may be sent elsewhere.
    Replicas,
}

/// DataFusion's rules for physical plans, with this crate's among them.
pub fn rules(reach: Reach) -> Rules {
    let mut rules = Rules::new();
    let own = |name, rewrite| Arc::new(Rule(name, rewrite)) as Arc<dyn PhysicalOptimizerRule + Send + Sync>;
    rules.extend((reach == Reach::Replicas).then(|| own("drop_repeats", Repeat::remove)));
    for rule in PhysicalOptimizer::new().rules {
        if rule.name() != JoinSelection::new().name() {
            rules.push(rule);
            continue;
        }
        rules.extend((reach == Reach::OneProcess).then(|| own("share_hash_tables", sides::share_hash_tables)));
        rules.extend([rule, own("drop_estimates", Rows::remove)]);
    }
    if reach == Reach::OneProcess {
        rules.extend([own("key_filters", key_filters::add), own("share_repeats", repeats::share)]);
    }
    rules
}

#[derive(Debug)]
struct Rule(&'static str, fn(Node, &ConfigOptions) -> Result<Node>);

impl PhysicalOptimizerRule for Rule {
    fn optimize(&self, plan: Node, config: &ConfigOptions) -> Result<Node> {
        self.1(plan, config)
    }

    fn name(&self) -> &str {
        self.0
    }

    fn schema_check(&self) -> bool {
        true
    }
}
