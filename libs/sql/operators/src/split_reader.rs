//! Reads the splits of one thread of a scan.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_plan::metrics::Count;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tarn_algebra::to_datafusion;
use tarn_format::{Filter, Partitioning, Pruner};
use tarn_parquet::{Part, ReadCache, RowTest, ScanPushdown};
use tarn_telemetry::metrics::count_parts;

use crate::ScanSource;
use crate::key_set::KeyFilter;
use crate::predicates::Predicates;
use crate::splits::{Split, total_cost};
use crate::top_bound::TopBounds;

/// How many splits each thread has open, the one that it reads among them. Opening fetches a split's first row group,
/// so the store's latency is hidden.
const MAX_OPEN: i64 = 32;
/// The limit on the bytes of the splits that a thread has open, so that fewer are open if they are large.
const OPEN_BYTES: i64 = 32 << 20;

type Batches = BoxStream<'static, Result<RecordBatch>>;

pub(crate) struct SplitReader {
    pub(crate) source: ScanSource,
    pub(crate) predicates: Predicates,
    pub(crate) keys: Vec<KeyFilter>,
    pub(crate) top: Arc<TopBounds>,
    pub(crate) dictionaries: Vec<usize>,
    pub(crate) cache: Option<Arc<ReadCache>>,
    pub(crate) batch_rows: usize,
    /// Files opened, row groups read and row groups skipped.
    pub(crate) counts: [Count; 3],
    /// Whether the split that was read last had a row.
    pub(crate) had_rows: AtomicBool,
}

impl SplitReader {
    pub(crate) fn read(self, mut splits: Vec<Split>) -> Batches {
        let largest = splits.iter().map(|split| total_cost([split])).max().unwrap_or(1);
        let (most_open, mut waves) = ((OPEN_BYTES / largest).clamp(2, MAX_OPEN) as usize, Vec::new());
        // The first splits set the cutoffs of a top-N, which may spare the others from being opened. So the scan starts
        // with few splits open.
        let mut count = self.top.len();
        while (1..most_open.min(splits.len())).contains(&count) {
            waves.push(Vec::from_iter(splits.drain(..count)));
            count *= 2;
        }
        let reader = Arc::new(self);
        stream::iter(waves)
            .chain(stream::iter([splits]))
            .flat_map(move |wave| reader.clone().in_turn(wave, most_open))
            .boxed()
    }

    /// Reads splits one after another, and has up to `open` of them open.
    fn in_turn(self: Arc<Self>, splits: Vec<Split>, open: usize) -> Batches {
        let wanted = stream::iter(splits).filter_map(move |split| {
            std::future::ready(self.demand(&split).map(|demand| (self.clone(), split, demand)))
        });
        let opened = wanted.map(|(reader, split, demand)| {
            let opening = SpawnedTask::spawn(reader.open(split, demand));
            async { opening.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))? }
        });
        opened.buffered(open).try_flatten().boxed()
    }

    async fn open(self: Arc<Self>, split: Split, demand: ScanPushdown) -> Result<Batches> {
        let part = Part { bytes: split.bytes.clone(), skipped: Default::default(), batch_rows: self.batch_rows };
        let file = self.source.read.open_for(&split.task, part, demand).await.map_err(to_datafusion)?;
        let [files, read_groups, skipped_groups] = &self.counts;
        files.add(split.is_first().into());
        read_groups.add(file.row_groups_read);
        skipped_groups.add(file.row_groups_skipped);
        count_parts("row_groups", file.row_groups_read, file.row_groups_skipped);
        let (mut batches, mut has_rows) = (file.batches, false);
        let noted = stream::poll_fn(move |context| {
            batches.poll_next_unpin(context).map(|batch| {
                has_rows |= batch.is_some();
                self.had_rows.store(has_rows, Ordering::Relaxed);
                batch
            })
        });
        Ok(noted.map_err(to_datafusion).boxed())
    }

    /// `None` if the file has none of the keys that a join has collected, or lies beyond the cutoff of a top-N.
    fn demand(&self, split: &Split) -> Option<ScanPushdown> {
        let (metadata, schema, columns) =
            (self.source.read.metadata(), self.source.read.schema(), self.source.read.columns());
        let known = Vec::from_iter(self.keys.iter().filter_map(KeyFilter::test));
        let of_keys = known.iter().map(|test| test.keys.filter(columns[test.column[0]].id));
        let filter = Filter::And(of_keys.chain(self.top.filter(columns)).collect());
        if filter != Filter::ALL
            && let Ok(spec) = Partitioning::for_schema(metadata, schema, split.task.file.spec_id)
            && !Pruner::new(&filter, schema, &spec).may_match_file(&split.task.file)
        {
            return None;
        }
        let keys = known.into_iter().map(|test| Arc::new(test) as Arc<dyn RowTest>);
        let top = (self.top.len() > 0).then(|| self.top.clone() as Arc<dyn RowTest>);
        let Predicates { cheap, costly } = self.predicates.clone();
        Some(ScanPushdown {
            tests: top.into_iter().chain(cheap).chain(keys).chain(costly).collect(),
            hidden: self.source.hidden,
            dictionaries: self.dictionaries.clone(),
            filters: vec![filter],
            expects_rows: self.had_rows.load(Ordering::Relaxed),
            cache: self.cache.clone(),
        })
    }
}
