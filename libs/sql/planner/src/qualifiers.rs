//! The names that qualify a column or a `*`. Tables have their full names by the time that these run.

use std::ops::ControlFlow;

use datafusion::common::plan_err;
use datafusion::error::Result;
use tarn_parser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind, TableFactor};

/// DataFusion expands `t.*` only if it is spelled like the table, and takes the first table that `t.c` fits.
pub(crate) fn resolve(select: &mut ast::Select) -> Result<()> {
    let tables = tables(select);
    let fitting =
        |qualifier: &[String]| Vec::from_iter(tables.iter().filter(|table| words(table).ends_with(qualifier)));
    let ambiguous = |qualifier: &[String]| {
        plan_err!("{} names several tables of the query; give them aliases", qualifier.join("."))
    };

    for item in &mut select.projection {
        if let SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) = item {
            match fitting(&words(name))[..] {
                [] => {}
                [table] => *name = table.clone(),
                _ => return ambiguous(&words(name)),
            }
        }
    }
    // Only tables that share their last name can be confused.
    if tables.iter().all(|table| words(table).last_chunk::<1>().is_none_or(|last| fitting(last).len() == 1)) {
        return Ok(());
    }
    let found = tarn_parser::walk_expressions(select, |expr| {
        let ast::Expr::CompoundIdentifier(parts) = expr else { return ControlFlow::Continue(()) };
        let parts: Vec<_> = parts.iter().map(|part| part.value.clone()).collect();
        let length = (1..parts.len()).find(|length| fitting(&parts[..*length]).len() > 1);
        length.map_or(ControlFlow::Continue(()), |length| ControlFlow::Break(parts[..length].to_vec()))
    });
    found.break_value().map_or(Ok(()), |qualifier| ambiguous(&qualifier))
}

/// The names by which a select knows its tables.
pub(crate) fn tables(select: &ast::Select) -> Vec<ast::ObjectName> {
    let mut tables = Vec::new();
    select.from.iter().for_each(|from| exposed_names(from, &mut tables));
    tables
}

/// Whether a name after `qualifier` is a column of these tables, and not a struct's field or an outer query's column.
pub(crate) fn is_column(qualifier: &[ast::Ident], tables: &[ast::ObjectName]) -> bool {
    let qualifier = Vec::from_iter(qualifier.iter().map(|part| part.value.clone()));
    qualifier.is_empty() || tables.iter().any(|table| words(table).ends_with(&qualifier))
}

fn exposed_names(from: &ast::TableWithJoins, found: &mut Vec<ast::ObjectName>) {
    for factor in [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation)) {
        match factor {
            TableFactor::Table { name, alias: None, .. } => found.push(name.clone()),
            TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
                found.push(alias.name.clone().into())
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => exposed_names(table_with_joins, found),
            _ => {}
        }
    }
}

fn words(name: &ast::ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.clone())).collect()
}
