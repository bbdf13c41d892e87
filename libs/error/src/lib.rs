//! The error of all Tarn's crates, and the outcome of a commit.
//!
//! An [`Error`] has a message for people. Code decides by its [`ErrorKind`] and its [`Detail`], and never by its words.
//! This crate knows no protocol: `tarn-transport` turns an error into a gRPC status and back, with its detail.

#![warn(clippy::unwrap_used)]

mod detail;
mod error;
mod kind;
mod outcome;

pub use detail::{Detail, MergeConflict, MergeConflicts, SqlPosition};
pub use error::{Error, MAX_ERROR_TEXT_BYTES, Result, root_cause, shorten};
pub use kind::ErrorKind;
pub use outcome::Outcome;
