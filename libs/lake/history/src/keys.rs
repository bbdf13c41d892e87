//! Idempotency keys, which callers choose so that a commit that is repeated, even after a restart, lands once.
//!
//! A key is recorded with its commit in the swap that lands that. It counts on each branch that holds the commit,
//! so it follows merges, and is free again on a branch that was assigned to an earlier state.

use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use tarn_error::Result;
use tarn_records::storage::v1 as stored;
use tarn_store::Swap;

use crate::{Commit, Hash, History, Refs};

/// How long a key is kept at least.
pub const KEY_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const FOLDER: &str = "keys";

fn folder(key: &str) -> String {
    format!("{FOLDER}/{}", Hash::of(key.as_bytes()))
}

pub(crate) fn record(swap: Swap, (key, commit): (&str, Hash), time_micros: i64) -> Swap {
    let record = stored::IdempotencyKey { commit: commit.to_vec(), time_micros };
    swap.put(format!("{}/{commit}", folder(key)), record.encode_to_vec())
}

impl History {
    /// The commit that was made with `key`, if `head` holds one.
    pub async fn find_key(&self, head: &Arc<Commit>, key: &str) -> Result<Option<Hash>> {
        for found in self.lake().refs().list_all(&folder(key)).await? {
            let commit = self.commit(Hash::from_bytes(&found.decode::<stored::IdempotencyKey>()?.commit)?).await?;
            if self.reaches(std::slice::from_ref(head), &commit).await? {
                return Ok(Some(commit.hash));
            }
        }
        Ok(None)
    }
}

impl Refs {
    /// Forgets the keys that have outlived [`KEY_LIFETIME`].
    pub async fn forget_keys(&self) -> Result<()> {
        let before =
            self.lake.storage().world().now_micros().saturating_sub_unsigned(KEY_LIFETIME.as_secs() * 1_000_000);
        let mut old = self.lake.refs().list_all(FOLDER).await?;
        old.retain(|found| found.decode::<stored::IdempotencyKey>().is_ok_and(|key| key.time_micros < before));
        self.lake.refs().delete_all(&old).await
    }
}
