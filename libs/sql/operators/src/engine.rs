//! What all statements of a process share: the memory pool, the data cache and DataFusion's settings.

use std::num::NonZeroUsize;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::error::Result;
use datafusion::execution::memory_pool::TrackConsumersPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder, SessionStateDefaults, TaskContext};
use datafusion::prelude::SessionConfig;
use tarn_algebra::Environment;
use tarn_functions::FunctionTable;
use tarn_parquet::{ReadCache, Zone};

use crate::memory::{MemoryQueue, Pool};

/// How many spill files are merged at once. Without a limit, the first sort to merge its spills takes all memory, and
/// the others fail.
const SPILLS_PER_MERGE: usize = 8;

/// The runtime in which operators run. Cloning an engine is cheap.
#[derive(Clone)]
pub struct Engine {
    state: Arc<SessionState>,
    task_context: Arc<TaskContext>,
    cache: Arc<ReadCache>,
    turns: Arc<MemoryQueue>,
}

impl Engine {
    /// Creates an engine whose queries together hold at most `memory_limit` bytes, and spill or fail beyond that. Scans
    /// cache `data_cache` bytes of columns besides.
    pub fn new(memory_limit: usize, data_cache: usize) -> Result<Self> {
        let pool = Arc::new(TrackConsumersPool::new(Pool::new(memory_limit), NonZeroUsize::MIN));
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(pool.clone())
            .with_max_spill_merge_fan_in(SPILLS_PER_MERGE)
            .build_arc()?;
        let cache = Arc::new(ReadCache::new(data_cache));
        let config = SessionConfig::new().with_create_default_catalog_and_schema(false).with_extension(cache.clone());
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime)
            .with_table_function_list(SessionStateDefaults::default_table_functions())
            .build();
        Ok(Self {
            task_context: state.task_ctx(),
            state: Arc::new(state),
            cache,
            turns: Arc::new(MemoryQueue::new(pool, memory_limit)),
        })
    }

    /// DataFusion's settings and table functions.
    pub fn state(&self) -> &Arc<SessionState> {
        &self.state
    }

    /// Tracks the plans that run, and those that wait for memory.
    pub fn turns(&self) -> &Arc<MemoryQueue> {
        &self.turns
    }

    /// What an operator needs in order to run.
    pub fn task_context(&self) -> Arc<TaskContext> {
        self.task_context.clone()
    }

    /// The environment of one statement, in which `now()` is `now` and clocks are those of `zone`.
    pub fn environment(&self, zone: &Zone, now: DateTime<Utc>) -> Environment {
        Environment::new(self.state.config_options(), zone.clone(), now)
    }

    /// Completes the state in which a worker runs part of a plan, so that functions do what they do here.
    pub fn worker_state(&self, builder: SessionStateBuilder, zone: &Zone) -> Result<SessionState> {
        let mut state = builder.with_runtime_env(self.state.runtime_env().clone()).build();
        state.config_mut().set_extension(self.cache.clone());
        state.config_mut().options_mut().execution.time_zone = Some(zone.name().to_owned());
        let functions = FunctionTable::datafusion();
        for function in functions
            .scalars_of_plans(state.config_options())
            .into_iter()
            .chain(tarn_spark::functions_of_plans().iter().cloned())
        {
            state.register_udf(function)?;
        }
        for function in functions.aggregates_of_plans() {
            state.register_udaf(function)?;
        }
        Ok(state)
    }
}
