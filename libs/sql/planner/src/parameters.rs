//! The types that a query's parameters are expected to have.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Cast, Expr, LogicalPlan, TryCast};

/// Types by the position of their parameter. Those that nothing hints at are absent.
pub type ParameterTypes = BTreeMap<usize, DataType>;

/// A parameter takes the type of what it meets, or else the one that it is cast to. Analysis adds such casts for the
/// arguments of functions and for `LIMIT`.
pub(crate) fn collect(plan: &LogicalPlan, types: &mut ParameterTypes) -> Result<()> {
    let mut note = |expr: &Expr| {
        let (operand, target) = match expr {
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => (expr.as_ref(), Some(field)),
            other => (other, None),
        };
        if let Expr::Placeholder(parameter) = operand
            && let Some(index) = tarn_parser::parameter_index(&parameter.id)
            && let Some(field) = parameter.field.iter().chain(target).find(|field| !field.data_type().is_null())
        {
            types.entry(index).or_insert_with(|| crate::output::plain(field.data_type()));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note))).map(drop)
}
