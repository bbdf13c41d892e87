//! The options of an import, by which the user says how the files are to be read.

use std::collections::BTreeMap;
use std::str::FromStr;

use arrow::datatypes::DataType;

use crate::types::parse_type;

/// What stands for a missing number, date or boolean, in any letter case.
const USUAL_NULLS: [&str; 8] = ["NA", "N/A", "#N/A", "NULL", "None", "NaT", "\\N", "-"];

/// How to read the files. An option that is left out is inferred from the files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// The format that every file must have.
    pub format: Option<Format>,
    /// A label such as `windows-1252`. A byte order mark wins over it.
    pub encoding: Option<String>,
    /// The ASCII character between fields.
    pub delimiter: Option<u8>,
    /// How fields are quoted. If this option is set, no quoted field is suspected of holding rows.
    pub quote: Option<Quote>,
    /// The line with the column names, or 0 for none. If this option is set, no row is taken for a title, units or
    /// totals.
    pub header_line: Option<u64>,
    /// Rows of delimited files to leave out.
    pub skip: Vec<Skip>,
    /// The key of a JSON document whose array has the rows.
    pub records: Option<String>,
    /// What comes before a fraction.
    pub decimal_mark: Option<DecimalMark>,
    /// How to read a date that does not start with a four-digit year.
    pub date_order: Option<DateOrder>,
    /// What is NULL in every column. If there are none, the usual words are NULL in all but text columns.
    pub nulls: Vec<String>,
    /// Types for the columns that no table has yet.
    pub types: Vec<(String, DataType)>,
    /// Types in place of the inferred ones, by the exact names that the columns get. A type in `types` wins.
    pub preferred_types: BTreeMap<String, DataType>,
    /// The columns that the rows will fill by position. A header that looks like a row of data must name one of them,
    /// since nobody would notice if it were a row.
    pub expected_names: Vec<String>,
    /// Columns of the files to leave out.
    pub exclude: Vec<String>,
    /// Whether a column that the table lacks is read as a new one. If not, it is an error.
    pub adds_columns: bool,
    /// Whether the files' columns go into the table's in order, whatever their names.
    pub matches_by_position: bool,
}

impl Options {
    /// The names that [`Self::set`] takes. Each is a flag of `tarn import`, with `_` for `-`.
    pub const NAMES: [&str; 11] = [
        "date_order",
        "decimal_mark",
        "delimiter",
        "encoding",
        "exclude",
        "header_line",
        "null",
        "quote",
        "records",
        "skip",
        "type",
    ];

    /// Sets an option from text. `exclude`, `null`, `skip` and `type` add to a list, and the others can be set once.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        fn once<T>(option: &mut Option<T>, value: T) -> Result<(), &'static str> {
            option.replace(value).map_or(Ok(()), |_| Err("it is given twice"))
        }
        match name {
            "date_order" => once(&mut self.date_order, value.parse()?)?,
            "decimal_mark" => once(&mut self.decimal_mark, value.parse()?)?,
            "delimiter" => once(&mut self.delimiter, parse_delimiter(value)?)?,
            "encoding" => once(&mut self.encoding, value.to_owned())?,
            "exclude" => self.exclude.push(value.to_owned()),
            "header_line" => once(&mut self.header_line, value.parse().map_err(|_| "it is a line's number, or 0")?)?,
            "null" => self.nulls.push(value.to_owned()),
            "quote" => once(&mut self.quote, value.parse()?)?,
            "records" => once(&mut self.records, value.to_owned())?,
            "skip" => self.skip.extend(value.split(',').map(str::parse).collect::<Result<Vec<Skip>, _>>()?),
            "type" => self.types.push(parse_column_type(value)?),
            _ => return Err("there is no such option"),
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn is_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|word| word == text)
    }

    /// Whether this is NULL unless its column is text.
    #[inline]
    pub(crate) fn is_missing(&self, text: &str) -> bool {
        let may_be_usual = text.len() <= 4 && !text.starts_with(|first: char| first.is_ascii_digit());
        let is_usual = || may_be_usual && USUAL_NULLS.iter().any(|word| word.eq_ignore_ascii_case(text));
        text.is_empty() || if self.nulls.is_empty() { is_usual() } else { self.is_null(text) }
    }
}

/// Reads `COLUMN=TYPE`.
pub fn parse_column_type(text: &str) -> Result<(String, DataType), &'static str> {
    let (column, name) = text.rsplit_once('=').ok_or("it has the form COLUMN=TYPE")?;
    let types = "the types are STRING, BOOLEAN, INT, BIGINT, FLOAT, DOUBLE, DECIMAL(p,s), DATE, TIME, TIMESTAMP and \
                 TIMESTAMP_NTZ";
    Ok((column.to_owned(), parse_type(name).ok_or(types)?))
}

/// Reads the character between fields, or the word `tab`.
pub fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("it is tab, or one ASCII character other than a quote or a line end"),
    }
}

/// The format of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// CSV, with any delimiter.
    Delimited,
    /// A JSON document, or JSON Lines.
    Json,
    /// Parquet.
    Parquet,
}

/// How a field that has a delimiter, a line end or a quote in it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Quote {
    /// `"say ""hi"""`
    Double,
    /// `"say \"hi\""`, as MySQL writes it.
    Backslash,
    /// A quote is a character like any other.
    None,
}

impl FromStr for Quote {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "double" => Ok(Self::Double),
            "backslash" => Ok(Self::Backslash),
            "none" => Ok(Self::None),
            _ => Err("it is double, backslash or none"),
        }
    }
}

/// The character before a fraction. The other one may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

impl FromStr for DecimalMark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err("it is point or comma"),
        }
    }
}

/// The order of day, month and year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DateOrder {
    /// `31/01/2024`
    Dmy,
    /// `01/31/2024`
    Mdy,
    /// `24/01/31`
    Ymd,
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "dmy" => Ok(Self::Dmy),
            "mdy" => Ok(Self::Mdy),
            "ymd" => Ok(Self::Ymd),
            _ => Err("it is dmy, mdy or ymd"),
        }
    }
}

/// Rows to leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Skip {
    /// The rows that start on the first of these lines, on the second, or in between.
    Lines(u64, u64),
    /// The last row that is not blank.
    Last,
}

impl FromStr for Skip {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (from, to) = text.split_once('-').unwrap_or((text, text));
        match (from.parse(), to.parse()) {
            (Ok(from), Ok(to)) if 0 < from && from <= to => Ok(Self::Lines(from, to)),
            _ if text == "last" => Ok(Self::Last),
            _ => Err("it is a line such as 2, a range such as 2-4, or last"),
        }
    }
}
