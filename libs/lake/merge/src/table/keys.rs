//! The conflicts that only the values of new rows can show.

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use tarn_error::{Error, Result};
use tarn_format::{DataFile, FileContent, FileTask, ManifestContent, NestedFieldRef};
use tarn_parquet::{FileRead, Fingerprints};
use tarn_table::Table;

use super::{Side, TableMerge};

/// More keys than this are compared in several passes.
const MAX_KEYS_IN_MEMORY: u64 = 4 << 20;

impl TableMerge {
    /// Refuses equality deletes that one side added, if they match new rows of the other.
    pub(crate) async fn check_equality_deletes(&self, side: Side) -> Result<()> {
        let mut deletes = equality_deletes(&self.sides[side as usize]).await?;
        let (table, other) = (&self.sides[side as usize], side.other());
        for older in self.base.iter().chain([&self.sides[other as usize]]) {
            if !deletes.is_empty() {
                let known: HashSet<_> = equality_deletes(older).await?.iter().map(|file| file.id()).collect();
                deletes.retain(|file| !known.contains(&file.id()));
            }
        }
        if deletes.is_empty() {
            return Ok(());
        }
        // The deletes are read with the schemas of their own side, and no partition value is needed.
        let read = FileRead::of_positions(table.storage(), table.metadata())?;
        for (held, positions) in Vec::from_iter(self.new_rows(other)) {
            let terms = self.sides[other as usize]
                .metadata()
                .partition_spec_by_id(held.task.file.spec_id)
                .map(|spec| tarn_table::terms(spec));
            let spec_id = terms.and_then(|terms| super::definition::find_spec(table.metadata(), &terms));
            let task = spec_id.map(|spec_id| FileTask {
                file: DataFile { spec_id, ..held.task.file.clone() },
                deletes: deletes.clone(),
                sequence_number: 0,
            });
            let spared = match task {
                Some(task) => positions.is_subset(&read.clone().live_positions(&task).await?),
                None => false,
            };
            if !spared {
                return Err(Error::conflict(format!(
                    "equality deletes of {side} may match new rows of {other} in {}",
                    held.task.file.path
                )));
            }
        }
        Ok(())
    }

    /// Refuses new rows on both sides that agree in all identifier fields.
    pub(crate) async fn check_identifiers(&self) -> Result<()> {
        let (schema, counts) = (self.schema()?, Side::BOTH.map(|side| self.only_in(side).len()));
        let mut ids: Vec<_> = schema.identifier_field_ids().collect();
        ids.sort_unstable();
        let columns: Vec<_> = ids.iter().filter_map(|id| tarn_parquet::only(schema.as_struct(), *id)).collect();
        let smaller = if counts[0] <= counts[1] { Side::Source } else { Side::Target };
        let passes =
            if columns.is_empty() { 0 } else { u128::from(counts[smaller as usize].div_ceil(MAX_KEYS_IN_MEMORY)) };
        let (fingerprints, mut clashes) = (Fingerprints::default(), 0);
        for pass in 0..passes {
            let mut keys = HashSet::new();
            self.each_key(smaller, &columns, &fingerprints, |key| keys.extend((key % passes == pass).then_some(key)))
                .await?;
            self.each_key(smaller.other(), &columns, &fingerprints, |key| clashes += u64::from(keys.remove(&key)))
                .await?;
        }
        if clashes == 0 {
            return Ok(());
        }
        let names = Vec::from_iter(ids.iter().filter_map(|id| schema.name_by_field_id(*id))).join(", ");
        Err(Error::conflict(format!(
            "both sides added rows with equal identifier fields ({names}), for {clashes} of their values"
        )))
    }

    async fn each_key(
        &self,
        side: Side,
        columns: &[NestedFieldRef],
        fingerprints: &Fingerprints,
        mut take: impl FnMut(u128),
    ) -> Result<()> {
        let table = &self.sides[side as usize];
        let read = FileRead::of_columns(table.storage(), table.metadata(), columns.to_vec())?;
        for (held, positions) in Vec::from_iter(self.new_rows(side)) {
            let mut batches = read.clone().rows_at(&held.task, &positions).await?;
            while let Some(batch) = batches.try_next().await? {
                fingerprints.of(&batch)?.into_iter().for_each(&mut take);
            }
        }
        Ok(())
    }
}

async fn equality_deletes(table: &Table) -> Result<Vec<Arc<DataFile>>> {
    let list = table.current().manifests().await?;
    let manifests = list.iter().filter(|manifest| manifest.content == ManifestContent::Deletes).collect();
    let entries =
        table.entries(manifests, |entry| entry.is_live() && entry.file.content == FileContent::EqualityDeletes).await?;
    Ok(entries.into_iter().map(|entry| Arc::new(entry.file)).collect())
}
