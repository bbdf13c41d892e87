//! Chooses the operators of window functions.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Operator, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, create_window_expr};
use tarn_algebra::{Column, ColumnSet, ExecutionScope, Expr, Layout, Op, Operation, Plan, SortKey, WindowCall};
use tarn_operators::{ForgetExec, GroupTop, Relay, RunningCall, RunningFunction, RunningWindow};

use super::OperatorChoice;
use super::key_filters::position;
use super::lower::Lowering;
use super::rows::{Compiled, Rows, read_all, sort_keys};

/// The most earlier values that a running window keeps for `lag`.
const MAX_LAG: usize = 64;

impl Lowering<'_> {
    pub(super) fn window(
        &mut self,
        rows: Rows,
        partition: &[Column],
        order: &[SortKey],
        calls: &[WindowCall],
    ) -> Result<Rows> {
        let is_here = self.compiler.execution_scope == ExecutionScope::OneProcess;
        let most = only_numbers(calls)
            .filter(|_| is_here)
            .and_then(|column| self.wanted_numbers.remove(column))
            .filter(|_| self.operator_choice == OperatorChoice::Fast);
        let rows = match most {
            Some(most) if partition.is_empty() => self.sort(rows, order, Some(most))?,
            None if partition.is_empty() => self.sort(rows, order, None)?,
            _ => rows,
        };
        let layout = rows.layout();
        let partition = read_all(&Vec::from_iter(ColumnSet::from_iter(partition.iter().cloned())), &layout)?;
        let order = sort_keys(order, &layout)?;
        let compile = |call: &WindowCall| {
            let arguments = call.arguments.iter().map(|argument| self.compiler.compile(argument, &layout));
            create_window_expr(
                &call.function,
                call.column.name().to_owned(),
                &arguments.collect::<Result<Vec<_>>>()?,
                &partition,
                &order,
                call.frame.clone().into(),
                layout.schema().clone(),
                call.ignores_nulls,
                call.is_distinct,
                self.compile_filter(call.filter.as_ref(), &layout)?,
            )
        };
        let functions = calls.iter().map(compile).collect::<Result<Vec<_>>>()?;
        let (is_partitioned, positions) = (!partition.is_empty(), flat_positions(&partition, &rows));
        let rows = match (most, &positions) {
            (Some(most), Some(keys)) if is_partitioned => thinned(rows, keys, &order, most),
            _ => rows,
        };
        let order_positions = flat_positions(order.iter().map(|key| &key.expr), &rows);
        let by_partition = partition.iter().map(|key| PhysicalSortExpr::new(key.clone(), SortOptions::default()));
        let keys = by_partition.chain(order).collect();
        let Rows { node, mut columns } = match is_partitioned {
            false => rows,
            true if rows.has_together(&partition) => rows.sorted(keys, None),
            true => rows.hashed(partition, self.config.execution.target_partitions)?.sorted(keys, None),
        };
        columns.extend(calls.iter().map(|call| call.column.clone()));
        let running = calls.iter().map(|call| self.running_call(call, &layout).filter(|_| is_here)).collect();
        if let (Some(calls), Some(partition), Some(order)) = (running, positions, order_positions) {
            let results = functions.iter().map(|function| function.field());
            let fields = layout.schema().fields().iter().cloned().map(Ok).chain(results).collect::<Result<Vec<_>>>()?;
            let window = RunningWindow { schema: Arc::new(Schema::new(fields)), partition, order, calls };
            return Ok(Rows { node: Relay::over(node, window), columns });
        }
        Ok(match functions.iter().all(|function| function.uses_bounded_memory()) {
            true => Rows::new(
                BoundedWindowAggExec::try_new(functions, node, InputOrderMode::Sorted, is_partitioned)?,
                columns,
            ),
            false => Rows::new(WindowAggExec::try_new(functions, node, is_partitioned)?, columns),
        })
    }

    /// `None` unless a [`RunningWindow`] can compute the call.
    fn running_call(&self, call: &WindowCall, layout: &Layout) -> Option<RunningCall> {
        let WindowCall { function, arguments, frame, is_distinct: false, ignores_nulls: false, filter: None, .. } =
            call
        else {
            return None;
        };
        let read = |value: &Expr| self.compiler.compile(value, layout).ok();
        let is_running = frame.start_bound.is_unbounded() && frame.end_bound == WindowFrameBound::CurrentRow;
        let function = match (function.name(), &arguments[..]) {
            ("row_number", []) => RunningFunction::RowNumber,
            ("rank", []) => RunningFunction::Rank,
            ("dense_rank", []) => RunningFunction::DenseRank,
            ("lag", [value, others @ ..])
                if value.as_column().is_some() && value.data_type() == call.column.data_type() =>
            {
                RunningFunction::Lag(read(value)?, lag_offset(others)?)
            }
            ("count", [value]) if is_running => RunningFunction::Count(read(value)?),
            ("sum", [value])
                if is_running && matches!(value.data_type(), DataType::Int64 | DataType::Decimal128(..)) =>
            {
                RunningFunction::Sum(read(value)?)
            }
            _ => return None,
        };
        let has_frame = matches!(function, RunningFunction::Count(_) | RunningFunction::Sum(_));
        Some(RunningCall { function, includes_peers: has_frame && frame.units != WindowFrameUnits::Rows })
    }
}

/// How far `lag` looks back with these further arguments, if that is not far and its default is NULL.
fn lag_offset(arguments: &[Expr]) -> Option<usize> {
    let [offset, default @ ..] = arguments else { return Some(1) };
    let ScalarValue::Int64(Some(offset)) = offset.as_literal()?.cast_to(&DataType::Int64).ok()? else { return None };
    usize::try_from(offset).ok().filter(|offset| *offset <= MAX_LAG && default.iter().all(Expr::is_null_literal))
}

/// Whether the window has nothing to do but to number its rows.
fn only_numbers(calls: &[WindowCall]) -> Option<&Column> {
    let [call] = calls else { return None };
    (call.function.name() == "row_number" && call.filter.is_none()).then_some(&call.column)
}

/// For a filter such as `rn <= 3` right above `row_number()`: the window's column, and the greatest number that can
/// pass.
pub(super) fn wanted_numbers(conditions: &[Expr], mut input: &Plan) -> Option<(Column, usize)> {
    while matches!(input.operation, Operation::Pick(_) | Operation::Compute(_)) {
        input = &input.inputs[0];
    }
    let Operation::Window { calls, .. } = &input.operation else { return None };
    let number = only_numbers(calls)?;
    let greatest = |condition: &Expr| {
        let (Op::Binary(operator), [value, limit]) = condition.parts() else { return None };
        let mut value = value;
        while let (Op::Cast, [inner]) = value.parts()
            && value.data_type().is_integer()
        {
            value = inner;
        }
        let limit = limit.as_literal().filter(|_| value.as_column() == Some(number))?;
        let ScalarValue::UInt64(Some(limit)) = limit.cast_to(&DataType::UInt64).ok()? else {
            return None;
        };
        match operator {
            Operator::Eq | Operator::LtEq => usize::try_from(limit).ok(),
            Operator::Lt => usize::try_from(limit.checked_sub(1)?).ok(),
            _ => None,
        }
    };
    Some((number.clone(), conditions.iter().filter_map(greatest).min().filter(|most| *most > 0)?))
}

/// The positions of some columns, unless one is nested.
fn flat_positions<'a>(keys: impl IntoIterator<Item = &'a Compiled>, rows: &Rows) -> Option<Vec<usize>> {
    keys.into_iter().map(|key| position(key).filter(|at| !rows.columns[*at].data_type().is_nested())).collect()
}

/// Rows that include the first `most` of each partition.
fn thinned(rows: Rows, keys: &[usize], order: &[PhysicalSortExpr], most: usize) -> Rows {
    match flat_positions(order.iter().map(|key| &key.expr), &rows) {
        Some(positions) if !order.is_empty() && most <= GroupTop::MAX_ROWS => {
            let order = positions.into_iter().zip(order.iter().map(|key| key.options)).collect();
            Rows {
                node: Relay::over(
                    ForgetExec::if_needed(rows.node),
                    GroupTop { keys: keys.to_vec(), order, rows: most },
                ),
                ..rows
            }
        }
        _ => rows,
    }
}
