//! Prints results.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;

use crate::client::Answer;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    /// Aligned columns
    Table,
    /// Comma-separated values with a header; NULL is an empty field
    Csv,
    /// One JSON object for each row, on a line of its own
    Json,
}

/// CSV and JSON stream. A table needs all rows to know its widths.
pub(crate) async fn print(Answer { schema, mut batches }: Answer, format: Format) -> anyhow::Result<()> {
    let mut stdout = io::stdout();
    if let Format::Table = format {
        let mut all: Vec<_> = batches.try_collect().await?;
        all.push(RecordBatch::new_empty(schema));
        let table =
            arrow::util::pretty::pretty_format_batches_with_options(&all, &FormatOptions::new().with_null("NULL"))?;
        return Ok(writeln!(stdout, "{table}")?);
    }
    let mut next = Some(batches.try_next().await?.unwrap_or_else(|| RecordBatch::new_empty(schema)));
    let mut is_first = true;
    while let Some(batch) = next {
        let mut bytes = Vec::new();
        if let Format::Csv = format {
            let header = std::mem::take(&mut is_first);
            arrow::csv::WriterBuilder::new().with_header(header).build(&mut bytes).write(&flatten(&batch)?)?;
        } else {
            json(&batch, &mut bytes)?;
        }
        stdout.write_all(&bytes)?;
        next = batches.try_next().await?;
    }
    Ok(())
}

fn json(batch: &RecordBatch, bytes: &mut Vec<u8>) -> anyhow::Result<()> {
    let builder = arrow::json::WriterBuilder::new()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(crate::json::Lossless));
    Ok(builder.build::<_, arrow::json::writer::LineDelimited>(bytes).write(batch)?)
}

/// CSV has no nesting, so lists, maps and structs go as the text that a table shows.
fn flatten(batch: &RecordBatch) -> anyhow::Result<RecordBatch> {
    let text = |array: &ArrayRef| -> anyhow::Result<ArrayRef> {
        if !array.data_type().is_nested() {
            return Ok(array.clone());
        }
        let formatter = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL"))?;
        let rows =
            (0..array.len()).map(|row| array.is_valid(row).then(|| formatter.value(row).try_to_string()).transpose());
        Ok(Arc::new(rows.collect::<Result<StringArray, _>>()?))
    };
    let columns =
        batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, array)| Ok((field.name(), text(array)?)));
    Ok(RecordBatch::try_from_iter(columns.collect::<anyhow::Result<Vec<_>>>()?)?)
}

/// Whether the reader of stdout, such as `head`, has seen enough. That is a failure only if it leaves work undone.
pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
