//! `table_changes`: the rows in which two versions of a table differ.
//!
//! Only the positions that one version has and the other lacks are read. A row that was merely
//! written again is among those on both sides, so equal rows cancel out, one for one.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::util::display::array_value_to_string;
use datafusion::catalog::TableProvider;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::{StreamExt, TryStreamExt, stream};
use tarn_algebra::to_datafusion;
use tarn_format::{FileTask, NestedFieldRef, Positions};
use tarn_parquet::{FileRead, Fingerprints, Zone, origin_columns};
use tarn_table::{Selection, TableVersion, differing_files, live_versions};

use crate::streamed;
use crate::streamed::Batches;

const CHANGE_TYPE: &str = "_change_type";
const ROW_KEY: &str = "_row_key";
/// A fingerprint and its count, in a hash map that may have just grown.
const BYTES_PER_ROW: usize = 80;

/// The table of differences, with the columns of the later version. A version that is absent has no rows.
///
/// The table's last column, `_row_key`, is one that `*` should leave out.
pub fn table_changes(versions: [Option<TableVersion>; 2], zone: Zone) -> Result<Arc<dyn TableProvider>> {
    let mut schemas = versions.iter().flatten().map(|version| &version.schema);
    let Some(later) = schemas.next_back() else { return plan_err!("neither version has the table") };
    let columns = tarn_table::common_columns(later.as_struct().fields(), schemas.next().unwrap_or(later));
    if columns.iter().any(|column| column.name.eq_ignore_ascii_case(CHANGE_TYPE)) {
        return plan_err!("the table has a column {CHANGE_TYPE} of its own; rename it to use table_changes");
    }
    let own = zone.label_schema(&tarn_parquet::arrow_schema(&columns).map_err(to_datafusion)?);
    // A column of the table keeps its name, and the hidden one gives way.
    let is_taken = |name: &String| columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    let row_key =
        (0..).map(|more| format!("{}{ROW_KEY}", "_".repeat(more))).find(|name| !is_taken(name)).unwrap_or_default();
    let added = [CHANGE_TYPE, &row_key].map(|name| Arc::new(Field::new(name, DataType::Utf8, false)));
    let ids = BTreeSet::from_iter(later.identifier_field_ids());
    let key = ids
        .iter()
        .map(|id| columns.iter().position(|column| column.id == *id))
        .collect::<Option<_>>()
        .unwrap_or_default();
    let schema = Arc::new(Schema::new(Vec::from_iter(own.fields().iter().cloned().chain(added))));
    let changes = Arc::new(Changes { versions, columns, key, zone, schema: schema.clone() });
    streamed(schema, move |context| stream::once(changes.clone().start(context)).try_flatten().boxed())
}

struct Changes {
    versions: [Option<TableVersion>; 2],
    columns: Vec<NestedFieldRef>,
    /// The positions of the identifier fields, unless some lies in a struct.
    key: Vec<usize>,
    zone: Zone,
    schema: SchemaRef,
}

/// The positions that only one version has.
struct Side {
    change: &'static str,
    files: Vec<RowsInFile>,
}

#[derive(Clone)]
struct RowsInFile {
    read: Arc<FileRead>,
    task: FileTask,
    positions: Positions,
}

/// For each row of the smaller side, how many copies have not been matched yet.
struct Unmatched {
    fingerprints: Fingerprints,
    counts: Mutex<HashMap<u128, u64>>,
    _memory: MemoryReservation,
}

impl Changes {
    async fn start(self: Arc<Self>, context: Arc<TaskContext>) -> Result<Batches> {
        let mut sides = self.sides().await.map_err(to_datafusion)?;
        sides.sort_by_key(Side::len);
        let [smaller, larger] = sides;
        let memory = MemoryConsumer::new("table_changes").register(context.memory_pool());
        memory.try_grow((smaller.len() as usize).saturating_mul(BYTES_PER_ROW))?;
        let (fingerprints, mut counts, mut rows) = (Fingerprints::default(), HashMap::new(), smaller.rows());
        while let Some(batch) = rows.try_next().await? {
            of_values(&fingerprints, &batch)?.into_iter().for_each(|row| *counts.entry(row).or_default() += 1);
        }
        let unmatched = Arc::new(Unmatched { fingerprints, counts: Mutex::new(counts), _memory: memory });
        // Each row of the larger side uses up one count of an equal row. The counts that are left are the smaller
        // side's changes.
        let passes = [(larger, false), (smaller, true)].map(|(side, wanted)| {
            let (changes, unmatched) = (self.clone(), unmatched.clone());
            side.rows().map(move |batch| changes.label(unmatched.take(&batch?, wanted)?, side.change))
        });
        Ok(stream::iter(passes).flatten().boxed())
    }

    async fn sides(&self) -> tarn_error::Result<[Side; 2]> {
        let files = differing_files(self.versions.each_ref().map(Option::as_ref)).await?;
        let rows = [0, 1].map(|side| live_versions(files.values().flat_map(|held| &held[side])));
        let mut sides = ["delete", "insert"].map(|change| Side { change, files: Vec::new() });
        for (own, side) in sides.iter_mut().enumerate() {
            let Some(TableVersion { table, schema, .. }) = &self.versions[own] else { continue };
            let read = FileRead::of_columns(
                table.storage(),
                table.metadata(),
                [&tarn_table::columns_as_in(&self.columns, schema)[..], &origin_columns()].concat(),
            )?;
            let only_here = rows[own].without(&rows[1 - own]);
            let only_here = files.values().filter_map(|held| held[own].as_ref()).map(|held| RowsInFile {
                read: read.clone(),
                task: held.task.clone(),
                positions: held.positions_of(&only_here),
            });
            side.files.extend(only_here.filter(|file| !file.positions.is_empty()));
        }
        Ok(sides)
    }

    /// `rows` has the table's columns, and then those of the rows' origins.
    fn label(&self, rows: RecordBatch, change: &str) -> Result<RecordBatch> {
        let kinds: ArrayRef = Arc::new(StringArray::from(vec![change; rows.num_rows()]));
        let added = [kinds, Arc::new(self.row_keys(&rows)?)];
        let own = self.zone.label_batch(rows)?;
        Ok(RecordBatch::try_new(self.schema.clone(), [&own.columns()[..self.columns.len()], &added].concat())?)
    }

    /// A text that the two versions of an updated row share: the values of the table's key, or else the row's identity.
    fn row_keys(&self, rows: &RecordBatch) -> Result<StringArray> {
        if self.key.is_empty() {
            let identities = Selection::origins_in(rows)
                .map(|origins| origins.identity)
                .map(|row| format!("{:016x}:{:012}", row.file, row.position));
            return Ok(StringArray::from_iter_values(Vec::from_iter(identities)));
        }
        let from_row = |row| {
            let values = self.key.iter().map(|column| array_value_to_string(rows.column(*column), row));
            Ok(format!("{:?}", values.collect::<Result<Vec<_>, _>>()?))
        };
        Ok(StringArray::from((0..rows.num_rows()).map(from_row).collect::<Result<Vec<_>>>()?))
    }
}

impl Side {
    fn len(&self) -> u64 {
        self.files.iter().map(|file| file.positions.len()).sum()
    }

    fn rows(&self) -> Batches {
        let opened = stream::iter(self.files.clone())
            .then(|RowsInFile { read, task, positions }| async move { read.rows_at(&task, &positions).await });
        opened.try_flatten().map_err(to_datafusion).boxed()
    }
}

impl Unmatched {
    /// Lowers the count of each row, and returns the rows that had one, or those that had none.
    fn take(&self, batch: &RecordBatch, wanted: bool) -> Result<RecordBatch> {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        let is_kept = of_values(&self.fingerprints, batch)?.into_iter().map(|row| {
            let had_one = counts.get_mut(&row).filter(|count| **count > 0).map(|count| *count -= 1).is_some();
            had_one == wanted
        });
        Ok(arrow::compute::filter_record_batch(batch, &BooleanArray::from(Vec::from_iter(is_kept)))?)
    }
}

/// The fingerprint of each row, without its origin.
fn of_values(fingerprints: &Fingerprints, batch: &RecordBatch) -> Result<Vec<u128>> {
    let values = batch.project(&Vec::from_iter(0..batch.num_columns() - origin_columns().len()))?;
    fingerprints.of(&values).map_err(to_datafusion)
}
