//! Sends each kind of statement to the function that runs it. A new statement gets an arm here, except that a new
//! `Show` gets one in `show/listing.rs`, and a new `Write` gets one in both `target.rs` and `write.rs`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use tarn_error::ErrorKind;
use tarn_history::Ref;
use tarn_parser::{CopyTo, RefStatement, Revision, Statement, TableMention, Write};

use crate::checks::show_checks;
use crate::commit::Committer;
use crate::ddl::temporary_views::{create_temporary_view, drop_temporary_view};
use crate::dml::batch::Batch;
use crate::error::forgive;
use crate::files::{Destination, FileAccess};
use crate::lookup::Lookup;
use crate::procedures::call::call_procedure;
use crate::query::compiler::Compiler;
use crate::refs::manage::{assign_ref, create_ref, drop_ref, use_name, use_ref};
use crate::refs::merges::{merge_branch, replay, restore};
use crate::refs::transactions::transact;
use crate::rerun::write_with_reruns;
use crate::running::{Gate, Queue};
use crate::show::describe::describe;
use crate::show::listing::{Listing, resolve_log, resolve_show};
use crate::{Connection, Done, Error, Parameters, Read, Result, Submitted, results};

/// A statement that only reads, with its names resolved.
pub(crate) enum Readable {
    Query(Arc<tarn_algebra::Query>),
    Listing(Listing),
}

impl Readable {
    pub(crate) async fn schema(&self, connection: &Connection) -> Result<SchemaRef> {
        match self {
            Self::Query(query) => Ok(query.schema.clone()),
            Self::Listing(listing) => Ok(connection.zone().label_batch(listing.rows(None).await?)?.schema()),
        }
    }
}

pub(crate) async fn submit_statement(
    compiler: &mut Compiler<'_>,
    gate: &Gate,
    id: String,
    sql: &str,
    parameters: &Parameters,
) -> Result<Submitted> {
    let template = compiler.parse(sql).await?;
    let committer =
        &Committer::new(compiler.lookup.runner, &compiler.lookup.connection, gate).for_statement(template.outline());
    if let Statement::Write(write) = template.statement()
        && parameters.is_batch_for(&template)?
    {
        let rows_written =
            write_with_reruns(compiler, committer, write, Some(Batch { template: &template, parameters })).await?;
        let result = results::written(write, rows_written)?;
        return Ok(Submitted::Done(Done { result, rows_written, connection: compiler.lookup.connection.clone() }));
    }
    compiler.arguments = parameters.only_row(&template, &compiler.lookup.connection.zone())?;
    let statement = compiler.arguments.put_into(&template)?;
    compiler.queue = Some(queue_for(&compiler.lookup, &statement));
    let Some(readable) = resolve_read(compiler, &statement, sql).await? else {
        return apply(compiler, committer, &statement).await.map(Submitted::Done);
    };
    let schema = readable.schema(&compiler.lookup.connection).await?;
    let commits = compiler.lookup.commits.iter().map(|(label, hash)| (label.clone(), hash.to_string())).collect();
    let started_micros = compiler.lookup.started.timestamp_micros();
    Ok(Submitted::Read(
        Read { id, sql: sql.to_owned(), connection: compiler.lookup.connection.clone(), started_micros, commits },
        schema,
    ))
}

pub(crate) fn queue_for(lookup: &Lookup<'_>, statement: &Statement) -> Queue {
    let lists_queries = |name| {
        lookup.names().table(name).is_ok_and(|(key, _)| key.is_system() && key.name().eq_ignore_ascii_case("queries"))
    };
    match statement {
        Statement::Query(query) if matches!(&query.tables[..], [TableMention::Table { name, .. }] if lists_queries(name)) => {
            Queue::Inspection
        }
        _ => Queue::Usual,
    }
}

/// Resolves a statement whose result may be long. `None` for the others, which [`apply`] runs.
pub(crate) async fn resolve_read(
    compiler: &mut Compiler<'_>,
    statement: &Statement,
    sql: &str,
) -> Result<Option<Readable>> {
    let listing = match statement {
        Statement::Query(query) => return Ok(Some(Readable::Query(compiler.bind_once(query, sql).await?))),
        Statement::Show(show) => resolve_show(compiler, show).await?,
        Statement::Write(_)
        | Statement::Copy(_)
        | Statement::Use { .. }
        | Statement::Set { .. }
        | Statement::Reset(_)
        | Statement::Refresh(_)
        | Statement::TemporaryView(_)
        | Statement::Transaction(_)
        | Statement::Call { .. } => {
            return Ok(None);
        }
        Statement::Ref { statement, catalog } => {
            compiler.lookup.names().require_catalog(catalog.as_deref())?;
            match statement {
                RefStatement::List => Listing::References,
                RefStatement::Diff { from, to } => {
                    Listing::Diff([compiler.lookup.commit(from).await?, compiler.lookup.commit(to).await?])
                }
                RefStatement::Log { of, table, limit } => {
                    resolve_log(&mut compiler.lookup, of, table.as_deref(), limit.unwrap_or(usize::MAX)).await?
                }
                RefStatement::ShowChecks { of } => Listing::Known(show_checks(&mut compiler.lookup, of).await?),
                RefStatement::RunChecks { of } => Listing::CheckResults(compiler.lookup.fixed_ref(of).await?),
                _ => return Ok(None),
            }
        }
    };
    Ok(Some(Readable::Listing(listing)))
}

async fn apply(compiler: &mut Compiler<'_>, committer: &Committer, statement: &Statement) -> Result<Done> {
    // A write passes the gate when it commits, and a procedure when it starts to act.
    if matches!(statement, Statement::Ref { .. } | Statement::Transaction(_)) {
        committer.gate.pass()?;
    }
    let mut rows_written = 0;
    let result = match statement {
        Statement::TemporaryView(create) => {
            create_temporary_view(compiler, create).await.and_then(|()| results::status())
        }
        Statement::Write(Write::DropView { name, .. }) if drop_temporary_view(&mut compiler.lookup, name) => {
            results::status()
        }
        Statement::Write(write) => {
            rows_written = write_with_reruns(compiler, committer, write, None).await?;
            results::written(write, rows_written)
        }
        Statement::Copy(copy) => {
            rows_written = copy_to_file(compiler, committer, copy).await?;
            results::copied(&copy.path, rows_written)
        }
        Statement::Use { name, only_namespace } => {
            use_name(&mut compiler.lookup, name, *only_namespace).await.and_then(|()| results::status())
        }
        Statement::Call { procedure, arguments } => call_procedure(compiler, committer, procedure, arguments).await,
        Statement::Set { key, value } => compiler.lookup.connection.set(key, value).and_then(|()| results::status()),
        Statement::Reset(key) => compiler.lookup.connection.reset(key.as_deref()).and_then(|()| results::status()),
        // Each statement reads its tables afresh, so the table only has to exist.
        Statement::Refresh(None) => results::status(),
        Statement::Refresh(Some(name)) => describe(compiler, name, false).await.and_then(|_| results::status()),
        Statement::Transaction(step) => transact(&mut compiler.lookup, committer, *step).await,
        Statement::Ref { statement, .. } => apply_to_refs(&mut compiler.lookup, committer, statement).await,
        Statement::Query(_) | Statement::Show(_) => Err(only_reads()),
    };
    Ok(Done { result: result?, rows_written, connection: compiler.lookup.connection.clone() })
}

/// Returns how many rows the file has.
async fn copy_to_file(compiler: &mut Compiler<'_>, committer: &Committer, copy: &CopyTo) -> Result<i64> {
    let destination = Destination::new(FileAccess::new(compiler.lookup.runner), copy).await?;
    let _slot = compiler.lookup.runner.queries.admit(compiler.queue.take().unwrap_or(Queue::Usual)).await?;
    let rows = compiler.lookup.runner.rows(&compiler.plan(&copy.query).await?).await?;
    destination.write(rows, &committer.gate).await
}

async fn apply_to_refs(
    lookup: &mut Lookup<'_>,
    committer: &Committer,
    statement: &RefStatement,
) -> Result<RecordBatch> {
    let found = match statement {
        RefStatement::Create { kind, name, if_not_exists, from, lifetime } => {
            create_ref(lookup, *kind, name, *if_not_exists, from, *lifetime).await?
        }
        RefStatement::Use { kind, target } => use_ref(lookup, *kind, target).await?,
        RefStatement::Show { name } => {
            let found = lookup.reference(&Revision::new(name.clone(), None)).await?;
            Ref { name: name.clone().unwrap_or_else(|| lookup.connection.reference.clone()), ..found }
        }
        RefStatement::Replay { commit, undo, terms } => return replay(lookup, committer, commit, *undo, terms).await,
        RefStatement::Restore { table, to } => return restore(lookup, committer, table, to).await,
        RefStatement::Assign { kind, name, to } => assign_ref(lookup, *kind, name.as_deref(), to).await?,
        RefStatement::Merge(merge) => return merge_branch(lookup, committer, merge).await,
        RefStatement::Drop { kind, name, if_exists } => {
            forgive(drop_ref(lookup, *kind, name).await, ErrorKind::NotFound, *if_exists)?;
            return results::status();
        }
        RefStatement::List
        | RefStatement::Log { .. }
        | RefStatement::Diff { .. }
        | RefStatement::ShowChecks { .. }
        | RefStatement::RunChecks { .. } => return Err(only_reads()),
    };
    results::references(&[found])
}

fn only_reads() -> Error {
    Error::new(ErrorKind::Internal, "a statement that only reads was run for its effects")
}
