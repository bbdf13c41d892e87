//! Finds what a bound statement does with each column that it reads from a text file.
//!
//! A value keeps its origin through aliases, subqueries, `WITH`, views, `UNION`, `CASE`, `coalesce`, casts, arrays and structs. So each place
//! that consumes a value is traced back to the files' columns. In this statement `code` is compared with text and stored
//! as text, and `price` is computed with:
//!
//! ```sql
//! WITH s AS (SELECT * FROM read_csv('prices.csv'))
//! MERGE INTO t USING s ON t.code = s.code WHEN NOT MATCHED THEN INSERT VALUES (s.code, 2 * s.price)
//! ```

use std::collections::{HashMap, HashSet};

use arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use tarn_algebra::{Column, Environment, Expr, Op, Operation, Plan, Relation, Source, SubqueryKind};

use tarn_functions::floats;

use crate::Result;

/// The functions that write their arguments as text without a cast.
const JOINING_TEXT: [&str; 2] = ["spark.concat", "spark.concat_ws"];

/// One thing that a statement does with a column.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Use {
    /// The column holds numbers, and is tested for equality with text or shares a result with text, as in `coalesce`.
    PairedWithText,
    /// The column is converted to text, by a cast or for a function such as `trim`.
    CastToText,
    /// The column goes into a table's column of this type.
    Stored(DataType),
    /// The column is part of the query's result.
    Shown,
    /// The column's type decides a result, as in arithmetic or an order.
    Computed,
}

/// The operations of a plan, of its subqueries, and of the shared queries that any of them reads.
pub(super) fn all_operations(plan: &Plan) -> Vec<&Operation> {
    let (mut found, mut pending, mut entered) = (Vec::new(), vec![plan], HashSet::new());
    while let Some(plan) = pending.pop() {
        for operation in plan.operations() {
            found.push(operation);
            if let Operation::Scan(scan) = operation
                && let Source::Shared(shared) = &scan.source
                && entered.insert(shared.id)
            {
                pending.push(&shared.rows.plan);
            }
        }
    }
    found
}

/// Returns the uses of each of `columns`. `stored_as` has the table's type for those of the result's columns that are
/// stored, by their positions.
pub(super) fn find_uses(
    rows: &Relation,
    stored_as: &HashMap<usize, DataType>,
    columns: impl IntoIterator<Item = Column>,
    environment: &Environment,
) -> Result<HashMap<Column, Vec<Use>>> {
    let operations = all_operations(&rows.plan);
    let mut tracer = Tracer {
        definitions: operations.iter().flat_map(|operation| definitions(operation)).collect(),
        uses: columns.into_iter().map(|column| (column, Vec::new())).collect(),
        environment,
    };
    for operation in operations {
        tracer.visit_operation(operation)?;
    }
    for (position, column) in rows.columns.iter().enumerate() {
        tracer.consume(&[column.into()], stored_as.get(&position).cloned().map_or(Use::Shown, Use::Stored))?;
    }
    Ok(tracer.uses)
}

struct Tracer<'a> {
    /// For each column or variable that passes values on, the expressions that those come from.
    definitions: HashMap<Column, Vec<Expr>>,
    uses: HashMap<Column, Vec<Use>>,
    environment: &'a Environment,
}

/// The first conversion that a value meets on its way from a column.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Conversion {
    None,
    ToText,
    /// Into or out of an array, a map or a struct.
    Nesting,
    Other,
}

impl Tracer<'_> {
    fn visit_operation(&mut self, operation: &Operation) -> Result<()> {
        // Groups and partitions tell values apart, which any type can do. So can `count`.
        let (arguments, ordered): (Vec<&Expr>, Vec<&Column>) = match operation {
            Operation::Compute(_) | Operation::Pick(_) | Operation::Union { .. } => (Vec::new(), Vec::new()),
            Operation::Aggregate { calls, .. } => (
                calls.iter().filter(|call| call.function.name() != "count").flat_map(|call| &call.arguments).collect(),
                calls.iter().flat_map(|call| &call.order).map(|key| &key.column).collect(),
            ),
            Operation::Window { order, .. } => (operation.exprs(), order.iter().map(|key| &key.column).collect()),
            _ => (operation.exprs(), operation.named_columns()),
        };
        for value in arguments.into_iter().cloned().chain(ordered.into_iter().map(Expr::from)) {
            self.consume(&[value], Use::Computed)?;
        }
        operation.exprs().into_iter().flat_map(Expr::nodes).try_for_each(|node| self.visit_expr(node))
    }

    /// Records what one node of an expression does with its operands.
    fn visit_expr(&mut self, node: &Expr) -> Result<()> {
        use Operator::{Eq, IsDistinctFrom, IsNotDistinctFrom, NotEq};
        match node.parts() {
            (Op::Binary(Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom) | Op::InList, operands) => {
                self.consume(operands, Use::Computed)
            }
            (Op::Subquery(subquery), operands) if let SubqueryKind::Any(operator) = subquery.kind => {
                operands.iter().zip(&subquery.rows.columns).try_for_each(|(operand, column)| {
                    let pair = [operand.clone(), column.into()];
                    let together = if matches!(operator, Eq | NotEq) { 2 } else { 1 };
                    pair.chunks(together).try_for_each(|values| self.consume(values, Use::Computed))
                })
            }
            (Op::IsNull, _) => Ok(()),
            (Op::Call(function), operands)
                if JOINING_TEXT.contains(&function.name()) && node.data_type().is_string() =>
            {
                operands.chunks(1).try_for_each(|operand| self.consume(operand, Use::CastToText))
            }
            (Op::Call(function), [pattern, values @ ..]) if function.name() == "spark.format_string" => {
                // `%s` writes a value as text, and any other conversion, such as `%.2f`, needs the value's own type.
                let pattern = pattern.as_text().unwrap_or_default().replace("%%", "");
                let mut conversions = pattern.split('%').skip(1);
                values.chunks(1).try_for_each(|value| {
                    let is_text = conversions.next().is_some_and(|conversion| conversion.starts_with('s'));
                    self.consume(value, if is_text { Use::CastToText } else { Use::Computed })
                })
            }
            _ if passed_on(node).is_some() => Ok(()),
            (_, operands) => operands.chunks(1).try_for_each(|operand| self.consume(operand, Use::Computed)),
        }
    }

    /// Records a use of values that are consumed together, for each of the files' columns that they come from.
    fn consume(&mut self, values: &[Expr], direct: Use) -> Result<()> {
        let origins = self.origins(values)?;
        let has_text = origins.iter().any(|(origin, _)| origin.data_type().is_string() && !origin.is_constant());
        let is_alone = origins.iter().filter(|(origin, _)| !origin.is_null_literal()).count() == 1;
        let is_stored_as_text = matches!(&direct, Use::Stored(kind) if kind.is_string());
        let is_stored_as_inner_text =
            matches!((&direct, values), (Use::Stored(kind), [value]) if makes_fractions_text(value.data_type(), kind));
        for (origin, conversion) in origins {
            let Some(uses) = origin.as_column().and_then(|column| self.uses.get_mut(column)) else { continue };
            match conversion {
                _ if has_text && (origin.data_type().is_integer() || has_fractions(origin.data_type())) => {
                    uses.push(Use::PairedWithText)
                }
                Conversion::ToText => uses.push(Use::CastToText),
                Conversion::Nesting if is_stored_as_inner_text || direct == Use::CastToText => {
                    uses.push(Use::CastToText)
                }
                Conversion::Nesting => uses.push(Use::Computed),
                Conversion::Other if is_stored_as_text || direct == Use::CastToText => {
                    uses.extend([Use::Computed, direct.clone()])
                }
                Conversion::Other => uses.push(Use::Computed),
                // Another type for this column would also change the common type of the values beside it.
                Conversion::None if matches!(direct, Use::Stored(_)) && !is_alone && !is_stored_as_text => {
                    uses.push(Use::Computed);
                }
                Conversion::None => uses.push(direct.clone()),
            }
        }
        Ok(())
    }

    /// Follows values back to the scans, constants and computations that have made them.
    fn origins(&self, values: &[Expr]) -> Result<Vec<(Expr, Conversion)>> {
        let mut pending = Vec::from_iter(values.iter().map(|value| (value.clone(), Conversion::None)));
        let (mut found, mut followed) = (Vec::new(), HashSet::new());
        while let Some((value, so_far)) = pending.pop() {
            self.environment.check()?;
            let conversion = match value.operands() {
                [operand] if is_cast(&value) => {
                    let (from, to) = (operand.data_type(), value.data_type());
                    if to.is_string() || makes_fractions_text(from, to) {
                        Conversion::ToText
                    } else {
                        Conversion::Other
                    }
                }
                _ => so_far,
            };
            let sources = match value.op() {
                Op::Column(column) | Op::Variable(column) if !followed.insert((column.clone(), conversion)) => continue,
                Op::Column(column) | Op::Variable(column) => self.definitions.get(column).cloned(),
                _ => passed_on(&value).or_else(|| nested_sources(&value)),
            };
            let is_nesting = |source: &Expr| conversion == Conversion::None && source.data_type() != value.data_type();
            match sources {
                Some(sources) => pending.extend(sources.into_iter().map(|source| {
                    let conversion = if is_nesting(&source) { Conversion::Nesting } else { conversion };
                    (source, conversion)
                })),
                None => found.push((value, conversion)),
            }
        }
        Ok(found)
    }
}

/// The columns and variables of an operation that pass values on, each with the expressions that those come from.
fn definitions(operation: &Operation) -> Vec<(Column, Vec<Expr>)> {
    // A function such as `max` or `lag`, whose result has the type of its first argument, may give one of its values.
    // So may one that collects them in an array.
    let picked = |column: &Column, arguments: &[Expr]| {
        let first = arguments.first().filter(|first| {
            first.data_type() == column.data_type() || carries_fractions(first.data_type(), column.data_type())
        })?;
        Some((column.clone(), vec![first.clone()]))
    };
    let mut found: Vec<_> = match operation {
        Operation::Compute(items) => items.iter().map(|item| (item.column.clone(), vec![item.value.clone()])).collect(),
        Operation::Scan(scan) if let Source::Shared(shared) = &scan.source => {
            let pairs = scan.columns.iter().zip(&shared.rows.columns);
            pairs.map(|(column, source)| (column.clone(), vec![source.into()])).collect()
        }
        Operation::Union { columns, sources } => {
            let sources_at = |position: usize| sources.iter().map(|source| (&source[position]).into()).collect();
            columns.iter().enumerate().map(|(position, column)| (column.clone(), sources_at(position))).collect()
        }
        Operation::Aggregate { calls, .. } => {
            let calls = calls.iter().filter(|call| call.function.name() != "count");
            calls.filter_map(|call| picked(&call.column, &call.arguments)).collect()
        }
        Operation::Window { calls, .. } => {
            calls.iter().filter_map(|call| picked(&call.column, &call.arguments)).collect()
        }
        Operation::Unnest { lists, .. } => {
            let lists = lists.iter().filter(|list| has_fractions(list.item.data_type()));
            lists.map(|list| (list.item.clone(), vec![Expr::from(&list.list)])).collect()
        }
        _ => Vec::new(),
    };
    for node in operation.exprs().into_iter().flat_map(Expr::nodes) {
        if let (Op::Let(variable), [value, _body]) = node.parts() {
            found.push((variable.clone(), vec![value.clone()]));
        }
    }
    found
}

/// The expressions whose values a node gives as its own, at most in another type. `None` if the node computes new values.
fn passed_on(node: &Expr) -> Option<Vec<Expr>> {
    match node.parts() {
        (_, operands) if is_cast(node) => Some(operands.to_vec()),
        (Op::Kernel(kernel), operands) if [floats::ONE_NAN, floats::ONE_ZERO].contains(kernel) => {
            Some(operands.to_vec())
        }
        (Op::Coalesce, operands) => Some(operands.to_vec()),
        // The operands are pairs of a condition and a result, and then the result of `ELSE`.
        (Op::Case, operands) => Some(operands.chunks(2).filter_map(<[Expr]>::last).cloned().collect()),
        (Op::Let(_), [_value, body]) => Some(vec![body.clone()]),
        (Op::Subquery(subquery), _) if subquery.kind == SubqueryKind::Scalar => {
            Some(subquery.rows.columns.iter().map(Expr::from).collect())
        }
        _ => None,
    }
}

fn is_cast(node: &Expr) -> bool {
    match node.op() {
        Op::Cast | Op::TryCast => true,
        Op::Call(function) => tarn_spark::CAST.is(function),
        _ => false,
    }
}

/// The operands of a function whose fractions it puts into a nested value, or takes out of one.
fn nested_sources(node: &Expr) -> Option<Vec<Expr>> {
    let operands = node.operands().iter().filter(|operand| carries_fractions(operand.data_type(), node.data_type()));
    Some(Vec::from_iter(operands.cloned())).filter(|sources| !sources.is_empty())
}

fn carries_fractions(from: &DataType, to: &DataType) -> bool {
    (from.is_nested() || to.is_nested()) && has_fractions(from) && has_fractions(to)
}

/// Whether a type is that of numbers with a fraction, or holds such a type.
fn has_fractions(kind: &DataType) -> bool {
    kind.is_decimal() || kind.is_floating() || inner_types(kind).into_iter().any(has_fractions)
}

/// Whether a conversion turns a number with a fraction into text, at any depth.
fn makes_fractions_text(from: &DataType, to: &DataType) -> bool {
    let mut pairs = inner_types(from).into_iter().zip(inner_types(to));
    (to.is_string() && has_fractions(from)) || pairs.any(|(from, to)| makes_fractions_text(from, to))
}

fn inner_types(kind: &DataType) -> Vec<&DataType> {
    match kind {
        DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => vec![item.data_type()],
        DataType::Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        _ => Vec::new(),
    }
}
