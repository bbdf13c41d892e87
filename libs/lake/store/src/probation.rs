//! Keeps caches of files from filling with those that no one will read again.
//!
//! Most files die young: the next commit or compaction replaces them, after a burst of reads that makes them look
//! popular. So a file's first stay in a cache ends once it lies idle. One that is loaded again has outlived that, and
//! stays until its room is needed. The price is one more read of each file that lasts.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How long an entry may lie idle in its first stay.
const TERM: Duration = Duration::from_secs(60);
/// How many keys are remembered. Forgetting one only costs another read.
const MAX_SEEN: usize = 200_000;

/// When the entries of one cache expire.
pub struct Probation<V> {
    is_exempt: fn(&V) -> bool,
    hasher: RandomState,
    seen: Mutex<HashSet<u64>>,
}

impl<V> Probation<V> {
    /// For every entry.
    pub fn for_all() -> Self {
        Self::unless(|_| false)
    }

    /// For all but the entries that are too dear to load twice.
    pub fn unless(is_exempt: fn(&V) -> bool) -> Self {
        Self { is_exempt, hasher: RandomState::new(), seen: Mutex::default() }
    }

    fn is_new(&self, key: &impl Hash) -> bool {
        let hash = self.hasher.hash_one(key);
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        if seen.len() >= MAX_SEEN {
            seen.clear();
        }
        seen.insert(hash)
    }
}

impl<K: Hash, V> moka::Expiry<K, V> for Probation<V> {
    fn expire_after_create(&self, key: &K, value: &V, _: Instant) -> Option<Duration> {
        (!(self.is_exempt)(value) && self.is_new(key)).then_some(TERM)
    }

    fn expire_after_read(&self, _: &K, _: &V, _: Instant, left: Option<Duration>, _: Instant) -> Option<Duration> {
        left.map(|_| TERM)
    }
}
