//! The in-memory cache that all crates use, and the one budget of memory that their caches share.
//!
//! A key holds all that its value depends on, such as the path of a file that never changes. So an entry is never wrong,
//! and nothing invalidates one. To add a cache, add a [`CacheShare`] and give it some parts of the budget. Values that do go
//! out of date, such as temporary credentials, do not belong here.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use moka::policy::EvictionPolicy;
use tarn_error::Result;

use crate::Probation;

/// The memory that all caches of metadata and of plans may take together.
const BUDGET_BYTES: u64 = 960 << 20;
/// The budget is cut into this many equal parts, which the constants of [`CacheShare`] hand out.
const BUDGET_PARTS: u64 = 30;
/// The memory that an entry takes besides its value.
const ENTRY_BYTES: usize = 1024;
/// A decoded column of this size comes from a large file, which compaction is not about to replace.
const LASTING_COLUMN_BYTES: usize = 128 << 10;
const IDLE_TIME: Duration = Duration::from_secs(60);

/// How much memory one cache may take, and which entries it keeps.
#[derive(Clone, Copy)]
pub struct CacheShare {
    bytes: u64,
    /// The cache's label in `tarn_cache_lookups_total`. Lookups in a cache without a label are not counted.
    label: Option<&'static str>,
    policy: Policy,
}

/// Which entries a cache keeps.
#[derive(Clone, Copy)]
enum Policy {
    /// The entries that were used last. The newest files are the ones in use, and a policy that goes by frequency
    /// would not admit them.
    Recent,
    /// The entries that were used last, with each new one on [`Probation`].
    RecentAfterProbation,
    /// The entries that were used last, and within [`IDLE_TIME`].
    RecentUntilIdle,
    /// The entries that are used most often.
    Frequent,
    /// The entries that are used most often, with each new one on [`Probation`] unless it is a large column.
    FrequentAfterProbation,
}

impl CacheShare {
    /// Decoded commits.
    pub const COMMITS: Self = Self::from_parts(2, Some("history"));
    /// Decoded nodes of the commits' trees of names.
    pub const TREE_NODES: Self = Self::from_parts(2, Some("history"));
    /// Decoded `metadata.json` files.
    pub const TABLE_METADATA: Self = Self::from_parts(2, Some("metadata"));
    /// Decoded manifest lists.
    pub const MANIFEST_LISTS: Self = Self::from_parts(1, Some("manifest_lists"));
    /// Decoded manifests.
    pub const MANIFESTS: Self = Self::from_parts(8, Some("manifests"));
    /// The positions that are live in a data file, for comparing versions of a table.
    pub const LIVE_POSITIONS: Self = Self::from_parts(1, None);
    /// The origins of a data file's rows, for comparing versions of a table.
    pub const ORIGINS: Self = Self::from_parts(3, Some("origins"));
    /// Parquet footers, for queries.
    pub const FOOTERS: Self = Self::from_parts(4, Some("footers"));
    /// Parquet bloom filters, for queries.
    pub const BLOOM_FILTERS: Self = Self::from_parts(2, Some("bloom_filters"));
    /// The positions that are deleted from a data file, for queries.
    pub const DELETED_POSITIONS: Self = Self::from_parts(2, Some("deletes"));
    /// Parsed statements.
    pub const STATEMENTS: Self = Self::for_sql("statements");
    /// Bound queries.
    pub const PLANS: Self = Self::for_sql("plans");
    /// The bound queries of views.
    pub const VIEW_PLANS: Self = Self::for_sql("view_plans");

    /// The origins of the files that one scan reads. This cache ends with its scan, so it is outside the budget.
    pub const ORIGINS_OF_ONE_SCAN: Self = Self { bytes: 128 << 20, label: None, policy: Policy::Recent };
    /// The unused row ids of pairs of a branch and a table.
    pub const ROW_ID_RANGES: Self = Self::for_tiny_entries(65_536);
    /// Keyed digests of the passwords that were right.
    pub const PASSWORDS: Self = Self::for_tiny_entries(10_000);
    /// The commits that a ref of some grant is known to have held.
    pub const READABLE_COMMITS: Self = Self::for_tiny_entries(100_000);

    /// Decoded columns. The operator chooses this size with `--data-cache`, on top of the budget.
    ///
    /// If the cache kept the columns that were used last, one scan of a table that does not fit would push out
    /// everything else, and gain nothing itself.
    pub const fn columns(bytes: u64) -> Self {
        Self { bytes, label: Some("columns"), policy: Policy::FrequentAfterProbation }
    }

    /// A cache that keeps nothing.
    pub const NONE: Self = Self { bytes: 0, label: None, policy: Policy::Recent };

    const fn from_parts(parts: u64, label: Option<&'static str>) -> Self {
        Self { bytes: BUDGET_BYTES / BUDGET_PARTS * parts, label, policy: Policy::RecentAfterProbation }
    }

    /// A plan keeps the metadata of its tables in memory, so one that is no longer used must go soon.
    const fn for_sql(label: &'static str) -> Self {
        Self { policy: Policy::RecentUntilIdle, ..Self::from_parts(1, Some(label)) }
    }

    /// Room for a number of entries whose values weigh nothing. Such a cache is outside the budget.
    const fn for_tiny_entries(count: u64) -> Self {
        Self { bytes: count * ENTRY_BYTES as u64, label: None, policy: Policy::Frequent }
    }
}

const _: () = assert!(
    CacheShare::COMMITS.bytes
        + CacheShare::TREE_NODES.bytes
        + CacheShare::TABLE_METADATA.bytes
        + CacheShare::MANIFEST_LISTS.bytes
        + CacheShare::MANIFESTS.bytes
        + CacheShare::LIVE_POSITIONS.bytes
        + CacheShare::ORIGINS.bytes
        + CacheShare::FOOTERS.bytes
        + CacheShare::BLOOM_FILTERS.bytes
        + CacheShare::DELETED_POSITIONS.bytes
        + CacheShare::STATEMENTS.bytes
        + CacheShare::PLANS.bytes
        + CacheShare::VIEW_PLANS.bytes
        == BUDGET_BYTES / BUDGET_PARTS * BUDGET_PARTS,
    "the shares must add up to the budget"
);

/// A cache whose entries are weighed in bytes. Clones share their entries.
#[derive(Clone)]
pub struct Cache<K, V> {
    shared: Arc<SharedCache<K, V>>,
}

struct SharedCache<K, V> {
    /// Reading and writing the entries never waits, so that a decoder can do both without being `async`.
    entries: moka::sync::Cache<K, SizedValue<V>>,
    /// This cache has no room. It only lets the callers of [`Cache::get_or_load`] wait for a load that is running.
    running_loads: moka::future::Cache<K, V>,
    label: Option<&'static str>,
    weigh: fn(&V) -> usize,
}

#[derive(Clone)]
struct SizedValue<V> {
    value: V,
    bytes: usize,
}

impl<K, V> Cache<K, V>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    /// Makes an empty cache. `weigh` estimates how many bytes of memory a value takes.
    pub fn new(CacheShare { bytes, label, policy }: CacheShare, weigh: fn(&V) -> usize) -> Self {
        let weigher = |_: &K, entry: &SizedValue<V>| u32::try_from(ENTRY_BYTES + entry.bytes).unwrap_or(u32::MAX);
        let builder = moka::sync::Cache::builder().max_capacity(bytes).weigher(weigher);
        let builder = match policy {
            Policy::Recent => builder.eviction_policy(EvictionPolicy::lru()),
            Policy::RecentAfterProbation => {
                builder.eviction_policy(EvictionPolicy::lru()).expire_after(Probation::for_all())
            }
            Policy::RecentUntilIdle => builder.eviction_policy(EvictionPolicy::lru()).time_to_idle(IDLE_TIME),
            Policy::Frequent => builder.eviction_policy(EvictionPolicy::tiny_lfu()),
            Policy::FrequentAfterProbation => builder
                .eviction_policy(EvictionPolicy::tiny_lfu())
                .expire_after(Probation::unless(|entry: &SizedValue<V>| entry.bytes >= LASTING_COLUMN_BYTES)),
        };
        let shared = SharedCache { entries: builder.build(), running_loads: moka::future::Cache::new(0), label, weigh };
        Self { shared: Arc::new(shared) }
    }

    /// Looks up a key, and counts the hit or miss.
    pub fn get(&self, key: &K) -> Option<V> {
        let found = self.get_uncounted(key);
        self.count_lookup(found.is_some());
        found
    }

    /// Whether the cache has a key. Asking does not count as a use of the entry.
    pub fn contains(&self, key: &K) -> bool {
        self.shared.entries.contains_key(key)
    }

    /// Adds an entry. The cache makes room in batches, so it may exceed its share by a few dozen entries.
    pub fn insert(&self, key: K, value: V) {
        let bytes = (self.shared.weigh)(&value);
        self.shared.entries.insert(key, SizedValue { value, bytes });
    }

    /// Adds an entry and makes room at once, for values that may be large.
    pub fn insert_and_evict(&self, key: K, value: V) {
        self.insert(key, value);
        self.shared.entries.run_pending_tasks();
    }

    /// Looks up a key, and on a miss keeps what `load` gives. Callers that miss together share one load, and its
    /// failure. A failure is not kept.
    pub async fn get_or_load(&self, key: &K, load: impl Future<Output = Result<V>>) -> Result<V> {
        if let Some(value) = self.get_uncounted(key) {
            self.count_lookup(true);
            return Ok(value);
        }
        let mut is_hit = true;
        let load_once = Box::pin(async {
            // Another caller's load may have ended since the lookup above.
            if let Some(value) = self.get_uncounted(key) {
                return Ok(value);
            }
            is_hit = false;
            load.await.inspect(|value| self.insert(key.clone(), value.clone()))
        });
        let value =
            self.shared.running_loads.try_get_with_by_ref(key, load_once).await.map_err(Arc::unwrap_or_clone)?;
        self.count_lookup(is_hit);
        Ok(value)
    }

    fn get_uncounted(&self, key: &K) -> Option<V> {
        self.shared.entries.get(key).map(|entry| entry.value)
    }

    fn count_lookup(&self, is_hit: bool) {
        if let Some(label) = self.shared.label {
            tarn_telemetry::metrics::count_lookup(label, is_hit);
        }
    }
}
