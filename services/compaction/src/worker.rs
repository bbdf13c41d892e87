//! Runs jobs under claims: starts them, keeps their records alive, ends them, and takes over abandoned ones.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tarn_error::{Error, ErrorKind, Result};
use tarn_maintenance::Progress;
use tarn_proto::compaction::v1::{Job, JobState, RunJobResponse, Task};
use tarn_telemetry::metrics::JOBS;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::heartbeat::{self, INTERVAL, StopReason};
use crate::job_store::{Claim, JobStore};
use crate::procedures::{Output, Procedures, describe, procedure_of};

/// How often a caller looks whether the job before its own has ended.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How often a replica looks for abandoned jobs.
const ADOPTION_INTERVAL: Duration = Duration::from_secs(2);
/// A job that has outlived so many workers may be what kills them.
const MAX_ATTEMPTS: u32 = 3;
/// How often the end of a job is written before that is given up.
const MAX_WRITES: usize = 20;

pub(crate) struct Worker {
    name: String,
    pub(crate) job_store: JobStore,
    pub(crate) procedures: Procedures,
    pub(crate) stop: CancellationToken,
    /// The runtime that no job keeps busy.
    network: Handle,
}

/// Gives the answer for the job's caller. The channel closes without one if the job has passed to another worker.
pub(crate) type Running = oneshot::Receiver<Result<RunJobResponse>>;

impl Worker {
    pub(crate) fn new(name: &str, procedures: Procedures) -> Self {
        let job_store = JobStore::new(procedures.history.lake().clone());
        Self {
            name: name.to_owned(),
            job_store,
            procedures,
            stop: CancellationToken::new(),
            network: Handle::current(),
        }
    }

    /// Runs `work` until it ends or the replica stops.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tarn_server::cpu().spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    pub(crate) fn now_micros(&self) -> i64 {
        self.procedures.history.lake().storage().world().now_micros()
    }

    /// Starts a job and waits for its end, whichever replica runs it by then.
    pub(crate) async fn run(self: &Arc<Self>, job: Job) -> Result<RunJobResponse> {
        while !self.stop.is_cancelled() {
            if let Some(ended) = self.job_store.ended(&job.id).await? {
                return answer(ended, Output::default());
            }
            let running = match self.job_store.claim_of(&job).await? {
                None => self.start(job.clone(), None).await?,
                Some(claim) if claim.is_abandoned => {
                    let is_own = claim.job.id == job.id;
                    self.start(claim.job.clone(), Some(&claim)).await?.filter(|_| is_own)
                }
                Some(_) => None,
            };
            if let Some(running) = running
                && let Ok(answer) = running.await
            {
                return answer;
            }
            sleep(POLL_INTERVAL).await;
        }
        Err(Error::new(ErrorKind::Unavailable, "the compaction service is stopping"))
    }

    /// Claims a job, in place of `abandoned`. `None` if another job has the same table or is collecting.
    pub(crate) async fn start(self: &Arc<Self>, mut job: Job, abandoned: Option<&Claim>) -> Result<Option<Running>> {
        (job.worker, job.attempts, job.progress) = (self.name.clone(), job.attempts + 1, 0.0);
        if abandoned.is_none() {
            job.started_micros = self.now_micros();
        }
        // The claim and the work go together, even if the caller goes away in between.
        let (worker, expected) = (self.clone(), abandoned.map(|claim| claim.revision));
        let (claimed, claim) = oneshot::channel();
        let span = tracing::info_span!("job", otel.name = procedure_of(&job), id = job.id, task = describe(&job));
        self.spawn(async move {
            let (sender, running) = oneshot::channel();
            let written = worker.job_store.write(&job, expected).await;
            let is_claimed = matches!(written, Ok(true));
            let _ = claimed.send(written.map(|is_claimed| is_claimed.then_some(running)));
            if is_claimed && let Some(answer) = worker.work(job).instrument(span).await {
                let _ = sender.send(answer);
            }
        });
        claim.await.unwrap_or(Ok(None))
    }

    /// Runs a claimed job, and records how it ended. `None` if the job has passed to another worker.
    async fn work(&self, job: Job) -> Option<Result<RunJobResponse>> {
        let (progress, cancelled) =
            (Arc::<Progress>::default(), || Error::new(ErrorKind::Cancelled, "the job was cancelled"));
        let run = AssertUnwindSafe(self.procedures.run(&job, &progress)).catch_unwind();
        let outcome = match job.state() {
            JobState::Cancelling => Err(cancelled()),
            _ if job.attempts > MAX_ATTEMPTS => {
                Err(Error::internal(format!("{MAX_ATTEMPTS} workers have stopped while they ran the job")))
            }
            _ => tokio::select! {
                outcome = run => {
                    outcome.unwrap_or_else(|_| Err(Error::internal("the job hit a bug; see its worker's log")))
                }
                ending = heartbeat::start(&self.network, self.job_store.clone(), job.clone(), progress.clone()) => match ending {
                    StopReason::Cancelled => Err(cancelled()),
                    StopReason::TakenOver => return None,
                },
            },
        };
        let mut ended = Job { ended_micros: Some(self.now_micros()), progress: progress.share(), ..job.clone() };
        match &outcome {
            Ok(output) => {
                ended.result = output.counts.iter().map(|(name, count)| ((*name).to_owned(), *count)).collect();
                (ended.state, ended.progress) = (JobState::Succeeded.into(), 1.0);
                tracing::info!(job = ended.id, task = describe(&ended), result = ?ended.result, "a job has succeeded");
            }
            Err(error) => {
                // An automatic job whose table or branch has been dropped meanwhile has not failed.
                let is_obsolete = job.automatic && error.kind() == ErrorKind::NotFound;
                ended.set_state(if is_obsolete || error.kind() == ErrorKind::Cancelled {
                    JobState::Cancelled
                } else {
                    JobState::Failed
                });
                (ended.error, ended.error_code) = (error.to_string(), tarn_transport::code_of(error.kind()).into());
                tracing::warn!(job = ended.id, task = describe(&ended), %error, "a job has stopped");
            }
        }
        let state = match ended.state() {
            JobState::Succeeded => "succeeded",
            JobState::Cancelled => "cancelled",
            _ => "failed",
        };
        JOBS.of([procedure_of(&ended), state]).inc();
        for _ in 0..MAX_WRITES {
            match self.job_store.update(&ended, |stored| *stored = ended.clone()).await {
                Ok(_) => break,
                Err(_) => sleep(INTERVAL).await,
            }
        }
        Some(answer(ended, outcome.unwrap_or_default()))
    }

    pub(crate) async fn cancel(&self, id: &str, permit: impl FnOnce(&Task) -> Result<()>) -> Result<()> {
        let claim = self.job_store.claims().await?.into_iter().find(|claim| claim.job.id == id);
        claim.as_ref().map(|claim| permit(claim.job.task.as_ref().unwrap_or(&Task::default()))).transpose()?;
        if let Some(Claim { job, .. }) = claim
            && self.job_store.update(&job, |stored| stored.set_state(JobState::Cancelling)).await?.is_some()
        {
            return Ok(());
        }
        Err(Error::not_found(format!("no job {id} is running; system.jobs lists them")))
    }

    /// Takes over the jobs of workers that have died, for as long as the replica runs.
    pub(crate) async fn adopt_abandoned(self: Arc<Self>) {
        loop {
            for claim in
                self.job_store.claims().await.unwrap_or_default().into_iter().filter(|claim| claim.is_abandoned)
            {
                if let Ok(Some(_)) = self.start(claim.job.clone(), Some(&claim)).await {
                    tracing::info!(job = claim.job.id, from = claim.job.worker, "took over a job");
                }
            }
            sleep(ADOPTION_INTERVAL).await;
        }
    }
}

pub(crate) fn new_job(id: Option<uuid::Uuid>, task: Task, automatic: bool) -> Job {
    let id = id.unwrap_or_else(uuid::Uuid::now_v7).to_string();
    Job { id, task: Some(task), automatic, state: JobState::Running.into(), ..Job::default() }
}

fn answer(job: Job, Output { orphans, tables, .. }: Output) -> Result<RunJobResponse> {
    match job.state() {
        JobState::Succeeded => Ok(RunJobResponse { job: Some(job), orphans, tables }),
        _ => Err(Error::new(tarn_transport::kind_of(job.error_code.into()), job.error)),
    }
}
