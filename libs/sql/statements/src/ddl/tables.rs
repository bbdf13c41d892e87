//! Runs `CREATE TABLE`, `RENAME TO` and `DROP NAMESPACE`. `ALTER TABLE` is in [`super::alter`].

use std::sync::Arc;

use arrow::datatypes::{Schema, TimeUnit};
use tarn_algebra::{Operation, Source};
use tarn_error::ErrorKind;
use tarn_format::NestedFieldRef;
use tarn_history::{Checks, Content, Entry};
use tarn_optimizer::Optimized;
use tarn_parser::{CreateTable, Revision};
use tarn_table::{RowChange, Table, TableDefinition};
use tarn_writer::{Action, Change, LakeApi, count_rows};

use crate::commit::Committer;
use crate::ddl::alter::with_default;
use crate::dml::files::{Input, write_files};
use crate::lookup::Lookup;
use crate::query::compiler::Compiler;
use crate::query::views::temporary_query;
use crate::show::describe::shown_properties;
use crate::target::{Target, check_vacant, stored_spelling};
use crate::{Error, Result};

/// Drops a namespace. With `cascade`, everything in it is dropped in the same commit.
pub(crate) async fn drop_namespace(
    lookup: &mut Lookup<'_>,
    committer: &Committer,
    target: &Target,
    cascade: bool,
) -> Result<i64> {
    let key = lookup.namespace(&target.key, &target.revision).await?;
    let inside = if cascade { lookup.descendants(target.branch.hash, Some(&key)).await? } else { Vec::new() };
    let drops = inside.into_iter().rev().map(|Entry { key, content }| match content {
        Content::Namespace(_) => Change { key, action: Action::DropNamespace },
        Content::Table(_) => Change { key, action: Action::DropTable },
        Content::View(_) => Change { key, action: Action::DropView },
    });
    let own = lookup.entry(&key, &target.revision).await?.filter(|_| cascade);
    let checks = Checks::among(&own)?.0.into_keys().map(|key| Change { key, action: Action::DropCheck });
    let changes = drops.chain(checks).chain([Change { key: key.clone(), action: Action::DropNamespace }]).collect();
    committer.gate.pass()?;
    let label = committer.label(None, format!("Drop namespace {key}"));
    match lookup.lake().commit_with(&target.branch, label, changes).await.into_result() {
        // The namespace's contents have changed since they were listed, so the statement runs again.
        Err(error) if cascade && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Refused) => {
            Err(error.with_kind(ErrorKind::Stale).into())
        }
        committed => Ok(committed.map(|_| 0)?),
    }
}

/// The table and its first rows land in one commit.
pub(crate) async fn create_table(
    compiler: &mut Compiler<'_>,
    committer: &Committer,
    target: &Target,
    create: &CreateTable,
) -> Result<i64> {
    let replaced = match compiler.lookup.find_table(&target.key, &target.revision).await? {
        Some((_, table)) if create.or_replace => Some(table),
        _ => check_vacant(&mut compiler.lookup, target).await.map(|()| None)?,
    };
    let plan = match &create.query {
        Some(query) => Some(compiler.plan(query).await?),
        None => None,
    };
    let column = |tarn_parser::ColumnDefinition { field, default }: &_| {
        with_default(compiler, field.clone(), default.as_ref()).map(Arc::new)
    };
    let mut definition = TableDefinition {
        columns: match &plan {
            Some(plan) => columns_of_query(plan)?,
            None => create.columns.iter().map(column).collect::<Result<_>>()?,
        },
        partitioning: create.partitioning.clone(),
        order: create.order.clone(),
        identifiers: create.identifiers.clone(),
        properties: create.properties.clone().into_iter().collect(),
    };
    if create.has_primary_key {
        definition.set_primary_key(create.identifiers.clone());
    }
    if let Some(model) = &create.like {
        definition = completed_from(&mut compiler.lookup, model, definition).await?;
    }
    let (verb, (table, action)) = match replaced {
        Some(table) => ("Replace table", tarn_writer::replace_table(compiler.lookup.lake(), &table, definition).await?),
        None => ("Create table", new_table(&mut compiler.lookup, target, definition).await?),
    };
    let added = match plan {
        Some(plan) => {
            write_files(
                &compiler.lookup,
                &table,
                table.columns(),
                &[],
                Input::Query(Box::new(plan)),
                compiler.lookup.connection.store_rules(),
            )
            .await?
        }
        None => Vec::new(),
    };
    committer.commit(target, verb, count_rows(&added), vec![action, Action::WriteRows(RowChange::append(added))]).await
}

/// `CREATE TABLE ... LIKE model`: what the statement does not say is as the model has it. A view gives only its
/// columns.
async fn completed_from(lookup: &mut Lookup<'_>, model: &[String], own: TableDefinition) -> Result<TableDefinition> {
    if let Some(view) = temporary_query(lookup, model).await? {
        return Ok(TableDefinition { columns: view.schema.as_struct().fields().to_vec(), ..own });
    }
    let (key, revision) = lookup.names().table(model)?;
    let entry = lookup.entry(&key, &revision).await?.ok_or_else(|| lookup.missing("table", &key, &revision))?;
    let Some(table) = entry.content.table() else {
        return Ok(TableDefinition { columns: lookup.schema_of(&entry).await?.as_struct().fields().to_vec(), ..own });
    };
    let table = lookup.runner.io.load(&table.metadata_location).await?;
    // The mapping is about the model's own files.
    let properties = shown_properties(&table).into_iter().filter(|(key, _)| key != tarn_format::NAME_MAPPING);
    let model = TableDefinition::from_metadata(table.metadata());
    Ok(TableDefinition {
        columns: model.columns,
        partitioning: if own.partitioning.is_empty() { model.partitioning } else { own.partitioning },
        order: if own.order.is_empty() { model.order } else { own.order },
        identifiers: if own.identifiers.is_empty() { model.identifiers } else { own.identifiers },
        properties: properties.chain(own.properties).collect(),
    })
}

/// A table that is not committed yet, and the action that makes it.
pub(crate) async fn new_table(
    lookup: &mut Lookup<'_>,
    target: &Target,
    definition: TableDefinition,
) -> Result<(Table, Action)> {
    let key = stored_spelling(lookup, target).await?;
    let metadata = definition.build(&lookup.runner.warehouse, key.parts(), uuid::Uuid::new_v4());
    let table = lookup
        .runner
        .io
        .unsaved(metadata.map_err(|error| Error::from(error).context(format_args!("cannot create {key}")))?);
    Ok((table.clone(), Action::CreateTable(table.metadata().clone())))
}

/// As in Spark, a bare new name stays in the old one's namespace.
pub(crate) async fn rename_object(
    lookup: &mut Lookup<'_>,
    committer: &Committer,
    target: &Target,
    to: &[String],
) -> Result<i64> {
    let outer = &target.key.parts()[..target.key.parts().len() - 1];
    let (to, revision) = match to {
        [_] => lookup.names().table(&[std::slice::from_ref(&lookup.runner.settings.catalog), outer, to].concat())?,
        _ => lookup.names().table(to)?,
    };
    if revision != Revision::default() {
        return Err(Error::invalid("a table is renamed within its branch, so the new name takes no @ or #"));
    }
    committer.commit(target, "Rename", 0, vec![Action::Rename(to)]).await
}

/// The columns of a table that can hold rows of `schema`.
pub(crate) fn columns_for(schema: &Schema) -> Result<Vec<NestedFieldRef>> {
    schema.fields().iter().map(|field| Ok(Arc::new(tarn_parquet::iceberg_field(field)?))).collect()
}

/// The columns of a table for a query's result. Timestamps keep nanoseconds only if the query reads nanoseconds from a
/// table, since functions such as `now()` give nanoseconds that nobody wants stored.
fn columns_of_query(query: &Optimized) -> Result<Vec<NestedFieldRef>> {
    let plans = query.steps.iter().map(|step| &step.rows).chain([&query.rows]).flat_map(|rows| rows.plan.nodes());
    let mut read = plans.flat_map(|plan| match &plan.operation {
        Operation::Scan(scan) if matches!(scan.source, Source::Table(_)) => Vec::from_iter(scan.output_columns()),
        _ => Vec::new(),
    });
    let finest = match read.any(|column| tarn_parquet::has_nanoseconds(column.data_type())) {
        true => TimeUnit::Nanosecond,
        false => TimeUnit::Microsecond,
    };
    query.schema.fields().iter().map(|field| Ok(Arc::new(tarn_parquet::iceberg_field_in(field, finest)?))).collect()
}
