//! The one source of time and chance, and the record of a run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tarn_store::World;
use tokio::time::Instant;
use uuid::Uuid;

/// Far ahead of the system's clock, so that code which reads that one shows.
const START_MICROS: i64 = 4_000_000_000_000_000;

#[derive(Debug)]
pub(crate) struct Simulated {
    random: Mutex<StdRng>,
    start: Instant,
    faults: AtomicBool,
    report: Mutex<(Vec<String>, BTreeMap<String, usize>)>,
}

impl Simulated {
    pub(crate) fn new(seed: u64) -> Arc<Self> {
        Arc::new(Self {
            random: Mutex::new(StdRng::seed_from_u64(seed)),
            start: Instant::now(),
            faults: false.into(),
            report: Mutex::default(),
        })
    }

    pub(crate) fn below(&self, limit: usize) -> usize {
        self.random.lock().unwrap().random_range(0..limit)
    }

    pub(crate) fn choose<T: Clone>(&self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| items[self.below(items.len())].clone())
    }

    pub(crate) fn millis(&self, range: Range<usize>) -> Duration {
        Duration::from_millis((range.start + self.below(range.len())) as u64)
    }

    pub(crate) fn set_faults(&self, on: bool) {
        self.faults.store(on, Ordering::Relaxed);
    }

    /// Whether a fault strikes, as it does once in `odds` times.
    pub(crate) fn strikes(&self, fault: &str, odds: usize) -> bool {
        let strikes = self.faults.load(Ordering::Relaxed) && self.below(odds) == 0;
        if strikes {
            self.count(fault);
        }
        strikes
    }

    pub(crate) fn count(&self, what: &str) {
        *self.report.lock().unwrap().1.entry(what.to_owned()).or_default() += 1;
    }

    pub(crate) fn has_counted(&self, what: &str) -> bool {
        self.report.lock().unwrap().1.contains_key(what)
    }

    pub(crate) fn trace(&self, line: String) {
        self.report.lock().unwrap().0.push(format!("{:>6} ms {line}", self.start.elapsed().as_millis()));
    }

    pub(crate) fn report(&self) -> (Vec<String>, BTreeMap<String, usize>) {
        self.report.lock().unwrap().clone()
    }
}

/// The world as one process sees it. Its clock is off, and it remembers the ids that it gave out.
#[derive(Debug)]
pub(crate) struct Local {
    world: Arc<Simulated>,
    skew_micros: i64,
    pub(crate) ids: Mutex<Vec<String>>,
}

impl Local {
    pub(crate) fn new(world: &Arc<Simulated>) -> Arc<Self> {
        Arc::new(Self { world: world.clone(), skew_micros: world.below(2_000_000) as i64, ids: Mutex::default() })
    }
}

impl World for Local {
    fn now_micros(&self) -> i64 {
        START_MICROS + self.skew_micros + self.world.start.elapsed().as_micros() as i64
    }

    fn new_id(&self) -> Uuid {
        let id = Uuid::from_u128(self.world.random.lock().unwrap().random());
        self.ids.lock().unwrap().push(id.to_string());
        id
    }
}
