//! The syntax that sqlparser is told to accept: what DataFusion runs, and Spark's types.

use std::any::TypeId;

use sqlparser::ast::Expr;
use sqlparser::dialect::{Dialect, GenericDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{TokenWithSpan, Tokenizer};

use crate::limits::{MAX_PARSER_DEPTH, check_depth};

#[derive(Debug)]
struct TarnDialect;

pub(crate) fn tokenizer(text: &str) -> Tokenizer<'_> {
    Tokenizer::new(&TarnDialect, text)
}

pub(crate) fn parser(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    Parser::new(&TarnDialect).with_recursion_limit(MAX_PARSER_DEPTH).with_tokens_with_locations(tokens)
}

macro_rules! supports {
    ($($feature:ident)+) => {
        $(fn $feature(&self) -> bool {
            true
        })+
    };
}

impl Dialect for TarnDialect {
    /// sqlparser turns some syntax on by the dialect's type alone.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`' || c == '"'
    }

    /// sqlparser lets the right side of `IS DISTINCT FROM` swallow a following `AND` or `OR`.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IS, NOT};
        let build = match () {
            _ if parser.parse_keywords(&[IS, DISTINCT, FROM]) => Expr::IsDistinctFrom,
            _ if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) => Expr::IsNotDistinctFrom,
            _ => return None,
        };
        if check_depth(left).is_err() {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        Some(parser.parse_subexpr(precedence).map(|right| build(Box::new(left.clone()), Box::new(right))))
    }

    supports! {
        allow_extract_custom
        allow_extract_single_quotes
        support_map_literal_syntax
        supports_array_typedef_with_brackets
        supports_bitwise_shift_operators
        supports_dictionary_syntax
        supports_explain_with_utility_options
        supports_filter_during_aggregation
        supports_from_first_select
        supports_group_by_expr
        supports_left_associative_joins_without_parens
        supports_limit_comma
        supports_long_type_as_bigint
        supports_map_literal_with_angle_brackets
        supports_nested_comments
        supports_order_by_all
        supports_parens_around_table_factor
        supports_pipe_operator
        supports_select_wildcard_except
        supports_select_wildcard_exclude
        supports_select_wildcard_replace
        supports_string_escape_constant
        supports_struct_literal
        supports_table_versioning
        supports_values_as_table_factor
        supports_window_clause_named_window_reference
        supports_window_function_null_treatment_arg
    }
}
