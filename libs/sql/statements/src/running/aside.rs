//! Keeps statements that may take long to plan off the threads that all others share.
//!
//! Planning never yields, and for some expressions inside one another its time doubles with each.

use std::future::poll_fn;
use std::sync::{Arc, LazyLock};
use std::task::ready;

use futures::future::BoxFuture;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;
use tokio_util::sync::PollSemaphore;

/// With no more brackets inside one another, doubling does no harm. Handing a thread's work to another has a cost.
const SHALLOW: usize = 8;

/// The threads come from the runtime's blocking pool, most of which must stay free to read and write files.
static TURNS: LazyLock<Arc<Semaphore>> =
    LazyLock::new(|| Arc::new(Semaphore::new(4 + std::thread::available_parallelism().map_or(1, usize::from))));

/// Does the work on a statement. While a deep one is worked on, another thread takes this one's place.
pub(crate) async fn aside<T>(sql: &str, mut work: BoxFuture<'_, T>) -> T {
    let mut depths = sql.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(byte == b'(')).saturating_sub(usize::from(byte == b')'));
        Some(*depth)
    });
    if depths.all(|depth| depth <= SHALLOW) || Handle::current().runtime_flavor() != RuntimeFlavor::MultiThread {
        return work.await;
    }
    let mut turns = PollSemaphore::new(TURNS.clone());
    poll_fn(|context| {
        let _turn = ready!(turns.poll_acquire(context));
        tokio::task::block_in_place(|| work.as_mut().poll(context))
    })
    .await
}
