//! Binds, optimizes and runs queries on three small tables in memory.
//!
//! ```text
//! a (k, v)    b (k, w)    nothing (k)
//!    1  10       1  100
//!    2  20       1  101
//!    2  21       3  300
//! NULL  30    NULL  400
//! ```
//!
//! Each row is a partition of its own, so a missing exchange changes an answer.

mod decorrelation;
mod growth;
mod rewrites;
mod upstream;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::catalog::MemTable;
use datafusion::physical_plan::{collect, execute_stream};
use tarn_algebra::{ExecutionScope, Relation, from_datafusion};
use tarn_binder::{Binder, Context, Parameters, Table, TableRows};
use tarn_error::Result;
use tarn_operators::{Engine, spool};
use tarn_optimizer::physical::{self, OperatorChoice, SharedRows, Target};
use tarn_optimizer::{Optimized, optimize};
use tarn_parquet::Zone;
use tarn_parser::{Dialect, Statement, TableMention};

fn table(name: &str) -> Table {
    let (columns, rows): (&[_], &[_]) = match name {
        "a" => (&["k", "v"], &[[Some(1), Some(10)], [Some(2), Some(20)], [Some(2), Some(21)], [None, Some(30)]]),
        "b" => (&["k", "w"], &[[Some(1), Some(100)], [Some(1), Some(101)], [Some(3), Some(300)], [None, Some(400)]]),
        "nothing" => (&["k"], &[]),
        other => panic!("the tests have no table {other}"),
    };
    let schema =
        Arc::new(Schema::new(Vec::from_iter(columns.iter().map(|name| Field::new(*name, DataType::Int64, true)))));
    let partition = |row: &[Option<i64>; 2]| {
        let cells = row.map(|value| Arc::new(Int64Array::from(vec![value])) as _);
        vec![RecordBatch::try_new(schema.clone(), cells.into()).unwrap()]
    };
    let partitions = rows.iter().map(partition).chain([Vec::new()]).collect();
    Table {
        full_name: vec![String::new(), name.to_owned()],
        rows: TableRows::Stored(Arc::new(MemTable::try_new(schema.clone(), partitions).unwrap())),
    }
}

fn engine() -> Engine {
    Engine::new(1 << 30, 0).unwrap()
}

async fn optimized(sql: &str) -> Result<Optimized> {
    let (engine, dialect) = (engine(), Dialect::DataFusion);
    let Statement::Query(query) = tarn_parser::parse(sql, dialect)? else { panic!("{sql} is no query") };
    let tables = HashMap::from_iter(query.tables.iter().map(|mention| match mention {
        TableMention::Table { name, .. } => (mention.clone(), table(&name[0])),
        other => panic!("{other:?} is no table"),
    }));
    let environment = &engine.environment(&Zone::default(), chrono::Utc::now());
    let context =
        Context { dialect, environment, session: engine.state(), tables: &tables, parameters: Parameters::Values(&[]) };
    let bound = Binder::new(context).bind_query(&query)?;
    optimize(bound.into(), environment).await.map_err(|error| from_datafusion(error, "out of memory"))
}

async fn plan(sql: &str) -> String {
    optimized(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}")).to_text()
}

/// The rows in the order in which they come, with the fastest operators or with those that spill.
async fn run(query: &Optimized, operator_choice: OperatorChoice) -> datafusion::error::Result<Vec<String>> {
    let mut session = engine().state().as_ref().clone();
    session.config_mut().options_mut().execution.target_partitions = 3;
    let operators = async |rows: &Arc<Relation>, shared: &SharedRows| {
        let (environment, adjust_scan) = (&query.environment, &std::convert::identity);
        physical::plan(
            rows,
            &Target {
                session: &session,
                environment,
                execution_scope: ExecutionScope::OneProcess,
                operator_choice,
                shared,
                adjust_scan,
            },
        )
        .await
    };
    let mut shared = SharedRows::new();
    for step in &query.steps {
        let batches = execute_stream(operators(&step.rows, &shared).await?, session.task_ctx())?;
        shared.insert(step.id, spool(batches, session.task_ctx()).await?);
    }
    Ok(lines(&collect(operators(&query.rows, &shared).await?, session.task_ctx()).await?))
}

fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let line = |batch: &RecordBatch, row| {
        let cells = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string());
        Vec::from_iter(cells).join(" ")
    };
    batches.iter().flat_map(|batch| (0..batch.num_rows()).map(|row| line(batch, row))).collect()
}

/// The rows as `1 10; 2 20`. Unless the query ends in `ORDER BY`, they are sorted as text.
async fn answer(sql: &str) -> Result<String> {
    let query = optimized(sql).await?;
    let is_outermost = |at: usize| sql[..at].matches('(').count() == sql[..at].matches(')').count();
    let is_ordered = sql.rfind("ORDER BY").is_some_and(is_outermost);
    let mut answers = Vec::new();
    for operator_choice in [OperatorChoice::Fast, OperatorChoice::Spillable] {
        let mut rows = run(&query, operator_choice).await.map_err(|error| from_datafusion(error, "out of memory"))?;
        if !is_ordered {
            rows.sort();
        }
        answers.push(rows.join("; "));
    }
    assert_eq!(answers[0], answers[1], "hash joins and merge joins differ on {sql}");
    Ok(answers.remove(0))
}

/// Checks pairs of a query and its answer, and reports all that are wrong.
async fn assert_answers(cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for (sql, expected) in cases {
        let actual = answer(sql).await.unwrap_or_else(|error| format!("error: {error}"));
        if actual != *expected {
            wrong.push(format!("{sql}\n  expected {expected}\n  got      {actual}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
