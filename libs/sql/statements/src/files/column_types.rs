//! Chooses the types in which a statement reads the columns of text files.
//!
//! Inferred types alone would change values. The codes `1.1` and `1.10` would become one number before they reached a
//! column of text, and `1.26` would be rounded on its way into a `DECIMAL(18, 1)`. So a statement is first bound with the
//! inferred types. If [what it does with a column](super::column_uses) calls for another type, the statement is bound again
//! with that one.
//!
//! `INSERT ... SELECT * FROM read_csv(...)` needs no inference. The importer gets the table's columns, as for `tarn import`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::catalog::TableProvider;
use tarn_algebra::{Column, Environment, Operation, Relation, Source, sql_type_name};
use tarn_format::NestedFieldRef;
use tarn_import::Format;
use tarn_parquet::Zone;
use tarn_parser::{FileCall, Insert};

use super::column_uses::{Use, all_operations, find_uses};
use super::read::{Opened, ReadSettings};
use crate::{Error, Result};

/// What one statement has decided about the columns of its files.
#[derive(Default)]
pub(crate) struct ColumnTypes {
    /// The table's columns, for a statement that inserts whole files.
    table: Option<InsertTarget>,
    /// The columns that an `INSERT` fills by position from a `*`.
    expected_names: Vec<String>,
    /// The types that replace inferred ones, by call and column.
    chosen: HashMap<FileCall, BTreeMap<String, DataType>>,
    /// The tables with inferred types that have been made since the statement was last bound.
    tables: Vec<FileTable>,
}

struct InsertTarget {
    columns: Schema,
    is_by_name: bool,
}

struct FileTable {
    call: FileCall,
    opened: Arc<Opened>,
    provider: Arc<dyn TableProvider>,
    /// The columns that have a `type` option, as the statement spells them.
    typed: Vec<String>,
}

/// A column of a call's files. Each scan of the call has a [`Column`] of its own for it.
#[derive(PartialEq, Eq, Hash)]
struct FileColumn {
    call: FileCall,
    name: String,
    inferred: DataType,
    /// Whether the inferred type turns a value such as `1.1` into `1.10`.
    changes_digits: bool,
}

impl ColumnTypes {
    /// `columns` are those that the statement may fill, in order.
    pub(crate) fn for_insert(insert: &Insert, columns: &[NestedFieldRef], zone: &Zone) -> Result<Self> {
        let mut types = Self::default();
        if insert.source.whole_files().is_some() {
            let fields = zone.label_schema(&tarn_parquet::arrow_schema(columns)?).fields;
            let fields = Vec::from_iter(fields.iter().map(|field| field.as_ref().clone().with_nullable(true)));
            types.table = Some(InsertTarget { columns: Schema::new(fields), is_by_name: insert.is_by_name });
        }
        if !insert.is_by_name && insert.source.has_open_columns() {
            types.expected_names = columns.iter().map(|column| column.name.clone()).collect();
        }
        Ok(types)
    }

    /// Adds what has been decided about the files of `call` to the statement's own options.
    pub(crate) fn apply(&self, call: &FileCall, settings: &mut ReadSettings) {
        if settings.options.format == Some(Format::Parquet) {
            return;
        }
        settings.options.expected_names = self.expected_names.clone();
        settings.options.preferred_types = self.chosen.get(call).cloned().unwrap_or_default();
        if let Some(InsertTarget { columns, is_by_name }) = &self.table {
            // The `INSERT` itself decides what becomes of a column that the table lacks.
            (settings.options.adds_columns, settings.options.matches_by_position) = (true, !is_by_name);
            settings.table = Some(columns.clone());
        }
    }

    /// Records the table that stands for `call`, so that [`Self::reconsider`] finds its scans.
    pub(crate) fn add_table(
        &mut self,
        call: &FileCall,
        settings: &ReadSettings,
        opened: Arc<Opened>,
        provider: Arc<dyn TableProvider>,
    ) {
        if settings.options.format != Some(Format::Parquet) && settings.table.is_none() {
            let typed = settings.options.types.iter().map(|(name, _)| name.clone()).collect();
            self.tables.push(FileTable { call: call.clone(), opened, provider, typed });
        }
    }

    /// Looks at a bound statement, and returns whether it must be bound again with other types. A column's type changes at
    /// most once, so that cannot go on for ever.
    ///
    /// `stored_as` has the table's type for those of the result's columns that are stored, by their positions.
    pub(crate) async fn reconsider(
        &mut self,
        rows: &Relation,
        stored_as: &HashMap<usize, DataType>,
        environment: &Environment,
    ) -> Result<bool> {
        if self.tables.is_empty() {
            return Ok(false);
        }
        let open = self.open_columns(rows);
        let (rows, stored_as) = (rows.clone(), stored_as.clone());
        let columns = Vec::from_iter(open.iter().map(|(column, _)| column.clone()));
        let mut found =
            environment.run_blocking(move |environment| find_uses(&rows, &stored_as, columns, environment)).await?;
        let mut by_file_column = HashMap::<_, Vec<_>>::new();
        for (column, file_column) in open {
            by_file_column.entry(file_column).or_default().extend(found.remove(&column).unwrap_or_default());
        }
        let mut has_changed = false;
        for (column, uses) in by_file_column {
            if let Some(kind) = column.choose(&uses)? {
                self.chosen.entry(column.call).or_default().insert(column.name, kind);
                has_changed = true;
            }
        }
        if has_changed {
            self.tables.clear();
        }
        Ok(has_changed)
    }

    /// The plan's columns that come from files and still have their inferred types.
    fn open_columns(&self, rows: &Relation) -> Vec<(Column, FileColumn)> {
        let mut open = Vec::new();
        for operation in all_operations(&rows.plan) {
            let Operation::Scan(scan) = operation else { continue };
            let Source::Table(provider) = &scan.source else { continue };
            let Some(table) = self.tables.iter().find(|table| Arc::ptr_eq(&table.provider, provider)) else { continue };
            let schema = provider.schema();
            let names = schema.fields().iter().map(|field| field.name().as_str());
            let typed =
                Vec::from_iter(table.typed.iter().filter_map(|name| tarn_import::find_column(name, names.clone())));
            for (position, (name, column)) in names.zip(&scan.columns).enumerate() {
                let is_chosen = self.chosen.get(&table.call).is_some_and(|chosen| chosen.contains_key(name));
                if !is_chosen && !typed.contains(&position) {
                    let (call, inferred) = (table.call.clone(), column.data_type().clone());
                    let changes_digits = table.opened.import.changes_digits(name);
                    open.push((column.clone(), FileColumn { call, name: name.to_owned(), inferred, changes_digits }));
                }
            }
        }
        open
    }
}

impl FileColumn {
    /// The type to read the column in, or `None` to keep the inferred one. Fails if no type is right for all uses.
    fn choose(&self, uses: &[Use]) -> Result<Option<DataType>> {
        let is_stored_as =
            |is_text| uses.iter().any(|used| matches!(used, Use::Stored(kind) if kind.is_string() == is_text));
        if let [first @ Use::Stored(kind), ..] = uses
            && uses.iter().all(|other| other == first)
        {
            return Ok(Some(kind.clone()).filter(|kind| *kind != self.inferred));
        }
        let is_paired = uses.contains(&Use::PairedWithText);
        let is_converted = uses.contains(&Use::CastToText) || is_stored_as(true);
        let needs_its_type = uses.contains(&Use::Computed) || is_stored_as(false);
        // With the inferred type, `1.1` in a table would match `1.10` in the files, even if the files' digits are kept.
        let needs_text = (is_converted && self.changes_digits) || (is_paired && !self.inferred.is_integer());
        match (needs_text, needs_its_type) {
            (true, true) => Err(self.unclear()),
            (true, false) if self.inferred.is_nested() => Err(self.unclear()),
            (true, false) => Ok(Some(DataType::Utf8)),
            (false, false) if is_paired => Ok(Some(DataType::Utf8)),
            (false, _) => Ok(None),
        }
    }

    fn unclear(&self) -> Error {
        let (name, function) = (&self.name, self.call.function.name());
        Error::invalid(match self.inferred.is_nested() {
            true => format!(
                "a number inside the column {name} of {function} is used as text, and would not keep its spelling; first \
                 load the files into a table that has the type you want there, with INSERT INTO ... SELECT *"
            ),
            false => format!(
                "the column {name} of {function} is used as text, and is also compared, sorted or computed as a number, \
                 which would not keep its spelling; choose with type => '{name}=STRING' or type => '{name}={}'",
                sql_type_name(&self.inferred)
            ),
        })
    }
}
