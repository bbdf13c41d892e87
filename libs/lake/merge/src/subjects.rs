//! Finds the namespaces, tables and views that a merge must decide, each with its entry in the base and on both sides.

use std::collections::BTreeSet;

use tarn_error::Result;
use tarn_history::{Behaviors, Content, Entry, EntryChange};

use crate::base::is_disputed;
use crate::event::Transition;
use crate::purpose::MergePurpose;
use crate::sides::{ThreeVersions, merge_maps};
use crate::three_way::{MergeSubject, ThreeWay};

impl<'a> ThreeWay<'a> {
    /// Lists all that the source has changed, and that the target does not have in the same state.
    pub(crate) async fn subjects(&self, behaviors: &Behaviors) -> Result<Vec<MergeSubject<'a>>> {
        let (heads, base) = (self.past.heads(), &self.base.merged);
        let history = self.workspace.history.with_storage(self.base.over(self.workspace));
        let (theirs, ours) =
            futures::try_join!(history.compare(base, &heads.source), history.compare(base, &heads.target))?;
        // A name that is as the base has it may have been changed and changed back, after the target picked the change.
        let picked = ours.keys().filter(|identity| self.past.has_replays(identity));
        let mut subjects = Vec::new();
        for identity in theirs.keys().chain(picked).collect::<BTreeSet<_>>() {
            let Some(EntryChange { from: stored_base, .. }) = theirs.get(identity).or(ours.get(identity)) else {
                continue;
            };
            let [source, target] =
                [&theirs, &ours].map(|side| side.get(identity).map_or(stored_base, |change| &change.to));
            if Entry::same(source.as_ref(), target.as_ref()) {
                continue;
            }
            let (mut base, mut shared) = (stored_base.clone(), Vec::new());
            if matches!(self.purpose, MergePurpose::Branch | MergePurpose::CommonBase) {
                shared = self.past.shared(identity).await?;
            }
            for change in &shared {
                base = self.after_shared(base, change.event.transition(&self.workspace.history).await?);
            }
            if let (MergePurpose::Replay { commit, .. }, Some(Entry { content: Content::Table(table), .. })) =
                (&self.purpose, &mut base)
                && commit.group_parent.is_some()
            {
                // Only a part of what differs from the base is the commit's own, so the source cannot be taken whole.
                table.content_version = self.workspace.new_mark();
            }
            if !Entry::same(base.as_ref(), source.as_ref()) {
                let names = || [target, source, stored_base].into_iter().flatten().map(|entry| &entry.key);
                let (behavior, resolution) = (behaviors.for_names(names()), self.on_conflict.for_names(names()));
                let entries = ThreeVersions { base, source: source.clone(), target: target.clone() };
                subjects.push(MergeSubject {
                    identity: identity.clone(),
                    entries,
                    stored_base: stored_base.clone(),
                    shared,
                    behavior,
                    resolution,
                });
            }
        }
        Ok(subjects)
    }

    /// The base's entry as it would be after a change that both sides have had.
    fn after_shared(&self, base: Option<Entry>, Transition { before, after }: Transition) -> Option<Entry> {
        let (Some(mut base), Some(before), Some(after)) = (base, before, after.clone()) else { return after };
        if before.key.parts() != after.key.parts() {
            base.key = after.key;
        }
        match (&mut base.content, before.content, after.content) {
            (_, before, after) if before.is_equivalent(&after) => {}
            (content, before, after) if content.is_equivalent(&before) => *content = after,
            (Content::Namespace(own), Content::Namespace(before), Content::Namespace(after)) => {
                *own = merge_maps(ThreeVersions { base: &before, source: &after, target: own }, "property")
                    .unwrap_or(after);
            }
            // The table's own merge applies the change to its rows and its definition.
            (Content::Table(table), ..) if !is_disputed(&Content::Table(table.clone())) => {
                table.content_version = self.workspace.new_mark();
            }
            _ => {}
        }
        Some(base)
    }
}
