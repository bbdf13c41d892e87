//! Handles timestamps whose offset from UTC is not a whole number of minutes, as in Liberia until 1972 and in most
//! places before 1900.
//!
//! Text has room only for the minutes of an offset, so such an instant would read back as another one.

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit, TimestampSecondType};
use arrow::error::Result;
use arrow::temporal_conversions::as_datetime_with_timezone;
use chrono::Offset;

/// Converts the array to UTC if any of its timestamps has such an offset. Otherwise returns `None`.
pub(crate) fn in_utc_if_inexact(array: &dyn Array) -> Result<Option<ArrayRef>> {
    let DataType::Timestamp(unit, Some(name)) = array.data_type() else { return Ok(None) };
    if name.starts_with(['+', '-']) || &**name == "UTC" {
        return Ok(None);
    }
    let (zone, seconds): (Tz, _) =
        (name.parse()?, cast(array, &DataType::Timestamp(TimeUnit::Second, Some(name.clone())))?);
    let is_inexact = |instant| {
        let time = as_datetime_with_timezone::<TimestampSecondType>(instant, zone);
        time.is_some_and(|time| time.offset().fix().local_minus_utc() % 60 != 0)
    };
    let has_any = seconds.as_primitive::<TimestampSecondType>().iter().flatten().any(is_inexact);
    has_any.then(|| cast(array, &DataType::Timestamp(*unit, Some("+00:00".into())))).transpose()
}
