//! What a process tells about itself: its metrics, and the trace that a call belongs to. `tarn-server` exports both.

#![warn(clippy::unwrap_used)]

pub mod metrics;
mod trace;

pub use trace::{TRACE_HEADER, continue_trace, observe_store, trace_parent};
