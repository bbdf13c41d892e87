//! Gives a statement exclusive use of a table for one run. Otherwise a stream of appends could make the statement
//! conflict every time.
//!
//! Appends and merges share a table's lock while they commit, and the statement takes it alone. The lock is fair, so
//! the appends that have waited land before the next statement gets it. No commit's safety depends on any of this.

use std::collections::BTreeSet;
use std::time::Duration;

use tarn_error::{Detail, Error, ErrorKind, Result};
use tarn_history::Key;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, oneshot};

use crate::turns::Locks;

const MAX_HOLD: Duration = Duration::from_secs(600);
/// After this long a request is sent back, and its sender asks again. So no call times out because of a hold.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(crate) struct TableLocks(Locks<RwLock<()>>);

/// A hold on a table, which ends when this value is dropped.
pub(crate) type Hold = oneshot::Sender<()>;

impl TableLocks {
    /// Waits for the commits that are under way, and makes later ones wait for at most `time`.
    pub(crate) async fn hold(&self, branch: &str, key: &Key, time: Duration) -> Hold {
        let guard = self.0.for_name(&lock_name(branch, key)).write_owned().await;
        let (hold, dropped) = oneshot::channel();
        // A task of its own ends the hold in time, even if the holder's connection stalls.
        tokio::spawn(async move {
            let _ = tokio::time::timeout(time.min(MAX_HOLD), dropped).await;
            drop(guard);
        });
        hold
    }

    /// Waits until none of the tables is held. No hold on them begins before the result is dropped.
    pub(crate) async fn pass(&self, branch: &str, keys: &BTreeSet<Key>) -> Result<Vec<OwnedRwLockReadGuard<()>>> {
        let (deadline, mut guards) = (tokio::time::Instant::now() + MAX_WAIT, Vec::new());
        // All requests take the locks in the order of their names, so none waits for another in a circle.
        for key in keys {
            let guard = tokio::time::timeout_at(deadline, self.0.for_name(&lock_name(branch, key)).read_owned()).await;
            guards.push(guard.map_err(|_| held("a long statement", key))?);
        }
        Ok(guards)
    }
}

/// The error for a request that has waited too long for a lock. Its sender asks again, for as long as it takes.
pub(crate) fn held(holder: &str, key: &Key) -> Error {
    let message = format!("{holder} holds {key}, and this request was not taken; try again later");
    Error::new(ErrorKind::Exhausted, message).with_detail(Detail::AppendsHeld)
}

pub(crate) fn lock_name(branch: &str, key: &Key) -> String {
    format!("{}@{branch}", key.to_string().to_lowercase())
}
