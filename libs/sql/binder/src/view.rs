//! Gives a view's query the columns that were stored with the view.
//!
//! A view finds its columns by name, since a `*` in its query may give more of them later, or give them in another
//! order. One that Spark has stored finds them by position if the names are unknown, or are Spark's names for computed
//! columns.

use std::sync::Arc;

use arrow::datatypes::DataType;
use tarn_algebra::{Column, Expr, Relation, Shared};
use tarn_error::Error;
use tarn_format::{NestedField, ViewOrigin, ViewQuery};

use tarn_spark::types;

use crate::error::{Fault, one_of};
use crate::scope::{Field, Rows, same_name};
use crate::{Binder, old_views};

/// The bound query of a view.
pub struct View {
    pub(crate) rows: Arc<Shared>,
    pub(crate) names: Vec<String>,
}

impl View {
    /// The name and type of each column.
    pub fn columns(&self) -> impl Iterator<Item = (&str, &DataType)> {
        self.names.iter().map(String::as_str).zip(self.rows.rows.columns.iter().map(Column::data_type))
    }

    /// A number that no other bound view has. Binding the same view again gives a new one.
    pub fn id(&self) -> u64 {
        self.rows.id
    }
}

impl Binder<'_> {
    /// Binds `query`, which is the parsed text of `stored`.
    pub fn bind_view(&mut self, query: &tarn_parser::Query, stored: &ViewQuery) -> Result<View, Error> {
        self.is_old_view = stored.origin == ViewOrigin::FirstRelease;
        let Rows { plan, scope } = self.query(&query.tree).map_err(Fault::without_position)?;
        let (mut unused, columns) = (UnmatchedColumns(scope.starred().collect()), stored.schema.as_struct().fields());
        let fields: Vec<_> = match stored.origin {
            ViewOrigin::FirstRelease => old_views::fields_for(&stored.columns, unused),
            ViewOrigin::Spark { .. } => {
                let in_order = unused.0.iter().copied().map(Some).chain(std::iter::repeat(None)).take(columns.len());
                let in_order = Vec::from_iter(in_order);
                let by_name =
                    Vec::from_iter(stored.columns.iter().map(|name| unused.take(|field| same_name(&field.name, name))));
                if by_name.iter().flatten().count() == columns.len() { by_name } else { in_order }
            }
            // A name that is made up from an item's text changes with its quotes, which are rewritten when a view is
            // stored.
            ViewOrigin::DataFusionDialect | ViewOrigin::SparkDialect => {
                let by_name =
                    Vec::from_iter(stored.columns.iter().map(|name| unused.take(|field| same_name(&field.name, name))));
                let or_made_up = |(found, name): (Option<_>, &String)| {
                    found.or_else(|| unused.take(|field| field.has_made_up_name && name.contains(['"', '\''])))
                };
                by_name.into_iter().zip(&stored.columns).map(or_made_up).collect()
            }
        };
        let mut values = Vec::new();
        for (position, (field, column)) in fields.into_iter().zip(columns).enumerate() {
            let name = stored.columns.get(position).unwrap_or(&column.name);
            let field = field.ok_or_else(|| Error::invalid(format!("its query no longer has the column {name}")))?;
            let value = match (stored.origin, Expr::from(&field.column)) {
                (ViewOrigin::FirstRelease, value) => old_views::with_old_type(value, column),
                (ViewOrigin::Spark { .. }, value) => self.with_stored_type(value, column)?,
                (_, value) => value,
            };
            values.push((&column.name, value));
        }
        let names = columns.iter().map(|column| column.name.clone()).collect();
        Ok(View { rows: Shared::new(Relation::select(plan, values)), names })
    }

    /// As in Spark, a column may widen to the type that the view has stored, and must not lose anything by that.
    fn with_stored_type(&mut self, value: Expr, column: &NestedField) -> Result<Expr, Error> {
        let stored = self.context.environment.zone.label(&tarn_parquet::arrow_type(&column.field_type)?);
        if types::common(value.data_type(), &stored) != Some(types::usual(&stored)) {
            let (now, before) = (one_of(value.data_type()), one_of(&stored));
            return Err(Error::invalid(format!("its column {} was stored as {before}, and is now {now}", column.name)));
        }
        Ok(self.convert(value, &stored)?)
    }
}

/// The columns of a view's query that no column of the view has taken yet.
pub(crate) struct UnmatchedColumns<'a>(Vec<&'a Field>);

impl<'a> UnmatchedColumns<'a> {
    /// Takes the first one that is meant.
    pub(crate) fn take(&mut self, is_meant: impl Fn(&Field) -> bool) -> Option<&'a Field> {
        let position = self.0.iter().position(|field| is_meant(field))?;
        Some(self.0.remove(position))
    }
}
