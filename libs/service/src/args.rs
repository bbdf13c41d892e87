//! Flags that several programs have.

use clap::Args;
use tarn_store::{Location, S3Config, Storage};

/// What is logged.
#[derive(Args, Clone, Debug)]
pub struct LogArgs {
    /// error, warn, info, debug or trace; or a filter such as "info,tarn_rpc=debug"
    #[arg(long, env = "TARN_LOG_LEVEL", value_name = "LEVEL", global = true)]
    pub(crate) log_level: Option<String>,
}

/// How to reach S3.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "S3 (keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)")]
pub struct S3Args {
    /// The URL of an S3-compatible server
    #[arg(long, env = "TARN_S3_ENDPOINT", value_name = "URL")]
    s3_endpoint: Option<String>,

    /// The region [default: AWS_REGION, or us-east-1]
    #[arg(long, env = "TARN_S3_REGION", value_name = "REGION")]
    s3_region: Option<String>,

    /// Put the bucket in the path, not in the host name [default: true with an endpoint]
    #[arg(long, env = "TARN_S3_PATH_STYLE", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    s3_path_style: Option<bool>,
}

impl S3Args {
    /// The storage that these flags describe.
    pub fn storage(&self) -> Storage {
        let Self { s3_endpoint: endpoint, s3_region: region, s3_path_style: path_style } = self.clone();
        Storage::new(S3Config { endpoint, region, path_style })
    }
}

/// Reads a flag that takes an S3 location, or a folder in any spelling.
pub fn parse_location(text: &str) -> tarn_store::Result<Location> {
    if !text.contains(":/") {
        return Location::from_path(text.as_ref());
    }
    let location: Location = text.parse()?;
    location.local_path().map_or(Ok(location), |path| Location::from_path(&path))
}

/// Reads a flag that takes an amount of memory.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.trim().to_ascii_lowercase().as_str() {
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        _ => None,
    };
    let size = digits.parse::<usize>().ok().zip(unit).and_then(|(count, unit)| count.checked_mul(unit));
    size.filter(|size| *size >= 64 << 20).ok_or_else(|| "give a whole number of MiB or GiB, at least 64MiB".to_owned())
}

/// Where a cluster's lake is.
#[cfg(feature = "etcd")]
#[derive(Args, Clone, Debug)]
pub struct ClusterArgs {
    /// etcd's client URLs, separated by commas
    #[arg(long, env = "TARN_ETCD", value_name = "URL", value_delimiter = ',', required = true)]
    etcd: Vec<String>,

    /// The prefix of the lake's keys, so that lakes can share an etcd
    #[arg(long, env = "TARN_ETCD_PREFIX", value_name = "PREFIX", default_value = "/tarn")]
    etcd_prefix: String,

    /// Where the lake's files are: s3://bucket/path, or a folder that all services see
    #[arg(long, env = "TARN_WAREHOUSE", value_name = "LOCATION", value_parser = parse_location)]
    warehouse: Location,

    #[command(flatten)]
    s3: S3Args,
}

#[cfg(feature = "etcd")]
impl ClusterArgs {
    /// Opens the lake, or creates it if both stores are new.
    pub async fn open(&self) -> tarn_store::Result<tarn_store::Lake> {
        let warehouse = tarn_store::Warehouse::Given(self.warehouse.clone());
        tarn_store::Lake::open(std::sync::Arc::new(self.etcd().await?), self.s3.storage(), warehouse).await
    }

    /// The lake's coordinators.
    pub async fn coordinators(&self) -> tarn_store::Result<tarn_store::Membership> {
        Ok(tarn_store::Membership::new(self.etcd().await?, "coordinator"))
    }

    /// The replicas of the lake's compaction service.
    pub async fn compactors(&self) -> tarn_store::Result<tarn_store::Membership> {
        Ok(tarn_store::Membership::new(self.etcd().await?, "compaction"))
    }

    async fn etcd(&self) -> tarn_store::Result<tarn_store::EtcdRefStore> {
        tarn_store::EtcdRefStore::connect(&self.etcd, &self.etcd_prefix).await
    }
}
