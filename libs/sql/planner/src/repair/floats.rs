//! Makes NaN, the infinities and `-0.0` behave the same in every operation.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef, Float32Type, Float64Type, Schema};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Case, Expr, ExprSchemable, Signature};
use datafusion::physical_expr::PhysicalExpr;

use super::function::Kernel;
use super::rewrite;

pub(super) const ONE_ZERO: Kernel = Kernel::new("one_zero", one_zero);

pub(super) fn repair(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_float =
        |expr: &Expr| expr.get_type(schema).is_ok_and(|kind| matches!(kind, DataType::Float32 | DataType::Float64));
    // `=` and GROUP BY take the two zeros for one value. These compare bits.
    let (compared, is_window): (Vec<&mut Expr>, _) = match &mut expr {
        Expr::InList(list) => (list.list.iter_mut().chain([list.expr.as_mut()]).collect(), false),
        Expr::WindowFunction(window) => {
            let order = window.params.order_by.iter_mut().map(|key| &mut key.expr);
            (window.params.partition_by.iter_mut().chain(order).collect(), true)
        }
        Expr::AggregateFunction(call) => {
            (call.params.args.iter_mut().filter(|_| call.params.distinct).collect(), false)
        }
        Expr::ScalarFunction(call) if call.name() == "nullif" => (call.args.iter_mut().collect(), false),
        Expr::Case(Case { expr: Some(operand), when_then_expr, .. }) => {
            (when_then_expr.iter_mut().map(|(value, _)| value.as_mut()).chain([operand.as_mut()]).collect(), false)
        }
        _ => return Ok(Transformed::no(expr)),
    };
    for value in compared.into_iter().filter(|value| is_float(value)) {
        *value = ONE_ZERO.call(vec![std::mem::take(value)]);
    }
    let gives_float = is_float(&expr);
    if let Some((function, _)) = rewrite::aggregate_call(&mut expr)
        && gives_float
        && ["min", "max"].contains(&function.name()) != is_window
    {
        *function = plain(function.clone());
    }
    Ok(Transformed::yes(expr))
}

fn one_zero(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(match arrays[0].as_primitive_opt::<Float32Type>() {
        Some(floats) => Arc::new(floats.unary::<_, Float32Type>(|value| value + 0.0)),
        None => Arc::new(arrays[0].as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| value + 0.0)),
    })
}

/// An aggregate without its two shortcuts. Grouped `min` and `max` start from the largest finite value
/// and lose NaN. A sliding window subtracts what leaves it, which cannot undo a NaN or a rounding.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Plain(Arc<AggregateUDF>, String);

/// It has a name of its own, or a worker would take it for the aggregate that it repairs.
pub(super) fn plain(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    let name = format!("plain_{}", function.name());
    Arc::new(AggregateUDF::new_from_impl(Plain(function, name)))
}

impl AggregateUDFImpl for Plain {
    fn name(&self) -> &str {
        &self.1
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(arguments)
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(arguments)
    }

    fn create_sliding_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Frame {
            function: self.0.clone(),
            result: arguments.return_field,
            schema: arguments.schema.clone(),
            exprs: arguments.exprs.to_vec(),
            fields: arguments.expr_fields.to_vec(),
            is_distinct: arguments.is_distinct,
            rows: Vec::new(),
        }))
    }
}

/// Keeps a sliding window's rows, and aggregates them afresh for each result.
#[derive(Debug)]
struct Frame {
    function: Arc<AggregateUDF>,
    result: FieldRef,
    schema: Schema,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
    is_distinct: bool,
    rows: Vec<ArrayRef>,
}

impl Frame {
    fn aggregate(&self) -> Result<Box<dyn Accumulator>> {
        let mut fresh = self.function.accumulator(AccumulatorArgs {
            return_field: self.result.clone(),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: self.function.name(),
            is_distinct: self.is_distinct,
            exprs: &self.exprs,
            expr_fields: &self.fields,
        })?;
        if !self.rows.is_empty() {
            fresh.update_batch(&self.rows)?;
        }
        Ok(fresh)
    }
}

impl Accumulator for Frame {
    fn update_batch(&mut self, entering: &[ArrayRef]) -> Result<()> {
        self.rows = match self.rows.is_empty() {
            true => entering.to_vec(),
            false => self
                .rows
                .iter()
                .zip(entering)
                .map(|(old, new)| arrow::compute::concat(&[old, new]))
                .collect::<Result<_, _>>()?,
        };
        Ok(())
    }

    fn retract_batch(&mut self, leaving: &[ArrayRef]) -> Result<()> {
        for (rows, leaving) in self.rows.iter_mut().zip(leaving) {
            let count = leaving.len().min(rows.len());
            *rows = rows.slice(count, rows.len() - count);
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.aggregate()?.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.aggregate()?.state()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        datafusion::common::internal_err!("the frames of a window are never merged")
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.rows.iter().map(|rows| rows.get_array_memory_size()).sum::<usize>()
    }
}
