//! The `[senders]` table.

use postal::address::{Address, normalize_domain};
use postal::proof::TrustedMta;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(from = "Table")]
pub struct Senders {
    pub unproven: Unproven,
    /// If this is not empty, other senders are refused, except the owner, colleagues, our personas and `run_only`.
    pub allow: SenderList,
    pub deny: SenderList,
    /// These senders are answered even if their mail looks automatic. If proven, they also bypass the hourly budget.
    pub exempt: SenderList,
    /// The persona acts on mail from these senders, automatic or not, but sends no reply.
    pub run_only: SenderList,
    pub trusted_mtas: Vec<TrustedMta>,
}

/// The keys of `[senders]` that say who carries other people's mail.
#[derive(Default, Deserialize)]
#[serde(from = "Table")]
pub(crate) struct ForwarderSettings {
    /// Forms, groups and aliases.
    pub forwarders: Forwarders,
    /// The domains whose ARC seal is trusted to say who wrote to a forwarder.
    pub arc_sealers: Vec<String>,
}

/// `[senders]` as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    #[serde(deserialize_with = "postal::settings::keyword")]
    unproven: Unproven,
    allow: SenderList,
    deny: SenderList,
    exempt: SenderList,
    run_only: SenderList,
    trusted_mtas: Vec<TrustedMta>,
    forwarders: Forwarders,
    arc_sealers: Vec<Domain>,
}

impl From<Table> for Senders {
    fn from(Table { unproven, allow, deny, exempt, run_only, trusted_mtas, .. }: Table) -> Self {
        Self { unproven, allow, deny, exempt, run_only, trusted_mtas }
    }
}

impl From<Table> for ForwarderSettings {
    fn from(Table { forwarders, arc_sealers, .. }: Table) -> Self {
        Self { forwarders, arc_sealers: arc_sealers.into_iter().map(|Domain(domain)| domain).collect() }
    }
}

#[derive(Deserialize)]
struct Domain(#[serde(deserialize_with = "postal::settings::domain")] String);

/// The declared forwarders. Domains are not allowed, because everyone with a mailbox there would become a forwarder.
#[derive(Default, Deserialize)]
pub(crate) struct Forwarders(Vec<Address>);

impl Forwarders {
    pub fn iter(&self) -> impl Iterator<Item = &Address> {
        self.0.iter()
    }

    /// Returns the entry that matches `address`. An entry without a plus tag matches every tag.
    pub fn find(&self, address: &Address) -> Option<&Address> {
        self.iter().find(|listed| covers(listed, address))
    }

    pub fn names(&self, address: &Address) -> bool {
        self.find(address).is_some()
    }
}

fn covers(listed: &Address, sender: &Address) -> bool {
    match listed.tag() {
        Some(_) => listed == sender,
        None => listed.name() == sender.name() && listed.domain() == sender.domain(),
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unproven {
    #[default]
    Answer,
    Hold,
    Refuse,
}

#[derive(Default, Deserialize)]
pub struct SenderList(Vec<Pattern>);

impl SenderList {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, sender: &Address) -> bool {
        self.0.iter().any(|pattern| pattern.matches(sender))
    }

    /// Works like [`Self::contains`], but ignores the entries that are domains.
    pub fn names(&self, sender: &Address) -> bool {
        self.0.iter().any(|pattern| matches!(pattern, Pattern::Address(_)) && pattern.matches(sender))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
enum Pattern {
    /// An address without a plus tag matches every tag.
    Address(Address),
    /// A domain also matches its subdomains.
    Domain(String),
}

impl Pattern {
    fn matches(&self, sender: &Address) -> bool {
        match self {
            Self::Address(listed) => covers(listed, sender),
            Self::Domain(domain) => {
                sender.domain().strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            }
        }
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let bare = text.trim().trim_start_matches(['*', '@', '.']);
        let pattern = bare.parse().map(Self::Address).ok().or_else(|| normalize_domain(bare).map(Self::Domain));
        pattern.ok_or_else(|| format!("{text:?} is neither a mail address nor a domain"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_take_addresses_and_domains() {
        let senders: Senders = toml::from_str(r#"deny = [" Ann@Example.org", "@spam.test", "*@ads.test"]"#).unwrap();
        let denied = |address: &str| senders.deny.contains(&address.parse().unwrap());
        assert!(denied("ANN+x@example.org") && denied("a@spam.test") && denied("a@mx.ads.test"));
        assert!(!denied("anna@example.org") && !denied("a@nospam.test") && !denied("a@spam.test.example.org"));
    }
}
