//! The scalar functions that the binder builds from operators and from other functions.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use tarn_algebra::{Expr, Op};
use tarn_parser::ast::UnaryOperator;
use tarn_spark::{OnFailure, Sequence, steps, types};

use super::{Arithmetic, step};
use crate::Binder;
use crate::error::{Result, invalid, one_of};
use crate::expr::CoercionReason;

impl Binder<'_> {
    /// `None` if the function is none of these, or has no form with so many arguments. `written` is the name that the
    /// statement has, which may be another name of `function`.
    pub(super) fn composed_call(&mut self, function: &str, written: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
        if let (Some((operator, on_failure)), [left, right]) = (operator_called(function), arguments) {
            return self.spark_arithmetic(left.clone(), operator, right.clone(), on_failure).map(Some);
        }
        if let Some(value) = self.conditional_call(function, arguments)? {
            return Ok(Some(value));
        }
        if let Some(value) = self.context_call(function, arguments)? {
            return Ok(Some(value));
        }
        Ok(Some(match (function, arguments) {
            // All the functions that are named after a type share the entry `boolean`.
            ("boolean", [value]) => {
                let target = self.spark_type(&tarn_parser::parse_type(written)?)?;
                self.spark_cast(value.clone(), &target, OnFailure::Error)?
            }
            ("window_time", [window]) => {
                let (end, tick) =
                    (self.dotted_field(window.clone(), "end")?, ScalarValue::DurationMicrosecond(Some(1)));
                self.spark_arithmetic(end, Arithmetic::Subtract, Expr::literal(tick), OnFailure::Error)?
            }
            ("input_file_name", []) => match self.block()?.scope.find(&[], "_file")[..] {
                [only] => (&only.column).into(),
                _ => {
                    return Err(invalid("input_file_name needs a query that reads just one table directly")
                        .advise("write t._file".to_owned()));
                }
            },
            ("typeof", [value]) => Expr::literal(types::type_name(value.data_type())),
            ("negative", [value]) => self.spark_unary(UnaryOperator::Minus, value.clone())?,
            ("positive", [value]) => self.spark_unary(UnaryOperator::Plus, value.clone())?,
            ("like" | "ilike", [value, pattern]) => {
                let (value, pattern) = (self.like_operand(value.clone())?, self.like_operand(pattern.clone())?);
                self.is_like(value, pattern, None, function == "ilike")?
            }
            ("greatest" | "least", [_, _, ..]) => self.extreme(function, arguments)?,
            ("map", _) if let (pairs, []) = arguments.as_chunks() => {
                let (keys, values) = pairs.iter().cloned().map(|[key, value]| (key, value)).unzip();
                let lists = vec![self.spark_call("array", keys)?, self.spark_call("array", values)?];
                self.spark_call("map_from_arrays", lists)?
            }
            ("named_struct", _) if let (pairs, []) = arguments.as_chunks() => {
                let field = |[name, value]: &[Expr; 2]| {
                    Ok((Some(self.constant_text(name, "the name of a field")?), value.clone()))
                };
                let fields = pairs.iter().map(field).collect::<Result<_>>()?;
                self.struct_of(fields)?
            }
            ("from_json" | "from_csv", [_, schema, ..]) => return self.parsing_call(function, schema, arguments),
            _ => return Ok(None),
        }))
    }

    fn conditional_call(&mut self, function: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
        let zero = || Expr::literal(0i32);
        Ok(Some(match (function, arguments) {
            ("coalesce", [_, ..]) => self.coalesce(arguments.to_vec())?,
            ("if", [test, results @ ..]) if results.len() == 2 => {
                let test = self.truth_value(test)?;
                self.choose(vec![test], results.to_vec())?
            }
            ("nvl2", [test, results @ ..]) if results.len() == 2 => {
                self.choose(vec![test.clone().is_not_null()], results.to_vec())?
            }
            ("nullif", [value, other]) => self.once(vec![value.clone()], |binder, value| {
                let is_equal = binder.comparison(value[0].clone(), Operator::Eq, other.clone())?;
                Ok(Expr::case([(is_equal, Expr::null(value[0].data_type())?)], value[0].clone()))
            })?,
            ("nullifzero", [value]) => self.spark_call("nullif", vec![value.clone(), zero()])?,
            ("zeroifnull", [value]) => self.coalesce(vec![value.clone(), zero()])?,
            ("decode", [value, branches @ ..]) if branches.len() >= 2 => {
                self.once(vec![value.clone()], |binder, value| {
                    let (pairs, otherwise) = branches.as_chunks();
                    let is_sought = |[sought, _]: &[Expr; 2]| {
                        binder.comparison(value[0].clone(), Operator::IsNotDistinctFrom, sought.clone())
                    };
                    let tests = pairs.iter().map(is_sought).collect::<Result<_>>()?;
                    let otherwise = otherwise.first().cloned().unwrap_or(Expr::literal(ScalarValue::Null));
                    binder.choose(tests, pairs.iter().map(|[_, result]| result.clone()).chain([otherwise]).collect())
                })?
            }
            ("equal_null", [left, right]) => {
                self.comparison(left.clone(), Operator::IsNotDistinctFrom, right.clone())?
            }
            ("isnull", [value]) => value.clone().is_null(),
            ("isnotnull", [value]) => value.clone().is_not_null(),
            ("raise_error", [message]) => {
                step(&steps::RAISE, vec![self.convert(message.clone(), &DataType::Utf8)?], DataType::Null)
            }
            ("assert_true", [test, message @ ..]) if message.len() <= 1 => {
                let message =
                    message.first().cloned().unwrap_or_else(|| Expr::literal(format!("'{test}' is not true")));
                let (test, failure) = (self.truth_value(test)?, self.spark_call("raise_error", vec![message])?);
                // DataFusion's `CASE` needs a type.
                let checked = Expr::case(
                    [(test, Expr::unknown())],
                    Expr::new(failure.op().clone(), failure.operands().to_vec(), DataType::Boolean),
                );
                step(&steps::NOTHING, vec![checked], DataType::Null)
            }
            _ => return Ok(None),
        }))
    }

    /// The functions that take their value from the connection, the clock or chance.
    fn context_call(&mut self, function: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
        let environment = self.context.environment;
        let name = match (function, arguments) {
            ("current_catalog", []) => &environment.names.catalog,
            ("current_schema", []) => &environment.names.namespace,
            ("current_user", []) => &environment.names.user,
            ("current_timezone", []) => return Ok(Some(Expr::literal(environment.zone.name()))),
            ("current_timestamp", []) => return Ok(Some(self.call("now", Vec::new())?.cast(&self.instant_type()))),
            ("current_date" | "localtimestamp" | "unix_timestamp", []) => {
                let now = self.spark_call("now", Vec::new())?;
                return Ok(Some(match function {
                    "current_date" => self.convert(now, &DataType::Date32)?,
                    "localtimestamp" => self.convert(now, &types::WALL_CLOCK)?,
                    _ => self.spark_call(function, vec![now])?,
                }));
            }
            ("version", []) => return Ok(Some(Expr::literal(concat!("Tarn ", env!("CARGO_PKG_VERSION"))))),
            ("uuid", []) => return self.call("uuid", Vec::new()).map(Some),
            ("rand", []) => return self.call("random", Vec::new()).map(Some),
            ("monotonically_increasing_id", []) => return Ok(Some(self.sequence(Sequence::Ids))),
            ("rand" | "randn", [] | [_]) => {
                let seed = arguments.first().map(|seed| self.seed(seed)).transpose()?;
                return Ok(Some(self.sequence(if function == "rand" {
                    Sequence::Uniform(seed)
                } else {
                    Sequence::Normal(seed)
                })));
            }
            _ => return Ok(None),
        };
        self.bind_anew_each_time();
        Ok(Some(Expr::literal(name.as_str())))
    }

    fn sequence(&mut self, sequence: Sequence) -> Expr {
        self.bind_anew_each_time();
        Expr::new(Op::Call(sequence.start()), Vec::new(), sequence.data_type())
    }

    fn seed(&mut self, seed: &Expr) -> Result<i64> {
        if !seed.is_constant() || !(seed.data_type().is_integer() || seed.data_type().is_null()) {
            return Err(invalid("a seed must be a constant whole number"));
        }
        let seed = self.convert(seed.clone(), &DataType::Int64)?;
        Ok(self.compute_scalar(&seed)?.try_into().unwrap_or(0))
    }

    pub(super) fn truth_value(&mut self, test: &Expr) -> Result<Expr> {
        match test.data_type() {
            DataType::Boolean | DataType::Null | DataType::Utf8 => self.convert(test.clone(), &DataType::Boolean),
            other => Err(invalid(format!("a condition must be a BOOLEAN, and this is {}", one_of(other)))),
        }
    }

    /// `what` starts the sentence that asks for a constant.
    fn constant_text(&mut self, value: &Expr, what: &str) -> Result<String> {
        let text =
            (value.is_constant() && value.data_type().is_string()).then(|| self.compute_scalar(value)).transpose()?;
        let text = text.and_then(|text| text.try_as_str().flatten().map(str::to_owned));
        text.ok_or_else(|| invalid(format!("{what} must be a constant text")))
    }

    /// `greatest` and `least`
    fn extreme(&mut self, function: &str, arguments: &[Expr]) -> Result<Expr> {
        let values =
            self.unify(arguments.to_vec(), CoercionReason::Compared, &format!("the arguments of {function}"))?;
        if !values[0].data_type().is_nested() && !values[0].data_type().is_null() {
            return self.call(function, values);
        }
        let values = self.spark_call("array", values)?;
        self.spark_call(if function == "least" { "array_min" } else { "array_max" }, vec![values])
    }

    /// `from_json` and `from_csv`, whose second argument names the type of their result.
    fn parsing_call(&mut self, name: &str, schema: &Expr, arguments: &[Expr]) -> Result<Option<Expr>> {
        let schema = self.constant_text(schema, &format!("the schema of {name}"))?;
        let parsed = tarn_parser::parse_type(&schema)
            .map_err(|_| invalid(format!("'{schema}' is no schema such as 'a INT, b STRING'")))?;
        let result = self.spark_type(&parsed)?;
        let is_possible = if name == "from_csv" { matches!(result, DataType::Struct(_)) } else { result.is_nested() };
        let Some(function) = tarn_spark::by_name(name).filter(|_| is_possible) else {
            return Err(invalid(format!("{name} cannot give {}", one_of(&result))));
        };
        let Some(resolved) = self.resolve(function, arguments)? else { return Ok(None) };
        let arguments =
            arguments.iter().zip(&resolved.arguments).map(|(own, wanted)| self.convert(own.clone(), wanted));
        Ok(Some(step(function, arguments.collect::<Result<_>>()?, result)))
    }
}

fn operator_called(name: &str) -> Option<(Arithmetic, OnFailure)> {
    Some(match name {
        "div" => (Arithmetic::Quotient, OnFailure::Error),
        "mod" => (Arithmetic::Remainder, OnFailure::Error),
        "pmod" => (Arithmetic::PositiveRemainder, OnFailure::Error),
        "try_add" => (Arithmetic::Add, OnFailure::Null),
        "try_divide" => (Arithmetic::Divide, OnFailure::Null),
        "try_mod" => (Arithmetic::Remainder, OnFailure::Null),
        "try_multiply" => (Arithmetic::Multiply, OnFailure::Null),
        "try_subtract" => (Arithmetic::Subtract, OnFailure::Null),
        _ => return None,
    })
}
