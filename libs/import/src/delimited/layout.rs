//! Finds the delimiter and the header of delimited text, from its first rows.

use crate::delimited::header::HeaderDetector;
use crate::delimited::records::Dialect;
use crate::delimited::sample::{Row, is_typed, sample, score};
use crate::text::Text;
use crate::{Options, Quote, Result};

/// The candidate delimiters, in rising order of preference. The comma ranks lowest, since commas turn up in values most
/// often.
const DELIMITERS: [u8; 4] = *b",|;\t";

pub(crate) struct Layout {
    pub(crate) dialect: Dialect,
    /// The header's line, or 0 if there is no header.
    pub(crate) header_line: u64,
    /// What to tell the user, if the header is only assumed.
    pub(crate) header_note: Option<String>,
    /// The width of the first rows of data, if there are several and all have the same.
    pub(crate) data_width: Option<usize>,
}

impl Layout {
    /// `columns` are those of the table that the file is loaded into, if there is one.
    pub(crate) fn find(text: &mut Text, options: &Options, columns: &[String]) -> Result<Self> {
        let mut start = text.ahead()?.to_owned();
        if !text.is_all_ahead() {
            start.truncate(start.rfind(['\r', '\n']).unwrap_or(start.len()));
        }
        let quote = options.quote.unwrap_or(Quote::Double);
        let sample = |delimiter| sample(&text.place, &start, Dialect { delimiter, quote }, options);
        // Excel's hint, such as `sep=;`.
        let hint = start.lines().next().and_then(|line| line.trim_matches('"').strip_prefix("sep="));
        let hint = hint.filter(|rest| rest.len() == 1).and_then(|rest| rest.bytes().next());
        let delimiter = options.delimiter.or(hint).unwrap_or_else(|| {
            let scored = DELIMITERS.into_iter().filter_map(|delimiter| {
                let rows = sample(delimiter);
                let (count, width) = score(&rows).filter(|_| !is_one_column(&rows, options))?;
                // A wrong delimiter can make more rows, out of the lines of a quoted value.
                let fits_all = count > 1 && count == rows.len();
                Some(((fits_all, count, width), delimiter))
            });
            let lone = if text.place.to_string().to_lowercase().contains(".tsv") { b'\t' } else { b',' };
            scored.max_by_key(|(score, _)| *score).map_or(lone, |(_, delimiter)| delimiter)
        });
        let mut rows = sample(delimiter);
        rows.retain(|row| hint.is_none() || row.line > 1);
        let (header_line, header_note) = match options.header_line {
            Some(line) => (line, None),
            None => {
                let rows = HeaderDetector::new(&rows);
                let line = rows.header_line(&text.place)?;
                (line, rows.check_assumed_header(line, columns, options, &text.place)?)
            }
        };
        rows.retain(|row| row.line > header_line);
        // A first row of only words may be the real header, below a wider title.
        let is_data = rows.len() > 1 && rows[0].len() > 1 && rows[0].fields().any(is_typed);
        let data_width = (is_data && rows.iter().all(|row| row.len() == rows[0].len())).then(|| rows[0].len());
        Ok(Self { dialect: Dialect { delimiter, quote }, header_line, header_note, data_width })
    }
}

/// Whether the delimiter by which `rows` were read only joins the items of a list, as in `red|blue`. The header lacks
/// it, and either that is known to be the header, or some of the items also stand alone.
fn is_one_column(rows: &[Row], options: &Options) -> bool {
    let is_item = |alone: &Row| rows.iter().any(|row| row.len() > 1 && row.fields().any(|item| item == alone.get(0)));
    let is_header_known = options.header_line.is_some_and(|line| line > 0);
    rows[0].len() == 1 && (is_header_known || rows[1..].iter().filter(|row| row.len() == 1).any(is_item))
}
