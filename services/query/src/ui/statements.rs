//! Runs the statements of the pages and of the console.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use serde::Deserialize;
use serde_json::{Value, json};
use tarn_statements::{Connection, Parameters, Submitted};
use tonic::Status;

use super::grid::Download;
use super::{Result, Ui, Version, grid};
use crate::state;

const MAX_CONSOLE_ROWS: usize = 1000;
/// Listings such as `SHOW DIFF` take no `LIMIT`, and the browser pages them.
const MAX_PAGE_ROWS: usize = 100_000;
const PURPOSE: &str = "console";

#[derive(Deserialize)]
pub(super) struct Statement {
    sql: String,
    parameters: Vec<Parameter>,
    #[serde(flatten)]
    place: Version,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Parameter {
    Text(String),
    Integer(i64),
}

#[derive(Deserialize)]
pub(super) struct Script {
    sql: String,
    /// The connection's token. The connection's dialect decides where a string literal ends.
    token: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct ConsoleStatement {
    sql: String,
    #[serde(rename = "ref")]
    reference: String,
    /// The connection as the last statement left it. The token travels with the browser, so any replica can answer.
    token: Option<String>,
}

/// A statement of a page's own, on a new connection.
pub(super) async fn run(ui: Ui, Statement { sql, parameters, place }: Statement) -> Result<Value> {
    Ok(ui.execute(&sql, &bind(parameters)?, place.connection(), MAX_PAGE_ROWS, Download::None).await?.0)
}

pub(super) async fn split(ui: Ui, Script { sql, token }: Script) -> Result<Value> {
    let connection = token.map(|token| ui.unseal(&token)).transpose()?.unwrap_or_default();
    Ok(tarn_parser::split(&sql, connection.dialect()).into())
}

pub(super) async fn run_in_console(
    ui: Ui,
    ConsoleStatement { sql, reference, token }: ConsoleStatement,
) -> Result<Value> {
    let mut connection = token.map(|token| ui.unseal(&token)).transpose()?.unwrap_or_default();
    if connection.reference != reference {
        if connection.transaction.is_some() {
            let problem = format!("a transaction is open on {}; end it first", connection.reference);
            return Err(Status::failed_precondition(problem).into());
        }
        (connection.reference, connection.commit) = (reference, None);
    }
    let (result, connection) =
        ui.execute(&sql, &Parameters::default(), connection, MAX_CONSOLE_ROWS, Download::Csv).await?;
    let session = json!({
        "token": ui.signer.seal_text(PURPOSE, &state::encode(&connection)),
        "ref": connection.reference,
        "commit": connection.commit,
        "namespace": connection.namespace.join("."),
        "settings": connection.settings,
        "views": Vec::from_iter(connection.temporary_views.keys()),
        "inTransaction": connection.transaction.is_some(),
    });
    Ok(json!({ "result": result, "session": session }))
}

impl Ui {
    /// The result, and the connection afterwards.
    async fn execute(
        &self,
        sql: &str,
        parameters: &Parameters,
        connection: Connection,
        max_rows: usize,
        download: Download,
    ) -> Result<(Value, Connection)> {
        let submitted = self.runner.submit(sql, parameters, &connection).await?;
        let is_query = matches!(submitted, Submitted::Read(..));
        let (rows, connection) = match submitted {
            Submitted::Read(read, _) => (self.runner.read(&read, parameters).await?, connection),
            Submitted::Done(done) => (done.result.into(), done.connection),
        };
        let mut result = grid::from_rows(rows, max_rows, download).await?;
        result["isQuery"] = is_query.into();
        Ok((result, connection))
    }

    fn unseal(&self, token: &str) -> Result<Connection, Status> {
        self.signer.open_text(PURPOSE, token).map(state::decode).ok_or_else(|| {
            Status::invalid_argument(
                "the console's session is damaged or from another lake or user; press Reset session",
            )
        })
    }
}

fn bind(parameters: Vec<Parameter>) -> Result<Parameters> {
    if parameters.is_empty() {
        return Ok(Parameters::default());
    }
    let row = RecordBatch::try_from_iter(parameters.into_iter().map(|parameter| -> (_, ArrayRef) {
        match parameter {
            Parameter::Text(text) => ("", Arc::new(StringArray::from(vec![text]))),
            Parameter::Integer(number) => ("", Arc::new(Int64Array::from(vec![number]))),
        }
    }))?;
    Ok(Parameters::new(&row.schema(), vec![row]))
}
