//! Reads text files in the types of the table that an `INSERT` or a `MERGE INTO` loads them into.
//!
//! With inferred types, the codes `1.1` and `1.10` would become one number before they reached a column of text, and
//! `1.26` would be rounded on its way into a `DECIMAL(18, 1)`. Read in the table's types, as `tarn import` reads them,
//! the codes stay as they are and `1.26` is an error.

use arrow::datatypes::{DataType, Schema};
use tarn_format::NestedFieldRef;
use tarn_parquet::Zone;
use tarn_parser::{FileCall, FileFunction, FileSource, Insert, MergedColumn, RowStatement, SelectedColumn};

use super::read::ReadSettings;
use crate::Result;

/// The files that a statement loads, and the types that their columns are wanted in.
pub(crate) struct FileLoad {
    call: FileCall,
    wanted: Wanted,
}

enum Wanted {
    /// `SELECT *`, whose columns go into these.
    Table { columns: Schema, is_by_name: bool },
    /// The type for each of the files' columns that the statement names.
    Types(Vec<(String, DataType)>),
}

impl FileLoad {
    /// `None` unless the statement selects straight from text files. `columns` are those that it may fill, in order.
    pub(crate) fn for_insert(insert: &Insert, columns: &[NestedFieldRef], zone: &Zone) -> Result<Option<Self>> {
        let Some(FileSource { call, selected }) = FileSource::from_query(&insert.source).filter(is_text) else {
            return Ok(None);
        };
        let fields = zone.label_schema(&tarn_parquet::arrow_schema(columns)?).fields;
        let columns =
            Schema::new(Vec::from_iter(fields.iter().map(|field| field.as_ref().clone().with_nullable(true))));
        let type_for = |SelectedColumn { position, column, name }: SelectedColumn| {
            let field = match insert.is_by_name {
                true => fields.iter().find(|field| field.name().to_lowercase() == name.to_lowercase()),
                false => fields.get(position),
            };
            Some((column, field?.data_type().clone()))
        };
        let wanted = match selected {
            None => Wanted::Table { columns, is_by_name: insert.is_by_name },
            Some(selected) => Wanted::Types(selected.into_iter().filter_map(type_for).collect()),
        };
        Ok(Some(Self { call, wanted }))
    }

    /// `None` unless the statement is a `MERGE INTO` whose source is text files. `columns` are those of its table.
    ///
    /// A column that is only compared gets its counterpart's type only if that is text. A number that does not fit the
    /// table's type must match no row, and not be an error.
    pub(crate) fn for_merge(statement: &RowStatement, columns: &[NestedFieldRef], zone: &Zone) -> Result<Option<Self>> {
        let Some(files) = FileSource::from_merge(statement).filter(is_text) else { return Ok(None) };
        let fields = zone.label_schema(&tarn_parquet::arrow_schema(columns)?).fields;
        let type_for = |MergedColumn { source, target, is_stored }: MergedColumn| {
            let kind = fields.iter().find(|field| field.name().to_lowercase() == target.to_lowercase())?.data_type();
            let column = files.column_named(&source).filter(|_| is_stored || kind.is_string())?;
            Some((column.to_owned(), kind.clone()))
        };
        let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str()));
        let types = statement.merged_columns(&names).into_iter().filter_map(type_for).collect();
        Ok(Some(Self { call: files.call, wanted: Wanted::Types(types) }))
    }

    /// Makes `settings` give the wanted types, if it is that of this load's files.
    pub(crate) fn guide(&self, call: &FileCall, settings: &mut ReadSettings) {
        match &self.wanted {
            _ if *call != self.call => {}
            Wanted::Table { columns, is_by_name } => {
                // The `INSERT` itself decides what becomes of a column that the table lacks.
                (settings.options.adds_columns, settings.options.matches_by_position) = (true, !is_by_name);
                settings.table = Some(columns.clone());
            }
            Wanted::Types(types) => settings.options.preferred_types = types.clone(),
        }
    }
}

/// Parquet files have types of their own.
fn is_text(source: &FileSource) -> bool {
    source.call.function != FileFunction::Parquet
}
