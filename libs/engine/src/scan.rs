//! The plan node that reads data files.

use std::fmt;
use std::sync::Arc;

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
use tarn_data::{FileRead, Part, Zone};
use tarn_table::ScanPlan;
use tarn_telemetry::metrics::{SCAN_ROWS, count_parts};

use crate::external;
use crate::splits::{Split, share_out};

/// How many footers each thread fetches ahead, which hides the store's latency for small files.
const OPEN_AHEAD: usize = 8;

/// What a scan reads from each of its files.
#[derive(Clone)]
pub struct ScanSource {
    /// What EXPLAIN shows, as `name=value`.
    pub details: Vec<String>,
    /// The table, columns and filter.
    pub read: Arc<FileRead>,
    /// The time zone that instants are labelled with.
    pub zone: Zone,
    /// How many rows the whole scan gives.
    pub rows: Precision<usize>,
}

/// Reads data files, one share of them in each partition.
pub struct ScanExec {
    source: ScanSource,
    shares: Vec<Vec<Split>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub(crate) fn planned(
        table: &str,
        plan: ScanPlan,
        (read, zone): (FileRead, Zone),
        is_filtered: bool,
        threads: usize,
    ) -> Self {
        let details = vec![
            format!("table={table}"),
            format!("manifests={} of {}", plan.manifests_read, plan.total_manifests),
            format!("files={} of {}", plan.files.len(), plan.total_files),
        ];
        count_parts("manifests", plan.manifests_read, plan.total_manifests - plan.manifests_read);
        count_parts(
            "files",
            plan.files.len(),
            usize::try_from(plan.total_files).unwrap_or(0).saturating_sub(plan.files.len()),
        );
        let rows =
            plan.files.iter().try_fold(0usize, |sum, task| sum.checked_add(task.file.record_count.try_into().ok()?));
        let rows = rows.map_or(Precision::Absent, Precision::Exact);
        // DataFusion answers `count(*)` from an exact count, and filters and deletes leave rows out.
        let is_exact = !is_filtered && plan.files.iter().all(|task| task.deletes.is_empty());
        let rows = if is_exact { rows } else { rows.to_inexact() };
        Self::new(ScanSource { details, read: Arc::new(read), zone, rows }, share_out(plan.files, threads))
    }

    /// A scan of these shares.
    pub fn new(source: ScanSource, shares: Vec<Vec<Split>>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(source.zone.label_schema(source.read.output()))),
            Partitioning::UnknownPartitioning(shares.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { source, shares, properties: Arc::new(properties), metrics: ExecutionPlanMetricsSet::new() }
    }

    /// What it was made from.
    pub fn parts(&self) -> (&ScanSource, &[Vec<Split>]) {
        (&self.source, &self.shares)
    }
}

/// The replica that runs part of a plan for another.
pub struct Replica {
    /// Its scans count their rows under this.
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
        let details = &self.source.details;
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
        let counters = ["files_opened", "row_groups_read", "row_groups_skipped"].map(counter);
        let (read, batch_rows) = (self.source.read.clone(), context.session_config().batch_size());
        let opened = futures::stream::iter(share.clone()).map(move |split| {
            let (read, [files, read_groups, skipped_groups]) = (read.clone(), counters.clone());
            async move {
                let file = read
                    .open(&split.task, Part { bytes: split.bytes.clone(), skipped: Default::default(), batch_rows })
                    .await?;
                files.add(split.is_first().into());
                read_groups.add(file.row_groups_read);
                skipped_groups.add(file.row_groups_skipped);
                count_parts("row_groups", file.row_groups_read, file.row_groups_skipped);
                Ok::<_, tarn_data::Error>(file.batches)
            }
        });
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let (zone, all_rows) = (self.source.zone.clone(), SCAN_ROWS.of([]));
        let replica = context.session_config().get_extension::<Replica>();
        let pack_error = replica.as_ref().map_or(std::convert::identity as fn(_) -> _, |replica| replica.pack_error);
        let own_rows = replica.map(|replica| {
            MetricBuilder::new(&self.metrics).counter(format!("rows_on[{}]", replica.address), partition)
        });
        let batches =
            opened.buffered(OPEN_AHEAD).try_flatten().map_err(move |error| pack_error(external(error))).inspect_ok(
                move |batch| {
                    all_rows.inc_by(batch.num_rows() as u64);
                    own_rows.iter().for_each(|rows| rows.add(batch.num_rows()));
                },
            );
        let mut batches = batches.map(move |batch| Ok(zone.label_batch(batch?)?)).boxed();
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
