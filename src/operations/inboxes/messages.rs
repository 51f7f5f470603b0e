//! Listing, reading, labelling, deleting and waiting for an inbox's messages.

use std::time::Duration;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{Instant, timeout_at};

use super::access::{Agent, Refusal};
use super::listing::{PageHead, Paging};
use super::views::{self, Message, MessageItem};
use crate::gateway::Gateway;
use crate::operations::not_found;
use crate::persona::Persona;
use crate::store::{DeleteScope, FIXED_LABELS, History, ListedMail, MailEventKind, MailFilter, Span};
use crate::{memory, retention};

const MAX_LABELS: usize = 50;
const MAX_LABEL_CHARS: usize = 100;
const MAX_BATCH: usize = 500;
const LONGEST_WAIT_SECONDS: u32 = 600;
/// How long a deletion waits for mail that is still being filed or sent.
const PATIENCE: Duration = Duration::from_secs(3);

/// A text, or a list of them.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Texts {
    One(String),
    Many(Vec<String>),
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Relabel {
    pub add_labels: Option<Texts>,
    pub remove_labels: Option<Texts>,
}

#[derive(Serialize, JsonSchema)]
pub struct MessagePage {
    #[serde(flatten)]
    head: PageHead,
    pub messages: Vec<MessageItem>,
}

#[derive(Serialize, JsonSchema)]
pub struct Relabelled {
    message_id: String,
    labels: Vec<String>,
}

impl Texts {
    pub fn listed(given: &Option<Self>) -> Vec<String> {
        match given.clone() {
            Some(Self::One(text)) => vec![text],
            Some(Self::Many(texts)) => texts,
            None => Vec::new(),
        }
    }
}

/// Validates labels and returns them in lower case, as they are stored.
pub fn labels(given: &[String]) -> Result<Vec<String>> {
    ensure!(given.len() <= MAX_LABELS, "at most {MAX_LABELS} labels can be given at once");
    let check = |label: &String| {
        let label = label.trim().to_lowercase();
        let fits = (1..=MAX_LABEL_CHARS).contains(&label.chars().count()) && !label.contains(char::is_control);
        ensure!(fits, "a label has 1 to {MAX_LABEL_CHARS} characters, on one line");
        ensure!(!FIXED_LABELS.contains(&&*label), "the label {label} is the gateway's own, and cannot be changed");
        Ok(label)
    };
    given.iter().map(check).collect()
}

impl Relabel {
    /// Returns the validated labels to add and to remove.
    pub fn checked(&self) -> Result<(Vec<String>, Vec<String>)> {
        Ok((labels(&Texts::listed(&self.add_labels))?, labels(&Texts::listed(&self.remove_labels))?))
    }

    pub fn apply(&self, labels: &mut Vec<String>) -> Result<()> {
        let (add, remove) = self.checked()?;
        labels.retain(|label| !add.contains(label));
        labels.extend(add);
        labels.retain(|label| !remove.contains(label));
        Ok(())
    }
}

/// Opens the persona's history, after filing any accepted mail that is not yet in it.
pub async fn history(gateway: &Gateway, persona: &Persona) -> Result<History> {
    gateway.hub.file_accepted(&gateway.histories, None).await?;
    Ok(gateway.histories.of(persona.id()).await?)
}

pub async fn find(gateway: &Gateway, persona: &Persona, id: &str) -> Result<ListedMail> {
    Ok(history(gateway, persona).await?.mail(id).await?.ok_or(not_found("message"))?)
}

/// Finds messages by id, skipping duplicates and ids that do not exist.
pub async fn find_all(gateway: &Gateway, persona: &Persona, ids: &[String]) -> Result<Vec<ListedMail>> {
    ensure!(ids.len() <= MAX_BATCH, "at most {MAX_BATCH} messages can be named at once");
    let (history, mut found) = (history(gateway, persona).await?, Vec::<ListedMail>::new());
    for id in ids {
        let mail = history.mail(id).await?.filter(|mail| found.iter().all(|known| known.seq != mail.seq));
        found.extend(mail);
    }
    Ok(found)
}

pub async fn get(gateway: &Gateway, persona: &Persona, id: &str) -> Result<Message> {
    let mut messages = views::messages(gateway, persona, &[find(gateway, persona, id).await?]).await?;
    Ok(messages.pop().ok_or(not_found("message"))?)
}

/// Lists messages. If none matches, long-polls for up to `wait` seconds for one that does.
pub async fn list(
    gateway: &Gateway,
    persona: &Persona,
    filter: MailFilter,
    paging: &Paging,
    wait: u32,
) -> Result<MessagePage> {
    let span = paging.span()?;
    let mails = match wait {
        0 => history(gateway, persona).await?.list_mail(filter, span.clone()).await?,
        seconds => await_mail(gateway, persona, &filter, &span, seconds.min(LONGEST_WAIT_SECONDS)).await?,
    };
    let (head, mails) = PageHead::cut(mails, &span, |mail| (mail.record.at, mail.seq.to_string()));
    Ok(MessagePage { head, messages: views::items(gateway, persona, &mails).await? })
}

async fn await_mail(
    gateway: &Gateway,
    persona: &Persona,
    filter: &MailFilter,
    span: &Span,
    seconds: u32,
) -> Result<Vec<ListedMail>> {
    let (deadline, mut events) = (Instant::now() + Duration::from_secs(seconds.into()), gateway.hub.mail_events());
    // Check each new mail against the filter first, so that unrelated mail does not cause a search of a large inbox.
    let mut newcomer: Option<String> = None;
    loop {
        gateway.hub.await_commit().await?;
        let history = history(gateway, persona).await?;
        let may_match = match &newcomer {
            Some(id) => history.mail(id).await?.is_some_and(|mail| filter.admits(&[mail])),
            None => true,
        };
        if may_match
            && let mails = history.list_mail(filter.clone(), span.clone()).await?
            && !mails.is_empty()
        {
            return Ok(mails);
        }
        newcomer = loop {
            match timeout_at(deadline, events.recv()).await {
                Err(_) | Ok(Err(RecvError::Closed)) => return Ok(Vec::new()),
                Ok(Err(RecvError::Lagged(_))) => break None,
                Ok(Ok(event)) => match event.what {
                    MailEventKind::Received { record, .. } if event.persona == persona.id() => break Some(record),
                    _ => {}
                },
            }
        };
    }
}

pub async fn relabel(
    agent: &Agent,
    persona: &Persona,
    mails: Vec<ListedMail>,
    change: &Relabel,
) -> Result<Vec<Relabelled>> {
    agent.permit_change()?;
    let ((add, remove), ids) = (change.checked()?, mails.iter().map(|mail| mail.message_id.clone()).collect());
    agent.gateway.histories.of(persona.id()).await?.relabel(ids, add, remove).await?;
    let relabelled = |ListedMail { message_id, mut labels, .. }| {
        change.apply(&mut labels).map(|()| Relabelled { message_id, labels })
    };
    mails.into_iter().map(relabelled).collect()
}

/// Permanently deletes mails, which must all be in one thread. History is deleted last, so that an interrupted deletion
/// can be requested again.
pub async fn delete(agent: &Agent, persona: &Persona, mails: Vec<ListedMail>) -> Result<()> {
    agent.permit_change()?;
    let (gateway, Some(thread)) = (&agent.gateway, mails.first().map(|mail| mail.record.thread.clone())) else {
        return Ok(());
    };
    let ids: Vec<_> = mails.iter().map(|mail| mail.record.id.clone()).collect();
    let doomed =
        DeleteScope::These(ids.iter().cloned().chain(mails.into_iter().filter_map(|mail| mail.send)).collect());
    patiently(gateway, || gateway.hub.delete_mail(doomed.clone())).await?;
    retention::remove_attachments(gateway, persona.id(), |id| ids.iter().any(|it| it == id))?;
    gateway.histories.of(persona.id()).await?.delete(thread, ids).await?;
    if gateway.has_model(persona) {
        memory::refresh_active(gateway).await?;
    }
    Ok(())
}

/// Retries `attempt` until it returns true, or fails with a conflict after `PATIENCE`. Deletions wait in this way so
/// that they never drop mail that an agent was told is queued.
pub async fn patiently<F: Future<Output = crate::store::Result<bool>>>(
    gateway: &Gateway,
    attempt: impl Fn() -> F,
) -> Result<()> {
    let (deadline, mut changes) = (Instant::now() + PATIENCE, gateway.hub.changes());
    while !attempt().await? {
        let is_in_time = Instant::now() < deadline && timeout_at(deadline, changes.changed()).await.is_ok();
        let busy =
            "some of this mail is still being answered or delivered; try later, or end that with `protege queue drop`";
        ensure!(is_in_time, Refusal::Conflict(busy.into()));
    }
    Ok(())
}
