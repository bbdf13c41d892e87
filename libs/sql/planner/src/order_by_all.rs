//! `ORDER BY ALL`. DataFusion takes it only over plain columns, and ignores it after a set operation.

use std::ops::ControlFlow;

use datafusion::common::internal_err;
use datafusion::error::Result;
use tarn_parser::ast::{self, OrderByKind, SelectItem, SetExpr};

use crate::output::is_unnest;

/// Sorts by each position if the text shows how many there are, and else moves the rows into a subquery.
pub(crate) fn expand(query: &mut ast::Query) -> Result<()> {
    let Some(order) = &mut query.order_by else { return Ok(()) };
    let OrderByKind::All(options) = order.kind else { return Ok(()) };
    match query.body.as_select().map(|select| &select.projection) {
        Some(items) if !items.is_empty() && items.iter().all(is_one_column) => {
            let key = |position: usize| ast::OrderByExpr {
                expr: ast::Expr::value(ast::Value::Number(position.to_string(), false)),
                options,
                with_fill: None,
            };
            order.kind = OrderByKind::Expressions((1..=items.len()).map(key).collect());
            Ok(())
        }
        _ => nest(&mut query.body),
    }
}

/// `unnest` of a struct gives several.
fn is_one_column(item: &SelectItem) -> bool {
    let unnests = tarn_parser::walk_expressions(item, |expr| match is_unnest(expr) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    });
    matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. }) && unnests.is_continue()
}

fn nest(body: &mut Box<SetExpr>) -> Result<()> {
    if let Ok(tarn_parser::Statement::Query(frame)) = tarn_parser::parse("SELECT * FROM (SELECT 1)")
        && let ast::Statement::Query(mut outer) = frame.statement().clone()
        && let SetExpr::Select(select) = outer.body.as_mut()
        && let ast::TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
    {
        std::mem::swap(&mut subquery.body, body);
        *body = outer.body;
        return Ok(());
    }
    internal_err!("cannot build the subquery for ORDER BY ALL")
}
