//! Builds iMIP invitations, cancellations and replies (RFC 5546 and RFC 6047).

use calcard::common::PartialDateTime;
use calcard::icalendar::{
    ICalendar, ICalendarComponent as Component, ICalendarComponentType as Kind, ICalendarEntry as Entry,
    ICalendarMethod as Method, ICalendarParameter as Parameter, ICalendarParticipationRole as Role,
    ICalendarParticipationStatus as Answer, ICalendarProperty as Property, ICalendarStatus as Status, Uri,
};
use postal::address::Address;

use crate::mail::{Attachment, SCHEDULING_TYPE};
use crate::store::Invitation;
use crate::zone::Zone;

/// Builds the attachment that sends, updates or cancels an invitation. `organizer` is the persona's name.
pub fn request(invitation: &Invitation, organizer: &str, zone: Zone) -> Attachment {
    let Invitation { uid, sequence, title, location, notes, is_cancelled, .. } = invitation;
    let mut event = stamped();
    event.add_uid(uid);
    event.add_sequence((*sequence).into());
    for (property, time) in [(Property::Dtstart, invitation.start), (Property::Dtend, invitation.end)] {
        let wall = zone.wall_time(time);
        // A local time that occurs twice when the clocks go back is ambiguous, so it is written in UTC.
        event.entries.push(match zone.name().filter(|_| zone.instants(wall).len() == 1) {
            Some(name) => Entry::new(property)
                .with_param(Parameter::tzid(name.to_owned()))
                .with_value(PartialDateTime::from_naive_timestamp(wall.and_utc().timestamp())),
            None => Entry::new(property).with_value(PartialDateTime::from_utc_timestamp(time.timestamp())),
        });
    }
    for (property, text) in [(Property::Summary, title), (Property::Location, location), (Property::Description, notes)]
    {
        let text = text.replace(|c: char| c.is_control() && c != '\n', "");
        event.entries.extend((!text.is_empty()).then(|| Entry::new(property).with_value(text)));
    }
    event.add_property(Property::Status, if *is_cancelled { Status::Cancelled } else { Status::Confirmed });
    event
        .entries
        .push(person(Property::Organizer, &invitation.organizer).with_param(Parameter::cn(organizer.to_owned())));
    for attendee in &invitation.attendees {
        let parameters = vec![
            Parameter::role(Role::ReqParticipant),
            Parameter::partstat(Answer::NeedsAction),
            Parameter::rsvp(true),
        ];
        event.entries.push(person(Property::Attendee, attendee).with_params(parameters));
    }
    let mut calendar = around(event, if *is_cancelled { Method::Cancel } else { Method::Request });
    calendar.add_missing_timezones();
    attachment(&calendar)
}

/// Builds `attendee`'s reply to an event of `request`. A different `sender` is named in `SENT-BY`.
pub fn reply(
    request: &ICalendar,
    event: &Component,
    (attendee, sender): (&Address, &Address),
    answer: Answer,
) -> Attachment {
    use Property::{Dtend, Dtstart, Organizer, RecurrenceId, Sequence, Summary, Uid};
    let mut own = stamped();
    let kept = [Uid, Sequence, RecurrenceId, Dtstart, Dtend, Summary, Organizer];
    own.entries.extend(event.entries.iter().filter(|entry| kept.contains(&entry.name)).cloned());
    let deputy = (attendee != sender).then(|| Parameter::sent_by(mailto(sender)));
    own.entries
        .push(person(Property::Attendee, attendee).with_param(Parameter::partstat(answer)).with_param_opt(deputy));
    let mut calendar = around(own, Method::Reply);
    calendar.copy_timezones(request);
    attachment(&calendar)
}

fn stamped() -> Component {
    let mut event = Component::new(Kind::VEvent);
    event.add_dtstamp(PartialDateTime::now());
    event
}

fn mailto(address: &Address) -> Uri {
    Uri::Location(format!("mailto:{address}"))
}

fn person(property: Property, address: &Address) -> Entry {
    Entry::new(property).with_value(mailto(address))
}

fn around(event: Component, method: Method) -> ICalendar {
    let mut root = Component { component_ids: vec![1], ..Component::new(Kind::VCalendar) };
    root.add_property(Property::Version, "2.0");
    root.add_property(Property::Prodid, "-//Protege//EN");
    root.add_property(Property::Method, method);
    ICalendar { components: vec![root, event] }
}

fn attachment(calendar: &ICalendar) -> Attachment {
    let media_type = format!("{SCHEDULING_TYPE}{}", crate::documents::calendar::method(calendar).unwrap_or_default());
    Attachment {
        name: "invite.ics".into(),
        media_type,
        charset: Some("utf-8".into()),
        bytes: calendar.to_string().into(),
    }
}
