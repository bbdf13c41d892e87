//! Parses the arguments and clauses of a call, and finds out which kind of function it names.

use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef};
use datafusion::logical_expr::Signature;
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use tarn_algebra::{Expr, sql_type_name};
use tarn_parser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, NullTreatment};
use tarn_parser::nearest;

use super::scalar::OWN_FUNCTIONS;
use crate::Binder;
use crate::error::{Fault, Result, invalid, refuse, unsupported};
use crate::scope::same_name;

/// A call as it is written.
pub(super) struct CallSyntax<'a> {
    /// The function's name, in lower case.
    pub(super) name: String,
    pub(super) arguments: &'a [FunctionArg],
    pub(super) is_distinct: bool,
    pub(super) nulls: Option<NullTreatment>,
    pub(super) filter: Option<&'a ast::Expr>,
    pub(super) order: &'a [ast::OrderByExpr],
    pub(super) within_group: &'a [ast::OrderByExpr],
    pub(super) over: Option<&'a ast::WindowType>,
}

impl<'a> CallSyntax<'a> {
    pub(super) fn new(call: &'a ast::Function) -> Result<Self> {
        let ast::Function { name, uses_odbc_syntax: _, parameters, args, filter, null_treatment, over, within_group } =
            call;
        refuse([(*parameters != FunctionArguments::None, "a second list of arguments")])?;
        let mut written = Self {
            name: tarn_parser::name_parts(name).join(".").to_lowercase(),
            arguments: &[],
            is_distinct: false,
            nulls: *null_treatment,
            filter: filter.as_deref(),
            order: &[],
            within_group,
            over: over.as_ref(),
        };
        let ast::FunctionArgumentList { duplicate_treatment, args, clauses } = match args {
            FunctionArguments::None => return Ok(written),
            FunctionArguments::Subquery(_) => {
                return Err(unsupported("a subquery without its own brackets as an argument"));
            }
            FunctionArguments::List(list) => list,
        };
        (written.arguments, written.is_distinct) =
            (args, *duplicate_treatment == Some(ast::DuplicateTreatment::Distinct));
        for clause in clauses {
            match clause {
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) if written.nulls.is_none() => {
                    written.nulls = Some(*nulls)
                }
                FunctionArgumentClause::OrderBy(keys) if written.order.is_empty() && within_group.is_empty() => {
                    written.order = keys
                }
                other => return Err(unsupported(format!("{other} in this call"))),
            }
        }
        Ok(written)
    }

    /// Fails if the call has any clause.
    pub(super) fn check_plain(&self) -> Result<()> {
        let Self { name, arguments: _, is_distinct, nulls, filter, order, within_group, over } = self;
        if *is_distinct
            || nulls.is_some()
            || filter.is_some()
            || !order.is_empty()
            || !within_group.is_empty()
            || over.is_some()
        {
            return Err(invalid(format!(
                "{name} is not an aggregate or window function, so it takes no DISTINCT, FILTER, OVER or ORDER BY"
            )));
        }
        Ok(())
    }

    /// The arguments in their order, where some may be given as `name => value`.
    pub(super) fn ordered_arguments(&self, signature: Option<&Signature>) -> Result<Vec<&'a ast::Expr>> {
        let mut placed = vec![None; self.arguments.len()];
        for (position, argument) in self.arguments.iter().enumerate() {
            let (position, value) = match argument {
                FunctionArg::Unnamed(value) => (Some(position), value),
                FunctionArg::Named { name, arg, operator: _ }
                | FunctionArg::ExprNamed { name: ast::Expr::Identifier(name), arg, operator: _ } => {
                    let mut names =
                        signature.into_iter().flat_map(|signature| signature.parameter_names.iter().flatten());
                    (names.position(|own| same_name(own, &name.value)), arg)
                }
                FunctionArg::ExprNamed { name: _, arg, operator: _ } => (None, arg),
            };
            match position.and_then(|position| placed.get_mut(position)) {
                Some(place @ None) => *place = Some(plain_value(value)?),
                _ => return Err(invalid(format!("{} has no place for the argument {argument}", self.name))),
            }
        }
        Ok(placed.into_iter().flatten().collect())
    }
}

fn plain_value(argument: &FunctionArgExpr) -> Result<&ast::Expr> {
    match argument {
        FunctionArgExpr::Expr(value) => Ok(value),
        FunctionArgExpr::Wildcard | FunctionArgExpr::QualifiedWildcard(_) | FunctionArgExpr::WildcardWithOptions(_) => {
            Err(invalid("* can stand only in a select list and in count(*)"))
        }
    }
}

/// The arguments of a function that takes none by name.
pub(crate) fn plain_arguments<'a>(arguments: &'a [FunctionArg]) -> Result<Vec<&'a ast::Expr>> {
    let value = |argument: &'a FunctionArg| match argument {
        FunctionArg::Unnamed(value) => plain_value(value),
        named => Err(unsupported(format!("the named argument {named}"))),
    };
    arguments.iter().map(value).collect()
}

/// A field for each argument, as DataFusion's functions want them.
pub(super) fn fields_of(arguments: &[Expr]) -> Vec<FieldRef> {
    arguments.iter().map(|argument| Arc::new(Field::new("argument", argument.data_type().clone(), true))).collect()
}

/// The error for arguments that a function cannot take. `usage` is how its manual writes a call.
pub(super) fn wrong_arguments(name: &str, arguments: &[Expr], usage: Option<&str>) -> Fault {
    let types = Vec::from_iter(arguments.iter().map(|argument| sql_type_name(argument.data_type()))).join(", ");
    let usage = usage.and_then(|usage| usage.lines().next()).map(|usage| format!("it is written {usage}"));
    invalid(format!("there is no {name}({types})")).advise(usage)
}

impl Binder<'_> {
    pub(super) fn function(&mut self, call: &ast::Function) -> Result<Expr> {
        let written = CallSyntax::new(call)?;
        let name = written.name.as_str();
        if self.context.dialect.is_spark() {
            // A column that is called `user` or `current_date` comes before the function.
            if let ([ast::ObjectNamePart::Identifier(word)], FunctionArguments::None) = (&call.name.0[..], &call.args)
                && let Ok(column) = self.path(&[word])
            {
                return Ok(column);
            }
            if let Some(value) = self.spark_function(&written)? {
                return Ok(value);
            }
        }
        let scalar = self.functions.scalar(name, &self.context.environment.config);
        if scalar.is_some() || OWN_FUNCTIONS.contains(&name) {
            written.check_plain()?;
            return self
                .call_on(name, written.ordered_arguments(scalar.as_ref().map(|function| function.signature()))?);
        }
        let (aggregate, window) = (self.functions.aggregate(name), self.functions.window(name));
        match (aggregate, window, written.over) {
            (_, Some(function), Some(over)) => self.window_function(&function, &written, over),
            (Some(function), _, _) => self.aggregate_function(&function, &written),
            (None, Some(_), None) => {
                Err(invalid(format!("{name} is a window function")).advise(format!("write {name}(...) OVER (...)")))
            }
            // sqlparser takes a few bare words, such as `user`, for calls.
            (None, None, _) if call.args == FunctionArguments::None => {
                self.path(&Vec::from_iter(call.name.0.iter().filter_map(ast::ObjectNamePart::as_ident)))
            }
            (None, None, _) => Err(self.unknown_function(name)),
        }
    }

    pub(super) fn unknown_function(&self, name: &str) -> Fault {
        if self.context.dialect.is_spark() && tarn_spark::is_left_out(name) {
            return crate::error::unsupported(format!("Spark's function {name}"));
        }
        let sparks =
            tarn_spark::all().flat_map(tarn_spark::Function::names).filter(|_| self.context.dialect.is_spark());
        let near =
            nearest(name, sparks.map(|name| -> &str { name }).chain(self.functions.names()).chain(OWN_FUNCTIONS));
        invalid(format!("there is no function {name}")).advise(near.map(|near| format!("did you mean {near}?")))
    }

    /// DataFusion's functions know only one kind of interval.
    pub(crate) fn for_library(&self, argument: Expr) -> Expr {
        if self.context.dialect.is_spark() { super::spark::as_calendar_interval(argument) } else { argument }
    }

    /// Converts the arguments to the types that the function's signature asks for. `None` if they cannot suit it.
    pub(super) fn suit_signature(
        &mut self,
        function: &impl UDFCoercionExt,
        arguments: &[Expr],
    ) -> Result<Option<Vec<Expr>>> {
        let Ok(fields) = fields_with_udf(&fields_of(arguments), function) else { return Ok(None) };
        let convert = |(argument, field): (&Expr, FieldRef)| {
            let argument = self.convert(argument.clone(), field.data_type())?;
            // Some functions take their type from a constant, as `round` does from its number of places.
            let is_fixed = argument.is_constant() && !argument.is_trivial() && !super::depends_on_the_run(&argument);
            let value =
                (is_fixed && !argument.data_type().is_nested()).then(|| self.compute_scalar(&argument).ok()).flatten();
            Ok(value.filter(|value| value.data_type() == *argument.data_type()).map_or(argument, Expr::literal))
        };
        arguments.iter().zip(fields).map(convert).collect::<Result<_>>().map(Some)
    }
}
