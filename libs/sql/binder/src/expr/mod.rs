//! Binds expressions. A bound expression has its final type, and all of its casts are explicit.

mod access;
mod aggregate;
mod arithmetic;
mod call;
mod cast;
mod coercion;
mod comparison;
mod conditional;
mod literal;
mod scalar;
mod spark;
mod subquery;
mod window;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Operator, Volatility};
use tarn_algebra::{Expr, Op};
use tarn_parser::ast::{self, CastKind};

pub(crate) use self::access::item_type;
pub(crate) use self::call::plain_arguments;
pub(crate) use self::coercion::CoercionReason;
pub(crate) use self::spark::{Generated, Lambdas};
use crate::Binder;
use crate::error::{Result, invalid, one_of, refuse, unsupported};

/// Whether the value depends on when it is computed, as `now()` and `random()` do.
pub(crate) fn depends_on_the_run(value: &Expr) -> bool {
    value
        .nodes()
        .any(|part| matches!(part.op(), Op::Call(function) if function.signature().volatility != Volatility::Immutable))
}

impl Binder<'_> {
    /// Binds an expression in the innermost block.
    #[recursive::recursive]
    pub(crate) fn expr(&mut self, expr: &ast::Expr) -> Result<Expr> {
        self.context.environment.check()?;
        self.expr_by_kind(expr).map_err(|fault| fault.at(expr))
    }

    /// Binds an expression that must be true or false.
    pub(crate) fn condition(&mut self, expr: &ast::Expr) -> Result<Expr> {
        self.condition_from(expr, |_| false)
    }

    /// Binds a condition after `WHEN` of `CASE` and in `FILTER`. There a number is true unless it is zero, and text is
    /// parsed.
    pub(crate) fn loose_condition(&mut self, expr: &ast::Expr) -> Result<Expr> {
        self.condition_from(expr, |given| given.is_numeric() || given.is_string())
    }

    fn condition_from(&mut self, expr: &ast::Expr, converts: fn(&DataType) -> bool) -> Result<Expr> {
        let value = self.expr(expr)?;
        let given = value.data_type();
        if !(given.is_null() || *given == DataType::Boolean || converts(given)) {
            return Err(invalid(format!("a condition must be a BOOLEAN, and this is {}", one_of(given))).at(expr));
        }
        self.convert(value, &DataType::Boolean).map_err(|fault| fault.at(expr))
    }

    pub(crate) fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn expr_by_kind(&mut self, expr: &ast::Expr) -> Result<Expr> {
        use ast::Expr as E;
        if self.context.dialect.is_spark()
            && let Some(value) = self.spark_expr(expr)?
        {
            return Ok(value);
        }
        let unless = |negated: &bool, test: Expr| if *negated { test.negated() } else { test };
        match expr {
            E::Identifier(name) => self.path(&[name]),
            E::CompoundIdentifier(parts) => self.path(&Vec::from_iter(parts)),
            E::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            E::Nested(inner) => self.expr(inner),
            E::Value(ast::ValueWithSpan { value, span: _ }) => self.literal(value),
            E::TypedString(ast::TypedString { data_type, value, uses_odbc_syntax: _ }) => {
                self.typed_text(data_type, value)
            }
            E::Interval(interval) => self.interval(interval),

            E::UnaryOp { op, expr } => self.unary(*op, expr),
            E::BinaryOp { left, op, right } => self.binary(left, op, right),
            E::IsNull(value) => Ok(self.expr(value)?.is_null()),
            E::IsNotNull(value) => Ok(self.expr(value)?.is_not_null()),
            E::IsTrue(value) => Ok(self.boolean(value, "IS TRUE")?.is_same_as(Expr::literal(true))),
            E::IsNotTrue(value) => Ok(self.boolean(value, "IS NOT TRUE")?.is_same_as(Expr::literal(true)).negated()),
            E::IsFalse(value) => Ok(self.boolean(value, "IS FALSE")?.is_same_as(Expr::literal(false))),
            E::IsNotFalse(value) => Ok(self.boolean(value, "IS NOT FALSE")?.is_same_as(Expr::literal(false)).negated()),
            E::IsUnknown(value) => Ok(self.boolean(value, "IS UNKNOWN")?.is_null()),
            E::IsNotUnknown(value) => Ok(self.boolean(value, "IS NOT UNKNOWN")?.is_not_null()),
            E::IsDistinctFrom(left, right) => self.compare(left, Operator::IsDistinctFrom, right),
            E::IsNotDistinctFrom(left, right) => self.compare(left, Operator::IsNotDistinctFrom, right),
            E::Between { expr, negated, low, high } => Ok(unless(negated, self.between(expr, low, high)?)),
            E::InList { expr, list, negated } => Ok(unless(negated, self.in_list(expr, list)?)),
            E::Like { negated, any, expr: value, pattern, escape_char }
            | E::ILike { negated, any, expr: value, pattern, escape_char } => {
                refuse([(*any, "LIKE ANY")])?;
                Ok(unless(negated, self.like(value, pattern, escape_char.as_ref(), matches!(expr, E::ILike { .. }))?))
            }
            E::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }

            E::Subquery(query) => self.remembered(expr, |binder| binder.scalar_subquery(query)),
            E::Exists { subquery, negated } => {
                Ok(unless(negated, self.remembered(expr, |binder| binder.exists(subquery))?))
            }
            E::InSubquery { expr: value, subquery, negated } => {
                Ok(unless(negated, self.remembered(expr, |binder| binder.any_row(value, Operator::Eq, subquery))?))
            }
            E::AnyOp { left, compare_op, right, is_some: _ } => {
                self.remembered(expr, |binder| binder.any(left, compare_op, right))
            }
            E::AllOp { left, compare_op, right } => self.remembered(expr, |binder| binder.all(left, compare_op, right)),

            E::Cast { kind, expr, data_type, array, format } => {
                refuse([(*array, "CAST to a type with ARRAY after it"), (format.is_some(), "CAST with FORMAT")])?;
                let (value, target) = (self.expr(expr)?, self.data_type(data_type)?);
                match kind {
                    CastKind::Cast | CastKind::DoubleColon => self.cast(value, &target),
                    CastKind::TryCast | CastKind::SafeCast => self.try_cast(value, &target),
                }
            }
            E::AtTimeZone { timestamp, time_zone } => self.at_time_zone(timestamp, time_zone),

            E::Function(call) => self.function(call),
            E::Extract { field, syntax: _, expr } => {
                let arguments = vec![Expr::literal(field.to_string().trim_matches('\'')), self.expr(expr)?];
                self.call("date_part", arguments)
            }
            E::Ceil { expr, field } => self.rounding("ceil", expr, field),
            E::Floor { expr, field } => self.rounding("floor", expr, field),
            E::Position { expr, r#in } => self.call_on("strpos", [r#in.as_ref(), expr]),
            E::Substring { expr, substring_from, substring_for, special: _, shorthand: _ } => {
                self.substring(expr, substring_from.as_deref(), substring_for.as_deref())
            }
            E::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    Some(ast::TrimWhereField::Both) | None => "btrim",
                };
                self.call_on(
                    name,
                    [expr.as_ref()].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()),
                )
            }
            E::Overlay { expr, overlay_what, overlay_from, overlay_for } => self.call_on(
                "overlay",
                [expr.as_ref(), overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()),
            ),
            E::Array(ast::Array { elem, named: _ }) => self.call_on("make_array", elem),
            E::Map(ast::Map { entries }) => {
                self.call_on("make_map", entries.iter().flat_map(|ast::MapEntry { key, value }| [key.as_ref(), value]))
            }
            E::Dictionary(fields) => {
                self.named_struct(fields.iter().map(|ast::DictionaryField { key, value }| (Some(key), value.as_ref())))
            }
            E::Tuple(values) => self.named_struct(values.iter().map(|value| (None, value))),
            E::Struct { values, fields } => {
                refuse([(!fields.is_empty(), "a struct with types before its values")])?;
                self.named_struct(values.iter().map(|value| match value {
                    E::Named { expr, name } => (Some(name), expr.as_ref()),
                    unnamed => (None, unnamed),
                }))
            }

            E::GroupingSets(_) | E::Cube(_) | E::Rollup(_) => Err(invalid("grouping sets can stand only in GROUP BY")),
            E::Wildcard(_) | E::QualifiedWildcard(..) => {
                Err(invalid("* can stand only in a select list and in count(*)"))
            }
            E::Named { .. } => Err(invalid("a value can be named only in a struct")),
            E::SimilarTo { .. } => Err(unsupported("SIMILAR TO (use LIKE or regexp_like)")),
            E::RLike { .. } => Err(unsupported("RLIKE (use regexp_like)")),
            E::InUnnest { .. } => Err(unsupported("IN UNNEST (use = ANY)")),
            E::JsonAccess { .. } => Err(unsupported("a JSON path")),
            E::IsNormalized { .. } => Err(unsupported("IS NORMALIZED")),
            E::Convert { .. } => Err(unsupported("CONVERT (use CAST)")),
            E::Collate { .. } => Err(unsupported("COLLATE")),
            E::Prefixed { .. } => Err(unsupported("a character set before text")),
            E::MatchAgainst { .. } => Err(unsupported("MATCH AGAINST")),
            E::OuterJoin(_) => Err(unsupported("(+)")),
            E::Prior(_) => Err(unsupported("PRIOR")),
            E::Lambda(_) => Err(unsupported("a lambda")),
            E::MemberOf(_) => Err(unsupported("MEMBER OF")),
        }
    }

    /// The operand of `word`, which takes only true, false and NULL.
    fn boolean(&mut self, expr: &ast::Expr, word: &str) -> Result<Expr> {
        let value = self.expr(expr)?;
        match value.data_type() {
            DataType::Boolean | DataType::Null => self.convert(value, &DataType::Boolean),
            DataType::Utf8 if self.context.dialect.is_spark() => self.convert(value, &DataType::Boolean),
            other => Err(invalid(format!("{word} takes a BOOLEAN, and this is {}", one_of(other))).at(expr)),
        }
    }
}
