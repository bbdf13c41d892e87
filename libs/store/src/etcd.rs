//! The ref store of a cluster. Reads are linearizable, which is etcd's default.

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use etcd_client::{
    Client, Compare, CompareOp, ConnectOptions, GetOptions, KeyValue, KvClient, SortOrder, SortTarget, Txn, TxnOp,
};

use crate::error::root_cause;
use crate::{Error, ErrorKind, Order, RefStore, Result, Revision, Swap, Versioned};

const TIMEOUT: Duration = Duration::from_secs(5);

/// A ref store in etcd, under a key prefix.
#[derive(Clone)]
pub struct EtcdRefStore {
    pub(crate) client: KvClient,
    pub(crate) leases: etcd_client::LeaseClient,
    endpoints: String,
    prefix: String,
}

impl EtcdRefStore {
    /// Prepares a client. etcd is first contacted by the first call.
    pub async fn connect(endpoints: &[String], prefix: &str) -> Result<Self> {
        let options = ConnectOptions::new().with_connect_timeout(TIMEOUT).with_keep_alive(TIMEOUT, TIMEOUT);
        let shown = endpoints.join(",");
        let client = Client::connect(endpoints, Some(options))
            .await
            .map_err(|error| Error::new(ErrorKind::Invalid, format!("cannot use etcd at {shown}: {error}")))?;
        let prefix = format!("{}/", prefix.trim_end_matches('/'));
        Ok(Self { client: client.kv_client(), leases: client.lease_client(), endpoints: shown, prefix })
    }

    pub(crate) fn key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    fn versioned(&self, found: &KeyValue) -> Versioned {
        Versioned {
            key: String::from_utf8_lossy(found.key().get(self.prefix.len()..).unwrap_or_default()).into(),
            value: Bytes::copy_from_slice(found.value()),
            revision: Revision(found.mod_revision()),
        }
    }

    pub(crate) async fn call<T>(&self, call: impl Future<Output = Result<T, etcd_client::Error>>) -> Result<T> {
        let cause = match tokio::time::timeout(TIMEOUT, call).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(etcd_client::Error::GRpcStatus(status))) => match std::error::Error::source(&status) {
                Some(source) => root_cause(source).to_string(),
                None => status.message().to_owned(),
            },
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {} seconds", TIMEOUT.as_secs()),
        };
        Err(Error::new(ErrorKind::Unavailable, format!("etcd at {} is unavailable: {cause}", self.endpoints)))
    }
}

#[async_trait]
impl RefStore for EtcdRefStore {
    async fn get(&self, key: &str) -> Result<Option<Versioned>> {
        let answer = self.call(self.client.clone().get(self.key(key), None)).await?;
        Ok(answer.kvs().first().map(|found| self.versioned(found)))
    }

    async fn list(&self, keys: Range<String>, order: Order, limit: usize) -> Result<Vec<Versioned>> {
        // To etcd a limit of zero means none.
        if limit == 0 {
            return Ok(Vec::new());
        }
        let mut options =
            GetOptions::new().with_range(self.key(&keys.end)).with_limit(i64::try_from(limit).unwrap_or(0));
        if order == Order::Descending {
            options = options.with_sort(SortTarget::Key, SortOrder::Descend);
        }
        let answer = self.call(self.client.clone().get(self.key(&keys.start), Some(options))).await?;
        Ok(answer.kvs().iter().map(|found| self.versioned(found)).collect())
    }

    async fn swap(&self, swap: Swap) -> Result<bool> {
        // An absent key compares as revision zero.
        let expected = swap
            .expected
            .iter()
            .map(|(key, revision)| Compare::mod_revision(self.key(key), CompareOp::Equal, revision.map_or(0, |r| r.0)));
        let writes = swap.writes.iter().map(|(key, value)| match value {
            Some(value) => TxnOp::put(self.key(key), value.to_vec(), None),
            None => TxnOp::delete(self.key(key), None),
        });
        let transaction = Txn::new().when(expected.collect::<Vec<_>>()).and_then(writes.collect::<Vec<_>>());
        Ok(self.call(self.client.clone().txn(transaction)).await?.succeeded())
    }
}
