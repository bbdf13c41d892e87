//! Loads CSV files into a table, each exactly once, however often the program is killed and started again.
//!
//! `ingest ADDRESS TABLE FILE...`

mod lake;

use std::fs::File;
use std::process::ExitCode;
use std::sync::Arc;

use tarn_client::arrow::csv::ReaderBuilder;
use tarn_client::arrow::csv::reader::Format;
use tarn_client::arrow::datatypes::Schema;
use tarn_client::{Client, Table};

const USAGE: &str = "ingest ADDRESS TABLE FILE...";

#[tokio::main]
async fn main() -> ExitCode {
    lake::run(USAGE, ingest).await
}

async fn ingest(client: Client, arguments: &[String]) -> lake::Outcome {
    let (name, files) = arguments.split_first().ok_or(format!("usage: {USAGE}"))?;
    let table = client.catalog("main").load_table(name).await?;
    for path in files {
        load(&table, path).await.map_err(|error| format!("{path}: {error}"))?;
    }
    Ok(())
}

async fn load(table: &Table, path: &str) -> lake::Outcome {
    // This only saves work. The key on the write is what keeps the rows from landing twice.
    if table.find_commit(path).await?.is_some() {
        println!("{path}: loaded before");
        return Ok(());
    }
    // The header gives the columns, and the table their types.
    let (format, known) = (Format::default().with_header(true), table.describe().await?.schema);
    let (header, _) = format.infer_schema(File::open(path)?, Some(0))?;
    let fields = header.fields().iter().map(|field| known.field_with_name(field.name()).cloned());
    let schema = Schema::new(fields.collect::<Result<Vec<_>, _>>()?);

    let mut write = table.append().idempotency_key(path).message(format!("Load {path}"));
    for batch in ReaderBuilder::new(Arc::new(schema)).with_format(format).build(File::open(path)?)? {
        write.write(&batch?).await?;
    }
    println!("{path}: {} rows", write.commit().await?.rows_added);
    Ok(())
}
