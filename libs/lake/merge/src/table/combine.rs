//! `ON CONFLICT COMBINE`: rows that get each column from the side that changed it.
//!
//! A combined row is a new version of the target's row. It is the only kind of row whose values a merge itself writes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{BooleanArray, new_null_array};
use futures::{StreamExt, TryStreamExt};
use tarn_error::Result;
use tarn_format::{DataFile, NestedFieldRef, Schema, reserved};
use tarn_parquet::{Conversion, Fingerprints, TableWriter, from_arrow};
use tarn_table::{Origin, RowSet, Selection, Table};

use super::copies::WRITER_BYTES;
use super::files::MergeFiles;
use super::groups::LinkedRows;
use super::rows::CombinedRow;
use super::untraced::comparable_columns;
use crate::Workspace;
use crate::sides::{Input, Side, Sides, ThreeVersions};

/// How many values of each version have their fingerprints in memory at once.
const MAX_CELLS: usize = 1 << 20;

/// How a conflict ends.
#[derive(Clone)]
pub(super) enum Choice {
    /// The rows end as one side has them.
    Whole(Side),
    /// The row gets the marked columns from the source, and the others from the target.
    Columns(Arc<[bool]>),
}

/// Compares the columns of conflicting rows.
pub(super) struct Combiner<'a> {
    files: &'a MergeFiles,
    columns: Vec<NestedFieldRef>,
    /// The positions of the columns that hold the key. The key's columns count as one column, or a combined row could make the
    /// key of another row.
    key: Vec<usize>,
    /// The side that gets a column which both have changed.
    favoured: Option<Side>,
    fingerprints: Fingerprints,
}

impl<'a> Combiner<'a> {
    pub(super) fn new(files: &'a MergeFiles, schema: &Schema, favoured: Option<Side>) -> Self {
        let (columns, key) = (comparable_columns(files, schema), crate::values::identifier_columns(schema));
        let key = (0..columns.len()).filter(|at| key.iter().any(|own| own.id == columns[*at].id)).collect();
        Self { files, columns, key, favoured, fingerprints: Fingerprints::default() }
    }

    /// The side whose key a row gets that has these columns from the source.
    pub(super) fn side_of_key(&self, from_source: &[bool]) -> Side {
        if self.key.iter().any(|at| from_source[*at]) { Side::Source } else { Side::Target }
    }

    /// Makes a choice for each group. A group gets none unless it has one row on each side, or if both sides have
    /// changed a column and neither is favoured.
    pub(super) async fn choose(&self, groups: &[&LinkedRows]) -> Result<Vec<Option<Choice>>> {
        let is_pair = |group: &&LinkedRows| group.source.len() == 1 && group.target.len() == 1 && group.base.len() <= 1;
        let (mut choices, mut known) = (Vec::new(), HashSet::new());
        for chunk in groups.chunks(MAX_CELLS.div_ceil(self.columns.len())) {
            let rows = RowSet::from_iter(chunk.iter().copied().filter(is_pair).flat_map(super::groups::identities));
            let ThreeVersions { base, source, target } = self.files.select_rows(&rows);
            let (base, source, target) = futures::try_join!(self.cells(base), self.cells(source), self.cells(target))?;
            let cells = ThreeVersions { base, source, target };
            choices.extend(chunk.iter().copied().map(|group| {
                let cells_in = |input| cells.at(input).get(&Some(group).filter(is_pair)?.at(input).first()?.version);
                self.choose_columns(
                    cells_in(Input::Base),
                    Sides { source: cells_in(Input::SOURCE)?, target: cells_in(Input::TARGET)? },
                    &mut known,
                )
            }));
        }
        Ok(choices)
    }

    /// The fingerprint of each column, for each version.
    async fn cells(&self, selections: Vec<Selection>) -> Result<HashMap<Origin, Vec<u128>>> {
        let read = |rows: &Selection| rows.batches([&self.columns[..], &tarn_parquet::origin_columns()].concat());
        let each = selections.iter().map(read).collect::<Result<Vec<_>>>()?;
        let (mut batches, mut cells) = (futures::stream::iter(each).flatten(), HashMap::new());
        while let Some(batch) = batches.try_next().await? {
            let of_column = |at: usize| {
                let compared = if self.key.contains(&at) { &self.key[..] } else { &[at] };
                self.fingerprints.of(&batch.project(compared).map_err(from_arrow)?)
            };
            let columns = (0..self.columns.len()).map(of_column).collect::<Result<Vec<_>>>()?;
            for (row, origins) in Selection::origins_in(&batch).enumerate() {
                cells.insert(origins.version, columns.iter().map(|column| column[row]).collect());
            }
        }
        Ok(cells)
    }

    /// Chooses a side for each column of one row, from the columns' fingerprints. `known` has the earlier choices, so
    /// that rows with equal ones share their memory.
    fn choose_columns(
        &self,
        base: Option<&Vec<u128>>,
        sides: Sides<&Vec<u128>>,
        known: &mut HashSet<Arc<[bool]>>,
    ) -> Option<Choice> {
        let (mut from_source, mut is_needed) = (Vec::new(), Sides::<bool>::default());
        for (at, column) in self.columns.iter().enumerate() {
            let lacks =
                |side: Side| self.files.tables[side].metadata().current_schema().field_by_id(column.id).is_none();
            let is_unchanged = |side: Side| base.is_some_and(|base| base[at] == sides[side][at]);
            let loser = [Side::Source, Side::Target].into_iter().find(|side| lacks(*side));
            let loser = loser.or(Side::BOTH.into_iter().find(|side| is_unchanged(*side)));
            let winner = match sides.source[at] == sides.target[at] {
                true => None,
                false => Some(loser.map(Side::other).or(self.favoured)?),
            };
            winner.into_iter().for_each(|side| is_needed[side] = true);
            from_source.push(winner == Some(Side::Source));
        }
        Some(match is_needed {
            Sides { source: false, .. } => Choice::Whole(Side::Target),
            Sides { target: false, .. } => Choice::Whole(Side::Source),
            _ => {
                let from_source = known.get(&from_source[..]).cloned().unwrap_or_else(|| from_source.into());
                known.insert(from_source.clone());
                Choice::Columns(from_source)
            }
        })
    }
}

/// Writes the combined rows as new files of `merged`.
pub(super) async fn write(
    workspace: &Workspace,
    files: &MergeFiles,
    merged: &Table,
    combined: &[CombinedRow],
) -> Result<Vec<DataFile>> {
    if combined.is_empty() {
        return Ok(Vec::new());
    }
    let (metadata, _slot) = (merged.metadata(), workspace.copy_slots.acquire().await);
    let (own, lineage) =
        (comparable_columns(files, metadata.current_schema()), tarn_parquet::lineage_columns(metadata));
    let mut writer =
        TableWriter::new(workspace.durable.clone(), metadata, [merged.columns(), &lineage].concat(), WRITER_BYTES)?
            .unsorted();
    let convert = writer.converter(Conversion::default());
    let select = |side: Side, combined: &[CombinedRow]| {
        files.select(side, &combined.iter().map(|row| row.versions[side]).collect())
    };
    let at_once = select(Side::Source, combined).rows_at_once().min(select(Side::Target, combined).rows_at_once());
    for chunk in combined.chunks(at_once) {
        let versions = Sides::from_fn(|side| Vec::from_iter(chunk.iter().map(|row| row.versions[side])));
        let source = select(Side::Source, chunk).fetch(&own, &versions.source).await?;
        let mut arrays = select(Side::Target, chunk).fetch(&[&own[..], &lineage].concat(), &versions.target).await?;
        for (at, theirs) in source.iter().enumerate() {
            let from_source = BooleanArray::from(Vec::from_iter(chunk.iter().map(|row| row.from_source[at])));
            arrays[at] = arrow::compute::kernels::zip::zip(&from_source, theirs, &arrays[at]).map_err(from_arrow)?;
        }
        // The row keeps the target's identity and row id, and its values are new.
        for (array, column) in arrays[own.len()..].iter_mut().zip(&lineage) {
            if [reserved::LAST_UPDATED, reserved::VERSION_FILE, reserved::VERSION_POSITION].contains(&column.id) {
                *array = new_null_array(array.data_type(), chunk.len());
            }
        }
        writer.write(&convert(&arrays)?).await?;
    }
    writer.finish().await
}
