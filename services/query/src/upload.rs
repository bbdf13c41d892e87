//! Reads what a client sends with `DoPut`: a command, and then rows to load or to bind.

use std::panic::AssertUnwindSafe;

use arrow_flight::decode::{DecodedPayload, FlightDataDecoder};
use arrow_flight::error::FlightError;
use arrow_flight::{FlightData, FlightDescriptor};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use tarn_session::{Error, Result, Rows};
use tonic::{Code, Status, Streaming};

pub(crate) type Messages = BoxStream<'static, Result<FlightData, Status>>;

/// The command, and all messages.
pub(crate) async fn open(mut messages: Streaming<FlightData>) -> Result<(FlightDescriptor, Messages), Status> {
    let first = messages.message().await?.unwrap_or_default();
    // ADBC sends its command along with the first batch, and so sends nothing if there is none.
    let descriptor = first.flight_descriptor.clone().ok_or_else(|| {
        Status::invalid_argument(
            "the call carries no command; a bulk load or a binding needs at least one batch, which may be empty",
        )
    })?;
    Ok((descriptor, stream::iter([Ok(first)]).chain(messages).boxed()))
}

/// `None` if not even a schema comes. `what` names the rows in errors.
pub(crate) async fn rows(messages: Messages, what: &'static str) -> Result<Option<Rows>> {
    let malformed = move |cause: &str| Error::new(Code::InvalidArgument, format!("cannot read the {what}: {cause}"));
    // Some clients send the command in a message of its own.
    let messages =
        messages.try_filter(|message| future::ready(!(message.data_header.is_empty() && message.data_body.is_empty())));
    // Arrow's decoder panics on some malformed messages.
    let decoded = AssertUnwindSafe(FlightDataDecoder::new(messages.map_err(FlightError::from))).catch_unwind();
    let mut payloads = decoded.map(move |decoded| match decoded {
        Ok(Ok(decoded)) => Ok(decoded.payload),
        Ok(Err(error)) => Err(malformed(&error.to_string())),
        Err(_) => Err(malformed("a message is not valid Arrow data")),
    });
    let schema = match payloads.try_next().await? {
        Some(DecodedPayload::Schema(schema)) => schema,
        Some(_) => return Err(malformed("it does not start with a schema")),
        None => return Ok(None),
    };
    let batches = payloads.try_filter_map(move |payload| {
        future::ready(match payload {
            DecodedPayload::RecordBatch(batch) => Ok(Some(batch)),
            DecodedPayload::Schema(_) => Err(malformed("it has a second schema")),
            DecodedPayload::None => Ok(None),
        })
    });
    Ok(Some(Rows { schema, batches: batches.boxed() }))
}
