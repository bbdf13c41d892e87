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
use super::read::ReadSettings;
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
    pub(crate) fn add_table(&mut self, call: &FileCall, settings: &ReadSettings, provider: Arc<dyn TableProvider>) {
        if settings.options.format != Some(Format::Parquet) && settings.table.is_none() {
            let typed = settings.options.types.iter().map(|(name, _)| name.clone()).collect();
            self.tables.push(FileTable { call: call.clone(), provider, typed });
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
        let (open, is_write) = (self.open_columns(rows), !stored_as.is_empty());
        let (rows, stored_as) = (rows.clone(), stored_as.clone());
        let columns = Vec::from_iter(open.iter().map(|(column, _)| column.clone()));
        let mut found =
            environment.run_blocking(move |environment| find_uses(&rows, &stored_as, columns, environment)).await?;
        let mut by_file_column = HashMap::<_, Vec<_>>::new();
        for (column, file_column) in open {
            by_file_column.entry(file_column).or_default().extend(found.remove(&column).unwrap_or_default());
        }
        let mut has_changed = false;
        for (FileColumn { call, name, inferred }, uses) in by_file_column {
            match choose(&inferred, &uses, is_write) {
                Choice::Inferred => {}
                Choice::Other(kind) => {
                    self.chosen.entry(call).or_default().insert(name, kind);
                    has_changed = true;
                }
                Choice::Unclear => {
                    return Err(Error::invalid(format!(
                        "the column {name} of {} is used both as text and as a number, and a number does not keep its \
                         spelling; choose with type => '{name}=STRING' or type => '{name}={}'",
                        call.function.name(),
                        sql_type_name(&inferred)
                    )));
                }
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
                    open.push((column.clone(), FileColumn { call, name: name.to_owned(), inferred }));
                }
            }
        }
        open
    }
}

#[derive(Debug, PartialEq)]
enum Choice {
    Inferred,
    Other(DataType),
    /// Both text and the inferred type would give a wrong result for one of the uses.
    Unclear,
}

fn choose(inferred: &DataType, uses: &[Use], is_write: bool) -> Choice {
    let is_paired = uses.contains(&Use::PairedWithText);
    let becomes_text = |used: &Use| match used {
        // The text of an array or a struct is not its JSON.
        Use::CastToText => !inferred.is_nested(),
        Use::Stored(kind) => kind.is_string(),
        Use::PairedWithText | Use::Shown | Use::Computed => false,
    };
    if !is_paired && !uses.iter().any(becomes_text) {
        return match uses {
            [first @ Use::Stored(kind), ..] if kind != inferred && uses.iter().all(|other| other == first) => {
                Choice::Other(kind.clone())
            }
            _ => Choice::Inferred,
        };
    }
    let needs_its_type =
        uses.iter().any(|used| *used == Use::Computed || matches!(used, Use::Stored(kind) if !kind.is_string()));
    // Whole numbers, dates and booleans can be written in another way than in the file, but stay apart from each other.
    let has_fraction = inferred.is_numeric() && !inferred.is_integer();
    match needs_its_type {
        _ if inferred.is_string() => Choice::Inferred,
        true if is_paired || (is_write && has_fraction) => Choice::Unclear,
        false if is_paired || !uses.contains(&Use::Shown) => Choice::Other(DataType::Utf8),
        _ => Choice::Inferred,
    }
}
