//! Answers an invitation that was received in the conversation. The answer contains no model-written text.

use calcard::icalendar::{ICalendarEntry, ICalendarParticipationStatus as Status, ICalendarProperty};
use postal::address::Address;
use schemars::JsonSchema;
use serde::Deserialize;

use super::GROUP;
use crate::calendar::{imip, is_calendar};
use crate::documents::calendar::{method, parse};
use crate::envelope::{Contact, Route, Said};
use crate::harness::tools::{Builtin, Done, Error, Invocation};
use crate::{mail, outgoing};

pub const TOOL: Builtin = Builtin {
    group: GROUP,
    is_of_use: |run| run.has_files,
    ..Builtin::new::<Arguments>(
        "answer_invitation",
        "Answer the latest calendar invitation in this conversation, for the sender if it is theirs.",
        |call| Box::pin(run(call)),
    )
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    answer: Answer,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Answer {
    Accepted,
    Declined,
    Tentative,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let (Arguments { answer }, run) = (call.arguments()?, call.run);
    let file = call.background.files(run).find(|file| is_calendar(file));
    let bytes =
        run.received(file.ok_or(Error::refused("there is no invitation here."))?).await.map_err(Error::refused)?.bytes;
    let request = parse(&mail::decode_text(&bytes, None)).into_iter().find(|it| method(it) == Some("REQUEST"));
    let request = request.ok_or(Error::refused("that calendar file asks for no answer."))?;
    let event =
        request.components.iter().find(|it| it.component_type.is_event()).ok_or(Error::refused("it has no event."))?;

    let address = |entry: &ICalendarEntry| entry.calendar_address()?.parse::<Address>().ok();
    let organizer = event
        .property(&ICalendarProperty::Organizer)
        .and_then(address)
        .ok_or(Error::refused("it has no organizer."))?;
    let own = if let Some(Route::Mail(route)) = &run.envelope.route { &route.from } else { run.persona.sender() };
    let invited: Vec<_> = event.properties(&ICalendarProperty::Attendee).filter_map(address).collect();
    let speakers =
        invited.iter().find(|it| run.is_proven() && run.is_speakers(&Contact::email(it)) && **it != organizer);
    let attendee = speakers
        .or(invited.iter().find(|it| *it == own))
        .ok_or(Error::refused("it invites neither you nor the sender."))?;
    let title =
        event.property(&ICalendarProperty::Summary).and_then(|it| it.values.first()?.as_text()).unwrap_or_default();
    let subject = format!("{answer:?}: {title}");
    if !call.approved && run.needs_approval(&[Contact::email(&organizer)]) {
        return Err(Error::NeedsApproval(format!(
            "answer_invitation (this persona's mail is held)\nTo: {organizer}\n{subject}"
        )));
    }
    let status = match answer {
        Answer::Accepted => Status::Accepted,
        Answer::Declined => Status::Declined,
        Answer::Tentative => Status::Tentative,
    };
    let text = outgoing::verbatim(&format!("{answer:?} for {attendee}."));
    let said = Said { attachments: vec![imip::reply(&request, event, (attendee, own), status)], ..text.into() };
    let done = Done::text(format!("The answer is sent to {organizer}."));
    let (parcel, record) =
        outgoing::message(run.persona, call.key(), run.thread(), run.envelope, &[organizer], &subject, said);
    Ok(Done { parcel: Some(parcel), sent: Some(record), ..done })
}
