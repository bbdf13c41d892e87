//! Passes a task's tracing span and its panic watch on to the tasks that it spawns.
//!
//! When one of datafusion-distributed's tasks panics, the stream that it fed ends as if it were whole. So whoever hands
//! on such a stream asks its watch before saying that it has ended.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};

use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use futures::FutureExt;
use futures::future::BoxFuture;
use tarn_error::{Detail, Error};
use tracing::Instrument;

const PANICKED: &str = "the statement hit a bug; the query replicas' logs have the details";

tokio::task_local! {
    static WATCH: PanicWatch;
}

/// Notices a panic in some work, or in any task that DataFusion spawns for it.
#[derive(Clone, Default)]
pub struct PanicWatch(Arc<AtomicBool>);

impl PanicWatch {
    /// Runs `work` under this watch.
    pub fn over<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        WATCH.scope(self.clone(), work)
    }

    /// What to end with in place of success, if there has been a panic.
    pub fn failure(&self) -> Option<Error> {
        self.0.load(Ordering::SeqCst).then(|| Error::internal(PANICKED).with_detail(Detail::Panic))
    }
}

pub(crate) fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let _ = set_join_set_tracer(&InheritTaskContext);
        // The hook runs before unwinding drops the sender of the stream.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let _ = WATCH.try_with(|watch| watch.0.store(true, Ordering::SeqCst));
            report(panic);
        }));
    });
}

struct InheritTaskContext;

type Output = Box<dyn Any + Send>;

impl JoinSetTracer for InheritTaskContext {
    fn trace_future(&self, task: BoxFuture<'static, Output>) -> BoxFuture<'static, Output> {
        WATCH.try_with(Clone::clone).unwrap_or_default().over(task.in_current_span()).boxed()
    }

    fn trace_block(&self, task: Box<dyn FnOnce() -> Output + Send>) -> Box<dyn FnOnce() -> Output + Send> {
        task
    }
}
