//! Finds the delimiter and the header of delimited text, from its first rows.

use std::collections::BTreeMap;

use crate::decode::Text;
use crate::records::Record;
use crate::{DateOrder, DecimalMark, Options, Place, Result, Skip, moment, number};

/// In rising order of preference, since commas turn up in values most often.
const DELIMITERS: [u8; 4] = *b",|;\t";
const SAMPLE_ROWS: usize = 200;
const MAX_TITLE_ROWS: usize = 30;

pub(crate) struct Layout {
    pub(crate) delimiter: u8,
    /// 0 if there is none.
    pub(crate) header_line: u64,
}

impl Layout {
    pub(crate) fn find(text: &mut Text, options: &Options) -> Result<Self> {
        let mut start = text.ahead()?.to_owned();
        if !text.is_all_ahead() {
            start.truncate(start.rfind(['\r', '\n']).unwrap_or(start.len()));
        }
        let sample = |delimiter| sample(&text.place, &start, delimiter, options);
        // Excel's hint, such as `sep=;`.
        let hint = start.lines().next().and_then(|line| line.trim_matches('"').strip_prefix("sep="));
        let hint = hint.filter(|rest| rest.len() == 1).and_then(|rest| rest.bytes().next());
        let delimiter = options.delimiter.or(hint).unwrap_or_else(|| {
            let scored = DELIMITERS.into_iter().filter_map(|delimiter| Some((score(&sample(delimiter))?, delimiter)));
            let lone = if text.place.to_string().to_lowercase().contains(".tsv") { b'\t' } else { b',' };
            scored.max_by_key(|(score, _)| *score).map_or(lone, |(_, delimiter)| delimiter)
        });
        let mut rows = sample(delimiter);
        rows.retain(|row| hint.is_none() || row.line > 1);
        let header_line = match options.header_line {
            Some(line) => line,
            None => Rows::new(&rows).header_line(&text.place)?,
        };
        Ok(Self { delimiter, header_line })
    }
}

pub(crate) fn is_skipped(line: u64, options: &Options) -> bool {
    options.skip.iter().any(|skip| matches!(skip, Skip::Lines(from, to) if (*from..=*to).contains(&line)))
}

/// It ends at an error, which the real reading reports.
fn sample(place: &Place, start: &str, delimiter: u8, options: &Options) -> Vec<Record> {
    let (mut text, mut record, mut rows) = (Text::of(place.clone(), start.to_owned()), Record::default(), Vec::new());
    while rows.len() < SAMPLE_ROWS && record.read(&mut text, delimiter).unwrap_or(false) {
        if !record.is_blank() && !is_skipped(record.line, options) && record.line >= options.header_line.unwrap_or(0) {
            rows.push(record.clone());
        }
    }
    rows
}

/// How many rows agree on a width, and that width. `None` if the delimiter only turns up here and there.
fn score(rows: &[Record]) -> Option<(usize, usize)> {
    let mut counts = BTreeMap::<usize, usize>::new();
    rows.iter().filter(|row| row.len() > 1).for_each(|row| *counts.entry(row.len()).or_default() += 1);
    let (count, width) = counts.into_iter().map(|(width, count)| (count, width)).max()?;
    let from_first = rows.iter().skip_while(|row| row.len() != width).count();
    (rows[0].len() > 1 || (count > 1 && count * 4 >= from_first * 3)).then_some((count, width))
}

/// Whether a field is a number, a date or a boolean, as names seldom are.
pub(crate) fn is_typed(field: &str) -> bool {
    let field = field.trim();
    [DecimalMark::Point, DecimalMark::Comma].into_iter().any(|mark| number::parse(field, mark).is_some())
        || [DateOrder::Dmy, DateOrder::Mdy].into_iter().any(|order| moment::parse(field, order).is_some())
        || number::parse_boolean(field).is_some()
}

/// The first rows that are not blank.
struct Rows<'a> {
    rows: &'a [Record],
    /// How many columns have a value in some row.
    used: usize,
}

impl<'a> Rows<'a> {
    fn new(rows: &'a [Record]) -> Self {
        let width = score(rows).map_or(1, |(_, width)| width);
        Self { rows, used: (0..width).filter(|index| rows.iter().any(|row| !row.get(*index).is_empty())).count() }
    }

    fn header_line(&self, place: &Place) -> Result<u64> {
        let Some(first) = self.rows.first() else { return Ok(1) };
        let candidates = 0..self.rows.len().min(MAX_TITLE_ROWS + 1);
        let is_comment = |index: usize| self.rows[index].get(0).starts_with('#') && self.filled(index) < self.used;
        let dense = candidates.clone().find(|index| self.filled(*index) * 2 > self.used && !is_comment(*index));
        let dense = dense.unwrap_or(0);
        // Details of an export, and names for groups of columns, can fill much of a row too.
        let is_better = |index: &usize| {
            let is_fuller = (dense..*index).all(|above| self.filled(above) < self.filled(*index));
            self.is_complete(*index) && self.heads_values(*index) && (is_fuller || self.follows_gap(*index))
        };
        let index =
            if self.is_complete(dense) { dense } else { candidates.skip(dense).find(is_better).unwrap_or(dense) };
        let line = self.rows[index].line;
        if self.rows[index].fields().any(is_typed) {
            let (names, or_above) = match index {
                0 => (line, String::new()),
                _ => (line, format!(" (or {} if that line has them)", first.line)),
            };
            return Err(place.line(line).ambiguous(format!(
                "this row has numbers or dates where column names are expected; use --header-line {names} if they are \
                 names{or_above}, or --header-line 0 if the file has none"
            )));
        }
        if !(0..index).all(is_comment) && !self.follows_gap(index) && !self.heads_values(index) {
            return Err(place.line(first.line).ambiguous(format!(
                "this row has fewer values than those below; use --header-line {line} if it is a title, or \
                 --header-line {} if it has the column names",
                first.line
            )));
        }
        if self.is_rule(index + 1) || (self.is_wordy(index + 1) && self.heads_all_values(index + 1)) {
            let next = self.rows[index + 1].line;
            return Err(place.line(next).ambiguous(format!(
                "this row is unlike those below, as units or a second header would be; use --skip {next} to leave \
                 it out, --header-line {next} if it has the column names, or --header-line {line} to keep it as data"
            )));
        }
        Ok(line)
    }

    /// An index, as pandas and R write it, has no name and counts all the same.
    fn filled(&self, index: usize) -> usize {
        let row = &self.rows[index];
        let filled = row.fields().filter(|field| !field.is_empty()).count();
        filled + usize::from(row.get(0).is_empty() && filled + 1 == self.used)
    }

    fn is_wordy(&self, index: usize) -> bool {
        self.rows.get(index).is_some_and(|row| !row.fields().any(is_typed))
    }

    /// Only dashes, which underline the names or say that a column has no unit.
    fn is_rule(&self, index: usize) -> bool {
        let has_only_dashes = |row: &Record| row.fields().all(|field| field.bytes().all(|byte| byte == b'-'));
        self.used > 1 && self.rows.get(index).is_some_and(has_only_dashes)
    }

    fn is_complete(&self, index: usize) -> bool {
        self.filled(index) >= self.used && self.is_wordy(index)
    }

    fn follows_gap(&self, index: usize) -> bool {
        index > 0 && self.rows[index].line > self.rows[index - 1].line + 1
    }

    /// The fields of a row that have only numbers, dates or booleans below them.
    fn above_values(&self, index: usize) -> impl Iterator<Item = &str> {
        let usual = Options::default();
        self.rows[index].fields().enumerate().filter_map(move |(column, field)| {
            let below = self.rows[index + 1..].iter().take(20).map(|row| row.get(column));
            let mut below = below.filter(|field| !usual.is_missing(field)).peekable();
            (below.peek().is_some() && below.all(is_typed)).then_some(field)
        })
    }

    fn heads_values(&self, index: usize) -> bool {
        let usual = Options::default();
        self.above_values(index).any(|field| !usual.is_missing(field))
    }

    /// One odd value in the first row is likelier data, unless it is in brackets or the rest of the row is empty.
    fn heads_all_values(&self, index: usize) -> bool {
        let usual = Options::default();
        let words: Vec<_> = self.above_values(index).filter(|field| !usual.is_missing(field)).collect();
        words.len() > 1 || words.iter().any(|word| word.starts_with(['(', '[']) || self.filled(index) < self.used)
    }
}
