//! Statements that add, change and remove rows.

use sqlparser::tokenizer::Token;
use tarn_error::Result;
use tarn_format::RowOperation;

use super::Cursor;
use super::cursor::is_word;
use crate::error::{syntax, unsupported};
use crate::{Assignments, Clause, Fragment, Insert, Match, MergeSource, Name, RowStatement, Statement, Write};

pub(super) fn statement(cursor: &mut Cursor) -> Result<Option<Statement>> {
    let with = cursor.with_before(&["INSERT", "DELETE", "UPDATE", "MERGE"]);
    let mut write = if cursor.eat("INSERT") {
        Write::Insert(insert(cursor, &with)?)
    } else if cursor.eat("TRUNCATE") {
        cursor.eat("TABLE");
        Write::Rows(RowStatement::clear(cursor.name()?, None))
    } else if cursor.eat("DELETE FROM") {
        let mut statement = target(cursor, RowOperation::Delete, "WHERE")?;
        statement.filter = cursor.eat("WHERE").then(|| cursor.expr()).transpose()?;
        Write::Rows(statement)
    } else if cursor.eat("UPDATE") {
        let mut statement = target(cursor, RowOperation::Update, "SET")?;
        statement.clauses[0].values = Some(set_list(cursor)?);
        statement.filter = cursor.eat("WHERE").then(|| cursor.expr()).transpose()?;
        Write::Rows(statement)
    } else if cursor.eat("MERGE INTO") {
        Write::Rows(merge(cursor)?)
    } else {
        return Ok(None);
    };
    if let Write::Rows(statement) = &mut write {
        statement.with = with;
    }
    Ok(Some(Statement::Write(write)))
}

impl RowStatement {
    /// What `TRUNCATE` or a static `INSERT OVERWRITE` removes.
    pub fn clear(table: Name, filter: Option<Fragment>) -> Self {
        let clauses = vec![Clause { rows: Match::Both, condition: None, values: None }];
        Self {
            operation: RowOperation::Delete,
            with: Fragment::default(),
            table,
            alias: None,
            filter,
            source: None,
            clauses,
            overwrites: true,
        }
    }
}

/// `table [[AS] alias]`, up to the word `next`.
fn target(cursor: &mut Cursor, operation: RowOperation, next: &str) -> Result<RowStatement> {
    cursor.rewrite_time_travel();
    let statement = RowStatement::clear(cursor.name()?, None);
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
        let name = cursor.name()?;
        cursor.expect_token(&Token::Eq)?;
        Ok((name, cursor.expr()?))
    });
    assignments.map(Assignments::Named)
}

fn merge(cursor: &mut Cursor) -> Result<RowStatement> {
    let statement = target(cursor, RowOperation::Merge, "USING")?;
    cursor.expect("USING")?;
    let (relation, name) = cursor.relation()?;
    if statement.alias.as_ref().or(statement.table.last()).is_some_and(|own| own.to_lowercase() == name.to_lowercase())
    {
        return Err(syntax(format!("{name} names both the table and the source; give one of them an alias")));
    }
    cursor.expect("ON")?;
    let source = Some(MergeSource { relation, name, on: cursor.expr()? });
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
    let names = cursor.sees_token(&Token::LParen).then(|| cursor.list(Cursor::name)).transpose()?;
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

fn insert(cursor: &mut Cursor, with: &Fragment) -> Result<Insert> {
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
    if cursor.sees("BY NAME") {
        return unsupported("INSERT ... BY NAME");
    }
    // `(a, b)` and `(a)` list columns, and `(SELECT a)` is the source.
    let lists_columns = cursor.sees_token(&Token::LParen)
        && matches!(cursor.peek(1), Token::Word(_))
        && !is_word(cursor.peek(1), "SELECT")
        && matches!(cursor.peek(2), Token::Comma | Token::RParen);
    let columns = lists_columns.then(|| cursor.list(Cursor::identifier)).transpose()?;
    Ok(Insert { table, overwrite, partition, columns, source: cursor.query(false)?.under(with)? })
}
