//! Binds `PIVOT` and `UNPIVOT`, by rewriting them:
//!
//! ```text
//! t PIVOT (sum(n) FOR k IN ('a', 'b'))     SELECT others, sum(n) FILTER (WHERE k <=> 'a') AS a, ...
//!                                          FROM t GROUP BY others
//! t UNPIVOT (n FOR k IN (a, b))            SELECT others, inline(array(struct('a' AS k, a AS n), ...)) FROM t
//! ```

use arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use tarn_algebra::{Column, ColumnSet, Expr, Operation, Relation, Unnested};
use tarn_parser::ast::{self, ExprWithAlias, NullInclusion, PivotValueSource};

use super::order::Ending;
use super::select::Clauses;
use crate::Binder;
use crate::block::{Block, Clause, Inputs, Item, Pending};
use crate::error::{Result, counted, invalid, unsupported};
use crate::expr::{CoercionReason, item_type};
use crate::scope::{Field, Rows, Scope};

/// The expressions of `(a, b)`, or the one of `a`.
fn listed(expr: &ast::Expr) -> &[ast::Expr] {
    match expr {
        ast::Expr::Tuple(values) => values,
        ast::Expr::Nested(inner) => listed(inner),
        single => std::slice::from_ref(single),
    }
}

fn column_name(expr: &ast::Expr) -> Result<&str> {
    let name = match expr {
        ast::Expr::Identifier(name) => Some(name),
        ast::Expr::CompoundIdentifier(parts) => parts.last(),
        _ => None,
    };
    name.map(|name| name.value.as_str()).ok_or_else(|| invalid("only the name of a column can stand here").at(expr))
}

impl Binder<'_> {
    pub(crate) fn pivot(
        &mut self,
        rows: Rows,
        aggregates: &[ExprWithAlias],
        keys: &[ast::Expr],
        values: &PivotValueSource,
    ) -> Result<Rows> {
        let PivotValueSource::List(values) = values else { return Err(unsupported("PIVOT without a list of values")) };
        self.blocks.push(Block::new(rows.scope.clone(), Clause::Other("after FOR")));
        let (keys, mut cells) = (self.exprs(keys)?, Vec::new());
        self.enter(Clause::Select)?;
        for value in values {
            let (name, condition) = self.pivot_value(&keys, value)?;
            self.block()?.pivot_condition = Some(condition);
            let mut own = self.exprs(aggregates.iter().map(|aggregate| &aggregate.expr))?;
            // Spark then has NULL where no row has the value, even for a count.
            if own.iter().all(|cell| cell.data_type().is_numeric() || *cell.data_type() == DataType::Boolean) {
                let has_rows = self.count_rows()?.compare(Operator::Gt, Expr::literal(0i64));
                own = own.into_iter().map(|cell| cell.only_if(has_rows.clone())).collect::<Result<_, _>>()?;
            }
            for (ExprWithAlias { expr, alias }, value) in aggregates.iter().zip(own) {
                let suffix = alias.as_ref().map_or_else(|| expr.to_string(), |alias| alias.value.clone());
                let name = if aggregates.len() == 1 { name.clone() } else { format!("{name}_{suffix}") };
                cells.push(Item { name, has_made_up_name: false, value });
            }
        }
        let block = self.block()?;
        if !block.pending.iter().any(|(_, pending)| matches!(pending, Pending::Aggregate(_))) {
            return Err(invalid("PIVOT takes aggregate functions"));
        }
        let used = block.pending.iter().flat_map(|(_, pending)| pending.exprs()).chain(&keys).flat_map(Expr::columns);
        let used = ColumnSet::from_iter(used);
        let others = Vec::from_iter(rows.scope.starred().filter(|field| !used.contains(&field.column)).map(Item::from));
        let groups = others.iter().map(|item| item.value.clone()).collect();
        block.items = [others, cells].concat();
        let clauses = Clauses { grouping: Some(self.group_by_values(groups)?), ..Clauses::default() };
        self.finish_block(rows.plan, clauses, Ending::default())
    }

    /// The name of the columns for one value after `IN`, and the test of whether a row has that value.
    fn pivot_value(&mut self, keys: &[Expr], ExprWithAlias { expr, alias }: &ExprWithAlias) -> Result<(String, Expr)> {
        let written = if keys.len() == 1 { std::slice::from_ref(expr) } else { listed(expr) };
        if written.len() != keys.len() {
            return Err(
                invalid(format!("PIVOT has {}, so each value must have as many", counted(keys.len(), "key"))).at(expr)
            );
        }
        let (mut names, mut tests) = (Vec::new(), Vec::new());
        for (key, value) in keys.iter().zip(written) {
            let value = self.constant_expr(value, "after IN of PIVOT")?;
            let text = self.convert(value.clone(), &DataType::Utf8).and_then(|text| self.compute_scalar(&text))?;
            names.push(text.try_as_str().flatten().unwrap_or("null").to_owned());
            tests.push(key.clone().is_same_as(self.convert(value, key.data_type())?));
        }
        let name = if let [only] = names.as_slice() { only.clone() } else { format!("{{{}}}", names.join(", ")) };
        Ok((alias.as_ref().map_or(name, |alias| alias.value.clone()), Expr::all(tests)))
    }

    /// `values` names the columns for the values, and `label` the one that says where those came from.
    pub(crate) fn unpivot(
        &mut self,
        rows: Rows,
        values: &ast::Expr,
        label: &ast::Ident,
        sources: &[ExprWithAlias],
        nulls: Option<&NullInclusion>,
    ) -> Result<Rows> {
        let (mut new_rows, mut used) = (Vec::new(), ColumnSet::new());
        for ExprWithAlias { expr, alias } in sources {
            if listed(expr).len() != listed(values).len() {
                return Err(invalid(format!("UNPIVOT needs {} here", counted(listed(values).len(), "column"))).at(expr));
            }
            let name = listed(expr).iter().map(column_name).collect::<Result<Vec<_>>>()?.join("_");
            new_rows.push(vec![(
                Some(label.value.clone()),
                Expr::literal(alias.as_ref().map_or(name, |own| own.value.clone())),
            )]);
        }
        for (position, name) in listed(values).iter().enumerate() {
            let cells = sources.iter().map(|source| &listed(&source.expr)[position]);
            let cells = self.in_block(rows.scope.clone(), Clause::Other("in UNPIVOT"), |binder| binder.exprs(cells))?;
            used.extend(cells.iter().filter_map(Expr::as_column).cloned());
            let (name, cells) =
                (column_name(name)?, self.unify(cells, CoercionReason::Listed, "the columns of UNPIVOT")?);
            new_rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push((Some(name.to_owned()), cell)));
        }
        let (list, mut inputs) = (self.list_of_rows(new_rows)?, Inputs::new(&rows.plan));
        let item = Column::new("item", item_type(list.data_type())?);
        let lists = vec![Unnested { list: inputs.column(&list), item: item.clone() }];
        let cells = self.all_fields(&(&item).into())?;
        let plan = inputs.finish(rows.plan).then(Operation::Unnest { lists, keeps_empty: false });
        let Relation { mut plan, columns } = Relation::select(plan, cells.iter().cloned());
        if nulls != Some(&NullInclusion::IncludeNulls) {
            plan = plan.filter(vec![Expr::any(columns[1..].iter().map(|column| Expr::from(column).is_not_null()))]);
        }
        let others = rows.scope.starred().filter(|field| !used.contains(&field.column)).cloned();
        let new = cells.into_iter().zip(columns).map(|((name, _), column)| Field::new(name, column));
        Ok(Rows { plan, scope: Scope::from_iter(others.chain(new)) })
    }
}
