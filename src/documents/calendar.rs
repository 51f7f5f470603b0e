//! An iCalendar file (RFC 5545) as the what, when, where and who of its events.

use chrono::{NaiveDate, NaiveDateTime};

/// The text itself if it holds no event.
pub fn describe(calendar: &str) -> String {
    let unfolded = calendar.replace("\n ", "").replace("\n\t", "");
    let (mut description, mut heading, mut open) = (String::new(), "Calendar event", Vec::new());
    for property in unfolded.lines().filter_map(Property::parse) {
        let value = property.value.to_ascii_uppercase();
        match (property.name.as_str(), value.as_str()) {
            ("METHOD", "REQUEST") => heading = "Calendar invitation",
            ("METHOD", "CANCEL") => heading = "Cancellation of a calendar event",
            ("METHOD", "REPLY") => heading = "Answer to a calendar invitation",
            ("METHOD", "COUNTER") => heading = "Proposal to change a calendar event",
            ("BEGIN", component) => {
                // Time zones and alarms have dates and descriptions too.
                let is_event = matches!(component, "VEVENT" | "VTODO");
                description.extend(is_event.then(|| format!("\n{heading}\n")));
                open.push(is_event);
            }
            ("END", _) => drop(open.pop()),
            _ if open.last() == Some(&true) => description.extend(property.line()),
            _ => {}
        }
    }
    if description.is_empty() { unfolded } else { description }
}

struct Property<'a> {
    name: String,
    parameters: &'a str,
    value: &'a str,
}

/// A pattern for `separator` where it stands outside double quotes.
fn unquoted(separator: char) -> impl FnMut(char) -> bool {
    let mut in_quotes = false;
    move |c| {
        in_quotes ^= c == '"';
        c == separator && !in_quotes
    }
}

impl<'a> Property<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (key, value) = line.split_once(unquoted(':'))?;
        let (name, parameters) = key.split_once(';').unwrap_or((key, ""));
        Some(Self { name: name.trim().to_ascii_uppercase(), parameters, value: value.trim() })
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        let mut pairs = self.parameters.split(unquoted(';')).filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim_matches('"'))
    }

    fn line(&self) -> Option<String> {
        let (label, value) = match self.name.as_str() {
            "SUMMARY" => ("What", self.text()),
            "DTSTART" => ("Starts", self.time()),
            "DTEND" if self.value.len() == 8 => ("Ends before", self.time()),
            "DTEND" => ("Ends", self.time()),
            "DUE" => ("Due", self.time()),
            "DURATION" => ("Lasts", self.text()),
            "RRULE" => ("Repeats", self.text()),
            "RECURRENCE-ID" => ("Occurrence of", self.time()),
            "LOCATION" => ("Where", self.text()),
            "URL" => ("Link", self.text()),
            "ORGANIZER" => ("Organizer", self.person()),
            "ATTENDEE" => ("Attendee", self.person()),
            "STATUS" => ("Status", self.text().to_lowercase()),
            "DESCRIPTION" | "COMMENT" => ("Notes", self.text()),
            _ => return None,
        };
        (!value.trim().is_empty()).then(|| format!("{label}: {}\n", value.trim()))
    }

    fn text(&self) -> String {
        let unescape = |text: &str| text.replace("\\n", "\n").replace("\\N", "\n").replace('\\', "");
        self.value.split("\\\\").map(unescape).collect::<Vec<_>>().join("\\")
    }

    fn time(&self) -> String {
        if let Ok(time) = NaiveDateTime::parse_from_str(self.value.trim_end_matches('Z'), "%Y%m%dT%H%M%S") {
            let zone = if self.value.ends_with('Z') { "UTC" } else { self.parameter("TZID").unwrap_or("local time") };
            return format!("{} ({zone})", time.format("%A %Y-%m-%d %H:%M"));
        }
        let day = NaiveDate::parse_from_str(self.value, "%Y%m%d");
        day.map_or_else(|_| self.text(), |day| day.format("%A %Y-%m-%d").to_string())
    }

    fn person(&self) -> String {
        let address = self.value.split_once(':').map_or(self.value, |(_, address)| address);
        let answer = self.parameter("PARTSTAT").map(|answer| format!(" ({})", answer.to_lowercase()));
        format!("{} <{address}>{}", self.parameter("CN").unwrap_or_default(), answer.unwrap_or_default())
    }
}
