//! Finds the tables that a query reads.

use std::ops::ControlFlow;

use sqlparser::ast::{self, ObjectName, TableFactor, VisitorMut};
use tarn_error::{Error, Result};

use crate::error::syntax;
use crate::{Name, time_travel};

/// One place where a query names a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableMention {
    /// The name.
    pub name: Name,
    /// The time travel clause.
    pub as_of: Option<AsOf>,
}

/// A time travel clause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AsOf {
    /// `VERSION AS OF` a snapshot id or the name of an Iceberg ref.
    Version(String),
    /// `TIMESTAMP AS OF` a constant.
    Timestamp(Box<ast::Expr>),
    /// Either of those, with a parameter that has no value yet.
    Parameter,
    /// No clause that a user writes: this is the table that a row statement changes.
    Changing,
    /// Nor this: the rows that the source of a `MERGE INTO` gave when it was run.
    Spooled,
    /// `table_changes(table, from, to)`: the rows in which two versions differ.
    Changes([String; 2]),
}

/// Calls `visit` for each table, always in the same order, and removes its time travel clause.
/// `visit` may change the name. Other table functions and names from `WITH` are passed over.
pub fn visit_tables(statement: &mut ast::Statement, visit: impl FnMut(TableMention, &mut ObjectName)) -> Result<()> {
    crate::walk_mut(statement, &mut Finder { scopes: Vec::new(), visit }).break_value().map_or(Ok(()), Err)
}

/// The names that one query defines with `WITH`.
struct Scope {
    names: Vec<String>,
    /// A definition sees those before it, and in `WITH RECURSIVE` itself.
    visible: usize,
}

struct Finder<F> {
    scopes: Vec<Scope>,
    visit: F,
}

impl<F> Finder<F> {
    fn is_defined(&self, name: &str) -> bool {
        let mut visible = self.scopes.iter().flat_map(|scope| scope.names.iter().take(scope.visible));
        visible.any(|defined| *defined == name.to_lowercase())
    }
}

impl<F: FnMut(TableMention, &mut ObjectName)> VisitorMut for Finder<F> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        let definitions = query.with.iter().flat_map(|with| &with.cte_tables);
        self.scopes.push(Scope {
            names: definitions.map(|cte| cte.alias.name.value.to_lowercase()).collect(),
            visible: query.with.as_ref().is_some_and(|with| with.recursive).into(),
        });
        ControlFlow::Continue(())
    }

    /// A query's definitions are the first of its subqueries to be visited.
    fn post_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<Error> {
        self.scopes.pop();
        if let Some(outer) = self.scopes.last_mut() {
            outer.visible += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, args, version, .. } = factor else { return ControlFlow::Continue(()) };
        let parts: Name =
            name.0.iter().map(|part| part.as_ident().map_or(part.to_string(), |i| i.value.clone())).collect();
        let is_table = args.is_none() && !matches!(&parts[..], [single] if self.is_defined(single));
        if version.is_none()
            && matches!(&parts[..], [single] if single.eq_ignore_ascii_case("table_changes"))
            && let Some(arguments) = args.take()
        {
            return match changes(&arguments.args) {
                Ok(mention) => {
                    (self.visit)(mention, name);
                    ControlFlow::Continue(())
                }
                Err(error) => ControlFlow::Break(error),
            };
        }
        match version.take().map(time_travel::interpret).transpose() {
            Err(error) => return ControlFlow::Break(error),
            Ok(as_of) if is_table => (self.visit)(TableMention { name: parts, as_of }, name),
            Ok(Some(_)) => {
                return ControlFlow::Break(syntax(format!("{name} is not a table, so it has no past")));
            }
            Ok(None) => {}
        }
        ControlFlow::Continue(())
    }
}

/// Tables are resolved before anything is computed, so the arguments must be literals.
fn changes(arguments: &[ast::FunctionArg]) -> Result<TableMention> {
    let literal = |argument: &ast::FunctionArg| {
        let ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(ast::Expr::Value(literal))) = argument else {
            return None;
        };
        use ast::Value::{Number, Placeholder, SingleQuotedString};
        let (SingleQuotedString(text) | Number(text, _) | Placeholder(text)) = &literal.value else { return None };
        Some(text.clone())
    };
    match arguments.iter().map(literal).collect::<Option<Vec<_>>>().map(<[String; 3]>::try_from) {
        Some(Ok([table, from, to])) => {
            Ok(TableMention { name: crate::parse_name(&table)?, as_of: Some(AsOf::Changes([from, to])) })
        }
        _ => Err(syntax(
            "table_changes takes a table and two versions, as in table_changes('shop.sales', 'main', 'dev')",
        )),
    }
}
