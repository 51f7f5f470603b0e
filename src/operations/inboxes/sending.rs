//! Sending an agent's mail. It goes through the same queue as a person's reply or an approved draft.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use maud::html;
use schemars::JsonSchema;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::access::{Agent, Refusal};
use super::composing::{self, Letter, Occasion};
use super::{downloads, messages, views};
use crate::contact::Contact;
use crate::envelope::{Envelope, MailRoute, Message, Route, Said, new_id};
use crate::gateway::Gateway;
use crate::instance::Instance;
use crate::mail::{self, Attachment, ComposedFile, Composition, Form, Mailbox, Source};
use crate::operations::replies;
use crate::outgoing;
use crate::persona::Persona;
use crate::store::{AgentSend, Direction, Idempotency, ListedMail, NotQueued, Receipt};
use crate::work::{AgentMail, Outbound};

const MAX_RECIPIENTS: usize = 50;
/// How long a request waits for its send job, which normally takes milliseconds. The wait ensures that the agent finds
/// the sent mail when it next lists the inbox.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Serialize, JsonSchema)]
pub struct Sent {
    pub message_id: String,
    pub thread_id: String,
    /// Set while it waits for a person's approval. Until then it is among the drafts, and not among the messages.
    pub draft_id: Option<String>,
    /// Recipients who were left out, because earlier mail to them has bounced for good.
    pub skipped: Option<Vec<String>>,
}

/// Hashes an idempotency key, scoped to the agent and the inbox, and the `request` that it was used for.
pub fn idempotency(
    agent: &Agent,
    persona: &Persona,
    key: Option<&str>,
    request: impl Serialize,
) -> Result<Option<Idempotency>> {
    let Some(key) = key else { return Ok(None) };
    let key = Sha256::digest([persona.id(), &agent.name(), key].join("\0")).into();
    Ok(Some(Idempotency { key, request: Sha256::digest(serde_json::to_vec(&request)?).into() }))
}

/// Returns the response to an earlier request with this idempotency key, if there was one.
pub async fn repeated(gateway: &Gateway, idempotency: Option<Idempotency>) -> Result<Option<Sent>> {
    match gateway.hub.earlier_send(idempotency).await? {
        Some(verdict) => Ok(Some(report(gateway, verdict).await?)),
        None => Ok(None),
    }
}

pub async fn send(
    agent: &Agent,
    persona: &Persona,
    occasion: Occasion,
    letter: Letter,
    key: Option<&str>,
) -> Result<Sent> {
    agent.permit_change()?;
    let idempotency = idempotency(agent, persona, key, (&occasion, &letter))?;
    if let Some(sent) = repeated(&agent.gateway, idempotency).await? {
        return Ok(sent);
    }
    dispatch(agent, persona, composing::compose(&agent.gateway, persona, &occasion, letter).await?, idempotency, None)
        .await
}

/// Queues a composed mail. `draft` is the id and update time of the draft that the send consumes, if any.
pub async fn dispatch(
    agent: &Agent,
    persona: &Persona,
    mut composed: Composition,
    idempotency: Option<Idempotency>,
    draft: Option<(String, i64)>,
) -> Result<Sent> {
    let gateway = &*agent.gateway;
    ensure!(!persona.additions().inbox.paused, Refusal::Forbidden("this inbox is paused, and sends nothing".into()));
    if let Some(id) = composed.forward_of.clone() {
        append_forwarded(gateway, persona, &mut composed, &messages::find(gateway, persona, &id).await?).await?;
    }
    let (mut route, answered) = place(gateway, persona, &mut composed).await?;
    let (bcc, skipped) = address(gateway, &mut route, &composed).await?;
    let (message_id, labels) = (outgoing::new_message_id(&route.from), composed.labels.clone());
    let (said, form) = body(composed)?;

    let thread = answered.as_ref().map(|mail| mail.record.thread.as_str().into());
    let (answers, prompt) = match answered.filter(|mail| mail.record.direction == Direction::Inbound) {
        Some(ListedMail { record, .. }) => (Some(record.id.as_str().into()), record.message),
        None => (None, Message::new(replies::operator(), route.subject.clone(), String::new())),
    };
    let review =
        Envelope { may_write_to: bcc.clone(), ..Envelope::new(persona.id(), prompt, Some(Route::Mail(route))) };
    let outbound = Outbound::answering(answers, &review, said);
    let asked = AgentMail { message_id: message_id.clone(), form, labels };
    let outbound = Outbound { bcc, review: Some(review.into()), agent_mail: Some(asked.into()), ..outbound };
    let has_budget = agent.token.is_some() && gateway.config.limits.enabled;
    let recipients_per_day = has_budget.then_some(gateway.additions().inboxes.recipients_per_day);
    let send = AgentSend {
        outbound,
        thread,
        message_id,
        skipped,
        sender: agent.name(),
        recipients_per_day,
        idempotency,
        draft,
    };
    let verdict = gateway.hub.send_for_agent(send).await?;
    if agent.token.is_none() {
        gateway.workspace.wake_gateway()?;
    }
    report(gateway, verdict).await
}

async fn report(gateway: &Gateway, verdict: std::result::Result<Receipt, NotQueued>) -> Result<Sent> {
    let Receipt { job, thread, message_id, skipped } = verdict.map_err(|reason| match reason {
        NotQueued::KeyReused => Refusal::Conflict("this idempotency key has been used for another mail".into()),
        NotQueued::DraftChanged => Refusal::Conflict("the draft has just been changed, sent or deleted".into()),
        NotQueued::OverBudget(left) => Refusal::OverBudget(format!(
            "this key may write to {left} more recipients for now; inboxes.recipients_per_day is {}",
            gateway.additions().inboxes.recipients_per_day
        )),
    })?;
    let mut changes = gateway.hub.changes();
    let fate = async {
        loop {
            match gateway.hub.fate_of_send(&job).await {
                Ok(None) if Instance::running(&gateway.workspace).is_some() => {}
                // The mail is already queued, so an error from this look-up must not be reported as a failed send.
                fate => return fate.ok().flatten().flatten(),
            }
            // Poll as well, because another process may run the job, and its commits are not announced here.
            let _ = tokio::time::timeout(Duration::from_millis(50), changes.changed()).await;
        }
    };
    let draft_id = tokio::time::timeout(LONGEST_WAIT, fate).await.unwrap_or_default();
    Ok(Sent { message_id, thread_id: thread, draft_id, skipped: views::non_empty(skipped) })
}

/// Returns the mail's route, whose recipients are set later, and the message that it replies to, if any.
async fn place(
    gateway: &Gateway,
    persona: &Persona,
    composed: &mut Composition,
) -> Result<(MailRoute, Option<ListedMail>)> {
    let mut take = |field: &str| {
        let given = composed.headers.extract_if(.., |name, _| name.eq_ignore_ascii_case(field));
        let ids = given.flat_map(|(_, ids)| ids.split_whitespace().map(String::from).collect::<Vec<_>>());
        ids.map(|id| format!("<{}>", id.trim_matches(['<', '>']))).collect::<Vec<_>>()
    };
    let (in_reply_to, references) = (take("In-Reply-To").pop(), take("References"));
    let (from, subject) = (persona.sender().clone(), composed.subject.clone().unwrap_or_default());
    let route = MailRoute { from, to: Vec::new(), cc: Vec::new(), subject, in_reply_to, references, hops: 1 };
    let answered = match (&composed.in_reply_to, &route.in_reply_to) {
        (Some(id), _) => Some(messages::find(gateway, persona, id).await?),
        (None, Some(cited)) => messages::history(gateway, persona).await?.mail(cited).await?,
        (None, None) => None,
    };
    let Some(answered) = answered else { return Ok((route, None)) };
    let message = &answered.record.message;
    let route = match gateway.hub.route_of(&answered.record.id).await? {
        Some(Route::Mail(recorded)) => MailRoute { subject: route.subject, ..recorded },
        _ => {
            let is_ours = answered.record.direction == Direction::Outbound;
            let by_hand = composing::reply_route(gateway, persona, &answered).await?;
            MailRoute {
                from: by_hand.map_or(route.from, |by_hand| by_hand.from),
                in_reply_to: message.external_id.clone(),
                references: message.in_reply_to.iter().chain(&message.external_id).cloned().collect(),
                // The gateway would not have answered this received mail. Use up the hop budget, so that no persona
                // answers the reply either.
                hops: if is_ours { 1 } else { gateway.config.limits.agent_hops },
                ..route
            }
        }
    };
    Ok((route, Some(answered)))
}

/// Sets the route's To and Cc without duplicates. Returns the Bcc recipients, and the addresses that were left out
/// because of a hard bounce.
async fn address(
    gateway: &Gateway,
    route: &mut MailRoute,
    composed: &Composition,
) -> Result<(Vec<Contact>, Vec<String>)> {
    let mut all = Vec::<Contact>::new();
    let mut distinct = |written: &[String]| {
        let mut mailboxes = mailboxes(written)?;
        mailboxes.retain(|mailbox| {
            let (contact, known) = (Contact::email(&mailbox.address), all.len());
            all.extend((known <= MAX_RECIPIENTS && !all.contains(&contact)).then_some(contact));
            all.len() > known
        });
        anyhow::Ok(mailboxes)
    };
    (route.to, route.cc) = (distinct(&composed.to)?, distinct(&composed.cc)?);
    let mut bcc: Vec<_> = distinct(&composed.bcc)?.iter().map(|mailbox| Contact::email(&mailbox.address)).collect();
    ensure!((1..=MAX_RECIPIENTS).contains(&all.len()), "a mail goes to between 1 and {MAX_RECIPIENTS} addresses");
    let bounced = gateway.hub.suppressed(all.clone()).await?;
    let skipped: Vec<String> = bounced.iter().map(|contact| contact.address().into()).collect();
    if bounced.len() == all.len() {
        bail!(Refusal::Undeliverable(format!("earlier mail to {} has bounced for good", skipped.join(", "))));
    }
    route.leave_out(&bounced);
    bcc.retain(|copy| !bounced.contains(copy));
    Ok((bcc, skipped))
}

fn mailboxes(written: &[String]) -> Result<Vec<Mailbox>> {
    Ok(written.iter().map(|entry| mail::mailboxes(entry)).collect::<Result<Vec<_>>>()?.concat())
}

fn body(Composition { text, html, mut files, headers, reply_to, subject, .. }: Composition) -> Result<(Said, Form)> {
    let html = html.filter(|html| !html.trim().is_empty());
    let text = text.filter(|text| !text.trim().is_empty()).or_else(|| html.as_deref().map(mail::html_to_text));
    let has_content = text.is_some() || !files.is_empty() || subject.is_some_and(|subject| !subject.trim().is_empty());
    ensure!(has_content, "there is nothing to send");
    files.sort_by_key(|file| file.content_id.is_none());
    let content_ids = files.iter().filter_map(|file| file.content_id.clone()).collect();
    let form = Form { html, reply_to: mailboxes(&reply_to)?, headers, content_ids };
    form.check()?;
    let attachment =
        |ComposedFile { name, media_type, charset, bytes, .. }| Attachment { name, media_type, charset, bytes };
    let attachments = files.into_iter().map(attachment).collect();
    Ok((Said { text: text.unwrap_or_default(), attachments, author: None }, form))
}

/// Appends the forwarded mail to the agent's own text, and attaches the forwarded mail's files.
async fn append_forwarded(
    gateway: &Gateway,
    persona: &Persona,
    composed: &mut Composition,
    mail: &ListedMail,
) -> Result<()> {
    let (record, raw) = (&mail.record, gateway.hub.original(&mail.record.id).await?.unwrap_or_default());
    let source = tokio::task::spawn_blocking(move || Source::of(&raw)).await?;
    let head = format!(
        "---------- Forwarded message ----------\nFrom: {}\nDate: {}\nSubject: {}\nTo: {}",
        views::sender(&record.message.speaker),
        views::time(record.at).to_rfc2822(),
        record.message.subject,
        mail.addresses("To").join(", ")
    );
    let own_text =
        composed.text.take().or_else(|| composed.html.as_deref().map(mail::html_to_text)).unwrap_or_default();
    if composed.html.is_some() || source.html.is_some() {
        let as_html = |text: &str| html! { div style="white-space: pre-wrap" { (text) } }.into_string();
        let own = composed.html.take().unwrap_or_else(|| as_html(&own_text));
        let theirs = source.html.clone().unwrap_or_else(|| as_html(&record.message.text));
        composed.html = Some(format!("{own}<br>{}<br>{theirs}", as_html(&head)));
    }
    composed.text = Some(format!("{own_text}\n\n{head}\n\n{}", record.message.text).trim_start().into());
    for file in downloads::files_of(gateway, persona.id(), record, None).await? {
        let is_shown = |id: &&str| source.html.as_ref().is_some_and(|html| html.contains(&format!("cid:{id}")));
        let content_id = source.content_id(&file).filter(is_shown).filter(|id| Form::is_content_id(id)).map(Into::into);
        let Attachment { name, media_type, charset, bytes } = file;
        composed.files.push(ComposedFile {
            id: new_id(),
            name,
            media_type,
            charset,
            size: bytes.len(),
            content_id,
            bytes,
        });
    }
    composing::check_size(gateway, composed)
}
