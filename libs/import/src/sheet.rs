//! Reads the rows of a delimited file, without what people put around them.

use std::collections::HashSet;

use crate::decode::Text;
use crate::error::{counted, quote};
use crate::layout::{Layout, is_skipped, is_typed};
use crate::names::identity;
use crate::records::Record;
use crate::rows::{Cell, MAX_COLUMNS, Sink};
use crate::{Options, Place, Result, Skip};

const TOTALS: [&str; 12] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale", "totalt", "итого", "合計", "合计"];

/// `by_position` names the columns of a file that has no header.
pub(crate) fn read(text: &mut Text, options: &Options, by_position: &[String], sink: &mut impl Sink) -> Result<()> {
    let Layout { delimiter, header_line } = Layout::find(text, options)?;
    let place = text.place.clone();
    sink.delimiter(delimiter);
    let first = first_record(text, delimiter, header_line, options, sink)?;
    if first.len() > MAX_COLUMNS {
        return Err(place.line(first.line).invalid(format!("the row has more than {MAX_COLUMNS} fields")));
    }
    let sheet = Sheet::new(&place, &first, header_line > 0, by_position);
    for (key, has_name) in sheet.keys.iter().zip(&sheet.has_name) {
        sink.column(&place, first.line, key, *has_name)?;
    }
    // A row is held back until the next is read, since the last one may not be data.
    let (mut record, mut held, mut is_holding) = (Record::default(), first.clone(), header_line == 0);
    let (mut blank, mut repeated, mut rows) = (0, 0, 0);
    while record.read(text, delimiter)? {
        if is_skipped(record.line, options) {
            continue;
        } else if record.is_blank() && !(first.len() == 1 && record.is_one_null()) {
            blank += 1;
        } else if header_line > 0 && first.len() > 1 && is_repeat(&record, &first) {
            repeated += 1;
        } else {
            if is_holding {
                sheet.emit(&held, sink)?;
                rows += 1;
            }
            std::mem::swap(&mut record, &mut held);
            is_holding = true;
        }
    }
    if is_holding && options.skip.contains(&Skip::Last) {
        sink.note(format!("{}: skipped the last row, {}", place.line(held.line), summary(&held)));
    } else if is_holding {
        if options.header_line.is_none() && rows > 0 && is_totals(&held) {
            return Err(place.line(held.line).ambiguous(format!(
                "the last row, {}, looks like totals; use --skip last to leave it out, or --header-line {header_line} \
                 to keep all rows below the header",
                summary(&held)
            )));
        }
        sheet.emit(&held, sink)?;
    }
    for (count, what) in [(blank, "blank row"), (repeated, "repeated header")] {
        if count > 0 {
            sink.note(format!("{place}: skipped {}", counted(count, what)));
        }
    }
    Ok(())
}

/// The header, or without one the first row.
fn first_record(text: &mut Text, delimiter: u8, line: u64, options: &Options, sink: &mut impl Sink) -> Result<Record> {
    let (mut record, mut titles, mut first_title) = (Record::default(), 0, None);
    while record.read(text, delimiter)? {
        if record.is_blank() || is_skipped(record.line, options) {
            continue;
        }
        if record.line >= line {
            if let Some(title) = first_title {
                let (place, titles) = (&text.place, counted(titles, "row"));
                sink.note(format!("{place}: skipped {titles} above the header on line {}: {title}", record.line));
            }
            return Ok(record);
        }
        titles += 1;
        first_title.get_or_insert_with(|| summary(&record));
    }
    Err(match titles {
        0 => text.place.invalid("the file is empty"),
        _ => text.place.invalid(format!("there is no header on line {line}; the file ends before it")),
    })
}

struct Sheet<'a> {
    place: &'a Place,
    /// What each field is called. No two are the same column.
    keys: Vec<String>,
    /// How many fields a row must have. Those after the last name may be left off.
    named: usize,
    /// Which fields have a name. The others are columns only if they have values.
    has_name: Vec<bool>,
    first_line: u64,
}

impl<'a> Sheet<'a> {
    fn new(place: &'a Place, first: &Record, is_header: bool, by_position: &[String]) -> Self {
        let mut taken = HashSet::new();
        let key = |(position, field): (usize, &str)| {
            let name = if is_header { field } else { by_position.get(position).map_or("", String::as_str) };
            let name = if name.trim().is_empty() { format!("column_{}", position + 1) } else { name.to_owned() };
            let (mut key, mut number) = (name.clone(), 1);
            while !taken.insert(identity(&key)) {
                number += 1;
                key = format!("{name}_{number}");
            }
            key
        };
        let keys = first.fields().enumerate().map(key).collect();
        let has_name: Vec<_> = first.fields().map(|field| !is_header || !field.is_empty()).collect();
        let named = has_name.iter().rposition(|has| *has).map_or(0, |last| last + 1);
        Self { place, keys, named, has_name, first_line: first.line }
    }

    fn emit(&self, record: &Record, sink: &mut impl Sink) -> Result<()> {
        let (found, wanted) = (record.len(), self.keys.len());
        if found < self.named || (found > wanted && record.fields().skip(wanted).any(|field| !field.is_empty())) {
            let cause = match found > wanted {
                true => "a value that has the delimiter in it must be in quotes",
                false => "the row may be cut off",
            };
            return Err(self.place.line(record.line).invalid(format!(
                "the row {} has {}, and line {} has {wanted}; {cause}. To leave it out, use --skip {}",
                summary(record),
                counted(found as u64, "field"),
                self.first_line,
                record.line
            )));
        }
        for (position, key) in self.keys.iter().enumerate() {
            let field = record.get(position);
            if self.has_name[position] || !field.is_empty() {
                sink.cell(self.place, record.line, key, Cell::Field(field))?;
            }
        }
        sink.end_row(self.place, record.line)
    }
}

/// Files that were joined with `cat` have a header each, and maybe a byte order mark.
fn is_repeat(record: &Record, header: &Record) -> bool {
    record.fields().map(|field| field.trim_start_matches('\u{feff}')).eq(header.fields())
}

fn is_totals(record: &Record) -> bool {
    let label = record.fields().find(|field| !field.is_empty() && !is_typed(field)).unwrap_or_default();
    let has_values = record.fields().any(is_typed);
    has_values && TOTALS.contains(&label.trim_end_matches(':').to_lowercase().as_str())
}

fn summary(record: &Record) -> String {
    quote(&record.fields().filter(|field| !field.is_empty()).take(20).collect::<Vec<_>>().join(", "))
}
