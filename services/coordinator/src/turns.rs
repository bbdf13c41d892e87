//! Lets the requests for one ref run one at a time, in the order that they came.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::OwnedMutexGuard;

type Queue = tokio::sync::Mutex<()>;

/// Holds a queue for each ref that has requests.
#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<String, Weak<Queue>>>);

impl Turns {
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
