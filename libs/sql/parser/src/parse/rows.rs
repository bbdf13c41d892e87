//! Parses the statements that add, change and remove rows.

use sqlparser::ast;
use sqlparser::tokenizer::Token;
use tarn_error::Result;
use tarn_format::RowOperation;

use super::Cursor;
use super::cursor::is_word;
use crate::error::{syntax, unsupported};
use crate::{Assignments, Clause, Insert, Match, MergeSource, Name, RowStatement, Statement, Tree, Write, mentions};

pub(super) fn statement(cursor: &mut Cursor) -> Result<Option<Statement>> {
    let with = cursor.with_before(&["INSERT", "DELETE", "UPDATE", "MERGE"])?;
    if cursor.eat("INSERT") {
        return Ok(Some(Statement::Write(Write::Insert(insert(cursor, with)?))));
    }
    let statement = if cursor.eat("TRUNCATE") {
        cursor.eat("TABLE");
        RowStatement::clear(cursor.name()?)
    } else if cursor.eat("DELETE FROM") {
        let mut statement = target(cursor, RowOperation::Delete, "WHERE")?;
        statement.filter = cursor.eat("WHERE").then(|| cursor.expr().map(Box::new)).transpose()?;
        statement
    } else if cursor.eat("UPDATE") {
        let mut statement = target(cursor, RowOperation::Update, "SET")?;
        statement.clauses[0].values = Some(set_list(cursor)?);
        statement.filter = cursor.eat("WHERE").then(|| cursor.expr().map(Box::new)).transpose()?;
        statement
    } else if cursor.eat("MERGE INTO") {
        merge(cursor)?
    } else {
        return Ok(None);
    };
    let tables = mentions::find_all(with.as_ref(), &statement.parts())?;
    Ok(Some(Statement::Write(Write::Rows(RowStatement { with, tables, ..statement }))))
}

impl RowStatement {
    /// The statement that removes all rows of a table, as `TRUNCATE` does.
    fn clear(table: Name) -> Self {
        let clauses = vec![Clause { rows: Match::Both, condition: None, values: None }];
        Self {
            operation: RowOperation::Delete,
            with: None,
            table,
            alias: None,
            filter: None,
            source: None,
            clauses,
            overwrites: true,
            tables: Vec::new(),
        }
    }

    /// The statement's source and all its expressions.
    fn parts(&self) -> Vec<&dyn Tree> {
        let mut exprs =
            Vec::from_iter(self.filter.as_deref().into_iter().chain(self.source.iter().map(|source| &source.on)));
        for Clause { rows: _, condition, values } in &self.clauses {
            exprs.extend(condition);
            match values {
                Some(Assignments::Named(values)) => exprs.extend(values.iter().map(|(_, value)| value)),
                Some(Assignments::Positional(values)) => exprs.extend(values),
                Some(Assignments::All) | None => {}
            }
        }
        let source = self.source.iter().map(|source| &source.relation as &dyn Tree);
        source.chain(exprs.into_iter().map(|expr| expr as &dyn Tree)).collect()
    }
}

/// `table [[AS] alias]`, up to the word `next`.
fn target(cursor: &mut Cursor, operation: RowOperation, next: &str) -> Result<RowStatement> {
    cursor.enter_query()?;
    let statement = RowStatement::clear(cursor.name()?);
    let has_alias = cursor.eat("AS") || (matches!(cursor.peek(0), Token::Word(_)) && !cursor.sees(next));
    Ok(RowStatement {
        operation,
        overwrites: false,
        alias: has_alias.then(|| cursor.identifier()).transpose()?,
        ..statement
    })
}

fn set_list(cursor: &mut Cursor) -> Result<Assignments> {
    cursor.expect("SET")?;
    let assignments = cursor.separated(&Token::Comma, |cursor| {
        let name = cursor.placed_name()?;
        cursor.expect_token(&Token::Eq)?;
        Ok((name, cursor.expr()?))
    });
    assignments.map(Assignments::Named)
}

fn merge(cursor: &mut Cursor) -> Result<RowStatement> {
    let statement = target(cursor, RowOperation::Merge, "USING")?;
    cursor.expect("USING")?;
    let relation = cursor.relation()?;
    cursor.expect("ON")?;
    let source = Some(Box::new(MergeSource { relation, on: cursor.expr()? }));
    let mut clauses = Vec::<Clause>::new();
    while clauses.is_empty() || cursor.sees("WHEN") {
        let next = clause(cursor)?;
        if clauses.iter().any(|earlier| earlier.rows == next.rows && earlier.condition.is_none()) {
            return Err(syntax("only the last WHEN clause of a kind may have no condition"));
        }
        clauses.push(next);
    }
    Ok(RowStatement { source, clauses, ..statement })
}

fn clause(cursor: &mut Cursor) -> Result<Clause> {
    let kinds = [
        ("WHEN MATCHED", Match::Both),
        ("WHEN NOT MATCHED BY SOURCE", Match::TargetOnly),
        ("WHEN NOT MATCHED BY TARGET", Match::SourceOnly),
        ("WHEN NOT MATCHED", Match::SourceOnly),
    ];
    let Some((_, rows)) = kinds.into_iter().find(|(words, _)| cursor.eat(words)) else {
        return cursor.expected("WHEN MATCHED or WHEN NOT MATCHED");
    };
    let condition = cursor.eat("AND").then(|| cursor.expr()).transpose()?;
    cursor.expect("THEN")?;
    let values = if rows == Match::SourceOnly {
        cursor.expect("INSERT")?;
        Some(insert_values(cursor)?)
    } else if cursor.eat("DELETE") {
        None
    } else if rows == Match::Both && *cursor.peek(2) == Token::Mul && cursor.eat("UPDATE SET") {
        cursor.expect_token(&Token::Mul)?;
        Some(Assignments::All)
    } else {
        cursor.expect("UPDATE")?;
        Some(set_list(cursor)?)
    };
    Ok(Clause { rows, condition, values })
}

fn insert_values(cursor: &mut Cursor) -> Result<Assignments> {
    if cursor.eat_token(&Token::Mul) {
        return Ok(Assignments::All);
    }
    let names = cursor.sees_token(&Token::LParen).then(|| cursor.list(Cursor::placed_name)).transpose()?;
    cursor.expect("VALUES")?;
    match (names, cursor.list(Cursor::expr)?) {
        (None, values) => Ok(Assignments::Positional(values)),
        (Some(names), values) if names.len() == values.len() => {
            Ok(Assignments::Named(names.into_iter().zip(values).collect()))
        }
        (Some(names), values) => {
            Err(syntax(format!("INSERT names {} columns and gives {} values", names.len(), values.len())))
        }
    }
}

fn insert(cursor: &mut Cursor, with: Option<ast::With>) -> Result<Insert> {
    let overwrite = cursor.eat("OVERWRITE");
    if !overwrite {
        cursor.expect("INTO")?;
    }
    cursor.eat("TABLE");
    let table = cursor.name()?;
    let part = |cursor: &mut Cursor| {
        Ok((cursor.identifier()?, cursor.eat_token(&Token::Eq).then(|| cursor.expr()).transpose()?))
    };
    let partition = cursor.eat("PARTITION").then(|| cursor.list(part)).transpose()?.unwrap_or_default();
    if cursor.sees("REPLACE WHERE") {
        return unsupported("INSERT ... REPLACE WHERE (use DELETE and INSERT in one transaction)");
    }
    let is_by_name = cursor.eat("BY NAME");
    // `(a, b)` and `(a)` list columns, and `(SELECT a)` is the source.
    let lists_columns = !is_by_name
        && cursor.sees_token(&Token::LParen)
        && matches!(cursor.peek(1), Token::Word(_))
        && !is_word(cursor.peek(1), "SELECT")
        && matches!(cursor.peek(2), Token::Comma | Token::RParen);
    let columns = lists_columns.then(|| cursor.list(Cursor::identifier)).transpose()?;
    Ok(Insert { table, overwrite, partition, columns, is_by_name, source: cursor.query(with)? })
}
