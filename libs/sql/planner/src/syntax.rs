//! Rewrites Spark's syntax into DataFusion's.

use std::ops::ControlFlow;

use datafusion::common::plan_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use tarn_parser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, SelectItem, VisitorMut};

use crate::aliases;
use crate::repair::namesakes;

pub(crate) fn translate(node: &mut impl tarn_parser::Tree, state: &SessionState) -> Result<()> {
    tarn_parser::walk_mut(node, &mut Translator { state, subqueries: 0 }).break_value().map_or(Ok(()), Err)
}

struct Translator<'a> {
    state: &'a SessionState,
    /// How many have been given a name.
    subqueries: usize,
}

impl Translator<'_> {
    /// The own name of a function that is called by another, as `power` is by `pow`.
    fn own_name(&self, call: &ast::Function) -> Option<&str> {
        let name = call.name.to_string().to_lowercase();
        let scalar = self.state.scalar_functions().get(&name).map(|function| function.name());
        let aggregate = || self.state.aggregate_functions().get(&name).map(|function| function.name());
        scalar.or_else(aggregate).filter(|own| *own != name)
    }

    /// DataFusion would run a scalar function as if these clauses were not there.
    fn check_clauses(&self, call: &ast::Function) -> Result<()> {
        let name = call.name.to_string().to_lowercase();
        let has_modifiers = matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some() || !list.clauses.is_empty());
        let has_clauses = call.filter.is_some()
            || call.over.is_some()
            || call.null_treatment.is_some()
            || !call.within_group.is_empty();
        if (has_modifiers || has_clauses) && self.state.scalar_functions().contains_key(&name) {
            return plan_err!(
                "{name} is not an aggregate or window function, so it takes no DISTINCT, FILTER, OVER or ORDER BY"
            );
        }
        Ok(())
    }
}

fn flow(result: Result<()>) -> ControlFlow<DataFusionError> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Translator<'_> {
    type Break = DataFusionError;

    /// With `DISTINCT`, DataFusion finds a sort key among the select list only by its position or name.
    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<DataFusionError> {
        flow(crate::order_by_all::expand(query))?;
        if let (ast::SetExpr::Select(select), Some(ast::OrderByKind::Expressions(keys))) =
            (query.body.as_ref(), query.order_by.as_mut().map(|order| &mut order.kind))
            && select.distinct == Some(ast::Distinct::Distinct)
        {
            let unnamed = || {
                select.projection.iter().map_while(|item| match item {
                    SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
                    _ => None,
                })
            };
            for key in keys.iter_mut().filter(|key| !matches!(key.expr, ast::Expr::Identifier(_) | ast::Expr::Value(_)))
            {
                if let Some(position) = unnamed().position(|item| *item == key.expr) {
                    key.expr = ast::Expr::value(ast::Value::Number((position + 1).to_string(), false));
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<DataFusionError> {
        flow(crate::qualifiers::resolve(select))?;
        // `FROM t` alone means all columns, and DataFusion would give none.
        if select.projection.is_empty() {
            select.projection.push(SelectItem::Wildcard(Default::default()));
        }
        aliases::name_items(select);
        flow(crate::repair::mark_outer_using(select))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut ast::TableFactor) -> ControlFlow<DataFusionError> {
        aliases::name_subquery(factor, &mut self.subqueries);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<DataFusionError> {
        namesakes::mark(&mut query.body, query.order_by.as_mut(), self.state);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<DataFusionError> {
        match expr {
            ast::Expr::Function(call) => {
                rename(call);
                flow(self.check_clauses(call))?;
                // DataFusion wraps a call by another name in an alias, each of which doubles the time to find its type.
                if let Some(own) = self.own_name(call) {
                    call.name = Ident::new(own).into();
                }
            }
            ast::Expr::AnyOp { left, compare_op: ast::BinaryOperator::Eq, right, .. } => {
                if let ast::Expr::Subquery(subquery) = right.as_ref() {
                    *expr = ast::Expr::InSubquery { expr: left.clone(), subquery: subquery.clone(), negated: false };
                }
            }
            // DataFusion takes `list[1]['name']`, and not `list[1].name`.
            ast::Expr::CompoundFieldAccess { access_chain, .. } => {
                for access in access_chain.iter_mut().skip_while(|access| matches!(access, ast::AccessExpr::Dot(_))) {
                    if let ast::AccessExpr::Dot(ast::Expr::Identifier(name)) = access {
                        let index = ast::Expr::value(ast::Value::SingleQuotedString(name.value.clone()));
                        *access = ast::AccessExpr::Subscript(ast::Subscript::Index { index });
                    }
                }
            }
            // `12.50` is a decimal, and `1.25e1` a double.
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. })
                if digits.contains(['e', 'E']) =>
            {
                *expr = cast(
                    ast::Expr::value(ast::Value::SingleQuotedString(digits.clone())),
                    ast::DataType::DoublePrecision,
                );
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
        // DataFusion's own takes no decimals, and would make them floats.
        "nvl" | "ifnull" if list.args.len() == 2 => "coalesce",
        "map" if list.args.is_empty() => {
            let none = ast::Expr::Array(ast::Array { elem: Vec::new(), named: false });
            list.args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(none)); 2];
            "map"
        }
        // DataFusion's own `map` takes two arrays for all keys and all values.
        "map" => "make_map",
        "map_from_arrays" => "map",
        // These two would take a wall-clock time for one of UTC.
        "from_unixtime" if list.args.len() == 1 => "to_timestamp_seconds",
        "to_unixtime" => {
            if let [FunctionArg::Unnamed(FunctionArgExpr::Expr(time))] = &mut list.args[..] {
                *time = cast(time.clone(), ast::DataType::Timestamp(None, ast::TimezoneInfo::None));
            }
            return;
        }
        _ => return,
    };
    call.name = Ident::new(name).into();
}

fn cast(expr: ast::Expr, data_type: ast::DataType) -> ast::Expr {
    ast::Expr::Cast { kind: ast::CastKind::Cast, expr: Box::new(expr), data_type, array: false, format: None }
}
