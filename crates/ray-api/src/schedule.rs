//! The times at which a RayCronJob is due.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::{SignedDuration, Timestamp};
// The cron library uses a later jiff than k8s-openapi does.
use jiff_for_cron::ZonedDateTime;
use jiff_for_cron::tz::TimeZone;

use crate::validate::Invalid;

const FIELD: &str = "spec.schedule";

/// A schedule that has a next time.
#[derive(Clone, Debug)]
pub struct Schedule(Rule);

#[derive(Clone, Debug)]
enum Rule {
    Cron(Box<Cron>, TimeZone),
    EverySeconds(i64),
}

impl Schedule {
    /// Reads `spec.schedule` and `spec.timeZone`.
    pub fn new(schedule: &str, time_zone: Option<&str>) -> Result<Self, Invalid> {
        let schedule = schedule.trim();
        if schedule.contains("TZ") {
            return Err(Invalid::new(FIELD, "names a time zone; move it to spec.timeZone"));
        }
        let zone = time_zone.map_or(Ok(TimeZone::UTC), TimeZone::get);
        let zone = zone.map_err(|_| Invalid::new("spec.timeZone", "is unknown; write a name such as Europe/Paris"))?;
        if let Some(duration) = schedule.strip_prefix("@every ") {
            return match duration.trim().parse::<SignedDuration>().map(|duration| duration.as_secs()) {
                Ok(seconds @ 1..) => Ok(Self(Rule::EverySeconds(seconds))),
                _ => Err(Invalid::new(FIELD, "has no duration of a second or more; write one such as @every 1h30m")),
            };
        }
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let cron =
            parser.build().parse(if schedule == "@midnight" { "@daily" } else { schedule }).map_err(|error| {
                Invalid::new(
                    FIELD,
                    format!("cannot be read ({error}); write five fields, such as \"30 2 * * MON-FRI\""),
                )
            })?;
        let schedule = Self(Rule::Cron(Box::new(cron), zone));
        match schedule.next_after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(schedule),
            None => Err(Invalid::new(FIELD, "names a date that never comes; correct the day or the month")),
        }
    }

    /// The first time after `last`.
    pub fn next_after(&self, last: Timestamp) -> Option<Timestamp> {
        match &self.0 {
            Rule::Cron(cron, zone) => from_zoned(&cron.find_next_occurrence(&zoned(last, zone)?, false).ok()?),
            Rule::EverySeconds(seconds) => Timestamp::from_second(last.as_second().checked_add(*seconds)?).ok(),
        }
    }

    /// The latest of the times after `last` that have come.
    pub fn latest_due(&self, last: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let latest = match &self.0 {
            Rule::Cron(cron, zone) => from_zoned(&cron.find_previous_occurrence(&zoned(now, zone)?, true).ok()?)?,
            Rule::EverySeconds(seconds) => {
                let elapsed = now.as_second() - last.as_second();
                Timestamp::from_second(last.as_second() + elapsed / seconds * seconds).ok()?
            }
        };
        if last < latest && latest <= now { Some(latest) } else { None }
    }
}

fn zoned(time: Timestamp, zone: &TimeZone) -> Option<ZonedDateTime> {
    Some(ZonedDateTime::new(jiff_for_cron::Timestamp::from_second(time.as_second()).ok()?, zone.clone()))
}

fn from_zoned(time: &ZonedDateTime) -> Option<Timestamp> {
    Timestamp::from_second(time.timestamp().as_second()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Timestamp {
        format!("{text}:00Z").parse().unwrap()
    }

    #[test]
    fn the_next_time_is_as_cron_has_it() {
        // A Thursday.
        let last = time("2026-01-01T00:00");
        for (schedule, zone, next) in [
            ("*/5 * * * *", None, "2026-01-01T00:05"),
            ("10/20 * * * *", None, "2026-01-01T00:10"),
            ("0 9 ? * mon-wed", None, "2026-01-05T09:00"),
            ("0 0 13 * 0", None, "2026-01-04T00:00"),
            ("0 0 29 FEB *", None, "2028-02-29T00:00"),
            ("0 9 * * *", Some("Asia/Taipei"), "2026-01-01T01:00"),
            ("@midnight", None, "2026-01-02T00:00"),
            ("@weekly", None, "2026-01-04T00:00"),
            ("@annually", None, "2027-01-01T00:00"),
            (" @every 1h30m ", None, "2026-01-01T01:30"),
        ] {
            assert_eq!(Schedule::new(schedule, zone).unwrap().next_after(last), Some(time(next)), "{schedule}");
        }
    }

    #[test]
    fn of_the_times_that_were_missed_only_the_latest_is_due() {
        let (last, now) = (time("2026-01-01T00:00"), time("2026-03-01T10:50"));
        for (schedule, due) in
            [("* * * * *", Some("2026-03-01T10:50")), ("@every 1h", Some("2026-03-01T10:00")), ("@yearly", None)]
        {
            assert_eq!(Schedule::new(schedule, None).unwrap().latest_due(last, now), due.map(time), "{schedule}");
        }
    }

    #[test]
    fn a_mistake_is_refused_with_its_fix() {
        for (schedule, zone, fix) in [
            ("0 0 30 2 *", None, "never comes"),
            ("* * * * * *", None, "five fields"),
            ("", None, "five fields"),
            ("CRON_TZ=UTC * * * * *", None, "spec.timeZone"),
            ("@every 0s", None, "@every 1h30m"),
            ("@daily", Some("Mars/Olympus"), "Europe/Paris"),
        ] {
            let refusal = Schedule::new(schedule, zone).unwrap_err().to_string();
            assert!(refusal.contains(fix), "{schedule}: {refusal}");
        }
    }
}
