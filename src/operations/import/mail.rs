//! Converts the TypeScript Protege's history rows to messages. The mail that it sent is in its `send_email` calls; its
//! outbound rows hold only the model's closing remarks.

use std::fs;

use postal::address::Address;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Source;
use crate::channels::direct;
use crate::envelope::{AttachedFile, Contact, EMAIL, Message, SCHEDULE, Speaker, Trust, id_at};
use crate::gateway::Gateway;
use crate::ids::{MessageId, Output};
use crate::mail::{self, Attachment};
use crate::operations::replies::operator;
use crate::persona::Persona;
use crate::store::import::{OldCall, OldMessage, Past};
use crate::store::{Direction, Exposure, Obtained, Record, Role, ToolEvent, ToolResult};

const TERMINAL_USER: &str = "user@localhost";

/// Derives a message id from the old row, so that a repeated import produces the same id.
pub fn id_of(old: &OldMessage) -> String {
    id_at(
        old.at.timestamp_millis(),
        u64::from_be_bytes(Sha256::digest(&old.id).first_chunk().copied().unwrap_or_default()),
    )
}

/// Collects the converted messages and tool events of one thread.
pub struct Translator<'a> {
    gateway: &'a Gateway,
    source: &'a Source,
    persona: &'a Persona,
    thread: String,
    /// The Message-IDs of the mails whose runs called `send_email`.
    answered: Vec<String>,
    pub messages: Vec<Past>,
    pub events: Vec<ToolEvent>,
    pub lacking: Vec<String>,
}

impl<'a> Translator<'a> {
    pub fn new(gateway: &'a Gateway, source: &'a Source, persona: &'a Persona, thread: String) -> Self {
        let (answered, messages, events, lacking) = Default::default();
        Self { gateway, source, persona, thread, answered, messages, events, lacking }
    }

    pub fn add(&mut self, old: &OldMessage, calls: Vec<OldCall>) {
        if old.is_outbound {
            return self.add_remark(old);
        } else if old.metadata["chat_local_seed"] == true {
            return;
        }
        let (id, (message, raw, fingerprint)) = (id_of(old), self.inbound(old));
        let (speaker, subject) = (message.speaker.clone(), mail::reply_subject(&message.subject));
        let direction = if speaker.trust == Trust::Operator { Direction::Synthetic } else { Direction::Inbound };
        self.messages.push(Past {
            record: self.record(id.clone(), direction, old.at.timestamp_millis(), message),
            raw,
            fingerprint,
        });
        for (step, call) in (0..).zip(calls) {
            let Some(message_id) = call.result["messageId"].as_str().filter(|_| call.tool == "send_email") else {
                self.events.push(event(&id, step, call));
                continue;
            };
            let parties = self.contacts([&call.input["to"], &call.input["cc"]]);
            let is_reply = parties.contains(&speaker.contact) && !self.answered.contains(&old.message_id);
            let subject = call.input["subject"].as_str().filter(|_| !is_reply).unwrap_or(&subject).into();
            let text = call.input["body"].as_str().or(call.input["text"].as_str()).unwrap_or_default().into();
            let (external_id, in_reply_to) = (Some(message_id.into()), is_reply.then(|| old.message_id.clone()));
            let message =
                Message { parties, external_id, in_reply_to, ..Message::new(self.persona_as_speaker(), subject, text) };
            let id = MessageId::from(&*id).name(if is_reply { Output::Reply } else { Output::ToolCall(step as usize) });
            self.push_outbound(self.record(id, Direction::Outbound, call.at.timestamp_millis(), message));
            self.answered.push(old.message_id.clone());
        }
    }

    /// Adds the model's closing remark, unless the persona answered the same message with `send_email`.
    fn add_remark(&mut self, old: &OldMessage) {
        if old.in_reply_to.as_ref().is_some_and(|parent| self.answered.contains(parent)) {
            return;
        }
        let message = Message::new(self.persona_as_speaker(), old.subject.clone(), old.text.clone());
        let message = Message { parties: self.contacts([&old.recipients]), ..message };
        let set_aside = (!message.parties.contains(&operator().contact))
            .then(|| "the model's closing remark, with no mail on record".into());
        self.push_outbound(Record {
            set_aside,
            ..self.record(id_of(old), Direction::Outbound, old.at.timestamp_millis(), message)
        });
    }

    /// Converts an inbound row. Returns the message, its raw MIME if any, and its fingerprint.
    fn inbound(&mut self, old: &OldMessage) -> (Message, Option<Vec<u8>>, Vec<u8>) {
        let speaker = match old.metadata["responsibility"]["name"].as_str() {
            Some(name) => Speaker { contact: Contact::new(SCHEDULE, name), ..operator() },
            None if old.sender == TERMINAL_USER && old.raw_path.starts_with("__") => operator(),
            None => {
                let contact = old.sender.parse().map_or(Contact::new(EMAIL, "<>"), |address| Contact::email(&address));
                Speaker {
                    contact,
                    name: None,
                    trust: Trust::Unproven,
                    evidence: "imported, with no record of proof".into(),
                }
            }
        };
        let mut message = Message {
            external_id: Some(old.message_id.clone()),
            ..Message::new(speaker, old.subject.clone(), old.text.clone())
        };
        let others = self.contacts([&old.recipients, &old.metadata["cc"]]);
        message.parties.extend(others.into_iter().filter(|other| *other != message.speaker.contact));
        let raw = self.read(&old.raw_path).map(|raw| postal::wire::with_crlf(&raw).into_owned());
        if let Some((mail, raw)) = raw
            .and_then(|raw| Some((mail::read(&raw).ok()?, raw)))
            .filter(|(mail, _)| mail.message_id.as_ref().is_none_or(|id| *id == old.message_id))
        {
            message.speaker.name = mail.from.and_then(|from| from.name);
            (message.in_reply_to, message.kind) = (mail.in_reply_to.or(mail.references.last().cloned()), mail.kind);
            (message.new_text, message.external_id) =
                ((mail.new_text != mail.text).then_some(mail.new_text), mail.message_id);
            (message.text, message.attachments) =
                (mail.text, mail.attachments.iter().map(AttachedFile::from).collect());
            let fingerprint = mail::fingerprint(&raw).into();
            return (message, Some(raw), fingerprint);
        }
        if !old.raw_path.starts_with("__") {
            self.lacking.push(format!(
                "the original of {}: it is missing or unreadable, so only its text and files were taken",
                old.message_id
            ));
        }
        let files = old.metadata["attachments"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|file| self.attachment(file))
            .collect();
        let raw = direct::attach(&mut message, files);
        (message, raw, old.id.clone().into())
    }

    fn attachment(&mut self, file: &Value) -> Option<Attachment> {
        let [name, media_type, path] =
            ["filename", "contentType", "storagePath"].map(|key| file[key].as_str().unwrap_or_default().to_owned());
        let bytes = self.read(&path);
        self.lacking.extend(bytes.is_none().then(|| format!("the attachment {path}: it is missing")));
        Some(Attachment { name, media_type, charset: None, bytes: bytes? })
    }

    fn read(&self, stored_path: &str) -> Option<Vec<u8>> {
        fs::read(self.source.rebase(self.persona.id(), stored_path)?).ok()
    }

    /// Returns the contacts in `lists`, without this persona's own addresses.
    fn contacts<const N: usize>(&self, lists: [&Value; N]) -> Vec<Contact> {
        let items =
            lists.into_iter().flat_map(|list| list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice));
        let addresses = items.filter_map(|item| {
            item.as_str().or(item["address"].as_str())?.rsplit('<').next()?.trim_end_matches('>').parse().ok()
        });
        let others = addresses.filter(|address: &Address| !self.gateway.personas.reaches(address, self.persona));
        others
            .map(
                |address| if address.folded() == TERMINAL_USER { operator().contact } else { Contact::email(&address) },
            )
            .collect()
    }

    fn persona_as_speaker(&self) -> Speaker {
        Speaker {
            contact: Contact::email(self.persona.address()),
            name: Some(self.persona.profile.name().into()),
            ..operator()
        }
    }

    fn record(&self, id: String, direction: Direction, at: i64, message: Message) -> Record {
        Record { id, thread: self.thread.clone(), direction, at, set_aside: None, message }
    }

    fn push_outbound(&mut self, record: Record) {
        self.messages.push(Past { record, raw: None, fingerprint: Vec::new() });
    }
}

/// Converts a tool call. The old tools could read anyone's mail, so the result has no readers and only admins see it.
fn event(message: &str, step: u32, OldCall { id, tool, input, result, .. }: OldCall) -> ToolEvent {
    let result = ToolResult {
        text: result.to_string(),
        exposure: Exposure { private: true, foreign: true },
        ..ToolResult::default()
    };
    let obtained = Obtained { role: Role::Admin, speaker: None, readers: Vec::new() };
    ToolEvent { message: message.into(), step, call_id: id, tool, arguments: input, result, obtained }
}
