//! `CALL system.add_files(...)`: Parquet files join a table where they are.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};
use percent_encoding::percent_decode_str;
use tarn_error::ErrorKind;
use tarn_format::{Filter, NAME_MAPPING, NestedFieldRef, Partition, TableUpdate, Transform, Value};
use tarn_store::Location;
use tarn_table::{AllowedLocations, RowChange, Table};
use tarn_writer::{Action, count_rows};

use crate::commit::Committer;
use crate::lookup::Lookup;
use crate::procedures::call::Arguments;
use crate::results::texts;
use crate::target::{Target, table_to_change};
use crate::{Error, Result};

const CONCURRENT_FOOTERS: usize = 16;
const MAX_CONCURRENT_FOOTERS: usize = 256;
/// How Hive names the folder for NULL.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// Returns how many files were added, and to how many partitions.
pub(crate) async fn add_files(
    lookup: &mut Lookup<'_>,
    committer: &Committer,
    target: &Target,
    arguments: &Arguments,
) -> Result<[Option<i64>; 2]> {
    let (_, table) = table_to_change(lookup, target).await?;
    let metadata = table.metadata();
    let found = find_files(lookup, &table, arguments).await?;
    let mut held = HashSet::new();
    for task in table.current().plan_scan(&Filter::ALL).await?.files {
        held.extend(table.origins(&task.file).await?.files());
    }
    // Rows are known by their first file, even after a compaction, so this holds whatever `check_duplicate_files` says.
    if let Some((file, _)) = found.iter().find(|(file, _)| held.contains(&tarn_table::file_key(&file.to_string()))) {
        return Err(Error::new(ErrorKind::AlreadyExists, format!("{} already has the file {file}", target.key)));
    }

    let mapping =
        &tarn_format::extend_mapping(tarn_format::name_mapping(metadata)?.as_ref(), metadata.current_schema());
    let described = found.into_iter().map(async |(file, partition)| {
        let described =
            tarn_parquet::describe_file(table.storage(), metadata, mapping, file.to_string(), partition).await;
        described.map_err(|error| Error::from(error).context(format_args!("cannot add {file}")))
    });
    let parallelism = arguments.parsed::<i64>("parallelism", "a whole number")?;
    let parallelism =
        parallelism.map_or(CONCURRENT_FOOTERS, |asked| asked.clamp(1, MAX_CONCURRENT_FOOTERS as i64) as usize);
    let added: Vec<_> = futures::stream::iter(Vec::from_iter(described)).buffered(parallelism).try_collect().await?;
    let partitions = added.iter().map(|file| &file.partition).collect::<HashSet<_>>().len();
    let result = [Some(added.len() as i64), Some(partitions as i64)];

    let mapping = serde_json::to_string(mapping).map_err(tarn_error::Error::bug)?;
    let update = TableUpdate::SetProperties { updates: [(NAME_MAPPING.to_owned(), mapping)].into() };
    let rows = count_rows(&added);
    let change = RowChange { read: Some(Filter::ALL), imported: true, ..RowChange::append(added) };
    let actions =
        vec![Action::WriteRows(change), Action::UpdateTable(tarn_table::definition_unchanged(metadata), vec![update])];
    committer.commit(target, "Add files to", rows, actions).await?;
    Ok(result)
}

async fn find_files(lookup: &Lookup<'_>, table: &Table, arguments: &Arguments) -> Result<Vec<(Location, Partition)>> {
    let source = match &tarn_parser::parse_name(&arguments.text("source_table")?)?[..] {
        [format, path] if format.eq_ignore_ascii_case("parquet") => outside_places(lookup).check_outside(path)?,
        _ => return Err(Error::invalid("source_table must be '`parquet`.`location`', with a file or a folder")),
    };
    let columns = partition_columns(table)?;
    let wanted = wanted_partitions(lookup, arguments, &columns)?;
    let mut files = table.storage().list_all(&source).await?;
    if files.is_empty() && table.storage().get_tail(&source, 1).await.is_ok() {
        files.push(source.clone());
    }
    let (mut found, start) = (Vec::new(), source.to_string().len());
    for file in files {
        let path = file.to_string();
        // As in Hive, these are markers, checksums and unfinished work.
        if path[start..].split('/').any(|name| name.starts_with(['.', '_']) && !name.contains('=')) {
            continue;
        }
        outside_places(lookup).check_outside(&path)?;
        let partition = partition_of(lookup, &path, start, &columns)
            .map_err(|error| error.context(format_args!("cannot add {path}")))?;
        if wanted.iter().all(|(position, value)| partition[*position] == *value) {
            found.push((file, partition));
        }
    }
    if found.is_empty() {
        return Err(Error::not_found(format!("{source} has no files to add")));
    }
    Ok(found)
}

pub(crate) fn outside_places(lookup: &Lookup<'_>) -> AllowedLocations {
    AllowedLocations {
        allowed: lookup.runner.settings.allowed_locations.clone(),
        warehouse: lookup.runner.warehouse.clone(),
    }
}

/// Reads a file's partition from folder names such as `region=north`. Each such folder from the offset `start` on must
/// name a partition column of the table.
fn partition_of(lookup: &Lookup<'_>, path: &str, start: usize, columns: &[NestedFieldRef]) -> Result<Partition> {
    let folders = |path: &str| -> Vec<(String, String)> {
        let pairs = path.split('/').rev().skip(1).filter_map(|folder| folder.split_once('='));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        pairs.map(|(name, value)| (decode(name), decode(value))).collect()
    };
    folders(&path[start..]).iter().try_for_each(|(name, _)| position(columns, name).map(drop))?;
    let folders = folders(path);
    let values = columns.iter().map(|column| {
        let folder = folders.iter().find(|(name, _)| name.to_lowercase() == column.name.to_lowercase());
        let missing = || Error::invalid(format!("it lies in no folder {}=value", column.name));
        partition_value(lookup, &folder.ok_or_else(missing)?.1, column)
    });
    values.collect()
}

fn partition_value(lookup: &Lookup<'_>, text: &str, column: &NestedFieldRef) -> Result<Option<Value>> {
    if text == NULL_FOLDER {
        return Ok(None);
    }
    Ok(tarn_parquet::value_at(&tarn_parquet::assign(&texts([text]), column, &lookup.connection.zone().into())?, 0))
}

/// The positions and values that `partition_filter` asks for.
fn wanted_partitions(
    lookup: &Lookup<'_>,
    arguments: &Arguments,
    columns: &[NestedFieldRef],
) -> Result<Vec<(usize, Option<Value>)>> {
    let wanted = arguments.pairs("partition_filter")?.into_iter().map(|(name, value)| {
        let position = position(columns, &name)?;
        Ok((position, partition_value(lookup, value.as_deref().unwrap_or(NULL_FOLDER), &columns[position])?))
    });
    wanted.collect()
}

fn position(columns: &[NestedFieldRef], name: &str) -> Result<usize> {
    let found = columns.iter().position(|column| column.name.to_lowercase() == name.to_lowercase());
    found.ok_or_else(|| Error::invalid(format!("the table is not partitioned by {name}")))
}

fn partition_columns(table: &Table) -> Result<Vec<NestedFieldRef>> {
    let metadata = table.metadata();
    let columns = metadata.default_partition_spec().fields().iter().map(|field| {
        let column =
            metadata.current_schema().field_by_id(field.source_id).filter(|_| field.transform == Transform::Identity);
        let hidden = || {
            Error::invalid(format!("folders do not tell the values of the partition field {}; use INSERT", field.name))
        };
        column.cloned().ok_or_else(hidden)
    });
    columns.collect()
}
