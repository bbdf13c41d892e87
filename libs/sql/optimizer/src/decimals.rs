//! Gives a constant the scale of the decimals that it is added to or taken from.
//!
//! Where scales differ, Arrow multiplies both sides anew for each row, which takes several times as long as the sum.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// The rule.
#[derive(Debug)]
pub struct AlignScales;

impl OptimizerRule for AlignScales {
    fn name(&self) -> &str {
        "align_scales"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if !matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_)) {
            return Ok(Transformed::no(plan));
        }
        let schema = merge_schema(&plan.inputs());
        crate::map_keeping_names(plan, |expr| expr.transform_up(|expr| Ok(align(expr, &schema))))
    }
}

fn align(mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right }) = &mut expr else {
        return Transformed::no(expr);
    };
    let is_changed = rescale(left, right, schema).or_else(|| rescale(right, left, schema)).is_some();
    Transformed::new_transformed(expr, is_changed)
}

/// The digits before the point stay, and with them the type of the sum.
fn rescale(constant: &mut Expr, other: &Expr, schema: &DFSchema) -> Option<()> {
    let Expr::Literal(ScalarValue::Decimal128(Some(unscaled), digits, scale), _) = constant else { return None };
    let DataType::Decimal128(_, wanted) = other.get_type(schema).ok()? else { return None };
    let more = u8::try_from(wanted.checked_sub(*scale)?).ok()?;
    if more == 0 || *digits + more > DECIMAL128_MAX_PRECISION {
        return None;
    }
    (*unscaled, *digits, *scale) = (unscaled.checked_mul(10i128.pow(more.into()))?, *digits + more, wanted);
    Some(())
}
