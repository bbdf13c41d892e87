//! A branch as it would be after a merge, for views and checks to be tried against.

use std::collections::BTreeMap;

use tarn_history::{Entry, Hash, Key};

pub(crate) struct ProposedMerge {
    pub(crate) branch: String,
    /// The branch's head before the merge.
    pub(crate) commit: Hash,
    /// The names that would be different.
    pub(crate) entries: BTreeMap<Key, Option<Entry>>,
}

impl ProposedMerge {
    /// What a name would stand for, if the merge changes that.
    pub(crate) fn entry(&self, branch: &str, commit: Hash, key: &Key) -> Option<Option<Entry>> {
        self.entries.get(key).filter(|_| self.branch == branch && self.commit == commit).cloned()
    }
}
