//! The catalog's gRPC service.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use tarn_history::{At, Commit, Entry, Key, MAIN};

use tarn_proto::catalog::v1::catalog_service_server::CatalogService;
use tarn_proto::catalog::v1::*;
use tarn_proto::lake::v1 as lake;
use tarn_rpc::{Error, Result};
use tonic::{Code, Request, Response, Status};

use crate::Catalog;

const MAX_PAGE_SIZE: usize = 1000;
/// Each page compares the commits anew, so pages are large.
const DIFF_PAGE_SIZE: usize = 5000;
const BACKUP_PIECE_BYTES: usize = 1 << 20;

impl Catalog {
    async fn commit(&self, hash: &str) -> Result<Arc<Commit>> {
        Ok(self.history.named_commit(hash.parse()?).await?)
    }
}

fn page_size(asked: u32) -> usize {
    if asked == 0 { MAX_PAGE_SIZE } else { MAX_PAGE_SIZE.min(asked as usize) }
}

/// The token for what follows a page: its last name, unless the page is not full.
fn next_token<T>(page: &[T], size: usize, name: impl Fn(&T) -> &str) -> String {
    page.get(size - 1).map(name).unwrap_or_default().to_owned()
}

async fn respond<T>(answer: impl Future<Output = Result<T>>) -> Result<Response<T>, Status> {
    Ok(Response::new(answer.await?))
}

#[tonic::async_trait]
impl CatalogService for Catalog {
    type BackupStream = BoxStream<'static, Result<BackupResponse, Status>>;

    async fn backup(&self, _: Request<BackupRequest>) -> Result<Response<Self::BackupStream>, Status> {
        let file = self.history.lake().backup().await.map_err(Error::from)?;
        let pieces = file.chunks(BACKUP_PIECE_BYTES).map(|piece| Ok(BackupResponse { content: piece.to_vec() }));
        Ok(Response::new(futures::stream::iter(Vec::from_iter(pieces)).boxed()))
    }

    async fn get_lake(&self, _: Request<GetLakeRequest>) -> Result<Response<GetLakeResponse>, Status> {
        respond(async {
            let main = self.history.commit(self.history.refs().get(MAIN).await?.hash).await?;
            Ok(GetLakeResponse {
                warehouse: self.places.warehouse.to_string(),
                allowed_locations: self.places.allowed.iter().map(ToString::to_string).collect(),
                s3_endpoint: self.s3.endpoint.clone(),
                s3_region: self.s3.region.clone(),
                s3_path_style: self.s3.path_style,
                first_commit: self.history.at_depth(main, 0).await?.hash.to_string(),
            })
        })
        .await
    }

    async fn find_key(&self, request: Request<FindKeyRequest>) -> Result<Response<FindKeyResponse>, Status> {
        let FindKeyRequest { commit, idempotency_key } = request.into_inner();
        respond(async {
            let found = self.history.find_key(&self.commit(&commit).await?, &idempotency_key).await?;
            Ok(FindKeyResponse { hash: found.map(|hash| hash.to_string()) })
        })
        .await
    }

    async fn get_ref(&self, request: Request<GetRefRequest>) -> Result<Response<GetRefResponse>, Status> {
        let GetRefRequest { name, at } = request.into_inner();
        respond(async {
            let refs = self.history.refs();
            let mut found = if at.is_some() { refs.get_or_last(&name).await? } else { refs.get(&name).await? };
            if let Some(at) = at {
                let at = match at {
                    get_ref_request::At::Hash(prefix) => At::Hash(prefix),
                    get_ref_request::At::TimeMicros(micros) => At::Time(micros),
                };
                found.hash = self.history.resolve(&found, &at).await?;
            }
            Ok(GetRefResponse { r#ref: Some((&found).into()) })
        })
        .await
    }

    async fn list_refs(&self, request: Request<ListRefsRequest>) -> Result<Response<ListRefsResponse>, Status> {
        let request = request.into_inner();
        respond(async {
            let size = page_size(request.page_size);
            let refs = self.history.refs().list(&request.page_token, size).await?;
            let next_page_token = next_token(&refs, size, |found| &found.name);
            Ok(ListRefsResponse { refs: refs.iter().map(Into::into).collect(), next_page_token })
        })
        .await
    }

    async fn get_entry(&self, request: Request<GetEntryRequest>) -> Result<Response<GetEntryResponse>, Status> {
        let GetEntryRequest { commit, name } = request.into_inner();
        respond(async {
            let entry = self.history.get(self.commit(&commit).await?.as_ref(), &name.try_into()?).await?;
            Ok(GetEntryResponse { entry: entry.as_ref().map(Into::into) })
        })
        .await
    }

    async fn list_entries(
        &self,
        request: Request<ListEntriesRequest>,
    ) -> Result<Response<ListEntriesResponse>, Status> {
        let ListEntriesRequest { commit, parent, page_token, page_size: asked } = request.into_inner();
        respond(async {
            let parent = parent.map(|parent| Key::new(parent.parts)).transpose()?;
            let outer = parent.iter().flat_map(Key::parts);
            let after = (!page_token.is_empty()).then(|| Key::new(outer.chain([&page_token]))).transpose()?;
            let (commit, size) = (self.commit(&commit).await?, page_size(asked));
            let entries = self.history.children(&commit, parent.as_ref(), after.as_ref(), size).await?;
            let next_page_token = next_token(&entries, size, |entry| entry.key.name());
            Ok(ListEntriesResponse { entries: entries.iter().map(Into::into).collect(), next_page_token })
        })
        .await
    }

    async fn list_former_refs(
        &self,
        request: Request<ListFormerRefsRequest>,
    ) -> Result<Response<ListFormerRefsResponse>, Status> {
        respond(async {
            let (page, next) = self.history.refs().former(&request.into_inner().page_token).await?;
            let refs =
                page.iter().map(|(former, until)| FormerRef { r#ref: Some(former.into()), until_micros: *until });
            Ok(ListFormerRefsResponse { refs: refs.collect(), next_page_token: next.unwrap_or_default() })
        })
        .await
    }

    async fn find_commit(&self, request: Request<FindCommitRequest>) -> Result<Response<FindCommitResponse>, Status> {
        let prefix = request.into_inner().prefix;
        respond(async { Ok(FindCommitResponse { hash: self.history.find_commit(&prefix).await?.to_string() }) }).await
    }

    async fn get_diff(&self, request: Request<GetDiffRequest>) -> Result<Response<GetDiffResponse>, Status> {
        let GetDiffRequest { from, to, page_token } = request.into_inner();
        respond(async {
            let start = if page_token.is_empty() { Ok(0) } else { page_token.parse() };
            let start = start.map_err(|_| Error::new(Code::InvalidArgument, "the page token is not valid"))?;
            let (from, to) = (self.commit(&from).await?, self.commit(&to).await?);
            let mut pairs: Vec<_> = self.history.compare(&from, &to).await?.into_values().collect();
            pairs.retain(|[from, to]| !Entry::same(from.as_ref(), to.as_ref()));
            pairs.sort_by_cached_key(|[from, to]| {
                (to.as_ref().or(from.as_ref()).map(|entry| entry.key.clone()), to.is_some())
            });
            let page = pairs.iter().skip(start).take(DIFF_PAGE_SIZE);
            let differences = page
                .map(|[from, to]| Difference { from: from.as_ref().map(Into::into), to: to.as_ref().map(Into::into) });
            let next = Some(start.saturating_add(DIFF_PAGE_SIZE)).filter(|next| *next < pairs.len());
            Ok(GetDiffResponse {
                differences: differences.collect(),
                next_page_token: next.map(|next| next.to_string()).unwrap_or_default(),
            })
        })
        .await
    }

    async fn get_log(&self, request: Request<GetLogRequest>) -> Result<Response<GetLogResponse>, Status> {
        let GetLogRequest { commit, page_token, page_size: asked } = request.into_inner();
        respond(async {
            let newest = self.commit(if page_token.is_empty() { &commit } else { &page_token }).await?;
            let log = self.history.log(newest, page_size(asked)).await?;
            let next = log.last().and_then(|oldest| oldest.parents.first());
            let commits = log.iter().map(|commit| lake::Commit {
                hash: commit.hash.to_string(),
                parents: commit.parents.iter().map(ToString::to_string).collect(),
                author: commit.author.clone(),
                time_micros: commit.time_micros,
                message: commit.message.clone(),
                properties: commit.properties.clone(),
            });
            Ok(GetLogResponse {
                commits: commits.collect(),
                next_page_token: next.map(ToString::to_string).unwrap_or_default(),
            })
        })
        .await
    }
}
