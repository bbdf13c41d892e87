//! The plan node that reads data files.

use std::fmt;
use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, internal_datafusion_err};
use datafusion::error::Result;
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

use crate::external;
use crate::splits::{Split, share_out};

/// How many footers each thread fetches ahead, which hides the store's latency for small files.
const OPEN_AHEAD: usize = 8;

pub(crate) struct ScanExec {
    /// What EXPLAIN shows.
    details: [(&'static str, String); 3],
    read: Arc<FileRead>,
    zone: Zone,
    shares: Vec<Vec<Split>>,
    rows: Precision<usize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub(crate) fn new(
        table: &str,
        plan: ScanPlan,
        (read, zone): (FileRead, Zone),
        is_filtered: bool,
        threads: usize,
    ) -> Self {
        let details = [
            ("table", table.to_owned()),
            ("manifests", format!("{} of {}", plan.manifests_read, plan.total_manifests)),
            ("files", format!("{} of {}", plan.files.len(), plan.total_files)),
        ];
        let rows =
            plan.files.iter().try_fold(0usize, |sum, task| sum.checked_add(task.file.record_count.try_into().ok()?));
        let rows = rows.map_or(Precision::Absent, Precision::Exact);
        let is_exact = !is_filtered && plan.files.iter().all(|task| task.deletes.is_empty());
        let shares = share_out(plan.files, threads);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(zone.label_schema(read.output()))),
            Partitioning::UnknownPartitioning(shares.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            details,
            read: Arc::new(read),
            zone,
            shares,
            // DataFusion answers `count(*)` from an exact count, and filters and deletes leave rows out.
            rows: if is_exact { rows } else { rows.to_inexact() },
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details = self.details.each_ref().map(|(name, value)| format!("{name}={value}"));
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
        let (read, batch_rows) = (self.read.clone(), context.session_config().batch_size());
        let opened = futures::stream::iter(share.clone()).map(move |split| {
            let (read, [files, read_groups, skipped_groups]) = (read.clone(), counters.clone());
            async move {
                let file = read
                    .open(&split.task, Part { bytes: split.bytes.clone(), skipped: Default::default(), batch_rows })
                    .await?;
                files.add(split.is_first().into());
                read_groups.add(file.row_groups_read);
                skipped_groups.add(file.row_groups_skipped);
                Ok::<_, tarn_data::Error>(file.batches)
            }
        });
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let zone = self.zone.clone();
        let batches = opened.buffered(OPEN_AHEAD).try_flatten().map_err(external);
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
        Ok(Arc::new(if args.partition().is_some() { unknown } else { unknown.with_num_rows(self.rows) }))
    }
}
