//! What a member writes in the console: a reply, a reply to all, a forward or a new mail.

use anyhow::{Context, Result, bail, ensure};
use postal::address::Address;

use super::replies::{self, Sent};
use super::threads;
use crate::contact::{Contact, EMAIL};
use crate::envelope::{Envelope, Message, Route, Said, new_id};
use crate::gateway::Gateway;
use crate::harness::{Run, Scene};
use crate::identity;
use crate::mail::{Attachment, Mailbox};
use crate::outgoing::verbatim;
use crate::persona::{Persona, files_under};
use crate::store::{DeskState, Record, Teammate};
use crate::team::{Need, Scope};
use crate::work::Outbound;

/// The audit log's text for a forward. The id of the forward's new thread is appended.
pub(crate) const FORWARDED: &str = "forwarded a message in thread ";
const SAVED_REPLIES_FOLDER: &str = "replies";
const HISTORY_MESSAGES: u32 = 60;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Manner {
    #[default]
    Reply,
    ReplyToAll,
    Forward,
}

/// The composer's form. Each address field is a comma-separated list, as the member typed it.
#[derive(Default)]
pub(crate) struct MailForm {
    pub manner: Manner,
    /// The recipients of a forward or a new mail. A reply ignores this field.
    pub to: String,
    pub cc: String,
    pub bcc: String,
    /// The subject of a new mail. A reply or a forward ignores this field.
    pub subject: String,
    pub text: String,
    pub attachments: Vec<Attachment>,
    /// An idempotency key, which stays the same when the browser resubmits the form.
    pub attempt: Option<String>,
}

fn addresses(typed: &str) -> Result<Vec<Contact>> {
    let address = |entry: &str| {
        let bare = entry.rsplit('<').next().unwrap_or(entry).trim_end_matches('>').trim();
        bare.parse::<Address>()
            .ok()
            .map(|it| Contact::email(&it))
            .with_context(|| format!("{entry:?} is no mail address"))
    };
    typed.split([',', ';']).map(str::trim).filter(|entry| !entry.is_empty()).map(address).collect()
}

/// Builds the envelope with all recipients. Bcc addresses go in `may_write_to`, so that they count as readers.
async fn addressed(
    gateway: &Gateway,
    persona: &Persona,
    about: Option<&Record>,
    composed: &MailForm,
) -> Result<Envelope> {
    let mut envelope = match about {
        Some(record) if composed.manner != Manner::Forward => {
            replies::addressed(gateway, persona.id(), record.clone()).await?.1
        }
        _ => {
            let subject = about.map_or(composed.subject.trim().into(), |it| format!("Fwd: {}", it.message.subject));
            ensure!(!subject.is_empty(), "a new mail needs a subject");
            let route =
                replies::route_to(persona, &addresses(&composed.to)?, &subject).context("say whom it goes to")?;
            Envelope::new(persona.id(), Message::new(replies::operator(), subject, String::new()), Some(route))
        }
    };
    if let (Some(Route::Mail(route)), Some(_), Manner::Reply) = (&mut envelope.route, about, composed.manner) {
        route.to.truncate(1);
        route.cc.clear();
    }
    let (mut copies, mut blind) = (addresses(&composed.cc)?, addresses(&composed.bcc)?);
    if let Some(Record { message, .. }) = about.filter(|_| composed.manner == Manner::ReplyToAll) {
        let is_ours = |party: &Contact| {
            gateway.persona_at(party).is_some() || persona.mailboxes().any(|it| Contact::email(&it.address) == *party)
        };
        let was_copied =
            |party: &&Contact| party.channel() == EMAIL && **party != message.speaker.contact && !is_ours(party);
        copies.extend(message.parties.iter().filter(was_copied).cloned());
    }
    for copy in copies {
        let is_new = !envelope.reply_recipients().contains(&copy);
        let Some(Route::Mail(route)) = &mut envelope.route else { bail!("only a mail can have copies") };
        route.cc.extend(copy.address().parse::<Address>().ok().filter(|_| is_new).map(Mailbox::from));
    }
    ensure!(blind.is_empty() || matches!(envelope.route, Some(Route::Mail(_))), "only a mail can have copies");
    blind.retain(|copy| !envelope.reply_recipients().contains(copy));
    envelope.may_write_to = blind;
    Ok(envelope)
}

/// Queues a member's mail. A forward starts a new thread, so that its recipients never become party to the original
/// one.
pub(crate) async fn send(
    gateway: &Gateway,
    actor: &Teammate,
    persona: &str,
    message: Option<&str>,
    composed: MailForm,
) -> Result<Sent> {
    let persona = gateway.personas.select(persona)?;
    actor.permit(Need::Work, Scope::Persona(persona.id()))?;
    let about = match message {
        Some(id) => Some(threads::message(gateway, persona.id(), id).await?),
        None => None,
    };
    let envelope = addressed(gateway, &persona, about.as_ref(), &composed).await?;
    let MailForm { manner, text, mut attachments, attempt, .. } = composed;
    let (readers, limit) = (envelope.readers(), gateway.config.limits.reply_recipients.get());
    ensure!(readers.len() <= limit, "a mail goes to at most {limit} addresses");
    let is_reply = about.is_some() && manner != Manner::Forward;
    ensure!(
        !text.trim().is_empty() || !attachments.is_empty() || manner == Manner::Forward,
        "there is no text to send"
    );
    if let Some(bounced) = gateway.hub.suppressed(readers.clone()).await?.first().filter(|_| !is_reply) {
        bail!("earlier mail to {} has bounced for good", bounced.address());
    }
    let signature = persona.additions().signature.replace("{name}", &actor.name).trim().replace('\n', "  \n");
    let mut text = format!("{}\n\n{signature}", text.trim()).trim().to_owned();
    if let Some(Record { id, message, .. }) = about.as_ref().filter(|_| !is_reply) {
        let original =
            format!("From: {}\nSubject: {}\n\n{}", message.speaker.contact.label(), message.subject, message.text);
        text += &format!("\n\nForwarded message:\n\n{}", verbatim(&original));
        for (n, file) in message.attachments.iter().enumerate() {
            let (name, bytes) = threads::attachment(gateway, persona.id(), id, n).await?;
            attachments.push(Attachment { name, media_type: file.media_type.clone(), charset: None, bytes });
        }
    }
    let (sizes, most) = (
        attachments.iter().map(|file| file.bytes.len()).collect::<Vec<_>>(),
        gateway.config.smtp.max_message_size / 10 * 7,
    );
    ensure!(sizes.iter().sum::<usize>() <= most, "the attachments are larger than {} MB together", most / 1_000_000);
    // `cause` is the idempotency key, so a resubmitted form is sent only once. It includes the recipients, subject,
    // text and file sizes, so that changing those after a lost HTTP response makes a new mail.
    let (attempt, subject) = (attempt.unwrap_or_else(new_id), &envelope.message.subject);
    let cause = format!("composed {attempt} {message:?} {readers:?} {sizes:?} {subject:?} {text}");
    let (said, answered) =
        (Said { text, attachments, author: Some(actor.as_author(gateway)) }, about.as_ref().filter(|_| is_reply));
    let outbound = Outbound {
        bcc: envelope.may_write_to.clone(),
        ..Outbound::answering(answered.map(|it| it.id.as_str().into()), &envelope, said)
    };
    let id = gateway.hub.send(outbound, answered.map(|it| it.thread.as_str().into()), cause).await?;
    let action = match &about {
        None => "wrote a new mail".into(),
        Some(_) if is_reply => "replied".into(),
        Some(_) => format!("{FORWARDED}{id}"),
    };
    gateway.hub.record_action(&actor.address, &action, Some(about.as_ref().map_or(&id, |it| &it.thread))).await?;
    if !is_reply {
        // Assign the new thread to its author, who is then the one notified of its drafts and hand-offs.
        let (place, writer) = ((persona.id().into(), id.to_string()), actor.address.clone());
        let assign = move |state: &mut DeskState| {
            state.assignee.get_or_insert(writer);
            Vec::new()
        };
        gateway.hub.change_desk(place, actor.address.clone(), assign, Vec::new()).await?;
    }
    gateway.workspace.wake_gateway().map(|()| Sent { id, to: readers })
}

/// Has the persona draft a reply, using only what all of the recipients may know. Nothing is sent or stored.
pub(crate) async fn suggest(
    gateway: &Gateway,
    actor: &Teammate,
    persona: &str,
    message: &str,
    composed: &MailForm,
    guidance: &str,
) -> Result<String> {
    let persona = &*gateway.personas.select(persona)?;
    actor.permit(Need::Work, Scope::Persona(persona.id()))?;
    ensure!(composed.manner != Manner::Forward, "it can draft a reply, but not a forward");
    let record = threads::message(gateway, persona.id(), message).await?;
    let envelope = &addressed(gateway, persona, Some(&record), composed).await?;
    let standing = &identity::resolve(gateway, persona, envelope).await?;
    let mut history =
        gateway.histories.of(persona.id()).await?.turns(&record.thread, &standing.audience, HISTORY_MESSAGES).await?;
    history.retain(|earlier| earlier.id != record.id);
    let scene = Scene { history: gateway.hub.without_undelivered(history).await?, ..Scene::default() };
    let run = Run { gateway, persona, id: &new_id(), thread: &record.thread, envelope, standing, images: Vec::new() };
    let brief =
        format!("This is from your colleague, who will check and send your reply to that message. {}", guidance.trim());
    let reply = run.rehearse_with(scene, Vec::new(), Some(brief)).await?.rehearsal.reply;
    reply.filter(|text| !text.trim().is_empty()).context("the persona wrote nothing")
}

/// Returns the name and text of each saved reply. A deployment also gets those of its blueprint.
pub(crate) fn saved_replies(persona: &Persona) -> Vec<(String, String)> {
    let folders = [Some(persona.folder.clone()), persona.blueprint().map(|it| it.folder.clone())];
    let files = folders.into_iter().flatten().flat_map(|folder| files_under(&folder.join(SAVED_REPLIES_FOLDER)));
    let read = |file: std::path::PathBuf| {
        Some((
            file.file_stem()?.to_str()?.replace(['-', '_'], " "),
            postal::files::read_text(&file).ok()?.trim().into(),
        ))
    };
    files.filter_map(read).collect()
}
