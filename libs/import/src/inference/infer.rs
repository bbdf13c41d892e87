//! Chooses a column's type, decimal mark and date order from its tallies. A type is chosen only if it keeps every
//! value; otherwise the column is text.

use arrow::datatypes::DataType;

use crate::error::counted;
use crate::inference::profile::Survey;
use crate::inference::tally::{MARKS, Numbers, ORDERS, Sample, Tallies};
use crate::types::{TIME, WALL_CLOCK, instant};
use crate::values::convert::Spelling;
use crate::values::number::MAX_DIGITS;
use crate::{DateOrder, DecimalMark, Error, Options, Result};

/// The widest decimal that Parquet stores in 64 bits.
const SHORT_DECIMAL: i32 = 18;
/// How many more digits before the point a short decimal must leave for later rows.
const HEADROOM: i32 = 3;
/// Numbers with more places than this were floats before they were text.
const MAX_FIXED_PLACES: i32 = 9;

const DATE_WORDS: [&str; 8] = ["date", "day", "time", "datetime", "timestamp", "at", "created", "datum"];

/// Infers the type of one column at a time, using evidence from the other columns too.
pub(crate) struct TypeInference<'a> {
    options: &'a Options,
    /// The decimal marks and date orders that some column proves, because it cannot be read with any other.
    proven_marks: Vec<DecimalMark>,
    proven_orders: Vec<DateOrder>,
    /// Whether all files are JSON or comma-separated, where a point is a decimal point.
    prefers_point: bool,
    pub(crate) notes: Vec<String>,
    /// Set when a number type is inferred that would show some value with other digits than the file has.
    pub(crate) changes_digits: bool,
}

impl<'a> TypeInference<'a> {
    pub(crate) fn new(survey: &Survey<'a>) -> Self {
        let columns = || survey.columns.profiles.iter().map(|profile| &profile.scalars);
        let proves_mark = |mark: &DecimalMark| {
            let proves = |column: &Tallies| {
                let numbers = &column.numbers[*mark as usize];
                numbers.tally.fits_all() && numbers.marked.is_some() && best_marks(column) == [*mark]
            };
            columns().any(proves)
        };
        let proves_order = |order: &DateOrder| {
            let fits = |column: &Tallies| column.moments[*order as usize].tally.fits_all();
            columns().any(|column| fits(column) && best_orders(column) == [*order])
        };
        Self {
            options: survey.options,
            changes_digits: false,
            proven_marks: MARKS.into_iter().filter(proves_mark).collect(),
            proven_orders: ORDERS.into_iter().filter(proves_order).collect(),
            prefers_point: survey.delimiters.iter().all(|delimiter| *delimiter == b','),
            notes: Vec::new(),
        }
    }

    /// How to read the values of a column that has this type.
    pub(crate) fn spelling(&mut self, name: &str, column: &Tallies, data_type: &DataType) -> Result<Spelling> {
        let mut spelling = Spelling {
            mark: self.options.decimal_mark.unwrap_or(DecimalMark::Point),
            order: self.options.date_order.unwrap_or(DateOrder::Ymd),
        };
        match data_type {
            DataType::Date32 | DataType::Timestamp(..) => {
                spelling.order = self.order(name, column)?;
                if let Some(sample) = column.order_doubt.sample().filter(|_| self.options.date_order.is_none()) {
                    let first = if spelling.order == DateOrder::Mdy { "month" } else { "day" };
                    self.borrowed(name, sample, &format!("the {first} first"), "--date-order");
                }
                let moments = &column.moments[spelling.order as usize];
                if let Some(Sample { quoted, .. }) = &moments.nanos {
                    self.notes.push(format!("{name}: times such as {quoted} are cut to microseconds"));
                }
                if matches!(data_type, DataType::Timestamp(_, Some(_))) && moments.without_offset.is_some() {
                    self.notes.push(format!("{name}: times without an offset are taken to be in UTC"));
                }
            }
            DataType::Utf8 => {
                if let Some(Sample { quoted, .. }) = &column.first_missing {
                    let count = counted(column.missing, "value");
                    self.notes
                        .push(format!("{name}: kept {count} like {quoted} as text; for NULL, use --null {quoted}"));
                }
            }
            _ if data_type.is_numeric() => {
                spelling.mark = self.mark(name, column)?;
                let is_point = spelling.mark == DecimalMark::Point;
                let is_given =
                    self.options.decimal_mark.is_some() || (is_point && self.prefers_point && !column.comma_matters);
                if let Some(sample) = column.mark_doubt.sample().filter(|_| !is_given) {
                    self.borrowed(
                        name,
                        sample,
                        if is_point { "a decimal point" } else { "a decimal comma" },
                        "--decimal-mark",
                    );
                }
            }
            _ => {}
        }
        Ok(spelling)
    }

    /// The type of a new column.
    pub(crate) fn data_type(&mut self, name: &str, column: &Tallies) -> Result<DataType> {
        let numbers = &column.numbers[self.options.decimal_mark.unwrap_or(best_marks(column)[0]) as usize];
        let moments = &column.moments[self.options.date_order.unwrap_or(best_orders(column)[0]) as usize];
        let is_quoted = column.strings == column.values;
        if is_quoted && (numbers.tally.fits_all() || column.booleans.fits_all()) {
            if numbers.code.is_none() {
                self.notes.push(format!("{name} is STRING, since its values are in quotes; --type converts them"));
            }
            Ok(DataType::Utf8)
        } else if column.booleans.fits_all() {
            Ok(DataType::Boolean)
        } else if numbers.tally.fits_all() {
            self.number_type(name, column, numbers)
        } else if moments.tally.fits_all() {
            Ok(match (moments.has_offset, &moments.without_offset) {
                (true, Some(sample)) => self.text(name, sample, "has no UTC offset, unlike other values"),
                (true, None) => instant(),
                (false, _) if moments.has_time => WALL_CLOCK,
                (false, _) => DataType::Date32,
            })
        } else if column.times.fits_all() {
            Ok(TIME)
        } else {
            let readings = [
                (&numbers.tally, "is not a number like the others"),
                (&moments.tally, "is not a date like the others"),
                (&column.booleans, "is not true or false"),
                (&column.times, "is not a time of day"),
            ];
            let near = readings.into_iter().find(|(tally, _)| tally.hits > 0 && tally.hits * 2 >= column.values);
            Ok(match near.and_then(|(tally, why)| Some((tally.first_miss.as_ref()?, why))) {
                Some((sample, why)) => self.text(name, sample, why),
                None => match column.first.as_ref().filter(|_| column.has_unit) {
                    Some(sample) => self.text(name, sample, "has a currency or a unit"),
                    None => DataType::Utf8,
                },
            })
        }
    }

    fn number_type(&mut self, name: &str, column: &Tallies, likely: &Numbers) -> Result<DataType> {
        if let Some(sample) = &likely.code {
            return Ok(self.text(name, sample, "would lose its spelling as a number"));
        }
        if self.options.decimal_mark.is_none() && best_marks(column) == [DecimalMark::Comma] {
            match (&likely.marked, &column.numbers[0].tally.first_miss) {
                // `1,2` may be a list.
                (Some(sample), _) if self.prefers_point || self.proven_marks.contains(&DecimalMark::Point) => {
                    return Err(ambiguous(
                        name,
                        sample,
                        "may have a decimal comma; use --decimal-mark comma if so, or --decimal-mark point to keep it as text",
                    ));
                }
                // `192.168.100.200` is not a number.
                (None, Some(sample)) if self.proven_marks != [DecimalMark::Comma] => {
                    return Ok(self.text(name, sample, "is a number only with --decimal-mark comma"));
                }
                _ => {}
            }
        }
        let numbers = &column.numbers[self.mark(name, column)? as usize];
        // Spreadsheets count days from 1900, which gives five digits from 1927 to 2173.
        let names_a_date = name.split(['_', '.']).any(|word| DATE_WORDS.contains(&word));
        if let Some(Sample { quoted, .. }) = column.first.as_ref().filter(|_| names_a_date && numbers.whole_digits == 5)
        {
            let remedy = "if those are a spreadsheet's dates, format them as dates there";
            self.notes.push(format!("{name} has numbers such as {quoted}; {remedy}"));
        }
        if let Some(Sample { place, quoted }) = numbers.telling_zero() {
            self.notes.push(format!(
                "{name}: {quoted} ({place}) is the same number without its last zero; if these are versions or codes, \
                 use --type {name}=STRING"
            ));
        }
        let (scale, digits) = (numbers.scale, numbers.whole_digits + numbers.scale);
        let is_decimal = !numbers.has_special && !numbers.is_cut && digits <= MAX_DIGITS;
        let is_whole = scale == 0 && !numbers.has_special;
        Ok(match (&numbers.beyond_long, &numbers.beyond_double) {
            (None, _) if is_whole => DataType::Int64,
            (Some(sample), _) if is_whole && !numbers.has_exponent => self.text(name, sample, "is too long for BIGINT"),
            (_, beyond) if is_decimal && (beyond.is_some() || (1..=MAX_FIXED_PLACES).contains(&scale)) => {
                let precision = if digits + HEADROOM <= SHORT_DECIMAL { SHORT_DECIMAL } else { MAX_DIGITS };
                self.changes_digits |= numbers.has_uneven_places() || numbers.has_exponent;
                DataType::Decimal128(precision as u8, scale as i8)
            }
            (_, None) => {
                self.changes_digits = true;
                DataType::Float64
            }
            (_, Some(sample)) => self.text(name, sample, "would lose digits as a DOUBLE"),
        })
    }

    fn borrowed(&mut self, name: &str, Sample { place, quoted }: &Sample, reading: &str, flag: &str) {
        self.notes.push(format!(
            "{name}: {quoted} ({place}) is read with {reading}, going by another file or column; if that is wrong, use {flag}"
        ));
    }

    fn text(&mut self, name: &str, Sample { place, quoted }: &Sample, why: &str) -> DataType {
        self.notes.push(format!("{name} is STRING, since {quoted} ({place}) {why}"));
        DataType::Utf8
    }

    fn mark(&self, name: &str, column: &Tallies) -> Result<DecimalMark> {
        let (best, is_point) = (best_marks(column), self.prefers_point && !column.comma_matters);
        match (self.options.decimal_mark, &column.mark_matters, &self.proven_marks[..]) {
            (Some(mark), ..) => Ok(mark),
            (_, Some(sample), proven) if best.len() > 1 => match proven {
                [] | [DecimalMark::Point] if is_point => Ok(DecimalMark::Point),
                [mark] if !is_point => Ok(*mark),
                _ => Err(ambiguous(
                    name,
                    sample,
                    "may be a fraction or thousands; say what comes before a fraction, with --decimal-mark point or \
                     --decimal-mark comma",
                )),
            },
            _ => Ok(best[0]),
        }
    }

    fn order(&self, name: &str, column: &Tallies) -> Result<DateOrder> {
        if let Some(order) = self.options.date_order {
            return Ok(order);
        }
        // Nothing is known of the values in a map, so none is guessed at.
        if column.values == 0 {
            return Ok(DateOrder::Ymd);
        }
        let best = best_orders(column);
        if let Some(sample) = &column.moments[best[0] as usize].short_year {
            let problem = "has a two-digit year; use --date-order dmy, mdy or ymd, which reads it as 1969 to 2068";
            return Err(ambiguous(name, sample, problem));
        }
        match (&column.order_matters, &self.proven_orders[..]) {
            (Some(_), [order]) if best.contains(order) => Ok(*order),
            (Some(sample), _) if best.len() > 1 => Err(ambiguous(
                name,
                sample,
                "may have the day or the month first; use --date-order dmy or --date-order mdy",
            )),
            _ => Ok(best[0]),
        }
    }
}

fn ambiguous(name: &str, sample: &Sample, problem: &str) -> Error {
    sample.place.column(name).ambiguous(format!("{} {problem}", sample.quoted))
}

/// The readings that accept the most values. There is at least one.
fn best<T: Copy>(choices: &[T], hits: impl Fn(T) -> u64) -> Vec<T> {
    let most = choices.iter().map(|choice| hits(*choice)).max();
    choices.iter().copied().filter(|choice| Some(hits(*choice)) == most).collect()
}

fn best_marks(column: &Tallies) -> Vec<DecimalMark> {
    best(&MARKS, |mark| column.numbers[mark as usize].tally.hits)
}

fn best_orders(column: &Tallies) -> Vec<DateOrder> {
    best(&ORDERS, |order| column.moments[order as usize].tally.hits)
}
