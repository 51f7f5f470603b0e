//! A thread as the operator sees it: each message with its state, and the recipients that a reply would have.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::replies;
use super::threads::{self, Entry, Listed};
use crate::contact::Contact;
use crate::gateway::Gateway;
use crate::store::{Direction, Filed, HandOffRow};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Transcript {
    #[serde(flatten)]
    pub listed: Listed,
    /// The person who answers in the persona's stead.
    pub handed_to: Option<Contact>,
    pub hand_offs: Vec<HandOffRow>,
    /// What a reply answers unless it names a message. Absent if nobody here can be answered.
    pub reply: Option<ReplyTarget>,
    /// The thread that this one began as an answer to.
    pub branched_from: Option<String>,
    pub messages: Vec<ThreadMessage>,
}

#[derive(Serialize, ToSchema)]
pub struct ReplyTarget {
    pub message: String,
    pub to: Vec<Contact>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ThreadMessage {
    #[serde(flatten)]
    pub entry: Entry,
    /// What has become of a message that came in: `queued`, `running`, `waiting`, `held`, `failed` or `quarantined` as
    /// in the queue, and then `draft`, `answered`, `set_aside` or `unanswered`.
    pub state: Option<String>,
    /// Why it waits, or is held or has failed, or that it was dropped while it was held.
    pub detail: Option<String>,
    /// For a reply: the id of the message that it answers.
    pub answers: Option<String>,
    /// For a message that came in: the id of the reply that has answered it, alone or with later ones.
    pub answered_by: Option<String>,
    /// Its reply was erased together with somebody whom it may have repeated.
    pub reply_erased: bool,
    /// Whom its sender has sent it for, as a form names a visitor in Reply-To.
    #[serde(skip)]
    pub sent_for: Vec<Contact>,
    /// For what the model wrote: the id of the message whose run that was.
    #[serde(skip)]
    pub written_for: Option<String>,
}

/// Builds a thread's transcript from its last `latest` messages, oldest first.
pub async fn of(gateway: &Gateway, listed: Listed, latest: usize) -> Result<Transcript> {
    let (hub, thread) = (&gateway.hub, &listed.thread.id);
    // Read the jobs before the history. A job that ends between the two reads has then already filed its reply.
    let jobs = hub.job_states(thread).await?;
    let reply = replies::last_word(gateway, &listed).await?;
    let reply = reply.map(|(message, envelope)| ReplyTarget { message, to: envelope.reply_recipients() });
    let history = gateway.histories.of(&listed.persona).await?;
    let (filed, erased) = (history.latest_filed(thread, latest).await?, history.with_erased_replies(thread).await?);
    let drafted: HashSet<_> = hub.drafts_in(thread).await?.into_iter().map(|draft| draft.message).collect();
    let reply_to = |filed: &Filed| Some((filed.relation.answers.as_ref()?.to_string(), filed.record.id.clone()));
    let answered: HashMap<_, _> = filed.iter().filter_map(reply_to).collect();
    let left_to = hub.answered_with(filed.iter().map(|filed| filed.record.id.clone()).collect()).await?;
    let (relations, records): (Vec<_>, Vec<_>) =
        filed.into_iter().map(|Filed { record, relation }| ((relation, record.message.sent_for()), record)).unzip();

    let mut messages = Vec::new();
    for (entry, (relation, sent_for)) in
        threads::entries(gateway, &listed.persona, records).await?.into_iter().zip(relations)
    {
        // When several messages are answered together, each takes the state of the last one.
        let deciding = left_to.get(&entry.id).unwrap_or(&entry.id);
        let answered_by = answered.get(&entry.id).or(answered.get(deciding)).cloned();
        let reply_erased = erased.contains(&entry.id);
        let (state, detail) = match jobs.get(deciding).cloned() {
            _ if entry.direction == Direction::Outbound => (None, None),
            _ if answered_by.is_some() || reply_erased => (Some("answered".into()), None),
            Some((state, detail)) => (Some(state), detail),
            None if drafted.contains(deciding) => (Some("draft".into()), None),
            None if entry.set_aside.as_ref().is_some_and(|reason| reason.starts_with("held")) => {
                (Some("set_aside".into()), Some("dropped by the operator".into()))
            }
            None if entry.set_aside.is_some() => (Some("set_aside".into()), None),
            None => (Some("unanswered".into()), None),
        };
        let answers = relation.answers.map(|id| id.to_string());
        let is_models = entry.direction == Direction::Outbound && entry.evidence.is_empty();
        let written_for = answers.clone().or(relation.job.map(|id| id.to_string())).filter(|_| is_models);
        messages.push(ThreadMessage {
            entry,
            state,
            detail,
            answers,
            answered_by,
            reply_erased,
            sent_for,
            written_for,
        });
    }
    let hand_offs = hub.hand_offs_in(thread).await?;
    Ok(Transcript {
        handed_to: hand_offs.first().map(|hand_off| hand_off.to.clone()),
        hand_offs,
        reply: reply.filter(|reply| !reply.to.is_empty()),
        branched_from: hub.parent_of(thread).await?,
        listed,
        messages,
    })
}
