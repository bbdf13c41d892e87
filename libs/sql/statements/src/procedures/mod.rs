//! The procedures of `CALL`.

pub(crate) mod add_files;
pub(crate) mod call;
pub(crate) mod jobs;
