//! Keeps apart expressions that DataFusion would give one name.
//!
//! Its names leave out casts and brackets, and it finds columns by name. So it refuses `count(a), count(TRY_CAST(a AS INT))`,
//! and may sort by a column that only has the name of the sort key. A select that has such namesakes gets a mark around
//! each cast and inner operation, which adds a hash of it to the name. The marks go once the plan has its names.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::internal_err;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use tarn_parser::ast::{self, FunctionArguments, GroupByExpr, Ident, SelectItem, SetExpr};
use tarn_parser::rewrite_expressions;

use crate::aliases::path;
use crate::output::is_unnest;

const MARK: &str = "as written";

/// Marks the selects of a query that have namesakes.
pub(crate) fn mark(body: &mut SetExpr, order: Option<&mut ast::OrderBy>, state: &SessionState) {
    let mut found = Outlines::default();
    // A sort looks up each part of its keys by name.
    let is_computed = |part: &_| path(part).is_empty() && !matches!(part, ast::Expr::Value(_));
    order.iter().for_each(|order| found.add_parts(&**order, is_computed));
    match body {
        SetExpr::SetOperation { left, right, .. } => {
            [left, right].into_iter().for_each(|side| mark(side, None, state));
        }
        SetExpr::Select(select) => {
            found.add_columns(select, state);
            if found.has_namesakes {
                rewrite_expressions(&mut select.projection, put_mark);
                rewrite_expressions(&mut select.distinct, put_mark);
                rewrite_expressions(&mut select.group_by, put_mark);
                rewrite_expressions(&mut select.having, put_mark);
                rewrite_expressions(&mut select.qualify, put_mark);
                rewrite_expressions(&mut select.named_window, put_mark);
            }
        }
        _ => {}
    }
    if let Some(order) = order.filter(|_| found.has_namesakes) {
        rewrite_expressions(order, put_mark);
    }
}

/// The hashes of expressions, by those of their likely names.
#[derive(Default)]
struct Outlines {
    by_name: HashMap<u64, u64>,
    has_namesakes: bool,
}

impl Outlines {
    /// Adds all that becomes a column of its own: aggregates, windows, unnested lists and keys.
    fn add_columns(&mut self, select: &ast::Select, state: &SessionState) {
        let is_aggregate = |name: String| state.aggregate_functions().contains_key(&name.to_lowercase());
        let is_call = |expr: &ast::Expr| match expr {
            ast::Expr::Function(call) => call.over.is_some() || is_unnest(expr) || is_aggregate(call.name.to_string()),
            _ => false,
        };
        self.add_parts(&select.projection, is_call);
        self.add_parts(&select.having, is_call);
        self.add_parts(&select.qualify, is_call);
        self.add_parts(&select.named_window, |_| true);
        if let Some(ast::Distinct::On(keys)) = &select.distinct {
            keys.iter().for_each(|key| self.add(key));
        }
        let keys = match &select.group_by {
            GroupByExpr::Expressions(keys, _) if keys.is_empty() => return,
            GroupByExpr::Expressions(keys, _) => &keys[..],
            GroupByExpr::All(_) => &[],
        };
        for key in keys {
            match key {
                ast::Expr::Rollup(sets) | ast::Expr::Cube(sets) | ast::Expr::GroupingSets(sets) => {
                    sets.iter().flatten().for_each(|key| self.add(key));
                }
                key => self.add(key),
            }
        }
        // A key may be the position or the alias of an item.
        for item in &select.projection {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
                self.add(expr);
            }
        }
    }

    fn add(&mut self, expr: &ast::Expr) {
        if self.has_namesakes {
            return;
        }
        // A subquery has the name of its column, which may be any.
        let subquery = tarn_parser::walk_expressions(expr, |part| match part {
            ast::Expr::Subquery(_) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
        let outline = outline(expr);
        let own = hash(&outline);
        let first = *self.by_name.entry(hash(likely_name(outline))).or_insert(own);
        self.has_namesakes = subquery.is_break() || first != own;
    }

    fn add_parts(&mut self, node: &impl tarn_parser::Tree, is_wanted: impl Fn(&ast::Expr) -> bool) {
        let ControlFlow::Continue(()) = tarn_parser::walk_expressions::<Infallible>(node, |part| {
            if is_wanted(part) {
                self.add(part);
            }
            ControlFlow::Continue(())
        });
    }
}

/// The expression without what may differ between two spellings of it.
fn outline(expr: &ast::Expr) -> ast::Expr {
    let mut outline = expr.clone();
    rewrite_expressions(&mut outline, |part| match part {
        ast::Expr::Nested(inner) => *part = take(inner),
        ast::Expr::Function(call) => call.name = Ident::new(call.name.to_string().to_lowercase()).into(),
        _ => {
            if let Some(name) = path(part).last() {
                *part = ast::Expr::Identifier(Ident::new(&name.value));
            }
        }
    });
    outline
}

/// Two outlines have the same one if DataFusion may give them the same name.
fn likely_name(mut outline: ast::Expr) -> String {
    rewrite_expressions(&mut outline, |part| match part {
        ast::Expr::Cast { expr, .. } => *part = take(expr),
        ast::Expr::TypedString(literal) => *part = ast::Expr::Value(literal.value.clone()),
        ast::Expr::Function(ast::Function { over: Some(ast::WindowType::WindowSpec(window)), .. }) => {
            window.window_frame = None;
        }
        // Of two with one name it silently takes the first, so no guess is made.
        _ if is_unnest(part) => *part = ast::Expr::Identifier(Ident::new("unnest")),
        _ => {}
    });
    outline.to_string()
}

/// It goes by the operators and not by the brackets, so that two spellings of one expression stay equal.
fn put_mark(expr: &mut ast::Expr) {
    let is_unnesting = is_unnest(expr);
    match expr {
        ast::Expr::Cast { .. } | ast::Expr::TypedString(_) | ast::Expr::Subquery(_) => wrap(expr),
        ast::Expr::Function(ast::Function { args: FunctionArguments::List(list), .. }) if is_unnesting => {
            if let [ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(operand))] = &mut list.args[..]
                && path(operand).is_empty()
                && !is_unnest(operand)
            {
                wrap(operand);
            }
        }
        ast::Expr::BinaryOp { left, op, right } => {
            if is_operation(left, Some(op)) {
                wrap(left);
            }
            if is_operation(right, None) {
                wrap(right);
            }
        }
        _ => {}
    }
}

fn is_operation(expr: &ast::Expr, other_than: Option<&ast::BinaryOperator>) -> bool {
    match expr {
        ast::Expr::Nested(inner) => is_operation(inner, other_than),
        ast::Expr::BinaryOp { op, .. } => Some(op) != other_than,
        ast::Expr::UnaryOp { op, .. } => *op == ast::UnaryOperator::Not,
        _ => matches!(expr, ast::Expr::IsNull(_) | ast::Expr::IsNotNull(_)),
    }
}

fn wrap(expr: &mut ast::Expr) {
    let args = vec![ast::FunctionArg::Unnamed(take(expr).into())];
    *expr = ast::Expr::Function(ast::Function {
        name: Ident::new(MARK).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    });
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

fn take(expr: &mut ast::Expr) -> ast::Expr {
    std::mem::replace(expr, ast::Expr::value(ast::Value::Null))
}

/// The function that stands for a mark while a statement is planned.
pub(crate) fn function(name: &str) -> Option<Arc<ScalarUDF>> {
    (name == MARK).then(|| Arc::new(ScalarUDF::new_from_impl(Mark(Signature::any(1, Volatility::Immutable)))))
}

pub(super) fn unmark(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let unmarked = |expr| match expr {
        Expr::ScalarFunction(mut call) if call.name() == MARK => Ok(Transformed::yes(call.args.remove(0))),
        other => Ok(Transformed::no(other)),
    };
    tarn_optimizer::map_keeping_names(plan, |expr| expr.transform_up(unmarked))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Mark(Signature);

impl ScalarUDFImpl for Mark {
    fn name(&self) -> &str {
        MARK
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let name = arguments.first().map(|operand| operand.schema_name().to_string());
        Ok(format!("{}#{:x}", name.unwrap_or_default(), hash(arguments)))
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        call.args.into_iter().next().map_or_else(|| internal_err!("a mark has no operand"), Ok)
    }
}
