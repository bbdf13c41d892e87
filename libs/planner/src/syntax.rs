//! Rewrites Spark's syntax into DataFusion's.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use tarn_sql::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, SelectItem, VisitMut, VisitorMut};

pub(crate) fn translate(node: &mut impl VisitMut) {
    let ControlFlow::Continue(()) = node.visit(&mut Translator);
}

struct Translator;

impl VisitorMut for Translator {
    type Break = Infallible;

    /// DataFusion wants distinct names in a select list, and makes up names that can be the same for
    /// different items. So `SELECT NULL, NULL` and `SELECT a, CAST(a AS INT)` need aliases.
    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Infallible> {
        use ast::Expr::{Cast, CompoundFieldAccess, Exists, Subquery, TypedString};
        // `FROM t` alone means all columns, and DataFusion would give none.
        if select.projection.is_empty() {
            select.projection.push(SelectItem::Wildcard(Default::default()));
        }
        let mut seen = HashSet::new();
        for (position, item) in select.projection.iter_mut().enumerate() {
            let SelectItem::UnnamedExpr(expr) = item else { continue };
            let text = expr.to_string();
            let alias = if !seen.insert(text.clone()) {
                format!("{text}:{}", position + 1)
            } else if matches!(
                expr,
                Cast { .. } | TypedString(_) | Subquery(_) | Exists { .. } | CompoundFieldAccess { .. }
            ) {
                text
            } else {
                continue;
            };
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', alias) };
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Infallible> {
        match expr {
            ast::Expr::Function(call) => rename(call),
            // `12.50` is a decimal, and `1.25e1` a double.
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. })
                if digits.contains(['e', 'E']) =>
            {
                *expr = ast::Expr::Cast {
                    kind: ast::CastKind::Cast,
                    expr: Box::new(ast::Expr::value(ast::Value::SingleQuotedString(digits.clone()))),
                    data_type: ast::DataType::DoublePrecision,
                    array: false,
                    format: None,
                };
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn rename(call: &mut ast::Function) {
    let FunctionArguments::List(list) = &mut call.args else { return };
    let name = match call.name.to_string().to_lowercase().as_str() {
        "array" => "make_array",
        "map" if list.args.is_empty() => {
            let none = ast::Expr::Array(ast::Array { elem: Vec::new(), named: false });
            list.args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(none)); 2];
            "map"
        }
        // DataFusion's own `map` takes two arrays for all keys and all values.
        "map" => "make_map",
        "map_from_arrays" => "map",
        _ => return,
    };
    call.name = Ident::new(name).into();
}
