//! Which coordinator a request goes to.
//!
//! Rendezvous hashing sends all requests for one ref to one coordinator, where they share a swap,
//! and moves few refs when one comes or goes. Any choice is safe.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tonic::transport::Channel;

/// The replicas of a service, by address.
pub type Members = BTreeMap<String, Channel>;

/// The coordinators that are running.
#[derive(Clone)]
pub struct Coordinators(watch::Receiver<Members>);

impl From<watch::Receiver<Members>> for Coordinators {
    fn from(members: watch::Receiver<Members>) -> Self {
        Self(members)
    }
}

impl From<Channel> for Coordinators {
    fn from(only: Channel) -> Self {
        Self(watch::channel([(String::new(), only)].into()).1)
    }
}

impl Coordinators {
    /// The coordinator for a ref, or after some failures, one further down its list.
    pub(crate) fn choose(&self, name: &str, failures: usize) -> Option<(String, Channel)> {
        let members = self.0.borrow();
        let mut ranked: Vec<_> = members.iter().collect();
        ranked.sort_by_cached_key(|(address, _)| Sha256::digest(format!("{address} {name}")).to_vec());
        let (address, channel) = ranked[failures.checked_rem(ranked.len())?];
        Some((address.clone(), channel.clone()))
    }

    /// Ends when a coordinator is no longer listed. One that hangs would never answer.
    pub(crate) async fn departure_of(&self, address: &str) {
        let is_fixed = self.0.clone().wait_for(|members| !members.contains_key(address)).await.is_err();
        if is_fixed {
            std::future::pending().await
        }
    }
}
