//! Gathers statistics of the values in each of the files' columns, during the first pass.

use std::collections::BTreeSet;

use crate::delimited::block::{Block, Heading};
use crate::inference::tally::{Tallies, ValueInFile};
use crate::json::value::Json;
use crate::names::Keys;
use crate::sink::{MAX_COLUMNS, Sink};
use crate::{FilePosition, Options, Result};

/// Objects with more keys than this use them as data, such as ids, and are kept as JSON text.
pub(crate) const MAX_STRUCT_FIELDS: usize = 200;
const MAX_NOTES: usize = 40;

/// The statistics of one column, list item or object member.
#[derive(Default)]
pub(crate) struct Profile {
    pub(crate) scalars: Tallies,
    pub(crate) items: Option<Box<Profile>>,
    pub(crate) members: Option<Members>,
    pub(crate) has_too_many_keys: bool,
}

#[derive(Default)]
pub(crate) struct Members {
    pub(crate) keys: Keys,
    pub(crate) profiles: Vec<Profile>,
}

impl Members {
    fn add(&mut self, key: &str) -> usize {
        self.profiles.push(Profile::default());
        self.keys.add(key)
    }
}

impl Profile {
    /// `nested` counts the members of all objects, to bound them.
    fn add(&mut self, value: &Json, (file, line): (&FilePosition, u64), options: &Options, nested: &mut usize) {
        match value {
            Json::Null => {}
            Json::Literal(text) => self.scalars.add_literal(ValueInFile { file, line, text }, options),
            Json::String(text) => self.scalars.add_text(ValueInFile { file, line, text }, true, options),
            Json::Array(items) => {
                let profile = self.items.get_or_insert_default();
                items.iter().for_each(|item| profile.add(item, (file, line), options, nested));
            }
            Json::Object(_) if self.has_too_many_keys => {}
            Json::Object(object) => {
                let members = self.members.get_or_insert_default();
                for member in object {
                    let slot = match members.keys.find(&member.key) {
                        Some(slot) => slot,
                        None if members.profiles.len() < MAX_STRUCT_FIELDS && *nested < MAX_COLUMNS => {
                            *nested += 1;
                            members.add(&member.key)
                        }
                        None => {
                            *nested -= members.profiles.len();
                            (self.members, self.has_too_many_keys) = (None, true);
                            return;
                        }
                    };
                    members.profiles[slot].add(&member.value, (file, member.line), options, nested);
                }
            }
        }
    }
}

/// The statistics of all files.
pub(crate) struct Survey<'a> {
    pub(crate) options: &'a Options,
    pub(crate) columns: Members,
    /// Where each column first appears.
    pub(crate) origins: Vec<FilePosition>,
    /// How many rows have each column at all.
    pub(crate) presence: Vec<u64>,
    pub(crate) rows: u64,
    /// The delimiters that the files use.
    pub(crate) delimiters: Vec<u8>,
    pub(crate) notes: Vec<String>,
    nested: usize,
    unnamed: BTreeSet<usize>,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(options: &'a Options) -> Self {
        let (columns, origins, presence, delimiters, notes) = Default::default();
        Self { options, columns, origins, presence, rows: 0, delimiters, notes, nested: 0, unnamed: BTreeSet::new() }
    }

    /// The columns that have neither a name nor a value, as a delimiter at the end of each line makes one.
    pub(crate) fn blank_columns(&self) -> Vec<usize> {
        self.unnamed.iter().copied().filter(|slot| self.presence[*slot] == 0).collect()
    }

    fn slot(&mut self, file: &FilePosition, line: u64, key: &str) -> Result<usize> {
        if let Some(slot) = self.columns.keys.find(key) {
            return Ok(slot);
        } else if self.origins.len() == MAX_COLUMNS {
            let problem = format!("the rows have more than {MAX_COLUMNS} different keys, and each would be a column");
            return Err(file.line(line).invalid(problem));
        }
        self.origins.push(file.line(line).column(key));
        self.presence.push(0);
        Ok(self.columns.add(key))
    }
}

impl Sink for Survey<'_> {
    fn cell(&mut self, file: &FilePosition, line: u64, key: &str, value: &Json) -> Result<()> {
        let slot = self.slot(file, line, key)?;
        self.presence[slot] += 1;
        self.columns.profiles[slot].add(value, (file, line), self.options, &mut self.nested);
        Ok(())
    }

    fn end_row(&mut self, _: &FilePosition, _: u64) -> Result<()> {
        self.rows += 1;
        Ok(())
    }

    fn block(&mut self, file: &FilePosition, headings: &[Heading], block: &Block) -> Result<()> {
        let Some(&first_line) = block.lines().first() else { return Ok(()) };
        for (position, heading) in headings.iter().enumerate() {
            let slot = self.slot(file, first_line, &heading.key)?;
            self.presence[slot] += match heading.has_name {
                true => block.lines().len(),
                false => block.column(position).filter(|field| !field.text.is_empty()).count(),
            } as u64;
            self.columns.profiles[slot].scalars.add_fields(file, block.column(position), self.options);
        }
        self.rows += block.lines().len() as u64;
        Ok(())
    }

    fn column(&mut self, file: &FilePosition, line: u64, heading: &Heading) -> Result<()> {
        let slot = self.slot(file, line, &heading.key)?;
        if !heading.has_name {
            self.unnamed.insert(slot);
        }
        Ok(())
    }

    fn delimiter(&mut self, delimiter: u8) {
        if !self.delimiters.contains(&delimiter) {
            self.delimiters.push(delimiter);
        }
    }

    fn note(&mut self, note: String) {
        match self.notes.len() {
            ..MAX_NOTES => self.notes.push(note),
            MAX_NOTES => self.notes.push("further notes on single files are left out".to_owned()),
            _ => {}
        }
    }
}
