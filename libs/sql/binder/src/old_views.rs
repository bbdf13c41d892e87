//! Keeps the columns and the answers of views that Tarn 0.1.0 stored.
//!
//! Release 0.1.0 gave each column of a subquery a name of its own. A view may have stored such a name, and its query
//! may use one:
//!
//! | Query | Names in 0.1.0 |
//! |---|---|
//! | `SELECT a, a` or `SELECT a + 1, *` | `a:2` and `a + 1:1`, by the item's position |
//! | `SELECT * FROM p, q, r`, where each has `v` | `v`, `v:1` and `v:2`, by the number of the repeat |
//! | `(p JOIN q USING (k)) AS j` | `k` and `k:1`, for the key of each side |
//! | `SELECT unnest(point) FROM t` | `tarn.shop.t.point.x` and `tarn.shop.t.point.y` |
//!
//! A name that stood twice meant the first. Some results also had other types, which the places that read `is_old_view`
//! keep.

use arrow::datatypes::DataType;
use tarn_algebra::Expr;
use tarn_format::{NestedField, PrimitiveType};

use crate::scope::{Field, Scope, same_name};
use crate::view::UnmatchedColumns;

/// The query's column for each stored name.
pub(crate) fn fields_for<'a>(names: &[String], mut unused: UnmatchedColumns<'a>) -> Vec<Option<&'a Field>> {
    let mut fields = Vec::new();
    for name in names {
        // In `SELECT point.x, 5 AS x`, the name `x` was the second column's.
        let is_stored_once = names.iter().filter(|other| same_name(other, name)).count() == 1;
        let chosen = unused.take(|field| is_stored_once && !field.has_made_up_name && same_name(&field.name, name));
        fields.push(chosen.or_else(|| unused.take(|field| same_name(&field.name, name))));
    }
    // The other columns have kept their order. A plain word was never made up, so its column is really gone.
    for (field, name) in fields.iter_mut().zip(names).filter(|(field, _)| field.is_none()) {
        let is_plain_word = name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let is_repeat = |field: &Field| split_number(name).is_some_and(|(text, _)| has_name(field, text));
        *field = unused.take(|field| is_repeat(field) || (!is_plain_word && field.has_made_up_name));
    }
    fields
}

/// The column that the query means by a name of 0.1.0's, if just one can be meant.
pub(crate) fn field_called<'a>(scope: &'a Scope, words: &[&str]) -> Option<&'a Field> {
    let (name, qualifier) = words.split_last()?;
    let (text, number) = split_number(name).map_or((*name, None), |(text, number)| (text, Some(number)));
    let namesakes = scope.fields().iter().filter(|field| field.has_qualifier(qualifier) && has_name(field, text));
    let (made_up, own): (Vec<_>, Vec<_>) = namesakes.partition(|field| field.has_made_up_name);
    match (made_up.as_slice(), own.as_slice(), number) {
        ([], [only], Some(_)) | ([only], [] | [_], _) => Some(only),
        ([], repeats, Some(number)) => repeats.get(number).copied(),
        // The matching columns come from the same SQL text, so they have the same value.
        ([first, ..], [], Some(_)) => Some(first),
        _ => None,
    }
}

/// `(p JOIN q USING (k))` with the key of the second side as one more column.
pub(crate) fn with_both_keys(scope: &Scope) -> Scope {
    let hidden = Vec::from_iter(scope.fields().iter().filter(|field| field.needs_qualifier));
    let is_repeat =
        |(at, field): &(usize, &&Field)| hidden[..*at].iter().any(|other| same_name(&other.name, &field.name));
    let repeats = hidden.iter().enumerate().filter(is_repeat);
    let repeats =
        repeats.map(|(_, field)| Field { needs_qualifier: false, has_made_up_name: true, ..Field::clone(field) });
    scope.starred().cloned().chain(repeats).collect()
}

/// A count such as `row_number()` was unsigned, which a view stores as `DECIMAL(20, 0)`.
pub(crate) fn with_old_type(value: Expr, stored: &NestedField) -> Expr {
    match (value.data_type(), stored.field_type.as_primitive_type()) {
        (DataType::Int64, Some(PrimitiveType::Decimal { precision: 20, scale: 0 })) => value.cast(&DataType::UInt64),
        _ => value,
    }
}

/// `a:2` as `a` and 2.
fn split_number(name: &str) -> Option<(&str, usize)> {
    name.rsplit_once(':').and_then(|(text, number)| Some((text, number.parse().ok()?)))
}

/// Whether `text` is the field's name, with or without qualifiers before it.
fn has_name(field: &Field, text: &str) -> bool {
    same_name(&field.name, text) || text.rsplit_once('.').is_some_and(|(_, last)| same_name(&field.name, last))
}
