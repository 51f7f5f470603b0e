//! Parcels for every channel but mail. They hold Markdown, which each bridge renders in its own way.

use serde::{Deserialize, Serialize};

use crate::envelope::{AttachedFile, ChatRoute, Contact, Message, Said, Speaker, Trust, new_id};
use crate::mail::Attachment;
use crate::persona::Persona;
use crate::store::{Direction, Parcel, Purpose, Record, now};
use crate::work::ReplyContext;

/// The body of such a parcel, as JSON.
#[derive(Serialize, Deserialize)]
pub struct Post {
    pub route: ChatRoute,
    pub text: String,
    pub attachments: Vec<Attachment>,
    /// Text that ends every part of a long message, so that a reply to any part quotes it.
    pub footer: Option<String>,
}

impl Post {
    /// Builds a post that is not a reply, with `subject` as its bold heading.
    pub(super) fn to(persona: &Persona, to: &Contact, subject: &str, text: &str) -> Self {
        let heading = subject.replace(|c: char| c.is_control() || "\\*_`[]<>~|".contains(c), " ");
        let (route, text) =
            (ChatRoute::new(persona.id(), to.clone(), None), format!("**{}**\n\n{text}", heading.trim()));
        Self { route, text, attachments: Vec::new(), footer: None }
    }

    pub(super) fn seal(&self, persona: &Persona, purpose: Purpose) -> Parcel {
        let id = new_id();
        Parcel {
            external_id: id.clone(),
            id,
            persona: persona.id().into(),
            purpose,
            thread: None,
            sender: Contact::new(self.route.to.channel(), persona.id()),
            recipients: vec![self.route.to.clone()],
            body: serde_json::json!(self).to_string().into(),
        }
    }
}

/// Renders a chat reply. It is filed in the chat's own thread, so that an answer to a digest has the digest as context.
pub(super) fn reply(
    persona: &Persona,
    id: String,
    answered: &ReplyContext,
    route: &ChatRoute,
    said: Said,
) -> (Parcel, Record) {
    let post = Post { route: route.clone(), text: said.text, attachments: said.attachments, footer: None };
    let parcel = Parcel { id, thread: Some(route.thread.clone()), ..post.seal(persona, Purpose::Reply) };
    let speaker = Speaker {
        contact: parcel.sender.clone(),
        name: Some(persona.profile.name().into()),
        trust: Trust::Operator,
        evidence: super::written_by(said.author),
    };
    let mut parties = vec![route.to.clone(), answered.from.clone()];
    parties.dedup();
    let attachments = post.attachments.iter().map(AttachedFile::from).collect();
    let message = Message { parties, attachments, ..Message::new(speaker, answered.subject.clone(), post.text) };
    let (id, thread) = (parcel.id.clone(), route.thread.clone());
    (parcel, Record { id, thread, direction: Direction::Outbound, at: now(), set_aside: None, message })
}
