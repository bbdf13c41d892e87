//! `tarn health`, for images that have no other client.

use std::time::Duration;

use anyhow::{Context, ensure};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// tarn serve, or any service of a cluster
    #[arg(long, env = "TARN_SERVER", value_name = "URI", default_value = "grpc://127.0.0.1:32010")]
    server: String,
}

pub(crate) async fn run(Args { server }: Args) -> anyhow::Result<()> {
    let mut client = HealthClient::new(tarn_rpc::connect(&server)?);
    let answer = tokio::time::timeout(TIMEOUT, client.check(HealthCheckRequest::default())).await;
    let answer = answer.with_context(|| format!("{server} does not answer"))?.map_err(tarn_rpc::Error::from);
    let status = answer.with_context(|| format!("cannot reach {server}"))?.into_inner().status();
    ensure!(status == ServingStatus::Serving, "{server} is not ready; its /readyz page says why");
    Ok(())
}
