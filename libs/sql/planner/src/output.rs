//! The schema of a result: names as the query wrote them, and types that every client can read.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::error::Result;
use tarn_parser::ast::{self, SelectItem, SetExpr};

pub(crate) fn schema(planned: &Schema, statement: &ast::Statement) -> SchemaRef {
    let mut names: Vec<_> = planned.fields().iter().map(|field| field.name().clone()).collect();
    // A `*` has any number of columns, so the items before it count from the front and those after from the back.
    let items = match statement {
        ast::Statement::Query(query) => select_list(query),
        _ => &[],
    };
    let is_one_each = items.len() == names.len() && items.iter().all(|item| name(item, true).is_some());
    let name = |item| name(item, is_one_each);
    names.iter_mut().zip(items.iter().map_while(name)).for_each(|(planned, written)| *planned = written);
    names.iter_mut().rev().zip(items.iter().rev().map_while(name)).for_each(|(planned, written)| *planned = written);
    let fields =
        names.into_iter().zip(planned.fields()).map(|(name, field)| Field::new(name, plain(field.data_type()), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Gives a batch of the plan the result's schema.
pub(crate) fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(array, field)| cast_with_options(array, field.data_type(), &strict));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_, _>>()?, &options)?)
}

/// The select list that names the result's columns.
fn select_list(query: &ast::Query) -> &[SelectItem] {
    use ast::SetQuantifier::{All, Distinct, None};
    let mut body = query.body.as_ref();
    while query.pipe_operators.is_empty() {
        match body {
            SetExpr::Select(select) => return &select.projection,
            SetExpr::Query(inner) => return select_list(inner),
            SetExpr::SetOperation { left, set_quantifier: All | Distinct | None, .. } => body = left,
            _ => break,
        }
    }
    &[]
}

/// The name of an item that is exactly one column.
fn name(item: &SelectItem, is_one_column: bool) -> Option<String> {
    match item {
        SelectItem::ExprWithAlias { expr, .. } | SelectItem::UnnamedExpr(expr) if !is_one_column && is_unnest(expr) => {
            None
        }
        SelectItem::ExprWithAlias { alias, .. } | SelectItem::UnnamedExpr(ast::Expr::Identifier(alias)) => {
            Some(alias.value.clone())
        }
        SelectItem::UnnamedExpr(ast::Expr::CompoundIdentifier(parts)) => Some(parts.last()?.value.clone()),
        SelectItem::UnnamedExpr(expr) => Some(expr.to_string()),
        _ => None,
    }
}

/// Unnesting a struct gives a column for each field.
pub(crate) fn is_unnest(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("unnest"))
}

/// Many clients cannot read view, dictionary or run-end types.
pub(crate) fn plain(kind: &DataType) -> DataType {
    let field = |field: &FieldRef| Arc::new(Field::new(field.name(), plain(field.data_type()), field.is_nullable()));
    match kind {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::Dictionary(_, values) => plain(values),
        DataType::RunEndEncoded(_, values) => plain(values.data_type()),
        DataType::List(item) | DataType::ListView(item) => DataType::List(field(item)),
        DataType::LargeList(item) | DataType::LargeListView(item) => DataType::LargeList(field(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(field(item), *size),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
        DataType::Map(entries, sorted) => DataType::Map(field(entries), *sorted),
        other => other.clone(),
    }
}
