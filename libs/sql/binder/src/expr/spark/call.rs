//! Calls of Spark's scalar functions. A name that Spark does not have is looked up among DataFusion's.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use tarn_algebra::{Expr, Op, sql_type_name};
use tarn_functions::sizes;
use tarn_parquet::has_nanoseconds;
use tarn_parser::ast::{self, FunctionArg, FunctionArgExpr};
use tarn_spark::{Argument, Function, Kind, OnFailure, Resolved, types};

use super::access::{NamedValue, own_name};
use crate::Binder;
use crate::error::{Fault, Result, invalid, unsupported};
use crate::expr::call::CallSyntax;
use crate::expr::{CoercionReason, depends_on_the_run, plain_arguments};

/// The functions that compute an argument only for the rows that need it.
const CHOOSING: [&str; 5] = ["coalesce", "decode", "if", "nanvl", "nvl2"];
/// A constant of more nodes than this is not computed in order to find the type of a call.
const MAX_CONSTANT_NODES: usize = 16;
/// The fields that DataFusion's `date_part` has, and Spark's lacks.
const OTHER_FIELDS: [&str; 7] =
    ["epoch", "isodow", "isoyear", "microsecond", "millisecond", "nanosecond", "milliseconds"];

pub(super) fn wrong_arguments(function: &Function, name: &str, arguments: &[Expr]) -> Fault {
    let given = Vec::from_iter(arguments.iter().map(|argument| sql_type_name(argument.data_type()))).join(", ");
    invalid(format!("there is no {name}({given})")).advise(format!("it is written {}", function.usages().join(" or ")))
}

impl Binder<'_> {
    /// `None` if Spark has no function of that name.
    pub(in crate::expr) fn spark_function(&mut self, call: &CallSyntax) -> Result<Option<Expr>> {
        let name = call.name.as_str();
        let Some(function) = tarn_spark::by_name(name) else { return Ok(None) };
        match function.kind {
            Kind::Aggregate => return self.spark_aggregate(function, call),
            Kind::Window => return self.spark_window_function(call),
            Kind::Generator => {
                let advice = "make it a whole item of the select list, or use LATERAL VIEW".to_owned();
                return Err(invalid(format!("{name} gives several rows, so it cannot stand here")).advise(advice));
            }
            Kind::Scalar => call.check_plain()?,
        }
        if let Ok(written) = plain_arguments(call.arguments)
            && let Some(value) = self.call_with_syntax(function.name(), &written)?
        {
            return Ok(Some(value));
        }
        let arguments = match CHOOSING.contains(&function.name()) {
            true => self.guarded(|binder| binder.expanded(call.arguments))?,
            false => self.expanded(call.arguments)?,
        };
        let (names, values): (Vec<_>, Vec<_>) = arguments.iter().cloned().unzip();
        Ok(Some(match function.name() {
            "struct" => self.struct_of(arguments)?,
            "arrays_zip" => with_field_names(&self.spark_call(name, values)?, names),
            _ => self.spark_call(name, values)?,
        }))
    }

    /// The functions that take a lambda, or a unit without quotes.
    fn call_with_syntax(&mut self, name: &str, arguments: &[&ast::Expr]) -> Result<Option<Expr>> {
        let (with_unit, unit, rest) = match (name, arguments) {
            ("date_add" | "timestampadd", [ast::Expr::Identifier(unit), rest @ ..]) if rest.len() == 2 => {
                ("timestampadd", unit, rest)
            }
            ("datediff" | "timestampdiff", [ast::Expr::Identifier(unit), rest @ ..]) if rest.len() == 2 => {
                ("timestampdiff", unit, rest)
            }
            _ => return self.call_with_lambda(name, arguments),
        };
        let arguments = [vec![Expr::literal(unit.value.as_str())], self.exprs(rest.iter().copied())?].concat();
        self.spark_call(with_unit, arguments).map(Some)
    }

    /// Binds arguments, among which `*` stands for all columns.
    pub(super) fn expanded(&mut self, arguments: &[FunctionArg]) -> Result<Vec<NamedValue>> {
        let mut values = Vec::new();
        for argument in arguments {
            let items = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => self.all_columns()?,
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(name)) => self.all_of(name)?,
                _ => {
                    for value in plain_arguments(std::slice::from_ref(argument))? {
                        values.push((own_name(value), self.expr(value)?));
                    }
                    continue;
                }
            };
            self.context.environment.count_copies(items.len())?;
            values.extend(items.into_iter().map(|item| (Some(item.name), item.value)));
        }
        Ok(values)
    }

    pub(super) fn spark_call_on<'e>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Expr> {
        self.exprs(arguments).and_then(|arguments| self.spark_call(name, arguments))
    }

    /// Calls one of Spark's scalar functions by a name in lower case.
    pub(crate) fn spark_call(&mut self, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        let function = tarn_spark::by_name(name).ok_or_else(|| self.unknown_function(name))?;
        if let Some(value) = self.composed_call(function.name(), name, &arguments)? {
            return Ok(value);
        }
        if let Some(value) = self.datafusion_form(function.name(), &arguments)? {
            return Ok(value);
        }
        let resolved = if function.runs_by_itself() { self.resolve(function, &arguments)? } else { None };
        let Resolved { arguments: wanted, result } =
            resolved.ok_or_else(|| wrong_arguments(function, name, &arguments))?;
        if has_nanoseconds(&result) {
            return Err(unsupported(format!("{name} on nanoseconds")).advise("cast them to TIMESTAMP".to_owned()));
        }
        let convert = |(argument, wanted): (Expr, DataType)| match types::usual(argument.data_type()) == wanted {
            true => Ok(argument),
            false => self.convert(argument, &wanted),
        };
        let arguments = arguments.into_iter().zip(wanted).map(convert).collect::<Result<Vec<_>>>()?;
        match self.faster_call(function.name(), &arguments)? {
            Some(value) => Ok(value.cast(&result)),
            None => Ok(Expr::new(Op::Call(function.runnable(OnFailure::Error)), arguments, result)),
        }
    }

    pub(super) fn resolve(&mut self, function: &Function, arguments: &[Expr]) -> Result<Option<Resolved>> {
        let known = Vec::from_iter(arguments.iter().map(|value| {
            let is_small = value.is_constant() && value.size() <= MAX_CONSTANT_NODES && !depends_on_the_run(value);
            let constant = (function.has_type_rule() && is_small).then(|| self.compute_scalar(value).ok());
            Argument { kind: value.data_type().clone(), constant: constant.flatten() }
        }));
        // After `AT TIME ZONE`, a time has a zone of its own.
        let own_zone =
            |value: &Expr| if let DataType::Timestamp(_, zone) = value.data_type() { zone.clone() } else { None };
        let zone = arguments.iter().find_map(own_zone);
        Ok(function.resolve(&known, zone.as_deref().unwrap_or(self.context.environment.zone.name()))?)
    }

    /// The forms that DataFusion gives a function of Spark's, and that Spark refuses.
    fn datafusion_form(&mut self, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
        let is_meant = match (name, arguments) {
            ("trunc", [number, ..]) => number.data_type().is_numeric(),
            ("date_part", [field, _]) => {
                field.as_text().is_some_and(|field| OTHER_FIELDS.contains(&field.to_lowercase().as_str()))
            }
            _ => false,
        };
        is_meant.then(|| self.call(name, arguments.to_vec())).transpose()
    }

    /// A kernel that takes a whole batch at once, if one gives just what Spark does for arguments of these types.
    fn faster_call(&mut self, name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
        let all_are =
            |test: fn(&DataType) -> bool| !arguments.is_empty() && arguments.iter().all(|own| test(own.data_type()));
        let is_at_least = |least: i32, count: &Expr| matches!(count.as_literal(), Some(ScalarValue::Int32(Some(own))) if *own >= least);
        let is_text = |kind: &DataType| *kind == DataType::Utf8;
        let is_day = |value: &Expr| *value.data_type() == DataType::Date32;
        let (library_name, arguments) = match (name, arguments) {
            ("concat", [_, _]) if all_are(is_text) => {
                let joined = Expr::new(Op::Binary(Operator::StringConcat), arguments.to_vec(), DataType::Utf8);
                return Ok(Some(Expr::kernel(sizes::CHECKED, vec![joined], DataType::Utf8)));
            }
            ("array", _) if all_are(|kind| !kind.is_nested() && !kind.is_null()) => {
                ("make_array", self.unify(arguments.to_vec(), CoercionReason::Listed, "the items of an array")?)
            }
            // The second argument is computed only for NaN.
            ("nanvl", [value, other]) => {
                let unless_nan = |binder: &mut Self, value: &[Expr]| {
                    Ok(Expr::case([(binder.call("isnan", value.to_vec())?, other.clone())], value[0].clone()))
                };
                return self.once(vec![value.clone()], unless_nan).map(Some);
            }
            ("abs", _) if all_are(DataType::is_numeric) => (name, arguments.to_vec()),
            ("lower" | "upper" | "contains", _) if all_are(is_text) => (name, arguments.to_vec()),
            ("length", _) if all_are(is_text) => ("character_length", arguments.to_vec()),
            ("startswith", _) if all_are(is_text) => ("starts_with", arguments.to_vec()),
            ("substring", [text, start, length @ ..])
                if is_text(text.data_type())
                    && is_at_least(1, start)
                    && length.iter().all(|own| is_at_least(0, own)) =>
            {
                ("substr", arguments.to_vec())
            }
            ("year" | "quarter" | "month" | "day", [date]) if is_day(date) => {
                ("date_part", vec![Expr::literal(name), date.clone()])
            }
            ("date_part", [field, time])
                if matches!(time.data_type(), DataType::Date32 | DataType::Timestamp(..))
                    && field.as_text().is_some_and(|own| {
                        ["year", "quarter", "month", "day"].contains(&own.to_lowercase().as_str())
                    }) =>
            {
                (name, vec![field.clone(), self.convert(time.clone(), &DataType::Date32)?])
            }
            // A scan can skip files by a cast to a date.
            ("to_date", [time]) if matches!(time.data_type(), DataType::Timestamp(..)) => {
                return self.convert(time.clone(), &DataType::Date32).map(Some);
            }
            ("size", [list]) if matches!(list.data_type(), DataType::List(_)) => ("array_length", arguments.to_vec()),
            _ => return Ok(None),
        };
        self.call(library_name, arguments).map(Some)
    }
}

/// `arrays_zip` names a field after its column, or else after its position.
fn with_field_names(zipped: &Expr, names: Vec<Option<String>>) -> Expr {
    let Ok(DataType::Struct(fields)) = crate::expr::item_type(zipped.data_type()) else { return zipped.clone() };
    let fields = fields
        .iter()
        .zip(names)
        .map(|(field, name)| (name.unwrap_or_else(|| field.name().clone()), field.data_type().clone()));
    Expr::new(zipped.op().clone(), zipped.operands().to_vec(), types::list(types::structure(fields)))
}
