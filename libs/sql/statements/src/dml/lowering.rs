//! Turns `DELETE`, `UPDATE` and `MERGE INTO` into queries.
//!
//! DataFusion's own plans for them lose conditions that have subqueries. Here each kind of row gets
//! one query. Its columns are the number of the clause that applies, the row's file and position,
//! its old values if they are needed, and then each new value, computed only where its clause applies.

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::DataType;
use tarn_format::{NestedFieldRef, Type, reserved};
use tarn_operators::TableScan;
use tarn_parser::{Assignments, Clause, Fragment, Match, Query, RowStatement};

use crate::{Error, Result};

/// The query for one kind of row.
pub(crate) struct Lowered {
    pub(crate) query: Query,
    pub(crate) rows: Match,
    /// For each clause, what it writes; none if it deletes.
    pub(crate) writes: Vec<Option<Vec<Assignment>>>,
    columns: Vec<NestedFieldRef>,
}

/// Sets the column or field at a path of positions to a column of the query, or to its default.
pub(crate) struct Assignment {
    path: Vec<usize>,
    source: Option<usize>,
}

impl Lowered {
    pub(crate) const CLAUSE: usize = 0;
    pub(crate) const FILE: usize = 1;
    pub(crate) const POSITION: usize = 2;
    const OLD_VALUES: usize = 3;

    /// `columns` are those that are written: the table's and its lineage. `None` if no clause is for `rows`.
    pub(crate) fn new(statement: &RowStatement, rows: Match, columns: &[NestedFieldRef]) -> Result<Option<Self>> {
        let clauses: Vec<_> = statement.clauses.iter().filter(|clause| clause.rows == rows).collect();
        if clauses.is_empty() {
            return Ok(None);
        }
        let alias = alias_of(statement);
        let number = clause_number(&clauses);
        let mut items = vec![number.clone()];
        if rows != Match::SourceOnly {
            let old = columns.iter().filter(|_| clauses.iter().any(|clause| clause.values.is_some()));
            let names =
                [TableScan::FILE, TableScan::POSITION].into_iter().chain(old.map(|column| column.name.as_str()));
            items.extend(names.map(|name| Fragment::default().name(&[alias, name])));
        }
        let mut writes = Vec::new();
        for (index, clause) in clauses.iter().enumerate() {
            let values = clause.values.as_ref().map(|values| resolve(statement, alias, values, columns)).transpose()?;
            let assignments = values.map(|values| {
                let assign = |(path, value): (Vec<usize>, Fragment)| {
                    let source = (path.len() > 1 || !value.is_word("DEFAULT")).then_some(items.len());
                    items.extend(source.map(|_| {
                        match clauses[0].condition {
                            Some(_) => Fragment::default()
                                .sql("CASE WHEN")
                                .expr(&number)
                                .sql("=")
                                .number(index)
                                .sql("THEN")
                                .expr(&value)
                                .sql("END"),
                            None => value,
                        }
                    }));
                    Assignment { path, source }
                };
                values.into_iter().map(assign).collect()
            });
            writes.push(assignments);
        }
        let select = items.iter().enumerate().fold(statement.with.clone(), |select, (position, item)| {
            select.sql(if position == 0 { "SELECT" } else { "," }).expr(item).sql("AS").name(&[format!("${position}")])
        });
        Ok(Some(Self {
            query: select.sql("FROM").then(&from(statement, rows)).to_query()?,
            rows,
            writes,
            columns: columns.to_vec(),
        }))
    }

    /// The new rows for those of the query's rows to which one clause applies.
    pub(crate) fn new_rows(&self, rows: &RecordBatch, assignments: &[Assignment]) -> Result<Vec<ArrayRef>> {
        let default = |column: &NestedFieldRef| {
            tarn_parquet::default_array(column, column.write_default.as_ref(), rows.num_rows())
        };
        let mut arrays = Vec::new();
        for (position, column) in self.columns.iter().enumerate() {
            let mut array = match self.rows {
                Match::SourceOnly => default(column)?,
                // An updated row keeps its id, and takes the sequence number of its new file.
                _ if column.id == reserved::LAST_UPDATED => new_null_array(&DataType::Int64, rows.num_rows()),
                _ => rows.column(Self::OLD_VALUES + position).clone(),
            };
            for Assignment { path, source } in assignments.iter().filter(|assignment| assignment.path[0] == position) {
                let values = source.map_or_else(|| default(column), |source| Ok(rows.column(source).clone()))?;
                array = tarn_parquet::assign_field(&array, &path[1..], values)?;
            }
            arrays.push(array);
        }
        Ok(arrays)
    }
}

/// Each value that the statement assigns, with the type of its column or field.
pub(crate) fn assigned(statement: &RowStatement, columns: &[NestedFieldRef]) -> Result<Vec<(Type, Fragment)>> {
    let mut found = Vec::new();
    for values in statement.clauses.iter().filter_map(|clause| clause.values.as_ref()) {
        for (path, value) in resolve(statement, alias_of(statement), values, columns)? {
            let field = path[1..].iter().fold(&columns[path[0]], |outer, position| match outer.field_type.as_ref() {
                Type::Struct(inner) => &inner.fields()[*position],
                _ => outer,
            });
            found.push((field.field_type.as_ref().clone(), value));
        }
    }
    Ok(found)
}

fn alias_of(statement: &RowStatement) -> &str {
    statement.alias.as_ref().or(statement.table.last()).map_or("", String::as_str)
}

/// The position of the first clause whose condition holds, or NULL.
fn clause_number(clauses: &[&Clause]) -> Fragment {
    let always = Fragment::default().sql("true");
    let cases = clauses.iter().enumerate().fold(Fragment::default().sql("CASE"), |case, (index, clause)| {
        case.sql("WHEN").expr(clause.condition.as_ref().unwrap_or(&always)).sql("THEN").number(index)
    });
    cases.sql("END")
}

/// An anti join shows only its left side, so each kind of clause sees just the columns that it may use.
fn from(statement: &RowStatement, rows: Match) -> Fragment {
    let target = Fragment::default().changing(&statement.table);
    let target = statement.alias.iter().fold(target, |target, alias| target.sql("AS").name(&[alias]));
    let Some(source) = &statement.source else {
        return statement.filter.iter().fold(target, |target, filter| target.sql("WHERE").expr(filter));
    };
    let joined = match rows {
        Match::Both => target.sql("INNER JOIN").then(&source.relation),
        Match::TargetOnly => target.sql("LEFT ANTI JOIN").then(&source.relation),
        Match::SourceOnly => source.relation.clone().sql("LEFT ANTI JOIN").then(&target),
    };
    joined.sql("ON").expr(&source.on)
}

fn resolve(
    statement: &RowStatement,
    alias: &str,
    values: &Assignments,
    columns: &[NestedFieldRef],
) -> Result<Vec<(Vec<usize>, Fragment)>> {
    let own = columns.iter().take_while(|column| column.id != reserved::ROW_ID).count();
    let columns = &columns[..own];
    let resolved: Vec<_> = match values {
        Assignments::All => {
            let source = statement.source.as_ref().map_or("", |source| &source.name);
            (0..own)
                .map(|position| (vec![position], Fragment::default().name(&[source, &columns[position].name])))
                .collect()
        }
        Assignments::Positional(values) if values.len() == own => {
            (0..).map(|position| vec![position]).zip(values.iter().cloned()).collect()
        }
        Assignments::Positional(values) => {
            return Err(Error::invalid(format!(
                "the table has {own} columns, and INSERT gives {} values",
                values.len()
            )));
        }
        Assignments::Named(values) => {
            let find = |(name, value): &(Vec<String>, Fragment)| {
                let unqualified = name.split_first().filter(|(first, rest)| same(first, alias) && !rest.is_empty());
                let path = unqualified.and_then(|(_, rest)| path_of(columns, rest)).or_else(|| path_of(columns, name));
                let missing = || {
                    let problem = format!("the table has no column {}", name.join("."));
                    let known = columns.iter().map(|column| column.name.as_str());
                    crate::error::unknown::column(problem, name.last().map_or("", String::as_str), known)
                };
                Ok((path.ok_or_else(missing)?, value.clone()))
            };
            values.iter().map(find).collect::<Result<_>>()?
        }
    };
    for (index, (path, _)) in resolved.iter().enumerate() {
        if resolved[..index].iter().any(|(other, _)| other.starts_with(path) || path.starts_with(other)) {
            return Err(Error::invalid(format!("the column {} is given twice", columns[path[0]].name)));
        }
    }
    Ok(resolved)
}

fn path_of(fields: &[NestedFieldRef], name: &[String]) -> Option<Vec<usize>> {
    let (first, rest) = name.split_first()?;
    let position = fields.iter().position(|field| same(&field.name, first))?;
    match fields[position].field_type.as_ref() {
        _ if rest.is_empty() => Some(vec![position]),
        Type::Struct(inner) => Some([vec![position], path_of(inner.fields(), rest)?].concat()),
        _ => None,
    }
}

fn same(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}
