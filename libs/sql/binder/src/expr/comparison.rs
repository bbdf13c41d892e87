//! Binds comparisons of values and of rows, `BETWEEN`, `IN` with a list, and `LIKE`.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use datafusion::logical_expr::binary::like_coercion;
use tarn_algebra::{Expr, Op, sql_type_name};
use tarn_functions::text::LIKE_PATTERN;
use tarn_parser::ast;

use super::CoercionReason;
use crate::Binder;
use crate::error::{Result, counted, invalid};

/// The values of a row such as `(a, b)`. `None` for any other expression.
pub(super) fn row_of(expr: &ast::Expr) -> Option<&[ast::Expr]> {
    match expr {
        ast::Expr::Tuple(values) if !values.is_empty() => Some(values),
        ast::Expr::Nested(inner) => row_of(inner),
        _ => None,
    }
}

impl Binder<'_> {
    /// `left operator right`, for values or for two rows.
    pub(super) fn compare(&mut self, left: &ast::Expr, operator: Operator, right: &ast::Expr) -> Result<Expr> {
        if let Some((left, right)) = row_of(left).zip(row_of(right)) {
            let (left, right) = (self.exprs(left)?, self.exprs(right)?);
            return self.compare_rows(left, operator, right);
        }
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        self.comparison(left, operator, right)
    }

    pub(crate) fn comparison(&mut self, left: Expr, operator: Operator, right: Expr) -> Result<Expr> {
        let [left, right] =
            self.unify_pair([left, right], CoercionReason::Compared, &format!("the two sides of {operator}"))?;
        Ok(self.with_sorted_maps(left).compare(operator, self.with_sorted_maps(right)))
    }

    /// Rows are equal if all their values are, and are ordered by the first values that differ.
    fn compare_rows(&mut self, left: Vec<Expr>, operator: Operator, right: Vec<Expr>) -> Result<Expr> {
        check_width(left.len(), right.len())?;
        let pairs = left
            .into_iter()
            .zip(right)
            .map(|(left, right)| self.unify_pair([left, right], CoercionReason::Compared, "two values in the rows"));
        let pairs = pairs.collect::<Result<Vec<_>>>()?;
        if self.context.dialect.is_spark() || self.is_old_view {
            return self.compare_as_structs(pairs, operator);
        }
        let each = |pairs: Vec<[Expr; 2]>| pairs.into_iter().map(move |[left, right]| left.compare(operator, right));
        let strict = match operator {
            Operator::Eq | Operator::IsNotDistinctFrom => return Ok(Expr::all(each(pairs))),
            Operator::NotEq | Operator::IsDistinctFrom => return Ok(Expr::any(each(pairs))),
            Operator::Lt | Operator::LtEq => Operator::Lt,
            _ => Operator::Gt,
        };
        self.once(pairs.concat(), |_, values| {
            let decide = |[left, right]: &[Expr; 2]| {
                (
                    left.clone().compare(Operator::Eq, right.clone()).is_same_as(Expr::literal(true)).negated(),
                    left.clone().compare(strict, right.clone()),
                )
            };
            Ok(Expr::case(values.as_chunks().0.iter().map(decide), Expr::literal(strict != operator)))
        })
    }

    pub(super) fn between(&mut self, value: &ast::Expr, low: &ast::Expr, high: &ast::Expr) -> Result<Expr> {
        let values = self.exprs([value, low, high])?;
        let mut bounds = self.unify(values, CoercionReason::Compared, "the three values of BETWEEN")?;
        let value = bounds.remove(0);
        self.once(vec![value], |_, value| {
            let tests = [Operator::GtEq, Operator::LtEq].into_iter().zip(bounds);
            Ok(Expr::all(tests.map(|(operator, bound)| value[0].clone().compare(operator, bound))))
        })
    }

    pub(super) fn in_list(&mut self, value: &ast::Expr, list: &[ast::Expr]) -> Result<Expr> {
        if let Some(row) = row_of(value)
            && let Some(rows) = list.iter().map(row_of).collect::<Option<Vec<_>>>()
        {
            let row = self.exprs(row)?;
            return self.once(row, |binder, row| {
                let equals = |other| {
                    binder.exprs(other).and_then(|other| binder.compare_rows(row.to_vec(), Operator::Eq, other))
                };
                Ok(Expr::any(rows.into_iter().map(equals).collect::<Result<Vec<_>>>()?))
            });
        }
        let values = self.exprs([value].into_iter().chain(list))?;
        let mut values = self.unify(values, CoercionReason::Compared, "the values of IN")?;
        // Only constants of a simple type can be put into a set.
        if values[1..].iter().all(Expr::is_constant)
            && !values[0].data_type().is_nested()
            && !values[0].data_type().is_null()
        {
            return Ok(Expr::new(Op::InList, values, DataType::Boolean));
        }
        let value = values.remove(0);
        self.once(vec![value], |_, value| {
            Ok(Expr::any(values.into_iter().map(|item| value[0].clone().compare(Operator::Eq, item))))
        })
    }

    pub(super) fn like(
        &mut self,
        value: &ast::Expr,
        pattern: &ast::Expr,
        escape: Option<&ast::ValueWithSpan>,
        ignores_case: bool,
    ) -> Result<Expr> {
        let (value, pattern) = (self.expr(value)?, self.expr(pattern)?);
        self.is_like(value, pattern, escape, ignores_case)
    }

    pub(super) fn is_like(
        &mut self,
        value: Expr,
        mut pattern: Expr,
        escape: Option<&ast::ValueWithSpan>,
        ignores_case: bool,
    ) -> Result<Expr> {
        let text_type = match (value.data_type(), pattern.data_type()) {
            (DataType::Null, DataType::Null) => Some(DataType::Utf8),
            (value, pattern) => like_coercion(value, pattern).filter(DataType::is_string),
        };
        let Some(text_type) = text_type else {
            let (value, pattern) = (sql_type_name(value.data_type()), sql_type_name(pattern.data_type()));
            return Err(invalid(format!("there is no {value} LIKE {pattern}")).advise("cast to STRING".to_owned()));
        };
        if let Some(escape) = escape {
            let escape = self.literal(&escape.value)?;
            let arguments = vec![self.convert(pattern, &DataType::Utf8)?, self.convert(escape, &DataType::Utf8)?];
            pattern = Expr::kernel(LIKE_PATTERN, arguments, DataType::Utf8);
        }
        let operands = vec![self.convert(value, &text_type)?, self.convert(pattern, &text_type)?];
        Ok(Expr::new(Op::Like { ignores_case }, operands, DataType::Boolean))
    }
}

pub(super) fn check_width(left: usize, right: usize) -> Result<()> {
    match left == right {
        true => Ok(()),
        false => Err(invalid(format!("{} cannot be compared with {right}", counted(left, "value")))),
    }
}
