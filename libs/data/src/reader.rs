//! Reads the live rows of a data file, or of part of one.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::Int64Type;
use futures::StreamExt;
use futures::stream::BoxStream;
use parquet::file::metadata::ParquetMetaData;
use tarn_format::{
    DataFile, FileTask, Filter, NameMapping, NestedFieldRef, Partitioning, Positions, PrimitiveType, SchemaRef,
    TableMetadata, Transform, Value, reserved,
};
use tarn_store::Storage;

use crate::deletes::{DeletedKeys, Deletes};
use crate::file_writer::row_group_start;
use crate::parquet_file::{Columns, ParquetFile};
use crate::project::Constants;
use crate::statistics::{leaf_positions, span};
use crate::{Result, arrow_schema};

/// What a scan wants from each of its files.
pub struct FileRead {
    storage: Storage,
    metadata: Arc<TableMetadata>,
    schema: SchemaRef,
    mapping: Option<NameMapping>,
    columns: Vec<NestedFieldRef>,
    filter: Filter,
    deletes: Deletes,
    output: arrow::datatypes::SchemaRef,
}

/// The part of a file to read.
#[derive(Clone, Debug)]
pub struct Part {
    /// The row groups that start within this range are read.
    pub bytes: Range<i64>,
    /// Rows to leave out, besides those that the table has deleted.
    pub skipped: Positions,
    /// The most rows in a batch.
    pub batch_rows: usize,
}

/// A file whose footer has been read.
pub struct OpenFile {
    /// The row groups that will be read.
    pub row_groups_read: usize,
    /// The row groups that the filter ruled out.
    pub row_groups_skipped: usize,
    /// The rows. Some may not match the filter.
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

/// What turns the stored rows of one file into its live rows.
struct LiveRows {
    read: Arc<FileRead>,
    /// The positions of the rows still to come. They stay the file's own when row groups are skipped.
    positions: std::iter::Flatten<std::vec::IntoIter<Range<i64>>>,
    deleted: Positions,
    keys: Vec<Arc<DeletedKeys>>,
    first_row_id: Option<i64>,
    sequence_number: i64,
}

impl FileRead {
    /// Prepares to read `columns` of a table as it is with `schema`, where rows may match `filter`.
    /// The columns may include the reserved ones for a row's file, position and lineage.
    pub fn new(
        storage: Storage,
        (metadata, schema): (Arc<TableMetadata>, SchemaRef),
        columns: Vec<NestedFieldRef>,
        filter: Filter,
    ) -> Result<Self> {
        let (output, mapping) = (Arc::new(arrow_schema(&columns)?), tarn_format::name_mapping(&metadata)?);
        let deletes = Deletes::new(storage.clone(), metadata.clone());
        Ok(Self { storage, metadata, schema, mapping, columns, filter, deletes, output })
    }

    /// What it was made from, besides its storage.
    pub fn request(&self) -> (&TableMetadata, &SchemaRef, &[NestedFieldRef], &Filter) {
        (&self.metadata, &self.schema, &self.columns, &self.filter)
    }

    /// The schema of the batches.
    pub fn output(&self) -> &arrow::datatypes::SchemaRef {
        &self.output
    }

    /// The positions of a file that position deletes or a deletion vector have removed.
    pub async fn deleted_positions(&self, task: &FileTask) -> Result<Positions> {
        self.deletes.positions(task).await
    }

    /// Opens part of a file.
    pub async fn open(self: Arc<Self>, task: &FileTask, part: Part) -> Result<OpenFile> {
        let opening = ParquetFile::open(&self.storage, &task.file, self.mapping.as_ref());
        let (parquet, deleted, keys) =
            futures::try_join!(opening, self.deletes.positions(task), self.deletes.keys(task))?;
        let constants = self.constants(&task.file)?;
        let (groups, skipped) = self.choose_row_groups((&task.file, &constants), parquet.footer(), &part.bytes);
        let ranges: Vec<_> = (parquet.footer().row_groups().iter())
            .scan(0i64, |next, group| Some(std::mem::replace(next, next.saturating_add(group.num_rows()))..*next))
            .collect();
        let positions = Vec::from_iter(groups.iter().map(|&group| ranges[group].clone())).into_iter().flatten();
        let (row_groups_read, row_groups_skipped) = (groups.len(), skipped.len());

        let wanted = self.columns.iter().chain(keys.iter().flat_map(|keys| &keys.columns)).cloned().collect();
        let stored = parquet.read(wanted, constants, (groups, part.batch_rows))?;
        let (first_row_id, sequence_number) = (task.file.first_row_id, task.sequence_number);
        let mut live =
            LiveRows { read: self, positions, deleted: deleted | part.skipped, keys, first_row_id, sequence_number };
        Ok(OpenFile {
            row_groups_read,
            row_groups_skipped,
            batches: stored.map(move |columns| live.next(columns?)).boxed(),
        })
    }

    fn constants(&self, file: &DataFile) -> Result<Constants> {
        let columns = Partitioning::new(&self.metadata, file.spec_id)?.columns.into_iter().zip(&file.partition);
        let identities = columns.filter(|(column, _)| column.transform == Transform::Identity);
        let own = [(reserved::FILE, Some(Value::String(file.path.clone()))), (reserved::POSITION, None)];
        Ok(identities.map(|(column, value)| (column.source_id, value.clone())).chain(own).collect())
    }

    /// Splits the row groups that start within `bytes` into those that may match and the rest.
    fn choose_row_groups(
        &self,
        (file, constants): (&DataFile, &Constants),
        footer: &ParquetMetaData,
        bytes: &Range<i64>,
    ) -> (Vec<usize>, Vec<usize>) {
        let mut positions = leaf_positions(footer.file_metadata().schema_descr());
        positions.retain(|id, _| !constants.contains_key(id));
        let own =
            (0..footer.num_row_groups()).filter(|&group| bytes.contains(&row_group_start(footer.row_group(group))));
        own.partition(|&group| {
            self.filter.may_match(&|id| {
                let kind = self.schema.field_by_id(id)?.field_type.as_primitive_type()?;
                let nans = file.columns.get(&id).and_then(|metrics| metrics.nan_count);
                let nan = matches!(kind, PrimitiveType::Float | PrimitiveType::Double) && nans != Some(0);
                Some(span(footer.row_group(group).columns().get(*positions.get(&id)?)?, kind, nan))
            })
        })
    }
}

impl LiveRows {
    fn next(&mut self, (mut arrays, rows): Columns) -> Result<RecordBatch> {
        let positions: Vec<_> = self.positions.by_ref().take(rows).collect();
        let mut compared = &arrays.split_off(self.read.columns.len())[..];
        for (column, array) in self.read.columns.iter().zip(&mut arrays) {
            // A row has its lineage from its file, unless it was moved there and brought its own.
            let inherit = |value: &dyn Fn(i64) -> Option<i64>| -> ArrayRef {
                let own = array.as_primitive::<Int64Type>().iter().zip(&positions);
                Arc::new(Int64Array::from_iter(own.map(|(own, position)| own.or_else(|| value(*position)))))
            };
            *array = match column.id {
                reserved::POSITION => inherit(&Some),
                reserved::ROW_ID => inherit(&|position| self.first_row_id?.checked_add(position)),
                reserved::LAST_UPDATED => inherit(&|_| self.first_row_id.map(|_| self.sequence_number)),
                _ => continue,
            };
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.read.output.clone(), arrays, &options)?;
        if self.deleted.is_empty() && self.keys.is_empty() {
            return Ok(batch);
        }
        let mut keep: Vec<_> =
            positions.iter().map(|position| !self.deleted.contains(position.cast_unsigned())).collect();
        for keys in &self.keys {
            let own;
            (own, compared) = compared.split_at(keys.columns.len());
            keys.apply(own, &mut keep)?;
        }
        Ok(arrow::compute::filter_record_batch(&batch, &BooleanArray::from(keep))?)
    }
}
