//! DMARC policy look-up and identifier alignment (RFC 7489).

use crate::dns::Resolver;
use crate::retry::Failure;

/// A DMARC policy. The default value stands for a domain with no record.
#[derive(Default)]
pub struct Policy {
    pub published: bool,
    pub rejects: bool,
    pub strict_spf: bool,
    pub strict_dkim: bool,
}

/// Looks up the domain's policy, falling back to the organisational domain's (RFC 7489 §6.6.3).
pub async fn policy(resolver: &Resolver, domain: &str) -> Result<Policy, Failure> {
    let Some(organisation) = organisation(domain) else { return Ok(Policy::default()) };
    let mut found = records(resolver, domain).await?;
    let inherited = found.is_empty() && organisation != domain;
    if inherited {
        found = records(resolver, organisation).await?;
    }
    let [record] = found.as_slice() else { return Ok(Policy::default()) };
    let tag = |name: &str| record.split(';').find_map(|tag| tag.strip_prefix(name)?.strip_prefix('='));
    // A policy in test mode, or for only a percentage of mail, does not count as a request to reject.
    let on_trial = tag("pct").is_some_and(|share| share != "100") || tag("t") == Some("y");
    Ok(Policy {
        published: true,
        rejects: tag("sp").filter(|_| inherited).or(tag("p")) == Some("reject") && !on_trial,
        strict_spf: tag("aspf") == Some("s"),
        strict_dkim: tag("adkim") == Some("s"),
    })
}

/// Returns the domain's DMARC records, in lower case and without spaces.
async fn records(resolver: &Resolver, domain: &str) -> Result<Vec<String>, Failure> {
    let texts = resolver.txt(&format!("_dmarc.{domain}")).await?;
    let tidied = texts.iter().map(|text| text.to_ascii_lowercase().replace([' ', '\t'], ""));
    Ok(tidied.filter(|text| text.split(';').next() == Some("v=dmarc1")).collect())
}

/// Returns whether `domain` is aligned with the author's domain (RFC 7489 §3.1). Both must be normalised.
pub fn aligned(domain: &str, author: &str, strict: bool) -> bool {
    let same_organisation = || organisation(domain).is_some_and(|found| Some(found) == organisation(author));
    !author.is_empty() && (domain == author || (!strict && same_organisation()))
}

/// Returns the organisational domain, which is one label below the public suffix. An address literal has none.
pub fn organisation(domain: &str) -> Option<&str> {
    psl::domain_str(domain).filter(|_| !domain.starts_with('['))
}
