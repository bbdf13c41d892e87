//! What one table's merge has decided, and how that becomes the target's next version.

use futures::{StreamExt, TryStreamExt};
use tarn_error::{Error, Result};
use tarn_history::{Content, Entry, Object};
use tarn_table::{FileKey, RowChange, RowDelta, RowSet, Table, check_primary_key, file_key, primary_key};
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::arrivals::Arrivals;
use super::copies::Copies;
use super::definition::BranchDefinition;
use super::files::MergeFiles;
use super::rows::Winners;
use super::snapshots::SnapshotBuilder;
use super::updates::Updates;
use crate::Workspace;
use crate::conflict::as_conflict;
use crate::retention::Need;
use crate::sides::Side;

/// How many footers are read at once.
const CONCURRENT_FOOTERS: usize = 16;

/// All that a merge has decided for one table. A plan holds for as long as the target has the version of the table that
/// it was made for.
pub(crate) struct TablePlan {
    files: MergeFiles,
    updates: Updates,
    /// The target with the merged definition, and its own rows.
    merged: Table,
    winners: Winners,
    arrivals: Arrivals,
    kind: PlanKind,
    written: OnceCell<PlanFiles>,
}

/// What the result of a plan is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PlanKind {
    /// The base of another merge, whose snapshots nobody reads.
    Base,
    /// The source's version, on top of the target's snapshots.
    Copy,
    /// A version that neither side has had.
    Combination,
}

/// The data and delete files of a plan.
pub(crate) struct PlanFiles {
    /// A change for each new snapshot.
    changes: Vec<RowChange>,
    /// The files of the rows that have got some columns from each side.
    pub(crate) combined: Vec<FileKey>,
}

/// A table's definition before and after a change, as the JSON that a commit's notes hold. Both are empty if the
/// definition has not changed, and `before` is empty for a new table.
#[derive(Default)]
pub(crate) struct DefinitionChange {
    pub(crate) before: Vec<u8>,
    pub(crate) after: Vec<u8>,
}

impl TablePlan {
    pub(super) fn new(
        files: MergeFiles,
        updates: Updates,
        winners: Winners,
        arrivals: Arrivals,
        kind: PlanKind,
    ) -> Result<Self> {
        let merged =
            files.tables.target.edit(0).and_then(|edit| updates.apply_definition(edit)).map_err(as_conflict)?.table();
        Ok(Self { files, updates, merged, winners, arrivals, kind, written: OnceCell::new() })
    }

    pub(crate) fn uuid(&self) -> Uuid {
        self.merged.metadata().uuid()
    }

    /// Whether the table stays as it is, and later merges need to know nothing of this one.
    pub(crate) fn is_empty(&self) -> bool {
        !self.changes_table()
            && self.winners.renewed.is_none()
            && self.winners.disputed.is_empty()
            && self.settled() == 0
    }

    /// How many conflicts `ON CONFLICT` settles.
    pub(crate) fn settled(&self) -> u64 {
        self.winners.settled
    }

    /// Whether the result has a primary key that one side has not kept. Only the written result can then be tested.
    pub(crate) fn has_new_key(&self) -> bool {
        let key = primary_key(self.merged.metadata());
        let lacks_it = |side| primary_key(self.files.tables[side].metadata()) != key;
        self.kind == PlanKind::Combination && !key.is_empty() && Side::BOTH.into_iter().any(lacks_it)
    }

    fn changes_table(&self) -> bool {
        let Arrivals { inserted, deleted, replaced, .. } = &self.arrivals;
        !self.updates.is_empty()
            || [inserted, deleted, &replaced.source, &replaced.target].iter().any(|rows| !rows.is_empty())
    }

    /// How many rows the target gains.
    pub(crate) fn rows_added(&self) -> u64 {
        self.winners.incoming.len() + self.winners.combined.len() as u64
    }

    /// How many rows the target loses. An updated row counts here and in [`Self::rows_added`].
    pub(crate) fn rows_deleted(&self) -> u64 {
        self.winners.outgoing.len()
    }

    pub(crate) fn disputed_rows(&self) -> &RowSet {
        &self.winners.disputed
    }

    /// The identities that are given up in favour of others, if rows were matched by key.
    pub(crate) fn renewed_rows(&self) -> Option<&RowDelta> {
        self.winners.renewed.as_ref()
    }

    /// Whether the result has the source's format version. A format cannot go back, so this is the one thing in which a
    /// restored table may differ from the source's.
    pub(crate) fn has_format_of_source(&self) -> bool {
        self.merged.metadata().format_version() == self.files.tables.source.metadata().format_version()
    }

    /// What the result takes from the source's version.
    pub(crate) fn needs_of_source(&self) -> Option<Need> {
        let takes_rows = !(self.arrivals.inserted.is_empty() && self.arrivals.replaced.source.is_empty());
        if self.updates.named.is_empty() { takes_rows.then_some(Need::Rows) } else { Some(Need::Version) }
    }

    /// The JSON of the merged definition, if the target's views may see a difference.
    pub(crate) fn new_definition(&self) -> Result<Option<Vec<u8>>> {
        let is_new = self.files.tables.target.metadata_location().is_none();
        (is_new || self.updates.changes_schema)
            .then(|| tarn_format::encode_definition(self.merged.metadata()))
            .transpose()
    }

    /// What the source did to the rows, whether or not the target had some of that already.
    ///
    /// Later merges take the source's state of these rows for one that both sides have had. So a row that ends in another
    /// state, as by `COMBINE` or `TAKE TARGET`, is left out.
    pub(crate) fn change_of_source(&self) -> RowDelta {
        let Self { files, winners, .. } = self;
        let not_taken = files.only_in(Side::Source).without(&winners.incoming);
        let not_given_up =
            files.only_in(Side::Target).without(&winners.outgoing).or(&winners.combined_versions(Side::Target));
        let differing = files.identities(Side::Source, &not_taken).or(&files.identities(Side::Target, &not_given_up));
        let RowDelta { gained, lost, added, updated, deleted } =
            RowDelta::from_files(&Vec::from_iter(files.of_base()), &Vec::from_iter(files.on_side(Side::Source)));
        let [added, updated, deleted] = [added, updated, deleted].map(|rows| rows.without(&differing));
        RowDelta { gained: gained.without(&not_taken), lost, added, updated, deleted }
    }

    /// The JSON of the base's and the source's definition. Both are empty if they agree, and the first for a new table.
    pub(crate) fn definitions_of_source(&self) -> Result<DefinitionChange> {
        let (source, encode) = (self.files.tables.source.metadata(), tarn_format::encode_definition);
        Ok(match self.files.base.as_ref().filter(|base| base.metadata_location().is_some()) {
            Some(base)
                if BranchDefinition::from_metadata(base.metadata())
                    .is_like(&BranchDefinition::from_metadata(source)) =>
            {
                DefinitionChange::default()
            }
            Some(base) => DefinitionChange { before: encode(base.metadata())?, after: encode(source)? },
            None => DefinitionChange { before: Vec::new(), after: encode(source)? },
        })
    }

    /// Opens the files that the target keeps and the source lacks, so that a restore does not keep a damaged one.
    pub(crate) async fn check_kept_files(&self) -> Result<()> {
        let target = &self.files.tables.target;
        let own = self.files.all.iter().filter(|file| file.source.is_none()).filter_map(|file| file.target.as_ref());
        let kept = own.filter(|held| !held.versions.is_within(&self.winners.outgoing));
        let checks = Vec::from_iter(
            kept.map(|held| tarn_parquet::check_footer(target.storage(), target.metadata(), &held.task.file)),
        );
        futures::stream::iter(checks).buffer_unordered(CONCURRENT_FOOTERS).try_collect().await
    }

    /// Writes the data and delete files, unless that has been done.
    pub(crate) async fn write_files(&self, workspace: &Workspace, copies: &Copies) -> Result<&PlanFiles> {
        let write = async {
            let snapshots = SnapshotBuilder {
                files: &self.files,
                arrivals: &self.arrivals,
                merged: &self.merged,
                workspace,
                copies,
            };
            let combined = super::combine::write(workspace, &self.files, &self.merged, &self.winners.combined).await?;
            let keys = combined.iter().map(|file| file_key(&file.path)).collect();
            let changes = if self.kind == PlanKind::Base {
                snapshots.for_base().await?
            } else {
                snapshots.for_readers(combined).await?
            };
            if !changes.is_empty() || self.has_new_key() {
                self.read_back(workspace, &changes).await?;
            }
            Ok(PlanFiles { changes, combined: keys })
        };
        self.written.get_or_try_init(|| Box::pin(write)).await.map_err(as_conflict)
    }

    /// Applies the changes in memory, and refuses a result that does not have the planned rows. Which deletes hit which
    /// file follows from sequence numbers and partitions, so only the result can tell.
    async fn read_back(&self, workspace: &Workspace, changes: &[RowChange]) -> Result<()> {
        let (target, result) = (&self.files.tables.target, self.apply(&workspace.scratch(), changes).await?);
        let RowDelta { gained, lost, .. } = RowDelta::between(Some(&target.current()), Some(&result.current())).await?;
        if lost != self.winners.outgoing
            || !self.winners.incoming.is_within(&gained)
            || gained.len() != self.rows_added()
        {
            return Err(Error::conflict("its delete files cannot be combined without hitting other rows"));
        }
        if self.kind == PlanKind::Combination {
            check_primary_key(Some(target), &result).await?;
        }
        Ok(())
    }

    /// Stores the target's next version, and returns `entry`'s content with that.
    pub(crate) async fn store(&self, workspace: &Workspace, copies: &Copies, entry: &Entry) -> Result<Content> {
        let is_stored = self.files.tables.target.metadata_location().is_some();
        let Some(object) = entry.content.table().filter(|_| self.changes_table() || !is_stored) else {
            return Ok(entry.content.clone());
        };
        let table =
            self.apply(workspace, &self.write_files(workspace, copies).await?.changes).await.map_err(as_conflict)?;
        let location = table.metadata_location().unwrap_or(&object.metadata_location);
        Ok(Content::Table(Object { metadata_location: location.clone(), ..object.clone() }))
    }

    async fn apply(&self, workspace: &Workspace, changes: &[RowChange]) -> Result<Table> {
        let (source, target) = (&self.files.tables.source, self.files.tables.target.with_io(workspace.io.clone()));
        let mut edit = target.edit(workspace.now_ms())?.after(source.metadata());
        // After `CREATE OR REPLACE` no column is left, and the old files go while the table can still describe them.
        let schema = self.merged.metadata().current_schema();
        let is_replaced = target.columns().iter().all(|column| schema.field_by_id(column.id).is_none());
        let early = changes.iter().take_while(|change| is_replaced && change.added.is_empty()).count();
        for position in 0..=changes.len() {
            if position == early {
                edit = self.updates.apply_definition(edit)?;
            }
            edit = match changes.get(position).cloned() {
                Some(change) if position + 1 < changes.len() => edit.write_step(change, &workspace.row_ids).await?,
                Some(last) => edit.write(last, &workspace.row_ids).await?,
                None => edit,
            };
        }
        self.updates.apply_refs(edit)?.save().await
    }
}
