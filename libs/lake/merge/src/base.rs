//! One base from several. After criss-cross merges, no single common ancestor is the best.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tarn_error::{Error, Result};
use tarn_history::{Behaviors, Commit, Content, Provenance};

use crate::Workspace;
use crate::names::{Purpose, ThreeWay};

/// Marks what the ancestors disagree on. It equals no side's version, so both count as having changed it.
const DISPUTED: &str = "\0disputed";

impl Workspace {
    /// Merges the ancestors into a commit that only this workspace, a scratch one, has.
    pub(crate) fn combine(&self, mut bases: Vec<Arc<Commit>>) -> BoxFuture<'_, Result<Arc<Commit>>> {
        async move {
            let mut merged = bases.pop().ok_or_else(|| Error::refused("the commits have no common ancestor"))?;
            for next in bases {
                let older =
                    self.history.merge_bases(std::slice::from_ref(&merged), std::slice::from_ref(&next)).await?;
                let base = self.combine(older).await?;
                let mut draft = self.history.merge_draft(merged.clone(), next.clone());
                let outcome = ThreeWay::new(self, self, Purpose::Branch, [&base, &next, &merged])
                    .apply(&Behaviors::default(), &mut draft)
                    .await?;
                for mut entry in outcome.disputed {
                    if draft.get(&entry.key).await?.is_none_or(|there| there.identity() == entry.identity()) {
                        match &mut entry.content {
                            Content::Namespace(properties) => {
                                drop(properties.insert(DISPUTED.to_owned(), String::new()))
                            }
                            Content::Table(object) | Content::View(object) => {
                                DISPUTED.clone_into(&mut object.content_version)
                            }
                        }
                        draft.put(entry.key, Some(entry.content));
                    }
                }
                let provenance = Provenance { request_id: String::new(), author: String::new(), time_micros: 0 };
                merged = draft.commit("", &provenance).await?;
            }
            Ok(merged)
        }
        .boxed()
    }
}

pub(crate) fn is_disputed(content: &Content) -> bool {
    match content {
        Content::Namespace(properties) => properties.contains_key(DISPUTED),
        Content::Table(object) | Content::View(object) => object.content_version == DISPUTED,
    }
}
