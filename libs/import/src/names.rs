//! Column names: how a header becomes one, and when two spellings mean the same.

use std::collections::HashMap;

fn is_separator(mark: char) -> bool {
    mark.is_whitespace() || mark.is_control() || mark == '\u{feff}' || (mark.is_ascii_punctuation() && mark != '_')
}

/// A name that needs no quotes in most cases: `Unit Price ($)` gives `unit_price`. It may be empty.
pub fn tidy_name(text: &str) -> String {
    text.split(is_separator).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").to_lowercase()
}

/// Keys with the same identity are one column. They differ in letter case and spacing only.
pub(crate) fn identity(key: &str) -> String {
    key.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase()
}

/// Which of `names` is meant. The closest kind of match wins, and it must be the only one of its kind.
pub fn find_column<'a>(wanted: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    let squeezed = |text: &str| tidy_name(text).replace('_', "");
    let forms: [&dyn Fn(&str) -> String; 4] = [&str::to_owned, &identity, &tidy_name, &squeezed];
    forms.into_iter().find_map(|form| {
        let wanted = form(wanted);
        let mut found = names.clone().enumerate().filter(|(_, name)| !wanted.is_empty() && form(name) == wanted);
        found.next().filter(|_| found.next().is_none()).map(|(index, _)| index)
    })
}

/// Numbers the keys of rows or objects in the order of their first appearance.
#[derive(Clone, Default)]
pub(crate) struct Keys {
    spellings: Vec<String>,
    by_identity: HashMap<String, usize>,
    /// Most rows have their keys in the order of the first.
    expected: usize,
}

impl Keys {
    pub(crate) fn find(&mut self, key: &str) -> Option<usize> {
        let slot = match self.spellings.get(self.expected) {
            Some(spelling) if spelling == key => self.expected,
            _ => *self.by_identity.get(&identity(key))?,
        };
        self.expected = (slot + 1) % self.spellings.len();
        Some(slot)
    }

    pub(crate) fn add(&mut self, key: &str) -> usize {
        self.by_identity.insert(identity(key), self.spellings.len());
        self.spellings.push(key.to_owned());
        self.spellings.len() - 1
    }

    pub(crate) fn spellings(&self) -> &[String] {
        &self.spellings
    }

    /// A different name for each key.
    pub(crate) fn tidy_names(&self) -> Vec<String> {
        let mut taken = std::collections::HashSet::new();
        let name = |(index, key): (usize, &String)| {
            let base = Some(tidy_name(key)).filter(|name| !name.is_empty());
            let base = base.unwrap_or_else(|| format!("column_{}", index + 1));
            let (mut name, mut number) = (base.clone(), 1);
            while !taken.insert(name.clone()) {
                number += 1;
                name = format!("{base}_{number}");
            }
            name
        };
        self.spellings.iter().enumerate().map(name).collect()
    }
}
