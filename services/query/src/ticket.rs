//! Tickets. Redeeming one changes nothing, so a client may do it twice or never.

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::StreamExt;
use tarn_proto::query::v1 as proto;
use tarn_proto::query::v1::ticket::Source;
use tarn_session::{Error, Read, Result, Rows, Runner};
use tonic::Code;
use tracing::Instrument;

use crate::signer::Signer;
use crate::state;

const PURPOSE: &str = "ticket";

/// A ticket for a query that runs when it is redeemed.
pub(crate) fn for_read(signer: &Signer, Read { sql, connection, started_micros, commits }: Read) -> Vec<u8> {
    let trace_parent = tarn_telemetry::trace_parent().unwrap_or_default();
    let read = proto::Read { sql, connection: Some(state::encode(&connection)), started_micros, commits, trace_parent };
    signer.seal(PURPOSE, &proto::Ticket { source: Some(Source::Read(read.into())) })
}

/// A ticket that holds the short result of a statement that has run.
pub(crate) fn for_result(signer: &Signer, result: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), result.schema_ref())?;
    writer.write(result)?;
    Ok(signer.seal(PURPOSE, &proto::Ticket { source: Some(Source::Rows(writer.into_inner()?)) }))
}

pub(crate) async fn redeem(signer: &Signer, runner: &Runner, sealed: &[u8]) -> Result<Rows> {
    match signer.open::<proto::Ticket>(PURPOSE, sealed).and_then(|ticket| ticket.source) {
        Some(Source::Read(read)) => {
            let proto::Read { sql, connection, started_micros, commits, trace_parent } = *read;
            let read = Read { sql, connection: state::decode(connection.unwrap_or_default()), started_micros, commits };
            let span = tracing::info_span!(parent: None, "read");
            tarn_telemetry::continue_trace(&span, &trace_parent);
            let Rows { schema, mut batches } = runner.read(&read).instrument(span.clone()).await?;
            let batches = futures::stream::poll_fn(move |context| span.in_scope(|| batches.poll_next_unpin(context)));
            Ok(Rows { schema, batches: batches.boxed() })
        }
        Some(Source::Rows(bytes)) => {
            let batch = StreamReader::try_new(bytes.as_slice(), None)?.next();
            Ok(batch.unwrap_or_else(|| Err(ArrowError::IpcError("the ticket holds no result".to_owned())))?.into())
        }
        _ => Err(Error::new(
            Code::InvalidArgument,
            "the ticket is damaged or from another lake; run the statement again",
        )),
    }
}
