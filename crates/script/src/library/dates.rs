//! Dates as text, by `strftime` patterns. Moments cross as milliseconds from the Unix epoch.

use super::{OrThrow, months, offer};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;
use rquickjs::Object;
use std::error::Error;

type Outcome<T> = Result<T, Box<dyn Error>>;

pub fn offer_all(host: &Object) -> rquickjs::Result<()> {
    offer! { host,
        "parseDate" => |text: String, pattern: String, zone| {
            OrThrow(parse(&text, &pattern, zone).map_err(|error| format!("`{text}` is not a date as `{pattern}`: {error}")))
        },
        "parseIsoDate" => |text: String, zone| {
            OrThrow(parse_iso(&text, zone).map_err(|error| format!("`{text}` is not an ISO 8601 date: {error}")))
        },
        "formatDate" => |millis, pattern: String, zone, language: String| {
            OrThrow(format(millis, &pattern, zone, &language).map_err(|error| format!("cannot write a date as `{pattern}`: {error}")))
        },
    }
    Ok(())
}

fn parse(text: &str, pattern: &str, zone: Option<String>) -> Outcome<f64> {
    let zone = time_zone(zone)?;
    let fields = BrokenDownTime::parse(checked(pattern)?, months::translate_names(text.trim(), pattern))?;
    if fields.year().is_some_and(|year| year < 1000) {
        return Err("the year needs four digits; %y reads two".into());
    }
    let moment = if fields.iana_time_zone().is_some() {
        fields.to_zoned_datetime()?.timestamp()
    } else if fields.offset().is_some() || fields.timestamp().is_some() {
        fields.to_timestamp()?
    } else {
        zone.to_timestamp(fields.to_datetime()?)?
    };
    Ok(moment.as_millisecond() as f64)
}

/// A date without an offset is taken to be in the zone, so that writing it there does not shift it.
fn parse_iso(text: &str, zone: Option<String>) -> Outcome<f64> {
    let moment = match text.parse::<Timestamp>() {
        Ok(moment) => moment,
        Err(_) => time_zone(zone)?.to_timestamp(text.parse::<DateTime>()?)?,
    };
    Ok(moment.as_millisecond() as f64)
}

fn format(millis: f64, pattern: &str, zone: Option<String>, language: &str) -> Outcome<String> {
    if !millis.is_finite() {
        return Err("the date is invalid".into());
    }
    let moment = Timestamp::from_millisecond(millis as i64)?.to_zoned_datetime(time_zone(zone)?);
    let pattern = match language.to_ascii_lowercase().split('-').next() {
        Some("en") => checked(pattern)?.into(),
        Some("pt") => months::insert_name(checked(pattern)?, moment.month()),
        _ => return Err("the language must be en or pt-BR".into()),
    };
    Ok(strtime::format(pattern, &moment)?)
}

/// `dd/MM/yyyy` is a valid pattern that stands for itself, which nobody means.
fn checked(pattern: &str) -> Outcome<&str> {
    if pattern.contains('%') && pattern.len() <= 1000 {
        Ok(pattern)
    } else {
        Err("a pattern looks like %d/%m/%Y %H:%M".into())
    }
}

fn time_zone(name: Option<String>) -> Outcome<TimeZone> {
    Ok(match name {
        Some(name) => TimeZone::get(&name)?,
        None => TimeZone::try_system().unwrap_or(TimeZone::UTC),
    })
}
