//! Makes names match in any letter case, and keep theirs.
//!
//! Within one query each name gets a single spelling, which DataFusion can then compare exactly:
//! that of a table's column, else that of the query's first alias, else lower case.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use arrow::datatypes::SchemaRef;
use tarn_parser::ast::{self, Visitor};

#[derive(Default)]
pub(crate) struct Spellings(HashMap<String, String>);

impl Spellings {
    pub(crate) fn new(tables: impl Iterator<Item = SchemaRef>, statement: &ast::Statement) -> Self {
        let mut spellings = Self::default();
        for schema in tables {
            schema.fields().iter().for_each(|field| spellings.add(field.name()));
        }
        let ControlFlow::Continue(()) = tarn_parser::walk(statement, &mut spellings);
        spellings
    }

    pub(crate) fn of(&self, name: &str) -> String {
        let lower = name.to_lowercase();
        self.0.get(&lower).cloned().unwrap_or(lower)
    }

    fn add(&mut self, name: &str) {
        self.0.entry(name.to_lowercase()).or_insert_with(|| name.to_owned());
    }

    fn add_columns(&mut self, alias: &ast::TableAlias) {
        alias.columns.iter().for_each(|column| self.add(&column.name.value));
    }
}

impl Visitor for Spellings {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Infallible> {
        query.with.iter().flat_map(|with| &with.cte_tables).for_each(|cte| self.add_columns(&cte.alias));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<Infallible> {
        for item in &select.projection {
            if let ast::SelectItem::ExprWithAlias { alias, .. } = item {
                self.add(&alias.value);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &ast::TableFactor) -> ControlFlow<Infallible> {
        use ast::TableFactor::{Derived, Table, UNNEST};
        if let Table { alias: Some(alias), .. }
        | Derived { alias: Some(alias), .. }
        | UNNEST { alias: Some(alias), .. } = factor
        {
            self.add_columns(alias);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Infallible> {
        match expr {
            ast::Expr::Named { name, .. } => self.add(&name.value),
            ast::Expr::Dictionary(fields) => fields.iter().for_each(|field| self.add(&field.key.value)),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
