//! The clients of the catalog, the coordinator and the compaction service, and the messages that both ends convert.

#![warn(clippy::unwrap_used)]

mod catalog;
mod change;
mod client;
mod compaction;
mod replicas;
mod retry;

pub use catalog::LakeInfo;
pub use change::{Source, decode_behavior, decode_change, encode_change, encode_merge_action};
pub use client::{LakeClient, MergeRequest};
pub use compaction::{CompactionClient, procedure_name};
pub use replicas::{Members, Replicas};
