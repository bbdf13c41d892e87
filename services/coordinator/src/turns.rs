//! Lets the statements that contend for one table run one at a time, in the order that they came, whichever query
//! replica has them. That only saves work, and keeps any from starving.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::OwnedMutexGuard;

type Queue = tokio::sync::Mutex<()>;

/// Holds a queue for each name that has requests.
#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<String, Weak<Queue>>>);

impl Turns {
    /// Whether a request holds or awaits the turn.
    pub(crate) fn is_busy(&self, name: &str) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(name).is_some_and(|queue| queue.strong_count() > 0)
    }

    /// Waits for the turn, which lasts until the result is dropped.
    pub(crate) async fn wait_for(&self, name: &str) -> OwnedMutexGuard<()> {
        let queue = {
            let mut queues = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            queues.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
                let queue = Arc::default();
                queues.retain(|_, queue| queue.strong_count() > 0);
                queues.insert(name.to_owned(), Arc::downgrade(&queue));
                queue
            })
        };
        queue.lock_owned().await
    }
}
