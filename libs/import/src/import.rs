//! Runs the two passes over the files: one settles the columns, and the other gives the rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};

use crate::build::{Batcher, Group};
use crate::columnar::Columnar;
use crate::inference::profile::Survey;
use crate::{Error, Format, Input, Options, Progress, Result, plan, rows};

/// Files whose columns and types are settled.
pub struct Import {
    inputs: Arc<[Input]>,
    options: Options,
    /// The table's column names, for files without a header.
    by_position: Vec<String>,
    reader: Reader,
    schema: SchemaRef,
    rows: u64,
    notes: Vec<String>,
    with_changed_digits: Vec<String>,
}

enum Reader {
    Text(Group),
    Parquet(Columnar),
}

impl Import {
    /// Reads text files through, and Parquet files' footers. With a `table`, its columns decide names and types.
    ///
    /// A string column of the table that has the extension type `arrow.uuid` takes only UUIDs.
    pub fn plan(
        inputs: impl Into<Arc<[Input]>>,
        options: Options,
        table: Option<&Schema>,
        progress: &Progress,
    ) -> Result<Self> {
        let inputs: Arc<[Input]> = inputs.into();
        let by_position: Vec<_> = table.iter().flat_map(|t| t.fields()).map(|field| field.name().clone()).collect();
        let first = inputs.first().ok_or_else(|| Error::Options("there is no file to import".to_owned()))?;
        if let Some(other) = inputs.iter().find(|input| input.is_parquet != first.is_parquet) {
            let problem = format!("only one of it and {} is Parquet; import the two kinds apart", first.place);
            return Err(other.place.invalid(problem));
        }
        if options.format.is_some_and(|format| (format == Format::Parquet) != first.is_parquet) {
            return Err(first.place.invalid(if first.is_parquet {
                "it is Parquet, not text"
            } else {
                "it is not Parquet"
            }));
        }
        let mut with_changed_digits = Vec::new();
        let (fields, rows, mut notes, reader) = if first.is_parquet {
            refuse_text_options(first, &options)?;
            let columnar = Columnar::plan(&inputs, table, &options)?;
            (columnar.fields.clone().into(), columnar.rows, columnar.notes.clone(), Reader::Parquet(columnar))
        } else {
            let mut survey = Survey::new(&options);
            inputs.iter().try_for_each(|input| rows::read(input, &options, &by_position, progress, &mut survey))?;
            let plan = plan::rows(&survey, table)?;
            with_changed_digits = plan.with_changed_digits;
            (plan.group.fields(), survey.rows, [survey.notes, plan.notes].concat(), Reader::Text(plan.group))
        };
        if fields.is_empty() && (table.is_none() || rows > 0) {
            return Err(first.place.invalid("there are no columns to import"));
        }
        let absent: Vec<_> = by_position.iter().filter(|name| fields.find(name).is_none()).cloned().collect();
        if !absent.is_empty() && rows > 0 {
            notes.push(format!("not in the files, so left at their default or NULL: {}", absent.join(", ")));
        }
        Ok(Self {
            inputs,
            options,
            by_position,
            reader,
            schema: Arc::new(Schema::new(fields)),
            rows,
            notes,
            with_changed_digits,
        })
    }

    /// The columns of the batches. Of a table's columns it has only those that the files fill.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// How many rows [`Self::read`] gives.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// What was skipped or guessed, and why a column is text.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Whether the type that was inferred for a column, or for a part of it, shows some number with other digits than the
    /// files have. Beside `2.25`, for example, `1.1` becomes `1.10`.
    pub fn changes_digits(&self, column: &str) -> bool {
        self.with_changed_digits.iter().any(|name| name == column)
    }

    /// Gives all rows to `receiver`, in order, or stops when that returns false. After an error, the batches so far
    /// are only part of the files.
    pub fn read(&self, progress: &Progress, mut receiver: impl FnMut(RecordBatch) -> bool) -> Result<()> {
        let mut count = 0;
        let receiver = &mut |batch: RecordBatch| {
            count += batch.num_rows() as u64;
            if receiver(batch) { Ok(()) } else { Err(Error::Stopped) }
        };
        match &self.reader {
            Reader::Text(group) => {
                let (group, schema, options) = (group.clone(), self.schema.clone(), &self.options);
                let mut batcher = Batcher { group, schema, options, receiver, bytes: 0 };
                for input in self.inputs.iter() {
                    rows::read(input, options, &self.by_position, progress, &mut batcher)?;
                }
            }
            Reader::Parquet(columnar) => {
                self.inputs.iter().try_for_each(|input| columnar.read(input, &self.schema, progress, receiver))?;
            }
        }
        if count != self.rows {
            let problem = format!("the files changed while they were read, from {} rows to {count}", self.rows);
            return Err(self.inputs[0].place.invalid(problem));
        }
        Ok(())
    }
}

/// The options for text would drop or change values, so to ignore them for Parquet would mislead.
fn refuse_text_options(input: &Input, options: &Options) -> Result<()> {
    let given = [
        ("--skip", !options.skip.is_empty()),
        ("--header-line", options.header_line.is_some()),
        ("--records", options.records.is_some()),
        ("--null", !options.nulls.is_empty()),
    ];
    match given.into_iter().find(|(_, is_given)| *is_given) {
        Some((flag, _)) => Err(input.place.invalid(format!("it is Parquet, and {flag} is for text files"))),
        None => Ok(()),
    }
}
