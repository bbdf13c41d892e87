//! Reads the rows of a delimited file, and leaves out the titles, totals and other lines around the data.

use std::collections::HashSet;
use std::sync::mpsc;

use crate::delimited::block::{Block, Heading};
use crate::delimited::layout::Layout;
use crate::delimited::records::{Dialect, Record};
use crate::delimited::sample::{is_repeat, is_skipped, is_typed};
use crate::error::{counted, quote};
use crate::names::identity;
use crate::sink::{MAX_COLUMNS, Sink};
use crate::text::Text;
use crate::values::number;
use crate::{Error, FilePosition, Options, Result, Skip};

/// How many blocks the thread that splits rows may be ahead.
const QUEUED_BLOCKS: usize = 4;

const TOTALS: [&str; 12] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale", "totalt", "итого", "合計", "合计"];

/// `by_position` names the columns of a file that has no header.
pub(crate) fn read(text: &mut Text, options: &Options, by_position: &[String], sink: &mut impl Sink) -> Result<()> {
    let Layout { dialect, header_line, header_note, data_width } = Layout::find(text, options, by_position)?;
    let place = text.place.clone();
    sink.delimiter(dialect.delimiter);
    let first = first_record(text, dialect, header_line, options, sink)?;
    if first.len() > MAX_COLUMNS {
        return Err(place.line(first.line).invalid(format!("the row has more than {MAX_COLUMNS} fields")));
    }
    let headings = headings(&first, header_line > 0, by_position);
    let mut named = headings.iter().rposition(|heading| heading.has_name).map_or(0, |last| last + 1);
    if let Some(width) = data_width.filter(|width| header_line > 0 && *width < named) {
        let lacking = Vec::from_iter(headings[width..named].iter().map(|heading| heading.key.as_str())).join(", ");
        sink.note(format!("{place}: rows that end after {width} fields have NULL for {}", quote(&lacking)));
        named = width;
    }
    headings.iter().try_for_each(|heading| sink.column(&place, first.line, heading))?;

    let (sender, blocks) = mpsc::sync_channel(QUEUED_BLOCKS);
    let block = Block::new(first.len());
    let body = Body { place: &place, options, dialect, header_line, first, named, block, sender, notes: Vec::new() };
    let notes = std::thread::scope(|scope| {
        let reader = scope.spawn(|| body.read(text));
        blocks.into_iter().try_for_each(|block| sink.block(&place, &headings, &block))?;
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    header_note.into_iter().chain(notes).for_each(|note| sink.note(note));
    Ok(())
}

/// Reads the header, which is on `line`. If `line` is 0, there is no header, and the first row is returned.
fn first_record(
    text: &mut Text,
    dialect: Dialect,
    line: u64,
    options: &Options,
    sink: &mut impl Sink,
) -> Result<Record> {
    let (mut record, mut titles, mut first_title) = (Record::default(), 0, None);
    while record.read(text, dialect)? {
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

fn headings(first: &Record, is_header: bool, by_position: &[String]) -> Vec<Heading> {
    let mut taken = HashSet::new();
    let heading = |(position, field): (usize, &str)| {
        let name = if is_header { field } else { by_position.get(position).map_or("", String::as_str) };
        let name = if name.trim().is_empty() { format!("column_{}", position + 1) } else { name.to_owned() };
        let (mut key, mut number) = (name.clone(), 1);
        while !taken.insert(identity(&key)) {
            number += 1;
            key = format!("{name}_{number}");
        }
        Heading { key, has_name: !is_header || !field.is_empty() }
    };
    first.fields().enumerate().map(heading).collect()
}

/// Reads the rows below the header, and sends them on in blocks.
struct Body<'a> {
    place: &'a FilePosition,
    options: &'a Options,
    dialect: Dialect,
    /// The header's line, or 0 if there is no header.
    header_line: u64,
    /// The header, or without one the first row.
    first: Record,
    /// How many fields a row must have. The fields after the last name may be left off.
    named: usize,
    block: Block,
    sender: mpsc::SyncSender<Block>,
    notes: Vec<String>,
}

impl Body<'_> {
    /// Returns notes on what was left out.
    fn read(mut self, text: &mut Text) -> Result<Vec<String>> {
        let (width, has_header) = (self.first.len(), self.header_line > 0);
        let mut suspects_quotes = self.options.quote.is_none();
        // A row is held back until the next is read, since the last one may not be data.
        let (mut record, mut held, mut is_holding) = (Record::default(), self.first.clone(), !has_header);
        let (mut blank, mut repeated, mut rows) = (0, 0, 0);
        while record.read(text, self.dialect)? {
            if suspects_quotes && record.spans_lines {
                self.check_quoted_lines(&record)?;
                suspects_quotes = width > 1;
            }
            if is_skipped(record.line, self.options) {
                continue;
            } else if record.is_blank() && !(width == 1 && record.is_one_null()) {
                blank += 1;
            } else if has_header && width > 1 && is_repeat(&record, &self.first) {
                repeated += 1;
            } else {
                if is_holding {
                    self.add(&held)?;
                    rows += 1;
                }
                std::mem::swap(&mut record, &mut held);
                is_holding = true;
            }
        }
        if is_holding {
            self.add_last(&held, rows)?;
        }
        self.send()?;
        for (count, what) in [(blank, "blank row"), (repeated, "repeated header")] {
            self.notes.extend((count > 0).then(|| format!("{}: skipped {}", self.place, counted(count, what))));
        }
        Ok(self.notes)
    }

    /// A stray quote makes one value of all lines up to the next.
    fn check_quoted_lines(&mut self, record: &Record) -> Result<()> {
        let place = self.place.line(record.line);
        if self.first.len() == 1 {
            self.notes.push(format!(
                "{place}: the lines inside quotes are one value; if each line is a row, use --quote none"
            ));
        } else if holds_rows(record, self.dialect.delimiter, self.first.len()) {
            return Err(place.ambiguous(
                "a quote opens here, and the lines up to the next one look like rows; use --quote none if they are \
                 rows, or --quote double if they are one value",
            ));
        }
        Ok(())
    }

    fn add_last(&mut self, last: &Record, rows_before: u64) -> Result<()> {
        let place = self.place.line(last.line);
        if self.options.skip.contains(&Skip::Last) {
            self.notes.push(format!("{place}: skipped the last row, {}", summary(last)));
            return Ok(());
        }
        if self.options.header_line.is_none() && rows_before > 0 && is_totals(last) {
            return Err(place.ambiguous(format!(
                "the last row, {}, looks like totals; use --skip last to leave it out, or --header-line {} to keep all \
                 rows below the header",
                summary(last),
                self.header_line
            )));
        }
        self.add(last)
    }

    /// Sends the current block. Fails if the receiver has stopped, in which case the receiver has its own error to
    /// report.
    fn send(&mut self) -> Result<()> {
        self.sender.send(self.block.take()).map_err(|_| Error::Stopped)
    }

    fn add(&mut self, record: &Record) -> Result<()> {
        let (found, wanted) = (record.len(), self.first.len());
        if found < self.named || (found > wanted && record.fields().skip(wanted).any(|field| !field.is_empty())) {
            let (header, line) = (self.first.line, record.line);
            let cause = match found > wanted {
                true => format!(
                    "a value that has the delimiter in it must be in quotes. If line {header} lacks a name, as for R's \
                     row names, add one there, or number the columns with --header-line 0 --skip {header}"
                ),
                false => format!(
                    "the row may be cut off. If it only leaves off empty fields, add {} at its end",
                    counted((self.named - found) as u64, "delimiter")
                ),
            };
            return Err(self.place.line(line).invalid(format!(
                "the row {} has {}, and line {header} has {wanted}; {cause}. If it is no data, drop it with --skip {line}",
                summary(record),
                counted(found as u64, "field"),
            )));
        }
        self.block.push(record);
        if self.block.is_full() { self.send() } else { Ok(()) }
    }
}

/// Whether each line of a quoted field would be a row of `width` fields, if its quotes were plain text.
fn holds_rows(record: &Record, delimiter: u8, width: usize) -> bool {
    let delimiter = char::from(delimiter);
    record.fields().enumerate().filter(|(_, field)| field.contains('\n')).any(|(index, field)| {
        let lines: Vec<_> = field.split('\n').collect();
        let is_row = |(number, line): (usize, &&str)| {
            let before = if number == 0 { index } else { 0 };
            let after = if number + 1 == lines.len() { record.len() - index - 1 } else { 0 };
            before + line.split(delimiter).count() + after == width
                || (line.is_empty() && number > 0 && number + 1 < lines.len())
        };
        // Sentences and addresses have a space after each comma.
        let is_prose = delimiter != '\t' && field.split(delimiter).skip(1).all(|rest| rest.starts_with([' ', '\n']));
        let starts_with_value = |line: &&str| line.split(delimiter).next().is_some_and(is_typed);
        lines.iter().enumerate().all(is_row) && (!is_prose || lines[1..].iter().all(starts_with_value))
    })
}

fn is_totals(record: &Record) -> bool {
    let is_value = |field: &str| is_typed(field) || number::has_unit(field);
    let label = record.fields().find(|field| !field.is_empty() && !is_value(field)).unwrap_or_default();
    let has_values = record.fields().any(is_value);
    has_values && TOTALS.contains(&label.trim_end_matches(':').to_lowercase().as_str())
}

fn summary(record: &Record) -> String {
    quote(&record.fields().filter(|field| !field.is_empty()).take(20).collect::<Vec<_>>().join(", "))
}
