//! The client of the catalog and the coordinator.

use tarn_history::{At, Behaviors, Entry, Hash, Key, Ref, RefKind};
use tarn_proto::catalog::v1 as catalog;
use tarn_proto::catalog::v1::catalog_service_client::CatalogServiceClient;
use tarn_proto::coordinator::v1 as coordinator;
use tarn_proto::coordinator::v1::coordinator_service_client::CoordinatorServiceClient;
use tarn_proto::lake::v1 as lake;
use tonic::transport::Channel;
use uuid::Uuid;

use crate::change::encode_behavior;
use crate::{Change, MAX_MESSAGE_BYTES, Result, retry};

/// Tarn does not know who its callers are.
const AUTHOR: &str = "anonymous";

/// Reads from the catalog and writes through the coordinator, with retries.
///
/// A write that fails with `Code::Unknown` may have landed. After any other error it has not.
#[derive(Clone)]
pub struct LakeClient {
    catalog: CatalogServiceClient<Channel>,
    coordinator: CoordinatorServiceClient<Channel>,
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
    /// Makes a client that uses these channels.
    pub fn new(catalog: Channel, coordinator: Channel) -> Self {
        Self {
            catalog: CatalogServiceClient::new(catalog).max_decoding_message_size(MAX_MESSAGE_BYTES),
            coordinator: CoordinatorServiceClient::new(coordinator),
        }
    }

    /// Reads a ref, with the hash that it has now or had at some point.
    pub async fn get_ref(&self, name: &str, at: Option<At>) -> Result<Ref> {
        let at = at.map(|at| match at {
            At::Hash(prefix) => catalog::get_ref_request::At::Hash(prefix),
            At::Time(micros) => catalog::get_ref_request::At::TimeMicros(micros),
        });
        let request = catalog::GetRefRequest { name: name.to_owned(), at };
        let found = retry::read("catalog", || async { self.catalog.clone().get_ref(request.clone()).await }).await?;
        Ok(found.r#ref.try_into()?)
    }

    /// Lists all refs by name.
    pub async fn list_refs(&self) -> Result<Vec<Ref>> {
        let (mut request, mut refs) = (catalog::ListRefsRequest::default(), Vec::new());
        loop {
            let page =
                retry::read("catalog", || async { self.catalog.clone().list_refs(request.clone()).await }).await?;
            for found in page.refs {
                refs.push(Some(found).try_into()?);
            }
            if page.next_page_token.is_empty() {
                return Ok(refs);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Looks up a name in a commit.
    pub async fn get_entry(&self, commit: Hash, key: &Key) -> Result<Option<Entry>> {
        let request = catalog::GetEntryRequest { commit: commit.to_string(), name: Some(key.into()) };
        let found = retry::read("catalog", || async { self.catalog.clone().get_entry(request.clone()).await }).await?;
        Ok(found.entry.map(Entry::try_from).transpose()?)
    }

    /// Lists all that lies directly in a namespace, or at the top level.
    pub async fn list_entries(&self, commit: Hash, parent: Option<&Key>) -> Result<Vec<Entry>> {
        let parent = parent.map(Into::into);
        let mut request = catalog::ListEntriesRequest { commit: commit.to_string(), parent, ..Default::default() };
        let mut entries = Vec::new();
        loop {
            let page =
                retry::read("catalog", || async { self.catalog.clone().list_entries(request.clone()).await }).await?;
            for entry in page.entries {
                entries.push(entry.try_into()?);
            }
            if page.next_page_token.is_empty() {
                return Ok(entries);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Lists a commit and its first parents, newest first, up to `limit`.
    pub async fn log(&self, commit: Hash, limit: usize) -> Result<Vec<lake::Commit>> {
        let mut request = catalog::GetLogRequest { commit: commit.to_string(), ..Default::default() };
        let mut commits = Vec::new();
        while commits.len() < limit {
            request.page_size = (limit - commits.len()).try_into().unwrap_or(u32::MAX);
            let page = retry::read("catalog", || async { self.catalog.clone().get_log(request.clone()).await }).await?;
            commits.extend(page.commits);
            if page.next_page_token.is_empty() {
                break;
            }
            request.page_token = page.next_page_token;
        }
        Ok(commits)
    }

    /// Commits changes to the branch that the writer read as `read`.
    pub async fn commit(&self, read: &Ref, message: String, changes: Vec<Change>) -> Result<Hash> {
        let changes = changes.into_iter().map(TryInto::try_into).collect::<Result<_>>()?;
        let request = &coordinator::CommitRequest { attempt: None, read: Some(read.into()), message, changes };
        let call = |attempt| async move {
            self.coordinator.clone().commit(coordinator::CommitRequest { attempt, ..request.clone() }).await
        };
        Ok(retry::write(AUTHOR, call).await?.hash.parse()?)
    }

    /// Merges, and returns the target's new head.
    pub async fn merge(&self, merge: MergeRequest) -> Result<Hash> {
        let named = |(key, behavior): (&Key, &_)| coordinator::NamedBehavior {
            name: Some(key.into()),
            behavior: encode_behavior(*behavior),
        };
        let request = &coordinator::MergeRequest {
            attempt: None,
            target: Some((&merge.target).into()),
            source: merge.source.to_string(),
            message: merge.message,
            behavior: encode_behavior(merge.behaviors.default),
            behaviors: merge.behaviors.by_name.iter().map(named).collect(),
            dry_run: merge.dry_run,
        };
        let call = |attempt| async move {
            self.coordinator.clone().merge(coordinator::MergeRequest { attempt, ..request.clone() }).await
        };
        Ok(retry::write(AUTHOR, call).await?.hash.parse()?)
    }

    /// Makes a branch or tag.
    pub async fn create_ref(&self, name: &str, kind: RefKind, hash: Hash) -> Result<Ref> {
        let call = |attempt| async move {
            let (name, kind, hash) = (name.to_owned(), lake::RefKind::from(kind).into(), hash.to_string());
            self.coordinator.clone().create_ref(coordinator::CreateRefRequest { attempt, name, kind, hash }).await
        };
        Ok(retry::write(AUTHOR, call).await?.r#ref.try_into()?)
    }

    /// Points a ref at another commit, whatever has been committed to it since it was read.
    pub async fn assign_ref(&self, read: &Ref, hash: Hash) -> Result<Ref> {
        let call = |attempt| async move {
            let (read, hash) = (Some(read.into()), hash.to_string());
            let request = coordinator::AssignRefRequest { attempt, read, hash, only_if_unmoved: false };
            self.coordinator.clone().assign_ref(request).await
        };
        Ok(retry::write(AUTHOR, call).await?.r#ref.try_into()?)
    }

    /// Removes a ref, whatever has been committed to it since it was read.
    pub async fn drop_ref(&self, read: &Ref) -> Result<()> {
        let call = |attempt| async move {
            let request = coordinator::DropRefRequest { attempt, read: Some(read.into()), only_if_unmoved: false };
            self.coordinator.clone().drop_ref(request).await
        };
        retry::write(AUTHOR, call).await.map(drop)
    }

    /// Takes `count` consecutive field ids above `above` that no branch of the table will use again.
    pub async fn reserve_field_ids(&self, table: Uuid, above: i32, count: u32) -> Result<i32> {
        let request = coordinator::ReserveFieldIdsRequest { table_uuid: table.to_string(), above, count };
        let call = || async { self.coordinator.clone().reserve_field_ids(request.clone()).await };
        Ok(retry::read("coordinator", call).await?.first)
    }
}
