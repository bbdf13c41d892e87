//! Rows for a browser. Each value is text, since JavaScript's numbers would round long integers and decimals.

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, DurationFormat, FormatOptions};
use futures::TryStreamExt;
use serde_json::{Value, json};
use tarn_export::{Encoder, Format};
use tarn_statements::Rows;

use super::Result;

const MAX_BYTES: usize = 16 << 20;
const MAX_VALUE_BYTES: usize = 64 << 10;
/// What JSON adds to a value.
const BYTES_PER_VALUE: usize = 4;

struct Grid {
    rows: Vec<Vec<Option<String>>>,
    max_rows: usize,
    bytes: usize,
}

/// Whether an answer also has its rows as a file to download.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Download {
    Csv,
    None,
}

/// Reads only as far as the limits, and says in `more` whether that left rows out.
pub(super) async fn from_rows(
    Rows { schema, mut batches }: Rows,
    max_rows: usize,
    download: Download,
) -> Result<Value> {
    let (mut grid, mut more) = (Grid { rows: Vec::new(), max_rows, bytes: 0 }, false);
    // The file has whole values, so it may pass the limit where the grid does not. Then there is no file.
    let mut csv = match download {
        Download::Csv => Some((Encoder::new(Format::Csv, schema.clone())?, Vec::new())),
        Download::None => None,
    };
    while !more && let Some(batch) = batches.try_next().await? {
        let before = grid.rows.len();
        more = !grid.take_all(&batch)?;
        if let Some((encoder, bytes)) = &mut csv {
            bytes.extend(encoder.encode(&batch.slice(0, grid.rows.len() - before))?);
        }
        csv.take_if(|(_, bytes)| bytes.len() > MAX_BYTES);
    }
    let columns = schema.fields().iter().map(|field| {
        let kind = field.data_type();
        json!({ "name": field.name(), "numeric": kind.is_numeric(), "nested": kind.is_nested() })
    });
    let csv = csv.as_ref().map(|(_, bytes)| String::from_utf8_lossy(bytes));
    Ok(json!({ "columns": Vec::from_iter(columns), "rows": grid.rows, "more": more, "csv": csv }))
}

impl Grid {
    /// Returns whether there was room.
    fn take_all(&mut self, batch: &RecordBatch) -> Result<bool> {
        let options = FormatOptions::new().with_null("NULL").with_duration_format(DurationFormat::Pretty);
        let mut columns = Vec::new();
        for column in batch.columns() {
            columns.push((ArrayFormatter::try_new(column, &options)?, column.logical_nulls()));
        }
        for row in 0..batch.num_rows() {
            if self.rows.len() == self.max_rows || self.bytes > MAX_BYTES {
                return Ok(false);
            }
            let mut values = Vec::new();
            for (formatter, nulls) in &columns {
                let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                let value = if is_null { None } else { Some(shortened(formatter.value(row).try_to_string()?)) };
                self.bytes += BYTES_PER_VALUE + value.as_ref().map_or(0, String::len);
                values.push(value);
            }
            self.rows.push(values);
        }
        Ok(true)
    }
}

fn shortened(value: String) -> String {
    if value.len() <= MAX_VALUE_BYTES {
        return value;
    }
    let (shown, rest) = value.split_at(value.floor_char_boundary(MAX_VALUE_BYTES));
    format!("{shown}… ({} more bytes are not shown)", rest.len())
}
