//! What can be told of a statement without running it: the types of its parameters, and of its result.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::future::BoxFuture;
use tarn_error::ErrorKind;
use tarn_format::Type;
use tarn_operators::TableScan;
use tarn_parser::{
    AsOf, Insert, Match, Query, RefStatement, RowStatement, Statement, Template, TransactionStep, Write, ast,
};
use tarn_planner::ParameterTypes;

use crate::dml::insert::find_columns;
use crate::dml::lowering::Lowered;
use crate::scope::Scope;
use crate::{Connection, Error, Result, Runner, results};

/// A statement that has not run.
pub struct Description {
    /// A field for each parameter. One whose type nothing hints at is text. Values of other types may be bound too.
    pub parameters: Schema,
    /// The schema of its result, unless that cannot be told without the parameters' values.
    pub result: Option<SchemaRef>,
    /// Whether its result says no more than that it worked, and on how many rows.
    pub is_update: bool,
}

impl Runner {
    /// Describes a statement. It changes nothing.
    pub fn describe<'a>(&'a self, sql: &'a str, connection: &'a Connection) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async move {
            self.explained(crate::running::aside(sql, Box::pin(self.description(sql, connection))).await, sql).await
        })
    }

    async fn description(&self, sql: &str, connection: &Connection) -> Result<Description> {
        let (template, mut scope) = (Template::parse(sql)?, self.scope(connection));
        let (statement, mut types) = (template.unbound(), ParameterTypes::new());
        let rows = match template.parameters() {
            0 => scope.rows_schema(statement).await?,
            _ => match scope.infer(statement, &mut types).await {
                Err(error) if may_pass_with_values(statement, &error) => None,
                inferred => inferred?,
            },
        };
        let (example, is_update) = match statement {
            Statement::Query(_)
            | Statement::Show(_)
            | Statement::Ref {
                statement: RefStatement::List | RefStatement::Log { .. } | RefStatement::Diff { .. },
                ..
            } => (None, false),
            Statement::Write(write) => (Some(results::of_write(write, 0)), true),
            Statement::Call { procedure, .. } => (Some(scope.procedure(procedure)?.0.result(&[])), false),
            Statement::Ref { statement: RefStatement::Merge(merge), .. } if merge.dry_run => {
                (Some(results::preview("", "", &[])), false)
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
        if !query.tables().iter().any(|table| matches!(table.as_of, Some(AsOf::Changes(_)))));
    match error.kind() {
        ErrorKind::Invalid | ErrorKind::Unsupported | ErrorKind::Internal => true,
        ErrorKind::NotFound | ErrorKind::Denied => !names_are_fixed,
        _ => false,
    }
}

impl Scope<'_> {
    /// `None` for a statement that has effects.
    async fn rows_schema(&mut self, statement: &Statement) -> Result<Option<SchemaRef>> {
        match self.resolve(statement).await? {
            Some(readable) => readable.schema(&self.connection).await.map(Some),
            None => Ok(None),
        }
    }

    async fn infer(&mut self, statement: &Statement, types: &mut ParameterTypes) -> Result<Option<SchemaRef>> {
        match statement {
            Statement::Query(query) => return self.infer_query(query, types).await.map(Some),
            Statement::Write(Write::Insert(insert)) => self.infer_insert(insert, types).await?,
            Statement::Write(Write::Rows(statement)) => self.infer_rows(statement, types).await?,
            Statement::Write(Write::CreateTable(create)) => {
                if let Some(query) = &create.query {
                    self.infer_query(query, types).await?;
                }
            }
            other => return self.rows_schema(other).await,
        }
        Ok(None)
    }

    async fn infer_query(&mut self, query: &Query, types: &mut ParameterTypes) -> Result<SchemaRef> {
        let relations = self.relations(query).await?;
        Ok(self.planner().infer(query, &relations, types)?)
    }

    async fn infer_insert(&mut self, insert: &Insert, types: &mut ParameterTypes) -> Result<()> {
        let (key, revision) = self.table_name(&insert.table)?;
        let (key, table) = self.table(&key, &revision).await?;
        let mut fixed = Vec::new();
        for (name, value) in &insert.partition {
            let Some(value) = value else { continue };
            for column in find_columns(&key, &table, std::slice::from_ref(name))? {
                self.expect(&value.to_expr()?, &column.field_type, types)?;
                fixed.push(column);
            }
        }
        let columns = match &insert.columns {
            Some(names) => find_columns(&key, &table, names)?,
            None => table.columns().iter().filter(|column| !fixed.contains(column)).cloned().collect(),
        };
        let rows = match insert.source.values() {
            Some(rows) => rows.into_iter().map(Vec::from_iter).collect(),
            None => vec![insert.source.leading_items()],
        };
        for (cell, column) in rows.into_iter().flat_map(|row| row.into_iter().zip(&columns)).collect::<Vec<_>>() {
            self.expect(cell, &column.field_type, types)?;
        }
        self.infer_query(&insert.source, types).await.map(drop)
    }

    async fn infer_rows(&mut self, statement: &RowStatement, types: &mut ParameterTypes) -> Result<()> {
        let (key, revision) = self.table_name(&statement.table)?;
        let (key, table) = self.table(&key, &revision).await?;
        for (kind, value) in crate::dml::lowering::assigned(statement, table.columns())? {
            self.expect(&value.to_expr()?, &kind, types)?;
        }
        let scan = TableScan::new(key.to_string(), table.current(), self.connection.zone())?;
        self.changing = Some(Arc::new(scan.for_change()?));
        for rows in [Match::Both, Match::TargetOnly, Match::SourceOnly] {
            if let Some(lowered) = Lowered::new(statement, rows, table.columns())? {
                self.infer_query(&lowered.query, types).await?;
            }
        }
        Ok(())
    }

    /// Notes the type of a value that goes into a column, if it is a parameter.
    fn expect(&self, value: &ast::Expr, kind: &Type, types: &mut ParameterTypes) -> Result<()> {
        if let Some(index) = tarn_parser::as_parameter(value) {
            types.entry(index).or_insert(self.connection.zone().label(&tarn_parquet::arrow_type(kind)?));
        }
        Ok(())
    }
}
