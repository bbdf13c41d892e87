//! Rewrites of the plans for which DataFusion would give a wrong answer. Where there is no rewrite,
//! the query is refused. `tests/sql/cases/repairs.slt` in the `tarn` package has a case for each.

mod decimals;
mod floats;
mod function;
mod growth;
pub(crate) mod namesakes;
mod outer_using;
mod overflow;
mod rewrite;
mod set_operations;
mod shield;
mod subqueries;
mod to_timestamp;
mod widen;
mod zones;

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::analyzer::{Analyzer, AnalyzerRule};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
pub(crate) use decimals::DecimalOperators;
pub(crate) use outer_using::{OuterUsing, mark_outer_using};
pub(crate) use to_timestamp::replace_to_timestamp;

/// A rewrite of single plan nodes, applied from the leaves up.
#[derive(Debug)]
struct Rule(&'static str, fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>);

impl AnalyzerRule for Rule {
    fn name(&self) -> &str {
        self.0
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(self.1)?.data)
    }
}

/// DataFusion's analyzer rules, with the repairs before and after type coercion.
pub(crate) fn analyzer_rules() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    let own = |rule| Arc::new(rule) as Arc<dyn AnalyzerRule + Send + Sync>;
    let before = [
        Rule("namesakes", namesakes::unmark),
        Rule("set_operations", set_operations::repair),
        Rule("subqueries", subqueries::repair),
        Rule("widen", widen::repair),
    ];
    let after = Rule("exact_values", |plan| rewrite::expressions(plan, coerced)?.transform_data(overflow::check_sums));
    let mut rules = Analyzer::new().rules;
    let coercion = rules.iter().position(|rule| rule.name() == TypeCoercion::new().name()).unwrap_or(0);
    rules.splice(coercion..coercion, before.map(own));
    rules.extend([Rule("growth", growth::repair), after].map(own));
    rules
}

/// Lets a plan that has come from another replica find the repairs' functions by name. SQL cannot call them.
pub(crate) fn register_functions(state: &mut SessionState) -> Result<()> {
    for kernel in [
        shield::AS_IS,
        floats::ONE_ZERO,
        zones::LOCAL_INSTANT,
        overflow::ADD,
        overflow::SUBTRACT,
        overflow::MULTIPLY,
        overflow::WIDEN,
    ] {
        state.register_udf(Arc::new(kernel.function()))?;
    }
    for function in decimals::functions() {
        state.register_udf(Arc::new(function))?;
    }
    for function in Vec::from_iter(state.aggregate_functions().values().cloned()) {
        state.register_udaf(floats::plain(function))?;
    }
    Ok(())
}

/// Does for an expression without columns what the rules do for a plan.
pub(crate) fn analyze_constant(expr: Expr, simplifier: &ExprSimplifier) -> Result<Expr> {
    let none = DFSchema::empty();
    let expr = simplifier.coerce(expr.transform_up(|expr| widen::widen(expr, &none))?.data, &none)?;
    Ok(growth::bound(expr)?.data.transform_up(|expr| coerced(expr, &none))?.data)
}

fn coerced(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    decimals::settle(expr, schema)?
        .transform_data(|expr| overflow::check(expr, schema))?
        .transform_data(|expr| floats::repair(expr, schema))?
        .transform_data(|expr| shield::repair(expr, schema))?
        .transform_data(|expr| zones::repair(expr, schema))
}
