//! The `send_email` tool. Mail to the reply's recipients becomes the reply; mail to others has stricter rules.

use postal::address::Address;
use schemars::JsonSchema;
use serde::Deserialize;

use super::attach::{self, Files};
use super::{Builtin, Done, Error, Invocation, Roles, UNPROVEN_AND_PRIVATE, files};
use crate::envelope::{Contact, EMAIL, Envelope, Said};
use crate::harness::{Context, Reply};
use crate::outgoing;
use crate::persona::MemorySharing;

const IS_THE_REPLY: &str = " This is your reply, sent when you finish. Any text that you write now is not sent.";

pub const NAME: &str = "send_email";

pub const TOOL: Builtin = Builtin {
    open_for: Some("as the reply"),
    // A plain reply needs no call. A scheduled run needs the tool to set a subject or to mail each reader separately.
    is_of_use: |run| run.envelope.scheduled || writes_to_others(run) || can_attach(run),
    shows: |run, argument| argument != "attachments" || can_attach(run),
    ..Builtin::new::<Arguments>(
        NAME,
        "Send a mail. To the person whom you are answering, it is your reply; a plain reply needs no call.",
        |call| Box::pin(run(call)),
    )
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// Mail addresses.
    to: Vec<String>,
    /// A reply keeps its own.
    #[serde(default)]
    subject: String,
    /// Markdown.
    #[serde(alias = "text")]
    body: String,
    /// Each is public/NAME, received/NAME for a file of this conversation, or a path in your folder.
    #[serde(default)]
    attachments: Vec<String>,
}

fn writes_to_others(run: &Context<'_>) -> bool {
    run.may_use(NAME, None, Roles::Admins)
}

fn can_attach(run: &Context<'_>) -> bool {
    let has_folder = run.may_use(files::READ.name, files::READ.group, files::READ.grant);
    run.has_files || has_folder || !run.persona.public_files().is_empty()
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let mail: Arguments = call.arguments()?;
    if mail.body.trim().is_empty() && mail.attachments.is_empty() {
        return Err(Error::refused("the mail is empty."));
    }
    // On channels other than email, sending to the speaker is how the model attaches files to its reply.
    let speaker = &call.run.envelope.message.speaker.contact;
    if speaker.channel() != EMAIL
        && matches!(&mail.to[..], [to] if [speaker.as_str(), speaker.address()].contains(&to.trim()))
    {
        let attachments = attach::read(call, mail.attachments).await?.attachments;
        return Ok(Done::text(IS_THE_REPLY.trim()).replying(Reply { text: mail.body, subject: None, attachments }));
    }
    let to = recipients(&mail.to, call.run.config.limits.reply_recipients.get())?;
    let others: Vec<_> = to.iter().filter(|one| !gets_reply(call.run.envelope, one, &to)).cloned().collect();
    let files = attach::read(call, mail.attachments.clone()).await?;
    let mut done = match others.is_empty() {
        true => Done::default(),
        false => write_to_others(call, &others, &mail, &files).await?,
    };
    if others.len() < to.len() && !call.approved {
        done.result.text += IS_THE_REPLY;
        let subject = Some(mail.subject).filter(|subject| !subject.trim().is_empty());
        done = done.replying(Reply { text: mail.body, subject, attachments: files.attachments });
    }
    Ok(done)
}

pub(super) fn recipients(given: &[String], limit: usize) -> Result<Vec<Address>, Error> {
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

/// Returns the whole addresses in `text`, so that `ann@a.example` is not found in `joann@a.example.net`.
pub(super) fn addresses_in(text: &str) -> impl Iterator<Item = Address> {
    let pieces = text.split(|c: char| c.is_whitespace() || "<>,;:\"()[]，。、：（）".contains(c));
    let trimmed = pieces.map(|piece| piece.trim_matches(|c: char| !c.is_alphanumeric() && c != '_'));
    trimmed.filter(|piece| piece.contains('@')).filter_map(|piece| piece.parse().ok())
}

/// Returns whether `address` gets this mail as the reply. A responsibility may mail its readers separately, so its mail
/// is the reply only if it goes to all of them.
fn gets_reply(envelope: &Envelope, address: &Address, to: &[Address]) -> bool {
    let (contact, readers) = (Contact::email(address), envelope.reply_recipients());
    let is_to_all = readers.iter().all(|reader| to.iter().any(|one| Contact::email(one) == *reader));
    let is_speaker = contact == envelope.message.speaker.contact && !readers.is_empty();
    is_speaker || readers.contains(&contact) && (is_to_all || !envelope.may_write_to.contains(&contact))
}

async fn write_to_others(
    call: &Invocation<'_>,
    to: &[Address],
    mail: &Arguments,
    files: &Files,
) -> Result<Done, Error> {
    let (run, contacts) = (call.run, to.iter().map(Contact::email).collect::<Vec<_>>());
    let outsiders: Vec<_> = to.iter().filter(|one| !run.envelope.readers().contains(&Contact::email(one))).collect();
    let limit = run.config.limits.reply_recipients.get();
    if !outsiders.is_empty() && !writes_to_others(run) {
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
    if let Some(why) = reason_to_hold(call, &contacts, &outsiders, files.is_private) {
        let files: String = mail.attachments.iter().map(|path| format!("Attachment: {path:?}\n")).collect();
        let text = format!("send_email ({why})\nTo: {}\nSubject: {:?}\n{files}\n{}", list(to), mail.subject, mail.body);
        return Err(Error::NeedsApproval(text));
    }
    let said = Said { attachments: files.attachments.clone(), ..mail.body.clone().into() };
    let (parcel, record) =
        outgoing::message(run.persona, call.key(), run.thread(), run.envelope, &live, &mail.subject, said);
    let text = format!("Sent to {}. {}", list(&live), if dead.is_empty() { "" } else { &left_out });
    Ok(Done { parcel: Some(parcel), sent: Some(record), ..Done::text(text.trim()) })
}

/// Returns why the mail needs approval, if it does. `outsiders` are the recipients outside the run's audience.
pub(super) fn reason_to_hold(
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
