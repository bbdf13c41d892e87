//! Rewrites the Spark syntax that sqlparser lacks into equivalent syntax that it has.
//!
//! | Spark | Becomes |
//! |---|---|
//! | `VALUES 1, 2` | `VALUES (1), (2)` |
//! | `VALUES (1) AS t (a)` or `TABLE t`, as a whole query | `SELECT * FROM ...` |
//! | `FROM t WHERE ...`, as a whole query | `SELECT * FROM t WHERE ...` |
//! | `INTERVAL 1 DAY 2 HOURS` | `INTERVAL '1 DAY 2 HOURS'` |
//! | `SORT BY` and `CLUSTER BY` | `ORDER BY`, since a result that is sorted as a whole is sorted in each part |
//! | `OVER (DISTRIBUTE BY ...)` | `OVER (PARTITION BY ...)` |
//! | `trim([BOTH] FROM text)` | `trim([BOTH] ' ' FROM text)` |
//! | `EXPLAIN EXTENDED` or `COST`; `EXPLAIN FORMATTED` | `EXPLAIN VERBOSE`; `EXPLAIN` |
//! | `!`, `!<` and `!>` | `NOT`, `>=` and `<=` |

use std::collections::BTreeMap;

use sqlparser::keywords::{Keyword, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use tarn_error::Result;

use crate::error::unsupported;
use crate::parse::is_word;
use crate::{Dialect, grammar};

/// The names for which sqlparser has a grammar of its own. Before a bracket, they are plain functions in Spark.
const PLAIN_FUNCTIONS: [&str; 8] =
    ["array", "ceil", "current_catalog", "current_user", "exists", "floor", "session_user", "user"];
const QUERY_STARTS: [&str; 5] = ["SELECT", "WITH", "VALUES", "FROM", "TABLE"];
/// The words that a query may follow, and an expression or a table cannot.
const BEFORE_QUERIES: [&str; 7] = ["UNION", "INTERSECT", "EXCEPT", "MINUS", "ALL", "DISTINCT", "EXPLAIN"];
const UNITS: [&str; 9] = ["YEAR", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND"];

/// Names two forms of Spark's that would otherwise look like mistakes. Takes tokens without white space.
pub(crate) fn refuse_known_clauses(tokens: &[TokenWithSpan]) -> Result<()> {
    let has = |word: &str, is_next: fn(&Token) -> bool| {
        tokens.array_windows().any(|[first, next]| is_word(&first.token, word) && is_next(&next.token))
    };
    if has("TRANSFORM", |next| *next == Token::LParen)
        && has("USING", |next| matches!(next, Token::SingleQuotedString(_)))
    {
        return unsupported("TRANSFORM ... USING");
    }
    let names_by_text = |[word, bracket, text]: &[TokenWithSpan; 3]| {
        is_word(&word.token, "IDENTIFIER")
            && bracket.token == Token::LParen
            && matches!(text.token, Token::SingleQuotedString(_) | Token::Placeholder(_))
    };
    if tokens.array_windows().any(names_by_text) { unsupported("IDENTIFIER(...)") } else { Ok(()) }
}

/// Takes and gives tokens without white space.
pub(crate) fn respell(tokens: Vec<TokenWithSpan>, dialect: Dialect) -> Vec<TokenWithSpan> {
    let mut edits = Edits { tokens: &tokens, dialect, inserted: BTreeMap::new(), replaced: BTreeMap::new() };
    (0..tokens.len()).for_each(|at| edits.look_at(at));
    let Edits { mut inserted, mut replaced, .. } = edits;
    let mut result = Vec::with_capacity(tokens.len());
    for (at, TokenWithSpan { token, span }) in tokens.into_iter().enumerate() {
        let own = replaced.remove(&at).unwrap_or(Some(token));
        let all = inserted.remove(&at).into_iter().flatten().chain(own);
        result.extend(all.map(|token| TokenWithSpan { token, span }));
    }
    result.extend(inserted.into_values().flatten().map(TokenWithSpan::wrap));
    result
}

/// Changes to tokens, by their positions.
struct Edits<'a> {
    tokens: &'a [TokenWithSpan],
    dialect: Dialect,
    /// What goes before a token.
    inserted: BTreeMap<usize, Vec<Token>>,
    /// What replaces a token. `None` removes the token.
    replaced: BTreeMap<usize, Option<Token>>,
}

impl Edits<'_> {
    fn token(&self, at: usize) -> &Token {
        self.tokens.get(at).map_or(&Token::EOF, |found| &found.token)
    }

    fn is_one_of(&self, at: usize, words: &[&str]) -> bool {
        words.iter().any(|word| is_word(self.token(at), word))
    }

    fn insert(&mut self, at: usize, tokens: impl IntoIterator<Item = Token>) {
        self.inserted.entry(at).or_default().extend(tokens);
    }

    fn replace(&mut self, at: usize, keyword: &str) {
        self.replaced.insert(at, Some(Token::make_keyword(keyword)));
    }

    fn look_at(&mut self, at: usize) {
        let before = at.wrapping_sub(1);
        let word = match (self.token(at), self.token(at + 1)) {
            (Token::ExclamationMark, sign @ (Token::Lt | Token::Gt)) => {
                let opposite = if *sign == Token::Lt { Token::GtEq } else { Token::LtEq };
                return self.replaced.extend([(at, None), (at + 1, Some(opposite))]);
            }
            (Token::ExclamationMark, _) => return self.replace(at, "NOT"),
            (Token::Word(word), _) if word.quote_style.is_none() && *self.token(before) != Token::Period => {
                word.clone()
            }
            _ => return,
        };
        let (follows_bracket, has_by) = (*self.token(before) == Token::LParen, self.is_one_of(at + 1, &["BY"]));
        match word.value.to_uppercase().as_str() {
            "VALUES" => self.values(at),
            "TABLE"
                if matches!(self.token(at + 1), Token::Word(own) if own.keyword != Keyword::AS)
                    && self.starts_query(at) =>
            {
                self.insert(at, [Token::make_keyword("SELECT"), Token::Mul]);
                self.replace(at, "FROM");
            }
            "FROM" if follows_bracket && self.is_one_of(at.wrapping_sub(2), &["TRIM"]) => {
                self.insert(at, [Token::SingleQuotedString(" ".to_owned())]);
            }
            "FROM" if (at == 0 || follows_bracket) && self.filters_without_select(at) => {
                self.insert(at, [Token::make_keyword("SELECT"), Token::Mul]);
            }
            "EXTENDED" | "COST" if at == 1 && self.is_one_of(0, &["EXPLAIN"]) => self.replace(at, "VERBOSE"),
            "FORMATTED" if at == 1 && self.is_one_of(0, &["EXPLAIN"]) => self.replaced.extend([(at, None)]),
            "INTERVAL" => self.interval(at + 1),
            "TIMESTAMP_LTZ" => self.replace(at, "TIMESTAMP"),
            "DISTRIBUTE" | "CLUSTER" if has_by && follows_bracket => self.replace(at, "PARTITION"),
            "SORT" | "CLUSTER" if has_by => self.replace(at, "ORDER"),
            "BOTH" | "LEADING" | "TRAILING" if follows_bracket && self.is_one_of(at + 1, &["FROM"]) => {
                self.insert(at + 1, [Token::SingleQuotedString(" ".to_owned())]);
            }
            _ if self.is_plain_call(at) => {
                self.replaced
                    .insert(at, Some(Token::Word(sqlparser::tokenizer::Word { keyword: Keyword::NoKeyword, ..word })));
            }
            _ => {}
        }
    }

    fn is_plain_call(&self, at: usize) -> bool {
        if *self.token(at + 1) != Token::LParen {
            return false;
        }
        if self.is_one_of(at, &["struct"]) {
            let arguments = &self.tokens[at + 2..self.end_of(at + 2, |_| false)];
            let is_star = |at: usize| {
                arguments[at].token == Token::Mul && arguments.get(at + 1).is_none_or(|next| next.token == Token::Comma)
            };
            return arguments.is_empty() || (0..arguments.len()).any(is_star);
        }
        let first = || (at + 1..).find(|at| *self.token(*at) != Token::LParen).unwrap_or(at);
        self.is_one_of(at, &PLAIN_FUNCTIONS) && !self.is_one_of(first(), &QUERY_STARTS)
    }

    /// Whether the query that starts with the `FROM` at this position goes on with `WHERE`.
    fn filters_without_select(&self, at: usize) -> bool {
        let ends_tables = |token: &Token| {
            *token == Token::VerticalBarRightAngleBracket || ["SELECT", "WHERE"].iter().any(|word| is_word(token, word))
        };
        self.is_one_of(self.end_of(at, ends_tables), &["WHERE"])
    }

    fn starts_query(&self, at: usize) -> bool {
        at == 0
            || matches!(self.token(at - 1), Token::LParen | Token::RParen)
            || self.is_one_of(at - 1, &BEFORE_QUERIES)
    }

    /// The first token from `start` on that closes the bracket around it, or lies in no further one and `is_end`.
    fn end_of(&self, start: usize, is_end: fn(&Token) -> bool) -> usize {
        let mut depth = 0isize;
        let ends = |at: &usize| {
            match self.token(*at) {
                Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
                Token::RParen | Token::RBracket | Token::RBrace => depth -= 1,
                _ => {}
            }
            depth < 0 || (depth == 0 && is_end(self.token(*at)))
        };
        (start..self.tokens.len()).find(ends).unwrap_or(self.tokens.len())
    }

    fn values(&mut self, at: usize) {
        let is_table = self.is_one_of(at.wrapping_sub(1), &["JOIN", "FROM"])
            // In `IS DISTINCT FROM` and `EXTRACT(field FROM ...)`, a value follows `FROM`, and not a table.
            && !self.is_one_of(at.wrapping_sub(2), &["DISTINCT"]) && !self.is_one_of(at.wrapping_sub(4), &["EXTRACT"]);
        let is_query = self.starts_query(at);
        // A column may be called `values`.
        let is_row = match self.token(at + 1) {
            Token::Word(word) => {
                !RESERVED_FOR_TABLE_ALIAS.contains(&word.keyword) && word.keyword != Keyword::AS
                    || word.keyword == Keyword::ARRAY
            }
            Token::Minus => is_table || at == 0,
            next => matches!(
                next,
                Token::LParen | Token::Number(..) | Token::SingleQuotedString(_) | Token::HexStringLiteral(_)
            ),
        };
        if !(is_row && (is_table || is_query)) {
            return;
        }
        let mut end = at;
        while end == at || *self.token(end) == Token::Comma {
            let Some(next) = self.row(end + 1) else { return };
            end = next;
        }
        let has_alias =
            matches!(self.token(end), Token::Word(word) if !RESERVED_FOR_TABLE_ALIAS.contains(&word.keyword));
        // In `MERGE INTO`, the next clause may follow the row: `INSERT (id) VALUES (1) WHEN MATCHED ...`.
        if is_query && has_alias && !self.is_one_of(end, &["WHEN"]) {
            self.insert(at, [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")]);
        }
    }

    /// Puts brackets around a row that has none, and returns the position after it.
    fn row(&mut self, start: usize) -> Option<usize> {
        let bracket = start + usize::from(self.is_one_of(start, &["ROW"]));
        if *self.token(bracket) == Token::LParen {
            return Some(self.end_of(bracket + 1, |_| false) + 1);
        }
        // Only the parser knows where an expression ends and an alias begins.
        let item = self.tokens.get(start..self.end_of(start, |token| *token == Token::Comma))?;
        let mut parser = grammar::parser(item.to_vec(), self.dialect);
        parser.parse_expr().ok()?;
        let end = start + parser.index();
        self.insert(start, [Token::LParen]);
        self.insert(end, [Token::RParen]);
        Some(end)
    }

    /// Joins the amounts and units from `start` on into one text, if there are several.
    fn interval(&mut self, start: usize) {
        let (mut parts, mut end) = (Vec::new(), start);
        loop {
            let has_sign = matches!(self.token(end), Token::Plus | Token::Minus);
            let at = end + usize::from(has_sign);
            let (Token::Number(amount, false) | Token::SingleQuotedString(amount), Token::Word(unit)) =
                (self.token(at), self.token(at + 1))
            else {
                break;
            };
            if !UNITS.contains(&unit.value.to_uppercase().trim_end_matches('S')) {
                break;
            }
            let amount = match (self.token(end), amount.strip_prefix('-')) {
                (Token::Minus, Some(size)) => size.to_owned(),
                (Token::Minus, None) => format!("-{amount}"),
                _ => amount.clone(),
            };
            parts.push(format!("{amount} {unit}"));
            end = at + 2;
        }
        if parts.len() > 1 {
            self.replaced.extend((start..end).map(|at| (at, None)));
            self.replaced.insert(start, Some(Token::SingleQuotedString(parts.join(" "))));
        }
    }
}
