//! `merge_conflicts`: the base, the source and the target of each row that keeps a merge from landing.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef};
use futures::{StreamExt, stream};
use tarn_error::{Error, Result};
use tarn_history::{Commit, Key};

use super::output::{Batches, batch, schema_of};
use crate::table::ConflictListing;
use crate::{MergeJob, Task, Workspace};

/// The conflicting rows of one table. The rows are looked for only when the batches are read.
pub struct Conflicts {
    schema: SchemaRef,
    /// `None` unless both sides have changed the table.
    listing: Option<Arc<ConflictListing>>,
    names: Vec<Key>,
}

impl Conflicts {
    /// Prepares to list what `task` would meet in the table `key` of `target`. The call fails if the two sides'
    /// definitions conflict, since there are then no columns to compare.
    pub async fn new(workspace: &Workspace, task: &Task, target: &Arc<Commit>, key: &Key) -> Result<Self> {
        let listing = Box::pin(MergeJob::default().listing(workspace, task, target, key)).await;
        let listing = listing.map_err(|error| error.context(format_args!("cannot compare the rows of {key}")))?;
        let (listing, names) = listing.unzip();
        let names = names.map_or_else(|| vec![key.clone()], |names| vec![names.source, names.target]);
        let columns = match &listing {
            Some(listing) => listing.columns(),
            None => {
                let (history, mut entry) = (&workspace.history, workspace.history.get(target, key).await?);
                if let (None, Task::Merge { source, .. } | Task::CherryPick(source) | Task::Revert(source)) =
                    (&entry, task)
                {
                    entry = history.get(history.named_commit(*source).await?.as_ref(), key).await?;
                }
                let table = workspace.table(entry.as_ref()).await?;
                table.ok_or_else(|| Error::not_found(format!("neither side has a table {key}")))?.columns().to_vec()
            }
        };
        let leading = vec![Field::new("_conflict", DataType::Int64, false), Field::new("_side", DataType::Utf8, false)];
        Ok(Self { schema: schema_of(leading, &columns)?, listing: listing.map(Arc::new), names })
    }

    /// The table's names on the two sides. A reader must be allowed to read both.
    pub fn names(&self) -> &[Key] {
        &self.names
    }

    /// `_conflict`, `_side`, and the merged columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// For each conflict in turn, a line for each side that has its row.
    pub fn batches(&self) -> Batches {
        let (schema, arrays) =
            (self.schema.clone(), stream::iter(self.listing.clone()).flat_map(ConflictListing::arrays));
        arrays.map(move |arrays| batch(&schema, arrays?)).boxed()
    }
}
