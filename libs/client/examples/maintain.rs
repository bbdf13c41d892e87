//! Lists a table's files, compacts them, expires all but the newest snapshot, and lists the files again.
//!
//! `maintain ADDRESS TABLE`

mod lake;

use std::process::ExitCode;
use std::time::SystemTime;

use tarn_client::{Client, Table};

const USAGE: &str = "maintain ADDRESS TABLE";

#[tokio::main]
async fn main() -> ExitCode {
    lake::run(USAGE, maintain).await
}

async fn maintain(client: Client, arguments: &[String]) -> lake::Outcome {
    let [name] = arguments else { return Err(format!("usage: {USAGE}").into()) };
    let table = client.catalog("main").load_table(name).await?;
    list("before", &table).await?;
    table.rewrite_data_files().option("min-input-files", "2").run().await?;
    let expiry = table.expire_snapshots().older_than(SystemTime::now()).retain_last(1).run().await?;
    println!("expired {} snapshots", expiry.count("expired_snapshots_count"));
    list("after", &table).await
}

async fn list(when: &str, table: &Table) -> lake::Outcome {
    for file in table.scan().files().await? {
        println!("{when}: {} rows, {} bytes, {}", file.rows, file.size_bytes, file.location);
    }
    Ok(())
}
