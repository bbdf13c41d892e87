//! What garbage collection needs of the object store: the age of files, and deleting them.

use std::fs::{self, ReadDir};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStoreExt};
use tarn_error::Result;

use crate::disk::blocking;
use crate::error::{classify, from_io};
use crate::storage::observed;
use crate::{Location, Storage};

const ENTRIES_PER_READ: usize = 1000;

/// A file that is in the store.
#[derive(Clone, Debug)]
pub struct StoredFile {
    /// Where it is.
    pub location: Location,
    /// Its length.
    pub size: u64,
    /// When it was written, in microseconds since 1970 by the store's clock. S3 may round it down to a second.
    pub written_micros: i64,
}

impl StoredFile {
    fn new(near: &Location, file: ObjectMeta) -> Self {
        let written_micros = file.last_modified.timestamp_micros();
        Self { location: near.with_path(file.location), size: file.size, written_micros }
    }
}

impl Storage {
    /// Looks up a file without reading it.
    pub async fn stat(&self, location: &Location) -> Result<StoredFile> {
        let store = self.store(location)?;
        let found = store.head(location.path()).map_err(|error| classify("read", location, error));
        Ok(StoredFile::new(location, observed("stat", location, found).await?))
    }

    /// The files in a folder at any depth, in no order. Symbolic links are left out, since they may lead anywhere.
    pub fn walk(&self, folder: &Location) -> Result<BoxStream<'static, Result<StoredFile>>> {
        let (store, folder) = (self.store(folder)?, folder.clone());
        let Some(path) = folder.local_path() else {
            let files = store.list(Some(folder.path())).map(move |file| {
                file.map(|file| StoredFile::new(&folder, file)).map_err(|error| classify("list", &folder, error))
            });
            return Ok(files.boxed());
        };
        let pages = stream::try_unfold(Walk { waiting: vec![path], open: None }, |mut walk| {
            blocking(move || Ok(walk.next_page()?.map(|page| (stream::iter(page).map(Ok), walk))))
        });
        Ok(pages.map_err(move |error| from_io(format_args!("list {folder}"), error)).try_flatten().boxed())
    }

    /// Deletes files that lie in `folder`. On disk, the folders in it that this leaves empty go too, and so may it.
    pub async fn delete(&self, folder: &Location, files: Vec<Location>) -> Result<()> {
        let Some(top) = folder.local_path() else {
            let paths = stream::iter(files).map(|file| Ok(file.path().clone())).boxed();
            let outcomes = self.store(folder)?.delete_stream(paths).map(|outcome| match outcome {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => Ok(()),
                Err(error) => Err(classify("delete a file in", folder, error)),
            });
            return observed("delete", folder, outcomes.try_collect()).await;
        };
        let clients = self.clients.clone();
        let deleted = blocking(move || {
            for path in files.iter().filter_map(Location::local_path) {
                if_present(fs::remove_file(&path))?;
                let mut outer = path.ancestors().skip(1).take_while(|outer| outer.starts_with(&top));
                while outer.next().is_some_and(|outer| clients.folders.remove_if_empty(outer)) {}
            }
            Ok(())
        });
        deleted.await.map_err(|error| from_io(format_args!("delete a file in {folder}"), error))
    }
}

/// A walk over local folders.
struct Walk {
    waiting: Vec<PathBuf>,
    open: Option<ReadDir>,
}

impl Walk {
    fn next_page(&mut self) -> io::Result<Option<Vec<StoredFile>>> {
        let mut page = Vec::new();
        while page.len() < ENTRIES_PER_READ {
            let Some(entry) = self.open.as_mut().and_then(Iterator::next) else {
                let Some(folder) = self.waiting.pop() else { break };
                self.open = if_present(fs::read_dir(folder))?;
                continue;
            };
            let path = entry?.path();
            match if_present(fs::symlink_metadata(&path))? {
                Some(found) if found.is_dir() => self.waiting.push(path),
                Some(found) if found.is_file() => page.extend(describe(&path, found.len(), found.modified()?)),
                _ => {}
            }
        }
        Ok((!page.is_empty()).then_some(page))
    }
}

/// `None` for a name that no location can have, and that Tarn therefore did not write.
fn describe(path: &Path, size: u64, written: SystemTime) -> Option<StoredFile> {
    let since_1970 = written.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let written_micros = since_1970.as_micros().try_into().unwrap_or(i64::MAX);
    Some(StoredFile { location: path.to_str()?.parse().ok()?, size, written_micros })
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
