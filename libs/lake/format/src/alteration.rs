//! The changes that `ALTER TABLE` can make to a table's definition. Columns are identified by name, and no change
//! rewrites data.

use std::collections::HashMap;

use crate::{Literal, NestedField, NullOrder, SortDirection, Transform, Type};

/// The names that lead to a column or a field in one. `element`, `key` and `value` enter lists and maps.
pub type Path = Vec<String>;

/// A transform of a column, for partitioning or sorting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    /// The source column.
    pub column: Path,
    /// The transform that is applied to the column.
    pub transform: Transform,
}

/// A place among the fields of a struct.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    /// Before all others.
    First,
    /// Right after the field with this name.
    After(String),
    /// After all others.
    Last,
}

/// One change to a table's definition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alteration {
    /// Adds a field, whose ids are replaced, to the struct at the path.
    AddColumn(Path, NestedField, Position),
    /// Changes the column at the path.
    Column(Path, ColumnChange),
    /// Takes columns out of those that identify a row.
    DropIdentifiers(Vec<Path>),
    /// Makes exactly these columns identify a row.
    SetIdentifiers(Vec<Path>),
    /// Makes exactly these columns identify a row, makes them `NOT NULL`, and has every commit keep them unique.
    AddPrimaryKey(Vec<Path>),
    /// Takes the primary key away, with its identifier fields.
    DropPrimaryKey,
    /// Drops a partition field, adds one with an optional name, or both.
    Partitioning { drop: Option<Term>, add: Option<(Term, Option<String>)> },
    /// Sets the order in which rows are written.
    Order(Vec<SortTerm>),
    /// Sets properties, among them `format-version`.
    SetProperties(HashMap<String, String>),
    /// Removes properties.
    UnsetProperties(Vec<String>),
}

/// One change to one column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnChange {
    /// Removes the column.
    Drop,
    /// Gives the column another name.
    Rename(String),
    /// Widens the column.
    Type(Type),
    /// Describes the column.
    Comment(Option<String>),
    /// Moves the column.
    Move(Position),
    /// Says whether the column is `NOT NULL`.
    Required(bool),
    /// Sets what an insert gives the column by default.
    Default(Option<Literal>),
}

/// One key of a sort order, with its column by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SortTerm {
    /// What is sorted by.
    pub term: Term,
    /// Whether the least value comes first or last.
    pub direction: SortDirection,
    /// Whether NULL comes first or last.
    pub null_order: NullOrder,
}
