//! Describes a statement without running it: the types of its parameters, and of its result.

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::future::BoxFuture;
use tarn_binder::{Binder, ParameterTypes};
use tarn_error::ErrorKind;
use tarn_format::Type;
use tarn_parser::{Insert, Query, RefStatement, RowStatement, Statement, TableMention, TransactionStep, Write, ast};

use crate::dispatch::{queue_for, resolve_read};
use crate::dml::insert::find_columns;
use crate::dml::row_change::{change_target, stored_type};
use crate::lookup::Lookup;
use crate::procedures::call::find_procedure;
use crate::query::compiler::Compiler;
use crate::query::parameters::Arguments;
use crate::query::relations::{Tables, resolve_tables};
use crate::runner::new_id;
use crate::{Connection, Error, Result, Runner, results};

/// A statement that has not run.
pub struct Description {
    /// A field for each parameter. One whose type nothing hints at is text. Values of other types may be bound too.
    pub parameters: Schema,
    /// The schema of the statement's result, unless that cannot be told without the parameters' values.
    pub result: Option<SchemaRef>,
    /// Whether the statement's result says no more than that it worked, and on how many rows.
    pub is_update: bool,
}

impl Runner {
    /// Describes a statement without running it or changing anything.
    pub fn describe<'a>(&'a self, sql: &'a str, connection: &'a Connection) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async move {
            let run = self.start(&new_id(), sql, connection);
            let description = run.watch(Box::pin(self.description(sql, connection))).await;
            run.forget();
            self.explained(description, sql).await
        })
    }

    async fn description(&self, sql: &str, connection: &Connection) -> Result<Description> {
        let mut compiler = Compiler::new(Lookup::now(self, connection));
        let _files = self.opened_files.close_on_drop(compiler.lookup.started);
        let template = compiler.parse(sql).await?;
        let (statement, mut types) = (template.statement(), ParameterTypes::new());
        compiler.queue = Some(queue_for(&compiler.lookup, statement));
        let rows = match template.parameters() {
            0 => rows_schema(&mut compiler, statement, sql).await?,
            _ => match infer_types(&mut compiler, statement, sql, &mut types).await {
                Err(error) if may_pass_with_values(statement, &error) => None,
                inferred => inferred?,
            },
        };
        let (example, is_update) = match statement {
            Statement::Query(_)
            | Statement::Show(_)
            | Statement::Ref {
                statement:
                    RefStatement::List
                    | RefStatement::Log { .. }
                    | RefStatement::Diff { .. }
                    | RefStatement::ShowChecks { .. }
                    | RefStatement::RunChecks { .. },
                ..
            } => (None, false),
            Statement::Write(write) => (Some(results::written(write, 0)), true),
            Statement::Copy(_) => (Some(results::copied("", 0)), true),
            Statement::Call { procedure, .. } => {
                (Some(find_procedure(&compiler.lookup, procedure)?.0.result(&[])), false)
            }
            Statement::Ref { statement: RefStatement::Merge(merge), .. } if merge.dry_run => {
                (Some(results::preview("", "", &[], &[], &[])), false)
            }
            Statement::Transaction(TransactionStep::Commit) => (Some(results::head("", "")), true),
            Statement::Ref {
                statement: RefStatement::Merge(_) | RefStatement::Replay { .. } | RefStatement::Restore { .. },
                ..
            } => (Some(results::head("", "")), false),
            Statement::Ref { statement: RefStatement::Drop { .. }, .. } => (Some(results::status()), true),
            Statement::Ref { .. } => (Some(results::references(&[])), false),
            _ => (Some(results::status()), true),
        };
        let field = |index| Field::new(format!("${}", index + 1), types.remove(&index).unwrap_or(DataType::Utf8), true);
        Ok(Description {
            parameters: Schema::new(Vec::from_iter((0..template.parameters()).map(field))),
            result: example.transpose()?.map(|example| example.schema()).or(rows),
            is_update,
        })
    }
}

/// An error that the missing values may have caused. If they did not, running the statement shows it again.
fn may_pass_with_values(statement: &Statement, error: &Error) -> bool {
    let names_are_fixed = matches!(statement, Statement::Query(query)
        if !query.tables.iter().any(|table| !matches!(table, TableMention::Table { .. })));
    match error.kind() {
        ErrorKind::Invalid | ErrorKind::Unsupported | ErrorKind::Internal => true,
        ErrorKind::NotFound | ErrorKind::Denied => !names_are_fixed,
        _ => false,
    }
}

/// `None` for a statement that has effects.
async fn rows_schema(compiler: &mut Compiler<'_>, statement: &Statement, sql: &str) -> Result<Option<SchemaRef>> {
    match resolve_read(compiler, statement, sql).await? {
        Some(readable) => readable.schema(&compiler.lookup.connection).await.map(Some),
        None => Ok(None),
    }
}

async fn infer_types(
    compiler: &mut Compiler<'_>,
    statement: &Statement,
    sql: &str,
    types: &mut ParameterTypes,
) -> Result<Option<SchemaRef>> {
    compiler.arguments = Arguments::Unknown;
    match statement {
        Statement::Query(query) => loop {
            let bound = infer_query(compiler, query, types).await?;
            if !compiler.reconsider_files(&bound.rows, &Default::default()).await? {
                return Ok(Some(bound.schema));
            }
        },
        Statement::Write(Write::Insert(insert)) => infer_insert(compiler, insert, types).await?,
        Statement::Write(Write::Rows(statement)) => infer_rows(compiler, statement, types).await?,
        Statement::Write(Write::CreateTable(create)) => {
            if let Some(query) = &create.query {
                infer_query(compiler, query, types).await?;
            }
        }
        Statement::Copy(copy) => drop(infer_query(compiler, &copy.query, types).await?),
        other => return rows_schema(compiler, other, sql).await,
    }
    Ok(None)
}

async fn infer_query(
    compiler: &mut Compiler<'_>,
    query: &Query,
    types: &mut ParameterTypes,
) -> Result<tarn_algebra::Query> {
    let (tables, query) = (resolve_tables(compiler, &query.tables).await?, query.clone());
    bind_for_types(compiler, tables, types, move |binder| binder.bind_query(&query)).await
}

async fn infer_insert(compiler: &mut Compiler<'_>, insert: &Insert, types: &mut ParameterTypes) -> Result<()> {
    let (key, revision) = compiler.lookup.names().table(&insert.table)?;
    let (key, table) = compiler.lookup.table(&key, &revision).await?;
    let mut fixed = Vec::new();
    for (name, value) in &insert.partition {
        let Some(value) = value else { continue };
        for column in find_columns(&key, &table, std::slice::from_ref(name))? {
            expect_type(&compiler.lookup, value, &column.field_type, types)?;
            fixed.push(column);
        }
    }
    let columns = match &insert.columns {
        Some(names) => find_columns(&key, &table, names)?,
        None => table.columns().iter().filter(|column| !fixed.contains(column)).cloned().collect(),
    };
    let rows = match insert.source.values() {
        _ if insert.is_by_name => Vec::new(),
        Some(rows) => rows.into_iter().map(Vec::from_iter).collect(),
        None => vec![insert.source.leading_items()],
    };
    for (cell, column) in rows.into_iter().flat_map(|row| row.into_iter().zip(&columns)).collect::<Vec<_>>() {
        expect_type(&compiler.lookup, cell, &column.field_type, types)?;
    }
    infer_query(compiler, &insert.source, types).await.map(drop)
}

async fn infer_rows(compiler: &mut Compiler<'_>, statement: &RowStatement, types: &mut ParameterTypes) -> Result<()> {
    let (key, revision) = compiler.lookup.names().table(&statement.table)?;
    let (key, table) = compiler.lookup.table(&key, &revision).await?;
    let (_, target) = change_target(&compiler.lookup, &key, &table)?;
    let (tables, statement) = (resolve_tables(compiler, &statement.tables).await?, statement.clone());
    bind_for_types(compiler, tables, types, move |binder| binder.bind_row_change(&statement, &target)).await.map(drop)
}

/// Adds the parameters' types that `bind` finds, even if it then fails. A type that `types` has already stays.
async fn bind_for_types<T: Send + 'static>(
    compiler: &Compiler<'_>,
    tables: Tables,
    types: &mut ParameterTypes,
    bind: impl FnOnce(&mut Binder<'_>) -> tarn_error::Result<T> + Send + 'static,
) -> Result<T> {
    let (bound, found) =
        compiler.with_binder(tables, |binder| Ok((bind(binder), binder.parameter_types().clone()))).await?;
    for (position, data_type) in found {
        types.entry(position).or_insert(data_type);
    }
    Ok(bound?)
}

/// Notes the type of a value that goes into a column, if it is a parameter.
fn expect_type(lookup: &Lookup<'_>, value: &ast::Expr, kind: &Type, types: &mut ParameterTypes) -> Result<()> {
    if let Some(index) = tarn_parser::as_parameter(value) {
        types.entry(index).or_insert(stored_type(lookup, kind)?);
    }
    Ok(())
}
