//! Parses Spark's statements about its table cache, such as `REFRESH TABLE`, which scripts have and Tarn does not need.

use sqlparser::tokenizer::Token;
use tarn_error::Result;

use super::Cursor;
use crate::Statement;
use crate::error::unsupported;

pub(super) fn statement(cursor: &mut Cursor) -> Result<Option<Statement>> {
    Ok(Some(if cursor.eat("REFRESH") {
        cursor.eat("TABLE");
        Statement::Refresh(Some(cursor.name()?))
    } else if cursor.eat("UNCACHE TABLE") {
        let (if_exists, name) = (cursor.eat("IF EXISTS"), cursor.name()?);
        Statement::Refresh((!if_exists).then_some(name))
    } else if cursor.eat_pair("CACHE", &["TABLE", "LAZY TABLE"]) {
        let name = cursor.name()?;
        if !cursor.sees_token(&Token::EOF) {
            return unsupported("CACHE TABLE with options or a query (use CREATE TEMPORARY VIEW)");
        }
        Statement::Refresh(Some(name))
    } else if cursor.eat("CLEAR CACHE") {
        Statement::Refresh(None)
    } else {
        return Ok(None);
    }))
}
