//! Finds the views that a merge leaves unable to run, such as one that reads a column which the other side dropped.
//!
//! Each view is bound against the branch as the merge's steps would leave it. So a dry run and a merge say the same.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use tarn_error::ErrorKind;
use tarn_history::{Content, Definition, Entry, Hash, Key, MergeAction, MergeStep, Object};
use tarn_parser::Revision;

use crate::lookup::Lookup;
use crate::query::compiler::Compiler;
use crate::query::views::view_rows;
use crate::refs::manage::head;
use crate::refs::proposed_merge::ProposedMerge;
use crate::{Error, Result, Runner};

const CONCURRENT_VIEWS: usize = 8;

/// A view that cannot run after a merge.
pub(crate) struct BrokenView {
    pub(crate) key: Key,
    pub(crate) warning: String,
}

/// Whether the step changes what some view may read, or a view itself.
pub(crate) fn may_break_views(step: &MergeStep) -> bool {
    step.definition.is_some() || step.action == MergeAction::Drop
}

/// The views that `steps` break when they are made on `branch` at `commit`, of those that the caller may read.
pub(crate) async fn find_broken_views(
    lookup: &Lookup<'_>,
    branch: &str,
    commit: Hash,
    steps: &[MergeStep],
) -> Result<Vec<BrokenView>> {
    if !steps.iter().any(may_break_views) {
        return Ok(Vec::new());
    }
    let (io, entries) = foresee(lookup, steps).await?;
    let mut views = Vec::from_iter(entries.values().flatten().map(|entry| (entry.clone(), true)));
    let others = lookup.descendants(commit, None).await?.into_iter().filter(|entry| !entries.contains_key(&entry.key));
    views.extend(others.map(|entry| (entry, false)));
    views.retain(|(entry, _)| matches!(entry.content, Content::View(_)));
    views.sort_by(|(a, _), (b, _)| a.key.cmp(&b.key));

    let proposed_merge = Some(Arc::new(ProposedMerge { branch: branch.to_owned(), commit, entries }));
    let (after, revision) = (&Runner { io, proposed_merge, ..lookup.runner.clone() }, &head(Some(branch)));
    let checks = views.into_iter().map(|(view, is_new)| async move {
        let Some(fault) = fault_of(lookup, after, &view, revision, commit).await? else { return Ok(None) };
        let was_broken = !is_new && fault_of(lookup, lookup.runner, &view, revision, commit).await?.is_some();
        let warning = format!("This leaves a view unable to run: {}", fault.cause());
        Ok::<_, Error>((!was_broken).then_some(BrokenView { key: view.key, warning }))
    });
    let found: Vec<_> = futures::stream::iter(Vec::from_iter(checks)).buffered(CONCURRENT_VIEWS).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// The names that the steps change, and storage that holds the new definitions of their tables, with no rows.
async fn foresee(
    lookup: &Lookup<'_>,
    steps: &[MergeStep],
) -> Result<(tarn_table::TableIo, BTreeMap<Key, Option<Entry>>)> {
    let storage = lookup.runner.io.storage().staged();
    let dropped = steps.iter().filter(|step| step.action == MergeAction::Drop).map(|step| &step.key);
    let left = dropped.chain(steps.iter().filter_map(|step| step.previous_key.as_ref()));
    let mut entries = BTreeMap::from_iter(left.map(|key| (key.clone(), None)));
    for step in steps {
        let uuid = storage.world().new_id();
        let object = |metadata_location| Object { uuid, metadata_location, content_version: String::new() };
        let content = match &step.definition {
            Some(Definition::View(location)) => Content::View(object(location.clone())),
            Some(Definition::Table(json)) => {
                let location = lookup.runner.warehouse.join(&format!("{uuid}.metadata.json"))?;
                storage.put(&location, json.clone().into()).await?;
                Content::Table(object(location))
            }
            None => continue,
        };
        entries.insert(step.key.clone(), Some(Entry { key: step.key.clone(), content }));
    }
    Ok((lookup.runner.io.with_storage(storage), entries))
}

/// Why a view does not bind. A view in another dialect, or over what the caller may not read, has no fault here.
async fn fault_of(
    lookup: &Lookup<'_>,
    runner: &Runner,
    view: &Entry,
    revision: &Revision,
    commit: Hash,
) -> Result<Option<Error>> {
    let Content::View(object) = &view.content else { return Ok(None) };
    let mut compiler = Compiler::new(Lookup::new(runner, &lookup.connection, lookup.started).pinned(revision, commit));
    let Err(error) = view_rows(&mut compiler, &view.key, object, revision).await else { return Ok(None) };
    match error.kind() {
        ErrorKind::Invalid | ErrorKind::NotFound => Ok(Some(error)),
        kind if kind.is_verdict() => Ok(None),
        _ => Err(error),
    }
}
