//! Busy times, from a published ICS file or a CalDAV collection (RFC 4791).

use anyhow::{Context, Result, ensure};
use calcard::common::PartialDateTime;
use calcard::common::timezone::Tz;
use calcard::icalendar::{
    ICalendar, ICalendarEntry, ICalendarParameter, ICalendarProperty, ICalendarStatus, ICalendarTransparency,
    ICalendarValue,
};
use chrono::{DateTime, TimeDelta, Utc};
use quick_xml::events::Event;
use reqwest::header::CONTENT_TYPE;
use reqwest::redirect::Policy;

use super::Span;
use crate::config::secret;
use crate::documents::calendar::parse;
use crate::persona::{CalendarSource, Persona};
use crate::zone::Zone;
use crate::{mail, web_client};

/// A recurring event is expanded from its start, so the limit allows for centuries of daily meetings.
const MAX_OCCURRENCES: usize = 200_000;

pub struct Busy {
    pub span: Span,
    pub uid: String,
    pub title: String,
}

/// Returns the events that overlap `window`, earliest first. The list is empty if the persona has no calendar.
pub async fn busy_times(persona: &Persona, window: Span) -> Result<Vec<Busy>> {
    let Some(source) = &persona.additions().calendar else { return Ok(Vec::new()) };
    let (texts, zone) = (fetch(source, window).await?, persona.zone());
    let read = move || {
        let mut busy = Vec::new();
        for text in texts {
            let calendars = parse(&text);
            // A login page would otherwise read as an empty calendar.
            ensure!(!calendars.is_empty(), "its answer is no calendar");
            calendars.into_iter().try_for_each(|calendar| expand(calendar, zone, window).map(|it| busy.extend(it)))?;
        }
        busy.sort_by_key(|it| it.span);
        Ok(busy)
    };
    tokio::task::spawn_blocking(read).await?
}

async fn fetch(source: &CalendarSource, (start, end): Span) -> Result<Vec<String>> {
    let client =
        web_client::client().redirect(Policy::limited(5)).timeout(std::time::Duration::from_secs(30)).build()?;
    let [start, end] = [start, end].map(|time| time.format("%Y%m%dT%H%M%SZ"));
    let mut request = match source.caldav {
        false => client.get(source.url()?),
        true => client
            .request("REPORT".parse()?, source.url()?)
            .header("Depth", "1")
            .header(CONTENT_TYPE, "application/xml")
            .body(format!(
                r#"<?xml version="1.0" encoding="utf-8"?>
<calendar-query xmlns="urn:ietf:params:xml:ns:caldav" xmlns:D="DAV:"><D:prop><calendar-data/></D:prop>
<filter><comp-filter name="VCALENDAR"><comp-filter name="VEVENT"><time-range start="{start}" end="{end}"/>
</comp-filter></comp-filter></filter></calendar-query>"#
            )),
    };
    if let Some(user) = &source.user {
        request = request.basic_auth(user, source.password_env.as_deref().map(secret).transpose()?);
    }
    let response = request.send().await.and_then(|it| it.error_for_status()).map_err(reqwest::Error::without_url)?;
    ensure!(!source.caldav || response.status() == reqwest::StatusCode::MULTI_STATUS, "it is no CalDAV collection");
    let text = mail::decode_text(&web_client::body(response).await?, None);
    if source.caldav { calendars_in(&text).context("its answer is not XML") } else { Ok(vec![text]) }
}

fn calendars_in(multistatus: &str) -> Result<Vec<String>> {
    let (mut reader, mut texts) = (quick_xml::Reader::from_str(multistatus), Vec::new());
    loop {
        match reader.read_event()? {
            Event::Start(tag) if tag.local_name().into_inner() == "calendar-data" => {
                let inner = reader.read_text(tag.name())?;
                let literal = inner.trim().strip_prefix("<![CDATA[").and_then(|rest| rest.strip_suffix("]]>"));
                texts.push(
                    literal.map_or_else(|| quick_xml::escape::unescape(&inner), |text| Ok(text.into()))?.into_owned(),
                );
            }
            Event::Eof => return Ok(texts),
            _ => {}
        }
    }
}

fn expand(mut calendar: ICalendar, zone: Zone, (start, end): Span) -> Result<Vec<Busy>> {
    let events = calendar.components.iter_mut().filter(|it| it.component_type.is_event());
    events.flat_map(|event| &mut event.entries).for_each(|entry| prepare(entry, end + TimeDelta::days(2)));
    let floating = if let Zone::Named(zone) = zone { Tz::Tz(zone) } else { Tz::Fixed(zone.offset(start)) };
    let occurrences = calendar.expand_dates(floating, MAX_OCCURRENCES).events;
    ensure!(occurrences.len() < MAX_OCCURRENCES, "it has more than {MAX_OCCURRENCES} occurrences");
    let busy = occurrences.into_iter().filter_map(|it| it.try_into_date_time()).filter_map(|occurrence| {
        let (event, span) =
            (calendar.component_by_id(occurrence.comp_id)?, (occurrence.start.to_utc(), occurrence.end.to_utc()));
        let is_free = event.status() == Some(&ICalendarStatus::Cancelled)
            || event.transparency() == Some(&ICalendarTransparency::Transparent);
        let title = event.property(&ICalendarProperty::Summary).and_then(|it| it.values.first()?.as_text());
        (event.component_type.is_event() && !is_free && span.0 < end && span.1 > start).then(|| Busy {
            span,
            uid: event.uid().unwrap_or_default().into(),
            title: title.unwrap_or_default().into(),
        })
    });
    Ok(busy.collect())
}

/// Adjusts an entry for `expand_dates`, so that open-ended recurrence rules stop at `last`.
fn prepare(entry: &mut ICalendarEntry, last: DateTime<Utc>) {
    match entry.values.first_mut() {
        // An endless series would use up the occurrence limit and hide the events after it.
        Some(ICalendarValue::RecurrenceRule(rule)) if rule.count.is_none() => {
            let until = rule.until.as_ref().and_then(PartialDateTime::to_date_time);
            if until.is_none_or(|until| until.date_time > last.naive_utc()) {
                rule.until = Some(PartialDateTime::from_utc_timestamp(last.timestamp()));
            }
        }
        // Without a named zone, a series that begins in UTC would be repeated in the default one.
        Some(ICalendarValue::PartialDateTime(time)) if time.has_zone() => {
            entry.params = vec![ICalendarParameter::tzid("UTC".to_owned())];
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_exceptions_and_whole_days_are_counted_and_free_events_are_not() {
        let events = [
            "DTSTART;TZID=Europe/Oslo:20200106T090000\nDURATION:PT1H\nRRULE:FREQ=DAILY\nEXDATE;TZID=Europe/Oslo:20300702T090000",
            "DTSTART:20200107T120000Z\nDTEND:20200107T130000Z\nRRULE:FREQ=WEEKLY",
            "DTSTART;VALUE=DATE:20300703",
            "DTSTART:20300701T150000Z\nDURATION:PT1H\nTRANSP:TRANSPARENT",
        ];
        let events = events.map(|event| format!("BEGIN:VEVENT\n{event}\nEND:VEVENT\n")).concat();
        let calendar = parse(&format!("BEGIN:VCALENDAR\n{events}END:VCALENDAR\n")).remove(0);
        let window = ("2030-07-01T00:00:00Z".parse().unwrap(), "2030-07-03T00:00:00Z".parse().unwrap());
        let busy = expand(calendar, Zone::named("Europe/Oslo").unwrap(), window).unwrap();
        let mut starts: Vec<_> = busy.iter().map(|it| it.span.0.format("%d %R").to_string()).collect();
        starts.sort();
        assert_eq!(starts, ["01 07:00", "02 12:00", "02 22:00"]);
    }
}
