//! Parses column definitions. Nested types are parsed here, since sqlparser's have no `NOT NULL` or `COMMENT`.

use std::sync::Arc;

use sqlparser::tokenizer::Token;
use tarn_error::Result;
use tarn_format::{NestedField, StructType, Type};

use super::Cursor;
use crate::ColumnDefinition;
use crate::column_type;
use crate::error::{syntax, unsupported};
use crate::types::{list_of, map_of};

/// Deeper types would exceed what JSON parsers allow in a metadata file.
const MAX_DEPTH: usize = 30;

/// `name type [NOT NULL] [DEFAULT value] [COMMENT 'text']`
pub(super) fn column(cursor: &mut Cursor) -> Result<ColumnDefinition> {
    let name = cursor.identifier()?;
    definition(cursor, name, 0)
}

/// What follows a column's name.
pub(super) fn definition(cursor: &mut Cursor, name: String, depth: usize) -> Result<ColumnDefinition> {
    let field = NestedField::optional(0, &name, data_type(cursor, &name, depth)?);
    with_clauses(cursor, ColumnDefinition { field, default: None }, depth)
}

/// Adds the clauses that may follow a column's type, up to `PRIMARY KEY`.
pub(super) fn with_clauses(
    cursor: &mut Cursor,
    ColumnDefinition { mut field, mut default }: ColumnDefinition,
    depth: usize,
) -> Result<ColumnDefinition> {
    loop {
        if cursor.eat("NOT NULL") {
            field.required = true;
        } else if depth == 0 && default.is_none() && cursor.eat("DEFAULT") {
            default = Some(cursor.operand()?);
        } else if field.doc.is_none() && cursor.eat("COMMENT") {
            field.doc = Some(cursor.string()?);
        } else if depth > 0 && cursor.sees("DEFAULT") {
            return unsupported("a DEFAULT for a field inside a struct");
        } else if let Some(clause) = ["DEFAULT", "UNIQUE", "CHECK", "GENERATED"].iter().find(|c| cursor.sees(c)) {
            return unsupported(format!("{clause} here"));
        } else if field.required || !cursor.eat("NULL") {
            return Ok(ColumnDefinition { field, default });
        }
    }
}

pub(super) fn data_type(cursor: &mut Cursor, column: &str, depth: usize) -> Result<Type> {
    if depth > MAX_DEPTH {
        return Err(syntax(format!("the type of {column} is nested more than {MAX_DEPTH} deep")));
    }
    let nested = if cursor.eat("ARRAY") {
        cursor.expect_token(&Token::Lt)?;
        list_of(data_type(cursor, column, depth + 1)?)
    } else if cursor.eat("MAP") {
        cursor.expect_token(&Token::Lt)?;
        let key = data_type(cursor, column, depth + 1)?;
        cursor.expect_token(&Token::Comma)?;
        map_of(key, data_type(cursor, column, depth + 1)?)
    } else if cursor.eat("STRUCT") {
        cursor.expect_token(&Token::Lt)?;
        Type::Struct(StructType::new(cursor.separated(&Token::Comma, |cursor| {
            let name = cursor.identifier()?;
            cursor.eat_token(&Token::Colon);
            Ok(Arc::new(definition(cursor, name, depth + 1)?.field))
        })?))
    } else {
        let name = cursor.data_type()?;
        let unknown = || syntax(format!("the column {column} has the type {name}, which is unknown or out of range"));
        return column_type(&name).ok_or_else(unknown);
    };
    cursor.expect_closing_angle()?;
    Ok(nested)
}
