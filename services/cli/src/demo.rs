//! `tarn demo`

use std::io::Write;

use crate::client::Client;
use crate::embedded::Embedded;
use crate::output::{self, Format};

const STORY: &str = include_str!("demo.sql");

pub(crate) async fn run() -> anyhow::Result<()> {
    play().await.or_else(|error| if output::is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

async fn play() -> anyhow::Result<()> {
    let folder = tempfile::Builder::new().prefix("tarn-demo-").tempdir()?;
    let mut client = Client::local(Embedded::in_folder(folder.path()).await?.into()).await?;
    let mut stdout = std::io::stdout();
    for sql in tarn_sql::split(STORY) {
        writeln!(stdout, "{sql};")?;
        output::print(client.run(sql).await?, Format::Table).await?;
        writeln!(stdout)?;
    }
    Ok(writeln!(stdout, "The demo's lake is now deleted. For one that stays, run: tarn sql -e 'SHOW NAMESPACES'")?)
}
