//! Three-way merge of whole commits. One mechanism serves five purposes, which differ in their base:
//!
//! | Purpose | Base | Source |
//! |---|---|---|
//! | merging a branch | the best common ancestors, merged into one | the branch's head |
//! | landing a transaction | where it began | its hidden branch |
//! | cherry-pick | the commit's first parent | the commit |
//! | revert | the commit | its first parent |
//! | restoring a table | the target itself | the commit that has the wanted version |
//!
//! `docs/design/row-merge.md` explains the rules with an example. No ref moves here.
//!
//! # How a merge runs
//!
//! A [`MergeJob`] finds the base (`common_base`), reads what each side has done since (`past`), and lists what the source
//! has changed (`subjects`). `names` then decides each namespace, table and view. A table that needs more than a choice
//! of one side goes through `tables` to the folder `table`, which plans its rows and writes its files.
//!
//! # Where a new merge rule goes
//!
//! | The rule is about | Module |
//! |---|---|
//! | whether a namespace, table or view exists, its name, or a `BEHAVIOR` | `names` |
//! | a view's query or properties | `views` |
//! | a column's name, type, default or position | `table::fields` |
//! | a table's partitioning, sort order, properties or format | `table::definition` |
//! | which side has changed a row, going by the row's versions | `table::rows` |
//! | a row that both sides have changed, or an `ON CONFLICT` mode | `table::contest` |
//! | refusing a table although no row conflicts | `table::checks` |
//! | the snapshots and files in which the result arrives | `table::arrivals`, `table::snapshots` |
//! | what earlier picks, reverts and restores mean for this merge | `past` |
//!
//! A rule refuses a merge by returning `conflict::conflict`, with a sentence that says what the two sides did. If the
//! rule needs a fact that a table's files cannot tell, the commit must record that fact in its [`notes`].
#![warn(clippy::unwrap_used)]

mod base;
mod bring_table;
mod common_base;
mod conflict;
mod event;
mod job;
mod names;
pub mod notes;
mod past;
mod plan_cache;
mod purpose;
mod restore;
mod retention;
pub mod review;
mod sides;
mod subjects;
mod table;
mod three_way;
mod values;
mod views;
mod workspace;

pub use crate::job::{MergeJob, Order, PreparedCommit, Task};
pub use crate::workspace::Workspace;
