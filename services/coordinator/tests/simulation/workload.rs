//! What the clients do, and their record of it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tarn_error::{ErrorKind, Outcome, Result};
use tarn_format::{Alteration, Position, Term, Transform};
use tarn_history::{Behaviors, Hash, Key, MAIN, Ref, RefKind};
use tarn_rpc::{LakeClient, MergeRequest, Source};
use tarn_store::Location;
use tarn_table::{RowChange, Table, TableDefinition, TableIo};
use tarn_writer::{Action, Change, LakeApi};

use crate::cluster::Cluster;
use crate::model::{Effect, Fact, Facts, Row};
use crate::rows;
use crate::upkeep::COLLECTING;
use crate::world::{Local, Simulated};

pub(crate) const TABLES: usize = 2;
pub(crate) const BRANCHES: [&str; 4] = [MAIN, MAIN, "left", "right"];

/// One request to add a commit to a branch.
pub(crate) struct Record {
    pub(crate) branch: Ref,
    pub(crate) effect: Effect,
    pub(crate) request_ids: Vec<String>,
    pub(crate) outcome: Result<Hash>,
}

#[derive(Default)]
pub(crate) struct Journal {
    /// In the order of their answers.
    pub(crate) records: Vec<Record>,
    /// What a read of a branch gave, and how many answers had come before it began.
    pub(crate) reads: Vec<(Ref, usize)>,
    last_number: i64,
}

pub(crate) struct Client {
    world: Arc<Simulated>,
    warehouse: Location,
    lake: LakeClient,
    io: TableIo,
    journal: Arc<Mutex<Journal>>,
}

pub(crate) fn name(table: usize) -> Key {
    Key::new(["default".to_owned(), format!("t{table}")]).unwrap()
}

impl Client {
    pub(crate) fn new(cluster: &Cluster, number: usize, journal: &Arc<Mutex<Journal>>) -> Self {
        let ((lake, io), world) = (cluster.client(number), cluster.world.clone());
        Self {
            lake: lake.in_world(Local::new(&world)),
            io,
            world,
            warehouse: cluster.sound_lake().warehouse().clone(),
            journal: journal.clone(),
        }
    }

    /// One table has format 2, and the other format 3 and partitions. Their windows slide and their manifests merge often.
    pub(crate) async fn create_tables(&self) {
        let create = |table: usize| {
            let properties =
                [("format-version", table + 2), ("tarn.snapshot-window", 4), ("commit.manifest.min-count-to-merge", 4)];
            let definition = TableDefinition {
                columns: rows::columns(),
                partitioning: vec![Term { column: vec!["key".to_owned()], transform: Transform::Bucket(2) }; table],
                properties: properties.map(|(key, value)| (key.to_owned(), value.to_string())).into(),
            };
            let metadata = definition.build(&self.warehouse, name(table).parts(), self.io.storage().world().new_id());
            Change { key: name(table), action: Action::CreateTable(metadata.unwrap().into()) }
        };
        let (main, nothing) =
            (self.read(MAIN).await.unwrap(), Effect::Write { removed: Facts::new(), added: Facts::new() });
        let changes = (0..TABLES).map(create).collect();
        self.record("creation", &main, nothing, async |lake| lake.commit(&main, String::new(), changes).await).await;
        let main = self.read(MAIN).await.unwrap();
        // Appends that come at once share a commit.
        futures::future::try_join_all((0..2 * TABLES).map(|table| self.append(&main, table % TABLES))).await.unwrap();
        for branch in ["left", "right"] {
            self.lake
                .create_ref(branch, RefKind::Branch, self.read(MAIN).await.unwrap().hash)
                .await
                .into_result()
                .unwrap();
        }
    }

    pub(crate) async fn work(self, steps: usize) {
        for _ in 0..steps {
            tokio::time::sleep(self.world.millis(0..50)).await;
            // A step that fails before it sends its request has no effect to check.
            if let Err(error) = self.step().await {
                self.world.trace(format!("gave up: {error}"));
                assert!(error.kind() != ErrorKind::Damaged || self.world.has_counted(COLLECTING), "{error}");
            }
        }
    }

    async fn step(&self) -> Result<()> {
        let [own, other] = [0; 2].map(|_| self.world.choose(&BRANCHES).unwrap());
        let (branch, table) = (&self.read(own).await?, self.world.below(TABLES));
        match self.world.below(42) {
            0..6 => self.append(branch, table).await?,
            6..17 => {
                let (change, removed, added) = self.statement(branch.hash, table).await?;
                self.commit(branch, change, Effect::Write { removed, added }).await;
            }
            17..20 => self.transaction(branch).await?,
            20..30 => {
                // A source that is not the newest makes criss-cross histories.
                let source = self.recent(&self.read(if other == own { "left" } else { other }).await?, 2).await?;
                let merge = MergeRequest {
                    source,
                    target: branch.clone(),
                    message: String::new(),
                    behaviors: Behaviors::default(),
                    dry_run: false,
                };
                self.record("merge", branch, Effect::Merge(source), async |lake| {
                    lake.merge(merge).await.and_then(|(hash, _)| Ok(hash))
                })
                .await;
            }
            30..37 => {
                let (commit, undo) = (self.recent(&self.read(other).await?, 4).await?, other == own);
                let source = if undo { Source::Revert(commit) } else { Source::CherryPick(commit) };
                self.record("replay", branch, Effect::Replay { commit, undo }, async |lake| {
                    lake.apply(branch, &source).await
                })
                .await;
            }
            37..39 => {
                let commit = self.recent(branch, 4).await?;
                let source = Source::Restore(commit, name(table));
                self.record("restore", branch, Effect::Restore { commit, table }, async |lake| {
                    lake.apply(branch, &source).await
                })
                .await;
            }
            39 => self.add_column(branch, table).await?,
            _ => {
                let start = self.recent(&self.read(other).await?, 3).await?;
                self.world.trace(format!("{own} starts again at {:.6}", start.to_string()));
                if own != MAIN && self.world.below(2) == 0 {
                    self.lake.drop_ref(branch).await.into_result()?;
                    // The start may have expired, and the other clients need the branch.
                    if self.lake.create_ref(own, RefKind::Branch, start).await.into_result().is_err() {
                        self.lake.create_ref(own, RefKind::Branch, self.read(MAIN).await?.hash).await.into_result()?;
                    }
                } else {
                    self.lake.assign_ref(branch, start).await.into_result()?;
                }
            }
        }
        Ok(())
    }

    async fn append(&self, branch: &Ref, table: usize) -> Result<()> {
        let (change, added) = self.new_rows(branch.hash, table).await?;
        self.commit(branch, change, Effect::Write { removed: Facts::new(), added }).await;
        Ok(())
    }

    async fn transaction(&self, branch: &Ref) -> Result<()> {
        let hidden = self.lake.begin(branch, Duration::from_secs(60)).await?.name;
        let (mut removed, mut added) = (Facts::new(), Facts::new());
        for _ in 0..1 + self.world.below(3) {
            let read = self.lake.get_ref(&hidden, None).await?;
            let (change, gone, new) = self.statement(read.hash, self.world.below(TABLES)).await?;
            self.lake.commit(&read, String::new(), vec![change]).await.into_result()?;
            (removed, added) = (&removed | &(&gone - &added), &(&added - &gone) | &new);
        }
        let source = Source::Transaction(hidden);
        self.record("transaction", branch, Effect::Write { removed, added }, async |lake| {
            lake.apply(branch, &source).await
        })
        .await;
        Ok(())
    }

    async fn add_column(&self, branch: &Ref, number: usize) -> Result<()> {
        let (table, column) = (self.table(branch.hash, number).await?, format!("c{}", self.number()));
        let metadata = table.metadata();
        let id = self.lake.reserve_field_ids(metadata.uuid(), metadata.last_column_id(), 1).await?;
        let addition =
            Alteration::AddColumn(Vec::new(), Arc::unwrap_or_clone(rows::column(0, &column)), Position::Last);
        let action = Action::UpdateTable(
            tarn_table::definition_unchanged(metadata),
            tarn_table::alter(metadata, &[addition], id)?,
        );
        let effect = Effect::Write { removed: Facts::new(), added: [Fact::Column(number, column)].into() };
        self.commit(branch, Change { key: name(number), action }, effect).await;
        Ok(())
    }

    async fn new_rows(&self, commit: Hash, number: usize) -> Result<(Change, Facts)> {
        let new: Vec<_> = (0..2 + self.world.below(4)).map(|_| Row { key: self.number(), version: 0 }).collect();
        let change = RowChange::append(rows::write(&self.table(commit, number).await?, &new).await?);
        Ok((Change { key: name(number), action: Action::WriteRows(change) }, facts(number, &new)))
    }

    /// Deletes or updates a row or two of one file. Returns what goes and what comes.
    async fn statement(&self, commit: Hash, number: usize) -> Result<(Change, Facts, Facts)> {
        let table = self.table(commit, number).await?;
        let files = rows::read(&table).await?;
        let Some(file) = self.world.choose(&Vec::from_iter(files.iter().filter(|(_, rows)| !rows.is_empty()))) else {
            return self.new_rows(commit, number).await.map(|(change, added)| (change, Facts::new(), added));
        };
        let mut gone = Vec::from_iter((0..1 + self.world.below(2)).map(|_| file.1[self.world.below(file.1.len())].row));
        gone.dedup();
        let updates = self.world.below(2) == 0;
        let new: Vec<_> = gone.iter().filter(|_| updates).map(|row| Row { version: self.number(), ..*row }).collect();
        let change = rows::replace(&table, file, &gone, &new, self.world.below(5) == 0).await?;
        Ok((Change { key: name(number), action: Action::WriteRows(change) }, facts(number, &gone), facts(number, &new)))
    }

    async fn commit(&self, branch: &Ref, change: Change, effect: Effect) {
        self.record("write", branch, effect, async |lake| lake.commit(branch, String::new(), vec![change]).await).await;
    }

    async fn record(
        &self,
        kind: &str,
        branch: &Ref,
        effect: Effect,
        send: impl AsyncFnOnce(LakeClient) -> Outcome<Hash>,
    ) {
        let local = Local::new(&self.world);
        let outcome = send(self.lake.clone().in_world(local.clone())).await;
        let word = match outcome {
            Outcome::Applied(_) => "applied",
            Outcome::Rejected(_) => "rejected",
            Outcome::Unknown(_) => "unknown",
        };
        let outcome = outcome.into_result();
        self.world.count(&format!("{word} {kind}"));
        let answer = outcome.as_ref().map_or_else(ToString::to_string, ToString::to_string);
        self.world.trace(format!(
            "{kind} on {} at {:.6}: {effect:?} -> {answer}",
            branch.name,
            branch.hash.to_string()
        ));
        let request_ids = local.ids.lock().unwrap().clone();
        self.journal.lock().unwrap().records.push(Record { branch: branch.clone(), effect, request_ids, outcome });
    }

    async fn read(&self, name: &str) -> Result<Ref> {
        let answered = self.journal.lock().unwrap().records.len();
        let found = self.lake.get_ref(name, None).await?;
        self.journal.lock().unwrap().reads.push((found.clone(), answered));
        Ok(found)
    }

    /// One of a branch's latest commits, but none of the two that made the lake and the tables.
    async fn recent(&self, branch: &Ref, count: usize) -> Result<Hash> {
        let log = self.lake.log(branch.hash, count + 2).await?;
        log[self.world.below(log.len() - 2)].hash.parse()
    }

    async fn table(&self, commit: Hash, number: usize) -> Result<Table> {
        let entry = self.lake.get_entry(commit, &name(number)).await?;
        let object = entry.as_ref().and_then(|entry| entry.content.table()).expect("no step drops a table");
        self.io.load(&object.metadata_location).await
    }

    fn number(&self) -> i64 {
        let mut journal = self.journal.lock().unwrap();
        journal.last_number += 1;
        journal.last_number
    }
}

fn facts(table: usize, rows: &[Row]) -> Facts {
    rows.iter().map(|row| Fact::Row(table, *row)).collect()
}
