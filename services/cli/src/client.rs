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
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;

use crate::embedded::Embedded;
use crate::sharing::Link;

const STATE_HEADER: &str = "authorization";

/// One connection to a lake.
pub struct Client {
    pub(crate) flight: FlightServiceClient<Channel>,
    state: Option<AsciiMetadataValue>,
    pub(crate) link: Link,
}

/// A statement's result.
pub struct Answer {
    /// The schema that the server announced.
    pub schema: SchemaRef,
    /// The rows.
    pub batches: BoxStream<'static, anyhow::Result<RecordBatch>>,
}

impl Client {
    /// Connects to a lake in this process.
    pub async fn local(embedded: Arc<Embedded>) -> anyhow::Result<Self> {
        Self::start(Link::private(embedded)).await
    }

    pub(crate) async fn start(link: Link) -> anyhow::Result<Self> {
        let flight = FlightServiceClient::new(link.channel()).max_decoding_message_size(tarn_rpc::MAX_MESSAGE_BYTES);
        let mut client = Self { flight, state: None, link };
        // The first call of any kind fetches the connection's state.
        client.flight_info(CommandGetSqlInfo::default()).await?;
        Ok(client)
    }

    /// Runs one statement. The server's errors are [`tarn_rpc::Error`]s.
    pub async fn run(&mut self, sql: &str) -> anyhow::Result<Answer> {
        let mut info = self.flight_info(CommandStatementQuery { query: sql.to_owned(), transaction_id: None }).await?;
        let ticket = info.endpoint.pop().and_then(|endpoint| endpoint.ticket).context("the server sent no ticket")?;
        let messages = self.flight.do_get(self.request(ticket)).await.map_err(tarn_rpc::Error::from)?.into_inner();
        let batches = FlightRecordBatchStream::new_from_flight_data(messages.err_into()).map_err(|error| match error {
            FlightError::Tonic(status) => tarn_rpc::Error::from(*status).into(),
            other => anyhow::Error::from(other),
        });
        Ok(Answer { schema: info.try_decode_schema()?.into(), batches: batches.boxed() })
    }

    async fn flight_info(&mut self, command: impl ProstMessageExt) -> tarn_rpc::Result<FlightInfo> {
        let request = self.request(FlightDescriptor::new_cmd(command.as_any().encode_to_vec()));
        let response = self.flight.get_flight_info(request).await?;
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
        request
    }
}
