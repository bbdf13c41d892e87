//! Finds the rows that a delete or an overwrite takes out of a table, and writes the files that do so.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};
use tarn_format::{DataFile, FileTask, NestedField, Positions, PrimitiveType, RowOperation, reserved};
use tarn_parquet::FileRead;
use tarn_table::{Intent, Removal, RowChange, Table};

use crate::Filter;
use crate::columns::Wanted;
use crate::condition::Condition;
use crate::error::{Fallible, invalid, refused};
use crate::scan::read_files;
use crate::sink::Sink;
use crate::staged::columns_of;

const CONCURRENT_FILES: usize = 8;

/// The change that removes the matching rows, and how many they are.
pub(crate) async fn matching(
    table: &Table,
    filter: &Filter,
    intent: Intent,
    memory: usize,
) -> Fallible<(RowChange, u64)> {
    let (metadata, version) = (table.metadata(), table.current());
    let mut wanted = Wanted::new(&version.schema);
    let condition = Condition::new(filter, &mut wanted)?;
    let (pruning, others, specs) = (condition.matching(), condition.others(), table.specs());
    let pruners = specs.pruners(&others, &version.schema);
    let (whole, partly): (Vec<_>, Vec<_>) = (version.plan_scan(&pruning).await?.files.into_iter())
        .partition(|task| pruners.get(&task.file.spec_id).is_some_and(|others| !others.may_match_file(&task.file)));

    let columns = [columns_of(table), &tarn_parquet::lineage_columns(metadata)].concat();
    let mut removal = Removal::new(table, RowOperation::Delete, columns.clone())?;
    let mut rows = live_rows(table, &whole).await?;
    whole.iter().for_each(|task| removal.remove_file(&task.file));

    wanted.columns.push(NestedField::optional(reserved::POSITION, "$position", PrimitiveType::Long.into()).into());
    let read = FileRead::new(
        table.storage().clone(),
        (metadata.clone(), version.schema.clone()),
        wanted.columns,
        pruning.clone(),
    )?;
    let read = Arc::new(read);
    let searches = Vec::from_iter(partly.iter().map(|task| positions(read.clone(), task, &condition)));
    let found: Vec<_> = stream::iter(searches).buffered(CONCURRENT_FILES).try_collect().await?;
    let mut kept = Sink::new(table, columns, memory)?;
    for (task, positions) in partly.iter().zip(found) {
        rows += positions.len();
        if !positions.is_empty()
            && let Some(mut others) = removal.remove_rows(task, positions).await?
        {
            while let Some(batch) = others.batches.try_next().await? {
                kept.write(batch.columns()).await?;
            }
        }
    }

    let mut change = removal.finish().await?;
    change.added.extend(kept.finish().await?);
    let read = RowOperation::Delete.is_serializable(metadata.properties())?.then(|| pruning.clone());
    Ok((RowChange { intent, read, overwritten: (intent == Intent::Overwrite).then_some(pruning), ..change }, rows))
}

/// The change that removes the partitions that `added` has rows in, and how many rows they have.
pub(crate) async fn partitions(table: &Table, added: &[DataFile]) -> Fallible<(RowChange, u64)> {
    let replaced = table.replaced_by(added).await?.ok_or_else(|| {
        refused(
            "it has files from an earlier partitioning, whose rows would stay beside the new ones; \
             overwrite by a filter, or rewrite its data files first",
        )
    })?;
    let removed = replaced.iter().map(|task| task.file.id()).collect();
    let change =
        RowChange { intent: Intent::Overwrite, removed, read: Some(tarn_format::Filter::ALL), ..RowChange::default() };
    Ok((change, live_rows(table, &replaced).await?))
}

async fn live_rows(table: &Table, tasks: &[FileTask]) -> Fallible<u64> {
    let read = FileRead::of_positions(table.storage(), table.metadata())?;
    let counts = Vec::from_iter(tasks.iter().map(|task| read.clone().live_positions(task)));
    let (mut counts, mut rows) = (stream::iter(counts).buffer_unordered(CONCURRENT_FILES), 0);
    while let Some(live) = counts.try_next().await? {
        rows += live.len();
    }
    Ok(rows)
}

/// The matching rows of one file. Their positions are the last column of `read`.
async fn positions(read: Arc<FileRead>, task: &FileTask, condition: &Condition) -> Fallible<Positions> {
    let (mut batches, mut found) = (read_files(read, vec![task.clone()]), Positions::new());
    while let Some(batch) = batches.try_next().await? {
        let all = batch.column(batch.num_columns() - 1);
        let matching = arrow::compute::filter(all, &condition.evaluate(&batch)?).map_err(invalid)?;
        found.extend(matching.as_primitive::<Int64Type>().values().iter().map(|position| position.cast_unsigned()));
    }
    Ok(found)
}
