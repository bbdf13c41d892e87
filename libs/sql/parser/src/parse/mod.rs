//! The grammar of Tarn's statements, with a file for each family of statements.
//!
//! `any_statement` tries each family in turn. A family recognizes its statements by their first words, and returns
//! `None` for any other.

mod alter;
mod caching;
mod call;
mod checks;
mod columns;
mod copy;
mod cursor;
mod describe;
mod namespaces;
mod refs;
mod rows;
mod settings;
mod tables;
mod views;

pub(crate) use cursor::{Cursor, is_word};
use sqlparser::tokenizer::{Token, TokenWithSpan};
use tarn_error::Result;

use crate::error::{at, from_sqlparser, syntax, unsupported};
use crate::grammar::tokenizer;
use crate::{Dialect, Statement, Template, limits};

/// Words that start statements of other SQL systems, which deserve better than a syntax error.
const OTHER_STATEMENTS: [&str; 19] = [
    "ALTER", "ANALYZE", "CALL", "COMMENT", "COPY", "CREATE", "DELETE", "DESC", "DESCRIBE", "DROP", "GRANT", "MERGE",
    "REPLACE", "REVOKE", "SET", "SHOW", "START", "TRUNCATE", "UPDATE",
];

/// Parses one statement that has no parameters. A semicolon may end it.
pub fn parse(text: &str, dialect: Dialect) -> Result<Statement> {
    Template::parse(text, dialect)?.into_plain()
}

pub(crate) fn all_tokens(text: &str, dialect: Dialect) -> Result<Vec<TokenWithSpan>> {
    limits::check_text(text)?;
    let tokens = tokenizer(text, dialect).tokenize_with_location().map_err(from_sqlparser)?;
    limits::check_tokens(&tokens)?;
    Ok(if let Dialect::Spark(quoting) = dialect { crate::spark::read_literals(tokens, quoting) } else { tokens })
}

/// The tokens of one statement.
pub(crate) fn tokenize(text: &str, dialect: Dialect) -> Result<Vec<TokenWithSpan>> {
    let mut tokens = all_tokens(text, dialect)?;
    while tokens.pop_if(|last| matches!(last.token, Token::SemiColon | Token::Whitespace(_))).is_some() {}
    if tokens.is_empty() {
        return Err(syntax("the statement is empty"));
    }
    if let Some(end) = tokens.iter().find(|token| token.token == Token::SemiColon) {
        return Err(at(end.span.start, syntax("send one statement at a time; a second follows the semicolon")));
    }
    let bare_ref =
        tokens.array_windows().find(|[a, b]| matches!((&a.token, &b.token), (Token::Word(_), Token::AtSign)));
    if let Some([_, sign]) = bare_ref {
        return Err(at(sign.span.start, syntax("put backticks around a table and its ref, as in `sales@dev`")));
    }
    Ok(tokens)
}

pub(crate) fn any_statement(cursor: &mut Cursor) -> Result<Statement> {
    for family in [
        refs::statement,
        refs::transaction,
        settings::statement,
        namespaces::statement,
        tables::statement,
        rows::statement,
        copy::statement,
        alter::statement,
        views::statement,
        checks::statement,
        describe::statement,
        caching::statement,
        call::statement,
    ] {
        if let Some(statement) = family(cursor)? {
            cursor.end()?;
            return Ok(statement);
        }
    }
    if ["SELECT", "WITH", "VALUES", "FROM", "TABLE", "EXPLAIN"].iter().any(|word| cursor.sees(word))
        || cursor.sees_token(&Token::LParen)
    {
        return cursor.query_or_explain().map(Statement::Query);
    }
    match OTHER_STATEMENTS.iter().find(|word| cursor.sees(word)) {
        Some(_) => unsupported(format!("the statement {}", cursor.preview())),
        None => cursor.expected("a statement").map_err(|error| {
            let known = ["SELECT", "INSERT", "EXPLAIN", "BEGIN", "COMMIT", "ROLLBACK", "WITH", "USE"];
            match crate::nearest(&cursor.peek(0).to_string(), known.iter().chain(&OTHER_STATEMENTS)) {
                Some(near) => error.reworded(|message| format!("{message}; did you mean {near}?")),
                None => error,
            }
        }),
    }
}

/// Parses a table's name, as a procedure gets it in a string. `shop.sales@dev` needs no backticks there.
pub fn parse_name(text: &str) -> Result<crate::Name> {
    if !text.contains(['`', '"']) {
        let (name, revision) = text.split_at(text.find(['@', '#']).unwrap_or(text.len()));
        let mut parts: Vec<_> = name.split('.').map(str::to_owned).collect();
        parts.last_mut().into_iter().for_each(|last| last.push_str(revision));
        return Ok(parts);
    }
    whole(text, Cursor::name)
}

/// Parses an expression that a procedure is given as text.
pub fn parse_expression(text: &str) -> Result<sqlparser::ast::Expr> {
    whole(text, Cursor::expr)
}

/// Parses the `sort_order` of a procedure.
pub fn parse_ordering(text: &str) -> Result<crate::Ordering> {
    whole(text, alter::ordering)
}

/// Parses the type that a function such as `from_json` is given as text: `ARRAY<INT>`, or `a INT, b STRING` for a
/// struct.
pub fn parse_type(text: &str) -> Result<sqlparser::ast::DataType> {
    let as_struct = || whole(&format!("STRUCT<{text} >"), Cursor::data_type);
    whole(text, Cursor::data_type).or_else(|error| as_struct().map_err(|_| error))
}

fn whole<T>(text: &str, parse: impl FnOnce(&mut Cursor) -> Result<T>) -> Result<T> {
    let tokens = all_tokens(text, Dialect::default())?;
    if tokens.iter().any(|token| matches!(token.token, Token::Placeholder(_))) {
        return unsupported("a parameter inside a procedure's text argument");
    }
    let mut cursor = Cursor::new(text, tokens, Dialect::default());
    let parsed = parse(&mut cursor)?;
    cursor.end().map(|()| parsed)
}
