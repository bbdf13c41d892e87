//! What a commit records about rows, in its stored form and back.

use std::collections::BTreeMap;

use tarn_error::{Error, ErrorKind, Result};
use tarn_format::{DataFile, FileContent, Positions};
use tarn_history::{Hash, RowNotes};
use tarn_records::storage::v1 as stored;
use tarn_table::{Intent, Overwritten, RowChange, RowDelta, RowSet, Table, file_key};
use uuid::Uuid;

/// The list only saves a later merge some reading, and is not worth a large commit.
const MAX_SHRUNK_FILES: usize = 1000;

/// A change by the commit that first made it, and whether it is that change's opposite.
pub(crate) type Origin = (Hash, bool);

/// The notes for a change to the rows of `table`.
pub fn of_change(table: &Table, change: &RowChange) -> RowNotes {
    let (uuid, files) = (table.metadata().uuid(), change.added.iter().filter(|file| file.content == FileContent::Data));
    if change.imported {
        let gained = files.map(|file| (file_key(&file.path), tarn_table::all_positions(file.record_count)));
        return of_delta(uuid, &RowDelta { gained: gained.collect(), lost: RowSet::default() });
    }
    RowNotes {
        table: uuid.to_string(),
        new_files: files.map(|file| file_key(&file.path)).collect(),
        overwrite: (change.intent == Intent::Overwrite).then(|| encode_overwrite(Overwritten::by(change, table))),
        replay: None,
        shrunk: shrunk_files(table, change),
    }
}

/// The rows of a compacted file count under other files, so it may stand for any.
fn shrunk_files(table: &Table, change: &RowChange) -> Option<stored::FileKeys> {
    let deletes = change.added.iter().filter(|file| file.content != FileContent::Data).map(DataFile::deletes_from);
    let paths = deletes.chain(change.removed.iter().map(|(path, _)| Some(path.as_str())));
    let keys: Vec<_> =
        paths.map(|path| path.filter(|path| table.packing(path).is_none()).map(file_key)).collect::<Option<_>>()?;
    (keys.len() <= MAX_SHRUNK_FILES).then_some(stored::FileKeys { keys })
}

/// The notes for a table that has lost all its rows to a new definition.
pub fn of_replacement(table: Uuid) -> RowNotes {
    let overwrite = Some(encode_overwrite(Overwritten::Rows(tarn_format::Filter::ALL)));
    RowNotes { table: table.to_string(), overwrite, ..RowNotes::default() }
}

/// The notes for a table that has gone to other rows, all of which had been written before.
pub fn of_delta(table: Uuid, delta: &RowDelta) -> RowNotes {
    of_replay(table, delta, None)
}

/// Whether the table's replay mark must change.
pub fn needs_new_mark(notes: &RowNotes) -> bool {
    notes.overwrite.is_some() || notes.replay.is_some()
}

pub(crate) fn of_replay(table: Uuid, delta: &RowDelta, origin: Option<Origin>) -> RowNotes {
    let replay = stored::Replay {
        origin: origin.map(|(hash, _)| hash.to_vec()).unwrap_or_default(),
        undoes: origin.is_some_and(|(_, undoes)| undoes),
        gained: encode_rows(&delta.gained),
        lost: encode_rows(&delta.lost),
    };
    RowNotes { table: table.to_string(), replay: Some(replay), ..RowNotes::default() }
}

fn encode_rows(rows: &RowSet) -> BTreeMap<u64, Vec<u8>> {
    rows.iter().map(|(file, positions)| (file, tarn_table::encode_positions(positions))).collect()
}

pub(crate) fn decode_delta(replay: &stored::Replay) -> Result<RowDelta> {
    let damaged = |error| Error::new(ErrorKind::Damaged, format!("a commit's list of rows is damaged: {error}"));
    let rows = |files: &BTreeMap<u64, Vec<u8>>| -> Result<RowSet> {
        files
            .iter()
            .map(|(file, bytes)| Ok((*file, Positions::deserialize_from(bytes.as_slice()).map_err(damaged)?)))
            .collect()
    };
    Ok(RowDelta { gained: rows(&replay.gained)?, lost: rows(&replay.lost)? })
}

fn encode_overwrite(part: Overwritten) -> stored::Overwrite {
    match part {
        Overwritten::Rows(filter) => {
            stored::Overwrite { filter: Some(tarn_format::encode_filter(filter)), ..Default::default() }
        }
        Overwritten::Partitions(layout, partitions) => stored::Overwrite { filter: None, layout, partitions },
    }
}

pub(crate) fn decode_overwrite(
    stored::Overwrite { filter, layout, partitions }: stored::Overwrite,
) -> Result<Overwritten> {
    Ok(filter
        .map(tarn_format::decode_filter)
        .transpose()?
        .map_or(Overwritten::Partitions(layout, partitions), Overwritten::Rows))
}
