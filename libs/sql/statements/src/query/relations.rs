//! Resolves the tables that a query names, and plans it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::{MemTable, TableProvider};
use tarn_error::ErrorKind;
use tarn_history::{Content, Entry, Key, Ref};
use tarn_operators::{MetadataTable, TableScan};
use tarn_parser::{Query, TableMention};
use tarn_planner::{Plan, Relation};
use tarn_table::{AsOf, Table, TableVersion};

use crate::scope::{Scope, instant};
use crate::{Error, Result, results};

/// The tables of the namespace `system`.
pub(crate) const SYSTEM_TABLES: [&str; 5] = ["commits", "jobs", "queries", "refs", "table_health"];

impl Scope<'_> {
    pub(crate) async fn plan(&mut self, query: &Query) -> Result<Plan> {
        let relations = self.relations(query).await?;
        Ok(self.planner().plan(query, &relations)?)
    }

    pub(crate) async fn relations(&mut self, query: &Query) -> Result<Vec<Relation>> {
        let mut relations = Vec::<Relation>::new();
        for (position, mention) in query.tables().iter().enumerate() {
            relations.push(match query.tables()[..position].iter().position(|earlier| earlier == mention) {
                Some(earlier) => relations[earlier].clone(),
                None => self.relation(mention).await?,
            });
        }
        Ok(relations)
    }

    async fn relation(&mut self, TableMention { name, as_of }: &TableMention) -> Result<Relation> {
        if let (Some(tarn_parser::AsOf::Spooled), Some(rows)) = (as_of, &self.spooled) {
            return Ok(self.in_namespace(&["session".to_owned()], rows.clone()));
        }
        if let Some(tarn_parser::AsOf::Changes(points)) = as_of {
            let (key, revision) = self.table_name(name)?;
            let rows = self.table_changes(&key, &revision, points).await?;
            return Ok(self.in_namespace(&key.parts()[..key.parts().len() - 1], rows));
        }
        if as_of.is_none()
            && let Some(rows) = self.temporary_rows(name).await?
        {
            return Ok(self.in_namespace(&["session".to_owned()], rows));
        }
        // In `t@dev`.snapshots the ref is not on the last part, so the name is no table's.
        let (key, revision) = match self.table_name(name) {
            Ok(resolved) => resolved,
            Err(error) => return self.metadata_table(name, as_of.as_ref()).await?.ok_or(error),
        };
        if key.is_system()
            && key.parts().len() == 2
            && SYSTEM_TABLES.iter().any(|name| key.name().eq_ignore_ascii_case(name))
        {
            let rows = match key.name().to_lowercase().as_str() {
                "table_health" if as_of.is_none() => self.table_health(&revision).await?,
                _ if as_of.is_some() || revision != tarn_parser::Revision::default() => {
                    return Err(Error::invalid(format!(
                        "{key} describes the whole lake as it is now, so it has no versions"
                    )));
                }
                "refs" => self.fixed(results::system_refs(&self.all_refs().await?)?)?,
                "queries" => self.runner.queries.table(&self.runner.caller, self.connection.zone())?,
                "jobs" => self.fixed(self.system_jobs().await?)?,
                _ => self.system_commits(self.all_refs().await?).await?,
            };
            return Ok(self.in_namespace(&["system".to_owned()], rows));
        }
        if as_of.is_none()
            && let Some(rows) = self.information_schema(&key, &revision).await?
        {
            return Ok(self.in_namespace(&key.parts()[..1], self.fixed(rows)?));
        }
        // In t.snapshots, `t` need not be a namespace.
        let may_be_metadata = name.len() > 1 && MetadataTable::named(key.name()).is_some();
        let entry =
            if may_be_metadata { self.probe(&key, &revision).await? } else { self.entry(&key, &revision).await? };
        let (key, table) = match entry {
            Some(Entry { key, content: Content::Table(table) }) => {
                (key, self.runner.io.load(&table.metadata_location).await?)
            }
            Some(Entry { key, content: Content::View(_) }) if as_of.is_some() => {
                return Err(Error::invalid(format!(
                    "{key} is a view, which has no snapshots; write `{}#time`",
                    key.name()
                )));
            }
            Some(Entry { key, content: Content::View(view) }) => {
                let rows = self.view_rows(&key, &view, &revision).await?;
                return Ok(self.in_namespace(&key.parts()[..key.parts().len() - 1], rows));
            }
            _ => {
                return self
                    .metadata_table(name, as_of.as_ref())
                    .await?
                    .ok_or_else(|| self.missing("table", &key, &revision));
            }
        };
        if let (Some(tarn_parser::AsOf::Changing), Some(scan)) = (as_of, &self.changing) {
            return Ok(self.in_namespace(&key.parts()[..key.parts().len() - 1], scan.clone()));
        }
        self.tables_read.push(table.metadata().uuid());
        let version = match as_of {
            Some(as_of) => self.travel(&key, &table, as_of).await?,
            None => table.current(),
        };
        let scan = TableScan::new(format!("{key}@{}", self.label(&revision)), version, self.connection.zone())?;
        Ok(self.in_namespace(&key.parts()[..key.parts().len() - 1], Arc::new(scan)))
    }

    /// Refs that the statement has read appear as it read them.
    async fn all_refs(&self) -> Result<Vec<Ref>> {
        let mut refs = self.lake().list_refs().await?;
        for found in &mut refs {
            found.hash = self.commits.get(&found.name).copied().unwrap_or(found.hash);
        }
        Ok(refs)
    }

    async fn metadata_table(&mut self, name: &[String], as_of: Option<&tarn_parser::AsOf>) -> Result<Option<Relation>> {
        let Some((last, table_name @ [_, ..])) = name.split_last() else { return Ok(None) };
        let Some(kind) = MetadataTable::named(last) else { return Ok(None) };
        let (key, revision) = self.table_name(table_name)?;
        let (key, table) = self.table(&key, &revision).await?;
        if as_of.is_some() && !kind.is_of_snapshot() {
            return Err(Error::invalid(format!(
                "{key}.{last} covers all of the table's snapshots, so AS OF does not apply"
            )));
        }
        let version = match as_of {
            Some(as_of) => self.travel(&key, &table, as_of).await?,
            None => table.current(),
        };
        Ok(Some(self.in_namespace(key.parts(), self.fixed(kind.rows(&version).await?)?)))
    }

    async fn travel(&self, key: &Key, table: &Table, clause: &tarn_parser::AsOf) -> Result<TableVersion> {
        let as_of = match clause {
            tarn_parser::AsOf::Spooled | tarn_parser::AsOf::Changing | tarn_parser::AsOf::Changes(_) => {
                return Err(Error::invalid("a table takes VERSION AS OF or TIMESTAMP AS OF, not AT"));
            }
            // The statement is only being described.
            tarn_parser::AsOf::Parameter => return Ok(table.current()),
            tarn_parser::AsOf::Version(text) => text.parse().map_or_else(|_| AsOf::Ref(text.clone()), AsOf::Snapshot),
            tarn_parser::AsOf::Timestamp(time) => {
                AsOf::Time(instant(&self.planner().evaluate(time)?, &self.connection.zone())?.div_euclid(1000))
            }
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

    fn in_namespace(&self, namespace: &[String], provider: Arc<dyn TableProvider>) -> Relation {
        Relation { catalog: self.runner.settings.catalog.clone(), namespace: namespace.join("."), provider }
    }

    fn fixed(&self, rows: RecordBatch) -> Result<Arc<dyn TableProvider>> {
        let rows = self.connection.zone().label_batch(rows)?;
        Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
    }
}
