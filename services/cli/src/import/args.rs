//! The flags of `tarn import`. The flags that choose a table or drop data have no environment variable, since a
//! variable could stay set for a later import.

use std::path::PathBuf;

use anyhow::{Context, bail};
use arrow::datatypes::DataType;
use tarn_import::{DateOrder, DecimalMark, Options, Quote, Skip, parse_column_type, parse_delimiter};

use crate::connect::ConnectArgs;

const READING: &str = "Reading (worked out from the files unless given)";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// CSV, TSV, JSON, JSON Lines or Parquet files, maybe gzipped; a glob; or - for stdin
    #[arg(value_name = "FILE", required = true)]
    pub(super) files: Vec<PathBuf>,

    /// The table to create or add to, such as shop.sales [default: a new table named after the file]
    #[arg(short, long, value_name = "NAME")]
    pub(super) table: Option<String>,

    /// Replace the table's rows; its columns and its history stay
    #[arg(long, requires = "table")]
    pub(super) replace: bool,

    /// Add the files' columns that the table lacks, in the same commit as the rows
    #[arg(long, requires = "table")]
    pub(super) add_columns: bool,

    /// Partition a new table by a column, or by a field such as 'day(sold_at)'; repeatable
    #[arg(long, value_name = "FIELD")]
    pub(super) partition_by: Vec<String>,

    /// Give a new column a type, such as zip=STRING or 'price=DECIMAL(10,2)'; repeatable
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = parse_column_type)]
    types: Vec<(String, DataType)>,

    /// Leave out a column of the files; repeatable
    #[arg(long, value_name = "COLUMN")]
    exclude: Vec<String>,

    /// Check every row and show what would be imported, but commit nothing
    #[arg(long)]
    pub(super) dry_run: bool,

    #[command(flatten)]
    pub(super) connect: ConnectArgs,

    /// The text's encoding, such as utf-8, windows-1252 or shift_jis
    #[arg(long, env = "TARN_ENCODING", value_name = "NAME", help_heading = READING)]
    encoding: Option<String>,

    /// The character between fields, or tab
    #[arg(long, env = "TARN_DELIMITER", value_name = "CHAR", value_parser = parse_delimiter, help_heading = READING)]
    delimiter: Option<u8>,

    /// How a quote is written inside quotes: double or backslash; none if quotes are plain text
    #[arg(long, env = "TARN_QUOTE", value_name = "STYLE", help_heading = READING)]
    quote: Option<Quote>,

    /// What comes before a fraction: point or comma
    #[arg(long, env = "TARN_DECIMAL_MARK", value_name = "MARK", help_heading = READING)]
    decimal_mark: Option<DecimalMark>,

    /// How to read 01/02/2024: dmy, mdy or ymd
    #[arg(long, env = "TARN_DATE_ORDER", value_name = "ORDER", help_heading = READING)]
    date_order: Option<DateOrder>,

    /// A value that is NULL in every column; repeatable [default: NA, NULL and the like, but not in text columns]
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true, help_heading = READING)]
    nulls: Vec<String>,

    /// The line with the column names, or 0 for none; all rows below it are data
    #[arg(long, value_name = "LINE", help_heading = READING)]
    header_line: Option<u64>,

    /// Rows to leave out, by line, such as 2,7-9,last
    #[arg(long, value_name = "LINES", value_delimiter = ',', help_heading = READING)]
    skip: Vec<Skip>,

    /// The key of a JSON document whose array has the rows
    #[arg(long, value_name = "KEY", help_heading = READING)]
    records: Option<String>,
}

impl Args {
    pub(super) fn options(&self) -> Options {
        Options {
            format: None,
            encoding: self.encoding.clone(),
            delimiter: self.delimiter,
            quote: self.quote,
            header_line: self.header_line,
            skip: self.skip.clone(),
            records: self.records.clone(),
            decimal_mark: self.decimal_mark,
            date_order: self.date_order,
            nulls: self.nulls.clone(),
            types: self.types.clone(),
            preferred_types: Default::default(),
            expected_names: Vec::new(),
            exclude: self.exclude.clone(),
            adds_columns: self.add_columns,
            matches_by_position: false,
        }
    }

    pub(super) fn table_name(&self) -> anyhow::Result<Vec<String>> {
        match (&self.table, &self.files[..]) {
            (Some(name), _) => tarn_parser::parse_name(name).with_context(|| format!("{name} is not a table's name")),
            (None, [file]) if file.is_file() => {
                let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
                let name = name.trim_end_matches(".gz");
                match tarn_import::tidy_name(name.rsplit_once('.').map_or(name, |(stem, _)| stem)) {
                    name if name.is_empty() => bail!("name the table with --table"),
                    name => Ok(vec![name]),
                }
            }
            (None, [file]) if !file.exists() && !file.to_string_lossy().contains(['*', '?', '[']) && file != "-" => {
                bail!("there is no file {}", file.display())
            }
            (None, _) => bail!("name the table with --table; only a single file gives it its own name"),
        }
    }
}
