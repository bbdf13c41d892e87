//! Converts the coordinator's messages.

use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use tarn_history::{Behaviors, Commit, Key, Ref};
use tarn_proto::coordinator::v1::coordinator_service_server::CoordinatorService;
use tarn_proto::coordinator::v1::*;
use tarn_rpc::{Error, Result, decode_behavior};
use tonic::{Code, Request, Response, Status};

use crate::Coordinator;
use crate::chain::prepare;
use crate::request::{self, Applied, Operation, RefChange, Work, writable};

const MAX_ID_BYTES: usize = 128;
const MAX_AUTHOR_BYTES: usize = 256;
const MAX_KEY_BYTES: usize = 1024;

impl Coordinator {
    async fn run(&self, attempt: Option<Attempt>, operation: impl FnOnce() -> Result<Operation>) -> Result<Applied> {
        self.run_once(attempt, None, operation).await
    }

    async fn run_once(
        &self,
        attempt: Option<Attempt>,
        key: Option<String>,
        operation: impl FnOnce() -> Result<Operation>,
    ) -> Result<Applied> {
        let Attempt { request_id, repeated, author } = attempt.unwrap_or_default();
        if !(1..=MAX_ID_BYTES).contains(&request_id.len()) || author.len() > MAX_AUTHOR_BYTES {
            return Err(invalid(format!(
                "a request needs an id of 1 to {MAX_ID_BYTES} bytes, and an author of at most {MAX_AUTHOR_BYTES}"
            )));
        }
        if key.as_ref().is_some_and(|key| !(1..=MAX_KEY_BYTES).contains(&key.len())) {
            return Err(invalid(format!("an idempotency key has 1 to {MAX_KEY_BYTES} bytes")));
        }
        let operation = operation()?;
        match &operation {
            Operation::Advance(read, _) if key.is_some() && read.is_transaction() => {
                return Err(invalid("a transaction takes its idempotency key when it is committed"));
            }
            Operation::Set(
                RefChange::Create { name, .. }
                | RefChange::Assign { read: Ref { name, .. }, .. }
                | RefChange::Drop { read: Ref { name, .. }, .. },
            ) => Ref::check_name(name)?,
            Operation::Advance(_, work) if !work.is_heavy() => {}
            // Only the run in the queue counts, and it meets any failure again.
            Operation::Advance(read, work) => drop(Box::pin(self.rehearse(read, work)).await),
        }
        self.submit(request::Request {
            id: request_id,
            repeated,
            author,
            key,
            operation,
            oldest_file: Default::default(),
        })
        .await
    }

    /// Fills the caches, so that a large merge does not hold up its branch while it reads.
    async fn rehearse(&self, read: &Ref, work: &Work) -> Result<()> {
        prepare((&self.workspace.scratch(), &self.places), (read.hash, i64::MAX), work, &self.head(read).await?)
            .await
            .map(drop)
    }

    async fn head(&self, read: &Ref) -> Result<Arc<Commit>> {
        let history = &self.workspace.history;
        Ok(history.commit(writable(read, Some(&history.refs().get(&read.name).await?))?.hash).await?)
    }

    async fn merge_or_preview(&self, request: MergeRequest) -> Result<MergeResponse> {
        let MergeRequest { attempt, target, source, message, behavior, behaviors, dry_run } = request;
        let named = |named: NamedBehavior| Ok((Key::try_from(named.name)?, decode_behavior(named.behavior)?));
        let by_name = behaviors.into_iter().map(named).collect::<Result<_>>()?;
        let behaviors = Behaviors { default: decode_behavior(behavior)?, by_name };
        let (read, source) = (Ref::try_from(target)?, source.parse()?);
        if !dry_run {
            let applied =
                self.run(attempt, || Ok(Operation::Advance(read, Work::Merge { message, source, behaviors }))).await?;
            return Ok(MergeResponse { hash: applied.hash.to_string(), steps: Vec::new() });
        }
        let (source, head) = (self.workspace.history.named_commit(source).await?, self.head(&read).await?);
        let workspace = self.under(self.workspace.history.refs().cutoff().await?);
        let steps = workspace.preview(&source, &head, &behaviors).await?.into_iter().map(|step| MergeStep {
            name: Some((&step.key).into()),
            action: step.action.into(),
            rows_added: step.rows.0,
            rows_deleted: step.rows.1,
        });
        Ok(MergeResponse { hash: head.hash.to_string(), steps: steps.collect() })
    }

    async fn begin(&self, BeginTransactionRequest { hash, lifetime_seconds }: BeginTransactionRequest) -> Result<Ref> {
        if lifetime_seconds == 0 {
            return Err(invalid("a transaction needs a lifetime"));
        }
        let history = &self.workspace.history;
        let first = history.named_commit(hash.parse()?).await?;
        let workspace = self.under(history.refs().cutoff().await?);
        workspace.check_retained(&first).await?;
        let hidden =
            history.refs().begin(first.hash, i64::from(lifetime_seconds) * 1_000_000, &workspace.cutoff).await?;
        hidden.ok_or_else(|| Error::new(Code::Unavailable, "garbage collection has just begun; try again"))
    }

    async fn reserve(
        &self,
        ReserveFieldIdsRequest { table_uuid, above, count }: ReserveFieldIdsRequest,
    ) -> Result<i32> {
        let table: uuid::Uuid = table_uuid.parse().map_err(|_| invalid(format!("{table_uuid:?} is not a UUID")))?;
        let floor = i64::from(above.max(0)) + 1;
        let fits = |first: i64| {
            i32::try_from(first).ok().filter(|_| first + i64::from(count) - 1 <= tarn_table::MAX_FIELD_ID.into())
        };
        let too_many = || invalid(format!("the table {table} does not have {count} field ids left"));
        fits(floor).ok_or_else(too_many)?;
        fits(self.workspace.history.lake().reserve_ids(&tarn_table::field_counter(table), floor, count.into()).await?)
            .ok_or_else(too_many)
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidArgument, message)
}

#[tonic::async_trait]
impl CoordinatorService for Coordinator {
    type TakeTurnStream = BoxStream<'static, Result<TakeTurnResponse, Status>>;

    async fn take_turn(&self, request: Request<TakeTurnRequest>) -> Result<Response<Self::TakeTurnStream>, Status> {
        let TakeTurnRequest { name, only_if_contended } = request.into_inner();
        if only_if_contended && !self.turns.is_busy(&name) {
            return Ok(Response::new(stream::empty().boxed()));
        }
        let turn = self.turns.wait_for(&name).await;
        let hold = stream::once(async move {
            let _turn = turn;
            std::future::pending().await
        });
        Ok(Response::new(stream::iter([Ok(TakeTurnResponse {})]).chain(hold).boxed()))
    }

    async fn commit(&self, request: Request<CommitRequest>) -> Result<Response<CommitResponse>, Status> {
        let CommitRequest { attempt, read, message, changes, idempotency_key, properties } = request.into_inner();
        let operation = || {
            if changes.is_empty() {
                return Err(invalid("a commit needs at least one change"));
            }
            let changes = changes.into_iter().map(TryInto::try_into).collect::<Result<_>>()?;
            Ok(Operation::Advance(read.try_into()?, Work::Commit { message, properties, changes }))
        };
        let Applied { hash, replayed, .. } = self.run_once(attempt, idempotency_key, operation).await?;
        Ok(Response::new(CommitResponse { hash: hash.to_string(), replayed }))
    }

    async fn merge(&self, request: Request<MergeRequest>) -> Result<Response<MergeResponse>, Status> {
        Ok(Response::new(self.merge_or_preview(request.into_inner()).await?))
    }

    async fn apply(&self, request: Request<ApplyRequest>) -> Result<Response<ApplyResponse>, Status> {
        let ApplyRequest { attempt, target, source, idempotency_key } = request.into_inner();
        let operation = || Ok(Operation::Advance(target.try_into()?, Work::Apply(source.try_into()?)));
        let Applied { hash, replayed, .. } = self.run_once(attempt, idempotency_key, operation).await?;
        Ok(Response::new(ApplyResponse { hash: hash.to_string(), replayed }))
    }

    async fn begin_transaction(
        &self,
        request: Request<BeginTransactionRequest>,
    ) -> Result<Response<BeginTransactionResponse>, Status> {
        Ok(Response::new(BeginTransactionResponse { r#ref: Some((&self.begin(request.into_inner()).await?).into()) }))
    }

    async fn abandon_transaction(
        &self,
        request: Request<AbandonTransactionRequest>,
    ) -> Result<Response<AbandonTransactionResponse>, Status> {
        self.workspace.history.refs().abandon(&request.into_inner().name).await.map_err(Error::from)?;
        Ok(Response::new(AbandonTransactionResponse {}))
    }

    async fn create_ref(&self, request: Request<CreateRefRequest>) -> Result<Response<CreateRefResponse>, Status> {
        let kind = request.get_ref().kind().try_into().map_err(Error::from)?;
        let CreateRefRequest { attempt, name, hash, .. } = request.into_inner();
        let operation = || Ok(Operation::Set(RefChange::Create { name: name.clone(), kind, hash: hash.parse()? }));
        let Applied { hash, epoch, .. } = self.run(attempt, operation).await?;
        Ok(Response::new(CreateRefResponse { r#ref: Some((&Ref { name, kind, hash, epoch }).into()) }))
    }

    async fn assign_ref(&self, request: Request<AssignRefRequest>) -> Result<Response<AssignRefResponse>, Status> {
        let AssignRefRequest { attempt, read, hash, only_if_unmoved } = request.into_inner();
        let read = Ref::try_from(read).map_err(Error::from)?;
        let operation =
            || Ok(Operation::Set(RefChange::Assign { read: read.clone(), hash: hash.parse()?, only_if_unmoved }));
        let Applied { hash, epoch, .. } = self.run(attempt, operation).await?;
        Ok(Response::new(AssignRefResponse { r#ref: Some((&Ref { hash, epoch, ..read }).into()) }))
    }

    async fn drop_ref(&self, request: Request<DropRefRequest>) -> Result<Response<DropRefResponse>, Status> {
        let DropRefRequest { attempt, read, only_if_unmoved } = request.into_inner();
        self.run(attempt, || Ok(Operation::Set(RefChange::Drop { read: read.try_into()?, only_if_unmoved }))).await?;
        Ok(Response::new(DropRefResponse {}))
    }

    async fn reserve_field_ids(
        &self,
        request: Request<ReserveFieldIdsRequest>,
    ) -> Result<Response<ReserveFieldIdsResponse>, Status> {
        Ok(Response::new(ReserveFieldIdsResponse { first: self.reserve(request.into_inner()).await? }))
    }
}
