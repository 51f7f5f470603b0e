//! Sends, changes or cancels an invitation. An outsider's run may invite only the errand's people, at a free time.

use chrono::{TimeDelta, Utc};
use postal::address::Address;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{GROUP, busy_times};
use crate::calendar::imip;
use crate::envelope::{Contact, EMAIL, Route, Said, Trust};
use crate::harness::Context;
use crate::harness::tools::send_email::{reason_to_hold, recipients};
use crate::harness::tools::{Builtin, Done, Error, Invocation, times};
use crate::outgoing::{self, verbatim};
use crate::persona::BusinessHours;
use crate::store::Invitation;

const USUAL_MINUTES: u32 = 30;
const LONGEST_MINUTES: u32 = 24 * 60;
const TEXT_CHARS: usize = 2_000;
/// Each change mails every attendee, so the number that an outsider can cause is limited.
const MAX_CHANGES: u32 = 10;

pub const TOOL: Builtin = Builtin {
    group: GROUP,
    shows: |run, argument| run.outsiders_errand().is_none() || !["with", "id"].contains(&argument),
    ..Builtin::new::<Arguments>(
        "invite",
        "Send a calendar invitation for a time that is agreed, or change or cancel one. It is a mail of its own.",
        |call| Box::pin(run(call)),
    )
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[serde(alias = "summary")]
    title: Option<String>,
    /// A local time (2030-01-31 09:00), or a time with its offset (RFC 3339).
    start: Option<String>,
    /// 30 unless given.
    minutes: Option<u32>,
    location: Option<String>,
    notes: Option<String>,
    /// Mail addresses to invite, besides those who get your reply.
    #[serde(default)]
    with: Vec<String>,
    /// Of an invitation to change or cancel. What you do not give stays.
    id: Option<String>,
    #[serde(default)]
    cancel: bool,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let (arguments, run): (Arguments, _) = (call.arguments()?, call.run);
    if run.has_sent(&call.key()).await? {
        return Ok(Done::text("It is sent."));
    }
    let known = run.invitations().await?;
    let earlier = match (run.outsiders_errand(), &arguments.id) {
        (Some(_), _) if known.iter().map(|it| it.sequence + 1).sum::<u32>() > MAX_CHANGES => {
            return Err(Error::refused("this errand may send no more invitations."));
        }
        (Some(_), _) => known.into_iter().find(|it| !it.is_cancelled),
        (None, Some(id)) => {
            let found = known.into_iter().find(|it| it.uid == id.trim() && !it.is_cancelled);
            Some(found.ok_or(Error::refused("there is no such invitation."))?)
        }
        (None, None) => None,
    };
    let before = match earlier {
        Some(it) => Invitation { sequence: it.sequence + 1, answers: Default::default(), ..it },
        None if arguments.cancel => return Err(Error::refused("there is no invitation to cancel; give its id.")),
        None if arguments.start.is_none() => return Err(Error::refused("a new invitation needs a start.")),
        None => blank(run).await?,
    };
    let invitation = changed(run, before, arguments)?;
    if run.outsiders_errand().is_some() && !invitation.is_cancelled {
        let hours =
            run.persona.additions().business_hours.clone().unwrap_or_else(|| BusinessHours::usual(run.persona.zone()));
        let is_within_hours = hours.spans(invitation.start, invitation.end) == [(invitation.start, invitation.end)];
        if !is_within_hours
            && run.persona.additions().calendar.is_some()
            && run.errand().is_some_and(|it| it.errand.answers.is_empty())
        {
            return Err(Error::refused("that time is outside working hours. Ask your principal first."));
        }
        let busy = busy_times(run, (invitation.start, invitation.end)).await?;
        if busy.iter().any(|event| event.uid != invitation.uid) {
            return Err(Error::refused("that time is not free."));
        }
    }
    send(call, invitation).await
}

async fn blank(run: &Context<'_>) -> Result<Invitation, Error> {
    let (errand, speaker) = (run.find_errand().await?, &run.envelope.message.speaker);
    let owner = run.config.owner_contact.as_ref().filter(|_| speaker.trust == Trust::Operator);
    let host = errand.as_ref().map_or(owner.unwrap_or(&speaker.contact), |errand| &errand.principal).clone();
    let invited = errand.as_ref().map_or_else(|| run.envelope.reply_recipients(), |errand| errand.outsiders.clone());
    let by_mail = invited.iter().chain([&host]).filter(|it| it.channel() == EMAIL);
    let organizer = match &run.envelope.route {
        Some(Route::Mail(route)) => route.from.clone(),
        _ => run.persona.sender().clone(),
    };
    Ok(Invitation {
        // The UID is unguessable, so only those who were invited can answer.
        uid: format!("{:032x}@{}", rand::random::<u128>(), organizer.domain()),
        persona: run.persona.id().into(),
        errand: errand.as_ref().map(|it| it.errand.id.clone()),
        attendees: by_mail.filter_map(|it| it.address().parse().ok()).collect(),
        host,
        organizer,
        answers: Default::default(),
        sequence: 0,
        title: String::new(),
        start: Utc::now(),
        end: Utc::now() + TimeDelta::minutes(USUAL_MINUTES.into()),
        location: String::new(),
        notes: String::new(),
        is_cancelled: false,
    })
}

fn changed(run: &Context<'_>, mut it: Invitation, arguments: Arguments) -> Result<Invitation, Error> {
    let Arguments { title, start, minutes, location, notes, with, cancel, .. } = arguments;
    let minutes = minutes.map_or((it.end - it.start).num_minutes(), i64::from);
    it.start = start.map_or(Ok(it.start), |text| times::ahead(run, "start", &text, 366))?;
    (it.end, it.is_cancelled) = (it.start + TimeDelta::minutes(minutes), cancel);
    for (field, text) in [(&mut it.title, title), (&mut it.location, location), (&mut it.notes, notes)] {
        *field = text.map_or(field.clone(), |text| text.trim().chars().take(TEXT_CHARS).collect());
    }
    let limit = run.config.limits.reply_recipients.get();
    if !with.is_empty() && run.outsiders_errand().is_none() {
        it.attendees.extend(recipients(&with, limit)?);
    }
    let mut seen = Vec::new();
    it.attendees.retain(|attendee| {
        !seen.contains(attendee) && {
            seen.push(attendee.clone());
            true
        }
    });
    match () {
        () if it.title.is_empty() => Err(Error::refused("it needs a title.")),
        () if !(1..=LONGEST_MINUTES.into()).contains(&minutes) => {
            Err(Error::refused("it lasts from a minute to a day."))
        }
        () if !(1..=limit + 1).contains(&it.attendees.len()) => {
            Err(Error::refused(format!("invite 1 to {limit} people.")))
        }
        () => Ok(it),
    }
}

async fn send(call: &Invocation<'_>, invitation: Invitation) -> Result<Done, Error> {
    let (run, zone) = (call.run, call.run.persona.zone());
    let Invitation { uid, title, start, end, location, notes, attendees, .. } = &invitation;
    let kind = match invitation.sequence {
        _ if invitation.is_cancelled => "Cancelled",
        0 => "Invitation",
        _ => "Updated invitation",
    };
    let who = attendees.iter().map(Address::as_str).collect::<Vec<_>>().join(", ");
    let when = format!("{}, for {} minutes", zone.in_full(*start), (*end - *start).num_minutes());
    let place = if location.is_empty() { String::new() } else { format!("Where: {location}\n") };
    let details = format!("{kind}: {title}\nWhen: {when}\n{place}Who: {who}\n\n{notes}");

    let (readers, contacts) = (run.envelope.readers(), attendees.iter().map(Contact::email).collect::<Vec<_>>());
    let is_party = |it: &Contact| {
        readers.contains(it) || *it == invitation.host || run.errand().is_some_and(|e| e.errand.includes(it))
    };
    let outsiders: Vec<_> = attendees.iter().filter(|it| !is_party(&Contact::email(it))).collect();
    if !outsiders.is_empty() && !run.is_proven() {
        return Err(Error::refused("for an unproven sender, only those who get your reply can be invited."));
    } else if let Some(why) = reason_to_hold(call, &contacts, &outsiders, false) {
        return Err(Error::NeedsApproval(format!("invite ({why})\n{details}")));
    }
    let dead = run.suppressed(contacts).await?;
    let to: Vec<_> = attendees.iter().filter(|it| !dead.contains(&Contact::email(it))).cloned().collect();
    if to.is_empty() {
        return Err(Error::refused("earlier mail to these addresses has bounced for good."));
    }
    let said = Said {
        attachments: vec![imip::request(&invitation, run.persona.profile.name(), zone)],
        ..verbatim(&details).into()
    };
    let mut cause = run.envelope.clone();
    if let Some(Route::Mail(route)) = &mut cause.route {
        route.from = invitation.organizer.clone();
    }
    let (parcel, record) =
        outgoing::message(run.persona, call.key(), run.thread(), &cause, &to, &format!("{kind}: {title}"), said);
    let text = format!("Sent to {} people. {kind} for {when}. id={uid}", to.len());
    run.save_invitation(invitation, parcel).await?;
    Ok(Done { sent: Some(record), ..Done::text(text) })
}
