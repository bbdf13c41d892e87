//! Keeps statements that may take long to plan off the threads that all others share.
//!
//! Planning never yields, and for some calls inside one another its time doubles with each.

use std::future::poll_fn;

use futures::future::BoxFuture;
use tokio::runtime::{Handle, RuntimeFlavor};

/// With no more brackets inside one another, doubling does no harm. Handing a thread's work to another has a cost.
const SHALLOW: usize = 8;

/// Does the work on a statement. While a deep one is worked on, another thread takes this one's place.
pub(crate) async fn aside<T>(sql: &str, mut work: BoxFuture<'_, T>) -> T {
    let mut depths = sql.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(byte == b'(')).saturating_sub(usize::from(byte == b')'));
        Some(*depth)
    });
    if depths.all(|depth| depth <= SHALLOW) || Handle::current().runtime_flavor() != RuntimeFlavor::MultiThread {
        return work.await;
    }
    poll_fn(|context| tokio::task::block_in_place(|| work.as_mut().poll(context))).await
}
