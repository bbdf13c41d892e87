//! Implements `read_csv`, `read_json` and `read_parquet`.
//!
//! A query's columns must be known before it runs, so the importer goes through text files once while the query is
//! bound, and again for the rows. Files in S3 are copied to a temporary folder first.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef, TimeUnit};
use datafusion::catalog::TableProvider;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use futures::{StreamExt, TryStreamExt};
use tarn_format::NestedField;
use tarn_import::{Format, Import, Input, Options, Progress};
use tarn_parquet::Zone;
use tarn_parser::FileFunction;
use tarn_store::{Location, Storage};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;

use crate::{Error, Result};

const CONCURRENT_DOWNLOADS: usize = 8;
const DOWNLOAD_PART_BYTES: u64 = 16 << 20;
/// How many batches the reader may be ahead of the query.
const QUEUED_BATCHES: usize = 2;

/// How to read some files.
#[derive(Clone, PartialEq)]
pub(crate) struct ReadSettings {
    pub(super) options: Options,
    /// The columns of the table that the files are loaded into, which then decide names and types.
    pub(super) table: Option<Schema>,
}

/// Files whose columns are settled.
pub(crate) struct Opened {
    pub(super) import: Import,
    copies: Copies,
}

/// For each file, its temporary copy if it lies in S3. The copies are removed with the last clone.
type Copies = Arc<[Option<TempPath>]>;

impl Opened {
    /// `earlier` is another reading of the same files by the same statement, whose copies are used again.
    pub(super) async fn new(
        storage: &Storage,
        files: &[Location],
        ReadSettings { options, table }: ReadSettings,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let copies = match earlier {
            Some(earlier) => earlier.copies.clone(),
            None => {
                let downloads = Vec::from_iter(files.iter().map(|file| download(storage, file)));
                futures::stream::iter(downloads).buffered(CONCURRENT_DOWNLOADS).try_collect::<Vec<_>>().await?.into()
            }
        };
        let named = Vec::from_iter(files.iter().zip(copies.iter()).map(|(file, copy)| match copy {
            Some(copy) => (file.to_string(), copy.to_path_buf()),
            None => file.local_path().map(|path| (path.display().to_string(), path)).unwrap_or_default(),
        }));
        let stop = StopOnDrop(Progress::default());
        let progress = stop.0.clone();
        let import = blocking(move || {
            let inputs = named.into_iter().map(|(name, path)| Input::named(&name, path)).collect::<Result<Vec<_>, _>>();
            inputs.and_then(|inputs| Import::plan(inputs, options, table.as_ref(), &progress)).map_err(explained)
        });
        Ok(Self { import: import.await?, copies })
    }
}

/// Ends the importer's pass when the statement is stopped.
struct StopOnDrop(Progress);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// Copies a file from S3. `None` for a file that is on disk already.
async fn download(storage: &Storage, file: &Location) -> Result<Option<TempPath>> {
    if file.local_path().is_some() {
        return Ok(None);
    }
    let no_copy = |error| {
        Error::new(tarn_error::ErrorKind::Unavailable, format!("cannot make a temporary copy of {file}: {error}"))
    };
    let (copy, path) = NamedTempFile::with_prefix("tarn-").map_err(no_copy)?.into_parts();
    let (mut copy, before) = (tokio::fs::File::from_std(copy), storage.stat(file).await?);
    for start in (0..before.size).step_by(DOWNLOAD_PART_BYTES as usize) {
        let part = start..before.size.min(start + DOWNLOAD_PART_BYTES);
        for bytes in storage.get_ranges(file, std::slice::from_ref(&part)).await? {
            copy.write_all(&bytes).await.map_err(no_copy)?;
        }
    }
    copy.flush().await.map_err(no_copy)?;
    let after = storage.stat(file).await?;
    if (after.size, after.written_micros) != (before.size, before.written_micros) {
        return Err(Error::invalid(format!("{file} changed while it was read")));
    }
    Ok(Some(path))
}

/// How a call with these named arguments reads its files. Times without an offset are those of `zone`.
pub(crate) fn read_settings(function: FileFunction, arguments: &[(&str, String)], zone: &Zone) -> Result<ReadSettings> {
    let (format, names): (_, &[&str]) = match function {
        FileFunction::Csv => (Format::Delimited, &Options::NAMES),
        FileFunction::Json => {
            (Format::Json, &["date_order", "decimal_mark", "encoding", "exclude", "null", "records", "type"])
        }
        FileFunction::Parquet => (Format::Parquet, &["exclude", "type"]),
    };
    let mut options = Options { format: Some(format), ..Options::default() };
    for (name, value) in arguments {
        if !names.contains(name) {
            return Err(Error::invalid(format!(
                "{} has no option {name}; it has {}",
                function.name(),
                names.join(", ")
            )));
        }
        options.set(name, value).map_err(|why| Error::invalid(format!("{name} cannot be '{value}': {why}")))?;
    }
    options.types.iter_mut().for_each(|(_, kind)| *kind = zone.label(kind));
    Ok(ReadSettings { options, table: None })
}

/// The importer's advice names the flags of `tarn import`, so this adds how SQL spells them.
fn explained(error: tarn_import::Error) -> Error {
    let message = error.to_string();
    let flags = Options::NAMES.map(|name| (format!("--{}", name.replace('_', "-")), name));
    match flags.iter().find(|(flag, _)| message.contains(flag)) {
        Some((flag, name)) => Error::invalid(format!("{message}. In SQL, {flag} is the argument {name} => '...'")),
        None => Error::invalid(message),
    }
}

/// A table with the files' rows, in the types that a table of the lake would give them.
pub(crate) fn as_table(opened: Arc<Opened>, zone: Zone) -> Result<Arc<dyn TableProvider>> {
    let columns =
        opened.import.schema().fields().iter().map(|field| tarn_parquet::iceberg_field_in(field, TimeUnit::Nanosecond));
    let columns: Arc<[NestedField]> = columns.collect::<Result<_, _>>()?;
    let field = |column: &NestedField| {
        Ok(Field::new(&column.name, zone.label(&tarn_parquet::arrow_type(&column.field_type)?), true))
    };
    let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Result<Vec<_>>>()?));
    Ok(tarn_operators::streamed(schema.clone(), move |_| {
        let mut stream = RecordBatchReceiverStream::builder(schema.clone(), QUEUED_BATCHES);
        let (sender, opened) = (stream.tx(), opened.clone());
        let (columns, schema, zone) = (columns.clone(), schema.clone(), zone.clone());
        stream.spawn_blocking(move || {
            let send =
                |batch| sender.blocking_send(converted(&batch, &columns, &schema, &zone).map_err(Into::into)).is_ok();
            match opened.import.read(&Progress::default(), send) {
                Ok(()) | Err(tarn_import::Error::Stopped) => Ok(()),
                Err(error) => Err(explained(error).into()),
            }
        });
        stream.build().boxed()
    })?)
}

fn converted(batch: &RecordBatch, columns: &[NestedField], schema: &SchemaRef, zone: &Zone) -> Result<RecordBatch> {
    let convert = |(array, column)| Ok(zone.label_array(tarn_parquet::assign(array, column, &zone.clone().into())?)?);
    Ok(RecordBatch::try_new(schema.clone(), batch.columns().iter().zip(columns).map(convert).collect::<Result<_>>()?)?)
}

pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(tarn_error::Error::bug)?
}
