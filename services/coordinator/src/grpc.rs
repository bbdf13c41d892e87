//! Converts the coordinator's messages.

use tarn_history::{Behaviors, Key, Ref};
use tarn_proto::coordinator::v1::coordinator_service_server::CoordinatorService;
use tarn_proto::coordinator::v1::*;
use tarn_rpc::{Error, Result, decode_behavior};
use tonic::{Code, Request, Response, Status};

use crate::Coordinator;
use crate::operation::Operation;
use crate::settle::{self, Applied};

const MAX_ID_BYTES: usize = 128;
const MAX_AUTHOR_BYTES: usize = 256;
/// Iceberg reserves the field ids above this.
const MAX_FIELD_ID: i64 = i32::MAX as i64 - 200;

impl Coordinator {
    async fn run(&self, attempt: Option<Attempt>, operation: impl FnOnce() -> Result<Operation>) -> Result<Applied> {
        let Attempt { request_id, repeated, author } = attempt.unwrap_or_default();
        if !(1..=MAX_ID_BYTES).contains(&request_id.len()) || author.len() > MAX_AUTHOR_BYTES {
            return Err(invalid(format!(
                "a request needs an id of 1 to {MAX_ID_BYTES} bytes, and an author of at most {MAX_AUTHOR_BYTES}"
            )));
        }
        self.settle(settle::Attempt { request_id, repeated, author }, &operation()?).await
    }

    async fn reserve(
        &self,
        ReserveFieldIdsRequest { table_uuid, above, count }: ReserveFieldIdsRequest,
    ) -> Result<i32> {
        let table: uuid::Uuid = table_uuid.parse().map_err(|_| invalid(format!("{table_uuid:?} is not a UUID")))?;
        let floor = i64::from(above.max(0)) + 1;
        let fits = |first: i64| i32::try_from(first).ok().filter(|_| first + i64::from(count) - 1 <= MAX_FIELD_ID);
        let too_many = || invalid(format!("the table {table} does not have {count} field ids left"));
        fits(floor).ok_or_else(too_many)?;
        fits(self.history.lake().reserve_ids(&format!("field-ids/{table}"), floor, count).await?).ok_or_else(too_many)
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidArgument, message)
}

#[tonic::async_trait]
impl CoordinatorService for Coordinator {
    async fn commit(&self, request: Request<CommitRequest>) -> Result<Response<CommitResponse>, Status> {
        let CommitRequest { attempt, read, message, changes } = request.into_inner();
        let operation = || {
            if changes.is_empty() {
                return Err(invalid("a commit needs at least one change"));
            }
            let changes = changes.into_iter().map(TryInto::try_into).collect::<Result<_>>()?;
            Ok(Operation::Commit { read: read.try_into()?, message, changes })
        };
        Ok(Response::new(CommitResponse { hash: self.run(attempt, operation).await?.hash.to_string() }))
    }

    async fn merge(&self, request: Request<MergeRequest>) -> Result<Response<MergeResponse>, Status> {
        let MergeRequest { attempt, target, source, message, behavior, behaviors, dry_run } = request.into_inner();
        let operation = || {
            let named = |named: NamedBehavior| Ok((Key::try_from(named.name)?, decode_behavior(named.behavior)?));
            let by_name = behaviors.into_iter().map(named).collect::<Result<_>>()?;
            let behaviors = Behaviors { default: decode_behavior(behavior)?, by_name };
            Ok(Operation::Merge { read: target.try_into()?, source: source.parse()?, message, behaviors, dry_run })
        };
        Ok(Response::new(MergeResponse { hash: self.run(attempt, operation).await?.hash.to_string() }))
    }

    async fn create_ref(&self, request: Request<CreateRefRequest>) -> Result<Response<CreateRefResponse>, Status> {
        let kind = request.get_ref().kind().try_into().map_err(Error::from)?;
        let CreateRefRequest { attempt, name, hash, .. } = request.into_inner();
        let operation = || Ok(Operation::Create { name: name.clone(), kind, hash: hash.parse()? });
        let Applied { hash, epoch } = self.run(attempt, operation).await?;
        Ok(Response::new(CreateRefResponse { r#ref: Some((&Ref { name, kind, hash, epoch }).into()) }))
    }

    async fn assign_ref(&self, request: Request<AssignRefRequest>) -> Result<Response<AssignRefResponse>, Status> {
        let AssignRefRequest { attempt, read, hash, only_if_unmoved } = request.into_inner();
        let read = Ref::try_from(read).map_err(Error::from)?;
        let operation = || Ok(Operation::Assign { read: read.clone(), hash: hash.parse()?, only_if_unmoved });
        let Applied { hash, epoch } = self.run(attempt, operation).await?;
        Ok(Response::new(AssignRefResponse { r#ref: Some((&Ref { hash, epoch, ..read }).into()) }))
    }

    async fn drop_ref(&self, request: Request<DropRefRequest>) -> Result<Response<DropRefResponse>, Status> {
        let DropRefRequest { attempt, read, only_if_unmoved } = request.into_inner();
        self.run(attempt, || Ok(Operation::Drop { read: read.try_into()?, only_if_unmoved })).await?;
        Ok(Response::new(DropRefResponse {}))
    }

    async fn reserve_field_ids(
        &self,
        request: Request<ReserveFieldIdsRequest>,
    ) -> Result<Response<ReserveFieldIdsResponse>, Status> {
        Ok(Response::new(ReserveFieldIdsResponse { first: self.reserve(request.into_inner()).await? }))
    }
}
