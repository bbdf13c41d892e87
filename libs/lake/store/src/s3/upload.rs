//! Writes a file to S3 while its bytes are still being made. A large one goes in parts.
//!
//! The parts of an upload that is never completed are billed, and no listing of files shows them. So an upload that
//! fails or is dropped is aborted.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};
use bytes::{Bytes, BytesMut};
use futures::future::BoxFuture;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt, TryStreamExt};
use tarn_error::{Error, Result};

use super::Bucket;
use super::bucket::content_md5;
use super::failure::Failure;
use super::retry::{SILENCE, sending, with_retries, within};
use crate::Location;
use crate::files::{Files, IfPresent, PendingWrite};

/// Some stores require that all parts but the last have one size.
const PART_BYTES: usize = 8 << 20;
const CONCURRENT_PARTS: usize = 4;
/// A store may take this long to put the parts together.
const COMPLETION: Duration = Duration::from_secs(300);

pub(super) struct PartedUpload {
    bucket: Bucket,
    location: Location,
    /// Less than a part.
    waiting: BytesMut,
    /// The store's id for the upload, from the first part until the upload has ended.
    id: Option<String>,
    running: FuturesOrdered<BoxFuture<'static, Result<CompletedPart>>>,
    done: Vec<CompletedPart>,
}

impl PartedUpload {
    pub(super) fn new(bucket: Bucket, location: Location) -> Self {
        Self { bucket, location, waiting: BytesMut::new(), id: None, running: FuturesOrdered::new(), done: Vec::new() }
    }

    async fn append(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            self.waiting.extend_from_slice(&bytes.split_to(bytes.len().min(PART_BYTES - self.waiting.len())));
            if self.waiting.len() == PART_BYTES {
                self.send_part().await?;
            }
        }
        Ok(())
    }

    async fn send_part(&mut self) -> Result<()> {
        let id = match self.id.clone() {
            Some(id) => id,
            None => {
                let id = self.begin().await?;
                self.id.insert(id).clone()
            }
        };
        if self.running.len() >= CONCURRENT_PARTS {
            self.done.extend(self.running.next().await.transpose()?);
        }
        let (bytes, number) =
            (std::mem::take(&mut self.waiting).freeze(), (self.done.len() + self.running.len() + 1) as i32);
        let part = self.bucket.run("write", &self.location, move |bucket, key| async move {
            let request =
                || bucket.client.upload_part().bucket(&*bucket.name).key(&key).upload_id(&id).part_number(number);
            let md5 = content_md5(&bytes);
            let send = |body| request().content_length(bytes.len() as i64).content_md5(&md5).body(body).send();
            let answer = with_retries(|| sending(bytes.clone(), send)).await?;
            Ok(CompletedPart::builder().part_number(number).set_e_tag(answer.e_tag).build())
        });
        self.running.push_back(part.boxed());
        Ok(())
    }

    fn begin(&self) -> impl Future<Output = Result<String>> + use<> {
        self.bucket.run("write", &self.location, |bucket, key| async move {
            let request = bucket.client.create_multipart_upload().bucket(&*bucket.name).key(key);
            let id = with_retries(|| within(SILENCE, request.clone().send())).await?.upload_id;
            id.ok_or_else(|| Failure::NoAnswer("its answer has no id for the upload".to_owned()))
        })
    }

    async fn complete(&mut self, if_present: IfPresent) -> Result<()> {
        let Some(id) = self.id.clone() else {
            return self.bucket.put(&self.location, std::mem::take(&mut self.waiting).freeze(), if_present).await;
        };
        if !self.waiting.is_empty() {
            self.send_part().await?;
        }
        self.done.extend((&mut self.running).try_collect::<Vec<_>>().await?);
        let parts = CompletedMultipartUpload::builder().set_parts(Some(std::mem::take(&mut self.done))).build();
        let completion = self.bucket.run("write", &self.location, |bucket, key| async move {
            let request = bucket.client.complete_multipart_upload().bucket(&*bucket.name).key(&key);
            let request = request.upload_id(id).multipart_upload(parts).set_if_none_match(if_present.condition());
            match with_retries(|| within(COMPLETION, request.clone().send())).await {
                // An earlier attempt may have ended the upload, and only its answer been lost.
                Err(failure) if failure.has_status(404) => bucket.head(&key).await.map(|_| true).map_err(|_| failure),
                Err(failure) if failure.has_status(412) => Ok(false),
                result => result.map(|_| true),
            }
        });
        if_present.outcome(&self.location, completion.await?).map(|()| self.id = None)
    }

    /// Starts to abort the upload, if there is one. The abort goes on if the result is dropped.
    fn abort(&mut self) -> Option<tokio::task::JoinHandle<()>> {
        let (id, bucket) = (self.id.take()?, &self.bucket);
        self.running = FuturesOrdered::new();
        let request =
            bucket.client.abort_multipart_upload().bucket(&*bucket.name).key(self.location.key()).upload_id(id);
        // If this fails too, only a lifecycle rule of the bucket can remove the parts.
        Some(bucket.network.spawn(async move { drop(with_retries(|| within(SILENCE, request.clone().send())).await) }))
    }

    /// Waits a moment for the abort, since the process may be about to end.
    async fn fail(&mut self, error: Error) -> Result<()> {
        if let Some(abort) = self.abort() {
            drop(tokio::time::timeout(SILENCE, abort).await);
        }
        Err(error)
    }
}

#[async_trait]
impl PendingWrite for PartedUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        match self.append(bytes).await {
            Err(error) => self.fail(error).await,
            done => done,
        }
    }

    async fn finish(&mut self, if_present: IfPresent) -> Result<()> {
        match self.complete(if_present).await {
            Err(error) => self.fail(error).await,
            done => done,
        }
    }
}

impl Drop for PartedUpload {
    fn drop(&mut self) {
        self.abort();
    }
}
