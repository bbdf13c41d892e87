//! The lake that a command only reads.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::bail;
use tarn_service::S3Args;
use tarn_store::{EmbeddedRefStore, Lake, Location, Warehouse};
use tonic::transport::Channel;

#[derive(clap::Args)]
pub(crate) struct SourceArgs {
    /// A running server, such as grpc://127.0.0.1:32010, to use in place of a data dir
    #[arg(long, env = "TARN_SERVER", value_name = "URI", conflicts_with = "data_dir")]
    server: Option<String>,
    /// The folder with the lake's refs
    #[arg(long, env = "TARN_DATA_DIR", value_name = "DIR", default_value = "tarn-data")]
    data_dir: PathBuf,
    #[command(flatten)]
    s3: S3Args,
}

pub(crate) enum Source {
    Server(Channel),
    Local(Lake),
}

impl SourceArgs {
    pub(crate) async fn open(self) -> anyhow::Result<Source> {
        let Self { server, data_dir, s3 } = self;
        match server {
            Some(uri) => Ok(Source::Server(tarn_rpc::connect(&uri)?)),
            None if !EmbeddedRefStore::exists(&data_dir) => bail!("there is no lake in {}", data_dir.display()),
            None => {
                let refs = Arc::new(EmbeddedRefStore::open(&data_dir)?);
                Ok(Source::Local(Lake::open(refs, s3.storage(), default_warehouse(&data_dir)?).await?))
            }
        }
    }
}

pub(crate) fn default_warehouse(data_dir: &Path) -> tarn_store::Result<Warehouse> {
    Location::from_path(&data_dir.join("warehouse")).map(Warehouse::InDataDir)
}

/// Names the service to ask, if the server was another.
pub(crate) fn hint(error: tarn_rpc::Error, service: &str) -> tarn_rpc::Error {
    match error.code() {
        tonic::Code::Unimplemented => error.context(format_args!("--server must be tarn serve or {service}")),
        _ => error,
    }
}
