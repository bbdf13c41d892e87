//! Which replicas of a service are running. A lease says only that one was there a moment ago, so
//! nothing but routing may depend on it.

use std::time::Duration;

use etcd_client::PutOptions;

use crate::{EtcdRefStore, Order, RefStore, Result};

const MAX_MEMBERS: usize = 1000;

/// The replicas of one service.
#[derive(Clone)]
pub struct Membership {
    store: EtcdRefStore,
    prefix: String,
    lease: Option<i64>,
}

impl Membership {
    /// How long a replica stays listed after it last renewed its place.
    pub const LEASE: Duration = Duration::from_secs(5);

    /// The replicas of `service` in the lake of `store`.
    pub fn new(store: EtcdRefStore, service: &str) -> Self {
        Self { store, prefix: format!("members/{service}/"), lease: None }
    }

    /// Their addresses, in order.
    pub async fn list(&self) -> Result<Vec<String>> {
        let keys = self.prefix.clone()..format!("{}0", self.prefix.trim_end_matches('/'));
        let found = self.store.list(keys, Order::Ascending, MAX_MEMBERS).await?;
        Ok(found.into_iter().filter_map(|found| Some(found.key.strip_prefix(&self.prefix)?.to_owned())).collect())
    }

    /// Lists this replica at `address` for another [`Self::LEASE`].
    pub async fn renew(&mut self, address: &str) -> Result<()> {
        let (store, mut leases) = (&self.store, self.store.leases.clone());
        if let Some(lease) = self.lease {
            // Opening the stream renews the lease once, and fails if it has run out.
            if store.call(leases.keep_alive(lease)).await.is_ok() {
                return Ok(());
            }
        }
        let lease = store.call(leases.grant(Self::LEASE.as_secs().cast_signed(), None)).await?.id();
        let (key, options) = (store.key(&format!("{}{address}", self.prefix)), PutOptions::new().with_lease(lease));
        store.call(store.client.clone().put(key, "", Some(options))).await?;
        self.lease = Some(lease);
        Ok(())
    }

    /// Takes this replica off the list at once.
    pub async fn leave(&mut self) -> Result<()> {
        let Some(lease) = self.lease.take() else { return Ok(()) };
        self.store.call(self.store.leases.clone().revoke(lease)).await.map(drop)
    }
}
