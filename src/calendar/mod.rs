//! Meetings: the busy times of the person a persona works for, the persona's invitations, and replies to them.

mod busy;
pub mod imip;

use calcard::icalendar::{ICalendarParameterName, ICalendarProperty};
use chrono::{DateTime, Utc};

pub use self::busy::{Busy, busy_times};
use crate::documents::calendar::{method, parse};
use crate::envelope::{AttachedFile, Contact, Handling, Trust};
use crate::gateway::Gateway;
use crate::ids::{MessageId, Output};
use crate::mail;
use crate::outgoing::{self, verbatim};
use crate::store::{self, Invitation, Job, Parcel};

/// A start and an end.
pub type Span = (DateTime<Utc>, DateTime<Utc>);

/// Larger files are not treated as calendars, because an invitation or a reply is far smaller.
const LARGEST_FILE: usize = 256 << 10;

pub fn is_calendar(file: &AttachedFile) -> bool {
    let is_named_so = file.media_type.ends_with("/calendar") || file.name.to_lowercase().ends_with(".ics");
    is_named_so && file.size <= LARGEST_FILE
}

/// Records an attendee's answer to one of the persona's invitations, and notifies the host. Returns true if the mail
/// needs no further handling. A decline still gets a run, which can look for another time.
pub async fn take_answer(gateway: &Gateway, job: &Job) -> store::Result<bool> {
    let message = &job.envelope.message;
    let persona = message.attachments.iter().any(is_calendar).then(|| gateway.personas.get(&job.envelope.persona));
    let Some(persona) = persona.flatten() else { return Ok(false) };
    let Some((mut invitation, answer)) = find_answer(gateway, job).await? else { return Ok(false) };
    let attendee = &message.speaker.contact;
    let is_news = invitation.answers.insert(attendee.address().into(), answer.clone()).as_ref() != Some(&answer);
    let proof = if message.speaker.trust == Trust::Unproven { " Their mail is unproven." } else { "" };
    let text = format!(
        "{}\nThe answer of {} is: {answer}.{proof}",
        verbatim(&format!("{}\n{}", invitation.title, persona.zone().in_full(invitation.start))),
        attendee.label()
    );
    let subject = format!("{} has answered an invitation: {answer}", attendee.label());
    let notice = outgoing::to_person(&persona, &invitation.host, None, &subject, text);
    let notice = notice.filter(|_| is_news && invitation.host != *attendee);
    let notice = notice.map(|parcel| Parcel { id: MessageId::from(&*job.id).name(Output::Rsvp), ..parcel });
    gateway.hub.save_invitation(&job.id, invitation, notice).await?;
    Ok(answer != "declined" || job.envelope.handling != Handling::Run)
}

/// Finds the invitation that the mail answers. Only an attendee's own answer to the latest version counts.
async fn find_answer(gateway: &Gateway, job: &Job) -> store::Result<Option<(Invitation, String)>> {
    let (sender, raw) =
        (&job.envelope.message.speaker.contact, gateway.hub.original(&job.id).await?.unwrap_or_default());
    let invitations = gateway.hub.invitations(&job.envelope.persona).await?;
    let is_invited =
        |it: &&Invitation| !it.is_cancelled && it.attendees.iter().any(|one| Contact::email(one) == *sender);
    if !invitations.iter().any(|it| is_invited(&it)) {
        return Ok(None);
    }
    let files = tokio::task::block_in_place(|| mail::read(&raw)).map(|mail| mail.attachments).unwrap_or_default();
    let texts = files.iter().filter(|it| is_calendar(&(*it).into())).map(|it| mail::decode_text(&it.bytes, None));
    let replies: Vec<_> = texts.flat_map(|text| parse(&text)).filter(|it| method(it) == Some("REPLY")).collect();
    Ok(replies.iter().flat_map(|reply| &reply.components).find_map(|event| {
        let invitation = invitations.iter().filter(is_invited).find(|it| event.uid() == Some(&it.uid))?;
        let sequence = event.property(&ICalendarProperty::Sequence).and_then(|it| it.values.first()?.as_integer());
        let mut attendees = event.properties(&ICalendarProperty::Attendee);
        let own =
            attendees.find(|it| it.calendar_address().is_some_and(|it| it.eq_ignore_ascii_case(sender.address())))?;
        let answer = own.parameter(&ICalendarParameterName::Partstat)?.as_text()?.to_lowercase();
        let is_current = sequence.unwrap_or(0) >= invitation.sequence.into();
        (is_current && ["accepted", "declined", "tentative"].contains(&&*answer)).then(|| (invitation.clone(), answer))
    }))
}
