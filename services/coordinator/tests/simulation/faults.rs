//! One process's way to the two stores. Calls take time, and fail before or after they have their effect.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult,
};
use tarn_error::{Error, ErrorKind};
use tarn_store::{Order, RefStore, Swap, Versioned};
use tokio::time::{Instant, sleep, sleep_until};

use crate::stores::Stores;
use crate::world::Simulated;

const READ_ODDS: usize = 400;
const WRITE_ODDS: usize = 150;
const SWAP_ODDS: usize = 12;

#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) world: Arc<Simulated>,
    pub(crate) stores: Arc<Stores>,
    pub(crate) frozen_until: Arc<Mutex<Instant>>,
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

fn no_answer<T>() -> tarn_error::Result<T> {
    Err(Error::new(ErrorKind::Unavailable, "no answer"))
}

fn no_response<T>() -> object_store::Result<T> {
    Err(object_store::Error::Generic { store: "simulated", source: "no response".into() })
}

#[async_trait::async_trait]
impl RefStore for Link {
    async fn get(&self, key: &str) -> tarn_error::Result<Option<Versioned>> {
        self.call(READ_ODDS, self.stores.refs.get(key)).await.unwrap_or_else(no_answer)
    }

    async fn list(&self, keys: Range<String>, order: Order, limit: usize) -> tarn_error::Result<Vec<Versioned>> {
        self.call(READ_ODDS, self.stores.refs.list(keys, order, limit)).await.unwrap_or_else(no_answer)
    }

    async fn swap(&self, swap: Swap) -> tarn_error::Result<bool> {
        if self.world.strikes("late swap", SWAP_ODDS) {
            let (stores, delay) = (self.stores.clone(), self.world.millis(1..400));
            tokio::spawn(async move {
                sleep(delay).await;
                stores.swap(swap).await
            });
            return no_answer();
        }
        let landed = self.call(SWAP_ODDS, self.stores.swap(swap)).await.unwrap_or_else(no_answer)?;
        if !landed {
            self.world.count("lost swap");
        }
        Ok(landed)
    }
}

#[async_trait::async_trait]
impl ObjectStore for Link {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> object_store::Result<PutResult> {
        self.call(WRITE_ODDS, self.stores.put(path, payload, options)).await.unwrap_or_else(no_response)
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        let found =
            self.call(READ_ODDS, self.stores.files.get_opts(path, options)).await.unwrap_or_else(no_response)?;
        Ok(GetResult { meta: self.stores.dated(found.meta.clone()), ..found })
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        self.stores.files.put_multipart_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, object_store::Result<Path>>,
    ) -> BoxStream<'static, object_store::Result<Path>> {
        let link = self.clone();
        let delete = move |path: Path| {
            let link = link.clone();
            async move { link.call(WRITE_ODDS, link.stores.delete(&path)).await.unwrap_or_else(no_response).map(|()| path) }
        };
        paths.map_ok(delete).try_buffered(16).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        let (link, prefix) = (self.clone(), prefix.cloned());
        let listed = async move {
            let list = async {
                link.stores.files.list(prefix.as_ref()).map_ok(|file| link.stores.dated(file)).collect::<Vec<_>>().await
            };
            link.call(READ_ODDS, list).await.unwrap_or_else(|| vec![no_response()])
        };
        futures::stream::once(listed).flat_map(futures::stream::iter).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> object_store::Result<ListResult> {
        self.stores.files.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> object_store::Result<()> {
        self.stores.files.copy_opts(from, to, options).await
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
