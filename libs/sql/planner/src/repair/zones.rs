//! Conversions between instants and wall-clock times, in zones other than UTC.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::functions::datetime::to_local_time;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, TryCast, lit};
use tarn_parquet::{UTC, Zone};

use super::function::Kernel;

pub(super) fn repair(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let kind = |operand: &Expr| operand.get_type(schema).unwrap_or(DataType::Null);
    match &mut expr {
        Expr::Cast(Cast { expr: operand, field }) | Expr::TryCast(TryCast { expr: operand, field }) => {
            let (source, target) = (kind(operand), field.data_type());
            if is_local(&source) && matches!(target, DataType::Timestamp(_, None)) {
                // Arrow would keep the clock of UTC.
                **operand = to_local_time().call(vec![std::mem::take(operand)]);
            } else if is_wall_clock(&source) && is_local(target) {
                // Arrow fails for a time that the zone skips or repeats. And in a comparison, the cast would move
                // to the constant and lose the offset.
                return instant(std::mem::take(operand), target).map(Transformed::yes);
            } else {
                return Ok(Transformed::no(expr));
            }
        }
        // No cast is put in here, and the wall clock would count as that of UTC.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Minus, right }) => {
            let (wall, target) = match (kind(left), kind(right)) {
                (own, other) if is_wall_clock(&own) && is_local(&other) => (left, other),
                (other, own) if is_wall_clock(&own) && is_local(&other) => (right, other),
                _ => return Ok(Transformed::no(expr)),
            };
            **wall = instant(std::mem::take(wall), &target)?;
        }
        _ => return Ok(Transformed::no(expr)),
    }
    Ok(Transformed::yes(expr))
}

fn is_local(kind: &DataType) -> bool {
    matches!(kind, DataType::Timestamp(_, Some(zone)) if **zone != *UTC)
}

fn is_wall_clock(kind: &DataType) -> bool {
    matches!(kind, DataType::Timestamp(_, None) | DataType::Date32)
}

/// The first argument only carries the type.
pub(super) const LOCAL_INSTANT: Kernel = Kernel::new("local_instant", |arrays| {
    let target = arrays[0].data_type();
    let zone = if let DataType::Timestamp(_, Some(zone)) = target { zone.parse::<Zone>().ok() } else { None };
    Ok(zone.ok_or_else(|| exec_datafusion_err!("{target} has no known time zone"))?.cast(&arrays[1], target)?)
});

fn instant(wall_clock: Expr, target: &DataType) -> Result<Expr> {
    Ok(LOCAL_INSTANT.call(vec![lit(ScalarValue::try_from(target)?), wall_clock]))
}
