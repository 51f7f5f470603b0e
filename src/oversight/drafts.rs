//! The mail that asks the owner about a draft.

use crate::envelope::{Contact, Envelope, Message, Said};
use crate::gateway::Gateway;
use crate::ids::{self, MessageId, Output};
use crate::outgoing::{self, verbatim};
use crate::persona::Persona;
use crate::store::{Answer, Parcel, Proposal, Purpose};
use crate::ticket::Ticket;

/// The reply that the job `id` has for `envelope`, as a draft, with the mail that asks about it.
pub(crate) fn hold(gateway: &Gateway, persona: &Persona, id: &MessageId, envelope: &Envelope, said: Said) -> Answer {
    let (id, ticket, proposal) = (id.name(Output::Draft), Ticket::generate(), Proposal::Reply(said));
    let parcels = Vec::from_iter(request(gateway, persona, (&id, &ticket), envelope, &proposal));
    Answer { parcels, records: Vec::new(), draft: Some((id, ticket, proposal)) }
}

/// `None` without an owner; `draft list` shows it either way.
pub fn request(
    gateway: &Gateway,
    persona: &Persona,
    (id, ticket): (&str, &Ticket),
    envelope: &Envelope,
    proposal: &Proposal,
) -> Option<Parcel> {
    let what = if gateway.config.owner.is_some() { "mail" } else { "message" };
    let (heading, how, proposed, attachments) = match proposal {
        Proposal::Reply(said) => {
            let recipients = envelope.reply_recipients();
            let to = recipients.iter().map(Contact::label).collect::<Vec<_>>().join(", ");
            let how = "`approve`, `reject`, or `edit` with your own text below it";
            ("Draft", how, format!("To: {to}\n\n{}", said.text), said.attachments.clone())
        }
        Proposal::Call(call) => ("Action", "`approve` or `reject`", call.description.clone(), Vec::new()),
    };
    let text = format!(
        "{ticket}: answer this {what} with {how} as the first line. `protege draft approve {id}` works too.\n\n\
         Proposed:\n\n{}\nIn answer to:\n\n{}",
        verbatim(&proposed),
        quoted(&envelope.message),
    );
    let subject = format!("{heading} to approve: {}", envelope.message.subject);
    let parcel = outgoing::to_owner(&gateway.config, persona, Some(ticket), &subject, text, attachments)?;
    Some(Parcel { id: ids::request_for(id), purpose: Purpose::Notice, ..parcel })
}

pub(super) fn quoted(message: &Message) -> String {
    let files: String = message.attachments.iter().map(|file| format!("Attachment: {}\n", file.name)).collect();
    verbatim(&format!("From: {}\n{files}\n{}", message.speaker.describe(), message.own_words().trim()))
}
