//! Builds the mail that asks the team to approve a draft.

use crate::checks::{self, Fault};
use crate::envelope::{Contact, Envelope, Message, Said, new_id};
use crate::gateway::Gateway;
use crate::ids::{self, MessageId, Output};
use crate::outgoing::{self, verbatim};
use crate::persona::Persona;
use crate::store::{self, Answer, DraftState, Parcel, Proposal, Purpose, Teammate};
use crate::ticket::Ticket;
use crate::work::Outbound;
use crate::{mail, team};

/// Turns job `id`'s reply to `envelope` into a draft, with the mail that asks for its approval.
pub(crate) fn hold(
    gateway: &Gateway,
    persona: &Persona,
    readers: &[Teammate],
    id: &MessageId,
    envelope: &Envelope,
    (said, faults): (Said, Vec<Fault>),
) -> Answer {
    let (id, ticket, proposal) = (id.name(Output::Draft), Ticket::generate(), Proposal::Reply(said));
    let parcels = requests(gateway, persona, readers, (&id, &ticket), envelope, (&proposal, &faults));
    Answer { parcels, draft: Some((id, ticket, proposal)), faults, ..Answer::default() }
}

/// Lists the parts of a program's mail that its draft does not show, so that nobody approves what they have not seen.
pub(crate) fn unseen_parts(Outbound { agent_mail, bcc, said, .. }: &Outbound) -> Vec<Fault> {
    let Some(form) = agent_mail.as_ref().map(|asked| &asked.form) else { return Vec::new() };
    let in_html = form.html.as_deref().map(mail::html_to_text);
    let parts = (bcc.iter().map(|copy| format!("it also goes to {} as a blind copy", copy.address())))
        .chain(form.reply_to.iter().map(|mailbox| format!("answers to it go to {}", mailbox.address)))
        .chain(form.headers.iter().map(|(name, value)| format!("it has the header {name}: {value}")))
        .chain(
            (in_html.filter(|text| !text.split_whitespace().eq(said.text.split_whitespace())))
                .map(|text| format!("most readers see its HTML, which says: {text}")),
        );
    parts.map(|reason| Fault { quote: String::new(), reason }).collect()
}

/// Returns the members who are asked to approve the thread's drafts.
pub(crate) async fn readers(gateway: &Gateway, persona: &Persona, thread: &str) -> store::Result<Vec<Teammate>> {
    team::responsible(gateway, persona.id(), gateway.hub.desk_state(thread).await?.assignee.as_deref()).await
}

/// Builds new approval requests for the thread's pending drafts, each paired with the id of the message that it quotes.
pub(crate) async fn ask_again(
    gateway: &Gateway,
    persona: &Persona,
    thread: &str,
    readers: &[Teammate],
) -> store::Result<Vec<(String, Parcel)>> {
    let mut mails = Vec::new();
    for draft in gateway.hub.drafts_in(thread).await?.iter().filter(|draft| draft.state == DraftState::Pending) {
        let proposal = (&draft.proposal, &*gateway.hub.faults_of(&draft.id).await?);
        let parcels = requests(gateway, persona, readers, (&draft.id, &draft.ticket), &draft.envelope, proposal);
        mails.extend(parcels.into_iter().map(|parcel| (draft.message.clone(), Parcel { id: new_id(), ..parcel })));
    }
    Ok(mails)
}

/// Builds an approval request for the owner, or `None` if there is no owner. `draft list` shows the draft either way.
pub fn request(
    gateway: &Gateway,
    persona: &Persona,
    draft: (&str, &Ticket),
    envelope: &Envelope,
    proposal: &Proposal,
) -> Option<Parcel> {
    requests(gateway, persona, &[team::owner(gateway)], draft, envelope, (proposal, &[])).pop()
}

/// Builds the approval requests: one mail to all `readers`, and a chat message if the owner is reached by chat.
pub(crate) fn requests(
    gateway: &Gateway,
    persona: &Persona,
    readers: &[Teammate],
    (id, ticket): (&str, &Ticket),
    envelope: &Envelope,
    (proposal, faults): (&Proposal, &[Fault]),
) -> Vec<Parcel> {
    let (heading, how, proposed, attachments) = match proposal {
        Proposal::Reply(said) => {
            let recipients = envelope.reply_recipients();
            let to = recipients.iter().map(Contact::label).collect::<Vec<_>>().join(", ");
            let how = "`approve`, `reject`, or `edit` with your own text below it";
            ("Draft", how, format!("To: {to}\n\n{}", checks::annotated(&said.text, faults)), said.attachments.clone())
        }
        Proposal::Call(call) => ("Action", "`approve` or `reject`", call.description.clone(), Vec::new()),
    };
    // Only the configured `http.url` is linked, because a local address would not work on another machine.
    let console = gateway.config.http.url.as_ref().and_then(|url| url.join("/drafts").ok());
    let console = console.map(|url| format!(" So does the console: <{url}>")).unwrap_or_default();
    let text = |what: &str| {
        format!(
            "{ticket}: answer this {what} with {how} as the first line. `protege draft approve {id}` works too.{console}\n\n\
         Proposed:\n\n{}\nIn answer to:\n\n{}",
            verbatim(&proposed),
            quoted(&envelope.message),
        )
    };
    let subject = format!("{heading} to approve: {}", envelope.message.subject);
    let addresses: Vec<_> = readers.iter().filter_map(|reader| team::mail::address_of(gateway, reader)).collect();
    let by_mail = (!addresses.is_empty()).then(|| {
        outgoing::with_ticket_to_all(persona, &addresses, ticket, &subject, text("mail"), attachments.clone())
    });
    let by_chat = (addresses.len() < readers.len())
        .then(|| outgoing::to_owner(&gateway.config, persona, Some(ticket), &subject, text("message"), attachments));
    let ids = [ids::request_for(id), ids::request_for(&ids::request_for(id))];
    let parcels = by_mail.into_iter().chain(by_chat.flatten()).zip(ids);
    parcels.map(|(parcel, id)| Parcel { id, purpose: Purpose::Notice, ..parcel }).collect()
}

pub(super) fn quoted(message: &Message) -> String {
    let files: String = message.attachments.iter().map(|file| format!("Attachment: {}\n", file.name)).collect();
    verbatim(&format!("From: {}\n{files}\n{}", message.speaker.describe(), message.own_words().trim()))
}
