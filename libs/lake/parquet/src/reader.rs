//! Reads the live rows of a data file, or of part of one.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use tarn_error::Result;
use tarn_format::{
    DataFile, FileContent, FileTask, Filter, NameMapping, NestedFieldRef, Partitioning, Positions, SchemaRef,
    TableMetadata, Transform, Value, reserved,
};
use tarn_store::{Cache, CacheShare, Storage};

use crate::cache::{CachedFile, DeletesKey, read_through};
use crate::column_sources::{ColumnSources, FileLineage};
use crate::compact::{retyped, text_dictionary};
use crate::deletes::DeleteLoader;
use crate::origins::{Origins, has_origins, origin_column, sidecar};
use crate::parquet_file::{ParquetFile, in_file};
use crate::project::Constants;
use crate::row_filter::RowFilter;
use crate::row_groups::GroupPruner;
use crate::rows::{DeletedRows, EqualityDeletes, RowReader};
use crate::{ReadCache, RowTest, arrow_schema};

/// What a scan wants from each of its files.
pub struct FileRead {
    storage: Storage,
    metadata: Arc<TableMetadata>,
    schema: SchemaRef,
    mapping: Option<NameMapping>,
    columns: Vec<NestedFieldRef>,
    filter: Filter,
    deletes: DeleteLoader,
    /// The origins of files by their paths, since the parts of a file are opened one by one and all need them. There is
    /// no cache unless a column asks for origins.
    origins: Option<Cache<String, Arc<Origins>>>,
    output: arrow::datatypes::SchemaRef,
}

/// The part of a file to read.
#[derive(Clone, Debug)]
pub struct Part {
    /// Ranges that cover all offsets give each row once. A large row group may be shared between them.
    pub bytes: Range<i64>,
    /// Rows to leave out, besides those that the table has deleted.
    pub skipped: Positions,
    /// The most rows in a batch.
    pub batch_rows: usize,
}

/// What a query adds to a read.
#[derive(Clone, Default)]
pub struct ScanPushdown {
    /// Rows that fail one of these are left out, unless it is optional. The tests are applied in this order.
    pub tests: Vec<Arc<dyn RowTest>>,
    /// How many of the last columns are read only for the tests.
    pub hidden: usize,
    /// The positions of the text columns that are wanted as dictionaries.
    pub dictionaries: Vec<usize>,
    /// Row groups must also be able to match each of these.
    pub filters: Vec<Filter>,
    /// Whether rows are likely to pass, so that all columns are worth fetching at once.
    pub expects_rows: bool,
    /// Where to look first, and to keep what is read.
    pub cache: Option<Arc<ReadCache>>,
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

/// The schema of the batches for a [`ScanPushdown`], given that of all the columns that are read.
pub fn shown_schema(read: &Schema, hidden: usize, dictionaries: &[usize]) -> arrow::datatypes::SchemaRef {
    let mut fields = read.fields()[..read.fields().len().saturating_sub(hidden)].to_vec();
    dictionaries.iter().for_each(|at| fields[*at] = retyped(&fields[*at], text_dictionary()));
    Arc::new(Schema::new(fields))
}

impl FileRead {
    /// Prepares to read `columns` of a table as it is with `schema`, where rows may match `filter`.
    /// The columns may include the reserved ones for a row's file, position, lineage and origins.
    pub fn new(
        storage: Storage,
        metadata: Arc<TableMetadata>,
        schema: SchemaRef,
        columns: Vec<NestedFieldRef>,
        filter: Filter,
    ) -> Result<Self> {
        let (output, mapping) = (Arc::new(arrow_schema(&columns)?), tarn_format::name_mapping(&metadata)?);
        let deletes = DeleteLoader::new(storage.clone(), metadata.clone());
        let origins = columns
            .iter()
            .any(|column| origin_column(column.id).is_some())
            .then(|| Cache::new(CacheShare::ORIGINS_OF_ONE_SCAN, |origins: &Arc<Origins>| origins.memory()));
        Ok(Self { storage, metadata, schema, mapping, columns, filter, deletes, origins, output })
    }

    /// The metadata of the table that is read.
    pub fn metadata(&self) -> &TableMetadata {
        &self.metadata
    }

    /// The schema of the table's version that is read.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The columns that are read.
    pub fn columns(&self) -> &[NestedFieldRef] {
        &self.columns
    }

    /// The filter by which row groups are ruled out.
    pub fn filter(&self) -> &Filter {
        &self.filter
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
    pub fn open(self: Arc<Self>, task: &FileTask, part: Part) -> BoxFuture<'_, Result<OpenFile>> {
        Box::pin(async move { self.open_for(task, part, ScanPushdown::default()).await })
    }

    /// Opens part of a file for a query, and fetches its first row group.
    pub async fn open_for(&self, task: &FileTask, part: Part, demand: ScanPushdown) -> Result<OpenFile> {
        let cached = demand.cache.map(|caches| CachedFile::new(caches, &self.metadata, task));
        let opening = ParquetFile::open(&self.storage, &task.file, self.mapping.as_ref(), cached.clone());
        let (mut file, mut deleted, keys) =
            futures::try_join!(opening, self.cached_positions(task, cached.as_ref()), self.deletes.keys(task))?;
        if !part.skipped.is_empty() {
            *Arc::make_mut(&mut deleted) |= part.skipped;
        }
        let (constants, path) = (self.constants(&task.file)?, task.file.path.clone());
        let named = move |error| in_file(&path, error);
        let filter = &Filter::And(demand.filters.into_iter().chain([self.filter.clone()]).collect());
        let pruner = GroupPruner { filter, schema: &self.schema, listed: &task.file, file: &file };
        let (groups, row_groups_skipped) = pruner.choose(&constants, &part.bytes).await.map_err(&named)?;

        let columns = Vec::from_iter(self.columns.iter().chain(keys.iter().flat_map(|keys| &keys.columns)).cloned());
        file.narrow_structs(&columns);
        let lineage = task
            .file
            .first_row_id
            .map(|first_row_id| FileLineage { first_row_id, sequence_number: task.sequence_number });
        let mut sources = ColumnSources::new(Arc::new(file), columns.into_iter(), constants, lineage);
        if !groups.is_empty() {
            sources.origins = self.origins_of(&task.file, &sources.file).await?;
        }
        let keys = keys.into_iter().scan(self.columns.len(), |next, keys| {
            let start = std::mem::replace(next, *next + keys.columns.len());
            Some(EqualityDeletes { keys, columns: start..*next })
        });
        let deleted = DeletedRows { positions: deleted, by_equality: keys.collect() };
        let output = shown_schema(&self.output, demand.hidden, &demand.dictionaries);
        let filters = demand.tests.into_iter().map(RowFilter::new).collect();
        let row_groups_read = groups.iter().filter(|stripes| stripes.has_first()).count();
        let mut rows = RowReader::new(sources, output, deleted, filters, groups, part.batch_rows);
        rows.fetch(demand.expects_rows).await.map_err(&named)?;
        let batches =
            futures::stream::try_unfold(rows, async |mut rows| Ok(rows.next().await?.map(|batch| (batch, rows))));
        Ok(OpenFile { row_groups_read, row_groups_skipped, batches: batches.map_err(named).boxed() })
    }

    /// `None` if no column asks for origins.
    async fn origins_of(&self, file: &DataFile, parquet: &ParquetFile) -> Result<Option<Arc<Origins>>> {
        let Some(cache) = &self.origins else { return Ok(None) };
        if !has_origins(self.metadata.uuid(), &file.path) {
            return Ok(Some(Arc::new(Origins::of_new_rows(file))));
        }
        let read = async {
            match sidecar(&file.path) {
                Some(_) => Origins::read(&self.storage, file).await,
                None => Origins::read_inside(parquet, file).await,
            }
        };
        cache.get_or_load(&file.path, Box::pin(read.map_ok(Arc::new))).await.map(Some)
    }

    async fn cached_positions(&self, task: &FileTask, cached: Option<&CachedFile>) -> Result<Arc<Positions>> {
        let by_position = task.deletes.iter().filter(|file| file.content == FileContent::PositionDeletes);
        let delete_files = Vec::from_iter(by_position.map(|file| file.id()));
        let cache = cached
            .filter(|_| !delete_files.is_empty())
            .map(|file| (&file.caches.positions, DeletesKey { file: file.key.clone(), delete_files }));
        read_through(cache, self.deletes.positions(task).map_ok(Arc::new)).await
    }

    fn constants(&self, file: &DataFile) -> Result<Constants> {
        let columns = Partitioning::new(&self.metadata, file.spec_id)?.columns.into_iter().zip(&file.partition);
        let mut constants = Constants::from_iter([
            (reserved::FILE, Some(Value::String(file.path.clone()))),
            (reserved::POSITION, None),
            (reserved::SPEC_ID, Some(Value::Int(file.spec_id))),
        ]);
        for (column, value) in columns {
            constants.extend((column.transform == Transform::Identity).then(|| (column.source_id, value.clone())));
            constants.insert(-column.field_id, value.clone());
        }
        Ok(constants)
    }
}
