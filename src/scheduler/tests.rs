use std::path::Path;

use chrono::{DateTime, NaiveDate, TimeDelta, Timelike, Utc};
use proptest::prelude::*;
use proptest::sample::select;

use super::schedule::Schedule;
use super::{Folder, Responsibility, Zone};

const ZONES: [&str; 6] =
    ["Europe/Berlin", "America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Africa/Cairo"];

fn times(schedule: &str, zone: &str, from: DateTime<Utc>) -> impl Iterator<Item = DateTime<Utc>> + use<> {
    let (schedule, zone) = (Schedule::parse(schedule).unwrap(), Zone::named(zone).unwrap());
    std::iter::successors(Some(from), move |after| schedule.next_after(*after, zone)).skip(1)
}

/// Formats the next three due times, in UTC.
fn next(schedule: &str, zone: &str, from: &str) -> String {
    let times = times(schedule, zone, format!("{from}:00Z").parse().unwrap()).take(3);
    times.map(|time| time.format("%a %d %R").to_string()).collect::<Vec<_>>().join(", ")
}

fn read(text: &str) -> Result<Responsibility, (usize, String)> {
    Folder::default().parse(Path::new("digest.md"), text, Some(&"owner@example.org".parse().unwrap()))
}

#[test]
fn fields_have_their_posix_meaning() {
    for (schedule, expected) in [
        ("0 9 * * 1-5", "Fri 01 09:00, Mon 04 09:00, Tue 05 09:00"),
        ("0 9 * * 0", "Sun 03 09:00, Sun 10 09:00, Sun 17 09:00"),
        ("0 9 * * 7", "Sun 03 09:00, Sun 10 09:00, Sun 17 09:00"),
        (" 0\t9  * JAN Sat-SUN ", "Sat 02 09:00, Sun 03 09:00, Sat 09 09:00"),
        ("0 9 5 * 1", "Mon 04 09:00, Tue 05 09:00, Mon 11 09:00"),
        ("@weekly", "Sun 03 00:00, Sun 10 00:00, Sun 17 00:00"),
        ("0 0 29 2 *", "Tue 29 00:00, Sun 29 00:00, Fri 29 00:00"),
    ] {
        assert_eq!(next(schedule, "utc", "2027-01-01T00:00"), expected, "{schedule}");
    }
}

#[test]
fn a_fixed_time_comes_once_when_the_clocks_change_and_an_hourly_one_keeps_its_pace() {
    for (schedule, from, expected) in [
        ("30 2 * * *", "2027-03-27T00:00", "Sat 27 01:30, Sun 28 01:00, Mon 29 00:30"),
        ("0,30 2,3 * * *", "2027-03-28T00:00", "Sun 28 01:00, Sun 28 01:30, Mon 29 00:00"),
        ("30 2 * * *", "2027-10-30T00:00", "Sat 30 00:30, Sun 31 00:30, Mon 01 01:30"),
        ("30 2 * * *", "2027-10-31T01:10", "Mon 01 01:30, Tue 02 01:30, Wed 03 01:30"),
        ("30 * * * *", "2027-03-28T00:00", "Sun 28 00:30, Sun 28 01:30, Sun 28 02:30"),
        ("*/30 * * * *", "2027-10-31T00:10", "Sun 31 00:30, Sun 31 01:00, Sun 31 01:30"),
    ] {
        assert_eq!(next(schedule, "Europe/Berlin", from), expected, "{schedule} from {from}");
    }
}

fn field(low: u32, high: u32) -> impl Strategy<Value = String> {
    let item = (low..=high, low..=high, 1..6u32, 0..4).prop_map(|(a, b, step, form)| match form {
        0 => a.to_string(),
        1 => format!("{}-{}", a.min(b), a.max(b)),
        2 => format!("{}-{}/{step}", a.min(b), a.max(b)),
        _ => format!("*/{step}"),
    });
    prop_oneof![1 => Just("*".into()), 2 => prop::collection::vec(item, 1..3).prop_map(|items| items.join(","))]
}

proptest! {
    #![proptest_config(testkit::seeded(1000))]

    #[test]
    fn next_runs_agree_with_croner(
        fields in [field(0, 59), field(0, 23), field(1, 31), field(1, 12), field(0, 7)],
        seconds in 1_700_000_000..2_500_000_000i64,
        zone in select(&["UTC", "Asia/Kathmandu", "Pacific/Honolulu"][..]),
    ) {
        let (text, from) = (fields.join(" "), DateTime::from_timestamp(seconds, 0).unwrap());
        let oracle: croner::Cron = text.parse().unwrap();
        let theirs = oracle.iter_after(from.with_timezone(&zone.parse::<chrono_tz::Tz>().unwrap()));
        let theirs: Vec<_> = theirs.take(6).map(|time| time.to_utc()).collect();
        let ours: Vec<_> = Schedule::parse(&text).map(|_| times(&text, zone, from).take(6).collect()).unwrap_or_default();
        prop_assert_eq!(ours, theirs, "{}", text);
    }

    #[test]
    fn no_text_panics_the_reader(schedule in "[-0-9*/,?a-z@é ]{0,24}", line in "[-a-z_:#\"'é\\[, \n]{0,30}") {
        if let Err((line, detail)) = read(&format!("---\nschedule: {schedule}\n{line}\n---\nDo it.")) {
            prop_assert!(line > 0 && !detail.is_empty());
        }
    }
}

proptest! {
    #![proptest_config(testkit::seeded(24))]

    #[test]
    fn a_daily_time_comes_once_a_day_all_year(minute in 0..60, hour in 0..4u32, zone in select(&ZONES[..])) {
        let first = NaiveDate::from_ymd_opt(2027, 1, 1).unwrap();
        let from = Zone::named(zone).unwrap().instants(first.into())[0] - TimeDelta::seconds(1);
        for (day, time) in first.iter_days().zip(times(&format!("{minute} {hour} * * *"), zone, from)).take(365) {
            let wall = time.with_timezone(&zone.parse::<chrono_tz::Tz>().unwrap());
            prop_assert_eq!(wall.date_naive(), day);
            prop_assert!((hour..=hour + 1).contains(&wall.hour()));
        }
    }
}

#[test]
fn a_file_reads_the_same_however_it_is_typed() {
    let clean = "---\nname: digest\nschedule: \"*/5 8 * * 1-5\"\nenabled: true\ntimezone: Europe/Berlin\ncatch_up: 2h\n\
                 deliver_to: owner@example.org, ann@example.org\n---\nDo it.\n";
    for typed in [
        "\n--- \nSchedule : */5  8 * * 1-5   # weekdays\n\n# why\nTimeZone: 'europe/berlin'\ncatch-up: 2 Hours\n\
         deliver_to: [Owner, \"email:Ann@Example.org\"]\nenabled: Yes\n---\n\n\nDo it.",
        "---\nschedule:'*/5 8 * * 1-5' # x\ntimezone: Europe/Berlin\ncatch_up: 120m\ndeliver_to:\n  - owner\n  - ann@example.org\n---\nDo it.",
    ] {
        assert!(read(typed).unwrap() == read(clean).unwrap(), "{typed}");
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (front, line, cause) in [
        ("name: x", 1, "needs a line such as schedule"),
        ("name: x\nschedule: 0 24 * * *", 3, "\"24\" is not"),
        ("schedule: 0 0 8 * * *", 2, "not five fields"),
        ("schedule: 0 8 * * 8", 2, "day of the week"),
        ("schedule: */0 8 * * *", 2, "minute"),
        ("schedule: 0 8 31 2 *", 2, "never comes"),
        ("schedule: \"0 8 * * *", 2, "does not end"),
        ("schedule: @daily\nschedule: @hourly", 3, "already set in line 2"),
        ("schedule: @daily\nenabled: flase", 3, "not true or false"),
        ("schedule: @daily\ntimezon: UTC", 3, "unknown key"),
        ("schedule: @daily\ntimezone: Berlin", 3, "not a time zone"),
        ("schedule: @daily\ncatch_up: 5", 3, "such as 30m"),
        ("schedule: @daily\ndeliver_to: ann", 3, "not a mail address"),
        ("schedule: @daily\ndeliver_to: pager:42", 3, "none of the channels"),
    ] {
        let fault = read(&format!("---\n{front}\n---\nDo it.")).err().unwrap();
        assert!(fault.0 == line && fault.1.contains(cause), "{front}: {fault:?}");
    }
    assert_eq!(read("---\nschedule: @daily\n---\n\n").err().unwrap().0, 3);
    assert!(read("Do it.").err().unwrap().1.contains("front matter"));
}

#[test]
fn addresses_are_found_in_prose_but_not_in_links() {
    let prose = "Mail 'o'neil@example.org', **Bob+x@example.org** and [c](mailto:c@example.org). Not @ann, \
                 https://user@example.com/a@b.c or npm i x@1.2.3. Last: _d@example.org_.";
    let found: Vec<_> = super::arrival::addresses_in(prose).map(|address| address.folded().to_owned()).collect();
    assert_eq!(found, ["o'neil@example.org", "bob+x@example.org", "c@example.org", "d@example.org"]);
}
