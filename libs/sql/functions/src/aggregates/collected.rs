//! `DISTINCT` and `ORDER BY` for any aggregate function.
//!
//! DataFusion leaves both clauses to each function, and many take no notice (apache/datafusion#2406). This wrapper
//! keeps a group's rows. For the result it sorts them, drops the repeats, and only then hands them to the function.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt64Array, new_empty_array};
use arrow::compute::{SortColumn, SortOptions, take_arrays};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};

use super::{AccumulatorFactory, forward_signature};

#[derive(Debug, PartialEq, Eq, Hash)]
struct Collected {
    function: Arc<AggregateUDF>,
    name: String,
}

/// Wraps a function so that Tarn applies its `DISTINCT` and `ORDER BY`.
pub fn collected(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    let name = format!("collected_{}", function.name());
    Arc::new(AggregateUDF::new_from_impl(Collected { function, name }))
}

/// The function that [`collected`] was given, for a call that no longer has either clause.
pub fn without_collecting(function: &Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    function.inner().downcast_ref::<Collected>().map_or(function, |collected| &collected.function).clone()
}

impl AggregateUDFImpl for Collected {
    forward_signature!();

    /// A list for each argument, and for each sort key.
    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let list = |(position, field): (usize, &FieldRef)| {
            let item = Field::new_list_field(field.data_type().clone(), true);
            Arc::new(Field::new_list(format!("{}[{position}]", arguments.name), item, true))
        };
        Ok(arguments.input_fields.iter().chain(arguments.ordering_fields).enumerate().map(list).collect())
    }

    /// DataFusion then passes the sort keys after the arguments, and does not sort the input.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Beneficial
    }

    fn with_beneficial_ordering(self: Arc<Self>, _: bool) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.start(&arguments, arguments.is_distinct)
    }

    /// When a row leaves the window, a repeat of it may still be there.
    fn create_sliding_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.start(&arguments, false)
    }
}

impl Collected {
    fn start(&self, arguments: &AccumulatorArgs, skips_repeats: bool) -> Result<Box<dyn Accumulator>> {
        let argument_types = arguments.expr_fields.iter().map(|field| Ok(field.data_type().clone()));
        let key_types = arguments.order_bys.iter().map(|key| key.expr.data_type(arguments.schema));
        Ok(Box::new(Rows {
            recipe: AccumulatorFactory::new(&self.function, arguments),
            types: argument_types.chain(key_types).collect::<Result<_>>()?,
            order: arguments.order_bys.iter().map(|key| key.options).collect(),
            is_distinct: arguments.is_distinct,
            rows: VecDeque::new(),
            seen: skips_repeats.then(HashSet::new),
            bytes: 0,
        }))
    }
}

/// The arguments of one row, and then its sort keys.
type Row = Arc<[ScalarValue]>;

#[derive(Debug)]
struct Rows {
    recipe: AccumulatorFactory,
    types: Vec<DataType>,
    order: Vec<SortOptions>,
    is_distinct: bool,
    rows: VecDeque<Row>,
    /// Present if a row that repeats an earlier one need not be kept.
    seen: Option<HashSet<Row>>,
    bytes: usize,
}

impl Rows {
    fn columns(&self) -> Result<Vec<ArrayRef>> {
        let column = |(position, data_type)| match self.rows.is_empty() {
            true => Ok(new_empty_array(data_type)),
            false => ScalarValue::iter_to_array(self.rows.iter().map(|row| ScalarValue::clone(&row[position]))),
        };
        self.types.iter().enumerate().map(column).collect()
    }
}

fn bytes_of(row: &Row) -> usize {
    row.iter().map(ScalarValue::size).sum()
}

impl Accumulator for Rows {
    fn update_batch(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        for position in 0..arrays.first().map_or(0, |first| first.len()) {
            let value = |array: &ArrayRef| Ok(ScalarValue::try_from_array(array, position)?.compacted());
            let row: Row = arrays.iter().map(value).collect::<Result<_>>()?;
            if self.seen.as_mut().is_none_or(|seen| seen.insert(row.clone())) {
                self.bytes += bytes_of(&row);
                self.rows.push_back(row);
            }
        }
        Ok(())
    }

    fn retract_batch(&mut self, leaving: &[ArrayRef]) -> Result<()> {
        let count = leaving.first().map_or(0, |first| first.len()).min(self.rows.len());
        self.bytes -= self.rows.drain(..count).map(|row| bytes_of(&row)).sum::<usize>();
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut arguments = self.columns()?;
        let keys = arguments.split_off(self.types.len() - self.order.len());
        let mut positions = Vec::from_iter(0..self.rows.len());
        if !keys.is_empty() {
            let key = |(values, options): (ArrayRef, &SortOptions)| SortColumn { values, options: Some(*options) };
            let keys = Vec::from_iter(keys.into_iter().zip(&self.order).map(key));
            let order = arrow::compute::LexicographicalComparator::try_new(&keys)?;
            positions.sort_by(|a, b| order.compare(*a, *b));
        }
        if self.is_distinct {
            let mut seen = HashSet::new();
            positions.retain(|position| seen.insert(&self.rows[*position][..arguments.len()]));
        }
        let positions = UInt64Array::from_iter_values(positions.into_iter().map(|position| position as u64));
        self.recipe.accumulate(&take_arrays(&arguments, &positions, None)?)?.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(self
            .columns()?
            .into_iter()
            .map(|column| SingleRowListArrayBuilder::new(column).build_list_scalar())
            .collect())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        (0..states.first().map_or(0, |first| first.len())).try_for_each(|state| {
            self.update_batch(&Vec::from_iter(states.iter().map(|lists| lists.as_list::<i32>().value(state))))
        })
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.bytes + 2 * self.rows.capacity() * size_of::<Row>()
    }
}
