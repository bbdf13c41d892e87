//! Runs plans, on this replica alone or spread over all query replicas with datafusion-distributed.
//!
//! Spreading never changes an answer. A plan stays here unless it is large and survives the trip to a worker unchanged.
//! If a worker is lost before the first row, the plan runs again on those that are left, and after it the stream fails.

#![warn(clippy::unwrap_used)]

mod codec;
mod errors;
mod executor;
mod explain;
mod function_errors;
mod job;
mod keep_alive;
mod library_text;
mod pace;
mod peers;
mod portable;
mod reruns;
mod spread;
mod tasks;
mod write;

pub use executor::Executor;
pub use peers::Peers;
pub use tasks::PanicWatch;
pub use write::{Destination, Source};
