//! The Flight SQL calls.
//!
//! ADBC sends every statement down the query path, and may never fetch the result. So a statement's
//! effects happen in `GetFlightInfo`, once, and `DoGet` only reads.

use arrow::datatypes::Schema;
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::sql::server::{DoPutError, FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::*;
use arrow_flight::{
    Action, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo, HandshakeRequest, HandshakeResponse, IpcMessage,
    PutResult, SchemaAsIpc, Ticket,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use prost::bytes::Bytes;
use tarn_proto::query::v1::PreparedStatement;
use tarn_session::{Error, Runner, Submitted};
use tonic::{Request, Response, Status, Streaming};

use crate::signer::Signer;
use crate::state::CallState;
use crate::{batches, ingest, server_info, ticket};

type Result<T> = std::result::Result<T, Status>;
type Stream<T> = Response<BoxStream<'static, Result<T>>>;

pub(crate) struct FlightSql {
    pub(crate) runner: Runner,
    pub(crate) signer: Signer,
}

impl FlightSql {
    async fn submit(&self, sql: &str, state: &CallState) -> Result<Submitted> {
        tracing::debug!(sql, reference = state.connection.reference, "statement");
        let submitted = self.runner.submit(sql, &state.connection).await?;
        if let Submitted::Done(done) = &submitted {
            state.change_to(done.connection.clone())?;
        }
        Ok(submitted)
    }

    async fn query(&self, sql: &str, request: Request<FlightDescriptor>) -> Result<Response<FlightInfo>> {
        let (sealed, schema) = match self.submit(sql, CallState::of(&request)?.as_ref()).await? {
            Submitted::Read(read, schema) => (ticket::for_read(&self.signer, read), schema),
            Submitted::Done(done) => (ticket::for_result(&self.signer, &done.result)?, done.result.schema()),
        };
        flight_info(request, &TicketStatementQuery { statement_handle: sealed.into() }, &schema)
    }

    /// A query that is sent as an update still runs, so that its errors show.
    async fn update(&self, sql: &str, request: Request<PeekableFlightDataStream>) -> Result<i64> {
        match self.submit(sql, CallState::of(&request)?.as_ref()).await? {
            Submitted::Done(done) => Ok(done.rows_written),
            Submitted::Read(read, _) => {
                Ok(self.runner.read(&read).await?.batches.try_fold(0, async |_, _| Ok(0)).await?)
            }
        }
    }
}

/// Arrow's C++ client refuses an answer that does not repeat the descriptor.
fn flight_info(
    request: Request<FlightDescriptor>,
    ticket: &impl ProstMessageExt,
    schema: &Schema,
) -> Result<Response<FlightInfo>> {
    let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(ticket.as_any().encode_to_vec()));
    let info = FlightInfo::new().try_with_schema(schema).map_err(Error::from)?;
    Ok(Response::new(info.with_descriptor(request.into_inner()).with_endpoint(endpoint).with_ordered(true)))
}

fn prepared_sql(handle: Bytes) -> Result<String> {
    let prepared = PreparedStatement::decode(handle);
    Ok(prepared.map_err(|_| Status::invalid_argument("the prepared statement's handle is damaged"))?.sql)
}

fn refuse_transaction(id: Option<&Bytes>) -> Result<()> {
    id.filter(|id| !id.is_empty()).map_or(Ok(()), |_| {
        Err(Status::unimplemented(
            "Flight SQL's transaction ids are not supported; send BEGIN and COMMIT as statements",
        ))
    })
}

#[tonic::async_trait]
impl FlightSqlService for FlightSql {
    type FlightService = Self;

    /// There are no users to check. The reply's headers start the connection's state.
    async fn do_handshake(&self, _: Request<Streaming<HandshakeRequest>>) -> Result<Stream<HandshakeResponse>> {
        Ok(Response::new(futures::stream::iter([Ok(HandshakeResponse::default())]).boxed()))
    }

    async fn get_flight_info_statement(
        &self,
        command: CommandStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Result<Response<FlightInfo>> {
        refuse_transaction(command.transaction_id.as_ref())?;
        self.query(&command.query, request).await
    }

    async fn get_flight_info_prepared_statement(
        &self,
        command: CommandPreparedStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Result<Response<FlightInfo>> {
        self.query(&prepared_sql(command.prepared_statement_handle)?, request).await
    }

    async fn do_get_statement(&self, ticket: TicketStatementQuery, _: Request<Ticket>) -> Result<Stream<FlightData>> {
        Ok(Response::new(batches::encode(ticket::redeem(&self.signer, &self.runner, &ticket.statement_handle).await?)))
    }

    async fn do_put_statement_update(
        &self,
        command: CommandStatementUpdate,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64> {
        refuse_transaction(command.transaction_id.as_ref())?;
        self.update(&command.query, request).await
    }

    async fn do_put_prepared_statement_update(
        &self,
        command: CommandPreparedStatementUpdate,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64> {
        self.update(&prepared_sql(command.prepared_statement_handle)?, request).await
    }

    async fn do_put_statement_ingest(
        &self,
        command: CommandStatementIngest,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64> {
        let (state, destination) = (CallState::of(&request)?, ingest::destination(command)?);
        Ok(self.runner.ingest(destination, ingest::rows(request.into_inner()).await?, &state.connection).await?)
    }

    /// ADBC sends its command along with the first batch, and so sends nothing if there is none.
    async fn do_put_error_callback(
        &self,
        _: Request<PeekableFlightDataStream>,
        _: DoPutError,
    ) -> Result<Stream<PutResult>> {
        Err(Status::invalid_argument(
            "the call carries no command; a bulk load needs at least one batch, which may be empty",
        ))
    }

    async fn do_action_create_prepared_statement(
        &self,
        command: ActionCreatePreparedStatementRequest,
        request: Request<Action>,
    ) -> Result<ActionCreatePreparedStatementResult> {
        refuse_transaction(command.transaction_id.as_ref())?;
        let encode = |schema: &Schema| {
            IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default())).map_err(Error::from)
        };
        let schema = self.runner.describe(&command.query, &CallState::of(&request)?.connection).await?;
        Ok(ActionCreatePreparedStatementResult {
            prepared_statement_handle: PreparedStatement { sql: command.query }.encode_to_vec().into(),
            dataset_schema: encode(&schema)?.0,
            parameter_schema: encode(&Schema::empty())?.0,
        })
    }

    /// A handle holds nothing on the server.
    async fn do_action_close_prepared_statement(
        &self,
        _: ActionClosePreparedStatementRequest,
        _: Request<Action>,
    ) -> Result<()> {
        Ok(())
    }

    async fn get_flight_info_sql_info(
        &self,
        command: CommandGetSqlInfo,
        request: Request<FlightDescriptor>,
    ) -> Result<Response<FlightInfo>> {
        flight_info(request, &command, server_info::rows(command.clone())?.schema_ref())
    }

    async fn do_get_sql_info(&self, command: CommandGetSqlInfo, _: Request<Ticket>) -> Result<Stream<FlightData>> {
        Ok(Response::new(batches::encode(server_info::rows(command)?.into())))
    }

    /// The trait requires this, and nothing calls it.
    async fn register_sql_info(&self, _: i32, _: &SqlInfo) {}
}
