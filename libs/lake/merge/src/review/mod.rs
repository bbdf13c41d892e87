//! Reads for those who review changes: conflicting rows, the changes of each commit, and who last changed a row.
//!
//! Each read gives batches of the table's columns with a few of its own in front. SQL and `tarn-client` both use these,
//! and nothing here writes.

mod blame;
mod conflicts;
mod log;
mod output;
mod steps;

pub use self::blame::Blame;
pub use self::conflicts::Conflicts;
pub use self::log::Log;
pub use self::output::{Batches, CommitRedactor};
pub use self::steps::commits_of_table;
