//! The client of the catalog and the coordinator, and its calls to the coordinator.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use tarn_error::{ErrorKind, Outcome, Result};
use tarn_history::{CheckResult, Entry, Hash, Key, MergeStep, Ref, RefKind, Resolutions};
use tarn_proto::coordinator::v1 as proto;
use tarn_records::lake::v1 as lake;
use tarn_store::{RealWorld, World};
use tarn_transport::{CallHeaders, Credential};
use tarn_writer::{Change, Label, LakeApi, Landed, Turn};
use uuid::Uuid;

use crate::change::encode_change;
use crate::checks::decode_check;
use crate::merge::{decode_step, encode_resolutions};
use crate::retry::MERGE_TIMEOUT;
use crate::{MergeRequest, Merged, Replicas, Source};

/// The author of commits in a lake that has no users.
const ANONYMOUS: &str = "anonymous";

/// Reads from the catalog and writes through the coordinator, with retries.
#[derive(Clone)]
pub struct LakeClient {
    pub(crate) catalogs: Replicas,
    pub(crate) catalog_turn: Arc<AtomicUsize>,
    pub(crate) coordinators: Replicas,
    pub(crate) world: Arc<dyn World>,
    pub(crate) author: Arc<str>,
    pub(crate) headers: CallHeaders,
}

impl LakeClient {
    /// Makes a client of these services.
    pub fn new(catalogs: impl Into<Replicas>, coordinators: impl Into<Replicas>) -> Self {
        Self {
            catalogs: catalogs.into(),
            catalog_turn: Arc::default(),
            coordinators: coordinators.into(),
            world: Arc::new(RealWorld),
            author: ANONYMOUS.into(),
            headers: CallHeaders::default(),
        }
    }

    /// Makes the client take its request ids from `world`, so that a simulation can repeat them.
    #[must_use]
    pub fn in_world(self, world: Arc<dyn World>) -> Self {
        Self { world, ..self }
    }

    /// A copy of the client that sends `credential` with each call.
    #[must_use]
    pub fn showing(&self, credential: Option<Credential>) -> Self {
        Self { headers: CallHeaders(credential), ..self.clone() }
    }

    /// Makes `tarn` the author of the client's commits.
    #[must_use]
    pub fn for_maintenance(self) -> Self {
        self.by("tarn")
    }

    /// Sets the author of the client's commits. A caller who has logged in is recorded as the author instead.
    #[must_use]
    pub fn by(self, author: &str) -> Self {
        Self { author: author.into(), ..self }
    }

    /// Commits changes to the branch that the writer read as `read`.
    pub async fn commit(&self, read: &Ref, message: String, changes: Vec<Change>) -> Outcome<Hash> {
        self.commit_with(read, Label { message, ..Label::default() }, changes).await.and_then(|landed| Ok(landed.hash))
    }

    /// Merges, if the result passes the checks. A dry run says what would happen.
    pub fn merge(&self, merge: MergeRequest) -> BoxFuture<'_, Outcome<Merged>> {
        Box::pin(async move {
            let (target, request) = (merge.target.name.clone(), &proto::MergeRequest::from(merge));
            let answer = self.write_within(MERGE_TIMEOUT, &target, |mut client, attempt| async move {
                client.merge(proto::MergeRequest { attempt, ..request.clone() }).await
            });
            let outcome = answer.await.and_then(|proto::MergeResponse { hash, steps, checks }| {
                Ok(Merged {
                    hash: hash.parse()?,
                    steps: steps.into_iter().map(decode_step).collect::<Result<_>>()?,
                    checks: checks.into_iter().map(decode_check).collect::<Result<_>>()?,
                })
            });
            if request.dry_run { without_effect(outcome) } else { outcome }
        })
    }

    /// Runs the checks of a ref's commit, leaving out any that the caller may not see.
    pub fn run_checks<'a>(&'a self, at: &'a Ref) -> BoxFuture<'a, Result<Vec<CheckResult>>> {
        Box::pin(async move {
            let answer = self.write_within(MERGE_TIMEOUT, &at.name, |mut client, _| async move {
                client.run_checks(proto::RunChecksRequest { r#ref: Some(at.into()) }).await
            });
            without_effect(answer.await).into_result()?.checks.into_iter().map(decode_check).collect()
        })
    }

    /// Brings changes to a branch, and returns its new head. For a transaction, `target` is as it was at the start.
    pub async fn apply(&self, target: &Ref, source: &Source) -> Outcome<Hash> {
        self.apply_with(target, source, Label::default(), &Resolutions::default())
            .await
            .and_then(|(landed, _)| Ok(landed.hash))
    }

    /// Like [`Self::apply`], with a label and a way to settle conflicting rows. Also returns what happened to each
    /// name.
    pub fn apply_with<'a>(
        &'a self,
        target: &'a Ref,
        source: &'a Source,
        Label { message, idempotency_key, properties }: Label,
        on_conflict: &Resolutions,
    ) -> BoxFuture<'a, Outcome<(Landed, Vec<MergeStep>)>> {
        let on_conflict = Some(encode_resolutions(on_conflict));
        Box::pin(async move {
            let request = &proto::ApplyRequest {
                attempt: None,
                target: Some(target.into()),
                source: Some(source.into()),
                idempotency_key,
                on_conflict,
                message,
                properties,
            };
            let answer = self.write_within(MERGE_TIMEOUT, &target.name, |mut client, attempt| async move {
                client.apply(proto::ApplyRequest { attempt, ..request.clone() }).await
            });
            answer.await.and_then(|proto::ApplyResponse { hash, replayed, steps }| {
                Ok((
                    Landed { hash: hash.parse()?, replayed },
                    steps.into_iter().map(decode_step).collect::<Result<_>>()?,
                ))
            })
        })
    }

    /// Makes the hidden branch of a transaction.
    pub fn begin<'a>(&'a self, branch: &'a Ref, lifetime: Duration) -> BoxFuture<'a, Result<Ref>> {
        Box::pin(async move {
            let lifetime_seconds = lifetime.as_secs().try_into().unwrap_or(u32::MAX);
            let answer = self.ask(&branch.name, |mut client| async move {
                let (hash, branch) = (branch.hash.to_string(), branch.name.clone());
                client.begin_transaction(proto::BeginTransactionRequest { hash, lifetime_seconds, branch }).await
            });
            answer.await?.r#ref.try_into()
        })
    }

    /// Removes the hidden branch of a transaction, if it is still there.
    pub fn abandon<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let answer = self.ask(name, |mut client| async move {
                client.abandon_transaction(proto::AbandonTransactionRequest { name: name.to_owned() }).await
            });
            answer.await.map(drop)
        })
    }

    /// Makes a branch or tag.
    pub async fn create_ref(&self, name: &str, kind: RefKind, hash: Hash) -> Outcome<Ref> {
        self.create_ref_for(name, kind, hash, None).await
    }

    /// Makes a branch or tag. With a `lifetime`, the ref is dropped after that time.
    pub fn create_ref_for<'a>(
        &'a self,
        name: &'a str,
        kind: RefKind,
        hash: Hash,
        lifetime: Option<Duration>,
    ) -> BoxFuture<'a, Outcome<Ref>> {
        Box::pin(async move {
            let lifetime_seconds = lifetime.map(|lifetime| lifetime.as_secs());
            let answer = self.write(name, |mut client, attempt| async move {
                let (name, kind, hash) = (name.to_owned(), lake::RefKind::from(kind).into(), hash.to_string());
                client.create_ref(proto::CreateRefRequest { attempt, name, kind, hash, lifetime_seconds }).await
            });
            answer.await.and_then(|answer| answer.r#ref.try_into())
        })
    }

    /// Points a ref at another commit, whatever has been committed to it since it was read.
    pub async fn assign_ref(&self, read: &Ref, hash: Hash) -> Outcome<Ref> {
        self.assign_ref_if(read, hash, false).await
    }

    /// Points a ref at another commit. With `only_if_unmoved`, a commit to the ref since it was read is a conflict.
    pub fn assign_ref_if<'a>(
        &'a self,
        read: &'a Ref,
        hash: Hash,
        only_if_unmoved: bool,
    ) -> BoxFuture<'a, Outcome<Ref>> {
        Box::pin(async move {
            let answer = self.write(&read.name, |mut client, attempt| async move {
                let (read, hash) = (Some(read.into()), hash.to_string());
                client.assign_ref(proto::AssignRefRequest { attempt, read, hash, only_if_unmoved }).await
            });
            answer.await.and_then(|answer| answer.r#ref.try_into())
        })
    }

    /// Removes a ref, whatever has been committed to it since it was read.
    pub async fn drop_ref(&self, read: &Ref) -> Outcome<()> {
        self.drop_ref_if(read, false).await
    }

    /// Removes a ref. With `only_if_unmoved`, a commit to the ref since it was read is a conflict.
    pub fn drop_ref_if<'a>(&'a self, read: &'a Ref, only_if_unmoved: bool) -> BoxFuture<'a, Outcome<()>> {
        Box::pin(async move {
            let answer = self.write(&read.name, |mut client, attempt| async move {
                client.drop_ref(proto::DropRefRequest { attempt, read: Some(read.into()), only_if_unmoved }).await
            });
            answer.await.and_then(|_| Ok(()))
        })
    }
}

/// The outcome of a call that never commits. Such a call has had no effect however it failed, so its user must not be
/// told that a commit may have landed.
fn without_effect<T>(outcome: Outcome<T>) -> Outcome<T> {
    match outcome {
        Outcome::Unknown(error) if error.kind() == ErrorKind::OutcomeUnknown => {
            Outcome::Rejected(error.with_kind(ErrorKind::Unavailable))
        }
        Outcome::Unknown(error) => Outcome::Rejected(error),
        settled => settled,
    }
}

#[async_trait]
impl LakeApi for LakeClient {
    async fn head(&self, name: &str) -> Result<Ref> {
        self.get_ref(name, None).await
    }

    async fn entry(&self, commit: Hash, key: &Key) -> Result<Option<Entry>> {
        self.get_entry(commit, key).await
    }

    async fn commit_with(&self, read: &Ref, label: Label, changes: Vec<Change>) -> Outcome<Landed> {
        let changes = match changes.into_iter().map(encode_change).collect() {
            Ok(changes) => changes,
            Err(error) => return Outcome::Rejected(error),
        };
        let Label { message, idempotency_key, properties } = label;
        let request = &proto::CommitRequest {
            attempt: None,
            read: Some(read.into()),
            message,
            changes,
            idempotency_key,
            properties,
        };
        let answer = self.write(&read.name, |mut client, attempt| async move {
            client.commit(proto::CommitRequest { attempt, ..request.clone() }).await
        });
        answer.await.and_then(|proto::CommitResponse { hash, replayed }| Ok(Landed { hash: hash.parse()?, replayed }))
    }

    async fn take_turn(&self, name: &str, only_if_contended: bool) -> Option<Turn> {
        let call = self.ask(name, |mut client| async move {
            client.take_turn(proto::TakeTurnRequest { name: name.to_owned(), only_if_contended }).await
        });
        let mut call = call.await.ok()?;
        call.message().await.ok()?.map(|_| Box::new(call) as Turn)
    }

    async fn hold_appends(&self, branch: &str, key: &Key, time: Duration) -> Option<Turn> {
        let milliseconds = time.as_millis().try_into().unwrap_or(u32::MAX);
        let request = &proto::HoldAppendsRequest { branch: branch.to_owned(), name: Some(key.into()), milliseconds };
        let mut call =
            self.ask(branch, |mut client| async move { client.hold_appends(request.clone()).await }).await.ok()?;
        call.message().await.ok()?.map(|_| Box::new(call) as Turn)
    }

    async fn reserve_field_ids(&self, table: Uuid, above: i32, count: u32) -> Result<i32> {
        let request = &proto::ReserveFieldIdsRequest { table_uuid: table.to_string(), above, count };
        let answer =
            self.ask(&request.table_uuid, |mut client| async move { client.reserve_field_ids(request.clone()).await });
        Ok(answer.await?.first)
    }
}
