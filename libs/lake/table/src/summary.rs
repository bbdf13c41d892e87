//! A snapshot's summary, with the keys of the spec's Appendix F.

use std::collections::{BTreeMap, HashSet};

use tarn_format::{DataFile, FileContent, FileFormat, Operation, Snapshot, Summary};

use crate::Intent;

/// One thing that a summary counts, under keys such as `added-records`, `deleted-records` and `total-records`.
struct SummaryCount {
    name: &'static str,
    /// The first word of the key that counts what a snapshot takes away.
    removal_verb: &'static str,
    has_total: bool,
    /// How much one file adds to the figure.
    count: fn(&DataFile) -> i64,
}

const FIGURES: [SummaryCount; 9] = [
    SummaryCount {
        name: "data-files",
        removal_verb: "deleted",
        has_total: true,
        count: |file| (file.content == FileContent::Data).into(),
    },
    SummaryCount {
        name: "records",
        removal_verb: "deleted",
        has_total: true,
        count: |file| rows(file, FileContent::Data),
    },
    SummaryCount {
        name: "files-size",
        removal_verb: "removed",
        has_total: true,
        count: |file| file.content_size_bytes.unwrap_or(file.size_bytes),
    },
    SummaryCount {
        name: "delete-files",
        removal_verb: "removed",
        has_total: true,
        count: |file| (file.content != FileContent::Data).into(),
    },
    SummaryCount {
        name: "position-deletes",
        removal_verb: "removed",
        has_total: true,
        count: |file| rows(file, FileContent::PositionDeletes),
    },
    SummaryCount {
        name: "equality-deletes",
        removal_verb: "removed",
        has_total: true,
        count: |file| rows(file, FileContent::EqualityDeletes),
    },
    SummaryCount {
        name: "dvs",
        removal_verb: "removed",
        has_total: false,
        count: |file| (file.format == FileFormat::Puffin).into(),
    },
    SummaryCount {
        name: "equality-delete-files",
        removal_verb: "removed",
        has_total: false,
        count: |file| (file.content == FileContent::EqualityDeletes).into(),
    },
    SummaryCount {
        name: "position-delete-files",
        removal_verb: "removed",
        has_total: false,
        count: |file| (file.content == FileContent::PositionDeletes && file.format != FileFormat::Puffin).into(),
    },
];

fn rows(file: &DataFile, content: FileContent) -> i64 {
    if file.content == content { file.record_count } else { 0 }
}

/// Whether a key of a summary counts files, rows or partitions.
pub(crate) fn is_figure(key: &str) -> bool {
    let counted = key.split_once('-').map(|(_, counted)| counted);
    key.starts_with("partitions.")
        || counted == Some("partition-count")
        || FIGURES.iter().any(|figure| counted == Some(figure.name))
}

pub(crate) fn summarize(
    parent: Option<&Snapshot>,
    intent: Intent,
    added: &[&DataFile],
    removed: &[&DataFile],
) -> Summary {
    let partitions: HashSet<_> = added.iter().chain(removed).map(|file| (file.spec_id, &file.partition)).collect();
    let mut properties = BTreeMap::from([
        ("changed-partition-count".to_owned(), partitions.len().to_string()),
        ("engine-name".to_owned(), "tarn".to_owned()),
        ("engine-version".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
    ]);
    for SummaryCount { name, removal_verb, has_total, count } in FIGURES {
        let [more, less] =
            [added, removed].map(|files| files.iter().map(|file| count(file)).fold(0, i64::saturating_add));
        let changes = [("added", more), (removal_verb, less)].into_iter().filter(|(_, amount)| *amount > 0);
        properties.extend(changes.map(|(verb, amount)| (format!("{verb}-{name}"), amount.to_string())));
        // A total that the parent lacks cannot be known without reading every manifest.
        let total = format!("total-{name}");
        let before = parent.map_or(Some(0i64), |parent| parent.summary.additional_properties.get(&total)?.parse().ok());
        if let Some(before) = before.filter(|_| has_total) {
            properties.insert(total, before.saturating_add(more).saturating_sub(less).to_string());
        }
    }
    let operation = match intent {
        Intent::Append => Operation::Append,
        Intent::Compaction => Operation::Replace,
        Intent::Delete | Intent::Overwrite if added.iter().all(|file| file.content != FileContent::Data) => {
            Operation::Delete
        }
        Intent::Delete | Intent::Update | Intent::Overwrite => Operation::Overwrite,
    };
    Summary { operation, additional_properties: properties }
}
