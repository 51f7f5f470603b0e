//! Trying out a persona as any sender. Nothing is sent, stored or learned.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::replies::route_to;
use crate::envelope::{Contact, Envelope, Message, Speaker, Trust, new_id};
use crate::gateway::Gateway;
use crate::harness::{Rehearsal, Rehearsed, Run, Scene};
use crate::identity;
use crate::persona::Persona;
use crate::store::{Direction, Obtained, Record, Role, ToolEvent, ToolResult, now};

/// An earlier message of the trial, and the persona's answer.
#[derive(Clone, Serialize, Deserialize)]
pub struct Exchange {
    pub said: String,
    pub answer: String,
}

/// Builds the envelope of a message from the first of `readers`, whose reply would go to all of them.
pub fn envelope(persona: &Persona, readers: &[Contact], trust: Trust, text: &str) -> Option<Envelope> {
    let (contact, others) = readers.split_first()?;
    let speaker = Speaker { contact: contact.clone(), name: None, trust, evidence: String::new() };
    let envelope =
        Envelope::new(persona.id(), Message::new(speaker, String::new(), text.into()), route_to(persona, readers, ""));
    Some(Envelope { may_write_to: others.into(), ..envelope })
}

pub async fn ask(
    gateway: &Gateway,
    persona: &Persona,
    from: &Contact,
    earlier: &[Exchange],
    text: &str,
) -> Result<Rehearsal> {
    let setup = Setup { from: from.clone(), trust: Trust::Proven, subject: String::new(), results: Vec::new() };
    Ok(setup.ask(gateway, persona, earlier, text).await?.rehearsal)
}

/// The sender and subject of a trial, and the canned results of its tools.
pub(crate) struct Setup {
    pub from: Contact,
    pub trust: Trust,
    pub subject: String,
    /// Canned tool results, as pairs of tool name and result text.
    pub results: Vec<(String, String)>,
}

impl Setup {
    pub fn envelope(&self, persona: &Persona, text: &str) -> Result<Envelope> {
        let envelope =
            envelope(persona, std::slice::from_ref(&self.from), self.trust, text).filter(|_| !text.trim().is_empty());
        let mut envelope = envelope.ok_or(anyhow::anyhow!("there is no text to try"))?;
        envelope.message.subject.clone_from(&self.subject);
        Ok(envelope)
    }

    pub async fn ask(
        &self,
        gateway: &Gateway,
        persona: &Persona,
        earlier: &[Exchange],
        text: &str,
    ) -> Result<Rehearsed> {
        let (id, envelope) = (&new_id(), &self.envelope(persona, text)?);
        let record = |direction, text: &String| {
            let message = Message { text: text.clone(), ..envelope.message.clone() };
            Record { id: new_id(), thread: id.clone(), direction, at: now(), set_aside: None, message }
        };
        let history = earlier
            .iter()
            .flat_map(|turn| [record(Direction::Inbound, &turn.said), record(Direction::Outbound, &turn.answer)]);
        let scene =
            Scene { history: history.filter(|record| !record.message.text.is_empty()).collect(), ..Scene::default() };
        let standing = &identity::resolve(gateway, persona, envelope).await?;
        anyhow::ensure!(
            standing.role != Role::Blocked,
            "{} is blocked, so its messages get no answer",
            self.from.label()
        );
        let canned = |(tool, text): &(String, String)| ToolEvent {
            message: id.clone(),
            step: 0,
            call_id: String::new(),
            tool: tool.trim().into(),
            arguments: Default::default(),
            result: ToolResult { text: text.clone(), ..ToolResult::default() },
            obtained: Obtained { role: standing.role, speaker: None, readers: Vec::new() },
        };
        // A call consumes one canned result, and a tool may be called in every turn, so supply a copy for each turn.
        let results =
            (0..=gateway.config.tools.max_turns.min(100)).flat_map(|_| self.results.iter().map(canned)).collect();
        let run = Run { gateway, persona, id, thread: id, envelope, standing, images: Vec::new() };
        Ok(run.rehearse_with(scene, results, None).await?)
    }
}
