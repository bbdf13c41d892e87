//! Goes through a plan, reorders its inner joins, and marks the sides of every join with their likely sizes.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Projection, TableScan};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{OptimizerContext, OptimizerRule};
use futures::future::try_join_all;

use crate::estimate::{Estimate, Sized};
use crate::is_same_scan;
use crate::join_graph::{JoinGraph, expressions, movable};
use crate::sides::joined;

/// What each scan of a table is likely to give.
struct Scans(Vec<(TableScan, Estimate)>);

pub(crate) async fn reorder(query: LogicalPlan) -> Result<LogicalPlan> {
    let (mut scans, mut has_join) = (Vec::new(), false);
    query.apply_with_subqueries(|node| {
        has_join |= matches!(node, LogicalPlan::Join(_));
        if let LogicalPlan::TableScan(scan) = node {
            scans.push(scan.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !has_join {
        return Ok(query);
    }
    let scans = Scans(try_join_all(scans.into_iter().map(estimate_scan)).await?.into_iter().flatten().collect());
    // A join that has moved hands on columns that nothing above it needs.
    Ok(OptimizeProjections::new().rewrite(scans.visit(&query)?.plan, &OptimizerContext::new())?.data)
}

async fn estimate_scan(scan: TableScan) -> Result<Option<(TableScan, Estimate)>> {
    let Ok(provider) = source_as_provider(&scan.source) else { return Ok(None) };
    let Some(table) = provider.downcast_ref::<tarn_operators::TableScan>() else { return Ok(None) };
    let whole = Estimate::of_table(&table.profile(&scan.filters).await?);
    let schema = DFSchema::try_from_qualified_schema(scan.table_name.clone(), &provider.schema())?;
    let mut estimate = whole.filtered(&scan.filters, &schema);
    if let Some(projection) = &scan.projection {
        estimate.columns = projection.iter().map(|&position| estimate.columns[position]).collect();
    }
    Ok(Some((scan, estimate)))
}

impl Scans {
    /// The result has the columns of `plan`.
    #[recursive::recursive]
    fn visit(&self, plan: &LogicalPlan) -> Result<Sized> {
        if let LogicalPlan::TableScan(scan) = plan
            && let Some((_, estimate)) = self.0.iter().find(|(known, _)| is_same_scan(known, scan))
        {
            return Ok(Sized { plan: plan.clone(), estimate: estimate.clone() });
        }
        if let Some(reordered) = self.reorder(plan)? {
            return Ok(reordered);
        }
        let inputs = plan.inputs().into_iter().map(|input| self.visit(input)).collect::<Result<_>>()?;
        let with_subqueries = plan.clone().map_subqueries(|subquery| match subquery {
            LogicalPlan::Subquery(mut inner) => {
                inner.subquery = Arc::new(self.visit(&inner.subquery)?.plan);
                Ok(Transformed::yes(LogicalPlan::Subquery(inner)))
            }
            other => Ok(Transformed::no(other)),
        });
        over(with_subqueries?.data, inputs)
    }

    /// For inner joins, and the semi and anti joins on top of them.
    fn reorder(&self, plan: &LogicalPlan) -> Result<Option<Sized>> {
        let (mut inner, mut tests) = (plan, Vec::new());
        while let Some(test) = movable(inner, &[JoinType::LeftSemi, JoinType::LeftAnti]) {
            tests.push(test);
            inner = &test.left;
        }
        let Some(graph) = JoinGraph::new(inner) else { return Ok(None) };
        if tests.iter().any(|test| graph.clashes_with(test.right.schema())) {
            return Ok(None);
        }
        let mut inputs = graph.inputs.iter().map(|input| self.visit(input)).collect::<Result<Vec<_>>>()?;
        let mut last = Vec::new();
        for test in tests.into_iter().rev() {
            let other = self.visit(&test.right)?;
            let columns =
                expressions(test).flat_map(Expr::column_refs).filter(|column| test.left.schema().has_column(column));
            // A small set of keys cuts an input down cheaply. A large one is better met when few rows are left.
            match graph.only_input(&Vec::from_iter(columns.cloned().map(Expr::Column))) {
                Some(at) if test.join_type == JoinType::LeftSemi && other.estimate.rows < inputs[at].estimate.rows => {
                    let input = inputs.remove(at);
                    inputs.insert(at, tested(input, test, other)?);
                }
                _ => last.push((test, other)),
            }
        }
        let all = last.into_iter().try_fold(graph.join(inputs)?, |all, (test, other)| tested(all, test, other))?;
        let columns = Vec::from_iter(plan.schema().columns().into_iter().map(Expr::Column));
        let picked = Projection::try_new_with_schema(columns, Arc::new(all.plan.clone()), plan.schema().clone())?;
        over(LogicalPlan::Projection(picked), vec![all]).map(Some)
    }
}

/// Applies a semi or anti join to other rows than it had.
fn tested(rows: Sized, test: &Join, other: Sized) -> Result<Sized> {
    let left = Arc::new(rows.plan.clone());
    let Join { right, on, filter, join_type, join_constraint, null_equality, null_aware, .. } = test.clone();
    let join = Join::try_new(left, right, on, filter, join_type, join_constraint, null_equality, null_aware)?;
    over(LogicalPlan::Join(join), vec![rows, other])
}

/// Gives a node new inputs, which have the columns of its old ones.
fn over(plan: LogicalPlan, inputs: Vec<Sized>) -> Result<Sized> {
    let estimate = Estimate::of_node(&plan, inputs.iter().map(|input| input.estimate.clone()).collect());
    let is_join = matches!(plan, LogicalPlan::Join(_));
    let mut inputs = inputs.into_iter().map(|input| if is_join { joined(input) } else { input.plan });
    let plan = plan.map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?.data;
    Ok(Sized { plan, estimate })
}
