//! Makes the merged version: the target, with one more snapshot.

use tarn_data::all_positions;
use tarn_format::{DataFile, FileFormat, FormatVersion, Positions, Value};

use super::definition::find_spec;
use super::{File, Side, TableMerge, merge_positions};
use crate::partitions::terms;
use crate::rows::live;
use crate::{Error, Intent, Result, RowChange, RowDelta, RowIds, Table};

impl TableMerge {
    /// Stores the merged table, and says how its rows differ from the target's. `None` if it is the target as it is.
    pub async fn write(&self, row_ids: &RowIds) -> Result<Option<(Table, RowDelta)>> {
        self.write_checked(row_ids).await.map_err(super::as_conflict)
    }

    async fn write_checked(&self, row_ids: &RowIds) -> Result<Option<(Table, RowDelta)>> {
        let [source, target] = &self.sides;
        let (updates, mut delta, mut changed) = (self.definition()?, RowDelta::default(), Vec::new());
        for (key, file) in &self.files {
            let had = live(&file.sides[1]);
            let result = merge_positions(&file.base, &live(&file.sides[0]), &had);
            if result != had {
                delta.gained.add(*key, &result - &had);
                delta.lost.add(*key, had - &result);
                changed.push((file, result));
            }
        }
        if updates.is_empty() && changed.is_empty() {
            return Ok(None);
        }
        self.check_row_ids()?;
        let mut edit = target.edit(target.storage().world().now_micros().div_euclid(1000))?.after(source.metadata());
        if !updates.is_empty() {
            edit = edit.update(&[], updates)?;
        }
        if !changed.is_empty() {
            let mut change = self.row_change(&edit.table(), changed).await?;
            let only_adds = change.removed.is_empty() && change.added.iter().all(|file| file.deletes_from().is_none());
            change.intent = match () {
                _ if only_adds => Intent::Append,
                _ if delta.gained.is_empty() => Intent::Delete,
                _ => Intent::Update,
            };
            edit = edit.write(change, row_ids).await?;
        }
        let merged = edit.save().await?;
        // Which deletes hit which file follows from sequence numbers and partitions, so it is read back.
        if RowDelta::between(Some(&target.current()), Some(&merged.current())).await? != delta {
            return Err(Error::Conflict("its delete files cannot be combined without hitting other rows".to_owned()));
        }
        Ok(Some((merged, delta)))
    }

    /// `table` has the merged definition, and each of `files` comes with the positions that it is to have.
    async fn row_change(&self, table: &Table, files: Vec<(&File, Positions)>) -> Result<RowChange> {
        let (mut change, mut deletes) = (RowChange { imported: true, ..RowChange::default() }, Vec::new());
        let wants_vectors = table.metadata().format_version() >= FormatVersion::V3;
        for (File { sides: [source, target], .. }, result) in files {
            let file = match (source, target) {
                (_, Some(held)) if result.is_empty() => {
                    change.removed.push(held.task.file.id());
                    continue;
                }
                (_, Some(held)) => {
                    let (own, shared): (Vec<_>, Vec<_>) =
                        held.task.deletes.iter().partition(|file| file.deletes_from().is_some());
                    change.removed.extend(own.iter().map(|file| file.id()));
                    let file = self.refit(Side::Target, &held.task.file, table)?;
                    // Deletes that other files share must stay. With a new sequence number the file is out of their reach.
                    if !shared.is_empty() && !result.is_subset(&held.live) {
                        change.removed.push(file.id());
                        change.added.push(file.clone());
                    }
                    file
                }
                (Some(held), None) => {
                    let file = self.refit(Side::Source, &held.task.file, table)?;
                    change.added.push(file.clone());
                    file
                }
                (None, None) => continue,
            };
            let dead = all_positions(file.record_count) - &result;
            match source.as_ref().filter(|held| *held.live == result).map(|held| &held.task.deletes[..]) {
                _ if dead.is_empty() => {}
                Some([ready])
                    if ready.deletes_from().is_some() && (ready.format == FileFormat::Puffin) == wants_vectors =>
                {
                    change.added.push(DataFile {
                        spec_id: file.spec_id,
                        partition: file.partition,
                        ..ready.as_ref().clone()
                    });
                }
                _ => deletes.push((file, dead)),
            }
        }
        let (files, positions): (Vec<_>, Vec<_>) = deletes.into_iter().unzip();
        let deletes = Vec::from_iter(files.iter().zip(positions));
        change.added.extend(tarn_data::write_deletes(table.storage(), table.metadata(), &deletes).await?);
        Ok(change)
    }

    /// A side's file in the terms of the merged table: its ids for the spec and the sort order, and its types.
    fn refit(&self, side: Side, file: &DataFile, table: &Table) -> Result<DataFile> {
        let (own, merged) = (self.sides[side as usize].metadata(), table.metadata());
        let spec_id = match side {
            Side::Target => Some(file.spec_id),
            Side::Source => own.partition_spec_by_id(file.spec_id).and_then(|spec| find_spec(merged, &terms(spec))),
        };
        let spec_id =
            spec_id.ok_or_else(|| Error::Conflict(format!("it has no partitioning that fits {}", file.path)))?;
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
                Err(Error::Conflict(format!("{path} and {other} were given the same row ids")))
            }
            None => Ok(()),
        }
    }
}
