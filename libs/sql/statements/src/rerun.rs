//! Runs a write again when it loses to a concurrent one. A conflict has committed nothing.

use tarn_error::{Detail, ErrorKind};
use tarn_format::CommitSettings;
use tarn_parser::Write;
use tarn_telemetry::metrics::RERUNS;
use tarn_writer::Reruns;

use crate::Result;
use crate::commit::Committer;
use crate::dml::batch::{Batch, write_batch};
use crate::lookup::Lookup;
use crate::query::compiler::Compiler;
use crate::refs::transactions::begin_unless_autocommit;
use crate::running::Queue;
use crate::target::written_name;
use crate::write::write_once;

/// How often a write starts again because a query replica went away before anything was committed.
const MAX_LOSSES: usize = 2;

/// Returns how many rows the statement affected.
pub(crate) async fn write_with_reruns(
    compiler: &mut Compiler<'_>,
    committer: &Committer,
    write: &Write,
    batch: Option<Batch<'_>>,
) -> Result<i64> {
    let (key, revision) = written_name(&compiler.lookup, write)?;
    let _slot = compiler.lookup.runner.queries.admit(Queue::Usual).await?;
    begin_unless_autocommit(&mut compiler.lookup, &revision).await?;
    let only_appends = matches!(write, Write::Insert(insert) if !insert.overwrite);
    let mut reruns = Reruns::start(compiler.lookup.lake(), &key, &compiler.lookup.label(&revision), only_appends).await;
    // A batch takes long, so two that ran at once would nearly always conflict.
    if batch.is_some() && !only_appends {
        reruns.take_turn().await;
    }
    let mut losses = 0..MAX_LOSSES;
    loop {
        // Each attempt sees the branch as it is now.
        let mut attempt = Compiler::new(Lookup::now(compiler.lookup.runner, &compiler.lookup.connection));
        let _files = compiler.lookup.runner.opened_files.close_on_drop(attempt.lookup.started);
        attempt.arguments = compiler.arguments.clone();
        let written = match batch {
            Some(batch) => Box::pin(write_batch(&mut attempt, committer, write, batch)).await,
            None => Box::pin(write_once(&mut attempt, committer, write)).await,
        };
        let error = match written {
            Err(error) if error.kind() == ErrorKind::Stale => error,
            Err(error) if error.has(Detail::ReplicaLost) && losses.next().is_some() => {
                RERUNS.of(["lost_replica"]).inc();
                continue;
            }
            result => return result,
        };
        committer.gate.step_back();
        let table = attempt.lookup.find_table(&key, &revision).await.ok().flatten();
        let settings = table.and_then(|(_, table)| CommitSettings::new(table.metadata().properties()).ok());
        reruns.after(error.into(), &settings.unwrap_or_default()).await?;
        RERUNS.of(["conflict"]).inc();
    }
}
