//! Casts between instants and wall-clock times, in zones other than UTC.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::functions::datetime::to_local_time;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, TryCast};

use super::shield::opaque;

pub(super) fn repair(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let (Expr::Cast(Cast { expr: operand, field }) | Expr::TryCast(TryCast { expr: operand, field })) = &mut expr
    else {
        return Ok(Transformed::no(expr));
    };
    let Ok(source) = operand.get_type(schema) else { return Ok(Transformed::no(expr)) };
    Ok(match (&source, field.data_type()) {
        // Arrow would keep the clock of UTC.
        (DataType::Timestamp(_, Some(zone)), DataType::Timestamp(_, None)) if **zone != *tarn_data::UTC => {
            **operand = to_local_time().call(vec![std::mem::take(operand)]);
            Transformed::yes(expr)
        }
        // In a comparison, the cast would move to the constant and lose the offset.
        (DataType::Timestamp(_, None) | DataType::Date32, DataType::Timestamp(_, Some(zone)))
            if **zone != *tarn_data::UTC =>
        {
            Transformed::yes(opaque(expr))
        }
        _ => Transformed::no(expr),
    })
}
