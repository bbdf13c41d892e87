//! Statements with `?` or `$n` parameters.
//!
//! A statement is parsed first with its parameters in place, so that they can stand only where a value can. Values
//! then join it as tokens, never as text.

use std::collections::BTreeMap;

use sqlparser::ast;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};
use tarn_error::{Error, Result};

use crate::error::{syntax, unsupported};
use crate::parse::{is_word, statement, tokenize};
use crate::{CreateTable, Fragment, Statement, Write};

const MAX_PARAMETERS: usize = 65_535;

/// A statement whose parameters have no values yet.
#[derive(Clone, Debug)]
pub struct Template {
    text: String,
    tokens: Vec<TokenWithSpan>,
    places: Places,
    count: usize,
    statement: Statement,
}

/// The value of a parameter.
#[derive(Clone, Debug)]
pub struct Value {
    /// An expression for it that no operator around it can split.
    pub expression: Fragment,
    /// What it reads as where Tarn's own statements take text, as for a ref's name. NULL has none.
    pub text: Option<String>,
}

/// The parameters that stand for something other than a plain expression, by where they are in the text.
pub(crate) type Places = BTreeMap<Location, Place>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    /// A whole key of `ORDER BY`, `GROUP BY` or `DISTINCT ON`, where a number would mean a column.
    Key,
    Text,
    Number,
}

impl Template {
    /// Parses one statement. A semicolon may end it.
    pub fn parse(text: &str) -> Result<Self> {
        let mut tokens = tokenize(text)?;
        let count = number_parameters(&mut tokens)?;
        let kept = if count == 0 { Vec::new() } else { tokens.clone() };
        let (statement, mut places) = statement(text, tokens)?;
        if count > 0 && matches!(statement, Statement::TemporaryView(_) | Statement::Write(Write::CreateView(_))) {
            return unsupported("a view with parameters");
        }
        for key in keys(&kept) {
            places.entry(key).or_insert(Place::Key);
        }
        Ok(Self { text: text.to_owned(), tokens: kept, places, count, statement })
    }

    /// How many values it takes.
    pub fn parameters(&self) -> usize {
        self.count
    }

    /// The statement with its parameters still in it. That is good for learning names and types, and not for running.
    pub fn unbound(&self) -> &Statement {
        &self.statement
    }

    /// Refuses any number of values but the right one.
    pub fn check_width(&self, given: usize) -> Result<()> {
        match self.count {
            count if count == given => Ok(()),
            1 => Err(Error::invalid(format!("the statement takes 1 parameter, and got {given}"))),
            count => Err(Error::invalid(format!("the statement takes {count} parameters, and got {given}"))),
        }
    }

    /// The statement with a value for each parameter.
    pub fn bind(&self, values: &[Value]) -> Result<Statement> {
        self.check_width(values.len())?;
        if values.is_empty() {
            return Ok(self.statement.clone());
        }
        let mut tokens = Vec::with_capacity(self.tokens.len());
        for token in &self.tokens {
            match &token.token {
                Token::Placeholder(name) => {
                    let value = parameter_index(name).and_then(|index| values.get(index));
                    let value = value.ok_or_else(|| Error::invalid(format!("{name} has no value")))?;
                    tokens.extend(value.at(self.places.get(&token.span.start).copied(), name)?.0);
                }
                _ => tokens.push(token.clone()),
            }
        }
        let (mut bound, _) = statement(&self.text, tokens)?;
        match (&mut bound, &self.statement) {
            (Statement::Query(query), Statement::Query(unbound))
            | (
                Statement::Write(Write::CreateTable(CreateTable { query: Some(query), .. })),
                Statement::Write(Write::CreateTable(CreateTable { query: Some(unbound), .. })),
            ) => query.name_after(unbound),
            _ => {}
        }
        Ok(bound)
    }

    pub(crate) fn into_plain(self) -> Result<Statement> {
        self.check_width(0).map(|()| self.statement)
    }
}

impl Value {
    fn at(&self, place: Option<Place>, name: &str) -> Result<Fragment> {
        let text = || self.text.as_deref().ok_or_else(|| Error::invalid(format!("{name} cannot be NULL here")));
        let is_number = |token: &TokenWithSpan| {
            matches!(token.token, Token::Number(..) | Token::Minus | Token::LParen | Token::RParen)
        };
        Ok(match place {
            Some(Place::Text) => Fragment::default().string(text()?),
            Some(Place::Number) => Fragment(vec![TokenWithSpan::wrap(Token::Number(text()?.to_owned(), false))]),
            Some(Place::Key) if self.expression.0.iter().all(is_number) => {
                Fragment::default().sql("coalesce").expr(&self.expression)
            }
            _ => self.expression.clone(),
        })
    }
}

/// The position of the parameter with this name, such as 0 for `$1`.
pub fn parameter_index(name: &str) -> Option<usize> {
    let number: usize = name.strip_prefix('$')?.parse().ok()?;
    (1..=MAX_PARAMETERS).contains(&number).then(|| number - 1)
}

/// The position of the parameter, if the expression is one and nothing more.
pub fn as_parameter(expr: &ast::Expr) -> Option<usize> {
    match expr {
        ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) => parameter_index(name),
        ast::Expr::Nested(inner) => as_parameter(inner),
        _ => None,
    }
}

/// Turns each `?` into `$n`, and returns the highest number.
fn number_parameters(tokens: &mut [TokenWithSpan]) -> Result<usize> {
    let (mut marks, mut highest) = (0, 0);
    for TokenWithSpan { token, span } in tokens {
        let Token::Placeholder(name) = token else { continue };
        if name == "?" && marks < MAX_PARAMETERS {
            marks += 1;
            *name = format!("${marks}");
        } else if let Some(index) = parameter_index(name) {
            highest = highest.max(index + 1);
            *name = format!("${}", index + 1);
        } else {
            let advice = format!("write ? or $1, $2 and so on, up to {MAX_PARAMETERS} of them");
            return Err(crate::error::at(span.start, syntax(format!("{name} is not a parameter; {advice}"))));
        }
        if marks > 0 && highest > 0 {
            return Err(crate::error::at(span.start, syntax("a statement takes ? or $n parameters, not both")));
        }
    }
    Ok(marks.max(highest))
}

/// Finds the parameters that are a whole item in a list of keys.
fn keys(tokens: &[TokenWithSpan]) -> Vec<Location> {
    let mut tokens: Vec<_> = tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_))).collect();
    // With a sign before it, a number is still a position.
    tokens.dedup_by(|sign, before| matches!(sign.token, Token::Plus | Token::Minus) && precedes_item(&before.token));
    let (mut found, mut outer, mut in_keys) = (Vec::new(), Vec::new(), false);
    for (index, token) in tokens.iter().enumerate().skip(1) {
        let before = &tokens[index - 1].token;
        let starts_item = in_keys && precedes_item(before);
        match &token.token {
            Token::LParen => {
                outer.push(in_keys);
                in_keys = starts_item
                    || (in_keys && ["ROLLUP", "CUBE", "SETS"].iter().any(|word| is_word(before, word)))
                    || (is_word(before, "ON") && index > 1 && is_word(&tokens[index - 2].token, "DISTINCT"));
            }
            Token::RParen => in_keys = outer.pop().unwrap_or(false),
            Token::Placeholder(_) if starts_item => {
                let after = tokens.get(index + 1).map(|next| &next.token);
                if matches!(
                    after,
                    None | Some(Token::Comma | Token::RParen | Token::Word(_) | Token::VerticalBarRightAngleBracket)
                ) {
                    found.push(token.span.start);
                }
            }
            word if is_word(word, "BY") => in_keys = true,
            word if is_word(word, "SELECT") => in_keys = false,
            _ => {}
        }
    }
    found
}

fn precedes_item(token: &Token) -> bool {
    matches!(token, Token::Comma | Token::LParen) || is_word(token, "BY")
}
