//! The hidden branches of transactions.
//!
//! A name holds its deadline, so that the expired ones are one range of keys, and its owner and branch, which decide
//! who may use it. It is never used twice, so these branches need no log of events.

use sha2::{Digest, Sha256};
use tarn_error::{Error, Result};
use tarn_store::{Order, Swap};

use crate::refs::{decode_ref, encode_ref, ref_key};
use crate::{Cutoff, Hash, Observed, Ref, RefKind, Refs};

/// No name that a user chooses starts like this.
pub(crate) const HIDDEN: &str = "_transaction/";
pub(crate) const HIDDEN_KEYS: &str = "transactions/";
const EPOCH: u64 = 1;
const SWEPT_AT_ONCE: usize = 64;

/// What the name of a hidden branch says.
#[derive(Clone, Copy, Debug)]
pub struct TransactionName<'a> {
    /// The branch that it will land on.
    pub branch: &'a str,
    deadline_micros: i64,
    owner: &'a str,
}

impl<'a> TransactionName<'a> {
    /// `None` for the name of a branch or tag.
    pub fn parse(name: &'a str) -> Option<Self> {
        let mut parts = name.strip_prefix(HIDDEN)?.splitn(4, '-');
        let (deadline_micros, _id) = (parts.next()?.parse().ok()?, uuid::Uuid::try_parse(parts.next()?).ok()?);
        Some(Self { deadline_micros, owner: parts.next()?, branch: parts.next()? })
    }

    /// The branch that a hidden one will land on. Any other name stands for itself.
    pub fn branch_of(name: &'a str) -> &'a str {
        Self::parse(name).map_or(name, |hidden| hidden.branch)
    }

    /// Whether this user began it.
    pub fn is_of(&self, user: &str) -> bool {
        self.owner == owner_tag(user)
    }
}

/// A user's name may hold any character.
fn owner_tag(user: &str) -> String {
    hex::encode(&Sha256::digest(user)[..16])
}

/// When a hidden branch expires, in microseconds since 1970. `None` for any other name.
pub(crate) fn deadline(name: &str) -> Option<i64> {
    Some(TransactionName::parse(name)?.deadline_micros)
}

impl Refs {
    /// Refuses a hidden branch whose time is up.
    pub fn check_unexpired(&self, name: &str) -> Result<()> {
        let has_expired = deadline(name).is_some_and(|deadline| deadline < self.lake.storage().world().now_micros());
        if has_expired { Err(Ref::not_found(name)) } else { Ok(()) }
    }

    /// Reads the hidden branch of an open transaction, in order to end it.
    pub async fn observe_transaction(&self, name: &str) -> Result<(Observed, Hash)> {
        deadline(name).ok_or_else(|| Error::invalid(format!("{name:?} is not the name of a transaction")))?;
        self.check_unexpired(name)?;
        let observed = self.observe(name).await?;
        let head = observed.current.as_ref().ok_or_else(|| Ref::not_found(name))?.hash;
        Ok((observed, head))
    }

    /// Lists the hidden branches, even those that have expired.
    pub async fn transactions(&self) -> Result<Vec<Ref>> {
        self.lake.refs().list_all(HIDDEN_KEYS.trim_end_matches('/')).await?.iter().map(decode_ref).collect()
    }

    /// Removes the hidden branches that have expired.
    pub async fn abandon_expired(&self) -> Result<()> {
        for found in self.transactions().await? {
            if self.check_unexpired(&found.name).is_err() {
                self.abandon(&found.name).await?;
            }
        }
        Ok(())
    }

    /// Makes a hidden branch, and in the same step removes some that have expired. `None` if the cutoff has moved.
    pub async fn begin(
        &self,
        (user, branch): (&str, &str),
        hash: Hash,
        lifetime_micros: i64,
        cutoff: &Cutoff,
    ) -> Result<Option<Ref>> {
        Ref::check_name(branch)?;
        let (store, world) = (self.lake.refs(), self.lake.storage().world());
        let now = world.now_micros();
        let (deadline, id) = (now.saturating_add(lifetime_micros), world.new_id().simple());
        let name = format!("{HIDDEN}{deadline:020}-{id}-{}-{branch}", owner_tag(user));
        let expired = store
            .list(HIDDEN_KEYS.to_owned()..format!("{HIDDEN_KEYS}{now:020}"), Order::Ascending, SWEPT_AT_ONCE)
            .await?;
        let swap = expired.into_iter().fold(cutoff.require(Swap::default()), |swap, found| swap.delete(found.key));
        let is_made = store.swap(swap.put(ref_key(&name), encode_ref(RefKind::Branch, hash, EPOCH))).await?;
        Ok(is_made.then_some(Ref { name, kind: RefKind::Branch, hash, epoch: EPOCH }))
    }

    /// Removes a hidden branch, if there is one of this name.
    pub async fn abandon(&self, name: &str) -> Result<()> {
        if deadline(name).is_some() {
            self.lake.refs().swap(Swap::default().delete(ref_key(name))).await?;
        }
        Ok(())
    }
}
