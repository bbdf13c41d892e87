//! How the replicas of a service make themselves known, and how others find them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use tarn_store::Membership;
use tokio::sync::watch;
use tonic::transport::Channel;

use crate::connect;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The address at which others reach a replica that listens on `grpc_addr`.
pub fn advertised(grpc_addr: SocketAddr, advertise_addr: Option<String>) -> anyhow::Result<String> {
    let is_reachable = !grpc_addr.ip().is_unspecified() && grpc_addr.port() != 0;
    let address = advertise_addr.or_else(|| is_reachable.then(|| grpc_addr.to_string()));
    let address =
        address.with_context(|| format!("other services cannot connect to {grpc_addr}; give --advertise-addr"))?;
    connect(&address).context("--advertise-addr is not valid")?;
    Ok(address)
}

/// Lists this replica at `address` for as long as `work` runs.
pub async fn announced(
    mut membership: Membership,
    address: &str,
    work: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    membership.renew(address).await?;
    let renewals = async {
        loop {
            tokio::time::sleep(Membership::LEASE / 4).await;
            if let Err(error) = membership.renew(address).await {
                tracing::debug!(%error, "cannot renew the lease");
            }
        }
    };
    let result = tokio::select! {
        result = work => result,
        never = renewals => never,
    };
    // If this fails, the lease runs out by itself.
    let _ = membership.leave().await;
    result
}

/// A channel to each replica, by address. The list is kept up to date until its last receiver is dropped.
pub async fn discover(membership: Membership) -> anyhow::Result<watch::Receiver<BTreeMap<String, Channel>>> {
    let (sender, receiver) = watch::channel(channels(membership.list().await?, &BTreeMap::new()));
    tokio::spawn(async move {
        while tokio::time::timeout(POLL_INTERVAL, sender.closed()).await.is_err() {
            // All leases can run out while etcd is away, and then the last list is the best guess.
            let listed = membership.list().await.unwrap_or_default();
            if !listed.is_empty() && !listed.iter().eq(sender.borrow().keys()) {
                tracing::info!(addresses = ?listed, "the replicas have changed");
                sender.send_modify(|known| *known = channels(listed, known));
            }
        }
    });
    Ok(receiver)
}

fn channels(addresses: Vec<String>, known: &BTreeMap<String, Channel>) -> BTreeMap<String, Channel> {
    let channel = |address: &String| known.get(address).cloned().or_else(|| connect(address).ok());
    addresses.into_iter().filter_map(|address| channel(&address).map(|channel| (address, channel))).collect()
}
