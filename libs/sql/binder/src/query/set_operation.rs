//! Binds `UNION`, `INTERSECT` and `EXCEPT`.
//!
//! The last two are a semi and an anti join in which NULL equals NULL. With `ALL`, each side numbers the copies of each
//! row, and the numbers must be equal too. So three copies less one copy leave the second and the third.

use tarn_algebra::{Expr, JoinKind, Operation, Plan, Relation};
use tarn_parser::ast::{SetOperator, SetQuantifier};

use crate::Binder;
use crate::block::Inputs;
use crate::error::{Result, counted, invalid, refuse};
use crate::expr::CoercionReason;
use crate::names::written;
use crate::scope::{Field, Rows, Scope};

/// One column of the result, and its value on each side.
struct Pair {
    field: Field,
    left: Expr,
    right: Expr,
}

impl Binder<'_> {
    pub(super) fn set_operation(
        &mut self,
        left: Rows,
        operator: SetOperator,
        quantifier: SetQuantifier,
        right: Rows,
    ) -> Result<Rows> {
        use SetQuantifier::{All, AllByName, ByName, DistinctByName};
        let (keeps_copies, is_by_name) =
            (matches!(quantifier, All | AllByName), matches!(quantifier, ByName | AllByName | DistinctByName));
        refuse([(is_by_name && operator != SetOperator::Union, "BY NAME after anything but UNION")])?;
        let pairs = if is_by_name {
            by_name(&left.scope, &right.scope)?
        } else {
            by_position(&left.scope, operator, &right.scope)?
        };

        let (mut names, mut left_values, mut right_values) = (Vec::new(), Vec::new(), Vec::new());
        for Pair { field, left, right } in pairs {
            let what = format!("the two sides of {operator} in the column {}", written(&field.name));
            let [left, right] = self.unify_pair([left, right], CoercionReason::Chosen, &what)?;
            let is_compared = !(keeps_copies && operator == SetOperator::Union);
            let [left, right] = [left, right].map(|own| if is_compared { self.with_sorted_maps(own) } else { own });
            left_values.push((field.name.clone(), left));
            right_values.push((field.name.clone(), right));
            names.push(field);
        }
        let (left, right) = (Relation::select(left.plan, left_values), Relation::select(right.plan, right_values));
        let distinct = |rows: Relation| match keeps_copies {
            true => rows,
            false => Relation { plan: rows.plan.aggregate(rows.columns.clone(), Vec::new()), columns: rows.columns },
        };
        // Duplicates are removed before a join, which would otherwise compare each of them with each on the other side.
        let rows = match operator {
            SetOperator::Union => distinct(union(left, right)),
            SetOperator::Intersect => compare_rows(distinct(left), JoinKind::Semi, right, keeps_copies),
            SetOperator::Except | SetOperator::Minus => {
                compare_rows(distinct(left), JoinKind::Anti, right, keeps_copies)
            }
        };
        Ok(Rows::named_like(rows, &Scope::from_iter(names).as_table(&[])))
    }
}

fn by_position(left: &Scope, operator: SetOperator, right: &Scope) -> Result<Vec<Pair>> {
    let (left_width, right_width) = (left.starred().count(), right.starred().count());
    if left_width != right_width {
        let first = counted(left_width, "column");
        return Err(invalid(format!(
            "the query before {operator} has {first}, and the one after it has {right_width}"
        )));
    }
    let pair = |(left, right): (&Field, &Field)| Pair {
        field: left.clone(),
        left: (&left.column).into(),
        right: (&right.column).into(),
    };
    Ok(left.starred().zip(right.starred()).map(pair).collect())
}

/// A column that one side lacks is NULL there.
fn by_name(left: &Scope, right: &Scope) -> Result<Vec<Pair>> {
    let value = |side: &Scope, field: &Field| match side.find(&[], &field.name)[..] {
        [] => Ok(Expr::null(field.column.data_type())?),
        [only] => Ok(Expr::from(&only.column)),
        _ => Err(invalid(format!("a side of UNION BY NAME has several columns called {}", written(&field.name)))),
    };
    let fields = left.starred().chain(right.starred().filter(|field| left.find(&[], &field.name).is_empty()));
    fields
        .map(|field| Ok(Pair { field: field.clone(), left: value(left, field)?, right: value(right, field)? }))
        .collect()
}

/// A chain of unions becomes one operation.
fn union(mut left: Relation, right: Relation) -> Relation {
    match &mut left.plan {
        Plan { operation: Operation::Union { columns, sources }, inputs } if *columns == left.columns => {
            sources.push(right.columns);
            inputs.push(right.plan);
            left
        }
        _ => Relation::union(vec![left, right]),
    }
}

fn compare_rows(left: Relation, kind: JoinKind, right: Relation, counts_copies: bool) -> Relation {
    let keyed = |side: Relation| {
        let mut keys = Vec::from_iter(side.columns.iter().map(Expr::from));
        if !counts_copies {
            return (side.plan, keys);
        }
        let mut inputs = Inputs::new(&side.plan);
        let partition = inputs.partition_keys(&keys);
        let (plan, copy) = inputs.finish(side.plan).number_rows(partition, Vec::new());
        keys.push(copy);
        (plan, keys)
    };
    let columns = left.columns.clone();
    let ((left, left_keys), (right, right_keys)) = (keyed(left), keyed(right));
    let conditions = left_keys.into_iter().zip(right_keys).map(|(left, right)| left.is_same_as(right));
    Relation { plan: left.join(kind, right, conditions.collect()), columns }
}
