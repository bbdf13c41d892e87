//! The cutoff of garbage collection, and the commits that it spares.
//!
//! A collection first publishes its cutoff, then reads the refs, and deletes only files that are older
//! and that no root reaches. A root is a commit that a ref has held since the cutoff. Every ref write
//! requires that the cutoff is as its writer saw it, names only files that are newer or that a root
//! reaches, and carries a time no earlier than the cutoff. So whatever moves while a collection reads the
//! refs leaves a trail that it follows, however wrong the clocks are.

use std::collections::BTreeMap;
use std::sync::Arc;

use prost::Message;
use tarn_error::{Error, ErrorKind, Result};
use tarn_records::storage::v1 as stored;
use tarn_store::{Revision, Swap};
use uuid::Uuid;

use crate::{Commit, History, MAIN, Ref, Refs};

const KEY: &str = "cutoff";
/// Every commit reads the record, so it must stay small.
const MAX_TABLES: usize = 1000;
const MAX_ATTEMPTS: usize = 100;

/// The times before which garbage may have been deleted, by the object store's clock. By default there are none.
#[derive(Clone, Debug, Default)]
pub struct Cutoff {
    lake: Option<i64>,
    tables: BTreeMap<Uuid, i64>,
    revision: Option<Revision>,
}

/// A commit that a ref holds or held.
#[derive(Clone, Debug)]
pub struct Head {
    /// The ref as it is or was.
    pub found: Ref,
    /// When it was dropped or assigned; [`i64::MAX`] if it still holds the commit.
    pub until_micros: i64,
}

impl Cutoff {
    /// The cutoff of all tables and views; [`i64::MIN`] if there is none.
    pub fn earliest(&self) -> i64 {
        self.lake.unwrap_or(i64::MIN)
    }

    /// The cutoff of one table or view.
    pub fn of(&self, object: Uuid) -> i64 {
        self.tables.get(&object).copied().unwrap_or(self.earliest())
    }

    /// The latest that any has.
    pub fn latest(&self) -> i64 {
        self.tables.values().copied().fold(self.earliest(), i64::max)
    }

    /// Moves the cutoff of one table, or with `None` of the lake, up to `micros`. Returns whether it was earlier.
    pub fn advance(&mut self, table: Option<Uuid>, micros: i64) -> bool {
        if micros <= table.map_or(self.earliest(), |table| self.of(table)) {
            return false;
        }
        match table {
            Some(table) => drop(self.tables.insert(table, micros)),
            None => {
                self.lake = Some(micros);
                self.tables.retain(|_, own| *own > micros);
            }
        }
        true
    }

    pub(crate) fn require(&self, swap: Swap) -> Swap {
        swap.expect(KEY, self.revision)
    }
}

impl Refs {
    /// Reads the cutoff.
    pub async fn cutoff(&self) -> Result<Cutoff> {
        let Some(found) = self.lake.refs().get(KEY).await? else { return Ok(Cutoff::default()) };
        let stored::Cutoff { lake_micros, tables } = found.decode()?;
        let tables = tables.into_iter().map(|(table, micros)| table.parse().map(|table| (table, micros)));
        let tables = tables.collect::<Result<_, uuid::Error>>().map_err(|error| found.damaged(error))?;
        Ok(Cutoff { lake: lake_micros, tables, revision: Some(found.revision) })
    }

    /// Stores the result of [`Cutoff::advance`], and returns it.
    pub async fn publish_cutoff(&self, table: Option<Uuid>, micros: i64) -> Result<Cutoff> {
        for _ in 0..MAX_ATTEMPTS {
            let mut cutoff = self.cutoff().await?;
            if !cutoff.advance(table, micros) {
                return Ok(cutoff);
            }
            if cutoff.tables.len() > MAX_TABLES {
                return Err(Error::invalid(format!(
                    "{MAX_TABLES} tables have a shorter grace period than the lake; CALL system.gc for all at once"
                )));
            }
            let tables = cutoff.tables.iter().map(|(table, micros)| (table.to_string(), *micros)).collect();
            let record = stored::Cutoff { lake_micros: cutoff.lake, tables };
            self.lake.refs().swap(cutoff.require(Swap::default()).put(KEY, record.encode_to_vec())).await?;
        }
        Err(Error::new(ErrorKind::Unavailable, "the cutoff changes too fast; try again"))
    }

    /// What transactions and refs hold, and what refs held when they were dropped or assigned since `micros`.
    pub async fn heads_since(&self, micros: i64) -> Result<Vec<Head>> {
        // In this order, since a transaction ends in a branch, and a ref in an event.
        let (hidden, live) = (self.transactions().await?, self.all().await?);
        let live = live.into_iter().chain(hidden).map(|found| Head { found, until_micros: i64::MAX });
        let former = self.all_former().await?.into_iter().filter(|head| head.until_micros >= micros);
        Ok(live.chain(former).collect())
    }
}

impl History {
    /// Until when a ref held `commit`, as far as that tells which of its tables `cutoff` spares.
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
