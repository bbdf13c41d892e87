//! A commit's *notes*: what it records about its change to a table's rows, for later merges. This module writes notes
//! and reads them back.

use tarn_error::{Error, Result};
use tarn_format::{DataFile, FileContent, Filter, decode_filter, encode_filter};
use tarn_history::{RowNotes, Tracing};
use tarn_records::storage::v1 as stored;
use tarn_table::{FileKey, Intent, Overwritten, RowChange, RowDelta, RowSet, Table, file_key};
use uuid::Uuid;

/// The most files that the notes list as having lost rows. The list only saves a later merge some reading, and is not
/// worth a large commit.
const MAX_SHRUNK_FILES: usize = 1000;

/// The notes for a change to the rows of `table`.
pub fn of_change(table: &Table, change: &RowChange) -> RowNotes {
    let uuid = table.metadata().uuid();
    let files = Vec::from_iter(change.added.iter().filter(|file| file.content == FileContent::Data));
    let is_traced = match change.intent {
        Intent::Append => true,
        // The new rows of an overwrite are often the old ones, computed again.
        Intent::Overwrite => files.is_empty() || (change.removed.is_empty() && files.len() == change.added.len()),
        Intent::Delete | Intent::Update | Intent::Compaction => change.keeps_identities || files.is_empty(),
    };
    let tracing = if is_traced { Tracing::Traced } else { Tracing::Unspecified }.into();
    if change.imported {
        let rows = files.iter().map(|file| (file_key(&file.path), tarn_table::all_positions(file.record_count)));
        let rows = RowSet::from_iter(rows);
        let delta = RowDelta { gained: rows.clone(), added: rows, ..RowDelta::default() };
        return RowNotes { tracing, ..of_delta(uuid, &delta) };
    }
    RowNotes {
        table: uuid.to_string(),
        new_files: files.iter().map(|file| file_key(&file.path)).collect(),
        overwrite: (change.intent == Intent::Overwrite).then(|| encode_overwrite(Overwritten::by(change, table))),
        replay: None,
        shrunk: shrunk_files(table, change).filter(|_| !is_traced),
        tracing,
        copies_no_rows: false,
    }
}

/// The notes for the files in which a merge has written rows with some columns from each side. `None` if there are none.
pub(crate) fn for_combined_rows(table: Uuid, new_files: Vec<FileKey>) -> Option<RowNotes> {
    let (table, tracing) = (table.to_string(), Tracing::Traced.into());
    (!new_files.is_empty()).then(|| RowNotes { table, new_files, tracing, copies_no_rows: true, ..RowNotes::default() })
}

/// Whether these are notes of [`for_combined_rows`]. Such notes only add to what the same commit says of its merge, pick or
/// revert.
pub(crate) fn are_for_combined_rows(notes: &RowNotes) -> bool {
    notes.copies_no_rows && notes.tracing() == Tracing::Traced
}

/// The files that a change has taken rows from, or `None` if those cannot be listed. The rows of a file with origins
/// count under the files that they came from, so such a file could stand for any other.
fn shrunk_files(table: &Table, change: &RowChange) -> Option<stored::FileKeys> {
    let deletes = change.added.iter().filter(|file| file.content != FileContent::Data).map(DataFile::deletes_from);
    let paths = deletes.chain(change.removed.iter().map(|file| Some(file.path.as_str())));
    let keys: Vec<_> =
        paths.map(|path| path.filter(|path| !table.has_origins(path)).map(file_key)).collect::<Option<_>>()?;
    (keys.len() <= MAX_SHRUNK_FILES).then_some(stored::FileKeys { keys })
}

/// What another engine may have overwritten, if it only added files and called that an overwrite.
pub fn presumed_overwrite(table: &Table, change: &RowChange) -> stored::Overwrite {
    stored::Overwrite { is_presumed: true, ..encode_overwrite(Overwritten::by(change, table)) }
}

/// The notes for a table that has lost all its rows to a new definition.
pub fn of_replacement(table: Uuid) -> RowNotes {
    let overwrite = Some(encode_overwrite(Overwritten::Rows(Filter::ALL)));
    RowNotes { table: table.to_string(), overwrite, tracing: Tracing::Traced.into(), ..RowNotes::default() }
}

/// The notes for a table that has gone to other rows, all of which had been written before.
pub fn of_delta(table: Uuid, delta: &RowDelta) -> RowNotes {
    RowNotes { table: table.to_string(), replay: Some(encode_delta(delta)), ..RowNotes::default() }
}

/// The stored form of a delta. The versions that were lost are left out, since no merge needs them.
pub(crate) fn encode_delta(delta: &RowDelta) -> stored::Replay {
    let rows = stored::GainedRows { added: delta.added.encode(), updated: delta.updated.encode() };
    stored::Replay {
        gained: delta.gained.encode(),
        lost: delta.deleted.encode(),
        gained_rows: (delta.added != delta.gained).then_some(rows),
        ..stored::Replay::default()
    }
}

pub(crate) fn decode_delta(replay: &stored::Replay) -> Result<RowDelta> {
    let decode = |files| RowSet::decode(files).map_err(|error| Error::damaged("a commit's list of rows", error));
    let (gained, deleted) = (decode(&replay.gained)?, decode(&replay.lost)?);
    let (added, updated) = match &replay.gained_rows {
        Some(rows) => (decode(&rows.added)?, decode(&rows.updated)?),
        None => (gained.clone(), RowSet::default()),
    };
    Ok(RowDelta { gained, lost: RowSet::default(), added, updated, deleted })
}

fn encode_overwrite(part: Overwritten) -> stored::Overwrite {
    match part {
        Overwritten::Rows(filter) => stored::Overwrite { filter: Some(encode_filter(filter)), ..Default::default() },
        Overwritten::Partitions { layout, keys, values } => {
            stored::Overwrite { layout, partitions: keys, values: Some(encode_filter(values)), ..Default::default() }
        }
    }
}

pub(crate) fn decode_overwrite(overwrite: &stored::Overwrite) -> Result<Overwritten> {
    let stored::Overwrite { filter, layout, partitions, values, is_presumed: _ } = overwrite.clone();
    Ok(match filter {
        Some(filter) => Overwritten::Rows(decode_filter(filter)?),
        None => {
            Overwritten::Partitions { layout, keys: partitions, values: values.map_or(Ok(Filter::ALL), decode_filter)? }
        }
    })
}
