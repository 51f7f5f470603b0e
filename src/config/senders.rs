use postal::address::{Address, normalize_domain};
use postal::proof::TrustedMta;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Senders {
    #[serde(deserialize_with = "postal::settings::keyword")]
    pub unproven: Unproven,
    /// If not empty, nobody else but the owner gets in.
    pub allow: SenderList,
    pub deny: SenderList,
    /// Answered even if their mail looks automatic and, when proven, past the hourly budget.
    pub exempt: SenderList,
    /// The persona acts on their mail, automatic or not, and nothing is sent back.
    pub run_only: SenderList,
    pub trusted_mtas: Vec<TrustedMta>,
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

    /// As [`Self::contains`], but not by domain.
    pub fn names(&self, sender: &Address) -> bool {
        self.0.iter().any(|pattern| matches!(pattern, Pattern::Address(_)) && pattern.matches(sender))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
enum Pattern {
    /// Without a plus tag of its own, it covers every tag.
    Address(Address),
    /// Covers its subdomains.
    Domain(String),
}

impl Pattern {
    fn matches(&self, sender: &Address) -> bool {
        match self {
            Self::Address(listed) if listed.tag().is_some() => listed == sender,
            Self::Address(listed) => listed.name() == sender.name() && listed.domain() == sender.domain(),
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
