//! Points in time, which the lake counts from 1970.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(crate) fn nanos(time: SystemTime) -> i128 {
    match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos().cast_signed(),
        Err(before) => -before.duration().as_nanos().cast_signed(),
    }
}

/// Rounded down, and held to the range of the result.
pub(crate) fn micros(time: SystemTime) -> i64 {
    nanos(time).div_euclid(1000).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

pub(crate) fn from_micros(micros: i64) -> SystemTime {
    let distance = Duration::from_micros(micros.unsigned_abs());
    let time = if micros < 0 { UNIX_EPOCH.checked_sub(distance) } else { UNIX_EPOCH.checked_add(distance) };
    time.unwrap_or(UNIX_EPOCH)
}
