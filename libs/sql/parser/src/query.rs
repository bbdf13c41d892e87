//! A query, or `EXPLAIN` of one.

use std::ops::ControlFlow;

use sqlparser::ast::{self, SetExpr, TableFactor, Visitor};
use sqlparser::tokenizer::{Token, TokenWithSpan};
use tarn_error::Result;

use crate::dialect::parser;
use crate::error::{at, from_sqlparser, syntax, unsupported};
use crate::{Fragment, TableMention, time_travel, visit_tables};

/// A parsed query. It only reads.
#[derive(Clone, Debug)]
pub struct Query {
    tokens: Vec<TokenWithSpan>,
    statement: Box<ast::Statement>,
    tables: Vec<TableMention>,
    /// The statement before its parameters got their values.
    unbound: Option<Box<ast::Statement>>,
}

impl Query {
    /// Parses all of `tokens`.
    pub(crate) fn parse(tokens: &[TokenWithSpan], allow_explain: bool) -> Result<Self> {
        Self::from_rewritten(time_travel::rewrite(tokens), allow_explain)
    }

    pub(crate) fn from_rewritten(tokens: Vec<TokenWithSpan>, allow_explain: bool) -> Result<Self> {
        // sqlparser would read `1_000` or `2.5D` as a number and an alias.
        let is_glued = |[a, b]: &&[TokenWithSpan; 2]| {
            matches!((&a.token, &b.token), (Token::Number(..), Token::Word(_)))
                && a.span.end == b.span.start
                && a.span.end.line > 0
        };
        if let Some([number, word]) = tokens.array_windows().find(is_glued) {
            return Err(at(number.span.start, syntax(format!("{number}{word} is not a number"))));
        }
        let mut statement = parse_statement(tokens.clone())?;
        match &statement {
            ast::Statement::Query(_) => {}
            ast::Statement::Explain { statement, query_plan: false, estimate: false, .. }
                if allow_explain && matches!(**statement, ast::Statement::Query(_)) => {}
            ast::Statement::Explain { .. } | ast::Statement::ExplainTable { .. } if allow_explain => {
                return unsupported("EXPLAIN of anything but a query");
            }
            _ => return Err(syntax(format!("Expected: a query, found: {}", tokens[0]))),
        }
        if let ControlFlow::Break(what) = crate::walk(&statement, &mut Refuser) {
            return unsupported(what);
        }
        let mut tables = Vec::new();
        visit_tables(&mut statement, |mention, _| tables.push(mention))?;
        Ok(Self { tokens, statement: Box::new(statement), tables, unbound: None })
    }

    /// The query with a `WITH` clause before it, if `with` is one.
    pub(crate) fn under(self, with: &Fragment) -> Result<Self> {
        if with.0.is_empty() { Ok(self) } else { with.clone().expr(&Fragment(self.tokens)).to_query() }
    }

    /// The syntax tree as it was written, without time travel clauses.
    pub fn statement(&self) -> &ast::Statement {
        &self.statement
    }

    /// The syntax tree that names the result's columns. A parameter's value is no part of a name.
    pub fn naming(&self) -> &ast::Statement {
        self.unbound.as_ref().unwrap_or(&self.statement)
    }

    pub(crate) fn name_after(&mut self, unbound: &Self) {
        self.unbound = Some(unbound.statement.clone());
    }

    /// The tables that it names, in the order of [`visit_tables`].
    pub fn tables(&self) -> &[TableMention] {
        &self.tables
    }

    /// The rows, if the query is nothing but `VALUES` without subqueries.
    pub fn values(&self) -> Option<Vec<&[ast::Expr]>> {
        let ast::Statement::Query(query) = self.statement.as_ref() else { return None };
        let SetExpr::Values(values) = query.body.as_ref() else { return None };
        let has_clauses = query.with.is_some() || query.order_by.is_some() || query.limit_clause.is_some();
        let has_subquery = self.tokens.iter().any(|token| crate::parse::is_word(&token.token, "SELECT"));
        let is_plain = !has_clauses && !has_subquery && query.fetch.is_none() && query.pipe_operators.is_empty();
        is_plain.then(|| values.rows.iter().map(|row| row.as_slice()).collect())
    }

    /// The items of a plain `SELECT`, as far as each is known to be one column.
    pub fn leading_items(&self) -> Vec<&ast::Expr> {
        let ast::Statement::Query(query) = self.statement.as_ref() else { return Vec::new() };
        let items = query.body.as_select().into_iter().flat_map(|select| &select.projection);
        items
            .map_while(|item| match item {
                ast::SelectItem::UnnamedExpr(expr) | ast::SelectItem::ExprWithAlias { expr, .. } => Some(expr),
                _ => None,
            })
            .collect()
    }

    /// The syntax tree with each name replaced by `spell(name)`, which may change only its letter case.
    pub fn respelled(&self, spell: impl Fn(&str) -> String) -> Result<ast::Statement> {
        let mut tokens = self.tokens.clone();
        for (index, token) in tokens.iter_mut().enumerate() {
            // After `list[1].` or `call().` comes a struct's field or a map's key, and no column.
            let before = self.tokens[..index].last_chunk().map(|[a, b]| (&a.token, &b.token));
            if let Token::Word(word) = &mut token.token
                && !matches!(before, Some((Token::RBracket | Token::RParen, Token::Period)))
            {
                word.value = spell(&word.value);
            }
        }
        parse_statement(tokens)
    }
}

fn parse_statement(tokens: Vec<TokenWithSpan>) -> Result<ast::Statement> {
    let mut parser = parser(tokens);
    let statement = parser.parse_statement().map_err(from_sqlparser)?;
    crate::parse::expect_end(&parser)?;
    crate::limits::check_depth(&statement)?;
    Ok(statement)
}

/// Finds what would write, and the clauses that DataFusion's planner would silently drop or misread.
struct Refuser;

fn refuse_any<const N: usize>(clauses: [(bool, &'static str); N]) -> ControlFlow<&'static str> {
    clauses
        .into_iter()
        .try_for_each(|(present, what)| if present { ControlFlow::Break(what) } else { ControlFlow::Continue(()) })
}

impl Visitor for Refuser {
    type Break = &'static str;

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Self::Break> {
        let writes =
            matches!(*query.body, SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_));
        refuse_any([
            (writes, "a write inside a query"),
            (!query.locks.is_empty(), "FOR UPDATE or FOR SHARE"),
            (query.for_clause.is_some(), "FOR XML or FOR JSON"),
            (query.settings.is_some(), "SETTINGS"),
            (query.format_clause.is_some(), "FORMAT"),
        ])
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<Self::Break> {
        refuse_any([
            (select.into.is_some(), "SELECT INTO (use CREATE TABLE ... AS SELECT)"),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (select.value_table_mode.is_some(), "SELECT AS STRUCT or AS VALUE"),
        ])
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Self::Break> {
        match factor {
            TableFactor::Table { with_hints, with_ordinality, partitions, sample, index_hints, .. } => refuse_any([
                (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
                (*with_ordinality, "WITH ORDINALITY"),
                (!partitions.is_empty(), "PARTITION after a table (use WHERE)"),
                (sample.is_some(), "TABLESAMPLE"),
            ]),
            TableFactor::Derived { sample, .. } => refuse_any([(sample.is_some(), "TABLESAMPLE")]),
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Self::Break> {
        refuse_any([(matches!(expr, ast::Expr::SimilarTo { .. }), "SIMILAR TO (use LIKE or regexp_like)")])
    }

    fn pre_visit_value(&mut self, value: &ast::ValueWithSpan) -> ControlFlow<Self::Break> {
        let is_named = matches!(&value.value, ast::Value::Placeholder(name) if crate::parameter_index(name).is_none());
        refuse_any([(is_named, "a named parameter (use ? or $1)")])
    }
}
