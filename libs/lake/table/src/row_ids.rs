//! Row ids for format 3. They end up inside files, so two branches must never give out the same.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use moka::sync::Cache;
use tarn_error::Result;
use tarn_store::Lake;
use uuid::Uuid;

/// How many ids are taken from a table's shared counter at once. Those that a restart forgets stay unused.
const RANGE: u32 = 1 << 24;
const MAX_RANGES: u64 = 65_536;

/// What is left of the range of each branch and table.
type Ranges = Cache<(String, Uuid), Arc<Mutex<Range<u64>>>>;

/// Hands out row ids for one branch. By default they simply follow a table's last, which will do for
/// a version that is never committed.
#[derive(Clone, Default)]
pub struct RowIds {
    shared: Option<(Lake, Ranges)>,
    branch: String,
}

impl RowIds {
    /// Takes ids from the counters of `lake`.
    pub fn new(lake: Lake) -> Self {
        Self { shared: Some((lake, Cache::new(MAX_RANGES))), branch: String::new() }
    }

    /// The ids of a branch.
    #[must_use]
    pub fn on(&self, branch: &str) -> Self {
        Self { shared: self.shared.clone(), branch: branch.to_owned() }
    }

    /// The first of `count` consecutive ids, none below `floor`.
    pub(crate) async fn take(&self, table: Uuid, floor: u64, count: u64) -> Result<u64> {
        let Some((lake, ranges)) = &self.shared else { return Ok(floor) };
        let range = ranges.get_with((self.branch.clone(), table), Arc::default);
        loop {
            {
                let mut range = range.lock().unwrap_or_else(PoisonError::into_inner);
                let first = range.start.max(floor);
                if first.saturating_add(count) <= range.end && !range.is_empty() {
                    range.start = first + count;
                    return Ok(first);
                }
            }
            let size = count.max(RANGE.into());
            let first = lake.reserve_ids(&format!("row-ids/{table}"), floor.cast_signed(), size).await?.cast_unsigned();
            *range.lock().unwrap_or_else(PoisonError::into_inner) = first..first + size;
        }
    }
}
