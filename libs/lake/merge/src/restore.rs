//! Puts one table back as another commit has it.

use tarn_error::{Error, ErrorKind, Result};
use tarn_history::{Behavior, Content, Draft, Entry, EntryChange, Identity, Key, Resolution};

use crate::names::CatalogOutcome;
use crate::sides::{Sides, ThreeVersions};
use crate::three_way::{MergeSubject, ThreeWay};

impl ThreeWay<'_> {
    /// Puts the source's version of one table into `draft`. `key` is the table's name in the target, or else in the
    /// source.
    pub(crate) async fn restore(&self, key: &Key, draft: &mut Draft) -> Result<CatalogOutcome> {
        Box::pin(self.restore_table(key, draft))
            .await
            .map_err(|error| error.context(format_args!("cannot restore {key}")))
    }

    async fn restore_table(&self, key: &Key, draft: &mut Draft) -> Result<CatalogOutcome> {
        let (history, Sides { source, target }) = (&self.workspace.history, self.past.heads());
        let (there, named) = futures::try_join!(history.get(target, key), history.get(source, key))?;
        let (mut differences, mut outcome) = (history.compare(source, target).await?, CatalogOutcome::default());
        // A table that was renamed since keeps its new name. A table that was replaced comes back.
        let renamed = there.as_ref().and_then(|there| differences.get(&there.identity())?.from.clone());
        let Some(wanted @ Entry { content: Content::Table(_), .. }) = renamed.or(named) else {
            return Err(Error::not_found(format!("the commit {} has no such table", source.hash)));
        };
        let identity: Identity = wanted.identity();
        let Some(EntryChange { to: current, .. }) = differences.remove(&identity) else { return Ok(outcome) };
        if let Some(current) = current.as_ref().filter(|current| current.key != *key) {
            return Err(Error::refused(format!("it is now called {}", current.key)));
        }
        let name = match (&there, key.parent()) {
            (Some(Entry { key, content: Content::Table(_) }), _) => key.clone(),
            (Some(there), _) => {
                return Err(Error::new(
                    ErrorKind::AlreadyExists,
                    format!("a {} has that name now", there.content.noun()),
                ));
            }
            (None, Some(parent))
                if !matches!(
                    history.get(target, &parent).await?,
                    Some(Entry { content: Content::Namespace(_), .. })
                ) =>
            {
                return Err(Error::not_found(format!("there is no namespace {parent}; create it first")));
            }
            (None, _) => wanted.key,
        };
        let wanted = Entry { key: name, content: wanted.content };
        let displaced = there.filter(|_| current.is_none());
        let entries = ThreeVersions { base: current.clone(), source: Some(wanted.clone()), target: current.clone() };
        let subject = MergeSubject {
            identity,
            entries,
            stored_base: current,
            shared: Vec::new(),
            behavior: Behavior::Force,
            resolution: Resolution::Fail,
        };
        if let Some(resolved) = self.take_source(&subject, &wanted).await? {
            if let Some(other) = displaced {
                outcome.accept(self.displace(&other).await?, draft);
            }
            outcome.accept(resolved, draft);
        }
        Ok(outcome)
    }
}
