//! Keeps the claim of a running job alive.
//!
//! A job can keep its thread for longer than a claim lasts, as in a large sort. So the heartbeat is a task of its own, on
//! another runtime.

use std::sync::Arc;
use std::time::Duration;

use tarn_maintenance::Progress;
use tarn_proto::compaction::v1::{Job, JobState};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use crate::job_store::JobStore;

pub(crate) const INTERVAL: Duration = Duration::from_millis(500);

/// Why a job is to stop.
pub(crate) enum StopReason {
    Cancelled,
    /// Another worker has the job now.
    TakenOver,
}

/// Renews the claim from now on, until the job is to stop or the result is dropped.
pub(crate) fn start(
    runtime: &Handle,
    job_store: JobStore,
    job: Job,
    progress: Arc<Progress>,
) -> impl Future<Output = StopReason> + use<> {
    let task = AbortOnDropHandle::new(runtime.spawn(async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            match job_store.update(&job, |stored| stored.progress = progress.share()).await {
                Ok(None) => return StopReason::TakenOver,
                Ok(Some(JobState::Cancelling)) => return StopReason::Cancelled,
                Ok(Some(_)) => {}
                Err(error) => tracing::debug!(%error, "cannot renew a claim"),
            }
        }
    }));
    // With no heartbeat, the claim will pass to another worker.
    async { task.await.unwrap_or(StopReason::TakenOver) }
}

#[cfg(test)]
#[expect(clippy::unwrap_used, reason = "a test fails by a panic")]
mod tests {
    use tarn_store::{Lake, Location, MemoryRefStore, Storage, Warehouse};

    use super::*;

    #[test]
    fn a_job_that_keeps_its_thread_keeps_its_claim() {
        let (network, folder) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
        let busy = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let warehouse = Warehouse::Given(Location::from_path(folder.path()).unwrap());
        let lake = network.block_on(Lake::open(Arc::new(MemoryRefStore::default()), Storage::default(), warehouse));
        let (job_store, job) =
            (JobStore::new(lake.unwrap()), Job { state: JobState::Running.into(), ..Job::default() });
        assert!(network.block_on(job_store.write(&job, None)).unwrap());
        let revision = || futures::executor::block_on(job_store.claim_of(&job)).unwrap().unwrap().revision;

        busy.block_on(async {
            let (first, started) = (revision(), std::time::Instant::now());
            let _heartbeat = start(network.handle(), job_store.clone(), job.clone(), Arc::default());
            while revision() == first {
                assert!(started.elapsed() < 60 * INTERVAL, "the claim was never renewed");
                std::thread::sleep(INTERVAL / 10);
            }
        });
    }
}
