//! Decides which of the first rows of delimited text is the header.

use std::collections::HashSet;

use crate::delimited::sample::{Row, is_repeat, is_typed, score};
use crate::error::quote;
use crate::names::find_column;
use crate::{FilePosition, Options, Result};

const MAX_TITLE_ROWS: usize = 30;
/// In rows of only words, a blank line with more than this many rows above it separates groups of data, and does not
/// end a preamble.
const MAX_ROWS_ABOVE_BLANK: usize = 5;

/// Looks for the header among the first rows that are not blank.
pub(crate) struct HeaderDetector<'a> {
    rows: &'a [Row],
    /// How many columns have a value in some row.
    used: usize,
}

impl<'a> HeaderDetector<'a> {
    pub(crate) fn new(rows: &'a [Row]) -> Self {
        let width = score(rows).map_or(1, |(_, width)| width);
        Self { rows, used: (0..width).filter(|index| rows.iter().any(|row| !row.get(*index).is_empty())).count() }
    }

    pub(crate) fn header_line(&self, place: &FilePosition) -> Result<u64> {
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
        if let Some(upper) = (index.saturating_sub(1)..=index).find(|upper| self.shares_names_with_next(*upper)) {
            let (upper, lower) = (self.rows[upper].line, self.rows[upper + 1].line);
            return Err(place.line(lower).ambiguous(format!(
                "this row and the one above it both have column names; use --header-line {upper} --skip {lower} to take \
                 those above, or --header-line {lower} to take these"
            )));
        }
        if let Some(later) = self.later_header(index).or_else(|| self.below_preamble(index)) {
            let later_line = self.rows[later].line;
            if self.rows[later].follows_blank && self.is_preamble(later) && self.is_complete(later) {
                return Ok(later_line);
            }
            return Err(place.line(later_line).ambiguous(format!(
                "this row may have the column names, with a preamble above it; use --header-line {later_line} if so, \
                 or --header-line {line} if that line has them"
            )));
        }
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
        if let Some(field) = self.like_values(index) {
            return Err(place.line(line).ambiguous(format!(
                "{} looks like the values below it, and not like a column's name; use --header-line 0 if the file has \
                 no header, or --header-line {line} if this is it",
                quote(field)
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

    /// Checks a header that looks like a row of data, as in a file of only words. If the file has no header after all,
    /// its first row would be lost. So this fails wherever there is a sign of that, and otherwise returns a note.
    ///
    /// `columns` are those of the table that the file is loaded into, if there is one.
    pub(crate) fn check_assumed_header(
        &self,
        line: u64,
        columns: &[String],
        options: &Options,
        place: &FilePosition,
    ) -> Result<Option<String>> {
        let Some(index) = self.rows.iter().position(|row| row.line == line) else { return Ok(None) };
        let (header, below) = (&self.rows[index], &self.rows[index + 1..]);
        let known = columns.iter().chain(&options.expected_names).map(String::as_str);
        if self.heads_values(index) || header.fields().any(|field| find_column(field, known.clone()).is_some()) {
            return Ok(None);
        }
        let doubt = |sign: String| {
            Err(place.line(line).ambiguous(format!(
                "{sign}; use --header-line 0 if the file has no header, or --header-line {line} if this is it"
            )))
        };
        if !options.expected_names.is_empty() {
            return doubt("this row names none of the table's columns, and looks like the rows below it".to_owned());
        }
        // A row that repeats the whole header is no sign: files get joined, and a list of words may have `word` in it.
        let is_also_a_value = |(column, field): &(usize, &str)| {
            !field.is_empty() && below.iter().any(|row| row.get(*column) == *field && !is_repeat(row, header))
        };
        match header.fields().enumerate().find(is_also_a_value) {
            Some((_, field)) => doubt(format!("{} is also a value of its own column", quote(field))),
            None => Ok(Some(format!(
                "{place}: line {line} is taken for the column names; if it is a row of data, use --header-line 0"
            ))),
        }
    }

    /// Whether two rows name the columns together, as in the export of a survey: each has names where the other has
    /// none.
    fn shares_names_with_next(&self, index: usize) -> bool {
        let (Some(upper), Some(lower)) = (self.rows.get(index), self.rows.get(index + 1)) else { return false };
        let is_only_in = |own: &Row, other: &Row, column| !own.get(column).is_empty() && other.get(column).is_empty();
        let has_values = |column: usize| {
            let mut below = self.rows[index + 2..].iter().take(20).map(|row| row.get(column)).peekable();
            below.peek().is_some() && below.all(is_typed)
        };
        let columns = || 0..upper.len().max(lower.len());
        self.filled(index) > 1
            && !self.is_label(index)
            && !self.follows_gap(index + 1)
            && self.is_wordy(index)
            && self.is_wordy(index + 1)
            && columns().any(|column| is_only_in(lower, upper, column))
            && columns().any(|column| is_only_in(upper, lower, column) && has_values(column))
    }

    /// A row below `first` that is as likely to be the header, since a preamble can be as wide as the table.
    fn later_header(&self, first: usize) -> Option<usize> {
        let last_blank = self.rows.iter().take(2 * MAX_ROWS_ABOVE_BLANK).rposition(|row| row.follows_blank);
        (first + 1..self.rows.len().min(MAX_TITLE_ROWS + 1)).find(|&index| {
            let (row, mut names) = (&self.rows[index], HashSet::new());
            let has_names = self.is_complete(index)
                && row.fields().all(|field| field.is_empty() || names.insert(field))
                && !is_repeat(row, &self.rows[first])
                && !self.is_label(index);
            let has_rows = self.rows.get(index + 1).is_some();
            let starts_block = row.follows_blank && self.rows.get(index + 1).is_some_and(|next| !next.follows_blank);
            let is_last_block = last_blank == Some(index) && index <= MAX_ROWS_ABOVE_BLANK && self.used > 1;
            has_names
                && ((self.is_preamble(index) && (has_rows || row.follows_blank))
                    || (starts_block && (is_last_block || self.heads_values(index)))
                    || (index > first + 1 && self.words_above_values(index).len() > 1))
        })
    }

    /// The first full row after labelled details and a blank line, even if it has years for names.
    fn below_preamble(&self, first: usize) -> Option<usize> {
        (first + 1..self.rows.len().min(MAX_TITLE_ROWS + 1)).find(|&index| {
            let is_full = self.filled(index) * 2 > self.used;
            self.rows[index].follows_blank && is_full && !self.is_label(index) && self.is_preamble(index)
        })
    }

    /// Whether the row is a labelled detail, such as `Account:,Main`.
    fn is_label(&self, index: usize) -> bool {
        self.rows[index].get(0).ends_with(':') && !self.rows[index].get(1).ends_with(':') && self.used > 1
    }

    /// Whether the rows above `end` are labelled details, and maybe titles.
    fn is_preamble(&self, end: usize) -> bool {
        (0..end).any(|index| self.is_label(index))
            && (0..end).all(|index| self.is_label(index) || self.filled(index) == 1)
    }

    /// A field that has a shape which names lack, and shares it with the values below.
    fn like_values(&self, index: usize) -> Option<&str> {
        let usual = Options::default();
        let is_like = |(column, field): &(usize, &str)| {
            let below = self.rows[index + 1..].iter().take(20).map(|row| row.get(*column));
            let below: Vec<_> = below.filter(|value| !usual.is_missing(value) && value != field).collect();
            below.iter().filter(|value| have_one_shape(field, value)).count() * 4 > below.len() * 3
        };
        self.rows[index].fields().enumerate().find(is_like).map(|(_, field)| field)
    }

    /// How many fields of a row are filled. An index column, as pandas and R write it, has no name and still counts.
    fn filled(&self, index: usize) -> usize {
        let row = &self.rows[index];
        let filled = row.fields().filter(|field| !field.is_empty()).count();
        filled + usize::from(row.get(0).is_empty() && filled + 1 == self.used)
    }

    fn is_wordy(&self, index: usize) -> bool {
        self.rows.get(index).is_some_and(|row| !row.fields().any(is_typed))
    }

    /// Whether the row has only dashes, which underline the names or say that a column has no unit.
    fn is_rule(&self, index: usize) -> bool {
        let has_only_dashes = |row: &Row| row.fields().all(|field| field.bytes().all(|byte| byte == b'-'));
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
        !self.words_above_values(index).is_empty()
    }

    fn words_above_values(&self, index: usize) -> Vec<&str> {
        let usual = Options::default();
        self.above_values(index).filter(|field| !usual.is_missing(field)).collect()
    }

    /// One odd value in the first row is likelier data, unless it is in brackets or the rest of the row is empty.
    fn heads_all_values(&self, index: usize) -> bool {
        let words = self.words_above_values(index);
        words.len() > 1 || words.iter().any(|word| word.starts_with(['(', '[']) || self.filled(index) < self.used)
    }
}

/// Whether both are mail addresses, URLs, paths, hashes, or ids of one pattern.
fn have_one_shape(first: &str, second: &str) -> bool {
    let kinds: [fn(&str) -> bool; 4] = [
        |text| text.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.')),
        |text| text.contains("://") || text.starts_with("www."),
        |text| text.starts_with('/') || text.contains(":\\"),
        |text| text.len() >= 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-:".contains(&byte)),
    ];
    let digits = |text: &str| text.bytes().filter(u8::is_ascii_digit).count();
    let without_digits = |text: &str| text.replace(|mark: char| mark.is_ascii_digit(), "");
    let class = |mark: char| match mark {
        '0'..='9' => '0',
        'a'..='z' => 'a',
        'A'..='Z' => 'A',
        other => other,
    };
    kinds.iter().any(|is_kind| is_kind(first) && is_kind(second))
        || (digits(first) > 0 && digits(second) > 0 && without_digits(first) == without_digits(second))
        || (digits(first) > 2 && first.chars().map(class).eq(second.chars().map(class)))
}
