//! Chooses DataFusion's operators for an optimized plan, and puts in the sorts and exchanges that they need.
//!
//! The rows of an operator come in partitions, one for each thread. An exchange gathers those into one, or sends rows
//! with equal keys to the same one. No rule of DataFusion's moves or removes an operator afterwards.

mod aggregates;
mod grouping_sets;
mod joins;
mod key_filters;
mod leaves;
mod lower;
mod repeats;
mod rows;
mod text_groups;
mod top;
mod windows;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use aggregates::compile_aggregate;
use datafusion::catalog::TableProvider;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::ensure_coop::EnsureCooperative;
use datafusion::physical_plan::ExecutionPlan;
use tarn_algebra::{Compiler, Environment, ExecutionScope, Relation};

use self::lower::{Demand, Lowering};

type Node = Arc<dyn ExecutionPlan>;

/// The rows of the steps that have run, by their ids.
pub type SharedRows = HashMap<u64, Arc<dyn TableProvider>>;

/// Which operators a plan has where there is a choice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OperatorChoice {
    /// The fastest operators. Among them, hash joins, top-N sorts and some distinct aggregates cannot spill.
    Fast,
    /// Only operators that can spill.
    Spillable,
}

/// Where and how a plan will run.
pub struct Target<'a> {
    /// The settings that the plan obeys: the number of partitions and the batch size.
    pub session: &'a SessionState,
    /// The statement's clock and settings.
    pub environment: &'a Environment,
    /// Whether parts of the plan may go to other replicas.
    pub execution_scope: ExecutionScope,
    /// Whether speed or memory comes first.
    pub operator_choice: OperatorChoice,
    /// What the plan's scans of shared queries read.
    pub shared: &'a SharedRows,
    /// May repartition the files of a scan, before anything is built on it.
    pub adjust_scan: &'a (dyn Fn(Node) -> Node + Sync),
}

/// The operators that give the columns of `rows`, in their order.
pub async fn plan(rows: &Arc<Relation>, target: &Target<'_>) -> Result<Node> {
    let scans = leaves::plan_scans(rows, target).await?;
    let (rows, config, execution_scope) =
        (rows.clone(), target.session.config_options().clone(), target.execution_scope);
    let operator_choice = target.operator_choice;
    let work = move |environment: &Environment| {
        let mut lowering = Lowering::new(Compiler { environment, execution_scope }, &config, operator_choice, scans);
        let plan = crate::distinct::group_by_each(rows.plan.clone(), operator_choice);
        let node = lowering.lower(&plan, Demand::default())?.pick(&rows.columns)?.node;
        let node = match execution_scope {
            ExecutionScope::OneProcess => repeats::share(key_filters::add(node, environment)?)?,
            ExecutionScope::Replicas => node,
        };
        EnsureCooperative::new().optimize(node, &config)
    };
    target.environment.run_blocking(work).await
}
