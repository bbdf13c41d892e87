//! Parses and binds the parts of a statement. The work happens on a thread of its own, and ends when the statement is
//! stopped.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use tarn_algebra::{Environment, Query, Relation, SessionNames};
use tarn_binder::{Binder, Context, Table, TableRows};
use tarn_format::{ViewOrigin, ViewQuery};
use tarn_optimizer::{Optimized, optimize};
use tarn_parser::{Dialect, Quoting, Statement, Template, ast};

use crate::files::ColumnTypes;
use crate::lookup::Lookup;
use crate::query::cache::PlanKey;
use crate::query::parameters::Arguments;
use crate::query::relations::{Resolved, Tables, resolve_tables};
use crate::query::views::Views;
use crate::running::Queue;
use crate::{Error, Result};

/// The dialect in which a view's query is read.
pub(crate) fn dialect_of(view: &ViewQuery) -> Dialect {
    match view.origin {
        ViewOrigin::FirstRelease | ViewOrigin::DataFusionDialect => Dialect::DataFusion,
        ViewOrigin::SparkDialect | ViewOrigin::Spark { is_before_4_1: false } => {
            Dialect::Spark(Quoting::DoubleQuotedText)
        }
        ViewOrigin::Spark { is_before_4_1: true } => Dialect::Spark(Quoting::BeforeSpark41),
    }
}

/// Turns one statement's text into a syntax tree, and its queries and expressions into plans and values.
pub(crate) struct Compiler<'a> {
    /// Where names are found.
    pub(crate) lookup: Lookup<'a>,
    /// The statement's clock, and the bounds on its planning.
    pub(crate) environment: Environment,
    /// The values of the statement's parameters.
    pub(crate) arguments: Arguments,
    /// The queue that binding has to wait in, unless the statement has been admitted already.
    pub(crate) queue: Option<Queue>,
    pub(crate) views: Views,
    /// The types in which the statement reads text files.
    pub(crate) file_types: ColumnTypes,
    /// The tables that the statement's queries read. The target of a change counts only if a query names it too.
    pub(crate) tables_read: Vec<uuid::Uuid>,
}

impl<'a> Compiler<'a> {
    pub(crate) fn new(lookup: Lookup<'a>) -> Self {
        let Lookup { runner, connection, started, .. } = &lookup;
        let mut environment = runner.engine.environment(&connection.zone(), *started);
        let (user, catalog) = (runner.caller.name().to_owned(), runner.settings.catalog.clone());
        environment.names = SessionNames { user, catalog, namespace: connection.namespace.join(".") }.into();
        let (arguments, views, file_types) = Default::default();
        Self { lookup, environment, arguments, queue: None, views, file_types, tables_read: Vec::new() }
    }

    pub(crate) async fn parse(&self, sql: &str) -> Result<Arc<Template>> {
        self.parse_in(sql, self.lookup.connection.dialect()).await
    }

    async fn parse_in(&self, sql: &str, dialect: Dialect) -> Result<Arc<Template>> {
        let (cache, key) = (self.lookup.runner.caches.templates.clone(), (sql.to_owned(), dialect));
        if let Some(template) = cache.get(&key) {
            return Ok(template);
        }
        let bytes = sql.len();
        let parse = move |_: &_| {
            let template = Arc::new(Template::parse(&key.0, dialect)?);
            cache.keep(key, template.clone(), bytes);
            Ok(template)
        };
        self.environment.run_blocking(parse).await
    }

    /// Binds and optimizes a query that is part of a write.
    pub(crate) async fn plan(&mut self, query: &tarn_parser::Query) -> Result<Optimized> {
        Ok(optimize(self.bind(query).await?.into(), &self.environment).await?)
    }

    pub(crate) async fn bind(&mut self, query: &tarn_parser::Query) -> Result<Query> {
        self.bind_stored(query, &HashMap::new()).await
    }

    /// Binds a query whose columns are stored in these types, by their positions.
    pub(crate) async fn bind_stored(
        &mut self,
        query: &tarn_parser::Query,
        stored_as: &HashMap<usize, DataType>,
    ) -> Result<Query> {
        loop {
            let bound = self.bind_draft(query).await?;
            if !self.reconsider_files(&bound.rows, stored_as).await? {
                return Ok(bound);
            }
        }
    }

    /// Binds a query with the types that its files have so far, which is enough to learn the names of its columns.
    pub(crate) async fn bind_draft(&mut self, query: &tarn_parser::Query) -> Result<Query> {
        let (tables, query) = (resolve_tables(self, &query.tables).await?, query.clone());
        self.with_binder(tables, move |binder| Ok(binder.bind_query(&query)?)).await
    }

    /// Whether a statement must be bound again, since its files are to be read in [other types](ColumnTypes).
    pub(crate) async fn reconsider_files(
        &mut self,
        rows: &Relation,
        stored_as: &HashMap<usize, DataType>,
    ) -> Result<bool> {
        let has_changed = self.file_types.reconsider(rows, stored_as, &self.environment).await?;
        if has_changed {
            self.views.forget_bound();
        }
        Ok(has_changed)
    }

    /// Binds a query whose text is `sql`, unless it has just been bound to the same tables.
    pub(crate) async fn bind_once(&mut self, query: &tarn_parser::Query, sql: &str) -> Result<Arc<Query>> {
        let (tables, cache) = (resolve_tables(self, &query.tables).await?, &self.lookup.runner.caches.queries);
        let key = self.plan_key(sql, self.lookup.connection.dialect(), &tables);
        if let Some(bound) = key.as_ref().and_then(|key| cache.get(key)) {
            return Ok(bound);
        }
        let own = query.clone();
        let bind = move |binder: &mut Binder<'_>| Ok((Arc::new(binder.bind_query(&own)?), binder.is_repeatable()));
        let (bound, is_repeatable) = self.with_binder(tables, bind).await?;
        if let Some(key) = key.filter(|_| is_repeatable) {
            cache.keep(key, bound.clone(), sql.len() + self.arguments.bytes());
        }
        // Files have no version, so a plan that reads them has not been cached.
        if self.reconsider_files(&bound.rows, &HashMap::new()).await? {
            return Ok(Arc::new(Box::pin(self.bind(query)).await?));
        }
        Ok(bound)
    }

    /// Binds the query of a view. `definition` is where it is stored, which no other view shares.
    pub(crate) async fn bind_view(
        &mut self,
        full_name: Vec<String>,
        definition: &str,
        stored: ViewQuery,
    ) -> Result<Resolved> {
        let dialect = dialect_of(&stored);
        let template = self.parse_in(&stored.sql, dialect).await?;
        let (Statement::Query(query @ tarn_parser::Query { explain: None, .. }), 0) =
            (template.statement(), template.parameters())
        else {
            return Err(Error::invalid("it does not hold a query"));
        };
        let (tables, cache) = (resolve_tables(self, &query.tables).await?, &self.lookup.runner.caches.views);
        let mut key = self.plan_key(definition, dialect, &tables);
        let view = match key.as_ref().and_then(|key| cache.get(key)) {
            Some(view) => view,
            None => {
                let (query, bytes) = (query.clone(), stored.sql.len() + self.arguments.bytes());
                let bind = move |binder: &mut Binder<'_>| {
                    Ok((Arc::new(binder.bind_view(&query, &stored)?), binder.is_repeatable()))
                };
                let (view, is_repeatable) =
                    self.with_context(dialect, tables, move |context| bind(&mut Binder::new(context))).await?;
                key = key.filter(|_| is_repeatable);
                key.iter().for_each(|key| cache.keep(key.clone(), view.clone(), bytes));
                view
            }
        };
        // While the view stays in the cache, so does its id.
        let version = key.map(|_| format!("{full_name:?} {}", view.id()).into());
        Ok(Resolved { table: Table { full_name, rows: TableRows::View(view) }, version })
    }

    fn plan_key(&self, source: &str, dialect: Dialect, tables: &Tables) -> Option<PlanKey> {
        let (tables, zone) = (tables.versions.clone()?, self.environment.zone.name().to_owned());
        Some(PlanKey { source: source.to_owned(), dialect, zone, arguments: self.arguments.clone(), tables })
    }

    pub(crate) async fn with_binder<T: Send + 'static>(
        &self,
        tables: Tables,
        work: impl FnOnce(&mut Binder<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with_context(self.lookup.connection.dialect(), tables, |context| work(&mut Binder::new(context))).await
    }

    /// Does `work` once the statement has been admitted.
    pub(crate) async fn with_context<T: Send + 'static>(
        &self,
        dialect: Dialect,
        tables: Tables,
        work: impl FnOnce(Context<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let slot = match self.queue {
            Some(queue) => Some(self.lookup.runner.queries.admit(queue).await?),
            None => None,
        };
        let (session, arguments) = (self.lookup.runner.engine.state().clone(), self.arguments.clone());
        let work = move |environment: &_| {
            let _slot = slot;
            work(Context {
                dialect,
                environment,
                session: &session,
                tables: &tables.by_mention,
                parameters: arguments.for_binder(),
            })
        };
        self.environment.run_blocking(work).await
    }

    /// Computes one expression that has no columns or subqueries, as an array of one value.
    pub(crate) fn evaluate(&self, expr: &ast::Expr) -> Result<ArrayRef> {
        let context = Context {
            dialect: self.lookup.connection.dialect(),
            environment: &self.environment,
            session: self.lookup.runner.engine.state(),
            tables: &Default::default(),
            parameters: self.arguments.for_binder(),
        };
        Ok(Binder::new(context).evaluate(expr)?)
    }
}
