//! Flight SQL's metadata commands. A schema there is a namespace, with dots between its levels.

mod keys;
mod server_info;
mod tables;
mod types;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::sql::Command;
use arrow_flight::sql::metadata::SqlInfoDataBuilder;
use tarn_statements::{Connection, Runner};

use crate::flight::{Result, unexpected};

/// Refuses any other kind of command.
pub(crate) fn schema(command: Command) -> Result<SchemaRef> {
    Ok(match command {
        Command::CommandGetCatalogs(command) => command.into_builder().schema(),
        Command::CommandGetDbSchemas(command) => command.into_builder().schema(),
        Command::CommandGetTables(command) => command.into_builder().schema(),
        Command::CommandGetTableTypes(command) => command.into_builder().schema(),
        Command::CommandGetSqlInfo(_) => SqlInfoDataBuilder::schema().clone().into(),
        Command::CommandGetXdbcTypeInfo(_) => types::all()?.schema(),
        Command::CommandGetPrimaryKeys(_) => keys::primary_schema(),
        Command::CommandGetExportedKeys(_)
        | Command::CommandGetImportedKeys(_)
        | Command::CommandGetCrossReference(_) => keys::foreign_schema(),
        other => return Err(unexpected(&other)),
    })
}

pub(crate) async fn rows(command: Command, runner: &Runner, connection: &Connection) -> Result<RecordBatch> {
    Ok(match command {
        Command::CommandGetCatalogs(command) => {
            let mut catalogs = command.into_builder();
            catalogs.append(runner.catalog());
            catalogs.build()?
        }
        Command::CommandGetDbSchemas(command) => tables::namespaces(command, runner, connection).await?,
        Command::CommandGetTables(command) => tables::tables(command, runner, connection).await?,
        Command::CommandGetTableTypes(command) => {
            let mut kinds = command.into_builder();
            tables::KINDS.iter().for_each(|kind| kinds.append(kind));
            kinds.build()?
        }
        Command::CommandGetSqlInfo(command) => server_info::all(runner)?.record_batch(command.info)?,
        Command::CommandGetXdbcTypeInfo(command) => types::all()?.record_batch(command.data_type)?,
        Command::CommandGetPrimaryKeys(command) => keys::primary(command, runner, connection).await?,
        // Iceberg has no foreign keys.
        Command::CommandGetExportedKeys(_)
        | Command::CommandGetImportedKeys(_)
        | Command::CommandGetCrossReference(_) => RecordBatch::new_empty(keys::foreign_schema()),
        other => return Err(unexpected(&other)),
    })
}

/// Whether a name is the one that is asked for, if any is. As in SQL, letter case does not matter.
fn is_named(name: &str, wanted: Option<&str>) -> bool {
    wanted.is_none_or(|wanted| wanted.to_lowercase() == name.to_lowercase())
}
