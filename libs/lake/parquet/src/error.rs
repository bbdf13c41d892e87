//! Failures to read or write rows.

/// The result of reading or writing rows.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to read or write rows.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The rows do not fit the table.
    #[error("{0}")]
    Invalid(String),
    /// The rows or the file need a feature that Tarn lacks.
    #[error("{0}")]
    Unsupported(String),
    /// The store failed, or holds a damaged file.
    #[error(transparent)]
    Store(#[from] tarn_store::Error),
}

impl From<tarn_format::Error> for Error {
    fn from(error: tarn_format::Error) -> Self {
        match error {
            tarn_format::Error::Invalid(message) => Self::Invalid(message),
            tarn_format::Error::Unsupported(message) => Self::Unsupported(message),
        }
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        if let parquet::errors::ParquetError::External(cause) = &error
            && let Some(cause) = cause.downcast_ref::<tarn_store::Error>()
        {
            return cause.clone().into();
        }
        Self::Invalid(error.to_string())
    }
}
