//! Past messages answered again by a persona as it is now, without any effect.

use anyhow::Result;
use chrono::DateTime;
use serde::Serialize;

use super::replies::envelope_of;
use crate::gateway::Gateway;
use crate::harness::{Rehearsal, Run, Scene};
use crate::identity;
use crate::persona::Persona;
use crate::store::{Audience, Direction, Record};

/// A message that had a run, or was answered by the persona before an import.
pub struct Occasion {
    record: Record,
    /// The ids of the messages before it.
    earlier: Vec<String>,
    old: Option<String>,
}

#[derive(Serialize)]
pub struct Replayed {
    pub thread: String,
    pub message: String,
    pub from: String,
    pub text: String,
    pub old: Option<String>,
    pub new: Option<String>,
    pub changed: bool,
    pub calls: Vec<String>,
    pub run: crate::store::RunReport,
}

/// The thread's `latest`, oldest first.
pub async fn occasions(gateway: &Gateway, persona: &str, thread: &str, latest: usize) -> Result<Vec<Occasion>> {
    let records = gateway.histories.of(persona).await?.transcript(thread).await?;
    let mut occasions = Vec::new();
    for (at, record) in records.iter().enumerate().rev() {
        if occasions.len() == latest || record.direction == Direction::Outbound || record.set_aside.is_some() {
            continue;
        }
        let later = || records.iter().skip(at + 1);
        let named = later().find(|reply| reply.id == format!("{}r", record.id));
        // An approved draft has an id of its own.
        let next = later()
            .next()
            .filter(|next| next.direction == Direction::Outbound && next.message.speaker.evidence.is_empty());
        let old = named.or(next).map(|reply| reply.message.text.clone());
        if old.is_some() || gateway.hub.run_report(&record.id).await?.is_some() {
            let earlier = records.iter().take(at).map(|record| record.id.clone()).collect();
            occasions.push(Occasion { record: record.clone(), earlier, old });
        }
    }
    occasions.reverse();
    Ok(occasions)
}

/// The thread before it is as it really went, whatever the earlier messages would get now.
pub async fn replay(
    gateway: &Gateway,
    persona: &Persona,
    Occasion { record, earlier, old }: Occasion,
) -> Result<Replayed> {
    let (id, thread, until) = (record.id.clone(), record.thread.clone(), DateTime::from_timestamp_millis(record.at));
    let (store, envelope) = (gateway.histories.of(persona.id()).await?, envelope_of(gateway, persona, record).await?);
    let standing = identity::resolve(gateway, persona, &envelope).await?;
    let mut history = store.turns(&thread, &standing.audience, u32::MAX).await?;
    let earlier: std::collections::HashSet<_> = earlier.into_iter().collect();
    history.retain(|record| earlier.contains(&record.id));
    let events = store.tool_events(earlier.into_iter().collect(), &standing.audience).await?;
    let recorded = store.tool_events(vec![id.clone()], &Audience::admins()).await?;
    let run = Run {
        gateway,
        persona,
        id: &id,
        thread: &thread,
        envelope: &envelope,
        standing: &standing,
        images: Vec::new(),
    };
    let Rehearsal { reply: new, calls, run } = run.rehearse(Scene { history, events, until }, recorded).await?;
    let words =
        |text: &Option<String>| text.iter().flat_map(|text| text.split_whitespace()).collect::<Vec<_>>().join(" ");
    let (from, text) = (envelope.message.speaker.contact.label().into(), envelope.message.own_words().trim().into());
    Ok(Replayed { thread, message: id, from, text, changed: words(&old) != words(&new), old, new, calls, run })
}
