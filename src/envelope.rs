//! What every channel turns its traffic into. Past `Gateway::accept`, the channel is only data.

use postal::address::Address;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use crate::contact::{Contact, EMAIL, SCHEDULE};
use crate::mail::{Attachment, Bounce, Kind, Mailbox};

/// An id for a message or thread. Ids sort by time, which keeps index writes together.
pub fn new_id() -> String {
    id_at(postal::db::now(), rand::random())
}

pub const ID_LENGTH: usize = 20;

pub fn id_at(time: i64, random: u64) -> String {
    format!("{:011x}{:09x}", time.clamp(0, (1 << 44) - 1), random >> 28)
}

/// All ids from before `time` sort before this.
pub fn first_id_at(time: i64) -> String {
    id_at(time, 0)
}

/// How far the channel vouches for the speaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    Unproven,
    /// They wrote it, but someone else may have replayed it here, so it carries no role.
    Signed,
    /// They wrote it to this persona; their role counts.
    Proven,
    /// It came from the workspace itself: the local console, chat or a persona's files.
    Operator,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Speaker {
    pub contact: Contact,
    /// As they give it; it proves nothing.
    pub name: Option<String>,
    pub trust: Trust,
    /// What the trust rests on, such as `spf=pass dkim=none dmarc=pass`.
    pub evidence: String,
}

impl Speaker {
    /// For a person who has to judge the message.
    pub fn describe(&self) -> String {
        let name = self.name.as_ref().map(|name| format!("{name:?}, ")).unwrap_or_default();
        let proof = if self.trust == Trust::Unproven { "unproven" } else { "proven" };
        format!("{} ({name}{proof})", self.contact.label())
    }
}

/// What was said, by whom and before whom: the part of an envelope that history keeps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub channel: String,
    pub speaker: Speaker,
    /// Everyone who may be shown it again.
    pub parties: Vec<Contact>,
    /// Its id on the channel, such as a Message-ID.
    pub external_id: Option<String>,
    pub in_reply_to: Option<String>,
    pub subject: String,
    /// Further lines for the model, such as `To` and `Date`.
    pub headers: Vec<(String, String)>,
    pub text: String,
    /// The text without its trailing quoted history, if it has any.
    pub new_text: Option<String>,
    pub attachments: Vec<AttachedFile>,
    pub kind: Kind,
}

impl Message {
    pub fn new(speaker: Speaker, subject: String, text: String) -> Self {
        Self {
            channel: speaker.contact.channel().into(),
            parties: vec![speaker.contact.clone()],
            speaker,
            external_id: None,
            in_reply_to: None,
            subject,
            headers: Vec::new(),
            text,
            new_text: None,
            attachments: Vec::new(),
            kind: Kind::Person,
        }
    }

    pub fn own_words(&self) -> &str {
        self.new_text.as_deref().unwrap_or(&self.text)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct AttachedFile {
    pub name: String,
    pub media_type: String,
    pub size: usize,
    /// The generated name under `memory/{persona}/attachments/`, once it is stored.
    pub file: Option<String>,
    /// What could be read of it, within the budget.
    pub text: Option<String>,
    /// Why there is no text, or not all of it.
    pub note: Option<String>,
}

impl From<&Attachment> for AttachedFile {
    fn from(Attachment { name, media_type, bytes, .. }: &Attachment) -> Self {
        Self { name: name.clone(), media_type: media_type.clone(), size: bytes.len(), ..Self::default() }
    }
}

/// Whether a message gets a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Handling {
    Run,
    /// Stored with this reason, and that is all.
    Keep(String),
    /// Waits in the queue, with this reason, until the operator lets it through.
    Hold(String),
    /// Held because this reply budget is spent.
    OverBudget(String),
    /// The message has had its run. This is its reply, approved or written by a person.
    #[deprecated = "an envelope is a message; send with `operations::replies`, and approve with `Hub::decide`"]
    Say(Said),
    /// The message has had its run, and the owner has approved this call of it.
    #[deprecated = "an envelope is a message; send with `operations::replies`, and approve with `Hub::decide`"]
    Perform(HeldCall),
    /// As `Say`, but another agent wrote it, so it waits as a draft where the persona's own reply would.
    #[deprecated = "an envelope is a message; send with `operations::replies`, and approve with `Hub::decide`"]
    Propose(Said),
    /// A person has answered it already. It enters history, and gets no run.
    Witness,
    /// It is this colleague's own reply. It enters history, and the persona falls silent in its thread.
    TakeOver(Contact),
}

impl Handling {
    /// Whether its message is in history already, from an earlier job.
    #[deprecated = "sends and approved calls are no longer envelopes"]
    #[expect(deprecated)]
    pub fn is_sequel(&self) -> bool {
        matches!(self, Self::Say(_) | Self::Perform(_) | Self::Propose(_))
    }
}

/// The content of a reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Said {
    /// Markdown.
    pub text: String,
    pub attachments: Vec<Attachment>,
    /// The person who wrote it in the persona's stead.
    pub author: Option<Contact>,
}

impl From<String> for Said {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldCall {
    /// All that the owner needs to judge it.
    pub description: String,
    pub call: serde_json::Value,
}

/// Where a reply goes. It is fixed on arrival, from the message being answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Mail(MailRoute),
    Chat(ChatRoute),
}

/// One conversation on any channel but mail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChatRoute {
    /// A person or a group.
    pub to: Contact,
    pub thread: String,
    /// The name of the persona's channel. Without one, its first of that kind.
    pub via: Option<String>,
    /// What the service needs besides `to`, such as a forum's topic.
    pub place: Option<String>,
    /// The service's id of the message being answered.
    pub reply_to: Option<String>,
}

impl ChatRoute {
    /// The thread follows from the other three, so that whoever writes first finds the same one.
    pub fn new(persona: &str, to: Contact, topic: Option<&str>) -> Self {
        let digest = Sha256::digest([persona, to.as_str(), topic.unwrap_or_default()].join("\0"));
        Self { to, thread: data_encoding::HEXLOWER.encode(&digest[..10]), via: None, place: None, reply_to: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MailRoute {
    pub from: Address,
    pub to: Vec<Mailbox>,
    pub cc: Vec<Mailbox>,
    pub subject: String,
    pub in_reply_to: Option<String>,
    pub references: Vec<String>,
    /// Mails that have passed between agents since a person last wrote.
    pub hops: u8,
}

impl MailRoute {
    /// For a mail that answers none. `None` if no contact in `to` is a mail address.
    pub fn first(from: &Address, to: &[Contact], subject: &str) -> Option<Self> {
        let addresses = to
            .iter()
            .filter(|contact| contact.channel() == EMAIL)
            .filter_map(|contact| contact.address().parse::<Address>().ok());
        let (to, subject): (Vec<_>, _) = (addresses.map(Mailbox::from).collect(), subject.into());
        (!to.is_empty()).then(|| Self {
            from: from.clone(),
            to,
            cc: Vec::new(),
            subject,
            in_reply_to: None,
            references: Vec::new(),
            hops: 1,
        })
    }

    pub fn leave_out(&mut self, contacts: &[Contact]) {
        for list in [&mut self.to, &mut self.cc] {
            list.retain(|mailbox| !contacts.contains(&Contact::email(&mailbox.address)));
        }
    }
}

impl Route {
    pub fn recipients(&self) -> Vec<Contact> {
        match self {
            Self::Mail(route) => {
                route.to.iter().chain(&route.cc).map(|mailbox| Contact::email(&mailbox.address)).collect()
            }
            Self::Chat(route) => vec![route.to.clone()],
        }
    }
}

/// A message on its way to one persona.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope {
    pub persona: String,
    pub message: Message,
    pub handling: Handling,
    /// Without one the run still happens, and nothing is sent back.
    pub route: Option<Route>,
    /// Further places that get the same reply, on other channels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<ChatRoute>,
    /// Others whom the run may write to unasked. They count as its audience.
    #[serde(default)]
    pub may_write_to: Vec<Contact>,
    /// A time has come; nobody has written anything new.
    #[serde(default)]
    pub scheduled: bool,
}

impl Envelope {
    pub fn new(persona: &str, message: Message, route: Option<Route>) -> Self {
        Self {
            persona: persona.into(),
            message,
            handling: Handling::Run,
            route,
            also: Vec::new(),
            may_write_to: Vec::new(),
            scheduled: false,
        }
    }

    /// The name of the responsibility that it comes from.
    pub fn responsibility(&self) -> Option<&str> {
        (self.message.channel == SCHEDULE).then(|| self.message.speaker.contact.address())
    }

    /// The same people's conversation comes up again, with no more trust than it had, although nobody has written.
    pub(crate) fn raised_again(&self, text: &str, headers: Vec<(String, String)>) -> Self {
        let (Message { speaker, subject, mut parties, .. }, readers) = (self.message.clone(), self.readers());
        parties.retain(|party| *party == speaker.contact || readers.contains(party));
        let message = Message { parties, headers, ..Message::new(speaker, subject, text.into()) };
        Self { message, handling: Handling::Run, scheduled: true, ..self.clone() }
    }

    /// Everyone but the speaker who may get to read what the run writes.
    pub fn readers(&self) -> Vec<Contact> {
        [self.reply_recipients(), self.may_write_to.clone()].concat()
    }

    pub fn reply_recipients(&self) -> Vec<Contact> {
        self.route.iter().flat_map(Route::recipients).chain(self.also.iter().map(|route| route.to.clone())).collect()
    }
}

/// One message as it came in, for each persona that it reaches. All of it is committed or none.
#[derive(Default)]
pub struct Arrival {
    pub envelopes: Vec<Envelope>,
    /// The original as MIME. Attachments are read from it.
    pub raw: Option<Vec<u8>>,
    /// Equal for a redelivery, and for nothing else from this speaker.
    pub fingerprint: Vec<u8>,
    /// External ids of the messages that it follows, nearest first. The first known one gives the thread.
    pub cites: Vec<String>,
    /// For a message that the gateway itself adds to a thread.
    pub thread: Option<String>,
    pub bounce: Option<Bounce>,
    /// The speaker's own hourly reply budget does not apply.
    pub exempt: bool,
    pub cursors: Vec<Cursor>,
}

/// How far a bridge has read once the message that brings this is accepted.
#[derive(Clone)]
pub struct Cursor {
    pub key: String,
    pub value: serde_json::Value,
}

impl Cursor {
    pub fn new(key: &str, value: impl Serialize) -> Self {
        Self { key: key.into(), value: serde_json::json!(value) }
    }
}
