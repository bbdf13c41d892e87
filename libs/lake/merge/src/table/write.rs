//! Makes the merged version: the target, with one more snapshot.

use std::collections::HashSet;

use tarn_error::{Error, Result};
use tarn_format::{DataFile, Positions, Value};
use tarn_table::{Held, Intent, Restated, RowChange, RowDelta, RowIds, Table, terms};

use super::definition::find_spec;
use super::{Side, TableMerge, merge_rows};

/// The result of a merge.
pub(crate) struct Merged {
    /// The stored table.
    pub(crate) table: Table,
    /// How its rows differ from the target's.
    pub(crate) delta: RowDelta,
    /// Whether it has files from the source.
    pub(crate) borrows: bool,
}

/// The source's, the target's and the base's version of a file, and the positions that it is to have.
type Changed<'a> = (&'a [Option<Held>; 3], Positions);

impl TableMerge {
    /// Stores the merged table. `None` if it is the target as it is.
    pub(crate) async fn write(&self, row_ids: &RowIds) -> Result<Option<Merged>> {
        self.write_checked(row_ids).await.map_err(super::as_conflict)
    }

    async fn write_checked(&self, row_ids: &RowIds) -> Result<Option<Merged>> {
        let [source, target] = &self.sides;
        let (updates, result) = (self.definition()?, merge_rows(&self.base_rows, &self.rows[0], &self.rows[1]));
        let (delta, mut changed, mut borrows) = (RowDelta::of(&self.rows[1], &result), Vec::new(), false);
        for (file @ [theirs, ours, _], rows) in self.files.iter().zip(self.place(&result, &self.schema()?)) {
            if let Some(held) = ours.as_ref().or(theirs.as_ref())
                && ours.as_ref().map_or(!rows.is_empty(), |ours| ours.rows != rows)
            {
                changed.push((file, held.origins.positions_of(&rows)));
            }
        }
        if updates.is_empty() && changed.is_empty() {
            return Ok(None);
        }
        self.check_row_ids()?;
        let mut edit = target.edit(target.storage().world().now_micros().div_euclid(1000))?.after(source.metadata());
        if !updates.is_empty() {
            edit = edit.update(updates)?;
        }
        if !changed.is_empty() {
            let mut change = self.row_change(&edit.table(), changed).await?;
            let only_adds = change.removed.is_empty() && change.added.iter().all(|file| file.deletes_from().is_none());
            change.intent = match () {
                _ if delta == RowDelta::default() => Intent::Compaction,
                _ if only_adds => Intent::Append,
                _ if delta.gained.is_empty() => Intent::Delete,
                _ => Intent::Update,
            };
            let [theirs, ours] = Side::BOTH.map(|side| self.paths(side));
            borrows = change.added.iter().any(|file| theirs.contains(&file.path) && !ours.contains(&file.path));
            edit = edit.write(change, row_ids).await?;
        }
        let merged = edit.save().await?;
        // Which deletes hit which file follows from sequence numbers and partitions, so it is read back.
        if RowDelta::between(Some(&target.current()), Some(&merged.current())).await? != delta {
            return Err(Error::conflict("its delete files cannot be combined without hitting other rows"));
        }
        Ok(Some(Merged { table: merged, delta, borrows }))
    }

    /// The differing files of a side, and their deletes.
    fn paths(&self, side: Side) -> HashSet<&String> {
        self.held(side)
            .flat_map(|Held { task, .. }| task.deletes.iter().map(|file| &file.path).chain([&task.file.path]))
            .collect()
    }

    /// `table` has the merged definition.
    async fn row_change(&self, table: &Table, files: Vec<Changed<'_>>) -> Result<RowChange> {
        let mut restated = Vec::new();
        for ([source, target, _], live) in files {
            let file = match (source, target) {
                (_, Some(held)) => self.refit(Side::Target, &held.task.file, table)?,
                (Some(held), None) => self.refit(Side::Source, &held.task.file, table)?,
                (None, None) => continue,
            };
            restated.push(Restated { file, live, held: target.as_ref(), elsewhere: source.as_ref() });
        }
        let mut change = RowChange { imported: true, ..RowChange::default() };
        change.restate(table, restated).await.map(|()| change)
    }

    /// A side's file in the terms of the merged table: its ids for the spec and the sort order, and its types.
    fn refit(&self, side: Side, file: &DataFile, table: &Table) -> Result<DataFile> {
        let (own, merged) = (self.sides[side as usize].metadata(), table.metadata());
        let spec_id = match side {
            Side::Target => Some(file.spec_id),
            Side::Source => own.partition_spec_by_id(file.spec_id).and_then(|spec| find_spec(merged, &terms(spec))),
        };
        let spec_id =
            spec_id.ok_or_else(|| Error::conflict(format!("it has no partitioning that fits {}", file.path)))?;
        let specs = table.specs();
        let values = specs.get(spec_id)?.columns.iter().zip(&file.partition).map(|(column, value)| {
            value
                .as_ref()
                .map(|value| Value::from_bytes(&column.result_type, &value.to_bytes()).unwrap_or_else(|| value.clone()))
        });
        let order = file.sort_order_id.and_then(|id| own.sort_order_by_id(id.into()));
        let order = merged.sort_orders_iter().find(|known| order.is_some_and(|order| order.fields == known.fields));
        let sort_order_id = order.and_then(|order| order.order_id.try_into().ok());
        Ok(DataFile { spec_id, partition: values.collect(), sort_order_id, ..file.clone() })
    }

    /// Tarn's own row ids never collide, and those of another engine may.
    fn check_row_ids(&self) -> Result<()> {
        let files = Side::BOTH.into_iter().flat_map(|side| self.new_files(side));
        let mut ranges: Vec<_> =
            files.filter_map(|file| Some((file.first_row_id?, file.record_count, &file.path))).collect();
        ranges.sort_unstable();
        match ranges
            .array_windows()
            .find(|[(first, count, path), (next, _, other)]| first.saturating_add(*count) > *next && path != other)
        {
            Some([(.., path), (.., other)]) => {
                Err(Error::conflict(format!("{path} and {other} were given the same row ids")))
            }
            None => Ok(()),
        }
    }
}
