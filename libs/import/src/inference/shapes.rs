//! Tallies the fields of a delimited file without trying every interpretation on each field.
//!
//! After its first few dozen values, a column usually has only one kind of reading left. Then `17.25` tells nothing
//! that `42.31` has not told, since both have two digits before the point and two after it. A value whose shape has
//! been read before is only counted.

use crate::delimited::block::Field;
use crate::inference::tally::{Tallies, ValueInFile};
use crate::values::moment;
use crate::{FilePosition, Options};

/// With more digits than this, whether a double keeps them depends on the digits themselves.
const MAX_DIGITS: usize = 15;
const NUMBER_SHAPES: usize = (MAX_DIGITS + 1) * (MAX_DIGITS + 1) * 2;

/// The readings that are still tried on a column's values.
#[derive(Clone, Copy)]
enum Open {
    /// The column can only be text.
    None,
    Numbers,
    /// Dates and timestamps.
    Moments,
    /// Too many to count a value without reading it.
    Several,
}

impl Tallies {
    /// Gives the same tallies as [`Self::add_text`] for each field.
    pub(crate) fn add_fields<'a>(
        &mut self,
        file: &FilePosition,
        fields: impl Iterator<Item = Field<'a>>,
        options: &Options,
    ) {
        // For each shape of number that has been read, whether it is a number with a decimal comma too.
        let mut fits_comma = [None; NUMBER_SHAPES];
        let (mut has_read_date, mut open) = (false, self.open_readings());
        for Field { line, text } in fields {
            let read = |tallies: &mut Self| {
                tallies.add_text(ValueInFile { file, line, text }, false, options);
                tallies.open_readings()
            };
            match open {
                _ if options.is_null(text) => open = read(self),
                Open::Numbers if let Some(shape) = number_shape(text) => match fits_comma[shape] {
                    Some(fits_comma) => self.count_number(fits_comma),
                    None => {
                        let hits = self.hits_with_comma();
                        open = read(self);
                        fits_comma[shape] = Some(self.hits_with_comma() > hits);
                    }
                },
                Open::Moments if moment::iso_date(text).is_some() => {
                    match std::mem::replace(&mut has_read_date, true) {
                        true => self.count_date(),
                        false => open = read(self),
                    }
                }
                Open::None if !options.is_missing(crate::text::trimmed(text)) => self.values += 1,
                _ => open = read(self),
            }
        }
    }

    fn open_readings(&self) -> Open {
        let [point, comma] = self.numbers.each_ref().map(|numbers| numbers.tally.is_live());
        let moments = self.moments.iter().any(|moments| moments.tally.is_live());
        match (point || comma, moments) {
            _ if self.booleans.is_live() || self.times.is_live() => Open::Several,
            (false, false) => Open::None,
            (true, false) if point => Open::Numbers,
            (false, true) => Open::Moments,
            _ => Open::Several,
        }
    }

    fn hits_with_comma(&self) -> u64 {
        let [_, comma] = &self.numbers;
        comma.tally.hits
    }

    fn count_number(&mut self, fits_comma: bool) {
        let [point, comma] = &mut self.numbers;
        self.values += 1;
        point.tally.hits += 1;
        comma.tally.hits += u64::from(fits_comma);
        comma.tally.misses += u64::from(!fits_comma);
    }

    fn count_date(&mut self) {
        self.values += 1;
        self.moments.iter_mut().for_each(|moments| moments.tally.hits += 1);
    }
}

/// Numbers the shapes of plain numbers: by their digits before and after the point, and whether a fraction ends in a
/// zero.
fn number_shape(text: &str) -> Option<usize> {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let before = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let fraction = match &digits[before..] {
        [] => &[],
        [b'.', fraction @ ..] if !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit) => fraction,
        _ => return None,
    };
    let whole = match digits[..before] {
        [b'0'] => 0,
        [] | [b'0', ..] => return None,
        _ => before,
    };
    // The position in a table of [digits before][digits after][ends in a zero].
    let shape = (whole * (MAX_DIGITS + 1) + fraction.len()) * 2 + usize::from(fraction.last() == Some(&b'0'));
    (whole + fraction.len() <= MAX_DIGITS).then_some(shape)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NUMBER: &str = r"-?(0|[19][09]{0,4}|1[09]{13,16})(\.[05]{1,4})?";
    const DATE: &str = "20[01]4-[01][12]-[013][01]";
    const WORD: &str = "NA|-| |word|é|-9|true";
    const STRAY: &str = r"|NA| 12 |-9|007|1,5|1,500|1\.500,5|1\.|\.5|1e3|03/04/2024|2024-01-02 10:00|12:30:00|word";

    proptest! {
        #[test]
        fn counting_by_shape_gives_the_tallies_of_reading_each_value(
            texts in prop::sample::select(vec![NUMBER, DATE, WORD]).prop_flat_map(|usual| {
                prop::collection::vec(prop_oneof![20 => usual, 1 => STRAY], 0..400)
            }),
            block_rows in 1..300_usize,
            nulls in prop::sample::select(vec![vec![], vec!["-9".to_owned()]]),
        ) {
            let (file, options) = (&FilePosition::file("f"), &Options { nulls, ..Options::default() });
            let fields = Vec::from_iter(texts.iter().zip(1..).map(|(text, line)| Field { line, text }));
            let (mut counted, mut read) = (Tallies::default(), Tallies::default());
            fields.chunks(block_rows).for_each(|block| counted.add_fields(file, block.iter().copied(), options));
            fields.iter().for_each(|&Field { line, text }| read.add_text(ValueInFile { file, line, text }, false, options));
            prop_assert_eq!(format!("{counted:?}"), format!("{read:?}"));
        }
    }
}
