//! The terms in which a table is partitioned and sorted.

use tarn_format::{Alteration, NullOrder, SortDirection, SortTerm, Transform as Stored};

use crate::Name;

/// What is made of a column's value, as the Iceberg spec defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transform {
    /// The value itself.
    Identity,
    /// The year of a date or timestamp, in UTC.
    Year,
    /// The month of a date or timestamp.
    Month,
    /// The day of a date or timestamp.
    Day,
    /// The hour of a timestamp.
    Hour,
    /// A hash, modulo this number.
    Bucket(u32),
    /// A prefix of this length, or a number rounded down to a multiple of this.
    Truncate(u32),
    /// Always NULL.
    Void,
    /// A transform that another engine has set, and Tarn does not know.
    Unknown,
}

/// A transform of a column, to partition or sort by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Term {
    /// The column, or a field of a struct.
    pub column: Name,
    /// What is made of the column's value.
    pub transform: Transform,
}

/// One key of a sort order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SortKey {
    /// What is compared.
    pub term: Term,
    /// Whether the greatest comes first.
    pub descending: bool,
    /// Whether NULL comes before all values.
    pub nulls_first: bool,
}

impl Transform {
    /// This transform of a column, as in `Transform::Day.of("sold_at")`.
    pub fn of(self, column: impl Into<Name>) -> Term {
        Term { column: column.into(), transform: self }
    }
}

/// A column's name stands for its own value.
impl From<&str> for Term {
    fn from(column: &str) -> Self {
        Transform::Identity.of(column)
    }
}

impl Term {
    pub(crate) fn stored(&self) -> tarn_format::Term {
        let transform = match self.transform {
            Transform::Identity => Stored::Identity,
            Transform::Year => Stored::Year,
            Transform::Month => Stored::Month,
            Transform::Day => Stored::Day,
            Transform::Hour => Stored::Hour,
            Transform::Bucket(count) => Stored::Bucket(count),
            Transform::Truncate(width) => Stored::Truncate(width),
            Transform::Void => Stored::Void,
            Transform::Unknown => Stored::Unknown,
        };
        tarn_format::Term { column: self.column.0.clone(), transform }
    }

    pub(crate) fn stored_as(column: Name, stored: Stored) -> Self {
        let transform = match stored {
            Stored::Identity => Transform::Identity,
            Stored::Year => Transform::Year,
            Stored::Month => Transform::Month,
            Stored::Day => Transform::Day,
            Stored::Hour => Transform::Hour,
            Stored::Bucket(count) => Transform::Bucket(count),
            Stored::Truncate(width) => Transform::Truncate(width),
            Stored::Void => Transform::Void,
            Stored::Unknown => Transform::Unknown,
        };
        Self { column, transform }
    }

    /// Refuses what no row could be written with.
    pub(crate) fn known(&self) -> crate::error::Fallible<tarn_format::Term> {
        match self.transform {
            Transform::Unknown => {
                Err(crate::error::Failure::invalid(format!("the transform of {} is unknown", self.column)))
            }
            _ => Ok(self.stored()),
        }
    }
}

impl SortKey {
    /// From least to greatest, with NULL first.
    pub fn ascending(term: impl Into<Term>) -> Self {
        Self { term: term.into(), descending: false, nulls_first: true }
    }

    /// From greatest to least, with NULL last.
    pub fn descending(term: impl Into<Term>) -> Self {
        Self { term: term.into(), descending: true, nulls_first: false }
    }

    /// Puts NULL first or last.
    #[must_use]
    pub fn with_nulls_first(self, nulls_first: bool) -> Self {
        Self { nulls_first, ..self }
    }
}

/// The alteration that makes these keys a table's sort order.
pub(crate) fn order(keys: &[SortKey]) -> crate::error::Fallible<Alteration> {
    let stored = keys.iter().map(|key| {
        let direction = if key.descending { SortDirection::Descending } else { SortDirection::Ascending };
        let null_order = if key.nulls_first { NullOrder::First } else { NullOrder::Last };
        Ok(SortTerm { term: key.term.known()?, direction, null_order })
    });
    stored.collect::<crate::error::Fallible<_>>().map(Alteration::Order)
}
