//! Binds `VALUES`.

use tarn_algebra::{Column, Expr, Plan, Relation};
use tarn_parser::ast;

use crate::Binder;
use crate::block::Clause;
use crate::error::{Result, counted, invalid, refuse};
use crate::expr::CoercionReason;
use crate::scope::{Field, Rows, Scope};

impl Binder<'_> {
    pub(super) fn values(
        &mut self,
        ast::Values { explicit_row: _, value_keyword, rows }: &ast::Values,
    ) -> Result<Rows> {
        refuse([(*value_keyword, "VALUE (use VALUES)")])?;
        let width = rows.first().map_or(0, |first| first.content.len());
        let mut cells_by_column = vec![Vec::with_capacity(rows.len()); width];
        self.in_block(Scope::default(), Clause::Other("in VALUES"), |binder| {
            for ast::Parens { opening_token, content, closing_token: _ } in rows {
                if content.len() != width || width == 0 {
                    let problem =
                        format!("a row of VALUES has {}, and the first has {width}", counted(content.len(), "value"));
                    return Err(invalid(problem).at(&opening_token.0));
                }
                for (cells, cell) in cells_by_column.iter_mut().zip(content) {
                    cells.push(binder.expr(cell)?);
                }
            }
            Ok(())
        })?;

        let (mut columns, mut bound_rows) = (Vec::new(), vec![Vec::with_capacity(width); rows.len()]);
        for (number, cells) in (1..).zip(cells_by_column) {
            let cells = self.unify(cells, CoercionReason::Listed, "the values in a column of VALUES")?;
            let name = format!("{}{number}", if self.context.dialect.is_spark() { "col" } else { "column" });
            columns.extend(cells.first().map(|first| Column::new(&name, first.data_type().clone())));
            bound_rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
        }
        let scope = Scope::from_iter(columns.iter().map(|column| Field::new(column.name(), column.clone())));
        let is_fixed = |cell: &Expr| cell.is_constant() || (!cell.has_subquery() && cell.columns().is_empty());
        if bound_rows.iter().flatten().all(is_fixed) {
            return Ok(Rows { plan: Plan::values(columns, bound_rows), scope });
        }
        // A row that has a subquery or an outer column is a query of its own.
        let mut branches = Vec::new();
        for row in bound_rows {
            self.count_step()?;
            branches.push(Relation::select(Plan::one_row(), columns.iter().map(Column::name).zip(row)));
        }
        let rows = if branches.len() == 1 { branches.remove(0) } else { Relation::union(branches) };
        Ok(Rows::named_like(rows, &scope))
    }
}
