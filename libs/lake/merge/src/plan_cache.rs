//! Remembers each table's plan between the runs of a job, so that a table which has not moved is merged only once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tarn_error::Result;
use tarn_history::{Hash, Object, Resolution};
use uuid::Uuid;

use crate::table::{Copies, TablePlan};

/// What a job has worked out for each table.
#[derive(Default)]
pub(crate) struct PlanCache {
    by_table: Mutex<BTreeMap<Uuid, CachedPlan>>,
    /// The copies of data files, which are of use even after their table has moved.
    pub(crate) copies: Copies,
}

struct CachedPlan {
    inputs: PlanInputs,
    /// A conflict is remembered too.
    plan: Result<Arc<TablePlan>>,
}

/// All that a plan depends on.
#[derive(PartialEq)]
pub(crate) struct PlanInputs {
    pub(crate) bases: Vec<Hash>,
    pub(crate) source: Hash,
    pub(crate) target: Option<Object>,
    /// The commits that say what the target has picked, undone or overwritten. A merge can bring more of those, and
    /// leave the table as it was.
    pub(crate) events: Vec<Hash>,
    pub(crate) strategy: Strategy,
    pub(crate) resolution: Resolution,
    /// The plan's new files are safe from garbage collection for as long as this stays.
    pub(crate) cutoff_micros: i64,
}

/// What becomes of the target's own changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Strategy {
    /// The target has no changes of its own, or they are discarded. The source's version takes the place of the
    /// target's.
    Take,
    /// The changes of both sides are kept.
    Combine,
}

impl PlanCache {
    /// The plan or the conflict that an earlier run found for a table, if that run had the same inputs.
    pub(crate) fn get(&self, table: Uuid, inputs: &PlanInputs) -> Option<Result<Arc<TablePlan>>> {
        self.lock().get(&table).filter(|known| known.inputs == *inputs).map(|known| known.plan.clone())
    }

    pub(crate) fn remember(&self, table: Uuid, inputs: PlanInputs, plan: Result<Arc<TablePlan>>) {
        self.lock().insert(table, CachedPlan { inputs, plan });
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Uuid, CachedPlan>> {
        self.by_table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
