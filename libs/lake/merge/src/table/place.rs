//! Chooses the file for each row of a merge's result. After compaction, a row may be in one on each side.

use tarn_format::{DataFile, Schema};
use tarn_table::{Held, RowSet};

use super::{Side, TableMerge};

/// Whether a file has a primitive field. Tarn's own files give the size of each.
fn has_field(file: &DataFile, id: i32) -> bool {
    file.columns.is_empty() || file.columns.contains_key(&id)
}

impl TableMerge {
    /// For each of the differing files, the rows of `result` that are to be live in it.
    ///
    /// A row stays where the target has it. But a compacted file that has to come from the source replaces those that
    /// it holds whole, and a row leaves a file that lacks its value for a column which comes back.
    pub(super) fn place(&self, result: &RowSet, schema: &Schema) -> Vec<RowSet> {
        let fields = schema.field_id_to_fields().values().filter(|field| field.field_type.is_primitive());
        let ids: Vec<_> = fields.map(|field| field.id).collect();
        let staying = result.and(&self.rows[Side::Target as usize]).without(&self.rows_to_rescue(&ids));
        let coming = result.without(&staying);
        let among = |held: &Option<Held>, rows| held.as_ref().map(|held| held.rows.and(rows)).unwrap_or_default();
        let mut placed: Vec<_> = self.files.iter().map(|[_, target, _]| among(target, &staying)).collect();
        for (own, [source, target, _]) in self.files.iter().enumerate() {
            let mut rows = among(source, &coming);
            let is_new = |held: &&Held| target.is_none() && self.sides[0].packing(&held.task.file.path).is_some();
            if let Some(new) = source.as_ref().filter(|_| !rows.is_empty()).filter(is_new) {
                for (theirs, [_, old, _]) in placed.iter_mut().zip(&self.files) {
                    let is_covered = |old: &Held| {
                        ids.iter().all(|id| has_field(&new.task.file, *id) || !has_field(&old.task.file, *id))
                    };
                    if theirs.is_within(&new.rows) && old.as_ref().is_some_and(is_covered) {
                        rows.extend(&std::mem::take(theirs));
                    }
                }
            }
            placed[own].extend(&rows);
        }
        placed
    }

    /// The rows that the target compacted while one of these fields was dropped, and that the source has with it.
    fn rows_to_rescue(&self, ids: &[i32]) -> RowSet {
        let (target, mut rescued) = (&self.sides[Side::Target as usize], RowSet::default());
        for &id in ids.iter().filter(|id| target.metadata().current_schema().field_by_id(**id).is_none()) {
            let (mut whole, mut stripped) = (RowSet::default(), RowSet::default());
            self.held(Side::Source)
                .filter(|held| has_field(&held.task.file, id))
                .for_each(|held| whole.extend(&held.rows));
            let lacks =
                |Held { task, .. }: &&Held| target.packing(&task.file.path).is_some() && !has_field(&task.file, id);
            self.held(Side::Target).filter(lacks).for_each(|held| stripped.extend(&held.rows));
            rescued.extend(&whole.and(&stripped));
        }
        rescued
    }
}
