//! A snapshot's summary, with the keys of the spec's Appendix F.

use std::collections::{HashMap, HashSet};

use tarn_format::{DataFile, Operation, Snapshot, Summary};

/// The summary of a snapshot that adds `files` to `parent`.
pub(crate) fn of_append(parent: Option<&Snapshot>, files: &[DataFile]) -> Summary {
    let sum = |of: fn(&DataFile) -> i64| files.iter().map(of).fold(0, i64::saturating_add);
    let partitions: HashSet<_> = files.iter().map(|file| (file.spec_id, &file.partition)).collect();
    let mut properties = HashMap::from([
        ("changed-partition-count".to_owned(), partitions.len().to_string()),
        ("engine-name".to_owned(), "tarn".to_owned()),
        ("engine-version".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
    ]);
    for (name, added) in [
        ("data-files", sum(|_| 1)),
        ("records", sum(|file| file.record_count)),
        ("files-size", sum(|file| file.size_bytes)),
        ("delete-files", 0),
        ("position-deletes", 0),
        ("equality-deletes", 0),
    ] {
        if added > 0 {
            properties.insert(format!("added-{name}"), added.to_string());
        }
        // A total that the parent lacks cannot be known without reading every manifest.
        let total = format!("total-{name}");
        let before =
            parent.map_or(Some(0i64), |parent| parent.summary().additional_properties.get(&total)?.parse().ok());
        if let Some(before) = before {
            properties.insert(total, before.saturating_add(added).to_string());
        }
    }
    Summary { operation: Operation::Append, additional_properties: properties }
}
