//! Steps through a statement's tokens. Words are matched by their text, since many of Tarn's are
//! not keywords to sqlparser, and none is reserved.

use sqlparser::ast::{DataType, TableFactor};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};
use tarn_error::Result;

use crate::dialect::parser;
use crate::error::{from_sqlparser, syntax};
use crate::parameters::{Place, Places};
use crate::{Fragment, Name, Properties, Query, time_travel};

pub(crate) fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}

pub(crate) fn expect_end(parser: &Parser<'_>) -> Result<()> {
    match parser.peek_token_ref() {
        next if next.token == Token::EOF => Ok(()),
        next => Ok(parser.expected_ref("the end of the statement", next).map_err(from_sqlparser)?),
    }
}

pub(super) struct Cursor {
    parser: Parser<'static>,
    text: String,
    /// The second half of a `>>` whose first half closed a type.
    owes_angle: bool,
    /// The parameters that it has taken as text or as a number.
    pub(super) places: Places,
}

impl Cursor {
    pub(super) fn new(text: &str, tokens: Vec<TokenWithSpan>) -> Self {
        Self { parser: parser(tokens), text: text.to_owned(), owes_angle: false, places: Places::new() }
    }

    /// Whether these words, separated by spaces, come next.
    pub(super) fn sees(&self, words: &str) -> bool {
        let matches = |(offset, word)| is_word(&self.parser.peek_nth_token_ref(offset).token, word);
        !self.owes_angle && words.split(' ').enumerate().all(matches)
    }

    /// Takes these words if they come next.
    pub(super) fn eat(&mut self, words: &str) -> bool {
        let seen = self.sees(words);
        if seen {
            words.split(' ').for_each(|_| self.parser.advance_token());
        }
        seen
    }

    /// Takes `first`, one of `seconds` and nothing else, or nothing at all.
    pub(super) fn eat_pair(&mut self, first: &str, seconds: &[&str]) -> bool {
        seconds.iter().any(|second| self.eat(&format!("{first} {second}")))
    }

    pub(super) fn expect(&mut self, words: &str) -> Result<()> {
        if self.eat(words) { Ok(()) } else { self.expected(words) }
    }

    pub(super) fn peek(&self, offset: usize) -> &Token {
        &self.parser.peek_nth_token_ref(offset).token
    }

    pub(super) fn sees_token(&self, token: &Token) -> bool {
        !self.owes_angle && self.peek(0) == token
    }

    pub(super) fn eat_token(&mut self, token: &Token) -> bool {
        !self.owes_angle && self.parser.consume_token(token)
    }

    pub(super) fn expect_token(&mut self, token: &Token) -> Result<()> {
        if self.eat_token(token) { Ok(()) } else { self.expected(&token.to_string()) }
    }

    pub(super) fn expect_closing_angle(&mut self) -> Result<()> {
        if std::mem::take(&mut self.owes_angle) {
            return Ok(());
        }
        self.owes_angle = self.parser.consume_token(&Token::ShiftRight);
        if self.owes_angle { Ok(()) } else { self.expect_token(&Token::Gt) }
    }

    pub(super) fn expected<T>(&self, what: &str) -> Result<T> {
        self.parser.expected_ref(what, self.parser.peek_token_ref()).map_err(from_sqlparser)
    }

    pub(super) fn end(&self) -> Result<()> {
        if self.owes_angle {
            return Err(syntax("a type has one > too many"));
        }
        expect_end(&self.parser)
    }

    /// The next few words, to name what is refused.
    pub(super) fn preview(&self) -> String {
        let words = (0..3).map(|offset| self.peek(offset)).take_while(|token| matches!(token, Token::Word(_)));
        format!("\"{}\"", words.map(Token::to_string).collect::<Vec<_>>().join(" "))
    }

    pub(super) fn identifier(&mut self) -> Result<String> {
        let Token::Word(word) = self.peek(0) else { return self.expected("a name") };
        let name = word.value.clone();
        self.parser.advance_token();
        Ok(name)
    }

    pub(super) fn name(&mut self) -> Result<Name> {
        self.separated(&Token::Period, Self::identifier)
    }

    /// Takes a parameter, whose name stands in for its value.
    fn parameter(&mut self, place: Place) -> String {
        let token = self.parser.next_token();
        self.places.insert(token.span.start, place);
        token.to_string()
    }

    pub(super) fn string(&mut self) -> Result<String> {
        let text = match self.peek(0) {
            Token::Placeholder(_) => return Ok(self.parameter(Place::Text)),
            Token::SingleQuotedString(text) => text.clone(),
            // Where no name can stand, Spark's double-quoted strings are not ambiguous.
            Token::Word(word) if word.quote_style == Some('"') => word.value.clone(),
            _ => return self.expected("a string in single quotes"),
        };
        self.parser.advance_token();
        Ok(text)
    }

    /// `IS 'text'` or `IS NULL`
    pub(super) fn comment(&mut self) -> Result<Option<String>> {
        self.expect("IS")?;
        (!self.eat("NULL")).then(|| self.string()).transpose()
    }

    pub(super) fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        if let (Token::Placeholder(_), Ok(any)) = (self.peek(0), "1".parse()) {
            self.parameter(Place::Number);
            return Ok(any);
        }
        let Token::Number(digits, _) = self.peek(0) else { return self.expected("a whole number") };
        let Ok(number) = digits.parse() else { return self.expected("a smaller whole number") };
        self.parser.advance_token();
        Ok(number)
    }

    /// Quoted text, or bare text up to the next space, such as `fix/eu-1` or a hash like `12e4ab`.
    pub(super) fn text(&mut self, what: &str) -> Result<String> {
        let ends = |token: &Token| {
            matches!(token, Token::Whitespace(_) | Token::EOF | Token::Eq | Token::Comma | Token::RParen)
        };
        match self.peek(0) {
            Token::SingleQuotedString(_) | Token::Placeholder(_) => return self.string(),
            Token::Word(word) if word.quote_style.is_some() => return self.identifier(),
            token if ends(token) => return self.expected(what),
            _ => {}
        }
        let mut text = self.parser.next_token().to_string();
        while !ends(&self.parser.peek_token_no_skip().token) {
            if matches!(self.peek(0), Token::Placeholder(_)) {
                return Err(syntax(format!("a parameter must be all of {what}, and not a part")));
            }
            text.push_str(&self.parser.next_token().to_string());
        }
        Ok(text)
    }

    pub(super) fn separated<T>(
        &mut self,
        separator: &Token,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_token(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `(item, ...)`
    pub(super) fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect_token(&Token::LParen)?;
        let items = self.separated(&Token::Comma, item)?;
        self.expect_token(&Token::RParen)?;
        Ok(items)
    }

    /// Adds `('key' = 'value', ...)` to `properties`.
    pub(super) fn properties(&mut self, properties: &mut Properties) -> Result<()> {
        let pairs = self.list(|cursor| {
            let key = cursor.text("a property's name")?;
            cursor.eat_token(&Token::Eq);
            Ok((key, cursor.text("a property's value")?))
        })?;
        pairs.into_iter().try_for_each(|(key, value)| set_property(properties, key, value))
    }

    pub(super) fn data_type(&mut self) -> Result<DataType> {
        self.parser.parse_data_type().map_err(from_sqlparser)
    }

    /// Takes all remaining tokens as a query.
    pub(super) fn query(&mut self, allow_explain: bool) -> Result<Query> {
        if self.sees_token(&Token::EOF) {
            return self.expected("a query");
        }
        Query::parse(&self.take_rest(), allow_explain)
    }

    /// Takes a `WITH` clause, if it comes next and one of `verbs` follows it.
    pub(super) fn with_before(&mut self, verbs: &[&str]) -> Fragment {
        let tokens = (self.parser.index()..)
            .map(|index| self.parser.token_at(index))
            .take_while(|token| token.token != Token::EOF);
        let (mut clause, mut depth) = (Vec::<TokenWithSpan>::new(), 0isize);
        let tokens =
            tokens.filter(|token| !matches!(token.token, Token::Whitespace(_))).take_while(|_| self.sees("WITH"));
        for token in Vec::from_iter(tokens.cloned()) {
            let has_ended = depth == 0 && clause.last().is_some_and(|last| last.token == Token::RParen);
            if has_ended && token.token != Token::Comma && !is_word(&token.token, "AS") {
                if !verbs.iter().any(|verb| is_word(&token.token, verb)) {
                    break;
                }
                clause.iter().for_each(|_| self.parser.advance_token());
                return Fragment(time_travel::rewrite(&clause));
            }
            depth += isize::from(token.token == Token::LParen) - isize::from(token.token == Token::RParen);
            clause.push(token);
        }
        Fragment::default()
    }

    /// Prepares the remaining tokens for [`Self::expr`] and [`Self::relation`], which may hold subqueries.
    pub(super) fn rewrite_time_travel(&mut self) {
        self.parser = parser(time_travel::rewrite(&self.take_rest()));
    }

    pub(super) fn expr(&mut self) -> Result<Fragment> {
        Ok(self.fragment(Parser::parse_expr)?.0)
    }

    /// An expression that stops before `NOT NULL`.
    pub(super) fn operand(&mut self) -> Result<Fragment> {
        Ok(self.fragment(Parser::parse_prefix)?.0)
    }

    /// The statement's text from the next token on.
    pub(super) fn rest_of_text(&self) -> String {
        let start = self.parser.peek_token_ref().span.start;
        let found = crate::script::positions(&self.text).find(|(location, _)| *location == start);
        crate::split(&self.text[found.map_or(self.text.len(), |(_, offset)| offset)..]).concat()
    }

    /// A table or subquery, and the name that qualifies its columns.
    pub(super) fn relation(&mut self) -> Result<(Fragment, String)> {
        const UNNAMED: &str = "source";
        Ok(match self.fragment(Parser::parse_table_factor)? {
            (
                fragment,
                TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. },
            ) => (fragment, alias.name.value),
            (fragment, TableFactor::Table { name, args: None, .. }) => (
                fragment,
                name.0.last().and_then(|part| part.as_ident()).map(|part| part.value.clone()).unwrap_or_default(),
            ),
            (fragment, _) => (
                Fragment::default().sql("(SELECT * FROM").then(&fragment).sql(") AS").name(&[UNNAMED]),
                UNNAMED.to_owned(),
            ),
        })
    }

    fn fragment<T: crate::Tree>(
        &mut self,
        parse: fn(&mut Parser<'static>) -> Result<T, ParserError>,
    ) -> Result<(Fragment, T)> {
        let start = self.parser.index();
        let parsed = parse(&mut self.parser).map_err(from_sqlparser)?;
        crate::limits::check_depth(&parsed)?;
        let tokens = (start..self.parser.index()).map(|index| self.parser.token_at(index).clone());
        Ok((
            Fragment(tokens.filter(|token| !matches!(token.token, Token::Whitespace(_) | Token::EOF)).collect()),
            parsed,
        ))
    }

    fn take_rest(&mut self) -> Vec<TokenWithSpan> {
        std::iter::from_fn(|| Some(self.parser.next_token()).filter(|token| token.token != Token::EOF)).collect()
    }
}

pub(super) fn set_property(properties: &mut Properties, key: String, value: String) -> Result<()> {
    match properties.insert(key.clone(), value) {
        None => Ok(()),
        Some(_) => Err(syntax(format!("the property {key} is given twice"))),
    }
}
