//! The client's calls to the catalog.

use tarn_history::{At, Entry, Hash, Key, Ref};
use tarn_proto::catalog::v1 as catalog;
use tarn_proto::lake::v1 as lake;

use crate::{LakeClient, Result, retry};

impl LakeClient {
    /// Reads a ref, with the hash that it has now or had at some point.
    pub async fn get_ref(&self, name: &str, at: Option<At>) -> Result<Ref> {
        let at = at.map(|at| match at {
            At::Hash(prefix) => catalog::get_ref_request::At::Hash(prefix),
            At::Time(micros) => catalog::get_ref_request::At::TimeMicros(micros),
        });
        let request = catalog::GetRefRequest { name: name.to_owned(), at };
        let found = retry::read("catalog", || async { self.catalog.clone().get_ref(request.clone()).await }).await?;
        Ok(found.r#ref.try_into()?)
    }

    /// Lists all refs by name.
    pub async fn list_refs(&self) -> Result<Vec<Ref>> {
        let (mut request, mut refs) = (catalog::ListRefsRequest::default(), Vec::new());
        loop {
            let page =
                retry::read("catalog", || async { self.catalog.clone().list_refs(request.clone()).await }).await?;
            for found in page.refs {
                refs.push(Some(found).try_into()?);
            }
            if page.next_page_token.is_empty() {
                return Ok(refs);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Looks up a name in a commit.
    pub async fn get_entry(&self, commit: Hash, key: &Key) -> Result<Option<Entry>> {
        let request = catalog::GetEntryRequest { commit: commit.to_string(), name: Some(key.into()) };
        let found = retry::read("catalog", || async { self.catalog.clone().get_entry(request.clone()).await }).await?;
        Ok(found.entry.map(Entry::try_from).transpose()?)
    }

    /// Lists all that lies directly in a namespace, or at the top level.
    pub async fn list_entries(&self, commit: Hash, parent: Option<&Key>) -> Result<Vec<Entry>> {
        let parent = parent.map(Into::into);
        let mut request = catalog::ListEntriesRequest { commit: commit.to_string(), parent, ..Default::default() };
        let mut entries = Vec::new();
        loop {
            let page =
                retry::read("catalog", || async { self.catalog.clone().list_entries(request.clone()).await }).await?;
            for entry in page.entries {
                entries.push(entry.try_into()?);
            }
            if page.next_page_token.is_empty() {
                return Ok(entries);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Lists a commit and its first parents, newest first, up to `limit`.
    pub async fn log(&self, commit: Hash, limit: usize) -> Result<Vec<lake::Commit>> {
        let mut request = catalog::GetLogRequest { commit: commit.to_string(), ..Default::default() };
        let mut commits = Vec::new();
        while commits.len() < limit {
            request.page_size = (limit - commits.len()).try_into().unwrap_or(u32::MAX);
            let page = retry::read("catalog", || async { self.catalog.clone().get_log(request.clone()).await }).await?;
            commits.extend(page.commits);
            if page.next_page_token.is_empty() {
                break;
            }
            request.page_token = page.next_page_token;
        }
        Ok(commits)
    }

    /// Lists the refs that were dropped or assigned, each as it was last and with the time when that ended.
    pub async fn former_refs(&self) -> Result<Vec<(Ref, i64)>> {
        let (mut request, mut refs) = (catalog::ListFormerRefsRequest::default(), Vec::new());
        loop {
            let page =
                retry::read("catalog", || async { self.catalog.clone().list_former_refs(request.clone()).await })
                    .await?;
            for former in page.refs {
                refs.push((former.r#ref.try_into()?, former.until_micros));
            }
            if page.next_page_token.is_empty() {
                return Ok(refs);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Finds a commit that any ref holds or has held, by the first digits of its hash.
    pub async fn find_commit(&self, prefix: &str) -> Result<Hash> {
        let request = catalog::FindCommitRequest { prefix: prefix.to_owned() };
        let found =
            retry::read("catalog", || async { self.catalog.clone().find_commit(request.clone()).await }).await?;
        Ok(found.hash.parse()?)
    }

    /// Lists what differs between two commits, with its entry in each.
    pub async fn diff(&self, from: Hash, to: Hash) -> Result<Vec<[Option<Entry>; 2]>> {
        let mut request = catalog::GetDiffRequest { from: from.to_string(), to: to.to_string(), ..Default::default() };
        let mut pairs = Vec::new();
        loop {
            let page =
                retry::read("catalog", || async { self.catalog.clone().get_diff(request.clone()).await }).await?;
            for catalog::Difference { from, to } in page.differences {
                pairs.push([from.map(Entry::try_from).transpose()?, to.map(Entry::try_from).transpose()?]);
            }
            if page.next_page_token.is_empty() {
                return Ok(pairs);
            }
            request.page_token = page.next_page_token;
        }
    }
}
