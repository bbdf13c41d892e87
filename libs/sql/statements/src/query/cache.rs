//! Keeps recent statements parsed and bound.
//!
//! A client asks for a query three times: to prepare it, to submit it and to read it. The query's tables are looked up
//! each time, with the caller's grants, and the rest of the work is done once. What is missing here is simply done
//! again.

use std::hash::Hash;
use std::sync::Arc;

use tarn_algebra::Query;
use tarn_binder::View;
use tarn_parser::{Dialect, Template};
use tarn_store::{Cache, CacheShare};

use crate::query::parameters::Arguments;

/// The memory that a syntax tree or a plan takes for each byte of its SQL, roughly.
const BYTES_PER_SQL_BYTE: usize = 128;
/// A short statement counts as this much SQL, since its plan keeps the metadata of its tables in memory.
const LEAST_SQL_BYTES: usize = 4 << 10;
/// A longer statement would take more than a quarter of its cache, and is not kept.
const MOST_SQL_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct Caches {
    pub(crate) templates: SqlCache<(String, Dialect), Arc<Template>>,
    pub(crate) queries: SqlCache<PlanKey, Arc<Query>>,
    pub(crate) views: SqlCache<PlanKey, Arc<View>>,
}

/// All that a bound plan depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PlanKey {
    /// A query's text, or what tells a view's definition from all others.
    pub(crate) source: String,
    pub(crate) dialect: Dialect,
    pub(crate) zone: String,
    pub(crate) arguments: Arguments,
    /// The version of each table that it names.
    pub(crate) tables: Vec<Arc<str>>,
}

/// A cache of what has been made from SQL, weighed by the length of that SQL.
#[derive(Clone)]
pub(crate) struct SqlCache<K, V>(Cache<K, Entry<V>>);

#[derive(Clone)]
struct Entry<V> {
    value: V,
    sql_bytes: usize,
}

impl Caches {
    pub(crate) fn new() -> Self {
        Self {
            templates: SqlCache::new(CacheShare::STATEMENTS),
            queries: SqlCache::new(CacheShare::PLANS),
            views: SqlCache::new(CacheShare::VIEW_PLANS),
        }
    }
}

impl<K: Clone + Hash + Eq + Send + Sync + 'static, V: Clone + Send + Sync + 'static> SqlCache<K, V> {
    fn new(share: CacheShare) -> Self {
        Self(Cache::new(share, |entry| entry.sql_bytes.max(LEAST_SQL_BYTES) * BYTES_PER_SQL_BYTE))
    }

    pub(crate) fn get(&self, key: &K) -> Option<V> {
        self.0.get(key).map(|entry| entry.value)
    }

    /// Caches a value that was made from `sql_bytes` bytes of SQL, unless that SQL is too long.
    pub(crate) fn keep(&self, key: K, value: V, sql_bytes: usize) {
        if sql_bytes <= MOST_SQL_BYTES {
            self.0.insert(key, Entry { value, sql_bytes });
        }
    }
}
