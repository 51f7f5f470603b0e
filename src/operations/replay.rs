//! Replays past messages against a persona's current configuration, with no side effects.

use anyhow::{Context, Result};
use chrono::DateTime;
use serde::Serialize;

use super::replies::envelope_of;
use super::trial::{Exchange, Setup};
use crate::envelope::{Contact, Trust};
use crate::gateway::Gateway;
use crate::harness::{Rehearsal, Rehearsed, Run, Scene};
use crate::knowledge::learn::PastExchange;
use crate::persona::Persona;
use crate::store::{Direction, Filed, Proposal, Record};
use crate::{identity, rules};

const HAND_OFF: &str = "hand_off";

/// A message that can be replayed: it had a run, or the persona answered it before an import.
pub struct Occasion {
    record: Record,
    /// The ids of the earlier messages in the thread.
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

/// Returns the thread's last `latest` messages that can be replayed, oldest first.
pub async fn occasions(gateway: &Gateway, persona: &str, thread: &str, latest: usize) -> Result<Vec<Occasion>> {
    let history = gateway.histories.of(persona).await?;
    let (filed, erased) = (history.latest_filed(thread, usize::MAX).await?, history.with_erased_replies(thread).await?);
    let mut occasions = Vec::new();
    for (at, Filed { record, .. }) in filed.iter().enumerate().rev() {
        if occasions.len() == latest || record.direction == Direction::Outbound || record.set_aside.is_some() {
            continue;
        }
        let is_personas_reply = |later: &&Filed| {
            later.relation.answers.as_deref() == Some(&record.id) && later.record.message.speaker.evidence.is_empty()
        };
        // Prefer the draft's text, which is what the model wrote even if a person later edited or rejected it.
        let drafted = gateway.hub.drafts_of(&record.id).await?.into_iter().find_map(|draft| match draft.proposal {
            Proposal::Reply(said) => Some(said.text),
            Proposal::Call(_) => None,
        });
        let sent = || filed.iter().skip(at + 1).find(is_personas_reply).map(|reply| reply.record.message.text.clone());
        let old = drafted.or_else(sent).filter(|_| !erased.contains(&record.id));
        if old.is_some() || !erased.contains(&record.id) && gateway.hub.run_report(&record.id).await?.is_some() {
            let earlier = filed.iter().take(at).map(|earlier| earlier.record.id.clone()).collect();
            occasions.push(Occasion { record: record.clone(), earlier, old });
        }
    }
    occasions.reverse();
    Ok(occasions)
}

/// Replays one message. The earlier thread is the real history, and does not include other replayed answers.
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
    let recorded = store.tool_events(vec![id.clone()], &gateway.hub.admins()).await?;
    let run = Run {
        gateway,
        persona,
        id: &id,
        thread: &thread,
        envelope: &envelope,
        standing: &standing,
        images: Vec::new(),
    };
    let had_handed_off = recorded.iter().any(|event| event.tool == HAND_OFF);
    let history = gateway.hub.without_undelivered(history).await?;
    let Rehearsal { reply: new, calls, run } = run.rehearse(Scene { history, events, until }, recorded).await?;
    let words =
        |text: &Option<String>| text.iter().flat_map(|text| text.split_whitespace()).collect::<Vec<_>>().join(" ");
    let (from, text) = (envelope.message.speaker.contact.label().into(), envelope.message.own_words().trim().into());
    let hands_off = calls.iter().any(|call| call.split(' ').next() == Some(HAND_OFF));
    let changed = words(&old) != words(&new) || had_handed_off != hands_off;
    Ok(Replayed { thread, message: id, from, text, changed, old, new, calls, run })
}

/// Has the persona answer a question from past mail, for comparison with the team's answer. The earlier turns are real.
pub(crate) async fn replay_past(gateway: &Gateway, persona: &Persona, past: PastExchange) -> Result<Judged> {
    let mut earlier: Vec<_> = past.turns.into_iter().map(|(said, answer)| Exchange { said, answer }).collect();
    let Exchange { said: text, answer: old } = earlier.pop().context("there is no question")?;
    let setup =
        Setup { from: Contact::email(&past.from), trust: Trust::Proven, subject: past.subject, results: Vec::new() };
    let (is_silent, is_handed) = rules::foresee(gateway, persona, &setup.envelope(persona, &text)?.message).await?;
    let Rehearsed { rehearsal, hands_off, faults, .. } =
        if is_silent { Rehearsed::default() } else { setup.ask(gateway, persona, &earlier, &text).await? };
    let Rehearsal { reply: new, calls, run } = rehearsal;
    let mut remarks: Vec<_> = faults.iter().map(|fault| format!("A check finds {fault}")).collect();
    remarks.extend(is_silent.then(|| "A rule keeps the persona silent.".into()));
    remarks.extend((is_handed || hands_off).then(|| "It would be handed to a person.".into()));
    let (thread, from, changed) = (setup.subject, past.from.to_string(), new.as_ref() != Some(&old));
    let replayed = Replayed { thread, message: String::new(), from, text, old: Some(old), new, changed, calls, run };
    Ok(Judged { remarks, ..replayed.into() })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Judged {
    #[serde(flatten)]
    pub replayed: Replayed,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differs_in_substance: Option<bool>,
    /// The judge's reason, or why there is no verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// What the rules and checks would do with a message from past mail and with its new answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
}

impl From<Replayed> for Judged {
    fn from(replayed: Replayed) -> Self {
        Self { replayed, differs_in_substance: None, why: None, remarks: Vec::new() }
    }
}

pub(crate) async fn judge(
    gateway: &Gateway,
    persona: &Persona,
    Judged { mut replayed, remarks, .. }: Judged,
) -> Judged {
    const QUESTION: &str = "Do the two replies differ in substance: in a fact, a figure, a promise or a next step? Wording and tone do not count.";
    if !replayed.changed {
        return Judged { replayed, differs_in_substance: Some(false), why: None, remarks };
    }
    let material =
        serde_json::json!({"message": replayed.text, "firstReply": replayed.old, "secondReply": replayed.new});
    let (differs_in_substance, why) = match crate::judge::ask(gateway, persona, material, &[QUESTION.into()]).await {
        Ok((answers, usage)) => {
            replayed.run.count(usage.input, usage.output);
            answers.into_iter().next().map(|answer| (answer.yes, answer.reason)).unzip()
        }
        Err(error) => (None, Some(format!("{error:#}"))),
    };
    Judged { replayed, differs_in_substance, why, remarks }
}
