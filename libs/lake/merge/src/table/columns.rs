//! Keeps a change of the columns on one side from losing values of the other.

use std::collections::HashMap;
use std::sync::Arc;

use tarn_error::Result;
use tarn_format::{NestedField, NestedFieldRef, Schema, StructType, Type, children, reserved};
use tarn_table::{HeldFile, RowSet, Selection, common_columns, unreadable, with_children};

use super::definition::BranchDefinition;
use super::files::MergeFiles;
use super::merge::TableMerge;
use super::rows::{ChangedRows, Winners};
use super::untraced::{Families, MatchKey, comparable_columns, revived_rows};
use crate::conflict::conflict;
use crate::purpose::MergePurpose;
use crate::sides::Side;
use crate::values::{HashedRow, RowHasher, equal_rows, has_field, passes};

/// Refuses new rows of a side that the merged columns cannot hold.
pub(super) fn check_readable(
    files: &MergeFiles,
    side: Side,
    new_rows: &RowSet,
    merged: &BranchDefinition,
) -> Result<()> {
    match unreadable(files.tables[side].metadata().current_schema(), &merged.schema, &merged.primary_key()) {
        Some(cause) if !new_rows.is_empty() => conflict(cause),
        _ => Ok(()),
    }
}

/// Refuses the loss of a column to which a side has written.
pub(super) async fn check_dropped(
    merge: &TableMerge<'_>,
    files: &MergeFiles,
    side: Side,
    new_rows: &RowSet,
    merged: &Schema,
) -> Result<()> {
    let Some((field, rows)) = lost_values(merge, files, side, new_rows, merged).await?.into_iter().next() else {
        return Ok(());
    };
    let (schema, other) = (files.tables[side].metadata().current_schema(), side.other());
    let (name, theirs) = (schema.name_by_field_id(field.id).unwrap_or(&field.name), files.tables[other].metadata());
    let lack = match tarn_format::newest_schema_with(theirs, field.id) {
        Some(_) => "dropped it",
        None if theirs.current_schema().field_by_name(name).is_some() => "has added another column of that name",
        None => "does not have it",
    };
    let remedy = match merge.purpose {
        MergePurpose::Transaction => "",
        _ => " (ON CONFLICT TAKE SOURCE or TAKE TARGET says whether the column stays)",
    };
    conflict(format!("{side} wrote to the column {name} in {}, and {other} {lack}{remedy}", count_rows(rows)))
}

/// The fields that `merged` lacks and to which a side has written since the base, each with the number of rows. Only a
/// value counts that is not NULL, and not what the base has for that row.
pub(super) async fn lost_values(
    merge: &TableMerge<'_>,
    files: &MergeFiles,
    side: Side,
    new_rows: &RowSet,
    merged: &Schema,
) -> Result<Vec<(NestedFieldRef, u64)>> {
    let (schema, mut lost) = (files.tables[side].metadata().current_schema(), Vec::new());
    for field in fields_not_in(schema.as_struct().fields(), merged) {
        let Some(reader) = FieldReader::new(files, schema, field.id) else { continue };
        let mut written = new_values(files, side, new_rows, &reader).await?;
        if !written.is_empty() && !merge.past.untraced(merge.identity).is_empty() {
            // A row that has lost its identity is known by its key, or else by all of its values.
            let columns = match MatchKey::choose(files, schema) {
                Some(key) => [key.columns, vec![reader.column]].concat(),
                None => comparable_columns(files, schema),
            };
            let gone = files.select_in_base(&files.versions.base.without(&files.versions[side]));
            let copies = equal_rows(columns, gone, files.select(side, &written)).await?.second;
            written = written.without(&copies);
        }
        lost.extend((!written.is_empty()).then(|| (field, written.len())));
    }
    Ok(lost)
}

/// The versions among `new_rows` whose value in a field is neither NULL nor what the base has for the same identity.
async fn new_values(files: &MergeFiles, side: Side, new_rows: &RowSet, reader: &FieldReader) -> Result<RowSet> {
    let (passes, mut written) = (passes(new_rows.len()), RowSet::default());
    for pass in 0..passes {
        let (mut by_identity, mut identities) = (HashMap::new(), RowSet::default());
        let keep = |row: HashedRow| {
            if row.identity.position % passes == pass {
                by_identity.insert(row.identity, row);
                identities.insert(row.identity);
            }
        };
        reader.each_value(&files.select(side, new_rows), keep).await?;
        let forget = |old: HashedRow| {
            if by_identity.get(&old.identity).is_some_and(|new| new.values == old.values) {
                by_identity.remove(&old.identity);
            }
        };
        let old_versions = files.of_base().map(|held| held.versions_of(&identities)).collect();
        reader.each_value(&files.select_in_base(&old_versions), forget).await?;
        by_identity.into_values().for_each(|row| written.insert(row.version));
    }
    Ok(written)
}

/// Refuses rows that a side wrote again while it had dropped a column, if the result has that column. The rewritten
/// rows lack the values that they once had in the column.
pub(super) async fn check_returning(
    merge: &TableMerge<'_>,
    files: &MergeFiles,
    side: Side,
    changes: &ChangedRows,
    winners: &Winners,
    merged: &Schema,
) -> Result<()> {
    let other = side.other();
    for field in returning_fields(files, side, merged) {
        let lacking = || files.on_side(side).filter(|held| !has_field(&held.task.file, &field));
        let mut new_versions = std::mem::take(&mut winners.own_versions(files, changes)[side]);
        // A combined row takes a whole column from the side that has it, but not a single field of one.
        if merged.as_struct().fields().iter().all(|column| column.id != field.id) {
            new_versions.extend(&winners.combined_versions(side));
        }
        let written: RowSet = lacking().map(|held| held.identities_of(&new_versions)).collect();
        let only_there = files.identities(other, &files.only_in(other));
        let replaced = Families::new(merge, files, changes)?.related(&only_there, written).await?;
        let (Some(reader), mut lost) = (FieldReader::new(files, merged, field.id), 0) else { continue };
        reader.each_value(&files.select(other, &files.versions_of(other, &replaced)), |_| lost += 1).await?;

        // Of a deleted row that has been brought back, neither side knows the value. A revert of the drop itself has all
        // the rows whose values were dropped.
        if !matches!((merge.purpose, side), (MergePurpose::Replay { undoes: true, .. }, Side::Target)) {
            let copies = lacking().filter(|held| files.tables[side].has_origins(&held.task.file.path));
            let copied: RowSet = copies.map(|held| held.identities_of(&new_versions)).collect();
            lost += copied.and(&revived_rows(merge, files, changes)?).without(&only_there).len();
        }
        if lost > 0 {
            let name = merged.name_by_field_id(field.id).unwrap_or(&field.name);
            return conflict(format!(
                "the column {name} would lose its values in {} that {side} wrote again while it did not have that column",
                count_rows(lost)
            ));
        }
    }
    Ok(())
}

/// The versions that both sides have, and that the target must take from the source's files.
///
/// The target may have copied them while a column was dropped, or was of a wider type than it is to have.
pub(super) fn rows_to_rescue(files: &MergeFiles, winners: &Winners, definition: &BranchDefinition) -> Result<RowSet> {
    let merged = &definition.schema;
    let own_files = || files.all.iter().filter(|file| file.source.is_none()).filter_map(|file| file.target.as_ref());
    let versions_in =
        |held: &mut dyn Iterator<Item = &HeldFile>| held.map(|held| held.versions.clone()).collect::<RowSet>();
    let mut rescued = RowSet::default();
    if let Some(cause) = unreadable(files.tables.target.metadata().current_schema(), merged, &definition.primary_key())
    {
        rescued = versions_in(&mut own_files()).without(&winners.outgoing);
        if !rescued.is_within(&files.versions.source) {
            return conflict(cause);
        }
    }
    for field in returning_fields(files, Side::Target, merged) {
        let stripped = versions_in(&mut own_files().filter(|held| !has_field(&held.task.file, &field)));
        let whole = versions_in(&mut files.on_side(Side::Source).filter(|held| has_field(&held.task.file, &field)));
        rescued.extend(&stripped.and(&whole));
    }
    Ok(rescued)
}

/// The fields of `merged` that a side has had, and has dropped.
pub(super) fn returning_fields(files: &MergeFiles, side: Side, merged: &Schema) -> Vec<NestedFieldRef> {
    let metadata = files.tables[side].metadata();
    let mut fields = fields_not_in(merged.as_struct().fields(), metadata.current_schema());
    fields.retain(|field| tarn_format::newest_schema_with(metadata, field.id).is_some());
    fields
}

/// The outermost fields that `other` lacks.
fn fields_not_in(fields: &[NestedFieldRef], other: &Schema) -> Vec<NestedFieldRef> {
    let missing = |field: &NestedFieldRef| match other.field_by_id(field.id) {
        Some(_) => fields_not_in(&children(&field.field_type), other),
        None => vec![field.clone()],
    };
    fields.iter().flat_map(missing).collect()
}

/// Reads the values of one field, however deep it lies in structs, lists and maps.
struct FieldReader {
    /// The column, with only what leads to the field.
    column: NestedFieldRef,
    /// The hasher reads that column twice: as the key with the field left NULL, and as the values with the field as it
    /// is.
    hasher: RowHasher,
}

impl FieldReader {
    fn new(files: &MergeFiles, schema: &Schema, id: i32) -> Option<Self> {
        let columns = files.base.iter().fold(schema.as_struct().fields().to_vec(), |columns, base| {
            common_columns(&columns, base.metadata().current_schema())
        });
        let [blank, column] =
            [reserved::UNUSED, id].map(|read_as| columns.iter().find_map(|column| path_to(column, id, read_as)));
        Some(Self { column: column.clone()?, hasher: RowHasher::new(vec![blank?], vec![column?]) })
    }

    /// Calls `take` for each of the rows in which the field is not NULL, which is where the two readings differ.
    async fn each_value(&self, rows: &Selection, mut take: impl FnMut(HashedRow)) -> Result<()> {
        let take_if_set = |row: HashedRow| {
            if row.key != row.values {
                take(row);
            }
        };
        self.hasher.each_row(rows, take_if_set).await
    }
}

/// `outer` with only what leads to the field `id`, which gets the id `read_as`.
fn path_to(outer: &NestedFieldRef, id: i32, read_as: i32) -> Option<NestedFieldRef> {
    if outer.id == id {
        let initial_default = outer.initial_default.clone().filter(|_| read_as == id);
        return Some(Arc::new(NestedField {
            id: read_as,
            required: false,
            initial_default,
            ..NestedField::clone(outer)
        }));
    }
    let mut inner = children(&outer.field_type);
    let (position, found) =
        inner.iter().enumerate().find_map(|(at, child)| Some((at, path_to(child, id, read_as)?)))?;
    inner[position] = found.clone();
    let kind = match outer.field_type.as_ref() {
        Type::Struct(_) => Type::Struct(StructType::new(vec![found])),
        list_or_map => with_children(list_or_map, inner),
    };
    Some(Arc::new(NestedField { field_type: Box::new(kind), initial_default: None, ..NestedField::clone(outer) }))
}

pub(super) fn count_rows(count: u64) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}
