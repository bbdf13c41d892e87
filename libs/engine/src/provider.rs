//! A table version as a DataFusion table.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use tarn_data::{FileRead, Zone};
use tarn_format::{FileTask, Filter, NestedField, NestedFieldRef, PrimitiveType, Type, reserved};
use tarn_table::TableVersion;

use crate::scan::ScanExec;
use crate::{external, filters};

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
    pub fn new(name: String, version: TableVersion, zone: Zone) -> tarn_data::Result<Self> {
        let columns = version.schema.as_struct().fields().to_vec();
        let schema = Arc::new(zone.label_schema(&tarn_data::arrow_schema(&columns)?));
        Ok(Self { schema, name, version, columns, zone, observed: None })
    }

    /// Adds the columns for a row's file, position and lineage, and keeps track of what is read.
    pub fn for_change(mut self) -> tarn_data::Result<Self> {
        let own = [
            (reserved::FILE, Self::FILE, PrimitiveType::String),
            (reserved::POSITION, Self::POSITION, PrimitiveType::Long),
        ];
        self.columns
            .extend(own.map(|(id, name, kind)| Arc::new(NestedField::optional(id, name, Type::Primitive(kind)))));
        self.columns.extend(tarn_data::lineage_columns(self.version.table.metadata()));
        let schema = Arc::new(self.zone.label_schema(&tarn_data::arrow_schema(&self.columns)?));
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

    fn observed(&self) -> Option<MutexGuard<'_, Observed>> {
        Some(self.observed.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn observe(&self, predicates: &[Expr], filter: &Filter, files: &mut Vec<FileTask>) {
        let Some(mut observed) = self.observed() else { return };
        let by_path = |task: FileTask| (task.file.path.clone(), task);
        if observed.leaves_out_whole {
            let (specs, others) =
                (self.version.table.specs(), filters::complement(predicates, (&self.version.schema, &self.zone)));
            let pruners = specs.pruners(&others, &self.version.schema);
            // A file with deletes is read, to count the rows that it still has.
            let is_whole = |FileTask { file, deletes, .. }: &mut FileTask| {
                deletes.is_empty() && pruners.get(&file.spec_id).is_some_and(|others| !others.may_match_file(file))
            };
            observed.whole.extend(files.extract_if(.., is_whole).map(by_path));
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

    /// Filters only skip files and row groups, so DataFusion must still apply them.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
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
        let mut plan = self.version.plan_scan(&filter).await.map_err(external)?;
        self.observe(predicates, &filter, &mut plan.files);
        let all = &self.columns;
        let columns =
            projection.map_or_else(|| all.to_vec(), |chosen| chosen.iter().map(|&at| all[at].clone()).collect());
        let is_filtered = filter != Filter::ALL;
        let read = FileRead::new(table.storage().clone(), (table.metadata().clone(), schema.clone()), columns, filter)
            .map_err(external)?;
        Ok(Arc::new(ScanExec::planned(
            &self.name,
            plan,
            (read, self.zone.clone()),
            is_filtered,
            state.config().target_partitions(),
        )))
    }
}
