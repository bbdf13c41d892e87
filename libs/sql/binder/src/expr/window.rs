//! Binds windows, their frames, and the functions that only a window can have.

use std::sync::Arc;

use arrow::datatypes::{DataType, IntervalUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::function::WindowUDFFieldArgs;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits, WindowUDF};
use tarn_algebra::{Column, Expr};
use tarn_parser::ast::{self, NamedWindowExpr, NullTreatment, WindowSpec, WindowType};

use super::CoercionReason;
use super::call::{CallSyntax, fields_of, wrong_arguments};
use super::scalar::as_sql_value;
use crate::Binder;
use crate::block::{Call, EnclosingFunction, OrderKey, Pending, Window};
use crate::error::{Result, invalid, one_of, position_of, refuse};
use crate::names::written;

/// The largest offset in a frame. No table has more rows, and DataFusion can add this to a position without overflow.
const MAX_OFFSET: usize = 1 << 60;

impl Binder<'_> {
    /// Notes the definitions of a `WINDOW` clause. Each may build on one before it.
    pub(crate) fn define_windows(&mut self, definitions: &[ast::NamedWindowDefinition]) -> Result<()> {
        for ast::NamedWindowDefinition(name, definition) in definitions {
            self.count_step()?;
            let spec = match definition {
                NamedWindowExpr::NamedWindow(other) => self.named_window(other)?,
                NamedWindowExpr::WindowSpec(spec) => self.completed(spec)?,
            };
            if self.block()?.named_windows.insert(name.value.to_lowercase(), spec).is_some() {
                return Err(invalid(format!("WINDOW names two windows {}", written(&name.value)))
                    .at_position(position_of(name)));
            }
        }
        Ok(())
    }

    fn named_window(&mut self, name: &ast::Ident) -> Result<WindowSpec> {
        let spec = self.block()?.named_windows.get(&name.value.to_lowercase()).cloned();
        spec.ok_or_else(|| {
            invalid(format!("there is no window {}", written(&name.value))).at_position(position_of(name))
        })
    }

    /// The window, with the clauses of the one that it builds on.
    fn completed(&mut self, spec: &WindowSpec) -> Result<WindowSpec> {
        let WindowSpec { window_name: Some(name), partition_by, order_by, window_frame } = spec else {
            return Ok(spec.clone());
        };
        let base = self.named_window(name)?;
        let changed = match () {
            _ if !partition_by.is_empty() => "PARTITION BY",
            _ if !order_by.is_empty() && !base.order_by.is_empty() => "ORDER BY",
            _ if (!order_by.is_empty() || window_frame.is_some()) && base.window_frame.is_some() => "frame",
            _ => {
                let (order_by, window_frame) =
                    ([base.order_by, order_by.clone()].concat(), base.window_frame.or(window_frame.clone()));
                return Ok(WindowSpec { window_name: None, partition_by: base.partition_by, order_by, window_frame });
            }
        };
        Err(invalid(format!("a window that builds on {} cannot change its {changed}", written(&name.value)))
            .at_position(position_of(name)))
    }

    /// Binds what follows `OVER`.
    pub(super) fn window(&mut self, over: &WindowType) -> Result<Window> {
        let WindowSpec { window_name: _, partition_by, order_by, window_frame } = match over {
            WindowType::NamedWindow(name) => self.named_window(name)?,
            WindowType::WindowSpec(spec) => self.completed(spec)?,
        };
        let (partition, mut order) = (self.exprs(&partition_by)?, self.order_keys(&order_by, Self::expr)?);
        if matches!(over, WindowType::NamedWindow(_) | WindowType::WindowSpec(WindowSpec { window_name: Some(_), .. }))
        {
            self.context
                .environment
                .count_copies(partition.iter().chain(order.iter().map(|key| &key.value)).map(Expr::size).sum())?;
        }
        let frame = match &window_frame {
            Some(frame) => self.frame(frame, &mut order)?,
            None => WindowFrame::new((!order.is_empty()).then_some(false)),
        };
        Ok(Window { partition, order, frame })
    }

    /// Binds a window frame. The sort key of a `RANGE` frame may be widened, so that an offset can be added to it.
    fn frame(
        &mut self,
        ast::WindowFrame { units, start_bound, end_bound }: &ast::WindowFrame,
        order: &mut [OrderKey],
    ) -> Result<WindowFrame> {
        use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
        let bounds = [start_bound, end_bound.as_ref().unwrap_or(&CurrentRow)];
        if let [Following(None), _]
        | [_, Preceding(None)]
        | [Following(_), Preceding(_) | CurrentRow]
        | [CurrentRow, Preceding(_)] = bounds
        {
            return Err(invalid("the frame of a window starts after it ends"));
        }
        let written = bounds.map(|bound| match bound {
            Preceding(offset) | Following(offset) => offset.as_deref(),
            CurrentRow => None,
        });
        let (units, offsets) = match units {
            ast::WindowFrameUnits::Rows => (WindowFrameUnits::Rows, self.row_offsets(written)?),
            ast::WindowFrameUnits::Groups if order.is_empty() => {
                return Err(invalid("a frame of GROUPS needs an ORDER BY"));
            }
            ast::WindowFrameUnits::Groups => (WindowFrameUnits::Groups, self.row_offsets(written)?),
            // Without an order, all rows tie.
            ast::WindowFrameUnits::Range if order.is_empty() && written == [None; 2] => {
                return Ok(WindowFrame::new(None));
            }
            ast::WindowFrameUnits::Range => (WindowFrameUnits::Range, self.range_offsets(written, order)?),
        };
        let [start, end] =
            [0, 1].map(|side| match (bounds[side], offsets[side].clone().unwrap_or(ScalarValue::UInt64(None))) {
                (Preceding(_), offset) => WindowFrameBound::Preceding(offset),
                (Following(_), offset) => WindowFrameBound::Following(offset),
                (CurrentRow, _) => WindowFrameBound::CurrentRow,
            });
        Ok(WindowFrame::new_bounds(units, start, end))
    }

    fn row_offsets(&mut self, written: [Option<&ast::Expr>; 2]) -> Result<[Option<ScalarValue>; 2]> {
        let [start, end] = written.map(|offset| -> Result<_> {
            let rows = self.row_count(offset, "in a frame")?.or(offset.map(|_| 0));
            Ok(rows.map(|rows| ScalarValue::UInt64(Some(rows.min(MAX_OFFSET) as u64))))
        });
        Ok([start?, end?])
    }

    fn range_offsets(
        &mut self,
        written: [Option<&ast::Expr>; 2],
        order: &mut [OrderKey],
    ) -> Result<[Option<ScalarValue>; 2]> {
        if written == [None; 2] {
            return Ok([None, None]);
        }
        let [key] = order else {
            return Err(invalid("a frame of RANGE with an offset needs exactly one key in ORDER BY"));
        };
        let offsets = written
            .into_iter()
            .flatten()
            .map(|offset| match offset {
                // sqlparser takes any text before `PRECEDING` for an interval.
                ast::Expr::Interval(ast::Interval { value, leading_field: None, .. }) => {
                    self.constant_expr(value, "in a frame")
                }
                other => self.constant_expr(other, "in a frame"),
            })
            .collect::<Result<Vec<_>>>()?;
        // In Spark, a number beside a date counts days.
        let counts_days =
            *key.value.data_type() == DataType::Date32 && offsets.iter().all(|own| own.data_type().is_integer());
        if self.context.dialect.is_spark() && (counts_days || key.value.data_type().is_integer()) {
            // An offset must not overflow a small key.
            key.value = key.value.clone().cast(&DataType::Int64);
        }
        let offsets = match key.value.data_type() {
            number if number.is_numeric() => {
                let mut as_number = |offset: Expr| {
                    if offset.data_type().is_string() || (self.context.dialect.is_spark() && number.is_floating()) {
                        self.convert(offset, number)
                    } else {
                        Ok(offset)
                    }
                };
                let offsets = offsets.into_iter().map(&mut as_number).collect::<Result<_>>()?;
                let mut values = self.unify(
                    [vec![key.value.clone()], offsets].concat(),
                    CoercionReason::Compared,
                    "the key and the offsets of RANGE",
                )?;
                key.value = values.remove(0);
                values
            }
            // In an old view a number is read as the text of an interval, and so counts months.
            DataType::Date32 | DataType::Timestamp(..)
                if self.is_old_view || offsets.iter().all(|offset| !offset.data_type().is_numeric()) =>
            {
                let span = DataType::Interval(IntervalUnit::MonthDayNano);
                let as_text =
                    |offset: Expr| if offset.data_type().is_numeric() { offset.cast(&DataType::Utf8) } else { offset };
                offsets.into_iter().map(|offset| self.convert(as_text(offset), &span)).collect::<Result<_>>()?
            }
            other => {
                let problem = format!("a frame of RANGE cannot have this offset for a key that is {}", one_of(other));
                return Err(invalid(problem)
                    .advise("a number takes a number, and a date or timestamp takes an interval".to_owned()));
            }
        };
        let mut values = Vec::new();
        for offset in offsets {
            let value = self.compute_scalar(&offset)?;
            if value.is_null() || value < ScalarValue::new_zero(&value.data_type())? {
                return Err(invalid("the offset of a frame cannot be NULL or negative"));
            }
            values.push(value);
        }
        let mut values = values.into_iter();
        Ok(written.map(|offset| offset.and_then(|_| values.next())))
    }

    pub(super) fn window_function(
        &mut self,
        function: &Arc<WindowUDF>,
        call: &CallSyntax,
        over: &WindowType,
    ) -> Result<Expr> {
        let CallSyntax { name, arguments: _, is_distinct, nulls, filter, order, within_group, over: _ } = call;
        if *is_distinct || filter.is_some() || !order.is_empty() || !within_group.is_empty() {
            return Err(invalid(format!("{name} with OVER takes no DISTINCT, FILTER or ORDER BY of its own")));
        }
        let (mut arguments, window) = self.inside(EnclosingFunction::Window, |binder| {
            Ok((binder.exprs(call.ordered_arguments(Some(function.signature()))?)?, binder.window(over)?))
        })?;
        let mut ignores_nulls = *nulls == Some(NullTreatment::IgnoreNulls);
        // The last argument of `ntile`, and the second of the others, counts rows.
        if let Some(count) = arguments.get_mut(usize::from(name != "ntile")) {
            if !count.is_constant() || !(count.data_type().is_integer() || count.data_type().is_null()) {
                return Err(invalid(format!("{name} takes a constant whole number of rows")));
            }
            let whole = self.convert(count.clone(), &DataType::Int64)?;
            *count = Expr::literal(self.compute_scalar(&whole)?);
            // An offset of 0 means the row itself.
            ignores_nulls &= *count != Expr::literal(0i64);
        }
        match (name.as_str(), arguments.as_slice()) {
            ("lag" | "lead", [value, offset, default]) => {
                let [value, default] = self.with_default([value.clone(), default.clone()])?;
                if default.as_literal().is_some() {
                    return self.add_window_call(function, vec![value, offset.clone(), default], ignores_nulls, window);
                }
                // DataFusion takes only a literal as the default. For any other default, a second call shows whether
                // the row at the offset exists.
                refuse([(ignores_nulls && value.is_volatile(), "IGNORE NULLS on a volatile value")])?;
                let probe = if ignores_nulls { value.clone() } else { Expr::literal(true) };
                let has_row = self
                    .add_window_call(function, vec![probe, offset.clone()], ignores_nulls, window.clone())?
                    .is_not_null();
                Ok(Expr::case(
                    [(has_row, self.add_window_call(function, vec![value, offset.clone()], ignores_nulls, window)?)],
                    default,
                ))
            }
            _ => self.add_window_call(function, arguments, ignores_nulls, window),
        }
    }

    /// The value and the default of `lag` or `lead`. A constant default takes the value's type if it loses nothing by
    /// that.
    fn with_default(&mut self, [value, default]: [Expr; 2]) -> Result<[Expr; 2]> {
        self.expect_type(&default, value.data_type());
        // In Spark the default always takes the value's type.
        let default = match self.context.dialect.is_spark() && !value.data_type().is_null() {
            true => self.convert(default, value.data_type())?,
            false => default,
        };
        if default.is_constant() && !super::depends_on_the_run(&default) && !value.data_type().is_null() {
            let given = self.compute_scalar(&default)?;
            // In an old view, the result keeps the value's type in any case.
            let may_lose = self.is_old_view;
            let is_kept = |converted: &ScalarValue| {
                may_lose
                    || given.is_null()
                    || !given.data_type().is_numeric()
                    || converted.cast_to(&given.data_type()).is_ok_and(|back| back == given)
            };
            let converted = self
                .guarded(|binder| binder.convert(default.clone(), value.data_type()))
                .and_then(|converted| self.compute_scalar(&converted));
            if let Some(converted) = converted.ok().filter(is_kept) {
                return Ok([value, Expr::literal(converted)]);
            }
        }
        self.unify_pair([value, default], CoercionReason::Chosen, "the value and its default")
    }

    pub(super) fn add_window_call(
        &mut self,
        function: &Arc<WindowUDF>,
        given: Vec<Expr>,
        ignores_nulls: bool,
        window: Window,
    ) -> Result<Expr> {
        let usage = function.documentation().map(|manual| manual.syntax_example.as_str());
        let wrong = || wrong_arguments(function.name(), &given, usage);
        let arguments = self.suit_signature(function.as_ref(), &given)?.ok_or_else(wrong)?;
        let result =
            function.field(WindowUDFFieldArgs::new(&fields_of(&arguments), function.name())).map_err(|_| wrong())?;
        let column = Column::new(function.name(), result.data_type().clone());
        let call = Call {
            function: function.clone().into(),
            arguments,
            is_distinct: false,
            ignores_nulls,
            filter: None,
            order: Vec::new(),
        };
        Ok(as_sql_value(self.block()?.add(column, Pending::Window(call, Box::new(window)))?, &given))
    }
}
