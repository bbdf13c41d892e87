//! Parses `DESCRIBE`, and the `SHOW` statements about one table or view.

use sqlparser::tokenizer::Token;
use tarn_error::Result;

use super::Cursor;
use crate::error::unsupported;
use crate::{Properties, Show, Statement};

pub(super) fn statement(cursor: &mut Cursor) -> Result<Option<Statement>> {
    Ok(Some(if cursor.eat("DESCRIBE") || cursor.eat("DESC") {
        Statement::Show(describe(cursor)?)
    } else if cursor.eat_pair("SHOW COLUMNS", &["IN", "FROM"]) {
        let table = cursor.name()?;
        let namespace = (cursor.eat("IN") || cursor.eat("FROM")).then(|| cursor.name()).transpose()?;
        Statement::Show(Show::Columns([namespace.unwrap_or_default(), table].concat()))
    } else if cursor.eat("SHOW PARTITIONS") {
        let (table, mut wanted) = (cursor.name()?, Properties::new());
        if cursor.eat("PARTITION") {
            cursor.properties(&mut wanted)?;
        }
        Statement::Show(Show::Partitions { table, wanted: wanted.into_iter().collect() })
    } else if cursor.eat_pair("SHOW CREATE", &["TABLE", "VIEW"]) {
        Statement::Show(Show::Create(cursor.name()?))
    } else if cursor.eat("SHOW TBLPROPERTIES") {
        let table = cursor.name()?;
        let keys = cursor.sees_token(&Token::LParen).then(|| cursor.list(|cursor| cursor.text("a property's name")));
        Statement::Show(Show::Properties(table, keys.transpose()?))
    } else {
        return Ok(None);
    }))
}

/// What follows `DESCRIBE`. A table may have any of these words for its name.
fn describe(cursor: &mut Cursor) -> Result<Show> {
    let eat = |cursor: &mut Cursor, word| !matches!(cursor.peek(1), Token::EOF | Token::Period) && cursor.eat(word);
    if eat(cursor, "FUNCTION") {
        return Ok(Show::Function { extended: eat(cursor, "EXTENDED"), name: cursor.text("a function")? });
    }
    let starts_query = ["SELECT", "WITH", "VALUES", "FROM"].iter().any(|word| cursor.sees(word));
    if eat(cursor, "QUERY") || (starts_query && *cursor.peek(1) != Token::EOF) {
        return cursor.query(None).map(Show::QueryColumns);
    }
    eat(cursor, "TABLE");
    let (extended, name) = (eat(cursor, "EXTENDED") || eat(cursor, "FORMATTED"), cursor.name()?);
    match cursor.peek(0) {
        Token::Word(_) => unsupported("DESCRIBE of one column or partition"),
        _ => Ok(Show::Describe { extended, name }),
    }
}
