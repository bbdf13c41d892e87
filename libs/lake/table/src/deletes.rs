//! Which delete files apply to which data file: the spec's "Scan Planning".

use std::collections::HashMap;
use std::sync::Arc;

use tarn_format::{DataFile, FileContent, FileFormat, ManifestEntry, Partition};
use tarn_parquet::canonical;

type DeleteFiles = Vec<DeleteFile>;

struct DeleteFile {
    sequence_number: i64,
    file: Arc<DataFile>,
}

#[derive(Default)]
pub(crate) struct DeleteIndex {
    by_file: HashMap<String, DeleteFiles>,
    by_partition: HashMap<i32, HashMap<Partition, DeleteFiles>>,
    /// Equality deletes without a partition.
    global: DeleteFiles,
}

impl DeleteIndex {
    pub(crate) fn add(&mut self, entry: ManifestEntry, is_partitioned: bool) {
        let file = Arc::new(entry.file);
        let list = match file.deletes_from() {
            Some(path) => self.by_file.entry(canonical(path)).or_default(),
            None if file.content == FileContent::EqualityDeletes && !is_partitioned => &mut self.global,
            None => self.by_partition.entry(file.spec_id).or_default().entry(file.partition.clone()).or_default(),
        };
        list.push(DeleteFile { sequence_number: entry.sequence_number, file });
    }

    pub(crate) fn applying_to(
        &self,
        ManifestEntry { file, sequence_number, .. }: &ManifestEntry,
    ) -> Vec<Arc<DataFile>> {
        let own = (!self.by_file.is_empty()).then(|| self.by_file.get(&canonical(&file.path))).flatten();
        let shared = self.by_partition.get(&file.spec_id).and_then(|partitions| partitions.get(&file.partition));
        let applying = own.into_iter().chain(shared).flatten().chain(&self.global).filter(
            |DeleteFile { sequence_number: number, file: deletes }| {
                // A commit's position deletes hit its own rows, and its equality deletes do not.
                number > sequence_number
                    || (number == sequence_number && deletes.content == FileContent::PositionDeletes)
            },
        );
        let mut applying: Vec<_> = applying.map(|deletes| deletes.file.clone()).collect();
        if applying.iter().any(|deletes| deletes.format == FileFormat::Puffin) {
            // A deletion vector holds all earlier position deletes.
            applying.retain(|deletes| {
                deletes.format == FileFormat::Puffin || deletes.content == FileContent::EqualityDeletes
            });
        }
        applying
    }
}
