//! Brings Spark's spellings of time travel into the two forms that sqlparser takes any value in.
//!
//! Its `VERSION AS OF` takes only a number. So every time becomes `FOR SYSTEM_TIME AS OF`, which
//! frees `TIMESTAMP AS OF` to carry versions.

use sqlparser::ast::TableVersion;
use sqlparser::tokenizer::{Token, TokenWithSpan};
use tarn_error::{Error, Result};

use crate::error::{syntax, unsupported};
use crate::parse::is_word;
use crate::{AsOf, ast};

/// Rewrites the clauses, and drops white space.
pub(crate) fn rewrite(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let tokens: Vec<_> = tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_))).collect();
    let mut result = Vec::<TokenWithSpan>::with_capacity(tokens.len());
    for (index, &token) in tokens.iter().enumerate() {
        let is =
            |offset, word| tokens.get(index + offset).is_some_and(|next: &&TokenWithSpan| is_word(&next.token, word));
        let keywords: &[_] = match () {
            _ if !(is(1, "AS") && is(2, "OF")) => &[],
            _ if is(0, "VERSION") || is(0, "SYSTEM_VERSION") => &["TIMESTAMP"],
            _ if is(0, "TIMESTAMP") || is(0, "SYSTEM_TIME") => &["FOR", "SYSTEM_TIME"],
            _ => &[],
        };
        if keywords.is_empty() {
            result.push(token.clone());
        } else {
            result.pop_if(|last| is_word(&last.token, "FOR"));
            result.extend(keywords.iter().map(|word| TokenWithSpan::new(Token::make_keyword(word), token.span)));
        }
    }
    result
}

/// Reads a clause that [`rewrite`] produced.
pub(crate) fn interpret(version: TableVersion) -> Result<AsOf> {
    match version {
        TableVersion::ForSystemTimeAsOf(point) | TableVersion::TimestampAsOf(point)
            if crate::as_parameter(&point).is_some() =>
        {
            Ok(AsOf::Parameter)
        }
        TableVersion::ForSystemTimeAsOf(time) => Ok(AsOf::Timestamp(Box::new(time))),
        TableVersion::TimestampAsOf(ast::Expr::Value(value)) => match value.value {
            ast::Value::Number(text, _) | ast::Value::SingleQuotedString(text) => Ok(AsOf::Version(text)),
            other => Err(not_a_version(other)),
        },
        TableVersion::TimestampAsOf(other) => Err(not_a_version(other)),
        TableVersion::Function(call) if call.to_string().eq_ignore_ascii_case("AT(changing)") => Ok(AsOf::Changing),
        TableVersion::Function(call) if call.to_string().eq_ignore_ascii_case("AT(spooled)") => Ok(AsOf::Spooled),
        other => unsupported(other.to_string()),
    }
}

fn not_a_version(found: impl std::fmt::Display) -> Error {
    syntax(format!("VERSION AS OF takes a snapshot id or a name in single quotes, not {found}"))
}
