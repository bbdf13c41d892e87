//! A connection's time zone.
//!
//! A query sees every instant labelled with it, which is how Arrow's functions know where days begin.
//! Files hold instants in UTC.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use arrow::temporal_conversions::as_datetime;
use chrono::{Datelike, Days, NaiveDate, NaiveDateTime, Offset, TimeZone};
use tarn_error::{Error, Result};

use crate::UTC;

/// The library lists the changes of each zone's clocks up to this year.
const LAST_LISTED_YEAR: i32 = 2099;

/// A region such as `Europe/Oslo`, or an offset such as `+05:30`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone(Arc<str>);

impl Default for Zone {
    fn default() -> Self {
        Self(UTC.into())
    }
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.parse::<Tz>() {
            _ if name.eq_ignore_ascii_case(UTC) || name == "Z" => Ok(Self::default()),
            Ok(_) => Ok(Self(name.into())),
            Err(_) => Err(Error::invalid(format!(
                "'{name}' is not a time zone; give a region such as 'Europe/Oslo' or an offset such as '+05:30'"
            ))),
        }
    }
}

impl Zone {
    /// The zone's name.
    pub fn name(&self) -> &str {
        &self.0
    }

    /// The type with each instant in it labelled with this zone.
    pub fn label(&self, kind: &DataType) -> DataType {
        match kind {
            DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(self.0.clone())),
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| self.label_field(field)).collect()),
            DataType::List(item) => DataType::List(self.label_field(item)),
            DataType::Map(entries, sorted) => DataType::Map(self.label_field(entries), *sorted),
            other => other.clone(),
        }
    }

    /// The schema with each instant in it labelled with this zone.
    pub fn label_schema(&self, schema: &Schema) -> Schema {
        Schema::new(Vec::from_iter(schema.fields().iter().map(|field| self.label_field(field))))
    }

    /// Returns the array with each instant labelled with this zone.
    pub fn label_array(&self, array: ArrayRef) -> Result<ArrayRef, ArrowError> {
        if self.name() == UTC { Ok(array) } else { strict_cast(&array, &self.label(array.data_type())) }
    }

    /// Returns the batch with each instant labelled with this zone.
    pub fn label_batch(&self, batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
        if self.name() == UTC {
            return Ok(batch);
        }
        let columns = batch.columns().iter().map(|array| self.label_array(array.clone()));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let schema = Arc::new(self.label_schema(batch.schema_ref()));
        RecordBatch::try_new_with_options(schema, columns.collect::<Result<_, _>>()?, &options)
    }

    /// Casts to or from a date or timestamp. Text and wall-clock times are those of this zone.
    pub fn cast(&self, array: &ArrayRef, target: &DataType) -> Result<ArrayRef, ArrowError> {
        if *self == Self::default() {
            return strict_cast(array, target);
        }
        let local = strict_cast(array, &self.label(array.data_type()))?;
        match (local.data_type(), target) {
            // Arrow would keep the clock of UTC.
            (DataType::Timestamp(_, Some(_)), DataType::Timestamp(_, None) | DataType::Date32) => {
                strict_cast(&self.wall_clock(&local)?, target)
            }
            (DataType::Timestamp(_, None) | DataType::Date32 | DataType::Date64, DataType::Timestamp(_, Some(_))) => {
                strict_cast(&self.instants(&local)?, target)
            }
            (text, DataType::Timestamp(TimeUnit::Microsecond, Some(_))) if text.is_string() => {
                strict_cast(&self.parse(&local)?, target)
            }
            _ => strict_cast(&strict_cast(&local, &self.label(target))?, target),
        }
    }

    /// Whether the zone's offset stays the same from two days before an instant until two days after.
    pub fn is_steady_around(&self, micros: i64) -> bool {
        const HALF_DAY: i64 = 12 * 3_600_000_000;
        let offset = |half_days: i64| {
            let instant = micros.checked_add(half_days * HALF_DAY)?;
            let time =
                as_datetime::<TimestampMicrosecondType>(instant).filter(|_| self.has_listed_rules_at(instant))?;
            Some(self.0.parse::<Tz>().ok()?.offset_from_utc_datetime(&time).fix())
        };
        offset(0).is_some_and(|own| (-4..=4).all(|half_days| offset(half_days) == Some(own)))
    }

    /// Whether Arrow's own kernels know this zone's offset at an instant. Later they disagree with Tarn's functions, so no
    /// filter may be derived from them.
    pub fn has_listed_rules_at(&self, micros: i64) -> bool {
        self.name() == UTC
            || as_datetime::<TimestampMicrosecondType>(micros).is_some_and(|time| time.year() <= LAST_LISTED_YEAR)
    }

    /// Reads text as instants. Arrow does that, but for the local times whose year it has no rules for.
    fn parse(&self, texts: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        let read_in = |zone: &str| strict_cast(texts, &DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into())));
        let by_arrow = read_in(&self.0)?;
        let is_late = |instant| !self.has_listed_rules_at(instant);
        if !by_arrow.as_primitive::<TimestampMicrosecondType>().iter().flatten().any(is_late) {
            return Ok(by_arrow);
        }
        // A text with an offset of its own gives the same instant in any zone.
        let (in_utc, elsewhere) = (read_in(UTC)?, read_in("+01:00")?);
        let is_local = distinct(&in_utc, &strict_cast(&elsewhere, in_utc.data_type())?)?;
        zip(&is_local, &self.instants(&in_utc)?, &in_utc)
    }

    fn wall_clock(&self, instants: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        let micros = strict_cast(instants, &DataType::Timestamp(TimeUnit::Microsecond, None))?;
        let zone: Tz = self.0.parse()?;
        let shifted = micros.as_primitive::<TimestampMicrosecondType>().try_unary(|instant| {
            let time = as_datetime::<TimestampMicrosecondType>(instant).map(with_known_rules);
            let time = time.ok_or_else(|| ArrowError::CastError("a timestamp is out of range".to_owned()))?;
            Ok::<_, ArrowError>(
                instant + i64::from(zone.offset_from_utc_datetime(&time).fix().local_minus_utc()) * 1_000_000,
            )
        });
        Ok(Arc::<arrow::array::TimestampMicrosecondArray>::new(shifted?))
    }

    fn instants(&self, wall_clocks: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        let micros = strict_cast(wall_clocks, &DataType::Timestamp(TimeUnit::Microsecond, None))?;
        let zone: Tz = self.0.parse()?;
        let shifted = micros.as_primitive::<TimestampMicrosecondType>().try_unary(|wall_clock| {
            instant_in(zone, wall_clock).ok_or_else(|| ArrowError::CastError("a timestamp is out of range".to_owned()))
        });
        Ok(Arc::<arrow::array::TimestampMicrosecondArray>::new(shifted?.with_timezone(UTC)))
    }

    fn label_field(&self, field: &FieldRef) -> FieldRef {
        Arc::new(field.as_ref().clone().with_data_type(self.label(field.data_type())))
    }
}

/// A cast that fails where a value does not fit.
pub(crate) fn strict_cast(array: &ArrayRef, target: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, target, &CastOptions { safe: false, ..CastOptions::default() })
}

/// The instant at which the clocks of `zone` show `wall_clock`, both in microseconds. As in Spark, a time that the zone
/// skips or repeats has the offset from before the change.
pub fn instant_in(zone: Tz, wall_clock: i64) -> Option<i64> {
    let time = with_known_rules(as_datetime::<TimestampMicrosecondType>(wall_clock)?);
    let before = || Some(zone.offset_from_utc_datetime(&time.checked_sub_days(Days::new(1))?));
    let offset = zone.offset_from_local_datetime(&time).earliest().or_else(before)?;
    Some(wall_clock - i64::from(offset.fix().local_minus_utc()) * 1_000_000)
}

/// A time at which every zone has the same offset as at `time`, and that the library has rules for.
///
/// A rule such as "the last Sunday of March" goes on for ever, so a later year is replaced by a listed one that has the
/// same calendar. 28 years have all fourteen calendars.
pub fn with_known_rules(time: NaiveDateTime) -> NaiveDateTime {
    if time.year() <= LAST_LISTED_YEAR {
        return time;
    }
    let calendar = |year| NaiveDate::from_yo_opt(year, 1).map(|first| (first.weekday(), first.leap_year()));
    let twin = (LAST_LISTED_YEAR - 27..=LAST_LISTED_YEAR).rev().find(|year| calendar(*year) == calendar(time.year()));
    twin.and_then(|year| time.with_year(year)).unwrap_or(time)
}
