//! What a query needs before it is planned: its tables and its parameters.

pub(crate) mod changes;
pub(crate) mod parameters;
pub(crate) mod prepare;
pub(crate) mod relations;
