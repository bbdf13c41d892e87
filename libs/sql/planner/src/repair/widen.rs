//! Chooses the common type of values that meet, where DataFusion's choice would lose some of them.
//!
//! It would take a decimal over a float, which fails on NaN and large values, and nanoseconds for a
//! timestamp against a date or text, which fails after 2262. Both would also put a cast on the
//! column and so defeat pruning. This rule runs first and casts the other side.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, Union, Values, cast, lit, try_cast,
};

use super::{decimals, rewrite};

/// Functions whose arguments all take one type.
const UNIFYING: [&str; 6] = ["coalesce", "nullif", "nanvl", "greatest", "least", "make_array"];

pub(super) fn repair(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::Union(union) => widen_union(union).map(Transformed::yes),
        LogicalPlan::Values(values) => rewrite::expressions(widen_values(values)?, widen),
        plan => rewrite::expressions(plan, widen),
    }
}

pub(super) fn widen(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    // The steps that are put into a cast fail, or give NULL, as it does.
    let step = if matches!(expr, Expr::TryCast(_)) { try_cast } else { cast };
    match &mut expr {
        Expr::BinaryExpr(binary) if binary.op.is_numerical_operators() => {
            unify(vec![&mut binary.left, &mut binary.right], schema, common_float);
            keep_time_of_day(&mut binary.left, &binary.right, schema);
            keep_time_of_day(&mut binary.right, &binary.left, schema);
            keep_integers([&mut binary.left, &mut binary.right], schema);
        }
        Expr::ScalarFunction(call) if decimals::is_operator(call) => {
            if let [left, right] = &mut call.args[..] {
                keep_integers([left, right], schema);
            }
        }
        Expr::BinaryExpr(binary) if binary.op.negate().is_some() && !is_pattern(binary.op) => {
            unify(vec![&mut binary.left, &mut binary.right], schema, common_type);
        }
        Expr::Between(between) => {
            unify(vec![&mut between.expr, &mut between.low, &mut between.high], schema, common_type)
        }
        Expr::InList(list) => unify(list.list.iter_mut().chain([list.expr.as_mut()]).collect(), schema, common_type),
        Expr::ScalarFunction(call) if UNIFYING.contains(&call.name()) => {
            unify(call.args.iter_mut().collect(), schema, common_type)
        }
        // Like a whole number, one with a fraction counts seconds. Arrow would take it for microseconds.
        Expr::Cast(Cast { expr: operand, field }) | Expr::TryCast(TryCast { expr: operand, field })
            if matches!(field.data_type(), DataType::Timestamp(TimeUnit::Microsecond, _))
                && operand.get_type(schema).is_ok_and(|kind| kind.is_floating() || kind.is_decimal()) =>
        {
            let micros = step(std::mem::take(operand.as_mut()) * lit(1_000_000), DataType::Int64);
            **operand = cast(
                cast(micros, DataType::Timestamp(TimeUnit::Microsecond, None)),
                DataType::Timestamp(TimeUnit::Microsecond, Some(tarn_parquet::UTC.into())),
            );
        }
        // Its type follows from a literal number of places, which a cast would hide until the plan is simplified.
        Expr::ScalarFunction(call) if call.name() == "round" => {
            if let [_, places] = &mut call.args[..]
                && let Expr::Literal(ScalarValue::Int64(Some(number)), _) = places
                && let Ok(number) = i32::try_from(*number)
            {
                *places = lit(number);
            }
        }
        // Rounding can take one more digit than the argument has. A sum has that, and unlike a cast it keeps all the
        // places that coercion may yet give the argument.
        Expr::ScalarFunction(call) if ["ceil", "floor"].contains(&call.name()) => {
            if let [argument] = &mut call.args[..]
                && argument.get_type(schema).is_ok_and(|kind| kind.is_decimal())
            {
                *argument = std::mem::take(argument) + lit(0i8);
            }
        }
        Expr::Case(case) => {
            let (whens, thens): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(when, then)| (when.as_mut(), then.as_mut())).unzip();
            unify(whens.into_iter().chain(case.expr.as_deref_mut()).collect(), schema, common_type);
            unify(thens.into_iter().chain(case.else_expr.as_deref_mut()).collect(), schema, common_type);
        }
        Expr::InSubquery(test) => {
            let inner = test.subquery.subquery.schema().fields().first().map(|field| field.data_type().clone());
            if let (Some(inner), Ok(outer)) = (inner, test.expr.get_type(schema))
                && let Some(common) = common_type(&[inner.clone(), outer.clone()])
            {
                *test.expr = convert(std::mem::take(&mut test.expr), &outer, &common);
                let subquery = test.subquery.subquery.as_ref().clone();
                test.subquery.subquery =
                    Arc::new(rewrite::convert_columns(subquery, |_, c| convert(c, &inner, &common))?);
            }
        }
        Expr::Cast(Cast { expr: operand, field }) | Expr::TryCast(TryCast { expr: operand, field }) => {
            let between = match (operand.get_type(schema), field.data_type()) {
                (Ok(source), target) if source.is_decimal() && target.is_floating() => exactly(operand),
                // A whole number counts seconds.
                (Ok(source), DataType::Timestamp(TimeUnit::Microsecond, zone)) if source.is_integer() => {
                    Some(DataType::Timestamp(TimeUnit::Second, zone.clone()))
                }
                (Ok(DataType::Timestamp(_, zone)), target) if target.is_integer() => {
                    Some(DataType::Timestamp(TimeUnit::Second, zone))
                }
                _ => None,
            };
            if let Some(between) = between {
                **operand = step(std::mem::take(operand), between);
            }
        }
        _ => return Ok(Transformed::no(expr)),
    }
    Ok(Transformed::yes(expr))
}

/// Counts such as `row_number()` are unsigned, and DataFusion would make decimals of one and a signed integer.
fn keep_integers(operands: [&mut Expr; 2], schema: &DFSchema) {
    let [Ok(left), Ok(right)] = operands.each_ref().map(|operand| operand.get_type(schema)) else { return };
    for (operand, (own, other)) in operands.into_iter().zip([(&left, &right), (&right, &left)]) {
        // A literal is unsigned only if it is too large for that.
        if *own == DataType::UInt64 && other.is_signed_integer() && operand.as_literal().is_none() {
            *operand = cast(std::mem::take(operand), DataType::Int64);
        }
    }
}

/// A date plus an interval that may hold hours is a timestamp. DataFusion would drop the hours.
fn keep_time_of_day(date: &mut Expr, interval: &Expr, schema: &DFSchema) {
    let is_whole_days =
        matches!(interval, Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(span)), _) if span.nanoseconds == 0);
    if !is_whole_days
        && matches!(interval.get_type(schema), Ok(DataType::Interval(_) | DataType::Duration(_)))
        && matches!(date.get_type(schema), Ok(DataType::Date32))
    {
        *date = cast(std::mem::take(date), DataType::Timestamp(TimeUnit::Microsecond, None));
    }
}

fn is_pattern(op: Operator) -> bool {
    matches!(op, Operator::LikeMatch | Operator::ILikeMatch | Operator::NotLikeMatch | Operator::NotILikeMatch)
}

fn widen_union(Union { inputs, schema }: Union) -> Result<LogicalPlan> {
    let type_of = |input: &LogicalPlan, position| input.schema().field(position).data_type().clone();
    let common: Vec<_> = (0..schema.fields().len())
        .map(|position| common_type(&inputs.iter().map(|input| type_of(input, position)).collect::<Vec<_>>()))
        .collect();
    if common.iter().all(Option::is_none) {
        return Ok(LogicalPlan::Union(Union { inputs, schema }));
    }
    let inputs = inputs.iter().map(|input| {
        let converted = rewrite::convert_columns(input.as_ref().clone(), |position, column| match &common[position] {
            Some(common) => convert(column, &type_of(input, position), common),
            None => column,
        });
        converted.map(Arc::new)
    });
    Ok(LogicalPlan::Union(Union::try_new_with_loose_types(inputs.collect::<Result<_>>()?)?))
}

/// The planner has already cast the floats of a column to the type of its decimals. This undoes that.
fn widen_values(Values { schema, mut values }: Values) -> Result<LogicalPlan> {
    let float_in = |cell: &Expr| match cell {
        Expr::Cast(outer) if outer.expr.get_type(&DFSchema::empty()).is_ok_and(|kind| kind.is_floating()) => {
            Some(outer.expr.as_ref().clone())
        }
        _ => None,
    };
    let mut fields = schema.fields().to_vec();
    for (position, field) in fields.iter_mut().enumerate() {
        // Such a cast keeps at least seven decimal places, and some other row is its cause.
        let floats = values.iter().filter(|row| float_in(&row[position]).is_some()).count();
        if matches!(field.data_type(), DataType::Decimal128(_, 7..)) && (1..values.len()).contains(&floats) {
            for cell in values.iter_mut().map(|row| &mut row[position]) {
                *cell = cast(float_in(cell).unwrap_or_else(|| cast(cell.clone(), DataType::Utf8)), DataType::Float64);
            }
            Arc::make_mut(field).set_data_type(DataType::Float64);
        }
    }
    let schema = DFSchema::from_unqualified_fields(fields.into(), schema.metadata().clone())?;
    Ok(LogicalPlan::Values(Values { schema: Arc::new(schema), values }))
}

/// An operand whose type is not clear is left for DataFusion to report.
fn unify(operands: Vec<&mut Expr>, schema: &DFSchema, common: fn(&[DataType]) -> Option<DataType>) {
    let Ok(types) = operands.iter().map(|operand| operand.get_type(schema)).collect::<Result<Vec<_>>>() else { return };
    // Real nanoseconds must not be cut. Those of `now()` may.
    let has_nanos = operands.iter().zip(&types).any(|(operand, kind)| is_nanos(kind) && operand.any_column_refs());
    if let Some(common) = common(&types).filter(|_| !has_nanos) {
        for (operand, source) in operands.into_iter().zip(&types) {
            *operand = convert(std::mem::take(operand), source, &common);
        }
    }
}

fn common_float(types: &[DataType]) -> Option<DataType> {
    (types.iter().any(DataType::is_floating) && types.iter().any(DataType::is_decimal)).then_some(DataType::Float64)
}

fn common_type(types: &[DataType]) -> Option<DataType> {
    let zones =
        types.iter().filter_map(|kind| if let DataType::Timestamp(_, zone) = kind { Some(zone.clone()) } else { None });
    let timestamp = zones.max().map(|zone| DataType::Timestamp(TimeUnit::Microsecond, zone));
    timestamp.filter(|_| types.iter().any(|kind| reads_as_time(kind) || is_nanos(kind))).or_else(|| common_float(types))
}

fn is_nanos(kind: &DataType) -> bool {
    matches!(kind, DataType::Timestamp(TimeUnit::Nanosecond, _))
}

fn reads_as_time(kind: &DataType) -> bool {
    kind.is_string() || matches!(kind, DataType::Date32 | DataType::Date64)
}

fn convert(expr: Expr, source: &DataType, common: &DataType) -> Expr {
    match common {
        DataType::Float64 if source.is_decimal() => match exactly(&expr) {
            Some(text) => cast(cast(expr, text), DataType::Float64),
            None => cast(expr, DataType::Float64),
        },
        DataType::Timestamp(..) if reads_as_time(source) || (is_nanos(source) && !expr.any_column_refs()) => {
            cast(expr, common.clone())
        }
        _ => expr,
    }
}

/// A decimal literal becomes a float by way of text: Arrow's division can miss the nearest float.
fn exactly(expr: &Expr) -> Option<DataType> {
    matches!(expr, Expr::Literal(..)).then_some(DataType::Utf8)
}
