//! Puts one table back as another commit has it.

use std::sync::Arc;

use tarn_error::{Error, ErrorKind, Result};
use tarn_history::{Change, ChangeKind, Commit, Content, Entry, Identity, Key, Object};

use crate::retention::Need;
use crate::{Ready, Workspace, notes};

impl Workspace {
    /// `key` is the table's name in `target`, or else in `source`. `None` if it is that version already.
    pub async fn restore(&self, key: &Key, source: &Arc<Commit>, target: &Arc<Commit>) -> Result<Option<Ready>> {
        let refuse = |kind, problem: String| Err(Error::new(kind, format!("cannot restore {key}: {problem}")));
        let (there, named) = futures::try_join!(self.history.get(target, key), self.history.get(source, key))?;
        let differences = self.history.compare(source, target).await?;
        // A table that was renamed since keeps its new name. One that was replaced comes back.
        let renamed = there.as_ref().and_then(|there| differences.get(&there.identity())?[0].clone());
        let Some(Entry { key: old_key, content: Content::Table(wanted) }) = renamed.or(named) else {
            return refuse(ErrorKind::NotFound, format!("the commit {} has no such table", source.hash));
        };
        let current = match differences.get(&Identity::Object(wanted.uuid)) {
            None => return Ok(None),
            Some([_, Some(current)]) if current.key != *key => {
                return refuse(ErrorKind::Refused, format!("it is now called {}", current.key));
            }
            Some([_, current]) => current.as_ref().and_then(|current| current.content.table()),
        };
        if current.is_some_and(|current| current.content_version == wanted.content_version) {
            return Ok(None);
        }
        let key = match (there, key.parent()) {
            (Some(Entry { key, content: Content::Table(_) }), _) => key,
            (Some(there), _) => {
                return refuse(ErrorKind::AlreadyExists, format!("a {} has that name now", there.content.noun()));
            }
            (None, Some(parent))
                if !matches!(
                    self.history.get(target, &parent).await?,
                    Some(Entry { content: Content::Namespace(_), .. })
                ) =>
            {
                return refuse(ErrorKind::NotFound, format!("there is no namespace {parent}; create it first"));
            }
            (None, _) => old_key,
        };
        let until = self.history.held_until(source, &self.cutoff).await?;
        self.check_object((source, until), &wanted, Need::Version)
            .await
            .map_err(|error| error.context(format_args!("cannot restore {key}")))?;
        let rows = Some(notes::of_delta(wanted.uuid, &self.delta_of_replacing(current, &wanted).await?));
        let mut draft = self.history.draft(target.clone());
        draft.put(key.clone(), Some(Content::Table(Object { replay_mark: self.new_mark(), ..wanted })));
        let message = format!("Restore {key} to {}", &source.hash.to_string()[..8]);
        draft.note(Change { key, kind: ChangeKind::Overwrite, rows });
        Ok(Some(Ready { draft, message }))
    }
}
