//! What [`Storage`](crate::Storage) needs of each place where files can lie: local disk, a bucket or a simulation.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use tarn_error::{Error, ErrorKind, Result};

use crate::Location;

/// A file that is in the store.
#[derive(Clone, Debug)]
pub struct StoredFile {
    /// The file's location.
    pub location: Location,
    /// The file's length in bytes.
    pub size: u64,
    /// When the file was written, in microseconds since 1970 by the store's clock. S3 may round it down to a second.
    pub written_micros: i64,
}

/// A file that could not be deleted.
#[derive(Debug)]
pub struct Undeleted {
    /// The file's location.
    pub location: Location,
    /// Why the file stays.
    pub error: Error,
}

/// What to read of a file.
pub(crate) enum Part {
    Whole,
    /// A range that lies within the file, and is not empty.
    Range(Range<u64>),
    /// Up to so many bytes from the end.
    Tail(u64),
}

/// Which of a folder's files a listing has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    Direct,
    Any,
}

/// What a write does if the file exists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfPresent {
    Replace,
    /// The write succeeds, and changes nothing.
    Keep,
    /// The write fails with `AlreadyExists`.
    Refuse,
}

impl IfPresent {
    /// The outcome of a write that has stored its file, or has found another there.
    pub(crate) fn outcome(self, location: &Location, is_stored: bool) -> Result<()> {
        match self {
            Self::Refuse if !is_stored => {
                Err(Error::new(ErrorKind::AlreadyExists, format!("the file {location} already exists")))
            }
            _ => Ok(()),
        }
    }

    /// The value of S3's header `If-None-Match`.
    pub(crate) fn condition(self) -> Option<String> {
        (self != Self::Replace).then(|| "*".to_owned())
    }
}

#[async_trait]
pub(crate) trait Files: std::fmt::Debug + Send + Sync {
    /// Reads a part of a file, and also returns the size of the whole file.
    async fn get(&self, location: &Location, part: Part) -> Result<(Bytes, u64)>;

    async fn get_ranges(&self, location: &Location, ranges: &[Range<u64>]) -> Result<Vec<Bytes>>;

    async fn stat(&self, location: &Location) -> Result<StoredFile>;

    /// Lists files in no order. Leaves out what only marks a folder, and names that no [`Location`] can have.
    fn list(&self, folder: &Location, depth: Depth) -> BoxStream<'static, Result<StoredFile>>;

    async fn put(&self, location: &Location, bytes: Bytes, if_present: IfPresent) -> Result<()>;

    fn upload(self: Arc<Self>, location: &Location) -> Box<dyn PendingWrite>;

    /// Deletes files that lie in `folder`, and goes on past those that it cannot. A missing file counts as deleted.
    async fn delete(&self, folder: &Location, files: Vec<Location>) -> Result<Vec<Undeleted>>;
}

/// A file that is being written. The file exists only once it is finished.
#[async_trait]
pub(crate) trait PendingWrite: Send {
    async fn write(&mut self, bytes: Bytes) -> Result<()>;

    async fn finish(&mut self, if_present: IfPresent) -> Result<()>;
}

/// Gathers a file in memory, and hands it to `store` at the end.
pub(crate) struct BufferedUpload<Store> {
    pub(crate) bytes: Vec<u8>,
    pub(crate) store: Store,
}

#[async_trait]
impl<Store: FnMut(Bytes) -> F + Send, F: Future<Output = Result<()>> + Send> PendingWrite for BufferedUpload<Store> {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.bytes.extend_from_slice(&bytes);
        Ok(())
    }

    async fn finish(&mut self, if_present: IfPresent) -> Result<()> {
        if if_present != IfPresent::Replace {
            return Err(Error::internal("a staged or simulated upload can only replace a file"));
        }
        (self.store)(std::mem::take(&mut self.bytes).into()).await
    }
}
