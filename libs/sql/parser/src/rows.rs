//! Statements that change rows, and the queries that are built from their parts.

use sqlparser::tokenizer::{Token, TokenWithSpan};
use tarn_error::Result;
use tarn_format::RowOperation;

use crate::dialect::tokenizer;
use crate::error::{from_sqlparser, syntax};
use crate::{Name, Query};

/// `DELETE`, `UPDATE` or `MERGE INTO`. The first two have one clause, for rows that pass `filter`.
#[derive(Clone, Debug)]
pub struct RowStatement {
    /// Which it is.
    pub operation: RowOperation,
    /// The `WITH` clause before it, or nothing.
    pub with: Fragment,
    /// The table that changes.
    pub table: Name,
    /// Its alias.
    pub alias: Option<String>,
    /// The `WHERE` clause.
    pub filter: Option<Fragment>,
    /// The `USING` clause.
    pub source: Option<MergeSource>,
    /// What happens to a row. Of those for its kind, the first whose condition holds applies.
    pub clauses: Vec<Clause>,
    /// Whether it clears a part of the table for good, as `TRUNCATE` does, and not only the rows that it finds.
    pub overwrites: bool,
}

/// `USING relation ON condition`
#[derive(Clone, Debug)]
pub struct MergeSource {
    /// The table or subquery, with its alias.
    pub relation: Fragment,
    /// What qualifies its columns.
    pub name: String,
    /// The condition.
    pub on: Fragment,
}

/// `WHEN rows [AND condition] THEN action`
#[derive(Clone, Debug)]
pub struct Clause {
    /// The rows that it is for.
    pub rows: Match,
    /// What else must hold.
    pub condition: Option<Fragment>,
    /// The row that is written; none for `DELETE`.
    pub values: Option<Assignments>,
}

/// The kinds of rows in a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    /// `MATCHED`: a row of the table, with its source row.
    Both,
    /// `NOT MATCHED`: a source row alone.
    SourceOnly,
    /// `NOT MATCHED BY SOURCE`: a row of the table alone.
    TargetOnly,
}

/// The values of an update or insert.
#[derive(Clone, Debug)]
pub enum Assignments {
    /// `*`: each column from the source's column of that name.
    All,
    /// For named columns or fields.
    Named(Vec<(Name, Fragment)>),
    /// For all columns, in order.
    Positional(Vec<Fragment>),
}

/// A piece of SQL. Names and the user's expressions join it as tokens, never as text.
#[derive(Clone, Debug, Default)]
pub struct Fragment(pub(crate) Vec<TokenWithSpan>);

impl Fragment {
    /// Appends keywords and punctuation.
    #[must_use]
    pub fn sql(mut self, text: &'static str) -> Self {
        self.0.extend(tokenizer(text).tokenize().unwrap_or_default().into_iter().map(TokenWithSpan::wrap));
        self
    }

    /// Appends a dotted name.
    #[must_use]
    pub fn name(mut self, parts: &[impl AsRef<str>]) -> Self {
        let tokens = parts.iter().flat_map(|part| [Token::Period, Token::make_word(part.as_ref(), Some('`'))]);
        self.0.extend(tokens.skip(1).map(TokenWithSpan::wrap));
        self
    }

    /// Appends a number.
    #[must_use]
    pub fn number(mut self, number: usize) -> Self {
        self.0.push(TokenWithSpan::wrap(Token::Number(number.to_string(), false)));
        self
    }

    /// Appends a number that is given in decimal digits, with a sign or a point at most.
    #[must_use]
    pub fn numeral(self, digits: &str) -> Self {
        match digits.strip_prefix('-') {
            Some(digits) => self.sql("(-").token(Token::Number(digits.to_owned(), false)).sql(")"),
            None => self.token(Token::Number(digits.to_owned(), false)),
        }
    }

    /// Appends a string literal.
    #[must_use]
    pub fn string(self, text: &str) -> Self {
        self.token(Token::SingleQuotedString(text.to_owned()))
    }

    /// Appends a binary literal that is given in hexadecimal digits.
    #[must_use]
    pub fn hex(self, digits: &str) -> Self {
        self.token(Token::HexStringLiteral(digits.to_owned()))
    }

    fn token(mut self, token: Token) -> Self {
        self.0.push(TokenWithSpan::wrap(token));
        self
    }

    /// Appends a fragment as it is.
    #[must_use]
    pub fn then(mut self, other: &Self) -> Self {
        self.0.extend(other.0.iter().cloned());
        self
    }

    /// Appends an expression, in parentheses.
    #[must_use]
    pub fn expr(self, expr: &Self) -> Self {
        self.sql("(").then(expr).sql(")")
    }

    /// Appends the name of the table that is being changed. [`Query::tables`] marks it with [`crate::AsOf::Changing`].
    #[must_use]
    pub fn changing(self, table: &[String]) -> Self {
        self.name(table).sql("AT(changing)")
    }

    /// Appends the name of a source that has been run already. [`Query::tables`] marks it with [`crate::AsOf::Spooled`].
    #[must_use]
    pub fn spooled(self, name: &str) -> Self {
        self.name(&["$source"]).sql("AT(spooled) AS").name(&[name])
    }

    /// Whether it is just this word.
    pub fn is_word(&self, word: &str) -> bool {
        matches!(&self.0[..], [only] if crate::parse::is_word(&only.token, word))
    }

    /// Whether it is a literal, with a sign or a type before it at most.
    pub fn is_literal(&self) -> bool {
        use sqlparser::ast::Expr::{TypedString, UnaryOp, Value};
        match self.to_expr() {
            Ok(UnaryOp { expr, .. }) => matches!(*expr, Value(_)),
            other => matches!(other, Ok(Value(_) | TypedString(_))),
        }
    }

    /// Parses it as a query.
    pub fn to_query(&self) -> Result<Query> {
        if self.0.is_empty() {
            return Err(syntax("the query is empty"));
        }
        Query::from_rewritten(
            self.0.iter().filter(|t| !matches!(t.token, Token::Whitespace(_))).cloned().collect(),
            false,
        )
    }

    /// Parses it as an expression.
    pub fn to_expr(&self) -> Result<sqlparser::ast::Expr> {
        crate::dialect::parser(self.0.clone()).parse_expr().map_err(from_sqlparser)
    }
}
