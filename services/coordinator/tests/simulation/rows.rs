//! Reads and writes the rows of the simulation's tables, as the query service would.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use tarn_error::Result;
use tarn_format::{DataFile, FileTask, Filter, NestedField, NestedFieldRef, Positions, PrimitiveType, Type, reserved};
use tarn_parquet::{FileRead, TableWriter};
use tarn_table::{Intent, RowChange, Table, all_positions};

use crate::model::Row;

/// A live row, and where it is.
pub(crate) struct Stored {
    pub(crate) row: Row,
    pub(crate) row_id: Option<i64>,
    position: u64,
}

pub(crate) fn column(id: i32, name: &str) -> NestedFieldRef {
    NestedField::optional(id, name, Type::Primitive(PrimitiveType::Long)).into()
}

pub(crate) fn columns() -> Vec<NestedFieldRef> {
    vec![column(1, "key"), column(2, "version")]
}

pub(crate) async fn read(table: &Table) -> Result<Vec<(FileTask, Vec<Stored>)>> {
    let wanted = [columns(), vec![column(reserved::POSITION, "position"), column(reserved::ROW_ID, "id")]].concat();
    let (read, mut files) = (FileRead::of_columns(table.storage(), table.metadata(), wanted)?, Vec::new());
    for task in table.current().plan_scan(&Filter::ALL).await?.files {
        let batches: Vec<_> =
            read.clone().rows_at(&task, &all_positions(task.file.record_count)).await?.try_collect().await?;
        let rows = batches.iter().flat_map(|batch| {
            let [keys, versions, positions, ids] =
                [0, 1, 2, 3].map(|column| batch.column(column).as_primitive::<Int64Type>());
            ids.iter().enumerate().map(|(at, row_id)| Stored {
                row: Row { key: keys.value(at), version: versions.value(at) },
                row_id,
                position: positions.value(at).cast_unsigned(),
            })
        });
        files.push((task, rows.collect()));
    }
    Ok(files)
}

pub(crate) async fn write(table: &Table, rows: &[Row]) -> Result<Vec<DataFile>> {
    let mut writer = TableWriter::new(table.storage().clone(), table.metadata(), columns(), usize::MAX)?;
    let array = |of: fn(&Row) -> i64| -> ArrayRef { Arc::new(Int64Array::from_iter_values(rows.iter().map(of))) };
    writer
        .write(
            &RecordBatch::try_new(writer.schema().clone(), vec![array(|row| row.key), array(|row| row.version)])
                .unwrap(),
        )
        .await?;
    writer.finish().await
}

/// Removes `gone` from one file and adds `new`, with a delete file or by writing the file's other rows again.
pub(crate) async fn replace(
    table: &Table,
    (task, rows): &(FileTask, Vec<Stored>),
    gone: &[Row],
    new: &[Row],
    copies: bool,
) -> Result<RowChange> {
    let kept = || rows.iter().filter(|stored| !gone.contains(&stored.row));
    let mut change =
        RowChange { intent: if new.is_empty() { Intent::Delete } else { Intent::Update }, ..RowChange::default() };
    let mut written = new.to_vec();
    if copies || kept().count() == 0 {
        change.removed.push(task.file.id());
        written.extend(kept().map(|stored| stored.row));
    } else {
        let dead = all_positions(task.file.record_count) - Positions::from_iter(kept().map(|stored| stored.position));
        change.removed.extend(task.deletes.iter().map(|old| old.id()));
        change.added = tarn_parquet::write_deletes(table.storage(), table.metadata(), &[(&task.file, dead)]).await?;
    }
    change.added.extend(write(table, &written).await?);
    Ok(change)
}
