//! Guesses how many rows a plan gives.
//!
//! Conditions are taken to be independent, and a join to match each row of the side with more keys at most once.

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Distinct, Expr, FetchType, Join, JoinType, LogicalPlan};
use tarn_operators::{ColumnProfile, Profile};

use crate::selectivity::share_passing;

/// For a table that tells nothing of itself.
const UNKNOWN_ROWS: f64 = 10_000.0;

#[derive(Clone, Debug)]
pub(crate) struct Estimate {
    pub(crate) rows: f64,
    /// One for each column of the plan.
    pub(crate) columns: Vec<Values>,
}

/// What is in a column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Values {
    /// As it is in its table.
    pub(crate) stored: ColumnProfile,
    pub(crate) table_rows: f64,
    /// How many different values are left.
    pub(crate) distinct: f64,
}

/// A plan, and what it is likely to give.
pub(crate) struct Sized {
    pub(crate) plan: LogicalPlan,
    pub(crate) estimate: Estimate,
}

impl Values {
    fn unknown(rows: f64) -> Self {
        Self { stored: ColumnProfile { distinct: rows, nulls: 0.0, range: None }, table_rows: rows, distinct: rows }
    }

    /// Whether it may have another value in each row of its table.
    fn may_be_key(&self) -> bool {
        self.stored.distinct >= 0.9 * self.table_rows
    }
}

impl Estimate {
    fn unknown(rows: f64, width: usize) -> Self {
        let rows = rows.max(1.0);
        Self { rows, columns: vec![Values::unknown(rows); width] }
    }

    pub(crate) fn of_table(profile: &Profile) -> Self {
        let rows = profile.rows.max(1.0);
        let values = |stored: &ColumnProfile| Values { stored: *stored, table_rows: rows, distinct: stored.distinct };
        Self { rows, columns: profile.columns.iter().map(values).collect() }
    }

    /// The same columns in so many rows.
    pub(crate) fn with_rows(mut self, rows: f64) -> Self {
        // Products of many sizes must stay numbers.
        self.rows = rows.clamp(1.0, 1e100);
        self.columns.iter_mut().for_each(|values| values.distinct = values.distinct.min(self.rows));
        self
    }

    pub(crate) fn filtered<'a>(self, conditions: impl IntoIterator<Item = &'a Expr>, schema: &DFSchema) -> Self {
        let rows = self.rows * share_passing(conditions, &|expr| self.values(expr, schema));
        self.with_rows(rows)
    }

    pub(crate) fn values(&self, expr: &Expr, schema: &DFSchema) -> Values {
        let inputs =
            expr.column_refs().into_iter().filter_map(|column| self.columns.get(schema.maybe_index_of_column(column)?));
        match (expr, &Vec::from_iter(inputs)[..]) {
            (Expr::Alias(alias), _) => self.values(&alias.expr, schema),
            (Expr::Column(_), [values]) => **values,
            (_, [values]) => Values { stored: ColumnProfile { range: None, ..values.stored }, ..**values },
            _ => Values::unknown(self.rows),
        }
    }

    /// For any node but a scan, given those of its inputs.
    pub(crate) fn of_node(plan: &LogicalPlan, mut inputs: Vec<Self>) -> Self {
        let width = plan.schema().fields().len();
        let all_rows: f64 = inputs.iter().map(|input| input.rows).sum();
        let mut estimate = match (plan, inputs.pop(), inputs.pop()) {
            (LogicalPlan::Join(join), Some(right), Some(left)) => Self::of_join(join, left, right),
            (LogicalPlan::Filter(filter), Some(input), _) => input.filtered([&filter.predicate], filter.input.schema()),
            (LogicalPlan::Projection(projection), Some(input), _) => {
                let columns = projection.expr.iter().map(|expr| input.values(expr, projection.input.schema()));
                Self { rows: input.rows, columns: columns.collect() }
            }
            (LogicalPlan::Aggregate(aggregate), Some(input), _) => {
                let keys =
                    Vec::from_iter(aggregate.group_expr.iter().map(|key| input.values(key, aggregate.input.schema())));
                let groups = keys.iter().map(|key| key.distinct).product::<f64>().min(input.rows);
                Self { rows: groups, columns: keys }.with_rows(groups)
            }
            (LogicalPlan::Limit(limit), Some(input), _) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(Some(fetch))) => input.at_most(fetch),
                _ => input,
            },
            (LogicalPlan::Sort(sort), Some(input), _) => input.at_most(sort.fetch.unwrap_or(usize::MAX)),
            (
                LogicalPlan::SubqueryAlias(_) | LogicalPlan::Window(_) | LogicalPlan::Distinct(Distinct::All(_)),
                Some(input),
                _,
            ) => input,
            (_, Some(_), _) => Self::unknown(all_rows, 0),
            (_, None, _) => Self::unknown(plan.max_rows().map_or(UNKNOWN_ROWS, |rows| rows as f64), 0),
        };
        estimate.columns.resize(width, Values::unknown(estimate.rows));
        estimate
    }

    fn at_most(self, rows: usize) -> Self {
        let rows = self.rows.min(rows as f64);
        self.with_rows(rows)
    }

    fn of_join(join: &Join, left: Self, right: Self) -> Self {
        let keys =
            join.on.iter().map(|(l, r)| (left.values(l, join.left.schema()), right.values(r, join.right.schema())));
        let passing = share_passing(&join.filter, &|_| Values::unknown(left.rows.max(right.rows)));
        let pairs = left.rows * right.rows * share_matching(&Vec::from_iter(keys), true) * passing;
        // Where each row has several partners, some are likely to have none all the same.
        let matched = |side: &Self| side.rows * (1.0 - (-pairs / side.rows).exp()).min(0.9);
        let rows = match join.join_type {
            JoinType::LeftSemi => return left.clone().with_rows(matched(&left)),
            JoinType::RightSemi => return right.clone().with_rows(matched(&right)),
            JoinType::LeftAnti => return left.clone().with_rows(left.rows - matched(&left)),
            JoinType::RightAnti => return right.clone().with_rows(right.rows - matched(&right)),
            JoinType::LeftMark => return left,
            JoinType::RightMark => return right,
            JoinType::Inner => pairs,
            JoinType::Left => pairs.max(left.rows),
            JoinType::Right => pairs.max(right.rows),
            JoinType::Full => pairs.max(left.rows + right.rows),
        };
        Self { rows, columns: [left.columns, right.columns].concat() }.with_rows(rows)
    }
}

/// The share of all pairs of rows that agree in these pairs of columns. With `is_one_key`, each side's columns are in one
/// table, and so are unlikely to be independent.
pub(crate) fn share_matching(keys: &[(Values, Values)], is_one_key: bool) -> f64 {
    let different = |(left, right): &(Values, Values)| {
        // A range of sparse numbers overstates how many there are. A column that refers to a key has no more than that.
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
