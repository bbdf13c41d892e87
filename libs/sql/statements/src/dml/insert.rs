//! Runs `INSERT INTO` and `INSERT OVERWRITE`.

use arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use tarn_format::{DataFile, NestedFieldRef, Transform};
use tarn_functions::floats::with_one_nan;
use tarn_history::Key;
use tarn_operators::StoreRules;
use tarn_optimizer::optimize;
use tarn_parser::Insert;
use tarn_table::{Intent, RowChange, Table};
use tarn_writer::{Action, count_rows};

use crate::commit::Committer;
use crate::dml::batch::Batch;
use crate::dml::files::{Fixed, Input, write_files};
use crate::dml::hidden_branch::HiddenBranch;
use crate::dml::new_columns::add_missing;
use crate::dml::row_change::{clear_rows, stored_type};
use crate::dml::values::value_rows;
use crate::files::ColumnTypes;
use crate::query::compiler::Compiler;
use crate::target::{Target, table_to_change, write_target};
use crate::{Error, Result};

/// With a `batch`, the source must be `VALUES`, and its parameters have no values yet.
pub(crate) async fn insert_rows(
    compiler: &mut Compiler<'_>,
    committer: &Committer,
    target: &Target,
    insert: &Insert,
    batch: Option<Batch<'_>>,
) -> Result<i64> {
    let (key, table) = table_to_change(&mut compiler.lookup, target).await?;
    let fixed = fixed_columns(compiler, &key, &table, insert)?;
    let is_fixed = |column: &NestedFieldRef| fixed.iter().any(|(other, _)| other.id == column.id);
    let listed = match &insert.columns {
        Some(names) => find_columns(&key, &table, names)?,
        None => table.columns().iter().filter(|column| !is_fixed(column)).cloned().collect(),
    };
    compiler.file_types = ColumnTypes::for_insert(insert, &listed, &compiler.lookup.connection.zone())?;
    let by_name = if insert.is_by_name { Some(compiler.bind_draft(&insert.source).await?.schema) } else { None };
    let (table, mut actions) = match &by_name {
        Some(loaded) if compiler.lookup.connection.adds_columns() => {
            add_missing(compiler.lookup.lake(), table, loaded).await?
        }
        _ => (table, Vec::new()),
    };
    if insert.overwrite && !actions.is_empty() {
        return Box::pin(overwrite_after(actions, compiler, committer, target, insert)).await;
    }
    let columns = match by_name.filter(|_| insert.columns.is_none()) {
        Some(loaded) => loaded_columns(&key, &table, &loaded)?,
        None => listed,
    };
    if let Some(column) = columns.iter().find(|column| is_fixed(column)) {
        return Err(Error::invalid(format!("the column {} is given twice", column.name)));
    }
    let rules = match compiler.lookup.connection.store_rules() {
        StoreRules::SparkByName if !insert.is_by_name => StoreRules::SparkByPosition,
        rules => rules,
    };
    let rows = source_rows(compiler, &key, insert, &columns, batch, rules).await?;
    let added = write_files(&compiler.lookup, &table, &columns, &fixed, rows, rules).await?;
    let rows = count_rows(&added);
    let change = match insert.overwrite {
        true => overwrite_rows(compiler, target, &table, &fixed, added).await?,
        false => RowChange::append(added),
    };
    let verb = if insert.overwrite { "Overwrite" } else { "Insert into" };
    actions.push(Action::WriteRows(change));
    committer.commit(target, verb, rows, actions).await
}

/// An overwrite conflicts with a column that is newer than the table which it has read. So the actions that add columns
/// are committed first, on a hidden branch, which then lands with the overwrite as one commit.
async fn overwrite_after(
    actions: Vec<Action>,
    compiler: &Compiler<'_>,
    committer: &Committer,
    target: &Target,
    insert: &Insert,
) -> Result<i64> {
    let (hidden, to_hidden) = (HiddenBranch::begin(&compiler.lookup, target).await?, committer.without_gate());
    let head = async || {
        let mut lookup = hidden.lookup(&compiler.lookup);
        write_target(&mut lookup, target.key.clone(), target.revision.clone()).await.map(|target| (lookup, target))
    };
    to_hidden.commit(&head().await?.1, "Alter table", 0, actions).await?;
    let (lookup, widened) = head().await?;
    let mut inner = Compiler { arguments: compiler.arguments.clone(), ..Compiler::new(lookup) };
    let rows = Box::pin(insert_rows(&mut inner, &to_hidden, &widened, insert, None)).await?;
    hidden.land(committer, false).await.map(|()| rows)
}

fn fixed_columns(compiler: &Compiler<'_>, key: &Key, table: &Table, insert: &Insert) -> Result<Vec<Fixed>> {
    let names: Vec<_> = insert.partition.iter().map(|(name, _)| name.clone()).collect();
    let fields = table.metadata().default_partition_spec().fields();
    let mut fixed = Vec::new();
    for (column, (name, value)) in find_columns(key, table, &names)?.into_iter().zip(&insert.partition) {
        if !fields.iter().any(|field| field.source_id == column.id && field.transform == Transform::Identity) {
            return Err(Error::invalid(format!("PARTITION names {name}, and {key} is not partitioned by its values")));
        }
        if let Some(value) = value {
            fixed.push((column, compiler.evaluate(value)?));
        }
    }
    Ok(fixed)
}

async fn source_rows(
    compiler: &mut Compiler<'_>,
    key: &Key,
    insert: &Insert,
    columns: &[NestedFieldRef],
    batch: Option<Batch<'_>>,
    rules: StoreRules,
) -> Result<Input> {
    let check_width = |found: usize| match columns.len() {
        width if width == found => Ok(()),
        width => Err(Error::invalid(format!(
            "the INSERT fills {width} of the columns of {key}, and a row has {found} values"
        ))),
    };
    if let Some(rows) = insert.source.values() {
        rows.iter().try_for_each(|row| check_width(row.len()))?;
        return Ok(Input::Rows(
            value_rows(compiler, &insert.source, columns, batch.map(|batch| batch.parameters), rules).await?,
        ));
    }
    let types = columns.iter().map(|column| stored_type(&compiler.lookup, &column.field_type));
    let stored_as = (0..).zip(types.collect::<Result<Vec<_>>>()?).collect();
    let plan = optimize(compiler.bind_stored(&insert.source, &stored_as).await?.into(), &compiler.environment).await?;
    check_width(plan.schema.fields().len())?;
    Ok(Input::Query(Box::new(plan)))
}

/// A static overwrite deletes what `PARTITION` names. A dynamic one replaces the partitions that got rows.
async fn overwrite_rows(
    compiler: &mut Compiler<'_>,
    target: &Target,
    table: &Table,
    fixed: &[Fixed],
    added: Vec<DataFile>,
) -> Result<RowChange> {
    let mut change = if compiler.lookup.connection.overwrites_dynamically() {
        let replaced = tarn_writer::replaced_files(table, &added, "overwrite statically").await;
        tarn_writer::overwrite_of(
            &replaced.map_err(|error| error.context(format_args!("cannot overwrite {}", target.key)))?,
        )
    } else {
        let mut values = Vec::new();
        for (position, column) in table.columns().iter().enumerate() {
            let Some((_, value)) = fixed.iter().find(|(fixed, _)| fixed.id == column.id) else { continue };
            // Old rows are compared with the value as the column stores it, which may differ from what was written.
            let value = with_one_nan(&tarn_parquet::assign(value, column, &compiler.lookup.connection.conversion())?);
            values.push((position, ScalarValue::try_from_array(&value, 0)?));
        }
        clear_rows(compiler, &target.key, table, values).await?
    };
    change.added.extend(added);
    Ok(RowChange { intent: Intent::Overwrite, ..change })
}

/// The table's columns for rows that are loaded by name.
pub(crate) fn loaded_columns(key: &Key, table: &Table, loaded: &Schema) -> Result<Vec<NestedFieldRef>> {
    let names = Vec::from_iter(loaded.fields().iter().map(|field| field.name().clone()));
    columns_named(key, table, &names, " (SET add_columns = true lets a load add it)")
}

/// The table's columns that have these names, in any letter case.
pub(crate) fn find_columns(key: &Key, table: &Table, names: &[String]) -> Result<Vec<NestedFieldRef>> {
    columns_named(key, table, names, "")
}

/// `hint` follows the name of a column that the table lacks.
fn columns_named(key: &Key, table: &Table, names: &[String], hint: &str) -> Result<Vec<NestedFieldRef>> {
    let mut found = Vec::<NestedFieldRef>::new();
    for name in names {
        match table.columns().iter().find(|column| column.name.to_lowercase() == name.to_lowercase()) {
            None => {
                let known = table.columns().iter().map(|column| column.name.as_str());
                return Err(crate::error::unknown::column(
                    format!("the table {key} has no column {name}{hint}"),
                    name,
                    known,
                ));
            }
            Some(column) if found.contains(column) => {
                return Err(Error::invalid(format!("the column {name} is given twice")));
            }
            Some(column) => found.push(column.clone()),
        }
    }
    Ok(found)
}
