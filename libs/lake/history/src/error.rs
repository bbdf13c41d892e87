//! Failures to read or write history.

/// The result of an operation on history.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to read or write history.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A name, hash or message is malformed.
    #[error("{0}")]
    Invalid(String),
    /// The ref or commit that was asked for does not exist.
    #[error("{0}")]
    NotFound(String),
    /// A store failed, or holds damaged records.
    #[error(transparent)]
    Store(#[from] tarn_store::Error),
}
