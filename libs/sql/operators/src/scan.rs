//! The plan node that reads data files.

use std::fmt;
use std::sync::{Arc, Once};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, internal_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::{StreamExt, TryStreamExt};
use tarn_format::Filter;
use tarn_functions::floats;
use tarn_parquet::{FileRead, ReadCache, Zone};
use tarn_table::ScanPlan;
use tarn_telemetry::metrics::{SCAN_ROWS, count_parts};

use crate::key_set::KeyFilter;
use crate::predicates::Predicates;
use crate::split_reader::SplitReader;
use crate::splits::{Split, share_out};
use crate::top_bound::{TopBound, TopBounds};

/// What a scan reads from each of its files.
#[derive(Clone)]
pub struct ScanSource {
    /// What EXPLAIN shows, as `name=value`.
    pub details: Vec<String>,
    /// The table, columns and filter.
    pub read: Arc<FileRead>,
    /// What rows must pass, over all the columns that are read.
    pub conditions: Vec<Arc<dyn PhysicalExpr>>,
    /// How many of the last columns are read only for the conditions.
    pub hidden: usize,
    /// The time zone that instants are labelled with.
    pub zone: Zone,
    /// How many rows the whole scan gives.
    pub rows: Precision<usize>,
}

/// Reads data files, one share of them in each partition.
#[derive(Clone)]
pub struct ScanExec {
    source: ScanSource,
    keys: Vec<KeyFilter>,
    top: TopBounds,
    /// The positions of the text columns that the scan gives as dictionaries.
    dictionaries: Vec<usize>,
    shares: Vec<Vec<Split>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    /// What the scan has pruned. Present only on the replica that planned the scan, and shared by the scan's copies.
    pruning: Option<Arc<Pruning>>,
}

/// How many parts are read, and how many there are.
struct Pruning {
    manifests: (usize, usize),
    files: (usize, usize),
    counted: Once,
}

impl ScanSource {
    /// The schema of all the columns that are read.
    pub fn read_schema(&self) -> Schema {
        self.zone.label_schema(self.read.output())
    }

    fn properties(&self, partitions: usize, dictionaries: &[usize]) -> Arc<PlanProperties> {
        let shown = tarn_parquet::shown_schema(&self.read_schema(), self.hidden, dictionaries);
        Arc::new(PlanProperties::new(
            EquivalenceProperties::new(shown),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ))
    }
}

impl ScanExec {
    pub(crate) fn planned(table: &str, plan: ScanPlan, mut source: ScanSource, threads: usize) -> Self {
        source.details = vec![
            format!("table={table}"),
            format!("manifests={} of {}", plan.manifests_read, plan.total_manifests),
            format!("files={} of {}", plan.files.len(), plan.total_files),
        ];
        let pruning = Pruning {
            manifests: (plan.manifests_read, plan.total_manifests),
            files: (plan.files.len(), usize::try_from(plan.total_files).unwrap_or(0)),
            counted: Once::new(),
        };
        let rows =
            plan.files.iter().try_fold(0usize, |sum, task| sum.checked_add(task.file.record_count.try_into().ok()?));
        let rows = rows.map_or(Precision::Absent, Precision::Exact);
        // DataFusion answers `count(*)` from an exact count, and filters and deletes leave rows out.
        let is_exact = *source.read.filter() == Filter::ALL
            && source.conditions.is_empty()
            && plan.files.iter().all(|task| task.deletes.is_empty());
        source.rows = if is_exact { rows } else { rows.to_inexact() };
        Self { pruning: Some(pruning.into()), ..Self::new(source, share_out(plan.files, threads)) }
    }

    /// Adds what the scan skips to the metrics. Call this only for a plan that runs, since a query may be planned
    /// several times.
    pub fn count_pruning(&self) {
        let Some(Pruning { manifests, files, counted }) = self.pruning.as_deref() else { return };
        counted.call_once(|| {
            for (part, (read, all)) in [("manifests", *manifests), ("files", *files)] {
                count_parts(part, read, all.saturating_sub(read));
            }
        });
    }

    /// A scan of these shares.
    pub fn new(source: ScanSource, shares: Vec<Vec<Split>>) -> Self {
        Self {
            properties: source.properties(shares.len(), &[]),
            source,
            keys: Vec::new(),
            top: TopBounds::default(),
            dictionaries: Vec::new(),
            shares,
            metrics: ExecutionPlanMetricsSet::new(),
            pruning: None,
        }
    }

    /// A scan that may leave out the rows in which a column has none of a join's keys.
    #[must_use]
    pub fn with_keys(&self, keys: KeyFilter) -> Self {
        let mut scan = self.clone();
        scan.source.details.push(format!("join_key={}", self.schema().field(keys.column).name()));
        scan.source.rows = scan.source.rows.to_inexact();
        scan.keys.push(keys);
        scan
    }

    /// A scan that may leave out the rows that are beyond the cutoffs of all these bounds.
    #[must_use]
    pub fn with_top(&self, bounds: Vec<TopBound>) -> Self {
        let mut scan = self.clone();
        scan.source
            .details
            .extend(bounds.iter().map(|bound| format!("top={}", self.schema().field(bound.column).name())));
        scan.source.rows = scan.source.rows.to_inexact();
        scan.top = TopBounds::new(bounds);
        scan.shares = scan.top.deal(&self.shares, self.source.read.columns());
        scan
    }

    /// A scan that gives the text columns at these positions as dictionaries.
    #[must_use]
    pub fn with_dictionaries(&self, dictionaries: Vec<usize>) -> Self {
        Self { properties: self.source.properties(self.shares.len(), &dictionaries), dictionaries, ..self.clone() }
    }

    /// What the scan was made from.
    pub fn parts(&self) -> (&ScanSource, &[Vec<Split>]) {
        (&self.source, &self.shares)
    }
}

/// A file may have any of the many NaNs, and operators compare their bits.
fn with_one_nan(batch: RecordBatch) -> Result<RecordBatch> {
    if !batch.columns().iter().any(|column| floats::has_float(column.data_type())) {
        return Ok(batch);
    }
    Ok(RecordBatch::try_new(batch.schema(), batch.columns().iter().map(floats::with_one_nan).collect())?)
}

/// The replica that runs part of a plan for another.
pub struct Replica {
    /// The replica's address, under which its scans count their rows.
    pub address: String,
    /// Prepares a scan's error for the way back.
    pub pack_error: fn(DataFusionError) -> DataFusionError,
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A plan is checked by its text after the trip to a worker, so the conditions are shown as they are now.
        let conditions = self.source.conditions.iter().map(|condition| format!("where={condition}"));
        let details = Vec::from_iter(self.source.details.iter().cloned().chain(conditions));
        match format {
            DisplayFormatType::TreeRender => f.write_str(&details.join("\n")),
            _ => write!(f, "{}: {}", self.name(), details.join(", ")),
        }
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "IcebergScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let share = self.shares.get(partition).ok_or_else(|| internal_datafusion_err!("no partition {partition}"))?;
        let counter = |name| MetricBuilder::new(&self.metrics).counter(name, partition);
        let reader = SplitReader {
            predicates: Predicates::new(&self.source.conditions, &self.source.read_schema(), &self.source.zone)?,
            source: self.source.clone(),
            keys: self.keys.clone(),
            top: Arc::new(self.top.clone()),
            dictionaries: self.dictionaries.clone(),
            cache: context.session_config().get_extension::<ReadCache>(),
            batch_rows: context.session_config().batch_size(),
            counts: ["files_opened", "row_groups_read", "row_groups_skipped"].map(counter),
            had_rows: false.into(),
        };
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let (zone, all_rows) = (self.source.zone.clone(), SCAN_ROWS.of([]));
        let replica = context.session_config().get_extension::<Replica>();
        let pack_error = replica.as_ref().map_or(std::convert::identity as fn(_) -> _, |replica| replica.pack_error);
        let (is_on_worker, batch_rows) = (replica.is_some(), reader.batch_rows);
        let check = move |batch| if is_on_worker { crate::memory::check_for_worker(batch?, batch_rows) } else { batch };
        let own_rows = replica.map(|replica| {
            MetricBuilder::new(&self.metrics).counter(format!("rows_on[{}]", replica.address), partition)
        });
        let batches = reader.read(share.clone()).map(check).map_err(pack_error).inspect_ok(move |batch| {
            all_rows.inc_by(batch.num_rows() as u64);
            own_rows.iter().for_each(|rows| rows.add(batch.num_rows()));
        });
        let mut batches = batches.map(move |batch| Ok(zone.label_batch(with_one_nan(batch?)?)?)).boxed();
        let measured = futures::stream::poll_fn(move |context| {
            let _timer = baseline.elapsed_compute().timer();
            baseline.record_poll(batches.poll_next_unpin(context))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), measured)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let unknown = Statistics::new_unknown(&self.schema());
        Ok(Arc::new(if args.partition().is_some() { unknown } else { unknown.with_num_rows(self.source.rows) }))
    }
}
