//! One process's way to the two stores. Calls take time, and fail before or after they have their effect.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult,
};
use tarn_store::{Error, ErrorKind, MemoryRefStore, Order, RefStore, Swap, Versioned};
use tokio::time::{Instant, sleep, sleep_until};

use crate::world::Simulated;

const READ_ODDS: usize = 400;
const WRITE_ODDS: usize = 150;
const SWAP_ODDS: usize = 12;

pub(crate) struct Link {
    pub(crate) world: Arc<Simulated>,
    pub(crate) refs: Arc<MemoryRefStore>,
    pub(crate) files: Arc<InMemory>,
    pub(crate) frozen_until: Mutex<Instant>,
}

impl Link {
    /// The process stands still at its next step, wherever that is.
    pub(crate) fn freeze(&self, time: Duration) {
        *self.frozen_until.lock().unwrap() = Instant::now() + time;
    }

    async fn travel(&self) {
        sleep(self.world.millis(1..6)).await;
        let until = *self.frozen_until.lock().unwrap();
        sleep_until(until).await;
    }

    /// `None` if a fault strikes.
    async fn call<T>(&self, odds: usize, call: impl Future<Output = T>) -> Option<T> {
        self.travel().await;
        if self.world.strikes("fault before", odds) {
            return None;
        }
        let answer = call.await;
        self.travel().await;
        (!self.world.strikes("fault after", odds)).then_some(answer)
    }
}

fn no_answer<T>() -> tarn_store::Result<T> {
    Err(Error::new(ErrorKind::Unavailable, "no answer"))
}

fn no_response<T>() -> object_store::Result<T> {
    Err(object_store::Error::Generic { store: "simulated", source: "no response".into() })
}

#[async_trait::async_trait]
impl RefStore for Link {
    async fn get(&self, key: &str) -> tarn_store::Result<Option<Versioned>> {
        self.call(READ_ODDS, self.refs.get(key)).await.unwrap_or_else(no_answer)
    }

    async fn list(&self, keys: Range<String>, order: Order, limit: usize) -> tarn_store::Result<Vec<Versioned>> {
        self.call(READ_ODDS, self.refs.list(keys, order, limit)).await.unwrap_or_else(no_answer)
    }

    async fn swap(&self, swap: Swap) -> tarn_store::Result<bool> {
        if self.world.strikes("late swap", SWAP_ODDS) {
            let (refs, delay) = (self.refs.clone(), self.world.millis(1..400));
            tokio::spawn(async move {
                sleep(delay).await;
                refs.swap(swap).await
            });
            return no_answer();
        }
        let landed = self.call(SWAP_ODDS, self.refs.swap(swap)).await.unwrap_or_else(no_answer)?;
        if !landed {
            self.world.count("lost swap");
        }
        Ok(landed)
    }
}

#[async_trait::async_trait]
impl ObjectStore for Link {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> object_store::Result<PutResult> {
        self.call(WRITE_ODDS, self.files.put_opts(path, payload, options)).await.unwrap_or_else(no_response)
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        self.call(READ_ODDS, self.files.get_opts(path, options)).await.unwrap_or_else(no_response)
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        self.files.put_multipart_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, object_store::Result<Path>>,
    ) -> BoxStream<'static, object_store::Result<Path>> {
        self.files.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        self.files.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> object_store::Result<ListResult> {
        self.files.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> object_store::Result<()> {
        self.files.copy_opts(from, to, options).await
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a simulated link")
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
