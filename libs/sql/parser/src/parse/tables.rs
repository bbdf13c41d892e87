//! Parses the statements that create and drop tables.

use sqlparser::tokenizer::Token;
use tarn_error::Result;
use tarn_format::{Term, Transform};

use super::cursor::set_property;
use super::{Cursor, columns, is_word};
use crate::error::{syntax, unsupported};
use crate::{ColumnDefinition, CreateTable, Name, Properties, Statement, Write};

pub(super) fn statement(cursor: &mut Cursor) -> Result<Option<Statement>> {
    let write = if cursor.eat("CREATE TABLE") {
        Write::CreateTable(create(cursor, false)?)
    } else if cursor.eat("DROP TABLE") {
        let (if_exists, name) = (cursor.eat("IF EXISTS"), cursor.name()?);
        // Garbage collection deletes the files either way, once no ref needs them.
        cursor.eat("PURGE");
        Write::DropTable { name, if_exists }
    } else if cursor.eat("CREATE OR REPLACE TABLE") {
        Write::CreateTable(create(cursor, true)?)
    } else {
        return Ok(None);
    };
    Ok(Some(Statement::Write(write)))
}

fn create(cursor: &mut Cursor, or_replace: bool) -> Result<CreateTable> {
    let (if_not_exists, name) = (!or_replace && cursor.eat("IF NOT EXISTS"), cursor.name()?);
    let mut table = CreateTable {
        name,
        or_replace,
        if_not_exists,
        columns: Vec::new(),
        partitioning: Vec::new(),
        properties: Properties::new(),
        order: Vec::new(),
        identifiers: Vec::new(),
        has_primary_key: false,
        like: None,
        query: None,
    };
    if cursor.sees_token(&Token::LParen) {
        cursor.list(|cursor| element(cursor, &mut table))?;
    }
    table.like = cursor.eat("LIKE").then(|| cursor.name()).transpose()?;
    while !cursor.sees_token(&Token::EOF) {
        if cursor.eat("USING") {
            let format = cursor.identifier()?;
            if !format.eq_ignore_ascii_case("iceberg") {
                return unsupported(format!("USING {format} (every table is USING iceberg)"));
            }
        } else if table.partitioning.is_empty() && cursor.eat("PARTITIONED BY") {
            table.partitioning = cursor.list(|cursor| partition_field(cursor, &mut table.columns))?;
        } else if table.order.is_empty() && cursor.eat("WRITE ORDERED BY") {
            table.order = cursor.list(super::alter::sort_key)?;
        } else if table.identifiers.is_empty() && cursor.eat("IDENTIFIER FIELDS") {
            table.identifiers = cursor.list(Cursor::name)?;
        } else if cursor.eat("PRIMARY KEY") {
            set_primary_key(&mut table, cursor.list(Cursor::name)?)?;
        } else if cursor.eat("TBLPROPERTIES") {
            cursor.properties(&mut table.properties)?;
        } else if cursor.eat("COMMENT") {
            set_property(&mut table.properties, "comment".to_owned(), cursor.string()?)?;
        } else if cursor.eat("AS") {
            table.query = Some(cursor.query(None)?);
        } else if let Some(clause) = ["LOCATION", "OPTIONS", "CLUSTERED BY"].iter().find(|c| cursor.sees(c)) {
            return unsupported(format!("CREATE TABLE ... {clause}"));
        } else {
            return cursor.expected("USING, PARTITIONED BY, TBLPROPERTIES, COMMENT, AS or the end of the statement");
        }
    }
    if [!table.columns.is_empty(), table.query.is_some(), table.like.is_some()].iter().filter(|has| **has).count() != 1
    {
        return Err(syntax("CREATE TABLE takes either a list of columns, or AS and a query, or LIKE and a table"));
    }
    Ok(table)
}

/// A column, or `[CONSTRAINT name] PRIMARY KEY (columns)`. The name is not kept.
fn element(cursor: &mut Cursor, table: &mut CreateTable) -> Result<()> {
    if is_word(cursor.peek(2), "PRIMARY") && *cursor.peek(4) == Token::LParen && cursor.eat("CONSTRAINT") {
        cursor.identifier()?;
    }
    if cursor.eat("PRIMARY KEY") {
        return set_primary_key(table, cursor.list(Cursor::name)?);
    }
    let mut column = columns::column(cursor)?;
    if cursor.eat("PRIMARY KEY") {
        set_primary_key(table, vec![vec![column.field.name.clone()]])?;
        column = columns::with_clauses(cursor, column, 0)?;
    }
    table.columns.push(column);
    Ok(())
}

fn set_primary_key(table: &mut CreateTable, columns: Vec<Name>) -> Result<()> {
    if !table.identifiers.is_empty() {
        return Err(syntax("a table has one key; for a key of several columns, write PRIMARY KEY (a, b)"));
    }
    (table.identifiers, table.has_primary_key) = (columns, true);
    Ok(())
}

/// A field of `PARTITIONED BY`. As in Hive, `day STRING` also adds that column to the table's.
fn partition_field(cursor: &mut Cursor, columns: &mut Vec<ColumnDefinition>) -> Result<Term> {
    if !matches!(cursor.peek(1), Token::Word(_)) {
        return term(cursor);
    }
    let column = columns::column(cursor)?;
    let term = Term { column: vec![column.field.name.clone()], transform: Transform::Identity };
    columns.push(column);
    Ok(term)
}

/// `column`, `day(column)`, `bucket(16, column)` and so on.
pub(super) fn term(cursor: &mut Cursor) -> Result<Term> {
    let name = cursor.name()?;
    if !cursor.eat_token(&Token::LParen) {
        return Ok(Term { column: name, transform: Transform::Identity });
    }
    let function = name.join(".").to_lowercase();
    let (column, transform) = match function.as_str() {
        "identity" => (cursor.name()?, Transform::Identity),
        "year" | "years" => (cursor.name()?, Transform::Year),
        "month" | "months" => (cursor.name()?, Transform::Month),
        "day" | "days" | "date" => (cursor.name()?, Transform::Day),
        "hour" | "hours" | "date_hour" => (cursor.name()?, Transform::Hour),
        "bucket" => sized(cursor, Transform::Bucket)?,
        "truncate" => sized(cursor, Transform::Truncate)?,
        _ => {
            let known = "year, month, day, hour, bucket or truncate";
            return Err(syntax(format!("{function} is not a partition transform; use {known}")));
        }
    };
    cursor.expect_token(&Token::RParen)?;
    Ok(Term { column, transform })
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
