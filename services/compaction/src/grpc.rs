//! Converts the service's messages.

use std::sync::Arc;

use tarn_auth::{Caller, Level};
use tarn_history::{Key, MAIN, Ref};
use tarn_proto::compaction::v1::compaction_service_server::CompactionService;
use tarn_proto::compaction::v1::task::Procedure;
use tarn_proto::compaction::v1::{
    CancelJobRequest, CancelJobResponse, CheckLakeRequest, CheckLakeResponse, ListJobsRequest, ListJobsResponse,
    ResumeGcRequest, ResumeGcResponse, RunJobRequest, RunJobResponse, Task,
};
use tarn_rpc::{Error, Result, invalid};
use tonic::{Request, Response, Status};

use crate::worker::{Worker, new_job};

/// A task is stored with every heartbeat.
const MAX_TASK_BYTES: usize = 64 << 10;

pub(crate) struct Service(pub(crate) Arc<Worker>);

fn checked(task: Option<Task>) -> Result<Task> {
    let mut task =
        task.filter(|task| task.procedure.is_some()).ok_or_else(|| invalid("the task has no known procedure"))?;
    if prost::Message::encoded_len(&task) > MAX_TASK_BYTES {
        return Err(invalid(format!("a job's arguments may take at most {MAX_TASK_BYTES} bytes")));
    }
    if matches!(task.procedure, Some(Procedure::Gc(_))) {
        let is_whole = task.table.is_none() && task.branch.is_empty();
        return if is_whole { Ok(task) } else { Err(invalid("gc takes no table or branch")) };
    }
    if task.branch.is_empty() {
        MAIN.clone_into(&mut task.branch);
    }
    Ref::check_name(&task.branch)?;
    Key::try_from(task.table.clone())?;
    Ok(task)
}

/// The table and branch of a task that affects no other. Collecting a table's garbage affects it on all refs.
fn subject(task: &Task) -> Option<(&str, Key)> {
    let is_local = !matches!(task.procedure, Some(Procedure::Gc(_) | Procedure::RemoveOrphanFiles(_)));
    Some((&task.branch, task.table.clone().filter(|_| is_local).map(Some)?.try_into().ok()?))
}

/// A job runs with the rights of the service, so this is the only check.
fn permit(caller: &Caller, task: &Task, verb: &str) -> Result<()> {
    let is_dry = matches!(&task.procedure, Some(Procedure::Gc(gc)) if gc.dry_run);
    let name = task.procedure.as_ref().map_or("", tarn_rpc::procedure_name);
    let action = format!("{verb} {name}{}", if is_dry { " as a dry run" } else { "" });
    match subject(task) {
        Some((branch, key)) => caller.require_maintenance(branch, &key, &action),
        None => caller.administer(action),
    }
}

fn is_shown(caller: &Caller, task: &Task) -> bool {
    match subject(task) {
        Some((branch, key)) => caller.on(branch).allows(Level::Read, &key),
        None => caller.has_everywhere(Level::Read),
    }
}

#[tonic::async_trait]
impl CompactionService for Service {
    async fn run_job(&self, request: Request<RunJobRequest>) -> Result<Response<RunJobResponse>, Status> {
        let (caller, RunJobRequest { job_id, task }) = (Caller::of(request.extensions())?, request.into_inner());
        // Ended jobs are kept in the order of their ids.
        let id = job_id.parse::<uuid::Uuid>().ok().filter(|id| id.get_version_num() == 7);
        if id.is_none() && !job_id.is_empty() {
            return Err(invalid("a job's id must be a version 7 UUID").into());
        }
        let task = checked(task)?;
        permit(&caller, &task, "run")?;
        Ok(Response::new(self.0.run(new_job(id, task, false)).await?))
    }

    async fn list_jobs(&self, request: Request<ListJobsRequest>) -> Result<Response<ListJobsResponse>, Status> {
        let (caller, mut jobs) = (Caller::of(request.extensions())?, self.0.board.list().await?);
        jobs.retain(|job| job.task.as_ref().is_some_and(|task| is_shown(&caller, task)));
        Ok(Response::new(ListJobsResponse { jobs }))
    }

    async fn cancel_job(&self, request: Request<CancelJobRequest>) -> Result<Response<CancelJobResponse>, Status> {
        let caller = Caller::of(request.extensions())?;
        self.0.cancel(&request.into_inner().job_id, |task| permit(&caller, task, "cancel")).await?;
        Ok(Response::new(CancelJobResponse {}))
    }

    async fn check_lake(&self, request: Request<CheckLakeRequest>) -> Result<Response<CheckLakeResponse>, Status> {
        Caller::of(request.extensions())?.administer("check the lake")?;
        Ok(Response::new(tarn_maintenance::check_lake(self.0.procedures.history.lake()).await?))
    }

    async fn resume_gc(&self, request: Request<ResumeGcRequest>) -> Result<Response<ResumeGcResponse>, Status> {
        Caller::of(request.extensions())?.administer("resume garbage collection")?;
        self.0.procedures.history.lake().resume_gc().await.map_err(Error::from)?;
        Ok(Response::new(ResumeGcResponse {}))
    }
}
