//! To those who get the reply anyway, the mail is the reply. Anyone else gets a mail of their own, under stricter rules.

use std::io;

use postal::address::Address;
use serde::Deserialize;

use super::catalog::{UNPROVEN_AND_PRIVATE, is_granted};
use super::files::{self, Folder, MAX_FILE_BYTES};
use super::{Builtin, Done, Error, Invocation, Parameter};
use crate::envelope::{Contact, EMAIL, Envelope, Said};
use crate::harness::Reply;
use crate::mail::Attachment;
use crate::outgoing;
use crate::persona::MemorySharing;

const IS_THE_REPLY: &str = " This is your reply, sent when you finish. Any text that you write now is not sent.";
const MAX_ATTACHMENTS: usize = 20;

pub const NAME: &str = "send_email";

pub const TOOL: Builtin = Builtin {
    parameters: &[
        Parameter::texts("to", "Mail addresses."),
        Parameter::text("subject", "A reply keeps its own."),
        Parameter::text("body", "Markdown."),
        Parameter::texts("attachments", "Paths in your folder.")
            .optional_where(|run| is_granted(run, files::READ.name)),
    ],
    open_for: Some("as the reply"),
    // A plain reply needs no call. A scheduled run gives its mail a subject, or writes to each reader apart.
    is_of_use: |run| run.envelope.scheduled || [NAME, files::READ.name].iter().any(|tool| is_granted(run, tool)),
    ..Builtin::new(
        NAME,
        "Send a mail. To the person whom you are answering, it is your reply; a plain reply needs no call.",
        |call| Box::pin(run(call)),
    )
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    to: Vec<String>,
    #[serde(default)]
    subject: String,
    #[serde(alias = "text")]
    body: String,
    #[serde(default)]
    attachments: Vec<String>,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let mail: Arguments = call.arguments()?;
    if mail.body.trim().is_empty() && mail.attachments.is_empty() {
        return Err(Error::refused("the mail is empty."));
    }
    // Where the reply is no mail, this is the way to attach files to it.
    let speaker = &call.run.envelope.message.speaker.contact;
    if speaker.channel() != EMAIL
        && matches!(&mail.to[..], [to] if [speaker.as_str(), speaker.address()].contains(&to.trim()))
    {
        let attachments = attach(call, mail.attachments).await?;
        return Ok(Done::text(IS_THE_REPLY.trim()).replying(Reply { text: mail.body, subject: None, attachments }));
    }
    let to = recipients(&mail.to, call.run.config.limits.reply_recipients.get())?;
    let others: Vec<_> = to.iter().filter(|one| !gets_reply(call.run.envelope, one, &to)).cloned().collect();
    let attachments = attach(call, mail.attachments.clone()).await?;
    let mut done = match others.is_empty() {
        true => Done::default(),
        false => write_to_others(call, &others, &mail, attachments.clone()).await?,
    };
    if others.len() < to.len() && !call.approved {
        done.result.text += IS_THE_REPLY;
        let subject = Some(mail.subject).filter(|subject| !subject.trim().is_empty());
        done = done.replying(Reply { text: mail.body, subject, attachments });
    }
    Ok(done)
}

fn recipients(given: &[String], limit: usize) -> Result<Vec<Address>, Error> {
    let mut to = Vec::new();
    for text in given {
        let mut found = addresses_in(text).peekable();
        if found.peek().is_none() {
            return Err(Error::refused(format!("{text:?} is not a mail address.")));
        }
        for address in found {
            to.extend((!to.contains(&address)).then_some(address));
            if to.len() > limit {
                return Err(Error::refused(format!("a mail goes to at most {limit} addresses.")));
            }
        }
    }
    if to.is_empty() { Err(Error::refused("name at least one address.")) } else { Ok(to) }
}

/// Each whole address, so that `ann@a.example` is not found in `joann@a.example.net`.
fn addresses_in(text: &str) -> impl Iterator<Item = Address> {
    let pieces = text.split(|c: char| c.is_whitespace() || "<>,;:\"()[]，。、：（）".contains(c));
    let trimmed = pieces.map(|piece| piece.trim_matches(|c: char| !c.is_alphanumeric() && c != '_'));
    trimmed.filter(|piece| piece.contains('@')).filter_map(|piece| piece.parse().ok())
}

/// A responsibility may write to each of its readers apart, so there only a mail to all of them is the reply.
fn gets_reply(envelope: &Envelope, address: &Address, to: &[Address]) -> bool {
    let (contact, readers) = (Contact::email(address), envelope.reply_recipients());
    let is_to_all = readers.iter().all(|reader| to.iter().any(|one| Contact::email(one) == *reader));
    let is_speaker = contact == envelope.message.speaker.contact && !readers.is_empty();
    is_speaker || readers.contains(&contact) && (is_to_all || !envelope.may_write_to.contains(&contact))
}

async fn attach(call: &Invocation<'_>, paths: Vec<String>) -> Result<Vec<Attachment>, Error> {
    if paths.is_empty() {
        return Ok(Vec::new());
    } else if !is_granted(call.run, files::READ.name) {
        return Err(Error::refused("files may not be attached for this sender."));
    } else if paths.len() > MAX_ATTACHMENTS {
        return Err(Error::refused(format!("a mail has at most {MAX_ATTACHMENTS} attachments.")));
    }
    let read_all = move |folder: &Folder| {
        let mut size = 0;
        let read = |path: &String| {
            let file = folder.attachment(path).map_err(|error| io::Error::other(format!("{path}: {error}")))?;
            size += file.bytes.len() as u64;
            let too_large = || io::Error::other(format!("together they are over {} MiB", MAX_FILE_BYTES >> 20));
            (size <= MAX_FILE_BYTES).then_some(file).ok_or_else(too_large)
        };
        paths.iter().map(read).collect()
    };
    Folder::with(call.run, read_all).await
}

async fn write_to_others(
    call: &Invocation<'_>,
    to: &[Address],
    mail: &Arguments,
    attachments: Vec<Attachment>,
) -> Result<Done, Error> {
    let (run, contacts) = (call.run, to.iter().map(Contact::email).collect::<Vec<_>>());
    let outsiders: Vec<_> = to.iter().filter(|one| !run.envelope.readers().contains(&Contact::email(one))).collect();
    let limit = run.config.limits.reply_recipients.get();
    if !outsiders.is_empty() && !is_granted(run, NAME) {
        return Err(Error::refused("for this sender, mail can go only to those who get your reply."));
    } else if !outsiders.is_empty() && call.exposure.private && !run.is_proven() {
        return Err(Error::refused(UNPROVEN_AND_PRIVATE));
    } else if call.background.mailed + to.len() > limit.max(run.envelope.may_write_to.len()) {
        return Err(Error::refused(format!("one run mails at most {limit} others.")));
    } else if mail.subject.trim().is_empty() {
        return Err(Error::refused("a mail to others needs a subject."));
    }
    let dead = run.suppressed(contacts.clone()).await?;
    let (dead, live): (Vec<_>, Vec<_>) = to.iter().cloned().partition(|one| dead.contains(&Contact::email(one)));
    let list = |addresses: &[Address]| addresses.iter().map(Address::as_str).collect::<Vec<_>>().join(", ");
    let left_out = format!("Nothing is sent to {}: earlier mail bounced for good.", list(&dead));
    if live.is_empty() {
        return Err(Error::Refused(left_out));
    }
    if let Some(why) = reason_to_hold(call, &contacts, &outsiders, !attachments.is_empty()) {
        let files: String = mail.attachments.iter().map(|path| format!("Attachment: {path:?}\n")).collect();
        let text = format!("send_email ({why})\nTo: {}\nSubject: {:?}\n{files}\n{}", list(to), mail.subject, mail.body);
        return Err(Error::NeedsApproval(text));
    }
    let said = Said { attachments, ..mail.body.clone().into() };
    let (parcel, record) =
        outgoing::message(run.persona, call.key(), run.thread(), run.envelope, &live, &mail.subject, said);
    let text = format!("Sent to {}. {}", list(&live), if dead.is_empty() { "" } else { &left_out });
    Ok(Done { parcel: Some(parcel), sent: Some(record), ..Done::text(text.trim()) })
}

/// `outsiders` are those of `to` who are not in the run's audience.
fn reason_to_hold(
    call: &Invocation<'_>,
    to: &[Contact],
    outsiders: &[&Address],
    attaches: bool,
) -> Option<&'static str> {
    let (run, profile) = (call.run, &call.run.persona.profile);
    let is_private = attaches || call.exposure.private && profile.memory_sharing != Some(MemorySharing::Shared);
    let is_unasked = || {
        let written = call.background.speakers_words(run);
        outsiders.iter().any(|outsider| !addresses_in(&written).any(|address| address == **outsider))
    };
    match () {
        () if call.approved => None,
        () if run.needs_approval(to) => Some("this persona's mail is held"),
        () if outsiders.is_empty() => None,
        () if is_private && !run.standing().is_admin() => Some("it may carry what its recipient was no party to"),
        () if call.exposure.foreign && run.persona.grants().needs_approval(NAME, None) && is_unasked() => {
            Some("the run has read somebody else's text, and the sender did not write this address")
        }
        () => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_addresses_are_found() {
        let text =
            "Ask \"Doe, J\" <J@a.example>, *b@b.example.net* or [o'c@c.example](mailto:d@d.example). Not @e or f@.";
        let found: Vec<_> = addresses_in(text).map(|address| address.folded().to_owned()).collect();
        assert_eq!(found, ["j@a.example", "b@b.example.net", "o'c@c.example", "d@d.example"]);
    }
}
