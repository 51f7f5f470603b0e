//! Describes the events of an iCalendar file (RFC 5545) as text.

use calcard::common::IanaString;
use calcard::icalendar::{ICalendar, ICalendarEntry, ICalendarParameterName, ICalendarProperty, ICalendarValue};
use calcard::{Entry, Parser};

/// Returns all calendars in `text`.
pub fn parse(text: &str) -> Vec<ICalendar> {
    let mut parser = Parser::new(text);
    let entries = std::iter::from_fn(|| Some(parser.entry()).filter(|entry| !matches!(entry, Entry::Eof)));
    entries.filter_map(|entry| if let Entry::ICalendar(calendar) = entry { Some(calendar) } else { None }).collect()
}

/// Returns the calendar's method, such as `REQUEST`.
pub fn method(calendar: &ICalendar) -> Option<&str> {
    calendar.components.first()?.property(&ICalendarProperty::Method)?.values.first()?.as_text()
}

/// Describes each event. Returns `text` unchanged if it holds no event.
pub fn describe(text: &str) -> String {
    let mut description = String::new();
    for calendar in parse(text) {
        let heading = match method(&calendar) {
            Some("REQUEST") => "Calendar invitation",
            Some("CANCEL") => "Cancellation of a calendar event",
            Some("REPLY") => "Answer to a calendar invitation",
            Some("COUNTER") => "Proposal to change a calendar event",
            _ => "Calendar event",
        };
        for event in calendar.components.iter().filter(|it| it.component_type.is_event_or_todo()) {
            description += &format!("\n{heading}\n");
            description.extend(event.entries.iter().filter_map(line));
        }
    }
    if description.is_empty() { text.into() } else { description }
}

fn line(entry: &ICalendarEntry) -> Option<String> {
    let value = entry.values.first()?;
    let is_whole_day = value.as_partial_date_time().is_some_and(|time| !time.has_time());
    let label = match entry.name {
        ICalendarProperty::Summary => "What",
        ICalendarProperty::Dtstart => "Starts",
        ICalendarProperty::Dtend if is_whole_day => "Ends before",
        ICalendarProperty::Dtend => "Ends",
        ICalendarProperty::Due => "Due",
        ICalendarProperty::Duration => "Lasts",
        ICalendarProperty::Rrule => "Repeats",
        ICalendarProperty::RecurrenceId => "Occurrence of",
        ICalendarProperty::Location => "Where",
        ICalendarProperty::Url => "Link",
        ICalendarProperty::Organizer => "Organizer",
        ICalendarProperty::Attendee => "Attendee",
        ICalendarProperty::Status => "Status",
        ICalendarProperty::Description | ICalendarProperty::Comment => "Notes",
        _ => return None,
    };
    let parameter = |name| entry.parameter(&name).and_then(|value| value.as_text());
    let text = match value {
        ICalendarValue::PartialDateTime(time) if is_whole_day => {
            time.to_date_time()?.date_time.format("%A %Y-%m-%d").to_string()
        }
        ICalendarValue::PartialDateTime(time) => {
            let zone = if time.has_zone() { "UTC" } else { entry.tz_id().unwrap_or("local time") };
            format!("{} ({zone})", time.to_date_time()?.date_time.format("%A %Y-%m-%d %H:%M"))
        }
        ICalendarValue::Duration(duration) => duration.to_string(),
        ICalendarValue::RecurrenceRule(rule) => rule.to_string(),
        ICalendarValue::Status(status) => status.as_str().to_lowercase(),
        _ if matches!(label, "Organizer" | "Attendee") => {
            let answer =
                parameter(ICalendarParameterName::Partstat).map(|answer| format!(" ({})", answer.to_lowercase()));
            let name = parameter(ICalendarParameterName::Cn).unwrap_or_default();
            format!("{name} <{}>{}", entry.calendar_address()?, answer.unwrap_or_default())
        }
        _ => entry.values.iter().filter_map(ICalendarValue::as_text).collect::<Vec<_>>().join(","),
    };
    (!text.trim().is_empty()).then(|| format!("{label}: {}\n", text.trim()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(testkit::seeded(256))]

        #[test]
        fn any_event_is_described(lines in "((DTSTART|RRULE|ATTENDEE|DURATION|SUMMARY)[;:][0-9TZP=;:,é\"]{0,18}\r\n){0,5}") {
            let text = describe(&format!("BEGIN:VEVENT\r\n{lines}END:VEVENT\r\n"));
            prop_assert!(!text.is_empty());
        }
    }
}
