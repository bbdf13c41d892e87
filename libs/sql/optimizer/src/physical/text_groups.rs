//! Groups by text without expanding it, if an aggregate stands right above a scan. See [`TextGroups`].
//!
//! ```text
//! Aggregate: by [shelf] n := sum(net)             AggregateExec: mode=Final
//!   Compute: shelf := lower(url),                   TextGroupsExec: dictionaries=[url], which computes lower(url)
//!            net := price * share                     ProjectionExec: url, net := price * share
//!     Scan: url, price, share                           IcebergScanExec: url as a dictionary, price, share
//! ```

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::error::Result;
use tarn_algebra::{
    AggregateCall, Column, ColumnSet, Computed, ExecutionScope, Expr, Layout, Operation, Plan, Source, schema_of,
};
use tarn_operators::{GroupCall, Relay, ScanExec, TextGroups};

use super::aggregates::Partial;
use super::lower::{Demand, Lowering};
use super::rows::Rows;

/// The aggregates with a small state, which does not depend on the order of the rows.
const FUNCTIONS: [&str; 7] = ["avg", "bool_and", "bool_or", "count", "max", "min", "sum"];

/// An aggregate's input, taken apart into what the keys need and what all else does.
pub(super) struct TextKeys {
    /// The scan's columns that the keys come from. Nothing else uses them.
    texts: Vec<Column>,
    /// How the keys are computed from those, in order.
    steps: Vec<Computed>,
    /// The input without the steps.
    rest: Plan,
}

impl TextKeys {
    fn find(mut plan: &Plan, keys: &[Column], calls: &[AggregateCall]) -> Option<Self> {
        let mut for_keys = ColumnSet::from_iter(keys.iter().cloned());
        let of_calls = calls.iter().flat_map(|call| call.arguments.iter().chain(&call.filter));
        let mut for_others = ColumnSet::from_iter(of_calls.flat_map(Expr::columns));
        let (mut steps, mut others) = (Vec::new(), Vec::new());
        loop {
            let other = match &plan.operation {
                Operation::Scan(scan) if !matches!(scan.source, Source::WorkTable(_)) => break,
                Operation::Pick(_) => None,
                Operation::Filter(_) => Some(plan.operation.clone()),
                Operation::Compute(items) => {
                    let (own, rest): (Vec<_>, Vec<_>) =
                        items.iter().cloned().partition(|item| for_keys.remove(&item.column));
                    if own.iter().any(|item| item.value.is_volatile() || for_others.contains(&item.column)) {
                        return None;
                    }
                    for_keys.extend(own.iter().flat_map(|item| item.value.columns()));
                    steps.extend(own);
                    (!rest.is_empty()).then_some(Operation::Compute(rest))
                }
                _ => return None,
            };
            for_others.extend(other.iter().flat_map(Operation::used_columns));
            others.extend(other);
            plan = &plan.inputs[0];
        }
        let is_own_text = |column: &Column| *column.data_type() == DataType::Utf8 && !for_others.contains(column);
        steps.reverse();
        (!for_keys.is_empty() && for_keys.iter().all(is_own_text)).then(|| Self {
            texts: for_keys.into_iter().collect(),
            steps,
            rest: others.into_iter().rev().fold(plan.clone(), Plan::then),
        })
    }
}

impl Lowering<'_> {
    /// If the aggregate suits [`TextGroups`], this asks the scan, which is the next to be lowered, for dictionaries.
    pub(super) fn ask_for_dictionaries(
        &mut self,
        input: &Plan,
        keys: &[Column],
        calls: &[AggregateCall],
    ) -> Option<TextKeys> {
        let is_simple = |call: &AggregateCall| {
            let is_small = !tarn_parquet::may_be_large(call.column.data_type());
            FUNCTIONS.contains(&call.function.name()) && is_small && !call.is_distinct && call.order.is_empty()
        };
        if self.compiler.execution_scope != ExecutionScope::OneProcess || !calls.iter().all(is_simple) {
            return None;
        }
        let (found, planned) = (TextKeys::find(input, keys, calls)?, self.scans.as_mut_slice().first_mut()?);
        if planned.unapplied.iter().flat_map(Expr::columns).any(|column| found.texts.contains(&column)) {
            return None;
        }
        let positions = found.texts.iter().map(|text| planned.columns.iter().position(|column| column == text));
        let scan = planned.node.downcast_ref::<ScanExec>()?.with_dictionaries(positions.collect::<Option<_>>()?);
        planned.node = Arc::new(scan);
        Some(found)
    }

    pub(super) fn group_by_text(&mut self, found: TextKeys, keys: &[Column], calls: &[AggregateCall]) -> Result<Rows> {
        let TextKeys { texts, steps, rest } = found;
        let rows = self.lower(&rest, Demand::default())?;
        let key_inputs = Vec::from_iter(texts.iter().chain(steps.iter().map(|step| &step.column)));
        let (layout, key_layout) = (rows.layout(), Layout::new(key_inputs.clone(), schema_of(key_inputs)));
        let groups = self.group_by(keys, None, &key_layout)?;
        let (functions, filters) = (self.compile_calls(calls, &layout)?, self.compile_filters(calls, &layout)?);
        let mut fields = schema_of(keys).fields().to_vec();
        for function in &functions {
            fields.extend(function.state_fields()?);
        }
        let paired = functions.iter().cloned().zip(filters.iter().cloned());
        let step = TextGroups {
            texts: texts.iter().map(|text| layout.position(text)).collect::<Result<_>>()?,
            steps: steps.iter().map(|step| self.compiler.compile(&step.value, &key_layout)).collect::<Result<_>>()?,
            keys: groups.input_exprs(),
            key_inputs: key_layout.schema().clone(),
            calls: paired.map(|(function, filter)| GroupCall { function, filter }).collect(),
            schema: Arc::new(Schema::new(fields)),
        };
        let columns = keys.iter().chain(calls.iter().map(|call| &call.column)).cloned().collect();
        let states = Rows { node: Relay::over(rows.node, step), columns };
        self.combine(Partial { states, groups, functions, filters, input: layout }, None)
    }
}
