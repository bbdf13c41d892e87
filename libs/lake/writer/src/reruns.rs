//! When a write that has lost to a concurrent one runs again. A conflict has committed nothing.
//!
//! Writes that conflict take turns for their table, in all processes, or they would keep undoing each other's
//! work. While any do, new ones queue behind them, so that none starves.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tarn_error::{Error, ErrorKind, Result};
use tarn_format::CommitSettings;
use tarn_history::Key;

use crate::{LakeApi, Turn};

/// The shortest wait, the longest, and how long a write goes on trying, unless `commit.retry.*` says.
const DEFAULT_WAITS_MS: [u64; 3] = [2, 200, 120_000];

/// The runs of one write. Dropping it ends the write's turn.
pub struct Reruns<'a> {
    lake: &'a dyn LakeApi,
    queue: String,
    turn: Option<Turn>,
    limits: Option<(ExponentialBackoff, Instant)>,
}

impl<'a> Reruns<'a> {
    /// Waits until a write to `key` may run for the first time. One that only appends never waits.
    pub async fn start(lake: &'a dyn LakeApi, key: &Key, branch: &str, only_appends: bool) -> Self {
        let queue = format!("{}@{branch}", key.to_string().to_lowercase());
        let turn = if only_appends { None } else { lake.take_turn(&queue, true).await };
        Self { lake, queue, turn, limits: None }
    }

    /// Waits for a turn even if nobody has conflicted yet.
    pub async fn take_turn(&mut self) {
        if self.turn.is_none() {
            self.turn = self.lake.take_turn(&self.queue, false).await;
        }
    }

    /// Takes the failure of a run, and waits until the write may run again.
    ///
    /// The failure comes back if another run cannot mend it, or if the write has tried for as long as `settings` allow.
    pub async fn after(&mut self, error: Error, settings: &CommitSettings) -> Result<()> {
        if error.kind() != ErrorKind::Stale {
            return Err(error);
        }
        let (delays, deadline) = self.limits.get_or_insert_with(|| backoff(settings));
        let Some(delay) = delays.next().filter(|_| Instant::now() < *deadline) else { return Err(error) };
        if self.turn.is_some() {
            tokio::time::sleep(delay).await;
        } else {
            self.take_turn().await;
        }
        Ok(())
    }
}

fn backoff(settings: &CommitSettings) -> (ExponentialBackoff, Instant) {
    let wait = |index: usize| {
        Duration::from_millis(settings.waits_ms[index].unwrap_or(DEFAULT_WAITS_MS[index]).min(u32::MAX.into()))
    };
    let delays = ExponentialBuilder::new().with_min_delay(wait(0)).with_max_delay(wait(1)).with_jitter();
    (delays.with_max_times(settings.retries.unwrap_or(usize::MAX)).build(), Instant::now() + wait(2))
}
