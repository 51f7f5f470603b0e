//! The three things that a job can be: a message that came in, something to send, and a call that was decided.

use serde::{Deserialize, Serialize};

use crate::contact::{Contact, EMAIL, LOCAL};
use crate::envelope::{ChatRoute, Envelope, Handling, HeldCall, Message, Route, Said, Speaker, Trust};
use crate::ids::MessageId;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Outbound(Outbound),
    Call(DecidedCall),
    /// This is stored as the bare envelope, which is the format that every release has used.
    #[serde(untagged)]
    Inbound(Envelope),
}

/// Text that is ready to leave: a person's reply, an approved draft, or what another agent wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Outbound {
    pub persona: String,
    /// The message that this replies to. `None` for the first mail of a thread.
    pub answers: Option<MessageId>,
    pub prompted_by: ReplyContext,
    pub route: Option<Route>,
    pub also: Vec<ChatRoute>,
    /// Blind copies. These recipients are not named in the mail, and are not parties to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bcc: Vec<Contact>,
    pub said: Said,
    /// For another agent's text, the message that it answers. That message decides whether the text needs approval, as
    /// it would for the persona's own reply, and is shown to the approver.
    pub review: Option<Box<Envelope>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_mail: Option<Box<AgentMail>>,
}

/// What a program has asked for besides the text. It is kept with the draft while the mail waits for approval.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AgentMail {
    /// The Message-ID, which is returned to the program before the mail is rendered.
    pub message_id: String,
    pub form: crate::mail::Form,
    pub labels: Vec<String>,
}

/// The parts of a message that are needed to reply to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ReplyContext {
    pub from: Contact,
    pub channel: String,
    pub subject: String,
}

/// A tool call that a person has decided about. It is made with the rights of the run that asked for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DecidedCall {
    /// The message whose run asked for the call.
    pub message: Option<MessageId>,
    pub envelope: Envelope,
    pub call: HeldCall,
    /// True if the call was rejected. It is then not made, and the run is only told so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rejected: bool,
}

impl From<&Message> for ReplyContext {
    fn from(message: &Message) -> Self {
        let (from, channel) = (message.speaker.contact.clone(), message.channel.clone());
        Self { from, channel, subject: message.subject.clone() }
    }
}

impl Outbound {
    /// Creates a send that takes the reply routes of `envelope`.
    pub fn answering(message: Option<MessageId>, envelope: &Envelope, said: Said) -> Self {
        Self {
            persona: envelope.persona.clone(),
            answers: message,
            prompted_by: ReplyContext::from(&envelope.message),
            route: envelope.route.clone(),
            also: envelope.also.clone(),
            bcc: Vec::new(),
            said,
            review: None,
            agent_mail: None,
        }
    }

    pub fn recipients(&self) -> Vec<Contact> {
        self.route.iter().flat_map(Route::recipients).chain(self.also.iter().map(|route| route.to.clone())).collect()
    }
}

impl Work {
    pub fn persona(&self) -> &str {
        match self {
            Self::Outbound(outbound) => &outbound.persona,
            Self::Call(DecidedCall { envelope, .. }) | Self::Inbound(envelope) => &envelope.persona,
        }
    }

    /// Returns the earlier message that this work follows from.
    pub fn answers(&self) -> Option<&MessageId> {
        match self {
            Self::Outbound(outbound) => outbound.answers.as_ref(),
            Self::Call(call) => call.message.as_ref(),
            Self::Inbound(_) => None,
        }
    }

    /// Returns who asked for the work. For a send, that is its writer or the operator, and never its recipient.
    pub fn author(&self) -> Contact {
        match self {
            Self::Inbound(envelope) => envelope.message.speaker.contact.clone(),
            Self::Outbound(Outbound { said: Said { author: Some(author), .. }, .. }) => author.clone(),
            Self::Outbound(_) | Self::Call(_) => Contact::new(LOCAL, "operator"),
        }
    }

    /// Converts the work to an envelope, which is how the public functions of release 0.1.0 return a job.
    #[expect(deprecated)]
    pub fn into_envelope(self) -> Envelope {
        match self {
            Self::Inbound(envelope) => envelope,
            Self::Call(DecidedCall { envelope, is_rejected: true, .. }) => {
                Envelope { handling: Handling::Keep("its call was rejected".into()), ..envelope }
            }
            Self::Call(DecidedCall { envelope, call, .. }) => {
                Envelope { handling: Handling::Perform(call), ..envelope }
            }
            Self::Outbound(Outbound { review: Some(envelope), said, .. }) => {
                Envelope { handling: Handling::Propose(said), ..*envelope }
            }
            Self::Outbound(Outbound { persona, prompted_by, route, also, said, .. }) => {
                let speaker =
                    Speaker { contact: prompted_by.from, name: None, trust: Trust::Unproven, evidence: String::new() };
                let message = Message::new(speaker, prompted_by.subject, String::new());
                Envelope { handling: Handling::Say(said), also, ..Envelope::new(&persona, message, route) }
            }
        }
    }
}

/// Release 0.1.0 queued sends and calls as envelopes, and programs that were written for it still do.
impl From<Envelope> for Work {
    #[expect(deprecated)]
    fn from(mut envelope: Envelope) -> Self {
        match std::mem::replace(&mut envelope.handling, Handling::Run) {
            Handling::Say(said) => Self::Outbound(Outbound::answering(None, &envelope, said)),
            Handling::Propose(said) => {
                let outbound = Outbound::answering(None, &envelope, said);
                Self::Outbound(Outbound { review: Some(envelope.into()), ..outbound })
            }
            Handling::Perform(call) => Self::Call(DecidedCall { message: None, envelope, call, is_rejected: false }),
            handling => Self::Inbound(Envelope { handling, ..envelope }),
        }
    }
}

impl Message {
    /// Returns the addresses in a mail's Reply-To.
    pub(crate) fn reply_to(&self) -> Vec<Contact> {
        let lists = self.headers.iter().filter(|(name, _)| self.channel == EMAIL && name == "Reply-To");
        let addresses = lists.flat_map(|(_, list)| list.split(", ")).filter_map(|address| address.parse().ok());
        addresses.map(|address| Contact::email(&address)).collect()
    }

    /// Returns the people for whom the mail may have been sent, such as a contact form's visitor. These are the
    /// Reply-To addresses, unless the sender is among them.
    pub(crate) fn sent_for(&self) -> Vec<Contact> {
        Some(self.reply_to()).filter(|named| !named.contains(&self.speaker.contact)).unwrap_or_default()
    }
}
