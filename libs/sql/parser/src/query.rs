//! A query, or `EXPLAIN` of one.

use std::sync::Arc;

use sqlparser::ast::{self, SelectItem, SetExpr};
use tarn_error::Result;

use crate::error::{syntax, unsupported};
use crate::{FileCall, TableMention, mentions};

/// A parsed query.
#[derive(Clone, Debug)]
pub struct Query {
    /// The syntax tree.
    pub tree: Arc<ast::Query>,
    /// The tables that the query reads, each once.
    pub tables: Vec<TableMention>,
    /// The options after `EXPLAIN`, if the statement begins with that. `EXPLAIN ANALYZE` has the option `ANALYZE`.
    pub explain: Option<Vec<ast::UtilityOption>>,
}

impl Query {
    pub(crate) fn new(tree: Box<ast::Query>) -> Result<Self> {
        Ok(Self { tables: mentions::find_all(None, &[tree.as_ref()])?, tree: tree.into(), explain: None })
    }

    /// The query of a statement that sqlparser has read.
    pub(crate) fn from_statement(statement: ast::Statement) -> Result<Self> {
        match statement {
            ast::Statement::Query(tree) => Self::new(tree),
            ast::Statement::Explain {
                describe_alias: _,
                analyze,
                verbose,
                query_plan: false,
                estimate: false,
                statement,
                format,
                options,
            } if matches!(*statement, ast::Statement::Query(_)) => {
                let option = |name: &str, arg| ast::UtilityOption { name: name.into(), arg };
                let format = format.map(
                    |(ast::AnalyzeFormatKind::Keyword(format) | ast::AnalyzeFormatKind::Assignment(format))| {
                        option("FORMAT", Some(ast::Expr::Identifier(format.to_string().as_str().into())))
                    },
                );
                let words =
                    [analyze.then(|| option("ANALYZE", None)), verbose.then(|| option("VERBOSE", None)), format];
                let explain = words.into_iter().flatten().chain(options.into_iter().flatten()).collect();
                Ok(Self { explain: Some(explain), ..Self::from_statement(*statement)? })
            }
            ast::Statement::Explain { .. } | ast::Statement::ExplainTable { .. } => {
                unsupported("EXPLAIN of anything but a query")
            }
            _ => Err(syntax("Expected: a query")),
        }
    }

    /// `WITH ... (query)`
    pub(crate) fn under(with: ast::With, query: Box<ast::Query>) -> Result<Self> {
        Self::new(Box::new(ast::Query {
            with: Some(with),
            body: Box::new(SetExpr::Query(query)),
            order_by: None,
            limit_clause: None,
            fetch: None,
            locks: Vec::new(),
            for_clause: None,
            settings: None,
            format_clause: None,
            pipe_operators: Vec::new(),
        }))
    }

    /// The items of the query's `SELECT` list, up to the first `*`.
    pub fn leading_items(&self) -> Vec<&ast::Expr> {
        let SetExpr::Select(select) = self.tree.body.as_ref() else { return Vec::new() };
        let items = select.projection.iter().map_while(|item| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        });
        items.collect()
    }

    /// The call, if the query is `SELECT * FROM read_csv(...)` or the like, with no clause that looks at the values.
    pub fn whole_files(&self) -> Option<&FileCall> {
        let [TableMention::Files(call)] = &self.tables[..] else { return None };
        let mut query = self.tree.as_ref();
        let select = loop {
            match query.body.as_ref() {
                _ if query.with.is_some() || query.order_by.is_some() || !query.pipe_operators.is_empty() => {
                    return None;
                }
                SetExpr::Query(inner) => query = inner,
                SetExpr::Select(select) => break select,
                _ => return None,
            }
        };
        let is_star = match &select.projection[..] {
            [SelectItem::Wildcard(options)] => *options == Default::default(),
            items => items.is_empty(),
        };
        let is_one_call = matches!(&select.from[..], [ast::TableWithJoins { relation: ast::TableFactor::Table { alias, .. }, joins }]
            if joins.is_empty() && alias.as_ref().is_none_or(|alias| alias.columns.is_empty()));
        let has_clause = select.selection.is_some()
            || select.group_by != ast::GroupByExpr::Expressions(Vec::new(), Vec::new())
            || select.having.is_some()
            || select.qualify.is_some()
            || select.distinct.is_some()
            || !select.lateral_views.is_empty();
        (is_star && is_one_call && !has_clause).then_some(call)
    }

    /// Whether a `*` may decide which columns the query's result has.
    pub fn has_open_columns(&self) -> bool {
        let mut query = self.tree.as_ref();
        let mut body = query.body.as_ref();
        while query.pipe_operators.is_empty() {
            match body {
                SetExpr::Query(inner) => (query, body) = (inner, &inner.body),
                SetExpr::SetOperation { left, .. } => body = left,
                SetExpr::Select(select) => {
                    let is_star = |item| matches!(item, &SelectItem::Wildcard(_) | &SelectItem::QualifiedWildcard(..));
                    return select.projection.is_empty() || select.projection.iter().any(is_star);
                }
                SetExpr::Values(_) => return false,
                _ => break,
            }
        }
        true
    }

    /// The rows, if the query is nothing but `VALUES` without subqueries.
    pub fn values(&self) -> Option<Vec<&[ast::Expr]>> {
        let ast::Query {
            with: None,
            body,
            order_by: None,
            limit_clause: None,
            fetch: None,
            locks,
            for_clause: None,
            settings: None,
            format_clause: None,
            pipe_operators,
        } = self.tree.as_ref()
        else {
            return None;
        };
        let SetExpr::Values(values) = body.as_ref() else { return None };
        let rows = Vec::from_iter(values.rows.iter().map(|row| row.as_slice()));
        let has_subquery = || rows.iter().copied().flatten().any(crate::walk::has_query);
        (locks.is_empty() && pipe_operators.is_empty() && !has_subquery()).then_some(rows)
    }
}
