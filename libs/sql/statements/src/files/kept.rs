//! Keeps the files that a statement has opened, since a query is bound once to be submitted and again to be read.
//!
//! No statement finds what another has opened, so a file that has changed is never read from an old copy.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use tarn_store::Location;

use super::FileAccess;
use super::read::{Opened, ReadSettings};
use crate::Result;

const MAX_KEPT: usize = 64;
/// A query whose rows nobody fetches keeps its files until the first statement that ends after this time.
const KEPT_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub(crate) struct OpenedFiles(Arc<Mutex<VecDeque<CacheEntry>>>);

struct CacheEntry {
    key: Key,
    opened: Arc<Opened>,
    since: Instant,
}

#[derive(PartialEq)]
struct Key {
    statement_start: DateTime<Utc>,
    files: Vec<Location>,
    settings: ReadSettings,
}

impl OpenedFiles {
    /// Opens the files at `path` for the statement that started at this time.
    pub(crate) async fn open(
        &self,
        access: &FileAccess<'_>,
        statement_start: DateTime<Utc>,
        path: &str,
        settings: ReadSettings,
    ) -> Result<Arc<Opened>> {
        let key = Key { statement_start, files: access.list(path).await?, settings };
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(entry) = lock().iter().find(|entry| entry.key == key) {
            return Ok(entry.opened.clone());
        }
        let has_same_files =
            |entry: &&CacheEntry| entry.key.statement_start == statement_start && entry.key.files == key.files;
        let earlier = lock().iter().find(has_same_files).map(|entry| entry.opened.clone());
        if earlier.is_none() {
            access.caller.audit(format_args!("read the files {path}"));
        }
        let opened = Arc::new(Opened::new(access.storage, &key.files, key.settings.clone(), earlier.as_deref()).await?);
        let mut kept = lock();
        if kept.len() >= MAX_KEPT {
            kept.pop_front();
        }
        kept.push_back(CacheEntry { key, opened: opened.clone(), since: Instant::now() });
        Ok(opened)
    }

    /// Lets go of a statement's files when the result is dropped.
    pub(crate) fn close_on_drop(&self, statement_start: DateTime<Utc>) -> CloseOnDrop<'_> {
        CloseOnDrop { opened: self, statement_start: Some(statement_start) }
    }
}

#[must_use]
pub(crate) struct CloseOnDrop<'a> {
    opened: &'a OpenedFiles,
    statement_start: Option<DateTime<Utc>>,
}

impl CloseOnDrop<'_> {
    /// Keeps the files after all, for a query whose rows are still to be read.
    pub(crate) fn cancel(mut self) {
        self.statement_start = None;
    }
}

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        let mut kept = self.opened.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.retain(|entry| {
            Some(entry.key.statement_start) != self.statement_start && entry.since.elapsed() < KEPT_TIME
        });
    }
}
