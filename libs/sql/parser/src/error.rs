//! Failures to parse SQL.

use sqlparser::parser::ParserError;

/// The result of parsing.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to parse SQL.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text is not SQL that Tarn knows.
    #[error("syntax error: {0}")]
    Syntax(String),
    /// The text asks for this, which Tarn does not do.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// The statement is beyond a limit.
    #[error("the statement is too large: {0}")]
    TooLarge(String),
    /// The values do not suit the statement's parameters.
    #[error("{0}")]
    Parameters(String),
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        Self::Syntax(match error {
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => message,
            ParserError::RecursionLimitExceeded => "the statement is nested too deeply".to_owned(),
        })
    }
}

pub(crate) fn unsupported<T>(what: impl Into<String>) -> Result<T> {
    Err(Error::Unsupported(what.into()))
}
