//! A table version as a DataFusion table.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use tarn_data::FileRead;
use tarn_table::TableVersion;

use crate::scan::ScanExec;
use crate::{external, filters};

/// Lets DataFusion read one version of a table.
pub struct TableScan {
    name: String,
    version: TableVersion,
    schema: SchemaRef,
}

impl TableScan {
    /// Wraps `version`, which plans will call `name`.
    pub fn new(name: String, version: TableVersion) -> tarn_data::Result<Self> {
        let schema = Arc::new(tarn_data::arrow_schema(version.schema.as_struct().fields())?);
        Ok(Self { name, version, schema })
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
        let filter = filters::translate(predicates, schema);
        let plan = self.version.plan_scan(&filter).await.map_err(external)?;
        let all = schema.as_struct().fields();
        let columns =
            projection.map_or_else(|| all.to_vec(), |chosen| chosen.iter().map(|&at| all[at].clone()).collect());
        let is_filtered = filter != tarn_format::Filter::ALL;
        let read = FileRead::new(table.storage().clone(), schema.clone(), columns, filter).map_err(external)?;
        Ok(Arc::new(ScanExec::new(&self.name, plan, read, is_filtered, state.config().target_partitions())))
    }
}
