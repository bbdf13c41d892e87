//! Merges one view: its query as a whole, and its properties one by one.

use std::collections::BTreeMap;

use tarn_error::Result;
use tarn_format::{ViewMetadata, same_query};
use tarn_history::{Content, MergeAction, Object};

use crate::names::{Resolved, ThreeWay, conflict};
use crate::table::merge_properties;

impl ThreeWay<'_> {
    pub(crate) async fn merge_view(
        &self,
        base: Option<&Content>,
        [source, target]: [&Object; 2],
    ) -> Result<Option<Resolved>> {
        let io = &self.workspace.io;
        let (theirs, ours) =
            futures::try_join!(io.load_view(&source.metadata_location), io.load_view(&target.metadata_location))?;
        let old = match base {
            Some(Content::View(base)) => Some(self.past.io.load_view(&base.metadata_location).await?),
            _ => None,
        };
        let is_old = |view: &ViewMetadata| old.as_ref().is_some_and(|old| same_query(old, view));
        let query = match () {
            _ if same_query(&theirs, &ours) || is_old(&theirs) => &ours,
            _ if is_old(&ours) => &theirs,
            _ => return conflict("both sides changed the view"),
        };
        let properties = [old.as_ref(), Some(&theirs), Some(&ours)]
            .map(|view| view.map(|view| BTreeMap::from_iter(view.properties().clone())).unwrap_or_default());
        let merged = merge_properties(properties.each_ref())?;
        if same_query(query, &ours) && merged == properties[2] {
            return Ok(None);
        }
        let metadata_location = io.save_view(&tarn_format::view_with_properties(query, merged)?).await?;
        let view = Object { metadata_location, content_version: self.workspace.new_mark(), ..target.clone() };
        Ok(Some(Resolved::plain(Some(Content::View(view)), MergeAction::Combine)))
    }
}
