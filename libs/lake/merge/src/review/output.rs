//! The form of the results that this folder gives: batches of a table's columns, with a few others in front.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use futures::stream::BoxStream;
use tarn_error::{Error, Result};
use tarn_format::NestedFieldRef;
use tarn_history::Commit;
use tarn_parquet::{UTC, from_arrow};

/// Rows that are read as they are asked for.
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Makes a commit fit to be shown to the caller, who may not read all that its message names.
pub type CommitRedactor = Arc<dyn Fn(Arc<Commit>) -> Arc<Commit> + Send + Sync>;

/// The columns that say which commit did something.
pub(super) fn commit_fields() -> Vec<Field> {
    let text = |name| Field::new(name, DataType::Utf8, true);
    let time = Field::new("_committed_at", DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())), true);
    vec![text("_commit"), text("_author"), time, text("_message")]
}

/// The arrays of [`commit_fields`].
pub(super) fn commit_arrays<'a>(commits: impl Iterator<Item = &'a Arc<Commit>> + Clone) -> Vec<ArrayRef> {
    let texts = |of: fn(&Commit) -> String| {
        Arc::new(StringArray::from_iter_values(Vec::from_iter(commits.clone().map(|commit| of(commit)))))
    };
    let times = TimestampMicrosecondArray::from_iter_values(commits.clone().map(|commit| commit.time_micros));
    vec![
        texts(|commit| commit.hash.to_string()),
        texts(|commit| commit.author.clone()),
        Arc::new(times.with_timezone(UTC)),
        texts(|commit| commit.message.clone()),
    ]
}

/// A schema of `leading`, and then the table's `columns`.
pub(super) fn schema_of(leading: Vec<Field>, columns: &[NestedFieldRef]) -> Result<SchemaRef> {
    if let Some(taken) =
        columns.iter().find(|column| leading.iter().any(|own| own.name().eq_ignore_ascii_case(&column.name)))
    {
        return Err(Error::invalid(format!("the table has a column {} of its own; rename it first", taken.name)));
    }
    let own = tarn_parquet::arrow_schema(columns)?;
    Ok(Arc::new(Schema::new(Vec::from_iter(leading.into_iter().map(Arc::new).chain(own.fields().iter().cloned())))))
}

pub(super) fn batch(schema: &SchemaRef, arrays: Vec<ArrayRef>) -> Result<RecordBatch> {
    RecordBatch::try_new(schema.clone(), arrays).map_err(from_arrow)
}
