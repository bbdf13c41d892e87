//! Turns queries into plans, and plans into rows.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use chrono::{DateTime, Utc};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, TableReference};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::context::SQLOptions;
use datafusion::execution::memory_pool::{FairSpillPool, TrackConsumersPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{FunctionRegistry, TaskContext};
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::planner::ExprPlanner;

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableSource};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use datafusion::sql::planner::PlannerContext;
use futures::{Stream, StreamExt};
use tarn_optimizer::{AlignScales, CostPlanner, Reach};
use tarn_parquet::{ReadCache, Zone};
use tarn_parser::{Query, ast};

use crate::context::Context;
use crate::fields::StructFields;
use crate::spelling::Spellings;
use crate::{ParameterTypes, output, parameters, repair, syntax};

/// Without a limit, the first sort to merge its spills takes all memory, and the others fail.
const SPILLS_PER_MERGE: usize = 8;

/// What one of a query's table names stands for.
#[derive(Clone)]
pub struct Relation {
    /// The catalog, which may qualify its columns.
    pub catalog: String,
    /// The namespace, which may qualify its columns.
    pub namespace: String,
    /// The rows.
    pub provider: Arc<dyn TableProvider>,
}

/// Plans queries.
#[derive(Clone)]
pub struct Planner {
    state: Arc<SessionState>,
    /// Making one copies every function.
    task_context: Arc<TaskContext>,
    cache: Arc<ReadCache>,
}

/// A query that has been checked and can run.
pub struct Plan {
    state: Arc<SessionState>,
    plan: LogicalPlan,
    schema: SchemaRef,
}

impl Planner {
    /// Makes a planner whose queries together hold at most `memory_limit` bytes, and spill or fail beyond that. Their
    /// scans keep `data_cache` bytes of columns besides.
    pub fn new(memory_limit: usize, data_cache: usize) -> Result<Self> {
        let pool = TrackConsumersPool::new(FairSpillPool::new(memory_limit), NonZeroUsize::MIN);
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(pool))
            .with_max_spill_merge_fan_in(SPILLS_PER_MERGE)
            .build_arc()?;
        let cache = Arc::new(ReadCache::new(data_cache));
        let mut config =
            SessionConfig::new().with_create_default_catalog_and_schema(false).with_extension(cache.clone());
        let options = config.options_mut();
        options.sql_parser.enable_ident_normalization = false;
        options.sql_parser.collect_spans = true;
        options.sql_parser.parse_float_as_decimal = true;
        options.sql_parser.map_string_types_to_utf8view = false;
        options.execution.time_zone = Some(tarn_parquet::UTC.to_owned());
        // It takes `a IS TRUE` to be nullable in one of its two plans only.
        options.execution.skip_physical_aggregate_schema_check = true;
        // It panics on NaN.
        options.optimizer.enable_topk_aggregation = false;
        // Tarn has its own.
        options.optimizer.enable_join_dynamic_filter_pushdown = false;

        let own: [Arc<dyn ExprPlanner>; 2] = [Arc::new(StructFields), Arc::new(repair::DecimalOperators)];
        let mut state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime)
            .with_default_features()
            .with_expr_planners(own.into_iter().chain(SessionStateDefaults::default_expr_planners()).collect())
            .with_analyzer_rules(repair::analyzer_rules())
            .with_optimizer_rule(Arc::new(AlignScales))
            .with_query_planner(Arc::new(CostPlanner))
            .with_physical_optimizer_rules(tarn_optimizer::rules(Reach::OneProcess))
            .with_relation_planners(vec![Arc::new(repair::OuterUsing)])
            .build();
        repair::replace_to_timestamp(&mut state)?;
        Ok(Self { task_context: state.task_ctx(), state: Arc::new(state), cache })
    }

    /// What a plan node needs in order to run.
    pub fn task_context(&self) -> Arc<TaskContext> {
        self.task_context.clone()
    }

    /// A planner for one statement, in which `now()` is `time` and clocks are those of `zone`.
    #[must_use]
    pub fn at(&self, time: DateTime<Utc>, zone: &Zone) -> Self {
        let mut state = self.state.as_ref().clone();
        if *zone != Zone::default() {
            set_zone(&mut state, zone);
        }
        state.mark_start_execution();
        state.execution_props_mut().query_execution_start_time = Some(time);
        Self { state: Arc::new(state), ..self.clone() }
    }

    /// Completes the state in which a worker runs part of a plan, so that functions do what they do here.
    pub fn worker_state(&self, builder: SessionStateBuilder, zone: &Zone) -> Result<SessionState> {
        let mut state = builder.with_runtime_env(self.state.runtime_env().clone()).build();
        state.config_mut().set_extension(self.cache.clone());
        repair::replace_to_timestamp(&mut state)?;
        set_zone(&mut state, zone);
        repair::register_functions(&mut state).map(|()| state)
    }

    /// Plans a query. `relations` has one item for each of [`Query::tables`].
    pub fn plan(&self, query: &Query, relations: &[Relation]) -> Result<Plan> {
        let plan = self.logical(query, relations)?;
        let schema = output::schema(self.analyze(plan.clone())?.schema().as_arrow(), query.naming());
        Ok(Plan { state: self.state.clone(), plan, schema })
    }

    /// For a query whose parameters have no values: adds to `types`, even if it then fails, and gives the likely
    /// schema of the result.
    pub fn infer(&self, query: &Query, relations: &[Relation], types: &mut ParameterTypes) -> Result<SchemaRef> {
        let plan = self.logical(query, relations)?;
        parameters::collect(&plan, types)?;
        let analyzed = self.analyze(plan)?;
        parameters::collect(&analyzed, types)?;
        Ok(output::schema(analyzed.schema().as_arrow(), query.statement()))
    }

    /// The names of the scalar functions in one section of DataFusion's manual.
    pub fn functions(&self, section: &str) -> Vec<String> {
        let functions =
            self.state.scalar_functions().iter().filter(|(_, function)| {
                function.documentation().is_some_and(|manual| manual.doc_section.label == section)
            });
        let mut names = Vec::from_iter(functions.map(|(name, _)| name.clone()));
        names.sort();
        names
    }

    /// The names of all functions, in order.
    pub fn function_names(&self) -> BTreeSet<String> {
        let (scalar, aggregate) = (self.state.scalar_functions().keys(), self.state.aggregate_functions().keys());
        scalar.chain(aggregate).chain(self.state.window_functions().keys()).cloned().collect()
    }

    /// Only analysis settles the types.
    fn analyze(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| {})
    }

    fn logical(&self, query: &Query, relations: &[Relation]) -> Result<LogicalPlan> {
        let spellings = Spellings::new(relations.iter().map(|relation| relation.provider.schema()), query.statement());
        let external = |error: tarn_error::Error| DataFusionError::External(Box::new(error));
        let mut statement = query.respelled(|name| spellings.of(name)).map_err(external)?;
        let mut named = Vec::<(TableReference, &Relation)>::new();
        let mut relations = relations.iter();
        let name_table = |mention: tarn_parser::TableMention, name: &mut ast::ObjectName| {
            let (Some(relation), Some(table)) = (relations.next(), mention.name.last()) else { return };
            let full = |catalog| TableReference::full(catalog, spellings.of(&relation.namespace), table.as_str());
            let mut reference = full(spellings.of(&relation.catalog));
            // Two versions of a table have one name in the query, and need two in the plan.
            if named
                .iter()
                .any(|(taken, other)| *taken == reference && !Arc::ptr_eq(&other.provider, &relation.provider))
            {
                reference = full(format!("{}#{}", relation.catalog, named.len()));
            }
            *name =
                reference.to_vec().into_iter().map(|part| ast::Ident::with_quote('"', part)).collect::<Vec<_>>().into();
            named.push((reference, relation));
        };
        tarn_parser::visit_tables(&mut statement, name_table).map_err(external)?;
        syntax::translate(&mut statement, &self.state)?;

        let sources = named.into_iter().map(|(name, relation)| Ok((name.clone(), source(name, relation, &spellings)?)));
        let context = Context { state: &self.state, tables: sources.collect::<Result<_>>()? };
        let plan = context.sql_planner().sql_statement_to_plan(statement)?;
        SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false)
            .verify_plan(&plan)?;
        Ok(plan)
    }

    /// Computes an expression that has no columns or subqueries, as an array of one value.
    pub fn evaluate(&self, expr: &ast::Expr) -> Result<ArrayRef> {
        let (context, none) = (Context { state: &self.state, tables: HashMap::new() }, DFSchema::empty());
        let mut expr = expr.clone();
        syntax::translate(&mut expr, &self.state)?;
        let expr = context.sql_planner().sql_to_expr(expr, &none, &mut PlannerContext::new())?;
        if let Expr::Literal(value, _) = &expr {
            return value.to_array();
        }
        let simplifier = context.simplifier();
        let expr = simplifier.simplify(repair::analyze_constant(expr, &simplifier)?)?;
        let options = RecordBatchOptions::new().with_row_count(Some(1));
        let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?;
        self.state.create_physical_expr(expr, &none)?.evaluate(&row)?.into_array(1)
    }
}

/// Some functions, such as `now`, take the zone when they are registered.
fn set_zone(state: &mut SessionState, zone: &Zone) {
    state.config_mut().options_mut().execution.time_zone = Some(zone.name().to_owned());
    let functions = state.scalar_functions().values();
    let updated: Vec<_> =
        functions.filter_map(|function| function.inner().with_updated_config(state.config_options())).collect();
    for function in updated {
        // Registering only ever replaces.
        let _ = state.register_udf(Arc::new(function));
    }
}

/// The table, with its columns renamed if another table of the query spells one of them differently.
fn source(name: TableReference, relation: &Relation, spellings: &Spellings) -> Result<Arc<dyn TableSource>> {
    let source = provider_as_source(relation.provider.clone());
    if source.schema().fields().iter().all(|field| spellings.of(field.name()) == *field.name()) {
        return Ok(source);
    }
    let scan = LogicalPlanBuilder::scan(name, source, None)?;
    let columns = scan
        .schema()
        .columns()
        .into_iter()
        .map(|column| Expr::Column(column.clone()).alias(spellings.of(&column.name)));
    let columns: Vec<_> = columns.collect();
    Ok(provider_as_source(Arc::new(ViewTable::new(scan.project(columns)?.build()?, None))))
}

impl Plan {
    /// The schema of the result.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The query as a table. Each pair has the name of one of its columns, and what to call that.
    pub fn into_view<'a>(self, names: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Arc<dyn TableProvider>> {
        let plan = self.plan;
        let mut unused: Vec<_> = self.schema.fields().iter().zip(plan.schema().columns()).collect();
        let columns = names.map(|(own, name)| {
            let position = unused.iter().position(|(field, _)| field.name().to_lowercase() == own.to_lowercase());
            let position =
                position.ok_or_else(|| DataFusionError::Plan(format!("its query no longer has the column {own}")))?;
            Ok(Expr::Column(unused.remove(position).1).alias(name))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        Ok(Arc::new(ViewTable::new(LogicalPlanBuilder::from(plan).project(columns)?.build()?, None)))
    }

    /// Whether the query is one scan, which is given the whole `WHERE` clause.
    pub fn is_filtered_scan(&self) -> Result<bool> {
        use LogicalPlan::{Projection, SubqueryAlias, TableScan};
        let is_other = |node: &LogicalPlan| Ok(!matches!(node, Projection(_) | SubqueryAlias(_) | TableScan(_)));
        Ok(!self.state.optimize(&self.plan)?.exists(is_other)?)
    }

    /// Whether the query only picks and computes from one table, and so gives the same rows each time.
    pub fn is_repeatable_scan(&self) -> Result<bool> {
        use LogicalPlan::{Filter, Projection, SubqueryAlias, TableScan};
        let may_vary = |node: &LogicalPlan| {
            let is_plain = matches!(node, Filter(_) | Projection(_) | SubqueryAlias(_) | TableScan(_));
            let varies = |expr: &Expr| {
                expr.is_volatile() || expr.exists(|inner| Ok(matches!(inner, Expr::ScalarSubquery(_)))).unwrap_or(true)
            };
            Ok(!is_plain || node.expressions().iter().any(varies))
        };
        Ok(!self.state.optimize(&self.plan)?.exists(may_vary)?)
    }

    /// Whether the expression at a position of the select list may give another value each time.
    pub fn is_volatile(&self, position: usize) -> Result<bool> {
        let LogicalPlan::Projection(top) = &self.plan else { return Ok(false) };
        let item = LogicalPlan::Projection(datafusion::logical_expr::Projection::try_new(
            top.expr[position..=position].to_vec(),
            top.input.clone(),
        )?);
        let mut varies = top.expr[position].is_volatile();
        item.apply_subqueries(|subquery| {
            subquery.apply_with_subqueries(|node| {
                varies |= node.expressions().iter().any(Expr::is_volatile);
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        Ok(varies)
    }

    /// The plan, and the settings that it was made with.
    pub fn parts(&self) -> (&LogicalPlan, &SessionState) {
        (&self.plan, &self.state)
    }

    /// Gives the batches of the running plan the result's schema.
    pub fn conform(
        &self,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> SendableRecordBatchStream {
        let schema = self.schema.clone();
        Box::pin(RecordBatchStreamAdapter::new(
            self.schema.clone(),
            batches.map(move |batch| output::conform(&batch?, &schema)),
        ))
    }
}
