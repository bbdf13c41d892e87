//! Finds what a name in an expression stands for: a column, a field of one, or an item of the select list.
//!
//! The innermost query that knows the name wins. Within one query the rule depends on the clause:
//!
//! | Clause | First | Then |
//! |---|---|---|
//! | `ORDER BY`, `DISTINCT ON`, `QUALIFY` | an item | a column |
//! | `HAVING` | a column that is a key of `GROUP BY` | an item, and then any column |
//! | `GROUP BY`, and the arguments of an aggregate or a window function in those clauses | a column | an item |
//! | the select list, in the `spark` dialect | a column | an earlier item |
//! | any other | a column | |
//!
//! The parameter of a lambda comes before all these.

use arrow::datatypes::DataType;
use tarn_algebra::{Column, Expr};
use tarn_parser::ast::Ident;
use tarn_parser::nearest;

use crate::Binder;
use crate::block::{Block, Clause, EnclosingFunction, Pending};
use crate::error::{Fault, Result, invalid, position_of};
use crate::scope::{Field, are_of_one_table, same_name};

const MAX_COLUMNS_LISTED: usize = 20;

/// What the start of a dotted name stands for, and how many parts that took. The rest are fields of a struct.
struct Found {
    value: Expr,
    parts: usize,
}

impl Binder<'_> {
    /// Binds `name`, `table.name`, `name.field` and the like.
    pub(crate) fn path(&mut self, path: &[&Ident]) -> Result<Expr> {
        let place = path.first().and_then(|first| position_of(first));
        let words = Vec::from_iter(path.iter().map(|part| part.value.as_str()));
        if let Some(first) = words.first()
            && let Some(parameter) = self.lambdas.find(first).map_err(|fault| fault.at_position(place))?
        {
            return words[1..].iter().try_fold(parameter, |value, name| self.dotted_field(value, name));
        }
        let is_in_aggregate = self.blocks.last().is_some_and(|block| block.inside == EnclosingFunction::Aggregate);
        for depth in (0..self.blocks.len()).rev() {
            let block = &mut self.blocks[depth];
            let found = find(block, &words, self.is_old_view).map_err(|fault| fault.at_position(place))?;
            let Some(Found { value, parts }) = found else { continue };
            if let Some((column, place)) = value.as_column().zip(place)
                && block.clause.follows_grouping()
                && !is_in_aggregate
            {
                block.first_uses.entry(column.clone()).or_insert(place);
            }
            self.context.environment.count_copies(value.size() - 1)?;
            let field = |value, name: &&str| self.dotted_field(value, name).map_err(|fault| fault.at_position(place));
            return words[parts..].iter().try_fold(value, field);
        }
        if self.context.dialect.is_spark() && matches!(words[..], [only] if same_name(only, "grouping__id")) {
            return self.block()?.add(Column::new("grouping_id", DataType::Int64), Pending::Grouping(Vec::new()));
        }
        Err(self.unknown_column(path).at_position(place))
    }

    fn unknown_column(&self, path: &[&Ident]) -> Fault {
        let fields =
            || self.blocks.iter().rev().flat_map(|block| block.scope.fields()).filter(|field| !field.is_metadata);
        let Some((name, qualifier)) = path.split_last() else { return invalid("a name is empty") };
        // If some table has the column, the qualifier is what is wrong.
        let elsewhere = fields().find(|field| same_name(&field.name, &name.value));
        let advice = match elsewhere {
            Some(field) => Some(format!("did you mean {}?", qualified(field))),
            None => column_advice(&name.value, fields().map(|field| field.name.as_str())),
        };
        let hint = (qualifier.is_empty() && name.quote_style == Some('"')).then_some("(text goes in single quotes)");
        let advice =
            advice.into_iter().chain(hint.map(str::to_owned)).reduce(|advice, hint| format!("{advice} {hint}"));
        let path = Vec::from_iter(path.iter().map(|part| written(&part.value)));
        invalid(format!("there is no column {}", path.join("."))).advise(advice)
    }
}

fn find(block: &mut Block, words: &[&str], is_old_view: bool) -> Result<Option<Found>> {
    let fields = |qualifier, name| {
        let mut found = block.scope.find(qualifier, name);
        // In 0.1.0, a name that a subquery gave twice stood for the first.
        if is_old_view && are_of_one_table(&found) {
            found.truncate(1);
        }
        found
    };
    for parts in (2..=words.len()).rev() {
        if let Some(value) = only_column(&fields(&words[..parts - 1], words[parts - 1]), &words[..parts])? {
            return Ok(Some(Found { value, parts }));
        }
    }
    let name = words[0];
    let mut columns = fields(&[], name);
    if columns.is_empty() && is_old_view {
        return match crate::old_views::field_called(&block.scope, words) {
            Some(field) => Ok(Some(Found { value: (&field.column).into(), parts: words.len() })),
            None => Ok(item(block, name)?.map(|value| Found { value, parts: 1 })),
        };
    }
    columns.dedup_by_key(|field| &field.column);
    let column = only_column(&columns, &words[..1]);
    let prefers_column = match (block.clause, block.inside, &column) {
        (_, _, Ok(None) | Err(_)) => false,
        (Clause::OrderBy | Clause::Qualify, EnclosingFunction::Nothing, _) => false,
        (Clause::Having, EnclosingFunction::Nothing, Ok(Some(column))) => block.keys.contains(column),
        _ => true,
    };
    let item = if prefers_column { None } else { item(block, name)? };
    Ok(item.map_or(column, |item| Ok(Some(item)))?.map(|value| Found { value, parts: 1 }))
}

/// The value of the item that has this name, if the clause can see items.
fn item(block: &mut Block, name: &str) -> Result<Option<Expr>> {
    let lower = name.to_lowercase();
    let has_name = |position: &usize| {
        let own = &block.items[*position].name;
        own.eq_ignore_ascii_case(name) || (!own.is_ascii() && own.to_lowercase() == lower)
    };
    let mut namesakes = Vec::from_iter((0..block.items.len()).filter(has_name));
    if namesakes.iter().any(|position| !block.items[*position].has_made_up_name) {
        namesakes.retain(|position| !block.items[*position].has_made_up_name);
    }
    let Some(first) = namesakes.first() else { return Ok(None) };
    if namesakes.iter().any(|other| block.items[*other].value != block.items[*first].value) {
        let problem = format!("several items of the select list are called {}", written(name));
        return Err(invalid(problem).advise("give them different aliases".to_owned()));
    }
    block.item_value(*first).map(Some)
}

fn only_column(fields: &[&Field], words: &[&str]) -> Result<Option<Expr>> {
    let (first, second) = match fields {
        [] => return Ok(None),
        [only] => return Ok(Some((&only.column).into())),
        [first, second, ..] => (qualified(first), qualified(second)),
    };
    let path = Vec::from_iter(words.iter().map(|word| written(word))).join(".");
    let advice = match () {
        _ if first != second => format!("write {first} or {second}"),
        _ if are_of_one_table(&fields[..2]) => "give those columns aliases".to_owned(),
        _ => "give their tables aliases".to_owned(),
    };
    Err(invalid(format!("{path} names several columns")).advise(advice))
}

/// A name as a statement writes it.
pub(crate) fn written(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

/// `table.name`, or only the name if the column has no table.
pub(crate) fn qualified(field: &Field) -> String {
    Vec::from_iter(field.table.last().into_iter().chain([&field.name]).map(|part| written(part))).join(".")
}

/// A known name that is near to `name`, or else a list of the known ones.
pub fn column_advice<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
    advice_among("columns", name, known)
}

/// [`column_advice`] for names of any kind, such as `fields`.
pub(crate) fn advice_among<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
    if let Some(near) = nearest(name, known.clone()) {
        return Some(format!("did you mean {}?", written(near)));
    }
    let mut listed = Vec::new();
    for name in known.map(written) {
        if listed.len() <= MAX_COLUMNS_LISTED && !listed.contains(&name) {
            listed.push(name);
        }
    }
    let more = if listed.len() > MAX_COLUMNS_LISTED { " and more" } else { "" };
    listed.truncate(MAX_COLUMNS_LISTED);
    (!listed.is_empty()).then(|| format!("the {kind} are {}{more}", listed.join(", ")))
}
