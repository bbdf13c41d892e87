//! The operations on one bucket.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::primitives::DateTime;
use aws_sdk_s3::types::{Delete, ObjectIdentifier};
use base64::Engine;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use md5::{Digest, Md5};
use tarn_error::{Error, ErrorKind, Result, root_cause};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::failure::{Answer, Failure};
use super::retry::{Retries, SILENCE, sending, with_retries, within};
use super::upload::PartedUpload;
use super::{Keys, S3Config};
use crate::files::{Depth, Files, IfPresent, Part, PendingWrite, Undeleted};
use crate::{Location, StoredFile};

const KEYS_PER_DELETE: usize = 1000;
/// A store may take this long over a page of a listing or a batch of deletes.
const SLOW_ANSWER: std::time::Duration = std::time::Duration::from_secs(30);

/// A client for one bucket. Clones share their connections.
#[derive(Clone, Debug)]
pub(crate) struct Bucket {
    pub(super) client: Client,
    pub(super) name: Arc<str>,
    /// How errors name the store.
    server: Arc<str>,
    keys: Keys,
    /// Where requests run, so that a caller that is busy with rows does not starve them.
    pub(super) network: Handle,
}

/// What has arrived of a read, which another attempt need not fetch again.
#[derive(Default)]
struct Download {
    bytes: Vec<u8>,
    /// Known from the first answer on.
    file: Option<FileVersion>,
}

struct FileVersion {
    etag: Option<String>,
    size: u64,
    /// The offsets that were asked for.
    wanted: Range<u64>,
}

pub(super) fn content_md5(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(Md5::digest(bytes))
}

impl Bucket {
    /// `config` must be [completed](S3Config::completed).
    pub(crate) fn new(name: &str, config: &S3Config, network: Handle) -> Result<Self> {
        let keys = Keys::new(config)?;
        let server = config.endpoint.as_ref().map_or("S3".to_owned(), |endpoint| format!("S3 at {endpoint}")).into();
        Ok(Self { client: config.client(keys.clone())?, name: name.into(), server, keys, network })
    }

    /// Starts an operation that is to `action` a file. Dropping the result cancels it.
    pub(super) fn run<T, F, Operation>(
        &self,
        action: &'static str,
        location: &Location,
        operation: Operation,
    ) -> impl Future<Output = Result<T>> + Send + use<T, F, Operation>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Failure>> + Send + 'static,
        Operation: FnOnce(Self, String) -> F,
    {
        let (keys, operation) = (self.keys.clone(), Box::pin(operation(self.clone(), location.key().to_owned())));
        // Asked for first, credentials that are missing are not taken for a store that is down.
        let task = AbortOnDropHandle::new(self.network.spawn(async move {
            keys.get().await.map_err(Failure::NotSent)?;
            operation.await
        }));
        let (location, server) = (location.clone(), self.server.clone());
        async move {
            let result = task.await.map_err(|error| match error.is_panic() {
                true => Error::bug(error),
                false => Error::new(ErrorKind::Unavailable, "the runtime for requests to S3 has shut down"),
            })?;
            result.map_err(|failure| failure.into_error(&server, action, &location))
        }
    }

    /// Reads part of a file, and after a break goes on where it was.
    async fn download(&self, key: &str, part: Part) -> Result<(Bytes, u64), Failure> {
        let (mut download, mut retries) = (Download::default(), Retries::new());
        loop {
            let before = download.bytes.len();
            match self.continue_download(key, &part, &mut download).await {
                Ok(size) => return Ok((download.bytes.into(), size)),
                // An empty file has no tail.
                Err(failure) if failure.has_status(416) && matches!(part, Part::Tail(_)) => {
                    return Ok(Default::default());
                }
                Err(_) if download.bytes.len() > before => retries = Retries::new(),
                Err(failure) => retries.after(failure).await?,
            }
        }
    }

    /// Returns the size of the whole file.
    async fn continue_download(&self, key: &str, part: &Part, download: &mut Download) -> Result<u64, Failure> {
        let span = |range: &Range<u64>, done: usize| format!("bytes={}-{}", range.start + done as u64, range.end - 1);
        let range = match (&download.file, part) {
            (Some(file), _) if download.bytes.len() as u64 == file.wanted.end - file.wanted.start => {
                return Ok(file.size);
            }
            (Some(file), _) => Some(span(&file.wanted, download.bytes.len())),
            (None, Part::Whole) => None,
            (None, Part::Range(range)) => Some(span(range, 0)),
            (None, Part::Tail(length)) => Some(format!("bytes=-{length}")),
        };
        let request = self.client.get_object().bucket(&*self.name).key(key).set_range(range);
        let etag = download.file.as_ref().and_then(|file| file.etag.clone());
        let mut answer = within(SILENCE, request.set_if_match(etag).send()).await?;

        // A store may answer with the whole file, whatever was asked for.
        let (mut offset, size) = match answer.content_range() {
            Some(range) => start_and_size(range),
            None => answer.content_length().map(|length| (0, length.unsigned_abs())),
        }
        .ok_or_else(|| Failure::NoAnswer("its answer does not say how long the file is".to_owned()))?;
        let wanted = match part {
            Part::Whole => 0..size,
            Part::Range(range) if range.end <= size => range.clone(),
            Part::Range(_) => return Err(Failure::Answer(Answer { status: 416, ..Answer::default() })),
            Part::Tail(length) => size.saturating_sub(*length)..size,
        };
        download.bytes.reserve_exact(((wanted.end - wanted.start) as usize).saturating_sub(download.bytes.len()));
        download.file = Some(FileVersion { etag: answer.e_tag.take(), size, wanted: wanted.clone() });
        let broken = |error| Failure::NoAnswer(root_cause(&error).to_string());
        while let Some(piece) = within(SILENCE, answer.body.try_next().map_err(broken)).await? {
            let next = wanted.start + download.bytes.len() as u64;
            let (from, until) = (next.checked_sub(offset), wanted.end.saturating_sub(offset).min(piece.len() as u64));
            download
                .bytes
                .extend_from_slice(from.and_then(|from| piece.get(from as usize..until as usize)).unwrap_or_default());
            offset += piece.len() as u64;
        }
        match download.bytes.len() as u64 == wanted.end - wanted.start {
            true => Ok(size),
            false => Err(Failure::NoAnswer("its answer ended early".to_owned())),
        }
    }

    /// The size of a file, and when it was written.
    pub(super) async fn head(&self, key: &str) -> Result<(u64, i64), Failure> {
        match with_retries(|| within(SILENCE, self.client.head_object().bucket(&*self.name).key(key).send())).await {
            Ok(found) => Ok((found.content_length.unwrap_or(0).unsigned_abs(), micros(found.last_modified))),
            // Only the answer to a GET has a body that names the cause.
            Err(failure @ Failure::Answer(Answer { status: 300..404, .. })) => {
                Err(self.download(key, Part::Tail(1)).await.err().unwrap_or(failure))
            }
            Err(failure) => Err(failure),
        }
    }

    async fn list_page(&self, key: &str, depth: Depth, token: Option<String>) -> Result<ListObjectsV2Output, Failure> {
        let request = self.client.list_objects_v2().bucket(&*self.name).set_continuation_token(token);
        let request = request.set_prefix((!key.is_empty()).then(|| format!("{key}/")));
        let request = request.set_delimiter((depth == Depth::Direct).then(|| "/".to_owned()));
        with_retries(|| within(SLOW_ANSWER, request.clone().send())).await
    }

    /// Returns each key that stays, with the reason.
    async fn delete_batch(&self, files: &[Location]) -> Result<Vec<(String, Failure)>, Failure> {
        let unbuilt = |error| Failure::NotSent(Error::bug(error));
        let keys = files.iter().map(|file| ObjectIdentifier::builder().key(file.key()).build());
        let delete = Delete::builder().set_objects(Some(keys.collect::<Result<_, _>>().map_err(unbuilt)?)).quiet(true);
        let request = self.client.delete_objects().bucket(&*self.name).delete(delete.build().map_err(unbuilt)?);
        let attempt = || {
            let with_md5 = request.clone().customize().mutate_request(|request| {
                let md5 = content_md5(request.body().bytes().unwrap_or_default());
                request.headers_mut().insert("content-md5", md5);
            });
            within(SLOW_ANSWER, with_md5.send())
        };
        let errors = with_retries(attempt).await?.errors.into_iter().flatten();
        let undeleted = errors.filter(|error| error.code() != Some("NoSuchKey")).map(|error| {
            let status = if error.code() == Some("AccessDenied") { 403 } else { 200 };
            let (code, message) = (error.code.unwrap_or_default(), error.message.unwrap_or_default());
            (
                error.key.unwrap_or_default(),
                Failure::Answer(Answer { status, code, message, has_body: true, region: None }),
            )
        });
        Ok(undeleted.collect())
    }
}

/// Reads a `Content-Range`, such as `bytes 100-199/5000`.
fn start_and_size(content_range: &str) -> Option<(u64, u64)> {
    let (range, size) = content_range.strip_prefix("bytes ")?.split_once('/')?;
    range.split_once('-')?.0.parse().ok().zip(size.parse().ok())
}

/// A file of unknown age counts as new, so that garbage collection keeps it.
fn micros(time: Option<DateTime>) -> i64 {
    time.and_then(|time| (time.as_nanos() / 1000).try_into().ok()).unwrap_or(i64::MAX)
}

#[async_trait]
impl Files for Bucket {
    async fn get(&self, location: &Location, part: Part) -> Result<(Bytes, u64)> {
        self.run("read", location, |bucket, key| async move { bucket.download(&key, part).await }).await
    }

    async fn get_ranges(&self, location: &Location, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let fetch = async |range: Range<u64>| match range.is_empty() {
            true => Ok(Bytes::new()),
            false => self.get(location, Part::Range(range)).await.map(|(bytes, _)| bytes),
        };
        object_store::coalesce_ranges(ranges, fetch, object_store::OBJECT_STORE_COALESCE_DEFAULT).await
    }

    async fn stat(&self, location: &Location) -> Result<StoredFile> {
        let (size, written_micros) =
            self.run("read", location, |bucket, key| async move { bucket.head(&key).await }).await?;
        Ok(StoredFile { location: location.clone(), size, written_micros })
    }

    fn list(&self, folder: &Location, depth: Depth) -> BoxStream<'static, Result<StoredFile>> {
        let (bucket, folder) = (self.clone(), folder.clone());
        // The state is `None` after the last page, and has no token before the first.
        let pages = futures::stream::try_unfold(Some(None), move |state| {
            let (bucket, folder) = (bucket.clone(), folder.clone());
            async move {
                let Some(token) = state else { return Ok(None) };
                let page = bucket
                    .run("list", &folder, |bucket, key| async move { bucket.list_page(&key, depth, token).await });
                let ListObjectsV2Output { contents, next_continuation_token, .. } = page.await?;
                let files = contents.into_iter().flatten().filter_map(move |file| {
                    let (size, written_micros) = (file.size.unwrap_or(0).unsigned_abs(), micros(file.last_modified));
                    Some(Ok(StoredFile { location: folder.with_key(&file.key?)?, size, written_micros }))
                });
                let next = next_continuation_token.filter(|token| !token.is_empty()).map(Some);
                Ok::<_, Error>(Some((futures::stream::iter(files), next)))
            }
        });
        pages.try_flatten().boxed()
    }

    async fn put(&self, location: &Location, bytes: Bytes, if_present: IfPresent) -> Result<()> {
        let put = |bucket: Self, key: String| async move {
            let request =
                || bucket.client.put_object().bucket(&*bucket.name).key(&key).content_length(bytes.len() as i64);
            let (md5, condition) = (content_md5(&bytes), if_present.condition());
            let send = |body| request().content_md5(&md5).set_if_none_match(condition.clone()).body(body).send();
            match with_retries(|| sending(bytes.clone(), send)).await {
                Err(failure) if failure.has_status(412) => Ok(false),
                result => result.map(|_| true),
            }
        };
        if_present.outcome(location, self.run("write", location, put).await?)
    }

    fn upload(self: Arc<Self>, location: &Location) -> Box<dyn PendingWrite> {
        Box::new(PartedUpload::new(Self::clone(&self), location.clone()))
    }

    async fn delete(&self, folder: &Location, files: Vec<Location>) -> Result<Vec<Undeleted>> {
        let mut undeleted = Vec::new();
        for batch in files.chunks(KEYS_PER_DELETE) {
            let own = batch.to_vec();
            let staying =
                self.run("delete a file in", folder, |bucket, _| async move { bucket.delete_batch(&own).await });
            for (key, failure) in staying.await? {
                let location = folder.with_key(&key).unwrap_or_else(|| folder.clone());
                undeleted.push(Undeleted { error: failure.into_error(&self.server, "delete", &location), location });
            }
        }
        Ok(undeleted)
    }
}
