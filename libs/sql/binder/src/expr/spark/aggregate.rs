//! Spark's aggregates and window functions, which are built from DataFusion's.

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use tarn_algebra::{Column, Expr, Op};
use tarn_functions::{decimals, percentiles};
use tarn_parser::ast::{FunctionArg, FunctionArgExpr, NullTreatment};
use tarn_spark::types::{self, Digits};
use tarn_spark::{Function, OnFailure, steps};

use super::call::wrong_arguments;
use super::{Arithmetic, step};
use crate::Binder;
use crate::block::{EnclosingFunction, OrderKey, Pending};
use crate::error::{Result, invalid, one_of, refuse};
use crate::expr::aggregate::Parts;
use crate::expr::call::CallSyntax;

/// The aggregates that take `IGNORE NULLS`.
const PICKING: [&str; 3] = ["any_value", "first", "last"];
/// The aggregates that take `WITHIN GROUP`.
const ORDERED: [&str; 4] = ["listagg", "mode", "percentile_cont", "percentile_disc"];
/// The aggregates that are DataFusion's own, computed on doubles.
const STATISTICS: [&str; 13] = [
    "corr",
    "covar_pop",
    "covar_samp",
    "regr_intercept",
    "regr_r2",
    "regr_slope",
    "regr_sxx",
    "regr_sxy",
    "regr_syy",
    "stddev",
    "stddev_pop",
    "var_pop",
    "variance",
];
/// The mean of decimals has this many more decimal places than its argument.
const MORE_PLACES: i16 = 4;

impl Parts {
    fn on(&self, arguments: Vec<Expr>) -> Self {
        Self { arguments, ..self.clone() }
    }

    /// Restricts the aggregate to the rows in which none of `values` is NULL.
    fn with_all(mut self, values: &[Expr]) -> Result<Self> {
        refuse([(values.iter().any(Expr::is_volatile), "this aggregate of a volatile value")])?;
        self.filter = Some(Expr::all(self.filter.into_iter().chain(values.iter().cloned().map(Expr::is_not_null))));
        Ok(self)
    }
}

impl Binder<'_> {
    /// `None` for a call with a clause that Spark lacks, which keeps DataFusion's meaning.
    pub(super) fn spark_aggregate(&mut self, function: &Function, call: &CallSyntax) -> Result<Option<Expr>> {
        let (name, takes_nulls) = (function.name(), PICKING.contains(&function.name()));
        if (!call.order.is_empty() || (call.nulls.is_some() && !takes_nulls))
            && self.functions.aggregate(&call.name).is_some()
        {
            return Ok(None);
        }
        let clause = match () {
            _ if call.nulls.is_some() && !takes_nulls => "IGNORE NULLS or RESPECT NULLS",
            _ if !call.within_group.is_empty() && !ORDERED.contains(&name) => "WITHIN GROUP",
            _ if !call.order.is_empty() && name != "listagg" => "ORDER BY among its arguments",
            _ => "",
        };
        if !clause.is_empty() {
            return Err(invalid(format!("{} takes no {clause}", call.name)));
        }
        let inside = if call.over.is_some() { EnclosingFunction::Window } else { EnclosingFunction::Aggregate };
        let parts = self.inside(inside, |binder| binder.spark_parts(name, call))?;
        let value = match parts.arguments.as_slice() {
            [value, skips @ ..] if takes_nulls && skips.len() <= 1 => {
                let skips_nulls = call.nulls == Some(NullTreatment::IgnoreNulls) || self.flag(skips.first())?;
                Some(self.pick(
                    if name == "last" { "last_value" } else { "first_value" },
                    parts.on(vec![value.clone()]),
                    skips_nulls,
                )?)
            }
            _ => match self.summary(name, &parts)? {
                None => self.over_all_values(name, &parts)?,
                found => found,
            },
        };
        value.ok_or_else(|| wrong_arguments(function, &call.name, &parts.arguments)).map(Some)
    }

    fn spark_parts(&mut self, name: &str, call: &CallSyntax) -> Result<Parts> {
        let counts_rows = name == "count"
            && !call.is_distinct
            && matches!(call.arguments, [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]);
        let mut arguments = match counts_rows {
            true => vec![Expr::literal(1i64)],
            false => self.expanded(call.arguments)?.into_iter().map(|(_, value)| value).collect(),
        };
        let order =
            self.order_keys(if call.within_group.is_empty() { call.order } else { call.within_group }, Self::expr)?;
        let filter = self.aggregate_filter(call.filter, &mut arguments)?;
        let window = call.over.map(|over| self.window(over)).transpose()?;
        Ok(Parts { arguments, is_distinct: call.is_distinct, filter, order, window })
    }

    /// Calls one of DataFusion's aggregates.
    fn library(&mut self, name: &str, parts: Parts) -> Result<Expr> {
        let function = self.functions.aggregate(name).ok_or_else(|| self.unknown_function(name))?;
        self.library_aggregate(&function, parts)
    }

    /// The value of a constant `true` or `false`, which is false if it is left out.
    fn flag(&mut self, argument: Option<&Expr>) -> Result<bool> {
        match argument {
            None => Ok(false),
            Some(flag) if flag.is_constant() && *flag.data_type() == DataType::Boolean => {
                Ok(self.compute_scalar(flag)? == ScalarValue::from(true))
            }
            Some(_) => Err(invalid("the last argument must be true or false")),
        }
    }

    /// `first_value` or `last_value`
    fn pick(&mut self, name: &str, mut parts: Parts, skips_nulls: bool) -> Result<Expr> {
        if parts.filter.is_none()
            && let Some(function) = self.functions.window(name)
            && let Some(window) = parts.window
        {
            return self.add_window_call(&function, parts.arguments, skips_nulls, window);
        }
        parts.is_distinct = false;
        let present = if skips_nulls { parts.arguments.clone() } else { Vec::new() };
        self.library(name, if present.is_empty() { parts } else { parts.with_all(&present)? })
    }

    /// Text and a bare NULL count as doubles.
    fn number(&mut self, value: &Expr) -> Result<Expr> {
        match types::usual(value.data_type()) {
            DataType::Utf8 | DataType::Null => self.convert(value.clone(), &DataType::Float64),
            kind if kind.is_numeric() || (types::is_interval(&kind) && kind != types::CALENDAR) => {
                self.convert(value.clone(), &kind)
            }
            other => Err(invalid(format!("this aggregate takes numbers, and not {}", one_of(&other)))),
        }
    }

    fn double(&mut self, value: &Expr) -> Result<Expr> {
        self.number(value).and_then(|number| self.convert(number, &DataType::Float64))
    }

    /// The aggregates whose state does not grow with the rows.
    fn summary(&mut self, name: &str, parts: &Parts) -> Result<Option<Expr>> {
        Ok(Some(match (name, parts.arguments.as_slice()) {
            ("count", [_, ..]) | ("min" | "max", [_]) => self.library(name, parts.clone())?,
            ("approx_count_distinct", [value] | [value, _]) => {
                self.library("count", Parts { is_distinct: true, ..parts.on(vec![value.clone()]) })?
            }
            ("count_if", [test]) => self
                .truth_value(test)
                .and_then(|test| self.library("count", parts.on(vec![Expr::literal(true).only_if(test)?])))?,
            ("regr_count", pair @ [_, _]) => self.library("count", parts.on(pair.to_vec()))?,
            ("sum" | "try_sum", [value]) => {
                self.number(value).and_then(|value| self.sum(parts.on(vec![value]), name == "try_sum"))?
            }
            ("avg" | "try_avg", [value]) => {
                self.number(value).and_then(|value| self.mean(parts.on(vec![value]), name == "try_avg"))?
            }
            ("regr_avgy" | "regr_avgx", pair @ [_, _]) => {
                let value = self.number(&pair[usize::from(name == "regr_avgx")])?;
                self.mean(parts.on(vec![value]).with_all(pair)?, false)?
            }
            ("bool_and" | "bool_or", [test]) => {
                self.truth_value(test).and_then(|test| self.library(name, parts.on(vec![test])))?
            }
            ("bit_and" | "bit_or" | "bit_xor", [value]) if value.data_type().is_integer() => {
                self.library(name, parts.clone())?.cast(value.data_type())
            }
            ("max_by" | "min_by", [value, key]) => self.value_by(value, key, name == "max_by", parts)?,
            ("grouping", [_]) | ("grouping_id", _)
                if parts.filter.is_none() && parts.window.is_none() && !parts.is_distinct =>
            {
                let bits =
                    self.add_pending(Column::new(name, DataType::Int64), Pending::Grouping(parts.arguments.clone()))?;
                if name == "grouping" { bits.cast(&DataType::Int8) } else { bits }
            }
            (_, values) if STATISTICS.contains(&name) => {
                let doubles = values.iter().map(|value| self.double(value)).collect::<Result<_>>()?;
                self.library(if name == "variance" { "var" } else { name }, parts.on(doubles))?
            }
            _ => return Ok(None),
        }))
    }

    /// Intervals are summed as their months or microseconds.
    fn sum(&mut self, parts: Parts, forgives_overflow: bool) -> Result<Expr> {
        let (value, kind) = (parts.arguments[0].clone(), parts.arguments[0].data_type().clone());
        let (number, way_back) = match kind {
            DataType::Duration(_) => (value.cast(&DataType::Int64), vec![kind]),
            DataType::Interval(_) => (step(&steps::COUNT, vec![value], DataType::Int64), vec![DataType::Int32, kind]),
            _ => (value, Vec::new()),
        };
        let total = self.library("sum", parts.on(vec![number]))?;
        let op = if forgives_overflow { Op::TryCast } else { Op::Cast };
        // A sum that could overflow is worked out in a wider type, and then cast.
        let total = match total.parts() {
            (Op::Cast, wide) => Expr::new(op.clone(), wide.to_vec(), total.data_type().clone()),
            _ => total,
        };
        Ok(way_back.into_iter().fold(total, |total, kind| Expr::new(op.clone(), vec![total], kind)))
    }

    fn mean(&mut self, parts: Parts, forgives_overflow: bool) -> Result<Expr> {
        let kind = parts.arguments[0].data_type().clone();
        if kind.is_integer() || kind.is_floating() {
            let double = self.double(&parts.arguments[0])?;
            return self.library("avg", parts.on(vec![double]));
        }
        refuse([(parts.arguments[0].is_volatile(), "the mean of volatile decimals or intervals")])?;
        let (total, count) = (self.sum(parts.clone(), forgives_overflow)?, self.library("count", parts)?);
        let on_failure = if forgives_overflow { OnFailure::Null } else { OnFailure::Error };
        // Without rows the sum is NULL, so nothing is divided by zero.
        let Some(Digits { whole, places }) = Digits::from_type(&kind, None) else {
            return self.spark_arithmetic(total, Arithmetic::Divide, count, on_failure);
        };
        let (operands, result) = (
            [total, count.cast(&DataType::Decimal128(20, 0))],
            Digits { whole, places: places + MORE_PLACES }.bounded(),
        );
        Ok(if forgives_overflow {
            Arithmetic::Divide.by_row(operands, result, on_failure)
        } else {
            Expr::kernel(decimals::DIVIDE, operands.into(), result)
        })
    }

    /// `max_by` and `min_by`
    fn value_by(&mut self, value: &Expr, key: &Expr, is_max: bool, parts: &Parts) -> Result<Expr> {
        if !types::has_order(key.data_type()) {
            return Err(invalid("maps have no order, so they cannot be the key"));
        }
        let parts = Parts { is_distinct: false, ..parts.on(vec![value.clone()]).with_all(std::slice::from_ref(key))? };
        if parts.window.is_none() && !key.data_type().is_nested() {
            let order =
                vec![OrderKey { value: key.clone(), options: SortOptions { descending: is_max, nulls_first: false } }];
            return self.library("first_value", Parts { order, ..parts });
        }
        // An aggregate over a window can have no order of its own, and one with a nested key would keep all its rows.
        let pair = self.struct_of(vec![(None, key.clone()), (None, value.clone())])?;
        let best = self.library(if is_max { "max" } else { "min" }, parts.on(vec![pair]))?;
        self.dotted_field(best, "col2")
    }

    /// The list of the values that are not NULL, which is NULL if there are none.
    fn all_values(&mut self, value: &Expr, parts: &Parts) -> Result<Expr> {
        self.library(
            "array_agg",
            Parts { order: Vec::new(), ..parts.on(vec![value.clone()]) }.with_all(std::slice::from_ref(value))?,
        )
    }

    /// The aggregates that keep all values of a group.
    fn over_all_values(&mut self, name: &str, parts: &Parts) -> Result<Option<Expr>> {
        let ascending = || Expr::literal(false);
        Ok(Some(match (name, parts.arguments.as_slice(), parts.order.as_slice()) {
            ("collect_list" | "collect_set", [value], _) => {
                let values = self.all_values(
                    value,
                    &Parts { is_distinct: parts.is_distinct || name == "collect_set", ..parts.clone() },
                )?;
                let none =
                    self.spark_call("array", Vec::new()).and_then(|none| self.convert(none, values.data_type()))?;
                values.or_else(none)
            }
            ("listagg", [value, separator @ ..], _) if separator.len() <= 1 && !value.data_type().is_binary() => {
                refuse([(parts.window.is_some() && !parts.order.is_empty(), "an order in listagg beside OVER")])?;
                let separator =
                    separator.first().filter(|own| !own.is_null_literal()).cloned().unwrap_or(Expr::literal(""));
                let texts =
                    vec![self.convert(value.clone(), &DataType::Utf8)?, self.convert(separator, &DataType::Utf8)?];
                self.library("string_agg", parts.on(texts))?.cast(&DataType::Utf8)
            }
            ("median", [value], _) if !types::is_interval(value.data_type()) => {
                self.double(value).and_then(|own| self.library(name, parts.on(vec![own])))?
            }
            ("median", [value], _) => {
                self.percentile(&steps::PERCENTILE, value, [Expr::literal(0.5), ascending()], None, parts)?
            }
            ("percentile", [value, fraction, frequency @ ..], _) if frequency.len() <= 1 => {
                self.percentile(&steps::PERCENTILE, value, [fraction.clone(), ascending()], frequency.first(), parts)?
            }
            ("percentile_cont", [fraction], [key]) => self.percentile(
                &steps::PERCENTILE,
                &key.value,
                [fraction.clone(), Expr::literal(key.options.descending)],
                None,
                parts,
            )?,
            ("percentile_disc", [fraction], [key]) => {
                let value = if types::is_interval(key.value.data_type()) {
                    key.value.clone()
                } else {
                    self.double(&key.value)?
                };
                self.percentile(
                    &steps::PERCENTILE_BY_RANK,
                    &value,
                    [fraction.clone(), Expr::literal(key.options.descending)],
                    None,
                    parts,
                )?
            }
            ("approx_percentile", [value, fraction] | [value, fraction, _], _) => {
                self.percentile(&steps::PERCENTILE_BY_RANK, value, [fraction.clone(), ascending()], None, parts)?
            }
            ("mode", [value, takes_least @ ..], []) if takes_least.len() <= 1 => {
                self.flag(takes_least.first()).and_then(|_| self.mode(value, true, parts))?
            }
            ("mode", [], [key]) => self.mode(&key.value, !key.options.descending, parts)?,
            ("skewness" | "kurtosis", [value], _) => {
                let values = self.double(value).and_then(|value| self.all_values(&value, parts))?;
                step(
                    &steps::DISTRIBUTION,
                    vec![values, Expr::literal(if name == "skewness" { 3 } else { 4 })],
                    DataType::Float64,
                )
            }
            _ => return Ok(None),
        }))
    }

    /// The most frequent value. Of values that are equally frequent, the result is the least or the greatest.
    fn mode(&mut self, value: &Expr, takes_least: bool, parts: &Parts) -> Result<Expr> {
        let mut values = self.all_values(value, parts)?;
        if types::has_order(value.data_type()) {
            values = self.spark_call("sort_array", vec![values, Expr::literal(takes_least)])?;
        }
        Ok(step(&steps::MODE, vec![values], types::usual(value.data_type())))
    }

    fn percentile(
        &mut self,
        finish: &'static Function,
        value: &Expr,
        [fraction, is_descending]: [Expr; 2],
        frequency: Option<&Expr>,
        parts: &Parts,
    ) -> Result<Expr> {
        let is_ranked = std::ptr::eq(finish, &steps::PERCENTILE_BY_RANK);
        let value = if is_ranked && value.data_type().is_temporal() { value.clone() } else { self.number(value)? };
        let kind = match types::usual(value.data_type()) {
            DataType::Duration(_) if !is_ranked => types::SPAN,
            number if number.is_numeric() && !is_ranked => DataType::Float64,
            own => own,
        };
        if !fraction.is_constant() {
            return Err(invalid("the fraction of a percentile must be a constant"));
        }
        let shaped = |item: DataType| if fraction.data_type().is_nested() { types::list(item) } else { item };
        let (result, fraction) = (shaped(kind), self.convert(fraction.clone(), &shaped(DataType::Float64))?);
        let pairs = match frequency {
            None => {
                let is_list = fraction.data_type().is_nested();
                let fractions =
                    if is_list { fraction.clone() } else { self.spark_call("array", vec![fraction.clone()])? };
                let pair = [("col1", value.data_type().clone()), ("col2", DataType::Int64)];
                let kind = types::list(types::structure(pair.map(|(name, kind)| (name.to_owned(), kind))));
                Expr::kernel(percentiles::DECIDING_VALUES, vec![self.all_values(&value, parts)?, fractions], kind)
            }
            Some(frequency) => {
                refuse([(parts.is_distinct, "DISTINCT beside a frequency")])?;
                let pair = [value, self.convert(frequency.clone(), &DataType::Int64)?];
                let pairs = self.struct_of(pair.iter().map(|own| (None, own.clone())).collect())?;
                self.library("array_agg", parts.on(vec![pairs]).with_all(&pair)?)?
            }
        };
        Ok(step(
            finish,
            vec![self.field_of_items(&pairs, "col1")?, fraction, is_descending, self.field_of_items(&pairs, "col2")?],
            result,
        ))
    }

    /// Spark's ranks are ints. `None` without `OVER`, for which all dialects have the same error.
    pub(super) fn spark_window_function(&mut self, call: &CallSyntax) -> Result<Option<Expr>> {
        let Some((function, over)) = self.functions.window(&call.name).zip(call.over) else { return Ok(None) };
        let value = self.window_function(&function, call, over)?;
        let is_rank = ["dense_rank", "ntile", "rank", "row_number"].contains(&call.name.as_str());
        Ok(Some(if is_rank { value.cast(&DataType::Int32) } else { value }))
    }
}
