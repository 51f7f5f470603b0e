//! "Remind me on Friday": the speaker's message comes up once more, in its thread and with no more trust than it had.

use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, TimeDelta, Utc};
use humantime_serde::re::humantime::parse_duration;
use serde::Deserialize;

use super::{Builtin, Done, Error, Invocation, Parameter, Roles};
use crate::envelope::{Envelope, Handling, Message, Trust};
use crate::store::FollowUp;

const NOTE_CHARS: usize = 400;
const FURTHEST: TimeDelta = TimeDelta::days(366);
/// Anyone can claim any address, and each follow-up is a mail to it.
const UNPROVEN_QUOTA: u32 = 1;
const DEFAULT_HOUR: u32 = 9;
const DUE: &str =
    "(The sender has written nothing new. The follow-up that you set in this thread is due: act on your note.)";

pub const TOOL: Builtin = Builtin {
    parameters: &[
        Parameter::text(
            "when",
            "A local time (2030-01-31 09:00), a time with its offset (RFC 3339), or a delay (90m, 3d).",
        ),
        Parameter::text("note", "What to do or say then, in a sentence or two."),
    ],
    grant: Roles::Anyone,
    offered: |config, _| config.limits.follow_ups > 0,
    ..Builtin::new(
        "follow_up",
        "Come back to this thread once at a later time, as for \"remind me on Friday\". You are then shown your note, \
         and what you write goes to the same people.",
        |call| Box::pin(run(call)),
    )
};

#[derive(Deserialize)]
struct Arguments {
    when: String,
    note: String,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let (Arguments { when, note }, run, now) = (call.arguments()?, call.run, Utc::now());
    if run.envelope.scheduled {
        return Err(Error::refused("a scheduled run cannot set a follow-up."));
    }
    if note.trim().is_empty() || note.chars().count() > NOTE_CHARS {
        return Err(Error::refused(format!("the note must have 1 to {NOTE_CHARS} characters.")));
    }
    let due_at = time(when.trim(), now).filter(|due| *due > now && *due <= now + FURTHEST).ok_or_else(|| {
        Error::refused(format!("`when` must be a time such as {}, within the next year.", in_words(now, "%F %R")))
    })?;
    let (speaker, limit) = (&run.envelope.message.speaker, run.config.limits.follow_ups);
    let quota = if speaker.trust >= Trust::Proven { limit } else { UNPROVEN_QUOTA };
    let follow_up = FollowUp {
        id: call.key(),
        persona: run.persona.id().into(),
        thread: run.thread().to_string(),
        speaker: speaker.contact.clone(),
        due_at,
        envelope: reminder(run.envelope, &note),
        note,
    };
    let due_at = run.set_follow_up(follow_up, quota).await?;
    let due_at = due_at.ok_or_else(|| Error::refused(format!("this sender may have no more than {quota} waiting.")))?;
    let done = Done::text(format!("Set for {}.", in_words(due_at, "%A, %-d %B %Y, %H:%M (UTC%:z)")));
    // The thread's later runs read the note, so they inherit what may have steered it.
    Ok(if call.exposure.foreign { done.foreign() } else { done })
}

/// The note is a header: in the text, a link or address in it would count as written by the speaker.
fn reminder(envelope: &Envelope, note: &str) -> Envelope {
    let Message { speaker, subject, parties, .. } = envelope.message.clone();
    let readers = envelope.readers();
    let parties = parties.into_iter().filter(|party| *party == speaker.contact || readers.contains(party)).collect();
    let headers = vec![("Your note".into(), note.into())];
    let message = Message { parties, headers, ..Message::new(speaker, subject, DUE.into()) };
    Envelope { message, handling: Handling::Run, scheduled: true, ..envelope.clone() }
}

fn time(text: &str, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    if let Ok(delay) = parse_duration(text.trim_start_matches("in ")) {
        return now.checked_add_signed(TimeDelta::from_std(delay).ok()?);
    }
    let text = text.replacen('T', " ", 1);
    let with_offset = ["%F %T%.f%#z", "%F %R%#z"].iter().find_map(|form| DateTime::parse_from_str(&text, form).ok());
    with_offset.map(|time| time.to_utc()).or_else(|| {
        let wall = ["%F %T%.f", "%F %R"].iter().find_map(|form| NaiveDateTime::parse_from_str(&text, form).ok());
        let wall = wall.or_else(|| text.parse::<NaiveDate>().ok()?.and_hms_opt(DEFAULT_HOUR, 0, 0))?;
        wall.and_local_timezone(Local).earliest().map(|time| time.to_utc())
    })
}

fn in_words(time: DateTime<Utc>, form: &str) -> String {
    time.with_timezone(&Local).format(form).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_models_write_them() {
        let now = "2030-01-31T06:00:00Z".parse().unwrap();
        for text in ["2h", "in 2 hours", "2030-01-31T08:00:00Z", "2030-01-31T10:00+02:00", "2030-01-31 03:00:00.0-0500"]
        {
            assert_eq!(time(text, now), Some(now + TimeDelta::hours(2)), "{text}");
        }
        for text in ["2030-02-01", "2030-02-01 09:00", "2030-02-01T09:00:00"] {
            assert_eq!(in_words(time(text, now).unwrap(), "%F %R"), "2030-02-01 09:00");
        }
        for text in ["", "Friday", "2030-02-30", "99999999999999y", "200000000y"] {
            assert_eq!(time(text, now), None, "{text}");
        }
    }
}
