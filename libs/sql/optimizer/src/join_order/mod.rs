//! Goes through a plan, reorders its inner joins, and notes the likely sizes of the sides of every join.

mod estimate;
mod graph;
mod order;
mod selectivity;

use std::collections::HashMap;

use datafusion::error::Result;
use futures::future::try_join_all;
use tarn_algebra::{
    Column, ColumnSet, Environment, Expr, Join, JoinKind, Operation, Plan, Relation, Scan, SideRows, Source,
};

use self::estimate::{Estimate, EstimatedPlan};
use self::graph::JoinGraph;
use crate::filters::lake_table;

/// A side counts as repeating its values if each value is likely to have this many rows.
const SOME_REPEATS: f64 = 1.5;
/// Grouping pays once an average value gives this many pairs of rows. The most frequent values often give thousands of
/// times more.
const MANY_PAIRS: f64 = 8.0;

/// What the scans of a statement are likely to give.
#[derive(Default)]
pub(crate) struct Sizes {
    /// By the first column of the scan.
    tables: HashMap<Column, Estimate>,
    /// By the id of the shared query, with that query's columns.
    shared: HashMap<u64, (Estimate, Vec<Column>)>,
}

/// A semi or an anti join, without its left input.
struct Test {
    join: Join,
    other: Plan,
}

impl Sizes {
    /// Reads the manifests, if there is any join to order.
    pub(crate) async fn read(plans: impl Iterator<Item = &Plan>) -> Result<Self> {
        let operations = Vec::from_iter(plans.flat_map(Plan::nodes).map(|plan| &plan.operation));
        if !operations.iter().any(|operation| matches!(operation, Operation::Join(_))) {
            return Ok(Self::default());
        }
        let mut estimates = Vec::new();
        for operation in operations {
            if let Operation::Scan(scan) = operation {
                estimates.push(estimate_scan(scan));
            }
        }
        Ok(Self { tables: try_join_all(estimates).await?.into_iter().flatten().collect(), shared: HashMap::new() })
    }

    pub(crate) fn order_joins(&self, rows: &mut Relation, environment: &Environment) -> Result<Estimate> {
        let EstimatedPlan { plan, estimate } = self.visit(rows.plan.take(), environment)?;
        rows.plan = plan;
        Ok(estimate)
    }

    /// Orders the joins of a shared query, and keeps its size for its readers.
    pub(crate) fn order_shared(&mut self, id: u64, rows: &mut Relation, environment: &Environment) -> Result<()> {
        let estimate = self.order_joins(rows, environment)?;
        self.shared.insert(id, (estimate, rows.columns.clone()));
        Ok(())
    }

    fn scanned(&self, scan: &Scan) -> Option<Estimate> {
        match &scan.source {
            Source::Shared(shared) => {
                self.shared.get(&shared.id).map(|(estimate, columns)| estimate.renamed(columns, &scan.columns))
            }
            _ => self.tables.get(scan.columns.first()?).cloned(),
        }
    }

    #[recursive::recursive]
    fn visit(&self, mut plan: Plan, environment: &Environment) -> Result<EstimatedPlan> {
        environment.check()?;
        if let Operation::Scan(scan) = &plan.operation
            && let Some(estimate) = self.scanned(scan)
        {
            return Ok(EstimatedPlan { plan, estimate });
        }
        // Semi and anti joins on top of inner joins may be better off among them.
        let mut tests = Vec::new();
        while let Operation::Join(join @ Join { kind: JoinKind::Semi | JoinKind::Anti, .. }) = &plan.operation
            && !join.conditions.iter().any(|condition| condition.is_volatile() || condition.may_fail())
        {
            tests.push(Test { join: join.clone(), other: plan.inputs[1].take() });
            plan = plan.inputs[0].take();
        }
        if tests.is_empty() && !JoinGraph::can_move(&plan) {
            let inputs = plan.inputs.into_iter().map(|input| self.visit(input, environment));
            return Ok(over(plan.operation, inputs.collect::<Result<_>>()?));
        }
        let (graph, inputs) = JoinGraph::new(plan);
        let mut inputs = inputs.into_iter().map(|input| self.visit(input, environment)).collect::<Result<Vec<_>>>()?;
        let mut last = Vec::new();
        for Test { join, other } in tests.into_iter().rev() {
            let other = self.visit(other, environment)?;
            // A small set of keys cuts an input down cheaply. A large one is better met when few rows are left.
            match graph.only_input(&join.conditions) {
                Some(at) if join.kind == JoinKind::Semi && other.estimate.rows < inputs[at].estimate.rows => {
                    let input = inputs.remove(at);
                    inputs.insert(at, over(Operation::Join(join), vec![input, other]));
                }
                _ => last.push((join, other)),
            }
        }
        Ok(last
            .into_iter()
            .fold(graph.join(inputs)?, |all, (join, other)| over(Operation::Join(join), vec![all, other])))
    }
}

async fn estimate_scan(scan: &Scan) -> Result<Option<(Column, Estimate)>> {
    let Some((table, first)) = lake_table(scan).zip(scan.columns.first()) else { return Ok(None) };
    let whole = Estimate::of_table(&table.profile(&scan.columns, &scan.conditions).await?, &scan.columns);
    Ok(Some((first.clone(), whole.filtered(&scan.conditions))))
}

/// Puts an operation on its inputs.
fn over(mut operation: Operation, mut inputs: Vec<EstimatedPlan>) -> EstimatedPlan {
    if let (Operation::Join(join), [left, right]) = (&operation, inputs.as_slice())
        && let Some(keys) = repeated_keys(join, left, right)
    {
        let right = inputs.split_off(1);
        inputs.push(over(Operation::Aggregate { keys, sets: None, calls: Vec::new() }, right));
    }
    let (inputs, estimates): (Vec<_>, Vec<_>) = inputs.into_iter().map(|input| (input.plan, input.estimate)).unzip();
    if let (Operation::Join(join), [left, right]) = (&mut operation, estimates.as_slice()) {
        join.side_rows = Some(side_rows(left, right));
    }
    EstimatedPlan { estimate: Estimate::of_operation(&operation, estimates), plan: Plan { operation, inputs } }
}

/// A join that only asks whether a row has a match still goes through all its matches. If both sides repeat their
/// values, these are the columns by which the right one should be grouped first.
fn repeated_keys(join: &Join, left: &EstimatedPlan, right: &EstimatedPlan) -> Option<Vec<Column>> {
    if join.kind.gives_right() || join.conditions.iter().any(Expr::is_volatile) {
        return None;
    }
    let used = ColumnSet::from_iter(join.conditions.iter().flat_map(Expr::columns));
    let keys = |side: &EstimatedPlan| Vec::from_iter(side.plan.columns().intersection(&used).cloned());
    let repeats = |side: &EstimatedPlan| side.estimate.rows / side.estimate.groups(&keys(side));
    let is_exact = |key: &Column| !key.data_type().is_floating() && !key.data_type().is_nested();
    let is_worth_it = repeats(left).min(repeats(right)) >= SOME_REPEATS && repeats(left) * repeats(right) >= MANY_PAIRS;
    Some(keys(right)).filter(|keys| is_worth_it && !keys.is_empty() && keys.iter().all(is_exact))
}

fn side_rows(left: &Estimate, right: &Estimate) -> SideRows {
    SideRows { left: left.rows as usize, right: right.rows as usize }
}

/// The two values of `a = b`, or of `a IS NOT DISTINCT FROM b`.
pub(crate) fn equated(condition: &Expr) -> Option<[&Expr; 2]> {
    use datafusion::logical_expr::Operator::{Eq, IsNotDistinctFrom};
    match condition.parts() {
        (tarn_algebra::Op::Binary(Eq | IsNotDistinctFrom), [left, right]) if !condition.is_volatile() => {
            Some([left, right])
        }
        _ => None,
    }
}
