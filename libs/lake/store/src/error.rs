//! What the failures of the object store and of the file system mean.

use tarn_error::{Detail, Error, ErrorKind, root_cause};

/// Sorts a failure of the file system.
pub(crate) fn from_io(action: impl std::fmt::Display, error: std::io::Error) -> Error {
    use std::io::ErrorKind as Io;
    // The task that made the call has panicked.
    let is_bug = error.get_ref().is_some_and(|inner| inner.is::<tokio::task::JoinError>());
    let kind = match error.kind() {
        _ if is_bug => ErrorKind::Internal,
        Io::PermissionDenied | Io::ReadOnlyFilesystem => ErrorKind::Denied,
        Io::NotADirectory | Io::AlreadyExists | Io::InvalidFilename => ErrorKind::Refused,
        _ => ErrorKind::Unavailable,
    };
    Error::new(kind, format!("cannot {action}: {error}")).with_source(error)
}

/// Sorts a failure of object_store, on S3 or on disk.
pub(crate) fn classify(action: &str, location: &crate::Location, error: object_store::Error) -> Error {
    use object_store::Error as Store;
    let text = error.to_string();
    // object_store keeps S3's error code only in the text of the response. `test_operations.py` meets a real one.
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    let (kind, cause) = match (&error, code.map(|(code, _)| code)) {
        (_, Some("NoSuchBucket")) => {
            let bucket = location.bucket().unwrap_or_default();
            (ErrorKind::Refused, format!("the bucket {bucket} does not exist; create it first"))
        }
        (Store::NotFound { .. }, _) => return missing_file(format!("cannot {action} {location}: it does not exist")),
        (Store::PermissionDenied { .. } | Store::Unauthenticated { .. }, code) => {
            let code = code.unwrap_or("AccessDenied");
            let remedy = "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the bucket's policy";
            (ErrorKind::Denied, format!("S3 refused the credentials ({code}); {remedy}"))
        }
        _ => {
            let cause = root_cause(&error).to_string();
            let full = if text.contains(&cause) { text } else { format!("{text}: {cause}") };
            (ErrorKind::Unavailable, full)
        }
    };
    Error::new(kind, format!("cannot {action} {location}: {cause}")).with_source(error)
}

/// Tarn asks for a file only when something stored names it, so a file that is missing is damage.
fn missing_file(message: String) -> Error {
    let advice = "If it belongs to a past version, that has expired; otherwise run tarn fsck";
    Error::new(ErrorKind::Damaged, message).with_detail(Detail::MissingFile).with_advice(advice)
}
