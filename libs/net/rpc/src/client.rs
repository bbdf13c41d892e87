//! The client of the catalog and the coordinator, and its calls to the coordinator.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use tarn_history::{Behaviors, Hash, Key, MergeStep, Ref, RefKind};
use tarn_proto::coordinator::v1 as proto;
use tarn_proto::lake::v1 as lake;
use tarn_store::{RealWorld, World};
use uuid::Uuid;

use crate::change::encode_behavior;
use crate::{Change, Credential, Replicas, Result, Source, Stamp};

/// The author of commits in a lake that has no users.
const ANONYMOUS: &str = "anonymous";

/// Reads from the catalog and writes through the coordinator, with retries.
///
/// A write that fails with `Code::Unknown` may have landed. After any other error it has not.
#[derive(Clone)]
pub struct LakeClient {
    pub(crate) catalogs: Replicas,
    pub(crate) catalog_turn: Arc<AtomicUsize>,
    pub(crate) coordinators: Replicas,
    pub(crate) world: Arc<dyn World>,
    pub(crate) author: Arc<str>,
    pub(crate) stamp: Stamp,
}

/// A turn at something contended. Dropping it gives it to the next.
pub struct Turn {
    _call: tonic::Streaming<proto::TakeTurnResponse>,
}

/// What a commit is known by.
#[derive(Clone, Debug, Default)]
pub struct Label {
    /// What it does, in words.
    pub message: String,
    /// Nothing is committed if the branch holds a commit that was made with this key.
    pub idempotency_key: Option<String>,
    /// Free-form properties.
    pub properties: BTreeMap<String, String>,
}

/// A commit that a branch holds.
#[derive(Clone, Copy, Debug)]
pub struct Landed {
    /// Its hash.
    pub hash: Hash,
    /// Whether it was there before, with the same idempotency key.
    pub replayed: bool,
}

/// A merge to make.
#[derive(Clone, Debug)]
pub struct MergeRequest {
    /// The commit to merge.
    pub source: Hash,
    /// The branch that takes it.
    pub target: Ref,
    /// The merge commit's message.
    pub message: String,
    /// What to do with each name.
    pub behaviors: Behaviors,
    /// Whether only to look for conflicts.
    pub dry_run: bool,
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
            stamp: Stamp::default(),
        }
    }

    /// The same client, with its request ids from `world`.
    #[must_use]
    pub fn in_world(self, world: Arc<dyn World>) -> Self {
        Self { world, ..self }
    }

    /// The same client, whose calls show `credential`.
    #[must_use]
    pub fn showing(&self, credential: Option<Credential>) -> Self {
        Self { stamp: Stamp(credential), ..self.clone() }
    }

    /// The same client, for commits that Tarn makes by itself.
    #[must_use]
    pub fn for_maintenance(self) -> Self {
        self.by("tarn")
    }

    /// The same client, for commits by `author`. A caller who has logged in is the author whatever this says.
    #[must_use]
    pub fn by(self, author: &str) -> Self {
        Self { author: author.into(), ..self }
    }

    /// Commits changes to the branch that the writer read as `read`.
    pub async fn commit(&self, read: &Ref, message: String, changes: Vec<Change>) -> Result<Hash> {
        Ok(self.commit_with(read, Label { message, ..Label::default() }, changes).await?.hash)
    }

    /// The same, with more than a message.
    pub async fn commit_with(&self, read: &Ref, label: Label, changes: Vec<Change>) -> Result<Landed> {
        let changes = changes.into_iter().map(TryInto::try_into).collect::<Result<_>>()?;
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
        let proto::CommitResponse { hash, replayed } = answer.await?;
        Ok(Landed { hash: hash.parse()?, replayed })
    }

    /// Merges, and returns the target's new head. A dry run also says what would happen.
    pub async fn merge(&self, merge: MergeRequest) -> Result<(Hash, Vec<MergeStep>)> {
        let named = |(key, behavior): (&Key, &_)| proto::NamedBehavior {
            name: Some(key.into()),
            behavior: encode_behavior(*behavior),
        };
        let request = &proto::MergeRequest {
            attempt: None,
            target: Some((&merge.target).into()),
            source: merge.source.to_string(),
            message: merge.message,
            behavior: encode_behavior(merge.behaviors.default),
            behaviors: merge.behaviors.by_name.iter().map(named).collect(),
            dry_run: merge.dry_run,
        };
        let answer = self.write(&merge.target.name, |mut client, attempt| async move {
            client.merge(proto::MergeRequest { attempt, ..request.clone() }).await
        });
        let proto::MergeResponse { hash, steps } = answer.await?;
        let step = |step: proto::MergeStep| {
            Ok(MergeStep {
                action: step.action(),
                rows: (step.rows_added, step.rows_deleted),
                key: step.name.try_into()?,
            })
        };
        Ok((hash.parse()?, steps.into_iter().map(step).collect::<Result<_>>()?))
    }

    /// Brings changes to a branch, and returns its new head. For a transaction, `target` is as it was at the start.
    pub async fn apply(&self, target: &Ref, source: &Source) -> Result<Hash> {
        Ok(self.apply_once(target, source, None).await?.hash)
    }

    /// The same, unless the branch holds a commit that was made with the key.
    pub async fn apply_once(&self, target: &Ref, source: &Source, idempotency_key: Option<String>) -> Result<Landed> {
        let request = &proto::ApplyRequest {
            attempt: None,
            target: Some(target.into()),
            source: Some(source.into()),
            idempotency_key,
        };
        let answer = self.write(&target.name, |mut client, attempt| async move {
            client.apply(proto::ApplyRequest { attempt, ..request.clone() }).await
        });
        let proto::ApplyResponse { hash, replayed } = answer.await?;
        Ok(Landed { hash: hash.parse()?, replayed })
    }

    /// Makes the hidden branch of a transaction.
    pub async fn begin(&self, branch: &Ref, lifetime: Duration) -> Result<Ref> {
        let lifetime_seconds = lifetime.as_secs().try_into().unwrap_or(u32::MAX);
        let answer = self.ask(&branch.name, |mut client| async move {
            let (hash, branch) = (branch.hash.to_string(), branch.name.clone());
            client.begin_transaction(proto::BeginTransactionRequest { hash, lifetime_seconds, branch }).await
        });
        Ok(answer.await?.r#ref.try_into()?)
    }

    /// Removes the hidden branch of a transaction, if it is still there.
    pub async fn abandon(&self, name: &str) -> Result<()> {
        let answer = self.ask(name, |mut client| async move {
            client.abandon_transaction(proto::AbandonTransactionRequest { name: name.to_owned() }).await
        });
        answer.await.map(drop)
    }

    /// Makes a branch or tag.
    pub async fn create_ref(&self, name: &str, kind: RefKind, hash: Hash) -> Result<Ref> {
        let answer = self.write(name, |mut client, attempt| async move {
            let (name, kind, hash) = (name.to_owned(), lake::RefKind::from(kind).into(), hash.to_string());
            client.create_ref(proto::CreateRefRequest { attempt, name, kind, hash }).await
        });
        Ok(answer.await?.r#ref.try_into()?)
    }

    /// Points a ref at another commit, whatever has been committed to it since it was read.
    pub async fn assign_ref(&self, read: &Ref, hash: Hash) -> Result<Ref> {
        self.assign_ref_if(read, hash, false).await
    }

    /// The same, or with `only_if_unmoved` a conflict if it has moved.
    pub async fn assign_ref_if(&self, read: &Ref, hash: Hash, only_if_unmoved: bool) -> Result<Ref> {
        let answer = self.write(&read.name, |mut client, attempt| async move {
            let (read, hash) = (Some(read.into()), hash.to_string());
            client.assign_ref(proto::AssignRefRequest { attempt, read, hash, only_if_unmoved }).await
        });
        Ok(answer.await?.r#ref.try_into()?)
    }

    /// Removes a ref, whatever has been committed to it since it was read.
    pub async fn drop_ref(&self, read: &Ref) -> Result<()> {
        self.drop_ref_if(read, false).await
    }

    /// The same, or with `only_if_unmoved` a conflict if it has moved.
    pub async fn drop_ref_if(&self, read: &Ref, only_if_unmoved: bool) -> Result<()> {
        let answer = self.write(&read.name, |mut client, attempt| async move {
            client.drop_ref(proto::DropRefRequest { attempt, read: Some(read.into()), only_if_unmoved }).await
        });
        answer.await.map(drop)
    }

    /// Waits for a turn at `name`. `None` if none was needed or to be had, which is no reason to stop.
    pub async fn take_turn(&self, name: &str, only_if_contended: bool) -> Option<Turn> {
        let call = self.ask(name, |mut client| async move {
            client.take_turn(proto::TakeTurnRequest { name: name.to_owned(), only_if_contended }).await
        });
        let mut call = call.await.ok()?;
        call.message().await.ok()?.map(|_| Turn { _call: call })
    }

    /// Takes `count` consecutive field ids above `above` that no branch of the table will use again.
    pub async fn reserve_field_ids(&self, table: Uuid, above: i32, count: u32) -> Result<i32> {
        let request = &proto::ReserveFieldIdsRequest { table_uuid: table.to_string(), above, count };
        let answer =
            self.ask(&request.table_uuid, |mut client| async move { client.reserve_field_ids(request.clone()).await });
        Ok(answer.await?.first)
    }
}
