//! The lake's history: commits, the tree of names that each one holds, and the refs that point at them.
//!
//! Commits and tree nodes are immutable and named by their hash, so they are cached without expiry
//! and checked when read. Only refs change. The time comes from the store's `World`, which a simulation replaces.
//!
//! | Subject | Modules |
//! |---|---|
//! | names, and what they stand for | `key`, `entry` |
//! | the tree of names in a commit | `node`, `tree`, `diff` |
//! | commits: their form, their files, and making one | `hash`, `commit`, `objects`, `draft` |
//! | questions about the commit graph | `ancestry`, `read_ahead`, `revision`, `skipped` |
//! | branches, tags and transactions | `ref_record`, `refs`, `transaction_name`, `transactions` |
//! | what garbage collection must spare | `cutoff`, `holds` |
//! | other things that commits carry | `checks`, `idempotency`, `merge_terms` |

#![warn(clippy::unwrap_used)]

mod ancestry;
mod checks;
mod commit;
mod cutoff;
mod diff;
mod draft;
mod entry;
mod hash;
mod idempotency;
mod key;
mod merge_terms;
mod node;
mod objects;
mod reachable;
mod read_ahead;
mod ref_record;
mod refs;
mod revision;
mod skipped;
mod transaction_name;
mod transactions;
mod tree;

pub use checks::{
    Check, CheckQuery, CheckResult, CheckStatus, Checks, check_of_property, check_property, is_check_property,
    without_checks,
};
pub use commit::{Change, ChangeKind, Commit, Provenance, RowNotes, STATEMENT_PROPERTY, Tracing};
pub use cutoff::Cutoff;
pub use diff::{Difference, EntryChange};
pub use draft::Draft;
pub use entry::{Content, Entry, Identity, Object};
pub use hash::Hash;
pub use idempotency::KEY_LIFETIME;
pub use key::{Key, quoted};
pub use merge_terms::{Behavior, Behaviors, Definition, MergeAction, MergeStep, Resolution, Resolutions};
pub use objects::History;
pub use ref_record::{Head, MAIN, Ref, RefEvent, RefKind};
pub use refs::{Landing, NewState, Observed, Refs};
pub use revision::At;
pub use transaction_name::TransactionName;
