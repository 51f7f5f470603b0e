//! A mail address that is safe to put in a header or an SMTP command.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The limit from RFC 5321 §4.5.3.1.3. The local part's own limit is not enforced, because a key address with a plus
/// tag exceeds that limit.
const MAX_LENGTH: usize = 254;

/// A mail address. The local part is kept as written, and comparisons ignore letter case.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address {
    text: String,
    folded: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a mail address")]
pub struct InvalidAddress(String);

impl Address {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Returns the lower-case form, for storage and look-ups.
    pub fn folded(&self) -> &str {
        &self.folded
    }

    pub fn local(&self) -> &str {
        self.text.rsplit_once('@').map_or("", |(local, _)| local)
    }

    /// Returns the domain in lower case. An international domain is in Punycode.
    pub fn domain(&self) -> &str {
        self.text.rsplit_once('@').map_or("", |(_, domain)| domain)
    }

    /// Returns the lower-case local part without its plus tag.
    pub fn name(&self) -> &str {
        let local = self.folded.rsplit_once('@').map_or("", |(local, _)| local);
        local.split_once('+').map_or(local, |(name, _)| name)
    }

    pub fn tag(&self) -> Option<&str> {
        let (_, tag) = self.local().split_once('+')?;
        (!tag.is_empty()).then_some(tag)
    }
}

/// Returns the form in which domains are compared, or `None` if `domain` is not a valid domain.
pub fn normalize_domain(domain: &str) -> Option<String> {
    if let Some(literal) = domain.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let literal = literal.to_ascii_lowercase();
        let ip = literal.strip_prefix("ipv6:").unwrap_or(&literal);
        return ip.parse::<std::net::IpAddr>().ok().map(|_| format!("[{literal}]"));
    }
    let ascii = idna::domain_to_ascii(domain.strip_suffix('.').unwrap_or(domain)).ok()?;
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    ascii.split('.').all(is_label).then_some(ascii)
}

/// Returns whether the local part needs no quotes. Stray dots are allowed, as some mobile carriers use them.
fn is_plain_local(local: &str) -> bool {
    let allowed = |c: char| match c {
        _ if c.is_ascii() => c.is_ascii_alphanumeric() || "!#$%&'*+-/=?^_`{|}~.".contains(c),
        _ => !c.is_control() && !c.is_whitespace(),
    };
    !local.is_empty() && local.chars().all(allowed)
}

fn normalize_local(local: &str) -> Option<&str> {
    let Some(quoted) = local.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return is_plain_local(local).then_some(local);
    };
    if is_plain_local(quoted) {
        return Some(quoted);
    }
    let is_text = |c: char| !c.is_control() && !"\"\\<>".contains(c);
    (!quoted.is_empty() && quoted.chars().all(is_text)).then_some(local)
}

/// Converts to lower case, but leaves look-alike characters alone. For example, the Kelvin sign's lower case is `k`,
/// but an address with that sign is a different mailbox.
fn fold(text: &str) -> String {
    let is_letter_case = |c: char| c.to_lowercase().eq([c]) || c.to_lowercase().flat_map(char::to_uppercase).eq([c]);
    if text.is_ascii() || text.chars().all(is_letter_case) {
        return text.to_lowercase();
    }
    text.chars().map(|c| if is_letter_case(c) { c.to_lowercase().to_string() } else { c.to_string() }).collect()
}

impl FromStr for Address {
    type Err = InvalidAddress;

    fn from_str(input: &str) -> Result<Self, InvalidAddress> {
        let parse = |input: &str| {
            let (local, domain) = input.rsplit_once('@').filter(|_| input.len() <= MAX_LENGTH)?;
            let text = format!("{}@{}", normalize_local(local)?, normalize_domain(domain)?);
            (text.len() <= MAX_LENGTH).then(|| Self { folded: fold(&text), text })
        };
        parse(input.trim()).ok_or_else(|| InvalidAddress(input.chars().take(MAX_LENGTH).collect()))
    }
}

impl TryFrom<String> for Address {
    type Error = InvalidAddress;

    fn try_from(text: String) -> Result<Self, InvalidAddress> {
        text.parse()
    }
}

impl From<Address> for String {
    fn from(address: Address) -> String {
        address.text
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        self.folded == other.folded
    }
}

impl Eq for Address {}

impl Hash for Address {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.folded.hash(state);
    }
}

impl PartialOrd for Address {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Address {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded.cmp(&other.folded)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn splits_name_tag_and_domain() {
        let address: Address = " SuPPort+Billing+EU@Bücher.Example. ".parse().unwrap();
        assert_eq!(address.as_str(), "SuPPort+Billing+EU@xn--bcher-kva.example");
        assert_eq!((address.name(), address.tag()), ("support", Some("Billing+EU")));
        assert_eq!(address, "\"support+billing+eu\"@xn--bcher-kva.example".parse().unwrap());
    }

    #[test]
    fn a_lookalike_of_a_letter_makes_another_address() {
        let address = |text: &str| text.parse::<Address>().unwrap();
        assert_eq!(address("KÅΩ@a.test"), address("kåω@a.test"));
        for lookalike in ["\u{212a}åω@a.test", "k\u{212b}ω@a.test", "kå\u{2126}@a.test"] {
            assert_ne!(address(lookalike), address("kåω@a.test"));
            assert_eq!(address(address(lookalike).folded()), address(lookalike));
        }
    }

    #[test]
    fn refuses_what_could_leave_a_header_or_command() {
        for bad in ["", "a", "@b", "a@", "a b@c", "a@b c", "a\r\n@b", "a>@b", "\"a>\"@b", "a@b,c@d", "a@b..c", "a@[x]"]
        {
            assert!(bad.parse::<Address>().is_err(), "{bad:?}");
        }
    }

    proptest! {
        #![proptest_config(testkit::seeded(512))]

        #[test]
        fn a_parsed_address_parses_to_itself(input in r#"["a-cA-C+. <\r\nßİ]{1,6}@[a-cA-Cü.\[\] ]{1,6}"#) {
            if let Ok(address) = input.parse::<Address>() {
                prop_assert!(!address.as_str().contains(['\r', '\n', '<', '>']));
                let again: Address = address.as_str().parse().unwrap();
                prop_assert_eq!(again.as_str(), address.as_str());
            }
        }
    }
}
