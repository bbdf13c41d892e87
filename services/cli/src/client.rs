//! A Flight SQL connection. The library's own client does not follow the state that `USE` changes.

use std::sync::Arc;

use anyhow::Context;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{CommandGetSqlInfo, CommandStatementQuery, ProstMessageExt};
use arrow_flight::{FlightDescriptor, FlightInfo};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use prost::Message;
use tarn_error::{Detail, Error, ErrorKind, SqlPosition};
use tarn_transport::{CallHeaders, Stamped, from_status};
use tonic::metadata::AsciiMetadataValue;

use crate::embedded::Embedded;
use crate::sharing::Link;

const STATE_HEADER: &str = "authorization";

/// The connection's state, signed by the server. The state is valid in any process that runs the lake.
pub(crate) type State = Option<AsciiMetadataValue>;

/// One connection to a lake.
pub struct Client {
    pub(crate) flight: FlightServiceClient<Stamped>,
    state: State,
    /// The working directory, from which a local lake resolves the paths of files in SQL.
    folder: Option<AsciiMetadataValue>,
    pub(crate) link: Link,
}

/// A statement's result.
pub struct Answer {
    /// The schema that the server announced.
    pub schema: SchemaRef,
    /// The rows.
    pub batches: BoxStream<'static, anyhow::Result<RecordBatch>>,
}

impl Answer {
    /// All rows as text, in which NULL is empty.
    pub(crate) async fn texts(mut self) -> anyhow::Result<Vec<Vec<String>>> {
        let mut rows = Vec::new();
        while let Some(batch) = self.batches.try_next().await? {
            let row = |row: Vec<Option<String>>| Vec::from_iter(row.into_iter().map(Option::unwrap_or_default));
            rows.extend(crate::output::rows(&batch)?.into_iter().map(row));
        }
        Ok(rows)
    }
}

/// `text` as a string in SQL.
pub(crate) fn literal(text: &str) -> String {
    tarn_parser::Dialect::default().literal(text)
}

/// The detail of the server's error, if this is one.
pub(crate) fn detail(error: &anyhow::Error) -> Option<&Detail> {
    error.downcast_ref::<Error>()?.detail()
}

/// Cuts `at Line: 2, Column: 5` out of the message of an error that has this position.
pub(crate) fn cut_position(message: &str, position: SqlPosition) -> String {
    message
        .rsplit_once(&position.to_string())
        .map_or_else(|| message.to_owned(), |(before, after)| [before, after].concat())
}

/// Removes the position from an error, for a statement that the user has not seen.
pub(crate) fn without_position(error: anyhow::Error) -> anyhow::Error {
    match (error.downcast_ref::<Error>(), detail(&error)) {
        (Some(own), Some(Detail::Position(position))) => {
            Error::new(own.kind(), cut_position(own.cause(), *position)).into()
        }
        _ => error,
    }
}

/// Whether this is the server's error, of that kind.
pub(crate) fn has_kind(error: &anyhow::Error, kind: ErrorKind) -> bool {
    error.downcast_ref::<Error>().is_some_and(|error| error.kind() == kind)
}

impl Client {
    /// Connects to a lake in this process.
    pub async fn local(embedded: Arc<Embedded>) -> anyhow::Result<Self> {
        Self::start(Link::private(embedded)).await
    }

    pub(crate) async fn start(link: Link) -> anyhow::Result<Self> {
        let mut client = Self::resume(link, None);
        // The first call of any kind fetches the connection's state.
        client.flight_info(CommandGetSqlInfo::default()).await?;
        Ok(client)
    }

    pub(crate) fn resume(link: Link, state: State) -> Self {
        let flight = FlightServiceClient::new(CallHeaders(link.credential.clone()).on(link.channel()))
            .max_decoding_message_size(tarn_transport::MAX_MESSAGE_BYTES);
        let folder = std::env::current_dir().ok().filter(|_| link.is_local);
        let folder =
            folder.and_then(|path| utf8_percent_encode(path.to_str()?, NON_ALPHANUMERIC).to_string().parse().ok());
        Self { flight, state, folder, link }
    }

    pub(crate) fn into_state(self) -> State {
        self.state
    }

    /// Runs a statement that the user has not written, and whose result is small.
    pub(crate) async fn texts(&mut self, sql: &str) -> anyhow::Result<Vec<Vec<String>>> {
        self.run(sql).await.map_err(without_position)?.texts().await
    }

    /// Runs one statement. The server's errors are [`Error`]s.
    pub async fn run(&mut self, sql: &str) -> anyhow::Result<Answer> {
        let mut info = self.flight_info(CommandStatementQuery { query: sql.to_owned(), transaction_id: None }).await?;
        let ticket = info.endpoint.pop().and_then(|endpoint| endpoint.ticket).context("the server sent no ticket")?;
        let messages = self.flight.do_get(self.request(ticket)).await.map_err(from_status)?.into_inner();
        let batches = FlightRecordBatchStream::new_from_flight_data(messages.err_into()).map_err(|error| match error {
            FlightError::Tonic(status) => from_status(*status).into(),
            other => anyhow::Error::from(other),
        });
        // Rows that are always ready must not keep the caller from seeing a Ctrl-C.
        let batches = batches.then(|batch| tokio::task::yield_now().map(|()| batch));
        Ok(Answer { schema: info.try_decode_schema()?.into(), batches: batches.boxed() })
    }

    async fn flight_info(&mut self, command: impl ProstMessageExt) -> tarn_error::Result<FlightInfo> {
        let request = self.request(FlightDescriptor::new_cmd(command.as_any().encode_to_vec()));
        let response = self.flight.get_flight_info(request).await.map_err(from_status)?;
        if let Some(state) = response.metadata().get(STATE_HEADER) {
            self.state = Some(state.clone());
        }
        Ok(response.into_inner())
    }

    /// A request that carries the connection's state.
    pub(crate) fn request<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        if let Some(state) = &self.state {
            request.metadata_mut().insert(STATE_HEADER, state.clone());
        }
        if let Some(folder) = &self.folder {
            request.metadata_mut().insert(tarn_query::FOLDER_HEADER, folder.clone());
        }
        request
    }
}
