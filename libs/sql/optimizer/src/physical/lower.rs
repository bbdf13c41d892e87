//! Goes through a plan from the top, and makes the operators for each operation.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{NullHandling, UnnestOptions, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_plan::filter::FilterExecBuilder;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::unnest::{ListUnnest, UnnestExec};
use tarn_algebra::{
    Column, ColumnSet, Compiler, Computed, ExecutionScope, Expr, Operation, Plan, Scan, SortKey, Source, Unnested,
    WorkTableId, schema_of,
};
use tarn_functions::sizes;
use tarn_operators::{PlannedScan, RecursionExec, Relay, WorkTable};
use tarn_parquet::may_be_large;

use super::OperatorChoice;
use super::leaves::values;
use super::repeats::Repeat;
use super::rows::{Compiled, Rows, sort_keys};
use super::windows::wanted_numbers;

/// A sort that keeps only its first rows holds them all in memory. For more than this, a full sort is as fast.
const MAX_TOP_ROWS: usize = 100_000;

/// What the operation above needs. An operator may give more than that.
#[derive(Clone, Copy, Default)]
pub(super) struct Demand<'a> {
    /// `None` stands for all.
    pub(super) columns: Option<&'a ColumnSet>,
    /// How many rows are enough. If the rows are in an order, these must be the first.
    pub(super) rows: Option<usize>,
}

impl Demand<'_> {
    pub(super) fn wants(&self, column: &Column) -> bool {
        self.columns.is_none_or(|wanted| wanted.contains(column))
    }

    /// The positions of the wanted ones among `columns`, if an operator should leave the others out itself.
    pub(super) fn projection(&self, columns: &mut Vec<Column>) -> Option<Vec<usize>> {
        let positions = Vec::from_iter((0..columns.len()).filter(|at| self.wants(&columns[*at])));
        // On its way to another replica, a projection to no columns becomes one to all.
        if positions.is_empty() || positions.len() == columns.len() {
            return None;
        }
        columns.retain(|column| self.wants(column));
        Some(positions)
    }

    fn of_rows(rows: Option<usize>) -> Self {
        Self { columns: None, rows }
    }
}

pub(super) struct Lowering<'a> {
    pub(super) compiler: Compiler<'a>,
    pub(super) config: &'a ConfigOptions,
    pub(super) operator_choice: OperatorChoice,
    /// Inputs are lowered from left to right, so scans are met in this order.
    pub(super) scans: std::vec::IntoIter<PlannedScan>,
    pub(super) work_tables: HashMap<WorkTableId, WorkTable>,
    /// For a `row_number()` that is about to be lowered, the greatest number that the filter above lets pass.
    pub(super) wanted_numbers: HashMap<Column, usize>,
}

impl<'a> Lowering<'a> {
    pub(super) fn new(
        compiler: Compiler<'a>,
        config: &'a ConfigOptions,
        operator_choice: OperatorChoice,
        scans: Vec<PlannedScan>,
    ) -> Self {
        Self {
            compiler,
            config,
            operator_choice,
            scans: scans.into_iter(),
            work_tables: HashMap::new(),
            wanted_numbers: HashMap::new(),
        }
    }

    #[recursive::recursive]
    pub(super) fn lower(&mut self, plan: &Plan, demand: Demand<'_>) -> Result<Rows> {
        self.compiler.environment.check()?;
        // `SELECT DISTINCT ... LIMIT` does better to stop early.
        if let Operation::Aggregate { keys, sets: None, calls } = &plan.operation
            && (demand.rows.is_none() || !calls.is_empty())
            && let Some(found) = self.ask_for_dictionaries(&plan.inputs[0], keys, calls)
        {
            return self.group_by_text(found, keys, calls);
        }
        let mut input = |position: usize, rows| self.lower(&plan.inputs[position], Demand::of_rows(rows));
        match &plan.operation {
            Operation::Scan(scan) => self.scan(scan, demand),
            Operation::Values { columns, rows } => values(columns, rows, self.compiler.environment),
            Operation::Pick(columns) => {
                let wanted = ColumnSet::from_iter(columns.iter().filter(|column| demand.wants(column)).cloned());
                only(self.lower(&plan.inputs[0], Demand { columns: Some(&wanted), ..demand })?, &wanted)
            }
            Operation::Compute(items) => input(0, demand.rows).and_then(|rows| self.compute(rows, items, demand)),
            Operation::Filter(conditions) => {
                self.wanted_numbers.extend(wanted_numbers(conditions, &plan.inputs[0]));
                self.lower(&plan.inputs[0], Demand::default()).and_then(|rows| self.filter(rows, conditions, demand))
            }
            Operation::Join(join) => {
                let sides = [input(0, None)?, input(1, None)?];
                self.join(join, sides, demand)
            }
            Operation::Aggregate { keys, sets, calls } => {
                input(0, None).and_then(|rows| self.aggregate(rows, keys, sets.as_ref(), calls, demand))
            }
            Operation::Window { partition, order, calls } => {
                input(0, None).and_then(|rows| self.window(rows, partition, order, calls))
            }
            Operation::Sort(keys) => input(0, None).and_then(|rows| self.sort(rows, keys, demand.rows)),
            Operation::Limit { skip, fetch } => {
                // Arrow counts rows in signed numbers.
                let needed =
                    fetch.and_then(|fetch| fetch.checked_add(*skip)).filter(|rows| i64::try_from(*rows).is_ok());
                let mut rows = input(0, needed)?;
                if let Some(needed) = needed.filter(|_| rows.partitions() > 1) {
                    rows = rows.under(|input| LocalLimitExec::new(input, needed));
                }
                Ok(rows.gathered().under(|input| GlobalLimitExec::new(input, *skip, *fetch)))
            }
            Operation::Union { columns, sources } => {
                let branch = |(position, source): (usize, &Vec<Column>)| {
                    Ok(input(position, demand.rows)?.rename(source, columns)?.node)
                };
                let branches = sources.iter().enumerate().map(branch).collect::<Result<_>>()?;
                Ok(Rows { node: UnionExec::try_new(branches)?, columns: columns.clone() })
            }
            Operation::Unnest { lists, keeps_empty } => unnest(input(0, None)?, lists, *keeps_empty, demand),
            Operation::Recursion { id, columns, sources, is_distinct } => {
                let table = WorkTable::new(schema_of(columns));
                let start = input(0, None)?.pick(&sources[0])?.node;
                self.work_tables.insert(*id, table.clone());
                let step = self.lower(&plan.inputs[1], Demand::default())?.pick(&sources[1])?.node;
                Ok(Rows::new(RecursionExec::new(start, step, table, *is_distinct), columns.clone()))
            }
            Operation::Repeat(id) => {
                let rows = input(0, None)?;
                Ok(match self.compiler.execution_scope {
                    ExecutionScope::OneProcess => Rows { node: Relay::over(rows.node, Repeat::whole(*id)), ..rows },
                    ExecutionScope::Replicas => rows,
                })
            }
        }
    }

    fn scan(&mut self, scan: &Scan, demand: Demand<'_>) -> Result<Rows> {
        let missing = || internal_datafusion_err!("the plan has lost its scan of {}", scan.name);
        if let Source::WorkTable(id) = &scan.source {
            let node = self.work_tables.get(id).ok_or_else(missing)?.scan(&scan.outputs)?;
            return Ok(Rows { node, columns: scan.output_columns().cloned().collect() });
        }
        let PlannedScan { node, columns, unapplied } = self.scans.next().ok_or_else(missing)?;
        if unapplied.is_empty() {
            return Ok(Rows { node, columns });
        }
        let outputs = ColumnSet::from_iter(scan.output_columns().cloned());
        only(self.filter(Rows { node, columns }, &unapplied, Demand { columns: Some(&outputs), ..demand })?, &outputs)
    }

    /// Sorts all rows into one partition. If only the first `wanted` matter, the others may be left out.
    pub(super) fn sort(&self, rows: Rows, keys: &[SortKey], wanted: Option<usize>) -> Result<Rows> {
        let rows = match wanted.filter(|wanted| *wanted <= MAX_TOP_ROWS) {
            Some(wanted) => self.at_least_first(rows, &keys[..keys.len().min(1)], wanted)?,
            None => rows,
        };
        let (keys, most) = (
            sort_keys(keys, &rows.layout())?,
            if self.operator_choice == OperatorChoice::Spillable { 0 } else { MAX_TOP_ROWS },
        );
        Ok(rows.sorted_together(keys, wanted.filter(|wanted| *wanted <= most)))
    }

    pub(super) fn compute(&self, rows: Rows, items: &[Computed], demand: Demand<'_>) -> Result<Rows> {
        let layout = rows.layout();
        let mut all = handed_on(&rows, demand)?;
        for Computed { column, value } in items {
            all.push((column.clone(), self.compiler.compile(value, &layout)?));
        }
        self.check_constants(&all)?;
        rows.project(all)
    }

    /// A constant may be repeated for each row of a batch.
    fn check_constants(&self, items: &[(Column, Compiled)]) -> Result<()> {
        let (batch_rows, mut bytes) = (self.config.execution.batch_size.get(), 0);
        for (_, value) in items.iter().filter(|(column, _)| may_be_large(column.data_type())) {
            value.apply(|part| {
                bytes += part.downcast_ref::<Literal>().map_or(0, |own| own.value().size() - size_of_val(own.value()));
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        match batch_rows > 1 && bytes.saturating_mul(batch_rows) > sizes::MAX_RESULT_BYTES {
            true => Err(sizes::too_large("a constant", batch_rows)),
            false => Ok(()),
        }
    }

    pub(super) fn filter(&self, rows: Rows, conditions: &[Expr], demand: Demand<'_>) -> Result<Rows> {
        let condition = self.compiler.compile_conditions(conditions, &rows.layout())?;
        let Rows { node, mut columns } = rows;
        let projection = demand.projection(&mut columns);
        // A filter gathers the rows that pass until it has a batch of this size. With 1 it hands on what it has.
        let is_narrow = columns.iter().all(|column| !may_be_large(column.data_type()));
        let filter = FilterExecBuilder::new(condition, node)
            .with_batch_size(if is_narrow { self.config.execution.batch_size.get() } else { 1 })
            .with_fetch(demand.rows)
            .apply_projection(projection)?;
        Ok(Rows::new(filter.build()?, columns))
    }
}

/// Drops all other columns than `wanted`, and keeps those in the order that they have.
fn only(rows: Rows, wanted: &ColumnSet) -> Result<Rows> {
    let kept = Vec::from_iter(rows.columns.iter().filter(|column| wanted.contains(column)).cloned());
    rows.pick(&kept)
}

/// The wanted columns of `rows`, as items of a projection.
fn handed_on(rows: &Rows, demand: Demand<'_>) -> Result<Vec<(Column, Compiled)>> {
    let (layout, wanted) = (rows.layout(), rows.columns.iter().filter(|column| demand.wants(column)));
    wanted.map(|column| Ok((column.clone(), layout.read(column)?))).collect()
}

/// DataFusion puts the items in the place of their list, so each list gets a second column for that.
fn unnest(rows: Rows, lists: &[Unnested], keeps_empty: bool, demand: Demand<'_>) -> Result<Rows> {
    let (layout, mut all) = (rows.layout(), handed_on(&rows, demand)?);
    let places = (all.len()..all.len() + lists.len())
        .map(|index_in_input_schema| ListUnnest { index_in_input_schema, depth: 1 });
    for Unnested { list, item } in lists {
        all.push((item.clone(), layout.read(list)?));
    }
    let Rows { node, columns } = rows.project(all)?;
    let nulls = if keeps_empty { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
    let options = UnnestOptions::new().with_null_handling(nulls);
    let node = UnnestExec::new(node, places.collect(), Vec::new(), schema_of(&columns), options)?;
    Ok(Rows { node: Arc::new(node), columns })
}
