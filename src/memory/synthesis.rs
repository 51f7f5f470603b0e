//! Memory work after a reply: episodes are stored at once, summaries and facts once the conversation is quiet.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use postal::retry::Failure;
use tokio_util::sync::CancellationToken;

use super::{active, heard, learner, spoken, summary, withdrawn};
use crate::gateway::Gateway;
use crate::model::Choice;
use crate::model::passages;
use crate::store::memory::{Aftermath, Conversation, Note, Synthesis, Tier};
use crate::store::{IdentityId, Job, insist};
use crate::work::Outbound;

const AT_ONCE: usize = 16;
const EPISODES_PER_MESSAGE: usize = 20;
/// The most messages that one synthesis reads.
const MESSAGES: u32 = 200;
const PAUSE_AFTER_STORE_ERROR: Duration = Duration::from_secs(1);

/// Returns the memory settings, or `None` if synthesis is off or the persona is an inbox without a model.
fn settings_for<'a>(gateway: &'a Gateway, persona: &str) -> Option<&'a crate::config::Memory> {
    let is_inbox = gateway.personas.get(persona).is_some_and(|persona| !gateway.has_model(&persona));
    Some(&gateway.config.memory).filter(|settings| settings.synthesis && !is_inbox)
}

/// Returns the episodes to store and the conversation to summarise once `job` is answered. `owner` is its speaker.
pub fn aftermath(gateway: &Gateway, job: &Job, owner: Option<IdentityId>) -> Option<Aftermath> {
    let settings = settings_for(gateway, &job.envelope.persona)?;
    let (persona, message) = (&job.envelope.persona, &job.envelope.message);
    let readers: BTreeSet<_> =
        job.envelope.reply_recipients().into_iter().chain([message.speaker.contact.clone()]).collect();
    let episodes = owner.map(|owner| {
        let base = heard("conversation", persona, owner, &job.id, message, job.received_at);
        let episode = |text| Note { text, tier: Tier::Episode, conversation: Some(job.thread.clone()), ..base.clone() };
        passages(&spoken(message)).into_iter().take(EPISODES_PER_MESSAGE).map(episode).collect()
    });
    Some(Aftermath {
        conversation: Conversation {
            persona: persona.clone(),
            thread: job.thread.clone(),
            readers: Vec::from_iter(readers),
        },
        owner,
        episodes: episodes.unwrap_or_default(),
        quiet: settings.quiet,
    })
}

/// Like [`aftermath`], for mail that the persona sends. There is nothing to learn from it, but the conversation's
/// summary has to cover it.
pub(crate) fn aftermath_of_send(gateway: &Gateway, thread: &str, outbound: &Outbound) -> Option<Aftermath> {
    let settings = settings_for(gateway, &outbound.persona)?;
    let readers: BTreeSet<_> = outbound.recipients().into_iter().chain([outbound.prompted_by.from.clone()]).collect();
    let (persona, readers) = (outbound.persona.clone(), Vec::from_iter(readers));
    let conversation = Conversation { persona, thread: thread.into(), readers };
    Some(Aftermath { conversation, owner: None, episodes: Vec::new(), quiet: settings.quiet })
}

/// Runs queued syntheses until `stop`. One that is interrupted stays queued for the next start.
pub async fn synthesise(gateway: Arc<Gateway>, stop: CancellationToken) {
    if gateway.config.memory.synthesis {
        stop.run_until_cancelled(work(&gateway)).await;
    }
}

async fn work(gateway: &Gateway) {
    let (hub, quiet) = (&gateway.hub, gateway.config.memory.quiet);
    let (mut tasks, mut running, mut woken) = (FuturesUnordered::new(), HashSet::new(), gateway.woken.subscribe());
    loop {
        let due = hub.due_syntheses(running.iter().copied().collect(), AT_ONCE - running.len(), quiet).await;
        let (due, next) = due.unwrap_or_else(|error| {
            tracing::error!(%error, "cannot read what is to be summarised");
            (Vec::new(), Some(PAUSE_AFTER_STORE_ERROR))
        });
        for synthesis in due {
            running.insert(synthesis.id);
            tasks.push(settle(gateway, synthesis));
        }
        tokio::select! {
            // A newly queued synthesis is due no sooner than `quiet`, so it is ignored if the timer fires first.
            () = hub.new_syntheses.notified(), if next.is_none_or(|next| next > quiet) => {}
            _ = woken.changed() => {}
            () = tokio::time::sleep(next.unwrap_or_default()), if next.is_some() => {}
            Some(id) = tasks.next() => drop(running.remove(&id)),
        }
    }
}

async fn settle(gateway: &Gateway, synthesis: Synthesis) -> i64 {
    if let Err(failure) = attempt(gateway, &synthesis).await {
        let retry = gateway.config.retry;
        let attempts = synthesis.attempts + 1;
        let delay = retry.next(&failure, attempts, synthesis.age).unwrap_or_else(|| retry.delay(attempts));
        tracing::warn!(%failure, thread = synthesis.conversation.thread, retry_in = ?delay, "synthesis postponed");
        insist(|| gateway.hub.postpone_synthesis(synthesis.id, delay)).await;
    }
    synthesis.id
}

async fn attempt(gateway: &Gateway, synthesis: &Synthesis) -> Result<(), Failure> {
    let conversation = &synthesis.conversation;
    let history = gateway.histories.of(&conversation.persona).await?;
    let records = history.turns(&conversation.thread, &conversation.audience(), MESSAGES).await?;
    let records = gateway.hub.without_undelivered(records).await?;
    let records = withdrawn::leave_out(records, &gateway.hub.withdrawals_from(&conversation.thread).await?);
    let persona = gateway.personas.get(&conversation.persona);
    let settings = persona.as_ref().map(|persona| gateway.memory_model_of(persona));
    // Unproven mail alone gets no model calls, because anyone can send any amount of it.
    let unproven = gateway.hub.unproven_among(synthesis.messages.keys().collect()).await?;
    let is_worth_calls = match synthesis.messages.len() {
        // There are no new messages: the summary is only being rebuilt.
        0 => synthesis.previous.as_ref().is_none_or(|previous| !previous.unproven),
        messages => unproven.len() < messages,
    };
    let model = settings.as_ref().map(|(settings, tuning)| Choice { settings, tuning: *tuning });
    let model = model.filter(|model| is_worth_calls && !model.is_embedded());
    if !summary::update(gateway, model, synthesis, &records).await? {
        return Ok(());
    }
    if let Err(error) = active::refresh(gateway, &conversation.persona).await {
        tracing::warn!(error = format!("{error:#}"), "cannot refresh active.md");
    }
    let records: Vec<_> = records.into_iter().filter(|record| !unproven.contains(&record.id)).collect();
    let learned = learner::learn(gateway, model, synthesis, &records).await?;
    Ok(gateway.hub.finish_synthesis(synthesis, learned.notes, learned.dropped).await?)
}
