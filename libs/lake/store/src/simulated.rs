//! An `object_store` in the place of a bucket, for simulations.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use tarn_error::{Error, ErrorKind, Result};

use crate::error::missing_file;
use crate::files::{BufferedUpload, Depth, Files, IfPresent, Part, PendingWrite, Undeleted};
use crate::{Location, StoredFile};

#[derive(Debug)]
pub(crate) struct Simulated(pub(crate) Arc<dyn ObjectStore>);

fn path(location: &Location) -> Result<Path> {
    Path::parse(location.key()).map_err(Error::bug)
}

fn failed(action: &'static str, location: &Location) -> impl Fn(object_store::Error) -> Error + use<> {
    let location = location.clone();
    move |error| match error {
        object_store::Error::NotFound { .. } => missing_file(action, &location),
        _ => Error::new(ErrorKind::Unavailable, format!("cannot {action} {location}: {error}")),
    }
}

fn describe(location: Location, file: &ObjectMeta) -> StoredFile {
    StoredFile { location, size: file.size, written_micros: file.last_modified.timestamp_micros() }
}

#[async_trait]
impl Files for Simulated {
    async fn get(&self, location: &Location, part: Part) -> Result<(Bytes, u64)> {
        let range = match part {
            Part::Whole => None,
            Part::Range(range) => Some(GetRange::Bounded(range)),
            Part::Tail(length) => Some(GetRange::Suffix(length)),
        };
        let found = self.0.get_opts(&path(location)?, GetOptions { range, ..GetOptions::default() }).await;
        let found = found.map_err(failed("read", location))?;
        let size = found.meta.size;
        Ok((found.bytes().await.map_err(failed("read", location))?, size))
    }

    async fn get_ranges(&self, location: &Location, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.0.get_ranges(&path(location)?, ranges).await.map_err(failed("read", location))
    }

    async fn stat(&self, location: &Location) -> Result<StoredFile> {
        Ok(describe(location.clone(), &self.0.head(&path(location)?).await.map_err(failed("read", location))?))
    }

    fn list(&self, folder: &Location, depth: Depth) -> BoxStream<'static, Result<StoredFile>> {
        let (files, folder) = (self.0.list(path(folder).ok().as_ref()).map_err(failed("list", folder)), folder.clone());
        let is_wanted = move |file: ObjectMeta| {
            let location = folder.with_key(file.location.as_ref())?;
            (depth == Depth::Any || location.below(&folder)?.len() == 1).then(|| describe(location, &file))
        };
        files.try_filter_map(move |file| std::future::ready(Ok(is_wanted(file)))).boxed()
    }

    async fn put(&self, location: &Location, bytes: Bytes, if_present: IfPresent) -> Result<()> {
        let mode = if if_present == IfPresent::Keep { PutMode::Create } else { PutMode::Overwrite };
        match self.0.put_opts(&path(location)?, bytes.into(), mode.into()).await {
            Ok(_) | Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
            Err(error) => Err(failed("write", location)(error)),
        }
    }

    fn upload(self: Arc<Self>, location: &Location) -> Box<dyn PendingWrite> {
        let location = location.clone();
        let store = move |bytes| {
            let (files, location) = (self.clone(), location.clone());
            async move { files.put(&location, bytes, IfPresent::Replace).await }
        };
        Box::new(BufferedUpload { bytes: Vec::new(), store })
    }

    async fn delete(&self, folder: &Location, files: Vec<Location>) -> Result<Vec<Undeleted>> {
        let paths = files.iter().map(path).collect::<Result<Vec<_>>>()?;
        let outcomes = self.0.delete_stream(futures::stream::iter(paths).map(Ok).boxed());
        outcomes.try_collect::<Vec<_>>().await.map(|_| Vec::new()).map_err(failed("delete a file in", folder))
    }
}
