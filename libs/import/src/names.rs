//! Column names: how a header becomes one, and when two spellings mean the same.

use std::collections::HashMap;

fn is_separator(mark: char) -> bool {
    let is_punctuation = (mark.is_ascii_punctuation() && mark != '_') || symbol_word(mark).is_some();
    mark.is_whitespace() || mark.is_control() || mark == '\u{feff}' || is_punctuation
}

/// The symbols that say what a column holds, and their words.
const SYMBOLS: [(char, &str); 9] = [
    ('%', "pct"),
    ('$', "dollar"),
    ('€', "euro"),
    ('£', "pound"),
    ('¥', "yen"),
    ('#', "num"),
    ('+', "plus"),
    ('<', "lt"),
    ('>', "gt"),
];

/// Punctuation gets a word only where two headers differ in nothing else.
const PUNCTUATION: [(&str, &str); 19] = [
    ("-", "minus"),
    ("*", "star"),
    (".", "dot"),
    ("/", "slash"),
    ("\\", "backslash"),
    ("&", "and"),
    ("@", "at"),
    ("=", "eq"),
    ("?", "question"),
    ("!", "bang"),
    (":", "colon"),
    (";", "semicolon"),
    (",", "comma"),
    ("^", "caret"),
    ("~", "tilde"),
    ("|", "bar"),
    ("'\"`", "quote"),
    ("(", "paren"),
    ("[{", "bracket"),
];

fn symbol_word(mark: char) -> Option<&'static str> {
    SYMBOLS.iter().find(|(symbol, _)| *symbol == mark).map(|(_, word)| *word)
}

fn name_with(text: &str, word: impl Fn(char) -> Option<&'static str>) -> String {
    let mut spaced = String::new();
    for mark in text.chars() {
        match word(mark) {
            Some(word) => spaced.extend([" ", word, " "]),
            None => spaced.push(mark),
        }
    }
    spaced.split(is_separator).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").to_lowercase()
}

/// Turns a header into a column name that seldom needs quotes: `Unit Price (%)` gives `unit_price_pct`. The result may
/// be empty.
pub fn tidy_name(text: &str) -> String {
    // Some programs write the header as a comment.
    name_with(text.strip_prefix('#').filter(|rest| !rest.is_empty()).unwrap_or(text), symbol_word)
}

fn spelled_out(text: &str) -> String {
    let punctuation = |mark| PUNCTUATION.iter().find(|(marks, _)| marks.contains(mark)).map(|(_, word)| *word);
    name_with(text, |mark| symbol_word(mark).or_else(|| punctuation(mark)))
}

fn squeezed(text: &str) -> String {
    tidy_name(text).replace('_', "")
}

/// What is left of a name without symbols and their words.
fn stem(text: &str) -> String {
    tidy_name(text).split('_').filter(|part| SYMBOLS.iter().all(|(_, word)| word != part)).collect()
}

/// Whether `key` has found the column `name` only by leaving out its symbols.
pub(crate) fn drops_symbols(key: &str, name: &str) -> bool {
    squeezed(key) != squeezed(name) && spelled_out(key) != spelled_out(name)
}

/// Normalizes a key. Keys that differ only in letter case and spacing have the same identity, and are one column.
pub(crate) fn identity(key: &str) -> String {
    key.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase()
}

/// Which of `names` is meant. The closest kind of match wins, and it must be the only one of its kind.
pub fn find_column<'a>(wanted: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    let only = |form: &dyn Fn(&str) -> String| {
        let wanted = form(wanted);
        let mut found = names.clone().enumerate().filter(|(_, name)| !wanted.is_empty() && form(name) == wanted);
        found.next().filter(|_| found.next().is_none())
    };
    let forms: [&dyn Fn(&str) -> String; 5] = [&str::to_owned, &identity, &spelled_out, &tidy_name, &squeezed];
    // `Price ($)` fills `price`, unless there is also a `price_pct`.
    let without_symbols =
        || only(&stem).filter(|(_, name)| squeezed(name) == name_with(wanted, |_| None).replace('_', ""));
    forms.into_iter().find_map(only).or_else(without_symbols).map(|(index, _)| index)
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
        self.expected = if slot + 1 < self.spellings.len() { slot + 1 } else { 0 };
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

    /// A different name for each key. Keys that differ in punctuation get theirs whatever their order.
    pub(crate) fn tidy_names(&self) -> Vec<String> {
        let mut taken = std::collections::HashSet::new();
        let mut uses = HashMap::<String, usize>::new();
        self.spellings.iter().for_each(|key| *uses.entry(tidy_name(key)).or_default() += 1);
        let name = |(index, key): (usize, &String)| {
            let base = if uses[&tidy_name(key)] > 1 { spelled_out(key) } else { tidy_name(key) };
            let base = Some(base).filter(|name| !name.is_empty());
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
