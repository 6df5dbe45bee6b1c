//! Finds runs by a label, an item's key and their start.

use super::{RunRepository, format_id_prefix, parse_masked};
use crate::{Labels, Result, RunFilter, RunLine, key};
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan, tz::TimeZone};
use retoma_model::Millis;
use std::ops::Range;

/// The last moment that an id can hold.
const MAX_TIME: Millis = (1 << 45) - 1;

/// The starts from `since` to `until`. Each is a day in this machine's time zone, which is included, or a moment.
pub fn parse_period(since: Option<&str>, until: Option<&str>) -> std::result::Result<Range<Millis>, String> {
    let parse = |name: &str, text: &str, day_count: i32| {
        let start_of_day = || {
            text.parse::<Date>()
                .ok()
                .filter(|_| text.len() <= 10)?
                .checked_add(day_count.days())
                .ok()
                .map(|day| day.at(0, 0, 0, 0))
        };
        let moment = text.parse::<Timestamp>().ok().or_else(|| TimeZone::system().to_timestamp(start_of_day()?).ok());
        let advice =
            || format!("`{name}` must be a date such as 2027-01-31, or a moment such as 2027-01-31T18:00-03:00");
        moment.map(|moment| moment.as_millisecond().clamp(0, MAX_TIME as i64) as Millis).ok_or_else(advice)
    };
    Ok(since.map_or(Ok(0), |text| parse("since", text, 0))?
        ..until.map_or(Ok(MAX_TIME), |text| parse("until", text, 1))?)
}

pub fn get_labels(run: &RunLine) -> Labels {
    parse_masked(&run.id, &run.labels).map(retoma_mask::Masked::into_inner).unwrap_or_default()
}

impl RunRepository {
    /// Only a search by `item_key` needs the store's key.
    pub async fn search_runs(
        &self,
        filter: RunFilter<'_>,
        item_key: Option<&str>,
        period: Range<Millis>,
        limit: u64,
    ) -> Result<Vec<RunLine>> {
        let key_hash = match item_key {
            Some(item_key) => Some(key::find(&self.store).await?.name(item_key.trim().as_bytes())),
            None => None,
        };
        let (from, end) = (format_id_prefix(period.start), format_id_prefix(period.end));
        let before = filter.before.map_or(&*end, |before| before.min(&*end));
        let filter = RunFilter {
            from: Some(&from),
            before: Some(before),
            key_hash: key_hash.as_deref(),
            label: filter.label.map(str::trim),
            ..filter
        };
        self.list_runs(filter, limit).await
    }
}
