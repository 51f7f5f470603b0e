//! Whether a mail comes from the domain in its From header: SPF, DKIM and DMARC alignment.

mod arc;
mod dmarc;
mod headers;
mod provider;
mod signatures;
#[cfg(test)]
mod tests;
mod trusted;

use std::panic::AssertUnwindSafe;
use std::time::Duration;

pub use arc::is_sealed_for;
pub use dmarc::organisation;
use futures_util::FutureExt;
use futures_util::future::join_all;
pub use headers::{author, mailboxes};
use mail_auth::SpfResult;
use mail_auth::spf::verify::SpfParameters;
pub use provider::MailboxProvider;
use serde::{Deserialize, Serialize};
pub use trusted::TrustedMta;

use crate::address::{Address, normalize_domain};
use crate::dns::Resolver;
use crate::smtp::Transaction;

/// SPF, DKIM and DMARC are checked concurrently, so this timeout bounds the whole check.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// The result of authenticating a mail's sender. The default value stands for an unproven mail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Proof {
    /// The address in From, if there is exactly one.
    pub author: Option<Address>,
    /// SPF or DKIM passed for a domain aligned with the author's.
    pub proven: bool,
    /// The author's domain asks that such mail be refused, and no look-up failed.
    pub rejected: bool,
    /// A DNS look-up failed, so the mail is unproven but might be proven on a retry.
    pub temporary_error: bool,
    /// SPF passed for MAIL FROM, so a bounce would reach the true sender.
    pub envelope_sender_verified: bool,
    /// Such as `spf=pass dkim=none dmarc=pass`.
    pub summary: String,
    /// SPF passed for an aligned domain, so the author's domain authorises the server that delivered the mail.
    pub spf_aligned: bool,
    /// The To and Cc addresses that are covered by a recent, complete and aligned DKIM signature.
    pub signed_recipients: Vec<Address>,
}

impl Proof {
    /// Returns whether the author's role applies to this mail at `recipient`. Anyone can replay a signed mail, so
    /// without aligned SPF the DKIM signature must cover the recipient.
    pub fn carries_role(&self, recipient: &Address) -> bool {
        let is_recipient =
            |signed: &Address| (signed.name(), signed.domain()) == (recipient.name(), recipient.domain());
        self.proven && (self.spf_aligned || self.signed_recipients.iter().any(is_recipient))
    }
}

/// The result of a check. When several checks are combined, the variant that is declared last wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    #[default]
    None,
    Fail,
    TempError,
    Pass,
}

impl Verdict {
    fn word(self) -> &'static str {
        ["none", "fail", "temperror", "pass"][self as usize]
    }
}

/// The result of one authentication method for one domain.
#[derive(Clone, Debug, Default, PartialEq)]
struct Check {
    verdict: Verdict,
    domain: String,
    /// For DKIM, the recipients that the signature covers.
    recipients: Vec<Address>,
}

impl Check {
    fn new(verdict: Verdict, domain: &str) -> Self {
        Self { verdict, domain: normalize_domain(domain).unwrap_or_default(), recipients: Vec::new() }
    }
}

/// Authenticates the sender of a mail received over SMTP. `raw` is the mail as the server passed it to its handler.
pub async fn verify(resolver: &Resolver, t: &Transaction, raw: &[u8], trusted_mtas: &[TrustedMta]) -> Proof {
    verify_with(resolver, t, raw, trusted::report(trusted_mtas, t.peer, raw).as_ref()).await
}

/// Authenticates the sender of a mail fetched from a mailbox, whose address is the recipient in `t`. Only `provider`
/// saw the SMTP connection, so the provider's results are used.
pub async fn verify_in_mailbox(resolver: &Resolver, t: &Transaction, raw: &[u8], provider: MailboxProvider) -> Proof {
    verify_with(resolver, t, raw, Some(&provider.report(t, raw))).await
}

async fn verify_with(resolver: &Resolver, t: &Transaction, raw: &[u8], report: Option<&trusted::Report>) -> Proof {
    if let Some(author) = headers::author(raw) {
        let proof = verify_for(author.domain(), resolver, t, raw, report).await;
        return Proof { author: Some(author), ..proof };
    }
    // No author can be proven. Still check each domain, so that a second From address cannot bypass `p=reject`.
    let claimed = headers::claimed_domains(raw);
    let domains = claimed.iter().map(String::as_str).chain(claimed.is_empty().then_some(""));
    let proofs = join_all(domains.map(|domain| verify_for(domain, resolver, t, raw, report))).await;
    Proof {
        rejected: proofs.iter().any(|proof| proof.rejected),
        envelope_sender_verified: proofs.iter().any(|proof| proof.envelope_sender_verified),
        summary: "dmarc=permerror (From names no single author)".into(),
        ..Proof::default()
    }
}

/// Returns whether the mail has a valid DKIM signature from `domain`'s organisation, whoever its author is.
pub async fn is_signed_by(resolver: &Resolver, raw: &[u8], domain: &str) -> bool {
    let checks = bounded(signatures::check(resolver, raw, domain)).await.unwrap_or_default();
    checks.iter().any(|check| check.verdict == Verdict::Pass)
}

/// Runs SPF, DKIM and DMARC with `domain` as the author's domain.
async fn verify_for(
    domain: &str,
    resolver: &Resolver,
    t: &Transaction,
    raw: &[u8],
    report: Option<&trusted::Report>,
) -> Proof {
    let spf = async {
        match &report {
            // The peer is the trusted MTA and not the sender, so use the SPF result that the MTA reported.
            Some(report) => report.spf.clone().unwrap_or_default(),
            None => check_spf(resolver, t).await,
        }
    };
    let (spf, dkim, policy) =
        tokio::join!(spf, bounded(signatures::check(resolver, raw, domain)), bounded(dmarc::policy(resolver, domain)));
    let mut dkim = dkim.unwrap_or_else(|| vec![Check::new(Verdict::TempError, domain)]);
    dkim.extend(report.iter().flat_map(|report| report.dkim.clone()));
    let dkim_verdict = dkim.iter().map(|check| check.verdict).max().unwrap_or_default();

    let mut proof = Proof::default();
    let mut verdict = Verdict::TempError;
    if let Some(Ok(policy)) = policy {
        let spf_aligned = Some(&spf).filter(|check| dmarc::aligned(&check.domain, domain, policy.strict_spf));
        dkim.retain(|check| dmarc::aligned(&check.domain, domain, policy.strict_dkim));
        let reported =
            report.iter().flat_map(|report| &report.dmarc).filter(|check| dmarc::aligned(&check.domain, domain, true));
        let best = spf_aligned.into_iter().chain(&dkim).chain(reported).map(|check| check.verdict).max();
        verdict = best.unwrap_or_default().max(if policy.published { Verdict::Fail } else { Verdict::None });
        let spf_is_known = report.as_ref().is_none_or(|report| report.spf.is_some() || report.dmarc.is_some());
        proof.rejected = verdict == Verdict::Fail && policy.rejects && spf_is_known;
        proof.spf_aligned = spf_aligned.is_some_and(|check| check.verdict == Verdict::Pass);
        proof.signed_recipients =
            dkim.into_iter().map(|check| check.recipients).find(|to| !to.is_empty()).unwrap_or_default();
    }
    let checked_sender = t.mail_from.as_ref().is_some_and(|from| from.domain() == spf.domain);
    Proof {
        proven: verdict == Verdict::Pass,
        temporary_error: verdict == Verdict::TempError,
        envelope_sender_verified: checked_sender && spf.verdict == Verdict::Pass,
        summary: format!("spf={} dkim={} dmarc={}", spf.verdict.word(), dkim_verdict.word(), verdict.word()),
        ..proof
    }
}

/// Checks SPF for MAIL FROM, or for the HELO name if the sender is null (RFC 7208 §2.4).
async fn check_spf(resolver: &Resolver, t: &Transaction) -> Check {
    let (domain, sender) = t.mail_from.as_ref().map_or((t.helo.as_str(), ""), |from| (from.domain(), from.as_str()));
    let parameters = SpfParameters::new(t.peer, domain, &t.helo, "unknown", sender);
    let verdict = match bounded(resolver.0.verify_spf(parameters)).await.map(|output| output.result()) {
        Some(SpfResult::Pass) => Verdict::Pass,
        Some(SpfResult::Fail | SpfResult::SoftFail | SpfResult::PermError) => Verdict::Fail,
        Some(SpfResult::None | SpfResult::Neutral) => Verdict::None,
        Some(SpfResult::TempError) | None => Verdict::TempError,
    };
    Check::new(verdict, domain)
}

/// Runs a check, and returns `None` if it times out or panics. A stranger controls both the mail and the DNS records,
/// so neither a stall nor a parser's panic may lose the mail.
fn bounded<T>(check: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
    tokio::time::timeout(TIME_LIMIT, AssertUnwindSafe(Box::pin(check)).catch_unwind()).map(|done| done.ok()?.ok())
}
