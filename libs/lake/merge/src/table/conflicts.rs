//! Shows the conflicting rows of one table: a few of them in an error, and all of them in `merge_conflicts`.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, StringArray};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use tarn_error::{Error, Result};
use tarn_format::{NestedFieldRef, Schema};
use tarn_parquet::from_arrow;
use tarn_table::{Origin, RowSet};

use super::files::{LaterBase, MergeFiles};
use super::groups::{LinkedRows, identities};
use super::untraced::comparable_columns;
use crate::sides::{Input, ThreeVersions};
use crate::values::identifier_columns;

/// The most lines that a listing holds in memory.
const MAX_LINES: usize = 4 << 20;
/// How many conflicts an error shows.
const SAMPLES: u64 = 3;
/// How many values an error shows of one row, and how many characters of one value.
const SAMPLE_VALUES: usize = 4;
const SAMPLE_CHARACTERS: usize = 24;

/// One version of a conflicting row.
#[derive(Clone, Copy)]
pub(super) struct Line {
    /// The conflict's number, from 1.
    conflict: u64,
    input: Input,
    version: Origin,
}

/// Collects the conflicts that the merge of one table meets.
pub(super) struct RowConflicts {
    pub(super) count: u64,
    pub(super) identities: RowSet,
    pub(super) lines: Vec<Line>,
    /// The numbers of the first conflicts that are about several rows of one side.
    crowded: Vec<u64>,
    /// Whether there are lines for all conflicts. Otherwise there are enough for an error.
    is_listing: bool,
}

impl RowConflicts {
    pub(super) fn for_error() -> Self {
        Self { count: 0, identities: RowSet::default(), lines: Vec::new(), crowded: Vec::new(), is_listing: false }
    }

    pub(super) fn for_listing() -> Self {
        Self { is_listing: true, ..Self::for_error() }
    }

    pub(super) fn add(&mut self, group: &LinkedRows) -> Result<()> {
        self.count += 1;
        identities(group).for_each(|row| self.identities.insert(row));
        let is_crowded = group.as_ref().into_array().iter().any(|rows| rows.len() > 1);
        self.crowded.extend((is_crowded && self.count <= SAMPLES).then_some(self.count));
        let rows = if self.is_listing { usize::MAX } else { usize::from(self.count <= SAMPLES) };
        for input in Input::ALL {
            let line = |row: &crate::values::HashedRow| Line { conflict: self.count, input, version: row.version };
            self.lines.extend(group.at(input).iter().take(rows).map(line));
        }
        match self.lines.len() {
            ..=MAX_LINES => Ok(()),
            _ => Err(Error::refused(format!(
                "the conflicts have more than {MAX_LINES} lines, which are too many to list; compare the sides with table_changes"
            ))),
        }
    }

    /// Says how many conflicts there are, and shows the first:
    /// `1 row conflicts: (id=2, price=20) has price=21 on the source and price=99 on the target`.
    pub(super) async fn describe(&self, files: &MergeFiles, schema: &Schema) -> Result<String> {
        let (mut columns, key) = (comparable_columns(files, schema), identifier_columns(schema));
        columns.sort_by_key(|column| key.iter().all(|own| own.id != column.id));
        let key_width = columns.iter().filter(|column| key.iter().any(|own| own.id == column.id)).count();
        let arrays = values(files, &columns, &self.lines).await?;
        let options = FormatOptions::default().with_null("NULL").with_display_error(true);
        let formatters = arrays.iter().map(|array| ArrayFormatter::try_new(array, &options));
        let formatters = formatters.collect::<Result<Vec<_>, _>>().map_err(from_arrow)?;
        let mut samples = Vec::new();
        for conflict in 1..=self.count.min(SAMPLES) {
            let row = |input| {
                let line = self.lines.iter().position(|line| (line.conflict, line.input) == (conflict, input))?;
                Some(Vec::from_iter(formatters.iter().map(|values| values.value(line).to_string())))
            };
            let (rows, is_crowded) = (
                ThreeVersions { base: Input::Base, source: Input::SOURCE, target: Input::TARGET }.map(row),
                self.crowded.contains(&conflict),
            );
            // Without a base, only the key tells the reader why two rows count as one.
            let both = rows.source.as_ref().zip(rows.target.as_ref()).filter(|_| rows.base.is_none());
            let shares_key = both.is_some_and(|(source, target)| source[..key_width] == target[..key_width]);
            let cause =
                if shares_key && key_width > 0 && !is_crowded { ", with the same identifier fields" } else { "" };
            samples.push(sample(&columns, rows, is_crowded) + cause);
        }
        let count =
            if self.count == 1 { "1 row conflicts".to_owned() } else { format!("{} rows conflict", self.count) };
        Ok(format!("{count}{} {}", if self.count > SAMPLES { ", such as" } else { ":" }, samples.join(", ")))
    }
}

/// One conflict in words, from the values of its row in the base, the source and the target.
fn sample(
    columns: &[NestedFieldRef],
    ThreeVersions { base, source, target }: ThreeVersions<Option<Vec<String>>>,
    is_crowded: bool,
) -> String {
    let show = |row: &[String], is_wanted: &dyn Fn(usize) -> bool| {
        let mut wanted = (0..columns.len()).filter(|at| is_wanted(*at));
        let mut shown = Vec::from_iter(
            wanted.by_ref().take(SAMPLE_VALUES).map(|at| format!("{}={}", columns[at].name, short(&row[at]))),
        );
        shown.extend(wanted.next().map(|_| "...".to_owned()));
        shown.join(", ")
    };
    let Some(known) = base.as_ref().or(target.as_ref()).or(source.as_ref()) else { return String::new() };
    if is_crowded {
        return format!("({}) is one of several changed rows that could end with the same key", show(known, &|_| true));
    }
    if source.is_some() && source == target {
        return format!("({}) is written by both sides", show(known, &|_| true));
    }
    let state = |own: &Option<Vec<String>>, other: &Option<Vec<String>>| match (own, base.as_ref().or(other.as_ref())) {
        (None, _) if base.is_some() => "is deleted".to_owned(),
        (None, _) => "is absent".to_owned(),
        (Some(own), Some(compared)) if own != compared => format!("has {}", show(own, &|at| own[at] != compared[at])),
        (Some(_), _) => "is written".to_owned(),
    };
    format!(
        "({}) {} on the source and {} on the target",
        show(known, &|_| true),
        state(&source, &target),
        state(&target, &source)
    )
}

fn short(value: &str) -> String {
    let mut characters = value.chars().map(|c| if c.is_control() { ' ' } else { c });
    let start = String::from_iter(characters.by_ref().take(SAMPLE_CHARACTERS));
    if characters.next().is_some() { start + "..." } else { start }
}

/// The arrays of `merge_conflicts` for some lines: the conflict's number, the side, and `columns`.
pub(super) async fn listed(files: &MergeFiles, columns: &[NestedFieldRef], lines: &[Line]) -> Result<Vec<ArrayRef>> {
    let numbers = Int64Array::from_iter_values(lines.iter().map(|line| line.conflict.cast_signed()));
    let sides = StringArray::from_iter_values(lines.iter().map(|line| match line.input {
        Input::Base => "base",
        Input::SOURCE => "source",
        Input::TARGET => "target",
    }));
    Ok([vec![Arc::new(numbers) as ArrayRef, Arc::new(sides)], values(files, columns, lines).await?].concat())
}

/// An array for each column, with a value for each line.
async fn values(files: &MergeFiles, columns: &[NestedFieldRef], lines: &[Line]) -> Result<Vec<ArrayRef>> {
    // Each line is read from one table: a side, the base, or one of the later bases.
    let later = Vec::from_iter(files.later_bases.iter().map(LaterBase::versions));
    let table_of = |line: &Line| {
        (line.input, later.iter().position(|versions| line.input == Input::Base && versions.contains(line.version)))
    };
    let (mut parts, mut places) = (Vec::new(), vec![(0, 0); lines.len()]);
    for (part, table) in BTreeSet::from_iter(lines.iter().map(table_of)).into_iter().enumerate() {
        let own = || lines.iter().enumerate().filter(|(_, line)| table_of(line) == table);
        own().enumerate().for_each(|(row, (at, _))| places[at] = (part, row));
        let versions = Vec::from_iter(own().map(|(_, line)| line.version));
        parts.push(async move {
            let wanted = versions.iter().copied().collect();
            let rows = match table {
                (Input::Side(side), _) => files.select(side, &wanted),
                (Input::Base, Some(at)) => files.later_bases[at].select_versions(&wanted),
                (Input::Base, None) => files.select_in_base(&wanted),
            };
            rows.fetch(columns, &versions).await
        });
    }
    let parts = futures::future::try_join_all(parts).await?;
    let gather = |at: usize| {
        let arrays = Vec::from_iter(parts.iter().map(|part| part[at].as_ref() as &dyn Array));
        arrow::compute::interleave(&arrays, &places).map_err(from_arrow)
    };
    (0..columns.len()).map(gather).collect()
}
