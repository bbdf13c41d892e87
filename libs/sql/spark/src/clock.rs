//! Time zones, the calendar, and dates and times as a cast reads and writes them.

use arrow::array::timezone::Tz;
use chrono::{DateTime, Datelike, Days, Months, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeZone, Timelike};
use tarn_error::{Error, Result};
use tarn_parquet::{instant_in, with_known_rules};

use crate::numbers::trimmed;
use crate::value::{Calendar, Value};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// The abbreviations that Java takes for a region or an offset, and that mean something else or nothing elsewhere.
const SHORT_IDS: [(&str, &str); 10] = [
    ("PST", "America/Los_Angeles"),
    ("CST", "America/Chicago"),
    ("JST", "Asia/Tokyo"),
    ("IST", "Asia/Kolkata"),
    ("CTT", "Asia/Shanghai"),
    ("ECT", "Europe/Paris"),
    ("AET", "Australia/Sydney"),
    ("EST", "-05:00"),
    ("MST", "-07:00"),
    ("HST", "-10:00"),
];

#[derive(Clone, Debug)]
pub(crate) struct Zone {
    pub(crate) name: String,
    rules: Rules,
}

#[derive(Clone, Debug)]
enum Rules {
    /// Seconds east of Greenwich.
    Fixed(i64),
    Region(Tz),
}

pub(crate) fn out_of_range() -> Error {
    Error::invalid("a date or time is out of range")
}

impl Zone {
    /// Takes a region, an offset such as `+5:30`, or one with a prefix such as `GMT-8`.
    pub(crate) fn parse(name: &str) -> Result<Self> {
        let id = SHORT_IDS.iter().find(|(short, _)| *short == name).map_or(name, |(_, id)| id);
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| id.strip_prefix(prefix)).unwrap_or(id);
        let rules = match offset {
            _ if id == "Z" || (offset.is_empty() && !id.is_empty()) => Some(Rules::Fixed(0)),
            _ if offset.starts_with(['+', '-']) => parse_offset(offset).map(Rules::Fixed),
            _ => id.parse().ok().map(Rules::Region),
        };
        Ok(Self {
            name: name.to_owned(),
            rules: rules.ok_or_else(|| Error::invalid(format!("there is no time zone '{name}'")))?,
        })
    }

    pub(crate) fn fixed(seconds_east: i64) -> Self {
        Self { name: String::new(), rules: Rules::Fixed(seconds_east) }
    }

    /// The zone's offset at an instant, in seconds east of Greenwich.
    pub(crate) fn offset_at(&self, instant: i64) -> Result<i64> {
        Ok(match &self.rules {
            Rules::Fixed(seconds) => *seconds,
            Rules::Region(region) => {
                region.offset_from_utc_datetime(&with_known_rules(date_time(instant)?)).fix().local_minus_utc().into()
            }
        })
    }

    pub(crate) fn wall_clock(&self, instant: i64) -> Result<i64> {
        instant.checked_add(self.offset_at(instant)? * SECOND).ok_or_else(out_of_range)
    }

    /// A time that the zone skips or repeats has the offset from before the change.
    pub(crate) fn instant(&self, wall_clock: i64) -> Result<i64> {
        let instant = match &self.rules {
            Rules::Fixed(seconds) => wall_clock.checked_sub(seconds * SECOND),
            Rules::Region(region) => instant_in(*region, wall_clock),
        };
        instant.ok_or_else(out_of_range)
    }

    /// Like [`Self::instant`], but a repeated time keeps the offset that the instant `near` has, if it can.
    pub(crate) fn instant_near(&self, wall_clock: i64, near: i64) -> Result<i64> {
        let kept = wall_clock.checked_sub(self.offset_at(near)? * SECOND).ok_or_else(out_of_range)?;
        if self.wall_clock(kept)? == wall_clock { Ok(kept) } else { self.instant(wall_clock) }
    }

    /// What a clock here shows for a date or either kind of timestamp.
    pub(crate) fn local(&self, time: &Value) -> Result<NaiveDateTime> {
        match time {
            Value::Date(days) => Ok(date((*days).into())?.into()),
            Value::Instant(instant) => date_time(self.wall_clock(*instant)?),
            other => date_time(other.integer()),
        }
    }

    /// A value of the same type as `like`, at which a clock here shows `time`.
    pub(crate) fn value_at(&self, time: NaiveDateTime, like: &Value) -> Result<Value> {
        Ok(match like {
            Value::Date(_) => date_value(time.date()),
            Value::Instant(near) => Value::Instant(self.instant_near(micros(time), *near)?),
            _ => Value::WallClock(micros(time)),
        })
    }

    /// Months and days move the clock, and microseconds then move the instant.
    pub(crate) fn add(&self, time: &Value, Calendar { months, days, micros }: Calendar) -> Result<Value> {
        let start = self.local(time)?;
        let moved = self.value_at(add_days(add_months(start.date(), months)?, days)?.and_time(start.time()), time)?;
        let later = moved.integer().checked_add(micros).ok_or_else(out_of_range);
        match moved {
            Value::Date(_) if micros != 0 => {
                fail!("hours, minutes and seconds cannot be added to a date; cast it to TIMESTAMP")
            }
            Value::Date(_) => Ok(moved),
            Value::Instant(_) => later.map(Value::Instant),
            _ => later.map(Value::WallClock),
        }
    }
}

/// `+5`, `+05:30`, `+0530` or `+05:30:10`, in seconds.
pub(crate) fn parse_offset(text: &str) -> Option<i64> {
    let (sign, rest) = text.split_at_checked(1)?;
    let parts = match rest.contains(':') || rest.len() < 2 {
        true => Vec::from_iter(rest.split(':')),
        false => (0..rest.len()).step_by(2).map(|start| rest.get(start..start + 2)).collect::<Option<_>>()?,
    };
    let parts = parts.iter().map(|part| number(part, 1..=2).filter(|part| *part < 60)).collect::<Option<Vec<_>>>()?;
    let seconds = parts.iter().zip([3600, 60, 1]).map(|(part, unit)| part * unit).sum::<i64>();
    (parts.len() <= 3 && seconds <= 18 * 3600).then_some(if sign == "-" { -seconds } else { seconds })
}

pub(crate) fn date(days: i64) -> Result<NaiveDate> {
    days.try_into().ok().and_then(NaiveDate::from_epoch_days).ok_or_else(out_of_range)
}

pub(crate) fn date_value(date: NaiveDate) -> Value {
    Value::Date(date.to_epoch_days())
}

pub(crate) fn date_time(micros: i64) -> Result<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc()).ok_or_else(out_of_range)
}

pub(crate) fn micros(time: NaiveDateTime) -> i64 {
    time.and_utc().timestamp_micros()
}

/// The 31st becomes the last day of a shorter month.
pub(crate) fn add_months(date: NaiveDate, months: i64) -> Result<NaiveDate> {
    let count = Months::new(months.unsigned_abs().try_into().map_err(|_| out_of_range())?);
    if months < 0 { date.checked_sub_months(count) } else { date.checked_add_months(count) }.ok_or_else(out_of_range)
}

pub(crate) fn add_days(date: NaiveDate, days: i64) -> Result<NaiveDate> {
    let count = Days::new(days.unsigned_abs());
    if days < 0 { date.checked_sub_days(count) } else { date.checked_add_days(count) }.ok_or_else(out_of_range)
}

pub(crate) fn civil_date(year: i64, month: i64, day: i64) -> Option<NaiveDate> {
    NaiveDate::from_ymd_opt(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?)
}

fn number(digits: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<i64> {
    digits.parse().ok().filter(|_| lengths.contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Reads `2024`, `2024-3` or `2024-03-05`. Only a whole date may have a space or a `T` after it, and the rest is
/// returned.
pub(crate) fn parse_date(text: &str) -> Option<(NaiveDate, &str)> {
    let text = trimmed(text);
    let (day, rest) = text.split_at(text.find([' ', 'T']).unwrap_or(text.len()));
    let mut parts = day.strip_prefix(['+', '-']).unwrap_or(day).split('-');
    let year = number(parts.next()?, 4..=7)? * if day.starts_with('-') { -1 } else { 1 };
    let parts = parts.map(|part| number(part, 1..=2)).collect::<Option<Vec<_>>>()?;
    match (parts.as_slice(), rest) {
        ([], "") => Some((civil_date(year, 1, 1)?, "")),
        ([month], "") => Some((civil_date(year, *month, 1)?, "")),
        ([month, day], _) => Some((civil_date(year, *month, *day)?, rest.get(1..).unwrap_or_default())),
        _ => None,
    }
}

/// Reads `6`, `6:07` or `06:07:08.5`. Only a time with seconds may have more after it, which is returned.
pub(crate) fn parse_time(text: &str) -> Option<(NaiveTime, &str)> {
    let (time, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = time.split_once('.').unwrap_or((time, ""));
    let parts = whole.split(':').map(|part| number(part, 1..=2)).collect::<Option<Vec<_>>>()?;
    if parts.len() > 3 || (parts.len() < 3 && (!rest.is_empty() || time.contains('.'))) {
        return None;
    }
    let part = |position| parts.get(position).map_or(0, |part| *part as u32);
    let micros = number(&format!("{fraction:0<6.6}"), 6..=6)? as u32;
    Some((NaiveTime::from_hms_micro_opt(part(0), part(1), part(2), micros)?, rest.trim()))
}

/// A date, maybe with a time, and then maybe with a zone.
pub(crate) fn parse_timestamp(text: &str) -> Option<(NaiveDateTime, Option<Zone>)> {
    let (date, rest) = parse_date(text)?;
    if rest.is_empty() {
        return (!trimmed(text).ends_with('T')).then(|| (date.into(), None));
    }
    let (time, zone) = parse_time(rest)?;
    Some((date.and_time(time), if zone.is_empty() { None } else { Some(Zone::parse(zone).ok()?) }))
}

pub(crate) fn show_date(date: NaiveDate) -> String {
    let sign = match date.year() {
        ..0 => "-",
        10_000.. => "+",
        _ => "",
    };
    format!("{sign}{:04}-{:02}-{:02}", date.year().abs(), date.month(), date.day())
}

pub(crate) fn show_time(time: NaiveTime) -> String {
    format!(
        "{:02}:{:02}:{:02}{}",
        time.hour(),
        time.minute(),
        time.second(),
        show_fraction((time.nanosecond() / 1000).into())
    )
}

/// `.5` for half a second, and nothing for none.
pub(crate) fn show_fraction(micros: u64) -> String {
    format!(".{micros:06}").trim_end_matches('0').trim_end_matches('.').to_owned()
}
