//! Files on local disk.

use std::fs::{self, File, Metadata, ReadDir};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::OptionFuture;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tarn_error::{Error, Result};
use tokio::task::JoinHandle;

use crate::disk::{Folders, PendingFile, blocking};
use crate::error::{from_io, missing_file, too_short};
use crate::files::{Depth, Files, IfPresent, Part, PendingWrite, Undeleted};
use crate::{Location, StoredFile};

const ENTRIES_PER_READ: usize = 1000;
const MIN_WRITE_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct LocalFiles(Arc<Folders>);

fn path(location: &Location) -> PathBuf {
    location.local_path().unwrap_or_default()
}

fn unread(location: &Location, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory | io::ErrorKind::IsADirectory => {
            missing_file("read", location)
        }
        io::ErrorKind::UnexpectedEof => too_short(location),
        _ => from_io(format_args!("read {location}"), error),
    }
}

fn unwritten(location: &Location, error: io::Error) -> Error {
    from_io(format_args!("write {location}"), error)
}

/// Reads the ranges that `choose` picks for the file's size, and returns that size too.
async fn read(
    location: &Location,
    choose: impl FnOnce(u64) -> Vec<Range<u64>> + Send + 'static,
) -> Result<(Vec<Bytes>, u64)> {
    let path = path(location);
    let parts = blocking(move || {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let read = |range: Range<u64>| {
            let length = range.end.checked_sub(range.start).filter(|_| range.end <= size);
            let mut bytes = vec![0; length.ok_or(io::ErrorKind::UnexpectedEof)? as usize];
            file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into())
        };
        Ok((choose(size).into_iter().map(read).collect::<io::Result<_>>()?, size))
    });
    parts.await.map_err(|error| unread(location, error))
}

fn describe(location: Location, found: &Metadata) -> io::Result<StoredFile> {
    let since_1970 = found.modified()?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    Ok(StoredFile {
        location,
        size: found.len(),
        written_micros: since_1970.as_micros().try_into().unwrap_or(i64::MAX),
    })
}

#[async_trait]
impl Files for LocalFiles {
    async fn get(&self, location: &Location, part: Part) -> Result<(Bytes, u64)> {
        let choose = |size: u64| match part {
            Part::Whole => 0..size,
            Part::Range(range) => range,
            Part::Tail(length) => size.saturating_sub(length)..size,
        };
        read(location, |size| Vec::from([choose(size)])).await.map(|(mut parts, size)| (parts.remove(0), size))
    }

    async fn get_ranges(&self, location: &Location, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let ranges = ranges.to_vec();
        read(location, |_| ranges).await.map(|(parts, _)| parts)
    }

    async fn stat(&self, location: &Location) -> Result<StoredFile> {
        let own = location.clone();
        let found = blocking(move || match fs::metadata(path(&own))? {
            found if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            found => describe(own, &found),
        });
        found.await.map_err(|error| unread(location, error))
    }

    /// Symbolic links are left out, since they may lead anywhere.
    fn list(&self, folder: &Location, depth: Depth) -> BoxStream<'static, Result<StoredFile>> {
        let (walk, folder) = (Walk { waiting: vec![path(folder)], open: None, depth }, folder.clone());
        let pages = stream::try_unfold(walk, |mut walk| {
            blocking(move || Ok(walk.next_page()?.map(|page| (stream::iter(page).map(Ok), walk))))
        });
        pages.map_err(move |error| from_io(format_args!("list {folder}"), error)).try_flatten().boxed()
    }

    async fn put(&self, location: &Location, bytes: Bytes, if_present: IfPresent) -> Result<()> {
        let (folders, path) = (self.0.clone(), path(location));
        let written = blocking(move || {
            let mut file = PendingFile::create(&folders, path)?;
            file.write(&bytes)?;
            file.publish(if_present)
        });
        if_present.outcome(location, written.await.map_err(|error| unwritten(location, error))?)
    }

    fn upload(self: Arc<Self>, location: &Location) -> Box<dyn PendingWrite> {
        Box::new(LocalUpload {
            folders: self.0.clone(),
            location: location.clone(),
            held: Vec::new(),
            writing: None,
            has_begun: false,
        })
    }

    /// Also removes the folders that this leaves empty, up to and including `folder`.
    async fn delete(&self, folder: &Location, files: Vec<Location>) -> Result<Vec<Undeleted>> {
        let (folders, top) = (self.0.clone(), path(folder));
        let delete = move |location: Location| {
            let path = path(&location);
            if let Err(error) = if_present(fs::remove_file(&path)) {
                return Some(Undeleted { error: from_io(format_args!("delete {location}"), error), location });
            }
            let mut outer = path.ancestors().skip(1).take_while(|outer| outer.starts_with(&top));
            while outer.next().is_some_and(|outer| folders.remove_if_empty(outer)) {}
            None
        };
        let undeleted = blocking(move || Ok(files.into_iter().filter_map(delete).collect())).await;
        undeleted.map_err(|error| from_io(format_args!("delete a file in {folder}"), error))
    }
}

/// Writes in the background, so that the caller can go on to encode the next part of the file.
struct LocalUpload {
    folders: Arc<Folders>,
    location: Location,
    /// Parts that are too small to be worth a write of their own.
    held: Vec<Bytes>,
    /// The last write, which gives the file back. If the upload is dropped, the file is removed once that write ends.
    writing: Option<JoinHandle<io::Result<PendingFile>>>,
    has_begun: bool,
}

impl LocalUpload {
    /// Waits for the last write, and returns the work of the next, which blocks.
    async fn next_write(&mut self) -> io::Result<impl FnOnce() -> io::Result<PendingFile> + use<>> {
        let file = OptionFuture::from(self.writing.take()).await.transpose()?.transpose()?;
        if std::mem::replace(&mut self.has_begun, true) && file.is_none() {
            return Err(io::Error::other("an earlier write has failed or was cancelled"));
        }
        let (parts, folders, path) = (std::mem::take(&mut self.held), self.folders.clone(), path(&self.location));
        Ok(move || {
            let mut file = file.map_or_else(|| PendingFile::create(&folders, path), Ok)?;
            parts.into_iter().try_for_each(|bytes| file.write(&bytes)).map(|()| file)
        })
    }
}

#[async_trait]
impl PendingWrite for LocalUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.held.push(bytes);
        if self.held.iter().map(Bytes::len).sum::<usize>() >= MIN_WRITE_BYTES {
            let write = self.next_write().await.map_err(|error| unwritten(&self.location, error))?;
            // Syncing each part leaves little for the last sync, which the caller has to wait for.
            self.writing = Some(tokio::task::spawn_blocking(|| write().and_then(|file| file.sync().map(|()| file))));
        }
        Ok(())
    }

    async fn finish(&mut self, if_present: IfPresent) -> Result<()> {
        let published = async {
            let write = self.next_write().await?;
            blocking(move || write()?.publish(if_present)).await
        };
        let published = published.await;
        if_present.outcome(&self.location, published.map_err(|error| unwritten(&self.location, error))?)
    }
}

/// A walk over folders.
struct Walk {
    waiting: Vec<PathBuf>,
    open: Option<ReadDir>,
    depth: Depth,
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
                Some(found) if found.is_dir() && self.depth == Depth::Any => self.waiting.push(path),
                Some(found) if found.is_file() => {
                    let location = path.to_str().and_then(|path| path.parse().ok());
                    page.extend(location.map(|location| describe(location, &found)).transpose()?);
                }
                _ => {}
            }
        }
        Ok((!page.is_empty()).then_some(page))
    }
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}
