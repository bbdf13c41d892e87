//! The environment in which one statement is planned: its clock, its time zone, and the limits on planning work.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use chrono::{DateTime, Utc};
use datafusion::common::config::ConfigOptions;
use datafusion::common::plan_err;
use datafusion::error::{DataFusionError, Result};
use tarn_error::{Error, ErrorKind};
use tarn_parquet::Zone;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::{Relation, to_datafusion};

/// How many operations, columns and nodes of expressions planning may add to a statement by copying parts of it.
const MAX_COPIED: usize = 1_000_000;

/// Planning borrows threads from the runtime's blocking pool, most of which must stay free to read and write files.
static THREADS: LazyLock<Arc<Semaphore>> =
    LazyLock::new(|| Arc::new(Semaphore::new(4 + std::thread::available_parallelism().map_or(1, usize::from))));

/// The environment of one statement. Clones share the same limits.
#[derive(Clone)]
pub struct Environment {
    /// DataFusion's settings, with the statement's time zone.
    pub config: Arc<ConfigOptions>,
    /// The time zone.
    pub zone: Zone,
    /// The value of `now()`.
    pub now: DateTime<Utc>,
    /// The results of `current_user()` and similar functions.
    pub names: Arc<SessionNames>,
    copied: Arc<AtomicUsize>,
    stop: CancellationToken,
}

/// Who runs a statement, and where.
#[derive(Default)]
pub struct SessionNames {
    /// The caller.
    pub user: String,
    /// The catalog.
    pub catalog: String,
    /// The connection's namespace.
    pub namespace: String,
}

impl Environment {
    /// Creates an environment with the settings of `config`, except that the time zone is `zone`.
    pub fn new(config: &ConfigOptions, zone: Zone, now: DateTime<Utc>) -> Self {
        let mut config = config.clone();
        config.execution.time_zone = Some(zone.name().to_owned());
        Self {
            config: config.into(),
            zone,
            now,
            names: Arc::default(),
            copied: Arc::default(),
            stop: CancellationToken::new(),
        }
    }

    /// Fails once the statement has been stopped. Each step of planning that may be repeated many times calls this.
    pub fn check(&self) -> Result<()> {
        match self.stop.is_cancelled() {
            true => Err(to_datafusion(Error::new(ErrorKind::Cancelled, "the statement was stopped"))),
            false => Ok(()),
        }
    }

    /// Counts nodes that a rewrite is about to repeat, and fails if there have been too many.
    pub fn count_copies(&self, nodes: usize) -> Result<()> {
        let nodes = nodes.min(MAX_COPIED + 1);
        if self.copied.fetch_add(nodes, Ordering::Relaxed) + nodes > MAX_COPIED {
            return plan_err!(
                "the statement is too large: planning it would repeat more than {MAX_COPIED} of its parts; \
                 put some of its subqueries into tables"
            );
        }
        self.check()
    }

    /// Calls [`Relation::copy`], and counts the copy against the statement's limit.
    pub fn copy(&self, rows: &Relation) -> Result<Relation> {
        self.count_copies(rows.plan.size())?;
        Ok(rows.copy())
    }

    /// Runs work that never yields on a thread of its own, so that other statements go on. If the future is dropped, as
    /// at a cancel or a time-out, the work ends at its next [`Self::check`].
    pub async fn run_blocking<T, E>(&self, work: impl FnOnce(&Self) -> Result<T, E> + Send + 'static) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<DataFusionError> + Send + 'static,
    {
        let environment = Self { stop: self.stop.child_token(), ..self.clone() };
        let _stop_when_dropped = environment.stop.clone().drop_guard();
        let turn = THREADS.clone().acquire_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&environment)
        });
        task.await.map_err(|failure| to_datafusion(Error::bug(failure)))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_ends_when_nobody_waits_for_it() {
        let environment = Environment::new(&ConfigOptions::new(), Zone::default(), Utc::now());
        let ((started, has_started), (ended, has_ended)) =
            (tokio::sync::oneshot::channel(), tokio::sync::oneshot::channel());
        let endless = environment.run_blocking(move |environment| {
            let _ = started.send(());
            while environment.check().is_ok() {}
            ended.send(()).or_else(|()| plan_err!("nobody listens"))
        });
        tokio::select! {
            _ = endless => panic!("the work has no end of its own"),
            _ = has_started => {}
        }
        has_ended.await.expect("the work must end");
        assert!(environment.check().is_ok(), "later work of the statement may still run");
    }
}
