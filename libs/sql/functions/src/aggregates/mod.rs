//! Wrappers that make any aggregate function obey all of its clauses.

mod collected;
mod nested;
mod without_shortcuts;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, Schema};
pub use collected::{collected, without_collecting};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF};
use datafusion::physical_expr::PhysicalExpr;
pub use nested::nested_extreme;
pub use without_shortcuts::without_shortcuts;

/// The methods by which a wrapper has its own `name`, and the argument and result types of its `function`.
macro_rules! forward_signature {
    () => {
        fn name(&self) -> &str {
            &self.name
        }

        fn signature(&self) -> &Signature {
            self.function.signature()
        }

        fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
            self.function.coerce_types(types)
        }

        fn return_type(&self, types: &[DataType]) -> Result<DataType> {
            self.function.return_type(types)
        }

        fn return_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
            self.function.return_field(arguments)
        }
    };
}
use forward_signature;

/// What it takes to start the wrapped function anew, without `DISTINCT` or `ORDER BY`.
#[derive(Debug)]
struct AccumulatorFactory {
    function: Arc<AggregateUDF>,
    result: FieldRef,
    schema: Schema,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
}

impl AccumulatorFactory {
    fn new(function: &Arc<AggregateUDF>, arguments: &AccumulatorArgs) -> Self {
        Self {
            function: function.clone(),
            result: arguments.return_field.clone(),
            schema: arguments.schema.clone(),
            exprs: arguments.exprs.to_vec(),
            fields: arguments.expr_fields.to_vec(),
        }
    }

    /// The function's state after these rows, which have an array for each argument.
    fn accumulate(&self, rows: &[ArrayRef]) -> Result<Box<dyn Accumulator>> {
        let mut accumulator = self.function.accumulator(AccumulatorArgs {
            return_field: self.result.clone(),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: self.function.name(),
            is_distinct: false,
            exprs: &self.exprs,
            expr_fields: &self.fields,
        })?;
        if rows.first().is_some_and(|first| !first.is_empty()) {
            accumulator.update_batch(rows)?;
        }
        Ok(accumulator)
    }
}
