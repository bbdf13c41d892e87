//! The functions that give several rows for one, such as `explode`. Each becomes a list with an item for each row.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use tarn_algebra::Expr;
use tarn_parser::ast;
use tarn_spark::{Kind, steps, types};

use super::call::wrong_arguments;
use super::lambda::numbered;
use super::step;
use crate::Binder;
use crate::error::{Result, invalid};
use crate::expr::call::CallSyntax;
use crate::expr::{CoercionReason, item_type};

/// A bound call of a generator.
pub(crate) struct Generated {
    pub(crate) list: Expr,
    /// Whether a row whose list is empty or NULL stays, with NULLs.
    pub(crate) keeps_empty: bool,
    /// The name of the only column, which has the item. Without one, each item is a struct whose fields are the
    /// columns.
    item_name: Option<&'static str>,
}

impl Binder<'_> {
    /// `None` unless the expression is a call of a generator.
    pub(crate) fn generator(&mut self, expr: &ast::Expr) -> Result<Option<Generated>> {
        let (ast::Expr::Function(call), None) = (expr, self.time_window_for(expr)) else { return Ok(None) };
        let call = CallSyntax::new(call)?;
        let generated = self.generator_called(&call.name, call.arguments)?;
        generated.iter().try_for_each(|_| call.check_plain()).map(|()| generated)
    }

    /// The column for `window(...)`, if the innermost block is grouped by just that call.
    pub(super) fn time_window_for(&self, call: &ast::Expr) -> Option<Expr> {
        self.blocks.last()?.time_window.as_ref().filter(|(own, _)| own == call).map(|(_, column)| column.clone())
    }

    pub(crate) fn generator_called(&mut self, name: &str, arguments: &[ast::FunctionArg]) -> Result<Option<Generated>> {
        let is_meant =
            |function: &&tarn_spark::Function| function.kind == Kind::Generator && self.context.dialect.is_spark();
        let Some(function) = tarn_spark::by_name(name).filter(is_meant) else { return Ok(None) };
        let arguments = Vec::from_iter(self.expanded(arguments)?.into_iter().map(|(_, value)| value));
        let item = arguments.first().and_then(|list| item_type(list.data_type()).ok());
        let is_map = |value: &Expr| types::key_and_value(value.data_type()).is_some();
        let list = match (function.name(), arguments.as_slice()) {
            ("explode", [list]) if item.is_some() => list.clone(),
            ("explode", [map]) if is_map(map) => self.spark_call("map_entries", arguments.clone())?,
            ("posexplode", [list]) if item.is_some() => numbered(list.clone(), "col")?,
            ("posexplode", [map]) if is_map(map) => self.numbered_entries(map.clone())?,
            ("inline", [list]) if matches!(item, Some(DataType::Struct(_))) => list.clone(),
            ("json_tuple", [json, names @ ..]) if !names.is_empty() => self.members(json.clone(), names)?,
            ("window", [time, lengths @ ..]) if (1..=3).contains(&lengths.len()) => self.time_windows(time, lengths)?,
            ("stack", [rows, values @ ..]) if !values.is_empty() => self.stack(rows, values)?,
            _ => return Err(wrong_arguments(function, name, &arguments)),
        };
        let item_name = match function.name() {
            "explode" if item.is_some() => Some("col"),
            "window" => Some("window"),
            _ => None,
        };
        Ok(Some(Generated { list, keeps_empty: name.ends_with("_outer"), item_name }))
    }

    /// The name and value of each column, given the list's item.
    pub(crate) fn generated_columns(&self, generated: &Generated, item: Expr) -> Result<Vec<(String, Expr)>> {
        match generated.item_name {
            Some(name) => Ok(vec![(name.to_owned(), item.with_one_nan())]),
            None => self.all_fields(&item),
        }
    }

    fn numbered_entries(&mut self, map: Expr) -> Result<Expr> {
        let entries = self.spark_call("map_entries", vec![map])?;
        self.for_each(numbered(entries, "entry")?, |binder, pair| {
            let (position, entry) = (binder.dotted_field(pair.clone(), "pos")?, binder.dotted_field(pair, "entry")?);
            let fields = [("pos".to_owned(), position)].into_iter().chain(binder.all_fields(&entry)?);
            binder.struct_of(fields.map(|(name, value)| (Some(name), value)).collect())
        })
    }

    fn members(&mut self, json: Expr, names: &[Expr]) -> Result<Expr> {
        let json = self.convert(json, &DataType::Utf8)?;
        self.once(vec![json], |binder, json| {
            let member = |(position, name): (usize, &Expr)| {
                let arguments = vec![json[0].clone(), binder.convert(name.clone(), &DataType::Utf8)?];
                Ok((Some(format!("c{position}")), step(&steps::MEMBER, arguments, DataType::Utf8)))
            };
            let row = names.iter().enumerate().map(member).collect::<Result<_>>()?;
            binder.list_of_rows(vec![row])
        })
    }

    fn time_windows(&mut self, time: &Expr, lengths: &[Expr]) -> Result<Expr> {
        let kind = if *time.data_type() == types::WALL_CLOCK { types::WALL_CLOCK } else { self.instant_type() };
        let mut arguments = vec![self.convert(time.clone(), &kind)?];
        for length in lengths {
            arguments.push(self.convert(length.clone(), &types::CALENDAR)?);
        }
        Ok(step(
            &steps::TIME_WINDOWS,
            arguments,
            types::list(types::structure([("start", kind.clone()), ("end", kind)])),
        ))
    }

    /// `stack(2, a, b, c)` has the rows `(a, b)` and `(c, NULL)`.
    fn stack(&mut self, rows: &Expr, values: &[Expr]) -> Result<Expr> {
        let rows = (rows.is_constant() && rows.data_type().is_integer())
            .then(|| self.compute_scalar(&rows.clone().cast(&DataType::Int32)));
        let Some(ScalarValue::Int32(Some(count @ 1..))) = rows.transpose()? else {
            return Err(invalid("stack takes a constant number of rows above zero"));
        };
        let count = count.unsigned_abs() as usize;
        self.context.environment.count_copies(count)?;
        let (width, mut rows) = (values.len().div_ceil(count), vec![Vec::new(); count]);
        for column in 0..width {
            let cells = (0..count)
                .map(|row| values.get(row * width + column).cloned().unwrap_or(Expr::literal(ScalarValue::Null)));
            let cells = self.unify(cells.collect(), CoercionReason::Listed, "the values in a column of stack")?;
            rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push((Some(format!("col{column}")), cell)));
        }
        self.list_of_rows(rows)
    }

    /// A list of structs, whose fields must have the same names and types in each row.
    pub(crate) fn list_of_rows(&mut self, rows: Vec<Vec<(Option<String>, Expr)>>) -> Result<Expr> {
        let structs = rows.into_iter().map(|row| self.struct_of(row)).collect::<Result<_>>()?;
        self.spark_call("array", structs)
    }
}
