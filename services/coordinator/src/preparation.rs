//! The work that a request does before it queues, so that a large one does not hold up its branch.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tarn_auth::Caller;
use tarn_error::{Error, ErrorKind, Result};
use tarn_history::{Commit, Hash, Ref};
use tarn_merge::{MergeJob, Order, Task, Workspace};
use tarn_rpc::{MergeRequest, Merged};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::Coordinator;
use crate::changes::Changes;
use crate::checks::Candidate;
use crate::request::{Operation, Request, Work};

const MAX_RUNNING: usize = 16;
/// How many preparations may run or wait.
const MAX_ADMITTED: usize = 1024;
/// The merge that follows a dry run takes over its work, if it comes within this time.
const PREVIEW_LIFETIME: Duration = Duration::from_secs(120);
const MAX_PREVIEWS: usize = 8;

pub(crate) struct Preparations {
    admitted: Semaphore,
    running: Semaphore,
    previews: Mutex<VecDeque<Preview>>,
}

/// A place among the running preparations, which is given up when this value is dropped.
pub(crate) struct Admission<'a> {
    _admitted: SemaphorePermit<'a>,
    _running: SemaphorePermit<'a>,
}

/// What a dry run has worked out.
struct Preview {
    target: String,
    source: Hash,
    job: Arc<MergeJob>,
}

impl Default for Preparations {
    fn default() -> Self {
        Self {
            admitted: Semaphore::new(MAX_ADMITTED),
            running: Semaphore::new(MAX_RUNNING),
            previews: Mutex::default(),
        }
    }
}

impl Preparations {
    pub(crate) async fn admit(&self) -> Result<Admission<'_>> {
        let message =
            "too many merges and other large requests are waiting, and this one was not taken; try again later";
        let admitted = self.admitted.try_acquire().map_err(|_| Error::new(ErrorKind::Exhausted, message))?;
        Ok(Admission { _admitted: admitted, _running: self.running.acquire().await.map_err(Error::bug)? })
    }

    fn previews(&self) -> MutexGuard<'_, VecDeque<Preview>> {
        self.previews.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes over the job of a recent dry run of this merge, or makes a new one. No other request shares the job.
    pub(crate) fn job(&self, target: &str, source: Hash) -> Arc<MergeJob> {
        let mut previews = self.previews();
        let position = previews.iter().position(|preview| preview.target == target && preview.source == source);
        position.and_then(|position| previews.remove(position)).map(|preview| preview.job).unwrap_or_default()
    }

    fn remember(self: &Arc<Self>, preview: Preview) {
        let (preparations, job) = (self.clone(), Arc::downgrade(&preview.job));
        let mut previews = self.previews();
        previews.push_front(preview);
        previews.truncate(MAX_PREVIEWS);
        tokio::spawn(async move {
            tokio::time::sleep(PREVIEW_LIFETIME).await;
            preparations.previews().retain(|preview| !Arc::downgrade(&preview.job).ptr_eq(&job));
        });
    }
}

impl Coordinator {
    /// Works a merge out, or fills the caches for a commit that has much to read.
    ///
    /// The only failure is that too many requests are being prepared. Any other failure is ignored here: the run in the
    /// queue meets it again, and only that run decides the outcome.
    pub(crate) async fn prepare(&self, request: &Request) -> Result<()> {
        let Operation::Advance(read, work) = &request.operation else { return Ok(()) };
        if !work.is_heavy() {
            return Ok(());
        }
        let _admitted = self.preparations.admit().await?;
        let prepared = async {
            let (head, workspace) = self.current_state(read).await?;
            match work {
                Work::Commit { changes, .. } => {
                    let scratch = workspace.scratch();
                    let pending = Changes::new(&scratch, &self.places, request, head, i64::MAX);
                    let tested = pending.with(read.hash, changes).await?.test_keys().await?;
                    request.tested.get_or_init(|| tested);
                    Ok(())
                }
                Work::Merge(kind, options) => {
                    request
                        .job
                        .prepare(&workspace, &kind.order(options, &workspace.history, read).await?.0, &head)
                        .await
                }
            }
        };
        drop(Box::pin(prepared).await);
        Ok(())
    }

    /// Says what a merge would do to its target, and runs its checks.
    pub(crate) async fn preview(&self, caller: &Caller, merge: MergeRequest) -> Result<Merged> {
        let MergeRequest { source, source_name, target, message, behaviors, on_conflict, skipped_checks, .. } = merge;
        self.permit_merge(caller, &target, source, &behaviors).await?;
        let (task, target_name) = (Task::Merge { source, behaviors }, target.name.clone());
        let (order, job) = (
            Order { task, on_conflict, message, source_name, target_name },
            self.preparations.job(&target.name, source),
        );
        let previewed = async {
            let admitted = self.preparations.admit().await?;
            let (head, workspace) = self.current_state(&target).await?;
            let steps = job.preview(&workspace, &order, &head).await?;
            drop(admitted);
            let candidate = Candidate { caller, target: &target, order: &order, job: &job, skipped: &skipped_checks };
            Ok(Merged { hash: head.hash, steps, checks: self.run_merge_checks(candidate).await?.results()? })
        };
        let previewed = Box::pin(previewed).await;
        self.preparations.remember(Preview { target: target.name, source, job });
        previewed
    }

    /// The branch's head, and a workspace under the cutoff of garbage collection, as both are now.
    pub(crate) async fn current_state(&self, read: &Ref) -> Result<(Arc<Commit>, Workspace)> {
        let refs = self.workspace.history.refs();
        let (head, cutoff) = futures::try_join!(self.head(read), refs.cutoff())?;
        Ok((head, self.workspace_under(cutoff)))
    }
}
