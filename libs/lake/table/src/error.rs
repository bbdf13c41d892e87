//! Failures to read or change a table.

/// The result of an operation on a table.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to read or change a table.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request makes no sense for this table.
    #[error("{0}")]
    Invalid(String),
    /// The snapshot that was asked for does not exist.
    #[error("{0}")]
    NotFound(String),
    /// The table is no longer as the writer read it. Read it again.
    #[error("{0}")]
    Conflict(String),
    /// The table or the request needs a feature that Tarn lacks.
    #[error("{0}")]
    Unsupported(String),
    /// The store failed, or holds damaged files.
    #[error(transparent)]
    Store(#[from] tarn_store::Error),
}

impl Error {
    /// The same failure, met in files that a client named. If one is missing or damaged, that is the client's fault.
    #[must_use]
    pub fn of_input(self) -> Self {
        use tarn_store::ErrorKind::{Damaged, NotFound};
        match self {
            Self::Store(error) if matches!(error.kind(), NotFound | Damaged) => Self::Invalid(error.to_string()),
            error => error,
        }
    }
}

impl From<tarn_format::Error> for Error {
    fn from(error: tarn_format::Error) -> Self {
        match error {
            tarn_format::Error::Invalid(message) => Self::Invalid(message),
            tarn_format::Error::Unsupported(message) => Self::Unsupported(message),
        }
    }
}

/// Converts an error of the metadata model, whose type only `tarn-format` may name.
pub(crate) fn model(error: impl Into<tarn_format::Error>) -> Error {
    error.into().into()
}

impl From<tarn_parquet::Error> for Error {
    fn from(error: tarn_parquet::Error) -> Self {
        match error {
            tarn_parquet::Error::Invalid(message) => Self::Invalid(message),
            tarn_parquet::Error::Unsupported(message) => Self::Unsupported(message),
            tarn_parquet::Error::Store(error) => Self::Store(error),
        }
    }
}
