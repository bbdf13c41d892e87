//! Three-way merge of names.
//!
//! A name that one side changed is taken as that side has it. A name that both changed is a
//! conflict, and so is a result in which something lies in a namespace that is gone.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::{ChangeKind, Commit, Content, Difference, Draft, History, Key, Result};

/// What a merge does with a name that the source changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Behavior {
    /// Takes the change unless it conflicts.
    #[default]
    Normal,
    /// Conflicts if the target changed the name too.
    Strict,
    /// Takes the source's version.
    Force,
    /// Keeps the target's version.
    Drop,
}

/// The behavior for each name.
#[derive(Clone, Debug, Default)]
pub struct Behaviors {
    /// For names that are not listed.
    pub default: Behavior,
    /// For single names.
    pub by_name: BTreeMap<Key, Behavior>,
}

/// A reason why a merge cannot land.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// The table or namespace.
    pub key: Key,
    /// What the two sides did to it.
    pub cause: String,
}

/// The outcome of a merge.
pub enum Merge {
    /// The target already holds the source.
    UpToDate,
    /// The commit to make.
    Ready(Box<Draft>),
    /// Nothing can land.
    Conflicts(Vec<Conflict>),
}

/// The common ancestor. After criss-cross merges there are several, which are merged into one.
enum Base {
    Empty,
    Commit(Arc<Commit>),
    Merged { base: Box<Base>, sides: Box<[Base; 2]> },
}

/// What a name stood for in a [`Base`].
#[derive(Clone)]
enum Past {
    Known(Option<Content>),
    /// The ancestors conflict, so both sides count as having changed it.
    Disputed,
}

impl Past {
    fn is(&self, content: Option<&Content>) -> bool {
        match (self, content) {
            (Self::Known(Some(past)), Some(content)) => past.is_equivalent(content),
            (Self::Known(None), None) => true,
            _ => false,
        }
    }

    fn agrees(&self, other: &Self) -> bool {
        matches!(other, Self::Known(content) if self.is(content.as_ref()))
    }
}

impl History {
    /// Works out the merge of `source` into `target`. It stores nothing.
    pub async fn merge(&self, source: Arc<Commit>, target: Arc<Commit>, behaviors: &Behaviors) -> Result<Merge> {
        let bases = self.merge_bases(std::slice::from_ref(&source), std::slice::from_ref(&target)).await?;
        if bases.iter().any(|base| base.hash == source.hash) {
            return Ok(Merge::UpToDate);
        }
        let base = self.combine(bases).await?;
        let differences = self.diff(&target, &source).await?;
        let mut draft = Draft::new(self, vec![target, source]);
        let (mut taken, mut conflicts) = (Vec::new(), Vec::new());
        for Difference { key, from, to } in differences {
            let key = to.as_ref().map_or(key, |entry| entry.key.clone());
            let (ours, theirs) = (from.map(|entry| entry.content), to.map(|entry| entry.content));
            let behavior = behaviors.by_name.get(&key).copied().unwrap_or(behaviors.default);
            match decide(&self.past(&base, &key).await?, theirs.as_ref(), ours.as_ref(), behavior) {
                Ok(false) => {}
                Ok(true) => {
                    draft.set(key.clone(), theirs, ChangeKind::Merge);
                    taken.push(key);
                }
                Err(cause) => conflicts.push(Conflict { key, cause }),
            }
        }
        for key in taken {
            if let Some(cause) = orphaned(&draft, &key).await? {
                conflicts.push(Conflict { key, cause });
            }
        }
        Ok(if conflicts.is_empty() { Merge::Ready(Box::new(draft)) } else { Merge::Conflicts(conflicts) })
    }

    fn combine(&self, mut bases: Vec<Arc<Commit>>) -> BoxFuture<'_, Result<Base>> {
        async move {
            let Some(last) = bases.pop() else { return Ok(Base::Empty) };
            if bases.is_empty() {
                return Ok(Base::Commit(last));
            }
            let base = self.combine(self.merge_bases(&bases, std::slice::from_ref(&last)).await?).await?;
            let sides = [self.combine(bases).await?, Base::Commit(last)];
            Ok(Base::Merged { base: Box::new(base), sides: Box::new(sides) })
        }
        .boxed()
    }

    fn past<'a>(&'a self, base: &'a Base, key: &'a Key) -> BoxFuture<'a, Result<Past>> {
        async move {
            let (base, [left, right]) = match base {
                Base::Empty => return Ok(Past::Known(None)),
                Base::Commit(commit) => return Ok(Past::Known(self.get(commit, key).await?.map(|e| e.content))),
                Base::Merged { base, sides } => (base, sides.as_ref()),
            };
            let (left, right) = (self.past(left, key).await?, self.past(right, key).await?);
            if left.agrees(&right) {
                return Ok(left);
            }
            let base = self.past(base, key).await?;
            Ok(match (base.agrees(&left), base.agrees(&right)) {
                (true, _) => right,
                (_, true) => left,
                _ => Past::Disputed,
            })
        }
        .boxed()
    }
}

/// Whether to take the source's content, or why there is a conflict.
fn decide(base: &Past, source: Option<&Content>, target: Option<&Content>, behavior: Behavior) -> Result<bool, String> {
    if base.is(source) || behavior == Behavior::Drop || Past::Known(target.cloned()).is(source) {
        return Ok(false);
    }
    if base.is(target) || behavior == Behavior::Force {
        return Ok(true);
    }
    Err(match (source, target) {
        (None, _) => "the source dropped it and the target changed it",
        (_, None) => "the source changed it and the target dropped it",
        _ if base.is(None) => "both sides created it",
        _ => "both sides changed it",
    }
    .to_owned())
}

/// Says why the merged `key` would leave a name outside any namespace, if it would.
async fn orphaned(draft: &Draft, key: &Key) -> Result<Option<String>> {
    let is_namespace =
        |entry: &Option<crate::Entry>| matches!(entry, Some(e) if matches!(e.content, Content::Namespace(_)));
    let entry = draft.get(key).await?;
    if let Some(parent) = key.parent().filter(|_| entry.is_some())
        && !is_namespace(&draft.get(&parent).await?)
    {
        return Ok(Some(format!("the target has no namespace {parent} to hold it, so create that first")));
    }
    if !is_namespace(&entry)
        && let Some(child) = draft.any_child(key).await?
    {
        return Ok(Some(format!(
            "the source dropped this namespace and the target has {} in it, so drop that first",
            child.key
        )));
    }
    Ok(None)
}
