//! Failures of either store.

/// The result of a store operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The location or setting is malformed. Correct it.
    Invalid,
    /// The file does not exist.
    NotFound,
    /// The store refuses these credentials.
    Denied,
    /// The store failed or did not answer. Try again; a write may have landed, or may land later.
    Unavailable,
    /// What is stored is not what was written.
    Damaged,
    /// The stores are not in a state that this program may use. An operator must act.
    Refused,
}

/// A failure, with a message that names the object and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// Makes an error.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Reports a stored object that cannot be decoded.
    pub fn damaged(object: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, format!("{object} is damaged: {cause}"))
    }

    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn io(action: impl std::fmt::Display, error: &std::io::Error) -> Self {
        use std::io::ErrorKind as Io;
        let kind = match error.kind() {
            Io::PermissionDenied | Io::ReadOnlyFilesystem => ErrorKind::Denied,
            Io::NotADirectory | Io::AlreadyExists | Io::InvalidFilename => ErrorKind::Refused,
            _ => ErrorKind::Unavailable,
        };
        Self::new(kind, format!("cannot {action}: {error}"))
    }
}

/// The innermost cause, which for network errors is the one that says what happened.
pub fn root_cause<'a>(mut error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}
