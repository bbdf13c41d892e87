//! What the binder keeps about one `SELECT` while it binds its clauses.
//!
//! An aggregate, a window function and `unnest` each need an operation of their own in the plan. Where an expression
//! has one, it gets a new column in its place, and the block remembers what must fill that column.

use std::collections::HashMap;

use arrow::compute::SortOptions;
use datafusion::logical_expr::{WindowFrame, WindowFunctionDefinition};
use tarn_algebra::{Column, ColumnSet, Computed, Expr, Plan, SortKey};
use tarn_error::SqlPosition;
use tarn_parser::ast;

use crate::error::{Result, invalid};
use crate::scope::Scope;

/// One `SELECT`, or some other place where expressions see the columns of a scope.
pub(crate) struct Block {
    pub(crate) scope: Scope,
    pub(crate) clause: Clause,
    pub(crate) inside: EnclosingFunction,
    /// The select list, once it is bound.
    pub(crate) items: Vec<Item>,
    /// The keys of `GROUP BY`, once those are bound.
    pub(crate) keys: Vec<Expr>,
    /// The `WINDOW` clause, by names in lower case. No definition refers to another any more.
    pub(crate) named_windows: HashMap<String, ast::WindowSpec>,
    /// The columns that stand in for something which the plan does not compute yet, in the order of their making.
    pub(crate) pending: Vec<(Column, Pending)>,
    known: HashMap<Pending, Column>,
    /// The subqueries of the select list, since `GROUP BY` may have the same text again.
    pub(crate) subqueries: Vec<(ast::Expr, Expr)>,
    /// Where each column is first used after grouping, for the error if it is not grouped.
    pub(crate) first_uses: HashMap<Column, SqlPosition>,
    /// While the cells of a `PIVOT` are bound, what a row must pass in order to count in their aggregates.
    pub(crate) pivot_condition: Option<Expr>,
    /// The item of Spark's generator in the select list. Window functions see the rows that the generator gives.
    pub(crate) generated: Option<Expr>,
    /// Spark's `window(time, length)` in `GROUP BY`, and the column that stands for it.
    pub(crate) time_window: Option<(ast::Expr, Expr)>,
}

/// The clause that is being bound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clause {
    Select,
    GroupBy,
    Having,
    Qualify,
    /// `ORDER BY` or `DISTINCT ON`.
    OrderBy,
    /// The values of `SET`, which may have window functions.
    Assignment,
    /// A clause that takes only plain expressions. The text names the clause in errors, as in `in WHERE`.
    Other(&'static str),
}

/// The kind of function whose arguments are being bound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EnclosingFunction {
    Nothing,
    Aggregate,
    Window,
}

/// An item of the select list.
#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) name: String,
    pub(crate) has_made_up_name: bool,
    pub(crate) value: Expr,
}

/// What fills a column.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Pending {
    Aggregate(Call),
    /// `GROUPING(key, ...)`. An empty list stands for all keys.
    Grouping(Vec<Expr>),
    Window(Call, Box<Window>),
    Unnest {
        list: Expr,
        keeps_empty: bool,
    },
    /// A volatile item that another clause names. Both must see the same value.
    Drawn(Expr),
}

/// A call of an aggregate or window function.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub(crate) function: WindowFunctionDefinition,
    pub(crate) arguments: Vec<Expr>,
    pub(crate) is_distinct: bool,
    pub(crate) ignores_nulls: bool,
    pub(crate) filter: Option<Expr>,
    pub(crate) order: Vec<OrderKey>,
}

/// What follows `OVER`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    pub(crate) partition: Vec<Expr>,
    pub(crate) order: Vec<OrderKey>,
    pub(crate) frame: WindowFrame,
}

/// One key of an `ORDER BY`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct OrderKey {
    pub(crate) value: Expr,
    pub(crate) options: SortOptions,
}

impl Clause {
    fn place(self) -> &'static str {
        match self {
            Self::Select => "in the select list",
            Self::GroupBy => "in GROUP BY",
            Self::Having => "in HAVING",
            Self::Qualify => "in QUALIFY",
            Self::OrderBy => "in ORDER BY",
            Self::Assignment => "in the new value of a column",
            Self::Other(place) => place,
        }
    }

    /// Whether the clause is computed after the rows have been grouped.
    pub(crate) fn follows_grouping(self) -> bool {
        matches!(self, Self::Select | Self::Having | Self::Qualify | Self::OrderBy)
    }
}

impl Block {
    pub(crate) fn new(scope: Scope, clause: Clause) -> Self {
        Self {
            scope,
            clause,
            inside: EnclosingFunction::Nothing,
            items: Vec::new(),
            keys: Vec::new(),
            named_windows: HashMap::new(),
            pending: Vec::new(),
            known: HashMap::new(),
            subqueries: Vec::new(),
            first_uses: HashMap::new(),
            pivot_condition: None,
            generated: None,
            time_window: None,
        }
    }

    /// The value of something that needs an operation of its own. `column` stands in for it, unless it is there
    /// already.
    pub(crate) fn add(&mut self, column: Column, pending: Pending) -> Result<Expr> {
        self.check_allowed(&pending)?;
        if let Some(known) = self.known.get(&pending) {
            return Ok(known.into());
        }
        if !pending.exprs().into_iter().any(Expr::is_volatile) {
            self.known.insert(pending.clone(), column.clone());
        }
        self.pending.push((column.clone(), pending));
        Ok((&column).into())
    }

    /// Fails if the clause that is being bound cannot have `pending`.
    fn check_allowed(&self, pending: &Pending) -> Result<()> {
        use Clause::{Assignment, GroupBy, OrderBy, Qualify, Select};
        let (what, suits_clause, suits_call) = match pending {
            Pending::Aggregate(_) | Pending::Grouping(_) => {
                ("an aggregate function", self.clause.follows_grouping(), self.inside != EnclosingFunction::Aggregate)
            }
            Pending::Window(..) => {
                let suits_clause = matches!(self.clause, Select | Qualify | OrderBy | Assignment);
                ("a window function", suits_clause, self.inside == EnclosingFunction::Nothing)
            }
            Pending::Unnest { .. } => ("unnest", matches!(self.clause, Select | GroupBy | OrderBy), true),
            Pending::Drawn(_) => return Ok(()),
        };
        let place = match self.inside {
            _ if !suits_clause => self.clause.place(),
            _ if suits_call => return Ok(()),
            EnclosingFunction::Window => "inside a window function",
            EnclosingFunction::Aggregate | EnclosingFunction::Nothing => "inside an aggregate function",
        };
        Err(invalid(format!("{what} cannot stand {place}")))
    }

    /// What fills a column, if that is still pending.
    pub(crate) fn pending_for(&self, column: &Column) -> Option<&Pending> {
        let position = self.pending.binary_search_by(|(own, _)| own.cmp(column)).ok()?;
        Some(&self.pending[position].1)
    }

    /// The pending columns that `exprs` use, directly or through other pending columns.
    pub(crate) fn pending_in<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> ColumnSet {
        let (mut found, mut unseen) = (ColumnSet::new(), Vec::from_iter(exprs.into_iter().flat_map(Expr::columns)));
        while let Some(column) = unseen.pop() {
            if let Some(pending) = self.pending_for(&column).filter(|_| found.insert(column)) {
                unseen.extend(pending.exprs().into_iter().flat_map(Expr::columns));
            }
        }
        found
    }

    /// Fails if the clause that is being bound cannot have a value that another clause has bound.
    pub(crate) fn check_usable(&self, value: &Expr) -> Result<()> {
        let used = self.pending_in([value]);
        used.iter().filter_map(|column| self.pending_for(column)).try_for_each(|pending| self.check_allowed(pending))
    }

    /// The value of an item of the select list, for another clause that names it.
    pub(crate) fn item_value(&mut self, position: usize) -> Result<Expr> {
        let Item { name, has_made_up_name: _, value } = self.items[position].clone();
        self.check_usable(&value)?;
        if value.is_volatile() {
            self.items[position].value =
                self.add(Column::new(&name, value.data_type().clone()), Pending::Drawn(value))?;
        }
        Ok(self.items[position].value.clone())
    }
}

macro_rules! exprs_of_pending {
    ($name:ident, $iter:ident, $($reference:tt)+) => {
        pub(crate) fn $name($($reference)+ self) -> Vec<$($reference)+ Expr> {
            let (call, window) = match self {
                Self::Aggregate(call) => (call, None),
                Self::Window(call, window) => (call, Some($($reference)+ **window)),
                Self::Grouping(keys) => return keys.$iter().collect(),
                Self::Unnest { list: value, keeps_empty: _ } | Self::Drawn(value) => return vec![value],
            };
            let mut exprs = Vec::from_iter(call.arguments.$iter().chain(call.filter.$iter()));
            exprs.extend(call.order.$iter().map(|key| $($reference)+ key.value));
            if let Some(Window { partition, order, frame: _ }) = window {
                exprs.extend(partition.$iter().chain(order.$iter().map(|key| $($reference)+ key.value)));
            }
            exprs
        }
    };
}

impl Pending {
    exprs_of_pending!(exprs, iter, &);
    exprs_of_pending!(exprs_mut, iter_mut, &mut);
}

/// Gathers the values that an operation needs as columns, since only `Compute` computes.
pub(crate) struct Inputs {
    available: ColumnSet,
    items: Vec<Computed>,
    known: HashMap<Expr, Column>,
}

impl Inputs {
    /// Starts gathering inputs for an operation on top of `plan`.
    pub(crate) fn new(plan: &Plan) -> Self {
        Self { available: plan.columns(), items: Vec::new(), known: HashMap::new() }
    }

    /// A column that has this value. If it is new, it gets this name.
    pub(crate) fn named(&mut self, name: &str, value: &Expr) -> Column {
        if let Some(column) =
            value.as_column().filter(|column| self.available.contains(column)).or(self.known.get(value))
        {
            return column.clone();
        }
        let column = Computed::add(&mut self.items, name, value.clone());
        if !value.is_volatile() {
            self.known.insert(value.clone(), column.clone());
        }
        column
    }

    pub(crate) fn column(&mut self, value: &Expr) -> Column {
        let first = value.nodes().find_map(Expr::as_column);
        self.named(first.map_or("value", Column::name), value)
    }

    /// A column, or a literal as it is.
    pub(crate) fn operand(&mut self, value: &Expr) -> Expr {
        if value.as_literal().is_some() { value.clone() } else { (&self.column(value)).into() }
    }

    /// Columns to sort by. A constant, or a key that has been there before, decides nothing and is left out.
    pub(crate) fn sort_keys(&mut self, keys: &[OrderKey]) -> Vec<SortKey> {
        let (keys, mut seen) = (keys.iter().filter(|key| !key.value.is_constant()), ColumnSet::new());
        let keys =
            keys.map(|key| SortKey { column: self.column(&key.value.clone().with_one_zero()), options: key.options });
        keys.filter(|key| seen.insert(key.column.clone())).collect()
    }

    /// Columns to partition by, without constants and repeats.
    pub(crate) fn partition_keys(&mut self, keys: &[Expr]) -> Vec<Column> {
        let (keys, mut seen) = (keys.iter().filter(|key| !key.is_constant()), ColumnSet::new());
        keys.map(|key| self.column(&key.clone().with_one_zero())).filter(|key| seen.insert(key.clone())).collect()
    }

    /// The plan, with the new columns.
    pub(crate) fn finish(self, plan: Plan) -> Plan {
        plan.compute(self.items)
    }
}
