//! Finds the columns that a statement takes unchanged from a call such as `read_csv(...)`. Such a column can be read in the
//! type of the table's column that it goes to.

use sqlparser::ast::{self, BinaryOperator, Expr, SelectItem, SetExpr, TableFactor};

use crate::{Assignments, FileCall, Query, RowStatement, TableMention};

/// Rows that come from one call such as `read_csv(...)`, and from nothing else.
#[derive(Clone, Debug)]
pub struct FileSource {
    /// The call.
    pub call: FileCall,
    /// The items of the `SELECT` list that pass a column on as it is. `None` if the list is a lone `*`, or if there is no
    /// `SELECT`.
    pub selected: Option<Vec<SelectedColumn>>,
}

/// An item of a `SELECT` list that is a column and nothing more.
#[derive(Clone, Debug)]
pub struct SelectedColumn {
    /// The item's position in the list.
    pub position: usize,
    /// The column that the item reads.
    pub column: String,
    /// The item's alias, or else the column's name.
    pub name: String,
}

/// A column of the source of `MERGE INTO`, and a column of the table that it is used with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MergedColumn {
    /// The source's column.
    pub source: String,
    /// The table's column.
    pub target: String,
    /// Whether the source's column is stored in the table's. If not, `ON` tests the two for equality.
    pub is_stored: bool,
}

impl FileSource {
    /// The files that a query selects from, if it reads nothing else.
    pub fn from_query(query: &Query) -> Option<Self> {
        Self::from_tree(&query.tree)
    }

    /// The files that `MERGE INTO` names after `USING`, directly or in a subquery.
    pub fn from_merge(statement: &RowStatement) -> Option<Self> {
        match &statement.source.as_ref()?.relation {
            TableFactor::Derived { subquery, alias, .. } if !renames_columns(alias.as_ref()) => {
                Self::from_tree(subquery)
            }
            relation => Some(Self { call: file_call(relation)?, selected: None }),
        }
    }

    /// The column of the files that the rows have under `name`.
    pub fn column_named<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        let Some(selected) = &self.selected else { return Some(name) };
        selected.iter().find(|item| is_same_name(&item.name, name)).map(|item| item.column.as_str())
    }

    fn from_tree(mut query: &ast::Query) -> Option<Self> {
        while let (SetExpr::Query(inner), []) = (query.body.as_ref(), &query.pipe_operators[..]) {
            query = inner;
        }
        let (SetExpr::Select(select), []) = (query.body.as_ref(), &query.pipe_operators[..]) else { return None };
        let ([ast::TableWithJoins { relation, joins }], []) = (&select.from[..], &select.lateral_views[..]) else {
            return None;
        };
        let call = file_call(relation).filter(|_| joins.is_empty())?;
        let selected = match &select.projection[..] {
            [] => None,
            [item] if is_whole_row(item, alias_of(relation)) => None,
            items => Some(selected_columns(items, alias_of(relation))),
        };
        Some(Self { call, selected })
    }
}

impl RowStatement {
    /// The source's columns that are stored in a column of the table as they are, or that `ON` tests for equality with one.
    /// `table_columns` are the names of the table's columns, in order.
    pub fn merged_columns(&self, table_columns: &[&str]) -> Vec<MergedColumn> {
        let Some(source) = &self.source else { return Vec::new() };
        let source_alias = alias_of(&source.relation);
        let stored = |target: &str, value| {
            let source = plain_column(value, source_alias)?.to_owned();
            Some(MergedColumn { source, target: target.to_owned(), is_stored: true })
        };
        let mut found = Vec::new();
        for values in self.clauses.iter().filter_map(|clause| clause.values.as_ref()) {
            match values {
                Assignments::All => found.extend(table_columns.iter().map(|&name| MergedColumn {
                    source: name.to_owned(),
                    target: name.to_owned(),
                    is_stored: true,
                })),
                Assignments::Positional(values) => {
                    found.extend(table_columns.iter().zip(values).filter_map(|(target, value)| stored(target, value)));
                }
                Assignments::Named(values) => {
                    found.extend(values.iter().filter_map(|(path, value)| stored(self.own_column(path)?, value)));
                }
            }
        }
        for (left, right) in equalities(&source.on) {
            for (own, other) in [(left, right), (right, left)] {
                let compared = self.own_column(name_parts(own)).and_then(|target| stored(target, other));
                found.extend(compared.map(|column| MergedColumn { is_stored: false, ..column }));
            }
        }
        found
    }

    /// The name of a whole column of the table that changes, from a path such as `total` or `t.total`.
    fn own_column<'a>(&self, path: &'a [ast::Ident]) -> Option<&'a str> {
        let own_name = self.alias.as_ref().or(self.table.last())?;
        match path {
            [column] => Some(&column.value),
            [.., table, column] if is_same_name(&table.value, own_name) => Some(&column.value),
            _ => None,
        }
    }
}

fn file_call(relation: &TableFactor) -> Option<FileCall> {
    let TableFactor::Table { name, args, alias, .. } = relation else { return None };
    match TableMention::from_parts(name, args.as_ref(), None) {
        Ok(Some(TableMention::Files(call))) if !renames_columns(alias.as_ref()) => Some(call),
        _ => None,
    }
}

fn renames_columns(alias: Option<&ast::TableAlias>) -> bool {
    alias.is_some_and(|alias| !alias.columns.is_empty())
}

fn alias_of(relation: &TableFactor) -> Option<&str> {
    match relation {
        TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } => Some(&alias.as_ref()?.name.value),
        _ => None,
    }
}

/// Whether an item is a plain `*` or `alias.*`.
fn is_whole_row(item: &SelectItem, alias: Option<&str>) -> bool {
    match item {
        SelectItem::Wildcard(options) => *options == Default::default(),
        SelectItem::QualifiedWildcard(table, options) => {
            *options == Default::default()
                && alias.is_some_and(|alias| is_same_name(&table.to_string(), &format!("{alias}.*")))
        }
        _ => false,
    }
}

/// The list ends at the first `*`, after which positions are not known. A name that is an earlier item's alias is no
/// column.
fn selected_columns(items: &[SelectItem], table_alias: Option<&str>) -> Vec<SelectedColumn> {
    let (mut selected, mut aliases) = (Vec::new(), Vec::<&str>::new());
    for (position, item) in items.iter().enumerate() {
        let (expr, alias) = match item {
            SelectItem::UnnamedExpr(expr) => (expr, None),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.value.as_str())),
            _ => break,
        };
        if let Some(column) = plain_column(expr, table_alias)
            && !aliases.iter().any(|alias| is_same_name(alias, column))
        {
            selected.push(SelectedColumn { position, column: column.into(), name: alias.unwrap_or(column).into() });
        }
        aliases.extend(alias);
    }
    selected
}

/// The column's name, if the expression is `column` or `table_alias.column`.
fn plain_column<'a>(expr: &'a Expr, table_alias: Option<&str>) -> Option<&'a str> {
    match name_parts(expr) {
        [column] => Some(&column.value),
        [table, column] if is_same_name(&table.value, table_alias?) => Some(&column.value),
        _ => None,
    }
}

/// The parts of an expression that is only a name. Any other expression has none.
fn name_parts(expr: &Expr) -> &[ast::Ident] {
    match expr {
        Expr::Identifier(name) => std::slice::from_ref(name),
        Expr::CompoundIdentifier(parts) => parts,
        _ => &[],
    }
}

/// The two sides of each equality that a condition joins with `AND` or `OR`.
fn equalities(condition: &Expr) -> Vec<(&Expr, &Expr)> {
    let (mut found, mut pending) = (Vec::new(), vec![condition]);
    while let Some(expr) = pending.pop() {
        match expr {
            Expr::Nested(inner) => pending.push(inner),
            Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
                pending.extend([&**left, &**right]);
            }
            Expr::BinaryOp { left, op: BinaryOperator::Eq | BinaryOperator::Spaceship, right }
            | Expr::IsNotDistinctFrom(left, right) => found.push((&**left, &**right)),
            _ => {}
        }
    }
    found
}

fn is_same_name(first: &str, second: &str) -> bool {
    first.to_lowercase() == second.to_lowercase()
}
