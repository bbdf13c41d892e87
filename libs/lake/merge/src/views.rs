//! Merges one view: its query as a whole, and its properties one by one.

use std::collections::BTreeMap;

use tarn_error::Result;
use tarn_format::{ViewMetadata, same_query};
use tarn_history::{Content, Definition, Key, MergeAction, Object};

use crate::conflict::conflict;
use crate::sides::{ThreeVersions, merge_maps};
use crate::three_way::{ResolvedEntry, ThreeWay};

impl ThreeWay<'_> {
    pub(crate) async fn combine_views(
        &self,
        key: &Key,
        base: Option<&Content>,
        source: &Object,
        target: &Object,
    ) -> Result<Option<ResolvedEntry>> {
        let io = &self.workspace.io;
        let (theirs, ours) =
            futures::try_join!(io.load_view(&source.metadata_location), io.load_view(&target.metadata_location))?;
        let old = match base {
            Some(Content::View(base)) => Some(self.base.workspace.io.load_view(&base.metadata_location).await?),
            _ => None,
        };
        let is_old = |view: &ViewMetadata| old.as_ref().is_some_and(|old| same_query(old, view));
        let (query, stored) = match () {
            _ if same_query(&theirs, &ours) || is_old(&theirs) => (&ours, target),
            _ if is_old(&ours) => (&theirs, source),
            _ => return conflict("both sides changed the view"),
        };
        let properties = ThreeVersions { base: old.as_ref(), source: Some(&theirs), target: Some(&ours) }
            .map(|view| view.map(|view| BTreeMap::from_iter(view.properties().clone())).unwrap_or_default());
        let merged = merge_maps(properties.as_ref(), "property")?;
        if same_query(query, &ours) && merged == properties.target {
            return Ok(None);
        }
        let metadata_location = io.save_view(&tarn_format::view_with_properties(query, merged)?).await?;
        let view = Object { metadata_location, content_version: self.workspace.new_mark(), uuid: target.uuid };
        let mut resolved = ResolvedEntry::new(key, Some(Content::View(view)), MergeAction::Combine);
        resolved.step.definition = Some(Definition::View(stored.metadata_location.clone()));
        Ok(Some(resolved))
    }
}
