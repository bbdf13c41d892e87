//! The results of statements other than queries.
//!
//! Each statement has at least one result column. A JDBC client takes a statement with none for an
//! update, and may then run it twice.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use tarn_history::{Ref, RefKind};

use crate::Result;

pub(crate) fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))?)
}

pub(crate) fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(Vec::from_iter(values)))
}

pub(crate) fn status() -> Result<RecordBatch> {
    batch([("status", texts(["OK"]))])
}

pub(crate) fn count(rows: i64) -> Result<RecordBatch> {
    batch([("count", Arc::new(Int64Array::from(vec![rows])))])
}

pub(crate) fn merged(name: &str, hash: &str) -> Result<RecordBatch> {
    batch([("name", texts([name])), ("hash", texts([hash]))])
}

/// The columns and words of Nessie's SQL extensions.
pub(crate) fn references(refs: &[Ref]) -> Result<RecordBatch> {
    refs_as("refType", ["Branch", "Tag"], refs)
}

/// The rows of `system.refs`, in the words of Iceberg's own `refs` table.
pub(crate) fn system_refs(refs: &[Ref]) -> Result<RecordBatch> {
    refs_as("type", ["BRANCH", "TAG"], refs)
}

fn refs_as(column: &str, [branch, tag]: [&str; 2], refs: &[Ref]) -> Result<RecordBatch> {
    batch([
        (column, texts(refs.iter().map(|found| if found.kind == RefKind::Branch { branch } else { tag }))),
        ("name", texts(refs.iter().map(|found| &found.name))),
        ("hash", texts(refs.iter().map(|found| found.hash.to_string()))),
    ])
}
