//! An aggregate function without DataFusion's shortcuts, each of which is wrong for some functions.
//!
//! - Grouped `min` and `max` of floats start from the largest finite value, and lose NaN (apache/datafusion#24432).
//! - A sliding window subtracts the rows that leave it. Subtraction cannot undo a NaN or a rounding, does not always
//!   bring NULL back (apache/datafusion#23872 is one such case), and many functions cannot do it at all.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};

use super::{AccumulatorFactory, forward_signature};

#[derive(Debug, PartialEq, Eq, Hash)]
struct WithoutShortcuts {
    function: Arc<AggregateUDF>,
    name: String,
}

/// Wraps a function so that it takes no shortcuts. The wrapper has a name of its own, or a worker would take it for the
/// wrapped function.
pub fn without_shortcuts(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    let name = format!("plain_{}", function.name());
    Arc::new(AggregateUDF::new_from_impl(WithoutShortcuts { function, name }))
}

impl AggregateUDFImpl for WithoutShortcuts {
    forward_signature!();

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.function.state_fields(arguments)
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(arguments)
    }

    fn create_sliding_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Frame { recipe: AccumulatorFactory::new(&self.function, &arguments), rows: Vec::new() }))
    }
}

/// Keeps a sliding window's rows, and aggregates them afresh for each result.
#[derive(Debug)]
struct Frame {
    recipe: AccumulatorFactory,
    rows: Vec<ArrayRef>,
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
        self.recipe.accumulate(&self.rows)?.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.recipe.accumulate(&self.rows)?.state()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        datafusion::common::internal_err!("the frames of a window are never merged")
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.rows.iter().map(|rows| rows.get_array_memory_size()).sum::<usize>()
    }
}
