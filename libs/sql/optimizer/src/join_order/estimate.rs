//! Cardinality estimation: guesses how many rows a plan gives.
//!
//! Conditions are taken to be independent, and a join to match each row of the side with more keys at most once.

use std::collections::HashMap;

use tarn_algebra::{Column, Expr, Join, JoinKind, Operation, Plan};
use tarn_operators::{ColumnProfile, Profile};

use super::equated;
use super::selectivity::share_passing;

/// The row count that is assumed for a table without statistics.
const UNKNOWN_ROWS: f64 = 10_000.0;

#[derive(Clone, Debug)]
pub(crate) struct Estimate {
    pub(crate) rows: f64,
    /// The columns of which something is known.
    columns: HashMap<Column, Values>,
}

/// The estimated statistics of a column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Values {
    /// The column's statistics in its table.
    pub(crate) stored: ColumnProfile,
    pub(crate) table_rows: f64,
    /// How many different values are left.
    pub(crate) distinct: f64,
}

/// A plan, and what it is likely to give.
pub(crate) struct EstimatedPlan {
    pub(crate) plan: Plan,
    pub(crate) estimate: Estimate,
}

impl Values {
    pub(crate) fn unknown(rows: f64) -> Self {
        Self { stored: ColumnProfile { distinct: rows, nulls: 0.0, range: None }, table_rows: rows, distinct: rows }
    }

    /// Whether the column may have another value in each row of its table.
    fn may_be_key(&self) -> bool {
        self.stored.distinct >= 0.9 * self.table_rows
    }
}

impl Estimate {
    fn unknown(rows: f64) -> Self {
        Self { rows: rows.max(1.0), columns: HashMap::new() }
    }

    pub(crate) fn of_table(profile: &Profile, columns: &[Column]) -> Self {
        let rows = profile.rows.max(1.0);
        let values = |stored: &ColumnProfile| Values { stored: *stored, table_rows: rows, distinct: stored.distinct };
        Self { rows, columns: columns.iter().cloned().zip(profile.columns.iter().map(values)).collect() }
    }

    /// Returns the estimate with another row count, and its columns unchanged.
    pub(crate) fn with_rows(self, rows: f64) -> Self {
        // The clamp keeps a product of many sizes finite.
        Self { rows: rows.clamp(1.0, 1e100), ..self }
    }

    /// Combines the columns of both estimates, with `rows` as the row count.
    pub(crate) fn beside(self, other: Self, rows: f64) -> Self {
        let (mut wide, narrow) = if self.columns.len() < other.columns.len() { (other, self) } else { (self, other) };
        wide.columns.values_mut().for_each(|values| values.distinct = values.distinct.min(wide.rows));
        wide.columns.extend(narrow.columns.keys().map(|column| (column.clone(), narrow.column(column))));
        wide.with_rows(rows)
    }

    /// Returns the estimate with each column of `from` renamed to the one at its position in `to`.
    pub(crate) fn renamed(&self, from: &[Column], to: &[Column]) -> Self {
        Self {
            rows: self.rows,
            columns: to.iter().cloned().zip(from.iter().map(|column| self.column(column))).collect(),
        }
    }

    pub(crate) fn filtered(self, conditions: &[Expr]) -> Self {
        let rows = self.rows * share_passing(conditions, &|expr| self.values(expr));
        self.with_rows(rows)
    }

    /// How many different values these columns have together.
    pub(crate) fn groups(&self, keys: &[Column]) -> f64 {
        keys.iter().map(|key| self.column(key).distinct).product::<f64>().clamp(1.0, self.rows)
    }

    fn column(&self, column: &Column) -> Values {
        let known = self.columns.get(column);
        known
            .map_or(Values::unknown(self.rows), |values| Values { distinct: values.distinct.min(self.rows), ..*values })
    }

    pub(crate) fn values(&self, expr: &Expr) -> Values {
        match &Vec::from_iter(expr.columns())[..] {
            [column] if expr.as_column().is_some() => self.column(column),
            [column] => {
                let values = self.column(column);
                Values { stored: ColumnProfile { range: None, ..values.stored }, ..values }
            }
            [] if expr.is_constant() => Values::unknown(1.0),
            _ => Values::unknown(self.rows),
        }
    }

    /// Estimates any operation but a scan of the lake, from the estimates of its inputs.
    pub(crate) fn of_operation(operation: &Operation, mut inputs: Vec<Self>) -> Self {
        let all_rows: f64 = inputs.iter().map(|input| input.rows).sum();
        match (operation, inputs.pop(), inputs.pop()) {
            (Operation::Values { rows, .. }, ..) => Self::unknown(rows.len() as f64),
            (Operation::Union { .. } | Operation::Recursion { .. }, ..) => Self::unknown(all_rows),
            (Operation::Join(join), Some(right), Some(left)) => Self::of_join(join, left, right),
            (Operation::Filter(conditions), Some(input), _) => input.filtered(conditions),
            (Operation::Compute(items), Some(mut input), _) => {
                let added = Vec::from_iter(items.iter().map(|item| (item.column.clone(), input.values(&item.value))));
                input.columns.extend(added);
                input
            }
            (Operation::Aggregate { keys, .. }, Some(input), _) => {
                input.renamed(keys, keys).with_rows(input.groups(keys))
            }
            (Operation::Limit { skip: _, fetch: Some(fetch) }, Some(input), _) => {
                input.with_rows(all_rows.min(*fetch as f64))
            }
            (_, Some(input), _) => input,
            (_, None, _) => Self::unknown(UNKNOWN_ROWS),
        }
    }

    fn of_join(join: &Join, left: Self, right: Self) -> Self {
        let (mut keys, mut others) = (Vec::new(), Vec::new());
        for condition in &join.conditions {
            match equated(condition) {
                Some([one, other]) if one.columns().iter().any(|column| right.columns.contains_key(column)) => {
                    keys.push((left.values(other), right.values(one)));
                }
                Some([one, other]) => keys.push((left.values(one), right.values(other))),
                None => others.push(condition),
            }
        }
        let passing = share_passing(others, &|_| Values::unknown(left.rows.max(right.rows)));
        let pairs = left.rows * right.rows * share_matching(&keys, true) * passing;
        // Where each row has several partners, some are likely to have none all the same.
        let matched = left.rows * (1.0 - (-pairs / left.rows).exp()).min(0.9);
        let rows = match join.kind {
            JoinKind::Semi => matched,
            JoinKind::Anti => left.rows - matched,
            JoinKind::Mark(_) => left.rows,
            JoinKind::Inner => pairs,
            JoinKind::Left => pairs.max(left.rows),
            JoinKind::Full => pairs.max(left.rows + right.rows),
        };
        if join.kind.gives_right() { left.beside(right, rows) } else { left.with_rows(rows) }
    }
}

/// The share of all pairs of rows that agree in these pairs of columns. With `is_one_key`, each side's columns are in
/// one table, and so are unlikely to be independent.
pub(crate) fn share_matching(keys: &[(Values, Values)], is_one_key: bool) -> f64 {
    let different = |(left, right): &(Values, Values)| {
        // A range of sparse numbers overstates the count of distinct values. A column that refers to a key has no more
        // values than that key.
        let limit = [left, right]
            .into_iter()
            .filter(|side| side.may_be_key())
            .map(|side| side.stored.distinct)
            .reduce(f64::min);
        left.distinct.max(right.distinct).min(limit.unwrap_or(f64::MAX)).max(1.0)
    };
    let (most, product) = (keys.iter().map(different).fold(1.0, f64::max), keys.iter().map(different).product::<f64>());
    let smaller_table = keys.iter().map(|(left, right)| left.table_rows.min(right.table_rows)).fold(1.0, f64::max);
    1.0 / if is_one_key { product.min(smaller_table).max(most) } else { product }
}
