//! Hides expressions from simplifications that do not preserve their value.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Case, Cast, Expr, ExprSchemable, Operator, TryCast, when};

use super::function::Kernel;

pub(super) const AS_IS: Kernel = Kernel::new("as_is", |arrays| Ok(arrays[0].clone()));
/// These get a guard that repeats their operands.
pub(super) const GUARDED_FUNCTIONS: [&str; 3] = ["log", "power", "regexp_like"];

pub(super) fn repair(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_nullable = |expr: &Expr| expr.nullable(schema).unwrap_or(true);
    let mut present = Vec::new();
    let strict_in: Vec<Expr> = match &mut expr {
        // `CAST(x AS INT) = 1` would become `x = 1`, though the cast rounds.
        Expr::Cast(Cast { expr: operand, field }) | Expr::TryCast(TryCast { expr: operand, field }) => {
            let rounds = operand.get_type(schema).is_ok_and(|source| may_change(&source, field.data_type()));
            return Ok(if rounds { Transformed::yes(opaque(expr)) } else { Transformed::no(expr) });
        }
        // Lists of one operand are merged as sets, which forgets that a NULL on either side gives NULL.
        Expr::InList(list) if list.list.iter().any(is_nullable) => return Ok(Transformed::yes(opaque(expr))),
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let (ours, theirs) = (memberships(left, true), memberships(right, true));
            let is_union = |a: bool, b: bool| a == b && a == (*op == Operator::Or);
            let meets =
                |(operand, a): &(&Expr, bool)| theirs.iter().any(|(other, b)| !is_union(*a, *b) && other == operand);
            if !ours.iter().any(|test| meets(test) && is_nullable(test.0)) {
                return Ok(Transformed::no(expr));
            }
            **right = opaque(std::mem::take(right));
            Vec::new()
        }
        // `x ^ x`, `x ~ '.*'` and `power(x, 0)` would become constants, even for a NULL.
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_bitwise(*op) => {
            let mut operands = Vec::new();
            for operand in [left, right] {
                match take_guard(operand) {
                    Some(guard) => present.push(guard),
                    None => operands.push(*operand.clone()),
                }
            }
            operands
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_regex(*op) => vec![*left.clone(), *right.clone()],
        Expr::ScalarFunction(function) if GUARDED_FUNCTIONS.contains(&function.name()) => function.args.clone(),
        _ => return Ok(Transformed::no(expr)),
    };
    let nullable = strict_in.into_iter().filter(|operand| is_nullable(operand) && !operand.is_volatile());
    Ok(Transformed::yes(match present.into_iter().chain(nullable.map(Expr::is_not_null)).reduce(Expr::and) {
        Some(present) => when(opaque(present), expr).end()?,
        None => expr,
    }))
}

pub(super) fn is_bitwise(op: Operator) -> bool {
    matches!(op, Operator::BitwiseAnd | Operator::BitwiseOr | Operator::BitwiseXor)
}

pub(super) fn is_regex(op: Operator) -> bool {
    matches!(op, Operator::RegexMatch | Operator::RegexIMatch | Operator::RegexNotMatch | Operator::RegexNotIMatch)
}

/// Strips the guard off an earlier link of a chain such as `a | b | c`, and returns its condition. Otherwise each link
/// would double all before it.
fn take_guard(operand: &mut Expr) -> Option<Expr> {
    let Expr::Case(Case { expr: None, when_then_expr, else_expr: None }) = operand else { return None };
    let [(condition, link)] = &mut when_then_expr[..] else { return None };
    let (Expr::ScalarFunction(guard), Expr::BinaryExpr(BinaryExpr { op, .. })) = (&mut **condition, &**link) else {
        return None;
    };
    if !is_bitwise(*op) || guard.name() != AS_IS.function().name() {
        return None;
    }
    let present = guard.args.pop()?;
    *operand = std::mem::take(link);
    Some(present)
}

fn opaque(expr: Expr) -> Expr {
    AS_IS.call(vec![expr])
}

/// The operands that a condition tests for equality with something, each with whether it wants it.
fn memberships(expr: &Expr, wanted: bool) -> Vec<(&Expr, bool)> {
    match expr {
        Expr::Not(inner) => memberships(inner, !wanted),
        Expr::InList(list) => vec![(&list.expr, wanted != list.negated)],
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
            let mut all = memberships(left, wanted);
            all.extend(memberships(right, wanted));
            all
        }
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::NotEq), right }) => {
            let is_constant = |side: &Expr| !side.any_column_refs();
            let operand = [(left, right), (right, left)]
                .into_iter()
                .find(|(side, other)| is_constant(other) && !is_constant(side));
            Vec::from_iter(operand.map(|(side, _)| (side.as_ref(), wanted == (*op == Operator::Eq))))
        }
        _ => Vec::new(),
    }
}

/// Whether a cast between exact numbers can round a value or fail.
fn may_change(source: &DataType, target: &DataType) -> bool {
    // The digits that the type may need and that it always has room for, and those after the point.
    let digits = |kind: &DataType| match kind {
        DataType::Int8 | DataType::UInt8 => Some((3, 2, 0)),
        DataType::Int16 | DataType::UInt16 => Some((5, 4, 0)),
        DataType::Int32 | DataType::UInt32 => Some((10, 9, 0)),
        DataType::Int64 => Some((19, 18, 0)),
        DataType::UInt64 => Some((20, 19, 0)),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            let whole = i16::from(*precision) - i16::from(*scale);
            Some((whole, whole, *scale))
        }
        _ => None,
    };
    let Some(((needed, _, source_scale), (_, room, target_scale))) = digits(source).zip(digits(target)) else {
        return false;
    };
    source != target
        && (needed > room
            || source_scale > target_scale
            || (target.is_unsigned_integer() && !source.is_unsigned_integer()))
}
