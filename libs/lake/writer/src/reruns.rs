//! Decides when a write that has lost to a concurrent one runs again. A write that conflicts has committed nothing.
//!
//! Writes that conflict take turns for their table, in all processes, or they would keep undoing each other's
//! work. While any do, new ones queue behind them, so that none starves.
//!
//! Appends take no turn, and a steady stream of them would invalidate each run of a statement that reads the table. So
//! from its second run on, such a statement makes appends wait. The appends still write their files, and wait only to
//! commit.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tarn_error::{Error, ErrorKind, Result};
use tarn_format::CommitSettings;
use tarn_history::Key;

use crate::{LakeApi, Turn};

/// The shortest wait between two runs, unless the table's `commit.retry.min-wait-ms` says otherwise.
const DEFAULT_MIN_WAIT_MS: u64 = 2;
/// The longest wait between two runs, unless `commit.retry.max-wait-ms` says otherwise.
const DEFAULT_MAX_WAIT_MS: u64 = 200;
/// How long a write goes on trying, unless `commit.retry.total-timeout-ms` says otherwise.
const DEFAULT_TIMEOUT_MS: u64 = 120_000;

/// A write holds appends for at most this many times as long as its last run took, and [`HOLD_MARGIN`] more.
const HOLD_FACTOR: u32 = 3;
const HOLD_MARGIN: Duration = Duration::from_secs(1);

/// The runs of one write. Dropping it ends the write's turn and its hold.
pub struct Reruns<'a> {
    lake: &'a dyn LakeApi,
    key: Key,
    branch: String,
    only_appends: bool,
    turn: Option<Turn>,
    hold: Option<Turn>,
    run_began: Instant,
    backoff: Option<Backoff>,
}

impl<'a> Reruns<'a> {
    /// Waits until a write to `key` may run for the first time. A write that only appends never waits.
    pub async fn start(lake: &'a dyn LakeApi, key: &Key, branch: &str, only_appends: bool) -> Self {
        let (key, branch, run_began) = (key.clone(), branch.to_owned(), Instant::now());
        let mut reruns = Self { lake, key, branch, only_appends, turn: None, hold: None, run_began, backoff: None };
        if !only_appends {
            reruns.wait_for_turn(true).await;
        }
        reruns
    }

    /// Waits for a turn even if nobody has conflicted yet.
    pub async fn take_turn(&mut self) {
        if self.turn.is_none() {
            self.wait_for_turn(false).await;
        }
    }

    async fn wait_for_turn(&mut self, only_if_contended: bool) {
        let queue = format!("{}@{}", self.key.to_string().to_lowercase(), self.branch);
        self.turn = self.lake.take_turn(&queue, only_if_contended).await;
        self.run_began = Instant::now();
    }

    /// Takes the failure of a run, and waits until the write may run again.
    ///
    /// The failure comes back if another run cannot mend it, or if the write has tried for as long as `settings` allow.
    pub async fn after(&mut self, error: Error, settings: &CommitSettings) -> Result<()> {
        if error.kind() != ErrorKind::Stale {
            return Err(error);
        }
        let Backoff { delays, deadline } = self.backoff.get_or_insert_with(|| Backoff::new(settings));
        let Some(delay) = delays.next().filter(|_| Instant::now() < *deadline) else { return Err(error) };
        let time = self.run_began.elapsed() * HOLD_FACTOR + HOLD_MARGIN;
        // The appends that have waited go first.
        self.hold = None;
        if self.turn.is_some() {
            tokio::time::sleep(delay).await;
        } else {
            self.take_turn().await;
        }
        if !self.only_appends {
            self.hold = self.lake.hold_appends(&self.branch, &self.key, time).await;
        }
        self.run_began = Instant::now();
        Ok(())
    }
}

/// The waits between the runs of one write, and the time at which the write gives up.
struct Backoff {
    delays: ExponentialBackoff,
    deadline: Instant,
}

impl Backoff {
    fn new(settings: &CommitSettings) -> Self {
        let duration =
            |ms: Option<u64>, default: u64| Duration::from_millis(ms.unwrap_or(default).min(u32::MAX.into()));
        let delays = ExponentialBuilder::new()
            .with_min_delay(duration(settings.min_wait_ms, DEFAULT_MIN_WAIT_MS))
            .with_max_delay(duration(settings.max_wait_ms, DEFAULT_MAX_WAIT_MS))
            .with_jitter()
            .with_max_times(settings.retries.unwrap_or(usize::MAX));
        Self {
            delays: delays.build(),
            deadline: Instant::now() + duration(settings.total_timeout_ms, DEFAULT_TIMEOUT_MS),
        }
    }
}
