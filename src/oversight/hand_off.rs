//! Passing a thread's messages on to a colleague.

use postal::address::Address;

use super::drafts::quoted;
use crate::config::Config;
use crate::envelope::Contact;
use crate::gateway::Gateway;
use crate::identity::Standing;
use crate::ids::{MessageId, Output};
use crate::mail::{self, Attachment};
use crate::outgoing::{self, verbatim};
use crate::persona::Persona;
use crate::store::{self, Handing, Job, Parcel};
use crate::team;
use crate::ticket::Ticket;

const OWNER: &str = "owner";
const EARLIER_MESSAGES: u32 = 30;

/// Returns the names and addresses of the people to whom the persona may hand a thread.
pub fn colleagues<'a>(gateway: &'a Gateway, persona: &'a Persona) -> impl Iterator<Item = (&'a str, &'a Address)> {
    colleagues_of(&gateway.config, persona)
}

pub(crate) fn colleagues_of<'a>(
    config: &'a Config,
    persona: &'a Persona,
) -> impl Iterator<Item = (&'a str, &'a Address)> {
    let named = persona.profile.hand_off.iter().map(|(name, address)| (name.trim(), address));
    named.chain(config.owner.iter().map(|owner| (OWNER, owner)))
}

/// Builds the mail that forwards the job's message to `colleague`. A `note` from the persona starts the hand-off, and
/// the mail then includes the earlier messages.
pub async fn pass_on(
    gateway: &Gateway,
    persona: &Persona,
    job: &Job,
    standing: &Standing,
    colleague: &Address,
    note: Option<&str>,
) -> store::Result<(Handing, Parcel)> {
    let (ticket, message) = (Ticket::generate(), &job.envelope.message);
    let recipients = job.envelope.reply_recipients();
    let mut text = format!(
        "{ticket}: {} stays silent in this thread. What you write in answer to this mail is sent from its address \
         to:\n\n{}\nAnswer with the one word `resume` to hand the thread back.\n\n",
        persona.profile.name(),
        verbatim(&recipients.iter().map(Contact::label).collect::<Vec<_>>().join(", ")),
    );
    if let Some(note) = note.filter(|note| !note.trim().is_empty()) {
        text += &format!("Its note:\n\n{}\n", verbatim(note));
    }
    text += &format!("The message:\n\n{}\n", quoted(message));
    if note.is_some() {
        let history = gateway.histories.of(persona.id()).await?;
        let threads = gateway.hub.related_threads(&job.thread).await?;
        let earlier = history.turns_in(threads, &standing.audience, EARLIER_MESSAGES).await?;
        for record in
            earlier.iter().rev().map(|filed| &filed.record).filter(|it| it.id != job.id && !it.is_prompted_by_gateway())
        {
            text += &format!("Before that:\n\n{}\n", quoted(&record.message));
        }
    }
    let subject = format!("Handed to you: {}", message.subject);
    let to = readers(gateway, persona, &job.thread, colleague).await?;
    let parcel = outgoing::with_ticket_to_all(persona, &to, &ticket, &subject, text, attachments(gateway, job).await?);
    let handing = Handing { colleague: Contact::email(colleague), ticket, begins: note.is_some() };
    Ok((handing, Parcel { id: MessageId::from(&*job.id).name(Output::HandOff), ..parcel }))
}

/// Returns the thread's assignee, or else the colleague. A hand-off to the owner goes to all the persona's members.
async fn readers(
    gateway: &Gateway,
    persona: &Persona,
    thread: &str,
    colleague: &Address,
) -> store::Result<Vec<Address>> {
    let assignee = gateway.hub.desk_state(thread).await?.assignee;
    let mut members = team::responsible(gateway, persona.id(), assignee.as_deref()).await?;
    members.retain(|member| {
        Some(&member.address) == assignee.as_ref() || gateway.config.owner.as_ref() == Some(colleague)
    });
    let addresses: Vec<_> = members.iter().filter_map(|member| team::mail::address_of(gateway, member)).collect();
    Ok(if addresses.is_empty() { vec![colleague.clone()] } else { addresses })
}

pub(super) async fn attachments(gateway: &Gateway, job: &Job) -> store::Result<Vec<Attachment>> {
    if job.envelope.message.attachments.is_empty() {
        return Ok(Vec::new());
    }
    let raw = gateway.hub.original(&job.id).await?.unwrap_or_default();
    Ok(tokio::task::block_in_place(|| mail::read(&raw)).map(|mail| mail.attachments).unwrap_or_default())
}
