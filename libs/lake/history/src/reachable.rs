//! Which commits the refs hold or have held since the [cutoff](crate::cutoff). Garbage collection spares their files.

use std::sync::Arc;

use tarn_error::Result;

use crate::{Commit, Cutoff, Head, History, MAIN, Refs};

impl Refs {
    /// What transactions and refs hold, and what refs held when they were dropped or assigned since `micros`.
    pub async fn heads_since(&self, micros: i64) -> Result<Vec<Head>> {
        // The order of the reads matters. A transaction that ends moves into a branch, and a ref that is dropped moves
        // into an event, so whatever moves meanwhile is found by a later read.
        let (hidden, live) = (self.transactions().await?, self.all().await?);
        let live = live.into_iter().chain(hidden).map(|found| Head { found, until_micros: i64::MAX });
        let former = self.all_former().await?.into_iter().filter(|head| head.until_micros >= micros);
        Ok(live.chain(former).collect())
    }
}

impl History {
    /// The last time at which a ref held `commit`, or [`i64::MAX`] if one still does. The search ends once the answer
    /// is late enough for `cutoff` to spare all of the commit's tables.
    pub async fn held_until(&self, commit: &Commit, cutoff: &Cutoff) -> Result<i64> {
        let refs = self.refs();
        if cutoff.latest() == i64::MIN || refs.get(MAIN).await?.hash == commit.hash {
            return Ok(i64::MAX);
        }
        // A transaction does not count, since it can end without a trail.
        let live = refs.all().await?.into_iter().map(|found| Head { found, until_micros: i64::MAX }).collect();
        let until = self.latest_hold(live, commit, cutoff).await?;
        if until >= cutoff.latest() {
            return Ok(until);
        }
        Ok(until.max(self.latest_hold(refs.all_former().await?, commit, cutoff).await?))
    }

    async fn latest_hold(&self, mut heads: Vec<Head>, commit: &Commit, cutoff: &Cutoff) -> Result<i64> {
        heads.retain(|head| head.until_micros >= cutoff.earliest());
        heads.sort_by_key(|head| head.found.hash != commit.hash);
        let mut latest = i64::MIN;
        for Head { found, until_micros } in heads {
            if found.hash == commit.hash {
                latest = latest.max(until_micros);
            } else if let Some(next) = self.successor(self.commit(found.hash).await?, commit).await? {
                latest = latest.max(until_micros.min(next.time_micros));
            }
            if latest >= cutoff.latest() {
                break;
            }
        }
        Ok(latest)
    }

    /// Of `head` and its first parents, the one that took the place of `commit`.
    async fn successor(&self, head: Arc<Commit>, commit: &Commit) -> Result<Option<Arc<Commit>>> {
        let next = self.at_depth(head, commit.depth + 1).await?;
        Ok((next.parents.first() == Some(&commit.hash)).then_some(next))
    }
}
