//! The headers by which a call chooses its ref, namespace, dialect and types. The headers need no state, so any client
//! can use them.

use std::path::PathBuf;

use http::HeaderMap;
use percent_encoding::percent_decode;
use tarn_error::ErrorKind;
use tarn_parser::{DIALECT, Dialect};
use tarn_server::SameUser;
use tarn_statements::{Connection, Error};
use tonic::{Request, Status};

use crate::result_types::ResultTypes;

const REF: &str = "tarn-ref";
const NAMESPACE: &str = "tarn-namespace";
const DIALECT_HEADER: &str = "tarn-dialect";
const TYPES: &str = "tarn-types";
/// The header in which a local shell sends its working directory.
pub const FOLDER_HEADER: &str = "tarn-folder";

/// The working directory of a caller who may use their own files. From anyone else the header means nothing.
pub(crate) fn own_folder<T>(request: &Request<T>) -> Result<Option<PathBuf>, Status> {
    match request.extensions().get::<SameUser>() {
        Some(SameUser) => Ok(text(request.metadata().as_ref(), FOLDER_HEADER)?.map(PathBuf::from)),
        None => Ok(None),
    }
}

pub(crate) fn result_types<T>(request: &Request<T>) -> Result<ResultTypes, Status> {
    match text(request.metadata().as_ref(), TYPES)?.as_deref() {
        None | Some("exact") => Ok(ResultTypes::Exact),
        Some("basic") => Ok(ResultTypes::Basic),
        Some(other) => Err(Status::invalid_argument(format!("the header {TYPES} is exact or basic, not {other}"))),
    }
}

/// What a call's headers choose. The choice holds for that call alone, and overrides the connection's own choice.
#[derive(Default)]
pub(crate) struct HeaderChoices {
    reference: Option<String>,
    namespace: Option<Vec<String>>,
    dialect: Option<Dialect>,
}

impl HeaderChoices {
    pub(crate) fn from_headers(headers: &HeaderMap) -> Result<Self, Status> {
        let namespace = text(headers, NAMESPACE)?.map(|name| name.split('.').map(str::to_owned).collect());
        let dialect = text(headers, DIALECT_HEADER)?.map(|name| name.parse()).transpose().map_err(Error::from)?;
        Ok(Self { reference: text(headers, REF)?, namespace, dialect })
    }

    pub(crate) fn over(&self, mut connection: Connection) -> Connection {
        if let Some(reference) = &self.reference {
            (connection.reference, connection.commit) = (reference.clone(), None);
        }
        if let Some(namespace) = &self.namespace {
            connection.namespace.clone_from(namespace);
        }
        connection.settings.extend(self.dialect.map(|dialect| (DIALECT.to_owned(), dialect.name().to_owned())));
        connection
    }

    /// Takes the choice out of the connection that a statement has left, and puts back what `carried` had.
    pub(crate) fn lifted(&self, mut changed: Connection, carried: &Connection) -> Result<Connection, Status> {
        if let Some(reference) = &self.reference {
            if changed.reference != *reference || changed.commit.is_some() {
                return Err(contradicted(REF, reference));
            }
            (changed.reference, changed.commit) = (carried.reference.clone(), carried.commit.clone());
        }
        if let Some(namespace) = self.namespace.as_ref().map(|parts| parts.join(".")) {
            if changed.namespace.join(".").to_lowercase() != namespace.to_lowercase() {
                return Err(contradicted(NAMESPACE, &namespace));
            }
            changed.namespace.clone_from(&carried.namespace);
        }
        if let Some(dialect) = self.dialect {
            if changed.settings.remove(DIALECT).is_some_and(|name| name != dialect.name()) {
                return Err(contradicted(DIALECT_HEADER, dialect.name()));
            }
            changed.settings.extend(carried.settings.get(DIALECT).map(|name| (DIALECT.to_owned(), name.clone())));
        }
        Ok(changed)
    }
}

fn contradicted(header: &str, value: &str) -> Status {
    let message = format!("the header {header} chooses {value} for each call; drop the header to choose another");
    Error::new(ErrorKind::Refused, message).into()
}

/// gRPC's headers are ASCII, so other letters come percent-encoded. Some clients send a header twice.
fn text(headers: &HeaderMap, name: &str) -> Result<Option<String>, Status> {
    let mut values = headers.get_all(name).into_iter();
    let Some(first) = values.next() else { return Ok(None) };
    let problem = match percent_decode(first.as_bytes()).decode_utf8() {
        _ if values.any(|other| other != first) => "is given twice, with different values",
        Ok(text) if text.is_empty() => "is empty",
        Ok(text) => return Ok(Some(text.into_owned())),
        Err(_) => "is not percent-encoded UTF-8",
    };
    Err(Status::invalid_argument(format!("the header {name} {problem}")))
}
