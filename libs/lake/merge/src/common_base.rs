//! Builds the [`Base`] of a merge from the best common ancestors of its two sides.
//!
//! Usually there is one such ancestor. After two branches have merged each other (a criss-cross merge) there are
//! several, and none is better than the others. The ancestors are then merged into one commit in memory, as Git's
//! recursive strategy does.

use std::collections::BTreeMap;
use std::slice::from_ref;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tarn_error::{Error, Result};
use tarn_history::{Behaviors, Commit, Content, Provenance};
use tarn_table::RowSet;
use uuid::Uuid;

use crate::Workspace;
use crate::base::{Base, DISPUTED};
use crate::past::HistorySinceBase;
use crate::plan_cache::PlanCache;
use crate::purpose::MergePurpose;
use crate::sides::Sides;
use crate::three_way::ThreeWay;

impl Base {
    /// Merges `commits` into one that only a scratch workspace has.
    pub(crate) async fn new(workspace: &Workspace, commits: Vec<Arc<Commit>>) -> Result<Self> {
        let mut scratch = Workspace { cutoff: Arc::default(), ..workspace.scratch() };
        scratch.durable = scratch.storage().clone();
        Self::combine(&scratch, commits).await
    }

    fn combine(scratch: &Workspace, commits: Vec<Arc<Commit>>) -> BoxFuture<'_, Result<Self>> {
        async move {
            let no_ancestor = || Error::refused("the commits have no common ancestor");
            let (last, others) = commits.split_last().ok_or_else(no_ancestor)?;
            let (mut merged, mut disputed_rows) = (last.clone(), BTreeMap::new());
            for next in others {
                let older = scratch.history.merge_bases(from_ref(&merged), from_ref(next)).await?;
                let older = Self::combine(scratch, older).await?;
                merged = older.merge(Sides { source: next.clone(), target: merged }, &mut disputed_rows).await?;
            }
            Ok(Self { commits, merged, workspace: scratch.clone(), disputed_rows })
        }
        .boxed()
    }

    /// Merges two commits whose base this is, and marks what they disagree on.
    async fn merge(
        &self,
        heads: Sides<Arc<Commit>>,
        disputed_rows: &mut BTreeMap<Uuid, RowSet>,
    ) -> Result<Arc<Commit>> {
        let (workspace, plans) = (&self.workspace, PlanCache::default());
        let mut draft = workspace.history.merge_draft(heads.target.clone(), heads.source.clone());
        let past = HistorySinceBase::load(&workspace.history, self.commits.clone(), heads).await?;
        let merge = ThreeWay::new(workspace, MergePurpose::CommonBase, self, &past, &plans);
        let outcome = merge.apply(&Behaviors::default(), &mut draft).await?;
        let mut disputed = outcome.disputed;
        for (entry, plan) in outcome.tables {
            disputed_rows.entry(plan.uuid()).or_default().extend(plan.disputed_rows());
            match plan.store(workspace, &plans.copies, &entry).await {
                Ok(content) => draft.put(entry.key, Some(content)),
                Err(error) if error.kind().is_any_conflict() => disputed.push(entry),
                Err(error) => return Err(error),
            }
        }
        for mut entry in disputed {
            if draft.get(&entry.key).await?.is_none_or(|there| there.identity() == entry.identity()) {
                match &mut entry.content {
                    Content::Namespace(properties) => drop(properties.insert(DISPUTED.to_owned(), String::new())),
                    Content::Table(object) | Content::View(object) => DISPUTED.clone_into(&mut object.content_version),
                }
                draft.put(entry.key, Some(entry.content));
            }
        }
        draft.commit("", &Provenance { request_id: String::new(), author: String::new(), time_micros: 0 }).await
    }
}
