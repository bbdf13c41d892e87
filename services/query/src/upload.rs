//! Reads what a client sends with `DoPut`: a command, and then rows to load or to bind.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use arrow_flight::decode::{DecodedPayload, FlightDataDecoder};
use arrow_flight::error::FlightError;
use arrow_flight::{FlightData, FlightDescriptor};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use tarn_error::ErrorKind;
use tarn_statements::{Error, Result, Rows};
use tarn_transport::kind_of;
use tonic::{Status, Streaming};

/// A compressed batch says how large it will be, and that much is then set aside for it.
const MAX_BATCH_BYTES: u64 = 1 << 30;

pub(crate) type Messages = BoxStream<'static, Result<FlightData, Status>>;

/// The command, and all messages. The client may take `patience` for each.
pub(crate) async fn open(
    messages: Streaming<FlightData>,
    patience: Duration,
) -> Result<(FlightDescriptor, Messages), Status> {
    let messages = stream::try_unfold(messages, move |mut messages| async move {
        let next = tokio::time::timeout(patience, messages.message()).await.map_err(|_| {
            let patience = humantime::format_duration(patience);
            Status::deadline_exceeded(format!("the client sent nothing for {patience}, which is the --client-timeout"))
        });
        next??.map(|message| check_size(&message).map(|()| (message, messages))).transpose()
    });
    let mut messages = messages.boxed();
    let first = messages.try_next().await?.unwrap_or_default();
    // ADBC sends its command along with the first batch, and so sends nothing if there is none.
    let descriptor = first.flight_descriptor.clone().ok_or_else(|| {
        Status::invalid_argument(
            "the call carries no command; a bulk load or a binding needs at least one batch, which may be empty",
        )
    })?;
    Ok((descriptor, stream::iter([Ok(first)]).chain(messages).boxed()))
}

fn check_size(FlightData { data_header, data_body, .. }: &FlightData) -> Result<(), Status> {
    let header = arrow::ipc::root_as_message(data_header).ok();
    let batch = header
        .and_then(|header| header.header_as_record_batch().or_else(|| header.header_as_dictionary_batch()?.data()));
    let Some(buffers) = batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers()) else {
        return Ok(());
    };
    let declared = buffers.iter().filter(|buffer| buffer.length() > 0).filter_map(|buffer| {
        let start = data_body.get(usize::try_from(buffer.offset()).ok()?..)?;
        u64::try_from(i64::from_le_bytes(*start.first_chunk()?)).ok()
    });
    if declared.fold(0, u64::saturating_add) <= MAX_BATCH_BYTES {
        return Ok(());
    }
    Err(Status::out_of_range(format!(
        "a batch has more than {MAX_BATCH_BYTES} bytes once it is unpacked; send smaller ones"
    )))
}

/// `None` if not even a schema comes. `what` names the rows in errors.
pub(crate) async fn rows(messages: Messages, what: &'static str) -> Result<Option<Rows>> {
    let malformed = move |cause: &str| Error::new(ErrorKind::Invalid, format!("cannot read the {what}: {cause}"));
    // Some clients send the command in a message of its own.
    let messages =
        messages.try_filter(|message| future::ready(!(message.data_header.is_empty() && message.data_body.is_empty())));
    // Arrow's decoder panics on some malformed messages.
    let decoded = AssertUnwindSafe(FlightDataDecoder::new(messages.map_err(FlightError::from))).catch_unwind();
    let mut payloads = decoded.map(move |decoded| match decoded {
        Ok(Ok(decoded)) => Ok(decoded.payload),
        Ok(Err(FlightError::Tonic(status)))
            if matches!(kind_of(status.code()), ErrorKind::TimedOut | ErrorKind::TooLarge) =>
        {
            Err(Error::new(kind_of(status.code()), format!("cannot read the {what}: {}", status.message())))
        }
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
