//! Reads and writes files by [`Location`]. A write that has returned is durable.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStore;
use tarn_error::{Detail, Error, ErrorKind, Result};
use tokio::runtime::Handle;

use crate::error::from_io;
use crate::files::{BufferedUpload, Depth, Files, IfPresent, Part, PendingWrite};
use crate::local::LocalFiles;
use crate::s3::Bucket;
use crate::simulated::Simulated;
use crate::stage::{Stage, slice};
use crate::{Location, RealWorld, S3Config, StoredFile, Undeleted, World};

/// A full batch of appends has about this many files, and should wait for the store only once.
const CONCURRENT_WRITES: usize = 64;

/// Local disk and S3. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Storage {
    clients: Arc<Clients>,
    world: Arc<dyn World>,
    stage: Option<Arc<Stage>>,
}

impl Default for Storage {
    fn default() -> Self {
        Self::new(S3Config::default())
    }
}

#[derive(Debug, Default)]
struct Clients {
    s3: S3Config,
    /// Where connections to S3 live, so that a busy caller does not starve them.
    network: Option<Handle>,
    by_bucket: Mutex<HashMap<String, Arc<dyn Files>>>,
    local: Arc<LocalFiles>,
}

impl Storage {
    /// Makes a storage that reaches S3 as `s3` says. Its connections run on the current runtime.
    pub fn new(s3: S3Config) -> Self {
        let clients = Clients { s3, network: Handle::try_current().ok(), ..Clients::default() };
        Self { clients: Arc::new(clients), world: Arc::new(RealWorld), stage: None }
    }

    /// Makes a storage in which `store` stands for a bucket.
    pub fn simulated(bucket: &str, store: Arc<dyn ObjectStore>, world: Arc<dyn World>) -> Self {
        let by_bucket = Mutex::new([(bucket.to_owned(), Arc::new(Simulated(store)) as Arc<dyn Files>)].into());
        Self { clients: Arc::new(Clients { by_bucket, ..Clients::default() }), world, stage: None }
    }

    /// The clock, and the source of names for new files.
    pub fn world(&self) -> &Arc<dyn World> {
        &self.world
    }

    /// Makes an empty folder, on local disk. S3 has none.
    pub async fn make_folder(&self, folder: &Location) -> Result<()> {
        let Some(path) = folder.local_path() else { return Ok(()) };
        tokio::fs::create_dir_all(path).await.map_err(|error| from_io(format_args!("create {folder}"), error))
    }

    /// The configuration with which this storage reaches S3.
    pub fn s3(&self) -> S3Config {
        self.clients.s3.completed()
    }

    /// A storage that keeps its writes in memory, where only it can read them, until [`Self::flush`].
    #[must_use]
    pub fn staged(&self) -> Self {
        Self { stage: Some(Arc::new(Stage::over(self.stage.clone()))), ..self.clone() }
    }

    /// A storage for reading, which also has the files that `other` has staged so far.
    #[must_use]
    pub fn with_staged_files_of(&self, other: &Self) -> Self {
        let files = other.stage.iter().flat_map(|stage| stage.files().clone());
        let stage = Stage::over(self.stage.clone());
        stage.files().extend(files);
        Self { stage: Some(Arc::new(stage)), ..self.clone() }
    }

    /// Writes all that is staged, side by side, to the storage that this one was made from.
    pub async fn flush(&self) -> Result<()> {
        let Some(stage) = &self.stage else { return Ok(()) };
        let outer = &Self { stage: stage.outer.clone(), ..self.clone() };
        let files = std::mem::take(&mut *stage.files());
        let writes = files.into_iter().map(|(location, bytes)| async move { outer.put(&location, bytes).await });
        futures::stream::iter(Vec::from_iter(writes)).buffer_unordered(CONCURRENT_WRITES).try_collect().await
    }

    /// Reads a whole file.
    pub async fn get(&self, location: &Location) -> Result<Bytes> {
        if let Some(file) = self.in_stage(location) {
            return Ok(file);
        }
        Ok(observed("read", location, self.files(location)?.get(location, Part::Whole)).await?.0)
    }

    /// Reads a whole file, if it exists.
    pub async fn find(&self, location: &Location) -> Result<Option<Bytes>> {
        match self.get(location).await {
            Err(error) if error.has(Detail::MissingFile) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Reads up to `length` bytes from the end of a file, and tells the file's size.
    pub async fn get_tail(&self, location: &Location, length: u64) -> Result<(Bytes, u64)> {
        if let Some(file) = self.in_stage(location) {
            return Ok((file.slice(file.len().saturating_sub(length as usize)..), file.len() as u64));
        }
        observed("read", location, self.files(location)?.get(location, Part::Tail(length))).await
    }

    /// Reads parts of a file, with few requests where they lie close together.
    pub async fn get_ranges(&self, location: &Location, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if let Some(file) = self.in_stage(location) {
            return ranges.iter().map(|range| slice(location, &file, range)).collect();
        }
        observed("read", location, self.files(location)?.get_ranges(location, ranges)).await
    }

    /// Looks up a file without reading it.
    pub async fn stat(&self, location: &Location) -> Result<StoredFile> {
        observed("stat", location, self.files(location)?.stat(location)).await
    }

    /// Lists the files directly in a folder, in no order.
    pub async fn list(&self, folder: &Location) -> Result<Vec<Location>> {
        self.files(folder)?.list(folder, Depth::Direct).map_ok(|file| file.location).try_collect().await
    }

    /// The files in a folder at any depth, in no order. Symbolic links are left out, since they may lead anywhere, and
    /// so are the markers of folders and names that no [`Location`] can have.
    pub fn walk(&self, folder: &Location) -> Result<BoxStream<'static, Result<StoredFile>>> {
        Ok(self.files(folder)?.list(folder, Depth::Any))
    }

    /// The locations of the files that [`Self::walk`] gives, in order.
    pub async fn list_all(&self, folder: &Location) -> Result<Vec<Location>> {
        let mut files: Vec<_> = self.walk(folder)?.map_ok(|file| file.location).try_collect().await?;
        files.sort();
        Ok(files)
    }

    /// Writes a whole file.
    pub async fn put(&self, location: &Location, bytes: Bytes) -> Result<()> {
        if let Some(stage) = &self.stage {
            stage.files().insert(location.clone(), bytes);
            return Ok(());
        }
        observed("write", location, self.files(location)?.put(location, bytes, IfPresent::Replace)).await
    }

    /// Writes a file unless it exists. Read it back to learn whose it is: a retried request can
    /// collide with its own first attempt.
    pub async fn put_if_absent(&self, location: &Location, bytes: Bytes) -> Result<()> {
        self.files(location)?.put(location, bytes, IfPresent::Keep).await
    }

    /// Starts a file that is written piece by piece.
    pub fn upload(&self, location: Location) -> Result<Upload> {
        let Some(stage) = self.stage.clone() else {
            return Ok(Upload { file: self.files(&location)?.upload(&location), location });
        };
        let own = location.clone();
        let store = move |bytes| {
            stage.files().insert(own.clone(), bytes);
            std::future::ready(Ok(()))
        };
        Ok(Upload { location, file: Box::new(BufferedUpload { bytes: Vec::new(), store }) })
    }

    /// Deletes as many as it can of some files that lie in `folder`, and returns the others. On disk, the folders
    /// that this leaves empty are removed too, up to and including `folder`.
    pub async fn delete_each(&self, folder: &Location, files: Vec<Location>) -> Result<Vec<Undeleted>> {
        observed("delete", folder, self.files(folder)?.delete(folder, files)).await
    }

    /// Deletes files as [`Self::delete_each`] does, and fails if any stays.
    pub async fn delete(&self, folder: &Location, files: Vec<Location>) -> Result<()> {
        self.delete_each(folder, files).await?.into_iter().next().map_or(Ok(()), |undeleted| Err(undeleted.error))
    }

    fn in_stage(&self, location: &Location) -> Option<Bytes> {
        self.stage.as_ref()?.get(location)
    }

    fn files(&self, location: &Location) -> Result<Arc<dyn Files>> {
        let Clients { s3, network, by_bucket, local } = self.clients.as_ref();
        let Some(name) = location.bucket() else { return Ok(local.clone()) };
        let mut buckets = by_bucket.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(bucket) = buckets.get(name) {
            return Ok(bucket.clone());
        }
        let network = network.clone().or_else(|| Handle::try_current().ok());
        let network =
            network.ok_or_else(|| Error::new(ErrorKind::Refused, "S3 can be reached only within a Tokio runtime"))?;
        let bucket = Arc::new(Bucket::new(name, &s3.completed(), network)?);
        Ok(buckets.entry(name.to_owned()).or_insert(bucket).clone())
    }
}

/// A file that is being written. The file exists only after [`Upload::finish`], and must be dropped after any failure.
pub struct Upload {
    location: Location,
    file: Box<dyn PendingWrite>,
}

impl Upload {
    /// Appends bytes.
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.file.write(bytes).await
    }

    /// Makes the file visible and durable.
    pub async fn finish(mut self) -> Result<()> {
        observed("write", &self.location, self.file.finish(IfPresent::Replace)).await
    }

    /// Finishes a file that must be new. If another file has its name, that one stays, and the error is `AlreadyExists`.
    pub async fn finish_new(mut self) -> Result<()> {
        observed("write", &self.location, self.file.finish(IfPresent::Refuse)).await
    }
}

/// Times and traces a call. A file that is not there is an answer, and no failure.
fn observed<T, F: Future<Output = Result<T>>>(
    operation: &'static str,
    location: &Location,
    call: F,
) -> impl Future<Output = Result<T>> + use<T, F> {
    let store = if location.bucket().is_some() { "s3" } else { "disk" };
    tarn_telemetry::observe_store((store, operation), location, |error: &Error| !error.has(Detail::MissingFile), call)
}
