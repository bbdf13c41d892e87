//! Binds `CASE`, and the functions that choose among their arguments as `CASE` does.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use tarn_algebra::{Expr, Op};
use tarn_parser::ast;

use super::CoercionReason;
use crate::Binder;
use crate::error::{Result, invalid};

impl Binder<'_> {
    pub(super) fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let operand = operand.map(|operand| self.expr(operand)).transpose()?;
        self.guarded(|binder| {
            let (mut tests, mut results) = (Vec::new(), Vec::new());
            for ast::CaseWhen { condition, result } in branches {
                tests.push(if operand.is_some() {
                    binder.expr(condition)?
                } else {
                    binder.loose_condition(condition)?
                });
                results.push(binder.expr(result)?);
            }
            results.push(otherwise.map_or(Ok(Expr::literal(ScalarValue::Null)), |otherwise| binder.expr(otherwise))?);
            let Some(operand) = operand else { return binder.choose(tests, results) };
            let mut values = binder.unify(
                [vec![operand], tests].concat(),
                CoercionReason::Compared,
                "the values after CASE and WHEN",
            )?;
            let operand = values.remove(0);
            binder.once(vec![operand], |binder, operand| {
                binder.choose(
                    values.into_iter().map(|value| operand[0].clone().compare(Operator::Eq, value)).collect(),
                    results,
                )
            })
        })
    }

    /// The result whose condition is the first to hold. The last result has no condition.
    pub(super) fn choose(&mut self, conditions: Vec<Expr>, results: Vec<Expr>) -> Result<Expr> {
        let mut results = self.unify(results, CoercionReason::Chosen, "the results of CASE")?;
        let otherwise = results.pop().unwrap_or_else(Expr::unknown);
        Ok(Expr::case(conditions.into_iter().zip(results), otherwise))
    }

    pub(crate) fn coalesce(&mut self, values: Vec<Expr>) -> Result<Expr> {
        let values =
            self.guarded(|binder| binder.unify(values, CoercionReason::Listed, "the arguments of coalesce"))?;
        let data_type =
            values.first().ok_or_else(|| invalid("coalesce takes at least one argument"))?.data_type().clone();
        Ok(if data_type == DataType::Null {
            Expr::null(&data_type)?
        } else {
            Expr::new(Op::Coalesce, values, data_type)
        })
    }

    /// DataFusion's `nullif` compares the bits of floats.
    pub(super) fn null_if_equal(&mut self, value: Expr, other: Expr) -> Result<Expr> {
        let [value, other] = self.unify_pair([value, other], CoercionReason::Compared, "the arguments of nullif")?;
        let null = Expr::null(value.data_type())?;
        self.once(vec![value], |_, value| {
            Ok(Expr::case([(value[0].clone().compare(Operator::Eq, other), null)], value[0].clone()))
        })
    }
}
