//! Matches the files' columns with a table's, or gives them names and types for a new one.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};

use crate::build::{Column, Group};
use crate::error::quote;
use crate::inference::infer::TypeInference;
use crate::inference::profile::{MAX_STRUCT_FIELDS, Profile, Survey};
use crate::names::{Keys, drops_symbols, find_column};
use crate::{Error, FilePosition, Options, Result};

/// What becomes of one of the files' columns.
pub(crate) enum ColumnUse {
    Excluded,
    /// The values go into the table's column, or get the type that the user has given.
    Given(FieldRef),
    /// The values become a new column of this name, whose type is inferred.
    Inferred(String),
}

/// Decides what becomes of each key. `origins` says where each key first appears, and the keys in `blank` are excluded.
pub(crate) fn column_uses(
    keys: &Keys,
    origins: &[FilePosition],
    blank: &[usize],
    table: Option<&Schema>,
    options: &Options,
) -> Result<Vec<ColumnUse>> {
    let names = keys.tidy_names();
    let slot = |flag: &str, wanted: &str| {
        let found =
            [keys.spellings(), &names].into_iter().find_map(|all| find_column(wanted, all.iter().map(|s| &**s)));
        found.ok_or_else(|| Error::Options(format!("{flag} names {wanted}, but the columns are {}", listed(&names))))
    };
    let excluded = options.exclude.iter().map(|name| slot("--exclude", name)).collect::<Result<Vec<_>>>()?;
    if table.is_some() && !options.adds_columns && !options.types.is_empty() {
        return Err(Error::Options("--type is for a new table, and this one exists; its own types apply".to_owned()));
    }
    let typed = options.types.iter().map(|(name, kind)| Ok((slot("--type", name)?, kind)));
    let typed = typed.collect::<Result<Vec<_>>>()?;
    let table_names = Vec::from_iter(table.iter().flat_map(|table| table.fields()).map(|field| field.name().clone()));
    let is_left_out = |slot: &usize| excluded.contains(slot) || blank.contains(slot);
    let column_use = |(slot, key): (usize, &String)| {
        let existing = table.zip(match options.matches_by_position {
            true => {
                Some((0..slot).filter(|before| !is_left_out(before)).count()).filter(|index| *index < table_names.len())
            }
            false => find_column(key, table_names.iter().map(String::as_str)),
        });
        match (existing, typed.iter().rfind(|(typed, _)| *typed == slot)) {
            _ if is_left_out(&slot) => Ok(ColumnUse::Excluded),
            // The column keeps its own name, since the table may give that name to another position.
            (Some((table, index)), None) if options.matches_by_position => {
                Ok(ColumnUse::Given(table.field(index).clone().with_name(&names[slot]).into()))
            }
            (Some((table, index)), None) => Ok(ColumnUse::Given(table.fields()[index].clone())),
            (Some((_, index)), Some(_)) => {
                Err(Error::Options(format!("--type is for new columns, and the table has {}", table_names[index])))
            }
            (None, _) if table.is_some() && !options.adds_columns => Err(origins[slot].invalid(format!(
                "the table has no such column, only {}; add it with --add-columns, or leave it out with --exclude {}",
                listed(&table_names),
                names[slot]
            ))),
            (None, Some((_, kind))) => Ok(ColumnUse::Given(Field::new(&names[slot], (*kind).clone(), true).into())),
            (None, None) => Ok(match options.preferred_types.get(&names[slot]) {
                Some(kind) => ColumnUse::Given(Field::new(&names[slot], kind.clone(), true).into()),
                None => ColumnUse::Inferred(names[slot].clone()),
            }),
        }
    };
    keys.spellings().iter().enumerate().map(column_use).collect()
}

fn listed(names: &[String]) -> String {
    const MAX_NAMES: usize = 30;
    let more = if names.len() > MAX_NAMES { ", …" } else { "" };
    names[..names.len().min(MAX_NAMES)].join(", ") + more
}

/// How the rows of text files are built.
pub(crate) struct RowPlan {
    pub(crate) group: Group,
    pub(crate) notes: Vec<String>,
    /// The names for [`crate::Import::changes_digits`].
    pub(crate) with_changed_digits: Vec<String>,
}

pub(crate) fn rows(survey: &Survey<'_>, table: Option<&Schema>) -> Result<RowPlan> {
    let (mut inference, keys) = (TypeInference::new(survey), &survey.columns.keys);
    let (mut columns, mut targets, mut with_changed_digits) = (Vec::<Column>::new(), Vec::new(), Vec::new());
    for (slot, column_use) in
        column_uses(keys, &survey.origins, &survey.blank_columns(), table, survey.options)?.into_iter().enumerate()
    {
        let profile = &survey.columns.profiles[slot];
        let column = match column_use {
            ColumnUse::Excluded => {
                targets.push(None);
                continue;
            }
            ColumnUse::Given(field) => given(&mut inference, field.name(), &field, profile)?,
            ColumnUse::Inferred(name) => inferred(&mut inference, &name, &name, profile)?,
        };
        let name = column.field.name();
        if std::mem::take(&mut inference.changes_digits) {
            with_changed_digits.push(name.clone());
        }
        if let Some(other) = columns.iter().position(|other| other.field.name() == name) {
            let other = targets.iter().position(|target| *target == Some(other)).map(|slot| &survey.origins[slot]);
            let other = other.map(ToString::to_string).unwrap_or_default();
            return Err(survey.origins[slot].invalid(format!("it fills the table's column {name}, as does {other}")));
        }
        let key = &keys.spellings()[slot];
        if table.is_some() && drops_symbols(key, name) {
            inference.notes.push(format!("{} fills {name}, whose name lacks its symbols", quote(key)));
        }
        if survey.presence[slot] < survey.rows {
            let (lacking, rows) = (survey.rows - survey.presence[slot], survey.rows);
            inference.notes.push(format!("{name} is absent from {lacking} of {rows} rows, and NULL there"));
        }
        targets.push(Some(columns.len()));
        columns.push(column);
    }
    Ok(RowPlan { group: Group::new(keys.clone(), targets, columns), notes: inference.notes, with_changed_digits })
}

/// `path` names the column in messages.
fn given(inference: &mut TypeInference<'_>, path: &str, field: &FieldRef, profile: &Profile) -> Result<Column> {
    let nothing = Profile::default();
    Ok(match field.data_type() {
        DataType::List(item) => {
            Column::list(field.clone(), given(inference, path, item, profile.items.as_deref().unwrap_or(&nothing))?)
        }
        DataType::Map(entries, _) => Column::list(field.clone(), given(inference, path, entries, &nothing)?),
        DataType::Struct(fields) => {
            let mut profiles = vec![None; fields.len()];
            for (key, profile) in profile.members.iter().flat_map(|all| all.keys.spellings().iter().zip(&all.profiles))
            {
                if let Some(index) = find_column(key, fields.iter().map(|field| field.name().as_str())) {
                    profiles[index].get_or_insert(profile);
                }
            }
            let member = |(field, found): (&FieldRef, Option<&Profile>)| {
                given(inference, &format!("{path}.{}", field.name()), field, found.unwrap_or(&nothing))
            };
            let columns = fields.iter().zip(profiles).map(member).collect::<Result<_>>()?;
            Column::group(field.clone(), Group::new(Keys::default(), Vec::new(), columns))
        }
        other => Column::scalar(field.clone(), inference.spelling(path, &profile.scalars, other)?),
    })
}

fn inferred(inference: &mut TypeInference<'_>, path: &str, name: &str, profile: &Profile) -> Result<Column> {
    let field = |data_type| Arc::new(Field::new(name, data_type, true));
    let has_scalars = profile.scalars.values > 0;
    let data_type = match (&profile.items, &profile.members) {
        _ if profile.has_too_many_keys => {
            let why = format!("its objects have more than {MAX_STRUCT_FIELDS} different keys");
            inference.notes.push(format!("{path} is STRING with JSON in it, since {why}"));
            DataType::Utf8
        }
        (None, None) => inference.data_type(path, &profile.scalars)?,
        (Some(items), None) if !has_scalars => {
            let item = inferred(inference, path, "element", items)?;
            return Ok(Column::list(field(DataType::List(item.field.clone())), item));
        }
        (None, Some(members)) if !has_scalars && !members.profiles.is_empty() => {
            let member = |(name, profile): (String, _)| inferred(inference, &format!("{path}.{name}"), &name, profile);
            let columns = members.keys.tidy_names().into_iter().zip(&members.profiles).map(member);
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let group = Group::new(members.keys.clone(), (0..columns.len()).map(Some).collect(), columns);
            return Ok(Column::group(field(DataType::Struct(group.fields())), group));
        }
        _ => {
            inference.notes.push(format!("{path} is STRING with JSON in it, since its values have no one shape"));
            DataType::Utf8
        }
    };
    given(inference, path, &field(data_type), profile)
}
