//! Decides for each view, query of `WITH` and other shared query whether its readers get a copy of it, or its rows.
//!
//! A copy is usually better, since a reader's conditions can move into it. But two copies must give the same rows, and
//! copies of copies must not multiply: 24 queries that each read the one before twice would become 16 million. So a
//! query that has several readers is computed once if it is large, or if two runs of it might differ.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::WindowFrameUnits;
use tarn_algebra::{Column, Computed, Environment, Expr, Operation, Plan, Relation, Scan, Shared, Source};

use crate::{decorrelate, simplify};

/// How many operations the copies of one query may have together.
const MAX_COPIED_OPERATIONS: usize = 400;
/// DataFusion's time for a plan grows faster than the plan, and it runs a plan by recursion.
const MAX_OPERATIONS: usize = 10_000;

/// The aggregates whose result does not depend on the order of their rows.
const EXACT_AGGREGATES: [&str; 8] = ["bit_and", "bit_or", "bit_xor", "bool_and", "bool_or", "count", "max", "min"];
const RANKS: [&str; 4] = ["cume_dist", "dense_rank", "percent_rank", "rank"];

/// A query, and the shared queries that must run before it. Each of those reads only the ones before it.
pub(crate) struct Program {
    pub(crate) kept: Vec<MaterializedQuery>,
    pub(crate) result: Relation,
}

pub(crate) struct MaterializedQuery {
    pub(crate) id: u64,
    pub(crate) name: Arc<str>,
    pub(crate) rows: Relation,
}

impl Program {
    pub(crate) fn relations(&self) -> impl Iterator<Item = &Relation> {
        self.kept.iter().map(|kept| &kept.rows).chain([&self.result])
    }
}

/// The shared queries that have been found.
#[derive(Default)]
struct SharedQueries {
    /// Each comes after those that it reads.
    queries: Vec<MaterializedQuery>,
    readers: HashMap<u64, usize>,
}

/// A query whose readers get copies.
struct InlinedQuery {
    rows: Relation,
    readers_left: usize,
}

/// Simplifies and decorrelates a query and all that it reads, and puts in the copies.
pub(crate) fn expand(rows: Relation, environment: &Environment) -> Result<Program> {
    let mut found = SharedQueries::default();
    let mut result = found.prepare(rows, environment)?;
    let (mut kept, mut copied) = (Vec::new(), HashMap::new());
    for mut query in found.queries {
        put_in_copies(&mut query.rows.plan, &mut copied, environment)?;
        let readers = found.readers[&query.id];
        let is_small = || readers * query.rows.plan.nodes().count() <= MAX_COPIED_OPERATIONS;
        if readers == 1 || (is_small() && query.rows.plan.nodes().all(|plan| is_repeatable(&plan.operation))) {
            copied.insert(query.id, InlinedQuery { rows: query.rows, readers_left: readers });
        } else {
            kept.push(query);
        }
    }
    put_in_copies(&mut result.plan, &mut copied, environment)?;
    let program = Program { kept, result };
    if program.relations().flat_map(|rows| rows.plan.nodes()).count() > MAX_OPERATIONS {
        return plan_err!("the statement is too large: its plan has more than {MAX_OPERATIONS} operations");
    }
    Ok(program)
}

fn shared_source(operation: &Operation) -> Option<(&Scan, &Arc<Shared>)> {
    match operation {
        Operation::Scan(scan @ Scan { source: Source::Shared(shared), .. }) => Some((scan, shared)),
        _ => None,
    }
}

impl SharedQueries {
    #[recursive::recursive]
    fn prepare(&mut self, mut rows: Relation, environment: &Environment) -> Result<Relation> {
        simplify::simplify_plan(&mut rows.plan, environment)?;
        rows.plan = decorrelate::decorrelate(rows.plan, environment)?;
        for (scan, shared) in rows.plan.nodes().filter_map(|plan| shared_source(&plan.operation)) {
            let readers = self.readers.entry(shared.id).or_default();
            *readers += 1;
            if *readers == 1 {
                let rows = self.prepare(shared.rows.clone(), environment)?;
                self.queries.push(MaterializedQuery { id: shared.id, name: scan.name.clone(), rows });
            }
        }
        Ok(rows)
    }
}

#[recursive::recursive]
fn put_in_copies(plan: &mut Plan, copied: &mut HashMap<u64, InlinedQuery>, environment: &Environment) -> Result<()> {
    environment.check()?;
    let Some((scan, shared)) = shared_source(&plan.operation) else {
        return plan.inputs.iter_mut().try_for_each(|input| put_in_copies(input, copied, environment));
    };
    let Some(query) = copied.get_mut(&shared.id) else { return Ok(()) };
    query.readers_left -= 1;
    let mut rows = match query.readers_left {
        0 => Relation { plan: query.rows.plan.take(), columns: query.rows.columns.clone() },
        _ => environment.copy(&query.rows)?,
    };
    // The copy gives the very columns that the scan did.
    let (mut new_names, mut repeats) = (HashMap::<Column, Column>::new(), Vec::new());
    for (own, wanted) in rows.columns.iter().zip(&scan.columns) {
        match new_names.get(own) {
            Some(first) => repeats.push(Computed { column: wanted.clone(), value: first.into() }),
            None => drop(new_names.insert(own.clone(), wanted.clone())),
        }
    }
    rows.plan.rename(&new_names);
    *plan = rows.plan.compute(repeats);
    Ok(())
}

/// Whether an operation gives the same rows each time that its inputs do, in whatever order those come.
fn is_repeatable(operation: &Operation) -> bool {
    let is_exact = |name: &str, result: &Column| {
        let name = name.trim_start_matches("plain_").trim_start_matches("collected_");
        EXACT_AGGREGATES.contains(&name) || (matches!(name, "sum" | "avg") && !result.data_type().is_floating())
    };
    match operation {
        Operation::Limit { .. } => false,
        Operation::Aggregate { calls, .. } => calls.iter().all(|call| is_exact(call.function.name(), &call.column)),
        Operation::Window { calls, .. } => calls.iter().all(|call| {
            let is_whole = call.frame.start_bound.is_unbounded() && call.frame.end_bound.is_unbounded();
            let ignores_ties = is_whole || call.frame.units != WindowFrameUnits::Rows;
            RANKS.contains(&call.function.name()) || (ignores_ties && is_exact(call.function.name(), &call.column))
        }),
        other => !other.exprs().into_iter().any(Expr::is_volatile),
    }
}

/// Adds the positions of the columns that the scans of `plan` read from each shared query.
pub(crate) fn note_columns_read(plan: &Plan, read: &mut HashMap<u64, BTreeSet<usize>>) {
    for (scan, shared) in plan.nodes().filter_map(|plan| shared_source(&plan.operation)) {
        read.entry(shared.id).or_default().extend(&scan.outputs);
    }
}

/// Makes the columns that no scan reads a NULL of no size. The others keep their positions.
pub(crate) fn blank_other_columns(rows: &mut Relation, read: &BTreeSet<usize>) -> Result<()> {
    let mut blank = Vec::new();
    let unread = Computed::add(&mut blank, "unread", Expr::null(&arrow::datatypes::DataType::Null)?);
    for (_, column) in rows.columns.iter_mut().enumerate().filter(|(position, _)| !read.contains(position)) {
        *column = unread.clone();
    }
    rows.plan = rows.plan.take().compute(blank);
    Ok(())
}
