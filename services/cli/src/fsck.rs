//! `tarn fsck`

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use tarn_rpc::CompactionClient;
use tarn_service::S3Args;
use tarn_store::{EmbeddedRefStore, Lake, Location, Warehouse};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A running tarn serve or tarn-compaction, such as grpc://127.0.0.1:32010, to use in place of a data dir
    #[arg(long, env = "TARN_SERVER", value_name = "URI", conflicts_with = "data_dir")]
    server: Option<String>,
    /// The folder with the lake's refs
    #[arg(long, env = "TARN_DATA_DIR", value_name = "DIR", default_value = "tarn-data")]
    data_dir: PathBuf,
    #[command(flatten)]
    s3: S3Args,
}

pub(crate) async fn run(Args { server, data_dir, s3 }: Args) -> anyhow::Result<()> {
    let found = match server {
        Some(uri) => CompactionClient::new(tarn_service::connect(&uri)?).check().await?,
        None if !EmbeddedRefStore::exists(&data_dir) => bail!("there is no lake in {}", data_dir.display()),
        None => {
            let warehouse = Warehouse::InDataDir(Location::from_path(&data_dir.join("warehouse"))?);
            let lake = Lake::open(Arc::new(EmbeddedRefStore::open(&data_dir)?), s3.storage(), warehouse).await?;
            tarn_maintenance::check_lake(&lake).await?
        }
    };
    let mut stdout = std::io::stdout();
    found.problems.iter().try_for_each(|problem| writeln!(stdout, "{problem}"))?;
    writeln!(
        stdout,
        "Checked: refs {}, commits {}, table and view versions {}, files {}",
        found.refs, found.commits, found.versions, found.files
    )?;
    match found.problem_count {
        0 => Ok(writeln!(stdout, "No damage found")?),
        1 => bail!("the lake is damaged in 1 place"),
        count => bail!("the lake is damaged in {count} places"),
    }
}
