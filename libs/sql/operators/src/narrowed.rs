//! A table whose rows are produced when a query runs, and which accepts projection and filter pushdown.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::TableType;
use datafusion::physical_plan::ExecutionPlan;
use tarn_algebra::Scan;
use tarn_format::Filter;
use tarn_parquet::Zone;

use crate::streamed::Batches;
use crate::{filters, streamed};

/// A table that has some columns of its own, followed by those of a table of the lake.
pub struct PushdownTable {
    /// All columns of this table.
    pub schema: SchemaRef,
    /// The schema of the table of the lake.
    pub table: tarn_format::SchemaRef,
    /// The time zone that the query sees it in.
    pub zone: Zone,
    /// Gives the columns at some positions, for at least the rows that match a filter.
    pub start: Arc<dyn Fn(Vec<usize>, Filter) -> Batches + Send + Sync>,
}

impl PushdownTable {
    /// The operator for a scan. The scan's conditions only let it skip files, and must be tested above it.
    pub async fn plan(&self, scan: &Scan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = &scan.columns[scan.columns.len() - self.table.as_struct().fields().len()..];
        let filter =
            filters::translate(&scan.conditions, filters::Table { schema: &self.table, columns, zone: &self.zone });
        let (schema, outputs) = (self.schema.project(&scan.outputs)?, scan.outputs.clone());
        let start = self.start.clone();
        streamed(schema.into(), move |_| start(outputs.clone(), filter.clone()))?.scan(session, None, &[], None).await
    }
}

impl fmt::Debug for PushdownTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Narrowed")
    }
}

#[async_trait]
impl TableProvider for PushdownTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[datafusion::logical_expr::Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("this table is read through Narrowed::plan, which takes Tarn's own conditions")
    }
}
