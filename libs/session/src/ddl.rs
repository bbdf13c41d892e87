//! Statements that create, change and drop namespaces and tables.

use std::sync::Arc;

use arrow::datatypes::Schema;
use tarn_format::{CommitSettings, NestedFieldRef, RowOperation, TableMetadataBuilder, TableRequirement, TableUpdate};
use tarn_history::{Key, Ref};
use tarn_rpc::{Action, Change};
use tarn_sql::{AddColumn, ColumnPosition, CreateTable, Insert, Revision, RowStatement, Write};
use tarn_table::{NewColumn, PartitionTerm, Position, RowChange, Table, TableDefinition};
use tonic::Code;

use crate::error::forgive;
use crate::insert::{columns_of, count_rows};
use crate::scope::Scope;
use crate::{Error, Result, Rows};

impl Scope<'_> {
    /// The namespace or table that a statement changes.
    pub(crate) fn written_name(&self, write: &Write) -> Result<(Key, Revision)> {
        match write {
            Write::CreateNamespace { name, .. } | Write::DropNamespace { name, .. } => self.namespace_name(name),
            Write::CreateTable(CreateTable { name, .. }) | Write::DropTable { name, .. } => self.table_name(name),
            Write::AddColumns { table, .. }
            | Write::Insert(Insert { table, .. })
            | Write::Rows(RowStatement { table, .. }) => self.table_name(table),
        }
    }

    /// Runs the statement once, and returns how many rows it affected.
    pub(crate) async fn write(&mut self, write: &Write) -> Result<i64> {
        let (key, revision) = self.written_name(write)?;
        // First, so that `IF EXISTS` does not forgive a ref that is missing.
        let target = self.target(key, revision).await?;
        let rows = match write {
            Write::CreateNamespace { if_not_exists, properties, .. } => {
                let created =
                    self.commit_to(&target, "Create namespace", 0, vec![Action::CreateNamespace(properties.clone())]);
                forgive(created.await, Code::AlreadyExists, *if_not_exists)?
            }
            Write::DropNamespace { if_exists, .. } => forgive(
                self.commit_to(&target, "Drop namespace", 0, vec![Action::DropNamespace]).await,
                Code::NotFound,
                *if_exists,
            )?,
            Write::CreateTable(create) => {
                forgive(self.create_table(&target, create).await, Code::AlreadyExists, create.if_not_exists)?
            }
            Write::DropTable { if_exists, .. } => forgive(
                self.commit_to(&target, "Drop table", 0, vec![Action::DropTable]).await,
                Code::NotFound,
                *if_exists,
            )?,
            Write::AddColumns { columns, .. } => Some(self.add_columns(&target, columns).await?),
            Write::Insert(insert) => Some(self.insert(&target, insert).await?),
            Write::Rows(statement) => {
                let (_, table) = self.table_to_change(&target).await?;
                let (change, rows) = self.change_rows(&target, &table, statement).await?;
                let verb = match statement.operation {
                    RowOperation::Delete => "Delete from",
                    RowOperation::Update => "Update",
                    RowOperation::Merge => "Merge rows into",
                };
                Some(self.commit_to(&target, verb, rows, vec![Action::WriteRows(change)]).await?)
            }
        };
        Ok(rows.unwrap_or(0))
    }

    pub(crate) async fn table_to_change(&mut self, target: &Target) -> Result<(Key, Table)> {
        let (key, table) = self.table(&target.key, &target.revision).await?;
        self.commit_settings = CommitSettings::new(table.metadata().properties()).map_err(tarn_table::Error::from)?;
        Ok((key, table))
    }

    pub(crate) async fn target(&mut self, key: Key, revision: Revision) -> Result<Target> {
        if key.is_system() {
            return Err(Error::invalid(format!("cannot change {key}: the namespace system is reserved and read-only")));
        }
        Ok(Target { branch: self.writable(&revision).await?, key, revision })
    }

    /// Commits actions on one name that affect `rows` rows, and returns that number.
    pub(crate) async fn commit_to(
        &self,
        target: &Target,
        verb: &str,
        rows: i64,
        mut actions: Vec<Action>,
    ) -> Result<i64> {
        actions.retain(|action| !matches!(action, Action::WriteRows(change) if change.is_empty()));
        let changes: Vec<_> = actions.into_iter().map(|action| Change { key: target.key.clone(), action }).collect();
        if !changes.is_empty() {
            let message = match rows {
                0 => format!("{verb} {}", target.key),
                1 => format!("{verb} {} (1 row)", target.key),
                _ => format!("{verb} {} ({rows} rows)", target.key),
            };
            self.lake().commit(&target.branch, message, changes).await?;
        }
        Ok(rows)
    }

    /// The table and its first rows land in one commit.
    async fn create_table(&mut self, target: &Target, create: &CreateTable) -> Result<i64> {
        self.check_vacant(target).await?;
        let plan = match &create.query {
            Some(query) => Some(self.plan(query).await?),
            None => None,
        };
        let term =
            |(column, transform): &(Vec<String>, _)| PartitionTerm { column: column.clone(), transform: *transform };
        let definition = TableDefinition {
            columns: match &plan {
                Some(plan) => columns_for(plan.schema())?,
                None => create.columns.iter().cloned().map(Arc::new).collect(),
            },
            partitioning: create.partitioning.iter().map(term).collect(),
            properties: create.properties.clone().into_iter().collect(),
        };
        let table = self.define(target, definition).await?;
        let added = match plan {
            Some(plan) => self.write_files(&table, columns_of(&table), Vec::new(), Rows::of(plan).await?).await?,
            None => Vec::new(),
        };
        let (rows, create) = (count_rows(&added), Action::CreateTable(table.metadata().clone()));
        self.commit_to(target, "Create table", rows, vec![create, Action::WriteRows(RowChange::append(added))]).await
    }

    /// The coordinator decides. This only saves writing files for a table that cannot be made.
    pub(crate) async fn check_vacant(&mut self, target: &Target) -> Result<()> {
        match self.entry(&target.key, &target.revision).await? {
            Some(taken) => Err(Error::new(
                Code::AlreadyExists,
                format!("the {} {} already exists", taken.content.noun(), taken.key),
            )),
            None => Ok(()),
        }
    }

    /// A table that is not committed yet.
    pub(crate) async fn define(
        &mut self,
        Target { key, revision, .. }: &Target,
        definition: TableDefinition,
    ) -> Result<Table> {
        let parent = key.parent().ok_or_else(|| Error::invalid(format!("the table {key} must lie in a namespace")))?;
        let key = self.namespace(&parent, revision).await?.child(key.name())?;
        let metadata = definition.build(&self.runner.warehouse, key.parts());
        Ok(self
            .runner
            .io
            .unsaved(metadata.map_err(|error| Error::from(error).context(format_args!("cannot create {key}")))?))
    }

    async fn add_columns(&mut self, target: &Target, columns: &[AddColumn]) -> Result<i64> {
        let (key, table) = self.table(&target.key, &target.revision).await?;
        let new = |AddColumn { parent, field, position }| {
            let position = match position {
                None => Position::Last,
                Some(ColumnPosition::First) => Position::First,
                Some(ColumnPosition::After(sibling)) => Position::After(sibling),
            };
            NewColumn { parent, field, position }
        };
        let columns: Vec<_> = columns.iter().cloned().map(new).collect();
        let metadata = table.metadata();
        let count = columns.iter().map(|column| tarn_table::count_fields(&column.field)).sum();
        let first_id = self.lake().reserve_field_ids(metadata.uuid(), metadata.last_column_id(), count).await?;
        let schema = tarn_table::add_columns(metadata.current_schema(), &columns, first_id)
            .map_err(|error| Error::from(error).context(format_args!("cannot change {key}")))?;
        let unchanged = TableRequirement::CurrentSchemaIdMatch { current_schema_id: metadata.current_schema_id() };
        let updates = vec![
            TableUpdate::AddSchema { schema },
            TableUpdate::SetCurrentSchema { schema_id: TableMetadataBuilder::LAST_ADDED },
        ];
        self.commit_to(target, "Add columns to", 0, vec![Action::UpdateTable(vec![unchanged], updates)]).await
    }
}

/// The name that a statement writes to, on a branch that takes commits.
pub(crate) struct Target {
    pub(crate) key: Key,
    pub(crate) revision: Revision,
    branch: Ref,
}

/// The columns of a table that can hold rows of `schema`.
pub(crate) fn columns_for(schema: &Schema) -> Result<Vec<NestedFieldRef>> {
    schema.fields().iter().map(|field| Ok(Arc::new(tarn_data::iceberg_field(field)?))).collect()
}
