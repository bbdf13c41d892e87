//! Turns DataFusion's predicates into filters that can skip manifests, files and row groups.
//!
//! Every row for which a predicate is true matches its filter. What cannot be translated with that
//! guarantee, such as most casts of a column, becomes [`Filter::ALL`].

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{InList, Like};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use tarn_format::{Comparison, Filter, NestedField, Predicate, PrimitiveType, Schema, Test, Type, Value};
use tarn_parquet::Zone;

/// The columns, and the time zone that the query sees them in.
type Table<'a> = (&'a Schema, &'a Zone);

/// The filter for rows that pass all of `predicates`.
pub(crate) fn translate(predicates: &[Expr], table: Table<'_>) -> Filter {
    let filters = predicates.iter().map(|expr| predicate(expr, table).matching());
    Filter::And(filters.filter(|filter| *filter != Filter::ALL).collect())
}

/// The filter for rows that fail one of `predicates`. A file that cannot match it passes them whole.
pub(crate) fn complement(predicates: &[Expr], table: Table<'_>) -> Filter {
    Filter::Or(predicates.iter().map(|expr| predicate(expr, table).others()).collect())
}

fn predicate(expr: &Expr, table: Table<'_>) -> Predicate {
    let both = |left, right| vec![predicate(left, table), predicate(right, table)];
    match expr {
        Expr::Not(inner) => Predicate::Not(Box::new(predicate(inner, table))),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => Predicate::And(both(left, right)),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => Predicate::Or(both(left, right)),
        Expr::IsTrue(inner) => only_if_true(predicate(inner, table).matching()),
        Expr::IsFalse(inner) => only_if_true(Predicate::Not(Box::new(predicate(inner, table))).matching()),
        _ => {
            let (if_true, if_false) = (is(expr, true, table), is(expr, false, table));
            let if_null = is_null(expr, table).unwrap_or(Filter::ALL);
            Predicate::Test {
                if_true: if_true.unwrap_or(Filter::ALL),
                if_false: if_false.unwrap_or(Filter::ALL),
                if_null,
            }
        }
    }
}

fn only_if_true(if_true: Filter) -> Predicate {
    Predicate::Test { if_true, if_false: Filter::ALL, if_null: Filter::ALL }
}

/// The filter for rows where a test of one column is NULL.
fn is_null(test: &Expr, table: Table<'_>) -> Option<Filter> {
    let is_value = |expr: &Expr| matches!(expr, Expr::Literal(value, _) if !value.is_null());
    let operand = match test {
        Expr::IsNull(_) | Expr::IsNotNull(_) => return Some(Filter::NONE),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.returns_null_on_null() && is_value(right) => left,
        Expr::InList(InList { expr, list, .. }) if list.iter().all(is_value) => expr,
        column => column,
    };
    let operand = if let Expr::Cast(cast) = operand { &cast.expr } else { operand };
    Some(Filter::Field(field(operand, table.0)?.id, Test::IsNull))
}

/// The filter for rows where a test of one column is `wanted`, and so not NULL.
fn is(expr: &Expr, wanted: bool, table: Table<'_>) -> Option<Filter> {
    let test = |operand: &Expr, test| Some(Filter::Field(field(operand, table.0)?.id, test));
    match expr {
        Expr::IsNull(operand) => test(operand, if wanted { Test::IsNull } else { Test::NotNull }),
        Expr::IsNotNull(operand) => test(operand, if wanted { Test::NotNull } else { Test::IsNull }),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let op = if wanted { *op } else { op.negate()? };
            compare(left, op, right, table).or_else(|| compare(right, op.swap()?, left, table))
        }
        Expr::InList(InList { expr, list, negated }) if wanted != *negated => {
            let Some(column) = field(expr, table.0) else {
                let days = list.iter().map(|item| compare(expr, Operator::Eq, item, table));
                return days.collect::<Option<_>>().map(Filter::Or);
            };
            test(expr, Test::In(list.iter().map(|item| literal(item, column)).collect::<Option<_>>()?))
        }
        Expr::InList(InList { expr, list, .. }) => {
            let column = field(expr, table.0).filter(|column| !is_uuid(column))?;
            test(expr, Test::NotIn(list.iter().filter_map(|item| literal(item, column)).collect()))
        }
        Expr::Like(Like { negated, expr, pattern, escape_char, case_insensitive: false }) if wanted != *negated => {
            let column = field(expr, table.0).filter(|column| !is_uuid(column))?;
            let Value::String(pattern) = literal(pattern, column)? else { return None };
            let prefix = pattern.split(['%', '_', '\\', escape_char.unwrap_or('\\')]).next()?;
            test(expr, Test::StartsWith(prefix.to_owned()))
        }
        Expr::ScalarFunction(call) if call.name() == "isnan" && wanted => test(call.args.first()?, Test::IsNan),
        _ => test(expr, Test::In(vec![Value::Boolean(wanted)])),
    }
}

fn compare(operand: &Expr, op: Operator, constant: &Expr, table: Table<'_>) -> Option<Filter> {
    if let Expr::Cast(cast) = operand {
        return compare_day(field(&cast.expr, table.0)?, op, constant, table.1)
            .filter(|_| *cast.field.data_type() == DataType::Date32);
    }
    let column = field(operand, table.0)?;
    let value = literal(constant, column)?;
    let test = match op {
        Operator::Eq => Test::In(vec![value]),
        // A UUID is compared as text, and other spellings of it differ.
        _ if is_uuid(column) => return None,
        Operator::NotEq => Test::NotIn(vec![value]),
        Operator::Lt => Test::Compare(Comparison::Less, value),
        Operator::LtEq => Test::Compare(Comparison::LessOrEqual, value),
        Operator::Gt => Test::Compare(Comparison::Greater, value),
        Operator::GtEq => Test::Compare(Comparison::GreaterOrEqual, value),
        _ => return None,
    };
    Some(Filter::Field(column.id, test))
}

/// `CAST(column AS DATE)` against a date is a range of the column.
fn compare_day(column: &NestedField, op: Operator, constant: &Expr, zone: &Zone) -> Option<Filter> {
    let Expr::Literal(ScalarValue::Date32(Some(day)), _) = constant else { return None };
    let kind = tarn_parquet::arrow_type(&column.field_type).ok()?;
    let DataType::Timestamp(TimeUnit::Microsecond, _) = kind else { return None };
    let bound = |comparison, days_later: i32| {
        let date: ArrayRef = Arc::new(Date32Array::from(vec![day.checked_add(days_later)?]));
        // This is NULL for a day whose midnight the zone skips or repeats.
        let midnight = tarn_parquet::value_at(&arrow::compute::cast(&date, &zone.label(&kind)).ok()?, 0)?;
        Some(Filter::Field(column.id, Test::Compare(comparison, midnight)))
    };
    match op {
        Operator::Eq => Some(Filter::And(vec![bound(Comparison::GreaterOrEqual, 0)?, bound(Comparison::Less, 1)?])),
        Operator::NotEq => Some(Filter::Or(vec![bound(Comparison::Less, 0)?, bound(Comparison::GreaterOrEqual, 1)?])),
        Operator::Lt => bound(Comparison::Less, 0),
        Operator::LtEq => bound(Comparison::Less, 1),
        Operator::Gt => bound(Comparison::GreaterOrEqual, 1),
        Operator::GtEq => bound(Comparison::GreaterOrEqual, 0),
        _ => None,
    }
}

/// The primitive field that `expr` is.
fn field<'a>(expr: &Expr, schema: &'a Schema) -> Option<&'a NestedField> {
    any_field(expr, schema).filter(|field| field.field_type.is_primitive())
}

fn any_field<'a>(expr: &Expr, schema: &'a Schema) -> Option<&'a NestedField> {
    match expr {
        Expr::Column(column) => Some(schema.as_struct().field_by_name(&column.name)?),
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            let (base, names) = call.args.split_first()?;
            names.iter().try_fold(any_field(base, schema)?, |outer, name| match (outer.field_type.as_ref(), name) {
                (Type::Struct(inner), Expr::Literal(name, _)) => {
                    Some(inner.field_by_name(name.try_as_str()??)?.as_ref())
                }
                _ => None,
            })
        }
        _ => None,
    }
}

/// The value of a constant that has exactly the column's type.
fn literal(expr: &Expr, column: &NestedField) -> Option<Value> {
    let Expr::Literal(scalar, _) = expr else { return None };
    if Zone::default().label(&scalar.data_type()) != tarn_parquet::arrow_type(&column.field_type).ok()? {
        return None;
    }
    match tarn_parquet::value_at(&scalar.to_array().ok()?, 0)? {
        Value::String(text) if is_uuid(column) => {
            Some(Value::Bytes(uuid::Uuid::parse_str(&text).ok()?.into_bytes().to_vec()))
        }
        value => Some(value),
    }
}

fn is_uuid(column: &NestedField) -> bool {
    column.field_type.as_primitive_type() == Some(&PrimitiveType::Uuid)
}
