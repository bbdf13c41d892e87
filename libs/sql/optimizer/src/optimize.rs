//! Runs the rewrites of a plan in their order.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use tarn_algebra::{Environment, Explain, Names, Operation, Query, Relation};

use crate::join_order::Sizes;
use crate::sharing::{MaterializedQuery, Program};
use crate::{common, distinct, filters, not_in, prune, repeats, sharing};

/// A query that has no subqueries left, and is ready for its operators to be chosen.
pub struct Optimized {
    /// The queries that run first, each once and in this order. Later ones, and `rows`, scan their results.
    pub steps: Vec<SharedStep>,
    /// The result.
    pub rows: Arc<Relation>,
    /// The schema that the client gets.
    pub schema: SchemaRef,
    /// Present if the client gets the plan, and not the rows.
    pub explain: Option<Explain>,
    /// The statement's clock and settings.
    pub environment: Environment,
}

/// A query whose rows are kept for several scans.
pub struct SharedStep {
    /// The id that those scans have for their source.
    pub id: u64,
    /// What `EXPLAIN` calls the query.
    pub name: Arc<str>,
    /// The query's rows.
    pub rows: Arc<Relation>,
}

/// Rewrites a query. Only the metadata of its tables is read, for their sizes and for the columns that have no NULL.
pub async fn optimize(query: Arc<Query>, environment: &Environment) -> Result<Optimized> {
    let (schema, explain) = (query.schema.clone(), query.explain);
    let program = environment.run_blocking(move |environment| flatten(query.rows.clone(), environment)).await?;
    let plans = || program.relations().map(|rows| &rows.plan);
    let (sizes, never_null) = futures::try_join!(Sizes::read(plans()), not_in::columns_without_null(plans()))?;
    let program = environment.run_blocking(move |environment| {
        let (mut program, mut sizes) = (program, sizes);
        for MaterializedQuery { id, name: _, rows } in &mut program.kept {
            not_in::simplify(&mut rows.plan, &never_null);
            sizes.order_shared(*id, rows, environment)?;
        }
        not_in::simplify(&mut program.result.plan, &never_null);
        sizes.order_joins(&mut program.result, environment)?;
        finish(program, environment)
    });
    let Program { kept, result } = program.await?;
    let steps = kept
        .into_iter()
        .map(|MaterializedQuery { id, name, rows }| SharedStep { id, name, rows: rows.into() })
        .collect();
    Ok(Optimized { steps, rows: result.into(), schema, explain, environment: environment.clone() })
}

/// Simplifies expressions, turns subqueries into joins, and moves each condition as far down as it can go.
fn flatten(rows: Relation, environment: &Environment) -> Result<Program> {
    let mut program = sharing::expand(rows, environment)?;
    let mut readers = filters::Readers::default();
    program.result.plan = filters::push_down(program.result.plan.take(), environment)?;
    readers.add(&program.result.plan);
    for MaterializedQuery { id, name: _, rows } in program.kept.iter_mut().rev() {
        let wanted = readers.conditions_on(*id, &rows.columns);
        rows.plan = filters::push_down(rows.plan.take().filter(wanted), environment)?;
        readers.add(&rows.plan);
    }
    Ok(program)
}

/// Drops the columns that nothing needs, and lets equal work be done once. A reader comes before what it reads.
fn finish(Program { kept, mut result }: Program, environment: &Environment) -> Result<Program> {
    let mut read = HashMap::<u64, BTreeSet<usize>>::new();
    let finish_one = |rows: &mut Relation, read: &mut HashMap<_, _>| {
        prune::prune(rows, environment)?;
        rows.plan = common::compute_once(distinct::group_twice(rows.plan.take()));
        repeats::mark(&mut rows.plan, environment)?;
        sharing::note_columns_read(&rows.plan, read);
        Result::<()>::Ok(())
    };
    finish_one(&mut result, &mut read)?;
    let mut needed = Vec::new();
    for mut step in kept.into_iter().rev() {
        if let Some(positions) = read.remove(&step.id) {
            sharing::blank_other_columns(&mut step.rows, &positions)?;
            finish_one(&mut step.rows, &mut read)?;
            needed.insert(0, step);
        }
    }
    Ok(Program { kept: needed, result })
}

impl Optimized {
    /// Whether the query is one scan that applies all conditions itself.
    pub fn is_filtered_scan(&self) -> bool {
        let is_plain = |operation: &Operation| {
            matches!(operation, Operation::Scan(_) | Operation::Compute(_) | Operation::Pick(_))
        };
        self.steps.is_empty() && self.rows.plan.nodes().all(|plan| is_plain(&plan.operation))
    }

    /// The plan as `EXPLAIN` shows it.
    pub fn to_text(&self) -> String {
        let text = |rows: &Relation| rows.plan.to_text(&mut Names::default());
        let steps = self.steps.iter().map(|step| format!("Computed first, as {}:\n{}\n", step.name, text(&step.rows)));
        steps.chain([text(&self.rows)]).collect::<Vec<_>>().join("\n")
    }
}
