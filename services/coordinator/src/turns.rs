//! Lets the statements that contend for one table run one at a time, in the order in which they came, whichever query
//! replica runs them. Turns only save work and prevent starvation.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::OwnedMutexGuard;

/// A lock for each name, which exists for as long as someone has or awaits it.
#[derive(Default)]
pub(crate) struct Locks<L>(Mutex<HashMap<String, Weak<L>>>);

impl<L: Default> Locks<L> {
    pub(crate) fn for_name(&self, name: &str) -> Arc<L> {
        let mut locks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        locks.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lock = Arc::default();
            locks.retain(|_, lock| lock.strong_count() > 0);
            locks.insert(name.to_owned(), Arc::downgrade(&lock));
            lock
        })
    }
}

#[derive(Default)]
pub(crate) struct TableQueues(Locks<tokio::sync::Mutex<()>>);

impl TableQueues {
    /// Whether a request holds or awaits the turn.
    pub(crate) fn is_busy(&self, name: &str) -> bool {
        Arc::strong_count(&self.0.for_name(name)) > 1
    }

    /// Waits for the turn, which lasts until the result is dropped.
    pub(crate) async fn wait_for(&self, name: &str) -> OwnedMutexGuard<()> {
        self.0.for_name(name).lock_owned().await
    }
}
