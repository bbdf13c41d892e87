//! Binds aggregate functions, over groups and over windows.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{AggregateUDF, Operator, WindowFrameBound, WindowFunctionDefinition};
use tarn_algebra::{Column, Expr, Op};
use tarn_functions::{aggregates, floats, integers};
use tarn_parser::ast::{self, FunctionArg, FunctionArgExpr, NullTreatment};

use super::call::{CallSyntax, fields_of, wrong_arguments};
use super::scalar::as_sql_value;
use crate::Binder;
use crate::block::{Call, EnclosingFunction, OrderKey, Pending, Window};
use crate::error::{Result, invalid, refuse};

/// The aggregates whose result does not depend on the order of the rows.
const ORDER_FREE: [&str; 11] =
    ["avg", "bit_and", "bit_or", "bit_xor", "bool_and", "bool_or", "count", "max", "median", "min", "sum"];
/// The aggregates whose result does not change if a row is repeated.
const REPEAT_FREE: [&str; 6] = ["bit_and", "bit_or", "bool_and", "bool_or", "max", "min"];
/// The aggregates in which DataFusion's own code obeys `ORDER BY`, whatever order other aggregates of the query have.
const OBEY_ORDER: [&str; 3] = ["array_agg", "first_value", "last_value"];

/// The bound arguments and clauses of a call, which some functions share out among several aggregates.
#[derive(Clone)]
pub(super) struct Parts {
    pub(super) arguments: Vec<Expr>,
    pub(super) is_distinct: bool,
    pub(super) filter: Option<Expr>,
    pub(super) order: Vec<OrderKey>,
    pub(super) window: Option<Window>,
}

impl Binder<'_> {
    pub(super) fn aggregate_function(&mut self, function: &Arc<AggregateUDF>, call: &CallSyntax) -> Result<Expr> {
        let inside = if call.over.is_some() { EnclosingFunction::Window } else { EnclosingFunction::Aggregate };
        let parts = self.inside(inside, |binder| binder.aggregate_parts(function, call))?;
        self.library_aggregate(function, parts)
    }

    /// `count(*)` in the innermost block.
    pub(crate) fn count_rows(&mut self) -> Result<Expr> {
        let (arguments, filter) = (vec![Expr::literal(1i64)], self.aggregate_filter(None, &mut [])?);
        let count = datafusion::functions_aggregate::count::count_udaf();
        self.aggregate(&count, Parts { arguments, is_distinct: false, filter, order: Vec::new(), window: None })
    }

    pub(super) fn library_aggregate(&mut self, function: &Arc<AggregateUDF>, mut parts: Parts) -> Result<Expr> {
        parts.is_distinct &= !REPEAT_FREE.contains(&function.name());
        match function.name() {
            "grouping" => {
                let is_plain =
                    !parts.is_distinct && parts.filter.is_none() && parts.order.is_empty() && parts.window.is_none();
                refuse([
                    (!is_plain, "a clause in GROUPING"),
                    (!(1..=31).contains(&parts.arguments.len()), "GROUPING of no keys, or of more than 31,"),
                ])?;
                let bits = Column::new("grouping", DataType::Int64);
                Ok(self.add_pending(bits, Pending::Grouping(parts.arguments))?.cast(&DataType::Int32))
            }
            // DataFusion gives NULL if only the dependent value is constant, where the fit is perfect.
            "regr_r2" if let Some(spread) = self.functions.aggregate("regr_sxx") => {
                let varies = self.aggregate(&spread, parts.clone())?.compare(Operator::Gt, Expr::literal(0f64));
                Ok(self.aggregate(function, parts)?.or_else(Expr::literal(1f64).only_if(varies)?))
            }
            _ => self.aggregate(function, parts),
        }
    }

    /// Does `work` on the arguments of an aggregate or a window function.
    pub(super) fn inside<T>(
        &mut self,
        inside: EnclosingFunction,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outside = std::mem::replace(&mut self.block()?.inside, inside);
        let result = self.outside_lambdas(work)?;
        self.block()?.inside = outside;
        Ok(result)
    }

    fn aggregate_parts(&mut self, function: &AggregateUDF, call: &CallSyntax) -> Result<Parts> {
        let CallSyntax { name, arguments, is_distinct, nulls, filter, order, within_group, over } = call;
        let counts_rows =
            matches!(arguments, [] | [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]) && function.name() == "count";
        refuse([
            (counts_rows && *is_distinct, "count(DISTINCT *)"),
            (over.is_some() && !order.is_empty(), "ORDER BY among the arguments of a window function"),
        ])?;
        let mut arguments = match counts_rows {
            true => vec![Expr::literal(1i64)],
            false => self.exprs(call.ordered_arguments(Some(function.signature()))?)?,
        };
        // DataFusion's `nth_value` takes its count only as a `BIGINT`.
        if let ("nth_value", [_, count]) = (function.name(), arguments.as_mut_slice())
            && count.data_type().is_integer()
        {
            *count = self.convert(count.clone(), &DataType::Int64)?;
        }
        let mut order = self.order_keys(if within_group.is_empty() { order } else { within_group }, Self::expr)?;
        if function.supports_within_group_clause() && !order.is_empty() {
            refuse([(order.len() > 1, "a second key in WITHIN GROUP"), (over.is_some(), "WITHIN GROUP beside OVER")])?;
            // The key is the value whose percentile is wanted, and may be written as the first argument too.
            arguments.splice(..usize::from(within_group.is_empty() && arguments.len() > 1), [order[0].value.clone()]);
        } else if !within_group.is_empty() {
            return Err(invalid(format!("{name} takes no WITHIN GROUP"))
                .advise("write ORDER BY after its arguments".to_owned()));
        } else if ORDER_FREE.contains(&function.name()) {
            order.clear();
        }
        let mut filters = Vec::from_iter(self.aggregate_filter(*filter, &mut arguments)?);
        if nulls.is_some() && !function.supports_null_handling_clause() {
            return Err(invalid(format!("{name} takes no IGNORE NULLS or RESPECT NULLS")));
        }
        if *nulls == Some(NullTreatment::IgnoreNulls) {
            refuse([(arguments.iter().any(Expr::is_volatile), "IGNORE NULLS on a volatile value")])?;
            filters.extend(arguments.first().cloned().map(Expr::is_not_null));
        }
        Ok(Parts {
            arguments,
            is_distinct: *is_distinct,
            filter: (!filters.is_empty()).then(|| Expr::all(filters)),
            order,
            window: over.map(|over| self.window(over)).transpose()?,
        })
    }

    /// Binds the condition after `FILTER`, and ensures that an argument is computed only for the rows that pass.
    pub(super) fn aggregate_filter(
        &mut self,
        filter: Option<&ast::Expr>,
        arguments: &mut [Expr],
    ) -> Result<Option<Expr>> {
        let own = filter.map(|filter| self.loose_condition(filter)).transpose()?;
        let filter = self.block()?.pivot_condition.clone().into_iter().chain(own).reduce(|a, b| Expr::all([a, b]));
        if let Some(filter) = filter.as_ref().filter(|filter| !filter.is_volatile()) {
            for argument in arguments.iter_mut().filter(|argument| !argument.is_trivial() && !argument.is_constant()) {
                self.context.environment.count_copies(filter.size())?;
                *argument = argument.clone().only_if(filter.clone())?;
            }
        }
        Ok(filter)
    }

    fn aggregate(&mut self, function: &Arc<AggregateUDF>, parts: Parts) -> Result<Expr> {
        let usage = function.documentation().map(|manual| manual.syntax_example.as_str());
        let wrong = || wrong_arguments(function.name(), &parts.arguments, usage);
        let result_type = |arguments: &[Expr]| {
            function.return_field(&fields_of(arguments)).map(|field| field.data_type().clone()).map_err(|_| wrong())
        };
        let mut arguments = self.suit_signature(function.as_ref(), &parts.arguments)?.ok_or_else(wrong)?;
        let data_type = result_type(&arguments)?;
        if matches!((function.name(), &data_type), ("min" | "max", DataType::Map(..))) {
            return Err(invalid(format!("maps have no order, so there is no {} of them", function.name())));
        }
        if let [value] = arguments.as_mut_slice()
            && let Some(wide) = summing_type(function, value)
        {
            *value = Expr::kernel(integers::WIDEN, vec![value.clone()], wide);
        }
        if parts.is_distinct {
            arguments = arguments
                .into_iter()
                .map(|argument| if argument.is_constant() { argument } else { argument.with_one_zero() })
                .collect();
        }
        let column = Column::new(function.name(), result_type(&arguments)?);
        let function = match function.name() {
            "min" | "max" if data_type.is_nested() => {
                &aggregates::nested_extreme(function.clone(), self.context.dialect.is_spark())
            }
            _ => function,
        };
        let function = WindowFunctionDefinition::AggregateUDF(reliable(function, &parts, &data_type));
        let Parts { arguments: given, is_distinct, filter, order, window } = parts;
        let call = Call { function, arguments, is_distinct, ignores_nulls: false, filter, order };
        let result = match window {
            Some(window) => self.block()?.add(column, Pending::Window(call, Box::new(window)))?,
            None => self.add_pending(column, Pending::Aggregate(call))?,
        };
        // The cast of a wide sum fails if that does not fit.
        Ok(as_sql_value(result.cast(&data_type), &given))
    }

    /// An aggregate belongs to the innermost query whose columns it uses. In `HAVING EXISTS (... WHERE b.v > max(a.v))`
    /// that is the outer one.
    pub(super) fn add_pending(&mut self, column: Column, pending: Pending) -> Result<Expr> {
        let used = Vec::from_iter(pending.exprs().into_iter().flat_map(Expr::columns));
        let owner = self.blocks.iter().rposition(|block| {
            used.iter().any(|column| block.scope.has_column(column) || block.pending_for(column).is_some())
        });
        let block = match owner {
            Some(depth) => &mut self.blocks[depth],
            None => self.block()?,
        };
        let is_grouped = |column: &Column| {
            matches!(
                block.pending_for(column),
                Some(Pending::Aggregate(_) | Pending::Grouping(_) | Pending::Window(..))
            )
        };
        if block.pending_in(pending.exprs()).iter().any(is_grouped) {
            return Err(invalid("an aggregate or window function cannot stand inside an aggregate function"));
        }
        block.add(column, pending)
    }
}

/// The type in which a sum or an average must be worked out so that it cannot wrap around.
fn summing_type(function: &AggregateUDF, value: &Expr) -> Option<DataType> {
    // A sum of `INT` values needs billions of rows to overflow a `BIGINT`.
    let is_small = matches!(value.parts(), (Op::Cast, [narrow]) if matches!(narrow.data_type(), DataType::Int8 | DataType::Int16 | DataType::Int32));
    integers::summing_type(value.data_type())
        .filter(|_| matches!(function.name(), "sum" | "avg") && !(is_small && value.data_type().is_integer()))
}

/// DataFusion's function where that gives the right answer for this call, and else a wrapper that does.
fn reliable(function: &Arc<AggregateUDF>, parts: &Parts, result: &DataType) -> Arc<AggregateUDF> {
    let (name, is_float) = (function.name(), floats::is_float(result));
    let obeys_distinct = match &parts.window {
        Some(_) => false,
        None => parts.order.is_empty() && matches!((name, &parts.arguments[..]), ("count" | "sum", [_])),
    };
    // DataFusion's own comparison of nested keys passes over the NULLs in them.
    let has_flat_keys = parts.order.iter().all(|key| !key.value.data_type().is_nested());
    let obeys_order = (OBEY_ORDER.contains(&name) && has_flat_keys) || function.supports_within_group_clause();
    if (parts.is_distinct && !obeys_distinct) || (!parts.order.is_empty() && !obeys_order) {
        return aggregates::collected(function.clone());
    }
    let has_sound_shortcuts = match &parts.window {
        None => !(matches!(name, "min" | "max") && is_float),
        Some(Window { frame, .. }) => {
            let is_whole = [&frame.start_bound, &frame.end_bound].into_iter().all(WindowFrameBound::is_unbounded);
            matches!(name, "count" | "min" | "max") || (matches!(name, "sum" | "avg") && (is_whole || !is_float))
        }
    };
    if has_sound_shortcuts { function.clone() } else { aggregates::without_shortcuts(function.clone()) }
}
