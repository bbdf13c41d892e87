//! `min` and `max` of lists and structs.
//!
//! DataFusion compares two structs without the fields that are NULL in either, so its result depends on the order of
//! the rows. This orders them as `ORDER BY` does.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};

use super::forward_signature;

#[derive(Debug, PartialEq, Eq, Hash)]
struct NestedMinMax {
    function: Arc<AggregateUDF>,
    name: String,
    /// The order in which the wanted value comes first.
    order: SortOptions,
}

/// DataFusion's `min` or `max`, for nested values. `null_is_least` says where a NULL inside a value ranks.
pub fn nested_extreme(function: Arc<AggregateUDF>, null_is_least: bool) -> Arc<AggregateUDF> {
    let descending = function.name() == "max";
    let name = format!("nested_{}_{}", function.name(), if null_is_least { "null_least" } else { "null_greatest" });
    let order = SortOptions { descending, nulls_first: null_is_least != descending };
    Arc::new(AggregateUDF::new_from_impl(NestedMinMax { function, name, order }))
}

impl AggregateUDFImpl for NestedMinMax {
    forward_signature!();

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(MinMaxAccumulator {
            value: ScalarValue::try_from(arguments.return_field.data_type())?,
            order: self.order,
        }))
    }
}

/// The first value so far, which is NULL until there is one.
#[derive(Debug)]
struct MinMaxAccumulator {
    value: ScalarValue,
    order: SortOptions,
}

impl Accumulator for MinMaxAccumulator {
    fn update_batch(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let values = &arrays[0];
        let within = make_comparator(values, values, self.order)?;
        let Some(row) = (0..values.len()).filter(|row| values.is_valid(*row)).min_by(|a, b| within(*a, *b)) else {
            return Ok(());
        };
        if self.value.is_null()
            || make_comparator(values, &self.value.to_array()?, self.order)?(row, 0) == Ordering::Less
        {
            self.value = ScalarValue::try_from_array(values, row)?.compacted();
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.value.clone())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.value.clone()])
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.value.size()
    }
}
