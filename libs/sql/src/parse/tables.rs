//! Statements that create, change and drop tables.

use sqlparser::tokenizer::Token;
use tarn_format::Transform;

use super::cursor::set_property;
use super::{Cursor, columns};
use crate::error::unsupported;
use crate::{AddColumn, ColumnPosition, CreateTable, Error, Name, Properties, Result, Statement, Write};

pub(super) fn statement(cursor: &mut Cursor) -> Result<Option<Statement>> {
    let write = if cursor.eat("CREATE TABLE") {
        Write::CreateTable(create(cursor)?)
    } else if cursor.eat("DROP TABLE") {
        let (if_exists, name) = (cursor.eat("IF EXISTS"), cursor.name()?);
        if cursor.sees("PURGE") {
            return unsupported("DROP TABLE ... PURGE");
        }
        Write::DropTable { name, if_exists }
    } else if cursor.eat("ALTER TABLE") {
        alter(cursor)?
    } else {
        return Ok(None);
    };
    Ok(Some(Statement::Write(write)))
}

fn create(cursor: &mut Cursor) -> Result<CreateTable> {
    let (if_not_exists, name) = (cursor.eat("IF NOT EXISTS"), cursor.name()?);
    let columns = if cursor.sees_token(&Token::LParen) { cursor.list(columns::column)? } else { Vec::new() };
    let mut table = CreateTable {
        name,
        if_not_exists,
        columns,
        partitioning: Vec::new(),
        properties: Properties::new(),
        query: None,
    };
    while !cursor.sees_token(&Token::EOF) {
        if cursor.eat("USING") {
            let format = cursor.identifier()?;
            if !format.eq_ignore_ascii_case("iceberg") {
                return unsupported(format!("USING {format} (every table is USING iceberg)"));
            }
        } else if table.partitioning.is_empty() && cursor.eat("PARTITIONED BY") {
            table.partitioning = cursor.list(partition_field)?;
        } else if cursor.eat("TBLPROPERTIES") {
            cursor.properties(&mut table.properties)?;
        } else if cursor.eat("COMMENT") {
            set_property(&mut table.properties, "comment".to_owned(), cursor.string()?)?;
        } else if cursor.eat("AS") {
            table.query = Some(cursor.query(false)?);
        } else if let Some(clause) = ["LOCATION", "OPTIONS", "CLUSTERED BY", "LIKE"].iter().find(|c| cursor.sees(c)) {
            return unsupported(format!("CREATE TABLE ... {clause}"));
        } else {
            return cursor.expected("USING, PARTITIONED BY, TBLPROPERTIES, COMMENT, AS or the end of the statement");
        }
    }
    if table.columns.is_empty() == table.query.is_none() {
        return Err(Error::Syntax("CREATE TABLE takes either a list of columns or AS and a query".to_owned()));
    }
    Ok(table)
}

/// `column`, `day(column)`, `bucket(16, column)` and so on.
fn partition_field(cursor: &mut Cursor) -> Result<(Name, Transform)> {
    let name = cursor.name()?;
    if !cursor.eat_token(&Token::LParen) {
        return Ok((name, Transform::Identity));
    }
    let function = name.join(".").to_lowercase();
    let field = match function.as_str() {
        "identity" => (cursor.name()?, Transform::Identity),
        "year" | "years" => (cursor.name()?, Transform::Year),
        "month" | "months" => (cursor.name()?, Transform::Month),
        "day" | "days" | "date" => (cursor.name()?, Transform::Day),
        "hour" | "hours" | "date_hour" => (cursor.name()?, Transform::Hour),
        "bucket" => sized(cursor, Transform::Bucket)?,
        "truncate" => sized(cursor, Transform::Truncate)?,
        _ => {
            let known = "year, month, day, hour, bucket or truncate";
            return Err(Error::Syntax(format!("{function} is not a partition transform; use {known}")));
        }
    };
    cursor.expect_token(&Token::RParen)?;
    Ok(field)
}

/// Spark takes the size and the column in either order.
fn sized(cursor: &mut Cursor, transform: fn(u32) -> Transform) -> Result<(Name, Transform)> {
    let column = if matches!(cursor.peek(0), Token::Word(_)) { Some(cursor.name()?) } else { None };
    if let Some(column) = column {
        cursor.expect_token(&Token::Comma)?;
        return Ok((column, transform(cursor.number()?)));
    }
    let size = cursor.number()?;
    cursor.expect_token(&Token::Comma)?;
    Ok((cursor.name()?, transform(size)))
}

fn alter(cursor: &mut Cursor) -> Result<Write> {
    let table = cursor.name()?;
    if !cursor.eat_pair("ADD", &["COLUMN", "COLUMNS"]) {
        return match cursor.peek(0) {
            Token::Word(_) => unsupported(format!("ALTER TABLE with {}", cursor.preview())),
            _ => cursor.expected("ADD COLUMN"),
        };
    }
    let columns = if cursor.sees_token(&Token::LParen) {
        cursor.list(new_column)?
    } else {
        cursor.separated(&Token::Comma, new_column)?
    };
    Ok(Write::AddColumns { table, columns })
}

fn new_column(cursor: &mut Cursor) -> Result<AddColumn> {
    if cursor.sees("IF NOT EXISTS") {
        return unsupported("ADD COLUMN IF NOT EXISTS");
    }
    let mut parent = cursor.name()?;
    let name = parent.pop().unwrap_or_default();
    let field = columns::definition(cursor, name, parent.len())?;
    let position = if cursor.eat("AFTER") {
        Some(ColumnPosition::After(cursor.identifier()?))
    } else {
        cursor.eat("FIRST").then_some(ColumnPosition::First)
    };
    Ok(AddColumn { parent, field, position })
}
