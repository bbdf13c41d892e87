//! Parses `CALL procedure(argument, name => argument, ...)`.

use sqlparser::tokenizer::Token;
use tarn_error::Result;

use super::Cursor;
use crate::Statement;

pub(super) fn statement(cursor: &mut Cursor) -> Result<Option<Statement>> {
    if !cursor.eat("CALL") {
        return Ok(None);
    }
    let procedure = cursor.name()?;
    let argument = |cursor: &mut Cursor| {
        let name = (*cursor.peek(1) == Token::RArrow).then(|| cursor.identifier()).transpose()?;
        cursor.eat_token(&Token::RArrow);
        Ok((name, cursor.expr()?))
    };
    let is_bare = cursor.sees_token(&Token::LParen) && *cursor.peek(1) == Token::RParen;
    let is_bare = is_bare && cursor.eat_token(&Token::LParen) && cursor.eat_token(&Token::RParen);
    Ok(Some(Statement::Call { procedure, arguments: if is_bare { Vec::new() } else { cursor.list(argument)? } }))
}
