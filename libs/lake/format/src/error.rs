//! Failures to read or write Iceberg's formats.

/// The result of reading or writing Iceberg's formats.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to read or write Iceberg's formats.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The input breaks a rule of the format.
    #[error("{0}")]
    Invalid(String),
    /// The input uses a part of the format that Tarn does not implement.
    #[error("{0}")]
    Unsupported(String),
}

impl From<iceberg::Error> for Error {
    fn from(error: iceberg::Error) -> Self {
        let message = error.message().to_owned();
        match error.kind() {
            iceberg::ErrorKind::FeatureUnsupported => Self::Unsupported(message),
            _ => Self::Invalid(message),
        }
    }
}

impl From<apache_avro::Error> for Error {
    fn from(error: apache_avro::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}
