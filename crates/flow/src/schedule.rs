//! Cron expressions in a named time zone.

use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use retoma_model::Millis;

#[derive(Clone, Debug)]
pub struct Schedule {
    cron: croner::Cron,
    zone: TimeZone,
    /// The expression and its zone, as written.
    pub text: String,
}

impl Schedule {
    pub fn new(at: &str, zone: &str) -> Result<Self, String> {
        // As in Vixie cron, a day must match both day fields if either starts with `*`, and else one of them.
        let fields: Vec<_> = at.split_whitespace().collect();
        let day_fields = if fields.len() == 5 { [2, 4] } else { [3, 5] };
        let has_wildcard =
            day_fields.iter().any(|index| fields.get(*index).is_some_and(|field| field.starts_with('*')));
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true);
        let cron = parser
            .dom_and_dow(has_wildcard)
            .build()
            .parse(at)
            .map_err(|cause| format!("`{at}` is not a cron expression: {cause}"))?;
        let known =
            TimeZone::get(zone).map_err(|_| format!("`{zone}` is not a time zone such as America/Sao_Paulo"))?;
        Ok(Self { cron, zone: known, text: format!("{at} {zone}") })
    }

    /// The first time after `moment`, if there is one.
    pub fn next_after(&self, moment: Millis) -> Option<Millis> {
        let from = Timestamp::from_second((moment / 1000) as i64).ok()?.to_zoned_datetime(self.zone.clone());
        let next = self.cron.find_next_occurrence(&from, false).ok()?;
        Millis::try_from(next.timestamp().as_millisecond()).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(at: &str, from: &str, count: usize) -> Vec<String> {
        let schedule = Schedule::new(at, "America/New_York").unwrap();
        let from = from.parse::<Timestamp>().unwrap().as_millisecond() as Millis;
        let all = std::iter::successors(schedule.next_after(from), |last| schedule.next_after(*last));
        all.take(count).map(|time| Timestamp::from_millisecond(time as i64).unwrap().to_string()).collect()
    }

    #[test]
    fn a_fixed_time_fires_once_on_both_days_when_clocks_change() {
        assert_eq!(times("30 2 * * *", "2026-03-08T00:00:00Z", 2), ["2026-03-08T07:00:00Z", "2026-03-09T06:30:00Z"]);
        assert_eq!(times("30 1 * * *", "2026-11-01T00:00:00Z", 2), ["2026-11-01T05:30:00Z", "2026-11-02T06:30:00Z"]);
        assert_eq!(times("30 1 * * *", "2026-11-01T06:10:00Z", 1), ["2026-11-02T06:30:00Z"]);
    }

    #[test]
    fn a_list_of_fixed_times_fires_once_for_each_when_clocks_change() {
        assert_eq!(times("30 1,13 * * *", "2026-11-01T00:00:00Z", 2), ["2026-11-01T05:30:00Z", "2026-11-01T18:30:00Z"]);
        assert_eq!(times("30 2,14 * * *", "2026-03-08T00:00:00Z", 2), ["2026-03-08T07:00:00Z", "2026-03-08T18:30:00Z"]);
    }

    #[test]
    fn a_step_may_start_from_a_number() {
        assert_eq!(times("5/30 * * * *", "2026-01-01T00:00:00Z", 2), ["2026-01-01T00:05:00Z", "2026-01-01T00:35:00Z"]);
    }

    #[test]
    fn day_fields_are_alternatives_unless_one_starts_with_a_star() {
        let days =
            |at| times(at, "2026-06-01T00:00:00Z", 3).iter().map(|time| time[5..10].to_owned()).collect::<Vec<_>>();
        assert_eq!(days("0 9 3 * MON"), ["06-01", "06-03", "06-08"]);
        assert_eq!(days("0 9 */2 * MON"), ["06-01", "06-15", "06-29"]);
        assert_eq!(days("0 0 9 1-7 * */7"), ["06-07", "07-05", "08-02"]);
    }

    #[test]
    fn every_fifteen_seconds_keeps_ticking_when_clocks_change() {
        for (from, last) in
            [("2026-11-01T04:30:00Z", "2026-11-01T07:30:00Z"), ("2026-03-08T05:30:00Z", "2026-03-08T08:30:00Z")]
        {
            assert_eq!(times("*/15 * * * * *", from, 3 * 240).last().unwrap(), last);
        }
    }
}
