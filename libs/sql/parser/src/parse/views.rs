//! Parses the statements that create, alter and drop views.

use sqlparser::tokenizer::Token;
use tarn_error::Result;

use super::Cursor;
use super::cursor::set_property;
use crate::error::unsupported;
use crate::{CreateView, Properties, Statement, ViewColumn, Write};

pub(super) fn statement(cursor: &mut Cursor) -> Result<Option<Statement>> {
    Ok(Some(if cursor.eat("CREATE VIEW") {
        Statement::Write(Write::CreateView(view(cursor, false)?))
    } else if cursor.eat("CREATE OR REPLACE VIEW") {
        Statement::Write(Write::CreateView(view(cursor, true)?))
    } else if cursor.eat("CREATE TEMPORARY VIEW") || cursor.eat("CREATE TEMP VIEW") {
        Statement::TemporaryView(view(cursor, false)?)
    } else if cursor.eat("CREATE OR REPLACE TEMPORARY VIEW") || cursor.eat("CREATE OR REPLACE TEMP VIEW") {
        Statement::TemporaryView(view(cursor, true)?)
    } else if cursor.eat("ALTER VIEW") {
        Statement::Write(alter_view(cursor)?)
    } else if cursor.eat("DROP VIEW") {
        Statement::Write(Write::DropView { if_exists: cursor.eat("IF EXISTS"), name: cursor.name()? })
    } else {
        return Ok(None);
    }))
}

fn view(cursor: &mut Cursor, or_replace: bool) -> Result<CreateView> {
    let (if_not_exists, name) = (!or_replace && cursor.eat("IF NOT EXISTS"), cursor.name()?);
    let column = |cursor: &mut Cursor| {
        Ok(ViewColumn {
            name: cursor.identifier()?,
            comment: cursor.eat("COMMENT").then(|| cursor.string()).transpose()?,
        })
    };
    let columns = cursor.sees_token(&Token::LParen).then(|| cursor.list(column)).transpose()?;
    let mut properties = Properties::new();
    if cursor.eat("COMMENT") {
        set_property(&mut properties, "comment".to_owned(), cursor.string()?)?;
    }
    if cursor.eat("TBLPROPERTIES") {
        cursor.properties(&mut properties)?;
    }
    cursor.expect("AS")?;
    Ok(CreateView {
        name,
        or_replace,
        if_not_exists,
        columns,
        properties,
        sql: cursor.rest_of_text(),
        query: cursor.query(None)?,
    })
}

fn alter_view(cursor: &mut Cursor) -> Result<Write> {
    let name = cursor.name()?;
    if cursor.eat("RENAME TO") {
        Ok(Write::Rename { from: name, to: cursor.name()?, only_view: true })
    } else if cursor.sees("SET TBLPROPERTIES") || cursor.sees("UNSET TBLPROPERTIES") {
        Ok(Write::AlterView { name, change: super::alter::change(cursor)? })
    } else if cursor.sees("AS") {
        unsupported("ALTER VIEW ... AS (use CREATE OR REPLACE VIEW)")
    } else {
        cursor.expected("RENAME TO, SET TBLPROPERTIES or UNSET TBLPROPERTIES")
    }
}
