//! Trying a persona as somebody would meet it. Nothing is sent, stored or learned.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::replies::route_to;
use crate::envelope::{Contact, Envelope, Message, Speaker, Trust, new_id};
use crate::gateway::Gateway;
use crate::harness::{Rehearsal, Run, Scene};
use crate::identity;
use crate::persona::Persona;
use crate::store::{Direction, Record, Role, now};

/// An earlier message of the trial, and the persona's answer.
#[derive(Clone, Serialize, Deserialize)]
pub struct Exchange {
    pub said: String,
    pub answer: String,
}

/// A message from the first of `readers`, whose reply all of them get.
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
    let (id, envelope) = (&new_id(), envelope(persona, std::slice::from_ref(from), Trust::Proven, text));
    let envelope = &envelope.filter(|_| !text.trim().is_empty()).ok_or(anyhow::anyhow!("there is no text to try"))?;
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
    anyhow::ensure!(standing.role != Role::Blocked, "{} is blocked, so its messages get no answer", from.label());
    let run = Run { gateway, persona, id, thread: id, envelope, standing, images: Vec::new() };
    Ok(run.rehearse(scene, Vec::new()).await?)
}
