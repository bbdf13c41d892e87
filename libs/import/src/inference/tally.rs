//! Counts how many of a column's values each *reading* accepts. A reading is one interpretation of the text: as a
//! number with either decimal mark, as a date in each order, and so on. The counts take the same memory for any number
//! of values.

use chrono::Timelike;

use crate::error::quote;
use crate::text::trimmed;
use crate::values::moment::{self, Moment};
use crate::values::number::{self, Number};
use crate::{DateOrder, DecimalMark, FilePosition, Options};

pub(crate) const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
pub(crate) const ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];

/// A reading is no longer tried once it has rejected this many values, and most of all values.
const MAX_MISSES: u64 = 50;

/// A value and where it is.
#[derive(Clone, Copy)]
pub(crate) struct ValueInFile<'a> {
    pub(crate) file: &'a FilePosition,
    pub(crate) line: u64,
    pub(crate) text: &'a str,
}

/// A value that is kept for a message.
#[derive(Debug)]
pub(crate) struct Sample {
    pub(crate) place: FilePosition,
    pub(crate) quoted: String,
}

impl ValueInFile<'_> {
    fn keep_first(&self, slot: &mut Option<Sample>) {
        if slot.is_none() {
            *slot = Some(Sample { place: self.file.line(self.line), quoted: quote(self.text) });
        }
    }
}

/// Finds a value with two readings, in a file where no other value of its column rules one out.
#[derive(Debug, Default)]
pub(crate) struct Ambiguity {
    open: Option<Sample>,
    settled_in: Option<FilePosition>,
}

impl Ambiguity {
    pub(crate) fn sample(&self) -> Option<&Sample> {
        self.open.as_ref()
    }

    fn add<T: PartialEq>(&mut self, readings: [Option<T>; 2], seen: &ValueInFile<'_>) {
        let is_settled = || self.settled_in.as_ref().is_some_and(|file| file.is_in_file_of(seen.file));
        match readings {
            [Some(first), Some(second)] if first != second && !is_settled() => seen.keep_first(&mut self.open),
            [Some(_), None] | [None, Some(_)] if !is_settled() => {
                self.open.take_if(|sample| sample.place.is_in_file_of(seen.file));
                self.settled_in = Some(seen.file.clone());
            }
            _ => {}
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) hits: u64,
    pub(crate) misses: u64,
    pub(crate) first_miss: Option<Sample>,
}

impl Tally {
    pub(crate) fn fits_all(&self) -> bool {
        self.hits > 0 && self.misses == 0
    }

    pub(crate) fn is_live(&self) -> bool {
        self.misses < MAX_MISSES || self.misses <= self.hits
    }

    fn count(&mut self, is_hit: bool, seen: &ValueInFile<'_>) {
        if is_hit {
            self.hits += 1;
        } else {
            self.misses += 1;
            seen.keep_first(&mut self.first_miss);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Numbers {
    pub(crate) tally: Tally,
    pub(crate) whole_digits: i32,
    pub(crate) scale: i32,
    pub(crate) has_special: bool,
    pub(crate) beyond_long: Option<Sample>,
    pub(crate) beyond_double: Option<Sample>,
    pub(crate) is_cut: bool,
    pub(crate) has_exponent: bool,
    pub(crate) code: Option<Sample>,
    /// A value that has this reading's decimal mark.
    pub(crate) marked: Option<Sample>,
    /// Of the values whose fraction ends in a zero, the one with the most places.
    padded: Option<Sample>,
    padded_scale: i32,
    least_scale: Option<i32>,
}

impl Numbers {
    /// A value such as `1.10`, if others have fewer places, so that its last zero may tell it from one of them.
    pub(crate) fn telling_zero(&self) -> Option<&Sample> {
        self.padded.as_ref().filter(|_| self.least_scale.is_some_and(|least| least < self.padded_scale))
    }

    /// Whether the values differ in their number of decimal places, as `7` and `7.25` do.
    pub(crate) fn has_uneven_places(&self) -> bool {
        self.least_scale.is_some_and(|least| least < self.scale)
    }

    fn add(&mut self, number: Option<Number>, seen: &ValueInFile<'_>) {
        self.tally.count(number.is_some(), seen);
        match number {
            Some(Number::Finite(number)) => {
                self.whole_digits = self.whole_digits.max(number.whole_digits());
                self.scale = self.scale.max(number.scale);
                self.least_scale = Some(self.least_scale.map_or(number.scale, |least| least.min(number.scale)));
                if number.scale > self.padded_scale && number.is_padded() {
                    (self.padded, self.padded_scale) = (None, number.scale);
                    seen.keep_first(&mut self.padded);
                }
                self.is_cut |= number.is_cut;
                self.has_exponent |= number.has_exponent;
                if number.whole_digits() > 18 && number.with_scale(0).is_none_or(|whole| i64::try_from(whole).is_err())
                {
                    seen.keep_first(&mut self.beyond_long);
                }
                if self.beyond_double.is_none() && !number.fits_double() {
                    seen.keep_first(&mut self.beyond_double);
                }
                if number.is_code {
                    seen.keep_first(&mut self.code);
                }
            }
            Some(Number::Special(_)) => self.has_special = true,
            None => {}
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Moments {
    pub(crate) tally: Tally,
    pub(crate) has_time: bool,
    pub(crate) has_offset: bool,
    pub(crate) without_offset: Option<Sample>,
    pub(crate) short_year: Option<Sample>,
    pub(crate) nanos: Option<Sample>,
}

impl Moments {
    fn add(&mut self, moment: Option<Moment>, seen: &ValueInFile<'_>) {
        self.tally.count(moment.is_some(), seen);
        let Some(moment) = moment else { return };
        self.has_time |= moment.time.is_some();
        match moment.offset {
            Some(_) => self.has_offset = true,
            None => seen.keep_first(&mut self.without_offset),
        }
        if moment.has_short_year {
            seen.keep_first(&mut self.short_year);
        }
        if moment.time.is_some_and(|time| time.nanosecond() % 1000 != 0) {
            seen.keep_first(&mut self.nanos);
        }
    }
}

/// All readings of one column.
#[derive(Debug, Default)]
pub(crate) struct Tallies {
    /// Values that are not empty, NULL or a word such as `NA`.
    pub(crate) values: u64,
    /// How many of the values are JSON strings.
    pub(crate) strings: u64,
    /// How many fields are words such as `NA`.
    pub(crate) missing: u64,
    pub(crate) first_missing: Option<Sample>,
    /// The first value, to tell why a column is not what it seems.
    pub(crate) first: Option<Sample>,
    /// Whether the first value is a number with a currency or a unit.
    pub(crate) has_unit: bool,
    pub(crate) booleans: Tally,
    pub(crate) times: Tally,
    /// A tally for each decimal mark, in the order of [`MARKS`].
    pub(crate) numbers: [Numbers; 2],
    /// A value that would be a different number with the other decimal mark.
    pub(crate) mark_matters: Option<Sample>,
    /// Whether such a value has a comma.
    pub(crate) comma_matters: bool,
    pub(crate) mark_doubt: Ambiguity,
    /// A tally for each date order, in the order of [`ORDERS`].
    pub(crate) moments: [Moments; 3],
    /// A value that would be a different date with day and month swapped.
    pub(crate) order_matters: Option<Sample>,
    pub(crate) order_doubt: Ambiguity,
}

impl Tallies {
    pub(crate) fn add_text(&mut self, seen: ValueInFile<'_>, is_json: bool, options: &Options) {
        let seen = ValueInFile { text: trimmed(seen.text), ..seen };
        if options.is_missing(seen.text) {
            if !seen.text.is_empty() && options.nulls.is_empty() {
                self.missing += 1;
                seen.keep_first(&mut self.first_missing);
            }
            return;
        }
        self.strings += u64::from(is_json);
        if self.numbers[0].tally.is_live() || self.numbers[1].tally.is_live() {
            self.add_number(&seen);
        }
        self.add_others(&seen);
    }

    /// A JSON number or boolean, whose spelling no option changes.
    pub(crate) fn add_literal(&mut self, seen: ValueInFile<'_>, options: &Options) {
        if options.is_null(seen.text) {
            return;
        }
        let mut number = number::parse(seen.text, DecimalMark::Point);
        if let Some(Number::Finite(number)) = &mut number {
            number.is_code &= seen.text.starts_with('0');
        }
        self.numbers.iter_mut().for_each(|numbers| numbers.add(number, &seen));
        self.add_others(&seen);
    }

    fn add_number(&mut self, seen: &ValueInFile<'_>) {
        let point = number::parse(seen.text, DecimalMark::Point);
        let (has_point, has_comma) = (seen.text.contains('.'), seen.text.contains(','));
        let comma = if has_point || has_comma { number::parse(seen.text, DecimalMark::Comma) } else { point };
        if (has_point || has_comma) && point.is_some() && comma.is_some() {
            seen.keep_first(&mut self.mark_matters);
            self.comma_matters |= has_comma;
        }
        self.mark_doubt.add([point, comma], seen);
        for (numbers, (number, has_mark)) in self.numbers.iter_mut().zip([(point, has_point), (comma, has_comma)]) {
            numbers.add(number, seen);
            if has_mark && number.is_some() {
                seen.keep_first(&mut numbers.marked);
            }
        }
    }

    fn add_others(&mut self, seen: &ValueInFile<'_>) {
        if self.values == 0 {
            seen.keep_first(&mut self.first);
            self.has_unit = number::has_unit(seen.text);
        }
        self.values += 1;
        if self.booleans.is_live() {
            self.booleans.count(number::parse_boolean(seen.text).is_some(), seen);
        }
        if self.times.is_live() {
            // `12:30` may be a score, or minutes and seconds.
            self.times.count(seen.text.len() > 5 && moment::parse_time(seen.text).is_some(), seen);
        }
        if self.moments.iter().any(|moments| moments.tally.is_live()) {
            let starts_with_year = seen.text.bytes().take(4).all(|byte| byte.is_ascii_digit());
            let read = match starts_with_year {
                true => [moment::parse(seen.text, DateOrder::Ymd); 3],
                false => ORDERS.map(|order| moment::parse(seen.text, order)),
            };
            if matches!(read, [Some(day_first), Some(month_first), _] if day_first != month_first) {
                seen.keep_first(&mut self.order_matters);
            }
            self.order_doubt.add([read[0], read[1]], seen);
            self.moments.iter_mut().zip(read).for_each(|(moments, moment)| moments.add(moment, seen));
        }
    }
}
