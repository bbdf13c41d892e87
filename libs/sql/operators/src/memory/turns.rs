//! Lets statements that do not fit in memory together run one after another.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use datafusion::execution::memory_pool::MemoryPool;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

/// The pool counts as free while no more than its size divided by this number is taken.
const FREE_SHARE: usize = 16;
const POLL: Duration = Duration::from_millis(20);
/// Memory that stays unchanged for this long belongs to results that nobody reads, so a waiting plan stops waiting for
/// it.
const MAX_STANDSTILL: Duration = Duration::from_secs(30);

/// The plans that run in one process.
pub struct MemoryQueue {
    pool: Arc<dyn MemoryPool>,
    limit: usize,
    started: AtomicUsize,
    running: AtomicUsize,
    queue: Mutex<()>,
}

/// One run of a plan, until it is dropped.
pub struct Run {
    turns: Arc<MemoryQueue>,
    /// The run's position among all runs that have started.
    number: usize,
    started_alone: bool,
}

impl MemoryQueue {
    pub(crate) fn new(pool: Arc<dyn MemoryPool>, limit: usize) -> Self {
        Self { pool, limit, started: AtomicUsize::new(0), running: AtomicUsize::new(0), queue: Mutex::new(()) }
    }

    /// Notes that a plan starts.
    pub fn start(self: &Arc<Self>) -> Run {
        let started_alone = self.running.fetch_add(1, Ordering::SeqCst) == 0 && self.is_pool_free();
        Run { turns: self.clone(), number: self.started.fetch_add(1, Ordering::SeqCst) + 1, started_alone }
    }

    /// Waits for those that asked before, and then until the others have given back their memory.
    pub async fn wait(&self) -> MutexGuard<'_, ()> {
        let turn = self.queue.lock().await;
        let (mut reserved, mut since) = (self.pool.reserved(), Instant::now());
        while !self.is_pool_free() && since.elapsed() < MAX_STANDSTILL {
            sleep(POLL).await;
            if std::mem::replace(&mut reserved, self.pool.reserved()) != reserved {
                since = Instant::now();
            }
        }
        turn
    }

    /// Waits a moment for the tasks of a plan that has failed to end. Returns whether others then hold much of the
    /// pool.
    pub async fn is_contended(&self) -> bool {
        for _ in 0..10 {
            if self.is_pool_free() {
                return false;
            }
            sleep(POLL).await;
        }
        true
    }

    fn is_pool_free(&self) -> bool {
        self.pool.reserved() <= self.limit / FREE_SHARE
    }
}

impl Run {
    /// Whether the run has had the pool to itself so far.
    pub fn was_alone(&self) -> bool {
        self.started_alone && self.turns.started.load(Ordering::SeqCst) == self.number
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.turns.running.fetch_sub(1, Ordering::SeqCst);
    }
}
