//! Reads a bulk load's command and rows.

use std::panic::AssertUnwindSafe;

use arrow_flight::FlightData;
use arrow_flight::decode::{DecodedPayload, FlightDataDecoder};
use arrow_flight::error::FlightError;
use arrow_flight::sql::server::PeekableFlightDataStream;
use arrow_flight::sql::{CommandStatementIngest, TableExistsOption, TableNotExistOption};
use futures::{StreamExt, TryStreamExt, future};
use tarn_session::{Error, IfExists, Ingest, Result, Rows};
use tonic::Code;

pub(crate) fn destination(command: CommandStatementIngest) -> Result<Ingest> {
    let unsupported =
        |what: &str| Err(Error::new(Code::Unimplemented, format!("a bulk load with {what} is not supported")));
    if command.temporary {
        return unsupported("a temporary table");
    }
    if command.transaction_id.is_some() {
        return unsupported("a transaction");
    }
    if let Some(option) = command.options.keys().next() {
        return unsupported(&format!("the option {option}"));
    }
    let options = command.table_definition_options.unwrap_or_default();
    Ok(Ingest {
        catalog: command.catalog.filter(|name| !name.is_empty()),
        namespace: command.schema.filter(|name| !name.is_empty()),
        table: command.table,
        create: options.if_not_exist() == TableNotExistOption::Create,
        if_exists: match options.if_exists() {
            TableExistsOption::Append => IfExists::Append,
            TableExistsOption::Replace => IfExists::Replace,
            TableExistsOption::Fail | TableExistsOption::Unspecified => IfExists::Fail,
        },
    })
}

pub(crate) async fn rows(messages: PeekableFlightDataStream) -> Result<Rows> {
    // Some clients send the command in a message of its own.
    let messages = messages.try_filter(|message: &FlightData| future::ready(!message.data_header.is_empty()));
    // Arrow's decoder panics on some malformed messages.
    let decoded = AssertUnwindSafe(FlightDataDecoder::new(messages.map_err(FlightError::from))).catch_unwind();
    let mut payloads = decoded.map(|decoded| match decoded {
        Ok(Ok(decoded)) => Ok(decoded.payload),
        Ok(Err(error)) => Err(malformed(&error.to_string())),
        Err(_) => Err(malformed("a message is not valid Arrow data")),
    });
    let Some(DecodedPayload::Schema(schema)) = payloads.try_next().await? else {
        return Err(malformed("it does not start with a schema"));
    };
    let batches = payloads.try_filter_map(async |payload| match payload {
        DecodedPayload::RecordBatch(batch) => Ok(Some(batch)),
        DecodedPayload::Schema(_) => Err(malformed("it has a second schema")),
        DecodedPayload::None => Ok(None),
    });
    Ok(Rows { schema, batches: batches.boxed() })
}

fn malformed(cause: &str) -> Error {
    Error::new(Code::InvalidArgument, format!("cannot read the bulk load: {cause}"))
}
