//! Three-way merge of one table. [`decide`] runs these steps on a [`TableMerge`]:
//!
//! 1. [`load`] finds the [`files`] that differ and the [`rows`] that each side has changed, and merges the
//!    [`definition`]. [`rebase`] and [`untraced`] help where a cherry-pick or another engine has come between.
//! 2. [`contest`] decides the rows that both sides have changed, by their values. [`groups`] and [`parts`] tell which
//!    rows are decided together, [`combine`] combines a row's columns, and [`conflicts`] describes what is left.
//! 3. [`checks`] refuses what is wrong although no row conflicts, with the help of [`columns`] and [`keys`].
//! 4. [`arrivals`] and [`updates`] put the result in Iceberg's terms, as a [`TablePlan`].
//!
//! Nothing is written until the plan is asked to. [`snapshots`] and [`copies`] then choose and write the files.
//! [`listing`] runs only the first two steps, for `merge_conflicts`.
//!
//! [`rows`] has the rule that decides which rows the target gets. Every refusal is an error of the kind `Conflict`,
//! which says what the two sides did.

mod arrivals;
mod checks;
mod columns;
mod combine;
mod conflicts;
mod contest;
mod copies;
mod decide;
mod definition;
mod fields;
mod files;
mod groups;
mod keys;
mod listing;
mod load;
mod merge;
mod parts;
mod plan;
mod rebase;
mod rows;
mod snapshots;
mod untraced;
mod updates;

pub(crate) use self::copies::Copies;
pub(crate) use self::listing::ConflictListing;
pub(crate) use self::merge::TableMerge;
pub(crate) use self::plan::{DefinitionChange, TablePlan};
