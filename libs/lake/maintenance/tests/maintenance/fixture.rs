//! A lake with one table, `default.t`, which is partitioned by its only column. Commits land without a coordinator.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::{Int32Array, RecordBatch};
use object_store::ObjectStore;
use object_store::memory::InMemory;
use tarn_error::{Outcome, Result};
use tarn_format::{DataFile, Filter, NestedField, PrimitiveType, TableUpdate, Term, Transform, Type, Value};
use tarn_history::{
    ChangeKind, Content, Entry, Hash, History, Key, Landing, MAIN, NewState, Object, Provenance, Ref, RefKind,
};
use tarn_maintenance::{Maintainer, Subject};
use tarn_parquet::TableWriter;
use tarn_store::{Lake, Location, MemoryRefStore, RealWorld, Storage, Warehouse, World};
use tarn_table::{Folder, Intent, RowChange, RowIds, Table, TableDefinition, TableEdit, TableIo};
use tarn_writer::{Action, Change, Label, LakeApi, Landed, Turn};
use uuid::Uuid;

pub(crate) const MIB: i64 = 1 << 20;
pub(crate) const HOUR_MS: i64 = 3_600_000;
pub(crate) const DAY_MS: i64 = 24 * HOUR_MS;

/// The system's clock, which a test can put forward.
#[derive(Debug, Default)]
struct Clock {
    ahead_micros: AtomicI64,
}

impl World for Clock {
    fn now_micros(&self) -> i64 {
        RealWorld.now_micros() + self.ahead_micros.load(Ordering::Relaxed)
    }

    fn new_id(&self) -> Uuid {
        RealWorld.new_id()
    }
}

#[derive(Clone)]
pub(crate) struct Fixture {
    pub(crate) history: History,
    pub(crate) folder: Folder,
    io: TableIo,
    clock: Arc<Clock>,
    /// The paths of the files that each compaction's commit has replaced.
    pub(crate) compactions: Arc<Mutex<Vec<Vec<String>>>>,
}

fn key() -> Key {
    Key::new(["default", "t"]).unwrap()
}

impl Fixture {
    pub(crate) async fn new(properties: &[(&str, &str)]) -> Self {
        Self::in_store(Arc::new(InMemory::new()), properties).await
    }

    pub(crate) async fn in_store(store: Arc<dyn ObjectStore>, properties: &[(&str, &str)]) -> Self {
        let (clock, warehouse) = (Arc::<Clock>::default(), "s3://b/lake".parse::<Location>().unwrap());
        let storage = Storage::simulated("b", store, clock.clone());
        let refs = Arc::new(MemoryRefStore::default());
        let lake = Lake::open(refs, storage.clone(), Warehouse::Given(warehouse.clone())).await.unwrap();
        let definition = TableDefinition {
            columns: vec![NestedField::optional(0, "part", Type::Primitive(PrimitiveType::Int)).into()],
            partitioning: vec![Term { column: vec!["part".to_owned()], transform: Transform::Identity }],
            properties: properties.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect(),
            ..TableDefinition::default()
        };
        let metadata = definition.build(&warehouse, &["t".to_owned()], Uuid::new_v4()).unwrap();
        let folder = Folder::at(&warehouse, metadata.location().parse().unwrap()).unwrap();
        folder.record(&storage).await.unwrap();
        let (history, io) = (History::new(lake), TableIo::new(storage));
        let fixture = Self { history, folder, io, clock, compactions: Arc::default() };
        fixture.history.initialize(&fixture.provenance()).await.unwrap();
        let first = fixture.io.unsaved(metadata).edit(fixture.now_ms()).unwrap();
        fixture.land(MAIN, Some(first), ChangeKind::Create).await;
        fixture
    }

    pub(crate) fn storage(&self) -> &Storage {
        self.io.storage()
    }

    pub(crate) fn now_ms(&self) -> i64 {
        self.clock.now_micros() / 1000
    }

    /// Lets time pass for the table's snapshots. The store goes on dating files by the system's clock.
    pub(crate) fn wait_ms(&self, millis: i64) {
        self.clock.ahead_micros.fetch_add(millis * 1000, Ordering::Relaxed);
    }

    fn provenance(&self) -> Provenance {
        Provenance {
            request_id: Uuid::new_v4().to_string(),
            author: String::new(),
            time_micros: self.clock.now_micros(),
        }
    }

    pub(crate) async fn table(&self, branch: &str) -> Table {
        let entry = self.entry(self.head(branch).await.unwrap().hash, &key()).await.unwrap().unwrap();
        self.io.load(&entry.content.table().unwrap().metadata_location).await.unwrap()
    }

    /// Commits a new version of the table, or with `None` drops the table.
    pub(crate) async fn land(&self, branch: &str, edit: Option<TableEdit>, kind: ChangeKind) -> Hash {
        let mut content = None;
        if let Some(edit) = edit {
            let metadata_location = edit.metadata_location().clone();
            edit.save().await.unwrap();
            let content_version = metadata_location.to_string();
            content = Some(Content::Table(Object { uuid: self.folder.uuid, metadata_location, content_version }));
        }
        let observed = self.history.refs().observe(branch).await.unwrap();
        let mut draft = self.history.draft(self.history.commit(observed.current.as_ref().unwrap().hash).await.unwrap());
        draft.set(key(), content, kind);
        let hash = draft.commit("test", &self.provenance()).await.unwrap().hash;
        assert!(self.history.refs().land(&observed, Landing { head: Some(hash), ..Landing::default() }).await.unwrap());
        hash
    }

    /// Points a branch at `hash`, or with `None` drops it.
    pub(crate) async fn set_branch(&self, name: &str, hash: Option<Hash>) {
        let (refs, state) = (self.history.refs(), NewState::new(RefKind::Branch, hash));
        refs.set(&refs.observe(name).await.unwrap(), state, &self.provenance()).await.unwrap().unwrap();
    }

    pub(crate) async fn write(&self, branch: &str, change: RowChange) -> Hash {
        let kind = match change.intent {
            Intent::Append => ChangeKind::Append,
            Intent::Compaction => ChangeKind::Compaction,
            _ => ChangeKind::Overwrite,
        };
        let edit = self.table(branch).await.edit(self.now_ms()).unwrap();
        self.land(branch, Some(edit.write(change, &RowIds::default()).await.unwrap()), kind).await
    }

    /// Appends files to `main`, and returns the id of the new snapshot.
    pub(crate) async fn append(&self, files: Vec<DataFile>) -> i64 {
        self.write(MAIN, RowChange::append(files)).await;
        self.table(MAIN).await.metadata().current_snapshot().unwrap().snapshot_id
    }

    /// Describes a data file of one row, and does not write it.
    pub(crate) fn described_file(&self, part: i32, size_bytes: i64) -> DataFile {
        let path = format!("{}/data/{}.parquet", self.folder.location, Uuid::new_v4());
        DataFile { path, partition: vec![Some(Value::Int(part))], record_count: 1, size_bytes, ..DataFile::default() }
    }

    /// Writes a data file of one row. Its manifest entry claims `size_bytes`, which only planning goes by.
    pub(crate) async fn written_file(&self, part: i32, size_bytes: i64) -> DataFile {
        let table = self.table(MAIN).await;
        let columns = table.metadata().current_schema().as_struct().fields().to_vec();
        let mut writer = TableWriter::new(self.storage().clone(), table.metadata(), columns, usize::MAX).unwrap();
        let batch = RecordBatch::try_new(writer.schema().clone(), vec![Arc::new(Int32Array::from(vec![part]))]);
        writer.write(&batch.unwrap()).await.unwrap();
        DataFile { size_bytes, split_offsets: Vec::new(), ..writer.finish().await.unwrap().remove(0) }
    }

    /// The data files that a branch reads now.
    pub(crate) async fn current_files(&self, branch: &str) -> Vec<DataFile> {
        let plan = self.table(branch).await.current().plan_scan(&Filter::ALL).await.unwrap();
        plan.files.into_iter().map(|task| task.file).collect()
    }

    /// The paths of all files that are stored in a folder of the table, such as `data`.
    pub(crate) async fn stored(&self, folder: &str) -> BTreeSet<String> {
        let files = self.storage().list_all(&self.folder.location.join(folder).unwrap()).await.unwrap();
        files.iter().map(ToString::to_string).collect()
    }

    pub(crate) async fn open(&self, branch: &str) -> (Maintainer, Subject) {
        let sorter = Arc::new(|_, _, _| panic!("no test sorts"));
        let maintainer = Maintainer::new(self.clone(), self.io.clone(), sorter, 1 << 30);
        let subject = maintainer.open(branch, &key(), Arc::default()).await.unwrap();
        (maintainer, subject)
    }
}

#[async_trait::async_trait]
impl LakeApi for Fixture {
    async fn head(&self, name: &str) -> Result<Ref> {
        self.history.refs().get(name).await
    }

    async fn entry(&self, commit: Hash, key: &Key) -> Result<Option<Entry>> {
        self.history.get(self.history.commit(commit).await?.as_ref(), key).await
    }

    async fn commit_with(&self, read: &Ref, _: Label, mut changes: Vec<Change>) -> Outcome<Landed> {
        let hash = match changes.remove(0).action {
            Action::WriteRows(change) => {
                self.compactions.lock().unwrap().push(change.removed.iter().map(|file| file.path.clone()).collect());
                self.write(&read.name, change).await
            }
            Action::UpdateTable(_, updates) => {
                let [TableUpdate::RemoveSnapshots { snapshot_ids }] = &updates[..] else { panic!("{updates:?}") };
                let edit = self.table(&read.name).await.edit(self.now_ms()).unwrap();
                self.land(&read.name, Some(edit.expire(snapshot_ids).await.unwrap()), ChangeKind::Expiry).await
            }
            action => panic!("no test commits {action:?}"),
        };
        Outcome::Applied(Landed { hash, replayed: false })
    }

    async fn reserve_field_ids(&self, _: Uuid, _: i32, _: u32) -> Result<i32> {
        panic!("maintenance adds no field")
    }

    async fn take_turn(&self, _: &str, _: bool) -> Option<Turn> {
        None
    }

    async fn hold_appends(&self, _: &str, _: &Key, _: Duration) -> Option<Turn> {
        None
    }
}
