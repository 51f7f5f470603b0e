//! The types that every channel converts its traffic into. After `Gateway::accept`, the channel is only data.

use postal::address::Address;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use crate::contact::{Contact, EMAIL, SCHEDULE};
use crate::mail::{Attachment, Bounce, Kind, Mailbox};

/// Returns a new id for a message or thread. Ids sort by time, which keeps index writes together.
pub fn new_id() -> String {
    id_at(postal::db::now(), rand::random())
}

pub const ID_LENGTH: usize = 20;

pub fn id_at(time: i64, random: u64) -> String {
    format!("{:011x}{:09x}", time.clamp(0, (1 << 44) - 1), random >> 28)
}

/// Returns the lowest id for `time`. All ids from earlier times sort before it.
pub fn first_id_at(time: i64) -> String {
    id_at(time, 0)
}

/// How far the channel vouches for the speaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    Unproven,
    /// The speaker wrote the message, but someone else may have replayed it here, so their role does not count.
    Signed,
    /// The speaker wrote the message to this persona, so their role counts.
    Proven,
    /// The message came from the workspace itself: the local console, chat or a persona's files.
    Operator,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Speaker {
    pub contact: Contact,
    /// The display name that the speaker gave. It proves nothing.
    pub name: Option<String>,
    pub trust: Trust,
    /// What the trust rests on, such as `spf=pass dkim=none dmarc=pass`.
    pub evidence: String,
}

impl Speaker {
    /// Describes the speaker, and whether they are proven, for a person who has to judge the message.
    pub fn describe(&self) -> String {
        let name = self.name.as_ref().map(|name| format!("{name:?}, ")).unwrap_or_default();
        let proof = if self.trust == Trust::Unproven { "unproven" } else { "proven" };
        format!("{} ({name}{proof})", self.contact.label())
    }
}

/// A message's content, speaker and parties. This is the part of an envelope that history keeps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub channel: String,
    pub speaker: Speaker,
    /// Everyone who may be shown the message later.
    pub parties: Vec<Contact>,
    /// The message's id on its channel, such as a Message-ID.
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
    /// The message is only stored, with this reason.
    Keep(String),
    /// The message waits in the queue, with this reason, until the operator releases it.
    Hold(String),
    /// The message is held because this reply budget is spent.
    OverBudget(String),
    /// The message has had its run. This is its reply, approved or written by a person.
    #[deprecated = "an envelope is a message; send with `operations::replies`, and approve with `Hub::decide`"]
    Say(Said),
    /// The message has had its run, and the owner has approved this tool call from that run.
    #[deprecated = "an envelope is a message; send with `operations::replies`, and approve with `Hub::decide`"]
    Perform(HeldCall),
    /// Like `Say`, but another agent wrote the reply, so it needs approval whenever the persona's own reply would.
    #[deprecated = "an envelope is a message; send with `operations::replies`, and approve with `Hub::decide`"]
    Propose(Said),
    /// A person has already answered the message. It is filed in history, and gets no run.
    Witness,
    /// The message is this colleague's own reply. It is filed in history, and the thread is handed off to them.
    TakeOver(Contact),
}

impl Handling {
    /// Returns whether an earlier job has already filed the message in history.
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
    /// The person who wrote the reply on the persona's behalf.
    pub author: Option<Contact>,
}

impl From<String> for Said {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldCall {
    /// Everything that the owner needs in order to judge the call.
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
    /// The name of the persona's channel to send through. `None` means its first channel of that kind.
    pub via: Option<String>,
    /// What the service needs besides `to`, such as a forum's topic.
    pub place: Option<String>,
    /// The service's id of the message being answered.
    pub reply_to: Option<String>,
}

impl ChatRoute {
    /// Creates a route. The thread id is a hash of the arguments, so it is the same whichever side writes first.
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
    /// How many mails have passed between agents since a person last wrote.
    pub hops: u8,
}

impl MailRoute {
    /// Returns the route for a mail that is not a reply, or `None` if no contact in `to` is a mail address.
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
    /// Where the reply goes. With `None`, the run still happens but nothing is sent back.
    pub route: Option<Route>,
    /// Further places that get the same reply, on other channels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<ChatRoute>,
    /// Other people whom the run may write to on its own initiative. They count as part of its audience.
    #[serde(default)]
    pub may_write_to: Vec<Contact>,
    /// True if the gateway raised this itself, such as on a timer, and nobody has written anything new.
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

    /// Returns the name of the responsibility that the envelope comes from, if any.
    pub fn responsibility(&self) -> Option<&str> {
        (self.message.channel == SCHEDULE).then(|| self.message.speaker.contact.address())
    }

    /// Returns an envelope for another run in this conversation, with the same people and trust but no new mail.
    pub(crate) fn for_follow_up_run(&self, text: &str, headers: Vec<(String, String)>) -> Self {
        let (Message { speaker, subject, mut parties, .. }, readers) = (self.message.clone(), self.readers());
        parties.retain(|party| *party == speaker.contact || readers.contains(party));
        let message = Message { parties, headers, ..Message::new(speaker, subject, text.into()) };
        Self { message, handling: Handling::Run, scheduled: true, ..self.clone() }
    }

    /// Returns the recipients of the reply, and everyone else whom the run may write to.
    pub fn readers(&self) -> Vec<Contact> {
        [self.reply_recipients(), self.may_write_to.clone()].concat()
    }

    pub fn reply_recipients(&self) -> Vec<Contact> {
        self.route.iter().flat_map(Route::recipients).chain(self.also.iter().map(|route| route.to.clone())).collect()
    }
}

/// One incoming message, with an envelope for each persona that it reaches. It is committed atomically.
#[derive(Default)]
pub struct Arrival {
    pub envelopes: Vec<Envelope>,
    /// The original as MIME. Attachments are read from it.
    pub raw: Option<Vec<u8>>,
    /// Identifies a redelivery. No other message from this speaker has the same fingerprint.
    pub fingerprint: Vec<u8>,
    /// The external ids of the messages that this one follows, nearest first. They determine the thread.
    pub cites: Vec<String>,
    /// The thread, for a message that the gateway itself adds to one.
    pub thread: Option<String>,
    pub bounce: Option<Bounce>,
    /// True if the speaker's own hourly reply budget does not apply.
    pub exempt: bool,
    pub cursors: Vec<Cursor>,
}

/// A bridge's read position. It is saved in the transaction that accepts the message.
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
