//! Names the items of a select list by their text, and subqueries by a number.
//!
//! DataFusion wants distinct names there. Those that it makes up show its internals, can be the same for different
//! items, and cannot be sorted by position in a grouped query.

use std::collections::{HashMap, HashSet};

use tarn_parser::ast::{self, Ident, SelectItem, SelectItemQualifiedWildcardKind};

use crate::output::is_unnest;
use crate::qualifiers;

/// DataFusion would confuse the columns of a nameless subquery with another's, and with expressions of the same text.
pub(crate) fn name_subquery(factor: &mut ast::TableFactor, named: &mut usize) {
    if let ast::TableFactor::Derived { alias: alias @ None, .. } = factor {
        *named += 1;
        *alias = Some(table_alias(&format!("$subquery{named}")));
    }
}

pub(crate) fn table_alias(name: &str) -> ast::TableAlias {
    ast::TableAlias { explicit: true, name: name.into(), columns: Vec::new(), at: None }
}

/// A name that may be taken gets the item's position added.
pub(crate) fn name_items(select: &mut ast::Select) {
    let is_wildcard = |item: &_| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
    let (has_wildcard, tables) = (select.projection.iter().any(is_wildcard), qualifiers::tables(select));
    let mut given = HashMap::<String, usize>::new();
    for item in &select.projection {
        let name = match item {
            SelectItem::ExprWithAlias { alias, .. } => Some(alias),
            SelectItem::UnnamedExpr(expr) => path(expr).last(),
            _ => None,
        };
        name.into_iter().for_each(|name| *given.entry(name.value.clone()).or_default() += 1);
    }
    let (repeated, mut seen) = (repeated_columns(select, &tables), HashSet::new());
    for (position, item) in select.projection.iter_mut().enumerate() {
        let SelectItem::UnnamedExpr(expr) = item else { continue };
        let text = expr.to_string();
        let is_taken = !seen.insert(text.clone()) || repeated.contains(&position);
        let alias = match path(expr).split_last() {
            _ if is_taken => format!("{text}:{}", position + 1),
            Some((_, qualifier)) if qualifiers::is_column(qualifier, &tables) => continue,
            Some((field, _)) if !has_wildcard && given[&field.value] == 1 => field.value.clone(),
            Some(_) => continue,
            None if is_unnest(expr) => continue,
            None if has_wildcard || given.contains_key(&text) => format!("{text}:{}", position + 1),
            None => text,
        };
        *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', alias) };
    }
}

/// The positions of the columns that a wildcard or an earlier item surely gives too.
fn repeated_columns(select: &ast::Select, tables: &[ast::ObjectName]) -> HashSet<usize> {
    let has_one_table = matches!(&select.from[..], [only] if only.joins.is_empty());
    // The table of each wildcard, and the text of its EXCEPT and the like.
    let wildcards = Vec::from_iter(select.projection.iter().filter_map(|item| match item {
        SelectItem::Wildcard(options) => Some((None, options.to_string())),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
            Some((Some(table.0.last()?.as_ident()?.value.as_str()).filter(|_| !has_one_table), options.to_string()))
        }
        _ => None,
    }));
    let (mut earlier, mut repeated) = (HashMap::<&str, Vec<Option<&str>>>::new(), HashSet::new());
    for (position, item) in select.projection.iter().enumerate() {
        let SelectItem::UnnamedExpr(expr) = item else { continue };
        let column = path(expr).split_last().filter(|(_, qualifier)| qualifiers::is_column(qualifier, tables));
        let Some((Ident { value: name, .. }, qualifier)) = column else { continue };
        let (table, others) = (qualifier.last().map(|table| table.value.as_str()), earlier.entry(name).or_default());
        if wildcards.iter().any(|(of, options)| (of.is_none() || *of == table) && !options.contains(name))
            || others.iter().any(|other| other.is_none() || table.is_none() || *other == table)
        {
            repeated.insert(position);
        }
        others.push(table);
    }
    repeated
}

/// The names of a column or a field, and none for any other expression.
pub(crate) fn path(expr: &ast::Expr) -> &[Ident] {
    match expr {
        ast::Expr::Identifier(name) => std::slice::from_ref(name),
        ast::Expr::CompoundIdentifier(parts) => parts,
        ast::Expr::Nested(inner) => path(inner),
        _ => &[],
    }
}
