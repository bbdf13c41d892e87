//! The failures of the libraries that read and write Iceberg's formats.

use tarn_error::{Error, ErrorKind};

/// Converts a failure of the metadata model: the input breaks a rule of the format, or uses a part that Tarn lacks.
pub fn from_iceberg(error: iceberg::Error) -> Error {
    let kind = match error.kind() {
        iceberg::ErrorKind::FeatureUnsupported => ErrorKind::Unsupported,
        _ => ErrorKind::Invalid,
    };
    Error::new(kind, error.message()).with_source(error)
}

/// Converts a failure of the Avro or JSON library.
pub(crate) fn from_codec(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::from_source(ErrorKind::Invalid, error)
}
