//! An agent's drafts, and the loop that sends scheduled drafts when they are due.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::access::{Agent, Refusal};
use super::composing::{self, Letter, NewAttachment, Occasion};
use super::downloads::{AttachmentLink, Download};
use super::listing::{PageHead, Paging};
use super::messages::{Relabel, Texts};
use super::sending::{self, Sent};
use super::views::{self, AttachmentView, non_empty, time};
use crate::envelope::{Route, new_id};
use crate::gateway::Gateway;
use crate::mail::{self, ComposedFile, Composition, Mailbox};
use crate::operations::{Blame, not_found};
use crate::persona::Persona;
use crate::store::{self, AgentDraft, Idempotency, Proposal, now};

const AWAITING_APPROVAL: &str = "awaiting_approval";
/// The schedule is read at least this often, in case the system clock changes.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

static SCHEDULE_CHANGED: Notify = Notify::const_new();

#[derive(Deserialize, JsonSchema)]
pub struct NewDraft {
    #[serde(flatten)]
    letter: Letter,
    in_reply_to: Option<String>,
    forward_of: Option<String>,
    send_at: Option<DateTime<Utc>>,
    client_id: Option<String>,
}

/// What is left out stays as it is, and what is null is cleared.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DraftChange {
    #[serde(deserialize_with = "given")]
    to: Option<Option<Texts>>,
    #[serde(deserialize_with = "given")]
    cc: Option<Option<Texts>>,
    #[serde(deserialize_with = "given")]
    bcc: Option<Option<Texts>>,
    #[serde(deserialize_with = "given")]
    reply_to: Option<Option<Texts>>,
    #[serde(deserialize_with = "given")]
    subject: Option<Option<String>>,
    #[serde(deserialize_with = "given")]
    text: Option<Option<String>>,
    #[serde(deserialize_with = "given")]
    html: Option<Option<String>>,
    #[serde(deserialize_with = "given")]
    send_at: Option<Option<DateTime<Utc>>>,
    add_attachments: Option<Vec<NewAttachment>>,
    remove_attachments: Option<Vec<String>>,
    #[serde(flatten)]
    labels: Relabel,
}

/// Deserialises a present field as `Some`, so that a null field can be told from an absent one.
pub fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(field: D) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

#[derive(Serialize, JsonSchema)]
pub struct Draft {
    inbox_id: String,
    draft_id: String,
    client_id: Option<String>,
    labels: Vec<String>,
    to: Option<Vec<String>>,
    cc: Option<Vec<String>>,
    bcc: Option<Vec<String>>,
    reply_to: Option<Vec<String>>,
    subject: Option<String>,
    preview: Option<String>,
    text: Option<String>,
    html: Option<String>,
    attachments: Option<Vec<AttachmentView>>,
    in_reply_to: Option<String>,
    forward_of: Option<String>,
    /// `scheduled` or `failed`.
    send_status: Option<&'static str>,
    /// Why it has failed.
    send_error: Option<String>,
    send_at: Option<DateTime<Utc>>,
    created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
}

#[derive(Serialize, JsonSchema)]
pub struct DraftPage {
    #[serde(flatten)]
    head: PageHead,
    drafts: Vec<Draft>,
}

pub struct Found {
    persona: Arc<Persona>,
    draft: AgentDraft,
    /// Whether this is mail that the agent has already sent, and that now awaits a person's approval.
    is_held: bool,
}

impl Found {
    pub fn view(&self) -> Draft {
        let AgentDraft { id, client_id, send_at, failure, created_at, updated_at, content, .. } = self.draft.clone();
        let send_status = send_at.map(|_| if failure.is_some() { "failed" } else { "scheduled" });
        Draft {
            inbox_id: self.persona.inbox_id(),
            draft_id: id,
            client_id,
            labels: self.labels(),
            to: non_empty(content.to),
            cc: non_empty(content.cc),
            bcc: non_empty(content.bcc),
            reply_to: non_empty(content.reply_to),
            subject: content.subject,
            preview: content.text.as_deref().map(views::preview),
            text: content.text,
            html: content.html,
            attachments: non_empty(content.files.iter().map(file_view).collect()),
            in_reply_to: content.in_reply_to,
            forward_of: content.forward_of,
            send_status,
            send_error: failure,
            send_at: send_at.map(time),
            created_at: time(created_at),
            updated_at: time(updated_at),
        }
    }

    fn labels(&self) -> Vec<String> {
        let is_scheduled = self.draft.send_at.is_some() && self.draft.failure.is_none();
        let state = if self.is_held { Some(AWAITING_APPROVAL) } else { is_scheduled.then_some("scheduled") };
        self.draft.content.labels.iter().cloned().chain(state.map(Into::into)).collect()
    }

    fn permit_change(&self, agent: &Agent) -> Result<()> {
        ensure!(
            !self.is_held,
            Refusal::Forbidden("this mail waits for a person, who alone can approve or reject it".into())
        );
        agent.permit_change()
    }
}

fn file_view(ComposedFile { id, name, media_type, size, content_id, .. }: &ComposedFile) -> AttachmentView {
    AttachmentView {
        attachment_id: id.clone(),
        filename: name.clone(),
        size: *size,
        content_type: media_type.clone(),
        content_disposition: Some(if content_id.is_some() { "inline" } else { "attachment" }),
        content_id: content_id.clone(),
    }
}

/// Presents mail that awaits approval as an agent's draft. Its attachments are left out; the approver sees them.
fn held(store::Draft { id, envelope, proposal, created_at, .. }: store::Draft) -> Option<AgentDraft> {
    let (Some(Route::Mail(route)), Proposal::Reply(said)) = (envelope.route, proposal) else { return None };
    let written =
        |list: Vec<Mailbox>| list.iter().map(|it| mail::written(it.name.as_deref(), it.address.as_str())).collect();
    let content = Composition {
        to: written(route.to),
        cc: written(route.cc),
        bcc: envelope.may_write_to.iter().map(|copy| copy.address().into()).collect(),
        subject: Some(route.subject),
        text: Some(said.text),
        in_reply_to: route.in_reply_to,
        ..Composition::default()
    };
    let (at, (client_id, token, send_at, failure)) = (created_at.timestamp_millis(), Default::default());
    Some(AgentDraft {
        id,
        persona: envelope.persona,
        client_id,
        token,
        send_at,
        failure,
        created_at: at,
        updated_at: at,
        content,
    })
}

fn within(agent: &Agent, inbox: Option<&Persona>, draft: AgentDraft, is_held: bool) -> Option<Found> {
    let persona = agent.inbox_of(&draft.persona).filter(|own| inbox.is_none_or(|inbox| inbox.id() == own.id()))?;
    Some(Found { persona, draft, is_held })
}

async fn all_held(agent: &Agent, inbox: Option<&Persona>) -> Result<Vec<Found>> {
    let drafts = agent.gateway.hub.held_agent_mail().await?.into_iter().filter_map(held);
    Ok(drafts.filter_map(|draft| within(agent, inbox, draft, true)).collect())
}

/// Lists the drafts of `inbox`, or with `None`, of every inbox that the agent may access.
pub async fn list(agent: &Agent, inbox: Option<&Persona>, labels: &[String], paging: &Paging) -> Result<DraftPage> {
    let own = agent.gateway.hub.agent_drafts(inbox.map(|inbox| inbox.id().into())).await?;
    let mut all = all_held(agent, inbox).await?;
    all.extend(own.into_iter().filter_map(|draft| within(agent, inbox, draft, false)));
    all.retain(|found| labels.iter().all(|label| found.labels().contains(&label.trim().to_lowercase())));
    let (head, page) = paging.of(all, |found| (found.draft.updated_at, found.draft.id.clone()))?;
    Ok(DraftPage { head, drafts: page.iter().map(|found| Draft { text: None, html: None, ..found.view() }).collect() })
}

pub async fn find(agent: &Agent, inbox: Option<&Persona>, id: &str) -> Result<Found> {
    let found = match agent.gateway.hub.agent_draft(id).await? {
        Some(draft) => within(agent, inbox, draft, false),
        None => all_held(agent, inbox).await?.into_iter().find(|found| found.draft.id == id),
    };
    Ok(found.ok_or(not_found("draft"))?)
}

pub async fn attachment(gateway: &Gateway, Found { draft, .. }: Found, id: &str, base: &str) -> Result<AttachmentLink> {
    let attachment =
        draft.content.files.iter().find(|file| file.id == id).map(file_view).ok_or(not_found("attachment"))?;
    Ok(AttachmentLink {
        attachment,
        link: Download::DraftFile { draft: draft.id, file: id.into() }.link(gateway, base).await?,
    })
}

pub async fn create(agent: &Agent, persona: Arc<Persona>, new: NewDraft) -> Result<Draft> {
    agent.permit_change()?;
    let occasion = match (new.in_reply_to, new.forward_of) {
        (None, None) => Occasion::New,
        (Some(id), None) => Occasion::Reply(id),
        (None, Some(id)) => Occasion::Forward(id),
        _ => bail!("a draft has in_reply_to or forward_of, and not both"),
    };
    let draft = AgentDraft {
        id: new_id(),
        persona: persona.id().into(),
        client_id: new.client_id,
        token: agent.token.clone().unwrap_or_default(),
        send_at: new.send_at.map(|at| at.timestamp_millis()),
        failure: None,
        created_at: now(),
        updated_at: now(),
        content: composing::compose(&agent.gateway, &persona, &occasion, new.letter).await?,
    };
    check_schedule(&draft)?;
    let draft = agent.gateway.hub.add_agent_draft(draft).await?;
    SCHEDULE_CHANGED.notify_one();
    Ok(Found { persona, draft, is_held: false }.view())
}

fn check_schedule(AgentDraft { send_at, content: Composition { to, cc, bcc, .. }, .. }: &AgentDraft) -> Result<()> {
    ensure!(send_at.is_none() || to.len() + cc.len() + bcc.len() > 0, "a draft with send_at needs a recipient");
    Ok(())
}

/// Applies a change to a draft. A draft whose scheduled send failed is retried only if the change sets `send_at`.
pub async fn change(agent: &Agent, mut found: Found, change: DraftChange) -> Result<Draft> {
    found.permit_change(agent)?;
    let (draft, DraftChange { to, cc, bcc, reply_to, subject, text, html, .. }) = (&mut found.draft, &change);
    let content = &mut draft.content;
    for (list, given) in
        [(&mut content.to, to), (&mut content.cc, cc), (&mut content.bcc, bcc), (&mut content.reply_to, reply_to)]
    {
        if let Some(given) = given {
            *list = composing::addresses(given)?;
        }
    }
    for (field, given) in [(&mut content.subject, subject), (&mut content.text, text), (&mut content.html, html)] {
        *field = given.clone().unwrap_or(field.take());
    }
    for id in change.remove_attachments.unwrap_or_default() {
        content.files.remove(content.files.iter().position(|file| file.id == id).ok_or(not_found("attachment"))?);
    }
    change.labels.apply(&mut content.labels)?;
    composing::attach(&agent.gateway, content, change.add_attachments.unwrap_or_default()).await?;
    if let Some(send_at) = change.send_at {
        (draft.send_at, draft.failure) = (send_at.map(|at| at.timestamp_millis()), None);
    }
    // The send is charged to the key that last edited the draft, so that no key can spend another's budget.
    draft.token = agent.token.clone().unwrap_or_default();
    check_schedule(draft)?;
    let changed = agent.gateway.hub.change_agent_draft(found.draft).await?;
    let draft = changed.ok_or(Refusal::Conflict("the draft has just been changed, sent or deleted".into()))?;
    SCHEDULE_CHANGED.notify_one();
    Ok(Found { draft, ..found }.view())
}

pub async fn delete(agent: &Agent, found: Found) -> Result<()> {
    found.permit_change(agent)?;
    ensure!(agent.gateway.hub.delete_agent_draft(found.draft.id).await?, not_found("draft"));
    Ok(())
}

pub async fn send(agent: &Agent, persona: &Persona, id: &str, labels: Relabel, key: Option<&str>) -> Result<Sent> {
    let idempotency = sending::idempotency(agent, persona, key, (id, &labels))?;
    if let Some(sent) = sending::repeated(&agent.gateway, idempotency).await? {
        return Ok(sent);
    }
    let mut found = find(agent, Some(persona), id).await?;
    labels.apply(&mut found.draft.content.labels)?;
    dispatch(agent, found, idempotency).await
}

async fn dispatch(agent: &Agent, found: Found, idempotency: Option<Idempotency>) -> Result<Sent> {
    found.permit_change(agent)?;
    let AgentDraft { id, updated_at, mut content, .. } = found.draft;
    for file in &mut content.files {
        // A missing file means that the draft has just changed, and the store then refuses the send.
        file.bytes = agent.gateway.hub.draft_file(&file.id).await?.unwrap_or_default();
    }
    sending::dispatch(agent, &found.persona, content, idempotency, Some((id, updated_at))).await
}

/// Sends scheduled drafts until `stop`. One transaction queues and deletes a draft, so a crash cannot send it twice.
pub async fn send_when_due(gateway: Arc<Gateway>, stop: CancellationToken) {
    let mut woken = gateway.woken.subscribe();
    let work = async {
        loop {
            let pause = send_next(&gateway).await.unwrap_or_else(|error| {
                tracing::error!(error = format!("{error:#}"), "cannot send a scheduled draft");
                LONGEST_SLEEP
            });
            tokio::select! {
                () = tokio::time::sleep(pause.min(LONGEST_SLEEP)) => {}
                () = SCHEDULE_CHANGED.notified() => {}
                _ = woken.changed() => {}
            }
        }
    };
    stop.run_until_cancelled(work).await;
}

/// Sends the next scheduled draft if it is due. Returns how long to wait before checking again.
async fn send_next(gateway: &Arc<Gateway>) -> Result<Duration> {
    let Some(draft) = gateway.hub.next_scheduled_draft().await? else { return Ok(LONGEST_SLEEP) };
    if let early @ 1.. = draft.send_at.unwrap_or_default().saturating_sub(now()) {
        return Ok(Duration::from_millis(early.unsigned_abs()));
    }
    let sent = async {
        let agent = Agent::named(gateway, &draft.token).await?;
        dispatch(&agent, within(&agent, None, draft.clone(), false).ok_or(not_found("inbox"))?, None).await
    };
    match sent.await {
        Err(error) if Blame::of(&error) == Blame::Gateway => return Err(error),
        Err(error) => {
            drop(gateway.hub.change_agent_draft(AgentDraft { failure: Some(format!("{error:#}")), ..draft }).await?)
        }
        Ok(_) => {}
    }
    Ok(Duration::ZERO)
}
