//! `protege.toml`. Every key has a default, and an unknown key is an error.

mod channels;
mod desk;
mod endpoint;
mod hooks;
mod http_tools;
mod identities;
mod inboxes;
mod knowledge;
mod limits;
mod mailbox;
mod memory;
mod prompt;
mod relay;
mod reports;
mod secrets;
mod senders;
mod standby;
mod tools;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use postal::address::Address;
use postal::retry::Backoff;
use postal::settings::{Dns, Outbound, domain};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub use self::channels::{Account, Bot, Channel};
pub(crate) use self::desk::SignIn;
pub(crate) use self::endpoint::{Endpoint, SPEAKER};
pub(crate) use self::hooks::THREAD_UPDATED;
pub use self::hooks::{Event, Hook, HookTarget};
pub(crate) use self::http_tools::{HttpTools, OpenApi};
pub use self::identities::Identities;
pub(crate) use self::knowledge::KnowledgeSettings;
pub use self::limits::Limits;
pub(crate) use self::mailbox::{MailProvider, MailboxOptions};
pub use self::memory::Memory;
pub(crate) use self::memory::SummaryModel;
pub use self::prompt::Budgets;
pub use self::relay::{Relay, RelayUrl};
pub(crate) use self::reports::ReportSettings;
pub use self::secrets::parse_secrets;
pub(crate) use self::secrets::secret;
pub(crate) use self::senders::{ForwarderSettings, Forwarders};
pub use self::senders::{SenderList, Senders, Unproven};
pub use self::tools::{McpServer, McpTransport, SearchProvider, Tools, WebSearch};
use crate::contact::{Contact, EMAIL};
use crate::model;

/// Mail for this domain never leaves the machine.
pub const LOCAL_DOMAIN: &str = "localhost";

#[derive(Deserialize)]
#[serde(from = "File")]
pub struct Config {
    pub mail_domain: String,
    /// The owner, on whichever channel.
    pub owner_contact: Option<Contact>,
    /// The owner, if that is a mail address.
    pub owner: Option<Address>,
    pub smtp: postal::smtp::Settings,
    pub http: Http,
    pub outbound: Outbound,
    pub relay: Relay,
    pub dns: Dns,
    pub model: model::Settings,
    pub retry: Backoff,
    pub memory: Memory,
    pub identities: Identities,
    pub limits: Limits,
    pub senders: Senders,
    pub prompt: Budgets,
    pub tools: Tools,
    pub hooks: BTreeMap<String, Hook>,
    pub retention: Retention,
}

/// The keys added after release 0.1.0. A new field in [`Config`] would break programs that construct it. Both structs
/// are read from the same file, and `Config` is the one that refuses unknown keys.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Additions {
    pub other_domains: Vec<Domain>,
    pub model: model::Tuning,
    pub memory: memory::MemoryModel,
    pub limits: limits::FloodLimits,
    pub senders: ForwarderSettings,
    pub spam: postal::spam::Filter,
    pub knowledge: KnowledgeSettings,
    pub desk: desk::DeskSettings,
    pub tools: HttpTools,
    pub reports: ReportSettings,
    pub inboxes: inboxes::InboxSettings,
    pub standby: standby::StandbySettings,
    pub backup: standby::BackupSettings,
    pub hooks: BTreeMap<String, hooks::LaterEvents>,
}

#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Domain(#[serde(deserialize_with = "domain")] pub String);

/// `protege.toml` as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(deserialize_with = "domain")]
    mail_domain: String,
    #[serde(deserialize_with = "owner")]
    owner: Option<Contact>,
    smtp: postal::smtp::Settings,
    http: Http,
    outbound: Outbound,
    relay: Relay,
    dns: Dns,
    model: model::Settings,
    retry: Backoff,
    memory: Memory,
    identities: Identities,
    limits: Limits,
    senders: Senders,
    prompt: Budgets,
    tools: Tools,
    hooks: BTreeMap<String, Hook>,
    retention: Retention,
    /// The remaining keys are only validated here. Their values are read from [`Additions`].
    #[serde(rename = "other_domains")]
    _other_domains: Vec<Domain>,
    #[serde(rename = "spam")]
    _spam: postal::spam::Filter,
    #[serde(rename = "knowledge")]
    _knowledge: KnowledgeSettings,
    #[serde(rename = "desk")]
    _desk: desk::DeskSettings,
    #[serde(rename = "reports")]
    _reports: ReportSettings,
    #[serde(rename = "inboxes")]
    _inboxes: inboxes::InboxSettings,
    #[serde(rename = "standby")]
    _standby: standby::StandbySettings,
    #[serde(rename = "backup")]
    _backup: standby::BackupSettings,
}

impl From<File> for Config {
    fn from(file: File) -> Self {
        Self {
            mail_domain: if file.mail_domain.is_empty() { LOCAL_DOMAIN.into() } else { file.mail_domain },
            owner_contact: file.owner,
            owner: None,
            smtp: file.smtp,
            http: file.http,
            outbound: file.outbound,
            relay: file.relay,
            dns: file.dns,
            model: file.model,
            retry: file.retry,
            memory: file.memory,
            identities: file.identities,
            limits: file.limits,
            senders: file.senders,
            prompt: file.prompt,
            tools: file.tools,
            hooks: file.hooks,
            retention: file.retention,
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        File::default().into()
    }
}

impl Config {
    pub fn parse(text: &str) -> Result<Self> {
        let config: Self = toml::from_str(text)?;
        let by_mail = config.owner_contact.as_ref().filter(|owner| !owner.is_chat());
        let owner: Option<Address> = by_mail.map(|owner| owner.address().parse()).transpose()?;
        Ok(Self { owner_contact: owner.as_ref().map(Contact::email).or(config.owner_contact), owner, ..config })
    }

    /// Returns whether a smarthost or a relay is configured.
    pub fn delivers_outside(&self) -> bool {
        self.outbound.smtp.is_some() || self.relay.url.is_some()
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    pub listen: SocketAddr,
    /// The public URL at which a reverse proxy serves the console.
    pub url: Option<url::Url>,
}

impl Default for Http {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 8025).into(), url: None }
    }
}

/// Deserialises one string or a list of strings.
pub(crate) fn texts<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "write a text, or a list of texts")]
    enum Written {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Written::deserialize(input)? {
        Written::One(one) => vec![one],
        Written::Many(many) => many,
    })
}

/// Parses the owner's contact. A mail address keeps its letter case.
fn owner<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Contact>, D::Error> {
    let text = String::deserialize(deserializer)?;
    if let Ok(address) = text.parse::<Address>() {
        return Ok(Some(Contact::new(EMAIL, address.as_str())));
    }
    let owner: Contact = text.parse().map_err(D::Error::custom)?;
    let is_person = owner.channel() == EMAIL || owner.is_chat() && !owner.is_group();
    is_person
        .then_some(Some(owner))
        .ok_or_else(|| D::Error::custom("the owner is a mail address, or a user at telegram or discord"))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(deserialize_with = "max_age")]
    pub max_age: Option<Duration>,
}

/// Requires at least a week, because a mail may be redelivered for five days and must still be deduplicated.
fn max_age<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let age: Duration = humantime_serde::deserialize(deserializer)?;
    (age >= Duration::from_hours(7 * 24)).then_some(Some(age)).ok_or_else(|| D::Error::custom("it must be at least 7d"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_key_is_named_with_its_line() {
        let error = Config::parse("mail_domain = \"a.test\"\n\n[smtp]\nlisen = \"x\"\n").err().unwrap().to_string();
        assert!(error.contains("lisen") && error.contains("line 4"), "{error}");
    }

    #[test]
    fn the_domain_is_read_in_any_letter_case() {
        assert_eq!(Config::parse("mail_domain = \" Example.TEST \"").unwrap().mail_domain, "example.test");
    }
}
