//! A failure with its gRPC code.

use std::fmt;

use tarn_history::Conflict;
use tarn_store::ErrorKind;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, PreconditionViolation, StatusExt};

/// A status travels in HTTP/2 headers, which clients limit to 8 KiB, and is percent-encoded there.
const MAX_MESSAGE_BYTES: usize = 2000;
const MAX_LISTED_CONFLICTS: usize = 10;
const IF_MISSING: &str = ". If it belongs to a past version, that has expired; otherwise run tarn fsck";

/// The result of a call, or of a service's work.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The refusal of a request that makes no sense.
pub fn invalid(message: impl ToString) -> Error {
    Error::new(Code::InvalidArgument, message.to_string())
}

/// A failure with its gRPC code.
#[derive(Clone, Debug)]
pub struct Error(Status);

impl Error {
    /// Makes an error. A very long message is cut in the middle.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self(Status::new(code, shorten(message.into())))
    }

    /// The refusal of a merge, with a violation for each of the first names.
    pub fn merge_conflicts(problem: &str, conflicts: &[Conflict], remedy: &str) -> Self {
        let listed = &conflicts[..conflicts.len().min(MAX_LISTED_CONFLICTS)];
        let mut causes: Vec<_> = listed.iter().map(|Conflict { key, cause }| format!("{key}: {cause}")).collect();
        if conflicts.len() > listed.len() {
            causes.push(format!("and {} more", conflicts.len() - listed.len()));
        }
        let message = format!("{problem}. {}. {remedy}", causes.join("; "));
        let violation = |c: &Conflict| PreconditionViolation::new("MERGE_CONFLICT", c.key.to_string(), &c.cause);
        let details = ErrorDetails::with_precondition_failure(listed.iter().map(violation).collect::<Vec<_>>());
        Self(Status::with_error_details(Code::Aborted, shorten(message), details))
    }

    /// The first names for which a merge was refused, as SQL writes them, each with its cause.
    pub fn conflicts(&self) -> Vec<(String, String)> {
        let violations =
            self.0.get_details_precondition_failure().map(|failure| failure.violations).unwrap_or_default();
        violations.into_iter().map(|violation| (violation.subject, violation.description)).collect()
    }

    /// The code.
    pub fn code(&self) -> Code {
        self.0.code()
    }

    /// Whether, from the coordinator, this means that the request has had no effect and will have none.
    pub fn is_rejection(&self) -> bool {
        use Code::*;
        matches!(
            self.code(),
            InvalidArgument
                | NotFound
                | AlreadyExists
                | FailedPrecondition
                | PermissionDenied
                | DataLoss
                | Unimplemented
                | Aborted
        )
    }

    /// The message, without the advice for a file that is missing.
    pub fn cause(&self) -> &str {
        self.0.message().trim_end_matches(IF_MISSING)
    }

    /// Puts `context` before the message.
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        Self::new(self.code(), format!("{context}: {self}"))
    }
}

fn shorten(message: String) -> String {
    if message.len() <= MAX_MESSAGE_BYTES {
        return message;
    }
    let head = message.floor_char_boundary(MAX_MESSAGE_BYTES / 2);
    let tail = message.ceil_char_boundary(message.len() - MAX_MESSAGE_BYTES / 2 + 5);
    format!("{} ... {}", &message[..head], &message[tail..])
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.message())
    }
}

impl std::error::Error for Error {}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        if status.code() == Code::Unimplemented && status.message().is_empty() {
            return Self::new(
                Code::Unimplemented,
                "the server does not offer this call; it is another of the services, or another version",
            );
        }
        let Some(mut cause) = std::error::Error::source(&status) else {
            // The headers of one call's response do not belong in another's.
            return Self(Status::with_details(status.code(), status.message(), status.details().to_vec().into()));
        };
        // A failure of the transport says what happened only in its innermost cause.
        while let Some(inner) = cause.source() {
            cause = inner;
        }
        Self::new(Code::Unavailable, cause.to_string())
    }
}

/// A service's error stops here, so this is where it is logged.
impl From<Error> for Status {
    fn from(Error(status): Error) -> Self {
        let (code, message) = (status.code(), status.message());
        if matches!(code, Code::Internal | Code::Unknown | Code::Unavailable | Code::DataLoss) {
            tracing::warn!(?code, "{message}");
        } else {
            tracing::debug!(?code, "{message}");
        }
        status
    }
}

impl From<tarn_store::Error> for Error {
    fn from(error: tarn_store::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::Invalid => Code::InvalidArgument,
            // Files are asked for only when something stored names them.
            ErrorKind::NotFound => return Self::new(Code::DataLoss, format!("{error}{IF_MISSING}")),
            ErrorKind::Damaged => Code::DataLoss,
            ErrorKind::Denied => Code::PermissionDenied,
            ErrorKind::Unavailable => Code::Unavailable,
            ErrorKind::Refused => Code::FailedPrecondition,
        };
        Self::new(code, error.to_string())
    }
}

impl From<tarn_history::Error> for Error {
    fn from(error: tarn_history::Error) -> Self {
        match error {
            tarn_history::Error::Invalid(message) => Self::new(Code::InvalidArgument, message),
            tarn_history::Error::NotFound(message) => Self::new(Code::NotFound, message),
            tarn_history::Error::Store(error) => error.into(),
        }
    }
}

impl From<tarn_table::Error> for Error {
    fn from(error: tarn_table::Error) -> Self {
        match error {
            tarn_table::Error::Invalid(message) => Self::new(Code::InvalidArgument, message),
            tarn_table::Error::NotFound(message) => Self::new(Code::NotFound, message),
            tarn_table::Error::Conflict(message) => Self::new(Code::Aborted, message),
            tarn_table::Error::Unsupported(message) => Self::new(Code::Unimplemented, message),
            tarn_table::Error::Store(error) => error.into(),
        }
    }
}

impl From<tarn_format::Error> for Error {
    fn from(error: tarn_format::Error) -> Self {
        tarn_table::Error::from(error).into()
    }
}

impl From<tarn_parquet::Error> for Error {
    fn from(error: tarn_parquet::Error) -> Self {
        tarn_table::Error::from(error).into()
    }
}
