//! Finds what each of a statement's table names stands for.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::{MemTable, TableProvider};
use tarn_binder::TableRows;
use tarn_error::ErrorKind;
use tarn_history::{Content, Entry, Key, Ref};
use tarn_operators::{MetadataTable, TableScan};
use tarn_parser::{FileCall, FileFunction, HistoryFunction, TableMention, Text};
use tarn_rpc::RefCreation;
use tarn_table::{AsOf, Table, TableVersion};

use crate::files::{self, FileAccess};
use crate::lookup::{Lookup, instant};
use crate::procedures::jobs::system_jobs;
use crate::query::changes::table_changes;
use crate::query::compiler::Compiler;
use crate::query::review::{merge_conflicts, table_blame, table_log};
use crate::query::views::{temporary_rows, view_rows};
use crate::system_tables::commits::system_commits;
use crate::system_tables::health::table_health;
use crate::system_tables::information_schema::information_schema;
use crate::{Error, Result, results};

/// The tables of the namespace `system`.
pub(crate) const SYSTEM_TABLES: [&str; 5] = ["commits", "jobs", "queries", "refs", "table_health"];

/// What one name stands for.
#[derive(Clone)]
pub(crate) struct Resolved {
    pub(crate) table: tarn_binder::Table,
    /// Two tables of the same version have the same name, columns and rows. One that is made for each statement has
    /// none.
    pub(crate) version: Option<Arc<str>>,
}

/// What all names of a statement stand for.
#[derive(Clone, Default)]
pub(crate) struct Tables {
    pub(crate) by_mention: Arc<HashMap<TableMention, tarn_binder::Table>>,
    /// The version of each, if all have one.
    pub(crate) versions: Option<Vec<Arc<str>>>,
}

/// Looks each name up, which also checks that the caller may read it.
pub(crate) async fn resolve_tables(compiler: &mut Compiler<'_>, mentions: &[TableMention]) -> Result<Tables> {
    let (mut by_mention, mut versions) = (HashMap::new(), Vec::new());
    for mention in mentions {
        let Resolved { table, version } = match mention {
            TableMention::Table { name, as_of } => named_relation(compiler, name, as_of.as_ref())
                .await
                .map_err(|error| with_advice_for_files(error, name))?,
            TableMention::Files(call) => Box::pin(file_function(compiler, call)).await?,
            TableMention::History { function, table, arguments } => {
                Box::pin(history_function(compiler, *function, table, arguments)).await?
            }
        };
        by_mention.insert(mention.clone(), table);
        versions.push(version);
    }
    Ok(Tables { by_mention: by_mention.into(), versions: versions.into_iter().collect() })
}

async fn history_function(
    compiler: &mut Compiler<'_>,
    function: HistoryFunction,
    table: &Text,
    arguments: &[Text],
) -> Result<Resolved> {
    compiler.lookup.refuse_in_check(function.name())?;
    let (key, revision) = compiler.lookup.names().table(&tarn_parser::parse_name(&compiler.arguments.text(table)?)?)?;
    let arguments = arguments.iter().map(|text| compiler.arguments.text(text)).collect::<Result<Vec<_>>>()?;
    let rows = match function {
        HistoryFunction::Changes => {
            let scan = table_changes(compiler, &key, &revision, [&arguments[0], &arguments[1]]).await?;
            TableRows::WithMetadata { own_columns: scan.schema().fields().len() - 1, scan }
        }
        HistoryFunction::Log => TableRows::Stored(table_log(compiler, &key, &revision, &arguments).await?),
        HistoryFunction::Blame => TableRows::Stored(table_blame(compiler, &key, &revision).await?),
        HistoryFunction::Conflicts => TableRows::Stored(merge_conflicts(compiler, &key, &revision, &arguments).await?),
    };
    Ok(Resolved {
        table: tarn_binder::Table { full_name: compiler.lookup.names().with_catalog(key.parts()), rows },
        version: None,
    })
}

async fn file_function(compiler: &mut Compiler<'_>, call: &FileCall) -> Result<Resolved> {
    let FileCall { function, path, options } = call;
    compiler.lookup.refuse_in_check(function.name())?;
    if compiler.views.is_inside_stored_view() {
        return Err(Error::invalid(format!(
            "a stored view reads only the lake, so it cannot use {}; make a table or a temporary view",
            function.name()
        )));
    }
    let options = options.iter().map(|(name, value)| Ok((name.as_str(), compiler.arguments.text(value)?)));
    let mut settings =
        files::read_settings(*function, &options.collect::<Result<Vec<_>>>()?, &compiler.lookup.connection.zone())?;
    compiler.file_types.apply(call, &mut settings);
    let _slot = match compiler.queue {
        Some(queue) => Some(compiler.lookup.runner.queries.admit(queue).await?),
        None => None,
    };
    let (access, path) = (FileAccess::new(compiler.lookup.runner), compiler.arguments.text(path)?);
    let opened =
        compiler.lookup.runner.opened_files.open(&access, compiler.lookup.started, &path, settings.clone()).await?;
    let rows = files::as_table(opened.clone(), compiler.lookup.connection.zone())?;
    compiler.file_types.add_table(call, &settings, opened, rows.clone());
    Ok(unversioned(&compiler.lookup, &[function.name().to_owned()], rows))
}

async fn named_relation(
    compiler: &mut Compiler<'_>,
    name: &[String],
    as_of: Option<&tarn_parser::AsOf>,
) -> Result<Resolved> {
    if as_of.is_none()
        && let Some(view) = temporary_rows(compiler, name).await?
    {
        return Ok(view);
    }
    // In `t@dev`.snapshots the ref is not on the last part, so the name is no table's.
    let (key, revision) = match compiler.lookup.names().table(name) {
        Ok(resolved) => resolved,
        Err(error) => return metadata_table(compiler, name, as_of).await?.ok_or(error),
    };
    if key.is_system()
        && key.parts().len() == 2
        && SYSTEM_TABLES.iter().any(|name| key.name().eq_ignore_ascii_case(name))
    {
        compiler.lookup.refuse_in_check(&key)?;
        let rows = match key.name().to_lowercase().as_str() {
            "table_health" if as_of.is_none() => table_health(&mut compiler.lookup, &revision).await?,
            _ if as_of.is_some() || revision != tarn_parser::Revision::default() => {
                return Err(Error::invalid(format!(
                    "{key} describes the whole lake as it is now, so it has no versions"
                )));
            }
            "refs" => {
                table_of_batch(&compiler.lookup, results::system_refs(&refs_with_creations(&compiler.lookup).await?)?)?
            }
            "queries" => compiler
                .lookup
                .runner
                .queries
                .table(&compiler.lookup.runner.caller, compiler.lookup.connection.zone())?,
            "jobs" => table_of_batch(&compiler.lookup, system_jobs(&compiler.lookup).await?)?,
            _ => system_commits(&compiler.lookup, all_refs(&compiler.lookup).await?).await?,
        };
        return Ok(unversioned(&compiler.lookup, key.parts(), rows));
    }
    if as_of.is_none()
        && let Some(rows) = information_schema(&mut compiler.lookup, &key, &revision).await?
    {
        return Ok(unversioned(&compiler.lookup, key.parts(), table_of_batch(&compiler.lookup, rows)?));
    }
    // In t.snapshots, `t` need not be a namespace.
    let may_be_metadata = name.len() > 1 && MetadataTable::named(key.name()).is_some();
    let entry = if may_be_metadata {
        compiler.lookup.probe(&key, &revision).await?
    } else {
        compiler.lookup.entry(&key, &revision).await?
    };
    let (key, table) = match entry {
        Some(Entry { key, content: Content::Table(table) }) => {
            (key, compiler.lookup.runner.io.load(&table.metadata_location).await?)
        }
        Some(Entry { key, content: Content::View(_) }) if as_of.is_some() => {
            return Err(Error::invalid(format!(
                "{key} is a view, which has no snapshots; write `{}#time`",
                key.name()
            )));
        }
        Some(Entry { key, content: Content::View(view) }) => {
            compiler.lookup.runner.check_scope.iter().for_each(|check_scope| check_scope.note_view(&key, &view));
            return view_rows(compiler, &key, &view, &revision).await;
        }
        _ => {
            return metadata_table(compiler, name, as_of)
                .await?
                .ok_or_else(|| compiler.lookup.missing("table", &key, &revision));
        }
    };
    compiler.tables_read.push(table.metadata().uuid());
    let version = match as_of {
        Some(as_of) => version_as_of(compiler, &key, &table, as_of).await?,
        None => table.current(),
    };
    let label = format!("{key}@{}", compiler.lookup.label(&revision));
    let snapshot = version.snapshot.as_ref().map(|snapshot| snapshot.snapshot_id);
    let identify = |file| format!("{label} {file} {snapshot:?} {}", version.schema.schema_id()).into();
    let identity = table.metadata_location().map(identify);
    let own_columns = version.schema.as_struct().fields().len();
    let scan = Arc::new(TableScan::new(label, version, compiler.lookup.connection.zone())?.with_metadata_columns()?);
    let table = tarn_binder::Table {
        full_name: compiler.lookup.names().with_catalog(key.parts()),
        rows: TableRows::WithMetadata { scan, own_columns },
    };
    Ok(Resolved { table, version: identity })
}

async fn all_refs(lookup: &Lookup<'_>) -> Result<Vec<Ref>> {
    Ok(lookup.lake().list_refs().await?.into_iter().map(|found| as_read(lookup, found)).collect())
}

async fn refs_with_creations(lookup: &Lookup<'_>) -> Result<Vec<(Ref, RefCreation)>> {
    let refs = lookup.lake().list_refs_with_creations().await?;
    Ok(refs.into_iter().map(|(found, creation)| (as_read(lookup, found), creation)).collect())
}

/// A ref that the statement has read appears at the commit that the statement read.
fn as_read(lookup: &Lookup<'_>, found: Ref) -> Ref {
    Ref { hash: lookup.commits.get(&found.name).copied().unwrap_or(found.hash), ..found }
}

async fn metadata_table(
    compiler: &mut Compiler<'_>,
    name: &[String],
    as_of: Option<&tarn_parser::AsOf>,
) -> Result<Option<Resolved>> {
    let Some((last, table_name @ [_, ..])) = name.split_last() else { return Ok(None) };
    let Some(kind) = MetadataTable::named(last) else { return Ok(None) };
    let (key, revision) = compiler.lookup.names().table(table_name)?;
    let (key, table) = compiler.lookup.table(&key, &revision).await?;
    if as_of.is_some() && !kind.is_of_snapshot() {
        return Err(Error::invalid(format!(
            "{key}.{last} covers all of the table's snapshots, so AS OF does not apply"
        )));
    }
    let version = match as_of {
        Some(as_of) => version_as_of(compiler, &key, &table, as_of).await?,
        None => table.current(),
    };
    Ok(Some(unversioned(
        &compiler.lookup,
        &[key.parts(), std::slice::from_ref(last)].concat(),
        table_of_batch(&compiler.lookup, kind.rows(&version).await?)?,
    )))
}

async fn version_as_of(
    compiler: &Compiler<'_>,
    key: &Key,
    table: &Table,
    clause: &tarn_parser::AsOf,
) -> Result<TableVersion> {
    let as_of = match clause {
        // The statement is only being described.
        tarn_parser::AsOf::Version(Text::Parameter(_)) if compiler.arguments.are_unknown() => {
            return Ok(table.current());
        }
        tarn_parser::AsOf::Version(text) => {
            let text = compiler.arguments.text(text)?;
            text.parse().map_or(AsOf::Ref(text), AsOf::Snapshot)
        }
        tarn_parser::AsOf::Timestamp(time) => match compiler.evaluate(time)? {
            time if compiler.arguments.are_unknown() && time.logical_null_count() > 0 => return Ok(table.current()),
            time => AsOf::Time(instant(&time, &compiler.lookup.connection.zone())?.div_euclid(1000)),
        },
    };
    table.as_of(&as_of).await.map_err(|error| {
        let remedy = match &as_of {
            AsOf::Ref(name) => format!("to read a branch or tag of the lake, write `{}@{name}`", key.name()),
            _ => format!("{key}.snapshots lists those that it has"),
        };
        match error.kind() {
            ErrorKind::NotFound => Error::not_found(format!("cannot read {key}: {error}; {remedy}")),
            _ => error.into(),
        }
    })
}

fn unversioned(lookup: &Lookup<'_>, parts: &[String], rows: Arc<dyn TableProvider>) -> Resolved {
    Resolved {
        table: tarn_binder::Table { full_name: lookup.names().with_catalog(parts), rows: TableRows::Stored(rows) },
        version: None,
    }
}

fn table_of_batch(lookup: &Lookup<'_>, rows: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    let rows = lookup.connection.zone().label_batch(rows)?;
    Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
}

/// Spark reads files as in ``SELECT * FROM csv.`path` ``, but without a header and with every column as text.
fn with_advice_for_files(error: Error, name: &[String]) -> Error {
    let [format, path] = name else { return error };
    let wanted = format!("read_{}", format.to_lowercase());
    match FileFunction::ALL.iter().find(|function| function.name() == wanted) {
        Some(_) if path.contains(['/', '.']) && !path.contains('@') => {
            Error::new(error.kind(), format!("{format}.`{path}` is no table; to read files, write {wanted}('{path}')"))
        }
        _ => error,
    }
}
