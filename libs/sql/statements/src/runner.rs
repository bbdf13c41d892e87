//! [`Runner`] and its entry points, which submit a statement, read a query's rows and load rows in bulk.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use chrono::DateTime;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tarn_auth::{Caller, Holders};
use tarn_distributed::{Executor, Peers};
use tarn_history::History;
use tarn_merge::Workspace;
use tarn_operators::Engine;
use tarn_optimizer::{Optimized, optimize};
use tarn_rpc::{CompactionClient, LakeClient};
use tarn_store::Location;
use tarn_table::TableIo;
use tarn_transport::Credential;

use crate::checks::CheckScope;
use crate::commit::Committer;
use crate::dispatch::{Readable, queue_for, resolve_read, submit_statement};
use crate::dml::ingest::load_rows;
use crate::files::OpenedFiles;
use crate::lookup::Lookup;
use crate::query::cache::Caches;
use crate::query::compiler::Compiler;
use crate::refs::proposed_merge::ProposedMerge;
use crate::refs::transactions::abandon_new_transaction;
use crate::running::{Queries, Slot, without_secrets};
use crate::{Admission, Connection, Error, Ingest, Parameters, Result, results};

/// Operators name this in `--log-level` to log each statement, so it does not follow the name of the crate.
const LOG_TARGET: &str = "tarn_session";

/// Runs one caller's statements against one lake.
#[derive(Clone)]
pub struct Runner {
    pub(crate) caller: Caller,
    pub(crate) settings: Arc<Settings>,
    pub(crate) warehouse: Location,
    pub(crate) lake: LakeClient,
    pub(crate) compaction: CompactionClient,
    pub(crate) io: TableIo,
    /// Reads history without the catalog, and so bypasses the catalog's access checks. Ask `holders` first.
    pub(crate) workspace: Workspace,
    pub(crate) holders: Holders,
    pub(crate) engine: Engine,
    pub(crate) caches: Caches,
    pub(crate) opened_files: OpenedFiles,
    /// The working directory of a local shell, whose user may use their own files.
    pub(crate) own_folder: Option<PathBuf>,
    pub(crate) executor: Arc<Executor>,
    pub(crate) queries: Queries,
    /// What a merge would change, while views or checks are tried against that.
    pub(crate) proposed_merge: Option<Arc<ProposedMerge>>,
    /// Present while a check is bound.
    pub(crate) check_scope: Option<Arc<CheckScope>>,
}

/// The settings that the operator has chosen.
pub struct Settings {
    /// The catalog's name in statements.
    pub catalog: String,
    /// How many bytes all statements together may hold.
    pub memory_limit: usize,
    /// How many bytes of decoded columns are kept for later statements.
    pub data_cache: usize,
    /// Where statements may read and write files outside the lake.
    pub allowed_locations: Vec<Location>,
    /// The file of an embedded ref store, which statements may neither read nor replace.
    pub ref_store_file: Option<Location>,
    /// How long a transaction may stay open.
    pub transaction_timeout: Duration,
    /// How long a statement may run, unless its connection says otherwise. Zero is no limit.
    pub statement_timeout: Duration,
    /// How many statements run at once, and how the others wait.
    pub admission: Admission,
    /// How long a client may leave the rows of a query unread.
    pub client_timeout: Duration,
    /// The other query replicas, and the password that they take from this one.
    pub peers: Option<(Peers, Credential)>,
}

/// A stream of rows.
pub struct Rows {
    /// The schema of each batch.
    pub schema: SchemaRef,
    /// The batches.
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

/// What submitting a statement led to.
pub enum Submitted {
    /// The statement only reads, and has not run yet. The result will have this schema.
    Read(Read, SchemaRef),
    /// The statement has run.
    Done(Done),
}

/// A statement that only reads, with all that its answer depends on besides its parameters.
#[derive(Clone, Debug)]
pub struct Read {
    /// The statement's id in `system.queries`.
    pub id: String,
    /// The statement's text.
    pub sql: String,
    /// The connection as it was.
    pub connection: Connection,
    /// The value of `now()`, in microseconds since 1970.
    pub started_micros: i64,
    /// The hash of the commit that it reads, for each ref that it names.
    pub commits: BTreeMap<String, String>,
}

/// A statement that has run.
pub struct Done {
    /// The statement's result.
    pub result: RecordBatch,
    /// How many rows it inserted, updated or deleted.
    pub rows_written: i64,
    /// The connection afterwards.
    pub connection: Connection,
}

impl Runner {
    /// Makes a runner for the lake of `history`, which may do nothing until it is [given a caller](Self::for_caller).
    pub fn new(
        settings: Settings,
        history: History,
        (lake, compaction): (LakeClient, CompactionClient),
        io: TableIo,
    ) -> Result<Self> {
        let engine = Engine::new(settings.memory_limit, settings.data_cache)?;
        Ok(Self {
            caller: Caller::nobody(),
            executor: Executor::new(&engine, &io, settings.peers.clone()).into(),
            queries: Queries::new(settings.peers.clone(), settings.admission),
            engine,
            caches: Caches::new(),
            opened_files: OpenedFiles::default(),
            own_folder: None,
            settings: settings.into(),
            warehouse: history.lake().warehouse().clone(),
            holders: Holders::new(history.clone()),
            workspace: Workspace::new(history, io.clone()),
            lake,
            compaction,
            io,
            proposed_merge: None,
            check_scope: None,
        })
    }

    /// A runner that shares all with this one, and calls the other services in the name of `caller`.
    #[must_use]
    pub fn for_caller(&self, caller: Caller) -> Self {
        let (lake, compaction) = (self.lake.showing(caller.forwarded()), self.compaction.showing(caller.forwarded()));
        Self { caller, lake, compaction, ..self.clone() }
    }

    /// With a `folder`, statements may use any file that this process may, and relative paths start there.
    #[must_use]
    pub fn with_own_files(self, folder: Option<PathBuf>) -> Self {
        Self { own_folder: folder, ..self }
    }

    /// Runs a statement that has effects, or fixes the commits that a query will read. A write runs once for each row
    /// of `parameters`, as one commit.
    pub fn submit<'a>(
        &'a self,
        sql: &'a str,
        parameters: &'a Parameters,
        connection: &'a Connection,
    ) -> BoxFuture<'a, Result<Submitted>> {
        Box::pin(async move {
            tracing::debug!(target: LOG_TARGET, sql = &*without_secrets(sql), reference = connection.reference, "statement");
            let id = new_id();
            let run = self.start(&id, sql, connection);
            let mut compiler = Compiler::new(Lookup::now(self, connection));
            let files = self.opened_files.close_on_drop(compiler.lookup.started);
            let submitted = run.watch(Box::pin(submit_statement(&mut compiler, &run.gate, id, sql, parameters))).await;
            if submitted.is_err() {
                abandon_new_transaction(&compiler.lookup, connection).await;
            }
            if matches!(submitted, Ok(Submitted::Read(..))) {
                files.cancel();
            }
            let submitted = self.explained(submitted, sql).await;
            match &submitted {
                Ok(Submitted::Read(..)) => run.forget(),
                Ok(Submitted::Done(done)) => run.end(Ok(done.rows_written)),
                Err(error) => run.end(Err(error)),
            }
            submitted
        })
    }

    /// Produces the rows of a submitted query. Dropping them stops it.
    pub fn read<'a>(&'a self, read: &'a Read, parameters: &'a Parameters) -> BoxFuture<'a, Result<Rows>> {
        Box::pin(async move {
            let run = self.start(&read.id, &read.sql, &read.connection);
            let opened =
                run.watch(Box::pin(self.open(read, parameters))).await.inspect_err(|error| run.end(Err(error)))?;
            Ok(run.stream(opened, self.settings.client_timeout))
        })
    }

    async fn open(&self, read: &Read, parameters: &Parameters) -> Result<(Rows, Slot)> {
        let started = DateTime::from_timestamp_micros(read.started_micros).unwrap_or_default();
        let (mut compiler, zone) =
            (Compiler::new(Lookup::new(self, &read.connection, started)), read.connection.zone());
        let _files = self.opened_files.close_on_drop(started);
        for (label, hash) in &read.commits {
            compiler.lookup.commits.insert(label.clone(), hash.parse()?);
        }
        let template = compiler.parse(&read.sql).await?;
        compiler.arguments = parameters.only_row(&template, &zone)?;
        let statement = compiler.arguments.put_into(&template)?;
        let slot = self.queries.admit(queue_for(&compiler.lookup, &statement)).await?;
        let rows = match resolve_read(&mut compiler, &statement, &read.sql).await? {
            Some(Readable::Query(query)) => self.rows(&optimize(query, &compiler.environment).await?).await?,
            Some(Readable::Listing(listing)) => zone.label_batch(listing.rows(Some(self)).await?)?.into(),
            None => return Err(Error::invalid("the statement is not a query")),
        };
        Ok((rows, slot))
    }

    /// Loads rows into a table.
    pub fn ingest<'a>(&'a self, ingest: Ingest, rows: Rows, connection: &'a Connection) -> BoxFuture<'a, Result<Done>> {
        Box::pin(async move {
            let namespace = ingest.namespace.clone().unwrap_or_else(|| connection.namespace.join("."));
            let run = self.start(&new_id(), &format!("-- load into {namespace}.{}", ingest.table), connection);
            let (mut lookup, committer) = (Lookup::now(self, connection), Committer::new(self, connection, &run.gate));
            let loaded = run.watch(Box::pin(load_rows(&mut lookup, &committer, ingest, rows))).await;
            run.end(loaded.as_ref().copied());
            if loaded.is_err() {
                abandon_new_transaction(&lookup, connection).await;
            }
            Ok(Done { rows_written: loaded?, result: results::status()?, connection: lookup.connection })
        })
    }

    /// The services by which other replicas give this one work and ask about its statements, if there are any.
    pub fn worker(&self) -> Option<tonic::service::Routes> {
        Some(self.queries.serve(self.executor.worker()?))
    }

    pub(crate) async fn rows(&self, plan: &Optimized) -> Result<Rows> {
        Ok(Rows { schema: plan.schema.clone(), batches: self.executor.rows(plan).await?.err_into().boxed() })
    }
}

impl From<RecordBatch> for Rows {
    fn from(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), batches: futures::stream::iter([Ok(batch)]).boxed() }
    }
}

pub(crate) fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}
