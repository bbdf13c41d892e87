//! The rows of `EXPLAIN`: the optimized plan, its operators, and for a large query its stages.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use datafusion::catalog::empty::EmptyTable;
use datafusion::error::Result;
use datafusion::physical_plan::displayable;
use datafusion_distributed::display_plan_ascii;
use tarn_algebra::{ExecutionScope, Explain, schema_of};
use tarn_optimizer::Optimized;
use tarn_optimizer::physical::SharedRows;

use crate::Executor;
use crate::executor::Placement;
use crate::job::{Job, Purpose};

impl Executor {
    /// Nothing runs, so each step of the query stands for a table without rows.
    pub(crate) async fn explain(&self, query: &Optimized, options: Explain) -> Result<RecordBatch> {
        let no_rows = |columns| Arc::new(EmptyTable::new(schema_of(columns))) as _;
        let shared = SharedRows::from_iter(query.steps.iter().map(|step| (step.id, no_rows(&step.rows.columns))));
        let steps = query.steps.iter().map(|step| (format!("Computed first, as {}:\n", step.name), &step.rows));
        let (state, mut operators, mut stages) = (self.engine.state(), Vec::new(), Vec::new());
        for (heading, rows) in steps.chain([(String::new(), &query.rows)]) {
            let job = Job { rows, ..Job::new(query, &shared, Purpose::Read) };
            let local = job.plan(state, ExecutionScope::OneProcess, &std::convert::identity).await?;
            let shown = displayable(local.as_ref()).set_show_schema(options.verbose);
            operators.push(match options.as_tree {
                true => format!("{heading}{}", shown.tree_render()),
                false => format!("{heading}{}", shown.indent(options.verbose)),
            });
            match self.place(&job, state, &local).await {
                Placement::Here => {}
                Placement::Kept(reason) => stages.push(format!("{heading}It runs on one replica: {reason}")),
                Placement::Spread(plan, _) => {
                    stages.push(format!("{heading}{}", display_plan_ascii(plan.as_ref(), false)))
                }
            }
        }
        let logical = Vec::from_iter((!options.as_tree).then(|| query.to_text()));
        let parts = [("logical_plan", logical), ("physical_plan", operators), ("distributed_plan", stages)];
        let parts =
            parts.into_iter().filter(|(_, texts)| !texts.is_empty()).map(|(kind, texts)| (kind, texts.join("\n")));
        let (kinds, texts): (Vec<_>, Vec<_>) = parts.unzip();
        Ok(RecordBatch::try_new(
            query.schema.clone(),
            vec![Arc::new(StringArray::from(kinds)), Arc::new(StringArray::from(texts))],
        )?)
    }
}
