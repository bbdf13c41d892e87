//! The table functions for those who review changes: `merge_conflicts`, `table_log` and `table_blame`.
//!
//! The functions read commits without the catalog, so each first makes sure of the caller's grants.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::error::DataFusionError;
use futures::StreamExt;
use futures::stream::BoxStream;
use tarn_auth::{Level, Rights};
use tarn_history::{Commit, Hash, Key};
use tarn_merge::Task;
use tarn_merge::review::{Batches, Blame, CommitRedactor, Conflicts, Log};
use tarn_operators::PushdownTable;
use tarn_parquet::Zone;
use tarn_parser::Revision;

use crate::lookup::Lookup;
use crate::query::changes::named_commit;
use crate::query::compiler::Compiler;
use crate::{Error, Result, Runner};

impl Runner {
    /// A commit, and the caller's rights there, if those let them read `key`.
    pub(crate) async fn enter(&self, hash: Hash, key: &Key) -> Result<(Arc<Commit>, Rights)> {
        let rights = self.holders.enter(&self.caller, hash).await?;
        if !rights.allows(Level::Read, key) {
            return Err(self.caller.lacks(Level::Read, key, format_args!("the commit {hash}")).into());
        }
        Ok((self.workspace.history.named_commit(hash).await?, rights))
    }
}

/// `arguments` are the source, the target, and perhaps `pick` or `revert`.
pub(crate) async fn merge_conflicts(
    compiler: &mut Compiler<'_>,
    key: &Key,
    revision: &Revision,
    arguments: &[String],
) -> Result<Arc<dyn TableProvider>> {
    let ([source, target, kind @ ..], true) = (arguments, *revision == Revision::default()) else {
        return Err(Error::invalid(format!("merge_conflicts takes {key} without @ or #, and then the two sides")));
    };
    let (source, target) =
        (named_commit(&mut compiler.lookup, source).await?, named_commit(&mut compiler.lookup, target).await?);
    let task = match kind.first().map(|kind| kind.to_lowercase()).as_deref() {
        None => Task::Merge { source, behaviors: Default::default() },
        Some("pick") => Task::CherryPick(source),
        Some("revert") => Task::Revert(source),
        Some(other) => {
            return Err(Error::invalid(format!(
                "the last argument of merge_conflicts is 'pick' or 'revert', not '{other}'"
            )));
        }
    };
    compiler.lookup.runner.enter(source, key).await?;
    let (head, _) = compiler.lookup.runner.enter(target, key).await?;
    let conflicts = Conflicts::new(&compiler.lookup.runner.workspace.scratch(), &task, &head, key).await?;
    for name in conflicts.names().iter().filter(|name| *name != key) {
        futures::try_join!(compiler.lookup.runner.enter(source, name), compiler.lookup.runner.enter(target, name))
            .map_err(|_| {
                compiler
                    .lookup
                    .runner
                    .caller
                    .deny(format_args!("may not read the name that {key} has on the other side"))
            })?;
    }
    note_read(compiler, &head, key).await?;
    streamed_table(&compiler.lookup, conflicts.schema().clone(), move || conflicts.batches())
}

/// `arguments` are the commit after which the log begins, and the one with which it ends.
pub(crate) async fn table_log(
    compiler: &mut Compiler<'_>,
    key: &Key,
    revision: &Revision,
    arguments: &[String],
) -> Result<Arc<dyn TableProvider>> {
    let head = match arguments.get(1) {
        Some(to) => named_commit(&mut compiler.lookup, to).await?,
        None => compiler.lookup.commit(revision).await?,
    };
    let (head, rights) = compiler.lookup.runner.enter(head, key).await?;
    let since = match arguments.first() {
        Some(from) => {
            let hash = named_commit(&mut compiler.lookup, from).await?;
            Some(compiler.lookup.runner.workspace.history.named_commit(hash).await?)
        }
        None => None,
    };
    note_read(compiler, &head, key).await?;
    let log = Arc::new(Log::new(&compiler.lookup.runner.workspace, since, head, key, shown(rights)).await?);
    streamed_table(&compiler.lookup, log.schema().clone(), move || log.clone().batches())
}

pub(crate) async fn table_blame(
    compiler: &mut Compiler<'_>,
    key: &Key,
    revision: &Revision,
) -> Result<Arc<dyn TableProvider>> {
    compiler.lookup.table(key, revision).await?;
    let (head, rights) = compiler.lookup.runner.enter(compiler.lookup.commit(revision).await?, key).await?;
    note_read(compiler, &head, key).await?;
    let (blame, zone) = (
        Arc::new(Blame::new(&compiler.lookup.runner.workspace, head, key, shown(rights)).await?),
        compiler.lookup.connection.zone(),
    );
    Ok(Arc::new(PushdownTable {
        schema: Arc::new(zone.label_schema(blame.schema())),
        table: blame.table().metadata().current_schema().clone(),
        zone: zone.clone(),
        start: Arc::new(move |columns, filter| in_zone(blame.clone().batches(columns, filter), zone.clone())),
    }))
}

/// A statement that writes to a table which it also reads must conflict with other writes to that.
async fn note_read(compiler: &mut Compiler<'_>, commit: &Commit, key: &Key) -> Result<()> {
    let entry = compiler.lookup.runner.workspace.history.get(commit, key).await?;
    compiler.tables_read.extend(entry.as_ref().and_then(|entry| entry.content.table()).map(|table| table.uuid));
    Ok(())
}

fn streamed_table(
    lookup: &Lookup<'_>,
    schema: SchemaRef,
    start: impl Fn() -> Batches + Send + Sync + 'static,
) -> Result<Arc<dyn TableProvider>> {
    let zone = lookup.connection.zone();
    Ok(tarn_operators::streamed(Arc::new(zone.label_schema(&schema)), move |_| in_zone(start(), zone.clone()))?)
}

fn shown(rights: Rights) -> CommitRedactor {
    Arc::new(move |commit| rights.shown_commit(commit))
}

fn in_zone(batches: Batches, zone: Zone) -> BoxStream<'static, Result<RecordBatch, DataFusionError>> {
    batches.map(move |batch| Ok(zone.label_batch(batch.map_err(tarn_algebra::to_datafusion)?)?)).boxed()
}
