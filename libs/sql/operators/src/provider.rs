//! A table version as a DataFusion table.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::common::stats::Precision;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use tarn_format::{DataFile, FileTask, Filter, NestedField, NestedFieldRef, PrimitiveType, Type, reserved};
use tarn_parquet::{FileRead, Zone};
use tarn_table::TableVersion;

use crate::predicates::{is_for_scan, needs_other_rows};
use crate::{Profile, ScanExec, ScanSource, filters, to_datafusion};

/// Lets DataFusion read one version of a table.
pub struct TableScan {
    name: String,
    version: TableVersion,
    columns: Vec<NestedFieldRef>,
    schema: SchemaRef,
    zone: Zone,
    /// Present if a statement will change the rows that it reads here.
    observed: Option<Mutex<Observed>>,
}

/// What a statement that changes rows has read of its table.
#[derive(Default)]
pub struct Observed {
    /// The filter of each scan.
    pub filters: Vec<Filter>,
    /// The files that were scanned, by path.
    pub scanned: HashMap<String, FileTask>,
    /// The files that were left out because all their rows match.
    pub whole: HashMap<String, FileTask>,
    leaves_out_whole: bool,
}

impl TableScan {
    /// The hidden column with a row's file.
    pub const FILE: &str = "$file";
    /// The hidden column with its position.
    pub const POSITION: &str = "$position";

    /// Wraps `version`, which plans will call `name`.
    pub fn new(name: String, version: TableVersion, zone: Zone) -> tarn_error::Result<Self> {
        let columns = version.schema.as_struct().fields().to_vec();
        let schema = Arc::new(zone.label_schema(&tarn_parquet::arrow_schema(&columns)?));
        Ok(Self { schema, name, version, columns, zone, observed: None })
    }

    /// Adds the columns for a row's file, position and lineage, and keeps track of what is read.
    pub fn for_change(mut self) -> tarn_error::Result<Self> {
        let own = [
            (reserved::FILE, Self::FILE, PrimitiveType::String),
            (reserved::POSITION, Self::POSITION, PrimitiveType::Long),
        ];
        self.columns
            .extend(own.map(|(id, name, kind)| Arc::new(NestedField::optional(id, name, Type::Primitive(kind)))));
        self.columns.extend(tarn_parquet::lineage_columns(self.version.table.metadata()));
        let schema = Arc::new(self.zone.label_schema(&tarn_parquet::arrow_schema(&self.columns)?));
        Ok(Self { schema, ..self.observing() })
    }

    /// Keeps track of what is read.
    #[must_use]
    pub fn observing(self) -> Self {
        Self { observed: Some(Mutex::default()), ..self }
    }

    /// From now on, files whose rows all pass the scan's predicates are noted and not read.
    pub fn leave_out_whole_files(&self) {
        self.observed().iter_mut().for_each(|observed| observed.leaves_out_whole = true);
    }

    /// What has been read.
    pub fn take_observed(&self) -> Observed {
        self.observed().map(|mut observed| std::mem::take(&mut *observed)).unwrap_or_default()
    }

    /// What is known of the files that a scan with these predicates reads.
    pub async fn profile(&self, predicates: &[Expr]) -> Result<Profile> {
        let filter = filters::translate(predicates, (&self.version.schema, &self.zone));
        let plan = self.version.plan_scan(&filter).await.map_err(to_datafusion)?;
        Ok(Profile::new(self.version.table.metadata(), &self.columns, &plan.files))
    }

    /// Whether the manifests prove that no row passes all these predicates.
    pub async fn rules_out(&self, predicates: &[Expr]) -> Result<bool> {
        let filter = filters::translate(predicates, (&self.version.schema, &self.zone));
        Ok(self.version.plan_scan(&filter).await.map_err(to_datafusion)?.files.is_empty())
    }

    /// Calls `work` with a test of whether all rows of a file pass `predicates`.
    fn with_whole_test<T>(&self, predicates: &[Expr], work: impl FnOnce(&dyn Fn(&DataFile) -> bool) -> T) -> T {
        let (specs, schema) = (self.version.table.specs(), &self.version.schema);
        let others = filters::complement(predicates, (schema, &self.zone));
        let pruners = specs.pruners(&others, schema);
        work(&|file| pruners.get(&file.spec_id).is_some_and(|others| !others.may_match_file(file)))
    }

    /// Adds the positions of those columns of `conditions` that are missing.
    fn add_columns(&self, positions: &mut Vec<usize>, conditions: &[&Expr]) {
        let names: HashSet<_> = conditions.iter().flat_map(|c| c.column_refs()).map(|column| column.name()).collect();
        let is_missing = |at: &usize| names.contains(self.columns[*at].name.as_str()) && !positions.contains(at);
        positions.extend(Vec::from_iter((0..self.columns.len()).filter(is_missing)));
    }

    fn observed(&self) -> Option<MutexGuard<'_, Observed>> {
        Some(self.observed.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn observe(&self, predicates: &[Expr], filter: &Filter, files: &mut Vec<FileTask>) {
        let Some(mut observed) = self.observed() else { return };
        let by_path = |task: FileTask| (task.file.path.clone(), task);
        if observed.leaves_out_whole {
            self.with_whole_test(predicates, |is_whole| {
                // A file with deletes is read, to count the rows that it still has.
                let whole = files.extract_if(.., |task| task.deletes.is_empty() && is_whole(&task.file));
                observed.whole.extend(whole.map(by_path));
            });
        }
        observed.scanned.extend(files.iter().cloned().map(by_path));
        observed.filters.push(filter.clone());
    }
}

impl fmt::Debug for TableScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TableScan({})", self.name)
    }
}

#[async_trait]
impl TableProvider for TableScan {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// It takes all that it can compute. DataFusion goes on simplifying a condition that it has handed over, so a scan
    /// could not tell later whether one was its to apply.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match needs_other_rows(filter) {
            Ok(false) => TableProviderFilterPushDown::Exact,
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        predicates: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let TableVersion { table, schema, .. } = &self.version;
        let filter = filters::translate(predicates, (schema, &self.zone));
        let mut plan = self.version.plan_scan(&filter).await.map_err(to_datafusion)?;
        self.observe(predicates, &filter, &mut plan.files);
        // Where metadata proves a condition for all rows, its columns need not be read, and a count needs no file.
        let is_needed = |condition: &&Expr| {
            !self.with_whole_test(std::slice::from_ref(*condition), |is_whole| {
                plan.files.iter().all(|task| is_whole(&task.file))
            })
        };
        let (early, late): (Vec<_>, Vec<_>) =
            predicates.iter().filter(is_needed).partition(|condition| is_for_scan(condition, &self.schema));
        let mut positions = projection.cloned().unwrap_or_else(|| Vec::from_iter(0..self.columns.len()));
        let asked_for = positions.len();
        self.add_columns(&mut positions, &late);
        let shown = positions.len();
        self.add_columns(&mut positions, &early);

        let read_schema = DFSchema::try_from(self.schema.project(&positions)?)?;
        let physical = |conditions: &[&Expr]| -> Result<Vec<_>> {
            conditions.iter().map(|&condition| state.create_physical_expr(condition.clone(), &read_schema)).collect()
        };
        let filter = if early.is_empty() && late.is_empty() { Filter::ALL } else { filter };
        let columns = positions.iter().map(|&at| self.columns[at].clone()).collect();
        let read = FileRead::new(table.storage().clone(), (table.metadata().clone(), schema.clone()), columns, filter);
        let source = ScanSource {
            details: Vec::new(),
            read: Arc::new(read.map_err(to_datafusion)?),
            conditions: physical(&early)?,
            hidden: positions.len() - shown,
            zone: self.zone.clone(),
            rows: Precision::Absent,
        };
        let scan = Arc::new(ScanExec::planned(&self.name, plan, source, state.config().target_partitions()));
        if late.is_empty() {
            return Ok(scan);
        }
        let filtered = Arc::new(FilterExec::try_new(conjunction(physical(&late)?), scan)?);
        let columns = read_schema.fields()[..asked_for].iter().enumerate().map(|(at, field)| {
            (Arc::new(Column::new(field.name(), at)) as Arc<dyn PhysicalExpr>, field.name().clone())
        });
        Ok(Arc::new(ProjectionExec::try_new(columns, filtered)?))
    }
}
