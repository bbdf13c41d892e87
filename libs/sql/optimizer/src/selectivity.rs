//! Guesses which share of rows passes a condition.

use std::collections::HashMap;

use datafusion::logical_expr::expr::{Between, InList, Like};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use tarn_operators::magnitude;

use crate::estimate::Values;

const OTHER: f64 = 0.3;
const LIKE: f64 = 0.05;
/// Hardly anyone asks for one value of a column whose values are all different, unless it is a key.
const MIN_EQUAL: f64 = 1e-6;

type Lookup<'a> = &'a dyn Fn(&Expr) -> Values;

pub(crate) fn share_passing<'a>(conditions: impl IntoIterator<Item = &'a Expr>, values: Lookup<'_>) -> f64 {
    // The two ends of a range are not independent.
    let (mut ranges, mut share) = (HashMap::<&Expr, (f64, f64)>::new(), 1.0);
    for condition in conditions.into_iter().flat_map(split_conjunction) {
        match range(condition, values) {
            Some((operand, (from, until))) => {
                let both = ranges.entry(operand).or_insert((0.0, 1.0));
                *both = (both.0.max(from), both.1.min(until));
            }
            None => share *= share_of(condition, values),
        }
    }
    let mut spans =
        Vec::from_iter(ranges.iter().map(|(operand, (from, until))| (until - from).max(equal(operand, values))));
    // The same query must get the same plan, to the last bit of each guess.
    spans.sort_by(f64::total_cmp);
    share * spans.into_iter().product::<f64>()
}

/// The operand of a comparison with a constant, and the part of its range that passes, from 0 to 1.
fn range<'a>(condition: &'a Expr, values: Lookup<'_>) -> Option<(&'a Expr, (f64, f64))> {
    let Expr::BinaryExpr(BinaryExpr { left: operand, op, right }) = condition else { return None };
    let Expr::Literal(constant, _) = right.as_ref() else { return None };
    let constant = magnitude(&tarn_parquet::value_at(&constant.to_array().ok()?, 0)?)?;
    let (least, greatest) = values(operand).stored.range.filter(|(least, greatest)| least < greatest)?;
    let place = ((constant / 2.0 - least / 2.0) / (greatest / 2.0 - least / 2.0)).clamp(0.0, 1.0);
    match op {
        Operator::Lt | Operator::LtEq => Some((operand, (0.0, place))),
        Operator::Gt | Operator::GtEq => Some((operand, (place, 1.0))),
        _ => None,
    }
}

fn equal(operand: &Expr, values: Lookup<'_>) -> f64 {
    (1.0 / values(operand).stored.distinct).clamp(MIN_EQUAL, 1.0)
}

#[recursive::recursive]
fn share_of(condition: &Expr, values: Lookup<'_>) -> f64 {
    let unless = |negated: bool, share: f64| if negated { 1.0 - share } else { share };
    let share = match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            1.0 - [left, right].iter().map(|side| 1.0 - share_passing([side.as_ref()], values)).product::<f64>()
        }
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::NotEq), right }) => {
            let varying = [left, right].into_iter().filter(|side| side.any_column_refs());
            unless(*op == Operator::NotEq, varying.map(|side| equal(side, values)).fold(1.0, f64::min))
        }
        Expr::InList(InList { expr, list, negated }) => {
            unless(*negated, (list.len() as f64 * equal(expr, values)).min(0.9))
        }
        Expr::Like(Like { negated, .. }) => unless(*negated, LIKE),
        Expr::Between(Between { negated, .. }) => unless(*negated, OTHER),
        Expr::IsNull(operand) => values(operand).stored.nulls.max(0.01),
        Expr::IsNotNull(operand) => 1.0 - values(operand).stored.nulls,
        Expr::Not(inner) => 1.0 - share_passing([inner.as_ref()], values),
        _ => OTHER,
    };
    share.clamp(MIN_EQUAL, 1.0)
}
