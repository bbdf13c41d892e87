//! Binds subqueries in expressions, and `ANY` and `ALL` over a list.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use tarn_algebra::{Expr, Op, Relation, Subquery, SubqueryKind};
use tarn_parser::ast;

use super::CoercionReason;
use super::arithmetic::comparing;
use super::comparison::{check_width, row_of};
use crate::Binder;
use crate::block::{Clause, EnclosingFunction};
use crate::error::{Result, invalid, refuse};

fn subquery(kind: SubqueryKind, values: Vec<Expr>, rows: Relation, data_type: DataType) -> Expr {
    Expr::new(Op::Subquery(Subquery { kind, rows: Arc::new(rows) }), values, data_type)
}

impl Binder<'_> {
    /// Binds a subquery once if the select list and `GROUP BY` both have its text, so that the two are equal.
    pub(super) fn remembered(
        &mut self,
        text: &ast::Expr,
        bind: impl FnOnce(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let (is_in_lambda, block) = (self.lambdas.has_parameters(), self.block()?);
        let is_kept = block.inside == EnclosingFunction::Nothing
            && !is_in_lambda
            && matches!(block.clause, Clause::Select | Clause::GroupBy | Clause::OrderBy);
        if let Some((_, known)) = block.subqueries.iter().find(|(known, _)| is_kept && known == text) {
            let known = known.clone();
            return block.check_usable(&known).map(|()| known);
        }
        let value = bind(self)?;
        if is_kept && !value.is_volatile() {
            self.block()?.subqueries.push((text.clone(), value.clone()));
        }
        Ok(value)
    }

    fn subquery_rows(&mut self, query: &ast::Query) -> Result<Relation> {
        self.count_step()?;
        Ok(self.outside_lambdas(|binder| binder.query(query))?.into_relation())
    }

    pub(super) fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        let rows = self.subquery_rows(query)?;
        let [column] = rows.columns.as_slice() else {
            return Err(invalid(format!(
                "a subquery that stands for a value must have one column, and this has {}",
                rows.columns.len()
            )));
        };
        let data_type = column.data_type().clone();
        Ok(subquery(SubqueryKind::Scalar, Vec::new(), rows, data_type))
    }

    pub(super) fn exists(&mut self, query: &ast::Query) -> Result<Expr> {
        let rows = Relation { columns: Vec::new(), ..self.subquery_rows(query)? };
        Ok(subquery(SubqueryKind::Exists, Vec::new(), rows, DataType::Boolean))
    }

    /// `value operator ANY (query)`, where `value` may be a row.
    pub(super) fn any_row(&mut self, value: &ast::Expr, operator: Operator, query: &ast::Query) -> Result<Expr> {
        let rows = self.subquery_rows(query)?;
        let values = match row_of(value) {
            Some(row) if !matches!(&rows.columns[..], [only] if matches!(only.data_type(), DataType::Struct(_))) => {
                self.exprs(row)?
            }
            _ => vec![self.expr(value)?],
        };
        check_width(values.len(), rows.columns.len())?;
        refuse([(values.len() > 1 && operator != Operator::Eq, "a row before anything but IN, = ANY and <> ALL")])?;
        let (mut operands, mut columns) = (Vec::new(), Vec::new());
        for (value, column) in values.into_iter().zip(&rows.columns) {
            let [value, converted] = self.unify_pair(
                [value, column.into()],
                CoercionReason::Compared,
                "the value and the subquery's column",
            )?;
            operands.push(value);
            columns.push((column.name(), converted));
        }
        Ok(subquery(SubqueryKind::Any(operator), operands, Relation::select(rows.plan, columns), DataType::Boolean))
    }

    /// `value operator ANY (...)`, over a subquery or a list.
    pub(super) fn any(
        &mut self,
        value: &ast::Expr,
        operator: &ast::BinaryOperator,
        values: &ast::Expr,
    ) -> Result<Expr> {
        self.any_of(value, quantified(operator)?, values)
    }

    /// A comparison holds for all values if its opposite holds for none.
    pub(super) fn all(
        &mut self,
        value: &ast::Expr,
        operator: &ast::BinaryOperator,
        values: &ast::Expr,
    ) -> Result<Expr> {
        let operator = quantified(operator)?;
        Ok(self.any_of(value, operator.negate().unwrap_or(operator), values)?.negated())
    }

    fn any_of(&mut self, value: &ast::Expr, operator: Operator, values: &ast::Expr) -> Result<Expr> {
        match values {
            ast::Expr::Subquery(query) => self.any_row(value, operator, query),
            ast::Expr::Nested(inner) => self.any_of(value, operator, inner),
            list => {
                let (value, list) = (self.expr(value)?, self.expr(list)?);
                self.any_item(value, operator, list)
            }
        }
    }

    /// As over a subquery, the result is NULL if no item passes and a NULL might have.
    fn any_item(&mut self, value: Expr, operator: Operator, list: Expr) -> Result<Expr> {
        if list.data_type().is_null() {
            self.expect_type(&list, &DataType::new_list(value.data_type().clone(), true));
            return Ok(Expr::unknown());
        }
        let item = Expr::from(&tarn_algebra::Column::new(
            "item",
            super::item_type(list.data_type()).map_err(|_| invalid("ANY and ALL take a subquery or a list"))?,
        ));
        let [value, item] =
            self.unify_pair([value, item], CoercionReason::Compared, "the value and the list's items")?;
        let list = self.convert(list, &DataType::new_list(item.data_type().clone(), true))?;
        self.once(vec![value, list], |binder, values| {
            let [value, list] = [&values[0], &values[1]];
            let mut of_list = |name, more: &[Expr]| binder.call(name, [std::slice::from_ref(list), more].concat());
            let passes = match operator {
                Operator::Eq => of_list("array_has", std::slice::from_ref(value))?,
                _ => value.clone().passes_some(operator, of_list("array_min", &[])?, of_list("array_max", &[])?),
            };
            let has_null = of_list("array_position", &[Expr::literal(ScalarValue::Null)])?.is_not_null();
            let is_unknown = Expr::any([list.clone().is_null(), value.clone().is_null(), has_null]);
            let branches = [
                (of_list("empty", &[])?, Expr::literal(false)),
                (passes, Expr::literal(true)),
                (is_unknown, Expr::unknown()),
            ];
            Ok(Expr::case(branches, Expr::literal(false)))
        })
    }
}

fn quantified(operator: &ast::BinaryOperator) -> Result<Operator> {
    let known = comparing(operator).filter(|known| *known != Operator::IsNotDistinctFrom);
    known.ok_or_else(|| invalid(format!("ANY and ALL follow one of =, <>, <, <=, > and >=, and not {operator}")))
}
