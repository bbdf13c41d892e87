//! Failures of a statement, each with its gRPC code.

pub(crate) mod unknown;
mod wording;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use tonic::{Code, Status};

use self::unknown::Unknown;

/// The result of running a statement.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of a statement.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(tarn_rpc::Error, Option<Box<Unknown>>);

impl Error {
    /// Makes an error.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self(tarn_rpc::Error::new(code, message), None)
    }

    /// The code.
    pub fn code(&self) -> Code {
        self.0.code()
    }

    pub(crate) fn is_lost_replica(&self) -> bool {
        tarn_distributed::is_lost_replica(&self.0)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(Code::NotFound, message)
    }

    pub(crate) fn context(self, context: impl std::fmt::Display) -> Self {
        Self(self.0.context(context), None)
    }

    pub(crate) fn about(self, name: Unknown) -> Self {
        Self(self.0, Some(Box::new(name)))
    }

    pub(crate) fn unknown(&self) -> Option<&Unknown> {
        self.1.as_deref()
    }
}

/// Turns the error with this code, which `IF EXISTS` or `IF NOT EXISTS` forgives, into `None`.
pub(crate) fn forgive<T>(result: Result<T>, code: Code, forgiven: bool) -> Result<Option<T>> {
    match result {
        Err(error) if forgiven && error.code() == code => Ok(None),
        result => result.map(Some),
    }
}

impl From<Error> for Status {
    fn from(Error(error, _): Error) -> Self {
        error.into()
    }
}

macro_rules! coded_by_rpc {
    ($($source:ty),+) => {
        $(impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self(error.into(), None)
            }
        })+
    };
}

coded_by_rpc!(tarn_rpc::Error, tarn_format::Error, tarn_store::Error, tarn_history::Error, tarn_table::Error);

impl From<tarn_parser::Error> for Error {
    fn from(error: tarn_parser::Error) -> Self {
        match error {
            tarn_parser::Error::Unsupported(_) => Self::new(Code::Unimplemented, error.to_string()),
            _ => Self::invalid(error.to_string()),
        }
    }
}

impl From<tarn_parquet::Error> for Error {
    fn from(error: tarn_parquet::Error) -> Self {
        match error {
            tarn_parquet::Error::Invalid(message) => Self::invalid(message),
            tarn_parquet::Error::Unsupported(message) => Self::new(Code::Unimplemented, message),
            tarn_parquet::Error::Store(error) => error.into(),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        use DataFusionError as E;
        if let Some(error) = unknown::in_plan(&error) {
            return error;
        }
        let root = error.find_root();
        let code = match root {
            E::External(cause) => return external(cause.as_ref()),
            E::ArrowError(cause, _) => return Self::new(arrow_code(cause), cause.to_string()),
            E::Plan(message) => return Self::invalid(wording::plain(message)),
            E::NotImplemented(message) => return Self::new(Code::Unimplemented, wording::plain(message)),
            E::ResourcesExhausted(cause) => {
                return Self::new(
                    Code::ResourceExhausted,
                    format!("the statement needs more memory than --memory-limit leaves it: {cause}"),
                );
            }
            E::SQL(..) | E::SchemaError(..) | E::Execution(_) | E::Configuration(_) => Code::InvalidArgument,
            _ => Code::Internal,
        };
        Self::new(code, root.message())
    }
}

fn arrow_code(error: &ArrowError) -> Code {
    match error {
        ArrowError::NotYetImplemented(_) => Code::Unimplemented,
        ArrowError::MemoryError(_) | ArrowError::OffsetOverflowError(_) => Code::ResourceExhausted,
        ArrowError::IoError(..) | ArrowError::ExternalError(_) => Code::Internal,
        _ => Code::InvalidArgument,
    }
}

/// Finds the code of one of Tarn's errors that passed through DataFusion.
fn external(cause: &(dyn std::error::Error + 'static)) -> Error {
    fn known<E: std::error::Error + Clone + Into<Error> + 'static>(
        cause: &(dyn std::error::Error + 'static),
    ) -> Option<Error> {
        cause.downcast_ref::<E>().cloned().map(Into::into)
    }
    let kinds = [known::<Error>, known::<tarn_parquet::Error>, known::<tarn_table::Error>, known::<tarn_parser::Error>];
    // A task's panic. From a worker only its text comes.
    if cause.to_string().strip_prefix("task ").is_some_and(|rest| rest.contains(" panicked")) {
        return Error::new(Code::Internal, format!("the statement hit a bug: {cause}"));
    }
    // What else DataFusion wraps this way comes from functions, such as a malformed regular expression.
    kinds
        .iter()
        .find_map(|known| known(cause))
        .or_else(|| tarn_distributed::unpack_error(&cause.to_string()).map(Error::from))
        .unwrap_or_else(|| Error::invalid(cause.to_string()))
}
