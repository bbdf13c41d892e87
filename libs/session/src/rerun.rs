//! Runs a write again when it loses to a concurrent one. A conflict has committed nothing.
//!
//! Statements that conflict take turns for their table, on all replicas, or they would keep undoing each other's
//! work. While any do, new ones queue behind them, so that none starves.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use tarn_format::CommitSettings;
use tarn_sql::Write;
use tarn_telemetry::metrics::RERUNS;
use tonic::Code;

use crate::{Connection, Result, Runner};

/// The shortest wait, the longest, and how long a statement goes on trying, unless `commit.retry.*` says.
const DEFAULT_WAITS_MS: [u64; 3] = [2, 200, 120_000];

/// How often a write starts again because a query replica went away before anything was committed.
const MAX_LOSSES: usize = 2;

impl Runner {
    /// Returns how many rows the statement affected.
    pub(crate) async fn write(&self, write: &Write, connection: &Connection) -> Result<i64> {
        let scope = self.scope(connection);
        let (key, revision) = scope.written_name(write)?;
        let queue = format!("{}@{}", key.to_string().to_lowercase(), scope.label(&revision));
        let only_appends = matches!(write, Write::Insert(insert) if !insert.overwrite);
        let mut turn = if only_appends { None } else { self.lake.take_turn(&queue, true).await };
        let (mut limits, mut losses) = (None, 0..MAX_LOSSES);
        loop {
            let mut scope = self.scope(connection);
            let error = match scope.write(write).await {
                Err(error) if error.code() == Code::Aborted => error,
                Err(error) if error.is_lost_replica() && losses.next().is_some() => {
                    RERUNS.of(["lost_replica"]).inc();
                    continue;
                }
                result => return result,
            };
            let (delays, deadline) = limits.get_or_insert_with(|| backoff(&scope.commit_settings));
            let Some(delay) = delays.next().filter(|_| Instant::now() < *deadline) else { return Err(error) };
            RERUNS.of(["conflict"]).inc();
            match turn {
                None => turn = self.lake.take_turn(&queue, false).await,
                Some(_) => tokio::time::sleep(delay).await,
            }
        }
    }
}

fn backoff(settings: &CommitSettings) -> (backon::ExponentialBackoff, Instant) {
    let wait = |index: usize| {
        Duration::from_millis(settings.waits_ms[index].unwrap_or(DEFAULT_WAITS_MS[index]).min(u32::MAX.into()))
    };
    let delays = ExponentialBuilder::new().with_min_delay(wait(0)).with_max_delay(wait(1)).with_jitter();
    (delays.with_max_times(settings.retries.unwrap_or(usize::MAX)).build(), Instant::now() + wait(2))
}
