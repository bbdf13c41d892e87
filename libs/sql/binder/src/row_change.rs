//! Binds `DELETE`, `UPDATE` and `MERGE INTO` as one query each.
//!
//! The query has a row for each row that changes, and for each that has a source row if a second one would be an error.
//! The query's columns are the number of the clause that applies, the row's file and position, its old values if any
//! clause updates, and then each new value, which is computed only where its clause applies.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use tarn_algebra::{Column, Computed, Expr, JoinKind, Plan, Query, Relation};
use tarn_error::Error;
use tarn_format::{NestedFieldRef, Type};
use tarn_parser::{Assignments, Match, MergeSource, RowStatement, ast};

use crate::block::{Block, Clause};
use crate::error::{Result, counted, invalid, refuse};
use crate::names::column_advice;
use crate::scope::{Field, Rows, Scope, same_name};
use crate::{Binder, Table};

/// The table whose rows change.
pub struct Target {
    /// The table's scan, which gives `columns`, then a row's file and position, and then the columns of its lineage.
    pub table: Table,
    /// The columns that statements can name.
    pub columns: Vec<NestedFieldRef>,
}

/// The query of a statement that changes rows, and how to read its columns.
pub struct RowChanges {
    /// The query.
    pub query: Query,
    /// The output of each clause, in the order of the clauses' numbers.
    pub clauses: Vec<ClauseOutput>,
    /// Whether it is an error if the query has a row of the table twice.
    pub needs_single_match: bool,
}

/// What one clause does with its rows.
pub struct ClauseOutput {
    /// The kind of rows that the clause is for.
    pub rows: Match,
    /// The assignments of the clause, or `None` if it deletes.
    pub assignments: Option<Vec<Assignment>>,
}

/// Sets one column, or one field of a struct.
pub struct Assignment {
    /// The position of the column, and then that of each field on the way.
    pub path: Vec<usize>,
    /// The query's column that has the value; none for `DEFAULT`.
    pub source: Option<usize>,
}

impl RowChanges {
    /// The query's column with the number of the clause, or NULL if none applies.
    pub const CLAUSE: usize = 0;
    /// The query's column with the row's file, or NULL for a new row.
    pub const FILE: usize = 1;
    /// The query's column with the row's position in that file.
    pub const POSITION: usize = 2;
    /// The query's column with the first of the row's old values, which end with its lineage.
    pub const OLD_VALUES: usize = 3;
}

/// The rows that the clauses choose from.
struct Joined {
    plan: Plan,
    target: Scope,
    source: Scope,
    /// Tells whether a row has a target side and a source side. `None` if the plan has only one kind of row.
    presence: Option<Presence>,
}

struct Presence {
    has_target: Expr,
    has_source: Expr,
}

impl Joined {
    /// A clause sees only the sides that its rows have.
    fn scope_for(&self, rows: Match) -> Scope {
        let target = self.target.fields().iter().filter(|_| rows != Match::SourceOnly);
        target.chain(self.source.fields().iter().filter(|_| rows != Match::TargetOnly)).cloned().collect()
    }

    fn is_of_kind(&self, rows: Match) -> Expr {
        let Some(Presence { has_target, has_source }) = &self.presence else { return Expr::literal(true) };
        match rows {
            Match::Both => Expr::all([has_target.clone(), has_source.clone()]),
            Match::SourceOnly => has_target.clone().negated(),
            Match::TargetOnly => has_source.clone().negated(),
        }
    }
}

impl Binder<'_> {
    /// Binds a statement that changes the rows of `target`.
    pub fn bind_row_change(&mut self, statement: &RowStatement, target: &Target) -> Result<RowChanges, Error> {
        Ok(self.row_change(statement, target)?)
    }

    /// Binds the removal of the rows in which each of these columns has its value, as a static `INSERT OVERWRITE` makes
    /// it.
    pub fn bind_clearing(target: &Target, values: Vec<(usize, datafusion::common::ScalarValue)>) -> RowChanges {
        let Rows { plan, scope } = Self::read_table(&target.table);
        let column = |position: usize| Expr::from(&scope.fields()[position].column);
        let conditions = values.into_iter().map(|(position, value)| match value.is_null() {
            true => column(position).is_null(),
            false => column(position).compare(Operator::Eq, Expr::literal(value).cast(column(position).data_type())),
        });
        let width = target.columns.len();
        let values = vec![Expr::literal(0i64), column(width), column(width + 1)];
        let clauses = vec![ClauseOutput { rows: Match::Both, assignments: None }];
        RowChanges { query: numbered(plan.filter(conditions.collect()), values), clauses, needs_single_match: false }
    }

    fn row_change(&mut self, statement: &RowStatement, target: &Target) -> Result<RowChanges> {
        let RowStatement { operation: _, with, table, alias, filter, source, clauses, overwrites: _, tables: _ } =
            statement;
        with.iter().try_for_each(|with| self.define_queries(with))?;
        let Rows { plan, scope } = Self::read_table(&target.table.written_as(table));
        let scanned = Vec::from_iter(scope.fields().iter().map(|field| Expr::from(&field.column)));
        let (own, hidden) = scanned.split_at(target.columns.len());
        let (place, lineage) = hidden.split_at(2);
        let scope = Scope::from_iter(scope.into_fields().into_iter().take(own.len()));
        let scope = alias.iter().fold(scope, |scope, alias| scope.as_table(std::slice::from_ref(alias)));

        let mut joined = Joined { plan, target: scope, source: Scope::default(), presence: None };
        if let Some(filter) = filter {
            let condition =
                self.in_block(joined.target.clone(), Clause::Other("in WHERE"), |binder| binder.condition(filter))?;
            joined.plan = joined.plan.filter(condition.conjuncts());
        }
        let is_for = |rows| clauses.iter().any(|clause| clause.rows == rows);
        // As in Spark, an unconditional delete is not ambiguous, however many source rows match.
        let is_ambiguous = |clause: &tarn_parser::Clause| clause.values.is_some() || clause.condition.is_some();
        let needs_single_match =
            source.is_some() && clauses.iter().any(|clause| clause.rows == Match::Both && is_ambiguous(clause));
        if let Some(source) = source {
            joined = self.join_source(joined, source, &place[1], &is_for)?;
        }
        let number = self.choose_clause(&mut joined, clauses, needs_single_match)?;

        let mut values = vec![number.clone()];
        let has_target = is_for(Match::Both) || is_for(Match::TargetOnly);
        let updates = clauses.iter().any(|clause| clause.rows != Match::SourceOnly && clause.values.is_some());
        for value in place.iter().chain(own.iter().chain(lineage).filter(|_| updates)) {
            values.push(if has_target { value.clone() } else { Expr::null(value.data_type())? });
        }
        let mut outputs = Vec::new();
        for (own_number, tarn_parser::Clause { rows, condition: _, values: given }) in (0i64..).zip(clauses) {
            let applies = (clauses.len() > 1 || needs_single_match)
                .then(|| number.clone().compare(Operator::Eq, Expr::literal(own_number)));
            let first = values.len();
            self.blocks.push(Block::new(joined.scope_for(*rows), Clause::Assignment));
            let assignments =
                given.as_ref().map(|given| self.assignments(given, (target, &joined), &mut values)).transpose()?;
            joined.plan = self.place_pending(joined.plan.take(), &values[first..])?;
            self.blocks.pop();
            for value in values[first..].iter_mut().filter(|value| !value.is_trivial()) {
                *value = applies.iter().try_fold(value.clone(), |value, applies| value.only_if(applies.clone()))?;
            }
            outputs.push(ClauseOutput { rows: *rows, assignments });
        }
        Ok(RowChanges { query: numbered(joined.plan, values), clauses: outputs, needs_single_match })
    }

    /// Joins the source in the one way that gives all kinds of rows that the clauses are for.
    fn join_source(
        &mut self,
        mut joined: Joined,
        MergeSource { relation, on }: &MergeSource,
        position: &Expr,
        is_for: &dyn Fn(Match) -> bool,
    ) -> Result<Joined> {
        let Rows { plan: source, scope } = self.table_factor(relation, &[])?;
        // The source can be called `source` if it has no other name.
        let is_nameless = scope.fields().iter().all(|field| field.table.is_empty());
        joined.source = if is_nameless { scope.as_table(&["source".to_owned()]) } else { scope };
        let name_of =
            |scope: &Scope| scope.fields().first().and_then(|field| field.table.last().cloned()).unwrap_or_default();
        let name = name_of(&joined.source);
        if same_name(&name, &name_of(&joined.target)) {
            let problem = format!("{name} names both the table and the source");
            return Err(invalid(problem).advise("give one of them an alias".to_owned()).at(relation));
        }
        let on = self
            .in_block(joined.scope_for(Match::Both), Clause::Other("in ON"), |binder| binder.condition(on))?
            .conjuncts();
        let target = joined.plan.take();
        joined.plan = match [Match::Both, Match::TargetOnly, Match::SourceOnly].map(is_for) {
            [_, false, false] => target.join(JoinKind::Inner, source, on),
            [false, true, false] => target.join(JoinKind::Anti, source, on),
            [false, false, true] => source.join(JoinKind::Anti, target, on),
            [_, keeps_target, keeps_source] => {
                let mark = Column::new("in_source", DataType::Boolean);
                let source = source.compute(vec![Computed { column: mark.clone(), value: Expr::literal(true) }]);
                let (has_target, has_source) = (position.clone().is_not_null(), Expr::from(&mark).is_not_null());
                joined.presence = Some(Presence { has_target, has_source });
                match (keeps_target, keeps_source) {
                    (true, true) => target.join(JoinKind::Full, source, on),
                    (true, false) => target.join(JoinKind::Left, source, on),
                    (false, _) => source.join(JoinKind::Left, target, on),
                }
            }
        };
        Ok(joined)
    }

    /// Adds the number of the first clause that applies to each row, and drops the rows that no clause and no check for
    /// a second match needs.
    fn choose_clause(
        &mut self,
        joined: &mut Joined,
        clauses: &[tarn_parser::Clause],
        keeps_matches: bool,
    ) -> Result<Expr> {
        if let [tarn_parser::Clause { rows: _, condition: None, values: _ }] = clauses {
            return Ok(Expr::literal(0i64));
        }
        let mut branches = Vec::new();
        for (number, clause) in (0i64..).zip(clauses) {
            let mut applies = joined.is_of_kind(clause.rows);
            if let Some(condition) = &clause.condition {
                let scope = joined.scope_for(clause.rows);
                applies = self
                    .in_block(scope, Clause::Other("in WHEN"), |binder| binder.condition(condition))?
                    .only_if(applies)?;
            }
            branches.push((applies, Expr::literal(number)));
        }
        let mut items = Vec::new();
        let number =
            Expr::from(&Computed::add(&mut items, "clause", Expr::case(branches, Expr::null(&DataType::Int64)?)));
        let is_match = keeps_matches.then(|| joined.is_of_kind(Match::Both));
        let counts = Expr::any([number.clone().is_not_null()].into_iter().chain(is_match));
        joined.plan = joined.plan.take().compute(items).filter(vec![counts]);
        Ok(number)
    }

    /// Binds the values of one clause, and adds them to `values`.
    fn assignments(
        &mut self,
        given: &Assignments,
        (target, joined): (&Target, &Joined),
        values: &mut Vec<Expr>,
    ) -> Result<Vec<Assignment>> {
        let columns = &target.columns;
        let pairs: Vec<(Vec<usize>, &ast::Expr)> = match given {
            Assignments::All => {
                let from_source = |(position, column): (usize, &NestedFieldRef)| {
                    values.push((&source_field(&joined.source, &column.name)?.column).into());
                    Ok(Assignment { path: vec![position], source: Some(values.len() - 1) })
                };
                return columns.iter().enumerate().map(from_source).collect();
            }
            Assignments::Positional(given) if given.len() == columns.len() => {
                (0..).map(|position| vec![position]).zip(given).collect()
            }
            Assignments::Positional(given) => {
                let (columns, values) = (counted(columns.len(), "column"), counted(given.len(), "value"));
                return Err(invalid(format!("the table has {columns}, and INSERT gives {values}")));
            }
            Assignments::Named(given) => {
                let find = |(name, value)| Ok((assigned_path(name, columns, &joined.target)?, value));
                given.iter().map(|(name, value)| (name.as_slice(), value)).map(find).collect::<Result<_>>()?
            }
        };
        let mut paths = Vec::from_iter(pairs.iter().map(|(path, _)| path));
        paths.sort();
        if let Some([path, _]) = paths.array_windows().find(|[first, second]| second.starts_with(first)) {
            return Err(invalid(format!("the column {} is given twice", columns[path[0]].name)));
        }
        let mut assignments = Vec::new();
        for (path, given) in pairs {
            let is_default = matches!(given, ast::Expr::Identifier(word) if word.quote_style.is_none() && same_name(&word.value, "DEFAULT"));
            refuse([(is_default && path.len() > 1, "DEFAULT for a field of a struct")])?;
            if !is_default {
                let value = self.expr(given)?;
                let data_type = tarn_parquet::arrow_type(&field_at(columns, &path).field_type)?;
                self.expect_type(&value, &self.context.environment.zone.label(&data_type));
                values.push(value);
            }
            assignments.push(Assignment { path, source: (!is_default).then(|| values.len() - 1) });
        }
        Ok(assignments)
    }
}

/// A query of these values, whose names nobody sees.
fn numbered(plan: Plan, values: Vec<Expr>) -> Query {
    let names = Vec::from_iter((0..values.len()).map(|position| format!("${position}")));
    Query::new(Relation::select(plan, values.into_iter().map(|value| ("new", value))), names)
}

fn source_field<'a>(source: &'a Scope, name: &str) -> Result<&'a Field> {
    match source.find(&[], name)[..] {
        [only] => Ok(only),
        [] => Err(invalid(format!("the source has no column {name}")).advise(column_advice(
            name,
            source.fields().iter().filter(|field| !field.is_metadata).map(|field| field.name.as_str()),
        ))),
        _ => Err(invalid(format!("the source has several columns called {name}"))),
    }
}

/// The positions that lead to a column or a field. The table's alias may come first.
fn assigned_path(name: &[ast::Ident], columns: &[NestedFieldRef], target: &Scope) -> Result<Vec<usize>> {
    let words = Vec::from_iter(name.iter().map(|part| part.value.as_str()));
    let is_alias = |word| target.fields().iter().take(1).any(|field| field.has_qualifier(&[word]));
    let unqualified = words.split_first().filter(|(first, _)| is_alias(**first));
    unqualified.and_then(|(_, rest)| path_in(columns, rest)).or_else(|| path_in(columns, &words)).ok_or_else(|| {
        let advice = column_advice(words.last().unwrap_or(&""), columns.iter().map(|column| column.name.as_str()));
        let place = name.first().and_then(crate::error::position_of);
        invalid(format!("the table has no column {}", words.join("."))).advise(advice).at_position(place)
    })
}

fn path_in(fields: &[NestedFieldRef], words: &[&str]) -> Option<Vec<usize>> {
    let (first, rest) = words.split_first()?;
    let position = fields.iter().position(|field| same_name(&field.name, first))?;
    match fields[position].field_type.as_ref() {
        _ if rest.is_empty() => Some(vec![position]),
        Type::Struct(inner) => Some([vec![position], path_in(inner.fields(), rest)?].concat()),
        _ => None,
    }
}

/// The column or the field that an [`Assignment::path`] leads to.
pub fn field_at<'a>(columns: &'a [NestedFieldRef], path: &[usize]) -> &'a Arc<tarn_format::NestedField> {
    path[1..].iter().fold(&columns[path[0]], |outer, position| match outer.field_type.as_ref() {
        Type::Struct(inner) => &inner.fields()[*position],
        _ => outer,
    })
}
