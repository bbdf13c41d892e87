//! Partitions in terms that hold on every branch. Spec ids do not: each branch counts its own.

use tarn_format::{DataFile, Filter, PartitionSpec, Transform, Value};

use crate::row_set::key_of;
use crate::scan::may_matter;
use crate::{RowChange, Table};

/// The source column and transform of each field.
pub fn terms(spec: &PartitionSpec) -> Vec<(i32, Transform)> {
    spec.fields().iter().map(|field| (field.source_id, field.transform)).collect()
}

/// The part of a table that an overwrite replaced.
#[derive(Clone, Debug)]
pub enum Overwritten {
    /// The rows that match.
    Rows(Filter),
    /// Some partitions: the key of their layout, and of each one's values.
    Partitions(u64, Vec<u64>),
}

impl Overwritten {
    /// What a change overwrites in `table`.
    pub fn by(change: &RowChange, table: &Table) -> Self {
        match (&change.overwritten, change.added.first()) {
            (None, Some(first)) => {
                let mut partitions: Vec<_> = change.added.iter().map(partition_key).collect();
                partitions.sort_unstable();
                partitions.dedup();
                Self::Partitions(layout_key(table, first), partitions)
            }
            (filter, _) => Self::Rows(filter.clone().unwrap_or(Filter::ALL)),
        }
    }

    /// Whether one of these files of `table` may have a row in this part.
    pub fn may_cover<'a>(&self, table: &Table, mut files: impl Iterator<Item = &'a DataFile>) -> bool {
        match self {
            Self::Rows(filter) => {
                let specs = table.specs();
                let pruners = specs.pruners(filter, table.metadata().current_schema());
                files.any(|file| may_matter(&pruners, file))
            }
            Self::Partitions(layout, partitions) => {
                files.any(|file| layout_key(table, file) != *layout || partitions.contains(&partition_key(file)))
            }
        }
    }
}

fn layout_key(table: &Table, file: &DataFile) -> u64 {
    let terms = table.metadata().partition_spec_by_id(file.spec_id).map(|spec| terms(spec)).unwrap_or_default();
    key_of(String::from_iter(terms.iter().map(|(source, transform)| format!("{source} {transform};"))).as_bytes())
}

/// Numbers count in their widest type, so that a promotion does not change the key.
fn partition_key(file: &DataFile) -> u64 {
    let mut bytes = Vec::new();
    for value in &file.partition {
        let value = value.as_ref().map(|value| match value {
            Value::Int(value) => Value::Long((*value).into()).to_bytes(),
            Value::Float(value) => Value::Double((*value).into()).to_bytes(),
            other => other.to_bytes(),
        });
        bytes.extend(value.as_ref().map_or(u64::MAX, |value| value.len() as u64).to_be_bytes());
        bytes.extend(value.unwrap_or_default());
    }
    key_of(&bytes)
}
